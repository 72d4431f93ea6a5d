"""The one training loop, for every model and every device count."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import sharded_map

# (parameters, data, key) -> (loss, constraint violation), for one example that it draws itself.
Objective = Callable[[Any, Any, Array], tuple[Array, Array]]
_DUAL_UPDATES = 50  # the method of multipliers' rounds, spread evenly over the steps


@dataclasses.dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    optimizer: str = "adam"  # or "lamb"
    dual_rate: float = 0.0  # how far the constraint's multiplier rises over the run, per unit of violation
    examples_at_once: int | None = None  # per device; fewer than its share trades time for memory
    penalty: tuple[float, float] | None = None  # an augmented Lagrangian's rho, which grows from one to the other


class TrainState(NamedTuple):
    parameters: Any
    moments: Any
    multiplier: Array
    curve: Array  # [steps, 2]: each step's loss and violation


def train(
    job: Job, key: PRNGKeyArray, objective: Objective, parameters: Any, data: Any, schedule: Schedule
) -> TrainState:
    """Minimises `loss + multiplier * violation + rho / 2 * violation ** 2`, raising the multiplier by dual ascent."""

    def observe(state: TrainState, step: int) -> None:
        job.record("training", ("loss", "acyclicity"), np.asarray(state.curve)[:step])

    state = init_state(schedule, parameters)
    if not schedule.steps:
        return state
    advance = functools.partial(advance_training, job.mesh, objective, schedule, key, data)
    return job.loop("training", advance, state, schedule.steps, observe=observe)


@functools.partial(jax.jit, static_argnames="schedule")
def init_state(schedule: Schedule, parameters: Any) -> TrainState:
    return TrainState(parameters, _optimizer(schedule).init(parameters), jnp.zeros(()), jnp.zeros((schedule.steps, 2)))


@functools.partial(jax.jit, static_argnames=("mesh", "objective", "schedule"), donate_argnames="state")
def advance_training(
    mesh: Mesh,
    objective: Objective,
    schedule: Schedule,
    key: Array,
    data: Any,
    state: TrainState,
    start: Array,
    stop: Array,
) -> TrainState:
    def step(t: Array, state: TrainState) -> TrainState:
        keys = jax.random.split(jax.random.fold_in(key, t), schedule.batch_size)
        rho = _rho(schedule, t)
        gradients, terms = batch_gradient(mesh, objective, schedule.examples_at_once, state, data, keys, rho)
        updates, moments = _optimizer(schedule).update(gradients, state.moments, state.parameters)
        multiplier = state.multiplier + (schedule.dual_rate + _DUAL_UPDATES * rho) / schedule.steps * terms[1]
        return TrainState(
            optax.apply_updates(state.parameters, updates), moments, multiplier, state.curve.at[t].set(terms)
        )

    return jax.lax.fori_loop(start, stop, step, state)


def batch_gradient(
    mesh: Mesh, objective: Objective, at_once: int | None, state: TrainState, data: Any, keys: Array, rho: Any = 0.0
) -> tuple[Any, Array]:
    """The gradient of the mean Lagrangian over one example per key; and the mean loss and violation."""

    def example(shared: tuple, key: Array) -> Array:
        parameters, data = shared
        return jnp.stack(objective(parameters, data, key))

    def lagrangian(parameters: Any, index: Array) -> tuple[Array, Array]:
        shares = (index < len(keys)) / len(keys)  # zero for padding
        each = sharded_map(example, (parameters, data), keys[index % len(keys)], mesh)
        terms = (shares[:, None] * each).sum(0)
        return terms[0] + state.multiplier * terms[1] + rho / 2 * (shares * each[:, 1] ** 2).sum(), terms

    gradient = functools.partial(jax.grad(lagrangian, has_aux=True), state.parameters)
    pieces = 1 if at_once is None else -(-len(keys) // (at_once * mesh.size))
    if pieces == 1:
        return gradient(jnp.arange(len(keys)))

    def accumulate(total: Any, index: Array) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, gradient(index)), None

    zeros = jax.tree.map(jnp.zeros_like, state.parameters), jnp.zeros(2)
    return jax.lax.scan(accumulate, zeros, jnp.arange(len(keys) + -len(keys) % pieces).reshape(pieces, -1))[0]


def _rho(schedule: Schedule, t: Array) -> Array | float:
    if schedule.penalty is None:
        return 0.0
    first, last = schedule.penalty
    return first * (last / first) ** (t / schedule.steps)


def _optimizer(schedule: Schedule) -> optax.GradientTransformation:
    warm_up = min(schedule.steps // 10, 200)
    rate = optax.warmup_cosine_decay_schedule(0.0, schedule.learning_rate, warm_up, max(schedule.steps, 1))
    # Adam treats every number alike, so one flat vector does, and it compiles far faster.
    method = optax.lamb(rate) if schedule.optimizer == "lamb" else optax.flatten(optax.adam(rate))
    return optax.chain(optax.clip_by_global_norm(1.0), method)
