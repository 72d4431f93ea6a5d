"""Many small random choices from one key."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

_POOL = 4096
Shape = tuple[int, ...]


class Dice:
    """Deals from pools of uniform numbers while a function is traced, since each call of `jax.random` compiles a loop.

    It has state, so a branch or a loop's body needs its own.
    """

    def __init__(self, key: PRNGKeyArray) -> None:
        self._key = key
        self._pool = jnp.zeros(0)
        self._dealt = 0

    def key(self) -> PRNGKeyArray:
        self._key, fresh = jax.random.split(self._key)
        return fresh

    def uniform(self, low: Any = 0.0, high: Any = 1.0, shape: Shape = ()) -> Array:
        count = math.prod(shape)
        if self._dealt + count > len(self._pool):
            self._pool = jax.random.uniform(self.key(), (count + _POOL,), minval=1e-6, maxval=1 - 1e-6)
            self._dealt = 0
        self._dealt += count
        return low + (high - low) * self._pool[self._dealt - count : self._dealt].reshape(shape)

    def log_uniform(self, low: Any, high: Any, shape: Shape = ()) -> Array:
        return jnp.exp(self.uniform(jnp.log(low), jnp.log(high), shape))

    def normal(self, shape: Shape = ()) -> Array:
        return math.sqrt(2) * jax.lax.erf_inv(self.uniform(-1, 1, shape))

    def chance(self, probability: Any, shape: Shape = ()) -> Array:
        return self.uniform(shape=shape) < probability

    def sign(self, positive: Any = 0.5, shape: Shape = ()) -> Array:
        return jnp.where(self.chance(positive, shape), 1.0, -1.0)

    def pick(self, weights: Sequence[float], shape: Shape = ()) -> Array:
        """Positions among the weights."""
        return (self.uniform(shape=shape)[..., None] > np.cumsum(weights)[:-1] / sum(weights)).sum(-1)

    def among(self, values: Sequence[float], shape: Shape = ()) -> Array:
        return jnp.asarray(values)[self.pick([1] * len(values), shape)]

    def habit(self, weights: Sequence[float], shape: Shape) -> Array:
        """As `pick`, where some, most or all follow one choice. The parts of a real system resemble each other."""
        return jnp.where(
            self.chance(self.among([0.0, 0.5, 0.8, 1.0]), shape), self.pick(weights), self.pick(weights, shape)
        )


def choose(position: Array, *options: Any) -> Array:
    """Elementwise, the option at each position."""
    chosen = options[0]
    for k, option in enumerate(options[1:], 1):
        chosen = jnp.where(position == k, option, chosen)
    return chosen
