"""The Python interface: joins a user's table to a method."""

import dataclasses
import hashlib
import importlib.metadata
import os
import platform
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from tttscl_jax.graphs import Constraints, decode_dag
from tttscl_jax.io._result import FORMAT_VERSION, Result, labelled_dag
from tttscl_jax.io._tables import Table, as_table
from tttscl_jax.methods._settings import resolve
from tttscl_jax.methods._tttscl import tttscl
from tttscl_jax.runtime._devices import announce_devices
from tttscl_jax.runtime._job import Job

__all__ = ["Result", "discover"]

_PACKAGES = ("tttscl_jax", "jax", "jaxlib", "flax", "optax", "numpyro", "orbax-checkpoint", "numpy")


def discover(
    table: Any,
    seed: int = 0,
    *,
    preset: str = "default",
    checkpoint_dir: str | os.PathLike | None = None,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Finds the causal graph behind a table, by TTT-SCL.

    Args:
      table: a DataFrame or a `[rows, variables]` array of finite numbers.
      seed: of every random choice.
      preset: "default" for a laptop, "large" for a GPU, or "paper" for the method as published.
      checkpoint_dir: where to save progress. The same call then resumes from it.
      progress: whether to show a progress bar per stage.
      **settings: changes to the preset, named as the command's flags are, such as `network=False`.

    Raises:
      InputError: if the table or a setting cannot be used.
    """
    chosen = resolve(preset, seed=seed, **settings)
    table = table if isinstance(table, Table) else as_table(table)
    names = [str(name) for name in table.names]
    identity = {
        "method": "ttt-scl",
        "data": hashlib.sha256(np.ascontiguousarray(table.x).data).hexdigest(),
        "columns": names,
        **dataclasses.asdict(chosen),
    }
    folder = None if checkpoint_dir is None else Path(checkpoint_dir)
    with Job(progress=progress, checkpoint_dir=folder, identity=identity) as job:
        announce_devices(job)
        for warning in table.warnings:
            job.warn(warning)
        stages, diagnostics = tttscl(job, table.x, chosen, Constraints.none(len(names)))

    labelled = {stage: pd.DataFrame(matrix, table.names, table.names, float) for stage, matrix in stages.items()}
    answer = labelled["network" if chosen.network else "ensemble"].copy()
    run = {
        "format_version": FORMAT_VERSION,
        "seed": chosen.seed,
        "preset": preset,
        "settings": dataclasses.asdict(chosen),
        "columns": names,
        "rows": len(table.x),
        "versions": {"python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}},
        "devices": [f"{d.platform}:{d.id} ({d.device_kind})" for d in job.mesh.devices.flat],
        "processes": jax.process_count(),
        "warnings": job.warnings,
        "seconds": {stage: dataclasses.asdict(seconds) for stage, seconds in job.seconds.items()},
        "resumed_from": job.resumed_from,
        "search": diagnostics,
    }
    dag = labelled_dag(table.names, decode_dag(answer.to_numpy()), answer.to_numpy())
    curve = job.curves.get("training", [])
    return Result(edge_probabilities=answer, dag=dag, stages=labelled, training_curve=curve, run=run)


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # run from a checkout, without installing
        return None
