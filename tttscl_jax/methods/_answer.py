"""What one view of the table says, by the search and then the network; and what several say together."""

import functools
from typing import NamedTuple

import numpy as np

from tttscl_jax.graphs import Constraints, Draws
from tttscl_jax.methods._belief import believe
from tttscl_jax.methods._doubt import Belief
from tttscl_jax.methods._evidence import Evidence
from tttscl_jax.methods._experiments import softened
from tttscl_jax.methods._forbidden_paths import believe_without_paths
from tttscl_jax.methods._hidden import Hidden, with_causes, with_hidden
from tttscl_jax.methods._network import TrainedNetwork, train_and_predict
from tttscl_jax.methods._parts import Parts
from tttscl_jax.methods._search import built_in_score
from tttscl_jax.methods._second_opinion import Consultation, consult, judged
from tttscl_jax.methods._settings import Settings
from tttscl_jax.methods._synthesis import Source, make_source
from tttscl_jax.runtime import Job, host_rng, pad_to, subkey
from tttscl_jax.scoring import RegressionScorer
from tttscl_jax.search import distinct


class Inquiry(NamedTuple):
    """What the search and the network found, before one is weighed against the other."""

    belief: Belief
    source: Source | None
    consultation: Consultation | None  # of a pre-trained network


class Answer(NamedTuple):
    evidence: Evidence
    belief: Belief
    source: Source | None
    network: TrainedNetwork | None
    stages: dict[str, np.ndarray]  # the edge probabilities after the ensemble and any network
    draws: Draws
    hidden: Hidden | None  # None if none were sought


def inquire(
    job: Job, key: np.ndarray, evidence: Evidence, settings: Settings, parts: Parts, *, needs_source: bool = False
) -> Inquiry:
    search = functools.partial(believe, job, subkey(key, "search"), evidence, settings)
    belief = believe_without_paths(job, evidence.data, parts, search)
    if not (settings.network or needs_source):
        return Inquiry(belief, None, None)
    with job.stage("synthesis"):
        source = _source(job, subkey(key, "synthesis"), belief, settings)
    if not (settings.network and parts.broad):
        return Inquiry(belief, source, None)
    return Inquiry(belief, source, consult(job, key, settings, belief, source, parts.broad))


def answer(
    job: Job, key: np.ndarray, evidence: Evidence, settings: Settings, parts: Parts, *, needs_source: bool
) -> Answer:
    belief, source, consultation = inquire(job, key, evidence, settings, parts, needs_source=needs_source)
    stages = {"ensemble": belief.ensemble}
    hidden, network = belief.hidden, None
    if consultation and parts.broad:
        gate = parts.broad.gates["adapted" if settings.train_steps else "compared"]
        stages["network"], shared, trust = judged(gate, belief, consultation.clues)
        hidden = hidden and hidden.revised(shared)
        network = consultation.network._replace(description=consultation.network.description | {"trust": trust})
    elif source and settings.network:
        read = softened(evidence.data, belief.soft)
        misfit = belief.doubts["fit"]
        edges, network = train_and_predict(job, key, settings, read, source, belief.ensemble, parts.module, misfit)
        allowed, required = (mask[: len(edges), : len(edges)] for mask in belief.found.prior.constraints)
        stages["network"] = Constraints(allowed, required).impose(edges)
    return Answer(evidence, belief, source, network, stages, belief.draws, hidden)


def together(rng: np.random.Generator, answers: list[Answer]) -> Answer:
    """The mixture by the views' shares. Whatever cannot be mixed, such as the network, is the largest view's."""
    whole, *others = sorted(answers, key=lambda answer: -answer.evidence.share)
    total = whole.evidence.share
    for other in others:
        total += other.evidence.share
        share = other.evidence.share / total
        hidden = whole.hidden
        if hidden and other.hidden:
            hidden = hidden.revised((1 - share) * hidden.probabilities + share * other.hidden.probabilities)
        whole = whole._replace(
            stages={stage: (1 - share) * p + share * other.stages[stage] for stage, p in whole.stages.items()},
            draws=whole.draws.mixed(other.draws, share, rng),
            hidden=hidden,
        )
    return whole


def _source(job: Job, key: np.ndarray, belief: Belief, settings: Settings) -> Source:
    """Where small groups probably share hidden causes, every graph gets those in place of the edges they explain."""
    found = belief.found
    groups = (belief.hidden or Hidden.none(found.problem.own)).groups
    if not len(groups):
        return make_source(key, found.problem, found.scorer, found.corpus, settings.synthesis)
    d = len(belief.ensemble)
    is_kept = np.ones(found.posterior.best.shape, bool)
    is_kept[:d, :d] = belief.ensemble + belief.ensemble.T > 0.5
    is_kept |= ~pad_to(groups.T @ groups, *is_kept.shape)
    problem = with_hidden(job, key, found.data, found.posterior.best & is_kept, groups, settings).problem(host_rng(key))
    graphs = np.stack([with_causes(graph & is_kept, groups, found.prior.max_parents) for graph in found.corpus.graphs])
    scorer = RegressionScorer(job.mesh, problem, built_in_score(settings))
    return make_source(key, problem, scorer, distinct(graphs, len(graphs), found.corpus.weights), settings.synthesis)
