"""Which few variables each variable may take its parents from."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tttscl_jax.graphs import Constraints
from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import chunk_size, sharded_map
from tttscl_jax.scoring import Stats
from tttscl_jax.scoring._screening import dependence, forward_selection
from tttscl_jax.scoring._stats import gram_only
from tttscl_jax.search._ladders import Ladder, edge_probabilities, run_ladders
from tttscl_jax.search._table import build_table

_ROUNDS = 3
_PILOT_SWEEPS = 20


def choose_candidates(
    job: Job, key: PRNGKeyArray, stats: Stats, constraints: Constraints, orders: np.ndarray, ladder: Ladder, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Alternates short pilot searches, on the Gram score alone, with new choices of candidates.

    Returns the candidates, and the orders at which the pilot's chains ended.
    """
    d = orders.shape[-1]
    if count == d - 1:
        return strongest(np.zeros((d, d)), constraints, count), orders
    stats = gram_only(stats)
    priority = screen(job.mesh, stats, constraints.allowed, count)
    priority = np.maximum(priority, 0.8 * priority.T)
    for r in range(_ROUNDS):
        table = build_table(job, "screening", stats, strongest(priority, constraints, count), constraints)
        pilot = run_ladders(job, f"pilot_{r + 1}", jax.random.fold_in(key, r), table, orders, ladder, _PILOT_SWEEPS)
        probabilities = np.asarray(edge_probabilities(table.candidates, pilot.earlier, pilot.log_weights))
        orders = pilot.orders[:, -1]
        position = np.argsort(orders[pilot.log_density[:, -1, 0].argmax(), 0])
        unseen = screen(job.mesh, stats, constraints.allowed & (position[:, None] < position), count)
        # Likely parents stay, likely children let an edge turn round, and the best order suggests newcomers.
        likely = np.maximum(probabilities[0], probabilities.mean(0))
        priority = np.maximum.reduce([1.5 * likely, 0.9 * probabilities.mean(0).T, unseen])
    return strongest(priority, constraints, count), orders


def strongest(priority: Float[np.ndarray, "d d"], constraints: Constraints, count: int) -> np.ndarray:
    """Each effect's `count` best causes, required ones first and forbidden ones last."""
    ranked = np.where(constraints.required, np.inf, np.where(constraints.allowed, priority, -1e30))
    np.fill_diagonal(ranked, -np.inf)
    return np.sort(np.argsort(-ranked.T, axis=1, kind="stable")[:, :count], axis=1).astype(np.int32)


def screen(mesh: Mesh, stats: Stats, eligible: Bool[np.ndarray, "d d"], count: int) -> Float[np.ndarray, "d d"]:
    """A priority in (0, 1) for each cause, from greedy regression on the eligible ones.

    Regression finds a parent that matters only given another. Plain dependence, of any shape and with
    less say, finds one that acts on the spread or through a product.
    """
    gains, marginal = (np.array(a, float) for a in _screen(mesh, count, stats, eligible))
    np.fill_diagonal(marginal, 0)
    relative = np.sqrt(np.clip(marginal / np.maximum(marginal.max(0), 1), 0, 1))
    return np.maximum(_saturate(gains), 0.4 * _saturate(marginal / 4) * relative)


def _saturate(nats: np.ndarray) -> np.ndarray:
    positive = np.logaddexp(0, nats)
    return positive / (positive + 5)


@functools.partial(jax.jit, static_argnames=("mesh", "count"))
def _screen(mesh: Mesh, count: int, stats: Stats, eligible: Array) -> tuple[Array, Array]:
    def screen_one(stats: Stats, item: tuple[Array, Array]) -> tuple[Array, Array]:
        return forward_selection(stats, *item, count), dependence(stats, item[0])

    views, d, block, _ = stats.features.shape
    chunk = chunk_size(mesh, 16 * views * count * d * block**2)
    gains, marginal = sharded_map(screen_one, stats, (jnp.arange(d), eligible.T), mesh, chunk)
    return gains.T, marginal.T
