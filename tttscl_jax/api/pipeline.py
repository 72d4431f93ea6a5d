"""TTT-SCL, from arrays to arrays:

table -> views -> score -> posterior -> learner -> posterior -> outcome
"""

from typing import NamedTuple

import numpy as np

from tttscl_jax.api._memory import check_cost
from tttscl_jax.checks import Verdict
from tttscl_jax.effects import CausalModel, Sample, fit_model, sample_of
from tttscl_jax.learner import (
    Evidence,
    Opinion,
    TrainingSet,
    corrected,
    doubt_about,
    evidence_of,
    learn,
    training_set_of,
)
from tttscl_jax.posterior import (
    Inference,
    Posterior,
    View,
    combined,
    infer,
    obeying,
    stability_of,
    taken_as_given,
    verdict_on,
    views_of,
    warn_of_findings,
)
from tttscl_jax.runtime import Job, host_key, host_rng, subkey
from tttscl_jax.settings import Parts, Settings
from tttscl_jax.tables import Data, softened


class Outcome(NamedTuple):
    lead: Inference  # of the view with the largest share
    best: np.ndarray  # the DAG with the highest score
    posteriors: dict[str, Posterior]  # after each stage. The last is the answer
    doubt: float | None  # that the search's model holds. None for a given DAG
    opinion: Opinion | None  # the learner's
    checks: dict[str, Verdict]
    dag: np.ndarray
    sample: Sample
    model: CausalModel
    stability: np.ndarray | None
    training_set: TrainingSet | None


class Ensemble(NamedTuple):
    views: list[View]
    checks: dict[str, Verdict]
    inferences: list[Inference]  # the lead's first
    evidence: Evidence | None  # None for a given DAG, as is the doubt
    doubt: float | None
    posterior: Posterior

    @property
    def best(self) -> np.ndarray:
        """Score-based discovery is the special case that stops here."""
        lead, p = self.inferences[0], self.posterior.edge_probabilities()
        return lead.limits.paths.cut(lead.search.samples.best[: len(p), : len(p)], 1 + p)


def searched(job: Job, data: Data, settings: Settings, parts: Parts, *, keep_training_set: bool = False) -> Ensemble:
    key = host_key(settings.seed)
    with job.stage("checks"):
        check_cost(job, settings, data, parts, keep_training_set)
        views, checks = views_of(job, host_rng(subkey(key, "rows")), data, parts)
        if parts.dag:
            checks["dag"] = verdict_on(job, subkey(key, "dag"), data, parts.dag, views[0].inflation)

    if parts.dag:
        inferences = [taken_as_given(job, subkey(key, "search"), views[0], parts.dag, settings)]
    else:
        inferences = infer(job, subkey(key, "search"), views, settings)
    with job.stage("posterior"):
        evidence = None if parts.dag else evidence_of(inferences)
        doubt = None if evidence is None else doubt_about(job.mesh, parts.stacker, evidence)
        posterior = obeying(combined(inferences, doubt or 0), inferences[0].limits.paths)
    return Ensemble(views, checks, inferences, evidence, doubt, posterior)


def tttscl(job: Job, data: Data, settings: Settings, parts: Parts, *, keep_training_set: bool = False) -> Outcome:
    key = host_key(settings.seed)
    found = searched(job, data, settings, parts, keep_training_set=keep_training_set)
    views, checks, inferences, evidence, doubt, posterior = found
    lead = inferences[0]
    posteriors = {"ensemble": posterior}

    opinion = None
    if settings.network and evidence and doubt is not None:
        opinion = learn(job, key, lead, evidence, posterior, doubt, settings)
        with job.stage("posterior"):
            posterior = posteriors["network"] = corrected(host_rng(subkey(key, "correction")), inferences, opinion)

    with job.stage("model"):
        warn_of_findings(job, lead, posterior)
        dag = lead.limits.decode(opinion.edges if opinion and opinion.is_answer else posterior.edge_probabilities())
        sample = sample_of(softened(data, lead.view.soft), views[0].inflation)
        model = fit_model(job, subkey(key, "model"), sample.data, dag, posterior, settings)
    stability = stability_of(job, subkey(key, "bootstrap"), views, settings) if settings.bootstrap else None
    training_set = training_set_of(job, key, lead, settings) if keep_training_set else None
    checks["fit"] = lead.fit
    return Outcome(lead, found.best, posteriors, doubt, opinion, checks, dag, sample, model, stability, training_set)
