"""TTT-SCL: seed, search, and learn from what the search found."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from tttscl_jax import scoring
from tttscl_jax.graphs import Constraints
from tttscl_jax.methods import _network
from tttscl_jax.methods._budget import check_memory
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime._job import Job
from tttscl_jax.search._edge_search import EdgeTarget, edge_search
from tttscl_jax.search._findings import Findings
from tttscl_jax.search._order_search import OrderSettings, order_search
from tttscl_jax.search._seeds import seed_graph


class Evidence(NamedTuple):
    """What a learner is given: the weighted graphs, the statistics that fit their data sets, and the table."""

    findings: Findings
    stats: scoring.Stats
    x: np.ndarray


Learner = Callable[[Job, PRNGKeyArray, Settings, Evidence], np.ndarray]

# Score-based discovery is the special case whose learner returns the best graph.
LEARNERS: dict[str, Learner] = {
    "best": lambda job, key, settings, evidence: evidence.findings.graphs[0],
    "ensemble": lambda job, key, settings, evidence: evidence.findings.ensemble,
    "network": lambda job, key, settings, evidence: _network.learn(job, key, settings, *evidence),
}


def tttscl(
    job: Job, x: Float[np.ndarray, "n d"], settings: Settings, constraints: Constraints
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The edge probabilities after each stage, and the search's diagnostics, for a standardised table."""
    check_memory(job.mesh, settings, *x.shape)
    if settings.network:
        _network.announce_cost(job, settings, *x.shape)
    search_key, learner_key = jax.random.split(jax.random.key(settings.seed))
    seed, evidence = search(job, search_key, x, settings, constraints)
    stages = {"seed": seed}
    for name, learner in LEARNERS.items():
        if settings.network or name != "network":
            stages[name] = constraints.impose(learner(job, learner_key, settings, evidence))
    return stages, evidence.findings.diagnostics


def search(
    job: Job, key: PRNGKeyArray, x: Float[np.ndarray, "n d"], settings: Settings, constraints: Constraints
) -> tuple[np.ndarray, Evidence]:
    """The seed graph, and what the chains found from it."""
    s, (seed_key, chain_key) = settings, jax.random.split(key)
    with job.stage("statistics"):
        stats = jax.block_until_ready(scoring.prepare(x, s.mechanism, s.noise, s.max_parents, penalize=s.penalize))
    with job.stage("seed"):
        seed = seed_graph(job, seed_key, s.seed_graph, stats, constraints)
    if s.kernel == "order":
        chosen = OrderSettings(*(getattr(s, name) for name in OrderSettings._fields))
        findings = order_search(job, chain_key, stats, constraints, seed, chosen)
    else:
        target = EdgeTarget(stats, s.edge_penalty, s.temperature, constraints)
        with job.stage("chains"):
            findings = edge_search(
                job, chain_key, target, seed, chains=s.chains, sweeps=s.sweeps, kept_graphs=s.kept_graphs
            )
    if not findings.diagnostics["chains_agree"]:
        job.warn(
            "The chains disagree (R-hat {r_hat:.2f}; an edge's frequency differs by up to {edge_disagreement:.2f}), "
            "so the probabilities may change from run to run. Raise sweeps or chains.".format(**findings.diagnostics)
        )
    return seed, Evidence(findings, stats, x)
