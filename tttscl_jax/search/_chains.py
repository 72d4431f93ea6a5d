"""The driver: it owns `jit`, `vmap`, the `scan` and sharding, for any one-chain sweep."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from tttscl_jax.runtime import (
    Job,
    bounded_loop,
    core_shares,
    cores_for,
    device_key,
    on_cores,
    program,
    replicate,
    sharded_map,
    take,
    where,
)

Arrays = dict[str, Any]  # under the names that a checkpoint gives them
# (key, state, target) -> (state, what to record, acceptance rates)
Sweep = Callable[[Array, Arrays, Any], tuple[Arrays, Arrays, Arrays]]

DRAWS = 32  # the most that a chain records
_SWEEPS_PER_CHECKPOINT = 8  # at least


class Chains(NamedTuple):
    draws: Arrays  # [chains, draws, ...], evenly spaced after the burn-in
    acceptance: Arrays  # [chains, ...], averaged over the whole run


class _Plan(NamedTuple):
    """What is fixed at compile time."""

    sweep: Sweep
    length: int  # of the scan
    at_once: int | None


def run_chains(
    job: Job,
    name: str,
    key: np.ndarray,
    sweep: Sweep,
    target: Any,
    states: Arrays,
    sweeps: int,
    variables: int,
    *,
    burn_in: float = 0.5,
    at_once: int | None = None,
) -> Chains:
    """Advances every state by `sweeps` sweeps, in one `scan` unless there are checkpoints.

    Keys depend on the chain and the sweep alone, so neither those nor the devices change the draws.
    """
    settled = sweeps - int(burn_in * sweeps)
    count = min(DRAWS, settled)
    drawn_after = sweeps - np.arange(count)[::-1] * settled // count
    plan = _Plan(sweep, min(sweeps, _SWEEPS_PER_CHECKPOINT) if job.has_checkpoints else sweeps, at_once)
    shares = core_shares(job.mesh, len(jax.tree.leaves(states)[0]), cores_for(variables))
    if job.has_checkpoints:  # or every piece would upload it again
        target = replicate(target, job.mesh)

    def piece(run: Arrays, start: int) -> Arrays:
        def of_share(share: slice) -> Any:
            own = take(_part(run, "state"), share)
            return advance_chains(job.mesh, plan, key, target, own, share.start, start, drawn_after)

        parts = on_cores(job.mesh, of_share, shares)
        states, draws, accepted = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        # Each piece leaves zeros in the draws that are not its own.
        sums = _whole(draws=draws, accepted=accepted)
        return _whole(state=states) | {field: run[field] + value if start else value for field, value in sums.items()}

    def advance(run: Arrays, start: int, stop: int) -> Arrays:
        return functools.reduce(piece, range(start, stop, plan.length), run)

    run = job.loop(name, advance, _whole(state=jax.device_get(states)), sweeps, stride=plan.length)
    return Chains(_part(run, "draws"), {kind: total / sweeps for kind, total in _part(run, "accepted").items()})


def _whole(**parts: Arrays) -> Arrays:
    return {f"{part}_{field}": array for part, arrays in parts.items() for field, array in arrays.items()}


def _part(run: Arrays, part: str) -> Arrays:
    return {name.removeprefix(f"{part}_"): array for name, array in run.items() if name.startswith(f"{part}_")}


@program(static=1, is_lean=True)
def advance_chains(
    mesh: Mesh, plan: _Plan, key: Array, target: Any, states: Arrays, first: Array, start: Array, drawn_after: Array
) -> tuple[Arrays, Arrays, Arrays]:
    """The states, the draws, and the sums of the acceptance rates. Chains count from `first`, sweeps from `start`."""

    def advance_one(shared: tuple, chain: tuple[Array, Arrays]) -> tuple[Arrays, Arrays, Arrays]:
        key, target, start, drawn_after = shared
        index, state = chain
        chain_key = jax.random.fold_in(device_key(key), index)
        sweep = jax.jit(plan.sweep)  # traced once, for its shapes and for the scan

        def step(carry: tuple, t: Array) -> tuple[tuple, None]:
            state, draws, accepted = carry
            moved, record, rates = sweep(jax.random.fold_in(chain_key, t), state, target)
            # A sweep that is no draw writes to a spare last slot.
            slot = jnp.append(drawn_after == t + 1, True).argmax()
            draws = jax.tree.map(lambda a, b: jax.lax.dynamic_update_index_in_dim(a, b, slot, 0), draws, record)
            is_real = t < drawn_after[-1]  # the last piece may run past the end
            state, accepted = where(is_real, (moved, jax.tree.map(jnp.add, accepted, rates)), (state, accepted))
            return (state, draws, accepted), None

        _, record, rates = sweep.eval_shape(chain_key, state, target)
        draws = jax.tree.map(lambda leaf: jnp.zeros((len(drawn_after) + 1, *leaf.shape), leaf.dtype), record)
        carry = state, draws, jax.tree.map(jnp.zeros_like, rates)
        (state, draws, accepted), _ = jax.lax.scan(step, carry, start + jnp.arange(plan.length))
        return state, take(draws, slice(-1)), accepted

    indices = first + jnp.arange(len(jax.tree.leaves(states)[0]))
    return sharded_map(advance_one, (key, target, start, drawn_after), (indices, states), mesh, plan.at_once)


def repeat(move: Callable, state: Any, uniforms: Array, count: Array) -> tuple[Any, Array]:
    """Applies `move(draws, state) -> (state, is_accepted)` for the first `count` rows. Also returns the rate."""

    def step(k: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        state, is_accepted = move(uniforms[k], carry[0])
        return state, carry[1] + is_accepted

    state, accepted = bounded_loop(lambda k, _: k < count, step, (state, jnp.zeros(())), len(uniforms))
    return state, accepted / count
