"""The DAG's own mechanisms. They describe the user's values, and not what the search read."""

from typing import NamedTuple

import numpy as np

from tttscl_jax.posterior import Posterior, built_in_score, with_causes, with_hidden
from tttscl_jax.runtime import Job, host_rng, take
from tttscl_jax.scoring import MOST_ROWS, SIM, Influence, RegressionScorer, influence_of, sample_rows, source_of
from tttscl_jax.settings import Settings
from tttscl_jax.tables import Data

_SYNTHETIC_TABLES = 2  # for the report's histograms


class CausalModel(NamedTuple):
    data: Data  # what it was fitted to, with a column for each likely hidden cause
    dag: np.ndarray
    sim: SIM
    synthetic: np.ndarray  # a table drawn from it
    influence: Influence  # of the edges within the window


def fit_model(
    job: Job, key: np.ndarray, data: Data, dag: np.ndarray, posterior: Posterior, settings: Settings
) -> CausalModel:
    data = data.rows(sample_rows(len(data.x), MOST_ROWS))
    reach = np.r_[posterior.likely_factors(), posterior.likely_groups()]
    if len(reach):
        data = with_hidden(job, key, data.rows(host_rng(key).permutation(len(data.x))), dag, reach, settings)
        dag = with_causes(dag, reach, settings.max_parents)
    problem = data.problem(host_rng(key))
    scorer = RegressionScorer(job.mesh, problem, built_in_score(settings))
    source = source_of(problem, scorer, dag[None])
    tables, _ = source.draw(job.mesh, host_rng(key), np.zeros(_SYNTHETIC_TABLES, int))
    influence = take(influence_of(job.mesh, problem, dag, source.models), np.nonzero(dag)[0] < data.window)
    return CausalModel(data, dag, scorer.sim(source.models), np.concatenate(tables)[:, : len(dag)], influence)
