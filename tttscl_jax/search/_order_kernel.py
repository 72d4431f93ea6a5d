"""A Gibbs kernel over orders of the variables, with the parent sets summed out.

An order's weight is the total weight of the DAGs that agree with it, so one move can cross between
equivalent graphs that edge moves reach only through bad ones. Its target counts a DAG once per order
that it agrees with.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tttscl_jax.scoring._linalg import entries
from tttscl_jax.search._table import sum_over_subsets, to_matrix

_NEIGHBOUR_STEP = 32  # the number of neighbours is rounded up to it, so that most tables share a compilation


class OrderTarget(NamedTuple):
    neighbours: Array  # [d, k]: distinct variables, among them all that may be each one's parent or child
    bits: Array  # [d, d]: cause i's bit among effect j's candidates, or zero
    totals: Array  # [d, s]: the log-weight of all parent sets within each subset


class OrderState(NamedTuple):
    position: Array  # [d]: each variable's place in the order
    earlier: Array  # [d]: for each variable, the subset of its candidates that precede it


def neighbours_of(candidates: Int[np.ndarray, "d c"]) -> Int[np.ndarray, "d k"]:
    """The variables whose passing can change a score, padded with others. It runs on the host, to find `k`."""
    d = len(candidates)
    is_linked = np.zeros((d, d), bool)
    is_linked[candidates, np.arange(d)[:, None]] = True
    is_linked |= is_linked.T
    count = min(-(-is_linked.sum(1).max() // _NEIGHBOUR_STEP) * _NEIGHBOUR_STEP, d - 1)
    return np.argsort(np.eye(d) - is_linked, kind="stable")[:, :count].astype(np.int32)


def order_target(
    candidates: Int[Array, "d c"], neighbours: Int[Array, "d k"], log_weights: Float[Array, "*rungs d s"]
) -> OrderTarget:
    bits = jnp.broadcast_to(1 << jnp.arange(candidates.shape[1]), candidates.shape)
    return OrderTarget(neighbours, to_matrix(candidates, bits), sum_over_subsets(log_weights))


def order_init(order: Int[Array, " d"], candidates: Int[Array, "d c"]) -> OrderState:
    position = jnp.argsort(order)
    precedes = position[candidates] < position[:, None]
    return OrderState(position, (precedes << jnp.arange(candidates.shape[1])).sum(1))


def order_log_density(state: OrderState, target: OrderTarget) -> Float[Array, ""]:
    return target.totals[jnp.arange(len(state.earlier)), state.earlier].sum()


def order_move(uniforms: Float[Array, " 2"], state: OrderState, target: OrderTarget) -> tuple[OrderState, Array]:
    """Takes a random variable out, and draws its place among all `d`. Also says whether a subset changed.

    All places in a gap between two of its neighbours weigh the same, so only the gaps are scored.
    """
    d, (pick, draw) = len(state.position), uniforms
    v = (pick * d).astype(int)
    position = state.position - (state.position > state.position[v])
    # One packed key sorts faster than a key with a payload.
    places, line = jnp.divmod(jnp.sort(position[target.neighbours[v]] * d + target.neighbours[v], stable=False), d)
    # In gap g, v has passed the first g neighbours in the line.
    bit, earlier = entries(target.bits, v, line), state.earlier[line]
    loss = entries(target.totals, line, earlier & ~bit) - entries(target.totals, line, earlier | bit)
    own = jnp.cumulative_sum(entries(target.bits, line, v), include_initial=True)
    log_weights = jnp.cumulative_sum(loss, include_initial=True) + entries(target.totals, v, own)

    weights, starts = jnp.exp(log_weights - log_weights.max()), jnp.append(0, places + 1)
    widths = jnp.diff(starts, append=d)
    cumulative = jnp.cumsum(weights * widths)
    excess = cumulative - (1 - draw) * cumulative[-1]
    gap = (excess < 0).sum()
    new = starts[gap] + jnp.minimum((excess[gap] / weights[gap]).astype(int), widths[gap] - 1)

    position = jnp.where(jnp.arange(d) == v, new, position + (position >= new))
    changed, subsets = jnp.append(line, v), jnp.append(jnp.where(places < new, earlier & ~bit, earlier | bit), own[gap])
    is_changed = (subsets != jnp.append(earlier, state.earlier[v])).any()
    return OrderState(position, state.earlier.at[changed].set(subsets, unique_indices=True)), is_changed


def parent_set_posterior(earlier: Int[Array, "draws d"], log_weights: Float[Array, "d s"]) -> Float[Array, "d s"]:
    """Each parent set's probability: exact given an order, and averaged over the drawn orders."""
    totals = sum_over_subsets(log_weights)
    visits = jnp.zeros_like(totals).at[jnp.arange(len(totals)), earlier].add(1)
    share = jnp.where(visits > 0, jnp.log(visits) - totals, -jnp.inf)
    # Reversing the index complements each subset, which makes this a sum over supersets.
    return jax.nn.softmax(log_weights + sum_over_subsets(share[:, ::-1])[:, ::-1])
