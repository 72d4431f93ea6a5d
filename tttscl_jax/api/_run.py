"""One run of `discover`: its checked inputs, and its checkpoint's identity."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from tttscl_jax.api._labelling import result_of
from tttscl_jax.api.pipeline import Outcome, tttscl
from tttscl_jax.checks import Verdict
from tttscl_jax.io import CURVE_FILE, check_writable, require_kind
from tttscl_jax.result import Result
from tttscl_jax.runtime import (
    Job,
    allotted_cores,
    announce_devices,
    in_lockstep,
    ravel,
    rehearsing,
    require_same_on_hosts,
)
from tttscl_jax.settings import GIVEN, Parts, Settings
from tttscl_jax.tables import Data, Experiments, Table

_RUNS_AT_ONCE = 16
_MOST_SMALL_CELLS = 250_000  # a larger table keeps the devices busy by itself

# Earlier releases read a table otherwise, or had other defaults. A network that one trained outlives only the last.
_READING = ("data", "columns", "categories", "kinds", "contexts", "knowledge", "interventions")
_REVISED = dict.fromkeys((*_READING, "train_steps", "model_size", "pretrained"), True)
_REVISED |= dict.fromkeys(("edge_penalty", "max_parents"), False)


@dataclasses.dataclass(frozen=True)
class Run:
    table: Table
    experiments: Experiments | None
    data: Data
    preset: str
    settings: Settings
    parts: Parts
    outliers: Verdict
    cautions: list[str]
    own: dict[str, str]  # the names of the user's score and module, if they brought any
    keep_training_set: bool
    checkpoint_dir: Path | None
    progress: bool
    tiers: np.ndarray  # each variable's, or -1

    def again(self, seed: int, checkpoint_dir: Path | None) -> "Run":
        settings = dataclasses.replace(self.settings, seed=seed)
        return dataclasses.replace(self, settings=settings, checkpoint_dir=checkpoint_dir)

    def execute(self) -> Result:
        identity = self._identity() if self.checkpoint_dir or jax.process_count() > 1 else {}
        require_same_on_hosts(identity)
        if self.checkpoint_dir:
            require_kind(self.checkpoint_dir, "checkpoint", "result")
            check_writable(self.checkpoint_dir, [CURVE_FILE])
        with Job(
            progress=self.progress, checkpoint_dir=self.checkpoint_dir, identity=identity, revised=_REVISED
        ) as job:
            announce_devices(job)
            for warning in self.cautions:
                job.warn(warning)
            with self._rehearsed(job):
                outcome = self.outcome(job)
        return result_of(self, job, outcome)

    def outcome(self, job: Job) -> Outcome:
        return tttscl(job, self.data, self.settings, self.parts, keep_training_set=self.keep_training_set)

    def _rehearsed(self, job: Job) -> contextlib.AbstractContextManager:
        """Unless compiling is a small part of the run, a user's code would run twice, or hosts must keep in step."""
        is_plain = not (self.parts.score or self.parts.module) and jax.process_count() == 1
        if not is_plain or self.data.x.size > _MOST_SMALL_CELLS or allotted_cores() == 1:
            return contextlib.nullcontext()
        once = dataclasses.replace(self, settings=dataclasses.replace(self.settings, bootstrap=0))
        return rehearsing(lambda: once.outcome(job.quiet(keeps_pieces=True)), allotted_cores())

    def _identity(self) -> dict[str, Any]:
        """A user's own parts extend the keys that every release has, so that an older checkpoint notices them."""
        parts = self.parts
        beliefs = [part for part in (parts.prior_log_odds, parts.seed_graph) if part is not None]
        identity = {
            "method": "ttt-scl",
            "data": digest(self.data.x[:, : self.data.window]),
            "columns": self.table.lookup.present,
            "categories": list(self.table.levels) if any(self.table.levels) else [],
            "kinds": self.table.kinds,
            "contexts": list(self.data.contexts),
            "knowledge": digest(np.stack([*parts.constraints, *beliefs])),
            "interventions": None if self.data.intervened is None else digest(self.data.intervened[:, : self.data.own]),
            **dataclasses.asdict(self.settings),
        }
        if parts.forbidden_paths:
            identity["knowledge"] += f", {digest(np.array(parts.forbidden_paths))}"
        if parts.score:
            identity["mechanism"] = f"{self.own['score']}, {self.settings.mechanism}"
        if parts.broad and self.settings.pretrained == GIVEN:
            identity["pretrained"] = digest(ravel(parts.broad.network)[0])
        if parts.module:
            identity["model_size"] = f"{self.own['module']}, {digest(ravel(parts.module[1])[0])}"
        return identity


def execute_all(runs: Sequence[Run], finish: Callable[[int, Result], Any]) -> list[Any]:
    """`finish(position, result)` for each run. Small ones go in batches, unless each has checkpoints."""
    is_batched = all(run.checkpoint_dir is None and run.data.x.size <= _MOST_SMALL_CELLS for run in runs)
    size = max(_RUNS_AT_ONCE, jax.device_count()) if is_batched and len(runs) > 2 else 1

    def execute(k: int) -> Any:
        return finish(k, dataclasses.replace(runs[k], progress=runs[k].progress and size == 1).execute())

    finished = []
    is_shown = runs[0].progress and size > 1 and jax.process_index() == 0
    with tqdm(desc=f"{'runs':<12}", total=len(runs), disable=not is_shown, ncols=90) as bar:
        for batch in np.array_split(range(len(runs)), -(-len(runs) // size)):
            finished += in_lockstep(Job().mesh, execute, batch.tolist())
            bar.update(len(batch))
    return finished


def digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
