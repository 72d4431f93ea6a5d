"""The default last stage: the pre-trained network is adapted to the table, and weighed against the search."""

from typing import NamedTuple

import numpy as np

from tttscl_jax.methods._adaptation import Readings, attended_rows, broad_recipe, read_and_adapt
from tttscl_jax.methods._clues import clues_of, informed
from tttscl_jax.methods._doubt import Belief
from tttscl_jax.methods._gate import Judgement, judge
from tttscl_jax.methods._network import TrainedNetwork
from tttscl_jax.methods._parts import Broad
from tttscl_jax.methods._settings import Settings
from tttscl_jax.methods._synthesis import Source
from tttscl_jax.models import SURVEY_ROWS
from tttscl_jax.runtime import Job

_CERTAIN = 30.0  # the log-odds that stand for knowledge


class Consultation(NamedTuple):
    readings: Readings  # with the user's knowledge
    clues: np.ndarray
    network: TrainedNetwork


def consult(
    job: Job, key: np.ndarray, settings: Settings, belief: Belief, source: Source, broad: Broad
) -> Consultation:
    readings, adapted = read_and_adapt(job, key, settings, source, broad.size, broad.network)
    if not np.isfinite(readings).all():
        raise FloatingPointError("The network's output is not finite. Try precision float32, or no network.")
    prior = belief.found.prior
    known = prior.log_odds + _CERTAIN * (prior.constraints.required.astype(int) - ~prior.constraints.allowed)
    d = len(readings.real)
    opinions = {name: informed(getattr(readings, name), known[:d, :d]) for name in ("real", "expected", "adapted")}
    readings = readings._replace(**opinions)
    description = {
        "size": broad.size,
        "is_broad": True,
        "rows": SURVEY_ROWS,
        "attended_rows": attended_rows(broad.size),
    }
    network = TrainedNetwork(adapted, broad_recipe(job.mesh, broad.size, settings.precision), description)
    return Consultation(readings, clues_of(belief, readings, source.rows), network)


def judged(gate: dict, belief: Belief, clues: np.ndarray) -> Judgement:
    """Over the user's columns."""
    d = len(clues)
    ensemble = belief.ensemble[:d, :d]
    hidden = np.zeros((d, d)) if belief.hidden is None else belief.hidden.probabilities
    judgement = judge(gate, clues, ensemble, hidden, belief.doubts["overall"])

    # What the gate leaves in a forbidden direction belongs to the other one.
    allowed, required = (mask[:d, :d] for mask in belief.found.prior.constraints)
    edges = (judgement.edges + (judgement.edges * ~allowed).T) * allowed * ~required.T
    # The network reads categories as numbers, which is sound only for two of them.
    is_number = belief.found.problem.levels[:d] <= 2
    is_read = is_number & is_number[:, None]
    return judgement._replace(
        edges=np.where(is_read & ~required, edges, ensemble), hidden=np.where(is_read, judgement.hidden, hidden)
    )
