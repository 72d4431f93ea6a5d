"""What a mean effect hides: rows that have no like at the other value, and groups that respond in opposite ways."""

import numpy as np
import scipy.special
from jaxtyping import Bool

from tttscl_jax.effects._design import Design, Moments
from tttscl_jax.effects._question import Question, Split
from tttscl_jax.effects._ridge import Fit

OTHERS = 2  # in the design, the first column that is neither the cause nor its propensity score
_MOST_ROWS = 50_000
_STRATA, _LEAST_STRATUM = 20, 40
_SELDOM = 0.1  # of how often a value comes in all the rows
_FALSE_ALARMS = 0.05


def without_overlap(
    design: Design, whole: Moments, is_asked: Bool[np.ndarray, " n"], is_used: np.ndarray, question: Question
) -> float:
    """The share of the rows in strata of the propensity score that seldom reach one of the two values."""
    (others,) = np.nonzero(is_used[: design.starts[-1]] & (design.owners >= OTHERS))
    rows = slice(None, None, 1 + whole.rows // _MOST_ROWS)
    x, cause = design.columns[0][rows], design.splines[0]
    if not others.size or not is_asked[rows].any():
        return 0.0
    values = np.append(question.before, question.after).clip(*cause.knots[[0, -1]])
    direction = np.diff(cause.at(values), axis=0)[0, : cause.lines]
    gram = whole.covariance[np.ix_(others, others)] + np.eye(len(others)) * len(others) / whole.rows
    scores = design.features(rows)[:, others] @ np.linalg.solve(
        gram, whole.covariance[others, : cause.lines] @ direction
    )

    count = np.clip(len(x) // _LEAST_STRATUM, 1, _STRATA)
    strata = np.searchsorted(np.quantile(scores, np.arange(1, count) / count), scores)
    sizes = np.bincount(strata)
    is_lacking = np.zeros(len(sizes), bool)
    for value in values.astype(x.dtype):
        for reaches in [x == value] if cause.lines > 1 else [x <= value, x >= value]:
            expected = sizes * reaches.mean()
            found = np.bincount(strata, reaches)
            is_lacking |= (found < _SELDOM * expected) & (scipy.special.pdtr(found, expected) < _FALSE_ALARMS / count)
    return float(is_lacking[strata][is_asked[rows]].mean())


def opposite_signs(
    design: Design, is_asked: Bool[np.ndarray, " n"], shift: np.ndarray, fit: Fit, is_used: np.ndarray, worth: float
) -> Split | None:
    """The clearest such split by one column's labels or thirds. The rows are `worth` that many independent ones."""
    (rows,) = np.nonzero(is_asked)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    first, second = design.products.T
    (products,) = np.nonzero((design.owners[first] == 0) & is_used[design.starts[-1] :])
    modifiers = design.features(rows)[:, second[products]] * shift[first[products]]
    features = np.r_[np.arange(len(shift)), design.starts[-1] + products]

    splits = []
    columns = np.unique(design.owners[second[products]])
    for column in columns[columns >= OTHERS].tolist():
        x = design.columns[column][rows]
        ranges = _ranges(x[~np.isnan(x)], design.splines[column].lines)
        contrasts = np.array([np.r_[shift, modifiers[(low <= x) & (x <= high)].mean(0)] for low, high in ranges])
        if len(ranges) > 1:
            changes = contrasts @ fit.coefficients[features]
            errors = np.linalg.norm(contrasts @ fit.root[:, features].T, axis=1) * np.sqrt(fit.noise / worth)
            z = changes / (errors + 1e-12)
            ends = [z.argmax(), z.argmin()]
            splits.append((min(z.max(), -z.min()), Split(column, [ranges[k] for k in ends], changes[ends].tolist())))
    clearness, split = max(splits, key=lambda each: each[0], default=(0, None))
    return split if clearness > -scipy.special.ndtri(_FALSE_ALARMS / 2 / max(len(columns), 1)) else None


def _ranges(x: np.ndarray, lines: int) -> list[tuple[float, float]]:
    values = np.unique(x).tolist()
    if lines > 1 or len(values) <= 3:
        return [(value, value) for value in values]
    lower, upper = np.quantile(x, [1 / 3, 2 / 3], method="nearest").tolist()
    return [(values[0], lower), (upper, values[-1])]
