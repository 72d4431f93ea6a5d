"""Structure-induced mechanisms: a graph's fitted causal model, and synthetic data from it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from tttscl_jax.graphs import topological_order
from tttscl_jax.scoring._classes import Parents, class_probabilities
from tttscl_jax.scoring._features import Encoder, decode, encode
from tttscl_jax.scoring._noise import sample_noise
from tttscl_jax.scoring._regression import predict
from tttscl_jax.scoring._score import Mechanism, score_and_fit, take, views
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


def sample(
    key: PRNGKeyArray, sim: SIM, rows: int, *, interventions: Float[ArrayLike, "n d"] | None = None
) -> Float[Array, "n d"]:
    """A synthetic table in the user's units. `interventions` holds the values that are set, and NaN elsewhere.

    >>> from tttscl_jax import scoring
    >>> x = jax.random.normal(jax.random.key(0), (500, 2)).cumsum(1)
    >>> sim = jax.jit(scoring.fit)(scoring.prepare(x), jnp.array([[0, 1], [0, 0]]))
    >>> scoring.sample(jax.random.key(1), sim, 7).shape
    (7, 2)
    """
    noise = sample_noise(key, sim.mechanisms.continuous.family, rows)

    def assign(child: Array, columns: Array) -> Array:
        own, encoder = take(sim.mechanisms, child), take(sim.encoder, child)
        mean, spread, probabilities = conditional(sim, own, encoder, columns[own.parents])
        z = mean + spread * own.continuous.scale * noise[child]
        if "adaptive" in (sim.model.mechanism, sim.model.noise):
            z = jnp.clip(z, *own.continuous.bounds)  # products and spreads could otherwise run away
        values = decode(encoder, own.view, z)
        if probabilities is not None:
            # A categorical variable's noise is normal, which its distribution function makes uniform.
            code = (probabilities.cumsum(1) < jax.scipy.special.ndtr(noise[child])[:, None]).sum(1)
            values = jnp.where(encoder.categories.levels > 0, jnp.minimum(code, encoder.categories.levels - 1), values)
        if interventions is None:
            return values
        set_to = jnp.asarray(interventions)[:, child]
        return jnp.where(jnp.isnan(set_to), values, set_to)

    return forward_sample(jnp.asarray(sim.order), assign, rows)


def conditional(
    sim: SIM, own: Mechanism, encoder: Encoder, parents: Float[Array, "k n"]
) -> tuple[Float[Array, " n"], Float[Array, " n"], Float[Array, "n levels"] | None]:
    """Given its parents' values: a variable's mean and spread in its view, and its classes' probabilities."""
    theirs = take(sim.encoder, own.parents)
    blocks = jnp.where(own.used[:, None, None], jax.vmap(encode)(theirs, parents)[0][:, own.view], 0)
    mean, spread = predict(sim.model, own.continuous.regression, blocks, own.used)
    if own.classifier is None or encoder.categories is None:
        return mean, spread, None
    given = Parents(blocks, parents.astype(int), jnp.where(own.used, theirs.categories.levels, 1))
    return mean, spread, class_probabilities(own.classifier, encoder.categories.levels, given)


def with_unit_noise(sim: SIM) -> SIM:
    """The paper's synthesis: N(0, 1) noise on the standardised scale, whatever was fitted."""
    own = sim.mechanisms.continuous
    steady = own.regression._replace(spread=jnp.zeros_like(own.regression.spread))
    unit = own._replace(regression=steady, family=jnp.zeros_like(own.family), scale=jnp.ones_like(own.scale))
    return dataclasses.replace(sim, mechanisms=sim.mechanisms._replace(continuous=unit))
