"""Small operations on arrays, and on pytrees of them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike


def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """A product in true float32, which GPUs and TPUs do not use by default."""
    return jnp.matmul(a, b, precision="highest")


def logaddexp(a: Array, b: Array) -> Array:
    """`jnp.logaddexp` without its `log1p`, which takes most of the time for digits that a sum of nats has lost."""
    larger = jnp.maximum(a, b)
    gap = jnp.where(larger > -jnp.inf, jnp.minimum(a, b) - larger, 0)
    return larger + jnp.log(1 + jnp.exp(gap))


def cell_of(edges: Array, values: Array) -> Array:
    """How many of the sorted edges each value has reached.

    A CPU compiles the comparison with every edge soonest. For a GPU, at some sizes, that kernel takes minutes.
    """
    return jax.lax.platform_dependent(
        cpu=lambda: (values[:, None] >= edges).sum(1, jnp.int32),
        default=lambda: jnp.searchsorted(edges, values, "right", method="scan_unrolled"),
    )


def take(tree: Any, index: Any) -> Any:
    """`leaf[index]` for each leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def pad_to(array: np.ndarray, *sizes: int, fill: Any = 0) -> np.ndarray:
    """Lengthens the last axes to `sizes`, on the host."""
    padded = np.full((*array.shape[: array.ndim - len(sizes)], *sizes), fill, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def ravel(tree: Any) -> tuple[np.ndarray, tuple]:
    """A pytree as one float32 vector on the host, with the hashable layout that `unravel` needs.

    Unlike `jax.flatten_util.ravel_pytree`, it compiles nothing.
    """
    leaves, structure = jax.tree.flatten(tree)
    vector = np.concatenate([np.asarray(leaf, np.float32).ravel() for leaf in leaves])
    return vector, (structure, tuple(np.shape(leaf) for leaf in leaves))


def unravel(vector: Any, layout: tuple) -> Any:
    """The inverse of `ravel`, on the host or under `jit`."""
    structure, shapes = layout
    cuts = np.cumsum([math.prod(shape) for shape in shapes])[:-1]
    split: Any = np.split if isinstance(vector, np.ndarray) else jnp.split
    pieces = [piece.reshape(shape) for piece, shape in zip(split(vector, cuts), shapes, strict=True)]
    return jax.tree.unflatten(structure, pieces)
