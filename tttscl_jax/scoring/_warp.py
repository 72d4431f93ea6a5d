"""A monotone transform that makes one variable as Gaussian as its data supports.

It is a positive mix of arcsinh curves. Those centred at the ends of the range act as logarithms, which
undo skew and saturation; those at the median tame heavy tails; the widest is a straight line.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tttscl_jax.runtime import cell_of, dot

_WIDTHS = np.array([0.003, 0.05, 0.5, 0.003, 0.05, 0.5, 0.1, 1, 100], np.float32)
_SIDES = np.array([-1, -1, -1, 1, 1, 1, 0, 0, 0], np.float32)
_ITERATIONS = 200
_KNOTS = 129
_BISECTIONS = 32


class Warp(NamedTuple):
    centres: Array
    widths: Array
    weights: Array
    shift: Array
    knots: Array  # from one end of the range to the other, on which the warp is inverted


def arcsinh(u: Float[Array, "..."]) -> Float[Array, "..."]:
    """With one logarithm, where `jnp.arcsinh` takes several for a relative precision near zero that we do not need."""
    sign = jnp.where(u < 0, -1.0, 1.0)
    size = jnp.minimum(sign * u, 1e18)  # whose square is still finite
    return sign * jnp.log(size + jnp.sqrt(1 + size * size))


def fit_warp(x: Float[Array, " m"], is_row: Bool[Array, " m"], low: Float[Array, ""], high: Float[Array, ""]) -> Warp:
    """Maximum likelihood on a sample of a standardised variable that ranges from `low` to `high`.

    With curves c(x) of covariance S and weights w, it maximises mean(log(w . c'(x))) - w' S w / 2.
    """
    # Results store the warp, so it rests on means of many quantiles, and on no one row's value.
    lower, middle, upper = (part.mean() for part in jnp.split(_quantiles(x, is_row)[1:-2], [26, 100]))
    # The outer fifths of a normal have their means about 2.5 standard deviations apart.
    widths = ((upper - lower) / 2.5 + 1e-3) * _WIDTHS
    centres = jnp.repeat(jnp.stack([low, high, middle]), 3) + _SIDES * widths
    u = (x - centres[:, None]) / widths[:, None]
    curves = arcsinh(u)
    slopes = jax.lax.rsqrt(1 + u * u) / widths[:, None]

    shares = is_row / is_row.sum()
    means = dot(curves, shares)
    centred = curves - means[:, None]
    # Rising curves never covary negatively, but the rounding errors of constant ones can.
    covariance = jnp.maximum(dot(centred * shares, centred.T), 0) + 1e-12

    def improve(_: Array, weights: Array) -> Array:
        # The likelihood is concave, and this multiplicative step keeps the weights positive.
        pull = dot(slopes, shares / dot(weights, slopes))
        return weights * jnp.sqrt(pull / dot(covariance, weights))

    weights = jax.lax.fori_loop(0, _ITERATIONS, improve, jax.lax.rsqrt(jnp.diag(covariance)) / len(widths))
    warp = Warp(centres, widths, weights, dot(means, weights), jnp.stack([low, high]))
    return warp._replace(knots=_even_knots(warp))


def logarithm(warp: Warp, x: Float[Array, " m"], is_row: Bool[Array, " m"]) -> Warp:
    """The warp's sharpest curve alone: the log of the distance from the end that the values crowd against."""
    shares = is_row / is_row.sum()
    curve = jnp.where(dot(x**3, shares) < 0, _SIDES == 1, _SIDES == -1) & (_WIDTHS.min() == _WIDTHS)
    logs, _ = apply_warp(warp._replace(weights=curve.astype(float), shift=jnp.zeros(())), x)
    mean = dot(logs, shares)
    scale = jax.lax.rsqrt(dot((logs - mean) ** 2, shares) + 1e-6)
    warp = warp._replace(weights=curve * scale, shift=mean * scale, knots=warp.knots[np.array([0, -1])])
    return warp._replace(knots=_even_knots(warp))


def _even_knots(warp: Warp) -> Float[Array, " knots"]:
    """The values that the warp spaces evenly between its ends, by bisection."""
    low, high = warp.knots
    first, last = apply_warp(warp, warp.knots)[0]
    targets = jnp.linspace(first, last, _KNOTS)

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        is_short = apply_warp(warp, middle)[0] < targets
        return jnp.where(is_short, middle, bounds[0]), jnp.where(is_short, bounds[1], middle)

    knots, _ = jax.lax.fori_loop(0, _BISECTIONS, halve, (jnp.full(_KNOTS, low), jnp.full(_KNOTS, high)))
    return knots.at[-1].set(high)


def _quantiles(x: Float[Array, " m"], is_row: Bool[Array, " m"]) -> Float[Array, " knots"]:
    ordered = jnp.sort(jnp.where(is_row, x, jnp.inf))
    place = np.linspace(0, 1, _KNOTS, dtype=np.float32) * (is_row.sum() - 1)
    below = ordered[jnp.floor(place).astype(int)]
    above = ordered[jnp.ceil(place).astype(int)]
    return below + place % 1 * (above - below)


def apply_warp(warp: Warp, x: Float[Array, " n"]) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
    """The warped values and the log-slope at each. Values outside the data's range move to its ends."""
    inside = jnp.where(x < warp.knots[0], warp.knots[0], jnp.where(x > warp.knots[-1], warp.knots[-1], x))
    u = (inside - warp.centres[:, None]) / warp.widths[:, None]
    slope = dot(warp.weights / warp.widths, jax.lax.rsqrt(1 + u * u))
    return dot(warp.weights, arcsinh(u)) - warp.shift, jnp.log(slope)


def invert_warp(warp: Warp, z: Float[Array, " n"]) -> Float[Array, " n"]:
    """Linear between the knots. Unlike `jnp.interp`, it finds the cell without a loop."""
    warped, _ = apply_warp(warp, warp.knots)
    cell = cell_of(warped[1:-1], z)
    width = warped[cell + 1] - warped[cell]
    share = jnp.clip((z - warped[cell]) / jnp.where(width > 1e-12, width, 1), 0, 1)
    return warp.knots[cell] + share * (warp.knots[cell + 1] - warp.knots[cell])
