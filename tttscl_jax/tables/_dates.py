"""Times as people write them, as numbers in which the steps are even.

Some spellings have several readings: `Jan-01` may be a month or a day, and `24/01/15` may start with its year. The
reading that counts is the one in which the rows are in order or, failing that, plainly the most even.
"""

import numpy as np
import pandas as pd

from tttscl_jax.io import place_of, text_of, values_of
from tttscl_jax.runtime import InputError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
QUARTER = r"\d{4}[-/ ]?q[1-4]|q[1-4][-/ ]?\d{4}"
WEEK = r"\d{4}[- ]?w\d\d?"
_CLOCK = r"^(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap])?\.?m?\.?$"
_MONTH_AND_NUMBER = rf"{MONTH}[-/.,' ]*\d\d?|\d\d?[-/. ]*{MONTH}"
_DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.](?:\d\d|\d{4})(?:\D|$)"
_PACKED_DATES = {8: "%Y%m%d", 6: "%Y%m"}  # by their digits
_HOUR, _DAY = 3600, 86_400
_MONTHS_OF_CLOCK_CHANGES = (3, 4, 9, 10, 11)
_EVEN, _UNEVEN = 0.9, 0.75  # shares of the intervals that have the usual length
_REMEDY = "Write the dates in full, year first, as in 2024-03-01 or 2024-03-01 23:30."


def moments_of(column: pd.Series, series: np.ndarray, where: str) -> np.ndarray:
    """`series` says whose each row is."""
    cells = text_of(column)
    if cells.isna().any():
        raise InputError(f"{where} has no time at {place_of(column.index, int(cells.isna().argmax()))}. Fill it in.")
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(float)
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.astype("int64").to_numpy(float)
    if column.dtype.kind == "M":
        return _on_calendar(column, series)
    numbers = values_of(column)
    if np.isfinite(numbers).mean() < 0.5:
        return _likeliest(_readings(cells, series, where), cells, series, where)
    _require_read(np.isfinite(numbers), cells, where)
    if (numbers == numbers.round()).all() and (spelling := _PACKED_DATES.get(len(f"{numbers.min():.0f}"))):
        dates = pd.to_datetime(pd.Series(numbers.astype(int)).astype(str), format=spelling, errors="coerce")
        if dates.dt.year.between(1700, 2200).all():
            return _on_calendar(dates, series)
    return numbers


def direction_of(moments: np.ndarray, series: np.ndarray) -> int:
    """1 if each series' rows come oldest first, -1 if newest first, and otherwise 0."""
    changes = _changes(moments, series)
    return int((changes >= 0).all()) - int((changes <= 0).all())


def usual_interval(intervals: np.ndarray) -> float:
    return float(np.quantile(intervals, 0.4, method="lower"))


def _readings(cells: pd.Series, series: np.ndarray, where: str) -> list[np.ndarray | None]:
    """None stands for one that does not fit the cells."""
    text = cells.str.lower()

    def number(pattern: str) -> np.ndarray:
        return text.str.extract(pattern)[0].to_numpy(float)

    def months() -> np.ndarray:
        return text.str.extract(f"({'|'.join(_MONTHS)})")[0].map(_MONTHS.index).to_numpy(float)

    if text.str.fullmatch(QUARTER).all():
        return [4 * number(r"(\d{4})") + number(r"q(\d)")]
    if text.str.fullmatch(WEEK).all():
        mondays = text.str.replace(r"[- ]?w", " ", regex=True) + " 1"
        dates = pd.to_datetime(mondays, format="%G %V %u", errors="coerce")
        _require_read(dates.notna().to_numpy(), cells, where)
        return [_on_calendar(dates, series)]
    if text.str.fullmatch(_CLOCK).all():
        return [_by_the_clock(text, series)]
    if text.str.fullmatch(MONTH).all():
        return [_round_the_cycle(months(), 12, series)]
    if text.str.fullmatch(_MONTH_AND_NUMBER).all():
        digits = number(r"(\d+)")
        years = _with_centuries(digits) if text.str.contains(r"\d\d").all() else None
        days = pd.to_datetime(pd.DataFrame({"year": 2000, "month": months() + 1, "day": digits}), errors="coerce")
        readings = [None if years is None else 12 * years + months(), _without_years(days, series)]
        # Where the number may be a year or a day, only the rows' own order can tell.
        is_open = years is not None and days.notna().all()
        return [
            moments for moments in readings if moments is not None and (not is_open or direction_of(moments, series))
        ]
    if text.str.fullmatch(r"\d\d?[-/.]\d\d?").any():
        return []
    return _readings_of_dates(cells, series, where)


