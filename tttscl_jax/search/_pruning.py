"""Spends the expensive score only on parent sets in which every member might earn its place.

A member's *gain* in a set S is score(S) - score(S without it). A set with an idle member always loses to the set
without it, so an estimate of its score will do. The table is built from small sets to large:

    surprise(m, S) = gain(m, S) - rough gain(m, S)
    guess(m, S) = rough gain(m, S) + the mean of surprise(m, S without o), over the other members o
    estimate(S) = score(S without w) + guess(w, S), for the member w with the least guess

Exact searches drop a set that a subset beats for the same reason (de Campos and Ji, 2011). A posterior needs a
value for it too.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from tttscl_jax.scoring import subset_members

_ALWAYS = 2  # sets up to this size are all scored, since two parents may act only as a product
_MARGIN = 0.5  # nats that a member may seem to lose, and still be tried: guesses err by about that much
_HOPELESS = 7  # nats: a later view that trails the first by more adds so little that an estimate will do
_AGREEMENT = 3.0  # nats: about what the guesses err by among sets that large
_LEADERS = 2  # the best sets of each size are tried with every further candidate, in case the guess missed one
# With more than 10 candidates, a row has too many promising sets of a size, and only the likeliest are scored:
# fewer of the larger ones, whose cost grows as the cube of their size.
_PLENTY, _BUDGET, _FEWEST = 10, 4096, 3


def pruned_scores(
    score: Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    rough: Float[np.ndarray, "v rows s"],
    forbidden: Int[np.ndarray, " rows"],
    required: Int[np.ndarray, " rows"],
    max_size: int,
) -> Float[np.ndarray, "v rows s"]:
    """A table like `rough`, with `score(views, rows, subsets, table)` where it matters.

    Args:
      score: the expensive score of each listed cell. The table that it is given is complete for all smaller sets.
      rough: a cheap score of every subset.
      forbidden: each row's subset of members that no set may have. Such sets are left with estimates.
      required: each row's subset of members that stay whether or not they earn their place.
      max_size: larger sets are left at minus infinity.
    """
    members = subset_members(rough.shape[-1].bit_length() - 1)
    subsets = np.arange(len(members))
    is_allowed = subsets & forbidden[:, None] == 0
    is_complete = ~subsets & required[:, None] == 0

    table = np.full_like(rough, -np.inf)
    views, rows = np.indices(rough.shape[:2]).reshape(2, -1)
    table[views, rows, 0] = score(views, rows, np.zeros_like(rows), table)
    surprises = np.zeros((*rough.shape, members.shape[1]), rough.dtype)
    is_leader = np.zeros(rough.shape, bool)

    for size in range(1, min(max_size, members.shape[1]) + 1):
        sets = subsets[members.sum(1) == size]
        who = np.nonzero(members[sets])[1].reshape(-1, size)  # [sets, size]: their members
        without = sets[:, None] ^ (1 << who)  # [sets, size]: each set, less each member
        is_optional = required[:, None, None] >> who & 1 == 0

        rough_gains = rough[..., sets, None] - rough[..., without]
        # In the set without itself, a member's surprise is still zero, so the sum is over the others.
        known = surprises[..., without[:, None, :], who[:, :, None]].sum(-1)
        guesses = rough_gains + known / max(size - 1, 1)
        weakest = np.where(is_optional, guesses, np.inf)
        estimates = table[..., without] + guesses
        table[..., sets] = np.take_along_axis(estimates, weakest.argmin(-1)[..., None], -1)[..., 0]

        all_might_earn = weakest.min(-1) > -_MARGIN
        # Where the guesses by way of every member agree, the surprises just add up, and scoring would find no more.
        is_settled = (size > _ALWAYS + 1) & (np.ptp(estimates, axis=-1) < _AGREEMENT)
        is_promising = (size <= _ALWAYS) | (all_might_earn & ~is_settled) | is_leader[..., without].any(-1)
        for view in range(len(table)):
            is_wanted = is_promising[view] & is_allowed[:, sets]
            if members.shape[1] > _PLENTY and size > _ALWAYS:
                hopes = np.where(is_wanted & is_complete[:, sets], estimates[view].max(-1), -np.inf)
                is_wanted &= np.argsort(np.argsort(-hopes)) < max(_BUDGET // size**3, _FEWEST)
            if view and size > 1:
                # The view's lead over the first: its rough one, with the best luck that any smaller set had.
                rough_lead = rough[view] - rough[0]
                luck = (table[view][:, without] - table[0][:, without] - rough_lead[:, without]).max(-1)
                lead = rough_lead[:, sets] + luck
                is_hopeless = lead < -_HOPELESS
                ceiling = np.where(is_hopeless, table[0][:, sets] + lead, np.inf)
                table[view][:, sets] = np.where(
                    is_wanted & is_hopeless, ceiling, np.minimum(table[view][:, sets], ceiling)
                )
                is_wanted &= ~is_hopeless
            rows, columns = np.nonzero(is_wanted)
            if rows.size:
                table[view, rows, sets[columns]] = score(np.full_like(rows, view), rows, sets[columns], table)

        gains = table[..., sets, None] - table[..., without]
        surprises[..., sets[:, None], who] = gains - rough_gains
        all_earn = np.where(is_optional, gains, np.inf).min(-1) > 0
        is_contender = all_earn & is_allowed[:, sets] & is_complete[:, sets]
        ranks = np.argsort(np.argsort(np.where(is_contender, -table[..., sets], np.inf)))
        is_leader[..., sets] = is_contender & (ranks < _LEADERS)
    return table
