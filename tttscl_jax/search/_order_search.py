"""Tempered chains over orders: the default search."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime._job import Job
from tttscl_jax.scoring._score import subset_members
from tttscl_jax.search._chains import repeat, run_chains
from tttscl_jax.search._order_kernel import (
    OrderState,
    OrderTarget,
    order_init,
    order_log_density,
    order_step,
    order_target,
    parent_set_posterior,
)
from tttscl_jax.search._table import ParentTable, to_matrix
from tttscl_jax.search._tempering import exchange

_BY_RUNG = OrderTarget(None, 0)  # type: ignore[arg-type]


class Ladders(NamedTuple):
    """What a run of ladders found. A ladder is one chain at each temperature."""

    log_weights: Array  # [rungs, d, s]: the tempered table
    orders: Array  # [ladders, draws, rungs, d]
    earlier: Array  # the same shape
    log_density: Array  # [ladders, draws, rungs]
    acceptance: dict[str, Array]
    probabilities: Array  # [rungs, d, d]


def run_ladders(
    job: Job,
    name: str,
    key: PRNGKeyArray,
    table: ParentTable,
    orders: np.ndarray,
    temperatures: np.ndarray,
    edge_penalty: float,
    sweeps: int,
) -> Ladders:
    """Runs from `orders`, of shape `[ladders, rungs, d]`."""
    log_weights, target, states = _start(table, orders, temperatures, edge_penalty)
    chains = run_chains(job, name, key, ladder_sweep, target, states, sweeps)
    draws, log_density = chains.draws
    probabilities = edge_probabilities(table.candidates, draws.earlier, log_weights, target.totals)
    return Ladders(log_weights, draws.order, draws.earlier, log_density, chains.acceptance, probabilities)


@jax.jit
def _start(
    table: ParentTable, orders: Array, temperatures: Array, edge_penalty: Array
) -> tuple[Array, OrderTarget, OrderState]:
    # The prior on edges stays cold, or hot chains would join variables that have nothing in common.
    sizes = subset_members(table.candidates.shape[1]).sum(1)
    relative = table.scores - table.scores.max(1, keepdims=True)
    log_weights = relative / temperatures[:, None, None] - edge_penalty * sizes
    states = jax.vmap(jax.vmap(lambda order: order_init(order, table.candidates)))(orders)
    return log_weights, order_target(table.candidates, log_weights), states


def ladder_sweep(key: Array, states: OrderState, target: OrderTarget) -> tuple[OrderState, tuple, dict]:
    """`d` moves on each rung, then swaps between the rungs."""
    (rungs, d), (move_key, swap_key) = states.order.shape, jax.random.split(key)

    def on_rung(key: Array, state: OrderState, target: OrderTarget) -> tuple[OrderState, Array]:
        return repeat(key, functools.partial(order_step, target=target), state, d)

    states, moved = jax.vmap(on_rung, (0, 0, _BY_RUNG))(jax.random.split(move_key, rungs), states, target)
    crossed = jax.vmap(jax.vmap(order_log_density, (0, None)), (None, _BY_RUNG))(states, target)
    states, swapped = exchange(swap_key, states, crossed)
    log_density = jax.vmap(order_log_density, (0, _BY_RUNG))(states, target)
    return states, (states, log_density), {"move": moved, "swap": swapped.astype(float)}


@jax.jit
def edge_probabilities(candidates: Array, earlier: Array, log_weights: Array, totals: Array) -> Array:
    """`[rungs, d, d]`, from draws of shape `[ladders, draws, rungs, d]`."""
    posterior = jax.vmap(parent_set_posterior, (1, 0, 0))(jax.lax.collapse(earlier, 0, 2), log_weights, totals)
    members = subset_members(candidates.shape[1]).astype(np.float32)
    return to_matrix(candidates, jnp.minimum(jnp.matmul(posterior, members, precision="highest"), 1))
