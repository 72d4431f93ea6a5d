"""What the pre-trained network makes of a table, and of tables synthesised from its graphs."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float
from scipy.special import expit

from tttscl_jax.learner._plan import execution_of, rows_beside_statistics
from tttscl_jax.learner._reading import Apply
from tttscl_jax.learner._windows import read_width
from tttscl_jax.models import (
    CHANNELS,
    DIRECTION,
    LINK,
    SIZES,
    SURVEY_ROWS,
    SURVEY_STATISTICS,
    BroadAVICI,
    Inputs,
    Recipe,
    activation_bytes,
    survey,
    widened,
    widening_of,
)
from tttscl_jax.runtime import (
    QUICK,
    Job,
    Work,
    cores_for,
    device_memory,
    host_rng,
    map_items,
    pad_to,
    platform,
    subkey,
    take,
)
from tttscl_jax.scoring import Source
from tttscl_jax.settings import Parts, Settings
from tttscl_jax.training import Learner, OwnLoss, Schedule, pair_loss, train

_LEARNING_RATE = 5e-4
_CPU_BYTES = 1 << 28  # a CPU is no faster on a large batch
_SUBSAMPLES = 8  # of a table that is longer than the network reads
_REPLICAS = 16  # synthetic tables that the real one is compared with
_STRIDE = 16  # steps of training, which share their synthetic tables
_USES = 4  # of each table, in those steps. Making one costs as much as several steps on it
_USUAL_TABLES = 32  # that are read at a time


class Readings(NamedTuple):
    """The network's outputs, each `[d, d, 5]`: means over the windows that hold a pair, or zero if none does."""

    real: np.ndarray  # on the table
    expected: np.ndarray  # its mean on tables from the best graph's fitted model
    spread: np.ndarray  # and its standard deviation there
    adapted: np.ndarray  # on the table, after training on synthetic ones
    is_read: np.ndarray  # [d, d]


