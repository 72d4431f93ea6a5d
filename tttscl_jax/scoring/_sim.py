"""Structure-induced mechanisms: a graph's fitted causal model, and synthetic data from it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from tttscl_jax.graphs import topological_order
from tttscl_jax.scoring._features import Encoder, decode, encode
from tttscl_jax.scoring._noise import sample_noise
from tttscl_jax.scoring._regression import Regression, predict
from tttscl_jax.scoring._score import parent_slots, view_hypotheses, view_offsets
from tttscl_jax.scoring._stats import Model, Stats
from tttscl_jax.simulation._forward import forward_sample

_REACH = 2.0  # how far past the data, in standard deviations, a curved mechanism may send a value


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SIM:
    """A pytree made by `fit`. Pass it on whole: its fields are private."""

    model: Model = dataclasses.field(metadata={"static": True})
    order: Array
    # The rest have one entry per variable.
    encoder: Encoder
    parents: Array
    used: Array
    view: Array
    regression: Regression
    family: Array
    scale: Array
    bounds: Array


def fit(stats: Stats, adjacency: Shaped[ArrayLike, "d d"]) -> SIM:
    """Fits each variable's mechanism and noise to its parents in a DAG, on the sample of rows.

    A variable with more than `max_parents` parents cannot be fitted, and is sampled as NaN.
    """
    edges = jnp.asarray(adjacency, bool)

    def fit_one(child: Array, mask: Array) -> tuple:
        parents, used = parent_slots(mask, stats.model.max_parents)
        evidence, regressions, scales = view_hypotheses(stats, child, parents, used)
        share = stats.weights.sum(1) / jnp.maximum(stats.gram.rows, 1e-6)
        evidence += (view_offsets(stats, child) * share[stats.pattern[child]])[:, None, None]
        view, kind, family = jnp.unravel_index(evidence.argmax(), evidence.shape)
        scale = jnp.where(mask.sum() > len(parents), jnp.nan, scales[view, kind, family])
        values = stats.features[view, child, 0]
        bounds = jnp.stack([values.min() - _REACH, values.max() + _REACH])
        return parents, used, view, jax.tree.map(lambda a: a[view, kind], regressions), family, scale, bounds

    fitted = jax.vmap(fit_one, (0, 1))(jnp.arange(len(edges)), edges)
    return SIM(stats.model, topological_order(edges), stats.encoder, *fitted)


def sample(key: PRNGKeyArray, sim: SIM, rows: int) -> Float[Array, "n d"]:
    """A synthetic table in the user's units.

    >>> from tttscl_jax import scoring
    >>> x = jax.random.normal(jax.random.key(0), (500, 2)).cumsum(1)
    >>> sim = jax.jit(scoring.fit)(scoring.prepare(x), jnp.array([[0, 1], [0, 0]]))
    >>> scoring.sample(jax.random.key(1), sim, 7).shape
    (7, 2)
    """
    noise = sim.scale[:, None] * sample_noise(key, sim.family, rows)

    def assign(child: Array, columns: Array) -> Array:
        parents, used, view = sim.parents[child], sim.used[child], sim.view[child]
        blocks = jax.vmap(encode)(_take(sim.encoder, parents), columns[parents])[0][:, view]
        blocks = jnp.where(used[:, None, None], blocks, 0)
        mean, spread = predict(sim.model, _take(sim.regression, child), blocks, used)
        z = mean + spread * noise[child]
        if sim.model.mechanism == "adaptive" or sim.model.noise == "adaptive":
            z = jnp.clip(z, *sim.bounds[child])  # products and spreads could otherwise run away
        return decode(_take(sim.encoder, child), view, z)

    return forward_sample(sim.order, assign, rows)


def with_unit_noise(sim: SIM) -> SIM:
    """The paper's synthesis: N(0, 1) noise on the standardised scale, whatever was fitted."""
    steady = sim.regression._replace(spread=jnp.zeros_like(sim.regression.spread))
    family, scale = jnp.zeros_like(sim.family), jnp.ones_like(sim.scale)
    return dataclasses.replace(sim, regression=steady, family=family, scale=scale)


def _take(tree: Any, index: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)
