"""Spends the expensive score on the parent sets that a posterior would use, and estimates the others.

A rough score is known for every set. What the expensive one adds to it is modelled as a Gaussian process,

    cov(excess(S), excess(T)) ~ exp(-sum of distance(m) over the members m that only one has) + rough(S) . rough(T),

in which a member that explains more lies further, and the last term lets the rough scores be rescaled. As in Bayesian
optimisation (Srinivas et al., 2010), an unscored set is judged by its upper bound: the sets that a chain might then
choose most often are scored next. In the table it gets a lower bound, so that it seldom beats a scored set by mistake.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tttscl_jax.runtime import dot
from tttscl_jax.scoring import subset_members, whitener
from tttscl_jax.search._subsets import sum_over_subsets

_DISTANCE = -math.log(0.8)  # of a typical member
_IDLE_GAIN = -3.0  # nats: about what the rough score gives a member that explains nothing
_IDLE_EXCESS = -2.0  # and what the expensive score charges it beyond that, for its curves
_SLOPE = 2.2  # the spread of the excess's slope on a standardised rough score
_NUGGET = 5e-3
# The bounds, in standard deviations. The upper is that of three members: small sets are fewer, and likelier to be true.
_HOPE, _CAUTION = 1.5, 0.5
_TEMPERATURE = 1.5  # at which chances are judged, so that a near miss counts
_NEVER = -1e30


class Partial(NamedTuple):
    """One variable's s subsets of candidates."""

    rough: Any  # [views, s]
    known: Any  # the same shape: a scored set's score, or its gain if it has a `base`. NaN for the others
    base: Any  # the same shape: the bit of the member whose gain that is, or zero
    log_prior: Any  # the same shape: minus infinity for a set that is ruled out
    visits: Any  # [s]: the share of orders in which just these candidates come before the variable


@dataclasses.dataclass(frozen=True)
class Complete:
    """Gives every set's score or estimate; and the `count` best cells to score next, after their log-chances."""

    count: int
    most_known: int

    def __call__(self, _: tuple, kind: Array, own: Partial) -> tuple[Array, Array, Array]:
        bounds = functools.partial(_bounds, self.most_known, own.rough[-2:])
        table, hopes = jax.vmap(bounds)(own.rough, own.known, own.base)
        hopes += own.log_prior
        # Cold chains choose among all the views, and hot ones within the first.
        is_first = (jnp.arange(len(hopes)) == 0)[:, None]
        targets = jnp.stack([hopes, jnp.where(is_first, hopes / 2, -jnp.inf)]) / _TEMPERATURE
        cold, hot = jax.vmap(_log_chances, (0, None))(targets, own.visits)
        chances = jnp.where(jnp.isnan(own.known), jnp.maximum(cold, hot - 1), -jnp.inf)
        if len(chances) == 3:  # one fit gives the first two
            chances = jnp.stack([chances[:2].max(0), chances[2]])
        return table, *jax.lax.top_k(chances.ravel(), self.count)


