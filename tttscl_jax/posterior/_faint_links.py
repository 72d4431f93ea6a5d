"""Links too faint for the search's sample of a long table, found in the covariance of all its rows.

A covariance holds all the evidence only where mechanisms are straight lines. So only variables that the sample found
straight take part: elsewhere, a million rows would make an edge of every small bend.
"""

import networkx as nx
import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from tttscl_jax.checks import Misfit
from tttscl_jax.graphs import as_matrices
from tttscl_jax.posterior._search import Search
from tttscl_jax.posterior._views import View
from tttscl_jax.scoring import RegressionScorer

_CHUNK = 1 << 15
_DRAWS = 32
_LEAST_SHARE = 1e-4
_MARGIN = 5.0  # nats beyond the BIC, since every pair is tried
_FAINT = 0.005  # nats per row. A stronger link was for the sample to find


def with_faint_links(view: View, found: Search, misfit: Misfit) -> View | None:
    """A view whose prior holds that evidence, if there is any."""
    data = view.modelled
    if found.problem.rows == len(data.x) or misfit.is_poor or view.is_innovations or view.log_odds is not None:
        return None
    if data.intervened is not None or data.having("hidden") or not isinstance(found.scorer, RegressionScorer):
        return None
    covariance, n = _covariance(data.within_reach())
    worth = n / view.inflation
    graph = found.samples.best.copy()
    is_straight = found.scorer.is_straight(graph)
    is_open = found.prior.constraints.allowed & is_straight & is_straight[:, None]
    cost = np.log(n) / 2 + found.prior.edge_penalty + _MARGIN - found.prior.log_odds

    def log_odds(graph: np.ndarray) -> np.ndarray:
        information = _information(covariance, graph)
        is_new = is_open & ~graph & ~_ancestry(graph).T & (graph.sum(0) < found.prior.max_parents)
        return np.where(is_new & (information < _FAINT), worth * information - cost, -np.inf)

    evidence = np.zeros(graph.shape)
    added = np.zeros_like(graph)
    coldest = found.samples.by_temperature[0]
    draws = as_matrices(coldest[np.linspace(0, coldest.shape[0] - 1, _DRAWS).astype(int)])
    while (odds := log_odds(graph)).max() > 0:
        i, j = np.unravel_index(odds.argmax(), odds.shape)
        # Which way it runs depends on the rest of the graph, so each draw counts.
        either = [log_odds(draw & ~_pair(len(graph), i, j) | added)[[i, j], [j, i]] for draw in draws]
        *shares, neither = softmax(np.c_[either, np.zeros(len(either))], 1).mean(0) + _LEAST_SHARE
        # The search will charge for the edge again.
        refund = np.log(found.problem.rows) / 2 + found.prior.edge_penalty
        evidence[[i, j], [j, i]] = np.log(shares / neither) + refund
        graph[i, j] = added[i, j] = True
    return view.further("faint", log_odds=evidence) if added.any() else None


def _pair(d: int, i: np.integer, j: np.integer) -> Bool[np.ndarray, "d d"]:
    is_end = np.isin(np.arange(d), [i, j])
    return is_end & is_end[:, None]


def _covariance(x: Float[np.ndarray, "n d"]) -> tuple[np.ndarray, int]:
    """Of the complete rows; and their number."""
    moments = np.zeros((x.shape[1] + 1, x.shape[1] + 1))
    for start in range(0, len(x), _CHUNK):
        rows = x[start : start + _CHUNK]
        rows = np.c_[rows, np.ones(len(rows))][~np.isnan(rows).any(1)]
        moments += rows.T @ rows
    n = max(int(moments[-1, -1]), 1)
    mean = moments[-1, :-1] / n
    return moments[:-1, :-1] / n - np.outer(mean, mean) + 1e-9 * np.eye(len(mean)), n


def _information(covariance: np.ndarray, graph: Bool[np.ndarray, "d d"]) -> Float[np.ndarray, "d d"]:
    """What each further cause would add to each effect's log-likelihood, per row."""
    squares = np.empty(graph.shape)
    for j, parents in enumerate(graph.T):
        slopes = np.linalg.solve(covariance[np.ix_(parents, parents)], covariance[parents])
        variances = np.maximum(np.diag(covariance) - (slopes * covariance[parents]).sum(0), 1e-12)
        squares[:, j] = (covariance[j] - covariance[j, parents] @ slopes) ** 2 / variances / variances[j]
    return -np.log1p(-np.minimum(squares, 0.999)) / 2


def _ancestry(graph: Bool[np.ndarray, "d d"]) -> Bool[np.ndarray, "d d"]:
    closure = nx.transitive_closure(nx.DiGraph(graph), reflexive=True)
    return nx.to_numpy_array(closure, range(len(graph)), weight=None) > 0
