"""Knowledge that one variable does not act on another by any route.

The chains cannot take it as a mask. So their draws are conditioned on it, which is exact while enough of them obey.
If too few do, the cheapest edges that cut the path are forbidden, and the search runs again.
"""

from collections.abc import Callable

import networkx as nx
import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.graphs import Constraints, Draws, ForbiddenPaths, Limits, by_variable, matched_edges, reached
from tttscl_jax.methods._data import Data
from tttscl_jax.methods._doubt import Belief
from tttscl_jax.methods._parts import Parts
from tttscl_jax.methods._window import by_lag
from tttscl_jax.runtime import Job, take

_MOST_SEARCHES = 4
_ENOUGH = 0.1  # the share of the draws that must obey
_COPIES = 5  # of each draw, which are changed apart, so that a conditional share has less error
_MOST_CELLS = 1 << 27


def believe_without_paths(job: Job, data: Data, parts: Parts, believe: Callable[[Parts], Belief]) -> Belief:
    paths = ForbiddenPaths(parts.forbidden_paths, data.variables)
    belief = believe(parts)
    for search in range(1, _MOST_SEARCHES):
        if paths.broken_by(belief.draws.edges).mean() <= 1 - _ENOUGH:
            break
        allowed, required = parts.constraints
        parts = parts._replace(
            constraints=Constraints(allowed & ~_cheapest_cut(data, belief, paths, required), required)
        )
        with job.again(f"paths_{search}"):
            belief = believe(parts)
    return belief


def _cheapest_cut(data: Data, belief: Belief, paths: ForbiddenPaths, required: np.ndarray) -> Bool[np.ndarray, "d d"]:
    """Of the path that most draws have. An edge is cheap if heat removes it, or turns it round."""
    joined = by_variable(belief.draws.edges, data.variables)
    cause, effect = max(paths.pairs, key=lambda pair: reached(joined, pair[0])[:, pair[1]].sum())
    v = len(data.names)
    sureness = by_lag(data, belief.found.posterior.rungs[:, :v, :v].mean(0)).max(0)
    graph = nx.DiGraph((joined.mean(0) > _ENOUGH / 10) & ~np.eye(data.own, dtype=bool))
    for i, j in graph.edges:
        # With no capacity, an edge cannot be cut.
        graph.edges[i, j].update({} if required[i, j] else {"capacity": 1 - int(1000 * np.log(1.01 - sureness[i, j]))})
    _, (upstream, _) = nx.minimum_cut(graph, cause, effect)
    is_upstream = np.isin(np.arange(data.own), list(upstream))
    return np.outer(is_upstream, ~is_upstream) & joined.any(0) & ~required


def conditioned(
    rng: np.random.Generator, p: Float[np.ndarray, "v v"], draws: Draws, limits: Limits
) -> tuple[Float[np.ndarray, "v v"], Draws]:
    """The probabilities and the draws, given that no forbidden path exists."""
    copies = int(np.clip(_MOST_CELLS // draws.edges.size, 1, _COPIES))
    sources = np.tile(np.arange(len(draws.edges)), copies)
    free = matched_edges(rng, draws.edges[sources], p, limits._replace(paths=limits.paths._replace(pairs=())))
    obeys = ~limits.paths.broken_by(free)
    if obeys.mean() >= _ENOUGH / 2:
        kept, sources = free[obeys], sources[obeys]
    else:
        kept = np.stack([limits.paths.cut(graph, p + limits.constraints.required) for graph in free])
    before, after = free.mean(0), kept.mean(0)
    # An edge that is too faint for any draw keeps its probability.
    changed = np.where(before > 0, p * after / np.maximum(before, 1e-9), p)
    changed /= np.maximum(changed + changed.T, 1)
    chosen = np.resize(rng.permutation(len(kept)), len(draws.edges))
    return limits.constraints.impose(changed), take(draws, sources[chosen])._replace(edges=kept[chosen])
