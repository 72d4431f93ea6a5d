"""The module that decides how far to believe each source's opinion of a pair."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import PRNGKeyArray

OUTCOMES = 3  # a link, its direction and a hidden cause, as in `BroadAVICI`
_UNITS = 6
_EVEN = 0.5  # the share of the weight that is spread evenly


class StackerInputs(NamedTuple):
    searched: Any  # [s]: figures of the table that the search alone gives
    read: Any  # [r]: and those that need the network or the linear view
    pairs: Any  # [p, f]: figures of each pair, the same both ways round
    opinions: Any  # [p, sources, 3]: log-odds, which are zero where a source has no view


class Stacked(NamedTuple):
    """Log-odds."""

    holds: Any  # [2]: that the search's model does, by its own figures and by all of them
    opinion: Any  # [p, 3], if it does not


class Stacker(nnx.Module):
    """Stacking (Wolpert, 1992), with weights that follow the figures (Yao et al., 2022):

        opinion = bias(figures) + scale(figures) * sum over sources of weight(figures) * the source's opinion

    The weights are positive and sum to one, and half of that is spread evenly. Weights that were fitted to one kind of
    problem seldom beat a plain mean on another (Claeskens et al., 2016), and a user's table is no simulation.
    A direction has no bias, so swapping a pair changes only that sign.
    """

    def __init__(self, searched: int, read: int, pair: int, sources: int, *, rngs: nnx.Rngs) -> None:
        figures, zeros = searched + read + pair, nnx.initializers.zeros
        self.searched = nnx.Linear(searched, 1, kernel_init=zeros, rngs=rngs)
        self.read = nnx.Linear(searched + read, 1, kernel_init=zeros, rngs=rngs)
        self.units = nnx.Linear(figures, _UNITS, rngs=rngs)
        self.weights = nnx.Linear(figures + _UNITS, (2 + sources) * OUTCOMES, kernel_init=zeros, rngs=rngs)

    def __call__(self, inputs: StackerInputs, key: PRNGKeyArray | None = None) -> Stacked:
        count = len(inputs.pairs)
        table = jnp.concatenate([inputs.searched, inputs.read])
        figures = jnp.concatenate([jnp.tile(table, (count, 1)), inputs.pairs], -1)
        with jax.default_matmul_precision("highest"):
            features = jnp.concatenate([figures, jnp.tanh(self.units(figures))], -1)
            outputs = self.weights(features).reshape(count, -1, OUTCOMES)
            holds = jnp.concatenate([self.searched(inputs.searched), self.read(table)])
        bias, scale = outputs[:, 0] * np.array([1, 0, 1]), jnp.exp(outputs[:, 1])
        has_view = (inputs.opinions != 0).any(-1, keepdims=True)
        even = has_view / has_view.sum(1, keepdims=True).clip(1)
        weights = _EVEN * even + (1 - _EVEN) * jax.nn.softmax(outputs[:, 2:] + jnp.log(even + 1e-20), 1)
        return Stacked(holds, bias + scale * (weights * inputs.opinions).sum(1))
