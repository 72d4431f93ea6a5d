"""Cheap evidence, in nats, that a variable could be a parent. All of it comes from the Gram matrix."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tttscl_jax.runtime import dot
from tttscl_jax.scoring._gram import covariances, eliminate
from tttscl_jax.scoring._linalg import PIVOT_FLOOR, whitener
from tttscl_jax.scoring._stats import Stats, pattern_of

_RIDGE = 1.0
_ROUNDING = 1e-4  # of a variance: more than float32 loses when the chosen blocks are taken out of a collinear one


def forward_selection(stats: Stats, child: Array, eligible: Bool[Array, " d"], count: int) -> Float[Array, " d"]:
    """Adds the best of the eligible variables `count` times. Returns each one's gain when it was added."""
    views, d, b, _ = stats.features.shape
    n = _rows(stats, child)

    def select(view: Array) -> Array:
        def add(k: Array, carry: tuple) -> tuple:
            # `explained` holds every feature's projections on the whitened blocks chosen so far.
            explained, own, cross, residual, gains = carry
            options = _gains(own, cross, residual, n)
            options = jnp.where(eligible & jnp.isneginf(gains) & jnp.isfinite(options), options, -jnp.inf)
            best = options.argmax()
            projections = dot(explained[..., best].reshape(-1, b).T, explained.reshape(-1, b * d))
            left = _across(stats, view, child, best, b).reshape(b, -1) - projections
            new = jnp.where(options[best] > -jnp.inf, dot(_whiten(own[..., best], n), left), 0).reshape(b, b, d)
            target = new[:, 0, child]
            return (
                explained.at[k].set(new),
                own - sum(row[:, None] * row for row in new),
                cross - sum(row * share for row, share in zip(new, target, strict=True)),
                jnp.maximum(residual - (target**2).sum(), PIVOT_FLOOR),
                gains.at[best].max(options[best]),
            )

        own, cross = _within(stats, view, child, b), _across(stats, view, child, child, b)[0]
        start = jnp.zeros((count, b, b, d)), own, cross, cross[0, child], jnp.full(d, -jnp.inf)
        return jax.lax.fori_loop(0, count, add, start)[-1]

    return jax.vmap(select)(jnp.arange(views)).max(0)


def dependence(stats: Stats, child: Array) -> Float[Array, " d"]:
    """How strongly the value and first curves of each variable correlate with those of the child."""
    view, b, n = jnp.array(len(stats.features) - 1), min(3, stats.features.shape[2]), _rows(stats, child)
    factors = jax.vmap(_whiten, (2, None))(_within(stats, view, child, b), n)
    correlations = dot(dot(factors[child], _across(stats, view, child, child, b).transpose(2, 0, 1)), factors.mT)
    return (n * (correlations**2).sum((1, 2)) - b * b - jnp.log(n)) / 2


def _gains(own: Float[Array, "b b d"], cross: Float[Array, "b d"], residual: Array, n: Array) -> Float[Array, " d"]:
    """For each variable, the better of a straight line's gain and the whole block's, less their penalties."""
    matrix = jnp.concatenate([own, cross[:, None]], 1)
    matrix = jnp.concatenate([matrix, jnp.concatenate([cross, jnp.full_like(cross[:1], residual)])[None]])

    def gain(matrix: Array) -> Array:
        return -n * jnp.log(jnp.maximum(matrix[-1, -1] / residual, PIVOT_FLOOR)) - jnp.log(n)

    matrix, _ = eliminate(matrix, jnp.array([PIVOT_FLOOR**2]))
    if len(own) == 1:
        return gain(matrix) / 2
    curved, occam = eliminate(matrix, jnp.full(len(own) - 1, _RIDGE / n))
    return jnp.maximum(gain(matrix), gain(curved) - occam) / 2


def _within(stats: Stats, view: Array, child: Array, b: int) -> Float[Array, "b b d"]:
    """The covariance among each variable's own first `b` features."""
    index = _features(stats, b)
    return covariances(stats, stats.gram, view, child, index[:, None], index)


def _across(stats: Stats, view: Array, child: Array, variable: Array, b: int) -> Float[Array, "b b d"]:
    """The covariance of one variable's first `b` features with every variable's."""
    index = _features(stats, b)
    return covariances(stats, stats.gram, view, child, index[:, variable, None, None], index)


def _features(stats: Stats, b: int) -> Array:
    _, d, block, _ = stats.features.shape
    return jnp.arange(d) * block + jnp.arange(b)[:, None]


def _rows(stats: Stats, child: Array) -> Array:
    return jnp.maximum(stats.gram.rows[pattern_of(stats, child)], 1)


def _whiten(own: Float[Array, "b b"], n: Array) -> Float[Array, "b b"]:
    diagonal = jnp.diag(own)
    extra = jnp.maximum(diagonal, 0) - diagonal + _ROUNDING + _RIDGE / n * (jnp.arange(len(own)) > 0)
    return whitener(own + jnp.diag(extra))[0]
