"""A numeric variable's mechanism, fitted on rows: what the Gram matrix cannot see.

The model is y = b . mean_features + exp(g . spread_features / 2) * noise, in up to three nested forms:

1. straight: slopes alone, with a steady spread, scored by the BIC (Schwarz, 1978);
2. curved: also curves and interactions, scored by a ridge regression's marginal likelihood (MacKay, 1992);
3. varying: that, with a log-linear variance (Harvey, 1976), whose coefficients g pay by Laplace's approximation.

Every variable is standardised, so the constants below are in units of its variance.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tttscl_jax.runtime import dot, take
from tttscl_jax.scoring._design import Parents, Rows, curve_groups, mean_features, spread_features
from tttscl_jax.scoring._gram import LOG_2_PI_E
from tttscl_jax.scoring._linalg import PIVOT_FLOOR, solve, weighted_gram, whitener
from tttscl_jax.scoring._model import Model

# Priors.
_SLOPE_VARIANCE = 0.5  # one or two parents explain most of a variable
_SPREAD_PRECISION = 1 / 0.3**2  # a standard deviation of a parent moves the noise's variance by about 30%

# Where MacKay's updates start, as shares of the variance that straight lines leave. Two rounds follow.
_NOISE_SHARE = 0.6
_CURVE_SHARE = 0.2
_INTERACTION_SHARE = 0.05
_INDICATOR_SHARE = 0.3
_ROUNDS = 2
_POOLED_FREEDOM = 0.1  # each group's variance is drawn to a common one, as by this many more coefficients
_POOLED_INTERACTION = 1e-3  # that common variance, for the interactions: most mechanisms have none

_SCORING_STEPS = 4
_LARGEST_RATIO = 12  # of a squared residual to its variance, or 3.5 sigma. More makes Fisher scoring overshoot


class Regression(NamedTuple):
    coefficients: Array  # b
    spread: Array  # g
    mean_scale: Array  # standardises the fitted mean, for `spread_features`


class Fit(NamedTuple):
    regression: Regression
    residuals: Array
    spread: Array  # each row's factor on the noise
    log_likelihood: Array  # under normal noise, less the shrinkage
    shrinkage: Array  # the coefficients' cost under their prior
    penalty: Array  # what else the evidence lacks


class Ridge(NamedTuple):
    coefficients: Array
    residuals: Array
    freedom: Array  # how far the data, rather than the prior, determines each coefficient: from 0 to 1
    log_likelihood: Array
    shrinkage: Array
    penalty: Array


class Variances(NamedTuple):
    noise: Array
    groups: Array  # the prior variance of each parent's curves, of the interactions, and of the indicators


def predict(model: Model, regression: Regression, parents: Parents) -> tuple[Rows, Rows]:
    """The child's mean, and the factor on its noise."""
    mean = dot(regression.coefficients, mean_features(model, parents))
    log_variance = dot(regression.spread, spread_features(parents.blocks, mean * regression.mean_scale))
    return mean, jnp.exp(log_variance / 2)


def straight_fit(y: Rows, parents: Parents, features: Array, gram: Array, weights: Rows) -> Fit:
    """Least squares: evidence = -n/2 log(2 pi e variance) - k/2 log n."""
    n = weights.sum()
    lines = 1 + len(parents.blocks)
    # The jitter gives an unused slot, whose feature is zero, a slope of zero.
    factor, _ = whitener(gram[:lines, :lines] + 1e-4 * jnp.eye(lines))
    slopes = solve(factor, dot(features[:lines], weights * y))
    residuals = y - dot(slopes, features[:lines])

    steady = jnp.zeros(len(spread_features(parents.blocks, y)))
    regression = Regression(jnp.pad(slopes, (0, len(features) - lines)), steady, jnp.zeros(()))
    variance = _mean_square(residuals, weights)
    log_likelihood = -n / 2 * (jnp.log(variance) + LOG_2_PI_E)
    penalty = parents.used.sum() * jnp.log(jnp.maximum(n, 1)) / 2
    return Fit(regression, residuals, jnp.ones_like(y), log_likelihood, jnp.zeros(()), penalty)


