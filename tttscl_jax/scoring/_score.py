"""Local and whole-graph scores: a log-likelihood summed over rows, less a complexity penalty."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from tttscl_jax.runtime._mesh import chunked_map
from tttscl_jax.scoring._gram import gram_scores, subset_gram_scores
from tttscl_jax.scoring._regression import Regression, hypotheses
from tttscl_jax.scoring._stats import Gram, Stats, with_model

_WARP_COST = 10.0  # nats: about the BIC of the three or four curves that a warp really uses


def local_score(stats: Stats, child: Int[ArrayLike, ""], parents: Shaped[ArrayLike, " d"]) -> Float[Array, ""]:
    """The score of one variable, given a mask of its parents: a column of the adjacency matrix."""
    index, mask = jnp.asarray(child), jnp.asarray(parents, bool)
    if len(mask) != len(stats.pattern):
        raise ValueError(f"The graph has {len(mask)} variables, but the table has {len(stats.pattern)}.")
    slots, used = parent_slots(mask, stats.model.max_parents)
    score = _combine(
        stats,
        index,
        lambda gram: gram_scores(stats, gram, index, slots, used),
        lambda: _row_scores(stats, index, (slots, used)),
    )
    return jnp.where(mask.sum() > stats.model.max_parents, -jnp.inf, score)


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


def subset_scores(stats: Stats, child: Array, candidates: Int[Array, " c"], chunk: int) -> Float[Array, " s"]:
    """`local_score` of each subset of the candidates, whose index has bit i set if it holds candidate i."""
    members = subset_members(len(candidates))
    sizes, limit = members.sum(1), stats.model.max_parents

    def row_scores() -> Array:
        scores = jnp.zeros((len(members), len(stats.features)))
        # The cost grows with the square of the slots, so small sets are not padded to the largest.
        bounds = sorted({min(bound, limit, len(candidates)) for bound in (4, 6, limit)})
        for fewest, most in zip([-1, *bounds], bounds, strict=False):
            (group,) = np.nonzero((sizes > fewest) & (sizes <= most))
            slots = np.argsort(~members[group], axis=1, kind="stable")[:, :most]
            sets = candidates[slots], jnp.asarray(np.arange(most) < sizes[group, None])
            score = functools.partial(_row_scores, with_model(stats, min_parents=fewest + 1), child)
            scores = scores.at[group].set(chunked_map(score, sets, chunk))
        return scores.T

    scores = _combine(stats, child, lambda gram: subset_gram_scores(stats, gram, child, candidates), row_scores)
    return jnp.where(sizes > limit, -jnp.inf, scores)


def subset_members(candidates: int) -> Bool[np.ndarray, "s c"]:
    return (np.arange(2**candidates)[:, None] >> np.arange(candidates)) & 1 == 1


def parent_slots(parents: Bool[Array, " d"], slots: int) -> tuple[Int[Array, " k"], Bool[Array, " k"]]:
    """The first parents' indices, and which of the slots hold one."""
    before = (jnp.cumsum(parents) <= jnp.arange(slots)[:, None]).sum(1)
    return jnp.minimum(before, len(parents) - 1), before < len(parents)


def view_hypotheses(
    stats: Stats, child: Array, parents: Int[Array, " k"], used: Bool[Array, " k"]
) -> tuple[Float[Array, "v h f"], Regression, Float[Array, "v h f"]]:
    """`hypotheses` in each view, on the sample of rows."""
    weights = stats.weights[stats.pattern[child]]
    return jax.vmap(
        lambda features: hypotheses(stats.model, features[child, 0], features[parents] * used[:, None, None], used, weights)
    )(stats.features)


def view_offsets(stats: Stats, child: Array) -> Float[Array, " v"]:
    """What turns a score in each view into one in the user's units, with the view's prior."""
    return stats.log_jacobian[:, child] - _WARP_COST * np.arange(len(stats.log_jacobian), dtype=np.float32)


def _row_scores(stats: Stats, child: Array, slots: tuple[Array, Array]) -> Float[Array, " v"]:
    return jax.nn.logsumexp(view_hypotheses(stats, child, *slots)[0], (1, 2))


def _combine(
    stats: Stats, child: Array, from_gram: Callable[[Gram], Array], from_rows: Callable[[], Array]
) -> Array:
    """Sampled rows get the full model; the others get the Gaussian one. The views are then averaged."""
    if not stats.model.needs_rows:
        scores = from_gram(stats.gram)
    elif stats.sample_gram is None:
        scores = from_rows()
    else:
        both = jax.vmap(from_gram)(jax.tree.map(lambda *grams: jnp.stack(grams), stats.gram, stats.sample_gram))
        scores = both[0] + (from_rows() - both[1])
    scores = scores.T + view_offsets(stats, child)
    return scores[..., 0] if scores.shape[-1] == 1 else jax.nn.logsumexp(scores, -1)
