"""One variable's mechanism, fitted on rows: what the Gram matrix cannot see.

Up to three nested regressions are fitted: straight lines; curves and interactions; and those again with a
spread that follows the parents. With each noise family they make a grid of hypotheses. The score sums
the grid's evidence, and synthesis takes its best cell.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tttscl_jax.scoring._features import squash
from tttscl_jax.scoring._gram import LOG_2_PI_E
from tttscl_jax.scoring._linalg import PIVOT_FLOOR, dot, solve, weighted_gram, whitener
from tttscl_jax.scoring._noise import FAMILIES, fit_noise
from tttscl_jax.scoring._stats import Model

Blocks = Float[Array, "k b m"]  # the parents' features, zero in unused slots
Rows = Float[Array, " m"]

# Prior costs in nats, which keep chance from choosing a richer hypothesis.
_STEP_COST = 1.0
_SHAPE_COST = 3.0
_SLOPE_VARIANCE = 0.5
_SPREAD_PRECISION = 1 / 0.3**2
_CUBIC_PARENTS = 4  # more parents than this interact only through plain products


class Regression(NamedTuple):
    coefficients: Array  # of `design`
    spread: Array  # the log-variance's coefficients, of `spread_design`
    mean_scale: Array


class _Fit(NamedTuple):
    regression: Regression
    residuals: Array  # over their spread, where it varies
    log_likelihood: Array
    penalty: Array


class _Ridge(NamedTuple):
    coefficients: Array
    residuals: Array
    freedom: Array  # how far the data, rather than the prior, determines each coefficient
    log_likelihood: Array
    penalty: Array


def hypotheses(
    model: Model, y: Rows, blocks: Blocks, used: Bool[Array, " k"], weights: Rows
) -> tuple[Float[Array, "h f"], Regression, Float[Array, "h f"]]:
    """The log-evidence of each regression with each noise family; the regressions; and the noise scales."""
    features, groups = design(model, blocks, used)
    no_spread = jnp.zeros(len(spread_design(blocks, y)))
    fits = [_straight(y, features, used, weights, no_spread)]
    if model.block > 1 or model.noise == "adaptive":
        fits += _flexible(model, y, blocks, features, groups, weights, fits[0])
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *fits)
    scales, gains = jax.vmap(fit_noise, (0, None))(stacked.residuals, weights)
    shapes = 1 if model.noise == "gaussian" else FAMILIES
    prior = -_STEP_COST * np.arange(len(fits))[:, None] - _SHAPE_COST * (np.arange(shapes) > 0)
    evidence = stacked.log_likelihood - model.penalize * stacked.penalty
    grid = evidence[:, None] + gains[:, :shapes] + prior - np.log(np.exp(prior).sum())
    return grid, stacked.regression, scales[:, :shapes]


def predict(model: Model, regression: Regression, blocks: Blocks, used: Bool[Array, " k"]) -> tuple[Rows, Rows]:
    """The child's mean, and the factor on its noise."""
    mean = dot(regression.coefficients, design(model, blocks, used)[0])
    return mean, jnp.exp(dot(regression.spread, spread_design(blocks, mean * regression.mean_scale)) / 2)


