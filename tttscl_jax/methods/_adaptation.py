"""What the pre-trained network makes of a table, and of tables synthesised from its graphs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from tttscl_jax.methods._plan import execution_of, rows_beside_statistics
from tttscl_jax.methods._reading import apply_network
from tttscl_jax.methods._settings import Settings
from tttscl_jax.methods._synthesis import Source
from tttscl_jax.models import (
    CHANNELS,
    DIRECTION,
    LINK,
    SIZES,
    SURVEY_ROWS,
    BroadAVICI,
    Inputs,
    Recipe,
    activation_bytes,
    survey,
)
from tttscl_jax.runtime import Job, chunk_size, device_memory, host_rng, pad_to, platform, program, sharded_map, subkey
from tttscl_jax.training import Learner, Schedule, pair_loss, train

_LEARNING_RATE = 5e-4
_CPU_BYTES = 1 << 28  # a CPU is no faster on a large batch
_SUBSAMPLES = 8  # of a table that is longer than the network reads
_REPLICAS = 16  # synthetic tables that the real one is compared with


class Readings(NamedTuple):
    """The network's outputs, each `[d, d, 5]` over the user's own columns."""

    real: np.ndarray  # on the table
    expected: np.ndarray  # its mean on tables from the best graph's fitted model
    spread: np.ndarray  # and its standard deviation there
    adapted: np.ndarray  # on the table, after training on synthetic ones


def read_and_adapt(
    job: Job, key: np.ndarray, settings: Settings, source: Source, size: str, parameters: dict
) -> tuple[Readings, dict]:
    """Also returns the adapted parameters."""
    mesh, problem = job.mesh, source.problem
    d, width, batch = problem.own, problem.own_width, settings.batch_size
    recipe = broad_recipe(mesh, size, settings.precision)
    at_once = examples_at_once(mesh, size, width)
    is_known = pad_to((problem.is_observed & (source.x == problem.x))[:, :d], width)  # a lone far value is left out

    def some_rows(rng: np.random.Generator) -> np.ndarray:
        """`[batch, SURVEY_ROWS]`, at random. A short table's padding is row -1."""
        drawn = [rng.choice(source.rows, min(source.rows, SURVEY_ROWS), replace=False) for _ in range(batch)]
        return pad_to(np.stack(drawn), SURVEY_ROWS, fill=-1)

    def read(tables: Array | np.ndarray, rows: np.ndarray) -> Inputs:
        """A synthetic table gets the length and the gaps of the real one."""
        return surveys(mesh, attended_rows(size), tables, is_known[rows] & (rows >= 0)[..., None])

    def outputs(parameters: dict, batches: list[Inputs]) -> np.ndarray:
        each = [jax.device_get(apply_network(mesh, recipe, at_once, parameters, inputs)) for inputs in batches]
        return np.concatenate(each)[:, :d, :d].astype(float)

    def examples(mesh: Mesh, key: np.ndarray, step: int, _: int) -> tuple:
        rng = host_rng(subkey(key, str(step)))
        chosen = rng.choice(len(source.corpus.graphs), batch, p=source.corpus.weights)
        truth = _truth(source.corpus.graphs[chosen, :d, :d], width)
        return read(source.draw(mesh, rng, chosen, is_blurred=True).x, some_rows(rng)), truth

    with job.stage("prediction"):
        rng = host_rng(subkey(key, "comparison"))
        subsamples = [some_rows(rng) for _ in range(-(-_SUBSAMPLES // batch))]
        tables = [read(source.x[rows], rows) for rows in subsamples]
        best = np.zeros(batch, int)
        replicas = [read(source.draw(mesh, rng, best).x, some_rows(rng)) for _ in range(-(-_REPLICAS // batch))]
        real, synthetic = outputs(parameters, tables), outputs(parameters, replicas)
    with job.stage("training"):
        schedule = Schedule(settings.train_steps, batch, _LEARNING_RATE, examples_at_once=at_once)
        learner = Learner(recipe, parameters, examples, pair_loss)
        adapted = train(subkey(key, "training"), learner, schedule, job=job).parameters
    with job.stage("prediction"):
        return Readings(real.mean(0), synthetic.mean(0), synthetic.std(0), outputs(adapted, tables).mean(0)), adapted


def _truth(edges: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """Links and directions alone, since blurring adds hidden causes and flaws that the graphs do not show."""
    d = edges.shape[-1]
    labels, is_known = np.zeros((2, len(edges), width, width, CHANNELS), bool)
    labels[:, :d, :d, LINK] = is_known[:, :d, :d, DIRECTION] = edges | edges.mT
    labels[:, :d, :d, DIRECTION] = edges
    is_known[:, :d, :d, LINK] = ~np.eye(d, dtype=bool)
    return labels, is_known


def broad_recipe(mesh: Mesh, size: str, precision: str) -> Recipe:
    return Recipe(BroadAVICI, (size, execution_of(mesh, size, precision)))


def example_bytes(size: str, variables: int) -> int:
    """A generous estimate of what one table's backward pass holds."""
    shape = SIZES[size]
    rows = activation_bytes(shape, attended_rows(size), variables, rematerialize=False, paired=False)
    return rows + 120 * variables**2 * (shape.pair_layers + 2) * shape.pair_width


def examples_at_once(mesh: Mesh, size: str, variables: int) -> int:
    budget = _CPU_BYTES if platform(mesh) == "cpu" else device_memory(mesh) // 2
    return max(budget // example_bytes(size, variables), 1)


def attended_rows(size: str) -> int:
    return 0 if size == "tiny" else min(rows_beside_statistics(size), SURVEY_ROWS)


@program(static=1, quick=True)
def surveys(mesh: Mesh, attended_rows: int, tables: Array, is_known: Array | None) -> Inputs:
    """`is_known` may be narrower than the tables, which leaves their last columns out."""
    if is_known is not None:
        tables = jnp.where(is_known, tables[..., : is_known.shape[-1]], jnp.nan)
    at_once = 1 if platform(mesh) == "cpu" else chunk_size(mesh, 4 * SURVEY_ROWS**2 * tables.shape[-1])
    return sharded_map(lambda _, x: survey(x, attended_rows), (), tables, mesh, at_once)
