"""`tttscl discover`."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags

from tttscl_jax.api import execute_all, plan_runs
from tttscl_jax.cli._evaluate import format_metrics
from tttscl_jax.cli._flags import define_settings, given_settings, optional_path, required_path
from tttscl_jax.cli._launch import Launch, launched
from tttscl_jax.graphs import metrics
from tttscl_jax.io import Layout, check_writable, read_edges, read_table, require_kind, result_files
from tttscl_jax.result import Result, adjacency_of
from tttscl_jax.runtime import InputError, local_path
from tttscl_jax.settings import PRESETS, Settings
from tttscl_jax.tables import Table, as_table, example

_SHOWN = 12  # names or edges, in the summary
_INPUTS = {
    "data": "The table: delimited text, compressed or not, or Excel, Parquet, Feather, Stata or .npy.",
    "knowledge": "Tetrad's knowledge file: tiers, forbidden edges and required ones.",
    "interventions": "A table whose column `target` names what was set in each row of the data.",
    "edge_prior": "A labelled matrix of each edge's probability before the data. A half is no view.",
    "dag": "Your own graph, to test and take as given: a list of edges, DOT, or dagitty's or Tetrad's text.",
}
_CHOICES = {
    "columns": "Use only these columns.",
    "drop": "Leave out these columns.",
    "categorical": "Read these columns as categories.",
    "continuous": "Read these columns as numbers.",
    "ordinal": "Read these columns as ordered scales.",
    "counts": "Read these columns as counts.",
    "censored": "Read these columns as numbers that pile up on a value, such as zero or a detection limit.",
    "context": "Columns that nothing causes and that may shift any mechanism, such as a site or a batch.",
    "missing": "Codes for a missing value, such as -999, or glucose=0 for one column.",
    "not_missing": "Words that are labels and no gaps, such as NA, or region=NA for one column.",
}
_KEEPERS = {
    "keep_outliers": "Count a far-off code such as -999 as a value, and not as missing.",
    "keep_rows": "Keep the rows that seem to be totals, notes, or a second copy of the whole table.",
}
_ROLES = {
    "weights": "The column that says how many cases each row stands for.",
    "time": "With --lags, the column of dates or numbers that puts the rows in order.",
    "subject": "With --lags, the column that says whose series each row belongs to.",
}


def define_flags(values: flags.FlagValues) -> None:
    for name, description in (_INPUTS | _ROLES).items():
        flags.DEFINE_string(name, None, description, flag_values=values)
    for name, description in _CHOICES.items():
        flags.DEFINE_list(name, None, description, flag_values=values)
    for name, description in _KEEPERS.items():
        flags.DEFINE_bool(name, False, description, flag_values=values)
    flags.DEFINE_string(
        "truth",
        None,
        "A known graph to grade by: a cause,effect list, or Tetrad's text. With --tables, one for each.",
        flag_values=values,
    )
    flags.DEFINE_bool("example", False, "Use the built-in table, whose graph is known.", flag_values=values)
    flags.DEFINE_string("out", None, "The folder for the results.", flag_values=values)
    flags.DEFINE_string("checkpoint_dir", None, "Save progress here, and resume from it.", flag_values=values)
    flags.DEFINE_enum("preset", "default", PRESETS, "The settings that other flags then change.", flag_values=values)
    flags.DEFINE_bool("progress", True, "Show a progress bar per stage.", flag_values=values)
    flags.DEFINE_list("tables", None, "Many tables, in place of --data. Each gets a subfolder.", flag_values=values)
    flags.DEFINE_list("seeds", None, "Many seeds, in place of --seed. Each gets a subfolder.", flag_values=values)
    flags.DEFINE_bool("save_rows", False, "Save up to 4,096 rows, so that effects need no table.", flag_values=values)
    flags.DEFINE_list("forbidden_paths", [], "Paths that cannot exist, each as cause->effect.", flag_values=values)
    flags.DEFINE_bool("keep_training_set", False, "Also write the K graphs with synthetic data.", flag_values=values)
    flags.DEFINE_string(
        "seed_graph", "pc", "Where the chains start: notears, pc, random, or a file of edges.", flag_values=values
    )
    for settings in (Layout, Settings, Launch):
        define_settings(settings, values)


def run(values: flags.FlagValues) -> None:
    out = required_path(values, "out")
    inputs = {name: optional_path(values, name) for name in _INPUTS}
    settings = given_settings(Settings, values)
    paths = _paths(values, inputs["data"])
    seeds = _seeds(values, settings.pop("seed", None))
    folders = {
        (name, seed): out / name / f"seed_{seed}" if values.seeds else out / name for name in paths for seed in seeds
    }
    truths = _truths(values, paths)
    for folder in folders.values():
        require_kind(folder, "result", "checkpoint")

    loaded = {name: _load(values, path, truths[name]) for name, path in paths.items()}
    runs = plan_runs(
        {name: table for name, (table, _) in loaded.items()},
        seeds,
        preset=values.preset,
        keep_training_set=values.keep_training_set,
        checkpoint_dir=optional_path(values, "checkpoint_dir"),
        progress=values.progress,
        forbidden_paths=[[name.strip() for name in path.split("->")] for path in values.forbidden_paths],
        **{name: inputs[name] for name in ("knowledge", "interventions", "edge_prior", "dag")},
        **settings,
    )
    read = [
        path for path in (*inputs.values(), *paths.values(), *truths.values(), local_path(values.seed_graph)) if path
    ]
    has = {
        "training_set": values.keep_training_set,
        "rows": values.save_rows,
        "experiments": bool(values.interventions),
    }
    for label, planned in runs.items():
        check_writable(folders[label], sorted(result_files(dataclasses.asdict(planned.settings), **has)), read)
    if not (values.tables or values.seeds):
        runs = {label: run.again(label[1], optional_path(values, "checkpoint_dir")) for label, run in runs.items()}

    def write(position: int, result: Result) -> None:
        name, seed = list(runs)[position]
        if jax.process_index() == 0:
            _write(result, loaded[name][1], folders[name, seed], values.save_rows)

    with launched(Launch(**given_settings(Launch, values))):
        execute_all(list(runs.values()), write)


def _paths(values: flags.FlagValues, data: Path | None) -> dict[str, Path | None]:
    """Each table's file, under the name of its subfolder. The example has no file, and one table no subfolder."""
    if values.example + (data is not None) + bool(values.tables) != 1:
        raise InputError("Give one of --data=FILE or --example, or --tables=FILE,FILE for many.")
    if not values.tables:
        return {"": data}
    paths = [local_path(text) for text in values.tables]
    names = [path.stem for path in paths]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{k + 1}_{name}" for k, name in enumerate(names)]
    return dict(zip(names, paths, strict=True))


