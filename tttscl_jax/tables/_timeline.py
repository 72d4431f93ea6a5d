"""Where each row stands in time: in which subject's series, and at which step of it."""

import numpy as np
import pandas as pd

from tttscl_jax.io import place_of, text_of
from tttscl_jax.runtime import InputError
from tttscl_jax.tables._columns import folded
from tttscl_jax.tables._dates import moments_of, usual_interval
from tttscl_jax.tables._window import Timeline

_SLACK = 0.25  # of a step: by this much an interval may miss a whole number of them
_MOSTLY_UNEVEN = 0.3
_BREAK = 1000  # steps that stand for an uneven interval: more than any lag


def timeline_of(
    time: pd.Series | None, subject: pd.Series | None, rows: int, source: str
) -> tuple[Timeline, list[str]]:
    """With its warnings. Without a time, each subject's rows are its steps, in the order that they came."""
    series, remarks = (np.zeros(rows, int), []) if subject is None else subjects_of(subject, source)
    if time is None:
        return Timeline(series, pd.Series(series).groupby(series).cumcount().to_numpy()), remarks

    where = f"{source}: column {time.name!r}"
    moments = moments_of(time, series, where)
    order = np.lexsort([moments, series])
    is_within = np.diff(series[order]) == 0
    intervals = np.diff(moments[order])
    if (is_repeat := is_within & (intervals == 0)).any():
        first, second = order[is_repeat.argmax() :][:2]
        remedy = "Remove one" + ", or name the column that tells the series apart in --subject" * (subject is None)
        raise InputError(
            f"{where} repeats the time {str(time.iloc[second])!r:.40} at {place_of(time.index, second)}, "
            f"after {place_of(time.index, first)}. {remedy}."
        )
    if not is_within.any():
        raise InputError(f"{source} has one row for each subject, and so no series. Leave out --lags or --subject.")

    increments = np.zeros(rows - 1, int)
    increments[is_within], warnings = _in_steps(intervals[is_within], time, order[1:][is_within])
    steps = np.empty(rows, int)
    steps[order] = pd.Series(np.append(0, increments)).groupby(series[order]).cumsum()
    # Subjects keep their places on one clock, so that they can share a season.
    starts = pd.Series(moments).groupby(series).transform("min").to_numpy() - moments.min()
    steps += np.rint(starts / usual_interval(intervals[is_within])).astype(int)
    return Timeline(series, steps), remarks + warnings


def _in_steps(intervals: np.ndarray, time: pd.Series, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each interval as a whole number of steps. `rows` holds the row that ends each."""
    lengths = intervals / usual_interval(intervals)
    steps = np.rint(lengths).astype(int)
    is_uneven = (np.abs(lengths - steps) > _SLACK) | (steps == 0)
    is_gap = (steps > 1) & ~is_uneven

    def first(which: np.ndarray) -> str:
        return f"the first before {place_of(time.index, rows[which.argmax()])}"

    if is_uneven.mean() > _MOSTLY_UNEVEN:
        return np.ones_like(steps), [
            f"The steps in {time.name!r} are uneven, {first(is_uneven)}. Each row was taken as one step, so a lag is "
            "no fixed time. Resample the table if that matters."
        ]
    warnings = []
    if is_gap.any():
        warnings.append(
            f"Column {time.name!r} has {is_gap.sum():,} gap(s), {first(is_gap)}, with {(steps[is_gap] - 1).sum():,} "
            "step(s) absent. Those were read as missing."
        )
    if is_uneven.any():
        warnings.append(
            f"Column {time.name!r} has {is_uneven.sum():,} uneven step(s), {first(is_uneven)}. No lag crosses them."
        )
    return np.where(is_uneven, _BREAK, steps), warnings


def subjects_of(column: pd.Series, source: str) -> tuple[np.ndarray, list[str]]:
    cells = text_of(column)
    codes = pd.factorize(folded(cells), sort=True)[0]
    if (codes < 0).any():
        place = place_of(column.index, int(codes.argmin()))
        raise InputError(f"{source}: column {column.name!r} names no subject at {place}. Fill it in.")
    is_respelled = cells.groupby(codes).transform("nunique").to_numpy() > 1
    if not is_respelled.any():
        return codes, []
    own = cells[codes == codes[is_respelled.argmax()]]
    other = int(((codes == codes[is_respelled.argmax()]) & (cells != own.mode()[0]).to_numpy(bool)).argmax())
    return codes, [
        f"In {column.name!r}, names that differ only in case, spaces or a full stop were read as one subject, as at "
        f"{place_of(column.index, other)}. If they are two subjects, rename one."
    ]
