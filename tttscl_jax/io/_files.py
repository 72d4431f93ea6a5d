"""A table from a file of any supported kind."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tttscl_jax.io._cells import MISSING
from tttscl_jax.io._delimited import Layout, is_number, parse_delimited, read_delimited
from tttscl_jax.runtime import InputError, local_path

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_table(path: str | os.PathLike, **layout: Any) -> pd.DataFrame:
    """Finds the table in delimited text, compressed or not, or in an Excel, Parquet, Feather, Stata or .npy file.

    Args:
      path: the file. Its extension says which kind it is.
      **layout: `separator`, `decimal`, `header_line`, `sheet` or `encoding`, for a file that leaves doubt.
    """
    file, chosen = local_path(path), Layout(**layout)
    suffix = file.suffix.lower()
    if suffix == ".npy":
        frame = frame_of(read_binary(np.load, file), str(file))
    elif suffix in (".parquet", ".pq"):
        frame = _with_index_as_columns(read_binary(pd.read_parquet, file))
    elif suffix in (".feather", ".arrow"):
        frame = _with_index_as_columns(read_binary(pd.read_feather, file))
    elif suffix == ".dta":
        frame = read_binary(_read_stata, file)
    else:
        frame = _read_workbook(file, chosen) if suffix in _WORKBOOKS else read_delimited(file, chosen)
        if chosen.header_line < 0:
            _require_header(frame, file)
    frame.attrs |= {"source": str(file), "file": str(file.absolute()), "layout": layout}
    return frame


def frame_of(table: Any, source: str) -> pd.DataFrame:
    """An array's columns are named x0, x1 and so on."""
    if hasattr(table, "__arrow_c_stream__"):  # such as polars's and pyarrow's tables
        import pyarrow

        return _with_index_as_columns(pyarrow.table(table).to_pandas())
    array = np.asarray(table, object if isinstance(table, list) else None)
    if array.dtype.names and array.ndim == 1:
        return pd.DataFrame(array)
    if array.ndim != 2:
        raise InputError(f"{source} must be a DataFrame or a [rows, variables] array, not {array.ndim}-dimensional.")
    return pd.DataFrame(table if np.ma.isMaskedArray(table) else array).add_prefix("x")


def read_binary(read: Any, path: Path, **options: Any) -> Any:
    try:
        return read(path, **options)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except Exception as error:  # each reader has its own classes for a damaged file
        cause = str(error).partition(". ")[0]
        raise InputError(f"Cannot read {path} as a {path.suffix} file: {cause}. Save it again.") from error


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A stored index that has a name is a column like any other."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _read_stata(path: Path) -> pd.DataFrame:
    """A column is of categories only if every value has a label. Two values may have the same one."""
    with pd.read_stata(path, iterator=True, convert_categoricals=False) as reader:
        frame = reader.read()
        label_sets = reader.value_labels()
        # pandas has no public way to tell which set of labels a column uses.
        for name, label_set in zip(frame.columns, reader._lbllist, strict=True):
            labels = label_sets.get(label_set, {})
            if labels and frame[name].dropna().isin(list(labels)).all():
                frame[name] = frame[name].map(labels).astype("category")
    return frame


def _read_workbook(path: Path, layout: Layout) -> pd.DataFrame:
    sheets = read_binary(
        pd.read_excel, path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if not filled:
        raise InputError(f"{path} is empty. It needs a row of column names, then the data.")
    if layout.sheet not in filled and (layout.sheet or len(filled) > 1):
        raise InputError(f"{path} has the sheets {', '.join(map(repr, filled))}. Choose one with --sheet.")
    cells = filled[layout.sheet or next(iter(filled))].replace(r"[\r\n]+", " ", regex=True)
    # As text, a sheet goes through the one finder of titles, headers and empty rows.
    text = cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    return parse_delimited(text, path, dataclasses.replace(layout, separator="tab"))


def _require_header(frame: pd.DataFrame, path: Path) -> None:
    names = [name for name, column in frame.items() if name and column.dtype.kind in "iuf"]
    names = [name for name in names if name.lower() not in MISSING]
    if names and all(map(is_number, names)) and names != [str(i) for i in range(len(names))]:
        raise InputError(
            f"{path} starts with numbers, not column names, on line {frame.index[0] - 1 if len(frame) else 1}. "
            "Pass --header_line=0 if it has no names, or the number of the line that holds them."
        )
