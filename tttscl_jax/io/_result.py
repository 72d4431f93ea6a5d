"""The labelled answer, and its files."""

import dataclasses
import html
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.io import _graph_text
from tttscl_jax.io._delimited import escape
from tttscl_jax.io._folders import write_files
from tttscl_jax.io._graph_files import edges_csv, matrix_csv
from tttscl_jax.io._model import Fitted, causal_model, model_file, read_model
from tttscl_jax.report._page import page
from tttscl_jax.runtime._errors import InputError

FORMAT_VERSION = 1
_STAGES = ("seed", "best", "ensemble", "network")
_NETWORK_FILES = ("stages/network.csv", "training.jsonl")
_GRAPH_FILES = {"graph.dot": _graph_text.dot, "graph.graphml": _graph_text.graphml, "graph.txt": _graph_text.tetrad}
FILES = (
    *(
        "edge_probabilities.csv",
        "edges.csv",
        "run.json",
        "report.html",
        "model.npz",
        "marginals.json",
        "training.jsonl",
    ),
    *(f"stages/{stage}.csv" for stage in _STAGES),
    *_GRAPH_FILES,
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
    _fitted: Fitted = dataclasses.field(repr=False)
    _marginals: list[dict[str, Any]] = dataclasses.field(repr=False)

    @property
    def categories(self) -> dict[str, list[Any]]:
        """The labels of each categorical variable."""
        return self.run["categories"]

    def model(self) -> None:
        """The DAG's fitted mechanisms as a NumPyro model, with a site per variable, in the table's units.

        Where a variable's labels are text, its site holds a position in `categories`.
        """
        causal_model(self._fitted, self.run["columns"], self.categories)

    def plot(self) -> Any:
        """A matplotlib figure of the DAG and the probabilities."""
        from tttscl_jax.report._figure import figure

        return figure(self.run["columns"], self.edge_probabilities.to_numpy(), adjacency_of(self))

    def save(self, folder: str | os.PathLike) -> None:
        """Writes the files of `tttscl discover`, in place of any earlier result in the folder."""
        names, probabilities = list(self.edge_probabilities), self.edge_probabilities.to_numpy()
        files: dict[str, str | bytes] = {f"stages/{stage}.csv": matrix_csv(m) for stage, m in self.stages.items()}
        files |= {name: write(self.dag) for name, write in _GRAPH_FILES.items()}
        if self.training_curve:
            files["training.jsonl"] = "".join(json.dumps(point) + "\n" for point in self.training_curve)
        files["edge_probabilities.csv"] = matrix_csv(self.edge_probabilities)
        files["edges.csv"] = edges_csv(names, adjacency_of(self), probabilities)
        files["model.npz"] = model_file(self._fitted)
        files["marginals.json"] = json.dumps(self._marginals)
        files["report.html"] = self._report()
        files["run.json"] = json.dumps(self.run, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        write_files(Path(folder), files)
        for stale in set(_NETWORK_FILES) - set(files):
            Path(folder, stale).unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: str | os.PathLike) -> "Result":
        """Reads what `save` or `tttscl discover` wrote."""
        try:
            return cls(**_read(Path(folder)))
        except InputError:
            raise
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{folder} holds no whole result of tttscl discover: {error}.") from error

    def _report(self) -> str:
        probabilities = self.edge_probabilities.to_numpy()
        return page(self.run, probabilities, adjacency_of(self), self._marginals, self.training_curve)

    def _repr_html_(self) -> str:
        source = html.escape(self._report())
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:720px;border:0" srcdoc="{source}"></iframe>'


def adjacency_of(result: Result) -> np.ndarray:
    return nx.to_numpy_array(result.dag, list(result.edge_probabilities), weight=None) > 0


def labelled_dag(names: list[Any], adjacency: np.ndarray, probabilities: np.ndarray) -> nx.DiGraph:
    dag = nx.DiGraph()
    dag.add_nodes_from(names)
    for i, j in np.argwhere(adjacency):
        dag.add_edge(names[i], names[j], probability=float(probabilities[i, j]))
    return dag


def _read(folder: Path) -> dict[str, Any]:
    run = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} has result format {run['format_version']}. Upgrade tttscl_jax to open it.")
    names = [int(name) if name in run["integer_columns"] else name for name in run["columns"]]

    def matrix(name: str) -> pd.DataFrame:
        # Python's own parser gives back every bit.
        return pd.DataFrame(
            pd.read_csv(folder / name, index_col=0, dtype=str).to_numpy(object).astype(float), names, names
        )

    answer, has_network = matrix("edge_probabilities.csv"), run["settings"]["network"]
    edges = pd.read_csv(folder / "edges.csv", dtype=str, keep_default_na=False)
    position, dag = {escape(str(name)): i for i, name in enumerate(names)}, np.zeros(answer.shape, bool)
    dag[[position[name] for name in edges["cause"]], [position[name] for name in edges["effect"]]] = True
    is_trained = has_network and run["settings"]["train_steps"]
    curve = (folder / "training.jsonl").read_text().splitlines() if is_trained else []
    with np.load(folder / "model.npz") as arrays:
        fitted = read_model(dict(arrays))
    return {
        "edge_probabilities": answer,
        "dag": labelled_dag(names, dag, answer.to_numpy()),
        "stages": {stage: matrix(f"stages/{stage}.csv") for stage in _STAGES[: 3 + has_network]},
        "training_curve": [json.loads(line) for line in curve],
        "run": run,
        "_fitted": fitted,
        "_marginals": json.loads((folder / "marginals.json").read_text()),
    }
