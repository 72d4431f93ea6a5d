"""Knowledge that one variable does not act on another by any route.

The chains cannot take it as a mask. So their draws are conditioned on it, which is exact while enough of them obey.
If too few do, the path is cut where that costs least, and the search runs again.
"""

import networkx as nx
import numpy as np
from jaxtyping import Bool

from tttscl_jax.checks import Misfit
from tttscl_jax.graphs import Constraints, ForbiddenPaths
from tttscl_jax.posterior._search import Search
from tttscl_jax.posterior._views import View
from tttscl_jax.tables import Data, by_lag

_ENOUGH = 0.1  # the share of the draws that must obey


def without_paths(view: View, found: Search, _: Misfit) -> View | None:
    """A view in which the commonest forbidden path is impossible, if one is needed."""
    data, draws = view.data, found.samples.by_temperature[0]
    paths = ForbiddenPaths(view.parts.forbidden_paths, data.variables)
    if not paths.pairs or paths.broken_by_rows(draws).mean() <= 1 - _ENOUGH:
        return None
    pair = max(paths.pairs, key=lambda pair: paths._replace(pairs=(pair,)).broken_by_rows(draws).sum())
    allowed, required = view.parts.constraints
    cut = _cheapest_cut(data, found, *pair, required)
    parts = view.parts._replace(constraints=Constraints(allowed & ~cut, required))
    return view.further("paths", parts=parts)


def _cheapest_cut(data: Data, found: Search, cause: int, effect: int, required: np.ndarray) -> Bool[np.ndarray, "d d"]:
    """Every edge out of what the cause then reaches. An edge is cheap to lose if heat removes it, or turns it round."""
    sureness = by_lag(data, found.by_temperature.mean(0)).max(0)
    is_drawn = by_lag(data, found.by_temperature[0]).max(0) > _ENOUGH / 10
    graph = nx.DiGraph((is_drawn | required) & ~np.eye(data.own, dtype=bool))
    for i, j in graph.edges:
        # With no capacity, an edge cannot be cut.
        graph.edges[i, j].update({} if required[i, j] else {"capacity": 1 - int(1000 * np.log(1.01 - sureness[i, j]))})
    _, (upstream, _) = nx.minimum_cut(graph, cause, effect)
    is_reached = np.isin(np.arange(data.own), [cause, *nx.descendants(graph.subgraph(upstream), cause)])
    return np.outer(is_reached, ~is_reached)
