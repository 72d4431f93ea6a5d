"""TTT-SCL: seed, search, and learn from what the search found."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from tttscl_jax import scoring
from tttscl_jax.graphs import Constraints, decode_dag
from tttscl_jax.graphs._decode import greedy_dag
from tttscl_jax.methods import _network
from tttscl_jax.methods._budget import check_memory
from tttscl_jax.methods._data import Data
from tttscl_jax.methods._imputation import impute
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime._job import Job
from tttscl_jax.scoring._families import fit_graphs
from tttscl_jax.scoring._score import take
from tttscl_jax.search._edge_search import EdgeTarget, edge_search
from tttscl_jax.search._findings import Findings
from tttscl_jax.search._order_search import OrderSettings, order_search
from tttscl_jax.search._seeds import host_rng, seed_graph

_ROWS_PER_PARENT = 4
_SYNTHETIC_ROWS = 1000


class Evidence(NamedTuple):
    """What a learner is given: the weighted graphs, the statistics that fit their data sets, and the table."""

    findings: Findings
    stats: scoring.Stats
    data: Data


Learner = Callable[[Job, PRNGKeyArray, Settings, Evidence], np.ndarray]

# Score-based discovery is the special case whose learner returns the best graph.
LEARNERS: dict[str, Learner] = {
    "best": lambda job, key, settings, evidence: evidence.findings.graphs[0],
    "ensemble": lambda job, key, settings, evidence: evidence.findings.ensemble,
    "network": lambda job, key, settings, evidence: _network.learn(job, key, settings, *evidence),
}


class Outcome(NamedTuple):
    stages: dict[str, np.ndarray]  # the edge probabilities after each. The last is the answer
    dag: np.ndarray
    diagnostics: dict[str, Any]
    training_curve: list[dict[str, float]]
    sim: scoring.SIM  # of the DAG
    synthetic: np.ndarray  # a table drawn from it


def tttscl(job: Job, data: Data, settings: Settings, constraints: Constraints) -> Outcome:
    # With nearly as many parents as rows, any set fits pure noise so well that no penalty holds it back.
    supported = max(len(data.x) // _ROWS_PER_PARENT, int(constraints.required.sum(0).max()), 1)
    settings = dataclasses.replace(settings, max_parents=min(settings.max_parents, supported))
    check_memory(job.mesh, settings, data)
    if settings.network:
        _network.announce_cost(job, settings, *data.x.shape)
    search_key, learner_key = jax.random.split(jax.random.key(settings.seed))
    seed, evidence = search(job, search_key, data, settings, constraints)
    stages = {"seed": seed}
    for name, learner in LEARNERS.items():
        if settings.network or name != "network":
            stages[name] = answer = constraints.impose(learner(job, learner_key, settings, evidence))
    dag = decode_dag(answer, constraints.required)
    with job.stage("model"):
        # An average over graphs can give a variable more parents than any one of them may.
        dag = greedy_dag(dag * (answer + constraints.required), settings.max_parents)
        sim = take(jax.device_get(fit_graphs(job.mesh, evidence.stats, dag[None])), 0)
        synthetic = _sample(learner_key, sim, _SYNTHETIC_ROWS, interventions=evidence.data.regimes(_SYNTHETIC_ROWS))
    return Outcome(
        stages, dag, evidence.findings.diagnostics, job.curves.get("training", []), sim, np.asarray(synthetic)
    )


_sample = jax.jit(scoring.sample, static_argnames="rows")


def search(
    job: Job, key: PRNGKeyArray, data: Data, settings: Settings, constraints: Constraints
) -> tuple[np.ndarray, Evidence]:
    """The seed graph, and what the chains found from it."""
    s, (seed_key, chain_key) = settings, jax.random.split(key)
    with job.stage("statistics"):
        weights, data = data.weights(), data._replace(x=impute(host_rng(key), data.x, data.levels))
        options: dict[str, Any] = {"weights": weights, "levels": data.levels or None, "penalize": s.penalize}
        stats = jax.block_until_ready(scoring.prepare(data.x, s.mechanism, s.noise, s.max_parents, **options))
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
    return seed, Evidence(findings, stats, data)
