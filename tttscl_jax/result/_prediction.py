"""What a pre-trained network says, and its files."""

import dataclasses
import json
import os

import numpy as np
import pandas as pd

from tttscl_jax.io import array_file, csv_text, escape, matrix_csv, require_kind, write_files
from tttscl_jax.runtime import local_path

FORMAT_VERSION = 1
PREDICTION_FILES = (
    "weights.csv",
    "weights.npy",
    "edge_probabilities.csv",
    "edge_probabilities.npy",
    "edges.csv",
    "run.json",
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Prediction:
    """Matrices have a row per cause: a labelled DataFrame for one table, `[domains, d, d]` for many.

    Attributes:
      weights: ADAG's raw output, in the data's units. None from AVICI.
      edge_probabilities: AVICI's output. None from ADAG.
      edges: an acyclic graph per table: `cause`, `effect`, `weight` or `probability` and, for many, `domain`.
      columns: the variables, in the data's order.
      warnings: about the data, and how it differs from the training domains.
      unusual_domains: the domains that are unlike those.
    """

    weights: pd.DataFrame | np.ndarray | None = None
    edge_probabilities: pd.DataFrame | np.ndarray | None = None
    edges: pd.DataFrame
    columns: list[str]
    warnings: list[str]
    unusual_domains: list[int]

    def save(self, folder: str | os.PathLike) -> None:
        """Writes the files of `tttscl predict`, in place of any earlier prediction in the folder."""
        folder = local_path(folder)
        require_kind(folder, "prediction")
        stem = "edge_probabilities" if self.weights is None else "weights"
        matrix, edges = getattr(self, stem), self.edges.copy()
        edges[["cause", "effect"]] = edges[["cause", "effect"]].map(escape)
        run = {
            "format_version": FORMAT_VERSION,
            "columns": self.columns,
            "warnings": self.warnings,
            "unusual_domains": self.unusual_domains,
        }
        files: dict[str, str | bytes] = {"edges.csv": csv_text(edges, self.columns, index=False)}
        if isinstance(matrix, pd.DataFrame):
            files[f"{stem}.csv"] = matrix_csv(matrix)
        else:
            files[f"{stem}.npy"] = array_file(np.save, matrix)
        files["run.json"] = json.dumps(run, indent=2, ensure_ascii=False) + "\n"
        write_files(folder, files, replacing="prediction")


def edge_table(names: list[str], values: np.ndarray, dags: np.ndarray, quantity: str) -> pd.DataFrame:
    (domain, cause, effect), labels = np.nonzero(dags), np.array(names, object)
    return pd.DataFrame({"domain": domain, "cause": labels[cause], "effect": labels[effect], quantity: values[dags]})
