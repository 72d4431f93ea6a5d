"""The graphs of broad worlds. The variables are in causal order, so each is an upper triangle."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from tttscl_jax.simulation._dice import Dice, choose

MOST_PARENTS = 6
# Random, hubs, chains and pathways, actuators over sensors, modules, trees.
FAMILIES = (0.33, 0.24, 0.11, 0.09, 0.1, 0.13)
_LOCAL, _LAYERS, _TREE = 2, 3, 5


def world_graph(dice: Dice, d: int, is_flow: Array, is_designed: Array) -> Bool[Array, "d d"]:
    """Each variable takes the earlier ones that appeal most. Flows favour trees that join, as rivers do.

    A designed experiment has many factors over a few outcomes.
    """
    family = jnp.where(is_flow & dice.chance(0.6), _TREE, dice.pick(FAMILIES))
    family = jnp.where(is_designed, _LAYERS, family)
    place = jnp.arange(d)
    is_earlier = place[:, None] < place
    is_actuator = place < jnp.clip((dice.uniform(0.25, 0.6) + 0.25 * is_designed) * d, 1, d - 1)
    is_eligible = jnp.where(family == _LAYERS, is_actuator[:, None] & ~is_actuator, is_earlier)

    nearness = dice.uniform(0.3, 2) * (place[:, None] - place)
    prominence = dice.uniform(1, 3) * (dice.normal((d, 1)) - 0.5 * jnp.log1p(place)[:, None])
    module = jnp.floor(dice.uniform(0, max(d / 5, 2), (d,)))
    branching = choose(dice.pick([0.5, 0.25, 0.25]), nearness, 0, prominence * ~is_flow)
    appeal = choose(family, 0, prominence, nearness, prominence / 2, 4 * (module[:, None] == module), branching)
    appeal -= jnp.log(-jnp.log(dice.uniform(shape=(d, d))))  # Gumbel noise makes the top k a weighted sample

    density = dice.uniform(0.8, 3.0) * choose(family, 1, 0.9, 0.7, 1.2, 0.9, 0)
    chance = jnp.minimum(density * d / jnp.maximum(is_eligible.sum(), 1), 0.75)
    by_chance = (dice.chance(chance, (d, d)) & is_eligible).sum(0)
    at_least_one = 1 + dice.chance((density - 1).clip(0.1) / 3, (3, d)).sum(0)
    is_attached = (family == 1) | (family == _LOCAL)
    counts = jnp.where(family == _TREE, 1, jnp.where(is_attached, at_least_one, by_chance))
    counts *= ~dice.chance(dice.among([0.0, 0.0, 0.1, 0.25]) * ~is_designed, (d,))  # further roots
    edges = strongest(appeal, is_eligible, counts)

    # Reversed, hubs collect and trees join.
    reversed_edges = edges.T[::-1, ::-1]
    is_reversed = dice.chance(jnp.where(is_flow, 0.9, 0.25)) & (family != _LAYERS)
    return strongest(dice.uniform(shape=(d, d)), jnp.where(is_reversed, reversed_edges, edges), MOST_PARENTS)


def strongest(appeal: Array, is_eligible: Array, counts: Array | int) -> Array:
    """In each column, the eligible rows with the most appeal."""
    rivals = (is_eligible[:, None] & (appeal[:, None] > appeal)).sum(0)
    return is_eligible & (rivals < counts)
