"""The PC algorithm (Spirtes and Glymour, 1991), with Fisher's z test. The columns' order can change its answer."""

import itertools

import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.graphs import apply_meek_rules

_CRITICAL = 1.96  # two-sided, at 5%
# A seed must be quick, so separating sets are small, and drawn from the closest neighbours.
_MAX_DEPTH = 3
_MAX_NEIGHBOURS = 8


def pc(correlation: Float[np.ndarray, "d d"], rows: int) -> Bool[np.ndarray, "d d"]:
    """A partly directed graph, with an undirected edge present in both directions."""
    joined, separators = _skeleton(correlation, rows)
    pdag = joined.copy()
    for k in range(len(joined)):
        for i, j in itertools.combinations(np.flatnonzero(joined[k]), 2):
            # Where two colliders contradict each other, the first one stands.
            if not joined[i, j] and k not in separators.get((i, j), ()) and pdag[i, k] and pdag[j, k]:
                pdag[k, i] = pdag[k, j] = False
    return apply_meek_rules(pdag)


def _skeleton(correlation: np.ndarray, rows: int) -> tuple[np.ndarray, dict]:
    joined = (_statistic(correlation, rows) > _CRITICAL) & ~np.eye(len(correlation), dtype=bool)
    separators = {}
    for depth in range(1, _MAX_DEPTH + 1):
        ranked = np.argsort(-np.abs(correlation), axis=1)
        neighbours = [row[joined[i, row]][: _MAX_NEIGHBOURS + 1] for i, row in enumerate(ranked)]
        for i, near in enumerate(neighbours):
            sets, others = np.array(list(itertools.combinations(near, depth))), np.flatnonzero(joined[i])
            if not sets.size:
                continue
            statistics = _statistic(_partial_correlations(correlation, i, others, sets), rows - depth)
            statistics[(sets[:, :, None] == others).any(1)] = np.inf
            for j, column in zip(others, statistics.T, strict=True):
                if column.min() <= _CRITICAL:
                    joined[i, j] = joined[j, i] = False
                    separators[min(i, j), max(i, j)] = tuple(sets[column.argmin()])
    return joined, separators


def _partial_correlations(correlation: np.ndarray, i: int, others: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Between variable i and each of the others, given each set: `[sets, others]`."""
    within = correlation[sets[:, :, None], sets[:, None, :]] + 1e-7 * np.eye(sets.shape[1])
    across = correlation[sets[:, :, None], np.append(others, i)]
    slopes = np.linalg.solve(within, across)
    variances = np.maximum(1 - (across * slopes).sum(1), 1e-7)
    covariances = correlation[i, others] - (across[..., :-1] * slopes[..., -1:]).sum(1)
    return covariances / np.sqrt(variances[:, :-1] * variances[:, -1:])


def _statistic(correlation: np.ndarray, rows: int) -> np.ndarray:
    return np.arctanh(np.minimum(np.abs(correlation), 1 - 1e-9)) * np.sqrt(max(rows - 3, 1))
