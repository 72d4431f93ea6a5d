"""From a user's frame to a checked, standardised array."""

import hashlib
import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tttscl_jax.checks import FarCell, far_cells, normal_scores, pasted_message, pasted_rows
from tttscl_jax.io import Names, frame_of, place_of, read_table, short_row_warnings, with_positions, without_codes
from tttscl_jax.runtime import InputError
from tttscl_jax.scoring import MOST_ROWS, centre_and_scale, reach_of, sample_rows
from tttscl_jax.tables._choices import Choices, Roles, roles_of
from tttscl_jax.tables._clock import clock_of
from tttscl_jax.tables._codes import codes_in
from tttscl_jax.tables._columns import MIN_ROWS, Column, Unusable, read_column
from tttscl_jax.tables._copies import copied_columns
from tttscl_jax.tables._extra_rows import without_extra_rows
from tttscl_jax.tables._kinds import with_kind
from tttscl_jax.tables._timeline import timeline_of
from tttscl_jax.tables._weights import counted_rows
from tttscl_jax.tables._window import Timeline

MAX_ROWS, MAX_VARIABLES = 10_000_000, 1500
_UNNAMED = "Unnamed: 0"  # pandas' name for a first column that has none
_FARTHEST = 1e15  # standard deviations, whose squares float32 still holds


class Table(NamedTuple):
    names: list[Any]
    x: np.ndarray  # float32: standardised numbers, or the labels' positions; NaN in the gaps
    units: np.ndarray  # [2, d]: the centre and the scale that were taken out
    kinds: list[str]
    categories: dict[Any, list[Any]]  # the labels of each variable that has them: categories, or a short scale
    set_aside: dict[str, str]  # and why
    dropped: list[Any]
    warnings: list[str]
    far: list[FarCell]
    contexts: tuple[int, ...]
    timeline: Timeline | None
    clock: dict[str, str]  # the names of a series' `time` and `subject` columns
    index: pd.Index  # of the rows that the user gave
    rows: np.ndarray  # which of those each of ours is
    pasted_rows: int  # left out, as later copies of the whole table
    reading: dict[str, Any]  # what it takes to read the table again: the first fields of an `Origin`
    digest: str  # of the values, whichever kind of file or frame held them

    @property
    def levels(self) -> tuple[int, ...]:
        pairs = zip(self.names, self.kinds, strict=True)
        return tuple(len(self.categories[name]) if kind == "categorical" else 0 for name, kind in pairs)

    @property
    def lookup(self) -> Names:
        return Names(self.names, [*self.set_aside, *self.dropped])


