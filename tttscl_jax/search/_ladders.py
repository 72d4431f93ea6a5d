"""Ladders of order chains: one chain on each rung, with swaps between neighbours."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from tttscl_jax.graphs import causal_orders
from tttscl_jax.runtime import InputError, Job, pad_to, program
from tttscl_jax.search._chains import Arrays, repeat, run_chains
from tttscl_jax.search._order_kernel import (
    OrderState,
    OrderTarget,
    neighbours_of,
    order_log_density,
    order_move,
    state_at,
)
from tttscl_jax.search._subsets import bit_matrix, sum_over_subsets, to_matrix
from tttscl_jax.search._table import ParentTable
from tttscl_jax.search._tempering import swap_move

# Cold rungs find weak edges. Hot ones keep only what a somewhat wrong model could not have made up.
TEMPERATURES = np.geomspace(1, 100, 8, dtype=np.float32)
# A warp or strays can make any variable look like a root, which blurs directions. So the hot rungs do without.
_WARPED_RUNGS = 3
# Where warps matter, cold targets with and without them are too far apart to swap. So the warped rungs climb on
# through these temperatures, and meet the plain ones at the hot end. These rungs only carry states.
_BRIDGE = np.array([10, 30], np.float32)
MOST_RUNGS = len(TEMPERATURES) + len(_BRIDGE)

_BY_RUNG = OrderTarget(None, None, None, None, 0)


class Ladder(NamedTuple):
    """Each rung samples `prior * exp(score / temperature)`, summed over its views.

    The prior stays cold, or hot chains would join variables that have nothing in common.
    """

    temperatures: np.ndarray  # [rungs]: the coldest first, and then in the order in which they swap
    has_view: np.ndarray  # [rungs, views]
    counted: np.ndarray  # the rungs that make up the ensemble, from cold to hot


class Ladders(NamedTuple):
    """What a run of ladders found, on the host and without padding."""

    log_weights: np.ndarray  # [rungs, d, s]: the tempered table
    totals: np.ndarray  # the same shape: its sums over subsets
    positions: np.ndarray  # [ladders, draws, rungs, d]
    earlier: np.ndarray  # the same shape
    log_density: np.ndarray  # [ladders, draws, rungs]
    acceptance: dict[str, np.ndarray]
    target: OrderTarget  # on the devices, with padding


def make_ladder(views: int, temperature: float) -> Ladder:
    if views == 1:
        rungs = np.arange(len(TEMPERATURES))
        return Ladder(temperature * TEMPERATURES, np.ones((len(rungs), 1), bool), rungs)
    warped = np.concatenate([TEMPERATURES[:_WARPED_RUNGS], _BRIDGE])
    temperatures = np.concatenate([warped, TEMPERATURES[_WARPED_RUNGS:][::-1]])
    rungs = np.arange(len(temperatures))
    is_flexible, is_first = rungs[:, None] < len(warped), np.arange(views) == 0
    # Of three, the first is the second without its strays.
    has_view = is_flexible != is_first if views == 3 else is_flexible | is_first
    counted = np.concatenate([rungs[:_WARPED_RUNGS], rungs[len(warped) :][::-1]])
    return Ladder(temperature * temperatures, has_view, counted)


def random_positions(rng: np.random.Generator, dag: np.ndarray, count: int) -> np.ndarray:
    """`[count, d]`: each variable's place in random orders that agree with the DAG."""
    times = rng.random((count, len(dag)))
    for child in causal_orders(dag[None])[0]:
        if dag[:, child].any():
            times[:, child] += times[:, dag[:, child]].max(1)
    return np.argsort(np.argsort(times)).astype(np.int32)


