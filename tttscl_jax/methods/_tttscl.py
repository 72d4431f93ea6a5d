"""TTT-SCL: Problem -> Score -> Posterior -> Learner."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from tttscl_jax.checks import Verdict, listed
from tttscl_jax.graphs import Constraints, Draws, ForbiddenPaths, Limits, decode_dag, greedy_dag
from tttscl_jax.methods._answer import answer, together
from tttscl_jax.methods._belief import believe
from tttscl_jax.methods._budget import check_memory
from tttscl_jax.methods._data import Data
from tttscl_jax.methods._doubt import Belief
from tttscl_jax.methods._effects import Sample, sample_of
from tttscl_jax.methods._evidence import Evidence, views_of
from tttscl_jax.methods._experiments import softened
from tttscl_jax.methods._forbidden_paths import conditioned
from tttscl_jax.methods._hidden import Hidden, with_causes, with_hidden
from tttscl_jax.methods._network import TrainedNetwork
from tttscl_jax.methods._parts import Parts
from tttscl_jax.methods._plan import ROWS, announce_cost, plan_for_table
from tttscl_jax.methods._search import built_in_score
from tttscl_jax.methods._settings import Settings
from tttscl_jax.methods._synthesis import Source, TrainingSet, source_of
from tttscl_jax.methods._window import by_lag
from tttscl_jax.runtime import Job, host_key, host_rng, subkey, take
from tttscl_jax.scoring import SIM, Influence, RegressionScorer, influence_of, standard_width

_SYNTHETIC_TABLES = 2  # of the DAG, for the report's histograms


class CausalModel(NamedTuple):
    data: Data  # what it was fitted to, with a column for each likely hidden cause
    dag: np.ndarray
    sim: SIM
    synthetic: np.ndarray  # a table drawn from it
    influence: Influence  # of the edges within the window


class Outcome(NamedTuple):
    """The graphs are over the table's columns, the given ones included."""

    stages: dict[str, np.ndarray]  # the edge probabilities after each. The last is the answer
    dag: np.ndarray
    draws: Draws  # from the search's posterior
    limits: Limits
    sample: Sample
    hidden: np.ndarray | None  # that each pair of the user's columns shares a hidden cause
    soft: np.ndarray  # the targets whose interventions were read as soft
    diagnostics: dict[str, Any]
    checks: dict[str, Verdict]
    doubts: dict[str, float]
    stability: np.ndarray | None  # the share of resamples whose DAG has each edge, at any lag
    model: CausalModel
    network: TrainedNetwork | None
    training_set: TrainingSet | None


def tttscl(job: Job, data: Data, settings: Settings, parts: Parts, *, keep_training_set: bool = False) -> Outcome:
    check_memory(job.mesh, settings, data)
    if settings.network and parts.module is None and parts.broad is None:
        announce_cost(job, *plan_for_table(job.mesh, settings, data, standard_width(data.own)))
    key = host_key(settings.seed)
    with job.stage("checks"):
        views, checks = views_of(host_rng(subkey(key, "rows")), data, keeps_layout=parts.score is not None)
    _warn_of(job, checks)
    answers = []
    for view in views:
        with job.again("innovations") if view.is_innovations else contextlib.nullcontext():
            answers.append(answer(job, key, view, settings, parts, needs_source=keep_training_set))
    evidence, belief, source, network, stages, draws, sought = together(host_rng(subkey(key, "views")), answers)
    _warn_of_belief(job, data, belief)

    data = softened(data, belief.soft)
    found = belief.found
    hidden = sought or Hidden.none(data.own)
    d = len(data.names)
    limits = _limits(data, belief, parts)
    # Score-based discovery is the special case that stops at the best graph.
    stages = {"seed": found.seed[:d, :d], "best": found.posterior.best[:d, :d], **stages}
    training_set = None
    if source and keep_training_set:
        with job.stage("synthesis"):
            training_set = _training_set(job, subkey(key, "training set"), source, evidence, settings)
    if parts.forbidden_paths:
        stages["best"] = limits.paths.cut(stages["best"], belief.ensemble + limits.constraints.required)
        searched = draws
        for stage in list(stages)[2:]:
            stages[stage], draws = conditioned(host_rng(subkey(key, "paths")), stages[stage], searched, limits)

    reach = np.r_[hidden.factors, hidden.groups]
    if len(reach):
        job.warn(hidden.warning(data.names))
    dag = _dag([*stages.values()][-1], limits)
    sample = sample_of(data, views[0].inflation)
    with job.stage("model"):
        model = _fit_model(job, subkey(key, "model"), sample.data, dag, reach, settings)
    return Outcome(
        stages=stages,
        dag=dag,
        draws=draws,
        limits=limits,
        sample=sample,
        hidden=None if sought is None else sought.probabilities,
        soft=belief.soft,
        diagnostics=found.posterior.diagnostics,
        checks=checks | {"fit": belief.fit},
        doubts=belief.doubts,
        stability=_stability(job, subkey(key, "bootstrap"), evidence, settings, parts) if settings.bootstrap else None,
        model=model,
        network=network,
        training_set=training_set,
    )


