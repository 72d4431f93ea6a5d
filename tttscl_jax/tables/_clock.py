"""Which column puts a series' rows in order, where the user has not said."""

import numpy as np
import pandas as pd

from tttscl_jax.runtime import InputError
from tttscl_jax.tables._choices import Roles
from tttscl_jax.tables._columns import holds_dates, last_word
from tttscl_jax.tables._dates import direction_of, moments_of
from tttscl_jax.tables._timeline import subjects_of

_WORDS_FOR_TIME = {
    *("year", "yr", "quarter", "month", "week", "day", "hour", "minute", "second"),
    *("t", "time", "timestamp", "date", "step", "period", "wave", "visit"),
}
_MOSTLY_EVEN = 0.9


def clock_of(frame: pd.DataFrame, labels: pd.Index, roles: Roles, source: str) -> dict[str, int | None]:
    """The positions of the `time` and the `subject`, where there are any. A time of None is the index, `labels`.

    Without a time the rows are taken in their order, so any column that speaks against that order is a refusal.
    """
    clock: dict[str, int | None] = dict(roles.special)
    if "time" in clock:
        return clock
    subject = roles.special.get("subject")
    series = np.zeros(len(frame), int) if subject is None else subjects_of(frame.iloc[:, subject], source)[0]
    columns = {j: frame.iloc[:, j] for j in range(frame.shape[1]) if j != subject and j not in roles.kinds}
    # A date of birth, say, is no subject's time.
    columns = {j: column for j, column in columns.items() if column.groupby(series).nunique().max() > 1}
    dates = [j for j, column in columns.items() if holds_dates(column)]
    counters = [j for j, column in columns.items() if j not in dates and _is_counter(column, series)]
    named = [j for j, column in columns.items() if last_word(column.name) in _WORDS_FOR_TIME and _is_numbers(column)]

    if not dates and isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return clock | {"time": None}
    evident = [j for j in dates or [j for j in counters if j in named] if j not in roles.dropped]
    if len(evident) == 1:
        return clock | {"time": evident[0]}

    for j in dict.fromkeys([*dates, *counters, *named]):
        direction = _direction(columns[j], series)
        if direction < 0 or (direction == 0 and j in (*dates, *counters) and j not in roles.dropped):
            raise InputError(
                f"{source}: the order in time is in doubt, since column {frame.columns[j]!r} "
                f"{'runs backwards' if direction else 'is out of order'}. Name the column of times in --time, or put "
                "the oldest row first. If that column is no time, name it in --continuous."
            )
        if direction > 0 and j in dates:
            return clock
    if not isinstance(labels, pd.RangeIndex) and last_word(labels.name) in _WORDS_FOR_TIME:
        return clock | {"time": None}
    return clock


def _is_numbers(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and bool(np.isfinite(column.to_numpy(float, na_value=np.nan)).all())


def _is_counter(column: pd.Series, series: np.ndarray) -> bool:
    """Whether each series' values, once sorted, go up in even steps."""
    if not _is_numbers(column):
        return False
    values = column.to_numpy(float) / 2
    order = np.lexsort([values, series])
    steps = np.diff(values[order])[np.diff(series[order]) == 0]
    return bool(steps.min() > 0 and np.isclose(steps, steps.min(), 1e-2, 0).mean() > _MOSTLY_EVEN)


def _direction(column: pd.Series, series: np.ndarray) -> int:
    try:
        return direction_of(moments_of(column, series, ""), series)
    except InputError:  # it has gaps, or cannot be read
        return 0
