"""The labelled answer, and its files."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.io._folders import write_files
from tttscl_jax.io._graph_files import edges_csv, matrix_csv

FORMAT_VERSION = 1
_NETWORK_FILES = ("stages/network.csv", "training.jsonl")
FILES = (
    *("edge_probabilities.csv", "edges.csv", "run.json"),
    *("stages/seed.csv", "stages/best.csv", "stages/ensemble.csv", *_NETWORK_FILES),
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """What `discover` found.

    Attributes:
      edge_probabilities: the answer, with a row per cause and a column per effect.
      dag: one acyclic graph over all the variables. Each edge has a `probability`.
      stages: the same matrix after "seed", "best", "ensemble" and, if it ran, "network".
      training_curve: the loss and the acyclicity term at each step, if a network was trained.
      run: the contents of `run.json`: settings, versions, warnings, timings and diagnostics.
    """

    edge_probabilities: pd.DataFrame
    dag: nx.DiGraph
    stages: dict[str, pd.DataFrame] = dataclasses.field(repr=False)
    training_curve: list[dict[str, float]] = dataclasses.field(repr=False)
    run: dict[str, Any] = dataclasses.field(repr=False)

    def save(self, folder: str | os.PathLike) -> None:
        """Writes the files of `tttscl discover`, in place of any earlier result in the folder."""
        names, probabilities = list(self.edge_probabilities), self.edge_probabilities.to_numpy()
        files = {f"stages/{stage}.csv": matrix_csv(matrix) for stage, matrix in self.stages.items()}
        if self.training_curve:
            files["training.jsonl"] = "".join(json.dumps(point) + "\n" for point in self.training_curve)
        files["edge_probabilities.csv"] = matrix_csv(self.edge_probabilities)
        files["edges.csv"] = edges_csv(names, adjacency_of(self), probabilities)
        files["run.json"] = json.dumps(self.run, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        write_files(Path(folder), files)
        for stale in set(_NETWORK_FILES) - set(files):
            Path(folder, stale).unlink(missing_ok=True)


def adjacency_of(result: Result) -> np.ndarray:
    return nx.to_numpy_array(result.dag, list(result.edge_probabilities), weight=None) > 0


def labelled_dag(names: list[Any], adjacency: np.ndarray, probabilities: np.ndarray) -> nx.DiGraph:
    dag = nx.DiGraph()
    dag.add_nodes_from(names)
    for i, j in np.argwhere(adjacency):
        dag.add_edge(names[i], names[j], probability=float(probabilities[i, j]))
    return dag
