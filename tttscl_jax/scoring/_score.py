"""Local and whole-graph scores: a log-likelihood summed over rows, less a complexity penalty."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from tttscl_jax.graphs._bits import first_members
from tttscl_jax.scoring._gram import gram_score, subset_gram_scores
from tttscl_jax.scoring._regression import Regression, hypotheses
from tttscl_jax.scoring._stats import Stats, pattern_of

_WARP_COST = 10.0  # nats: about the BIC of the three or four curves that a warp really uses
_EXTRAPOLATION = 2.0  # the most that the sample is scaled up; further, its noise passes for edges
_REACH = 2.0  # how far past the data, in standard deviations, a mechanism may send a value


class Mechanism(NamedTuple):
    """The hypothesis that best explains one variable, given its parents."""

    parents: Array
    used: Array
    view: Array
    regression: Regression
    family: Array
    scale: Array
    bounds: Array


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
    stats: Stats, view: Array, child: Array, mask: Bool[Array, " d"]
) -> tuple[Float[Array, ""], Mechanism]:
    """The local score in one view, from the rows, and the mechanism that comes with it."""
    parents, used = parent_slots(mask, stats.model.max_parents)
    y, blocks = stats.features[view, child, 0], stats.features[view, parents] * used[:, None, None]
    evidence, regressions, scales = hypotheses(stats.model, y, blocks, used, stats.weights[stats.pattern[child]])
    score = jax.nn.logsumexp(evidence)
    if stats.sample_gram is not None:
        # All rows count under the Gaussian model, and the sample says how much the richer one adds.
        grams = jax.tree.map(lambda *both: jnp.stack(both), stats.gram, stats.sample_gram)
        everywhere, sampled = jax.vmap(lambda gram: gram_score(stats, gram, view, child, list(parents), used.sum()))(
            grams
        )
        rows, sampled_rows = grams.rows[:, pattern_of(stats, child)]
        score = everywhere + jnp.minimum(rows / jnp.maximum(sampled_rows, 1), _EXTRAPOLATION) * (score - sampled)
    score += _offset(stats, view, child)

    is_too_many = mask.sum() > stats.model.max_parents
    kind, family = jnp.unravel_index(evidence.argmax(), evidence.shape)
    regression, scale = jax.tree.map(lambda leaf: leaf[kind], regressions), scales[kind, family]
    bounds = jnp.stack([y.min() - _REACH, y.max() + _REACH])
    mechanism = Mechanism(parents, used, view, regression, family, jnp.where(is_too_many, jnp.nan, scale), bounds)
    return jnp.where(is_too_many, -jnp.inf, score), mechanism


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


def _gram_local_score(stats: Stats, view: Array, child: Array, mask: Bool[Array, " d"]) -> Float[Array, ""]:
    members, size = first_members(mask, stats.model.max_parents)
    score = gram_score(stats, stats.gram, view, child, members, size)
    return jnp.where(size > stats.model.max_parents, -jnp.inf, score + _offset(stats, view, child))


def _offset(stats: Stats, view: Array, child: Array) -> Float[Array, ""]:
    """What turns a score in a view into one in the user's units, with the view's prior."""
    return stats.log_jacobian[view, child] - _WARP_COST * view
