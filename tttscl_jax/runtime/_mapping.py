"""One function over any number of items, through one program whose batches are full."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from tttscl_jax.runtime._arrays import take
from tttscl_jax.runtime._cores import cores, on_cores
from tttscl_jax.runtime._executables import QUICK
from tttscl_jax.runtime._loops import map_first
from tttscl_jax.runtime._mesh import chunk_size, platform, sharded_map
from tttscl_jax.runtime._programs import program

_RESULT_BYTES = 1 << 26  # that one call may return


class Work(NamedTuple):
    """What the items are like. It alone decides the program's shape, so that any number of them share it."""

    usual: int  # how many come at a time
    working_bytes: int  # that each holds while it is worked on
    result_bytes: int = 0
    effort: int = QUICK
    most_cores: int = 2
    least_per_core: int = 1  # items that are worth a call of their own


def map_items(mesh: Mesh, function: Callable, shared: Any, items: Any, work: Work, kinds: Any = 0) -> Any:
    """`function(shared, kind, item)` for each item, from the host and back to it.

    The items of one kind are vectorised together, so the function can branch on `kind` at no cost. On a CPU they go
    one at a time, which fits the cache and makes every branch free.
    """
    count = len(jax.tree.leaves(items)[0])
    kinds = np.broadcast_to(np.asarray(kinds, np.int32), count)
    most_calls = min(cores(mesh), work.most_cores)
    at_once, steps = batch_shape(mesh, work)

    # Each row of `chunks` lists the items that are vectorised together. A kind's last row is filled with repeats.
    members = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    chunks = np.concatenate([np.resize(own, (-(-len(own) // at_once), at_once)) for own in members])
    calls = max(-(-len(chunks) // (steps * mesh.size)), min(most_calls, count // work.least_per_core))

    def run(own: np.ndarray) -> Any:
        index = np.resize(own, (steps, mesh.size, at_once)).swapaxes(0, 1)
        used = -(-len(own) // mesh.size)
        results = _map_items(mesh, function, shared, kinds[index[..., 0]], take(items, index), used, effort=work.effort)

        def in_order(leaf: Any) -> np.ndarray:
            leaf = np.asarray(leaf)[:, :used].swapaxes(0, 1)
            return leaf.reshape(used * mesh.size * at_once, *leaf.shape[3:])[: own.size]

        return jax.tree.map(in_order, results)

    # Dealt in turn, so that each call gets its share of the slow kinds.
    dealt = [chunks[k::calls] for k in range(calls)]
    _, places = np.unique(np.concatenate(dealt), return_index=True)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[places], *on_cores(mesh, run, dealt))


def batch_shape(mesh: Mesh, work: Work) -> tuple[int, int]:
    """How many items a device takes at once, and how many times it can do so in one call."""
    capacity = min(-(-work.usual // min(cores(mesh), work.most_cores)), _RESULT_BYTES // max(work.result_bytes, 1))
    each = max(-(-capacity // mesh.size), 1)
    if platform(mesh) == "cpu":
        return 1, each
    # In thirds, so that the last batch of a kind wastes little.
    at_once = min(chunk_size(mesh, work.working_bytes), -(-each // 3))
    return at_once, -(-each // at_once) + 1


@program(static=1)
def _map_items(mesh: Mesh, function: Callable, shared: Any, kinds: Array, items: Any, count: Array) -> Any:
    """Over `[devices, steps, at once]` items, for the first `count` steps."""

    def on_device(inputs: tuple, own: tuple) -> Any:
        shared, count = inputs

        def on_chunk(chunk: tuple) -> Any:
            kind, some = chunk
            if len(jax.tree.leaves(some)[0]) > 1:
                return jax.vmap(function, (None, None, 0))(shared, kind, some)
            return jax.tree.map(lambda leaf: leaf[None], function(shared, kind, take(some, 0)))

        return map_first(on_chunk, own, count)

    return sharded_map(on_device, (shared, count), (kinds, items), mesh, 1)
