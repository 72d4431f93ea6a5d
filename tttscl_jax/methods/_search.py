"""The search, from a table and the settings."""

import math
from typing import NamedTuple

import numpy as np

from tttscl_jax.checks import listed
from tttscl_jax.graphs import Constraints
from tttscl_jax.methods._data import Data
from tttscl_jax.methods._parts import Parts, beliefs_about
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime import Job, host_rng, subkey
from tttscl_jax.scoring import (
    MOST_ROWS,
    Model,
    Problem,
    RegressionScore,
    RegressionScorer,
    Scorer,
    make_scorer,
    typical_rows,
)
from tttscl_jax.search import Budget, Corpus, GraphPrior, Posterior, edge_search, order_search, seed_graph

_ROWS_PER_PARENT = 4
_PLAIN_WIDTH = 10  # past it, an edge's prior odds fall, so that a variable expects no more parents than there


class Findings(NamedTuple):
    data: Data  # the rows that were searched
    problem: Problem
    scorer: Scorer
    prior: GraphPrior
    seed: np.ndarray
    posterior: Posterior
    corpus: Corpus


def search(job: Job, key: np.ndarray, data: Data, settings: Settings, parts: Parts, inflation: float = 1.0) -> Findings:
    """`inflation` is how far dependent rows overstate the evidence. The first rows must be a fair sample."""
    s = settings
    with job.stage("statistics"):
        score = built_in_score(s)
        reads_rows = Model(s.mechanism, s.noise, 1, True, max(data.levels)).needs_rows or np.isnan(data.x).any()
        # A user's score sees the table at its own size, and need know nothing of masks.
        data = data.rows(slice(MOST_ROWS)) if reads_rows and parts.score is None else data
        problem = data.problem(host_rng(subkey(key, "gaps")), is_padded=parts.score is None)
        built_in = RegressionScorer(job.mesh, problem, score)
        scorer = built_in if parts.score is None else make_scorer(job.mesh, problem, built_in, parts.score)
    prior = _prior(problem, data.window, settings, *beliefs_about(data, parts))
    with job.stage("seed"):
        start = s.seed_graph if parts.seed_graph is None else parts.seed_graph
        seed = seed_graph(job, subkey(key, "seed"), start, scorer, prior)

    temperature = s.temperature
    if s.kernel == "edge":  # it has no ladder to discount by
        temperature *= inflation
    if problem.has_gaps and (s.kernel == "edge" or scorer.gaps is None):  # filled cells will be read as real ones
        temperature *= 2 * problem.rows / typical_rows(~np.isnan(data.x)) - 1
    run = order_search if s.kernel == "order" else edge_search
    budget = Budget(s.chains, s.sweeps, s.kept_graphs, temperature, s.candidates)
    posterior, corpus = run(job, subkey(key, "chains"), scorer, prior, seed, budget)
    if not posterior.diagnostics["chains_agree"]:
        job.warn(
            "The chains disagree (R-hat {r_hat:.2f}; an edge's frequency differs by up to {edge_disagreement:.2f}), "
            "so the probabilities may change from run to run. Raise sweeps or chains.".format(**posterior.diagnostics)
        )
    _warn_if_crowded(job, data, posterior, prior)
    return Findings(data, problem, scorer, prior, seed, posterior, corpus)


def _warn_if_crowded(job: Job, data: Data, posterior: Posterior, prior: GraphPrior) -> None:
    candidates = posterior.diagnostics.get("candidates", prior.max_parents)
    room = min(candidates, prior.max_parents)
    is_full = (posterior.best.sum(0) >= room) & (prior.constraints.allowed.sum(0) > room)
    if is_full.any():
        names = listed([repr(data.names[j]) for j in np.flatnonzero(is_full)])
        limit = "--candidates" if candidates < prior.max_parents else "--max_parents, and by one per 4 rows"
        job.warn(
            f"The best graph gives {names} {room} parent(s), which is the cap set by {limit}. "
            "Further causes may be missed, reversed or taken for hidden ones."
        )


def built_in_score(settings: Settings) -> RegressionScore:
    return RegressionScore(settings.mechanism, settings.noise, settings.max_parents, settings.penalize)


def _prior(problem: Problem, causes: int, settings: Settings, known: Constraints, log_odds: np.ndarray) -> GraphPrior:
    allowed, required = known
    constraints = Constraints(allowed & problem.is_child[: problem.variables] | required, required)
    # With nearly as many parents as rows, any set fits pure noise so well that no penalty holds it back.
    supported = max(problem.rows // _ROWS_PER_PARENT, int(required.sum(0).max()), 1)
    # Under the paper's kernel, lambda is just as the paper has it.
    crowding = max(causes / _PLAIN_WIDTH, 1) if settings.kernel == "order" else 1
    prior = GraphPrior.of(constraints, min(settings.max_parents, supported), settings.edge_penalty + math.log(crowding))
    return prior._replace(log_odds=log_odds)
