"""From a user's frame to a checked, standardised array."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tttscl_jax.checks import WildCell, normal_scores, wild_cells
from tttscl_jax.io._cells import place_of, without_codes
from tttscl_jax.io._columns import MIN_ROWS, Column, Unusable, read_column
from tttscl_jax.io._delimited import short_row_warnings
from tttscl_jax.io._extra_rows import without_extra_rows
from tttscl_jax.io._files import frame_of, read_table
from tttscl_jax.io._kinds import KINDS, with_kind
from tttscl_jax.io._names import Names
from tttscl_jax.io._timeline import timeline_of, with_evident_time
from tttscl_jax.methods import Timeline
from tttscl_jax.runtime import InputError
from tttscl_jax.scoring import MAX_LEVELS, MOST_ROWS, sample_rows

MAX_ROWS, MAX_VARIABLES = 10_000_000, 1500
COLUMN_CHOICES = (
    "columns",
    "drop",
    *KINDS,
    "missing",
    "keep_outliers",
    "context",
    "time",
    "subject",
)  # the keywords of `as_table`
_INDEX_NAMES = ("", "Unnamed: 0")
_EXACT = 1 - 1e-10  # a correlation that only a copy reaches
_EXPLAINED = 0.8


class Table(NamedTuple):
    names: list[Any]
    x: np.ndarray  # float32: zero mean and unit variance, or the labels' positions; NaN in the gaps
    units: np.ndarray  # [2, d]: the mean and the scale that were taken out
    kinds: list[str]
    categories: dict[Any, list[Any]]  # the labels of each variable that has them: categories, or a short scale
    set_aside: dict[str, str]  # and why
    dropped: list[Any]
    warnings: list[str]
    wild: list[WildCell]
    keeps_wild: bool
    contexts: tuple[int, ...] = ()
    timeline: Timeline | None = None
    clock: dict[str, str] | None = None  # the names of a series' `time` and `subject` columns
    source: str | None = None  # the file's name, without its folder

    @property
    def levels(self) -> tuple[int, ...]:
        pairs = zip(self.names, self.kinds, strict=True)
        return tuple(len(self.categories[name]) if kind == "categorical" else 0 for name, kind in pairs)

    @property
    def lookup(self) -> Names:
        return Names(self.names, [*self.set_aside, *self.dropped])


def as_table(
    table: Any,
    *,
    columns: Sequence[Any] | None = None,
    drop: Sequence[Any] = (),
    missing: Any = (),
    keep_outliers: bool = False,
    context: Sequence[Any] = (),
    time: Any = None,
    subject: Any = None,
    is_series: bool = False,
    **kinds: Sequence[Any],
) -> Table:
    """Checks a DataFrame, an array or a file, and sets aside the columns that cannot be used."""
    frame = read_table(table) if isinstance(table, str | os.PathLike) else table
    frame = frame if isinstance(frame, pd.DataFrame) else frame_of(frame, "The table")
    source = frame.attrs.get("source", "The table")
    _check_shape(frame, source)
    names = Names(frame.columns)
    chosen = range(frame.shape[1]) if columns is None else names.find_all(columns, "columns")
    clock = {role: names.find(name, role) for role, name in (("time", time), ("subject", subject)) if name is not None}
    if clock and not is_series:
        raise InputError(
            f"{min(clock)} describes a time series, so give lags too: the most steps that an effect takes."
        )
    dropped = [*names.find_all(drop, "drop"), *clock.values()]
    chosen = [j for j in dict.fromkeys(chosen) if j not in dropped]
    _check_names(frame, chosen, source)
    stated = _stated_kinds(names, kinds)
    contexts = names.find_all(context, "context")
    if unused := [j for j in contexts if j not in chosen]:
        raise InputError(f"{names.present[unused[0]]!r} is named in context, but is not among the columns in use.")
    stated = {j: "categorical" for j in contexts if _is_labels(frame.iloc[:, j])} | stated
    codes = _missing_codes(names, missing)

    frame, warnings = without_extra_rows(frame)
    warnings += short_row_warnings(frame)
    read, set_aside = _read_columns(frame, chosen, stated, codes, source)
    timeline = None
    clock_columns = {role: frame.iloc[:, j] for role, j in clock.items()}
    if is_series:
        clock_columns, remarks = with_evident_time(frame, clock_columns, set_aside)
        warnings += remarks
        timeline, remarks = timeline_of(clock_columns.get("time"), clock_columns.get("subject"), len(frame), source)
        warnings += remarks
    wild = _take_out_wild(frame.index, read, are_kept=keep_outliers)
    set_aside |= _take_out_redundant(read)
    warnings += [f"Column {name!r} {reason}, so it was set aside." for name, reason in set_aside.items()]
    if len(read) < 2:
        raise InputError(" ".join([f"{source} has {len(read)} usable column(s), and needs two.", *warnings[:5]]))
    read = _with_kinds(read, source)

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
        wild=[cell for cell in wild if cell.column in map(str, read)],
        keeps_wild=keep_outliers,
        contexts=tuple(k for k, name in enumerate(read) if name in frame.columns[contexts]),
        timeline=timeline,
        clock={role: str(column.name) for role, column in clock_columns.items()},
        source=os.path.basename(source) if "source" in frame.attrs else None,
    )


def _is_labels(context: pd.Series) -> bool:
    """A site or a batch is a label, even where it is written as a whole number."""
    numbers = pd.to_numeric(context, errors="coerce").dropna()
    return bool((numbers == numbers.round()).all() and context.nunique() <= min(MAX_LEVELS, len(context) // 4))


def _stated_kinds(names: Names, keywords: dict[str, Sequence[Any]]) -> dict[int, str]:
    stated: dict[int, str] = {}
    for keyword, columns in keywords.items():
        for j in names.find_all(columns, keyword):
            if stated.setdefault(j, keyword) != keyword:
                raise InputError(f"{names.present[j]!r} is named in both {stated[j]} and {keyword}. Choose one.")
    return {j: KINDS[keyword] for j, keyword in stated.items()}


def _missing_codes(names: Names, missing: Any) -> list[list[Any]]:
    """For each column. They come as codes for every column, as `column=code`, or as a mapping from columns."""

    def several(codes: Any) -> list[Any]:
        return list(codes) if pd.api.types.is_list_like(codes) else [codes]

    if isinstance(missing, Mapping):
        pairs = [(name, code) for name, codes in missing.items() for code in several(codes)]
    else:
        pairs = [str(code).rpartition("=")[::2] for code in several(missing)]
    codes: list[list[Any]] = [[] for _ in names.present]
    for name, code in pairs:
        for j in range(len(codes)) if name == "" else names.find_all([name], "missing"):
            codes[j].append(code)
    return codes


def _check_shape(frame: pd.DataFrame, source: str) -> None:
    rows, columns = frame.shape
    if columns < 2:
        raise InputError(
            f"{source} has {columns} column(s). Give at least two, or name what splits them in --separator."
        )
    if rows < MIN_ROWS:
        raise InputError(f"{source} has {rows} row(s) of data. Give at least {MIN_ROWS}.")
    if rows > MAX_ROWS:
        raise InputError(f"{source} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Take a sample of them.")


def _check_names(frame: pd.DataFrame, chosen: list[int], source: str) -> None:
    if len(chosen) > MAX_VARIABLES:
        raise InputError(
            f"{source} has {len(chosen)} columns, and the limit is {MAX_VARIABLES}. Keep fewer with --columns."
        )
    for j in chosen:
        if frame.columns[j] == "" and not _is_index(frame, j):
            line = frame.iloc[:, j].first_valid_index()
            raise InputError(
                f"{source}: column {j + 1} has a value on line {line}, but no name. "
                "Name it, or give the line of the names in --header_line."
            )
    names = pd.Index([str(name) for name in frame.columns])
    if repeated := [names[j] for j in np.flatnonzero(names.duplicated(keep=False)) if j in chosen]:
        raise InputError(f"{source} has more than one column named {repeated[0]!r}. Rename them.")


def _is_index(frame: pd.DataFrame, j: int) -> bool:
    return j == 0 and frame.columns[0] in _INDEX_NAMES


def _read_columns(
    frame: pd.DataFrame, chosen: list[int], kinds: dict[int, str], codes: list[list[Any]], source: str
) -> tuple[dict[Any, Column], dict[str, str]]:
    read, set_aside = {}, {}
    for j in chosen:
        name = frame.columns[j]
        try:
            if _is_index(frame, j):
                raise Unusable("is the first and has no name, as a saved index does")
            cells = without_codes(frame.iloc[:, j], codes[j])
            read[name] = read_column(cells, kinds.get(j), f"{source}: column {name!r}")
        except Unusable as reason:
            set_aside[str(name)] = str(reason)
    return read, set_aside


def _take_out_wild(index: pd.Index, read: dict[Any, Column], *, are_kept: bool) -> list[WildCell]:
    """Empties the wild cells in `read`, unless they `are_kept`, and lists them."""
    numeric = [name for name, column in read.items() if not column.labels]
    cells = []
    for name, rows in zip(numeric, wild_cells([read[name].values for name in numeric]), strict=True):
        if not rows.size or any(_marks(column.values, rows) for other, column in read.items() if other != name):
            continue
        values = read[name].values.copy()
        for row in rows.tolist():
            label = int(index[row]) if index.dtype.kind in "iu" else str(index[row])
            cells.append(WildCell(str(name), row, place_of(index, row), label, float(values[row])))
        if not are_kept:
            values[rows] = np.nan
            read[name] = read[name]._replace(values=values)
    return cells


def _marks(values: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a rare label or flag picks out the rows. They are then its effect, and not mistakes."""
    label = values[rows[0]]
    if len(rows) < 5 or not 0 <= label < MAX_LEVELS - 1 or (values[rows] != label).any():
        return False
    return bool(len(rows) >= _EXPLAINED * (values == label).sum() and label <= pd.Series(values).nunique())


