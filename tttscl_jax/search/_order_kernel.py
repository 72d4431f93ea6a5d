"""A Gibbs kernel over orders of the variables, with the parent sets summed out.

An order's weight is the total weight of the DAGs that agree with it, so one move can cross between
equivalent graphs that edge moves reach only through bad ones. Its target counts a DAG once per order
that it agrees with.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tttscl_jax.search._table import sum_over_subsets, to_matrix


class OrderTarget(NamedTuple):
    bits: Array  # [d, d]: cause i's bit among effect j's candidates, or zero
    totals: Array  # [d, s]: the log-weight of all parent sets within each subset


class OrderState(NamedTuple):
    order: Array  # [d]: the variable at each position
    earlier: Array  # [d]: for each variable, the subset of its candidates that precede it


def order_target(candidates: Int[Array, "d c"], log_weights: Float[Array, "*rungs d s"]) -> OrderTarget:
    bits = jnp.broadcast_to(1 << jnp.arange(candidates.shape[1]), candidates.shape)
    return OrderTarget(to_matrix(candidates, bits), sum_over_subsets(log_weights))


def order_init(order: Int[Array, " d"], candidates: Int[Array, "d c"]) -> OrderState:
    position = jnp.argsort(order)
    precedes = position[candidates] < position[:, None]
    return OrderState(order, (precedes << jnp.arange(candidates.shape[1])).sum(1))


def order_log_density(state: OrderState, target: OrderTarget) -> Float[Array, ""]:
    return target.totals[jnp.arange(len(state.order)), state.earlier].sum()


def order_move(uniforms: Float[Array, " 2"], state: OrderState, target: OrderTarget) -> tuple[OrderState, Array]:
    """Takes a random variable out, and draws its place among all `d`. Also says whether a subset changed."""
    d, (pick, draw) = len(state.order), uniforms
    places = jnp.arange(d)
    old = (pick * d).astype(int)
    v = state.order[old]
    # With v put first, place p means that it has passed `line[1], ..., line[p]`.
    line = jnp.where(places == 0, v, jnp.where(places <= old, jnp.roll(state.order, 1), state.order))
    bit, earlier = target.bits[v, line], state.earlier[line]
    loss = target.totals[line, earlier & ~bit] - target.totals[line, earlier | bit]
    own = jnp.cumsum(target.bits[line, v])
    log_weights = jnp.cumsum(loss) + target.totals[v, own]

    cumulative = jnp.cumsum(jnp.exp(log_weights - log_weights.max()))
    new = (cumulative < (1 - draw) * cumulative[-1]).sum()
    order = jnp.where(places == new, v, jnp.where(places < new, jnp.roll(line, -1), line))
    earlier = jnp.where(places == 0, own[new], jnp.where(places <= new, earlier & ~bit, earlier | bit))
    earlier = state.earlier.at[line].set(earlier, unique_indices=True)
    return OrderState(order, earlier), (earlier != state.earlier).any()


def parent_set_posterior(earlier: Int[Array, "draws d"], log_weights: Float[Array, "d s"]) -> Float[Array, "d s"]:
    """Each parent set's probability: exact given an order, and averaged over the drawn orders."""
    totals = sum_over_subsets(log_weights)
    visits = jnp.zeros_like(totals).at[jnp.arange(len(totals)), earlier].add(1)
    share = jnp.where(visits > 0, jnp.log(visits) - totals, -jnp.inf)
    # Reversing the index complements each subset, which makes this a sum over supersets.
    return jax.nn.softmax(log_weights + sum_over_subsets(share[:, ::-1])[:, ::-1])
