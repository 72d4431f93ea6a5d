"""Linear NOTEARS (Zheng et al., 2018): least squares under a smooth acyclicity constraint."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float

from tttscl_jax.graphs import trace_exponential
from tttscl_jax.runtime import Job, dot, host_rng, pad_to, program
from tttscl_jax.scoring import standard_width

_L1 = 0.1
_THRESHOLD = 0.3
_ROUNDS = 10
_STEPS = 250


def notears(job: Job, key: np.ndarray, covariance: Float[np.ndarray, "d d"], allowed: np.ndarray) -> np.ndarray:
    """The sizes of the weights that pass the published threshold, and zero elsewhere."""
    d = len(covariance)

    def padded(matrix: np.ndarray) -> np.ndarray:
        return pad_to(np.asarray(matrix), standard_width(d), standard_width(d))

    def advance(state: dict, start: int, stop: int) -> dict:
        arrays = padded(covariance), padded(allowed), padded(state["weights"]), state["multiplier"]
        weights, multiplier = jax.device_get(_rounds(job.mesh, *arrays, start, stop))
        return {"weights": weights[:d, :d], "multiplier": multiplier}

    def from_format_1(arrays: list[np.ndarray]) -> dict:
        return {"weights": arrays[0], "multiplier": arrays[1]}

    # From exactly zero, a standardised pair would stay on the saddle between its two directions.
    start = {"weights": host_rng(key).normal(0, 1e-2, (d, d)), "multiplier": np.zeros(())}
    sizes = (
        np.abs(
            job.loop(
                "seed", advance, start, _ROUNDS, stride=1 if job.has_checkpoints else _ROUNDS, migrate=from_format_1
            )["weights"]
        )
        * allowed
    )
    return np.where(sizes > _THRESHOLD, sizes, 0)


@program()
def _rounds(
    mesh: Mesh, covariance: Array, allowed: Array, weights: Array, multiplier: Array, start: Array, stop: Array
) -> tuple[Array, Array]:
    """Of the augmented Lagrangian."""
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, _STEPS), b2=0.9)

    def one_round(t: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        weights, multiplier = state
        rho = 4.0**t

        def loss(weights: Array) -> Array:
            weights = weights * allowed
            left = jnp.eye(len(weights)) - weights
            fit = (left * dot(covariance, left)).sum() / 2 + _L1 * jnp.abs(weights).sum()
            violation = trace_exponential(weights)
            return fit + multiplier * violation + rho / 2 * violation**2

        def descend(_: Array, carry: tuple) -> tuple:
            updates, moments = optimizer.update(jax.grad(loss)(carry[0]), carry[1])
            return carry[0] + updates, moments

        weights, _ = jax.lax.fori_loop(0, _STEPS, descend, (weights, optimizer.init(weights)))
        return weights, multiplier + rho * trace_exponential(weights * allowed)

    return jax.lax.fori_loop(start, stop, one_round, (weights, multiplier))
