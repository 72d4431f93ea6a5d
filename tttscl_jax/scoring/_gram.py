"""Gaussian scores from the Gram matrix alone, at no cost per row.

Regressing on a feature is one step of Gaussian elimination. A linear mechanism scores its BIC. A
nonlinear one averages that with the marginal likelihoods of ridge regressions of several strengths.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from tttscl_jax.scoring._linalg import PIVOT_FLOOR, entries
from tttscl_jax.scoring._stats import Gram, Stats, pattern_of

LOG_2_PI_E = math.log(2 * math.pi * math.e)
RIDGES = (10.0, 0.3, 0.01)  # the noise's variance over a curve coefficient's prior variance


def gram_score(
    stats: Stats, gram: Gram, view: Array, child: Array, parents: list[Array], size: Int[Array, ""], feature: Any = 0
) -> Float[Array, ""]:
    """How well the first `size` of `parents` explain the child's value, or another `feature` of it."""
    block, pattern = stats.features.shape[2], pattern_of(stats, child)

    def straight() -> Array:
        # Scalars, so that under vmap every operation runs along the batch.
        index = [*(parent * block for parent in parents), child * block + feature]
        entry = functools.partial(covariances, stats, gram, view, child)
        rows = [[entry(a, b) for b in index[: k + 1]] for k, a in enumerate(index)]
        for k in range(len(parents)):
            inverse = (k < size) / jnp.maximum(rows[k][k], PIVOT_FLOOR)
            for i in range(k + 1, len(rows)):
                slope = rows[i][k] * inverse
                rows[i][k + 1 :] = [rows[i][j] - slope * rows[j][k] for j in range(k + 1, i + 1)]
        return rows[-1][-1]

    def curved(ridge: Array) -> tuple[Array, Array]:
        keep = jnp.append(jnp.repeat(jnp.arange(len(parents)) < size, block), True)
        matrix = _submatrix(stats, gram, view, child, jnp.stack(parents), block, feature)
        matrix, occam = jnp.where(keep & keep[:, None], matrix, 0), jnp.zeros(())
        for _ in parents:
            matrix, extra = eliminate(matrix, ridge)
            occam += extra
        return matrix[0, 0], occam

    return _average(stats, gram.rows[pattern], size, straight(), curved)


def subset_gram_scores(stats: Stats, view: Array, child: Array, candidates: Int[Array, " c"]) -> Float[Array, " s"]:
    """The scores of all subsets, where bit i of a subset's index says whether it holds candidate i.

    Subsets that agree on the first candidates share those eliminations, so each costs a few operations.
    """

    def regress(ridge: Array) -> tuple[Array, Array]:
        matrices, occam = _submatrix(stats, stats.gram, view, child, candidates, len(ridge))[..., None], jnp.zeros(1)
        for _ in candidates:
            taken, extra = eliminate(matrices, ridge)
            matrices = jnp.concatenate([matrices[len(ridge) :, len(ridge) :], taken], -1)
            occam = jnp.concatenate([occam, occam + extra])
        return matrices[0, 0], occam

    sizes, straight = np.bitwise_count(np.arange(2 ** len(candidates))), regress(jnp.array([PIVOT_FLOOR**2]))[0]
    return _average(stats, stats.gram.rows[pattern_of(stats, child)], sizes, straight, regress)


def _average(stats: Stats, rows: Array, sizes: ArrayLike, straight: Array, curved: Callable) -> Array:
    """From the variance that straight lines leave, and `curved(one block's ridges) -> (variance, occam)`."""
    block, n = stats.features.shape[2], jnp.maximum(rows, 1)

    def score(variance: Array, twice_penalty: Array) -> Array:
        misfit = rows * (jnp.log(jnp.maximum(variance, PIVOT_FLOOR)) + LOG_2_PI_E)
        return -(misfit + stats.model.penalize * twice_penalty) / 2

    linear = score(straight, jnp.log(n) * sizes)
    if block == 1:
        return linear
    ridges = np.array([[1.0] + [ridge] * (block - 1) for ridge in RIDGES], np.float32) / n
    options = jnp.concatenate([linear[None], score(*jax.vmap(curved)(ridges))])
    return jax.nn.logsumexp(options, 0) - math.log(len(options))


def covariances(stats: Stats, gram: Gram, view: Array, child: Array, rows: Array, columns: Array) -> Array:
    """Entries of the child's Gram matrix."""
    first_row = (pattern_of(stats, child) * len(stats.features) + view) * gram.covariance.shape[-1]
    return entries(gram.covariance, first_row + rows, columns)


def _submatrix(
    stats: Stats, gram: Gram, view: Array, child: Array, parents: Array, features: int, target: Any = 0
) -> Array:
    """The covariance of each parent's first features, and of the child's value, which comes last."""
    block = stats.features.shape[2]
    index = jnp.append((parents[:, None] * block + jnp.arange(features)).ravel(), child * block + target)
    return covariances(stats, gram, view, child, index[:, None], index)


def eliminate(matrix: Array, ridge: Array) -> tuple[Array, Array]:
    """Regresses the first `len(ridge)` features out of the rest. Also returns twice the Occam penalty."""
    b = len(ridge)

    def pivot_on(k: Array | int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        head, scaled, occam = carry  # the block's own rows; those done so far, over their pivots' roots
        pivot = jnp.maximum(head[k, k], 0) + ridge[k]
        row = head[k] * jax.lax.rsqrt(jnp.maximum(pivot, PIVOT_FLOOR))
        return head - row[:b, None] * row, scaled.at[k].set(row), occam + jnp.log(pivot / ridge[k])

    start = matrix[:b], jnp.zeros_like(matrix[:b]), jnp.zeros(matrix.shape[2:])
    _, scaled, occam = pivot_on(0, start) if b == 1 else jax.lax.fori_loop(0, b, pivot_on, start)
    return matrix[b:, b:] - sum(row[:, None] * row for row in scaled[:, b:]), occam
