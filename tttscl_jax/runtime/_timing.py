"""Where a stage's time goes: to compiling, to the devices, or to the host."""

import contextlib
import contextvars
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax


@dataclasses.dataclass
class Seconds:
    compile: float = 0.0  # with tracing, and loading from the cache
    run: float = 0.0  # the rest
    host: float = 0.0  # the part of `run` that was spent outside any program


@dataclasses.dataclass
class Meter:
    """What happened within one block. A span is a kind of work, with its start and its end."""

    spans: list[tuple[str, float, float]] = dataclasses.field(default_factory=list)

    @property
    def calls(self) -> int:
        return sum(kind == "call" for kind, _, _ in self.spans)

    def covered(self, *kinds: str) -> float:
        """The length of their union, since several cores may work at once."""
        total = reached = 0.0
        for start, end in sorted((start, end) for kind, start, end in self.spans if kind in kinds):
            total += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        return total


_METERS: contextvars.ContextVar[tuple[Meter, ...]] = contextvars.ContextVar("meters", default=())


@contextlib.contextmanager
def timed(seconds: Seconds) -> Iterator[Meter]:
    """Adds the block's time to `seconds`, less any that went to the other runs of a batch."""
    meter = Meter()
    token = _METERS.set((*_METERS.get(), meter))
    start = time.perf_counter()
    try:
        yield meter
    finally:
        _METERS.reset(token)
        elapsed = time.perf_counter() - start
        own_work = meter.covered("compile", "call", "device")
        host = max(elapsed - meter.covered("compile", "call", "device", "queue"), 0.0)
        seconds.compile += meter.covered("compile")
        seconds.run += host + own_work - meter.covered("compile")
        seconds.host += host


def leave_meters() -> None:
    """For a run of a batch. The blocks around the batch see its calls as they are really made."""
    _METERS.set(())


def record_span(kind: str, start: float, end: float) -> None:
    """`kind` is "compile"; "call", of one program; "device", for other waits on one; or "queue", behind other runs."""
    for meter in _METERS.get():
        meter.spans.append((kind, start, end))


@contextlib.contextmanager
def span(kind: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        record_span(kind, start, time.perf_counter())


def wait_for(arrays: Any) -> Any:
    with span("device"):
        return jax.block_until_ready(arrays)


def best_time(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least of several timings, after one call that compiles; and that call's result."""
    result = jax.block_until_ready(function())
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return min(times), result
