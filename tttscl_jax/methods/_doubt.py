"""How far the search is believed: its edge probabilities, discounted as far as its model may fail on this table."""

from typing import NamedTuple

import networkx as nx
import numpy as np

from tttscl_jax.checks import Misfit, Verdict, check_fit, misfit_of, synthetic_rows_needed
from tttscl_jax.graphs import Draws
from tttscl_jax.methods._evidence import Evidence
from tttscl_jax.methods._faint_links import with_faint_links
from tttscl_jax.methods._hidden import Hidden
from tttscl_jax.methods._parts import Parts
from tttscl_jax.methods._search import Findings, search
from tttscl_jax.methods._settings import Settings
from tttscl_jax.methods._synthesis import source_of
from tttscl_jax.methods._window import same_step_share
from tttscl_jax.models import SURVEY_ROWS
from tttscl_jax.runtime import Job, host_rng, subkey
from tttscl_jax.search import discounted

_LEAST_DOUBT = 0.02  # it ranks the edges that the posterior puts at 0 or 1, and moves none by more


class Belief(NamedTuple):
    found: Findings  # with a column for each factor
    ensemble: np.ndarray  # over the evidence's columns
    fit: Verdict
    doubts: dict[str, float]  # the chance that the model is wrong, by each sign of it and `overall`
    first_rungs: np.ndarray  # those of the search before any factor
    draws: Draws  # from the coldest chains, over the same columns
    hidden: Hidden | None = None  # None if none were sought
    soft: np.ndarray = np.zeros(0, bool)  # the targets whose interventions were read as soft


def search_once(job: Job, key: np.ndarray, evidence: Evidence, settings: Settings, parts: Parts) -> Belief:
    found = search(job, key, evidence.data, settings, parts, evidence.inflation)
    with job.stage("checks"):
        misfit = _misfit(job, subkey(key, "fit"), found, settings)
        doubts = _doubts(evidence, found, misfit)
        doubts["overall"] = max(1 - float(np.prod([1 - doubt for doubt in doubts.values()])), _LEAST_DOUBT)
        ensemble = discounted(found.posterior.rungs, doubts["overall"], doubts["fit"], found.prior.log_odds)
        if found.problem.rows < len(evidence.data.x) and doubts["overall"] < 0.5:
            ensemble = with_faint_links(evidence.data, found, ensemble)
    fit = check_fit(evidence.data.names, misfit)
    draws = Draws.of(found.posterior.draws, evidence.data.own)
    return Belief(found, found.prior.constraints.impose(ensemble), fit, doubts, found.posterior.rungs, draws)


def _misfit(job: Job, key: np.ndarray, found: Findings, settings: Settings) -> Misfit:
    problem = found.problem
    best = found.posterior.best
    count = -(-synthetic_rows_needed(problem.rows, problem.variables) // SURVEY_ROWS)
    tables, _ = source_of(problem, found.scorer, best).each(job.mesh, key, np.zeros(count, int), settings.batch_size)
    real = np.where(problem.is_observed, problem.x, np.nan)[: problem.rows, : problem.variables]
    synthetic = np.concatenate(tables)
    if (
        not found.scorer.is_ordered.any()
    ):  # it makes no claim about ties, so its values are rounded as the real ones are
        for j in np.flatnonzero(problem.is_ordered):
            values = np.unique(real[:, j][~np.isnan(real[:, j])])
            synthetic[:, j] = values[np.searchsorted((values[1:] + values[:-1]) / 2, synthetic[:, j])]
    return misfit_of(host_rng(key), real, synthetic, best[:, : problem.own])


def _doubts(evidence: Evidence, found: Findings, misfit: Misfit) -> dict[str, float]:
    """Each rises from 0 to 1 between two values of its sign. A table that the model fits shows none of them."""
    data = evidence.data
    n, d = len(data.x), data.own
    own = np.s_[:d, :d]
    coldest = found.posterior.rungs[0][own]

    def ramp(value: float, harmless: float, damning: float) -> float:
        return float(np.clip((value - harmless) / (damning - harmless), 0, 1))

    # Errors in a cause's record let dependence leak past it, which shows as links that close loops.
    links = nx.Graph(coldest + coldest.T > 0.5)
    leaks = ramp(links.number_of_edges() - d + nx.number_connected_components(links), 0, 3)
    return {
        "fit": ramp(misfit.overall, 2.5, 6.5),
        # A wrong model, or a hidden factor, buys its fit with edges.
        "density": ramp((coldest - found.prior.constraints.required[own]).sum() / d, 2.0, 2.8),
        "dependent_rows": 1.0 if evidence.is_innovations else ramp(evidence.inflation, 1, 2),
        "coarse_values": leaks * ramp(float(np.mean(data.is_ordered[:d])), 0, 0.4),
        # The evidence rests on approximations for many rows.
        "few_rows": ramp(n, 2 * d + 20, d + 10),
        # A subject's mean holds some of its future, which leaks into the lags (Nickell, 1981).
        "short_series": ramp(n / evidence.subject_steps**2, 2, 20) if evidence.subject_steps else 0.0,
        # A system that outruns its steps is seen as sums of its states, which no DAG need describe (Gong et al., 2017).
        "long_steps": ramp(same_step_share(data, found.posterior.rungs[0]), 0.5, 0.7),
    }
