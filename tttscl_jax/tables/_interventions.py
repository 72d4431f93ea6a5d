"""Which cells of a table an experimenter set."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tttscl_jax.io import MISSING, Layout, Names, has_lines, parse_delimited, read_text, unescape
from tttscl_jax.runtime import InputError, local_path
from tttscl_jax.tables._tables import Table


class Experiments(NamedTuple):
    cells: np.ndarray | None  # [n, d]: those that were set. None if there are none
    regimes: np.ndarray  # [n]: a code for each set of targets, or for each `condition` if that column is there


def experiments_of(interventions: Any, table: Table) -> Experiments:
    """From a file or a frame with the column `target`, or from each row's targets."""
    source, names = "interventions", table.lookup
    if isinstance(interventions, str | os.PathLike):
        source, interventions = str(interventions), _read(local_path(interventions), table)
    elif isinstance(interventions, pd.DataFrame | pd.Series):
        interventions = _aligned(interventions, table.index)
    conditions = np.zeros(len(interventions), int)
    if isinstance(interventions, pd.DataFrame):
        matches = [name for name in interventions if str(name).lower() in ("target", "targets")]
        if len(matches) != 1:
            raise InputError(f"{source} needs one column named target: each row's targets, or nothing for none.")
        for name in interventions:
            if str(name).lower() == "condition":
                conditions = pd.factorize(interventions[name])[0]
        interventions = interventions[matches[0]]
    rows = _rows(len(interventions), table, source)
    listed = [
        tuple(cell) if isinstance(cell, Iterable) and not isinstance(cell, str) else cell for cell in interventions
    ]
    codes, regimes = pd.factorize(pd.Series(listed, dtype=object))
    masks = np.zeros((len(regimes) + 1, len(names.present)), bool)  # the last, for code -1, stays empty
    for code, regime in enumerate(regimes):
        where = f"{source}, data row {(codes == code).argmax() + 1}"
        masks[code, names.find_all(_targets(regime, names), where)] = True
    targets = np.unique(masks, axis=0, return_inverse=True)[1].ravel()[codes]
    regimes = pd.factorize((targets + len(masks) * conditions)[rows])[0]
    return Experiments(masks[codes[rows]] if masks.any() else None, regimes)


def _rows(count: int, table: Table, source: str) -> np.ndarray:
    """Which entry each of the table's rows has. There may be one for every row given, or only for those in use."""
    if count == len(table.index):
        return table.rows
    used, rows = np.unique(table.rows, return_inverse=True)
    if count != len(used):
        raise InputError(f"{source} has {count:,} rows, but the table has {len(table.index):,}. Give one for each.")
    return rows


def _aligned(interventions: Any, index: pd.Index) -> Any:
    """By their labels, as pandas does, since either may have been sorted or filtered."""
    own = interventions.index
    index = pd.RangeIndex(len(index)) if has_lines(index) and not has_lines(own) else index
    if own.equals(index):
        return interventions
    if own.is_unique and index.is_unique and index.isin(own).all():
        return interventions.loc[index]
    if own.equals(pd.RangeIndex(len(own))) or (has_lines(own) and own.is_monotonic_increasing):
        return interventions  # it has no labels of its own
    raise InputError(
        "The index of interventions does not match the table's. Give both the same index, or pass a list in the "
        "order of the table's rows."
    )


def _read(path: Path, table: Table) -> pd.DataFrame:
    """In a file of one column, an empty line may be a row with no target, or just an empty line."""
    text = read_text(path)
    frame = parse_delimited(text, path, Layout(), as_text=True, keep_empty_rows=True, known_column="target")
    lines = text.split("\n")
    is_written = np.array([bool(lines[line - 1].strip()) for line in frame.index], bool)
    is_filled = frame.notna().any(axis=1).to_numpy()
    lengths = len(table.index), len(np.unique(table.rows))
    for is_row in (np.ones(len(frame), bool), is_written, is_filled):
        if is_row.sum() in lengths:
            return frame[is_row]
    spare = len(frame) - lengths[0]
    if spare <= 0:
        return frame
    starts = [k for k in range(spare + 1) if is_filled[k : k + lengths[0]].sum() == is_filled.sum()]
    if len(starts) > 1 and is_filled.any():
        raise InputError(
            f"{path} has {spare} line(s) more than the table has rows, and empty lines both under its header and at "
            "its end. Remove those that are no rows, or write none where a row has no target."
        )
    return frame[starts[0] : starts[0] + lengths[0]] if starts else frame


def _targets(regime: Any, names: Names) -> Any:
    if not isinstance(regime, str):
        return regime
    text = unescape(regime.strip())
    if text in names:
        return [text]
    if text.lower() in (*MISSING, "none", "-"):
        return []
    parts = [part.strip() for part in re.split("[;,|]", text) if part.strip()]
    return [word for part in parts for word in ([part] if part in names else part.split())]
