"""The driver: it owns `jit`, `vmap`, the loop and sharding, for any one-chain sweep."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import sharded_map

# (key, state, target) -> (state, what to record, acceptance rates)
Sweep = Callable[[Array, Any, Any], tuple[Any, Any, Any]]

DRAWS = 32


class Chains(NamedTuple):
    """Each leaf has a leading axis of chains."""

    state: Any
    draws: Any  # [chains, DRAWS, ...], evenly spaced over the second half of the run
    acceptance: Any  # averaged over the whole run


def run_chains(
    job: Job,
    name: str,
    key: PRNGKeyArray,
    sweep: Sweep,
    target: Any,
    states: Any,
    sweeps: int,
    at_once: int | None = None,
) -> Chains:
    """Advances every state by `sweeps` sweeps. Keys depend on the chain and the sweep alone."""
    advance = functools.partial(advance_chains, job.mesh, sweep, at_once, key, target, sweeps)
    return job.loop(name, advance, init_chains(sweep, target, states), sweeps)


@functools.partial(jax.jit, static_argnames="sweep")
def init_chains(sweep: Sweep, target: Any, states: Any) -> Chains:
    _, record, rates = jax.eval_shape(jax.vmap(sweep, (None, 0, None)), jax.random.key(0), states, target)
    draws = jax.tree.map(lambda leaf: jnp.zeros((len(leaf), DRAWS, *leaf.shape[1:]), leaf.dtype), record)
    return Chains(states, draws, jax.tree.map(jnp.zeros_like, rates))


@functools.partial(jax.jit, static_argnames=("mesh", "sweep", "at_once"), donate_argnames="chains")
def advance_chains(
    mesh: Mesh,
    sweep: Sweep,
    at_once: int | None,
    key: Array,
    target: Any,
    sweeps: Array,
    chains: Chains,
    start: Array,
    stop: Array,
) -> Chains:
    def advance_one(shared: tuple, item: tuple[Array, Chains]) -> Chains:
        (key, target, sweeps, start, stop), (index, chain) = shared, item
        key = jax.random.fold_in(key, index)
        due = sweeps - 1 - jnp.arange(DRAWS)[::-1] * (sweeps // 2) // DRAWS

        def step(t: Array, chain: Chains) -> Chains:
            def keep(kept: Array, new: Array) -> Array:
                return jnp.where((due == t).reshape(-1, *[1] * new.ndim), new, kept)

            state, record, rates = sweep(jax.random.fold_in(key, t), chain.state, target)
            acceptance = jax.tree.map(lambda mean, rate: mean + rate / sweeps, chain.acceptance, rates)
            return Chains(state, jax.tree.map(keep, chain.draws, record), acceptance)

        return jax.lax.fori_loop(start, stop, step, chain)

    indices = jnp.arange(len(jax.tree.leaves(chains.state)[0]))
    return sharded_map(advance_one, (key, target, sweeps, start, stop), (indices, chains), mesh, at_once)


def repeat(move: Callable, state: Any, uniforms: Array) -> tuple[Any, Array]:
    """Applies `move(draws, state) -> (state, is_accepted)` for each row, in one scan. Also returns the rate."""
    state, is_accepted = jax.lax.scan(lambda state, draws: move(draws, state), state, uniforms)
    return state, is_accepted.mean(dtype=float)
