"""Gaussian scores from the Gram matrix alone, at no cost per row.

Regressing on a feature is one step of Gaussian elimination. A linear mechanism scores its BIC. A
nonlinear one averages that with the marginal likelihoods of ridge regressions of several strengths.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from tttscl_jax.scoring._linalg import PIVOT_FLOOR
from tttscl_jax.scoring._stats import Gram, Stats

LOG_2_PI_E = math.log(2 * math.pi * math.e)
RIDGES = (10.0, 0.3, 0.01)  # the noise's variance over a curve coefficient's prior variance


def gram_scores(
    stats: Stats, gram: Gram, child: Array, parents: Int[Array, " k"], used: Bool[Array, " k"]
) -> Float[Array, " v"]:
    """The score of one parent set in each view."""

    def take_all(matrix: Array, ridge: Array) -> tuple[Array, Array]:
        keep = jnp.append(jnp.repeat(used, len(ridge)), True)
        return _eliminate(jnp.where(keep & keep[:, None], matrix, 0), jnp.tile(ridge, len(parents)))

    return _scores(stats, gram, child, parents, used.sum(), take_all)


def subset_gram_scores(stats: Stats, gram: Gram, child: Array, candidates: Int[Array, " c"]) -> Float[Array, "v s"]:
    """The scores of all subsets, where bit i of a subset's index says whether it holds candidate i.

    Subsets that agree on the first candidates share those eliminations, so each costs a few operations.
    """

    def branch(matrix: Array, ridge: Array) -> tuple[Array, Array]:
        matrices, occam = matrix[..., None], jnp.zeros(1)
        for _ in candidates:
            taken, extra = _eliminate(matrices, ridge)
            matrices = jnp.concatenate([matrices[len(ridge) :, len(ridge) :], taken], -1)
            occam = jnp.concatenate([occam, occam + extra])
        return matrices, occam

    return _scores(stats, gram, child, candidates, np.bitwise_count(np.arange(2 ** len(candidates))), branch)


def _scores(stats: Stats, gram: Gram, child: Array, parents: Array, sizes: ArrayLike, regress: Callable) -> Array:
    """`regress(matrix, ridge)` takes the parents' and child's covariance, and one block's ridge penalties."""
    block, pattern = stats.features.shape[2], stats.pattern[child]
    n = jnp.maximum(gram.rows[pattern], 1)

    def score(covariance: Array, ridge: Array, is_linear: bool) -> Array:
        index = jnp.append((parents[:, None] * block + jnp.arange(len(ridge))).ravel(), child * block)
        residual, occam = regress(covariance[index[:, None], index], ridge)
        penalty = sizes * jnp.log(n) if is_linear else occam
        fit = gram.rows[pattern] * (jnp.log(jnp.maximum(residual[0, 0], PIVOT_FLOOR)) + LOG_2_PI_E)
        return -(fit + stats.model.penalize * penalty) / 2

    def in_view(covariance: Array) -> Array:
        linear = score(covariance, jnp.array([PIVOT_FLOOR**2]), True)
        if block == 1:
            return linear
        ridges = np.array([[1.0] + [ridge] * (block - 1) for ridge in RIDGES], np.float32) / n
        curved = jax.vmap(lambda ridge: score(covariance, ridge, False))(ridges)
        return jax.nn.logsumexp(jnp.concatenate([linear[None], curved]), 0) - math.log(1 + len(RIDGES))

    return jax.vmap(in_view)(gram.covariance[pattern])


def _eliminate(matrix: Array, ridge: Array) -> tuple[Array, Array]:
    """Regresses the first `len(ridge)` features out of the rest. Also returns twice the Occam penalty."""
    occam = jnp.zeros(matrix.shape[2:])
    for strength in ridge:
        pivot, column = jnp.maximum(matrix[0, 0], 0) + strength, matrix[1:, 0]
        matrix = matrix[1:, 1:] - column[:, None] * (column / jnp.maximum(pivot, PIVOT_FLOOR))
        occam += jnp.log(pivot / strength)
    return matrix, occam
