"""The mean of one variable when another is set, by the g-formula (Robins, 1986), for one draw of the model.

It starts from real rows, so whatever the cause does not act on keeps its real distribution. The variables between
are drawn again, with the same noise whichever value is set.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.sharding import Mesh
from jaxtyping import Array, Float

from tttscl_jax.runtime import device_key, platform, program, sharded_map, take
from tttscl_jax.scoring._features import encode
from tttscl_jax.scoring._mechanism import Mechanism
from tttscl_jax.scoring._sim import Conditional, draw, given_features
from tttscl_jax.scoring._stats import Stats

_STRATA = 3  # draws of the effect's noise in each row


class Question(NamedTuple):
    cause: Any
    effect: Any
    values: Any  # [2], as the table was standardised. NaN leaves the cause as it is
    worths: Any  # what each of the effect's labels counts for. NaN if it has none
    sources: Any  # [d]: the column that each takes its values from a step later. A lag's is the lag before it


class Route(NamedTuple):
    """One draw of the model, as far as the question needs it."""

    key: Any
    rows: Any  # [r]: the real ones to start from
    length: Any
    children: Any  # [steps]: the first `length` are drawn again, in this order
    mechanisms: Mechanism  # theirs
    last: Mechanism  # the effect's


@program(static=1)
def what_if(mesh: Mesh, horizon: int, stats: Stats, x: Array, question: Question, routes: Route) -> Array:
    """`[routes, 2, horizon]`: the effect's mean under each value, at each step in time."""

    def along(shared: tuple, route: Route) -> Array:
        stats, x, question = shared
        return jax.lax.map(functools.partial(_means, horizon, stats, x, question, route), question.values)

    return sharded_map(along, (stats, x, question), routes, mesh, 1 if platform(mesh) == "cpu" else None)


def _means(horizon: int, stats: Stats, x: Array, question: Question, route: Route, value: Array) -> Array:
    count = len(route.rows)
    real = x[route.rows].T

    def given(state: tuple, child: Array, own: Mechanism) -> Conditional:
        columns, features = state
        return given_features(stats.model, stats.encoder, child, own, features[own.parents], columns[own.parents])

    def with_values(state: tuple, child: Array, values: Array) -> tuple:
        columns, features = state
        return columns.at[child].set(values), features.at[child].set(encode(take(stats.encoder, child), values)[0])

    def one_step(state: tuple, time: Array) -> tuple[tuple, Array]:
        key = jax.random.fold_in(device_key(route.key), time)
        is_set = (time == 0) & ~jnp.isnan(value)
        state = with_values(state, question.cause, jnp.where(is_set, value, real[question.cause]))

        def redraw(k: Array, state: tuple) -> tuple:
            child = route.children[k]
            normal = jax.random.normal(jax.random.fold_in(key, k), (count,))
            values = draw(given(state, child, take(route.mechanisms, k)), normal)
            is_held = (child == question.cause) & (time == 0)
            return with_values(state, child, jnp.where(is_held, state[0][child], values))

        state = jax.lax.fori_loop(0, route.length, redraw, state)
        mean = _expected(given(state, question.effect, route.last), question.worths)
        if horizon > 1:
            columns = state[0][question.sources]
            state = columns, jax.vmap(encode)(stats.encoder, columns)[0]
        return state, mean

    start = real, stats.features[..., route.rows].swapaxes(0, 1)
    return jax.lax.scan(one_step, start, jnp.arange(horizon))[1]


def _expected(given: Conditional, worths: Float[Array, " labels"]) -> Float[Array, ""]:
    """The rows are in random order, so evenly spaced quantiles of the noise serve as its draws, with less error."""
    count = _STRATA * len(given.mean)
    normals = scipy.special.ndtri((np.arange(count) + 0.5) / count).reshape(_STRATA, -1).astype(np.float32)
    values = jax.vmap(draw, (None, 0))(given, normals)
    labelled = worths.at[values.round().astype(int)].get(mode="clip")
    mean = jnp.where(jnp.isnan(worths[0]), values, labelled).mean()
    if given.probabilities is None or given.encoder.categories is None:
        return mean
    shares = given.probabilities.mean(0)
    return jnp.where(given.encoder.categories.levels > 0, (shares * worths[: len(shares)]).sum(), mean)
