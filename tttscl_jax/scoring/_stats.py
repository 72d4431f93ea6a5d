"""Everything that scoring needs from a table, computed once."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._settings import require_choice
from tttscl_jax.scoring._features import CURVES, Encoder, encode, fit_categories, fit_encoder
from tttscl_jax.scoring._linalg import dot

MECHANISMS = ("linear", "nonlinear", "adaptive")
NOISES = ("gaussian", "fitted", "adaptive")
SAMPLE_ROWS = 1024
MAX_LEVELS = 12
_CHUNK_ROWS = 4096


@dataclasses.dataclass(frozen=True)
class Model:
    """The static part of `Stats`, as `prepare` describes it."""

    mechanism: str
    noise: str
    max_parents: int
    penalize: bool
    levels: int = 0  # the most categories that any variable has

    @property
    def block(self) -> int:
        return max(1 + CURVES * (self.mechanism != "linear"), self.levels - 1)

    @property
    def needs_rows(self) -> bool:
        return self.mechanism == "adaptive" or self.noise != "gaussian" or self.levels > 0


class Gram(NamedTuple):
    covariance: Array  # [patterns, views, d * block, d * block], for each pattern of row weights
    rows: Array  # [patterns]: the total weight


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stats:
    """A pytree made by `prepare`. Pass it on whole: its fields are private."""

    model: Model = dataclasses.field(metadata={"static": True})
    encoder: Encoder
    pattern: Array  # [d]: which pattern of row weights each child has
    gram: Gram
    log_jacobian: Array  # [views, d]
    features: Array  # [views, d, block, m], on the sample of rows
    weights: Array  # [patterns, m]
    sample_gram: Gram | None  # None where the sample is the whole table
    codes: Array | None  # [d, m]: the categories on the sample, if any variable has them


def pattern_of(stats: Stats, child: Array) -> Array | int:
    return stats.pattern[child] if len(stats.gram.rows) > 1 else 0  # a constant costs nothing under vmap


def gram_only(stats: Stats) -> Stats:
    """The same summaries under the richest model that needs no rows."""
    mechanism = "linear" if stats.model.mechanism == "linear" else "nonlinear"
    model = dataclasses.replace(stats.model, mechanism=mechanism, noise="gaussian", levels=0)
    return dataclasses.replace(stats, model=model, sample_gram=None)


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
      noise: "gaussian"; "fitted", whose shape comes from the residuals; or "adaptive", whose spread
        may also vary with the parents.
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
    model = Model(mechanism, noise, min(int(max_parents), x.shape[1] - 1), penalize, int(counts.max()))
    return _prepare(model, x, *map(jnp.asarray, (*_patterns(weights, *x.shape), counts)))


def _patterns(weights: ArrayLike | None, n: int, d: int) -> tuple[Any, np.ndarray]:
    """The distinct columns of weights, as rows, and which of them each variable has."""
    if weights is None:
        return np.ones((1, n), np.float32), np.zeros(d, np.int32)
    if isinstance(weights, jax.core.Tracer):
        return jnp.asarray(weights, float).T, np.arange(d)
    return np.unique(np.asarray(weights, np.float32).T, axis=0, return_inverse=True)


def correlation(stats: Stats) -> Float[np.ndarray, "d d"]:
    """The plain correlation matrix, on the host, under the pattern of weights with the most rows."""
    block, (covariances, rows) = stats.features.shape[2], jax.device_get(stats.gram)
    covariance = covariances[rows.argmax(), 0, ::block, ::block].astype(float)
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
    return covariance / scale / scale[:, None]


def sample_rows(n: int) -> np.ndarray:
    """A fixed scatter of rows, so that a sorted or periodic table is sampled fairly."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, SAMPLE_ROWS), replace=False))


@functools.partial(jax.jit, static_argnames="model")
def _prepare(
    model: Model, x: Float[Array, "n d"], weights: Float[Array, "w n"], pattern: Array, counts: Array
) -> Stats:
    chosen = sample_rows(len(x))
    fit = functools.partial(fit_encoder, curved=model.mechanism != "linear", warped=model.mechanism == "adaptive")
    encoder, codes = jax.vmap(fit, 1)(x, x[chosen]), None
    if model.levels:
        categories = jax.vmap(lambda column, k: fit_categories(column, k, model.levels, model.block))(x.T, counts)
        encoder, codes = encoder._replace(categories=categories), x[chosen].T.astype(int) * (counts > 0)[:, None]
    gram, log_jacobian = _summarise(encoder, x, weights, pattern)
    is_sampled = model.needs_rows and len(chosen) < len(x)
    sample_gram = _summarise(encoder, x[chosen], weights[:, chosen], pattern)[0] if is_sampled else None
    features = _encode_table(encoder, x[chosen])[0]
    return Stats(model, encoder, pattern, gram, log_jacobian, features, weights[:, chosen], sample_gram, codes)


_encode_table = jax.vmap(encode, (0, 1), 1)


def _summarise(
    encoder: Encoder, x: Float[Array, "n d"], weights: Float[Array, "w n"], pattern: Array
) -> tuple[Gram, Float[Array, "v d"]]:
    """Weighted moments of the features, which are never all in memory at once."""
    chunks = -(-len(x) // _CHUNK_ROWS)
    padding = -len(x) % chunks
    x = jnp.pad(x, ((0, padding), (0, 0)), "edge").reshape(chunks, -1, x.shape[1])
    weights = jnp.pad(weights, ((0, 0), (0, padding))).reshape(len(weights), chunks, -1).swapaxes(0, 1)

    def moments(x: Array, weights: Array) -> tuple[Array, ...]:
        features, log_slopes = _encode_table(encoder, x)
        flat = jax.lax.collapse(features, 1, 3)
        weighted = flat * weights[:, None, None]
        return weighted.sum(-1), dot(weighted, flat.mT), (log_slopes * weights[pattern]).sum(-1)

    def accumulate(totals: tuple, chunk: tuple) -> tuple[tuple, None]:
        return jax.tree.map(jnp.add, totals, moments(*chunk)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(moments, x[0], weights[0]))
    first, second, log_jacobian = jax.lax.scan(accumulate, zeros, (x, weights))[0]
    rows = weights.sum((0, 2))
    total = jnp.maximum(rows, 1e-6)[:, None, None]
    mean = first / total
    return Gram(second / total[..., None] - mean[..., None] * mean[..., None, :], rows), log_jacobian
