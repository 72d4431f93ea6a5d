"""Small factorisations in plain array operations.

Batched, they beat LAPACK at these sizes, lower for every platform, and cannot set off the
deadlock that jax 0.10 has with two independent batched Cholesky calls on two cores.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

PIVOT_FLOOR = 1e-6  # of a unit variance: below it, float32 cannot tell a column from its predictors
_LEAF = 24


def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """A product in true float32, which GPUs and TPUs do not use by default."""
    return jnp.matmul(a, b, precision="highest")


def entries(array: Array, rows: Array, columns: Array) -> Array:
    """`array[rows, columns]`, with the leading axes as one, by a flat gather that XLA neither copies for nor checks."""
    index = rows * array.shape[-1] + columns
    return array.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def whitener(matrix: Float[Array, "p p"]) -> tuple[Float[Array, "p p"], Float[Array, ""]]:
    """W such that W.T @ W inverts a positive definite matrix, and the matrix's log-determinant."""
    scale = jax.lax.rsqrt(jnp.diag(matrix))
    unit = matrix * scale * scale[:, None] + PIVOT_FLOOR * jnp.eye(len(matrix))
    factor = _inverse_cholesky(unit) * scale
    return factor, -2 * jnp.log(jnp.diag(factor)).sum()


def solve(factor: Float[Array, "p p"], vector: Float[Array, " p"]) -> Float[Array, " p"]:
    """Applies the inverse that a `whitener` stands for."""
    return dot(dot(factor, vector), factor)


def weighted_gram(features: Float[Array, "p m"], weights: Float[Array, " m"]) -> Float[Array, "p p"]:
    # A matrix times its own transpose is packed once. The floor keeps the root's gradient finite.
    scaled = features * jnp.sqrt(jnp.maximum(weights, 1e-30))
    return dot(scaled, scaled.T)


def _inverse_cholesky(a: Float[Array, "p p"]) -> Float[Array, "p p"]:
    """Halves the matrix until it is small, so that most of the work is in matrix products."""
    p = len(a)
    if p <= _LEAF:

        def add_row(k: Array, w: Array) -> Array:
            c = dot(w, a[k])
            pivot = jnp.maximum(a[k, k] - (c * c).sum(), PIVOT_FLOOR)
            return w.at[k].set(((jnp.arange(p) == k) - dot(c, w)) * jax.lax.rsqrt(pivot))

        return jax.lax.fori_loop(0, p, add_row, jnp.zeros_like(a))

    half = _LEAF * (-(-p // _LEAF) // 2)
    top = _inverse_cholesky(a[:half, :half])
    cross = dot(a[half:, :half], top.T)
    bottom = _inverse_cholesky(a[half:, half:] - dot(cross, cross.T))
    return jnp.block([[top, jnp.zeros((half, p - half))], [-dot(dot(bottom, cross), top), bottom]])
