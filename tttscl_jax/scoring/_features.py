"""Each variable's block of features: its value, then smooth curves of it; or the contrasts between its categories.

A variable has one block per *view*. View 0 is the standardised value; view 1, if any, is its warp, or an
ordered variable's normal scores.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tttscl_jax.runtime import dot
from tttscl_jax.scoring._linalg import whitener
from tttscl_jax.scoring._model import CURVES, FEW_LEVELS
from tttscl_jax.scoring._steps import Steps, normal_scores
from tttscl_jax.scoring._warp import Warp, apply_warp, arcsinh, fit_warp, invert_warp, logarithm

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
    steps: Steps | None = None
    log: Warp | None = None  # which a child may take in place of its warp


def squash(z: Float[Array, "..."]) -> Float[Array, "..."]:
    """Leaves the bulk of a standardised variable alone, and draws its outliers in."""
    return 2 * arcsinh(z / 2)


class Summary(NamedTuple):
    """What an encoder takes from all of a variable's rows. The rest comes from a sample of them."""

    mean: Any
    variance: Any
    ends: Any  # of a range that holds every value
    levels: Any  # its number of categories, or zero
    shares: Any  # of each category, in as many slots as any variable needs
    steps: Steps | None = None


def fit_encoder(
    summary: Summary, sample: Float[Array, " m"], is_row: Bool[Array, " m"], *, curved: bool, warped: bool, block: int
) -> Encoder:
    scale = jnp.sqrt(jnp.where(summary.variance > 0, summary.variance, 1))
    encoder = Encoder(summary.mean, scale, None, None, steps=summary.steps)
    if warped:
        low, high = (summary.ends - summary.mean) / scale
        standard = (sample - summary.mean) / scale
        warp = fit_warp(standard, is_row, low, high)
        encoder = encoder._replace(warp=warp, log=logarithm(warp, standard, is_row))
    if curved:
        z, _ = views_of(encoder, jnp.concatenate([summary.ends, sample]))
        encoder = encoder._replace(basis=jax.vmap(_fit_basis, (0, 0, None))(z[:, 2:], z[:, :2], is_row))
    if len(summary.shares):
        encoder = encoder._replace(categories=_fit_categories(summary.shares, summary.levels, block))
    return encoder


def _fit_categories(shares: Float[Array, " levels"], count: Array, block: int) -> Categories:
    """The first contrast is the code itself, so that ordered categories can act through one slope."""
    levels = len(shares)
    codes = jnp.arange(levels)
    basis = jnp.concatenate([jnp.ones((1, levels)), codes[None], jnp.eye(levels)[1:-1]]) * (codes < count)[:, None]
    factor, _ = whitener(dot(basis * shares, basis.T) + 1e-6 * jnp.eye(levels))
    contrasts = dot(factor, basis)[1:] * (count <= FEW_LEVELS)
    return Categories(count, jnp.pad(contrasts, ((0, block + 1 - levels), (0, 0))))


def encode(encoder: Encoder, x: Float[Array, " n"]) -> tuple[Float[Array, "v b n"], Float[Array, "v n"]]:
    """The features in each view, and the log-Jacobian from the user's units to each view."""
    z, log_slopes = views_of(encoder, x)
    features = z[:, None]
    if encoder.basis is not None:
        features = jnp.concatenate([features, jax.vmap(_curves)(encoder.basis, z)], 1)
    if encoder.categories is None:
        return features, log_slopes
    count, contrasts = encoder.categories
    features = jnp.pad(features, ((0, 0), (0, len(contrasts) - features.shape[1]), (0, 0)))
    coded = jnp.take(contrasts, x.astype(int), 1, mode="clip")
    return jnp.where(count > 0, coded, features), jnp.where(count > 0, 0, log_slopes)


def encode_logs(encoder: Encoder, x: Float[Array, " n"]) -> Float[Array, "2 n"]:
    """The logarithms, and the log-Jacobian from view 1 to them."""
    assert encoder.warp and encoder.log
    z = (x - encoder.mean) / encoder.scale
    logs, log_slopes = apply_warp(encoder.log, z)
    return jnp.stack([logs, log_slopes - apply_warp(encoder.warp, z)[1]])


def decode(encoder: Encoder, view: Array, z: Float[Array, " n"]) -> Float[Array, " n"]:
    """From a view's values back to the user's units."""
    if encoder.warp is not None:
        z = jnp.where(view == 1, invert_warp(encoder.warp, z), z)
    return encoder.mean + encoder.scale * z


def views_of(encoder: Encoder, x: Float[Array, " n"]) -> tuple[Float[Array, "v n"], Float[Array, "v n"]]:
    """The values in each view, and the log-Jacobian from the user's units."""
    z, log_slope = (x - encoder.mean) / encoder.scale, jnp.full_like(x, -jnp.log(encoder.scale))
    if encoder.warp is None:
        return z[None], log_slope[None]
    warped, warp_slope = apply_warp(encoder.warp, z)
    log_slopes = jnp.stack([log_slope, log_slope + warp_slope])
    if encoder.steps is not None:
        warped = jnp.where(encoder.steps.count > 0, normal_scores(encoder.steps, x), warped)
        log_slopes = jnp.where(encoder.steps.count > 0, 0, log_slopes)  # a step's probability has no units
    return jnp.stack([z, warped]), log_slopes


def _fit_basis(z: Float[Array, " m"], ends: Float[Array, " 2"], is_row: Bool[Array, " m"]) -> Basis:
    low, high = squash(ends)
    basis = Basis((low + high) / 2, _MARGIN * (high - low) + 1e-6, jnp.zeros(CURVES), jnp.zeros(CURVES))
    curves = _curves(basis, z)
    shares = is_row / is_row.sum()
    mean = dot(z, shares)
    slopes = dot(curves, (z - mean) * shares) / (dot((z - mean) ** 2, shares) + 1e-6)
    return basis._replace(intercepts=dot(curves, shares) - slopes * mean, slopes=slopes)


def _curves(basis: Basis, z: Float[Array, " n"]) -> Float[Array, "c n"]:
    position = jnp.clip((squash(z) - basis.middle) / basis.span + 0.5, 0, 1)
    # Shrinking the faster cosines lets one ridge penalty prefer smooth functions.
    cosines = jnp.cos(jnp.pi * (_HARMONICS + 1) * position) / _HARMONICS
    return cosines - basis.intercepts[:, None] - basis.slopes[:, None] * z
