"""A user's own DAG, which is taken as the whole posterior, and tested."""

import numpy as np

from tttscl_jax.checks import Verdict, check_dag
from tttscl_jax.graphs import FACTORS, as_rows
from tttscl_jax.posterior._inference import Inference
from tttscl_jax.posterior._misfit import misfit_to
from tttscl_jax.posterior._posterior import Posterior
from tttscl_jax.posterior._search import search
from tttscl_jax.posterior._views import View
from tttscl_jax.runtime import Job, host_rng, pad_to, subkey
from tttscl_jax.settings import Settings
from tttscl_jax.tables import Data, GivenDag


def taken_as_given(job: Job, key: np.ndarray, view: View, dag: GivenDag, settings: Settings) -> Inference:
    found = search(job, key, view, settings)
    with job.stage("checks"):
        misfit = misfit_to(job.mesh, subkey(key, "fit"), found)
    # The widest hidden causes are factors. Any others act on each pair of their effects.
    d = len(dag.edges)
    reach = dag.reach[np.argsort(-dag.reach.sum(1), kind="stable")]
    factors, others = np.split(reach, [min(np.sum(reach.sum(1) > 2), FACTORS)])
    pairs = others.T @ others & ~np.eye(d, dtype=bool)
    posterior = Posterior(as_rows(dag.edges[None]), as_rows(pairs[None]), pad_to(factors, FACTORS, d)[None], np.ones(1))
    return Inference(view, found, misfit, posterior, has_hidden=bool(len(reach)))


def verdict_on(job: Job, key: np.ndarray, data: Data, dag: GivenDag, inflation: float) -> Verdict:
    is_set = np.zeros(data.x.shape, bool) if data.intervened is None else data.intervened
    is_categorical = [count > 0 for count in data.levels]
    verdict = check_dag(host_rng(key), data.names, data.among_others().x, is_categorical, is_set, inflation, *dag)
    if not verdict["passed"]:
        job.warn(verdict["message"])
    return verdict
