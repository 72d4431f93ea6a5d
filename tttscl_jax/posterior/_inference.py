"""The one control flow of every view: search it, check it, add hidden causes, and see whether it calls for another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tttscl_jax.checks import Verdict, check_fit
from tttscl_jax.graphs import Constraints, ForbiddenPaths, Limits, relabelled
from tttscl_jax.posterior._conditions import with_hard_targets, within_conditions, without_effects
from tttscl_jax.posterior._doubt import doubts_about, misfit_to, temperature_weights
from tttscl_jax.posterior._faint_links import with_faint_links
from tttscl_jax.posterior._forbidden_paths import without_paths
from tttscl_jax.posterior._hidden import seek_hidden, with_factor, with_hidden_causes
from tttscl_jax.posterior._posterior import Posterior
from tttscl_jax.posterior._search import Search, search
from tttscl_jax.posterior._views import View
from tttscl_jax.runtime import Job, regroup, subkey
from tttscl_jax.search import Mixed
from tttscl_jax.settings import Settings
from tttscl_jax.tables import Data

_MISTAKEN = 0.75  # at full doubt, the share of hidden causes that are taken for what a wrong model leaves over


class Inference(NamedTuple):
    """What one view of the table says."""

    view: View
    search: Search
    fit: Verdict
    doubts: dict[str, float]  # the chance that the model is wrong, by each sign of it and `overall`
    posterior: Posterior  # over the columns of the table's own view
    has_hidden: bool  # whether hidden causes were sought

    @property
    def limits(self) -> Limits:
        data, prior = self.view.data, self.search.prior
        v = len(data.names) - len(data.having("hidden"))
        constraints = Constraints(*(mask[:v, :v] for mask in prior.constraints))
        return Limits(constraints, prior.max_parents, ForbiddenPaths(self.view.parts.forbidden_paths, data.variables))


# A replacement is searched in place of a view that turned out to be the wrong one.
REPLACEMENTS: tuple[Callable[[View, Search, dict], View | None], ...] = (
    with_hard_targets,
    without_paths,
    with_faint_links,
)


def infer(job: Job, key: np.ndarray, views: list[View], settings: Settings) -> list[Inference]:
    """Of these views and any that they call for, the one with the largest share first."""
    inferences = []
    while views:
        found = job.together(lambda view: _infer_one(job, key, view, settings), views)
        inferences += [inference for inference, _ in found if inference]
        views = [view for _, further in found for view in further]
    regroup()
    return sorted(_with_factors_in_doubt(inferences), key=lambda inference: -inference.view.share)


def _with_factors_in_doubt(inferences: list[Inference]) -> list[Inference]:
    """A dense graph passes for a factor. So one that leaves the graph dense hands most of its share back."""
    shares = {each.view.name: each.view.share for each in inferences}
    for each in reversed(inferences):
        if each.view.without_factor is not None:
            returned = shares[each.view.name] * _MISTAKEN * each.doubts["density"]
            shares[each.view.name] -= returned
            shares[each.view.without_factor] += returned
    return [each._replace(view=each.view._replace(share=shares[each.view.name])) for each in inferences]


def combined(inferences: list[Inference]) -> Posterior:
    if len(inferences) == 1:
        return inferences[0].posterior
    return Posterior.mixture([each.view.share for each in inferences], [each.posterior for each in inferences])


def _infer_one(job: Job, key: np.ndarray, view: View, settings: Settings) -> tuple[Inference | None, list[View]]:
    key = subkey(key, view.name)
    with job.again(view.name):
        found = search(job, key, view, settings)
        with job.stage("checks"):
            misfit = misfit_to(job.mesh, subkey(key, "fit"), found)
            doubts = doubts_about(view, found, misfit)
            if replacement := next(filter(None, (replace(view, found, doubts) for replace in REPLACEMENTS)), None):
                return None, [replacement]
        with job.stage("hidden"):
            mixed = seek_hidden(job, subkey(key, "hidden"), view, found, settings, doubts)
            posterior = _posterior(job, subkey(key, "posterior"), view.data, found, doubts, mixed)
            alternative = _alternative(job, key, view, found, doubts, mixed, settings)
    further = [alternative] if alternative else []
    view = view._replace(share=view.share - sum(other.share for other in further))
    return Inference(view, found, check_fit(view.data.names, misfit), doubts, posterior, mixed is not None), further


def _alternative(
    job: Job,
    key: np.ndarray,
    view: View,
    found: Search,
    doubts: dict[str, float],
    mixed: Mixed | None,
    settings: Settings,
) -> View | None:
    """One that takes a part of this view's share."""
    if "apart" in view.name:  # it has no edges for another view to question
        return None
    return (
        without_effects(view, doubts)
        or within_conditions(job, view, found, doubts)
        or with_factor(job, key, view, mixed, found, settings)
    )


def _posterior(
    job: Job, key: np.ndarray, data: Data, found: Search, doubts: dict[str, float], mixed: Mixed | None
) -> Posterior:
    """A mixture over the temperatures, and over graphs with and without hidden causes."""
    heats = temperature_weights(doubts["overall"], len(found.samples.by_temperature))
    parts = [Posterior.of(edges, data.own) for edges in found.samples.by_temperature]
    shares = heats
    if mixed is not None and (weights := mixed.weights * mixed.is_confounded.any(1)).any():
        share = weights.sum() * (1 - _MISTAKEN * doubts["overall"])
        parts.append(
            with_hidden_causes(job, key, found, mixed._replace(weights=weights), heats, len(data.having("hidden")))
        )
        shares = np.append((1 - share) * heats, share)
    return factor_columns_as_factors(Posterior.mixture(shares, parts), data)


def factor_columns_as_factors(posterior: Posterior, data: Data) -> Posterior:
    """A column of a factor's draws stands for that factor, which acts on the column's children."""
    columns, v = data.having("hidden"), len(data.names)
    if not columns:
        return posterior
    factors = posterior.factors.copy()
    for slot, i in enumerate(columns):
        children = posterior.edges[:, i * v : i * v + data.own].toarray()
        factors[:, slot] = children & (children.sum(1, keepdims=True) > 1)
    edges = relabelled(posterior.edges, np.where(np.isin(np.arange(v), columns), -1, np.arange(v)))
    return posterior._replace(edges=edges, factors=factors)
