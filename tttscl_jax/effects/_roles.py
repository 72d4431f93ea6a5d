"""All that an effect takes from a graph: what comes before the cause, what comes after, and where hidden causes lie."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from tttscl_jax.graphs import Draws, reached
from tttscl_jax.runtime import pad_to

Members = Bool[np.ndarray, "m v"]  # a set of columns in each draw


class Roles(NamedTuple):
    """Where a draw has no path either way, the cause is taken to come first."""

    is_reversed: np.ndarray  # [m]: the effect comes first
    is_blocked: np.ndarray  # [m]: hidden causes leave no set of columns that is enough to adjust for
    safe: np.ndarray  # [m, v]: adjusting for any of these adds no bias
    needed: np.ndarray  # [m, v]: the safe ones that the graph itself calls for
    confounders: np.ndarray  # [m, v]: the needed ones that are also tied to the cause
    between: np.ndarray  # [m, v]: those that carry the effect, and the effect itself


def roles_of(
    draws: Draws, cause: int, effect: int, earlier: np.ndarray, later: np.ndarray, *, is_direct: bool
) -> Roles:
    """The user puts some columns `earlier` than the cause, and some `later`."""
    edges = draws.edges
    is_cause, is_effect = (np.arange(edges.shape[1]) == j for j in (cause, effect))
    above_cause, above_effect = reached(edges.mT, cause), reached(edges.mT, effect)
    below_cause = reached(edges, (is_cause | later) & (is_cause | ~above_cause))
    after = reached(edges, effect) | (is_cause if is_direct else below_cause)
    between = is_effect | (above_effect & below_cause & ~is_cause & (not is_direct))

    # The causes of what carries the effect make the most precise set (Henckel, Perkovic and Maathuis, 2022).
    # With hidden causes, so do their other effects, and the causes of those.
    is_above = above_cause | above_effect
    district = _district(draws, between, is_above)
    safe = ~after & (is_above | earlier | ~reached(edges, _is_confounded(draws) & ~is_above))
    needed = (district | _parents(edges, district) | earlier) & safe

    # A direct effect holds the cause's other effects fixed, which ties it to their hidden causes.
    exposed = is_cause | (edges[:, cause] & ~is_effect & is_direct)
    is_reversed = above_cause[:, effect]
    is_blocked = (district & exposed).any(1) & ~is_reversed
    is_tied = reached(edges, _district(draws, above_cause, is_above)) | earlier
    return Roles(is_reversed, is_blocked, safe, needed, needed & is_tied, between)


def remedy_of(draws: Draws, roles: Roles, k: int, cause: int, effect: int) -> tuple[str, tuple[int, ...]]:
    """What tells the effect from the hidden causes in one blocked draw, and by which columns. It may be nothing."""
    edges, between, reach = draws.edges[k], roles.between[k], draws.reach(k)
    d = reach.shape[1]
    shared = pad_to(reach.T @ reach, len(edges), len(edges))
    is_free = ~edges[:, between].any(1) & ~shared[between].any(0)
    if (instruments := edges[:, cause] & is_free).any():
        return "instrument", tuple(np.flatnonzero(instruments).tolist())
    doors = edges[cause] & between
    if doors.any() and not doors[effect] and not shared[doors].any():
        return "front door", tuple(np.flatnonzero(doors).tolist())
    blocking = reach[reach[:, cause] & reach[:, between[:d]].any(1)]
    others = blocking & ~between[:d] & (np.arange(d) != cause)
    if len(blocking) and others.sum(1).min() > 1:
        return "proxy", tuple(np.flatnonzero(others.any(0)).tolist())
    return "", ()


def _parents(edges: np.ndarray, members: Members) -> Members:
    (columns,) = np.nonzero(members.any(0))
    return (edges[:, :, columns] & members[:, None, columns]).any(2)


def _is_confounded(draws: Draws) -> Members:
    return pad_to(np.logical_or(draws.pairs.any(1), draws.loaded.any(1)), draws.edges.shape[1])


def _district(draws: Draws, members: Members, within: Members) -> Members:
    """The members, and all those `within` that a chain of hidden causes joins to them."""
    d = draws.pairs.shape[1]
    while True:
        factors = (draws.loaded & members[:, None, :d]).any(2, keepdims=True)
        partners = _parents(draws.pairs, members[:, :d]) | (draws.loaded & factors).any(1)
        wider = members | (pad_to(partners, members.shape[1]) & within)
        if (wider == members).all():
            return members
        members = wider
