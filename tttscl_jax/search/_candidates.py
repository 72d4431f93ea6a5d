"""Which few variables each variable may take its parents from."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from tttscl_jax.graphs import Constraints
from tttscl_jax.runtime._mesh import chunk_size, sharded_map
from tttscl_jax.scoring import Stats
from tttscl_jax.scoring._screening import dependence, forward_selection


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
    gains, marginal = (np.asarray(a, float) for a in _screen(mesh, count, stats, eligible))
    return np.maximum(_saturate(gains), 0.4 * _saturate(marginal / 4))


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
