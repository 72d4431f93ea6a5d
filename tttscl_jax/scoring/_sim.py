"""Structure-induced mechanisms: a graph's fitted causal model, and the one sampler of it."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Shaped

from tttscl_jax.graphs import topological_order
from tttscl_jax.runtime import dot, take, where
from tttscl_jax.scoring._classes import class_probabilities
from tttscl_jax.scoring._design import gather_parents
from tttscl_jax.scoring._features import Encoder, decode, encode, views_of
from tttscl_jax.scoring._link import on_cuts_scale, step_probability
from tttscl_jax.scoring._mechanism import Mechanism, score_and_fit
from tttscl_jax.scoring._model import Model
from tttscl_jax.scoring._noise import LOG_DENSITIES, bend
from tttscl_jax.scoring._regression import predict
from tttscl_jax.scoring._score import views
from tttscl_jax.scoring._stats import Stats
from tttscl_jax.scoring._steps import step_of, step_values
from tttscl_jax.scoring._strays import Strays, mixed, stray_features


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SIM:
    """A pytree made by `fit`. Pass it on whole: its fields are private."""

    model: Model = dataclasses.field(metadata={"static": True})
    order: Any
    encoder: Any  # an `Encoder`. This and the next have one entry per variable
    mechanisms: Any  # a `Mechanism`


class Conditional(NamedTuple):
    """One variable's distribution in each row, given its parents there."""

    encoder: Encoder  # with the logarithm as its warp, if the mechanism is on that
    view: Array
    family: Array  # of the noise
    mean: Array  # [n], in the view
    scale: Array  # [n]
    bounds: Array | None  # on values in the view
    probabilities: Array | None  # [n, levels], if the table has categories
    strays: Strays | None
    stray_odds: Array | None  # [n]: the log-odds that each row strays


def fit(stats: Stats, adjacency: Shaped[ArrayLike, "d d"]) -> SIM:
    """Fits each variable's mechanism and noise to its parents in a DAG, on the sample of rows.

    A variable with more than `max_parents` parents cannot be fitted, and is sampled as NaN.
    """
    edges = jnp.asarray(adjacency, bool)
    mechanisms = jax.vmap(fit_family, (None, 0, 1))(stats, jnp.arange(len(edges)), edges)
    return SIM(stats.model, topological_order(edges), stats.encoder, mechanisms)


def fit_family(stats: Stats, child: Array, mask: Bool[Array, " d"]) -> Mechanism:
    scores, in_each_view = jax.vmap(score_and_fit, (None, 0, None, None))(stats, views(stats), child, mask)
    return take(in_each_view, scores.argmax())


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
    sim = jax.tree.map(jnp.asarray, sim)
    d = len(sim.order)
    # A row of draws per variable, so that further variables leave the first ones' draws as they are.
    normal = jax.random.normal(key, (d, rows))

    def fill(carry: tuple[Array, Array], child: Array) -> tuple[tuple[Array, Array], None]:
        columns, features = carry
        own = take(sim.mechanisms, child)
        given = given_features(sim.model, sim.encoder, child, own, features[own.parents], columns[own.parents])
        values = intervene(draw(given, normal[child]), child, interventions)
        # Encoded once here, rather than once for each of its children.
        encoded, _ = encode(take(sim.encoder, child), values)
        return (columns.at[child].set(values), features.at[child].set(encoded)), None

    empty = jnp.zeros((d, rows)), jnp.zeros((d, sim.model.views, sim.model.block, rows))
    (columns, _), _ = jax.lax.scan(fill, empty, sim.order)
    return columns.T


def intervene(values: Float[Array, " n"], child: Array, interventions: Any) -> Float[Array, " n"]:
    if interventions is None:
        return values
    set_to = jnp.asarray(interventions)[:, child]
    return jnp.where(jnp.isnan(set_to), values, set_to)


def conditional(model: Model, encoders: Encoder, child: Any, own: Mechanism, parents: Array) -> Conditional:
    """From the `[slots, n]` values of the child's parents."""
    features, _ = jax.vmap(encode)(take(encoders, own.parents), parents)
    return given_features(model, encoders, child, own, features, parents)