def tuned_ridge(
    y: Rows, parents: Parents, features: Array, gram: Array, weights: Rows, straight_residuals: Rows
) -> tuple[Ridge, Variances]:
    """A ridge regression in which the data sets how curved each parent's effect is.

    MacKay's updates raise the marginal likelihood:

        a group's variance = sum of its squared coefficients / sum of their freedoms
        the noise's variance = sum of squared residuals / (n - sum of all freedoms)
    """
    k = len(parents.blocks)
    n = jnp.maximum(weights.sum(), 1)
    membership = np.eye(k + 2, dtype=np.float32)[curve_groups(parents, len(features))]

    def update(variances: Variances, _: None) -> tuple[Variances, Ridge]:
        precision = jnp.full_like(y, 1 / variances.noise)
        ridge = _ridge(y, features, gram / variances.noise, weights, precision, _prior(parents, features, variances))
        sizes = dot(ridge.coefficients[1 + k :] ** 2, membership)
        freedoms = dot(ridge.freedom[1 + k :], membership)
        # A group that the data hardly determines would get 0 / 0, so it borrows from the others.
        pooled_curves = (sizes[:k].sum() + _POOLED_FREEDOM * _POOLED_INTERACTION) / (
            freedoms[:k].sum() + _POOLED_FREEDOM
        )
        pooled = jnp.append(jnp.full(k, pooled_curves), jnp.full(2, _POOLED_INTERACTION))
        groups = (sizes + _POOLED_FREEDOM * pooled) / (freedoms + _POOLED_FREEDOM)
        noise = _mean_square(ridge.residuals, weights) * n / jnp.maximum(n - ridge.freedom.sum(), 1)
        return Variances(noise, groups), ridge

    unexplained = _mean_square(straight_residuals, weights)
    shares = jnp.array([_CURVE_SHARE] * k + [_INTERACTION_SHARE, _INDICATOR_SHARE], np.float32)
    start = Variances(_NOISE_SHARE * unexplained, shares * unexplained)
    variances, ridges = jax.lax.scan(update, start, length=_ROUNDS)
    return take(ridges, -1), variances


def curved_fit(straight: Fit, ridge: Ridge) -> Fit:
    regression = straight.regression._replace(coefficients=ridge.coefficients)
    return Fit(regression, ridge.residuals, straight.spread, ridge.log_likelihood, ridge.shrinkage, ridge.penalty)


def curved_refit(
    y: Rows, parents: Parents, features: Array, weights: Rows, straight: Fit, ridge: Ridge, variances: Variances
) -> Fit:
    """A tuned ridge under new weights, with its curves' variances kept in proportion to the noise's."""
    noise = jnp.minimum(_mean_square(straight.residuals, weights), _mean_square(ridge.residuals, weights))
    gram = weighted_gram(features, weights / noise)
    prior = _prior(parents, features, variances._replace(groups=variances.groups * noise / variances.noise))
    return curved_fit(straight, _ridge(y, features, gram, weights, jnp.full_like(y, 1 / noise), prior))


def varying_fit(y: Rows, parents: Parents, features: Array, weights: Rows, ridge: Ridge, variances: Variances) -> Fit:
    """Fits the spread to a ridge's residuals, and then the mean again, with each row weighted by its precision."""
    mean = y - ridge.residuals
    centred = mean - (weights * mean).sum() / jnp.maximum(weights.sum(), 1e-6)
    mean_scale = jax.lax.rsqrt(_mean_square(centred, weights) + 1e-4) * parents.used.any()
    drivers = spread_features(parents.blocks, mean * mean_scale)

    # A fit absorbs freedom / n of the noise. Half of that is added back to each square, which keeps a row that it
    # passes through from getting no variance; the precision is lowered to match.
    absorbed = jnp.minimum(ridge.freedom.sum() / jnp.maximum(weights.sum(), 1), 1) / 2
    spread, spread_penalty = _fit_spread(ridge.residuals**2 + absorbed * variances.noise, drivers, weights)
    inverse_deviation = jnp.exp(-dot(spread, drivers) / 2)
    precision = inverse_deviation**2 * (1 - absorbed)

    gram = weighted_gram(features, weights * precision)
    ridge = _ridge(y, features, gram, weights, precision, _prior(parents, features, variances))
    regression = Regression(ridge.coefficients, spread, mean_scale)
    penalty = ridge.penalty + spread_penalty
    return Fit(regression, ridge.residuals, 1 / inverse_deviation, ridge.log_likelihood, ridge.shrinkage, penalty)


