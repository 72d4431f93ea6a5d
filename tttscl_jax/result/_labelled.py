"""Graphs under the user's names. A series' graph is its window: each variable now, and at each lag."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.io import csv_text, escape
from tttscl_jax.runtime import pad_to
from tttscl_jax.scoring import SIGNS, Influence
from tttscl_jax.tables import lag_name

Copies = Sequence[tuple[int, int]]  # the variable and the lag of each node after the variables themselves


def copies_of(run: dict[str, Any]) -> Copies:
    return [(column["source"], column["lag"]) for column in run.get("added_columns", ()) if column["role"] == "lag"]


def window_names(names: list[Any], copies: Copies) -> list[Any]:
    return names + [lag_name(names[j], lag) for j, lag in copies]


def window_matrix(by_lag: dict[int, pd.DataFrame], copies: Copies) -> np.ndarray:
    rows = np.concatenate([by_lag[0], *(by_lag[lag].to_numpy()[j, None] for j, lag in copies)])
    return pad_to(rows, len(rows))


def labelled_dag(
    names: list[Any],
    adjacency: np.ndarray,
    probabilities: np.ndarray,
    copies: Copies = (),
    influence: Influence | None = None,
) -> nx.DiGraph:
    nodes = window_names(names, copies)
    dag = nx.DiGraph()
    dag.add_nodes_from(nodes)
    for k, (i, j) in enumerate(np.argwhere(adjacency)):
        dag.add_edge(nodes[i], nodes[j], probability=float(probabilities[i, j]))
        if influence:
            dag.add_edge(nodes[i], nodes[j], sign=SIGNS[influence.signs[k]], strength=float(influence.strengths[k]))
    if copies:
        for node, (j, lag) in zip(nodes, [*((j, 0) for j in range(len(names))), *copies], strict=True):
            dag.add_node(node, variable=names[j], lag=lag)
        nx.set_edge_attributes(dag, {edge: dag.nodes[edge[0]]["lag"] for edge in dag.edges}, "lag")
    return dag


def dag_csv(dag: nx.DiGraph, columns: list[str]) -> str:
    """An edge per line, the likeliest first, with those of its attributes."""
    rows = [
        {"cause": escape(str(dag.nodes[cause].get("variable", cause))), "effect": escape(str(effect)), **edge}
        for cause, effect, edge in dag.edges(data=True)
    ]
    edges = pd.DataFrame(rows, columns=["cause", "effect", *columns])
    return csv_text(edges.sort_values("probability", ascending=False, kind="stable"), list(dag), index=False)


def window_csv(names: list[Any], probabilities: np.ndarray, copies: Copies) -> str:
    """A row for each node of the window, and a column for each variable."""
    labels = [escape(str(name)) for name in window_names(names, copies)]
    return csv_text(pd.DataFrame(probabilities[:, : len(names)], labels, labels[: len(names)]), labels)
