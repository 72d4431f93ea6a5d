"""Small factorisations in plain array operations.

Batched, they beat LAPACK at these sizes, lower for every platform, and cannot set off the
deadlock that jax 0.10 has with two independent batched Cholesky calls on two cores.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tttscl_jax.runtime import dot

PIVOT_FLOOR = 1e-6  # of a unit variance: below it, float32 cannot tell a column from its predictors
_BLOCK = 16  # the most rows that are factorised one at a time


def entries(array: Array, rows: Array, columns: Array) -> Array:
    """`array[rows, columns]`, with the leading axes as one, by a gather that XLA neither copies for nor checks."""
    options: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
    if array.size > jnp.iinfo(jnp.int32).max:  # one flat index would wrap round
        return jax.lax.collapse(array, 0, -1).at[rows, columns].get(**options)
    return array.ravel().at[rows * array.shape[-1] + columns].get(**options)


def batched_last(function: Callable) -> Callable:
    """For a function that takes any trailing batch axes: makes `vmap` put its own axis last, too.

    A CPU then fills its vectors along the batch, where the rows of a small matrix would leave them half empty.
    """
    mapped = jax.custom_batching.custom_vmap(function)

    @mapped.def_vmap
    def append_axis(size: int, is_batched: list[bool], *arrays: Array) -> tuple[Any, Any]:
        moved = [
            jnp.moveaxis(array, 0, -1) if has_axis else jnp.broadcast_to(array[..., None], (*array.shape, size))
            for array, has_axis in zip(arrays, is_batched, strict=True)
        ]
        results = jax.tree.map(lambda result: jnp.moveaxis(result, -1, 0), mapped(*moved))
        return results, jax.tree.map(lambda _: True, results)

    # `custom_vmap` cannot be transposed, so derivatives take the plain function.
    differentiable = jax.custom_jvp(lambda *arrays: mapped(*arrays))
    differentiable.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return differentiable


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
    """Gram-Schmidt under the inner product `a`, a block of rows at a time, so that most work is in matrix products.

    With the rows W so far, the next block's unit vectors E project on them as C = E a W'. What is left of them is
    E - C W, with the Gram matrix E a E' - C C'.
    """
    p = len(a)
    if p <= _BLOCK:
        return _row_by_row(a)
    blocks = -(-p // _BLOCK)
    size = -(-p // blocks)
    identity = jnp.eye(blocks * size)
    a = identity.at[:p, :p].set(a)

    def add_block(k: Array, w: Array) -> Array:
        rows = jax.lax.dynamic_slice_in_dim(a, k * size, size)
        own = jax.lax.dynamic_slice_in_dim(rows, k * size, size, 1)
        projections = dot(rows, w.T)
        left = jax.lax.dynamic_slice_in_dim(identity, k * size, size) - dot(projections, w)
        new = dot(_row_by_row(own - dot(projections, projections.T)), left)
        return jax.lax.dynamic_update_slice_in_dim(w, new, k * size, 0)

    return jax.lax.fori_loop(0, blocks, add_block, jnp.zeros_like(a))[:p, :p]


@batched_last
def _row_by_row(a: Array) -> Array:
    """`_inverse_cholesky` of `[p, p, *batch]`, by Gaussian elimination on the matrix beside the identity."""
    p = len(a)
    identity = jnp.broadcast_to(jnp.eye(p).reshape(p, p, *[1] * (a.ndim - 2)), a.shape)
    index = jnp.arange(p).reshape(p, *[1] * (a.ndim - 1))

    def eliminate(k: Array, both: Array) -> Array:
        row = both[k]
        # By symmetry, the pivot's row also serves as its column.
        multiples = jnp.where(index > k, (row[:p] / jnp.maximum(row[k], PIVOT_FLOOR))[:, None], 0)
        return both - multiples * row

    both = jax.lax.fori_loop(0, p - 1, eliminate, jnp.concatenate([a, identity], 1))
    pivots = jax.lax.collapse(both, 0, 2)[:: 2 * p + 1]  # the diagonal, since no later step changes a pivot's row
    return both[:, p:] * jax.lax.rsqrt(jnp.maximum(pivots, PIVOT_FLOOR))[:, None]
