"""Edge lists and labelled matrices, as CSV."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tttscl_jax.io._delimited import escape, read_delimited, unescape
from tttscl_jax.runtime._errors import InputError


def matrix_csv(matrix: pd.DataFrame) -> str:
    names = [escape(str(name)) for name in matrix.columns]
    return matrix.set_axis(names, axis=0).set_axis(names, axis=1).to_csv()


def edges_csv(names: Sequence[Any], adjacency: np.ndarray, probabilities: np.ndarray | None = None) -> str:
    """An edge per line, the likeliest first."""
    labels, (causes, effects) = np.array([escape(str(name)) for name in names]), np.nonzero(adjacency)
    edges = pd.DataFrame({"cause": labels[causes], "effect": labels[effects]})
    if probabilities is not None:
        edges["probability"] = probabilities[causes, effects]
        edges = edges.sort_values("probability", ascending=False, kind="stable")
    return edges.to_csv(index=False)


def read_matrix(path: Path) -> pd.DataFrame:
    """A square matrix of probabilities, with the same names on its rows as on its columns."""
    cells = read_delimited(path, as_text=True)
    names, labels = list(cells.columns[1:]), [unescape(str(label).strip()) for label in cells.iloc[:, 0]]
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
    return values.set_axis(labels, axis=0).loc[names].astype(float)


def read_edges(path: Path, names: Sequence[Any]) -> np.ndarray:
    """The adjacency matrix, over `names`, of a list with the columns cause and effect."""
    edges, position = read_delimited(path, as_text=True), {str(name): i for i, name in enumerate(names)}
    edges.columns = edges.columns.str.lower()
    if any(list(edges.columns).count(column) != 1 for column in ("cause", "effect")):
        raise InputError(f"{path} needs a header with the columns cause and effect, then an edge per line.")

    def find(cell: str, line: int) -> int:
        name = unescape(cell.strip())
        if name not in position:
            nearest = difflib.get_close_matches(name, position, 1, 0)[0]
            raise InputError(f"{path}, line {line}: no variable is named {name!r}. The nearest is {nearest!r}.")
        return position[name]

    adjacency = np.zeros((len(names), len(names)), bool)
    for line, cause, effect in edges[["cause", "effect"]].fillna("").itertuples():
        if cause == effect != "":
            raise InputError(f"{path}, line {line}: {cause!r} cannot be its own cause. Remove the line.")
        adjacency[find(cause, line), find(effect, line)] = True
    return adjacency
