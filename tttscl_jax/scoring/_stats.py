"""Everything that scoring needs from a table, computed once."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Float

from tttscl_jax.runtime import LIGHT, QUICK, InputError, dot, pad_to, program, replicate, require_choice, wait_for
from tttscl_jax.scoring._features import Encoder, Summary, encode, encode_logs, fit_encoder
from tttscl_jax.scoring._model import MAX_LEVELS, MECHANISMS, NOISES, Model
from tttscl_jax.scoring._problem import MOST_ROWS, SAMPLE_ROWS, Problem
from tttscl_jax.scoring._reach import centre_and_scale, ends_of
from tttscl_jax.scoring._selection import cell_weights
from tttscl_jax.scoring._steps import fit_steps, no_steps, step_of
from tttscl_jax.scoring._view_costs import view_costs

_CHUNK_ROWS = 4096
_FEW_CELLS = 100_000
_PATTERN_STEP = 4  # the number of variables with interventions is rounded up to it


class Gram(NamedTuple):
    covariance: Array  # [patterns, views, d * block, d * block], for each pattern of row weights
    rows: Array  # [patterns]: the total weight


class _Moments(NamedTuple):
    """Weighted sums over rows, for each pattern of weights."""

    rows: Any
    first: Any
    second: Any
    log_jacobian: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stats:
    """A pytree made by `prepare`. Pass it on whole: its fields are private."""

    model: Model = dataclasses.field(metadata={"static": True})
    encoder: Any  # an `Encoder`, with an entry per variable
    pattern: Any  # [d]: which pattern of row weights each child has
    gram: Any  # a `Gram`, over all the rows
    log_jacobian: Any  # [views, d]
    view_costs: Any  # [views, d]
    features: Any  # [views, d, block, m], on the sample of rows
    weights: Any  # [patterns, m]
    sample_gram: Any  # None where the sample is the whole table
    codes: Any  # [d, m]: the categories and steps on the sample, if any variable has them
    logs: Any = None  # [d, 2, m], as `encode_logs` gives them, if there are two views
    # These are [d, m], and None from `prepare`.
    cell_weights: Any = None  # zero in a gap
    is_alone: Any = None  # whether a cell lies beyond its column's reach


def pattern_of(stats: Stats, child: Array) -> Array | int:
    return stats.pattern[child] if len(stats.gram.rows) > 1 else 0  # a constant costs nothing under vmap


def gram_only(stats: Stats) -> Stats:
    """The same summaries under the richest model that needs no rows. Its programs serve a table of any length."""
    mechanism = "linear" if stats.model.mechanism == "linear" else "nonlinear"
    model = Model(mechanism, "gaussian", stats.model.max_parents, stats.model.penalize)
    no_rows = np.zeros((*stats.features.shape[:3], 0), np.float32)
    return Stats(
        model, None, stats.pattern, stats.gram, stats.log_jacobian, stats.view_costs, no_rows, None, None, None
    )


def prepare(
    x: ArrayLike,
    mechanism: str = "linear",
    noise: str = "gaussian",
    max_parents: int = 8,
    *,
    weights: ArrayLike | None = None,
    levels: Sequence[int] | None = None,
    penalize: bool = True,
) -> Stats:
    """Summarises a table for scoring. It can be traced, so it works under `jit`, `vmap` and `grad`.

    Args:
      x: `[rows, variables]`, all finite. It is read as float32, so centre columns with a large offset first.
      mechanism: "linear"; "nonlinear", a sum of smooth curves; or "adaptive", which adds interactions
        between parents and a monotone transform of each variable.
      noise: "gaussian"; "fitted", whose shape comes from the residuals and may have strays; or
        "adaptive", whose spread may also vary with the parents.
      max_parents: a variable with more scores minus infinity.
      weights: `[rows, variables]`, how much each row counts where that variable is the child.
      levels: for each variable, 0 if it is continuous, or its number of categories, coded 0, 1 and so on.
      penalize: if False, the score is the fitted log-likelihood with no complexity penalty.
    """
    require_choice("mechanism", mechanism, MECHANISMS)
    require_choice("noise", noise, NOISES)
    x = jnp.asarray(x, float)
    if x.ndim != 2 or min(x.shape) < 2:
        raise InputError(f"x must be [rows, variables] with at least two of each, not {list(x.shape)}.")
    if max_parents < 1:
        raise InputError(f"max_parents must be at least 1, not {max_parents}.")
    if weights is not None and np.shape(weights) != x.shape:
        raise InputError(f"weights must have the shape of x, {list(x.shape)}, not {list(np.shape(weights))}.")
    counts = np.zeros(x.shape[1], np.int32) if levels is None else np.asarray(levels, np.int32)
    if counts.shape != x.shape[1:] or not np.isin(counts, [0, *range(2, MAX_LEVELS + 1)]).all():
        raise InputError(f"levels must hold, for each variable, 0 or a number from 2 to {MAX_LEVELS}.")
    model = Model(mechanism, noise, min(int(max_parents), x.shape[1] - 1), penalize).for_levels(counts)
    return _prepare(model, x, *map(jnp.asarray, (*_patterns(weights, *x.shape), counts)))


def _patterns(weights: ArrayLike | None, n: int, d: int) -> tuple[Any, np.ndarray]:
    """The distinct columns of weights, as rows, and which of them each variable has."""
    if weights is None:
        return np.ones((1, n), np.float32), np.zeros(d, np.int32)
    if isinstance(weights, jax.core.Tracer):
        return jnp.asarray(weights, float).T, np.arange(d)
    return np.unique(np.asarray(weights, np.float32).T, axis=0, return_inverse=True)


def sample_rows(n: int, size: int = SAMPLE_ROWS) -> np.ndarray:
    """A fixed scatter of rows, so that a sorted or periodic table is sampled fairly."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, size), replace=False))


