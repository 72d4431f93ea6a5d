"""Cheap evidence, in nats, that a variable could be a parent. All of it comes from the Gram matrix."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tttscl_jax.scoring._linalg import PIVOT_FLOOR, dot, whitener
from tttscl_jax.scoring._stats import Stats, pattern_of

_RIDGE = 1.0


def forward_selection(stats: Stats, child: Array, eligible: Bool[Array, " d"], count: int) -> Float[Array, " d"]:
    """Adds the best of the eligible variables `count` times. Returns each one's gain when it was added."""
    covariance, n = _blocks(stats, child)

    def select(covariance: Array) -> Array:
        d, b = covariance.shape[:2]

        def add(k: Array, carry: tuple) -> tuple:
            # `explained` holds every feature's projections on the whitened blocks chosen so far.
            explained, own, cross, residual, gains = carry
            options = jax.vmap(_gain, (0, 0, None, None))(own, cross, residual, n)
            options = jnp.where(eligible & jnp.isneginf(gains), options, -jnp.inf)
            best = options.argmax()
            flat = explained.reshape(-1, d * b)
            left = covariance[best].reshape(b, -1) - dot(explained[:, :, best].reshape(-1, b).T, flat)
            new = dot(whitener(_with_ridge(own[best], n))[0], left).reshape(b, d, b)
            new = jnp.where(options[best] > -jnp.inf, new, 0)
            target = new[:, child, 0]
            return (
                explained.at[k].set(new),
                own - (new[..., None] * new[..., None, :]).sum(0),
                cross - (new * target[:, None, None]).sum(0),
                jnp.maximum(residual - (target**2).sum(), PIVOT_FLOOR),
                gains.at[best].max(options[best]),
            )

        own, cross = jnp.einsum("iaib->iab", covariance), covariance[child, 0]
        start = jnp.zeros((count, b, d, b)), own, cross, cross[child, 0], jnp.full(d, -jnp.inf)
        return jax.lax.fori_loop(0, count, add, start)[-1]

    return jax.vmap(select)(covariance).max(0)


def dependence(stats: Stats, child: Array) -> Float[Array, " d"]:
    """How strongly the value and first curves of each variable correlate with those of the child."""
    covariance, n = _blocks(stats, child)
    covariance = covariance[-1, :, :3, :, :3]
    factors = jax.vmap(lambda own: whitener(_with_ridge(own, n))[0])(jnp.einsum("iaib->iab", covariance))
    correlations = dot(dot(factors[child], covariance[child].swapaxes(0, 1)), factors.mT)
    return (n * (correlations**2).sum((1, 2)) - correlations[0].size - jnp.log(n)) / 2


def _blocks(stats: Stats, child: Array) -> tuple[Float[Array, "v d b d b"], Array]:
    views, d, block, _ = stats.features.shape
    covariance, rows = stats.gram
    pattern = pattern_of(stats, child)
    return covariance[pattern].reshape(views, d, block, d, block), jnp.maximum(rows[pattern], 1)


def _with_ridge(own: Array, n: Array) -> Array:
    diagonal = jnp.diag(own)
    return own + jnp.diag(jnp.maximum(diagonal, PIVOT_FLOOR) - diagonal + _RIDGE / n * (jnp.arange(len(own)) > 0))


def _gain(own: Array, cross: Array, residual: Array, n: Array) -> Array:
    """The better of a straight line's gain and the whole block's, less their penalties."""
    factor, _ = whitener(_with_ridge(own, n))
    explained = jnp.cumsum(dot(factor, cross) ** 2) / residual
    curvature = jnp.log(jnp.diag(factor) ** 2 * _RIDGE / n).at[0].set(0)
    gains = -n * jnp.log1p(-jnp.minimum(explained, 1 - PIVOT_FLOOR)) - jnp.log(n) + jnp.cumsum(curvature)
    return jnp.maximum(gains[0], gains[-1]) / 2
