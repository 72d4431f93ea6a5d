"""The learned stage: a network is trained on synthetic tables, and gives its opinion of each pair."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tttscl_jax.learner._adaptation import Readings, attended_rows, broad_recipe, read_and_adapt
from tttscl_jax.learner._clues import Signs, clues_of, informed_readings, signs_of
from tttscl_jax.learner._gate import judge
from tttscl_jax.learner._scratch import TrainedNetwork, train_and_predict
from tttscl_jax.learner._synthesis import training_source
from tttscl_jax.learner._windows import windows_over
from tttscl_jax.models import SURVEY_ROWS
from tttscl_jax.posterior import Inference, Posterior, combined, independent_edges, obeying, tilted_to, with_draws_near
from tttscl_jax.runtime import Job, host_rng, subkey
from tttscl_jax.scoring import Source
from tttscl_jax.settings import Broad, Settings

BUILT_IN_FOLDER = Path(__file__).with_name("builtin")
_MOST_UNMET = 0.05  # of the opinion's edges
_CERTAIN = 30.0  # the log-odds that stand for knowledge
_EXAMPLES_PER_GRAPH = 16  # that a pre-trained network trains on. Fitting a graph costs more than they do


class Opinion(NamedTuple):
    """The probabilities that the learner would give."""

    edges: np.ndarray  # [v, v]
    hidden: np.ndarray | None  # [d, d]. None if it has no view
    network: TrainedNetwork
    is_answer: bool = False  # as in the paper, whose network owes nothing to the search's probabilities


class Consultation(NamedTuple):
    """Of a pre-trained network."""

    signs: Signs
    windows: np.ndarray  # [k, w]: the variables that it read together
    readings: list[Readings]  # of each window, with the user's knowledge
    clues: list[np.ndarray]
    network: TrainedNetwork


def learn(job: Job, key: np.ndarray, posterior: Posterior, inferences: list[Inference], settings: Settings) -> Opinion:
    """The network reads the view that has the largest share of the posterior, which is the first."""
    lead = inferences[0]
    parts = lead.view.parts
    if parts.broad:
        return _of_pretrained(job, key, posterior, inferences, settings, parts.broad)
    with job.stage("synthesis"):
        source = training_source(job, subkey(key, "synthesis"), lead, settings, settings.kept_graphs)
    p = posterior.edge_probabilities()
    edges, network = train_and_predict(
        job, key, settings, lead.view.modelled, source, p, parts.module, lead.doubts["fit"]
    )
    return Opinion(lead.limits.constraints.impose(edges), None, network, settings.network_input == "data")


def _of_pretrained(
    job: Job, key: np.ndarray, posterior: Posterior, inferences: list[Inference], settings: Settings, broad: Broad
) -> Opinion:
    """It judges only the views of the rows that it read: the user's own, or what is new in each."""
    lead = inferences[0]
    alike = [each for each in inferences if each.view.is_innovations == lead.view.is_innovations]
    judged = posterior if len(alike) == len(inferences) else obeying(combined(alike), lead.limits.paths)
    consultation = consult(job, key, judged, lead, settings, adaptation_source(job, key, lead, settings))
    with job.stage("prediction"):
        opinion = weighed(broad.gates["adapted" if settings.train_steps else "compared"], judged, lead, consultation)
        if judged is posterior:
            return opinion
        share = sum(each.view.share for each in alike)
        return opinion._replace(
            edges=posterior.edge_probabilities() + share * (opinion.edges - judged.edge_probabilities()),
            hidden=posterior.hidden_probabilities() + share * (opinion.hidden - judged.hidden_probabilities()),
        )


def corrected(
    job: Job, key: np.ndarray, posterior: Posterior, opinion: Opinion, lead: Inference, settings: Settings
) -> Posterior:
    """The posterior, reweighted towards the opinion. If that leaves much of it unmet, more is sampled first."""
    key = subkey(key, "correction")
    if opinion.is_answer:
        return independent_edges(host_rng(key), opinion.edges, lead.limits, lead.view.data.own)
    tilted = tilted_to(posterior, opinion.edges, opinion.hidden)
    unmet = np.abs(tilted.edge_probabilities() - opinion.edges).sum()
    if unmet <= _MOST_UNMET * (1 + opinion.edges.sum()) or settings.kernel == "edge":
        return tilted
    return tilted_to(with_draws_near(job, key, posterior, opinion.edges, lead, settings), opinion.edges, opinion.hidden)


def adaptation_source(job: Job, key: np.ndarray, lead: Inference, settings: Settings) -> Source:
    count = max(settings.train_steps * settings.batch_size // _EXAMPLES_PER_GRAPH, 1)
    with job.stage("synthesis"):
        return training_source(job, subkey(key, "synthesis"), lead, settings, count)


def consult(
    job: Job, key: np.ndarray, posterior: Posterior, lead: Inference, settings: Settings, source: Source
) -> Consultation:
    broad, prior = lead.view.parts.broad, lead.search.prior
    assert broad is not None
    with job.stage("prediction"):
        signs = signs_of(posterior, lead)
        windows = windows_over(signs.ensemble)
    readings, adapted = read_and_adapt(job, key, settings, source, windows, broad)
    if not np.isfinite(readings).all():
        raise FloatingPointError("The network's output is not finite. Try precision float32, or no network.")

    with job.stage("prediction"):
        known = prior.log_odds + _CERTAIN * (prior.constraints.required.astype(int) - ~prior.constraints.allowed)
        readings = [
            informed_readings(own, known[np.ix_(window, window)]) for window, own in zip(windows, readings, strict=True)
        ]
        clues = [clues_of(signs.among(window), own) for window, own in zip(windows, readings, strict=True)]
    description = {
        "size": broad.size,
        "is_broad": True,
        "rows": SURVEY_ROWS,
        "attended_rows": attended_rows(broad.size),
    }
    network = TrainedNetwork(adapted, broad_recipe(job.mesh, broad.size, "float32"), description)
    return Consultation(signs, windows, readings, clues, network)


def weighed(gate: dict, posterior: Posterior, lead: Inference, consultation: Consultation) -> Opinion:
    """Through the gate. A pair in no window keeps its probabilities, and one in several gets their mean."""
    searched = posterior.edge_probabilities()
    d = lead.view.data.own
    before = np.stack([consultation.signs.ensemble, consultation.signs.hidden])
    sums, counts, trusts = np.zeros_like(before), np.zeros((d, d)), []
    for window, clues in zip(consultation.windows, consultation.clues, strict=True):
        rows, columns = np.ix_(window, window)
        edges, hidden, trust = judge(
            gate, clues, before[0, rows, columns], before[1, rows, columns], lead.doubts["overall"]
        )
        sums[:, rows, columns] += edges, hidden
        counts[rows, columns] += 1
        trusts.append(trust)
    # The network reads categories as numbers, which is sound only for two of them.
    is_number = lead.search.problem.levels[:d] <= 2
    edges, hidden = np.where(
        (counts > 0) & is_number & is_number[:, None], sums / np.maximum(counts, 1), [searched[:d, :d], before[1]]
    )

    # What the gate leaves in a forbidden direction belongs to the other one.
    searched[:d, :d] = edges + (edges * ~lead.search.prior.constraints.allowed[:d, :d]).T
    description = consultation.network.description | {"trust": float(np.mean(trusts))}
    network = consultation.network._replace(description=description)
    return Opinion(lead.limits.constraints.impose(searched), hidden, network)
