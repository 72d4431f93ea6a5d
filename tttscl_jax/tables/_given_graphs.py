"""A user's seed graph, and their prior on each edge, as matrices over a table's variables."""

import os
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.io import Names, read_edges, read_matrix
from tttscl_jax.runtime import InputError, local_path


def seed_graph_of(graph: Any, names: Names) -> np.ndarray:
    """From a `networkx.DiGraph`, a matrix, a list of pairs of names, or a file of edges."""
    if isinstance(graph, str | os.PathLike):
        adjacency = read_edges(local_path(graph), names)
    else:
        if isinstance(graph, nx.DiGraph):
            graph = list(graph.edges)
        if isinstance(graph, list | tuple | set):
            graph = dict.fromkeys(map(_hashable, graph), 1)
        adjacency = np.nan_to_num(_matrix(graph, names, "seed_graph")) != 0
    if not nx.is_directed_acyclic_graph(nx.DiGraph(adjacency)):
        cycle = [names.present[i] for i, _ in nx.find_cycle(nx.DiGraph(adjacency))]
        raise InputError(f"seed_graph has the cycle {' -> '.join([*cycle, cycle[0]])}. Remove one of its edges.")
    return adjacency


def edge_prior_of(prior: Any, names: Names) -> np.ndarray:
    """From a matrix, a mapping from pairs of names, or a matrix's file. An edge that is not named gets a half."""
    if isinstance(prior, str | os.PathLike):
        prior = read_matrix(local_path(prior))
    matrix = _matrix(prior, names, "edge_prior")
    np.fill_diagonal(matrix, np.nan)
    if (is_bad := (matrix < 0) | (matrix > 1)).any():
        i, j = np.argwhere(is_bad)[0]
        edge = f"{names.present[i]} -> {names.present[j]}"
        raise InputError(f"edge_prior: give {edge} a probability from 0 to 1, not {matrix[i, j]:g}.")
    return np.nan_to_num(matrix, nan=0.5)


def _hashable(pair: Any) -> Any:
    return tuple(pair) if isinstance(pair, list) else pair


def _matrix(given: Any, names: Names, where: str) -> np.ndarray:
    """With a row per cause, and NaN for the edges that are not given."""
    d = len(names.present)
    matrix = np.full((d + 1, d + 1), np.nan)  # the last row and column take the columns that are not in use

    def place(name: Any) -> int:
        return d if (position := names.find(name, where)) is None else position

    if isinstance(given, Mapping):
        for pair, value in given.items():
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise InputError(f"{where}: give each edge as a cause and an effect, not {pair!r}.")
            matrix[place(pair[0]), place(pair[1])] = _numbers(value, (), where)
    elif isinstance(given, pd.DataFrame):
        cells = np.ix_([place(name) for name in given.index], [place(name) for name in given.columns])
        matrix[cells] = _numbers(given, given.shape, where)
    else:
        matrix[:d, :d] = _numbers(given, (d, d), where)
    return matrix[:d, :d]


def _numbers(values: Any, shape: tuple[int, ...], where: str) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} must hold numbers: {error}.") from error
    if array.shape != shape:
        raise InputError(f"{where} must have the shape {list(shape)}, for the columns in use, not {list(array.shape)}.")
    return array
