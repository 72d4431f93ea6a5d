"""A user's own DAG, their seed graph, and their prior on each edge, as matrices over a table's variables."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.io import Arrow, Names, Written, over_columns, parse_graph, read_edges, read_matrix, read_text
from tttscl_jax.runtime import InputError, local_path


class GivenDag(NamedTuple):
    edges: np.ndarray  # [d, d]
    reach: np.ndarray  # [k, d]: the columns that each of its hidden causes acts on


def dag_of(graph: Any, names: Names) -> GivenDag:
    """From a file, its text, a list of pairs of names, a `networkx.DiGraph` or a matrix.

    A column that is not in use is latent, so that the paths through it still count.
    """
    if isinstance(graph, str) and any(sign in graph for sign in ("\n", "->", "<-")):
        written = parse_graph(graph, "dag", names)
    elif isinstance(graph, str | os.PathLike):
        written = parse_graph(read_text(local_path(graph)), local_path(graph), names)
    elif isinstance(graph, nx.Graph):
        latents = {node for node, own in graph.nodes(data=True) if own.get("role") or own.get("observed") == "no"}
        kind = "->" if graph.is_directed() else "--"
        arrows = [Arrow("dag", cause, kind, effect) for cause, effect in graph.edges()]
        written = Written(arrows, frozenset(latents | set(getattr(graph, "latents", ()))))
    elif isinstance(graph, np.ndarray | pd.DataFrame):
        pairs = np.argwhere(np.nan_to_num(_matrix(graph, names, "dag")))
        written = Written([Arrow("dag", names.present[i], "->", names.present[j]) for i, j in pairs])
    else:
        edges = list(graph) if isinstance(graph, Iterable) else [graph]
        if bad := [edge for edge in edges if not isinstance(edge, list | tuple) or len(edge) != 2]:
            raise InputError(f"dag: give each edge as a cause and an effect, not {bad[0]!r}.")
        written = Written([Arrow("dag", cause, "->", effect) for cause, effect in edges])
    dag = GivenDag(*over_columns(written, names, absent_are_latent=True))
    _require_acyclic(dag.edges, names, "dag")
    return dag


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
    _require_acyclic(adjacency, names, "seed_graph")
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


def _require_acyclic(adjacency: np.ndarray, names: Names, where: str) -> None:
    if not nx.is_directed_acyclic_graph(nx.DiGraph(adjacency)):
        cycle = [names.present[i] for i, _ in nx.find_cycle(nx.DiGraph(adjacency))]
        raise InputError(f"{where} has the cycle {' -> '.join([*cycle, cycle[0]])}. Remove one of its edges.")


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
