"""Hidden common causes: what they take from the search's edges, and their values as further columns."""

from typing import NamedTuple

import networkx as nx
import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.checks import listed
from tttscl_jax.graphs import Draws, greedy_dag
from tttscl_jax.methods._data import Data, Given
from tttscl_jax.methods._search import Findings, built_in_score
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime import Job, host_rng, pad_to, subkey
from tttscl_jax.scoring import MOST_ROWS, SAMPLE_ROWS, Model, RegressionScorer
from tttscl_jax.search import Budget, Mixed, Suspects, mixed_search

_LEAST_ROWS = 50  # with no intervention
_MOST_GAPS = 0.6  # of a column that may have a hidden cause
_MOST_GROUPS = 8  # that the fitted model holds


class Hidden(NamedTuple):
    probabilities: np.ndarray  # [d, d], over the user's columns: that a pair shares a hidden cause
    factors: np.ndarray  # [k, d]: what each likely factor acts on
    groups: np.ndarray  # [k, d]: the same, for the likely causes behind a few

    @classmethod
    def none(cls, d: int) -> "Hidden":
        return cls(np.zeros((d, d)), np.zeros((0, d), bool), np.zeros((0, d), bool))

    def revised(self, probabilities: np.ndarray) -> "Hidden":
        """A factor stays if its pairs still probably share a cause. The groups are those that remain beside it."""
        is_pair = ~np.eye(len(probabilities), dtype=bool)
        stays = [probabilities[np.outer(reach, reach) & is_pair].mean() > 0.5 for reach in self.factors]
        factors = self.factors[np.array(stays, bool)]
        if len(factors):  # which hides any group within its reach
            return Hidden(probabilities, factors, self.groups)
        return Hidden(probabilities, factors, groups_of(probabilities))

    def warning(self, names: list[str]) -> str:
        def members(reach: np.ndarray) -> list[str]:
            return [repr(names[j]) for j in np.flatnonzero(reach)]

        findings = [f"one factor behind {listed(members(reach))}" for reach in self.factors]
        findings += [f"one behind {' and '.join(members(reach))}" for reach in self.groups]
        return (
            f"There are probably hidden common causes: {'; '.join(findings)}. The edges allow for them. "
            "If you can measure one, add it as a column, and name it in --context if it is a batch or a site."
        )


def seek_hidden(
    job: Job, key: np.ndarray, data: Data, found: Findings, settings: Settings, inflation: float, misfit: float
) -> Mixed | None:
    """None if too few rows can speak. `misfit` is the chance that the model is wrong."""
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
    # Draws in the gaps keep the covariances, which is all that these chains read. They add noise, and no evidence.
    together = np.sort(known[may_share])[:3].prod()
    is_continuous = np.equal(data.kinds, "continuous")
    filled = data.rows(slice(MOST_ROWS)).among_others().filled(host_rng(subkey(key, "gaps")), is_continuous)
    scorer = _scorer(job, key, filled, settings)
    heat = settings.temperature * inflation * (1 / together + 1 - together)
    budget = Budget(settings.chains, settings.sweeps, 0, float(heat))
    # Ties, filled gaps and a wrong model distort a noise just as a hidden cause does.
    is_smooth = is_continuous[: data.own] & (settings.noise != "gaussian")
    suspects = Suspects(may_share, is_smooth * (1 - misfit) * np.maximum(1 - 4 * (1 - known), 0))
    return mixed_search(job, key, scorer, found.prior, found.posterior, suspects, budget)


def surviving(probabilities: Float[np.ndarray, "v v"], mixed: Mixed) -> Float[np.ndarray, "v v"]:
    """The search's edges stand wherever no hidden cause touches either end. Elsewhere they may go, or turn round."""
    is_confounded = pad_to(mixed.shared.max(1), len(probabilities))
    is_touched = is_confounded[:, None] | is_confounded[..., None]
    stays = 1 - mixed.mean(is_touched & ~mixed.edges)
    return probabilities * stays + probabilities.T * mixed.mean(is_touched & mixed.edges)


def surviving_draws(rng: np.random.Generator, draws: Draws, mixed: Mixed) -> Draws:
    """The same for each draw. Its edges may then form a cycle."""
    chosen = rng.choice(len(mixed.weights), len(draws.edges), p=mixed.weights / mixed.weights.sum())
    pairs, loaded = mixed.pairs[chosen], mixed.loaded[chosen]
    loaded &= loaded.sum(1, keepdims=True) > 1
    is_confounded = pad_to(pairs.any(1) | loaded, draws.edges.shape[-1])
    edges = np.where(is_confounded[:, None] | is_confounded[..., None], mixed.edges[chosen], draws.edges)
    return draws._replace(edges=edges, pairs=pairs | pairs.mT).with_factor(loaded)


def groups_of(pairs: Float[np.ndarray, "d d"]) -> Bool[np.ndarray, "k d"]:
    """Variables that all probably share hidden causes with each other are taken to share one."""
    cliques = [sorted(clique) for clique in nx.find_cliques(nx.Graph(pairs > 0.5)) if len(clique) > 1]
    cliques.sort(key=lambda clique: (-pairs[np.ix_(clique, clique)].sum(), clique))
    groups = [np.isin(np.arange(len(pairs)), clique) for clique in cliques[:_MOST_GROUPS]]
    return np.array(groups, bool).reshape(-1, len(pairs))


def with_hidden(
    job: Job,
    key: np.ndarray,
    data: Data,
    dag: Bool[np.ndarray, "v v"],
    reach: Bool[np.ndarray, "k d"],
    settings: Settings,
) -> Data:
    """The first rows, each beside a draw of its hidden causes. Under the model, that is a table with none hidden."""
    values = _scorer(job, key, data, settings).additive(dag).draw_hidden(host_rng(key), dag, reach)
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
