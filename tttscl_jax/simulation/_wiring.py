"""What a world's system is given, and the loop that runs a rule over its variables in causal order."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tttscl_jax.runtime import take
from tttscl_jax.simulation._forward import forward_sample
from tttscl_jax.simulation._world_graphs import MOST_PARENTS

Columns = Float[Array, "d n"]


class Wiring(NamedTuple):
    edges: Array  # [d, d]: an upper triangle, but for an equilibrium's feedback
    is_set: Array  # [d, n]: the cells that an experimenter sets
    is_nominal: Array  # whether the values are labels
    delays: Array  # [d, d]: the steps that each edge of a series takes

    @classmethod
    def plain(cls, edges: Bool[Array, "d d"], rows: int) -> "Wiring":
        return cls(edges, jnp.zeros((len(edges), rows), bool), jnp.zeros((), bool), jnp.zeros(edges.shape, int))

    @property
    def slots(self) -> tuple[int, int, int]:
        """The shape of a trait that each parent of each variable has."""
        return len(self.edges), min(MOST_PARENTS, len(self.edges)), 1

    def run(self, rule: Callable[[Array, Array, dict], Array], **traits: Array) -> Columns:
        """`rule(parents' columns, which slots are used, the child's traits)` gives each column in turn."""
        d, slots, _ = self.slots
        is_used, parents = jax.lax.top_k(self.edges.T.astype(float), slots)
        traits["delay"] = jnp.take_along_axis(self.delays.T, parents, 1)

        def assign(child: Array, columns: Array) -> Array:
            return assigned(rule(columns[parents[child]], is_used[child], take(traits, child)), self.is_set[child])

        return forward_sample(jnp.arange(d), assign, self.is_set.shape[1]).T


def assigned(column: Float[Array, " n"], is_set: Bool[Array, " n"]) -> Float[Array, " n"]:
    """A set cell takes the larger of two distant rows' values, which suits a variable of any kind."""
    n = len(column)
    return jnp.where(is_set, jnp.maximum(jnp.roll(column, n // 2), jnp.roll(column, n // 3)), column)
