"""Replica exchange: a state that is stuck when cold can melt on a hotter rung and come back elsewhere."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def exchange(
    uniforms: Float[Array, " pairs"], states: Any, log_density: Float[Array, "r r"]
) -> tuple[Any, Bool[Array, " pairs"]]:
    """Offers each pair of neighbouring rungs a swap. `log_density[r, s]` is state s's density on rung r."""
    rungs = len(log_density)

    def offer(held: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        r, threshold = pair
        a, b = held[r], held[r + 1]
        gain = (log_density[r, b] - log_density[r, a]) + (log_density[r + 1, a] - log_density[r + 1, b])
        is_swapped = jnp.log(threshold) < gain
        return jnp.where(is_swapped, held.at[r].set(b).at[r + 1].set(a), held), is_swapped

    # Going from hot to cold lets a good state fall all the way in one pass.
    offers = jnp.arange(rungs - 1), uniforms
    held, is_swapped = jax.lax.scan(offer, jnp.arange(rungs), offers, reverse=True)
    return jax.tree.map(lambda leaf: leaf[held], states), is_swapped
