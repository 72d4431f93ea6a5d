"""Hidden common causes. Each is a standard normal root that acts by straight lines, on a pair or as a wide factor.

A search finds which variables they act on. Wherever their values are needed, as in synthesis, they are drawn given
each row, and become further columns.
"""

from typing import Any

import numpy as np
from jaxtyping import Bool

from tttscl_jax.graphs import FACTORS, decode_dag, greedy_dag, mean_matrix
from tttscl_jax.posterior._posterior import Posterior
from tttscl_jax.posterior._search import Search, built_in_score
from tttscl_jax.posterior._views import View
from tttscl_jax.runtime import Job, host_rng, pad_to, subkey
from tttscl_jax.scoring import MOST_ROWS, SAMPLE_ROWS, Model, RegressionScorer
from tttscl_jax.search import Budget, Mixed, Suspects, mixed_search
from tttscl_jax.settings import ALL_HIDDEN, FACTOR, SOME_HIDDEN, Settings, may_use
from tttscl_jax.tables import Data, Given

_LEAST_ROWS = 50  # with no intervention
_MOST_GAPS = 0.6  # of a column that may have a hidden cause
_MOST_FACTORS = 2
_SOME_LOADING = 0.3
_FACTOR_SHARE = 0.95  # of its chance. The rest ranks the edges that the factor explains away


def seek_hidden(job: Job, key: np.ndarray, view: View, found: Search, settings: Settings) -> Mixed | None:
    """None if they are not wanted, or too few rows can speak."""
    if not settings.hidden_causes or not may_use(job, SOME_HIDDEN, view.parts.obstacles):
        return None
    data = view.modelled
    if data.intervened is not None:
        data = data.rows(~data.intervened[:, ~data.intervened.all(0)].any(1))
    known = (~np.isnan(data.x[:, : data.own])).sum(0) / max(len(data.x), 1)
    # One normal noise does not describe three categories.
    may_share = (
        found.problem.is_child[: data.own] & np.less_equal(data.levels[: data.own], 2) & (known > 1 - _MOST_GAPS)
    )
    if may_share.sum() < 2:
        return None
    if len(data.x) < _LEAST_ROWS:
        job.warn(f"Hidden causes were not sought, since that takes {_LEAST_ROWS} rows with no intervention.")
        return None
    may_use(job, ALL_HIDDEN, view.parts.obstacles)
    # Draws in the gaps keep the covariances, which is all that these chains read. They add noise, and no evidence.
    together = np.sort(known[may_share])[:3].prod()
    is_continuous = np.equal(data.kinds, "continuous")
    filled = data.rows(slice(MOST_ROWS)).among_others().filled(host_rng(subkey(key, "gaps")), is_continuous)
    is_as_searched = isinstance(found.scorer, RegressionScorer) and np.array_equal(filled.x, found.data.x)
    scorer: Any = found.scorer if is_as_searched else _scorer(job, key, filled, settings)
    temperature = settings.temperature * view.inflation * (1 / together + 1 - together)
    budget = Budget(settings.chains, settings.sweeps, 0, float(temperature))
    # Ties and filled gaps distort a noise just as a hidden cause does.
    is_smooth = is_continuous[: data.own] & (settings.noise != "gaussian")
    suspects = Suspects(may_share, is_smooth / view.inflation * np.maximum(1 - 4 * (1 - known), 0))
    return mixed_search(job, key, scorer, found.prior, found.samples, suspects, budget)


def with_hidden_causes(job: Job, key: np.ndarray, found: Search, mixed: Mixed, slot: int) -> Posterior:
    """The mixed graphs, in which every variable that no hidden cause touches is sampled again under the full score.

    The graphs' factor takes that `slot`.
    """
    if found.samples.redraw:
        edges, sources = found.samples.redraw(job, key, mixed.edges, mixed.is_confounded, mixed.weights)
        weights = np.ones(len(sources))
    else:
        edges, sources, weights = mixed.edges, np.arange(len(mixed.weights)), mixed.weights
    factors = np.zeros((len(sources), FACTORS, mixed.loaded.shape[1]), bool)
    factors[:, slot] = mixed.loaded[sources]
    return Posterior(edges, mixed.pairs[sources], factors, weights).reweighted(weights)


def with_factor(
    job: Job, key: np.ndarray, view: View, mixed: Mixed | None, found: Search, settings: Settings
) -> View | None:
    """A factor misleads the search everywhere. So if one is likely, a further view has a draw of it as a column."""
    if mixed is None or len(view.data.having("hidden")) == _MOST_FACTORS:
        return None
    chance = min(float(mixed.weights @ mixed.has_factor), 1.0)
    if chance <= 0.5 or not may_use(job, FACTOR, view.parts.obstacles):
        return None
    reach = mixed.weights @ mixed.loaded > _SOME_LOADING * chance
    dag = greedy_dag(decode_dag(mean_matrix(mixed.edges, mixed.weights)), settings.max_parents)
    data = with_hidden(job, subkey(key, "factor"), view.modelled, dag, reach[None], settings)
    return view.further("factor", data=data, share=view.share * chance * _FACTOR_SHARE)


def with_hidden(
    job: Job,
    key: np.ndarray,
    data: Data,
    dag: Bool[np.ndarray, "v v"],
    reach: Bool[np.ndarray, "k d"],
    settings: Settings,
) -> Data:
    """The first rows, each beside a draw of its hidden causes. Under the model, that is a table with none hidden."""
    scorer = _scorer(job, key, data, settings)
    values = scorer.additive(scorer.best_views(dag)).draw_hidden(host_rng(key), dag, reach)
    first = len(data.having("hidden")) + 1
    columns = [Given(f"hidden_{first + k}", "hidden") for k in range(len(reach))]
    return data.rows(slice(len(values))).beside(columns, values)


def with_causes(dag: Bool[np.ndarray, "v v"], reach: Bool[np.ndarray, "k d"], max_parents: int) -> np.ndarray:
    """The graph for `with_hidden`'s table."""
    size = len(dag) + len(reach)
    strengths = pad_to(2.0 * dag, size, size)
    strengths[len(dag) :, : reach.shape[1]] = reach
    return greedy_dag(strengths, max_parents)


def _scorer(job: Job, key: np.ndarray, data: Data, settings: Settings) -> RegressionScorer:
    """On the first rows: as many as it keeps in full."""
    reads_rows = Model(settings.mechanism, settings.noise, 1, True, max(data.levels)).needs_rows
    problem = data.rows(slice(MOST_ROWS if reads_rows else SAMPLE_ROWS)).problem(host_rng(key))
    return RegressionScorer(job.mesh, problem, built_in_score(settings))
