"""Local and whole-graph scores: a log-likelihood summed over rows, less a complexity penalty."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from tttscl_jax.graphs._bits import first_members
from tttscl_jax.scoring._classes import Classifier, Parents, classify
from tttscl_jax.scoring._gram import gram_score, subset_gram_scores
from tttscl_jax.scoring._regression import Regression, hypotheses
from tttscl_jax.scoring._stats import Gram, Stats, pattern_of

_WARP_COST = 10.0  # nats: about the BIC of the three or four curves that a warp really uses
_EXTRAPOLATION = 2.0  # the most that the sample is scaled up; further, its noise passes for edges
_REACH = 2.0  # how far past the data, in standard deviations, a mechanism may send a value


class Continuous(NamedTuple):
    regression: Regression
    family: Array  # of the noise
    scale: Array
    bounds: Array


class Mechanism(NamedTuple):
    """The hypothesis that best explains one variable, given its parents."""

    parents: Array
    used: Array
    view: Array
    continuous: Continuous
    classifier: Classifier | None


def local_score(stats: Stats, child: Int[ArrayLike, ""], parents: Shaped[ArrayLike, " d"]) -> Float[Array, ""]:
    """The score of one variable, given a mask of its parents: a column of the adjacency matrix."""
    index, mask = jnp.asarray(child), jnp.asarray(parents, bool)
    if len(mask) != len(stats.pattern):
        raise ValueError(f"The graph has {len(mask)} variables, but the table has {len(stats.pattern)}.")
    score = (lambda *family: score_and_fit(*family)[0]) if stats.model.needs_rows else _gram_local_score
    return over_views(jax.vmap(score, (None, 0, None, None))(stats, views(stats), index, mask))


def local_scores(stats: Stats, adjacency: Shaped[ArrayLike, "d d"]) -> Float[Array, " d"]:
    """The score of each variable."""
    return jax.vmap(local_score, (None, 0, 1))(stats, jnp.arange(np.shape(adjacency)[0]), jnp.asarray(adjacency))


def graph_score(stats: Stats, adjacency: Shaped[ArrayLike, "d d"]) -> Float[Array, ""]:
    """The sum of the local scores. Higher is better. It does not check for cycles.

    >>> from tttscl_jax import scoring
    >>> x = np.random.default_rng(0).normal(size=(100, 2)).cumsum(1)
    >>> graphs = jnp.array([[[0, 0], [0, 0]], [[0, 1], [0, 0]]])
    >>> empty, joined = jax.jit(jax.vmap(scoring.graph_score, (None, 0)))(scoring.prepare(x), graphs)
    >>> bool(joined > empty)
    True
    """
    return local_scores(stats, adjacency).sum()


def rescore(
    stats: Stats, scores: Float[Array, " d"], adjacency: Shaped[ArrayLike, "d d"], changed: Int[ArrayLike, " c"]
) -> Float[Array, " d"]:
    """The local scores after a move, given those before it and the variables whose parents `changed`."""
    index = jnp.asarray(changed)
    return scores.at[index].set(jax.vmap(local_score, (None, 0, 1))(stats, index, jnp.asarray(adjacency)[:, index]))


def score_and_fit(
    stats: Stats, view: Array, child: Array, mask: Bool[Array, " d"], is_categorical: Any = None
) -> tuple[Float[Array, ""], Mechanism]:
    """The local score in one view, from the rows, and the mechanism that comes with it.

    A caller that maps over children of one kind can say which, and spare the other kind's work.
    """
    parents, used = parent_slots(mask, stats.model.max_parents)
    blocks, weights = stats.features[view, parents] * used[:, None, None], stats.weights[stats.pattern[child]]
    is_too_many = mask.sum() > stats.model.max_parents

    def regress() -> tuple[Array, Continuous]:
        y = stats.features[view, child, 0]
        evidence, regressions, scales = hypotheses(stats.model, y, blocks, used, weights)
        kind, family = jnp.unravel_index(evidence.argmax(), evidence.shape)
        regression, bounds = take(regressions, kind), jnp.stack([y.min() - _REACH, y.max() + _REACH])
        scale = jnp.where(is_too_many, jnp.nan, scales[kind, family])
        return jax.nn.logsumexp(evidence), Continuous(regression, family, scale, bounds)

    if stats.codes is None or stats.encoder.categories is None:
        (score, continuous), classifier, contrasts = regress(), None, jnp.ones((), int)
    else:
        counts, classes = stats.encoder.categories.levels, stats.codes[child]
        given = Parents(blocks, stats.codes[parents], jnp.where(used, counts[parents], 1))
        score, continuous, classifier = _either(
            counts[child] > 0 if is_categorical is None else is_categorical,
            regress,
            lambda: classify(stats.model, classes, jnp.maximum(counts[child], 2), given, weights),
        )
        contrasts = jnp.maximum(counts[child] - 1, 1)
    if stats.sample_gram is not None:
        score = _over_all_rows(stats, view, child, parents, used, contrasts, score)
    score = jnp.where(is_too_many, -jnp.inf, score + _offset(stats, view, child))
    return score, Mechanism(parents, used, view, continuous, classifier)


def _either(is_categorical: Any, regress: Callable, classify: Callable) -> tuple:
    """The score and both kinds of fit, of which the one that does not apply is zeros."""
    no_regression, no_classifier = (jax.tree.map(jnp.zeros_like, jax.eval_shape(f)[1]) for f in (regress, classify))

    def categorical() -> tuple:
        score, classifier = classify()
        return score, no_regression, classifier

    return jax.lax.cond(is_categorical, categorical, lambda: (*regress(), no_classifier))


def _over_all_rows(
    stats: Stats, view: Array, child: Array, parents: Array, used: Array, contrasts: Any, score: Array
) -> Array:
    """All rows count under the Gaussian model, and the sample's `score` says how much the richer one adds."""
    features, sample_gram = jnp.arange(max(stats.model.levels - 1, 1)), cast(Gram, stats.sample_gram)

    def gaussian(gram: Gram) -> Array:
        each = jax.vmap(lambda f: gram_score(stats, gram, view, child, list(parents), used.sum(), f))(features)
        return jnp.where(features < contrasts, each, 0).sum()

    # Two calls: stacking the Grams for a vmap would copy them whole for every batch of families.
    pattern = pattern_of(stats, child)
    ratio = stats.gram.rows[pattern] / jnp.maximum(sample_gram.rows[pattern], 1)
    return gaussian(stats.gram) + jnp.minimum(ratio, _EXTRAPOLATION) * (score - gaussian(sample_gram))


