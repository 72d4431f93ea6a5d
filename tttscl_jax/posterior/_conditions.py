"""The views that experiments, conditions and long steps in time call for."""

import numpy as np

from tttscl_jax.checks import normal_scores
from tttscl_jax.graphs import Constraints
from tttscl_jax.posterior._search import Search
from tttscl_jax.posterior._targets import are_soft
from tttscl_jax.posterior._views import View
from tttscl_jax.runtime import Job
from tttscl_jax.settings import WITHIN, may_use
from tttscl_jax.tables import Data, conditions_of

_MOST_APART = 0.25  # the share of the answer, which leaves no edge sure
_KEPT = 200.0  # log-odds that outweigh the cost of any idle parent


def with_hard_targets(view: View, found: Search, _: dict) -> View | None:
    """Targets are first searched as soft, since only then can their causes be found in the rows where they were set."""
    d = view.data.own
    is_first = view.name in ("", "innovations")
    if not is_first or not view.soft.any() or are_soft(view.data, view.soft, found.by_temperature[0, :d, :d]):
        return None
    return view.further("hard", soft=np.zeros(d, bool))


def within_conditions(job: Job, view: View, found: Search, doubts: dict[str, float]) -> View | None:
    """The conditions may change more than the model can describe. Links that hold within each do not depend on that."""
    data = view.data
    conditions = conditions_of(data)
    if conditions is None or doubts["fit"] < 0.5 or "within" in view.name or data.having("hidden"):
        return None
    if not may_use(job, WITHIN, view.parts.obstacles):
        return None
    # This view cannot see what the conditions act on, so it takes that from the other.
    labels = [j for j in (*data.contexts, *data.having("regime")) if data.levels[j]]
    log_odds = np.zeros(found.samples.best.shape)
    log_odds[labels] = _KEPT * (found.by_temperature[0, labels] > 0.5)
    changes = {"data": _as_normal_scores(data, conditions), "log_odds": log_odds}
    return view.further("within", share=view.share * doubts["fit"] / 2, **changes)


def without_effects(view: View, doubts: dict[str, float]) -> View | None:
    """Where steps are too long, more rows only make a wrong direction surer, so no temperature would do.

    A share then goes to graphs in which no variable acts on another, and only hidden causes join them.
    """
    if not doubts["long_steps"]:
        return None
    allowed, required = view.parts.constraints
    is_context = np.isin(np.arange(len(allowed)), view.data.contexts)
    parts = view.parts._replace(constraints=Constraints(allowed & is_context[:, None] | required, required))
    return view.further("apart", parts=parts, share=view.share * doubts["long_steps"] * _MOST_APART)


def _as_normal_scores(data: Data, conditions: np.ndarray) -> Data:
    """Each number as its normal score within its condition, which undoes any shift, stretch or bend."""
    measured = [*range(data.own), *data.having("lag")]
    numeric = [j for j in measured if not data.levels[j] and j not in data.contexts]
    x = data.x.copy()
    for condition in range(conditions.max() + 1):
        cells = np.ix_(conditions == condition, numeric)
        x[cells] = np.where(np.isnan(x[cells]), np.nan, normal_scores(x[cells]))
    return data._replace(x=x, kinds=tuple("continuous" if j in numeric else k for j, k in enumerate(data.kinds)))
