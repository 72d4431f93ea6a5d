"""Numbers that stand for a missing value, such as -999."""

import re

import numpy as np
from jaxtyping import Float

from tttscl_jax.scoring import reach_of

_NINES = re.compile(r"-9|-?9+[789](\.9+)?")
_MANY_VALUES = 20
_OUTER = 7  # different values at each end, among which codes are looked for


def codes_in(column: Float[np.ndarray, " n"]) -> list[float]:
    """Runs of nines that all the other values keep well away from, and that could not be one of them."""
    distinct = np.unique(column[~np.isnan(column)])
    is_suspect = np.zeros(len(distinct), bool)
    for k in np.r_[:_OUTER, -_OUTER:0].clip(-len(distinct), len(distinct) - 1):
        is_suspect[k] = bool(_NINES.fullmatch(f"{distinct[k]:.12g}"))
    # The nearest suspect may be an ordinary value, such as an age of 99 beside 999.
    while is_suspect.any() and (~is_suspect).sum() > 1:
        suspects = distinct[is_suspect]
        others = column[~np.isnan(column) & ~np.isin(column, suspects)] / 2
        low, high = reach_of(others)
        others = 2 * np.unique(others[(others >= low) & (others <= high)])  # a slip elsewhere must not hide a code
        if all(_is_code(value, others) for value in suspects):
            return suspects.tolist()
        is_suspect[np.flatnonzero(is_suspect)[np.abs(suspects - np.median(others)).argmin()]] = False
    return []


def _is_code(value: float, others: np.ndarray) -> bool:
    """Prices of 9, 19 and 99 are real. Beside a scale from 1 to 5, or many ages, a positive run of nines is not."""
    is_far = np.abs(others / 2 - value / 2).min() > 2 * np.ptp(others / 2)
    is_scale = (np.diff(others) == 1).all() and others[0] in (0, 1)
    is_among_many = value > 100 and len(others) > _MANY_VALUES
    return bool(is_far and (value < min(0, others[0]) or is_scale or is_among_many))