def _truths(values: flags.FlagValues, paths: dict[str, Path | None]) -> dict[str, Path | None]:
    if not (values.tables and values.truth):
        return dict.fromkeys(paths, optional_path(values, "truth"))
    files = flags.ListParser().parse(values.truth)
    if len(files) != len(paths):
        raise InputError(
            f"--tables has {len(paths)} files and --truth has {len(files)}. Give a truth for each table, in the same "
            "order. Repeat one that they share."
        )
    return dict(zip(paths, map(local_path, files), strict=True))


def _seeds(values: flags.FlagValues, seed: int | None) -> list[int]:
    if not values.seeds:
        return [seed or 0]
    if seed is not None or not all(text.isdecimal() for text in values.seeds):
        raise InputError("Give either --seed=N, or whole numbers as in --seeds=0,1,2.")
    return [int(text) for text in values.seeds]


def _write(result: Result, truth: np.ndarray | None, out: Path, has_rows: bool) -> None:
    if truth is not None:
        result.run["metrics"] = metrics(result.edge_probabilities.to_numpy(), adjacency_of(result), truth)
    result.save(out, rows=has_rows)
    print(*_what_was_read(result.run), *_what_was_found(result, out), sep="\n")


def _load(values: flags.FlagValues, data: Path | None, truth_file: Path | None) -> tuple[Table, np.ndarray | None]:
    frame, known = example() if data is None else (read_table(data, **given_settings(Layout, values)), None)
    choices: dict[str, Any] = {
        name: values[name].value for name in _CHOICES | _KEEPERS | _ROLES if values[name].present
    }
    table = as_table(frame, is_series=values.lags > 0, **choices)
    if truth_file:
        return table, read_edges(truth_file, table.lookup)
    kept = [list(frame).index(name) for name in table.names]
    return table, None if known is None else known[np.ix_(kept, kept)]


