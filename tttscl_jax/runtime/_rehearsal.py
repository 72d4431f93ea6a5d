"""Compiles a run's programs side by side, before they are needed.

A run calls its programs one after another, so it would compile them one after another too. When it first has to, it
is therefore *rehearsed*: run again from its start, with every program giving zeros and going to a pool of compilers.
"""

import contextlib
import contextvars
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np

logger = logging.getLogger("tttscl_jax")

_PLANNED: contextvars.ContextVar[list[Callable[[Any], None]]] = contextvars.ContextVar("planned")
_COMPILERS: contextvars.ContextVar[Executor | None] = contextvars.ContextVar("compilers", default=None)


@contextlib.contextmanager
def rehearsing(run: Callable[[], Any], cores: int) -> Iterator[None]:
    """`run` must do what the block does, and have no other effect."""
    pool = ThreadPoolExecutor(cores)

    def start(first: Any) -> None:
        first.compile_in(pool)
        try:
            rehearse(run, pool)
        except Exception:  # zeros are no real results, and the run itself compiles whatever is left
            logger.debug("The rehearsal ended early.", exc_info=True)

    token = _PLANNED.set([start])
    try:
        yield
    finally:
        _PLANNED.reset(token)
        pool.shutdown(wait=False, cancel_futures=True)


def rehearse(run: Callable[[], Any], compilers: Executor) -> None:
    def dry_run() -> None:
        _COMPILERS.set(compilers)
        with np.errstate(all="ignore"):
            run()

    contextvars.Context().run(dry_run)  # apart from the real run's clocks


def start_planned_rehearsal(first: Any) -> None:
    """`first` is the executable that the real run is waiting for."""
    with contextlib.suppress(LookupError):  # none is planned, or it has begun
        _PLANNED.get().pop()(first)


def compilers() -> Executor | None:
    """None outside a rehearsal."""
    return _COMPILERS.get()