def _warn_of_belief(job: Job, data: Data, belief: Belief) -> None:
    _warn_of(job, {"fit": belief.fit})
    if belief.doubts["long_steps"] > 0.5:
        job.warn(
            "Most links act within one step, so the system is probably faster than the steps. Directions and lags "
            "are then hard to tell, and the probabilities were made less sure. Record it more often if you can."
        )
    if belief.soft.any():
        targets = listed([repr(data.names[j]) for j in np.flatnonzero(belief.soft)])
        job.warn(
            f"Some targets still follow their causes where they were set. So the interventions on {targets} were "
            "read as soft: as shifts, which leave the causes at work."
        )


def _warn_of(job: Job, checks: dict[str, Verdict]) -> None:
    for check in checks.values():
        if not check["passed"]:
            job.warn(check["message"])


def _limits(data: Data, belief: Belief, parts: Parts) -> Limits:
    d, prior = len(data.names), belief.found.prior
    constraints = Constraints(*(mask[:d, :d] for mask in prior.constraints))
    return Limits(constraints, prior.max_parents, ForbiddenPaths(parts.forbidden_paths, data.variables))


def _dag(probabilities: np.ndarray, limits: Limits) -> np.ndarray:
    """An average over graphs can break a limit that every one of them keeps."""
    strengths = probabilities + limits.constraints.required
    dag = greedy_dag(decode_dag(probabilities, limits.constraints.required) * strengths, limits.max_parents)
    return limits.paths.cut(dag, strengths)


def _training_set(job: Job, key: np.ndarray, source: Source, evidence: Evidence, settings: Settings) -> TrainingSet:
    drawn = source.each(job.mesh, key, np.arange(len(source.corpus.graphs)), settings.batch_size)
    d = evidence.data.window
    tables, is_set = (part[:, : min(source.rows, ROWS), :d] for part in drawn)
    for j, labels in evidence.labels.items():
        if j < d:
            tables[..., j] = labels[tables[..., j].astype(int)]
    return TrainingSet(source.corpus.graphs[:, :d, :d], source.corpus.weights, tables, is_set)


def _fit_model(
    job: Job, key: np.ndarray, data: Data, dag: np.ndarray, reach: np.ndarray, settings: Settings
) -> CausalModel:
    """The DAG's mechanisms and a table from them. They describe the user's own values, and not what the search read."""
    if len(reach):
        data = with_hidden(job, key, data.rows(host_rng(key).permutation(len(data.x))), dag, reach, settings)
        dag = with_causes(dag, reach, settings.max_parents)
    problem = data.problem(host_rng(key))
    scorer = RegressionScorer(job.mesh, problem, built_in_score(settings))
    source = source_of(problem, scorer, dag)
    tables, _ = source.each(job.mesh, key, np.zeros(_SYNTHETIC_TABLES, int), settings.batch_size)
    influence = take(influence_of(problem, dag), np.nonzero(dag)[0] < data.window)
    return CausalModel(data, dag, scorer.sim(source.models), np.concatenate(tables), influence)


def _stability(job: Job, key: np.ndarray, evidence: Evidence, settings: Settings, parts: Parts) -> np.ndarray:
    """Searches again on each resample. A row drawn twice counts once, or a flexible model would fit the pair."""
    n, d = len(evidence.data.x), evidence.data.own

    def advance(state: dict, start: int, stop: int) -> dict:
        for own_key in (subkey(key, str(k)) for k in range(start, stop)):
            rows = np.unique(host_rng(own_key).integers(n, size=n))
            belief = believe(job.quiet(), own_key, evidence._replace(data=evidence.data.rows(rows)), settings, parts)
            dag = _dag(belief.ensemble, _limits(evidence.data, belief, parts))
            state["edges"] += by_lag(evidence.data, dag).any(0)
        return state

    with job.stage("bootstrap"):
        return (
            job.loop("bootstrap", advance, {"edges": np.zeros((d, d), np.int32)}, settings.bootstrap)["edges"]
            / settings.bootstrap
        )
