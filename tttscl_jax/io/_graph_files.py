"""Edge lists and labelled matrices, as CSV."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tttscl_jax.io._delimited import csv_text, escape, read_delimited, unescape
from tttscl_jax.runtime import InputError


def matrix_csv(matrix: pd.DataFrame) -> str:
    names = [escape(str(name)) for name in matrix.columns]
    return csv_text(matrix.set_axis(names, axis=0).set_axis(names, axis=1), names)


def edges_csv(names: Sequence[Any], adjacency: np.ndarray, probabilities: np.ndarray | None = None) -> str:
    """An edge per line, the likeliest first."""
    labels, (causes, effects) = np.array([escape(str(name)) for name in names]), np.nonzero(adjacency)
    edges = pd.DataFrame({"cause": labels[causes], "effect": labels[effects]})
    if probabilities is not None:
        edges["probability"] = probabilities[causes, effects]
        edges = edges.sort_values("probability", ascending=False, kind="stable")
    return csv_text(edges, names, index=False)


def read_matrix(path: Path) -> pd.DataFrame:
    """A square matrix of probabilities, with the same names on its rows as on its columns."""
    cells = read_delimited(path, as_text=True)
    names, labels = list(cells.columns[1:]), [unescape(str(label).strip()) for label in cells.iloc[:, 0]]
    spellings = {label.casefold(): label for label in labels}
    names = [name if name in labels else spellings.get(name.casefold(), name) for name in names]
    if unmatched := set(names) ^ set(labels):
        raise InputError(f"{path}: {min(unmatched)!r} must name both a row, in the first column, and a column.")
    if not 2 <= len(set(names)) == len(names) == len(labels):
        raise InputError(f"{path} must be a square matrix of at least two variables, each named once.")
    # A probability has no thousands, so a comma in one can only be the decimal mark.
    values = cells.iloc[:, 1:].apply(lambda column: pd.to_numeric(column.str.replace(",", "."), errors="coerce"))
    is_bad = ~((values >= 0) & (values <= 1)).to_numpy()
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        raise InputError(f"{path}, line {cells.index[row]}, column {names[column]!r}: give a probability from 0 to 1.")
    return values.set_axis(labels, axis=0).set_axis(names, axis=1).loc[names].astype(float)
