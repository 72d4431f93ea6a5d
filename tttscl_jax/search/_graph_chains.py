"""Chains over DAGs, whose target counts each DAG once. Order chains count it once per order that it agrees with.

A move redraws the parents of two variables, u and v, together (Goudie and Mukherjee, 2016). With both orphaned, let
D(u) be u and its descendants. New parents close no cycle exactly if one of these holds:

    u first: u's parents avoid D(u) and D(v), and v's avoid D(v)
    v first: the same, the other way round

Each case's total weight is two entries of the table of sums. The move picks a case by its weight and draws within it.
Parents that fit both cases are then proposed twice as often as they should be, which Metropolis's rule corrects.

The rungs of a ladder all move the same pair, so that one walk through the graph serves them all, a bit for each.

A variable's parents can be *fixed*, which makes the chain sample the others given those. That is how a hidden cause
is joined to this posterior: the likelihood of the variables that it does not touch stays what it was.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from tttscl_jax.graphs import union
from tttscl_jax.runtime import Job, pad_to, program, until_settled
from tttscl_jax.search._chains import Arrays, run_chains
from tttscl_jax.search._order_kernel import OrderTarget, choose
from tttscl_jax.search._subsets import sum_over_subsets
from tttscl_jax.search._tempering import swap_move

# Per sweep. A small graph's moves cost next to nothing, and a wide one's cost in proportion to its variables.
_FEWEST_MOVES, _MOST_MOVES = 16, 48
_RUNG_BITS = 16  # a word holds two walks, so a ladder has at most this many rungs
_LONGEST_WALK = 32  # a move is refused if its walk is unfinished by then. So is its reverse, whose walk is the same


class GraphTarget(NamedTuple):
    candidates: Any  # [d, c]. A given variable has no parents to redraw, so another stands in for it
    is_real: Any  # [d, c]: every bit set, but none for a stand-in
    pair_totals: Any  # [d * c]: running totals of how often to move each variable with each of its candidates
    log_weights: Any  # [rungs, d, s]
    halfway: Any  # the same, summed over the subsets of the lower half of the candidates
    totals: Any  # the same, summed over all subsets
    rungs: Any  # which of those each chain of a ladder samples
    may_swap: Any  # only chains whose fixed parents are the same can


class GraphChains(NamedTuple):
    subsets: np.ndarray  # [ladders, draws, rungs, d]: each variable's parents
    log_density: np.ndarray  # [ladders, draws, rungs]
    acceptance: dict[str, np.ndarray]


def graph_target(
    mesh: Mesh, orders: OrderTarget, candidates: Int[np.ndarray, "d c"], pair_weights: Float[np.ndarray, "d c"]
) -> GraphTarget:
    """On the weights of a ladder of order chains."""
    d = len(candidates)
    rungs, width, size = orders.totals.shape
    slots = size.bit_length() - 1
    pair_totals = pad_to(pair_weights, width, slots).cumsum()
    return GraphTarget(
        candidates=pad_to(np.where(candidates < d, candidates, (np.arange(d)[:, None] + 1) % d), width, slots),
        is_real=pad_to(-(candidates < d).astype(np.int32), width, slots),
        pair_totals=(pair_totals / pair_totals[-1]).astype(np.float32),
        log_weights=orders.log_weights,
        halfway=_halfway(mesh, orders.log_weights),
        totals=orders.totals,
        rungs=np.arange(rungs),
        may_swap=np.True_,
    )


def run_graph_chains(
    job: Job,
    name: str,
    key: np.ndarray,
    target: GraphTarget,
    subsets: Int[np.ndarray, "ladders rungs d"],
    is_fixed: Bool[np.ndarray, "ladders rungs d"],
    sweeps: int,
) -> GraphChains:
    """From these parents, which form DAGs."""
    d, width = subsets.shape[-1], len(target.candidates)
    states = {"subsets": pad_to(subsets, width), "is_fixed": pad_to(is_fixed, width)}
    draws, acceptance = run_chains(job, name, key, graph_sweep, target, states, sweeps, width, burn_in=0.3)
    return GraphChains(draws["subsets"][..., :d], draws["log_density"], acceptance)


def draw_graphs(rng: np.random.Generator, orders: OrderTarget, earlier: np.ndarray) -> np.ndarray:
    """Each variable's parents, among its `earlier` candidates. The chains share most of those sets."""
    ladders, rungs, d = earlier.shape
    log_weights = np.asarray(orders.log_weights)
    options = np.arange(log_weights.shape[-1], dtype=np.int32)
    subsets = np.empty(earlier.shape, np.int32)
    for j in range(d):
        cells, which = np.unique(earlier[..., j] * rungs + np.arange(rungs), return_inverse=True)
        within, rung = np.divmod(cells, rungs)
        possible = np.where(options & ~within[:, None].astype(np.int32), -np.inf, log_weights[rung, j])
        totals = np.exp(possible - possible.max(1, keepdims=True)).cumsum(1)[which]
        subsets[..., j] = (totals < (1 - rng.random((ladders, rungs, 1), np.float32)) * totals[..., -1:]).sum(-1)
    return subsets


@program(is_lean=True)
def _halfway(mesh: Mesh, log_weights: Array) -> Array:
    lower = _lower_size(log_weights.shape[-1])
    return sum_over_subsets(log_weights.reshape(-1, lower)).reshape(log_weights.shape)


def _lower_size(size: int) -> int:
    return 1 << size.bit_length() // 2


