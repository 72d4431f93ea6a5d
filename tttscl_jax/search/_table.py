"""Every parent set of each variable's candidates, scored once, so that chains only look scores up.

A *subset* is an integer whose bit i says whether it holds the variable's candidate i.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from tttscl_jax.graphs import Constraints
from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import chunk_size, sharded_map
from tttscl_jax.scoring import Stats
from tttscl_jax.scoring._score import subset_members, subset_scores


class ParentTable(NamedTuple):
    candidates: Array  # [d, c]
    scores: Array  # [d, 2**c], minus infinity for a subset that is ruled out


def build_table(job: Job, name: str, stats: Stats, candidates: np.ndarray, constraints: Constraints) -> ParentTable:
    d, c = candidates.shape
    views, _, block, rows = stats.features.shape
    at_once = chunk_size(job.mesh, 400 * views * (rows if stats.model.needs_rows else 2**c * block**2 // 8))
    # Where one variable's subsets do not fill a device, it takes several variables.
    per_device = max(1, at_once >> c) if stats.model.needs_rows else at_once
    width = min(per_device, -(-d // job.mesh.size)) * job.mesh.size

    def advance(scores: Array, start: int, stop: int) -> Array:
        return _fill(job.mesh, width, max(at_once, 8), stats, candidates, scores, start, stop)

    scores = np.asarray(job.loop(name, advance, np.zeros((d, 2**c), np.float32), d, stride=width))
    members, child = subset_members(c).astype(np.float32), np.arange(d)[:, None]
    breaches = ~constraints.allowed[candidates, child] @ members.T + constraints.required[candidates, child] @ (1 - members.T)
    return ParentTable(jnp.asarray(candidates), jnp.asarray(np.where(breaches > 0, -np.inf, scores)))


@functools.partial(jax.jit, static_argnums=(0, 1, 2), donate_argnames="scores")
def _fill(
    mesh: Mesh, width: int, chunk: int, stats: Stats, candidates: Array, scores: Array, start: Array, stop: Array
) -> Array:
    def score(shared: tuple[Stats, Array], child: Array) -> Array:
        return subset_scores(shared[0], child, shared[1][child], chunk)

    def fill(batch: Array, scores: Array) -> Array:
        children = jnp.minimum(start + batch * width + jnp.arange(width), len(scores) - 1)
        return scores.at[children].set(sharded_map(score, (stats, candidates), children, mesh))

    return jax.lax.fori_loop(0, -((start - stop) // width), fill, scores)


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