@functools.partial(jax.jit, static_argnames="model")
def _prepare(
    model: Model, x: Float[Array, "n d"], weights: Float[Array, "w n"], pattern: Array, counts: Array
) -> Stats:
    chosen = sample_rows(len(x))
    summary = Summary(x.mean(0), x.var(0), jnp.stack([x.min(0), x.max(0)], 1), counts, _shares(x, model.levels))
    stats = _from_sample(model, summary, x[chosen], jnp.ones(x[chosen].shape, bool), weights[:, chosen], pattern)
    if len(chosen) == len(x):
        return stats

    # In chunks, so that the features are never all in memory at once.
    chunks = -(-len(x) // _CHUNK_ROWS)
    padding = -len(x) % chunks
    x = jnp.pad(x, ((0, padding), (0, 0)), "edge").reshape(chunks, -1, x.shape[1])
    weights = jnp.pad(weights, ((0, 0), (0, padding))).reshape(len(weights), chunks, -1).swapaxes(0, 1)

    def add_chunk(totals: _Moments, chunk: tuple) -> tuple[_Moments, None]:
        return _add_moments(totals, stats.encoder, pattern, *chunk), None

    return _over_all_rows(stats, jax.lax.scan(add_chunk, _no_moments(stats), (x, weights))[0])


def prepare_problem(mesh: Mesh, model: Model, problem: Problem) -> Stats:
    """`prepare` for a padded table, from the host, by programs that do not depend on its exact size."""
    n = problem.rows
    given, problem = problem.x, problem._replace(x=problem.within_reach())
    weights, pattern = _padded_patterns(problem)
    columns = problem.x[:n].T
    means, scales = np.transpose([centre_and_scale(column) for column in columns])
    ends = np.array([ends_of(column) for column in columns])
    summary = Summary(means, scales**2, ends, problem.levels, _shares(columns.T, model.levels))
    if model.has_steps:
        summary = summary._replace(steps=_steps(problem, summary))
    size = MOST_ROWS if model.needs_rows or problem.has_gaps else SAMPLE_ROWS
    chosen = np.concatenate([sample_rows(n, size), np.arange(n, min(len(problem.x), size))])
    is_observed = np.where(problem.is_variable, problem.is_observed[chosen], problem.is_row[chosen, None])
    sample = summary, problem.x[chosen], is_observed, weights[:, chosen], pattern
    stats = _run_from_sample(mesh, model, *sample, effort=LIGHT if is_observed.size <= _FEW_CELLS else QUICK)
    known = is_observed.astype(np.float32)
    if problem.has_gaps:
        real = np.s_[: min(n, size), : problem.variables]
        known[real] = cell_weights(problem.x[chosen][real], is_observed[real])
    is_alone = given[chosen] != problem.x[chosen]
    stats = dataclasses.replace(stats, **replicate({"cell_weights": known.T, "is_alone": is_alone.T}, mesh))
    if n <= size:
        return stats
    totals = _no_moments(stats)
    for start in range(0, n, SAMPLE_ROWS):
        rows = slice(start, start + SAMPLE_ROWS)
        totals = _run_add_moments(mesh, totals, stats.encoder, pattern, problem.x[rows], weights[:, rows])
        wait_for(totals)  # or the whole table would queue up on the device
    return _run_over_all_rows(mesh, stats, totals)


def _steps(problem: Problem, summary: Summary) -> Any:
    each = [no_steps()] * len(problem.levels)
    for j in np.flatnonzero(problem.is_ordered & problem.is_observed.any(0)):
        scale = float(np.sqrt(summary.variance[j])) or 1.0
        each[j] = fit_steps(
            problem.x[problem.is_observed[:, j], j], float(summary.mean[j]), scale, float(problem.zeros[j])
        )
    return jax.tree.map(lambda *leaves: np.stack(leaves), *each)


def _padded_patterns(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Pattern 0 is that of the variables that were never set. Each of the others has one of its own."""
    (targets,) = np.nonzero(problem.is_set.any(0))
    pattern = np.zeros(len(problem.levels), np.int32)
    pattern[targets] = 1 + np.arange(len(targets))
    weights = np.concatenate([problem.is_row[None], problem.is_row & ~problem.is_set.T[targets]])
    return pad_to(weights, pattern_count(len(targets)), len(problem.x)) * np.float32(problem.worth), pattern


def pattern_count(targets: int) -> int:
    """With padding. Each has a Gram matrix."""
    return 1 + targets + -targets % _PATTERN_STEP


def _shares(x: Any, levels: int) -> Any:
    """Of each category in each column. It runs in NumPy or in JAX, as `x` does."""
    xp = x.__array_namespace__()
    shares = [(x == level).mean(0) for level in range(levels)]
    return xp.stack(shares, 1) if levels else xp.zeros((x.shape[1], 0))


def _from_sample(
    model: Model, summary: Summary, x: Float[Array, "m d"], is_observed: Array, weights: Array, pattern: Array
) -> Stats:
    """The `Stats` of a sample of rows, as if it were the whole table."""
    fit = functools.partial(fit_encoder, curved=model.mechanism != "linear", warped=model.views > 1, block=model.block)
    # The sample of a long table may have missed a sparse column altogether.
    encoder = jax.vmap(fit, (0, 1, 1))(summary, x, is_observed | (is_observed.sum(0) < 2))
    weights = weights.astype(float)
    features, moments = _features_and_moments(encoder, pattern, x, weights, is_observed.T)
    codes = x.T.astype(int) * (summary.levels > 0)[:, None] if model.levels else None
    if encoder.steps is not None:
        codes = jax.vmap(step_of)(encoder.steps, x.T) + (0 if codes is None else codes)
    logs = None if encoder.log is None else jax.vmap(encode_logs, (0, 1))(encoder, x)
    gram = _gram(moments)
    costs = _view_costs(model, encoder, pattern, gram, moments.log_jacobian)
    return Stats(model, encoder, pattern, gram, moments.log_jacobian, costs, features, weights, None, codes, logs)


def _over_all_rows(stats: Stats, totals: _Moments) -> Stats:
    sample_gram = stats.gram if stats.model.needs_rows else None
    return dataclasses.replace(stats, gram=_gram(totals), log_jacobian=totals.log_jacobian, sample_gram=sample_gram)


def _view_costs(model: Model, encoder: Encoder, pattern: Array, gram: Gram, log_jacobian: Array) -> Array:
    values = np.arange(len(pattern)) * model.block
    variances = gram.covariance[pattern, :, values, values].T
    return view_costs(variances, log_jacobian, gram.rows[pattern], encoder.steps)


def _features_and_moments(
    encoder: Encoder, pattern: Array, x: Array, weights: Array, is_observed: Any = True
) -> tuple[Array, _Moments]:
    features, log_slopes = jax.vmap(encode, (0, 1), 1)(encoder, x)
    flat = jax.lax.collapse(features, 1, 3)
    weighted = flat * weights[:, None, None]
    log_jacobian = (log_slopes * weights[pattern] * is_observed).sum(-1)
    return features, _Moments(weights.sum(1), weighted.sum(-1), dot(weighted, flat.mT), log_jacobian)


def _add_moments(totals: _Moments, encoder: Encoder, pattern: Array, x: Array, weights: Array) -> _Moments:
    _, moments = _features_and_moments(encoder, pattern, x, weights.astype(float))
    return jax.tree.map(jnp.add, totals, moments)


def _no_moments(stats: Stats) -> _Moments:
    second = stats.gram.covariance
    shapes = second.shape[:1], second.shape[:3], second.shape, stats.log_jacobian.shape
    zeros = jnp.zeros if isinstance(second, jax.core.Tracer) else np.zeros
    return _Moments(*(zeros(shape, second.dtype) for shape in shapes))


def _gram(moments: _Moments) -> Gram:
    total = jnp.maximum(moments.rows, 1e-6)[:, None, None]
    mean = moments.first / total
    return Gram(moments.second / total[..., None] - mean[..., None] * mean[..., None, :], moments.rows)


@program(static=1)
def _run_from_sample(mesh: Mesh, model: Model, *arrays: Any) -> Stats:
    return _from_sample(model, *arrays)


@program(donate=0)
def _run_add_moments(mesh: Mesh, *arrays: Any) -> _Moments:
    return _add_moments(*arrays)


@program()
def _run_over_all_rows(mesh: Mesh, stats: Stats, totals: _Moments) -> Stats:
    return _over_all_rows(stats, totals)
