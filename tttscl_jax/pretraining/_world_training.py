"""Pre-training on broad worlds of several sizes."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from tttscl_jax.learner import attended_rows, broad_recipe, surveys
from tttscl_jax.models import SURVEY_ROWS, Inputs, starting_parameters
from tttscl_jax.pretraining._settings import Pretraining
from tttscl_jax.runtime import Job, device_key, host_rng, on_cores, platform, program, sharded_map, subkey, take
from tttscl_jax.simulation import simulate_world
from tttscl_jax.training import Learner, Schedule, pair_loss, train

# Each number of variables, with its share of the steps and its tables per step, relative to `batch_size`.
WORLD_SIZES = {2: (0.06, 8.0), 4: (0.1, 4.0), 7: (0.16, 2.0), 10: (0.34, 1.0), 16: (0.24, 0.5), 28: (0.1, 0.25)}
_LEARNING_RATE = 1e-2
_FEWEST_ROWS = 30
_AT_ONCE = 64  # worlds per call and device


class Pool(NamedTuple):
    inputs: Inputs  # with the statistics in float16
    truth: tuple  # as `pair_loss` takes it


def train_on_worlds(job: Job, key: np.ndarray, settings: Pretraining) -> dict:
    """Each step takes tables of one size from a pool. A world costs more to make than to learn from."""
    s = settings
    recipe = broad_recipe(job.mesh, s.model_size, s.precision)
    shares, tables = np.transpose(list(WORLD_SIZES.values()))
    counts = np.ceil(s.domains * shares * tables / (shares @ tables)).astype(int)
    attended = attended_rows(s.model_size)

    @functools.cache  # a resumed run that has finished training makes none
    def pool_of(k: int) -> Pool:
        return make_pool(job.mesh, key, list(WORLD_SIZES)[k], counts[k], attended)

    def batches(mesh: Mesh, key: np.ndarray, step: int, size: int) -> tuple:
        rng = host_rng(subkey(key, str(step)))
        k = int(rng.choice(len(shares), p=shares))
        return tuple(take(pool_of(k), rng.integers(counts[k], size=math.ceil(size * tables[k]))))

    learner = Learner(recipe, starting_parameters(recipe.outline(), host_rng(key)), batches, pair_loss)
    with job.stage("training"):
        schedule = Schedule(s.train_steps, s.batch_size, _LEARNING_RATE, "muon")
        return train(subkey(key, "training"), learner, schedule, job=job).parameters


def make_pool(mesh: Mesh, key: np.ndarray, variables: int, count: int, attended_rows: int) -> Pool:
    rng = host_rng(subkey(key, str(variables)))
    shape = -(-count // (_AT_ONCE * mesh.size)), _AT_ONCE * mesh.size
    keys = rng.integers(2**32, size=(*shape, 2), dtype=np.uint32)
    # Half the tables are as long as the network reads. The others' lengths are spread evenly in their logarithm.
    rows = (SURVEY_ROWS * (_FEWEST_ROWS / SURVEY_ROWS) ** rng.uniform(-1, 1, shape).clip(0) ** 1.5).astype(np.int32)

    def make(k: int) -> Pool:
        x, truth = simulate_worlds(mesh, variables, SURVEY_ROWS, keys[k], rows[k])
        inputs = surveys(mesh, attended_rows, np.asarray(x), len(x))
        return Pool(inputs._replace(pairs=inputs.pairs.astype(np.float16)), truth)

    return jax.tree.map(lambda *parts: np.concatenate(parts), *on_cores(mesh, make, range(len(keys))))


@program(static=2)
def simulate_worlds(mesh: Mesh, variables: int, most_rows: int, keys: Array, rows: Array) -> tuple[Array, tuple]:
    """Tables that are NaN past their `rows`, and their truth."""

    def simulate_one(_: tuple, item: tuple) -> tuple[Array, tuple]:
        world = simulate_world(device_key(item[0]), variables, most_rows)
        x = jnp.where(jnp.arange(most_rows)[:, None] < item[1], world.x, jnp.nan)
        links = world.edges | world.edges.T
        is_flawed = jnp.stack(list(world.flaws.values())).any()
        labels = jnp.broadcast_arrays(links, world.edges, world.shared, world.flaws["measurement error"], is_flawed)
        is_pair = ~jnp.eye(variables, dtype=bool)
        return x, (jnp.stack(labels, -1), jnp.stack([is_pair, links, is_pair, is_pair, is_pair], -1))

    return sharded_map(simulate_one, (), (keys, rows), mesh, 1 if platform(mesh) == "cpu" else None)
