"""A lone CPU device. XLA runs most of a small program on one core, so each core gets a call of its own."""

import contextvars
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import psutil
from jax.sharding import Mesh

from tttscl_jax.runtime._mesh import platform
from tttscl_jax.runtime._rehearsal import compilers
from tttscl_jax.runtime._tasks import current_task

_VARIABLES_PER_CORE = 5


def allotted_cores() -> int:
    """Those that this process may use, which under a scheduler such as Slurm are fewer than the machine has."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def cores(mesh: Mesh) -> int:
    """How many calls may run at once. Elsewhere it is one, which keeps the devices' collectives in step."""
    return allotted_cores() if platform(mesh) == "cpu" and mesh.size == 1 else 1


def cores_for(variables: int) -> int:
    """The most that a table's work is worth splitting over, since each takes a call."""
    return max(variables // _VARIABLES_PER_CORE, 2)


def core_shares(mesh: Mesh, count: int, most: int) -> list[slice]:
    """Cuts `count` items into equal runs, for up to `most` cores."""
    least = -(-count // min(cores(mesh), most))
    size = next(size for size in range(least, count + 1) if count % size == 0)
    return [slice(start, start + size) for start in range(0, count, size)]


def on_cores(mesh: Mesh, run: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`run(item)` for each, with the results on the host."""

    def finish(item: Any) -> Any:
        return jax.device_get(run(item))

    if task := current_task():  # its batch shares out the cores
        return task.fork(finish, items)
    if cores(mesh) == 1 or len(items) < 2 or compilers():
        return [finish(item) for item in items]
    with ThreadPoolExecutor(cores(mesh)) as pool:
        contexts = [contextvars.copy_context() for _ in items]
        return list(pool.map(lambda context, item: context.run(finish, item), contexts, items))


def one_ahead(mesh: Mesh, make: Callable[[int], Any], items: Sequence[int]) -> Iterator[Any]:
    """`make(item)` for each in turn. Another core makes the next while this one is used."""
    if cores(mesh) == 1 or len(items) < 3 or current_task() or compilers():
        yield from map(make, items)
        return
    with ThreadPoolExecutor(1) as pool:
        made = make(items[0])
        for item in items[1:]:
            coming = pool.submit(contextvars.copy_context().run, make, item)
            yield made
            made = coming.result()
        yield made
