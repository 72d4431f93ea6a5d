"""Which kind of variable a column of numbers is."""

import numpy as np
import scipy.special
from jaxtyping import Float

from tttscl_jax.scoring import MAX_LEVELS, STEPS
from tttscl_jax.tables._columns import Column, with_labels

# For each keyword that overrules the reading, the kind that it gives.
KINDS = {
    "continuous": "continuous",
    "categorical": "categorical",
    "ordinal": "ordinal",
    "counts": "count",
    "censored": "censored",
}

_SHORT_SPAN = 5  # whole numbers within it keep their values as labels, whichever kind they are
_LONGEST_SCALE = 11  # points, as from 0 to 10
_ROWS_PER_VALUE = 4
_PILE = 0.05  # the share of rows on one value that is too much for a density to describe
_LEAST_PILE = 5
_JAGGED = 0.3  # the share of the differences between codes that no smooth curve explains
_JAGGED_BY_CHANCE = 1e-4


def with_kind(column: Column, rows: np.ndarray, scores: Float[np.ndarray, "m d"], j: int, where: str) -> Column:
    """`scores` holds every column's normal scores on some `rows`, and this is column j."""
    if column.kind:
        return column
    distinct, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
    if len(distinct) == 2:
        return with_labels(column, "categorical", where)
    is_whole = bool((distinct == distinct.round()).all())
    repeats = counts.sum() >= _ROWS_PER_VALUE * len(distinct)
    may_be_codes = is_whole and repeats and len(distinct) <= MAX_LEVELS
    if may_be_codes and _is_nominal(column.values[rows], np.delete(scores, j, 1)):
        return with_labels(column, "categorical", where)
    if may_be_codes and np.ptp(distinct) < _SHORT_SPAN:
        return with_labels(column, "ordinal", where)

    is_piled = counts.max() >= max(_PILE * counts.sum(), _LEAST_PILE)
    if not is_piled and not (repeats and len(distinct) <= STEPS):
        return column._replace(kind="continuous")
    if is_whole and distinct[0] >= 0 and (distinct[0] == 0 or len(distinct) > _LONGEST_SCALE):
        return column._replace(kind="count")
    is_scale = len(distinct) <= _LONGEST_SCALE or np.median(counts) >= _ROWS_PER_VALUE
    return column._replace(kind="ordinal" if is_scale else "censored")


def _is_nominal(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether the numbers are mere names: some other column's mean jumps about from each to the next."""
    is_known = ~np.isnan(values)
    _, codes, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
    levels = len(counts)
    degree = 1 if levels <= _SHORT_SPAN else min(levels // 2, 8)
    if levels <= degree + 1 or len(codes) <= levels:
        return False
    z = others[is_known] - others[is_known].mean(0)
    roots = np.sqrt(counts)[:, None]
    members = codes == np.arange(levels)[:, None]
    means = members @ z / roots  # each has the variance of one row
    ranks = (counts.cumsum() - counts / 2) / len(codes)
    curves = roots * np.polynomial.legendre.legvander(2 * ranks - 1, degree)
    smoother = curves @ np.linalg.pinv(curves)
    smooth = smoother @ means
    # Where a column spreads more, as a rare label does where it is commoner, its means jump more by chance.
    squares = (z - (smooth / roots)[codes]) ** 2
    spreads = smoother @ (members @ squares / roots) / roots / (squares.mean(0) + 1e-9)
    jumps = (means - smooth) ** 2
    jagged = jumps.sum(0)
    between = (means**2).sum(0)
    noise = ((z**2).sum(0) - between) / (len(codes) - levels) + 1e-9
    freedom = levels - degree - 1
    chance = scipy.special.fdtrc(
        freedom, len(codes) - levels, (jumps / np.maximum(spreads, 1)).sum(0) / freedom / noise
    )
    is_large = jagged - freedom * noise > _JAGGED * (between - levels * noise)
    return bool((is_large & (chance * len(chance) < _JAGGED_BY_CHANCE)).any())
