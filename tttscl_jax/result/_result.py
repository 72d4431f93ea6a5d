"""The labelled answer, and its files."""

import contextlib
import dataclasses
import functools
import html
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.effects import Sample
from tttscl_jax.graphs import Draws, ancestry, by_variable, equivalence_class
from tttscl_jax.io import (
    POSTERIOR_FILE,
    ROWS_FILE,
    TABLE_FILE,
    array_file,
    dot_text,
    graphml_text,
    matrix_csv,
    nested_file,
    require_kind,
    tetrad_text,
    write_files,
)
from tttscl_jax.learner import TrainedNetwork, TrainingSet
from tttscl_jax.report import Diagram, Drawing, figure, page, svg
from tttscl_jax.result import _handovers
from tttscl_jax.result._diagram import diagram_of
from tttscl_jax.result._effect import Effect
from tttscl_jax.result._labelled import copies_of, dag_csv, window_csv, window_matrix
from tttscl_jax.result._model import Fitted, causal_model
from tttscl_jax.result._model_file import model_file
from tttscl_jax.result._origin import Origin
from tttscl_jax.result._privacy import synthetic_only, without_cells
from tttscl_jax.result._questions import Questions
from tttscl_jax.result._saved_result import TRAINING_SET, read_result
from tttscl_jax.result._stored_draws import StoredDraws, posterior_file, rows_file
from tttscl_jax.runtime import InputError, local_path, logger


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """What `discover` found.

    Attributes:
      edge_probabilities: the answer, with a row per cause and a column per effect. With lags, it is the
        probability of an effect at some lag, and the diagonal is that of a variable's own past.
      dag: one acyclic graph over all the variables. Each edge has a `probability`, a `sign` and a `strength`.
        With lags, it also has a node such as "x[t-2]"
        for each variable's past, and each node has its `variable` and `lag`.
      hidden_probabilities: that two variables share a hidden cause. None if none were sought.
      lag_probabilities: with lags, the matrix of probabilities at each, from 0.
      stages: the same matrix after "seed", "best", "ensemble" and, if it ran, "network".
      training_curve: the loss and the acyclicity term at each step, if a network was trained.
      run: the contents of `run.json`: settings, versions, warnings, timings and diagnostics.
      training_set: with `keep_training_set`, the K graphs and a synthetic data set from each.
      edge_stability: with `bootstrap`, the share of resamples whose DAG has each edge.
    """

    edge_probabilities: pd.DataFrame
    dag: nx.DiGraph
    stages: dict[str, pd.DataFrame] = dataclasses.field(repr=False)
    training_curve: list[dict[str, float]] = dataclasses.field(repr=False)
    run: dict[str, Any] = dataclasses.field(repr=False)
    _fitted: Fitted = dataclasses.field(repr=False)
    _marginals: list[dict[str, Any]] = dataclasses.field(repr=False)
    _stored: StoredDraws = dataclasses.field(repr=False)
    _sample: Sample | None = dataclasses.field(repr=False)
    _origin: Origin | None = dataclasses.field(repr=False)  # None before format 4
    _folder_with_rows: Path | None = dataclasses.field(default=None, repr=False)  # that this was loaded from
    _lone_labels: dict[str, list[int]] = dataclasses.field(default_factory=dict, repr=False)
    training_set: TrainingSet | None = dataclasses.field(default=None, repr=False)
    edge_stability: pd.DataFrame | None = dataclasses.field(default=None, repr=False)
    hidden_probabilities: pd.DataFrame | None = dataclasses.field(default=None, repr=False)
    lag_probabilities: dict[int, pd.DataFrame] | None = dataclasses.field(default=None, repr=False)
    _network: TrainedNetwork | None = dataclasses.field(default=None, repr=False)

    @property
    def network_parameters(self) -> dict | None:
        """The trained network's, as a nested dict of arrays. None if there is no network."""
        return None if self._network is None else self._network.parameters

    @functools.cached_property
    def network(self) -> Any:
        """The trained Flax module. None if there is none, or if it was the user's own and this was loaded."""
        if self._network is None or self._network.blueprint is None:
            return None
        return self._network.blueprint.build(jax.tree.map(jax.numpy.asarray, self._network.parameters))

    @property
    def categories(self) -> dict[str, list[Any]]:
        """The labels of each categorical variable, and of each short scale."""
        return self.run["categories"]

    @property
    def graphs(self) -> np.ndarray:
        """Posterior draws, `[draws, d, d]` over the nodes of `dag`, with a row per cause. Each is acyclic."""
        return self._draws.edges[:, : len(self.dag), : len(self.dag)].copy()

    @functools.cached_property
    def ancestor_probabilities(self) -> pd.DataFrame:
        """That the row acts on the column by some path: with lags, over any number of steps."""
        joined = by_variable(self._draws.edges, self._stored.limits.paths.variables)
        shares = sum(ancestry(graph).astype(np.int32) for graph in joined) / len(joined)
        return pd.DataFrame(shares, self.edge_probabilities.index, self.edge_probabilities.columns)

    @functools.cached_property
    def equivalence_class(self) -> nx.DiGraph:
        """The DAG's CPDAG. A link that independences and knowledge alone cannot direct is there in both directions."""
        dag = nx.to_numpy_array(self.dag, weight=None) > 0
        cpdag = equivalence_class(dag, self._stored.is_imposed[: len(dag), : len(dag)])
        return nx.from_numpy_array(cpdag, create_using=nx.DiGraph, edge_attr=None, nodelist=list(self.dag))

    def effect(
        self,
        cause: Any,
        effect: Any,
        values: Sequence[Any] | None = None,
        *,
        label: Any = None,
        direct: bool = False,
        steps: int | None = None,
        where: Mapping[Any, Any] | None = None,
    ) -> Effect:
        """What moving the cause does to the effect's mean, estimated on every row, over the graphs that may be.

        Args:
          cause: the variable to move.
          effect: the variable to follow.
          values: the cause before and after, in the table's units or as labels. By default, its quartiles.
          label: follow the probability of this label of the effect. Of two categories, it is the second by default.
          direct: whether to hold every other variable as it is.
          steps: with lags, how many to follow the effect for, after the cause is moved for one.
          where: the rows to ask about. For each of some columns, a value, a list of values, or a range as
            `(low, high)`, with None for an open end. On the cause, it gives the effect on the treated.

        Raises:
          InputError: for an unknown name or label, or if the table of a loaded result has moved or changed.
        """
        return self._questions.effect(cause, effect, values, label, bool(direct), steps, where)

    def dose_response(
        self,
        cause: Any,
        effect: Any,
        values: Sequence[Any] | None = None,
        *,
        label: Any = None,
        level: float = 0.9,
        lag: int = 0,
        where: Mapping[Any, Any] | None = None,
    ) -> pd.DataFrame:
        """The effect's `mean`, with an interval from `low` to `high`, if the cause were set to each value in every row.

        By default the values are the cause's labels, or nine of its quantiles. With lags, it looks `lag` steps later.
        """
        return self._questions.dose_response(cause, effect, values, label, level, lag, where)

    def to_dowhy(self) -> nx.DiGraph:
        """The `graph` for `dowhy.CausalModel`. Each likely hidden cause is a node that the data lacks."""
        return _handovers.dowhy_graph(self._whole_dag)

    def to_pgmpy(self) -> Any:
        """A `pgmpy.base.DAG`, with the likely hidden causes as its latents. It needs pgmpy."""
        return _handovers.pgmpy_graph(self._whole_dag)

    def to_dagitty(self) -> str:
        """The DAG in dagitty's syntax, with the likely hidden causes as latent nodes."""
        return _handovers.dagitty(self._whole_dag)

    def model(self) -> None:
        """The DAG's fitted mechanisms as a NumPyro model, with a site per variable, in the table's units.

        Where a variable's labels are text, its site holds a position in `categories`. Each likely hidden cause
        has a site too, as do a series' past and calendar: `run["added_columns"]` lists them.
        """
        names = list(self.run["columns"])
        categories = dict(self.categories)
        for column in self.run.get("added_columns", ()):
            names.append(column["name"])
            if column["role"] == "lag" and names[column["source"]] in categories:
                categories[column["name"]] = categories[names[column["source"]]]
        causal_model(self._fitted, names, categories)

    def plot(self, *, heat_map: bool = True) -> Any:
        """A matplotlib figure of the picture in `graph.svg`, with a heat map of the edge probabilities beside it."""
        return figure(Drawing(self._diagram()).picture(), self.edge_probabilities if heat_map else None)

    def save(self, folder: str | os.PathLike, *, rows: bool | None = None) -> None:
        """Writes the files of `tttscl discover`, in place of any earlier result in the folder.

        Args:
          folder: where to. A file there that is not ours is never replaced.
          rows: whether to include up to 4,096 of the table's rows, and the cells that the checks name. By default
            they are left out, unless this result was loaded from that very folder with its rows.
        """
        folder = local_path(folder)
        require_kind(folder, "result", "checkpoint")
        rows = folder.resolve() == self._folder_with_rows if rows is None else rows
        run, marginals = (self.run, self._marginals) if rows else self._shareable()
        names = list(self.edge_probabilities)
        files: dict[str, str | bytes] = {f"stages/{stage}.csv": matrix_csv(m) for stage, m in self.stages.items()}
        with_hidden = _handovers.with_added_columns(self.dag, self.run, ["hidden"])
        files["graph.dot"] = dot_text(with_hidden)
        files["graph.graphml"] = graphml_text(with_hidden)
        files["graph.txt"] = tetrad_text(self.dag, self._shared())
        if self.training_curve:
            files["training.jsonl"] = "".join(json.dumps(point) + "\n" for point in self.training_curve)
        if self._network:
            files["network.npz"] = nested_file(self._network.parameters)
        if self.training_set:
            is_copied = [node not in names or str(node) in self.run.get("contexts", ()) for node in self.dag]
            training_set = self.training_set if rows else synthetic_only(self.training_set, np.array(is_copied))
            arrays = {name: getattr(training_set, name) for name in TRAINING_SET}
            files["training_set.npz"] = array_file(np.savez_compressed, **arrays)
        if self.edge_stability is not None:
            files["edge_stability.csv"] = matrix_csv(self.edge_stability)
        files["edge_probabilities.csv"] = matrix_csv(self.edge_probabilities)
        columns = ["lag"] * bool(self.lag_probabilities) + ["probability"]
        if self._stored.influence:
            columns += ["sign", "strength"]
            files[POSTERIOR_FILE] = posterior_file(self._stored)
        if rows and (self._sample or self._origin):
            files[ROWS_FILE] = rows_file(self._rows())
        if self._origin:
            files |= self._origin.files(folder, has_rows=rows)
        files["edges.csv"] = dag_csv(self.dag, columns)
        files["graph.dagitty"] = self.to_dagitty()
        if self.hidden_probabilities is not None:
            files["hidden_probabilities.csv"] = matrix_csv(self.hidden_probabilities)
        if self.lag_probabilities:
            copies = copies_of(self.run)
            files["lag_probabilities.csv"] = window_csv(names, window_matrix(self.lag_probabilities, copies), copies)
        files["model.npz"] = model_file(self._fitted)
        files["marginals.json"] = json.dumps(marginals)
        files |= self._pictures(run, marginals)
        files["run.json"] = json.dumps(run, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        write_files(folder, files, replacing="result")

    @classmethod
    def load(cls, folder: str | os.PathLike, *, data: Any = None) -> "Result":
        """Reads what `save` or `tttscl discover` wrote.

        Args:
          folder: of the result.
          data: the table that it came from, or its file, for effects. Without it, they use any saved rows, or read
            the run's own file again when they are first asked for.
        """
        try:
            fields = read_result(local_path(folder))
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{folder} holds no whole result of tttscl discover: {error}.") from error
        if data is not None:
            if fields["_origin"] is None:
                raise InputError(f"{folder} has no {TABLE_FILE}, so it cannot take its table again. Leave out data.")
            fields["_sample"] = fields["_origin"].sample(fields["run"], data)
        return cls(**fields)

    def _rows(self) -> Sample:
        if self._sample:
            return self._sample
        if self._origin is None:
            raise InputError(
                f"An effect needs the table's rows, and this result has no {ROWS_FILE} or {TABLE_FILE}. "
                "Run discover again."
            )
        return self._origin.sample(self.run)

    def _shareable(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        return without_cells(self.run, self._marginals, self._lone_labels)

    def _shared(self) -> list[tuple[Any, Any]]:
        """The pairs that probably have a hidden cause."""
        hidden = self.hidden_probabilities
        if hidden is None:
            return []
        return [(hidden.index[i], hidden.columns[j]) for i, j in np.argwhere(np.triu(hidden > 0.5))]

    def _window(self) -> np.ndarray:
        """The probabilities over the DAG's nodes."""
        return window_matrix(self.lag_probabilities or {0: self.edge_probabilities}, copies_of(self.run))

    def _hidden(self) -> np.ndarray | None:
        return None if self.hidden_probabilities is None else self.hidden_probabilities.to_numpy()

    @property
    def _whole_dag(self) -> nx.DiGraph:
        return _handovers.with_added_columns(self.dag, self.run)

    @functools.cached_property
    def _draws(self) -> Draws:
        return self._stored.migrated(self.run, self._window(), self._hidden())

    @functools.cached_property
    def _questions(self) -> Questions:
        sample = self._rows()
        if len(sample.data.x) < self.run["rows"] and self._origin:
            with contextlib.suppress(InputError):  # the saved rows then serve, and each answer says so
                sample = self._origin.sample(self.run)
        stored = self._stored._replace(draws=self._draws)
        return Questions(self.run, list(self.edge_probabilities), self._whole_dag, sample, stored)

    def __getstate__(self) -> dict[str, Any]:
        """Without the fits behind `effect`, which are tied to this machine's devices."""
        return {name: value for name, value in vars(self).items() if name != "_questions"}

    def _diagram(self) -> Diagram:
        return diagram_of(self.run, self.dag, self._window(), self._stored)

    def _pictures(self, run: dict[str, Any], marginals: list[dict[str, Any]]) -> dict[str, str]:
        diagram = self._diagram()
        try:
            drawing = Drawing(diagram)
        except ImportError as error:  # a long run must not be lost for want of a picture
            logger.warning(
                "The graph was not drawn, since pygraphviz did not load (%s). Install what it lacks, "
                "then load and save again.",
                error,
            )
            drawing = None
        report = page(run, diagram, drawing, self._hidden(), marginals, self.training_curve)
        return {"report.html": report} | ({"graph.svg": svg(drawing.picture())} if drawing else {})

    def _repr_html_(self) -> str:
        source = html.escape(self._pictures(*self._shareable())["report.html"])
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{source}"></iframe>'


def adjacency_of(result: Result) -> np.ndarray:
    """Over the table's own columns. With lags, it has the effects of one on another at any lag, and may have cycles."""
    places = {name: j for j, name in enumerate(result.edge_probabilities)}
    adjacency = np.zeros((len(places), len(places)), bool)
    for cause, effect in result.dag.edges:
        adjacency[places[result.dag.nodes[cause].get("variable", cause)], places[effect]] = True
    return adjacency & ~np.eye(len(places), dtype=bool)
