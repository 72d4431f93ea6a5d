"""Ridge regressions from a Gram matrix, on the devices. Each group of features gets the penalty that its evidence asks.

The update is MacKay's (1992). No penalty becomes infinite, so no feature is ever selected out.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from tttscl_jax.runtime import Work, dot, map_items
from tttscl_jax.scoring import whitener

# The groups: lines with no penalty to speak of; the other lines; and from there on, each column's curves.
_FREE, _FAINT, CURVES = range(3)
_FREE_VARIANCE = 100.0  # of a coefficient, over the outcome's
_LEAST_VARIANCE = 0.15  # in squared standard errors
_FIRST_VARIANCE = 10.0
_RELUCTANCE = 0.7  # degrees of freedom that a group must pay for, so that chance seldom lifts its penalty
_SOME_NOISE = 0.1  # rows' worth, so that a fit through every row is not taken for an exact one
_LEAST_RIDGE = 1e-6  # float32 sees no less
_ROUNDS = 8
_AT_ONCE = 32


class Regression(NamedTuple):
    """Over p features, each with a mean of zero. The outcome's variance is one."""

    gram: Any  # [p, p]: the features' mean products
    crosses: Any  # [p]: with the outcome
    rows: Any  # how many independent ones they are worth
    groups: Any  # [p], from 0 to p - 1
    variances: Any  # [p]: each coefficient's prior variance, over its group's. Zero leaves a feature out


class Fit(NamedTuple):
    coefficients: Any  # [p]
    root: Any  # [p, p]: W, such that W' W inverts the Gram matrix with its ridges
    ridges: Any  # [p]
    noise: Any  # the variance that is left
    freedom: Any  # the effective number of coefficients


def groups_of(is_line: np.ndarray, is_free: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Of each feature. `owners` numbers the columns that they are of, from zero."""
    return np.where(is_line, np.where(is_free, _FREE, _FAINT), CURVES + owners)


def padded_size(features: int) -> int:
    """Few sizes, so that questions share programs."""
    return max(48, 3 << (-(-features // 3) - 1).bit_length())


def fit_all(mesh: Mesh, regressions: Regression) -> Fit:
    """From the host and back to it, along a leading axis."""
    size = regressions.groups.shape[1]
    work = Work(_AT_ONCE, 64 * size**2, 4 * size**2, least_per_core=4)
    return map_items(mesh, _fit, (), regressions, work)


def _fit(shared: tuple, kind: Array, regression: Regression) -> Fit:
    gram, crosses, rows, groups, variances = regression
    is_used = variances > 0
    gram, crosses = gram * is_used * is_used[:, None], crosses * is_used

    def summed(values: Array) -> Array:
        """Over each feature's group."""
        return dot(groups[:, None] == groups, values * is_used)

    def step(state: tuple[Array, Fit], _: None) -> tuple[tuple[Array, Fit], None]:
        scales, last = state
        prior = jnp.where(groups == _FREE, _FREE_VARIANCE, scales * variances)
        ridges = jnp.where(is_used, last.noise / rows / prior + _LEAST_RIDGE, 1)
        root = whitener(gram + jnp.diag(ridges))[0]
        coefficients = dot(dot(root, crosses), root)
        freedoms = (1 - ridges * (root**2).sum(0)).clip(0) * is_used

        left = 1 - dot(coefficients, crosses + ridges * coefficients)
        noise = (left.clip(0) * rows + _SOME_NOISE) / jnp.maximum(rows - 1 - freedoms.sum(), 1)
        sizes = summed(coefficients**2 / jnp.where(is_used, variances, 1))
        scales = jnp.maximum(sizes / (summed(freedoms) + _RELUCTANCE), _LEAST_VARIANCE * noise / rows)
        return (scales, Fit(coefficients, root, ridges, noise, freedoms.sum())), None

    first = Fit(crosses, gram, crosses, jnp.float32(0.5), jnp.float32(0))
    return jax.lax.scan(step, (jnp.full(len(gram), _FIRST_VARIANCE / rows), first), length=_ROUNDS)[0][1]
