"""A series as a table: each step beside the steps before it and the calendar. Only the present is a child."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tttscl_jax.runtime import InputError
from tttscl_jax.tables._data import Data, Given
from tttscl_jax.tables._seasons import calendar_of
from tttscl_jax.tables._subjects import pooled

_LEAST_ROWS = 10
_MOST_COLUMNS = 1500
_MOST_CELLS = 1 << 30


class Timeline(NamedTuple):
    series: np.ndarray  # [n]: each row's subject, from 0
    steps: np.ndarray  # [n]: its place in time, a whole number


def lag_name(name: object, lag: int) -> str:
    return f"{name}[t-{lag}]"


def unrolled(data: Data, timeline: Timeline, lags: int) -> tuple[Data, np.ndarray]:
    """The rows in time order, less each series' first ones, which have no past; and which rows those were."""
    d = data.x.shape[1]
    sources = [j for j in range(d) if j not in data.contexts]
    if not sources:
        raise InputError(
            "Every column is a context, or constant within each subject, so none has a past. Leave out lags."
        )
    _require_room(len(data.x), d + lags * len(sources), lags)
    order = np.lexsort([timeline.steps, timeline.series])
    series, steps = timeline.series[order], timeline.steps[order]
    data = data.rows(order)

    # No two series come within a lag of each other on this clock.
    clock = series * (np.ptp(steps) + lags + 1) + steps
    wanted = clock[:, None] - np.arange(1, lags + 1)
    earlier = np.searchsorted(clock, wanted)
    is_known = clock[earlier] == wanted
    since_start = steps - pd.Series(steps).groupby(series).transform("min").to_numpy()
    rows = np.flatnonzero((since_start >= lags) & is_known.any(1))
    if len(rows) < _LEAST_ROWS:
        raise InputError(
            f"Only {len(rows)} row(s) have {lags} step(s) before them in their own series, and {_LEAST_ROWS} are "
            "needed. Lower lags."
        )

    past = np.where(is_known[rows, :, None], data.x[:, sources][earlier[rows]], np.float32("nan"))
    window = data._replace(subjects=series if series.any() else None).rows(rows)
    copies = [Given(lag_name(data.names[j], k), "lag", j, k) for k in range(1, lags + 1) for j in sources]
    if clash := {copy.name for copy in copies} & set(data.names):
        raise InputError(f"A column is named {min(clash)!r}, as a lagged copy would be. Rename it.")
    window = window.beside(copies, past.reshape(len(rows), -1))
    return _with_calendar(window, steps[rows], sources), order[rows]


def at_any_lag(data: Data, probabilities: np.ndarray) -> np.ndarray:
    """From independent edges among all the columns, or one graph's, to an edge between the user's own at some lag."""
    return (
        1 - (1 - by_lag(data, probabilities.astype(float))).prod(0)
        if data.having("lag")
        else by_lag(data, probabilities)[0]
    )


def same_step_share(data: Data, probabilities: np.ndarray) -> float:
    """Of the linked pairs of variables, the share that are linked within a step. One imagined pair is not."""
    each = by_lag(data, probabilities)
    links = np.triu(np.minimum(each + each.mT, 1), 1)
    return float(links[0].sum() / (links.max(0).sum() + 1)) if len(each) > 1 else 0.0


def by_lag(data: Data, matrices: np.ndarray) -> np.ndarray:
    """From `[..., columns, columns]` to `[1 + lags, ..., own, own]`."""
    d = data.own
    each = np.zeros((1 + max([0] + [given.lag for given in data.given]), *matrices.shape[:-2], d, d), matrices.dtype)
    each[0] = matrices[..., :d, :d]
    for i in data.having("lag"):
        copy = data.given[i - d]
        each[copy.lag, ..., copy.source, :] = matrices[..., i, :d]
    return each


def _require_room(rows: int, columns: int, lags: int) -> None:
    if columns > _MOST_COLUMNS or rows * columns > _MOST_CELLS:
        raise InputError(
            f"With {lags} lags there would be {rows:,} rows of {columns:,} variables. The limits are "
            f"{_MOST_COLUMNS:,} variables and {_MOST_CELLS:,} cells. Lower lags, or keep fewer columns."
        )


def _with_calendar(window: Data, steps: np.ndarray, sources: list[int]) -> Data:
    x = pooled(window).searched.within_reach()
    calendar = calendar_of(steps, x[:, sources], x[:, window.own :].reshape(len(x), -1, len(sources)))
    t = steps - steps.min()
    if calendar.has_trend:
        window = window.beside([Given("trend", "trend")], ((t - t.mean()) / t.std())[:, None])
    for k, period in enumerate(calendar.periods, 1):
        angles = 2 * np.pi * t / period
        waves = [Given(f"season_{k}_{wave}", "season", period=period) for wave in ("sin", "cos")]
        window = window.beside(waves, np.sqrt(2) * np.c_[np.sin(angles), np.cos(angles)])
    return window