def _take_out_redundant(read: dict[Any, Column]) -> dict[str, str]:
    """Deletes them from `read`, and says why."""
    reasons = {
        name: "is constant but for wild values"
        for name, column in read.items()
        if np.nanmin(column.values) == np.nanmax(column.values)
    }
    copies = _copies({name: column for name, column in read.items() if name not in reasons})
    reasons |= {copy: f"is a duplicate or an exact multiple of {original!r}" for copy, original in copies.items()}
    for name in reasons:
        del read[name]
    return {str(name): reason for name, reason in reasons.items()}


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


def _copies(read: dict[Any, Column]) -> dict[Any, Any]:
    """Each column that repeats an earlier one, in other units or under other labels."""

    def comparable(column: Column, rows: slice) -> pd.Series:
        values = column.values[rows]
        return pd.Series(
            np.where(np.isnan(values), np.nan, pd.factorize(values)[0])
            if column.labels
            else values / np.nanmax(np.abs(column.values))
        )

    names, columns = list(read), list(read.values())
    copies: dict[Any, Any] = {}
    if len(columns) > 1:
        few = slice(None, None, -(-len(columns[0].values) // 300))
        # Where a few rows show no variation, they rule nothing out.
        suspects = pd.concat([comparable(column, few) for column in columns], axis=1).corr().abs().fillna(1) > 0.999
        for j, i in np.argwhere(np.tril(suspects, -1)):
            a, b = (comparable(columns[k], slice(None)) for k in (i, j))
            both = a.notna() & b.notna()
            is_covered = both.sum() >= max(MIN_ROWS, 0.8 * b.count()) and min(a[both].std(), b[both].std()) > 0
            if names[i] not in copies and is_covered and abs(a.corr(b)) > _EXACT:
                copies.setdefault(names[j], names[i])
    return copies


def _standardize(values: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """In float64, before the device's float32 can lose a small signal on a large offset."""
    largest = np.nanmax(np.abs(values))
    bounded = values / largest  # so that no square overflows
    mean, scale = np.nanmean(bounded), np.nanstd(bounded)
    return (bounded - mean) / scale, (mean * largest, scale * largest)