def subset_scores(stats: Stats, child: Array, candidates: Int[Array, " c"]) -> Float[Array, "v s"]:
    """The Gram score of each subset of the candidates, whose index has bit i set if it holds candidate i."""
    scores = jax.vmap(lambda v: subset_gram_scores(stats, v, child, candidates) + _offset(stats, v, child))(
        views(stats)
    )
    return jnp.where(subset_members(len(candidates)).sum(1) > stats.model.max_parents, -jnp.inf, scores)


def views(stats: Stats) -> Int[Array, " v"]:
    return jnp.arange(len(stats.features))


def over_views(scores: Float[Array, "v *batch"]) -> Float[Array, "*batch"]:
    return scores[0] if len(scores) == 1 else jax.nn.logsumexp(scores, 0)


def subset_members(candidates: int) -> Bool[np.ndarray, "s c"]:
    return (np.arange(2**candidates)[:, None] >> np.arange(candidates)) & 1 == 1


def parent_slots(parents: Bool[Array, " d"], slots: int) -> tuple[Int[Array, " k"], Bool[Array, " k"]]:
    """The first parents' indices, and which of the slots hold one."""
    members, size = first_members(parents, slots)
    return jnp.stack(members), jnp.arange(slots) < size


def take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _gram_local_score(stats: Stats, view: Array, child: Array, mask: Bool[Array, " d"]) -> Float[Array, ""]:
    members, size = first_members(mask, stats.model.max_parents)
    score = gram_score(stats, stats.gram, view, child, members, size)
    return jnp.where(size > stats.model.max_parents, -jnp.inf, score + _offset(stats, view, child))


def _offset(stats: Stats, view: Array, child: Array) -> Float[Array, ""]:
    """What turns a score in a view into one in the user's units, with the view's prior."""
    return stats.log_jacobian[view, child] - _WARP_COST * view
