"""One run of `discover`: its checked inputs, and its checkpoint's identity."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from tttscl_jax.api._labelling import result_of
from tttscl_jax.checks import Verdict
from tttscl_jax.io import (
    CURVE_FILE,
    Experiments,
    Result,
    Table,
    check_writable,
    require_kind,
)
from tttscl_jax.methods import GIVEN, Data, Parts, Settings, tttscl
from tttscl_jax.runtime import Job, announce_devices, ravel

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
        identity = None
        if self.checkpoint_dir:
            require_kind(self.checkpoint_dir, "checkpoint", "result")
            check_writable(self.checkpoint_dir, [CURVE_FILE])
            identity = self._identity()
        with Job(
            progress=self.progress, checkpoint_dir=self.checkpoint_dir, identity=identity, revised=_REVISED
        ) as job:
            announce_devices(job)
            for warning in self.cautions:
                job.warn(warning)
            outcome = tttscl(job, self.data, self.settings, self.parts, keep_training_set=self.keep_training_set)
        return result_of(self, job, outcome)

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


def digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
