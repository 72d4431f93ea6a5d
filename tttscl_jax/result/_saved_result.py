"""Reads a result's folder, in any format up to today's."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tttscl_jax.io import (
    POSTERIOR_FILE,
    ROWS_FILE,
    TABLE_FILE,
    Names,
    contents_of,
    read_delimited,
    read_edges,
    read_matrix,
    read_nested,
    unescape,
)
from tttscl_jax.learner import TrainedNetwork, TrainingSet
from tttscl_jax.models import AVICI, BroadAVICI, Recipe, widening_of
from tttscl_jax.result._labelled import Copies, copies_of, labelled_dag, window_matrix, window_names
from tttscl_jax.result._model import Fitted
from tttscl_jax.result._model_file import read_model
from tttscl_jax.result._origin import Origin
from tttscl_jax.result._stored_draws import StoredDraws, read_posterior, read_rows
from tttscl_jax.runtime import InputError

# Format 2 added ordered variables, many categories, hidden causes, lags and the checks; 3, the posterior and the rows;
# 4, strays in the model, and the way back to the table. In 5, the draws are those of the answer itself.
RESULT_FORMAT = 5
STAGES = ("seed", "best", "ensemble", "network")
TRAINING_SET = ("graphs", "weights", "tables", "is_set")


def read_result(folder: Path) -> dict[str, Any]:
    run = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    if run["format_version"] > RESULT_FORMAT:
        raise InputError(f"{folder} has result format {run['format_version']}. Upgrade tttscl_jax to open it.")
    names = [int(name) if name in run["integer_columns"] else name for name in run["columns"]]

    answer = _read_matrix(folder / "edge_probabilities.csv", names)
    with np.load(folder / "model.npz") as arrays:
        fitted = read_model(dict(arrays))
    has_network = run["settings"]["network"]
    is_trained = has_network and run["settings"]["train_steps"]
    curve = (folder / "training.jsonl").read_text().splitlines() if is_trained else []
    copies = copies_of(run)
    by_lag = _read_lags(folder / "lag_probabilities.csv", names, copies) if copies else {0: answer}
    dag = _read_dag(folder / "edges.csv", names, copies, fitted)
    has_hidden = run.get("hidden_causes") is not None
    has_posterior = run["format_version"] >= 3
    stored = read_posterior(folder / POSTERIOR_FILE, run) if has_posterior else StoredDraws.lacking(len(dag), run)
    has_origin = run["format_version"] >= 4 and (folder / TABLE_FILE).exists()
    has_rows = ROWS_FILE in contents_of(folder).get("result", ()) and (folder / ROWS_FILE).exists()
    return {
        "edge_probabilities": answer,
        "dag": labelled_dag(names, dag, window_matrix(by_lag, copies), copies, stored.influence),
        "hidden_probabilities": _read_matrix(folder / "hidden_probabilities.csv", names) if has_hidden else None,
        "lag_probabilities": by_lag if copies else None,
        "stages": {stage: _read_matrix(folder / f"stages/{stage}.csv", names) for stage in STAGES[: 3 + has_network]},
        "training_curve": [json.loads(line) for line in curve],
        "run": run,
        "training_set": _read_training_set(folder / "training_set.npz") if run.get("training_set") else None,
        "edge_stability": _read_matrix(folder / "edge_stability.csv", names)
        if run["settings"].get("bootstrap")
        else None,
        "_fitted": fitted,
        "_stored": stored,
        "_sample": read_rows(folder / ROWS_FILE, run) if has_rows else None,
        "_origin": Origin.read(folder) if has_origin else None,
        "_folder_with_rows": folder.resolve() if has_rows else None,
        "_marginals": json.loads((folder / "marginals.json").read_text()),
        "_network": _read_network(folder / "network.npz", run["network"]) if run.get("network") else None,
    }


def _as_written(path: Path) -> pd.DataFrame:
    """Every cell as text, so that odd names stay whole and Python's own parser gives back every bit of a number."""
    cells = pd.read_csv(path, header=None, dtype=object, keep_default_na=False, on_bad_lines="skip").to_numpy()
    return pd.DataFrame(np.frompyfunc(unescape, 1, 1)(cells), dtype=object)


