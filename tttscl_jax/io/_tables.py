"""From a user's file or frame to a checked, standardised array."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tttscl_jax.io._delimited import is_number, read_delimited
from tttscl_jax.runtime._errors import InputError

MIN_ROWS, MAX_ROWS, MAX_VARIABLES = 10, 10_000_000, 1500
_INDEX_NAMES = ("", "Unnamed: 0")


class Table(NamedTuple):
    names: list[Any]
    x: np.ndarray  # float32, with zero mean and unit variance
    warnings: tuple[str, ...] = ()


def read_table(path: Path, decimal: str | None = None) -> Table:
    frame, warnings = read_delimited(path, decimal=decimal), []
    names = list(frame.columns)
    if len(names) > 1 and all(map(is_number, names)) and names != [str(i) for i in range(len(names))]:
        raise InputError(f"{path} starts with numbers, not column names. Add a first row of names, such as x1, x2.")
    if names[0] in _INDEX_NAMES and frame.iloc[:, 0].is_unique and frame.dtypes.iloc[0].kind != "f":
        frame = frame.iloc[:, 1:]
        warnings.append(f"The first column of {path} has no name. It was taken for row labels, and set aside.")
    if "" in frame.columns:
        position = len(names) - names[::-1].index("")
        line = frame.iloc[:, position - 1 - len(names)].first_valid_index()
        raise InputError(f"{path}: column {position} has a value on line {line}, but no name. Name it or remove it.")
    return as_table(frame, str(path))._replace(warnings=tuple(warnings))


def as_table(table: Any, source: str = "The table") -> Table:
    """Checks a DataFrame, or an array whose columns are then named x0, x1 and so on."""
    if not isinstance(table, pd.DataFrame):
        array = np.asarray(table, object if isinstance(table, list) else None)
        if array.ndim != 2:
            raise InputError(
                f"{source} must be a DataFrame or a [rows, variables] array, not {array.ndim}-dimensional."
            )
        table = pd.DataFrame(table if np.ma.isMaskedArray(table) else array).add_prefix("x")
    _check_shape(table, source)
    x = np.empty(table.shape, np.float32)
    for j, (name, column) in enumerate(table.items()):
        x[:, j] = _standardize(_numbers(column, f"{source}: column {name!r}"))
    return Table(list(table.columns), x)


def _check_shape(table: pd.DataFrame, source: str) -> None:
    rows, columns = table.shape
    if columns < 2:
        raise InputError(f"{source} has {columns} column(s). Give at least two, split by commas, semicolons or tabs.")
    if columns > MAX_VARIABLES:
        raise InputError(f"{source} has {columns} columns, and the limit is {MAX_VARIABLES}. Keep fewer.")
    if rows < MIN_ROWS:
        raise InputError(f"{source} has {rows} row(s) of data. Give at least {MIN_ROWS}.")
    if rows > MAX_ROWS:
        raise InputError(f"{source} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Take a sample of them.")
    names = pd.Index([str(name) for name in table.columns])
    if names.has_duplicates:
        raise InputError(f"{source} has more than one column named {names[names.duplicated()][0]!r}. Rename them.")


def _numbers(column: pd.Series, where: str) -> np.ndarray:
    def first(is_bad: np.ndarray) -> str:
        return f"{'line' if column.index.name == 'line' else 'row'} {column.index[is_bad.argmax()]}"

    if column.dtype.kind in "mMc":
        raise InputError(f"{where} holds {column.dtype} values. Convert it to real numbers, or remove it.")
    if (is_missing := column.isna().to_numpy()).any():
        raise InputError(f"{where} has a missing value at {first(is_missing)}. Fill the gaps, or remove those rows.")
    plain = column if column.dtype.kind in "biuf" else column.astype(str).str.strip()
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    if (is_text := np.isnan(values)).any():
        # Under a decimal comma, one word leaves the whole column as text: name the word.
        is_word = is_text & ~plain.map(is_number).to_numpy(bool)
        is_text = is_word if is_word.any() else is_text
        raise InputError(
            f"{where} has the text {column.iloc[is_text.argmax()]!r:.40} at {first(is_text)}. "
            "Write it as a plain number, or remove the column."
        )
    if (is_infinite := np.isinf(values)).any():
        raise InputError(f"{where} has an infinite value at {first(is_infinite)}. Replace it, or remove that row.")
    if values.min() == values.max():
        raise InputError(f"{where} is constant, so it says nothing about causes. Remove it.")
    return values


def _standardize(values: np.ndarray) -> np.ndarray:
    """In float64, before the device's float32 can lose a small signal on a large offset."""
    bounded = values / np.abs(values).max()  # so that no square overflows
    return (bounded - bounded.mean()) / bounded.std()