def _bounds(most: int, every: Float[Array, "v s"], rough: Float[Array, " s"], known: Array, base: Array) -> tuple:
    """The lower and the upper one, which meet at a scored set. `every` view's rough score informs this one's."""
    members = subset_members(len(rough).bit_length() - 1).astype(np.float32)
    is_used, sets = jax.lax.top_k(jnp.isfinite(known).astype(float), most)
    is_gain = base[sets] > 0
    smaller = sets ^ base[sets]
    # Each observation is a set's excess, less that of the smaller set if it is a gain.
    observed = jnp.where(is_used > 0, known[sets] - rough[sets] + is_gain * rough[smaller], 0)

    def exact(excess: Array) -> Array:
        return excess.at[sets].set(
            jnp.where(is_used > 0, observed + is_gain * excess[smaller], excess[sets]), unique_indices=True
        )

    first = jnp.zeros(len(rough)).at[0].set(jnp.nan_to_num(known[0] - rough[0], posinf=0))
    distances = _distances(every, members, jnp.where(jnp.isfinite(known), exact(first) - first[0], 0))
    trends = every - every[:, :1] - _IDLE_GAIN * members.sum(1)
    trends = _SLOPE * (trends - trends.mean(1, keepdims=True)) / (trends.std(1, keepdims=True) + 5)

    def covariances(others: Int[Array, " k"]) -> Float[Array, "s k"]:
        theirs = jnp.asarray(members)[others]
        apart = dot(members * distances, 1 - 2 * theirs.T) + dot(theirs, distances)
        return jnp.exp(-apart) + dot(trends.T, trends[:, others])

    across = is_used * (covariances(sets) - is_gain * covariances(smaller))
    within = is_used[:, None] * (across[sets] - is_gain[:, None] * across[smaller])
    factor, _ = whitener(within + jnp.diag(1 - is_used + _NUGGET))

    levels, values = dot(factor, is_used * ~is_gain), dot(factor, observed)
    mean = dot(levels, values) / (dot(levels, levels) + 1e-9)
    values -= mean * levels
    whitened = dot(across, factor.T)
    unknown = jnp.maximum(1 + (trends**2).sum(0) - (whitened**2).sum(1), 0)
    deviations = jnp.sqrt(unknown * dot(values, values) / (is_used.sum() + 1e-9))
    widths = np.stack(
        [np.full(len(rough), -_CAUTION), _HOPE * (3 / np.maximum(members.sum(1), 2)) ** 2], dtype=np.float32
    )
    excess = mean + dot(whitened, values) + widths * deviations
    # A gain rests on a smaller set, which may rest on a smaller one still.
    bounds = rough + jax.lax.fori_loop(0, len(distances) + 1, lambda _, e: jax.vmap(exact)(e), excess)
    is_scored = jnp.isfinite(known)
    floor = _nested_floor(rough, jnp.where(is_scored, bounds[0], -jnp.inf))
    return tuple(jnp.where(is_scored, bounds, jnp.maximum(bounds, floor)))


def _nested_floor(rough: Float[Array, " s"], scored: Float[Array, " s"]) -> Float[Array, " s"]:
    """A set can do all that one with a member fewer can, so it loses no more than an idle member costs."""
    smaller = jnp.arange(len(rough))[:, None] & ~(1 << jnp.arange(len(rough).bit_length() - 1))
    return (scored[smaller] + jnp.minimum(rough[:, None] - rough[smaller], 0)).max(1) + _IDLE_EXCESS


def _distances(rough: Float[Array, "v s"], members: np.ndarray, changes: Float[Array, " s"]) -> Float[Array, " c"]:
    """From each member's mean rough gain, and from how much it alone `changes` the excess."""
    gains = dot(rough - rough[:, :1], 2 * members - 1).max(0) / (len(members) / 2)
    sizes = jnp.sqrt(jnp.maximum(gains - _IDLE_GAIN, 0) + jnp.abs(changes[1 << np.arange(len(gains))]) + 1)
    return _DISTANCE * sizes / sizes.mean()


def _log_chances(log_weights: Float[Array, "v s"], visits: Float[Array, " s"]) -> Float[Array, "v s"]:
    """That each cell is drawn as the parents: its share of the weight within each set of earlier candidates."""
    log_weights -= log_weights.max()
    totals = sum_over_subsets(jnp.maximum(log_weights.max(0), _NEVER))
    per_weight = jnp.where((visits > 0) & (totals > _NEVER / 2), jnp.log(visits) - totals, -jnp.inf)
    # A set's complement has the mirrored index, so this sums over the supersets.
    return log_weights + sum_over_subsets(per_weight[::-1])[::-1]


def visits_at_random(c: int) -> Float[np.ndarray, " s"]:
    """In a random order, any number of the candidates is as likely to come first as another."""
    sizes = np.bitwise_count(np.arange(2**c))
    return 1 / (c + 1) / np.bincount(sizes)[sizes]
