"""What AVICI minimises."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from tttscl_jax.graphs._acyclicity import spectral_radius


def edge_loss(logits: Float[Array, "d d"], adjacency: Bool[Array, "d d"]) -> tuple[Array, Array]:
    """The mean cross-entropy off the diagonal, and the spectral radius of the edge probabilities."""
    pairs = 1 - jnp.eye(len(logits))
    cross_entropy = (optax.sigmoid_binary_cross_entropy(logits, adjacency) * pairs).sum() / pairs.sum()
    return cross_entropy, spectral_radius(jax.nn.sigmoid(logits) * pairs)
