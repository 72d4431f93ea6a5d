"""One family (a child with its parents) in one view: its evidence, and the hypothesis that explains it best.

Each kind of child has its own likelihood, which is traced only if the table has that kind.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tttscl_jax.graphs import first_members
from tttscl_jax.runtime import take
from tttscl_jax.scoring._classes import Classifier, classify
from tttscl_jax.scoring._design import Parents, gather_parents
from tttscl_jax.scoring._gram import gram_score
from tttscl_jax.scoring._hypotheses import Child, Hypotheses, Logs, hypotheses, stray_forms
from tttscl_jax.scoring._link import Link, OrderedChild
from tttscl_jax.scoring._model import FEW_LEVELS, ORDERED, kinds_of
from tttscl_jax.scoring._regression import Regression
from tttscl_jax.scoring._stats import Gram, Stats, pattern_of
from tttscl_jax.scoring._strays import Strays
from tttscl_jax.scoring._view_costs import WARP_COST

_EXTRAPOLATION = 2.0  # the most that the sample is scaled up; further, its noise passes for edges
_EFFECT_COST = 0.5  # nats per category
_OVERSHOOT = 2.0  # how far past the data, in standard deviations, a mechanism may send a value


class Continuous(NamedTuple):
    regression: Regression
    family: Array  # of the noise
    scale: Array
    bounds: Array
    link: Link | None = None  # None if the table has no ordered variable
    strays: Strays | None = None  # None under normal noise
    is_log: Any = None  # whether the regression is of the child's logarithm, or of that of a count's mean


class Mechanism(NamedTuple):
    """Of the two kinds of fit, the one that does not apply to the child is zeros."""

    parents: Array  # [slots]: their indices
    used: Array  # [slots]: which of those are parents
    view: Array
    continuous: Continuous
    classifier: Classifier | None  # None if the table has no categories


class _Family(NamedTuple):
    view: Array
    child: Array
    slots: Array  # the parents' indices
    parents: Parents
    weights: Array  # [m]
    kind: Any


def score_and_fit(
    stats: Stats, view: Array, child: Array, mask: Bool[Array, " d"]
) -> tuple[Float[Array, ""], Mechanism]:
    """log p(child | parents, view) + log p(view), in the user's units; and the mechanism that comes with it."""
    scores, mechanism = scores_and_fit(stats, view, child, mask)
    return scores[0], mechanism


def scores_and_fit(
    stats: Stats, view: Array, child: Array, mask: Bool[Array, " d"], kind: Any = None, also_observed: Any = None
) -> tuple[Float[Array, " 2"], Mechanism]:
    """`score_and_fit`, with a second score from the hypotheses that have no strays.

    A caller that maps over children of one `kind` can say which, and spare the other kinds' work.
    With `also_observed`, only the rows count that have that variable and the whole family. Otherwise filled gaps do.
    Uneven weights on them add up to their effective number (Kish, 1965).
    """
    model = stats.model
    family = family_of(stats, view, child, mask, kind, also_observed)
    score, continuous, classifier = fit_of(stats, family)
    if stats.sample_gram is not None:
        score = _over_all_rows(stats, family, score)
    if model.many_levels:
        score -= model.penalize * _cost_of_many(stats, family)

    is_too_many = mask.sum() > model.max_parents
    score = jnp.where(is_too_many, -jnp.inf, score + view_offset(stats, view, child))
    continuous = continuous._replace(scale=jnp.where(is_too_many, jnp.nan, continuous.scale))
    return score, Mechanism(family.slots, family.parents.used, view, continuous, classifier)


def family_of(stats: Stats, view: Array, child: Array, mask: Array, kind: Any, also_observed: Any) -> _Family:
    model = stats.model
    slots, used = parent_slots(mask, model.max_parents)
    codes = stats.codes[slots] if model.levels else None
    parents = gather_parents(model, stats.encoder, slots, used, stats.features[view, slots], codes)
    weights = stats.weights[pattern_of(stats, child)]
    if also_observed is not None and stats.cell_weights is not None:
        members = jnp.append(slots, jnp.array([child, also_observed]))
        is_member = jnp.append(used, jnp.array([True, also_observed != child]))
        corrections = jnp.where(is_member[:, None], stats.cell_weights[members], 1).prod(0)
        weights *= corrections * _ratio(weights * corrections, weights * corrections**2)
    if stats.is_alone is not None:
        # A row with a value that lies far out alone counts as an ordinary row would: it is left to the others.
        kept = weights * ~(stats.is_alone[child] | (stats.is_alone[slots] & used[:, None]).any(0))
        weights = kept * _ratio(weights, kept)
    return _Family(view, child, slots, parents, weights, _kind_of(stats, child) if kind is None else kind)


def _ratio(above: Array, below: Array) -> Float[Array, ""]:
    return above.sum() / jnp.maximum(below.sum(), 1e-6)


def view_offset(stats: Stats, view: Array, child: Array) -> Float[Array, ""]:
    """What turns a score in a view into one in the user's units, with the view's prior."""
    return stats.log_jacobian[view, child] - stats.view_costs[view, child]