def graph_sweep(key: Array, arrays: Arrays, target: GraphTarget) -> tuple[Arrays, Arrays, Arrays]:
    """Moves on each rung, then swaps between the rungs."""
    rungs, d = arrays["subsets"].shape
    slots = target.candidates.shape[1]
    uniforms = jax.random.uniform(key, (1 + int(np.clip(d // 2, _FEWEST_MOVES, _MOST_MOVES)), rungs, 5))
    fixed = _transpose_bits(arrays["is_fixed"].astype(int), 1)[0]

    def move(edges: Array, uniforms: Array) -> tuple[Array, Array]:
        pair, old, new = _move(uniforms, edges, fixed, target)
        return edges.at[pair].set(_transpose_bits(new, slots).T, unique_indices=True), (new[0] != old[0]).any()

    edges, moved = jax.lax.scan(move, _transpose_bits(arrays["subsets"], slots).T, uniforms[1:])
    subsets = _transpose_bits(edges.T, rungs)

    crossed = target.log_weights[:, jnp.arange(d), subsets].sum(-1)
    source, swapped = swap_move(jnp.where(target.may_swap, uniforms[0, 1:, 0], jnp.inf), jnp.arange(rungs), crossed)
    record = {"subsets": subsets[source], "log_density": crossed[jnp.arange(rungs), source]}
    return arrays | {"subsets": subsets[source]}, record, {"move": moved.mean(), "swap": swapped.astype(float)}


def _move(
    uniforms: Float[Array, "r 5"], edges: Int[Array, "d c"], fixed: Int[Array, " d"], target: GraphTarget
) -> tuple[Array, Array, Array]:
    """The pair, and its old and new parents on each rung. Bit r of `edges[j, k]` is j's candidate k on rung r."""
    rungs = len(uniforms)
    d, slots = edges.shape
    u, slot = jnp.divmod((target.pair_totals <= uniforms[0, 4]).sum(), slots)
    pair = jnp.stack([u, target.candidates[u, slot]])
    is_moved = jnp.arange(d) == pair[:, None]

    kept = edges & target.is_real & jnp.where(is_moved.any(0), fixed, -1)[:, None]
    below, unfinished = _descendants(kept, target.candidates, is_moved)
    is_fixed = (fixed[pair] | unfinished) >> jnp.arange(rungs)[:, None] & 1 > 0
    below = (below[target.candidates[pair]] & target.is_real[pair]).T  # [c, 2]
    under_u = _transpose_bits(below, rungs)
    under_v = _transpose_bits(below >> _RUNG_BITS, rungs)
    old = _transpose_bits(edges[pair].T, rungs)

    def on_rung(rung: Array, uniforms: Array, old: Array, is_fixed: Array, under_u: Array, under_v: Array) -> Array:
        every = (1 << slots) - 1
        under_own = jnp.where(np.array([True, False]), under_u, under_v)
        # Beside a fixed variable, the other has just one case.
        under_either = jnp.where(is_fixed.any(), under_own, under_u | under_v)
        cases = every & ~jnp.where(np.eye(2, dtype=bool), under_either, under_own)
        u_first, v_first = target.totals[rung, pair, cases].sum(1)
        within = jnp.where(uniforms[0] < jax.nn.sigmoid(u_first - v_first), cases[0], cases[1])
        new = jax.vmap(functools.partial(_draw_subset, target, rung))(pair, within, uniforms[1:3])
        is_entering_both = ~is_fixed.any() & (new & under_either == 0).all() & (old & under_either != 0).any()
        return jnp.where(is_fixed | is_entering_both & (uniforms[3] < 0.5), old, new)

    return pair, old, jax.vmap(on_rung)(target.rungs, uniforms, old, is_fixed, under_u, under_v)


def _descendants(edges: Int[Array, "d c"], candidates: Array, is_root: Array) -> tuple[Array, Array]:
    """The low bits say on which rungs each variable is the first root or descends from it; the high, the second.

    Also returns the rungs on which a walk is unfinished.
    """
    both = edges | edges << _RUNG_BITS
    low = (1 << _RUNG_BITS) - 1

    def descend(seen: Array) -> Array:
        return seen | union(both & seen.at[candidates].get(mode="promise_in_bounds"), 1)

    roots = jnp.where(is_root[0], low, jnp.where(is_root[1], ~low, 0))
    seen, before = until_settled(descend, roots, min(len(edges), _LONGEST_WALK))
    changed = union(seen ^ before, 0)
    return seen, changed | changed >> _RUNG_BITS


def _draw_subset(target: GraphTarget, rung: Array, child: Array, within: Array, uniform: Array) -> Array:
    """The upper half of its members and then the lower, which reads 2 sqrt(s) weights in place of s."""
    size = target.totals.shape[-1]
    lower = _lower_size(size)

    def draw(uniform: Array, table: Array, options: Array, rest: Array) -> tuple[Array, Array]:
        log_weights = jnp.where(options & ~within == 0, table[rung, child, options | rest], -jnp.inf)
        weights = jnp.exp(log_weights - log_weights.max())
        chosen = choose(uniform, weights)
        # What is left of the draw is uniform again. Using it makes the result the same wherever the halves meet.
        left = (uniform * weights.sum() - (weights * (options < options[chosen])).sum()) / weights[chosen]
        return options[chosen], jnp.clip(left, 0, 1)

    upper, uniform = draw(uniform, target.halfway, jnp.arange(0, size, lower), within & (lower - 1))
    return upper | draw(uniform, target.log_weights, jnp.arange(lower), upper)[0]


def _transpose_bits(words: Int[Array, "a n"], count: int) -> Int[Array, "b n"]:
    """Bit i of word k in the result is bit k of word i, for k below `count`."""
    bits = words >> jnp.arange(count)[:, None, None] & 1
    return union(bits << jnp.arange(len(words))[:, None], 1)
