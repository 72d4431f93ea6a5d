"""Every parent set of each variable's candidates, scored once, so that chains only look scores up.

A *subset* is an integer whose bit i says whether it holds the variable's candidate i.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from tttscl_jax.graphs import Constraints
from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import chunk_size, replicate, sharded_map
from tttscl_jax.scoring import Stats
from tttscl_jax.scoring._families import fit_families
from tttscl_jax.scoring._score import subset_members, subset_scores
from tttscl_jax.scoring._stats import gram_only
from tttscl_jax.search._pruning import pruned_scores

# Most parent sets are small, and a program with fewer slots gives them the same score in under half the time.
_FEW_PARENTS = 4
_CELLS_WORTH_A_COMPILATION = 50_000


class ParentTable(NamedTuple):
    candidates: np.ndarray | Array  # [d, c]
    scores: np.ndarray | Array  # [views, d, 2**c], minus infinity for a subset that is ruled out


def build_table(job: Job, name: str, stats: Stats, candidates: np.ndarray, constraints: Constraints) -> ParentTable:
    d, c = candidates.shape
    views, _, block, sampled_rows = stats.features.shape
    chunk = chunk_size(job.mesh, 64 * views * block**2 << c)
    members, effects = subset_members(c), np.arange(d)[:, None]
    forbidden, required = (
        mask[candidates, effects] @ (1 << np.arange(c)) for mask in (~constraints.allowed, constraints.required)
    )
    subsets = np.arange(2**c)
    is_ruled_out = (subsets & forbidden[:, None] | ~subsets & required[:, None]) > 0
    rough = np.asarray(_gram_table(job.mesh, chunk, gram_only(stats), candidates))
    if not stats.model.needs_rows:
        return ParentTable(candidates, np.where(is_ruled_out, -np.inf, rough))

    narrow = stats
    if d * sampled_rows >= _CELLS_WORTH_A_COMPILATION and stats.model.max_parents > _FEW_PARENTS:
        narrow = dataclasses.replace(stats, model=dataclasses.replace(stats.model, max_parents=_FEW_PARENTS))

    def advance(table: Array, start: int, stop: int) -> Array:
        def score(rows: np.ndarray, subsets: np.ndarray) -> np.ndarray:
            view, child = rows // (stop - start), start + rows % (stop - start)
            masks = np.zeros((len(rows), d), bool)
            np.put_along_axis(masks, candidates[child], members[subsets], 1)
            is_narrow = masks.sum(1).max() <= _FEW_PARENTS
            return fit_families(job.mesh, narrow if is_narrow else stats, view, child, masks)[0]

        block = pruned_scores(score, np.concatenate(rough[:, start:stop]), np.tile(required[start:stop], views))
        scores = np.array(table)
        scores[:, start:stop] = block.reshape(views, stop - start, -1)
        return replicate(scores, job.mesh)

    scores = job.loop(name, advance, np.zeros_like(rough), d)
    return ParentTable(candidates, np.where(is_ruled_out, -np.inf, scores))


@functools.partial(jax.jit, static_argnames=("mesh", "chunk"))
def _gram_table(mesh: Mesh, chunk: int, stats: Stats, candidates: Array) -> Array:
    items = jnp.arange(len(candidates)), candidates
    return sharded_map(lambda stats, item: subset_scores(stats, *item), stats, items, mesh, chunk).swapaxes(0, 1)


def sum_over_subsets(log_weights: Float[Array, "*batch s"]) -> Float[Array, "*batch s"]:
    """For each subset, the log of the total weight of the subsets within it."""
    subsets = jnp.arange(log_weights.shape[-1])

    def add_candidate(bit: Array, totals: Array) -> Array:
        return jnp.where(subsets >> bit & 1, jnp.logaddexp(totals, totals[..., subsets ^ (1 << bit)]), totals)

    return jax.lax.fori_loop(0, len(subsets).bit_length() - 1, add_candidate, log_weights)


def to_matrix(candidates: Array, values: Array) -> Array:
    """Spreads one value per candidate, `[..., d, c]`, into a matrix with a row per cause."""
    d = len(candidates)
    empty = jnp.zeros((*values.shape[:-2], d, d), values.dtype)
    return empty.at[..., candidates, jnp.arange(d)[:, None]].set(values)
