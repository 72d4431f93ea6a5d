"""A monotone transform that makes one variable as Gaussian as its data supports.

It is a positive mix of arcsinh curves. Those centred at the ends of the range act as logarithms, which
undo skew and saturation; those at the median tame heavy tails; the widest is a straight line.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tttscl_jax.scoring._linalg import dot

_WIDTHS = np.array([0.003, 0.05, 0.5, 0.003, 0.05, 0.5, 0.1, 1, 100], np.float32)
_SIDES = np.array([-1, -1, -1, 1, 1, 1, 0, 0, 0], np.float32)
_ITERATIONS = 200
_KNOTS = 129


class Warp(NamedTuple):
    centres: Array
    widths: Array
    weights: Array
    shift: Array
    knots: Array  # quantiles from the least value to the greatest, on which the warp is inverted


def fit_warp(x: Float[Array, " m"], low: Float[Array, ""], high: Float[Array, ""]) -> Warp:
    """Maximum likelihood on a sample of a standardised variable that ranges from `low` to `high`."""
    knots = jnp.quantile(x, jnp.linspace(0, 1, _KNOTS)).at[0].set(low).at[-1].set(high)
    tenth, median = _KNOTS // 10, knots[_KNOTS // 2]
    widths = ((knots[-1 - tenth] - knots[tenth]) / 2.5 + 1e-3) * _WIDTHS
    centres = jnp.repeat(jnp.stack([low, high, median]), 3) + _SIDES * widths
    u = (x[:, None] - centres) / widths
    curves, slopes = jnp.arcsinh(u), jax.lax.rsqrt(1 + u * u) / widths
    centred = curves - curves.mean(0)
    covariance = dot(centred.T, centred) / len(x) + 1e-12

    def improve(_: Array, weights: Array) -> Array:
        # The likelihood is concave, and this multiplicative step keeps the weights positive.
        pull = (slopes / dot(slopes, weights)[:, None]).mean(0)
        return weights * jnp.sqrt(pull / dot(covariance, weights))

    weights = jax.lax.fori_loop(0, _ITERATIONS, improve, jax.lax.rsqrt(jnp.diag(covariance)) / len(widths))
    return Warp(centres, widths, weights, dot(curves.mean(0), weights), knots)


def apply_warp(warp: Warp, x: Float[Array, " n"]) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
    """The warped values and the log-slope at each. Values outside the data's range move to its ends."""
    inside = jnp.where(x < warp.knots[0], warp.knots[0], jnp.where(x > warp.knots[-1], warp.knots[-1], x))
    u = (inside - warp.centres[:, None]) / warp.widths[:, None]
    slope = dot(warp.weights / warp.widths, jax.lax.rsqrt(1 + u * u))
    return dot(warp.weights, jnp.arcsinh(u)) - warp.shift, jnp.log(slope)


def invert_warp(warp: Warp, z: Float[Array, " n"]) -> Float[Array, " n"]:
    return jnp.interp(z, apply_warp(warp, warp.knots)[0], warp.knots)
