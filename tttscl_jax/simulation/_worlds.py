"""Broad worlds: a random kind of system, under random conditions, recorded with random flaws."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime import InputError
from tttscl_jax.simulation._dice import Dice
from tttscl_jax.simulation._recording import recorded
from tttscl_jax.simulation._systems import SYSTEMS, run_system_of
from tttscl_jax.simulation._world_graphs import world_graph
from tttscl_jax.simulation._world_noise import world_drivers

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
_ROUGHNESS = (0.0, 0.6, 0.6, 1.0, 1.4)  # equally likely, and each multiplies those chances
_MOST_VARIABLES = 200


class World(NamedTuple):
    """A table, and all the truth about it.

    Attributes:
      x: `[rows, d]`, standardised, with NaN in any gaps.
      edges: `[d, d]`, with a row per cause.
      shared: `[d, d]`, the pairs with a hidden cause.
      system: the kind of system, as a position in `WORLD_SYSTEMS`.
      flaws: whether the world has each, by name.
    """

    x: Array
    edges: Array
    shared: Array
    system: Array
    flaws: dict[str, Array]


WORLD_SYSTEMS = tuple(SYSTEMS)


@functools.partial(jax.jit, static_argnames=("variables", "rows"))
def simulate_world(key: PRNGKeyArray, variables: int = 10, rows: int = 500) -> World:
    """One of the worlds that the network is pre-trained on. For many, `jax.lax.map` is quicker than `jax.vmap`.

    >>> world = jax.eval_shape(lambda key: simulate_world(key, 5, 100), jax.random.key(0))
    >>> world.x.shape, world.edges.shape, "selection" in world.flaws
    ((100, 5), (5, 5), True)
    """
    if not 2 <= variables <= _MOST_VARIABLES or rows < 10:
        raise InputError(f"A world has 2 to {_MOST_VARIABLES} variables and at least 10 rows.")
    dice = Dice(key)
    system = dice.pick(list(SYSTEMS.values()))
    is_flow = system == WORLD_SYSTEMS.index("flows")
    is_textbook = system == WORLD_SYSTEMS.index("textbook")
    roughness = dice.among(_ROUGHNESS) * (~is_textbook | dice.chance(0.3))
    flaws = {name: dice.chance(roughness * chance) for name, chance in FLAWS.items()}
    # The sources of a flow seldom vary on their own: rain falls on a whole basin, and rush hour on a whole city.
    for name in ("hidden factor", "shared weather"):
        flaws[name] |= is_flow & dice.chance(0.6 * roughness)

    edges = world_graph(dice, variables, is_flow)
    drivers = world_drivers(dice, edges, 2 * rows, flaws, dice.chance(jnp.where(is_textbook, 0.15, 0.65)))
    columns = recorded(dice, run_system_of(system, dice.key(), edges, drivers.values), flaws)
    shared = drivers.shared | flaws["row gain"] & ~jnp.eye(variables, dtype=bool)

    order = jnp.argsort(dice.uniform(shape=(variables,)))
    x = dice.sign(dice.among([0.5, 1.0]), (variables,)) * columns[order].T
    return World(x, edges[order][:, order], shared[order][:, order], system, flaws)
