"""Each variable's block of features: its value, then smooth curves of it; or the contrasts between its categories.

A variable has one block per *view*. View 0 is the standardised value; view 1, if any, is its warp.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tttscl_jax.scoring._linalg import dot, whitener
from tttscl_jax.scoring._warp import Warp, apply_warp, fit_warp, invert_warp

CURVES = 5
_HARMONICS = np.arange(1, CURVES + 1, dtype=np.float32)[:, None]
_MARGIN = 1.1  # cosines are flat at their ends, so the ends lie outside the data


class Basis(NamedTuple):
    """Cosines over one view's range, less their straight-line part."""

    middle: Array
    span: Array
    intercepts: Array
    slopes: Array


class Categories(NamedTuple):
    levels: Array  # zero for a continuous variable
    contrasts: Array  # [block, levels]: orthonormal over the rows


class Encoder(NamedTuple):
    """Maps one variable to its features. The parts that the model does not use are None."""

    mean: Array
    scale: Array
    warp: Warp | None
    basis: Basis | None
    categories: Categories | None = None


def squash(z: Float[Array, "..."]) -> Float[Array, "..."]:
    """Leaves the bulk of a standardised variable alone, and draws its outliers in."""
    return 2 * jnp.arcsinh(z / 2)


def fit_encoder(x: Float[Array, " n"], sample: Float[Array, " m"], *, curved: bool, warped: bool) -> Encoder:
    mean, variance = x.mean(), x.var()
    encoder = Encoder(mean, jnp.sqrt(jnp.where(variance > 0, variance, 1)), None, None)
    ends = jnp.stack([x.min(), x.max()])
    if warped:
        low, high = (ends - mean) / encoder.scale
        encoder = encoder._replace(warp=fit_warp((sample - mean) / encoder.scale, low, high))
    if curved:
        encoder = encoder._replace(basis=jax.vmap(_fit_basis)(_views(encoder, sample)[0], _views(encoder, ends)[0]))
    return encoder


def fit_categories(x: Float[Array, " n"], count: Array, levels: int, block: int) -> Categories:
    """The first contrast is the code itself, so that ordered categories can act through one slope."""
    codes = jnp.arange(levels)
    shares = jnp.zeros(levels).at[jnp.clip(x.astype(int), 0, levels - 1)].add(1) / len(x)
    basis = jnp.concatenate([jnp.ones((1, levels)), codes[None], jnp.eye(levels)[1:-1]]) * (codes < count)[:, None]
    factor, _ = whitener(dot(basis * shares, basis.T) + 1e-6 * jnp.eye(levels))
    return Categories(count, jnp.pad(dot(factor, basis)[1:], ((0, block + 1 - levels), (0, 0))))


def encode(encoder: Encoder, x: Float[Array, " n"]) -> tuple[Float[Array, "v b n"], Float[Array, "v n"]]:
    """The features in each view, and the log-Jacobian from the user's units to each view."""
    z, log_slopes = _views(encoder, x)
    features = z[:, None]
    if encoder.basis is not None:
        features = jnp.concatenate([features, jax.vmap(_curves)(encoder.basis, z)], 1)
    if encoder.categories is None:
        return features, log_slopes
    count, contrasts = encoder.categories
    features = jnp.pad(features, ((0, 0), (0, len(contrasts) - features.shape[1]), (0, 0)))
    coded = jnp.take(contrasts, x.astype(int), 1, mode="clip")
    return jnp.where(count > 0, coded, features), jnp.where(count > 0, 0, log_slopes)


def decode(encoder: Encoder, view: Array, z: Float[Array, " n"]) -> Float[Array, " n"]:
    """From a view's values back to the user's units."""
    if encoder.warp is not None:
        z = jnp.where(view == 1, invert_warp(encoder.warp, z), z)
    return encoder.mean + encoder.scale * z


def _views(encoder: Encoder, x: Float[Array, " n"]) -> tuple[Float[Array, "v n"], Float[Array, "v n"]]:
    z, log_slope = (x - encoder.mean) / encoder.scale, jnp.full_like(x, -jnp.log(encoder.scale))
    if encoder.warp is None:
        return z[None], log_slope[None]
    warped, warp_slope = apply_warp(encoder.warp, z)
    return jnp.stack([z, warped]), jnp.stack([log_slope, log_slope + warp_slope])


def _fit_basis(z: Float[Array, " m"], ends: Float[Array, " 2"]) -> Basis:
    low, high = squash(ends)
    basis = Basis((low + high) / 2, _MARGIN * (high - low) + 1e-6, jnp.zeros(CURVES), jnp.zeros(CURVES))
    curves, centred = _curves(basis, z), z - z.mean()
    slopes = (curves * centred).mean(1) / (centred.var() + 1e-6)
    return basis._replace(intercepts=curves.mean(1) - slopes * z.mean(), slopes=slopes)


def _curves(basis: Basis, z: Float[Array, " n"]) -> Float[Array, "c n"]:
    position = jnp.clip((squash(z) - basis.middle) / basis.span + 0.5, 0, 1)
    # Shrinking the faster cosines lets one ridge penalty prefer smooth functions.
    cosines = jnp.cos(jnp.pi * (_HARMONICS + 1) * position) / _HARMONICS
    return cosines - basis.intercepts[:, None] - basis.slopes[:, None] * z
