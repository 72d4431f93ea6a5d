"""TTT-SCL, from arrays to arrays:

table -> views -> score -> posterior -> learner -> posterior -> outcome
"""

from typing import NamedTuple

import numpy as np

from tttscl_jax.api._memory import check_cost
from tttscl_jax.checks import Verdict
from tttscl_jax.effects import CausalModel, Sample, fit_model, sample_of
from tttscl_jax.learner import Opinion, TrainingSet, corrected, learn, training_set_of
from tttscl_jax.posterior import (
    Inference,
    Posterior,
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
    posteriors: dict[str, Posterior]  # after each stage. The last is the answer
    opinion: Opinion | None  # the learner's
    checks: dict[str, Verdict]
    dag: np.ndarray
    sample: Sample
    model: CausalModel
    stability: np.ndarray | None
    training_set: TrainingSet | None


def tttscl(job: Job, data: Data, settings: Settings, parts: Parts, *, keep_training_set: bool = False) -> Outcome:
    key = host_key(settings.seed)
    with job.stage("checks"):
        check_cost(job, settings, data, parts)
        views, checks = views_of(job, host_rng(subkey(key, "rows")), data, parts)
        if parts.dag:
            checks["dag"] = verdict_on(job, subkey(key, "dag"), data, parts.dag, views[0].inflation)

    if parts.dag:
        inferences = [taken_as_given(job, subkey(key, "search"), views[0], parts.dag, settings)]
    else:
        inferences = infer(job, subkey(key, "search"), views, settings)
    lead = inferences[0]
    with job.stage("posterior"):
        posterior = obeying(combined(inferences), lead.limits.paths)
    posteriors = {"ensemble": posterior}

    opinion = None
    if settings.network:
        opinion = learn(job, key, posterior, inferences, settings)
        with job.stage("posterior"):
            posterior = posteriors["network"] = corrected(job, key, posterior, opinion, lead, settings)

    with job.stage("model"):
        warn_of_findings(job, lead, posterior)
        dag = lead.limits.decode(opinion.edges if opinion and opinion.is_answer else posterior.edge_probabilities())
        sample = sample_of(softened(data, lead.view.soft), views[0].inflation)
        model = fit_model(job, subkey(key, "model"), sample.data, dag, posterior, settings)
    stability = stability_of(job, subkey(key, "bootstrap"), views, settings) if settings.bootstrap else None
    training_set = training_set_of(job, key, lead, settings) if keep_training_set else None
    return Outcome(lead, posteriors, opinion, checks | {"fit": lead.fit}, dag, sample, model, stability, training_set)