def _readings_of_dates(cells: pd.Series, series: np.ndarray, where: str) -> list[np.ndarray | None]:
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    if (is_other := dates.isna().to_numpy()).any():
        is_day_first = _is_day_first(cells, where)
        others = pd.to_datetime(cells[is_other], format="mixed", dayfirst=is_day_first, utc=True, errors="coerce")
        dates = pd.Series(np.where(is_other, None, dates), cells.index, object)
        dates[is_other] = others.array
        dates = pd.to_datetime(dates, utc=True)
    _require_read(dates.notna().to_numpy(), cells, where)
    if cells.str.contains(r"\d{4}").any():
        return [_on_calendar(dates, series)]
    if (dates.dt.year == 1).all():  # the parser's year for a date that has none
        return [_without_years(dates + pd.DateOffset(years=1999), series)]
    readings = [dates]
    if cells.str.match(r"\d\d[-/.]\d\d[-/.]\d\d(?:\D|$)").all():
        readings.append(pd.to_datetime("20" + cells, format="mixed", yearfirst=True, utc=True, errors="coerce"))
    return [_in_one_century(reading, series) for reading in readings]


def _likeliest(readings: list[np.ndarray | None], cells: pd.Series, series: np.ndarray, where: str) -> np.ndarray:
    possible = [moments for moments in readings if moments is not None]
    possible = [moments for moments in possible if direction_of(moments, series)] or possible
    possible.sort(key=lambda moments: -_evenness(moments, series))
    if possible:
        best, *rivals = possible
        rivals = [m for m in rivals if not np.array_equal(np.lexsort([m, series]), np.lexsort([best, series]))]
        if not rivals or (_evenness(best, series) >= _EVEN and _evenness(rivals[0], series) <= _UNEVEN):
            return best
    raise InputError(
        f"{where} has times such as {cells.iloc[0]!r:.40} at {place_of(cells.index, 0)}, which leave the order in "
        f"doubt, since they do not say which day, year or century they are in. {_REMEDY} Or name another in --time."
    )


def _changes(moments: np.ndarray, series: np.ndarray) -> np.ndarray:
    """From each row to the next of its series."""
    order = np.argsort(series, kind="stable")
    return np.diff(moments[order])[np.diff(series[order]) == 0]


def _evenness(moments: np.ndarray, series: np.ndarray) -> float:
    order = np.argsort(moments, kind="stable")
    intervals = _changes(moments[order], series[order])
    return float(np.mean(intervals == usual_interval(intervals))) if intervals.size and intervals.all() else 0.0


def _by_the_clock(text: pd.Series, series: np.ndarray) -> np.ndarray | None:
    parts = text.str.extract(_CLOCK)
    hours, minutes, seconds = parts[[0, 1, 2]].fillna("0").to_numpy(float).T
    hours = np.where(parts[3].isna(), hours, hours % 12 + 12 * (parts[3].fillna("") == "p").to_numpy(bool))
    moments = _HOUR * hours + 60 * minutes + seconds
    # Past 24, they are minutes and seconds, or else hours that have gone by.
    return (
        moments if hours.max() >= 60 else _round_the_cycle(moments, _HOUR * (24 if hours.max() <= 24 else 60), series)
    )


def _without_years(dates: pd.Series, series: np.ndarray) -> np.ndarray | None:
    """`dates` are in the leap year 2000. Unless one is its extra day, they are taken to be of ordinary years."""
    if dates.isna().any():
        return None
    days = dates.dt.day_of_year.to_numpy(float)
    is_ordinary = not (days == 60).any()
    seconds = (dates - dates.dt.normalize()).dt.total_seconds().to_numpy(float)
    return _round_the_cycle(_DAY * (days - is_ordinary * (days > 60)) + seconds, _DAY * (366 - is_ordinary), series)


def _round_the_cycle(phases: np.ndarray, period: float, series: np.ndarray) -> np.ndarray | None:
    """Times of day or of the year. Only the order of the rows can say where the next day or year begins."""
    moments = phases.copy()
    for rows in pd.Series(phases).groupby(series).indices.values():
        moments[rows] = np.unwrap(phases[rows], period=period)
    if direction_of(moments, series):
        return moments
    # In any other order, they must plainly lie within one cycle.
    distinct = np.unique(phases)
    return phases if distinct[0] + period - distinct[-1] > np.diff(distinct).max(initial=0) else None


