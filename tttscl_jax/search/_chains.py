"""The driver: it owns `jit`, `vmap`, the loop and sharding, for any one-chain sweep."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import sharded_map

# (key, state, target) -> (state, what to record, acceptance rates)
Sweep = Callable[[Array, Any, Any], tuple[Any, Any, Any]]

_MAX_DRAWS = 64


class Chains(NamedTuple):
    """Each leaf has a leading axis of chains."""

    state: Any
    draws: Any  # [chains, draws, ...], evenly spaced over the second half of the run
    acceptance: Any  # averaged over the whole run


def run_chains(
    job: Job, name: str, key: PRNGKeyArray, sweep: Sweep, target: Any, states: Any, sweeps: int
) -> Chains:
    """Advances every state by `sweeps` sweeps. Keys depend on the chain and the sweep alone."""
    count, draws = len(jax.tree.leaves(states)[0]), min(_MAX_DRAWS, -(-sweeps // 2))
    one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), states)
    _, record, rates = jax.eval_shape(sweep, key, one, target)
    chains = Chains(
        states,
        jax.tree.map(lambda leaf: np.zeros((count, draws, *leaf.shape), leaf.dtype), record),
        jax.tree.map(lambda leaf: np.zeros((count, *leaf.shape), leaf.dtype), rates),
    )
    advance = functools.partial(advance_chains, job.mesh, sweep, key, target, sweeps)
    return job.loop(name, advance, chains, sweeps)


@functools.partial(jax.jit, static_argnames=("mesh", "sweep"), donate_argnames="chains")
def advance_chains(
    mesh: Mesh, sweep: Sweep, key: Array, target: Any, sweeps: Array, chains: Chains, start: Array, stop: Array
) -> Chains:
    def advance_one(shared: tuple, item: tuple[Array, Chains]) -> Chains:
        (key, target, sweeps, start, stop), (index, chain) = shared, item
        key, draws = jax.random.fold_in(key, index), len(jax.tree.leaves(chain.draws)[0])
        spacing = jnp.maximum(sweeps // (2 * draws), 1)

        def step(t: Array, chain: Chains) -> Chains:
            state, record, rates = sweep(jax.random.fold_in(key, t), chain.state, target)
            # A slot is overwritten until its turn ends, so the first one absorbs the warm-up.
            slot = jnp.maximum(draws - 1 - (sweeps - 1 - t) // spacing, 0)
            return Chains(
                state,
                jax.tree.map(lambda kept, new: jax.lax.dynamic_update_index_in_dim(kept, new, slot, 0), chain.draws, record),
                jax.tree.map(lambda mean, new: mean + new / sweeps, chain.acceptance, rates),
            )

        return jax.lax.fori_loop(start, stop, step, chain)

    indices = jnp.arange(len(jax.tree.leaves(chains.state)[0]))
    return sharded_map(advance_one, (key, target, sweeps, start, stop), (indices, chains), mesh)


def repeat(key: PRNGKeyArray, step: Callable, state: Any, moves: int) -> tuple[Any, Array]:
    """Applies `step(key, state) -> (state, is_accepted)` in one scan. Returns the acceptance rate too."""
    state, is_accepted = jax.lax.scan(lambda state, key: step(key, state), state, jax.random.split(key, moves))
    return state, is_accepted.mean(dtype=float)