def design(model: Model, blocks: Blocks, used: Bool[Array, " k"]) -> tuple[Float[Array, "p m"], np.ndarray]:
    """The intercept, slopes, curves and interactions; and, for the last two, who shares a prior variance."""
    k, block, m = blocks.shape
    parts = [jnp.ones((1, m)), blocks[:, 0], blocks[:, 1:].reshape(-1, m)]
    if model.mechanism == "adaptive":
        line, bend = squash(blocks[:, 0]), blocks[:, 1] * (used.sum() <= _CUBIC_PARENTS) / 2
        i, j = np.triu_indices(k, 1)
        a, b = np.nonzero(~np.eye(min(k, _CUBIC_PARENTS), dtype=bool))
        parts += [line[i] * line[j], line[a] * bend[b]]
    features = jnp.concatenate(parts)
    return features, np.minimum(np.arange(len(features) - 1 - k) // max(block - 1, 1), k)


def spread_design(blocks: Blocks, mean: Rows) -> Float[Array, "q m"]:
    """The noise's spread may follow each parent, and the (standardised) mean itself."""
    level = 2 * jnp.tanh(mean / 2)
    shared = jnp.stack([jnp.ones_like(level), level, 0.7 * level**2])
    return jnp.concatenate([shared, squash(blocks[:, 0]), *blocks[:, 1:2].swapaxes(0, 1)])


def _straight(y: Rows, features: Array, used: Array, weights: Rows, no_spread: Array) -> _Fit:
    """Least squares, with the BIC's penalty."""
    lines, n = features[: 1 + len(used)], weights.sum()
    factor, _ = whitener(weighted_gram(lines, weights) + 1e-4 * jnp.eye(len(lines)))
    coefficients = solve(factor, dot(lines, weights * y))
    residuals = y - dot(coefficients, lines)
    regression = Regression(jnp.pad(coefficients, (0, len(features) - len(lines))), no_spread, jnp.zeros(()))
    log_likelihood = -n / 2 * (jnp.log(_variance(residuals, weights)) + LOG_2_PI_E)
    return _Fit(regression, residuals, log_likelihood, used.sum() * jnp.log(jnp.maximum(n, 1)) / 2)


def _flexible(
    model: Model, y: Rows, blocks: Blocks, features: Array, groups: np.ndarray, weights: Rows, straight: _Fit
) -> list[_Fit]:
    """Bayesian ridge, where the data sets how curved each parent's effect is (MacKay's updates)."""
    k, n = len(blocks), jnp.maximum(weights.sum(), 1)
    member = np.eye(k + 1, dtype=np.float32)[groups]
    gram = weighted_gram(features, weights)

    def prior(group_variances: Array) -> Array:
        return jnp.concatenate([jnp.ones(1), jnp.full(k, _SLOPE_VARIANCE), group_variances[groups]])

    def update(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], _Ridge]:
        noise, group_variances = carry
        ridge = _ridge(y, features, gram / noise, weights, jnp.full_like(y, 1 / noise), prior(group_variances))
        size, freedom = dot(ridge.coefficients[1 + k :] ** 2, member), dot(ridge.freedom[1 + k :], member)
        pooled = jnp.append(jnp.full(k, (size[:k].sum() + 1e-4) / (freedom[:k].sum() + 0.1)), 1e-3)
        noise = _variance(ridge.residuals, weights) * n / jnp.maximum(n - ridge.freedom.sum(), 1)
        return (noise, (size + 0.1 * pooled) / (freedom + 0.1)), ridge

    unexplained = _variance(straight.residuals, weights)
    start = 0.6 * unexplained, jnp.append(jnp.full(k, 0.2), 0.05) * unexplained
    (noise, group_variances), ridges = jax.lax.scan(update, start, length=2)
    ridge = jax.tree.map(lambda leaf: leaf[-1], ridges)
    regression = straight.regression._replace(coefficients=ridge.coefficients)
    curved = [_Fit(regression, ridge.residuals, ridge.log_likelihood, ridge.penalty)]
    if model.noise != "adaptive":
        return curved

    mean, absorbed = y - ridge.residuals, jnp.minimum(ridge.freedom.sum() / n, 1) / 2
    mean_scale = jax.lax.rsqrt(mean.var() + 1e-4) * blocks.any()
    drivers = spread_design(blocks, mean * mean_scale)
    spread, spread_penalty = _fit_spread(ridge.residuals**2 + absorbed * noise, drivers, weights)
    precision = jnp.exp(-dot(spread, drivers)) * (1 - absorbed)
    gram = weighted_gram(features, weights * precision)
    ridge = _ridge(y, features, gram, weights, precision, prior(group_variances))
    residuals = ridge.residuals * jnp.exp(-dot(spread, drivers) / 2)
    regression = Regression(ridge.coefficients, spread, mean_scale)
    varying = _Fit(regression, residuals, ridge.log_likelihood, ridge.penalty + spread_penalty)
    return [varying] if model.block == 1 else [*curved, varying]


def _ridge(y: Rows, features: Array, gram: Array, weights: Rows, precision: Rows, prior: Array) -> _Ridge:
    """The marginal likelihood, in two parts. `gram` is weighted by `weights * precision`."""
    n, trust = weights.sum(), weights * precision
    factor, log_determinant = whitener(gram + jnp.diag(1 / prior))
    coefficients = solve(factor, dot(features, trust * y))
    residuals = y - dot(coefficients, features)
    misfit = (trust * residuals**2).sum() + (coefficients**2 / prior).sum()
    log_variance = jnp.log(jnp.maximum(misfit, 0.1 * n + 1e-6) / jnp.maximum(n, 1e-6))
    log_likelihood = ((weights * jnp.log(precision)).sum() - n * (log_variance + LOG_2_PI_E)) / 2
    # As in the BIC, the intercept is free.
    penalty = (log_determinant + jnp.log(prior).sum() - jnp.log1p(trust.sum())) / 2
    freedom = jnp.clip(1 - (factor**2).sum(0) / prior, 0, 1)
    return _Ridge(coefficients, residuals, freedom, log_likelihood, penalty)


def _fit_spread(squares: Rows, drivers: Array, weights: Rows) -> tuple[Array, Array]:
    """A log-linear variance by Fisher scoring, and its penalty by Laplace's approximation."""
    n, others = jnp.maximum(weights.sum(), 1), len(drivers) - 1
    prior = jnp.append(1e-3, jnp.full(others, _SPREAD_PRECISION))
    factor, log_determinant = whitener(weighted_gram(drivers, weights) / 2 + jnp.diag(prior))

    def step(_: Array, spread: Array) -> Array:
        ratio = jnp.minimum(squares * jnp.exp(-dot(spread, drivers)), 12)  # an outlier would overshoot
        return spread + solve(factor, dot(drivers, weights * (ratio - 1)) / 2 - prior * spread)

    start = jnp.zeros(len(drivers)).at[0].set(jnp.log((weights * squares).sum() / n + PIVOT_FLOOR))
    spread = jax.lax.fori_loop(0, 4, step, start)
    occam = log_determinant - jnp.log(n / 2) - others * np.log(_SPREAD_PRECISION)
    return spread, (_SPREAD_PRECISION * (spread[1:] ** 2).sum() + occam) / 2


def _variance(residuals: Rows, weights: Rows) -> Array:
    return jnp.maximum((weights * residuals**2).sum() / jnp.maximum(weights.sum(), 1e-6), PIVOT_FLOOR)
