"""One batch axis for independent runs: seeds, tables, resamples and views.

The runs stay ordinary code. Whenever all of them wait for a program, the calls that have one signature are stacked,
and made as one call, which the devices share.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from tttscl_jax.runtime._cores import cores, on_cores
from tttscl_jax.runtime._executables import QUICK
from tttscl_jax.runtime._loops import map_first
from tttscl_jax.runtime._mesh import make_mesh, platform, sharded_map
from tttscl_jax.runtime._programs import Answer, Call, Program, execute, program
from tttscl_jax.runtime._tasks import current_task, results_of, tasks_for
from tttscl_jax.runtime._timing import Seconds, leave_meters, timed

_REGROUP = object()
_FEWEST = 3  # runs. The batched programs must be compiled, which fewer would not repay
_LARGEST_BYTES = 1 << 25  # of a call's arrays. A larger call keeps the devices busy by itself


def in_lockstep(mesh: Mesh, run: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`run(item)` for each, with their calls of programs batched. If one fails, the others still finish."""
    if task := current_task():
        return task.fork(run, items)
    if len(items) < _FEWEST:
        return [run(item) for item in items]

    def apart(item: Any) -> Any:
        leave_meters()
        return run(item)

    tasks = tasks_for(apart, items)
    capacities: dict[Any, int] = {}  # by signature, so that each is compiled once
    while waiting := [asker for task in tasks for asker in task.waiting()]:
        groups: dict[Any, list] = {}
        for asker in waiting:
            if asker.request is not _REGROUP:
                groups.setdefault(asker.request.signature, []).append(asker)
        if not groups:
            for asker in waiting:
                asker.wake()
            continue
        for signature, group in groups.items():
            capacities.setdefault(signature, -(-len(group) // cores(mesh)))
        # The smallest group is a detour that the others did not take. They wait, so that it can join them again.
        signature = min(groups, key=lambda signature: len(groups[signature]))
        answers = _serve(mesh, [asker.request for asker in groups[signature]], capacities[signature])
        for asker, answer in zip(groups[signature], answers, strict=True):
            asker.wake(answer)
    return results_of(tasks)


def regroup() -> None:
    """Waits for the other runs of a batch, if there is one. It belongs after work that only some of them have."""
    if task := current_task():
        task.ask(_REGROUP)


def _serve(mesh: Mesh, calls: list[Call], capacity: int) -> list[Answer | Exception]:
    if sum(leaf.nbytes for leaf in calls[0].leaves) > _LARGEST_BYTES:
        capacity = 1
    batches = [calls[start : start + capacity] for start in range(0, len(calls), capacity)]
    try:
        with timed(took := Seconds()):
            results = on_cores(mesh, lambda batch: _as_one_call(mesh, batch, capacity), batches)
    except Exception as error:  # each run fails as it would alone
        return [error] * len(calls)
    shares = took.compile / len(calls), took.run / len(calls)
    return [Answer(result, *shares, is_first=k == 0) for batch in results for k, result in enumerate(batch)]


def _as_one_call(mesh: Mesh, calls: list[Call], capacity: int) -> list[Any]:
    first = calls[0]
    if capacity == 1:
        return [execute(first)]
    padded = [call.leaves for call in calls] + [first.leaves] * (capacity - len(calls))
    stacked = jax.tree.unflatten(first.structure, [np.stack(leaves) for leaves in zip(*padded, strict=True)])
    constants = first.program, first.constants
    results = jax.device_get(_batched(mesh, *constants, stacked, len(calls), effort=max(first.effort, QUICK)))
    return [jax.tree.map(lambda leaf, k=k: leaf[k], results) for k in range(len(calls))]


@program(static=2)
def _batched(mesh: Mesh, single: Program, constants: tuple, stacked: tuple, count: Array) -> Any:
    """Whole runs go to each device if there are enough. Otherwise each run is split over them, as it is alone."""
    capacity = len(jax.tree.leaves(stacked)[0])
    is_by_run = capacity >= mesh.size > 1
    inner = make_mesh([mesh.devices.flat[0]]) if is_by_run else mesh

    def one(arguments: tuple) -> Any:
        return single.function(inner, *constants, *arguments)

    is_vectorised = single.is_lean and platform(mesh) != "cpu"
    if is_by_run:
        return sharded_map(lambda _, arguments: one(arguments), (), stacked, mesh, None if is_vectorised else 1)
    return jax.vmap(one)(stacked) if is_vectorised else map_first(one, stacked, count)
