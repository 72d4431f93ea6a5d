"""A few equally likely graphs with their hidden causes, as dense arrays; and the limits that every graph obeys."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.graphs._constraints import Constraints
from tttscl_jax.graphs._decode import decode_dag, greedy_dag
from tttscl_jax.graphs._paths import ForbiddenPaths

POSTERIOR_DRAWS = 200
FACTORS = 3  # slots


class Draws(NamedTuple):
    edges: np.ndarray  # [m, v, v], over the user's d columns and then those that are only causes
    pairs: np.ndarray  # [m, d, d], symmetric: those with a hidden cause of their own
    loaded: np.ndarray  # [m, factors, d]: the variables that each wider hidden cause acts on

    @classmethod
    def of(cls, edges: Bool[np.ndarray, "m v v"], d: int) -> "Draws":
        """With no hidden cause."""
        return cls(edges, np.zeros((len(edges), d, d), bool), np.zeros((len(edges), FACTORS, d), bool))

    def reach(self, draw: int) -> Bool[np.ndarray, "k d"]:
        """What each of one draw's hidden causes acts on."""
        members = np.eye(self.pairs.shape[-1], dtype=bool)[np.argwhere(np.triu(self.pairs[draw]))].any(1)
        return np.concatenate([self.loaded[draw][self.loaded[draw].sum(1) > 1], members])


class Limits(NamedTuple):
    constraints: Constraints
    max_parents: int
    paths: ForbiddenPaths

    def dag_within(self, edges: Bool[np.ndarray, "v v"], p: Float[np.ndarray, "v v"]) -> Bool[np.ndarray, "v v"]:
        """The required edges and those of these that, taken from the likeliest down, break no limit."""
        allowed, required = self.constraints
        strengths = (edges & allowed | required) * (p + required + 1e-9)
        return self.paths.cut(greedy_dag(strengths, self.max_parents), strengths)

    def decode(self, p: Float[np.ndarray, "v v"]) -> Bool[np.ndarray, "v v"]:
        """An average over graphs can break a limit that every one of them keeps."""
        return self.dag_within(decode_dag(p, self.constraints.required), p)