def _with_centuries(short_years: np.ndarray) -> np.ndarray | None:
    """Years of two digits start after the longest run that none of them is in."""
    distinct = np.unique(short_years)
    gaps = np.diff(distinct, prepend=distinct[-1] - 100)
    if gaps.max() == 1:
        return None
    first = distinct[gaps.argmax()]
    years = 2000 + first + (short_years - first) % 100
    return years - 100 * (years.max() >= 2069)  # POSIX's pivot


def _in_one_century(dates: pd.Series, series: np.ndarray) -> np.ndarray | None:
    years = None if dates.isna().any() else _with_centuries(dates.dt.year.to_numpy() % 100)
    if years is None:
        return None
    shifts = years - dates.dt.year.to_numpy()
    for shift in np.unique(shifts).tolist():
        dates = dates.mask(shifts == shift, dates + pd.DateOffset(years=shift))
    return _on_calendar(dates, series)


def _is_day_first(cells: pd.Series, where: str) -> bool:
    """A number over 12 settles it. Failing that, only dots do: nobody writes the month first with them."""
    parts = cells.str.extract(_DAY_AND_MONTH)
    first, second = (parts[k].astype("Float64").fillna(0).to_numpy(float) for k in (0, 2))

    def cell(which: np.ndarray) -> str:
        row = int(which.argmax())
        return f"{cells.iloc[row]!r:.40} at {place_of(cells.index, row)}"

    if (first > 12).any() and (second > 12).any():
        raise InputError(
            f"{where} has the day first in {cell(first > 12)}, but second in {cell(second > 12)}. {_REMEDY}"
        )
    if (second > 12).any() or (first == second).all():
        return False
    if not (first > 12).any() and (parts[1].dropna() != ".").any():
        raise InputError(f"{where} has the ambiguous date {cell(first != second)}: either may be the month. {_REMEDY}")
    return True


def _require_read(is_read: np.ndarray, cells: pd.Series, where: str) -> None:
    if not is_read.all():
        row = int(is_read.argmin())
        raise InputError(
            f"{where} has {cells.iloc[row]!r:.40} at {place_of(cells.index, row)}, which is no time like the others. "
            "Give numbers, or dates such as 2024-03-01."
        )


def _on_calendar(dates: pd.Series, series: np.ndarray) -> np.ndarray:
    """Seconds; or months or working days, where the dates keep to those."""
    instants = (dates if dates.dt.tz is None else dates.dt.tz_convert(None)).to_numpy()
    seconds = (instants - instants.min()) / np.timedelta64(1, "s")
    distinct = np.unique(seconds)
    if len(distinct) < 2:
        return seconds
    shortest, usual = np.diff(distinct).min(), usual_interval(np.diff(distinct))
    if shortest > 27.5 * _DAY and (dates.dt.day.nunique() == 1 or dates.dt.is_month_end.all()):
        return (12 * dates.dt.year + dates.dt.month).to_numpy(float)
    days = instants.astype("datetime64[D]")
    if shortest > _DAY / 2 and usual < 1.5 * _DAY and np.is_busday(days).all():
        return np.busday_count(days.min(), days).astype(float)
    return _across_clock_changes(seconds, usual, dates, series) if usual <= _HOUR else seconds


def _across_clock_changes(seconds: np.ndarray, step: float, dates: pd.Series, series: np.ndarray) -> np.ndarray:
    """Local time skips or repeats one hour early on a Sunday, in spring and in autumn."""
    may_change = (dates.dt.day_of_week == 6) & (dates.dt.hour <= 4) & dates.dt.month.isin(_MONTHS_OF_CLOCK_CHANGES)
    steady = seconds.copy()
    for rows in pd.Series(seconds).groupby(series).indices.values():
        rows = rows if seconds[rows[0]] <= seconds[rows[-1]] else rows[::-1]
        jumps = np.diff(seconds[rows]) - step
        jumps *= (np.abs(jumps) == _HOUR) & may_change.to_numpy()[rows[1:]]
        if (np.diff(seconds[rows]) > jumps).all():  # or the rows are in no order, and cannot show it
            steady[rows[1:]] -= jumps.cumsum()
    return steady
