"""The AVICI that is pre-trained on broad worlds: its head reads statistics, and reasons about triples."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tttscl_jax.models._avici import AVICI, SIZES, Execution
from tttscl_jax.models._inputs import Inputs
from tttscl_jax.models._survey import SURVEY_STATISTICS
from tttscl_jax.runtime import require_choice

CHANNELS = 5
LINK, DIRECTION, HIDDEN, MISMEASURED, FLAWED = range(CHANNELS)
FEEDBACK, SELECTION = LINK, HIDDEN  # on the diagonal
_BOUND = 6.0  # on a path's log-weights, so that their products stay within float32


class PathLayer(nnx.Module):
    """Updates each pair from its reverse, from the other pairs at each end, and from the paths through a third.

    Both sums are soft maxima, log sum_k exp(a_ik + b_kj), so variables that have no bearing add nearly nothing.
    That lets one network read any number of them.
    """

    def __init__(self, width: int, widening: int, dtype: str, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, dtype=dtype, rngs=rngs)
        units = 2 * width * widening
        self.channels = width // 3
        self.norm = nnx.LayerNorm(width, use_bias=False, use_scale=False, rngs=rngs)
        self.weigh = linear(2 * width, 3 * self.channels)
        self.edge = linear(2 * width + self.channels, units)
        self.node = linear(self.channels + width, 2 * units)
        self.out = linear(units, width)

    def __call__(self, h: Float[Array, "d d w"], is_pair: Bool[Array, "d d 1"]) -> Float[Array, "d d w"]:
        z = self.norm(h)
        both = jnp.concatenate([z, z.swapaxes(0, 1)], -1)
        weights = jnp.exp(_BOUND * jnp.tanh((self.weigh(both).astype(float) - 1) / _BOUND)) * is_pair
        first, second, at_end = jnp.split(weights, 3, -1)
        paths = jnp.log(jnp.einsum("ikc,kjc->ijc", first, second) + 1) / 2
        mean = (z * is_pair).sum(1) / is_pair.sum(1).clip(1)
        as_cause, as_effect = jnp.split(self.node(jnp.concatenate([jnp.log(at_end.sum(1) + 1), mean], -1)), 2, -1)
        return h + self.out(nnx.relu(self.edge(jnp.concatenate([both, paths], -1)) + as_cause[:, None] + as_effect))


class PathHead(nnx.Module):
    def __init__(self, node_width: int, layers: int, width: int, widening: int, dtype: str, rngs: nnx.Rngs) -> None:
        self.pair = nnx.Linear(SURVEY_STATISTICS, width, rngs=rngs)
        self.variable = nnx.Linear(SURVEY_STATISTICS + node_width, 2 * width, rngs=rngs)
        self.node = nnx.Linear(2 * width, 2 * width, rngs=rngs)
        stack = nnx.vmap(lambda key: PathLayer(width, widening, dtype, nnx.Rngs(key)))
        self.layers = stack(jax.random.split(rngs(), layers))
        self.out = nnx.Linear(width, CHANNELS, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, own: Float[Array, "d w"], inputs: Inputs) -> Float[Array, "d d 5"]:
        is_pair = (inputs.is_variable & inputs.is_variable[:, None] & ~jnp.eye(len(own), dtype=bool))[..., None]
        as_cause, as_effect = jnp.split(self.node(nnx.relu(self.variable(own))), 2, -1)
        structure, stacked = nnx.split(self.layers)

        def refine(h: Array, parameters: Any) -> tuple[Array, None]:
            return nnx.merge(structure, parameters)(h, is_pair), None

        h, _ = jax.lax.scan(refine, self.pair(inputs.pairs) + as_cause[:, None] + as_effect, stacked)
        out = self.out(h)
        return (out + out.swapaxes(0, 1) * jnp.where(jnp.arange(CHANNELS) == DIRECTION, -1, 1)) / 2


class BroadAVICI(nnx.Module):
    """Reads `survey(x)`, and returns `[d, d, 5]`: for each pair, five log-odds.

    They are that it is linked; that a link runs from the row to the column; that it shares a hidden cause; that its
    table has measurement error; and that its table has any flaw. On the diagonal, the first is that the variable
    has feedback, and the third that the rows were selected on it.

    Args:
      size: "tiny", "small", "medium" or "published". The tiny one reads the statistics alone, since a transformer
        over rows takes half of a CPU's time and learns nothing in it.
      execution: private.
      widening: multiplies the hidden units of each layer over pairs.
      rngs: for the starting parameters.
    """

    def __init__(
        self, size: str = "tiny", execution: Execution | None = None, widening: int = 1, *, rngs: nnx.Rngs
    ) -> None:
        require_choice("size", size, SIZES)
        shape = SIZES[size]
        self.execution = execution = execution or Execution()
        transformer = None if size == "tiny" else AVICI(size, execution=execution, rngs=rngs)
        if transformer:
            del transformer.head
        self.transformer = transformer
        summary = shape.width if transformer else 0
        width = shape.pair_width * 3 // 2
        self.head = PathHead(summary, shape.pair_layers + 2, width, widening, execution.dtype, rngs)

    def __call__(self, inputs: Inputs, key: PRNGKeyArray | None = None) -> Float[Array, "d d 5"]:
        own = jnp.diagonal(inputs.pairs).T
        with self.execution.precision():
            if self.transformer:
                own = jnp.concatenate([own, 0.1 * self.transformer.summarize(inputs, key)], -1)
            return self.head(own, inputs)


def widened(rng: np.random.Generator, parameters: dict, times: int) -> dict:
    """A `BroadAVICI`'s parameters, with so many copies of each hidden unit, and the same output (Chen et al., 2016).

    The copies share their unit's outgoing weights at random, or training would keep them alike.
    """
    layers = parameters["head"]["layers"]
    copies = jax.tree.map(lambda leaf: leaf.repeat(times, -1), {name: layers[name] for name in ("edge", "node")})
    kernel = layers["out"]["kernel"]  # [layers, units, width]
    shares = rng.dirichlet(np.ones(times), kernel.shape).astype(kernel.dtype)
    outgoing = (kernel[..., None] * shares).mT.reshape(len(kernel), -1, kernel.shape[-1])
    layers = layers | copies | {"out": layers["out"] | {"kernel": outgoing}}
    return parameters | {"head": parameters["head"] | {"layers": layers}}


def widening_of(parameters: dict) -> int:
    _, units, width = parameters["head"]["layers"]["out"]["kernel"].shape
    return units // (2 * width)
