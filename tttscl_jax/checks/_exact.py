"""Columns that were computed from others: sums, differences, products, ratios and rescalings."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from tttscl_jax.checks._verdict import Verdict, listed, normal_scores, verdict

_EXACT = 1e-6  # of a column's variance, beyond what rounding leaves
_COARSEST = 0.03  # standard deviations: the widest rounding that still counts as exact
_NOISELESS, _NOISELESS_CHANGES = 1e-3, 0.1  # of the variance of a series, and of that of its changes
_RIDGE = 1e-9
_ROWS = 4096
_SPARE_ROWS = 10


def exact_relations(
    x: Float[np.ndarray, "n d"], units: Float[np.ndarray, "2 d"], numeric: np.ndarray
) -> list[list[int]]:
    """Sets of the `numeric` columns, each of which is exact on the values, on their logarithms or on their ranks."""
    values = x[:_ROWS, numeric].astype(float)
    values = values[~np.isnan(values).any(1)]
    if len(values) < _SPARE_ROWS + 2:
        return []
    original = units[0, numeric] + units[1, numeric] * values
    is_positive = original.min(0) > 0
    is_fine = np.array([len(np.unique(column)) > _SPARE_ROWS for column in values.T], bool)
    steps = np.array([np.diff(np.unique(column)).min(initial=np.inf) for column in values.T])
    # Whole numbers add up exactly. Finer ones were rounded, each by a uniform error.
    errors = np.where(steps < _COARSEST, steps, 0) / np.sqrt(12)
    positive = original[:, is_positive]
    log_errors = (errors * units[1, numeric])[is_positive] * np.sqrt((positive**-2).mean(0))
    scales = [(numeric, values, errors), (numeric[is_positive], np.log(positive), log_errors)]
    found = [columns[members].tolist() for columns, *scale in scales for members in _dependent_sets(*scale)]
    ranks = normal_scores(values[:, is_fine])
    found += numeric[is_fine][np.argwhere(np.triu(np.abs(ranks.T @ ranks) / len(ranks) > 1 - 1e-9, 1))].tolist()
    return [list(members) for members in dict.fromkeys(map(tuple, found)) if len(members) > 1]


def _dependent_sets(table: np.ndarray, errors: np.ndarray) -> list[np.ndarray]:
    """One column's variance given the rest is the reciprocal of its entry in the inverse correlation matrix."""
    columns = np.flatnonzero(table.std(0) > 0)
    if not 2 <= len(columns) <= len(table) - _SPARE_ROWS:
        return []
    rounding = np.minimum(errors / np.maximum(table.std(0), 1e-300), _COARSEST) ** 2
    correlation = np.corrcoef(table[:, columns].T)
    sets: list[np.ndarray] = []
    while True:
        precision = np.linalg.inv(correlation + _RIDGE * np.eye(len(columns)))
        slopes = precision / np.diag(precision)[:, None]
        variances = len(table) / (len(table) - len(columns)) / np.diag(precision)
        allowed = _EXACT + 2 * slopes**2 @ rounding[columns]
        worst = np.where(variances < allowed, variances, np.inf).argmin()
        if variances[worst] >= allowed[worst]:
            return sets
        sets.append(columns[slopes[worst] ** 2 > 10 * allowed[worst]])
        columns = np.delete(columns, worst)
        correlation = np.delete(np.delete(correlation, worst, 0), worst, 1)


def noiseless_series(x: Float[np.ndarray, "n d"], unexplained: Float[np.ndarray, "n d"]) -> list[int]:
    """The columns whose past leaves next to nothing of their values, or even of their changes."""
    left, changes = (np.nan_to_num(part.astype(float)).var(0) for part in (unexplained, np.diff(x, axis=0)))
    return np.flatnonzero(left < np.minimum(_NOISELESS, _NOISELESS_CHANGES * changes)).tolist()


def check_exact(names: Sequence[str], relations: list[list[int]], noiseless: Sequence[int] = ()) -> Verdict:
    named = [[names[j] for j in members] for members in relations]
    message = ""
    if named:
        sets = listed([f"({listed([repr(name) for name in members])})" for members in named])
        message = (
            f"In {sets}, one column is an exact function of the others. Which one is read from how the rest behave, "
            "and an effect of it may be one of theirs. Leave out the computed column with --drop, or give its "
            "inputs as required edges."
        )
    if noiseless:
        message += (
            f" The past gives {listed([repr(names[j]) for j in noiseless])} almost exactly. With no noise, any smooth "
            "series helps to predict another, so an edge into these may be no cause. Record them less often if you can."
        )
    columns = [*(name for members in named for name in members), *(names[j] for j in noiseless)]
    return verdict(message.strip(), list(dict.fromkeys(columns)), relations=named)
