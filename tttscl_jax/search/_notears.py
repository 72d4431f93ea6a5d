"""Linear NOTEARS (Zheng et al., 2018): least squares under a smooth acyclicity constraint."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from tttscl_jax.graphs._acyclicity import trace_exponential
from tttscl_jax.runtime._job import Job
from tttscl_jax.scoring._linalg import dot

_L1 = 0.1
_THRESHOLD = 0.3
_ROUNDS = 10
_STEPS = 250


class _State(NamedTuple):
    weights: Array
    multiplier: Array


def notears(job: Job, key: PRNGKeyArray, covariance: Float[np.ndarray, "d d"], allowed: np.ndarray) -> np.ndarray:
    """The sizes of the weights that pass the published threshold, and zero elsewhere."""

    def advance(state: _State, start: int, stop: int) -> _State:
        return _advance(covariance, allowed, state, start, stop)

    # From exactly zero, a standardised pair would stay on the saddle between its two directions.
    start = _State(1e-2 * jax.random.normal(key, covariance.shape), jnp.zeros(()))
    sizes = np.abs(np.asarray(job.loop("seed", advance, start, _ROUNDS).weights)) * allowed
    return np.where(sizes > _THRESHOLD, sizes, 0)


@jax.jit
def _advance(covariance: Array, allowed: Array, state: _State, start: Array, stop: Array) -> _State:
    """Rounds of the augmented Lagrangian."""
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, _STEPS), b2=0.9)

    def one_round(t: Array, state: _State) -> _State:
        rho = 4.0**t

        def loss(weights: Array) -> Array:
            weights = weights * allowed
            left, h = jnp.eye(len(weights)) - weights, trace_exponential(weights)
            fit = (left * dot(covariance, left)).sum() / 2 + _L1 * jnp.abs(weights).sum()
            return fit + state.multiplier * h + rho / 2 * h**2

        def descend(_: Array, carry: tuple) -> tuple:
            updates, moments = optimizer.update(jax.grad(loss)(carry[0]), carry[1])
            return carry[0] + updates, moments

        weights, _ = jax.lax.fori_loop(0, _STEPS, descend, (state.weights, optimizer.init(state.weights)))
        return _State(weights, state.multiplier + rho * trace_exponential(weights * allowed))

    return jax.lax.fori_loop(start, stop, one_round, state)
