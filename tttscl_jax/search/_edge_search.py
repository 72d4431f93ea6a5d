"""The paper's search: independent chains of edge moves from the seed graph."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.graphs import Constraints
from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import chunk_size
from tttscl_jax.scoring import Stats, local_score
from tttscl_jax.scoring._score import parent_slots
from tttscl_jax.search._chains import repeat, run_chains
from tttscl_jax.search._edge_kernel import EdgeState, edge_init, edge_move
from tttscl_jax.search._findings import Findings, diagnose, distinct


class EdgeTarget(NamedTuple):
    stats: Stats
    edge_penalty: float
    temperature: float
    constraints: Constraints


def edge_search(
    job: Job, key: PRNGKeyArray, target: EdgeTarget, seed: np.ndarray, *, chains: int, sweeps: int, kept_graphs: int
) -> Findings:
    d, start = len(seed), jax.device_get(_init(target, seed))
    states = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (chains, *leaf.shape)), start)
    at_once = chunk_size(job.mesh, score_bytes(target.stats))
    run = jax.device_get(run_chains(job, "chains", key, edge_sweep, target, states, sweeps, at_once))
    parents, scores = run.draws

    def frequency(parents: np.ndarray) -> np.ndarray:
        cells = parents.astype(int) * d + np.arange(d)[:, None]
        return np.bincount(cells.ravel(), minlength=(d + 1) * d)[: d * d].reshape(d, d) / np.prod(parents.shape[:2])

    # Draws are lists of parents, and only the best few distinct ones become matrices.
    flat = parents.reshape(scores.size, -1)[np.argsort(-scores, axis=None, kind="stable")]
    best = flat[np.sort(np.unique(flat, axis=0, return_index=True)[1])[:kept_graphs]].reshape(-1, *parents.shape[2:])
    graphs = np.zeros((len(best), d + 1, d), bool)
    np.put_along_axis(graphs, best.swapaxes(1, 2), True, 1)
    halves = [frequency(half) for half in np.array_split(parents, min(2, chains))]
    ensemble, diagnostics = frequency(parents), diagnose(run.acceptance, scores, halves)
    return Findings(*distinct(graphs[:, :d], kept_graphs), ensemble, diagnostics, ensemble[None])


def score_bytes(stats: Stats) -> int:
    """About what one chain's move holds in memory."""
    views, d, block, rows = stats.features.shape
    features = stats.model.max_parents * block
    return 16 * d + views * (2400 * rows if stats.model.needs_rows else 32 * features**2)


def edge_sweep(key: Array, state: EdgeState, target: EdgeTarget) -> tuple[EdgeState, tuple, dict]:
    """`d` moves. It records each variable's parents, with `d` in the unused slots, and the score."""
    d, score = len(state.local_scores), functools.partial(_score, target)
    move = functools.partial(
        edge_move, local_score=score, temperature=target.temperature, constraints=target.constraints
    )
    state, rate = repeat(move, state, jax.random.uniform(key, (d, 3)))
    parents, used = jax.vmap(parent_slots, (1, None))(state.adjacency, target.stats.model.max_parents)
    return state, (jnp.where(used, parents, d).astype(jnp.int16), state.local_scores.sum()), {"move": rate}


def _score(target: EdgeTarget, child: Array, parents: Array) -> Array:
    return local_score(target.stats, child, parents) - target.edge_penalty * parents.sum()


@jax.jit
def _init(target: EdgeTarget, seed: Array) -> EdgeState:
    return edge_init(seed, functools.partial(_score, target))