def given_features(
    model: Model, encoders: Encoder, child: Any, own: Mechanism, features: Float[Array, "k v b n"], parents: Array
) -> Conditional:
    encoder = take(encoders, child)
    given = gather_parents(model, encoders, own.parents, own.used, features[:, own.view], parents.astype(int))
    mean, spread = predict(model, own.continuous.regression, given)
    is_log = own.continuous.is_log
    if (link := own.continuous.link) is not None:
        mean, spread = on_cuts_scale(encoder.steps, own.view, mean, spread, is_log)
        mean = link.shift + link.slope * mean
    if encoder.log is not None:
        encoder = encoder._replace(warp=where(is_log, encoder.log, encoder.warp))
    # Products and varying spreads could otherwise run away.
    bounds = own.continuous.bounds if "adaptive" in (model.mechanism, model.noise) else None
    probabilities = None
    if own.classifier is not None and encoder.categories is not None:
        probabilities = class_probabilities(own.classifier, encoder.categories.levels, given)
    scale = spread * own.continuous.scale
    strays = own.continuous.strays
    stray_odds = None if strays is None else dot(strays.odds, stray_features(given.blocks))
    return Conditional(encoder, own.view, own.continuous.family, mean, scale, bounds, probabilities, strays, stray_odds)


def draw(given: Conditional, normal: Float[Array, " n"]) -> Float[Array, " n"]:
    """Turns standard normal draws into the variable's values: numbers in the table's units, or category codes."""
    z = _in_view(given, normal)
    values = decode(given.encoder, given.view, z if given.bounds is None else jnp.clip(z, *given.bounds))
    if (steps := given.encoder.steps) is not None:
        uniform = jnp.abs(normal) * 256 % 1  # a draw's later digits are as good as a second draw
        values = jnp.where(steps.count > 0, step_values(steps, given.view, z, uniform), values)
    if given.probabilities is None or given.encoder.categories is None:
        return values
    levels = given.encoder.categories.levels
    codes = (given.probabilities.cumsum(1) < jax.scipy.special.ndtr(normal)[:, None]).sum(1)
    return jnp.where(levels > 0, jnp.minimum(codes, levels - 1), values)


def _in_view(given: Conditional, normal: Float[Array, " n"]) -> Float[Array, " n"]:
    """The lowest draws go to the strays. Each part of the range is then stretched over a whole normal again."""
    if given.strays is None or given.stray_odds is None:
        return given.mean + given.scale * bend(given.family, normal)
    share = jax.nn.sigmoid(given.stray_odds)
    uniform = jax.scipy.special.ndtr(normal)
    is_stray = uniform < share
    within = jnp.where(is_stray, uniform, uniform - share) / jnp.where(is_stray, share, 1 - share + 1e-7)
    normal = jax.scipy.special.ndtri(within.clip(1e-6, 1 - 1e-6))
    regular = given.mean + given.scale * bend(given.family, normal)
    return jnp.where(is_stray, given.strays.mean + given.strays.scale * normal, regular)


def log_density(given: Conditional, values: Float[Array, " n"]) -> Float[Array, " n"]:
    """Of what `draw` gives, but for the little that its bounds move. An ordered variable's is that of its step."""
    z, log_slopes = take(views_of(given.encoder, values), given.view)
    noise = jax.lax.switch(given.family, LOG_DENSITIES, (z - given.mean) / given.scale)
    numeric = noise - jnp.log(given.scale)
    if given.strays is not None and given.stray_odds is not None:
        numeric = mixed(given.strays, given.stray_odds, z, numeric)
    numeric += log_slopes
    if (steps := given.encoder.steps) is not None:
        step = step_of(steps, values)
        lower, upper = (steps.cuts[given.view][step + jnp.arange(2)[:, None]] - given.mean) / given.scale
        stray_share = 0 if given.stray_odds is None else jax.nn.sigmoid(given.stray_odds)
        stepped = jnp.log(step_probability(given.family, lower, upper, stray_share, step == 0))
        numeric = jnp.where(steps.count > 0, stepped, numeric)
    if given.probabilities is None or given.encoder.categories is None:
        return numeric
    is_categorical = given.encoder.categories.levels > 0
    share = jnp.take_along_axis(given.probabilities, values.astype(int)[:, None], 1, mode="clip")[:, 0]
    return jnp.where(is_categorical, jnp.log(jnp.where(is_categorical, share, 1)), numeric)


def with_normal_noise(mechanisms: Mechanism) -> Mechanism:
    """The paper's synthesis, on the host: N(0, 1) noise in units of each fit's residual, whatever its shape.

    In units of the variable itself, it would turn a correlation of 0.99 into 0.7, and align with nothing.
    """
    own: Any = mechanisms.continuous
    steady = own.regression._replace(spread=np.zeros_like(own.regression.spread))
    normal = own._replace(regression=steady, family=np.zeros_like(own.family), strays=None)
    return mechanisms._replace(continuous=normal)
