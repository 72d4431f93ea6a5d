"""Spends the expensive score only on parent sets in which every member might earn its place.

A set with an idle member always loses to the set without it, so an estimate of its score will do.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from tttscl_jax.scoring._score import subset_members

_ALWAYS = 2  # smaller sets are all scored, since two parents may act only as a product
_MARGIN = 0.5  # nats that a member may seem to lose, and still be tried
_LEADERS = 2  # the best sets of each size are tried with every further candidate


def pruned_scores(
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rough: Float[np.ndarray, "rows s"],
    required: Int[np.ndarray, " rows"],
) -> Float[np.ndarray, "rows s"]:
    """A table like `rough`, built from small sets to large, with `score(rows, subsets)` where it matters.

    `required` holds each row's subset of members that stay whether or not they earn their place.
    """
    members = subset_members(rough.shape[1].bit_length() - 1)
    sizes, rows = members.sum(1), np.arange(len(rough))[:, None]
    table = np.full_like(rough, -np.inf)
    table[:, 0] = score(rows[:, 0], np.zeros(len(rough), int))
    surprises = np.zeros((*rough.shape, members.shape[1]), rough.dtype)  # each member's gain, less its rough one
    is_leader = np.zeros(rough.shape, bool)
    for size in range(1, sizes[np.isfinite(rough[0])].max() + 1):
        (sets,) = np.nonzero(sizes == size)
        who = np.nonzero(members[sets])[1].reshape(-1, size)
        without, is_free = sets[:, None] ^ (1 << who), required[:, None, None] >> who & 1 == 0
        # A member's gain is guessed from its rough one, corrected as in the sets that lack one other member.
        rough_gains = rough[:, sets, None] - rough[:, without]
        guesses = rough_gains + surprises[:, without[:, None, :], who[:, :, None]].sum(-1) / max(size - 1, 1)
        weakest = np.where(is_free, guesses, np.inf)
        table[:, sets] = np.take_along_axis(table[:, without] + guesses, weakest.argmin(-1)[..., None], -1)[..., 0]

        row, column = np.nonzero((size <= _ALWAYS) | (weakest.min(-1) > -_MARGIN) | is_leader[:, without].any(-1))
        if row.size:
            table[row, sets[column]] = score(row, sets[column])
        gains = table[:, sets, None] - table[:, without]
        surprises[:, sets[:, None], who] = gains - rough_gains
        contenders = np.where(np.where(is_free, gains, np.inf).min(-1) > 0, table[:, sets], -np.inf)
        is_leader[:, sets] = np.isfinite(contenders) & (np.argsort(np.argsort(-contenders)) < _LEADERS)
    return table
