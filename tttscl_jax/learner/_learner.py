"""The learned stage: a network is trained on synthetic tables, and its opinion reweights the draws."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tttscl_jax.learner._adaptation import attended_rows, broad_recipe, read_and_adapt
from tttscl_jax.learner._evidence import Evidence
from tttscl_jax.learner._scratch import TrainedNetwork, train_and_predict
from tttscl_jax.learner._stacking import second_opinion
from tttscl_jax.learner._synthesis import training_source
from tttscl_jax.learner._warnings import warn_of_readings
from tttscl_jax.learner._windows import windows_over
from tttscl_jax.models import SURVEY_ROWS
from tttscl_jax.posterior import (
    Inference,
    Posterior,
    combined,
    independent_edges,
    linear_view,
    obeying,
    tilted_to,
)
from tttscl_jax.runtime import Job, subkey
from tttscl_jax.scoring import Source
from tttscl_jax.settings import Settings

BUILT_IN_FOLDER = Path(__file__).with_name("builtin")
_EXAMPLES_PER_GRAPH = 16  # that a pre-trained network trains on. Fitting a graph costs more than they do
# The draws that reweighting starts from. Edges that are drawn alone may break the data's independences, so they
# start with little, and gain only what the search's draws cannot express.
_HOT_SHARE, _ALONE_SHARE = 0.3, 0.1


class Opinion(NamedTuple):
    """The learner's probabilities, for the case that the search's model does not hold."""

    edges: np.ndarray  # [v, v]
    hidden: np.ndarray | None  # [d, d]. None if it has no view
    network: TrainedNetwork
    trust: float = 0.0  # the chance that the model does hold
    is_answer: bool = False  # as in the paper, whose network owes nothing to the search's probabilities


def learn(
    job: Job,
    key: np.ndarray,
    lead: Inference,
    evidence: Evidence,
    ensemble: Posterior,
    doubt: float,
    settings: Settings,
) -> Opinion:
    """The network reads the view that has the largest share of the posterior."""
    parts, p = lead.view.parts, ensemble.edge_probabilities()
    if parts.broad is None:
        with job.stage("synthesis"):
            source = training_source(job, subkey(key, "synthesis"), lead, settings, settings.kept_graphs)
        edges, network = train_and_predict(job, key, settings, lead.view.modelled, source, p, parts, doubt)
        return Opinion(lead.limits.constraints.impose(edges), None, network, is_answer=settings.network_input == "data")

    evidence, network = consult(job, key, lead, evidence, adaptation_source(job, key, lead, settings), settings)
    with job.stage("prediction"):
        if parts.broad.stacker and evidence.readings:  # a network that was stored without one never learned those
            warn_of_readings(job, lead.view.data.names, evidence.readings)
        edges, hidden, trust = second_opinion(job.mesh, parts.stacker, evidence, p)
    return Opinion(edges, hidden, network._replace(description=network.description | {"trust": trust}), trust)


def corrected(rng: np.random.Generator, inferences: list[Inference], opinion: Opinion) -> Posterior:
    """The posterior as far as its model is trusted. The rest goes to draws that are reweighted to the opinion."""
    limits, held = inferences[0].limits, combined(inferences)
    alone = independent_edges(rng, opinion.edges, limits, inferences[0].view.data.own)
    if opinion.is_answer:
        return alone
    parts = [combined(inferences, _HOT_SHARE), alone.with_hidden_causes_of(rng, held)]
    pool = obeying(Posterior.mixture([1 - _ALONE_SHARE, _ALONE_SHARE], parts), limits.paths)
    parts = [obeying(held, limits.paths), tilted_to(pool, opinion.edges, opinion.hidden)]
    return Posterior.mixture([opinion.trust, 1 - opinion.trust], parts)


def adaptation_graphs(settings: Settings) -> int:
    return min(max(settings.train_steps * settings.batch_size // _EXAMPLES_PER_GRAPH, 1), settings.kept_graphs)


def adaptation_source(job: Job, key: np.ndarray, lead: Inference, settings: Settings) -> Source:
    with job.stage("synthesis"):
        return training_source(job, subkey(key, "synthesis"), lead, settings, adaptation_graphs(settings))


def consult(
    job: Job, key: np.ndarray, lead: Inference, evidence: Evidence, source: Source, settings: Settings
) -> tuple[Evidence, TrainedNetwork]:
    """Adds the linear view and the pre-trained network's readings to the evidence."""
    broad, data, v = lead.view.parts.broad, lead.view.data, len(evidence.posterior)
    assert broad is not None
    with job.stage("linear"):
        linear = linear_view(job, subkey(key, "linear"), lead.search, settings)[:, :v, :v]
        windows = windows_over(evidence.lead[:, : data.own, : data.own].mean(0))
    past = data.having("lag", "trend", "season")
    readings, adapted = read_and_adapt(job, key, settings, source, windows, past, lead.view.parts)
    if not all(np.isfinite(output).all() for output in readings):
        raise FloatingPointError("The network's output is not finite. Try precision float32, or no network.")
    description = {
        "size": broad.size,
        "is_broad": True,
        "rows": SURVEY_ROWS,
        "attended_rows": attended_rows(broad.size),
    }
    network = TrainedNetwork(adapted, broad_recipe(job.mesh, broad.size, "float32", settings.widening), description)
    return evidence._replace(linear=linear, readings=readings), network
