"""Spends the expensive score on the parent sets that a posterior would use, and estimates the others.

A member's *gain* in a set S is score(S) - score(S without it), and its *surprise* is how far that exceeds its gain
under a rough score, which is known for every set. The table is filled from small sets to large:

    guess(m, S) = rough gain(m, S) + the mean of surprise(m, S without o), over the other members o
    route(m, S) = score(S without m) + guess(m, S)

An unscored set takes its lowest route, so that it seldom beats a scored one by mistake. Its highest route says how
good it might be, and so how often a chain might choose it. The sets with the best such chance are scored next.
"""

import math
import os
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from tttscl_jax.runtime import chunk_size, pad_to, program, sharded_map
from tttscl_jax.search._subsets import sum_over_subsets

_HEAT = float(os.environ.get("HEAT", 1.5))  # about what guesses err by, in nats
_MODE = os.environ.get("MODE", "min")
_NEVER = -1e30


class Partial(NamedTuple):
    """Over d variables, with s subsets of c candidates."""

    rough: Any  # [d, views, s]
    known: Any  # the same shape: a scored set's score, or its gain if it has a `base`. NaN for the others
    base: Any  # the same shape: the bit of the member whose gain that is, or zero
    log_prior: Any  # [d, s], minus infinity for a set that is ruled out
    visits: Any  # [d, s]: the share of orders in which just these candidates come before the variable


@program(static=1, is_lean=True)
def complete(mesh: Mesh, count: int, partial: Partial) -> tuple[Array, Array, Array]:
    """Every set's score or estimate; and each variable's `count` best cells to score next, with their priorities."""

    def for_variable(_: tuple, own: Partial) -> tuple[Array, Array, Array]:
        table, hopes = jax.vmap(_filled)(own.rough, own.known, own.base)
        priorities = jnp.where(jnp.isnan(own.known), _log_chances(hopes + own.log_prior, own.visits), -jnp.inf)
        return table, *jax.lax.top_k(priorities.ravel(), count)

    return sharded_map(for_variable, (), partial, mesh, chunk_size(mesh, 64 * partial.rough[0].size))


def _filled(rough: Float[Array, " s"], known: Float[Array, " s"], base: Int[Array, " s"]) -> tuple[Array, Array]:
    """The table, and the same with each unscored set at its highest route."""
    c = len(rough).bit_length() - 1
    bits = 1 << np.arange(c)

    def of_size(carry: tuple, layer: tuple) -> tuple[tuple, None]:
        # `excess` is the score less the rough one, and `below` its sum over the sets with one member fewer.
        excess, below, hopes = carry
        size, sets = layer
        is_member = sets[:, None] & bits > 0
        without = sets[:, None] & ~bits
        own_below = jnp.where(is_member, excess[without], 0).sum(1)
        surprises = (own_below[:, None] - excess[without] - below[without]) / jnp.maximum(size - 1, 1)
        routes = excess[without] + surprises
        lowest = jnp.where(is_member, routes, jnp.inf).min(1)
        highest = jnp.where(is_member, routes, -jnp.inf).max(1)
        if _MODE != "min":
            guesses = jnp.where(is_member, rough[sets, None] - rough[without] + surprises, jnp.inf)
            lowest = jnp.take_along_axis(routes, guesses.argmin(1)[:, None], 1)[:, 0]

        smaller = sets ^ base[sets]
        exact = known[sets] - rough[sets] + jnp.where(base[sets] > 0, excess[smaller] + rough[smaller], 0)
        is_exact = jnp.isfinite(exact)
        values = jnp.where(is_exact, exact, lowest), own_below, jnp.where(is_exact, exact, highest)
        return tuple(old.at[sets].set(new, mode="drop") for old, new in zip(carry, values, strict=True)), None

    excess = jnp.zeros(len(rough)).at[0].set(jnp.nan_to_num(known[0] - rough[0], posinf=0, neginf=0))
    layers = jnp.arange(1, c + 1), jnp.asarray(_sets_by_size(c))
    (excess, _, hopes), _ = jax.lax.scan(of_size, (excess, jnp.zeros_like(excess), excess), layers)
    return rough + excess, rough + hopes


def _sets_by_size(c: int) -> Int[np.ndarray, "c most"]:
    """From size one. Each row is padded with an index past the end, to which nothing is written."""
    sizes = np.bitwise_count(np.arange(2**c))
    return np.stack([pad_to(np.flatnonzero(sizes == k), math.comb(c, c // 2), fill=2**c) for k in range(1, c + 1)])


def _log_chances(scores: Float[Array, "v s"], visits: Float[Array, " s"]) -> Float[Array, "v s"]:
    """That each cell is drawn as the parents: its share of the weight within each set of earlier candidates."""
    log_weights = (scores - scores.max()) / _HEAT
    totals = sum_over_subsets(jnp.maximum(log_weights.max(0), _NEVER))
    per_weight = jnp.where((visits > 0) & (totals > _NEVER / 2), jnp.log(visits) - totals, -jnp.inf)
    # A set's complement has the mirrored index, so this sums over the supersets.
    return log_weights + sum_over_subsets(per_weight[::-1])[::-1]


def visits_at_random(c: int) -> Float[np.ndarray, " s"]:
    """In a random order, any number of the candidates is as likely to come first as another."""
    sizes = np.bitwise_count(np.arange(2**c))
    return 1 / (c + 1) / np.bincount(sizes)[sizes]