def _what_was_read(run: dict) -> list[str]:
    def listed(names: list[str]) -> str:
        return ", ".join(names[:_SHOWN]) + f" and {len(names) - _SHOWN} more" * (len(names) > _SHOWN)

    def of_kind(wanted: str) -> list[str]:
        return [name for name, kind in run["kinds"].items() if kind == wanted]

    details = {
        "Categorical": listed([f"{name} ({len(run['categories'][name])})" for name in of_kind("categorical")]),
        **{kind.capitalize(): listed(of_kind(kind)) for kind in ("ordinal", "count", "censored")},
        "Context": listed(run["contexts"]),
        **{role.capitalize(): name for role, name in run["clock"].items()},
        "Weights": run["weights"],
        "Set aside": listed(list(run["set_aside"])),
        **{
            key.replace("_", " ").capitalize(): run[key]
            for key in ("missing_cells", "intervened_rows", "forbidden_edges", "required_edges")
        },
    }
    first = f"Read {run['rows']:,} rows of {len(run['columns'])} variables: {listed(run['columns'])}."
    return [first, *(f"  {label}: {value}" for label, value in details.items() if value)]


def _what_was_found(result: Result, out: Path) -> list[str]:
    run, edges = result.run, sorted(result.dag.edges(data=True), key=lambda edge: -edge[2]["probability"])
    compiling, running = (sum(stage[part] for stage in run["seconds"].values()) for part in ("compile", "run"))
    verdict = run["checks"].get("dag")
    lines = [f"Took your DAG's {len(edges)} edges as given." if verdict else f"Found {len(edges)} edges."] + [
        f"  {edge['probability']:.2f}  {cause} -> {effect}  ({edge['sign']})" for cause, effect, edge in edges[:_SHOWN]
    ]
    if len(edges) > _SHOWN:
        lines.append(f"  and {len(edges) - _SHOWN} more")
    lines += [
        f"Allowed for {_described(column)}, which acts on {', '.join(column['acts_on'])}."
        for column in run["added_columns"]
        if column["role"] != "lag" and column["acts_on"]
    ]
    if verdict:
        lines.append(f"Tested {verdict['tested']} pairs that it says are independent.")
        for key, link in (("missing", "--"), ("unneeded", "->")):
            lines.append(f"  {key.capitalize()}: {', '.join(f'{a} {link} {b}' for a, b in verdict[key]) or 'none'}")
    failed = [name for name, check in run["checks"].items() if not check["passed"]]
    lines.append(f"Failed checks: {', '.join(failed)}. See the warnings." if failed else "All checks passed.")
    if "metrics" in run:
        lines.append(f"Against the true graph: {format_metrics(run['metrics'])}")
    return [
        *lines,
        f"Took {compiling + running:.0f} s, of which {compiling:.0f} s compiling. Open {out / 'report.html'}.",
    ]


def _described(column: dict[str, Any]) -> str:
    descriptions = {
        "trend": "a trend",
        "season": f"a season of {column['period']:.1f} steps ({column['name'].rstrip('_')[-3:]})",
        "regime": "the experiments' wider reach",
        "hidden": "a hidden cause",
    }
    return descriptions[column["role"]]