def _prior(parents: Parents, features: Array, variances: Variances) -> Array:
    """The variance of each coefficient: the intercept, the slopes, and the rest by their groups."""
    lines = np.array([1] + [_SLOPE_VARIANCE] * len(parents.blocks), np.float32)
    return jnp.concatenate([lines, variances.groups[curve_groups(parents, len(features))]])


def _ridge(y: Rows, features: Array, gram: Array, weights: Rows, precision: Rows, prior: Array) -> Ridge:
    """The marginal likelihood of y = b . features + noise, where b ~ N(0, c prior) and noise ~ N(0, c / precision).

    `gram` is weighted by `weights * precision`. With A = gram + diag(1 / prior), and c at its likeliest,

        c = (sum(precision * residuals^2) + sum(b^2 / prior)) / n
        log_likelihood = sum(log precision) / 2 - n/2 log(2 pi e c)
        penalty = (log det A + sum(log prior)) / 2
    """
    n = weights.sum()
    trust = weights * precision
    factor, log_determinant = whitener(gram + jnp.diag(1 / prior))
    coefficients = solve(factor, dot(features, trust * y))
    residuals = y - dot(coefficients, features)

    size = (coefficients**2 / prior).sum()
    misfit = (trust * residuals**2).sum() + size
    # `precision` already holds the noise's size, so c is near one. Under a tenth, the rows were interpolated.
    c = jnp.maximum(misfit, 0.1 * n + 1e-6) / jnp.maximum(n, 1e-6)
    log_likelihood = ((weights * jnp.log(precision)).sum() - n * (jnp.log(c) + LOG_2_PI_E)) / 2

    intercept_penalty = jnp.log1p(trust.sum()) / 2  # refunded, since the BIC does not charge for it either
    penalty = (log_determinant + jnp.log(prior).sum()) / 2 - intercept_penalty
    posterior_variances = (factor**2).sum(0)
    freedom = jnp.clip(1 - posterior_variances / prior, 0, 1)
    return Ridge(coefficients, residuals, freedom, log_likelihood, size / (2 * c), penalty)


def _fit_spread(squares: Rows, drivers: Array, weights: Rows) -> tuple[Array, Array]:
    """g in log variance = g . drivers, by Fisher scoring; and its penalty, by Laplace's approximation.

    The gradient is drivers . (squares / variance - 1) / 2. The information, drivers drivers' / 2, does not depend
    on g, so it is factorised once.
    """
    n = jnp.maximum(weights.sum(), 1)
    slopes = len(drivers) - 1
    prior_precision = np.array([1e-3] + [_SPREAD_PRECISION] * slopes, np.float32)  # the intercept's is flat
    factor, log_determinant = whitener(weighted_gram(drivers, weights) / 2 + np.diag(prior_precision))

    def step(_: Array, spread: Array) -> Array:
        ratio = jnp.minimum(squares * jnp.exp(-dot(spread, drivers)), _LARGEST_RATIO)
        gradient = dot(drivers, weights * (ratio - 1)) / 2 - prior_precision * spread
        return spread + solve(factor, gradient)

    steady = jnp.log((weights * squares).sum() / n + PIVOT_FLOOR)
    spread = jax.lax.fori_loop(0, _SCORING_STEPS, step, jnp.zeros(len(drivers)).at[0].set(steady))
    # The intercept's information, n / 2, is refunded: the steady models have that parameter too.
    occam = log_determinant - jnp.log(n / 2) - slopes * np.log(_SPREAD_PRECISION)
    return spread, (_SPREAD_PRECISION * (spread[1:] ** 2).sum() + occam) / 2


def _mean_square(values: Rows, weights: Rows) -> Array:
    return jnp.maximum((weights * values**2).sum() / jnp.maximum(weights.sum(), 1e-6), PIVOT_FLOOR)