def parent_slots(parents: Bool[Array, " d"], slots: int) -> tuple[Int[Array, " k"], Bool[Array, " k"]]:
    """The first parents' indices, and which of the slots hold one."""
    members, size = first_members(parents, slots)
    return jnp.stack(members), jnp.arange(slots) < size


def _kind_of(stats: Stats, child: Array) -> Any:
    levels = stats.encoder.categories.levels[child] if stats.model.levels else 0
    return kinds_of(levels, stats.model.has_steps and stats.encoder.steps.count[child] > 0)


def fit_of(stats: Stats, family: _Family) -> tuple[Array, Continuous, Classifier | None]:
    """Both scores and both kinds of fit, from the branch that applies."""
    if not stats.model.levels:
        return *_regress(stats, family), None

    def zeros(fit: Callable) -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(fit)[1])

    def numeric() -> tuple:
        return *_regress(stats, family), zeros(lambda: _classify(stats, family, has_many=False))

    def categorical(has_many: bool) -> tuple:
        score, classifier = _classify(stats, family, has_many=has_many)
        return jnp.tile(score, 2), zeros(lambda: _regress(stats, family)), classifier

    branches = [numeric, lambda: categorical(False), lambda: categorical(True)]
    return jax.lax.switch(family.kind - ORDERED, branches[: 2 + bool(stats.model.many_levels)])


def _regressions_of(stats: Stats, family: _Family) -> tuple[Hypotheses, Child]:
    view, j = family.view, family.child
    y = stats.features[view, j, 0]
    steps = OrderedChild(take(stats.encoder.steps, j), view, stats.codes[j]) if stats.model.has_steps else None
    # A child that needs no warp has no use for a logarithm either.
    is_warped = stats.view_costs[view, j] >= WARP_COST
    logs = None if stats.logs is None else Logs(stats.logs[j, 0], stats.logs[j, 1], is_warped)
    child = Child(y, family.kind == ORDERED, steps, logs)
    return hypotheses(stats.model, child, family.parents, family.weights), child


def _regress(stats: Stats, family: _Family) -> tuple[Array, Continuous]:
    grid, child = _regressions_of(stats, family)
    form, noise = jnp.unravel_index(grid.evidence.argmax(), grid.evidence.shape)
    regression, link, strays, is_log = take((grid.regressions, grid.links, grid.strays, grid.is_log), form)
    y = child.values if child.logs is None else jnp.where(is_log, child.logs.values, child.values)
    # Rounded, since results store them, and the extremes are single cells.
    bounds = jnp.stack([y.min() - _OVERSHOOT, y.max() + _OVERSHOOT]).round()
    best = Continuous(regression, noise, grid.scales[form, noise], bounds, link, strays, is_log)
    by_form = jax.nn.logsumexp(grid.evidence, 1)
    is_plain = np.arange(len(by_form)) < len(by_form) - stray_forms(stats.model)
    return jax.nn.logsumexp(jnp.where(np.stack([is_plain | True, is_plain]), by_form, -jnp.inf), 1), best


def _classify(stats: Stats, family: _Family, *, has_many: bool) -> tuple[Array, Classifier]:
    # Under `vmap`, a numeric child comes this way too, and must not divide by its zero levels.
    count = jnp.maximum(stats.encoder.categories.levels[family.child], 2)
    return classify(stats.model, has_many, stats.codes[family.child], count, family.parents, family.weights)


def _cost_of_many(stats: Stats, family: _Family) -> Array:
    """A variable with many categories pays as a parent, since a ridge that shrinks its effects away charges nothing.

    It also pays for having any parent: a region, a site or a product is seldom an effect.
    """
    levels = stats.encoder.categories.levels[family.child]
    as_parents = (family.parents.counts > FEW_LEVELS).sum() * jnp.log(1 + family.weights.sum()) / 2
    return as_parents + _EFFECT_COST * levels * (levels > FEW_LEVELS) * family.parents.used.any()


def _over_all_rows(stats: Stats, family: _Family, sample_score: Array) -> Array:
    """All rows count under the Gaussian model, and the sample says how much the richer one adds:

    score = gaussian(all rows) + min(rows / sampled rows, 2) * (sample_score - gaussian(sample))
    """
    # As a Gaussian, a category is its contrasts, each regressed on the parents.
    features = jnp.arange(max(stats.model.levels - 1, 1))
    contrasts = jnp.maximum(stats.encoder.categories.levels[family.child] - 1, 1) if stats.model.levels else 1

    def gaussian(gram: Gram) -> Array:
        def explain(feature: Array) -> Array:
            size = family.parents.used.sum()
            return gram_score(stats, gram, family.view, family.child, list(family.slots), size, feature)

        return jnp.where(features < contrasts, jax.vmap(explain)(features), 0).sum()

    pattern = pattern_of(stats, family.child)
    ratio = stats.gram.rows[pattern] / jnp.maximum(stats.sample_gram.rows[pattern], 1)
    # Two calls: stacking the Grams for a vmap would copy them whole for every batch of families.
    return gaussian(stats.gram) + jnp.minimum(ratio, _EXTRAPOLATION) * (sample_score - gaussian(stats.sample_gram))
