"""How far out one value may count, so that no single row has the leverage to decide a fit.

A column's *reach* is about twice as far from its median as the fifth value from each end. So values that lie far out
together keep their place, and one that lies alone is drawn in to the reach. It all runs on the host.
"""

import numpy as np
from jaxtyping import Bool, Float

AGREEING_ROWS = 5
_FEW_ROWS = 40  # on this many the margin is doubled, since the fifth value lies well inside the tail
_WIDEST = 20  # a column's scale is at most this many times that of its bulk
_FARTHEST = 2e4  # in units of that scale: float32 cannot hold the bulk in one sum with anything further


def reach_of(values: Float[np.ndarray, " n"]) -> tuple[float, float]:
    """The least and the greatest value that count as they are. The values have no gaps."""
    ordered = np.sort(values).astype(float)
    low, high = _inner_ends(ordered)
    if low == high:
        return -np.inf, np.inf
    middle = np.median(ordered)
    below, above = np.maximum([middle - low, high - middle], (high - low) / 2) * (1 + _FEW_ROWS / len(ordered))
    centre, spread = _bulk(ordered)
    farthest = _FARTHEST * _WIDEST * spread
    return max(low - below, min(middle, centre) - farthest), min(high + above, max(middle, centre) + farthest)


def within_reach(x: Float[np.ndarray, "n d"], is_number: Bool[np.ndarray, " d"]) -> Float[np.ndarray, "n d"]:
    """Gaps and the codes of categories stay as they are."""
    return x.clip(*reaches(x, is_number).astype(x.dtype))


def reaches(x: Float[np.ndarray, "n d"], is_number: Bool[np.ndarray, " d"]) -> Float[np.ndarray, "2 d"]:
    reach = np.tile([[-np.inf], [np.inf]], x.shape[1])
    for j in np.flatnonzero(is_number):
        values = x[:, j][~np.isnan(x[:, j])]
        if values.size:
            reach[:, j] = reach_of(values)
    return reach


def centre_and_scale(values: Float[np.ndarray, " n"]) -> tuple[float, float]:
    """The mean and the standard deviation, unless far values would leave the bulk too small to resolve."""
    centre, spread = _bulk(values)
    mean, deviation = float(values.mean(dtype=float)), float(values.std(dtype=float))
    return (mean, deviation) if not 0 < _WIDEST * spread < deviation else (centre, _WIDEST * spread)


def ends_of(values: Float[np.ndarray, " n"]) -> tuple[float, float]:
    """The range, widened by the outer values' mean spacing. Results store it, so it is no one row's value."""
    ordered = np.sort(values).astype(float)
    low, high = _inner_ends(ordered)
    spacings = AGREEING_ROWS - 1
    return ordered[0] - (low - ordered[0]) / spacings, ordered[-1] + (ordered[-1] - high) / spacings


def _inner_ends(ordered: np.ndarray) -> tuple[float, float]:
    rank = int(np.clip(len(ordered) // 4, 1, AGREEING_ROWS))
    return ordered[rank - 1], ordered[-rank]


def _bulk(values: np.ndarray) -> tuple[float, float]:
    """The centre and the spread of the middle eight tenths of the distinct values, or of the middle half of the rows.

    Ties can shrink the second to nothing, and rounding errors around one value the first. So the wider counts.
    """
    ordered = np.sort(values).astype(float)
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    outer = len(distinct) // 10
    middle = distinct[outer : len(distinct) - outer]
    low, high = ordered[[round((len(ordered) - 1) * share) for share in (0.25, 0.75)]]
    # A normal's span 2.5 and 1.35 standard deviations.
    options = (float(middle.mean()), float(np.ptp(middle) / 2.5)), ((low + high) / 2, (high - low) / 1.35)
    return max(options, key=lambda option: option[1])
