"""Pre-training the network, on worlds of several sizes: first the basic ones, and then all."""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from tttscl_jax.learner import attended_rows, broad_recipe, surveys
from tttscl_jax.models import FEEDBACK, SELECTION, SURVEY_ROWS, Inputs, starting_parameters
from tttscl_jax.pretraining._settings import Pretraining
from tttscl_jax.runtime import (
    Job,
    device_key,
    host_rng,
    on_cores,
    platform,
    program,
    progress_bar,
    sharded_map,
    subkey,
    take,
)
from tttscl_jax.simulation import simulate_world
from tttscl_jax.training import Learner, Overrides, Schedule, pair_loss, train

# Each number of variables, with its share of the steps and its tables per step, relative to `batch_size`.
WORLD_SIZES = {2: (0.06, 8.0), 4: (0.1, 4.0), 7: (0.16, 2.0), 10: (0.34, 1.0), 16: (0.24, 0.5), 28: (0.1, 0.25)}
_LEARNING_RATE = 1e-2
_SECOND_RATE = 0.5  # the second part's learning rate, over the first's
_RARE_WEIGHTS = {FEEDBACK: 2, SELECTION: 6}  # a table has few of these labels, beside those of its pairs
_FEWEST_ROWS = 30
_AT_ONCE = 64  # worlds per call and device


class Pool(NamedTuple):
    inputs: Inputs  # with the statistics in float16
    truth: tuple  # as `pair_loss` takes it


def train_on_worlds(
    job: Job, key: np.ndarray, settings: Pretraining, overrides: Overrides, start: dict | None = None
) -> dict:
    """From scratch on basic worlds, or from a `start` on all of them.

    Each step takes tables of one size from a pool. A world costs more to make than to learn from.
    """
    s, is_basic = settings, start is None
    rate, name = (1, "training") if is_basic else (_SECOND_RATE, "broadening")
    recipe = broad_recipe(job.mesh, s.model_size, s.precision)
    shares, tables = np.transpose(list(WORLD_SIZES.values()))
    counts = np.ceil(s.domains * shares * tables / (shares @ tables)).astype(int)
    attended = attended_rows(s.model_size)

    @functools.cache  # a resumed run that has finished training makes none
    def pool_of(k: int) -> Pool:
        return make_pool(job, key, list(WORLD_SIZES)[k], counts[k], attended, is_basic)

    def batches(mesh: Mesh, key: np.ndarray, step: int, size: int) -> tuple:
        rng = host_rng(subkey(key, str(step)))
        k = int(rng.choice(len(shares), p=shares))
        return tuple(take(pool_of(k), rng.integers(counts[k], size=math.ceil(size * tables[k]))))

    learner = Learner(recipe, start or starting_parameters(recipe.outline(), host_rng(key)), batches, pair_loss)
    with job.stage(name):
        schedule = overrides.applied_to(Schedule(s.train_steps, s.batch_size, _LEARNING_RATE, "muon"))
        schedule = dataclasses.replace(schedule, learning_rate=rate * schedule.learning_rate)
        return train(subkey(key, "training"), learner, schedule, job=job, name=name).parameters


def make_pool(job: Job, key: np.ndarray, variables: int, count: int, attended_rows: int, is_basic: bool) -> Pool:
    mesh, rng = job.mesh, host_rng(subkey(key, str(variables)))
    shape = -(-count // (_AT_ONCE * mesh.size)), _AT_ONCE * mesh.size
    keys = rng.integers(2**32, size=(*shape, 2), dtype=np.uint32)
    # Half the tables are as long as the network reads. The others' lengths are spread evenly in their logarithm.
    rows = (SURVEY_ROWS * (_FEWEST_ROWS / SURVEY_ROWS) ** rng.uniform(-1, 1, shape).clip(0) ** 1.5).astype(np.int32)

    def make(k: int) -> Pool:
        x, truth = _simulate(mesh, variables, is_basic, keys[k], rows[k])
        inputs = surveys(mesh, attended_rows, np.asarray(x), len(x))
        bar.update()
        return Pool(inputs._replace(pairs=inputs.pairs.astype(np.float16)), truth)

    with progress_bar(f"worlds of {variables}", len(keys), is_shown=job.progress) as bar:
        return jax.tree.map(lambda *parts: np.concatenate(parts), *on_cores(mesh, make, range(len(keys))))


@program(static=2)
def _simulate(mesh: Mesh, variables: int, is_basic: bool, keys: Array, rows: Array) -> tuple[Array, tuple]:
    """Tables that are NaN past their `rows`, and their truth."""

    def simulate_one(_: tuple, item: tuple) -> tuple[Array, tuple]:
        world = simulate_world(device_key(item[0]), variables, SURVEY_ROWS, is_basic=is_basic)
        x = jnp.where(jnp.arange(SURVEY_ROWS)[:, None] < item[1], world.x, jnp.nan)
        links = world.edges | world.edges.T
        is_flawed = jnp.stack(list(world.flaws.values())).any()
        labels = jnp.broadcast_arrays(links, world.edges, world.shared, world.flaws["measurement error"], is_flawed)
        is_pair = ~jnp.eye(variables, dtype=bool)
        weights = jnp.stack([is_pair, links, is_pair, is_pair, is_pair], -1).astype(jnp.uint8)
        truth = jnp.stack(labels, -1)
        own = jnp.diag_indices(variables)
        for channel, label in {FEEDBACK: (world.edges & world.edges.T).any(0), SELECTION: world.is_selected_on}.items():
            truth = truth.at[*own, channel].set(label)
            weights = weights.at[*own, channel].set(0 if is_basic else _RARE_WEIGHTS[channel])
        return x, (truth, weights)

    return sharded_map(simulate_one, (), (keys, rows), mesh, 1 if platform(mesh) == "cpu" else None)