def as_table(table: Any, *, is_series: bool = False, **keywords: Any) -> Table:
    """Checks a DataFrame, an array or a file, and sets aside what cannot be used. The keywords are `Choices`."""
    choices = Choices(**keywords)
    given = read_table(table) if isinstance(table, str | os.PathLike) else table
    given = given if isinstance(given, pd.DataFrame) else frame_of(given, "The table")
    source = given.attrs.get("source", "The table")
    frame = with_positions(given)
    _check_size(frame, source)
    if len(frame.columns) and frame.columns[0] == "":
        frame = frame.set_axis([_UNNAMED, *frame.columns[1:]], axis=1)
    roles = roles_of(frame, choices, is_series=is_series)
    _check_names(frame, roles.chosen, source)
    reading = {
        "file": given.attrs.get("file"),
        "is_example": given.attrs.get("is_example", False),
        "layout": given.attrs.get("layout", {}),
        "choices": roles.as_keywords(frame.columns),
    }
    reading["choices"] |= {flag: True for flag in ("keep_outliers", "keep_rows") if getattr(choices, flag)}

    rows, warnings = _rows_of_data(frame, roles, source, keeps_all=choices.keep_rows)
    clock = clock_of(_taken(frame, rows), given.index[rows], roles, source) if is_series else {}
    chosen = [j for j in roles.chosen if j not in clock.values()]
    read, set_aside = _read_columns(_taken(frame, rows), chosen, roles, source)
    is_pasted = np.zeros(len(rows), bool)
    if read and not (is_series or choices.keep_rows or "weights" in roles.special):
        is_pasted = pasted_rows(np.stack([pd.factorize(column.values)[0] for column in read.values()], 1))
    if is_pasted.any():
        rows = rows[~is_pasted]
        warnings.append(pasted_message(int(is_pasted.sum())))
        read, set_aside = _read_columns(_taken(frame, rows), chosen, roles, source)
    frame = _taken(frame, rows)

    timeline = None
    clock_columns = {role: _clock_column(frame, given.index[rows], j) for role, j in clock.items()}
    if is_series:
        timeline, remarks = timeline_of(clock_columns.get("time"), clock_columns.get("subject"), len(frame), source)
        warnings += remarks
    far = _far_cells(frame.index, given.index[rows], read, keeps_codes=choices.keep_outliers)
    set_aside |= _take_out_copies(read, frame.columns[list(roles.kinds)])
    warnings += [f"Column {name!r} {reason}" for name, reason in set_aside.items()]
    if len(read) < 2:
        raise InputError(" ".join([f"{source} has {len(read)} usable column(s), and needs two.", *warnings[:5]]))
    read = _with_kinds(read, source)
    contexts = [name for name in read if name in frame.columns[roles.contexts]]
    if timeline is not None:
        traits = [name for name in _traits(read, timeline.series) if name not in contexts]
        contexts += traits
        warnings += [
            f"Column {name!r} is constant within each subject, so it was read as a context." for name in traits
        ]

    x, units = np.empty((len(frame), len(read)), np.float32), np.empty((2, len(read)))
    for j, column in enumerate(read.values()):
        x[:, j], units[:, j] = (column.values, (0, 1)) if column.labels else _standardize(column.values)
    return Table(
        names=list(read),
        x=x,
        units=units,
        kinds=[str(column.kind) for column in read.values()],
        categories={name: column.labels for name, column in read.items() if column.labels},
        set_aside=set_aside,
        dropped=[name for j, name in enumerate(frame.columns) if j not in chosen],
        warnings=warnings + [f"In column {name!r}, {column.remark}." for name, column in read.items() if column.remark],
        far=[cell for cell in far if cell.column in map(str, read)],
        contexts=tuple(k for k, name in enumerate(read) if name in contexts),
        timeline=timeline,
        clock={role: str(column.name) for role, column in clock_columns.items()},
        index=given.index,
        rows=rows,
        pasted_rows=int(is_pasted.sum()),
        reading=reading,
        digest=_digest(read, timeline),
    )


