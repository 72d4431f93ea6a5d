"""This machine's rates for each kind of work that `discover` does, through the programs that it uses."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from tttscl_jax.graphs import Constraints
from tttscl_jax.learner import make_learner
from tttscl_jax.runtime import Job, Validated, best_time, chunk_size, host_key, program, replicate, setting, sharded_map
from tttscl_jax.scoring import RegressionScore, RegressionScorer, Stats, local_score, make_problem, source_of
from tttscl_jax.search import Budget, GraphPrior, edge_search, order_search
from tttscl_jax.settings import Settings
from tttscl_jax.simulation import linear_table, random_families
from tttscl_jax.tables import Data
from tttscl_jax.training import train

_MOST_PARENTS = 6
# Each measurement does a fixed amount of work, which takes about a second on two cores at a `scale` of 1.
_FAMILIES = {"linear": 2**21, "nonlinear": 2**16, "adaptive": 2**10}
_SWEEPS = 40
_TRAINING_STEPS = 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class Workload(Validated):
    variables: int = setting(20, "Of the simulated table.", low=2, high=1500)
    rows: int = setting(1000, "Of the simulated table.", low=10, high=10**6)
    scale: float = setting(
        1.0, "Multiplies the work in each measurement. Raise it on an accelerator.", low=1e-3, high=1e3
    )


def throughput(workload: Workload, settings: Settings) -> dict[str, Callable[[], dict[str, Any]]]:
    """Each measurement, ready to run. None counts compilation."""
    x, graph = linear_table(workload.variables, workload.rows)
    scores = {f"{name}_scores": functools.partial(_scores, x, name, workload.scale) for name in _FAMILIES}
    moves = {
        f"{kernel}_moves": functools.partial(_moves, x, graph, kernel, settings.chains, workload.scale)
        for kernel in ("order", "edge")
    }
    steps = max(round(_TRAINING_STEPS * workload.scale), 1)
    return scores | moves | {"training_steps": functools.partial(training_rate, x, graph, settings, steps)}


def training_rate(x: np.ndarray, graph: np.ndarray, settings: Settings, steps: int) -> dict[str, Any]:
    """Whole steps: synthesis, the network's inputs, and the update."""
    mesh = Job().mesh
    key = host_key(0)
    problem = make_problem(x)
    scorer = RegressionScorer(mesh, problem, RegressionScore(settings.mechanism, settings.noise))
    source = source_of(problem, scorer, graph[None])
    learner, _, schedule = make_learner(mesh, key, settings, Data.continuous(x), source, None)
    seconds, _ = best_time(lambda: train(key, learner, dataclasses.replace(schedule, steps=steps)).curve, 2)
    return _rate(steps, seconds) | {"model_size": settings.model_size, "batch_size": settings.batch_size}


def _scores(x: np.ndarray, mechanism: str, scale: float) -> dict[str, Any]:
    """Fresh families of one to six parents."""
    mesh = Job().mesh
    noise = "adaptive" if mechanism == "adaptive" else "gaussian"
    problem = make_problem(x, is_padded=False)
    scorer = RegressionScorer(mesh, problem, RegressionScore(mechanism, noise, _MOST_PARENTS))
    count = max(round(_FAMILIES[mechanism] * scale * 20 / x.shape[1]), 1)  # the masks of wide tables are large
    families = replicate(random_families(count, x.shape[1], _MOST_PARENTS), mesh)
    at_once = chunk_size(mesh, scorer.views * scorer.score_bytes)
    seconds, _ = best_time(lambda: _score_all(mesh, at_once, scorer.stats, families), 2)
    return _rate(count, seconds)


@program(static=1)
def _score_all(mesh: Mesh, at_once: int, stats: Stats, families: tuple) -> Array:
    return sharded_map(lambda stats, family: local_score(stats, *family), stats, families, mesh, at_once)


def _moves(x: np.ndarray, graph: np.ndarray, kernel: str, chains: int, scale: float) -> dict[str, Any]:
    """On the linear score. The time is that of the whole `chains` stage, with its bookkeeping."""
    d = x.shape[1]
    scorer = RegressionScorer(Job().mesh, make_problem(x), RegressionScore("linear", "gaussian"))
    budget = Budget(chains, max(round(_SWEEPS * scale), 1), kept_graphs=1)
    run = order_search if kernel == "order" else edge_search

    def seconds() -> float:
        job = Job()
        run(job, host_key(0), scorer, GraphPrior.of(Constraints.none(d)), graph, budget)
        return job.seconds["chains"].run

    return _rate(chains * budget.sweeps * d, min(seconds() for _ in range(3))) | {"chains": chains}


def _rate(count: int, seconds: float) -> dict[str, Any]:
    return {"per_second": count / seconds, "count": count, "seconds": seconds}
