"""Ladders of order chains: one chain at each temperature, with swaps between neighbours."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime._job import Job
from tttscl_jax.scoring._linalg import dot
from tttscl_jax.scoring._score import over_views, subset_members
from tttscl_jax.search._chains import repeat, run_chains
from tttscl_jax.search._order_kernel import (
    OrderState,
    OrderTarget,
    neighbours_of,
    order_init,
    order_log_density,
    order_move,
    order_target,
    parent_set_posterior,
)
from tttscl_jax.search._table import ParentTable, to_matrix
from tttscl_jax.search._tempering import exchange

_BY_RUNG = OrderTarget(None, None, 0)  # type: ignore[arg-type]


class Ladder(NamedTuple):
    """Each rung samples `exp(score / temperature - edge_penalty * edges)`, summed over its views."""

    temperatures: Any  # [rungs], coldest first
    view_log_odds: Any  # [rungs, views]
    # It stays cold, or hot chains would join variables that have nothing in common.
    edge_penalty: Any


class Ladders(NamedTuple):
    """What a run of ladders found, on the host."""

    log_weights: np.ndarray  # [rungs, d, s]: the tempered table
    orders: np.ndarray  # [ladders, draws, rungs, d]
    earlier: np.ndarray  # the same shape
    log_density: np.ndarray  # [ladders, draws, rungs]
    acceptance: dict[str, np.ndarray]


def run_ladders(
    job: Job, name: str, key: PRNGKeyArray, table: ParentTable, orders: np.ndarray, ladder: Ladder, sweeps: int
) -> Ladders:
    """Runs from `orders`, of shape `[ladders, rungs, d]`."""
    log_weights, target, states = _start(table, neighbours_of(np.asarray(table.candidates)), orders, ladder)
    chains = run_chains(job, name, key, ladder_sweep, target, states, sweeps)
    draws, log_density = chains.draws
    drawn = np.argsort(np.asarray(draws.position)).astype(np.int32)
    return jax.device_get(Ladders(log_weights, drawn, draws.earlier, log_density, chains.acceptance))


@jax.jit
def _start(
    table: ParentTable, neighbours: Array, orders: Array, ladder: Ladder
) -> tuple[Array, OrderTarget, OrderState]:
    candidates = jnp.asarray(table.candidates)
    relative = table.scores - table.scores.max((0, 2), keepdims=True)
    tempered = relative[:, None] / ladder.temperatures[:, None, None] + ladder.view_log_odds.T[..., None, None]
    log_weights = over_views(tempered) - ladder.edge_penalty * subset_members(candidates.shape[1]).sum(1)
    states = jax.vmap(jax.vmap(lambda order: order_init(order, candidates)))(orders)
    return log_weights, order_target(candidates, neighbours, log_weights), states


def ladder_sweep(key: Array, states: OrderState, target: OrderTarget) -> tuple[OrderState, tuple, dict]:
    """`d` moves on each rung, then swaps between the rungs."""
    rungs, d = states.position.shape
    uniforms = jax.random.uniform(key, (rungs, d + 1, 2))

    def on_rung(uniforms: Array, state: OrderState, target: OrderTarget) -> tuple[OrderState, Array]:
        return repeat(functools.partial(order_move, target=target), state, uniforms)

    states, moved = jax.vmap(on_rung, (0, 0, _BY_RUNG))(uniforms[:, :d], states, target)
    crossed = jax.vmap(jax.vmap(order_log_density, (0, None)), (None, _BY_RUNG))(states, target)
    states, swapped = exchange(uniforms[1:, d, 0], states, crossed)
    log_density = jax.vmap(order_log_density, (0, _BY_RUNG))(states, target)
    return states, (states, log_density), {"move": moved, "swap": swapped.astype(float)}


@jax.jit
def edge_probabilities(candidates: Array, earlier: Array, log_weights: Array) -> Array:
    """`[rungs, d, d]`, from draws of shape `[ladders, draws, rungs, d]`."""
    posterior = jax.vmap(parent_set_posterior, (1, 0))(jax.lax.collapse(earlier, 0, 2), log_weights)
    members = subset_members(candidates.shape[1])
    return to_matrix(candidates, jnp.minimum(dot(posterior, members), 1))
