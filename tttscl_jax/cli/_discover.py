"""`tttscl discover`."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags

from tttscl_jax.api import Result, discover, read_table
from tttscl_jax.cli._evaluate import format_metrics
from tttscl_jax.cli._flags import define_settings, given_settings, optional_path, required_path
from tttscl_jax.cli._launch import Launch, launched
from tttscl_jax.graphs._metrics import metrics
from tttscl_jax.io._delimited import Layout
from tttscl_jax.io._example import example
from tttscl_jax.io._folders import check_writable
from tttscl_jax.io._graph_files import read_edges
from tttscl_jax.io._result import FILES, adjacency_of
from tttscl_jax.io._tables import Table, as_table
from tttscl_jax.methods._settings import PRESETS, Settings
from tttscl_jax.runtime._errors import InputError

_SHOWN = 12  # names or edges, in the summary
_INPUTS = {
    "data": "The table: delimited text, Excel, Parquet or .npy.",
    "truth": "A known graph to grade the result by: a cause,effect list, or Tetrad's text.",
    "knowledge": "Tetrad's knowledge file: tiers, forbidden edges and required ones.",
    "interventions": "A table whose column `target` names what was set in each row of the data.",
}
_CHOICES = {
    "columns": "Use only these columns.",
    "drop": "Leave out these columns.",
    "categorical": "Read these columns as categories.",
    "continuous": "Read these columns as numbers.",
}


def define_flags(values: flags.FlagValues) -> None:
    for name, description in _INPUTS.items():
        flags.DEFINE_string(name, None, description, flag_values=values)
    for name, description in _CHOICES.items():
        flags.DEFINE_list(name, None, description, flag_values=values)
    flags.DEFINE_bool("example", False, "Use the built-in table, whose graph is known.", flag_values=values)
    flags.DEFINE_string("out", None, "The folder for the results.", flag_values=values)
    flags.DEFINE_string("checkpoint_dir", None, "Save progress here, and resume from it.", flag_values=values)
    flags.DEFINE_enum("preset", "default", PRESETS, "The settings that other flags then change.", flag_values=values)
    flags.DEFINE_bool("progress", True, "Show a progress bar per stage.", flag_values=values)
    for settings in (Layout, Settings, Launch):
        define_settings(settings, values)


def run(values: flags.FlagValues) -> None:
    out, inputs = required_path(values, "out"), {name: optional_path(values, name) for name in _INPUTS}
    if values.example == (inputs["data"] is not None):
        raise InputError("Give either --data=FILE or --example.")
    check_writable(out, FILES, filter(None, inputs.values()))
    table, truth = _load(values, inputs["data"], inputs["truth"])
    with launched(Launch(**given_settings(Launch, values))):
        result = discover(
            table,
            preset=values.preset,
            knowledge=inputs["knowledge"],
            interventions=inputs["interventions"],
            checkpoint_dir=optional_path(values, "checkpoint_dir"),
            progress=values.progress,
            **given_settings(Settings, values),
        )
    if jax.process_index() == 0:
        if truth is not None:
            result.run["metrics"] = metrics(result.edge_probabilities.to_numpy(), adjacency_of(result), truth)
        result.save(out)
        print(*_what_was_read(result.run), *_what_was_found(result, out), sep="\n")


def _load(values: flags.FlagValues, data: Path | None, truth_file: Path | None) -> tuple[Table, np.ndarray | None]:
    frame, known = example() if data is None else (read_table(data, **given_settings(Layout, values)), None)
    choices: dict[str, Any] = {name: values[name].value for name in _CHOICES if values[name].present}
    table = as_table(frame, **choices)
    if truth_file:
        return table, read_edges(truth_file, table.lookup)
    kept = [list(frame).index(name) for name in table.names]
    return table, None if known is None else known[np.ix_(kept, kept)]


def _what_was_read(run: dict) -> list[str]:
    def listed(names: list[str]) -> str:
        return ", ".join(names[:_SHOWN]) + f" and {len(names) - _SHOWN} more" * (len(names) > _SHOWN)

    details = {
        "Categorical": listed([f"{name} ({len(labels)})" for name, labels in run["categories"].items()]),
        "Set aside": listed([name or "the unnamed first column" for name in run["set_aside"]]),
        **{
            key.replace("_", " ").capitalize(): run[key]
            for key in ("missing_cells", "intervened_rows", "forbidden_edges", "required_edges")
        },
    }
    first = f"Read {run['rows']:,} rows of {len(run['columns'])} variables: {listed(run['columns'])}."
    return [first, *(f"  {label}: {value}" for label, value in details.items() if value)]


def _what_was_found(result: Result, out: Path) -> list[str]:
    run, edges = result.run, sorted(result.dag.edges(data="probability"), key=lambda edge: -edge[2])
    compiling, running = (sum(stage[part] for stage in run["seconds"].values()) for part in ("compile", "run"))
    lines = [f"Found {len(edges)} edges."] + [f"  {p:.2f}  {cause} -> {effect}" for cause, effect, p in edges[:_SHOWN]]
    if len(edges) > _SHOWN:
        lines.append(f"  and {len(edges) - _SHOWN} more")
    if "metrics" in run:
        lines.append(f"Against the true graph: {format_metrics(run['metrics'])}")
    return [
        *lines,
        f"Took {compiling + running:.0f} s, of which {compiling:.0f} s compiling. Open {out / 'report.html'}.",
    ]
