"""Structure-induced mechanisms: a graph's fitted causal model, and synthetic data from it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from tttscl_jax.graphs import topological_order
from tttscl_jax.scoring._features import Encoder, decode, encode
from tttscl_jax.scoring._noise import sample_noise
from tttscl_jax.scoring._regression import predict
from tttscl_jax.scoring._score import Mechanism, score_and_fit, views
from tttscl_jax.scoring._stats import Model, Stats
from tttscl_jax.simulation._forward import forward_sample


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SIM:
    """A pytree made by `fit`. Pass it on whole: its fields are private."""

    model: Model = dataclasses.field(metadata={"static": True})
    order: Array | np.ndarray
    encoder: Encoder  # this and the next have one entry per variable
    mechanisms: Mechanism


def fit(stats: Stats, adjacency: Shaped[ArrayLike, "d d"]) -> SIM:
    """Fits each variable's mechanism and noise to its parents in a DAG, on the sample of rows.

    A variable with more than `max_parents` parents cannot be fitted, and is sampled as NaN.
    """
    edges = jnp.asarray(adjacency, bool)

    def fit_one(child: Array, mask: Array) -> Mechanism:
        scores, in_each_view = jax.vmap(score_and_fit, (None, 0, None, None))(stats, views(stats), child, mask)
        return take(in_each_view, scores.argmax())

    mechanisms = jax.vmap(fit_one, (0, 1))(jnp.arange(len(edges)), edges)
    return SIM(stats.model, topological_order(edges), stats.encoder, mechanisms)


def sample(key: PRNGKeyArray, sim: SIM, rows: int) -> Float[Array, "n d"]:
    """A synthetic table in the user's units.

    >>> from tttscl_jax import scoring
    >>> x = jax.random.normal(jax.random.key(0), (500, 2)).cumsum(1)
    >>> sim = jax.jit(scoring.fit)(scoring.prepare(x), jnp.array([[0, 1], [0, 0]]))
    >>> scoring.sample(jax.random.key(1), sim, 7).shape
    (7, 2)
    """
    noise = sample_noise(key, sim.mechanisms.family, rows)

    def assign(child: Array, columns: Array) -> Array:
        own = take(sim.mechanisms, child)
        blocks = jax.vmap(encode)(take(sim.encoder, own.parents), columns[own.parents])[0][:, own.view]
        mean, spread = predict(sim.model, own.regression, jnp.where(own.used[:, None, None], blocks, 0), own.used)
        z = mean + spread * own.scale * noise[child]
        if "adaptive" in (sim.model.mechanism, sim.model.noise):
            z = jnp.clip(z, *own.bounds)  # products and spreads could otherwise run away
        return decode(take(sim.encoder, child), own.view, z)

    return forward_sample(jnp.asarray(sim.order), assign, rows)


def with_unit_noise(sim: SIM) -> SIM:
    """The paper's synthesis: N(0, 1) noise on the standardised scale, whatever was fitted."""
    own = sim.mechanisms
    steady = own.regression._replace(spread=jnp.zeros_like(own.regression.spread))
    unit = own._replace(regression=steady, family=jnp.zeros_like(own.family), scale=jnp.ones_like(own.scale))
    return dataclasses.replace(sim, mechanisms=unit)


def take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)
