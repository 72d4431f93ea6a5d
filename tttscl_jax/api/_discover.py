"""`discover`: from a table, and what is known about it, to a labelled result."""

import dataclasses
import hashlib
import importlib.metadata
import os
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from tttscl_jax.graphs import Constraints
from tttscl_jax.io._interventions import intervened_cells
from tttscl_jax.io._knowledge import Knowledge
from tttscl_jax.io._model import Fitted
from tttscl_jax.io._result import FORMAT_VERSION, Result, labelled_dag
from tttscl_jax.io._tables import Table, as_table
from tttscl_jax.methods._data import Data
from tttscl_jax.methods._settings import Settings, resolve
from tttscl_jax.methods._tttscl import Outcome, tttscl
from tttscl_jax.report._marginals import marginals
from tttscl_jax.runtime._devices import announce_devices
from tttscl_jax.runtime._job import Job

_PACKAGES = ("tttscl_jax", "jax", "jaxlib", "flax", "optax", "numpyro", "orbax-checkpoint", "numpy")


def discover(
    table: Any,
    seed: int = 0,
    *,
    preset: str = "default",
    columns: Sequence[Any] | None = None,
    drop: Sequence[Any] = (),
    categorical: Sequence[Any] = (),
    continuous: Sequence[Any] = (),
    forbidden: Iterable[Sequence[Any]] = (),
    required: Iterable[Sequence[Any]] = (),
    tiers: Sequence[Sequence[Any]] = (),
    knowledge: str | os.PathLike | None = None,
    interventions: Any = None,
    checkpoint_dir: str | os.PathLike | None = None,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Finds the causal graph behind a table, by TTT-SCL.

    Args:
      table: a DataFrame, a `[rows, variables]` array or a file's path. Cells may be missing.
      seed: of every random choice.
      preset: "default" for a laptop, "large" for a GPU, or "paper" for the method as published.
      columns: the only columns to use.
      drop: columns to leave out.
      categorical: columns to read as categories, whatever they look like.
      continuous: columns to read as numbers, whatever they look like.
      forbidden: `(cause, effect)` pairs that cannot be edges.
      required: `(cause, effect)` pairs that must be edges.
      tiers: groups of names, earliest first. No edge runs to an earlier tier.
      knowledge: the path of a Tetrad knowledge file, which adds to the last three.
      interventions: for each row, the name or names of the variables that were set, or None.
        Or a DataFrame or a file that has them in the column `target`.
      checkpoint_dir: where to save progress. The same call then resumes from it.
      progress: whether to show a progress bar per stage.
      **settings: changes to the preset, named as the command's flags are, such as `network=False`.

    Raises:
      InputError: if the table, the knowledge or a setting cannot be used.
    """
    chosen = resolve(preset, seed=seed, **settings)
    if not isinstance(table, Table):
        table = as_table(table, columns=columns, drop=drop, categorical=categorical, continuous=continuous)
    known = Knowledge(table.lookup)
    known.add_edges(forbidden, "forbidden", is_required=False)
    known.add_edges(required, "required", is_required=True)
    known.add_tiers(tiers, "tiers")
    if knowledge is not None:
        known.add_file(Path(knowledge).expanduser())
    data, constraints = _data(table, interventions), known.constraints(chosen.max_parents)
    identity = {
        "method": "ttt-scl",
        "data": digest(data.x),
        "columns": known.names.present,
        "categories": list(data.levels),
        "knowledge": digest(np.stack(constraints)),
        "interventions": None if data.intervened is None else digest(data.intervened),
        **dataclasses.asdict(chosen),
    }
    folder = None if checkpoint_dir is None else Path(checkpoint_dir).expanduser()
    with Job(progress=progress, checkpoint_dir=folder, identity=identity) as job:
        announce_devices(job)
        for warning in [*table.warnings, *_cautions(known.names.present, data)]:
            job.warn(warning)
        outcome = tttscl(job, data, chosen, _without_unseen_causes(constraints, data))
    return _result(
        table, outcome, _run(job, table, data, constraints, preset, chosen) | {"search": outcome.diagnostics}
    )


def digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def _data(table: Table, interventions: Any) -> Data:
    is_filled = ~np.isnan(table.x).all(1)
    rows = slice(None) if is_filled.all() else is_filled
    cells = None if interventions is None else intervened_cells(interventions, table.lookup, len(table.x))
    return Data(table.x[rows], table.levels, None if cells is None else cells[rows])


def _without_unseen_causes(constraints: Constraints, data: Data) -> Constraints:
    """A variable that was set in every row has no causes in this table."""
    if data.intervened is None:
        return constraints
    return constraints._replace(allowed=constraints.allowed & ~data.intervened.all(0) | constraints.required)


def _cautions(names: list[str], data: Data) -> Iterable[str]:
    (n, d), gaps = data.x.shape, np.isnan(data.x).mean(0)
    if gaps.any():
        yield (
            f"Missing cells were filled in from the other columns: {gaps.mean():.1%} of all cells, and most in "
            f"{names[gaps.argmax()]!r} ({gaps.max():.1%}). That assumes that no gap is due to the value itself."
        )
    if d >= n:
        yield f"There are {d} variables and only {n} rows, so only the strongest links can be told from chance."
    if data.intervened is not None and (always := [repr(names[j]) for j in np.flatnonzero(data.intervened.all(0))]):
        yield f"Every row sets {', '.join(always)}, so this table cannot show any causes there."


def _run(job: Job, table: Table, data: Data, known: Constraints, preset: str, settings: Settings) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "seed": settings.seed,
        "preset": preset,
        "settings": dataclasses.asdict(settings),
        "columns": [str(name) for name in table.names],
        "integer_columns": [str(name) for name in table.names if isinstance(name, int | np.integer)],
        "categories": {str(name): labels for name, labels in table.categories.items()},
        "set_aside": table.set_aside,
        "rows": len(data.x),
        "missing_cells": int(np.isnan(data.x).sum()),
        "intervened_rows": 0 if data.intervened is None else int(data.intervened.any(1).sum()),
        "forbidden_edges": int((~known.allowed).sum()) - len(table.names),
        "required_edges": int(known.required.sum()),
        "versions": {"python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}},
        "devices": [f"{d.platform}:{d.id} ({d.device_kind})" for d in job.mesh.devices.flat],
        "processes": jax.process_count(),
        "warnings": job.warnings,
        "seconds": {stage: dataclasses.asdict(seconds) for stage, seconds in job.seconds.items()},
        "resumed_from": job.resumed_from,
    }


def _result(table: Table, outcome: Outcome, run: dict[str, Any]) -> Result:
    stages = {stage: pd.DataFrame(p, table.names, table.names, float) for stage, p in outcome.stages.items()}
    answer, labels = [*stages.values()][-1].copy(), [table.categories.get(name) for name in table.names]
    return Result(
        edge_probabilities=answer,
        dag=labelled_dag(table.names, outcome.dag, answer.to_numpy()),
        stages=stages,
        training_curve=outcome.training_curve,
        run=run,
        _fitted=Fitted(outcome.sim, table.units),
        _marginals=marginals(table.x, outcome.synthetic, table.units, labels),
    )


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # run from a checkout, without installing
        return None
