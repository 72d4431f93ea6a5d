"""`tttscl discover`."""

from pathlib import Path

import jax
import numpy as np
from absl import flags

from tttscl_jax.api import Result, discover
from tttscl_jax.cli._evaluate import format_metrics
from tttscl_jax.cli._flags import define_settings, given_settings, optional_path, required_path
from tttscl_jax.cli._launch import Launch, launched
from tttscl_jax.graphs._metrics import metrics
from tttscl_jax.io._example import example
from tttscl_jax.io._folders import check_writable
from tttscl_jax.io._graph_files import read_edges
from tttscl_jax.io._result import FILES, adjacency_of
from tttscl_jax.io._tables import Table, as_table, read_table
from tttscl_jax.methods._settings import PRESETS, Settings
from tttscl_jax.runtime._errors import InputError

_EDGES_SHOWN = 12


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("data", None, "A CSV file with a row of names, then numbers.", flag_values=values)
    flags.DEFINE_enum("decimal", None, [".", ","], "The decimal mark, if the file leaves doubt.", flag_values=values)
    flags.DEFINE_bool("example", False, "Use the built-in table, whose graph is known.", flag_values=values)
    flags.DEFINE_string("out", None, "The folder for the results.", flag_values=values)
    flags.DEFINE_string("truth", None, "A known graph (cause,effect) to grade the result by.", flag_values=values)
    flags.DEFINE_string("checkpoint_dir", None, "Save progress here, and resume from it.", flag_values=values)
    flags.DEFINE_enum("preset", "default", PRESETS, "The settings that other flags then change.", flag_values=values)
    flags.DEFINE_bool("progress", True, "Show a progress bar per stage.", flag_values=values)
    define_settings(Settings, values)
    define_settings(Launch, values)


def run(values: flags.FlagValues) -> None:
    out, data, truth_file = required_path(values, "out"), optional_path(values, "data"), optional_path(values, "truth")
    if values.example == (data is not None):
        raise InputError("Give either --data=FILE or --example.")
    check_writable(out, FILES, filter(None, (data, truth_file)))
    table, truth = _load(data, values.decimal, truth_file)
    with launched(Launch(**given_settings(Launch, values))):
        result = discover(
            table,
            preset=values.preset,
            checkpoint_dir=optional_path(values, "checkpoint_dir"),
            progress=values.progress,
            **given_settings(Settings, values),
        )
    if jax.process_index() == 0:
        if truth is not None:
            result.run["metrics"] = metrics(result.edge_probabilities.to_numpy(), adjacency_of(result), truth)
        result.save(out)
        print(_summary(result, out))


def _load(data: Path | None, decimal: str | None, truth_file: Path | None) -> tuple[Table, np.ndarray | None]:
    if data is None:
        frame, known = example()
        table, truth = as_table(frame), known
    else:
        table, truth = read_table(data, decimal), None
    return table, read_edges(truth_file, table.names) if truth_file else truth


def _summary(result: Result, out: Path) -> str:
    run, edges = result.run, sorted(result.dag.edges(data="probability"), key=lambda edge: -edge[2])
    compiling, running = (sum(stage[part] for stage in run["seconds"].values()) for part in ("compile", "run"))
    lines = [f"Found {len(edges)} edges among {len(run['columns'])} variables, from {run['rows']:,} rows."]
    lines += [f"  {p:.2f}  {cause} -> {effect}" for cause, effect, p in edges[:_EDGES_SHOWN]]
    if len(edges) > _EDGES_SHOWN:
        lines.append(f"  and {len(edges) - _EDGES_SHOWN} more")
    if "metrics" in run:
        lines.append(f"Against the true graph: {format_metrics(run['metrics'])}")
    lines.append(f"Took {compiling + running:.0f} s, of which {compiling:.0f} s compiling. The results are in {out}.")
    return "\n".join(lines)