def read_and_adapt(
    job: Job, key: np.ndarray, settings: Settings, source: Source, windows: np.ndarray, past: list[int], parts: Parts
) -> tuple[Readings, dict]:
    """Also returns the adapted parameters. In a series, the network reads what the columns of the `past` leave."""
    mesh, problem, broad = job.mesh, source.problem, parts.broad
    assert broad is not None
    count, d = windows.shape
    width = min(read_width(problem.own), problem.own_width)
    is_known = problem.is_observed & (source.x == problem.x)  # a lone far value is left out

    def some_rows(rng: np.random.Generator, tables: int) -> np.ndarray:
        """`[tables, SURVEY_ROWS]`, at random. A short table's padding is row -1."""
        drawn = [rng.choice(problem.rows, min(problem.rows, SURVEY_ROWS), replace=False) for _ in range(tables)]
        return pad_to(np.stack(drawn), SURVEY_ROWS, fill=-1)

    def as_recorded(tables: np.ndarray, rows: np.ndarray, variables: np.ndarray) -> np.ndarray:
        """With the length and the gaps of the real table, and the `[tables, d]` variables alone."""
        if past:
            real_rows = min(problem.rows, SURVEY_ROWS)
            each = zip(tables[:, :real_rows], variables, strict=True)
            tables = pad_to(np.stack([_news(*own, past, source.graphs[0]) for own in each]), *tables.shape[1:])
        masked = np.where(is_known[rows, : problem.own] & (rows >= 0)[..., None], tables[..., : problem.own], np.nan)
        return pad_to(np.take_along_axis(masked, variables[:, None], 2), width, fill=np.nan)

    def examples(mesh: Mesh, key: np.ndarray, step: int, size: int) -> tuple:
        rng = host_rng(subkey(key, str(step)))
        chosen = rng.choice(len(source.graphs), size * _STRIDE // _USES, p=source.weights)
        variables = windows[rng.integers(count, size=len(chosen))]
        pieces = []
        for start in range(0, len(chosen), source.usual):  # a wide table's mechanisms fill the memory
            some = slice(start, start + source.usual)
            whole, _ = source.draw(mesh, rng, chosen[some], is_blurred=True)
            pieces.append(as_recorded(whole, some_rows(rng, len(whole)), variables[some]))
        tables = np.concatenate(pieces)
        edges = source.graphs[chosen[:, None, None], variables[..., None], variables[:, None]]
        return surveys(mesh, attended_rows(broad.size), tables), _truth(edges, width)

    def outputs(parameters: dict, inputs: Inputs) -> np.ndarray:
        """`[tables, windows, d, d, 5]`."""
        each = broad_outputs(mesh, broad.size, parameters, inputs)[:, :d, :d].astype(float)
        return each.reshape(-1, count, *each.shape[1:])

    with job.stage("prediction"):
        rng = host_rng(subkey(key, "comparison"))
        # Windows overlap, and their pairs are averaged, so each needs fewer tables.
        real, replicas = (size // (2 if count > 1 else 1) for size in (_SUBSAMPLES, _REPLICAS))
        real = real if problem.rows > SURVEY_ROWS or attended_rows(broad.size) else 1
        rows = some_rows(rng, real + replicas)
        tables = np.r_[source.x[rows[:real]], source.draw(mesh, rng, np.zeros(replicas, int))[0]]
        each = zip(tables, rows, strict=True)
        recorded = [as_recorded(table[None], own[None], window[None]) for table, own in each for window in windows]
        inputs = surveys(mesh, attended_rows(broad.size), np.concatenate(recorded))
        before, synthetic = np.split(outputs(broad.network, inputs), [real])
    with job.stage("training"):
        at_once = examples_at_once(mesh, broad.size, width, settings.widening)
        schedule = Schedule(settings.train_steps, settings.batch_size, _LEARNING_RATE, examples_at_once=at_once)
        recipe = broad_recipe(mesh, broad.size, settings.precision, settings.widening)
        loss = OwnLoss(parts.training.loss, d, _as_edges) if parts.training.loss else pair_loss
        start = widened(host_rng(subkey(key, "widening")), broad.network, settings.widening)
        learner = Learner(recipe, start, examples, loss, _STRIDE)
        adapted = train(subkey(key, "training"), learner, parts.training.applied_to(schedule), job=job).parameters
    with job.stage("prediction"):
        after = outputs(adapted, take(inputs, slice(real * count)))
    by_window = before.mean(0), synthetic.mean(0), synthetic.std(0), after.mean(0)
    return _joined(by_window, windows, problem.own), adapted


def _news(table: Float[np.ndarray, "n v"], variables: np.ndarray, past: list[int], graph: np.ndarray) -> np.ndarray:
    """With these variables less their regressions on the past columns that act on any of them."""
    causes = np.array(past)[graph[past][:, variables].any(1)]
    design = np.c_[table[:, causes], np.ones(len(table))].astype(float)
    news = table.copy()
    gram = design.T @ design + np.eye(1 + len(causes))
    news[:, variables] -= design @ np.linalg.solve(gram, design.T @ table[:, variables])
    return news


def _joined(outputs: tuple[np.ndarray, ...], windows: np.ndarray, d: int) -> Readings:
    sums, counts = np.zeros((len(outputs), d, d, CHANNELS), np.float32), np.zeros((d, d, 1), np.float32)
    for k, window in enumerate(windows):
        rows, columns = np.ix_(window, window)
        sums[:, rows, columns] += [output[k] for output in outputs]
        counts[rows, columns] += 1
    return Readings._make([*(sums / np.maximum(counts, 1)), (counts[..., 0] > 0) & ~np.eye(d, dtype=bool)])


def _truth(edges: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """Links and directions alone, since blurring adds a flaw that the graphs do not show."""
    d = edges.shape[-1]
    labels, is_known = np.zeros((2, len(edges), width, width, CHANNELS), bool)
    labels[:, :d, :d, LINK] = is_known[:, :d, :d, DIRECTION] = edges | edges.mT
    labels[:, :d, :d, DIRECTION] = edges
    is_known[:, :d, :d, LINK] = ~np.eye(d, dtype=bool)
    return labels, is_known


def _as_edges(log_odds: Float[Array, "d d c"], truth: tuple[Array, Array]) -> tuple[Array, Array]:
    """An edge needs a link and its direction, so the odds against it are (1 + odds against each) multiplied, less 1."""
    link, direction = log_odds[..., LINK], log_odds[..., DIRECTION]
    return -jnp.logaddexp(jnp.logaddexp(-link, -direction), -link - direction), truth[0][..., DIRECTION]


def edge_probabilities(log_odds: Float[np.ndarray, "*batch d d c"]) -> Float[np.ndarray, "*batch d d"]:
    return expit(log_odds[..., LINK]) * expit(log_odds[..., DIRECTION]) * (1 - np.eye(log_odds.shape[-2]))


def broad_recipe(mesh: Mesh, size: str, precision: str, widening: int = 1) -> Recipe:
    return Recipe(BroadAVICI, (size, execution_of(mesh, size, precision), widening))


def example_bytes(size: str, variables: int, widening: int) -> int:
    """A generous estimate of what one table's backward pass holds."""
    shape = SIZES[size]
    rows = activation_bytes(shape, attended_rows(size), variables, rematerialize=False, paired=False)
    return rows + 120 * variables**2 * (shape.pair_layers + 2) * shape.pair_width * widening


def examples_at_once(mesh: Mesh, size: str, variables: int, widening: int) -> int:
    budget = _CPU_BYTES if platform(mesh) == "cpu" else device_memory(mesh) // 2
    return max(budget // example_bytes(size, variables, widening), 1)


def attended_rows(size: str) -> int:
    return 0 if size == "tiny" else min(rows_beside_statistics(size), SURVEY_ROWS)


def surveys(mesh: Mesh, attended_rows: int, tables: Float[np.ndarray, "m n d"], usual: int = _USUAL_TABLES) -> Inputs:
    """On the host. NaN is a gap, or padding."""
    _, n, d = tables.shape
    work = Work(usual, survey_bytes(n, d), 4 * SURVEY_STATISTICS * d * d, QUICK, cores_for(d), least_per_core=8)
    return map_items(mesh, _Survey(attended_rows), (), tables, work)


def survey_bytes(rows: int, variables: int) -> int:
    return 4 * (rows * (rows + 3000) + 400 * variables**2)


def broad_outputs(mesh: Mesh, size: str, parameters: dict, inputs: Inputs) -> Float[np.ndarray, "m d d 5"]:
    """Always in float32, whatever the precision of training."""
    d, widening = inputs.pairs.shape[1], widening_of(parameters)
    work = Work(_USUAL_TABLES, example_bytes(size, d, widening) // 4, 4 * CHANNELS * d * d, most_cores=1)
    return map_items(mesh, Apply(broad_recipe(mesh, size, "float32", widening)), parameters, inputs, work)


@dataclasses.dataclass(frozen=True)
class _Survey:
    attended_rows: int

    def __call__(self, _: tuple, kind: Array, x: Array) -> Inputs:
        return survey(x, self.attended_rows)
