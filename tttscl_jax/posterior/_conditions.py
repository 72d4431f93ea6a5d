"""The views that experiments and conditions call for."""

import numpy as np

from tttscl_jax.checks import Misfit, normal_scores
from tttscl_jax.posterior._search import Search
from tttscl_jax.posterior._targets import are_soft
from tttscl_jax.posterior._views import View
from tttscl_jax.runtime import Job
from tttscl_jax.settings import WITHIN, may_use
from tttscl_jax.tables import Data, conditions_of

_KEPT = 200.0  # log-odds that outweigh the cost of any idle parent


def with_hard_targets(view: View, found: Search, _: Misfit) -> View | None:
    """Targets are first searched as soft, since only then can their causes be found in the rows where they were set."""
    d = view.data.own
    is_first = view.name in ("", "innovations")
    if not is_first or not view.soft.any() or are_soft(view.data, view.soft, found.by_temperature[0, :d, :d]):
        return None
    return view.further("hard", soft=np.zeros(d, bool))


def within_conditions(job: Job, view: View, found: Search, misfit: Misfit) -> View | None:
    """The conditions may change more than the model can describe. Links that hold within each do not depend on that."""
    data = view.data
    conditions = conditions_of(data)
    if conditions is None or not misfit.is_poor or "within" in view.name or data.having("hidden"):
        return None
    if not may_use(job, WITHIN, view.parts.obstacles):
        return None
    # This view cannot see what the conditions act on, so it takes that from the other.
    labels = [j for j in (*data.contexts, *data.having("regime")) if data.levels[j]]
    log_odds = np.zeros(found.samples.best.shape)
    log_odds[labels] = _KEPT * (found.by_temperature[0, labels] > 0.5)
    changes = {"data": _as_normal_scores(data, conditions), "log_odds": log_odds}
    return view.further("within", share=view.share / 2, **changes)


def _as_normal_scores(data: Data, conditions: np.ndarray) -> Data:
    """Each number as its normal score within its condition, which undoes any shift, stretch or bend."""
    measured = [*range(data.own), *data.having("lag")]
    numeric = [j for j in measured if not data.levels[j] and j not in data.contexts]
    x = data.x.copy()
    for condition in range(conditions.max() + 1):
        cells = np.ix_(conditions == condition, numeric)
        x[cells] = np.where(np.isnan(x[cells]), np.nan, normal_scores(x[cells]))
    return data._replace(x=x, kinds=tuple("continuous" if j in numeric else k for j, k in enumerate(data.kinds)))
