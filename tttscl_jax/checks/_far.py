"""Cells that lie far outside their column. They are reported, and stay in the table.

Being far out is not enough, since a heavy tail has such values too. One that is reported lies beyond a *gap* that the
tail below it does not explain. With distances t(1) >= t(2) >= ... from the median, each k log(t(k) / t(k + 1)) of a
power-law tail is exponential with one mean, so the first few can be tested against the next (Bhattacharya, Kallitsis
and Stoev, 2019). Any lighter tail passes more easily.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from tttscl_jax.checks._verdict import FALSE_ALARMS, Verdict, listed, verdict

_MOST_FAR = 0.05  # of a column. More is a second population
_REFERENCE = 30  # spacings that say how heavy the tail is
_LEAST_REFERENCE = 5
_LIGHTEST_TAIL = 0.15  # the mean spacing of a normal's upper tail. A bounded or coarse column is given as much
_LEAST_RATIO = 1.5
_SUSPECT = 0.05  # the chance under which a cell counts as far, once the table is known to have some
_RECORDED = 1000


class FarCell(NamedTuple):
    column: str
    position: int  # of its row
    place: str  # that row, in words
    row: Any  # its label
    value: float
    is_code: bool  # for a missing value, and read as one


class _Tail(NamedTuple):
    rows: np.ndarray  # the farthest first
    chances: np.ndarray  # of the gap below each


def far_cells(columns: Sequence[Float[np.ndarray, " n"]]) -> list[np.ndarray]:
    """The rows of each column's."""
    tails = [_tail(column) for column in columns]
    # Simes's test (1986) of the whole table: several doubtful columns together also show that it is dirty.
    least = np.sort([tail.chances.min(initial=1) for tail in tails])
    is_dirty = (least * len(least) / np.arange(1, len(least) + 1) < FALSE_ALARMS).any()
    counts = [np.max(np.flatnonzero(tail.chances < _SUSPECT) + 1, initial=0) * is_dirty for tail in tails]
    return [np.sort(tail.rows[:count]) for tail, count in zip(tails, counts, strict=True)]


def _tail(column: np.ndarray) -> _Tail:
    rows = np.flatnonzero(~np.isnan(column))
    most = max(int(min(_MOST_FAR * len(rows), 4 * np.sqrt(len(rows)))), 1)
    halves = column[rows] / 2  # whose differences cannot overflow
    distances = np.abs(halves - np.median(halves)) if rows.size else halves
    # Only the outer half is a tail. In a column that is mostly one value, that is the outer half of the rest.
    count = min(int(np.count_nonzero(distances)) // 2, most + _REFERENCE + 1)
    tested = min(most, count - 1 - _LEAST_REFERENCE)
    if tested < 1:
        return _Tail(rows[:0], np.zeros(0))
    farthest = np.argpartition(-distances, count - 1)[:count]
    farthest = farthest[np.argsort(-distances[farthest])]
    ratios = -np.diff(np.log(distances[farthest]))

    k = np.arange(1, tested + 1)
    totals = np.append(0, (np.arange(1, count) * ratios).cumsum())
    references = np.minimum(_REFERENCE, count - 1 - k)
    means = np.maximum((totals[k + references] - totals[k]) / references, _LIGHTEST_TAIL)
    # Tied values leave one wide gap for many ranks, so a rank counts for no more than three.
    spacings = np.minimum(k, 3) * ratios[:tested] / means
    # An exponential over the mean of others follows Lomax's distribution. The first rank has the lion's share of tests.
    chances = (1 + spacings / references) ** -references.astype(float) * np.minimum(k, 3)
    is_gap = ratios[:tested] > np.log(_LEAST_RATIO)
    # A scale's neighbouring points are never far, though one may be twice as far out as the other.
    step = np.diff(np.unique(halves)).min()
    is_gap &= -np.diff(distances[farthest])[:tested] > 3 * step
    return _Tail(rows[farthest], np.where(is_gap, chances, 1))


def check_far(cells: Sequence[FarCell]) -> Verdict:
    """Only its `cells` hold a row's label or value, and those are not saved by default."""
    messages = []
    if far := [cell for cell in cells if not cell.is_code]:
        places = listed([f"in {cell.column!r} at {cell.place}" for cell in far])
        messages.append(
            f"{len(far):,} value(s) lie far outside their column: {places}. They were kept, and no one of them can "
            "decide an edge. Correct any that is a slip, and name any code for a gap in --missing."
        )
    if codes := Counter((cell.value, cell.column) for cell in cells if cell.is_code):
        places = listed([f"{code:.12g} in {column!r} ({count:,})" for (code, column), count in codes.items()])
        messages.append(f"These codes were read as missing: {places}. If they are real, pass --keep_outliers.")
    recorded = [{"row": cell.row, "column": cell.column, "value": cell.value} for cell in cells[:_RECORDED]]
    columns = list(dict.fromkeys(cell.column for cell in cells))
    return verdict(" ".join(messages), columns, count=len(cells), cells=recorded)
