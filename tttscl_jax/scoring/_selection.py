"""Gaps that follow other columns. The rows that remain are then a biased sample, which weights can undo.

Each known cell is weighted by one over its chance of being known, given the rest of its row (Horvitz and Thompson,
1952). That chance is a logistic regression on broken lines in a few columns. It runs on the host.
"""

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit, log_expit

_PREDICTORS = 3
_KNOTS = np.arange(1, 8) / 8  # quantiles
_LEAST_CHANCE = 0.1  # a smaller one would let a few rows speak for too many
_RIDGE = 1e-3
_NEWTON_STEPS = 8
_LEAST_GAPS = 10


def cell_weights(x: Float[np.ndarray, "n d"], is_observed: Bool[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    """Zero in the gaps, where `x` holds draws; and one in a column whose gaps follow nothing."""
    weights = is_observed.astype(np.float32)
    ranks = np.stack([np.searchsorted(np.sort(column), column) for column in x.T], 1) / len(x)
    shapes = np.c_[ranks, np.abs(ranks - 0.5)]
    shapes = (shapes - shapes.mean(0)) / (shapes.std(0) + 1e-9)
    gaps = (~is_observed).sum(0)
    for j in np.flatnonzero((gaps >= _LEAST_GAPS) & (gaps <= len(x) - _LEAST_GAPS)):
        chances = _chances(is_observed[:, j], ranks, shapes, j)
        weights[:, j] *= is_observed[:, j].mean() / np.maximum(chances, _LEAST_CHANCE)
    return weights


def _chances(is_known: np.ndarray, ranks: np.ndarray, shapes: np.ndarray, own: np.integer) -> Float[np.ndarray, " n"]:
    """Columns join one at a time, for as long as each gains more than the best of them would by chance."""
    n, d = ranks.shape
    design = np.ones((n, 1))
    chances, fit = _logistic(is_known, design)
    is_open = np.arange(d) != own
    for _ in range(min(_PREDICTORS, d - 1)):
        k = np.where(is_open, np.abs((is_known - chances) @ shapes).reshape(2, d).max(0), -1).argmax()
        wider = np.c_[design, ranks[:, k], np.maximum(ranks[:, k, None] - _KNOTS, 0)]
        better, better_fit = _logistic(is_known, wider)
        if better_fit - fit < (len(_KNOTS) + 1) / 2 + np.log(n * d):
            break
        design, chances, fit, is_open[k] = wider, better, better_fit, False
    return chances


def _logistic(y: Bool[np.ndarray, " n"], design: Float[np.ndarray, "n p"]) -> tuple[np.ndarray, float]:
    """The fitted probabilities, and their log-likelihood."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        p = expit(design @ coefficients)
        information = design.T * (p * (1 - p)) @ design + _RIDGE * np.eye(len(coefficients))
        coefficients += np.linalg.solve(information, (y - p) @ design - _RIDGE * coefficients)
    log_odds = design @ coefficients
    return expit(log_odds), float(log_expit(np.where(y, log_odds, -log_odds)).sum())
