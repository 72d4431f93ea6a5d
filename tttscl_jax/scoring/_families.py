"""Scores and fits any number of families (a child with its parents) through one compiled program."""

import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int

from tttscl_jax.graphs import topological_order
from tttscl_jax.runtime._mesh import chunk_size, sharded_map
from tttscl_jax.scoring._score import Mechanism, score_and_fit, take
from tttscl_jax.scoring._sim import SIM
from tttscl_jax.scoring._stats import Stats

_MIN_BATCH, _MAX_BATCH = 16, 2048  # per device; the last batch is padded, so a huge one is mostly waste


def fit_families(
    mesh: Mesh,
    stats: Stats,
    views: Int[np.ndarray, " f"],
    children: Int[np.ndarray, " f"],
    parents: Bool[np.ndarray, "f d"],
) -> tuple[np.ndarray, Mechanism]:
    """`score_and_fit` for each family, sharded over the mesh, with the results on the host."""
    batch = mesh.size * int(np.clip(chunk_size(mesh, 1200 * stats.features.shape[-1]), _MIN_BATCH, _MAX_BATCH))
    families = views.astype(np.int32), children.astype(np.int32), parents
    kinds = np.asarray(
        stats.encoder.categories.levels > 0 if stats.encoder.categories else np.zeros(parents.shape[1], bool)
    )
    groups, results = [np.flatnonzero(kinds[children] == kind) for kind in (False, True)], []
    for is_categorical, group in enumerate(groups):
        for index in np.split(group, range(batch, len(group), batch)) if group.size else ():
            fitted = fit_batch(mesh, stats, take(families, np.resize(index, batch)), bool(is_categorical))
            # Waiting for each batch keeps the devices' collectives in step.
            results.append(take(jax.device_get(fitted), slice(len(index))))
    place = np.argsort(np.concatenate(groups))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[place], *results)


def fit_graphs(mesh: Mesh, stats: Stats, graphs: Bool[np.ndarray, "k d d"]) -> SIM:
    """`vmap(fit)`, except that a family which several graphs share is fitted once."""
    (k, d, _), count = graphs.shape, len(stats.features)
    children, masks = np.tile(np.arange(d), k), graphs.swapaxes(1, 2).reshape(-1, d)
    labels = np.packbits(np.c_[masks, np.eye(d, dtype=bool)[children]], axis=1)
    _, distinct, which = np.unique(labels, axis=0, return_index=True, return_inverse=True)
    views, families = np.repeat(np.arange(count), len(distinct)), np.tile(distinct, count)
    scores, mechanisms = fit_families(mesh, stats, views, children[families], masks[families])
    best = scores.reshape(count, -1).argmax(0) * len(distinct) + np.arange(len(distinct))
    encoders = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (k, *leaf.shape)), jax.device_get(stats.encoder))
    return SIM(stats.model, _orders(graphs), encoders, take(mechanisms, best[which].reshape(k, d)))


@functools.partial(jax.jit, static_argnames="mesh")
def fit_batch(mesh: Mesh, stats: Stats, families: tuple, is_categorical: Any = False) -> tuple[Array, Mechanism]:
    def one(shared: tuple, family: tuple) -> tuple[Array, Mechanism]:
        view, child, parents = family
        return score_and_fit(shared[0], view, child, parents, shared[1])

    return sharded_map(one, (stats, is_categorical), families, mesh)


_orders = jax.jit(jax.vmap(topological_order))