def _taken(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Without a copy, where those are all the rows."""
    return frame if np.array_equal(rows, np.arange(len(frame))) else frame.iloc[rows]


def _check_size(frame: pd.DataFrame, source: str) -> None:
    rows, columns = frame.shape
    if columns < 2:
        raise InputError(
            f"{source} has {columns} column(s). Give at least two, or name what splits them in --separator."
        )
    if rows > MAX_ROWS:
        raise InputError(f"{source} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Take a sample of them.")


def _check_names(frame: pd.DataFrame, chosen: list[int], source: str) -> None:
    if len(chosen) > MAX_VARIABLES:
        raise InputError(
            f"{source} has {len(chosen)} columns, and the limit is {MAX_VARIABLES}. Keep fewer with --columns."
        )
    for j in chosen:
        if frame.columns[j] == "":
            line = frame.iloc[:, j].first_valid_index()
            raise InputError(
                f"{source}: column {j + 1} has a value on line {line}, but no name. "
                "Name it, or give the line of the names in --header_line."
            )
    names = pd.Index([str(name) for name in frame.columns])
    if repeated := [names[j] for j in np.flatnonzero(names.duplicated(keep=False)) if j in chosen]:
        raise InputError(f"{source} has more than one column named {repeated[0]!r}. Rename them.")


def _rows_of_data(frame: pd.DataFrame, roles: Roles, source: str, *, keeps_all: bool) -> tuple[np.ndarray, list[str]]:
    """Their positions, each as often as its weight says; and the warnings."""
    rows, warnings = (np.arange(len(frame)), []) if keeps_all or frame.empty else without_extra_rows(frame)
    warnings += short_row_warnings(_taken(frame, rows))
    if "weights" in roles.special:
        cases, remarks = counted_rows(frame.iloc[rows, roles.special["weights"]], source)
        rows, warnings = rows[cases], warnings + remarks
    if len(rows) < MIN_ROWS:
        raise InputError(f"{source} has {len(rows)} row(s) of data. Give at least {MIN_ROWS}.")
    return rows, warnings


def _clock_column(frame: pd.DataFrame, labels: pd.Index, j: int | None) -> pd.Series:
    """None stands for the user's index."""
    return labels.to_series(frame.index, labels.name or "the index") if j is None else frame.iloc[:, j]


def _read_columns(
    frame: pd.DataFrame, chosen: list[int], roles: Roles, source: str
) -> tuple[dict[Any, Column], dict[str, str]]:
    read, set_aside = {}, {}
    for j in chosen:
        name, kind = frame.columns[j], roles.kinds.get(j)
        try:
            if j == 0 and name == _UNNAMED and kind is None:
                raise Unusable("is the first and has no name, as a saved index does", "--continuous or --categorical")
            cells = without_codes(frame.iloc[:, j], roles.missing[j])
            read[name] = read_column(cells, kind, f"{source}: column {name!r}", roles.not_missing[j])
        except Unusable as reason:
            set_aside[str(name)] = str(reason)
    return read, set_aside


def _far_cells(places: pd.Index, labels: pd.Index, read: dict[Any, Column], *, keeps_codes: bool) -> list[FarCell]:
    """Lists the values that lie far out. Only a code among them is emptied in `read`."""
    numeric = [name for name, column in read.items() if not column.labels]
    found = []
    for name in numeric:
        values = read[name].values
        is_code = np.isin(values, [] if keeps_codes else codes_in(values))
        if is_code.any():
            found += [(name, row, values[row], True) for row in np.flatnonzero(is_code)]
            read[name] = read[name]._replace(values=np.where(is_code, np.nan, values))
    for name, rows in zip(numeric, far_cells([read[name].values for name in numeric]), strict=True):
        found += [(name, row, read[name].values[row], False) for row in rows]
    label = int if labels.dtype.kind in "iu" else str
    return [
        FarCell(str(name), int(row), place_of(places, int(row)), label(labels[row]), float(value), is_code)
        for name, row, value, is_code in found
    ]


def _take_out_copies(read: dict[Any, Column], stated: pd.Index) -> dict[str, str]:
    """Deletes them from `read`, unless their kind was stated, and says why."""
    copies = {copy: original for copy, original in copied_columns(read).items() if copy not in stated}
    for copy in copies:
        del read[copy]
    keeper = "--continuous or --categorical"
    return {str(k): str(Unusable(f"is a duplicate or an exact multiple of {v!r}", keeper)) for k, v in copies.items()}


def _traits(read: dict[Any, Column], subjects: np.ndarray) -> list[Any]:
    """The columns that are constant within each subject."""
    return [name for name, column in read.items() if pd.Series(column.values).groupby(subjects).nunique().max() == 1]


def _with_kinds(read: dict[Any, Column], source: str) -> dict[Any, Column]:
    columns = list(read.values())
    rows = sample_rows(len(columns[0].values), MOST_ROWS)
    # Labels have no order to take ranks in, so the commonest stands for them.
    values = [_is_commonest(c.values[rows]) if c.kind == "categorical" else c.values[rows] for c in columns]
    scores = normal_scores(np.stack(values, 1))
    return {
        name: with_kind(column, rows, scores, j, f"{source}: column {name!r}")
        for j, (name, column) in enumerate(read.items())
    }


def _is_commonest(codes: np.ndarray) -> np.ndarray:
    counts = pd.Series(codes).value_counts(sort=False)
    return (codes == (counts.idxmax() if len(counts) else 0)).astype(float)


def _standardize(values: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """In float64, before the device's float32 can lose a small signal on a large offset, or beside a far value."""
    present = values[~np.isnan(values)]
    present = 2 * (present / 2).clip(*reach_of(present / 2))  # halves, whose differences cannot overflow
    largest = np.abs(present).max()  # in whose units no square overflows
    centre, scale = centre_and_scale(present / largest)
    with np.errstate(over="ignore"):
        return ((values / largest - centre) / scale).clip(-_FARTHEST, _FARTHEST), (centre * largest, scale * largest)


def _digest(read: dict[Any, Column], timeline: Timeline | None) -> str:
    """To float32's precision, since parsers differ in a number's last bits."""
    digest = hashlib.sha256()
    for name, column in read.items():
        least = np.nanmin(column.values) / 2
        fractions, exponents = np.frexp(np.nan_to_num(np.append(column.values / 2 - least, least), nan=-1))
        digest.update(repr((str(name), column.labels)).encode())
        digest.update(fractions.astype("<f4").tobytes() + exponents.astype("<i2").tobytes())
    if timeline is not None:
        digest.update(np.array(timeline, "<i8").tobytes())
    return digest.hexdigest()
