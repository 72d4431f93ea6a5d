"""The one control flow of every view: search it, check it, add hidden causes, and see whether it calls for another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tttscl_jax.checks import Misfit, Verdict, check_fit
from tttscl_jax.graphs import Constraints, ForbiddenPaths, Limits, relabelled
from tttscl_jax.posterior._conditions import with_hard_targets, within_conditions
from tttscl_jax.posterior._faint_links import with_faint_links
from tttscl_jax.posterior._forbidden_paths import without_paths
from tttscl_jax.posterior._hidden import seek_hidden, with_factor, with_hidden_causes
from tttscl_jax.posterior._misfit import misfit_to
from tttscl_jax.posterior._posterior import Posterior
from tttscl_jax.posterior._search import Search, search
from tttscl_jax.posterior._views import View
from tttscl_jax.runtime import Job, regroup, subkey
from tttscl_jax.search import Mixed
from tttscl_jax.settings import Settings
from tttscl_jax.tables import Data


class Inference(NamedTuple):
    """What one view of the table says."""

    view: View
    search: Search
    misfit: Misfit
    posterior: Posterior  # if its model holds. Over the columns of the table's own view
    has_hidden: bool  # whether hidden causes were sought

    @property
    def fit(self) -> Verdict:
        return check_fit(self.view.data.names, self.misfit)

    @property
    def tempered(self) -> list[Posterior]:
        """At each temperature, with no hidden cause but the view's own factors."""
        data = self.view.data
        return [_with_factors(Posterior.of(edges, data.own), data) for edges in self.search.samples.by_temperature]

    @property
    def limits(self) -> Limits:
        data, prior = self.view.data, self.search.prior
        v = len(data.names) - len(data.having("hidden"))
        constraints = Constraints(*(mask[:v, :v] for mask in prior.constraints))
        return Limits(constraints, prior.max_parents, ForbiddenPaths(self.view.parts.forbidden_paths, data.variables))


# A replacement is searched in place of a view that turned out to be the wrong one.
REPLACEMENTS: tuple[Callable[[View, Search, Misfit], View | None], ...] = (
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
    return sorted(inferences, key=lambda inference: -inference.view.share)


def combined(inferences: list[Inference], doubt: float = 0.0) -> Posterior:
    """`doubt` is the chance that the model is wrong.

    The table is then worth an unknown share of its rows (Miller and Dunson, 2019), and each temperature has the
    posterior for one such share.
    """
    parts = [each.posterior for each in inferences]
    shares = [(1 - doubt) * each.view.share for each in inferences]
    if doubt:
        for each in inferences:
            tempered = each.tempered
            parts += tempered
            shares += [doubt * each.view.share / len(tempered)] * len(tempered)
    return Posterior.mixture(shares, parts) if len(parts) > 1 else parts[0]


def _infer_one(job: Job, key: np.ndarray, view: View, settings: Settings) -> tuple[Inference | None, list[View]]:
    key = subkey(key, view.name)
    with job.again(view.name):
        found = search(job, key, view, settings)
        with job.stage("checks"):
            misfit = misfit_to(job.mesh, subkey(key, "fit"), found)
            if replacement := next(filter(None, (replace(view, found, misfit) for replace in REPLACEMENTS)), None):
                return None, [replacement]
        with job.stage("hidden"):
            mixed = seek_hidden(job, subkey(key, "hidden"), view, found, settings)
            posterior = _posterior(job, subkey(key, "posterior"), view.data, found, mixed)
            # It takes a part of this view's share.
            other = within_conditions(job, view, found, misfit) or with_factor(job, key, view, mixed, found, settings)
    view = view._replace(share=view.share - other.share) if other else view
    return Inference(view, found, misfit, posterior, mixed is not None), [other] if other else []


def _posterior(job: Job, key: np.ndarray, data: Data, found: Search, mixed: Mixed | None) -> Posterior:
    """A mixture of the graphs with hidden causes, and those without."""
    parts, shares = [Posterior.of(found.samples.by_temperature[0], data.own)], [1.0]
    if mixed is not None and (weights := mixed.weights * mixed.is_confounded.any(1)).any():
        parts.append(with_hidden_causes(job, key, found, mixed._replace(weights=weights), len(data.having("hidden"))))
        shares = [1 - weights.sum(), weights.sum()]
    return _with_factors(Posterior.mixture(shares, parts), data)


def _with_factors(posterior: Posterior, data: Data) -> Posterior:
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
