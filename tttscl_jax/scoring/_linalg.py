"""Small factorisations in plain array operations.

Batched, they beat LAPACK at these sizes, lower for every platform, and cannot set off the
deadlock that jax 0.10 has with two independent batched Cholesky calls on two cores.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

PIVOT_FLOOR = 1e-6  # of a unit variance: below it, float32 cannot tell a column from its predictors
_LEAF = 16


def dot(a: Array, b: Array) -> Array:
    """A product in true float32, which GPUs and TPUs do not use by default."""
    return jnp.matmul(a, b, precision="highest")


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
    """Builds the factor a row at a time or, for a large matrix, a block of rows at a time."""
    p = len(a)
    if p <= 2 * _LEAF:

        def add_row(k: Array, w: Array) -> Array:
            c = dot(w, a[k])
            pivot = jnp.maximum(a[k, k] - (c * c).sum(), PIVOT_FLOOR)
            return w.at[k].set(((jnp.arange(p) == k) - dot(c, w)) * jax.lax.rsqrt(pivot))

        return jax.lax.fori_loop(0, p, add_row, jnp.zeros_like(a))

    blocks = -(-p // _LEAF)
    identity = jnp.eye(blocks * _LEAF)
    rows, units = (m.reshape(blocks, _LEAF, -1) for m in (identity.at[:p, :p].set(a), identity))

    def add_block(k: Array, w: Array) -> Array:
        c = dot(rows[k], w.T)
        corner = jax.lax.dynamic_slice_in_dim(rows[k], k * _LEAF, _LEAF, 1) - dot(c, c.T)
        return jax.lax.dynamic_update_slice_in_dim(w, dot(_inverse_cholesky(corner), units[k] - dot(c, w)), k * _LEAF, 0)

    return jax.lax.fori_loop(0, blocks, add_block, jnp.zeros_like(identity))[:p, :p]
