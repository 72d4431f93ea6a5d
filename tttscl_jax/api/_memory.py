"""Refuses, before any work, a run that would not fit in a device's memory."""

import dataclasses

import numpy as np
from jax.sharding import Mesh

from tttscl_jax.learner import (
    adaptation_graphs,
    announce_cost,
    example_bytes,
    examples_at_once,
    plan_for_table,
    read_width,
)
from tttscl_jax.runtime import Job, require_memory
from tttscl_jax.scoring import (
    MOST_ROWS,
    USUAL_SLOTS,
    Model,
    pattern_count,
    scoring_bytes,
    sketch_bytes,
    standard_length,
    standard_width,
)
from tttscl_jax.search import DRAWS, MOST_RUNGS
from tttscl_jax.settings import SCRATCH, Parts, Settings
from tttscl_jax.tables import Data


def check_cost(job: Job, settings: Settings, data: Data, parts: Parts, keep_training_set: bool) -> None:
    require_memory(job.mesh, memory_needs(job.mesh, settings, data, keep_training_set))
    if settings.network and parts.module is None and parts.broad is None:
        announce_cost(job, *plan_for_table(job.mesh, settings, data, standard_width(data.own)))


def memory_needs(mesh: Mesh, s: Settings, data: Data, keep_training_set: bool = False) -> dict[str, int]:
    """The bytes of each large allocation, with its working copies, by what would shrink it."""
    n = len(data.x)
    width = standard_width(data.x.shape[1])
    d = standard_width(data.own)
    model = Model(s.mechanism, s.noise, s.max_parents, s.penalize).for_levels(np.array(data.levels))
    patterns = pattern_count(0 if data.intervened is None else int(data.intervened.any(0).sum()))
    features = width * model.block
    rows = min(standard_length(n), MOST_ROWS)
    statistics = 4 * patterns * model.views * features * (features + rows)
    usual = dataclasses.replace(model, max_parents=min(s.max_parents, USUAL_SLOTS))
    candidates = min(s.candidates, width - 1)
    working = max(scoring_bytes(mesh, usual, rows, d), sketch_bytes(mesh, model, d, candidates))
    trained_on = s.network * (s.kept_graphs if s.pretrained == SCRATCH else adaptation_graphs(s))
    fitted = s.kept_graphs if keep_training_set else trained_on
    needs = {
        "Use fewer rows.": 16 * n * width,
        "Use fewer columns, or set mechanism to linear.": 3 * statistics + working,
        "Lower kept_graphs.": width * (5 * width * s.kept_graphs + (4000 + 3000 * model.levels) * fitted),
    }
    if s.kernel == "order":
        needs["Lower chains."] = 40 * s.chains * DRAWS * d
        needs["Lower candidates."] = 40 * MOST_RUNGS * d << candidates
    else:
        needs["Lower chains."] = s.chains * width * (4 * width + 20 * DRAWS * s.max_parents)
    if s.network:
        needs["Lower model_size or widening, or pass --nonetwork."] = _training_bytes(mesh, s, data)
    return needs


def _training_bytes(mesh: Mesh, s: Settings, data: Data) -> int:
    """Of the examples that a device takes at once, which is as many as fit, and at least one."""
    if s.pretrained == SCRATCH:
        network, schedule = plan_for_table(mesh, s, data, standard_width(data.own))
        each, at_once = network.example_bytes, schedule.examples_at_once or s.batch_size
    else:
        sizes = s.model_size, read_width(data.own), s.widening
        each, at_once = example_bytes(*sizes), examples_at_once(mesh, *sizes)
    return each * min(at_once, -(-s.batch_size // mesh.size))
