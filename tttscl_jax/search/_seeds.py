"""The DAG at which the chains start."""

import jax
import numpy as np
from jaxtyping import Bool, PRNGKeyArray

from tttscl_jax.graphs import Constraints
from tttscl_jax.graphs._cpdag import extend
from tttscl_jax.graphs._decode import greedy_dag
from tttscl_jax.runtime._job import Job
from tttscl_jax.scoring import Stats
from tttscl_jax.scoring._stats import correlation
from tttscl_jax.search._notears import notears
from tttscl_jax.search._pc import pc

SEED_GRAPHS = ("notears", "pc", "random")


def seed_graph(
    job: Job, key: PRNGKeyArray, name: str, stats: Stats, constraints: Constraints
) -> Bool[np.ndarray, "d d"]:
    """A DAG within the constraints and the limit on parents."""
    matrix, rng = correlation(stats), host_rng(key)
    if name == "notears":
        strengths = notears(job, key, matrix, constraints.allowed)
    elif name == "pc":
        strengths = extend(pc(matrix, int(np.max(stats.gram.rows))), rng) * np.abs(matrix)
    else:
        strengths = rng.random(matrix.shape) * (rng.random(matrix.shape) < 1 / len(matrix))
    return greedy_dag(np.where(constraints.required, np.inf, strengths * constraints.allowed), stats.model.max_parents)


def host_rng(key: PRNGKeyArray) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))
