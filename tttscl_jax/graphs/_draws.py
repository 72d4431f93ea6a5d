"""Draws of graphs with hidden causes, and the least change that gives them other probabilities.

The chains know which edges go together. The final probabilities also hold the checks' doubt and the network's view,
but only pair by pair. So each pair is changed in just as many draws as it takes to agree with them.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.graphs._constraints import Constraints
from tttscl_jax.graphs._decode import acyclic_cuts, greedy_dag
from tttscl_jax.graphs._paths import ForbiddenPaths, reached

POSTERIOR_DRAWS = 200
_FACTORS = 3  # slots
_PASSES = 2  # a change that would close a cycle may be possible once other pairs have changed


class Draws(NamedTuple):
    edges: np.ndarray  # [m, v, v], over the user's d columns and then those that are only causes
    pairs: np.ndarray  # [m, d, d], symmetric: those with a hidden cause of their own
    loaded: np.ndarray  # [m, factors, d]: the variables that each wider hidden cause acts on

    @classmethod
    def of(cls, edges: Bool[np.ndarray, "m v v"], d: int) -> "Draws":
        """With no hidden cause."""
        return cls(edges, np.zeros((len(edges), d, d), bool), np.zeros((len(edges), _FACTORS, d), bool))

    def with_factor(self, loaded: Bool[np.ndarray, "m d"]) -> "Draws":
        return self._replace(loaded=np.concatenate([loaded[:, None], self.loaded[:, :-1]], 1))

    def mixed(self, other: "Draws", share: float, rng: np.random.Generator) -> "Draws":
        """With that share of them taken from the other."""
        is_other = (rng.permutation(len(self.edges)) + 0.5 < share * len(self.edges))[:, None, None]
        return Draws(*(np.where(is_other, theirs, ours) for ours, theirs in zip(self, other, strict=True)))

    def reach(self, draw: int) -> Bool[np.ndarray, "k d"]:
        """What each of one draw's hidden causes acts on."""
        members = np.eye(self.pairs.shape[-1], dtype=bool)[np.argwhere(np.triu(self.pairs[draw]))].any(1)
        return np.concatenate([self.loaded[draw][self.loaded[draw].sum(1) > 1], members])


class Limits(NamedTuple):
    """What every graph obeys."""

    constraints: Constraints
    max_parents: int
    paths: ForbiddenPaths

    def admit(self, dag: Bool[np.ndarray, "v v"], i: int, j: int) -> bool:
        """Whether the DAG, which has just gained the edge i -> j, is still within them."""
        if not self.constraints.allowed[i, j] or dag[:, j].sum() > self.max_parents:
            return False
        return not (reached(dag, j)[i] or self.paths.broken_by(dag))


def matched_edges(
    rng: np.random.Generator, edges: Bool[np.ndarray, "m v v"], p: Float[np.ndarray, "v v"], limits: Limits
) -> Bool[np.ndarray, "m v v"]:
    """DAGs in which each edge's share is its probability, as far as the limits allow."""
    dags = _within(edges, p, limits)
    wanted = np.round(len(dags) * p).astype(int)
    ranks = 1 + rng.permutation(len(dags))
    for _ in range(_PASSES):
        is_off = dags.sum(0) != wanted
        for i, j in rng.permutation(np.argwhere(np.triu(is_off | is_off.T, 1))).tolist():
            # Doubt is about the whole table's model, so the changes gather in the same draws.
            _match_pair(dags, np.argsort(ranks * rng.uniform(0.5, 1, len(dags))), i, j, wanted, limits)
    return dags


def _within(edges: Bool[np.ndarray, "m v v"], p: Float[np.ndarray, "v v"], limits: Limits) -> np.ndarray:
    """Each graph, less the least likely edges that break a limit."""
    allowed, required = limits.constraints
    strengths = (1 + p + required).astype(np.float16)
    dags = np.empty_like(edges)
    for k, graph in enumerate(edges & allowed | required):
        dag = acyclic_cuts((graph * strengths)[None])[0][0]
        if dag.sum(0).max() > limits.max_parents:
            dag = greedy_dag(dag * strengths, limits.max_parents)
        dags[k] = limits.paths.cut(dag, strengths)
    return dags


def _match_pair(dags: np.ndarray, order: np.ndarray, i: int, j: int, wanted: np.ndarray, limits: Limits) -> None:
    """In place. A pair's states are 0 for no edge, 1 for i -> j and 2 for j -> i."""
    states = dags[:, i, j] + 2 * dags[:, j, i]
    targets = [len(dags) - wanted[i, j] - wanted[j, i], wanted[i, j], wanted[j, i]]
    lacking = (targets - np.bincount(states, minlength=3)).tolist()
    for k in order.tolist():
        if max(lacking) <= 0:
            return
        dag, old = dags[k], states[k]
        if lacking[old] >= 0:
            continue
        new = lacking.index(max(lacking))
        dag[i, j], dag[j, i] = new == 1, new == 2
        if new == 0 or limits.admit(dag, *((i, j) if new == 1 else (j, i))):
            lacking[old] += 1
            lacking[new] -= 1
        else:
            dag[i, j], dag[j, i] = old == 1, old == 2


def matched_hidden(rng: np.random.Generator, draws: Draws, p: Float[np.ndarray, "d d"]) -> Draws:
    """Draws in which each pair shares a hidden cause about as often as `p` says."""
    m = len(draws.edges)
    loaded = draws.loaded.copy()
    claimed = _covered(loaded).mean(0)
    if claimed.any():
        loaded[rng.permutation(m) + 0.5 > m * (p * claimed).sum() / (claimed**2).sum()] = False
    covered = _covered(loaded)
    pairs = draws.pairs.copy()
    lacking = np.round(m * p).astype(int) - (pairs | covered).sum(0)
    # Within a likely factor's reach, what is left over is doubt about the factor, and no cause of the pair's own.
    for i, j in np.argwhere(np.triu((lacking != 0) & (covered.mean(0) < 0.5), 1)).tolist():
        is_adding = lacking[i, j] > 0
        # A hidden cause and an edge are rival accounts of one dependence.
        is_linked = draws.edges[:, i, j] | draws.edges[:, j, i]
        order = np.argsort(rng.random(m) + (is_linked if is_adding else ~is_linked))
        chosen = order[((pairs[:, i, j] != is_adding) & ~covered[:, i, j])[order]][: abs(lacking[i, j])]
        pairs[chosen, i, j] = pairs[chosen, j, i] = is_adding
    return Draws(draws.edges, pairs, loaded)


def _covered(loaded: Bool[np.ndarray, "m f d"]) -> Bool[np.ndarray, "m d d"]:
    covered = np.zeros((len(loaded), loaded.shape[-1], loaded.shape[-1]), bool)
    for reach in loaded.swapaxes(0, 1):
        covered |= reach[:, None] & reach[..., None]
    return covered & ~np.eye(loaded.shape[-1], dtype=bool)
