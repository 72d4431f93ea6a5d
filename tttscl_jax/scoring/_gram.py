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

from tttscl_jax.scoring._linalg import PIVOT_FLOOR, dot, whitener
from tttscl_jax.scoring._stats import Gram, Stats

LOG_2_PI_E = math.log(2 * math.pi * math.e)
RIDGES = (10.0, 0.3, 0.01)  # the noise's variance over a curve coefficient's prior variance


def gram_score(
    stats: Stats, gram: Gram, view: Array, child: Array, parents: Int[Array, " k"], used: Bool[Array, " k"]
) -> Float[Array, ""]:
    """The score of one parent set."""

    def regress(matrix: Array, ridge: Array) -> tuple[Array, Array]:
        keep, ridges = jnp.append(jnp.repeat(used, len(ridge)), True), jnp.tile(ridge, len(parents))
        matrix = jnp.where(keep & keep[:, None], matrix, 0)
        if len(ridge) == 1:
            for _ in parents:
                matrix, _ = _eliminate(matrix, ridge)
            return matrix[0, 0], jnp.zeros(())
        factor, log_determinant = whitener(matrix[:-1, :-1] + jnp.diag(ridges))
        return matrix[-1, -1] - (dot(factor, matrix[-1, :-1]) ** 2).sum(), log_determinant - jnp.log(ridges).sum()

    return _scores(stats, gram, view, child, parents, used.sum(), regress)


def subset_gram_scores(stats: Stats, view: Array, child: Array, candidates: Int[Array, " c"]) -> Float[Array, " s"]:
    """The scores of all subsets, where bit i of a subset's index says whether it holds candidate i.

    Subsets that agree on the first candidates share those eliminations, so each costs a few operations.
    """

    def regress(matrix: Array, ridge: Array) -> tuple[Array, Array]:
        matrices, occam = matrix[..., None], jnp.zeros(1)
        for _ in candidates:
            taken, extra = _eliminate(matrices, ridge)
            matrices = jnp.concatenate([matrices[len(ridge) :, len(ridge) :], taken], -1)
            occam = jnp.concatenate([occam, occam + extra])
        return matrices[0, 0], occam

    return _scores(
        stats, stats.gram, view, child, candidates, np.bitwise_count(np.arange(2 ** len(candidates))), regress
    )


def _scores(
    stats: Stats, gram: Gram, view: Array, child: Array, parents: Array, sizes: ArrayLike, regress: Callable
) -> Array:
    """`regress(covariance of parents and child, one block's ridges)` gives the variance left, and twice the penalty."""
    block, pattern = stats.features.shape[2], stats.pattern[child]
    n = jnp.maximum(gram.rows[pattern], 1)

    def score(ridge: Array) -> Array:
        index = jnp.append((parents[:, None] * block + jnp.arange(len(ridge))).ravel(), child * block)
        variance, occam = regress(gram.covariance[pattern, view, index[:, None], index], ridge)
        penalty = sizes * jnp.log(n) if len(ridge) == 1 else occam
        misfit = gram.rows[pattern] * (jnp.log(jnp.maximum(variance, PIVOT_FLOOR)) + LOG_2_PI_E)
        return -(misfit + stats.model.penalize * penalty) / 2

    linear = score(jnp.array([PIVOT_FLOOR**2]))
    if block == 1:
        return linear
    curved = jax.vmap(score)(np.array([[1.0] + [ridge] * (block - 1) for ridge in RIDGES], np.float32) / n)
    return jax.nn.logsumexp(jnp.concatenate([linear[None], curved]), 0) - math.log(1 + len(RIDGES))


def _eliminate(matrix: Array, ridge: Array) -> tuple[Array, Array]:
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
