"""Draws for probabilities that have none of their own."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from tttscl_jax.graphs import Limits, as_matrices, as_rows
from tttscl_jax.posterior._posterior import Posterior

_DRAWS = 401  # a prime, so that any stride visits them all
_RARE = 1e-3  # a probability that those would seldom show
_RARE_SHARE = 0.01  # of the weight, for further draws that show it so much more often
_CUT_AT_ONCE = 0.05  # of the edges in a knot of cycles


def independent_edges(rng: np.random.Generator, p: Float[np.ndarray, "v v"], limits: Limits, d: int) -> Posterior:
    """Each pair is drawn alone, and the weakest edges yield to the limits. Rare edges are importance-sampled."""
    without, raised = (np.where(p < _RARE, rare, p) for rare in (0, p / _RARE_SHARE))
    parts = [Posterior.of(_drawn(rng, each, limits), d) for each in (without, raised)]
    return Posterior.mixture([1 - _RARE_SHARE, _RARE_SHARE], parts)


def _drawn(rng: np.random.Generator, p: Float[np.ndarray, "v v"], limits: Limits) -> csr_array:
    v, required = len(p), limits.constraints.required
    p = limits.constraints.impose(p / np.maximum(p + p.T, 1)) * ~required.T
    draws, causes, effects = _dealt(rng, p)
    strengths = (p + required)[causes, effects]
    tails, heads = draws * v + causes, draws * v + effects  # every draw's nodes, in one graph

    is_kept = _ranks(heads, -strengths) < limits.max_parents
    is_kept[is_kept] = _without_cycles(tails[is_kept], heads[is_kept], strengths[is_kept], _DRAWS * v)
    cells = draws[is_kept], (causes * v + effects)[is_kept]
    rows = csr_array((np.ones(is_kept.sum(), bool), cells), (_DRAWS, v * v))
    if limits.paths.pairs:
        rows = as_rows(np.stack([limits.paths.cut(graph, p + required) for graph in as_matrices(rows)]))
    return rows


def _dealt(rng: np.random.Generator, p: Float[np.ndarray, "v v"]) -> tuple[np.ndarray, ...]:
    """Each edge's draw, cause and effect. A pair deals out its exact share, from a random draw by a random stride."""
    first, second = np.nonzero(np.triu(p + p.T, 1))
    shares = np.cumsum([p[first, second], p[second, first]], 0).clip(max=1)
    forward, either = (_DRAWS * shares + rng.uniform(1e-6, 1 - 1e-6, len(first))).astype(int)
    pairs = np.repeat(np.arange(len(first)), either)
    places = np.arange(len(pairs)) - (either.cumsum() - either)[pairs]
    starts, strides = rng.integers(1, _DRAWS, (2, len(first)))[:, pairs]
    ends = np.stack([first, second])[:, pairs]
    return (starts + strides * places) % _DRAWS, *np.where(places < forward[pairs], ends, ends[::-1])


def _without_cycles(tails: np.ndarray, heads: np.ndarray, strengths: np.ndarray, nodes: int) -> Bool[np.ndarray, " e"]:
    """Cuts the weakest edges of each strongly connected set, until there is none. A strength over 1 is never cut."""
    is_kept, tangled = np.ones(len(tails), bool), np.arange(len(tails))
    while tangled.size:
        graph = csr_array((is_kept[tangled], (tails[tangled], heads[tangled])), (nodes, nodes))
        _, knots = connected_components(graph, connection="strong")
        tangled = tangled[knots[tails[tangled]] == knots[heads[tangled]]]
        own = knots[tails[tangled]]
        is_cut = (_ranks(own, strengths[tangled]) <= _CUT_AT_ONCE * np.bincount(own)[own]) & (strengths[tangled] <= 1)
        is_kept[tangled[is_cut]] = False
        tangled = tangled[~is_cut]
    return is_kept


def _ranks(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Within each group, from 0."""
    order = np.lexsort([values, groups])
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
