"""Broad worlds: a random kind of system, under random conditions, recorded with random flaws."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime import InputError, where
from tttscl_jax.simulation._dice import Dice
from tttscl_jax.simulation._discrete_systems import probability_tables, surveys
from tttscl_jax.simulation._dynamic_systems import MOST_DELAY, equilibria, series
from tttscl_jax.simulation._generalized_linear import generalized_linear
from tttscl_jax.simulation._recording import recorded
from tttscl_jax.simulation._systems import flows, formulas, kinetics, responses, textbook
from tttscl_jax.simulation._wiring import Columns, Wiring
from tttscl_jax.simulation._world_graphs import world_graph
from tttscl_jax.simulation._world_noise import designed, world_drivers

# Each kind of system, with its share of the basic worlds, and of all of them.
SYSTEMS = {
    "responses": (0.48, 0.19),
    "instruments": (0.08, 0.04),
    "flows": (0.1, 0.06),
    "kinetics": (0.14, 0.07),
    "textbook": (0.2, 0.1),
    "probability tables": (0.0, 0.12),
    "surveys": (0.0, 0.09),
    "generalized linear": (0.0, 0.08),
    "experiments": (0.0, 0.07),
    "formulas": (0.0, 0.05),
    "equilibria": (0.0, 0.05),
    "series": (0.0, 0.08),
}
WORLD_SYSTEMS = tuple(SYSTEMS)
# Each flaw, with its chance in a world of ordinary roughness.
FLAWS = {
    "hidden causes": 0.25,
    "hidden factor": 0.2,
    "shared weather": 0.06,
    "drift": 0.1,
    "clusters": 0.04,
    "selection": 0.1,
    "measurement error": 0.4,
    "row gain": 0.06,
    "rescaling": 0.22,
    "coarse values": 0.22,
    "outliers": 0.12,
    "repeated rows": 0.02,
    "gaps": 0.05,
}
# Those that would turn a label into a number.
_OF_NUMBERS = ("measurement error", "row gain", "rescaling", "coarse values", "outliers")
_ROUGHNESS = (0.0, 0.6, 0.6, 1.0, 1.4)  # equally likely, and each multiplies those chances
_MOST_VARIABLES = 200
_TARGETS = 3  # of interventions, each in a sixth of the rows


class World(NamedTuple):
    """A table, and all the truth about it.

    Attributes:
      x: `[rows, d]`, standardised, with NaN in any gaps.
      edges: `[d, d]`, with a row per cause. Those of an equilibrium have cycles.
      shared: `[d, d]`, the pairs with a hidden cause.
      system: the kind of system, as a position in `WORLD_SYSTEMS`.
      flaws: whether the world has each, by name.
      is_set: `[rows, d]`, the cells that an experimenter set.
      is_nominal: whether the values stand for labels, whose order the file does not give.
      delays: `[d, d]`, the steps that each edge of a series takes.
      is_selected_on: `[d]`, the variables that did much to decide which rows were kept.
    """

    x: Array
    edges: Array
    shared: Array
    system: Array
    flaws: dict[str, Array]
    is_set: Array
    is_nominal: Array
    delays: Array
    is_selected_on: Array


@functools.partial(jax.jit, static_argnames=("variables", "rows", "is_basic"))
def simulate_world(key: PRNGKeyArray, variables: int = 10, rows: int = 500, *, is_basic: bool = False) -> World:
    """One of the worlds that the learner is pre-trained on. For many, `jax.lax.map` is quicker than `jax.vmap`.

    A basic world is one of the first five systems, with no interventions and no strong selection.

    >>> world = jax.eval_shape(lambda key: simulate_world(key, 5, 100), jax.random.key(0))
    >>> world.x.shape, world.edges.shape, "selection" in world.flaws
    ((100, 5), (5, 5), True)
    """
    if not 2 <= variables <= _MOST_VARIABLES or rows < 10:
        raise InputError(f"A world has 2 to {_MOST_VARIABLES} variables and at least 10 rows.")
    dice = Dice(key)
    system = dice.pick([shares[not is_basic] for shares in SYSTEMS.values()])
    is_of = {name: system == k for k, name in enumerate(SYSTEMS)}
    roughness = dice.among(_ROUGHNESS) * (~is_of["textbook"] | dice.chance(0.3))
    flaws = {name: dice.chance(roughness * chance) for name, chance in FLAWS.items()}
    # The sources of a flow or a series seldom vary alone: rain falls on a whole basin, and a slump on a whole city.
    for name in ("hidden factor", "shared weather"):
        flaws[name] |= dice.chance((0.6 * is_of["flows"] + 0.3 * is_of["series"]) * roughness)
    edges = world_graph(dice, variables, is_of["flows"], is_of["experiments"])

    population = rows * (2 if is_basic else 4)
    wiring = Wiring.plain(edges, population)
    flaws |= dict.fromkeys(("strong selection", "long steps"), jnp.zeros((), bool))
    if not is_basic:
        wiring, flaws = _with_further_conditions(dice, wiring, flaws, is_of)
    drivers = world_drivers(dice, edges, population, flaws, dice.chance(jnp.where(is_of["textbook"], 0.15, 0.65)))
    if not is_basic:
        drivers = where(is_of["experiments"], designed(dice, drivers, edges), drivers)
    columns, is_selected_on = recorded(dice, _run(dice.key(), system, wiring, drivers.values, is_basic), rows, flaws)
    shared = drivers.shared | flaws["row gain"] & ~jnp.eye(variables, dtype=bool)

    order = jnp.argsort(dice.uniform(shape=(variables,)))
    x = dice.sign(dice.among([0.5, 1.0]), (variables,)) * columns[order].T
    edges, shared, delays = (matrix[order][:, order] for matrix in (wiring.edges, shared, wiring.delays))
    is_set = wiring.is_set[order, :rows].T
    return World(x, edges, shared, system, flaws, is_set, wiring.is_nominal, delays, is_selected_on[order])


def _with_further_conditions(
    dice: Dice, wiring: Wiring, flaws: dict[str, Array], is_of: dict[str, Array]
) -> tuple[Wiring, dict[str, Array]]:
    """Feedback, delays, labels, interventions and strong selection, for the systems that can have them."""
    edges = wiring.edges
    d, n = wiring.is_set.shape
    is_returned = is_of["equilibria"] & edges & dice.chance(dice.uniform(0.15, 0.6), (d, d))
    long_steps = is_of["series"] & dice.chance(0.45)
    delays = jnp.where(long_steps, 1, dice.habit([0.25, 0.55] + [0.2] * (MOST_DELAY - 1), (d, d)))

    has_interventions = dice.chance(0.06) & ~is_of["series"] & ~is_of["equilibria"]
    targets = jnp.argsort(dice.uniform(shape=(d,)))
    is_set = has_interventions & (targets[:, None] == jnp.arange(n) % (2 * _TARGETS)) & (targets[:, None] < _TARGETS)

    # A series and a log of interventions keep their rows in place.
    may_move = ~is_of["series"] & ~has_interventions
    flaws = flaws | {"strong selection": dice.chance(0.08), "long steps": long_steps}
    flaws |= {name: flaws[name] & may_move for name in ("selection", "strong selection", "repeated rows")}
    flaws |= {name: flaws[name] & ~is_of["probability tables"] for name in _OF_NUMBERS}
    flaws |= {name: flaws[name] & ~is_of["surveys"] for name in ("row gain", "outliers")}
    is_nominal = is_of["probability tables"] & dice.chance(0.5)
    return Wiring(edges | is_returned.T, is_set, is_nominal, delays * edges * is_of["series"]), flaws


def _run(key: PRNGKeyArray, system: Array, wiring: Wiring, drivers: Columns, is_basic: bool) -> Columns:
    """Instruments and experiments are responses with little noise, and share their code."""
    is_instrument = jnp.isin(system, jnp.array([WORLD_SYSTEMS.index(name) for name in ("instruments", "experiments")]))
    rules: dict[str, Callable] = {
        "responses": functools.partial(responses, is_instrument=is_instrument),
        "flows": flows,
        "kinetics": kinetics,
        "textbook": textbook,
    }
    if not is_basic:
        rules |= {"probability tables": probability_tables, "surveys": surveys, "formulas": formulas}
        rules |= {"generalized linear": generalized_linear, "equilibria": equilibria, "series": series}
    branches = jnp.array([list(rules).index(name) if name in rules else 0 for name in SYSTEMS])
    return jax.lax.switch(branches[system], list(rules.values()), key, wiring, drivers)