def _read_matrix(path: Path, names: list[Any]) -> pd.DataFrame:
    """By its labels, since a spreadsheet may have sorted the rows or the columns, or saved them in its own way."""
    cells = _as_written(path)
    labels = [str(name) for name in names]
    matrix = pd.DataFrame(cells.to_numpy(object)[1:, 1:], cells.iloc[1:, 0], cells.iloc[0, 1:])
    if not sorted(matrix.index) == sorted(matrix.columns) == sorted(labels):
        matrix = read_matrix(path)
        places = Names(names).find_all(matrix.columns, str(path))
        if sorted(places) != list(range(len(names))):
            raise InputError(f"{path} must have a row and a column for each of the {len(names)} variables.")
        labels = list(matrix.columns[np.argsort(places)])
    values = matrix.loc[labels, labels].to_numpy(object).astype(float)
    return pd.DataFrame(values, names, names)


def _read_lags(path: Path, names: list[Any], copies: Copies) -> dict[int, pd.DataFrame]:
    nodes = [str(node) for node in window_names(names, copies)]
    cells = _as_written(path)
    matrix = pd.DataFrame(cells.to_numpy(object)[1:, 1:], cells.iloc[1:, 0], cells.iloc[0, 1:])
    if sorted(matrix.index) != sorted(nodes):  # a spreadsheet saved it in its own way
        cells = read_delimited(path, as_text=True)
        matrix = cells.set_index(cells.iloc[:, 0].map(unescape)).iloc[:, 1:].replace(",", ".", regex=True)
    rows = matrix.loc[nodes, nodes[: len(names)]].to_numpy(object).astype(float)
    by_lag = np.zeros((1 + copies[-1][1], len(names), len(names)))
    by_lag[0] = rows[: len(names)]
    for (j, lag), row in zip(copies, rows[len(names) :], strict=True):
        by_lag[lag, j] = row
    return {lag: pd.DataFrame(p, names, names) for lag, p in enumerate(by_lag)}


def _read_dag(path: Path, names: list[Any], copies: Copies, fitted: Fitted) -> np.ndarray:
    """The model holds the same graph, which shows up a list that was cut short."""
    parents, used = fitted.sim.mechanisms.parents, fitted.sim.mechanisms.used
    dag = np.zeros((len(used), len(used)), bool)
    dag[parents[used], np.nonzero(used)[0]] = True
    d = len(names)
    variables = [*range(d), *(j for j, _ in copies)]
    dag = dag[: len(variables), : len(variables)]
    at_any_lag = np.eye(d, dtype=bool)[variables].T @ dag[:, :d]
    listed = {tuple(row[:2]) for row in _as_written(path).to_numpy()[1:]}
    is_as_written = listed == {(str(names[i]), str(names[j])) for i, j in np.argwhere(at_any_lag)}
    if not is_as_written and (read_edges(path, names) != at_any_lag & ~np.eye(d, dtype=bool)).any():
        raise InputError(f"{path} does not list the {dag.sum()} edges of the saved model. It was cut short or edited.")
    return dag


def _read_training_set(path: Path) -> TrainingSet:
    with np.load(path) as arrays:
        return TrainingSet(**{name: arrays[name] for name in TRAINING_SET})


def _read_network(path: Path, description: dict[str, Any]) -> TrainedNetwork:
    if description.get("is_broad"):
        parameters = read_nested(path)
        recipe = Recipe(BroadAVICI, (description["size"], None, widening_of(parameters)))
        return TrainedNetwork(parameters, recipe, description)
    sizes = (description[name] for name in ("size", "pair_features", "levels"))
    arguments = (*sizes, None, description.get("has_own_norms", False))
    return TrainedNetwork(read_nested(path), Recipe(AVICI, arguments) if description["size"] else None, description)