def run_ladders(
    job: Job, name: str, key: np.ndarray, table: ParentTable, positions: np.ndarray, ladder: Ladder, sweeps: int
) -> Ladders:
    """Runs from `positions`, of shape `[ladders, rungs, d]`."""
    d, subsets = table.log_prior.shape
    # A padding variable has no candidates, a score of zero, and its own place at the end of every order.
    scores = pad_to(table.scores, table.width, 2**table.slots)
    scores[..., subsets:] = -np.inf
    log_prior = pad_to(table.log_prior, table.width, 2**table.slots)
    bits = (bit_matrix(table.candidates, table.variables) * table.may_cause())[:, :d]
    bits = pad_to(bits[:d] + np.diag(bits[d:].sum(0, np.int32)), table.width, table.width)
    padded = pad_to(positions, table.width)
    padded[..., d:] = np.arange(d, table.width)

    log_weights, totals, states = _start(job.mesh, scores, log_prior, ladder[:2], bits, padded)
    target = OrderTarget(d, neighbours_of(bits), bits, None, totals)
    draws, acceptance = run_chains(job, name, key, ladder_sweep, target, states, sweeps, table.width)
    if not np.isfinite(draws["log_density"]).all():
        raise InputError("The chains found no graph with a finite score. Check the score, or give another seed_graph.")
    return Ladders(
        log_weights=np.asarray(log_weights)[:, :d, :subsets],
        totals=np.asarray(totals)[:, :d, :subsets],
        positions=draws["position"][..., :d],
        earlier=draws["earlier"][..., :d],
        log_density=draws["log_density"],
        acceptance=acceptance,
        target=target._replace(log_weights=log_weights),
    )


@program(is_lean=True)
def _start(
    mesh: Mesh, scores: Array, log_prior: Array, rungs: tuple, bits: Array, positions: Array
) -> tuple[Array, Array, Arrays]:
    temperatures, has_view = rungs
    # Each variable's best score is taken out first, so that float32 keeps the differences.
    relative = scores - scores.max((0, 2), keepdims=True)
    tempered = jnp.where(has_view.T[..., None, None], relative[:, None] / temperatures[:, None, None], -jnp.inf)
    log_weights = functools.reduce(jnp.logaddexp, tempered) + log_prior
    states = jax.vmap(jax.vmap(state_at, (0, None)), (0, None))(positions, bits)
    return log_weights, sum_over_subsets(log_weights), _stored(states)


def ladder_sweep(key: Array, arrays: Arrays, target: OrderTarget) -> tuple[Arrays, Arrays, Arrays]:
    """A move per variable on each rung, then swaps between the rungs."""
    states = OrderState(arrays["position"], arrays["earlier"])
    rungs, d = states.position.shape
    # The swaps' draws come first, so that padding, which lengthens the array, changes none that are used.
    uniforms = jax.random.uniform(key, (1 + d, rungs, 3))

    def on_rung(uniforms: Array, state: OrderState, target: OrderTarget) -> tuple[OrderState, Array]:
        return repeat(functools.partial(order_move, target=target), state, uniforms, target.variables)

    states, moved = jax.vmap(on_rung, (1, 0, _BY_RUNG))(uniforms[1:], states, target)
    crossed = jax.vmap(jax.vmap(order_log_density, (0, None)), (None, _BY_RUNG))(states, target)
    (states, source), swapped = swap_move(uniforms[0, 1:, 0], (states, jnp.arange(rungs)), crossed)
    record = _stored(states) | {"log_density": crossed[jnp.arange(rungs), source]}
    return _stored(states), record, {"move": moved, "swap": swapped.astype(float)}


def _stored(states: OrderState) -> Arrays:
    return {"position": states.position, "earlier": states.earlier}


def edge_probabilities(table: ParentTable, run: Ladders, rungs: np.ndarray) -> np.ndarray:
    """`[rungs, d, d]`: exact given an order, and averaged over the orders that the ladders drew."""
    probabilities = [_parent_probabilities(run.totals[r], run.earlier[:, :, r]) for r in rungs]
    return to_matrix(table.candidates, np.stack(probabilities), table.variables)


def _parent_probabilities(totals: Float[np.ndarray, "d s"], earlier: np.ndarray) -> Float[np.ndarray, "d c"]:
    """Given the earlier subset e, a candidate is a parent with probability 1 - exp(totals[e less it] - totals[e])."""
    d, s = totals.shape
    visits = np.bincount((earlier + s * np.arange(d)).ravel(), minlength=d * s)
    (cells,) = np.nonzero(visits)  # chains revisit a few subsets, so only those are worked out
    bits = 1 << np.arange(s.bit_length() - 1)
    flat = totals.ravel()
    given_order = 1 - np.exp(np.minimum(flat[cells[:, None] & ~bits] - flat[cells, None], 0))
    sums = np.add.reduceat(visits[cells, None] * given_order, np.searchsorted(cells, s * np.arange(d)))
    return sums / (earlier.size // d)
