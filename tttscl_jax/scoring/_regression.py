"""A numeric variable's mechanism, fitted on rows: what the Gram matrix cannot see.

The model is y = b . mean_features + exp(g . spread_features / 2) * noise, in up to three nested forms:

1. straight: slopes alone, with a steady spread, scored by the BIC (Schwarz, 1978);
2. curved: also curves and interactions, scored by a ridge regression's marginal likelihood (MacKay, 1992);
3. varying: that, with a log-linear variance (Harvey, 1976), whose coefficients g pay by Laplace's approximation.

The first two come again as mixtures with strays; and for a skewed child's logarithm, since a warp that makes it normal
would hide the skew of a noise that multiplies. With each noise family they make a grid of hypotheses. The score
sums the grid's evidence, and synthesis takes its best cell. Every variable is standardised, so the constants below are
in units of its variance.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tttscl_jax.runtime import dot, take
from tttscl_jax.scoring._design import Parents, Rows, curve_groups, mean_features, spread_features
from tttscl_jax.scoring._gram import LOG_2_PI_E
from tttscl_jax.scoring._linalg import PIVOT_FLOOR, solve, weighted_gram, whitener
from tttscl_jax.scoring._model import Model
from tttscl_jax.scoring._noise import FAMILIES, fit_noise
from tttscl_jax.scoring._steps import Link, OrderedChild, fit_link, is_piled
from tttscl_jax.scoring._strays import Strays, fit_mixture, lowest_strays, no_strays, stray_features, suspects

# Priors. They are choices, and keep chance from picking a richer hypothesis.
_STEP_COST = 1.0  # nats, for each step from straight to curved to varying
_SHAPE_COST = 3.0  # nats, for a noise that is not normal: the seven together then have a quarter of the prior
_STRAY_COST = 3.0  # nats, for having strays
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

_LEAST_SUSPICION = 0.5  # about four standard deviations of a normal noise
_LEVERAGE = 5.0  # standard deviations, at which a parent could bend the line to its own row

_SCORING_STEPS = 4
_LARGEST_RATIO = 12  # of a squared residual to its variance, or 3.5 sigma. More makes Fisher scoring overshoot
_NO_LINK = Link(np.float32(0), np.float32(1))


class Regression(NamedTuple):
    coefficients: Array  # b
    spread: Array  # g
    mean_scale: Array  # standardises the fitted mean, for `spread_features`


class Logs(NamedTuple):
    values: Array
    log_slopes: Array  # from the view to those
    is_wanted: Array


class Child(NamedTuple):
    values: Array  # in the view
    is_ordered: Any
    steps: OrderedChild | None  # None if the table has no ordered variable
    logs: Logs | None  # None if the model has no warps


class _Fit(NamedTuple):
    regression: Regression
    residuals: Array
    spread: Array  # each row's factor on the noise
    log_likelihood: Array  # under normal noise, less the shrinkage
    shrinkage: Array  # the coefficients' cost under their prior
    penalty: Array  # what else the evidence lacks


class _Ridge(NamedTuple):
    coefficients: Array
    residuals: Array
    freedom: Array  # how far the data, rather than the prior, determines each coefficient: from 0 to 1
    log_likelihood: Array
    shrinkage: Array
    penalty: Array


class _Variances(NamedTuple):
    noise: Array
    groups: Array  # the prior variance of each parent's curves, of the interactions, and of the indicators


class Hypotheses(NamedTuple):
    """A row for each form of regression, and a column for each noise family."""

    evidence: Array
    scales: Array  # of the noise
    regressions: Regression
    links: Link | None  # None if the table has no ordered variable
    strays: Strays | None  # None under normal noise
    is_log: Array


def hypotheses(model: Model, child: Child, parents: Parents, weights: Rows) -> Hypotheses:
    y, steps, logs = child.values, child.steps, child.logs
    features = mean_features(model, parents)
    gram = weighted_gram(features, weights)
    fits = [_straight(y, parents, features, gram, weights)]
    curved = None
    if model.block > 1 or model.noise == "adaptive":
        ridge, variances = _tuned_ridge(y, parents, features, gram, weights, fits[0].residuals)
        if model.block > 1:
            curved = ridge, variances
            fits.append(_with_curves(fits[0], ridge))
        if model.noise == "adaptive":
            fits.append(_varying(y, parents, features, weights, ridge, variances))
    log_forms, mixed_forms = 2 * (logs is not None), stray_forms(model)

    def on_values() -> Hypotheses:
        grid = plain = jax.vmap(lambda fit: _with_each_noise(model, fit, weights))(_stacked(fits))
        if logs is not None:
            on_logs = functools.partial(_on_logs, model, logs, parents, features, gram, weights)
            grid = _joined(grid, jax.lax.cond(logs.is_wanted, on_logs, lambda: _ruled_out(plain, log_forms)))
        if mixed_forms:
            # With no row to start from, a mixture only repeats its plain form, at a cost that leaves it no share.
            has_suspects = _has_suspects([y, *(fit.residuals for fit in fits[:2])], parents, weights)
            mixtures = functools.partial(_with_strays, model, y, parents, features, weights, curved)
            grid = _joined(grid, jax.lax.cond(has_suspects, mixtures, lambda: _ruled_out(plain, mixed_forms)))
        return grid

    def on_steps() -> Hypotheses:
        assert steps is not None
        linked = functools.partial(_with_links, model, steps, y, weights)
        plain = linked(fits, has_strays=False)
        grid = _joined(plain, _ruled_out(plain, log_forms))
        if mixed_forms:
            mixtures = functools.partial(linked, fits[:mixed_forms], has_strays=True)
            grid = _joined(grid, jax.lax.cond(is_piled(steps.steps), mixtures, lambda: _ruled_out(plain, mixed_forms)))
        return grid

    grid = on_values() if steps is None else jax.lax.cond(child.is_ordered, on_steps, on_values)
    families = 1 if model.noise == "gaussian" else FAMILIES
    form_costs = _STEP_COST * np.r_[: len(fits), :log_forms, :mixed_forms]
    form_costs[len(fits) + log_forms :] += _STRAY_COST
    costs = form_costs[:, None] + _SHAPE_COST * (np.arange(families) > 0)
    log_prior = -costs - np.log(np.exp(-costs).sum())
    evidence = grid.evidence[:, :families] + log_prior
    return grid._replace(
        # Parents that are collinear to float32's last digit can break a rich form. The plainer ones then stand.
        evidence=jnp.where(jnp.isfinite(evidence), evidence, -jnp.inf),
        scales=grid.scales[:, :families],
        links=grid.links if model.has_steps else None,
        strays=grid.strays if mixed_forms else None,
    )


def stray_forms(model: Model) -> int:
    """How many of the grid's rows, the last ones, have strays."""
    return 0 if model.noise == "gaussian" else 1 + (model.block > 1)


def _with_each_noise(model: Model, fit: _Fit, weights: Rows) -> Hypotheses:
    """The regression was fitted under normal noise. A family adds what it gains on those residuals."""
    scales, gains = fit_noise(fit.residuals / fit.spread, weights)
    return _form(model, fit, fit.log_likelihood + gains, scales, _NO_LINK)


def _on_logs(model: Model, logs: Logs, parents: Parents, features: Array, gram: Array, weights: Rows) -> Hypotheses:
    straight = _straight(logs.values, parents, features, gram, weights)
    ridge, _ = _tuned_ridge(logs.values, parents, features, gram, weights, straight.residuals)
    fits = _stacked([straight, _with_curves(straight, ridge)])
    grid = jax.vmap(lambda fit: _with_each_noise(model, fit, weights))(fits)
    return grid._replace(evidence=grid.evidence + dot(weights, logs.log_slopes), is_log=~grid.is_log)


def _with_links(
    model: Model, child: OrderedChild, y: Rows, weights: Rows, fits: list[_Fit], *, has_strays: bool
) -> Hypotheses:
    """An ordered child's strays are on its lowest step. Elsewhere, the floor on a step's probability bounds them."""

    def with_link(fit: _Fit, is_straight: Array) -> Hypotheses:
        is_log = is_straight & child.steps.is_count & (child.view == 0)
        found = fit_link(child, y, y - fit.residuals, fit.spread, weights, is_log, has_strays=has_strays)
        fit = fit._replace(penalty=fit.penalty + has_strays * jnp.log(1 + weights.sum()) / 2)
        form = _form(model, fit, found.log_likelihoods - fit.shrinkage, found.scales, found.link)
        strays = lowest_strays(model.max_parents, found.stray_share) if has_strays else form.strays
        return form._replace(strays=strays, is_log=is_log)

    return jax.vmap(with_link)(_stacked(fits), np.arange(len(fits)) == 0)


def _form(model: Model, fit: _Fit, log_likelihoods: Array, scales: Array, link: Link) -> Hypotheses:
    """One row of the grid, without strays."""
    strays = no_strays(model.max_parents)
    evidence = log_likelihoods - model.penalize * fit.penalty
    return Hypotheses(evidence, scales, fit.regression, link, strays, jnp.zeros((), bool))


def _ruled_out(grid: Hypotheses, forms: int) -> Hypotheses:
    unused = take(grid, slice(forms))
    return unused._replace(evidence=jnp.full_like(unused.evidence, -jnp.inf))


def _has_suspects(residuals: list[Rows], parents: Parents, weights: Rows) -> Array:
    is_suspect = jax.vmap(suspects, (0, None))(jnp.stack(residuals), weights).max(0) > _LEAST_SUSPICION
    has_leverage = jnp.abs(parents.blocks[:, 0]).max(0) > _LEVERAGE
    return ((is_suspect | has_leverage) & (weights > 0)).any()


def _with_strays(
    model: Model, y: Rows, parents: Parents, features: Array, weights: Rows, curved: tuple[_Ridge, _Variances] | None
) -> Hypotheses:
    """The straight form and any `curved` one, each fitted again without the rows that seem to stray."""
    drivers = stray_features(parents.blocks)
    lines = features[: 1 + len(parents.blocks)]

    def refit(is_stray: Rows, _: None) -> tuple[Rows, _Fit]:
        kept = weights * (1 - is_stray)
        fit = _straight(y, parents, features, weighted_gram(lines, kept), kept)
        return suspects(fit.residuals, kept), fit

    # A far parent would bend the line to its own row, and so hide there.
    start = jnp.maximum(drivers[1], suspects(y, weights))
    is_stray, rounds = jax.lax.scan(refit, start, length=_ROUNDS)
    fits = [take(rounds, -1)]
    if curved is not None:
        ridge, variances = curved
        kept = weights * (1 - jnp.maximum(is_stray, suspects(ridge.residuals, weights)))
        noise = jnp.minimum(_mean_square(fits[0].residuals, kept), _mean_square(ridge.residuals, kept))
        gram = weighted_gram(features, kept / noise)
        prior = _prior(parents, features, variances._replace(groups=variances.groups * noise / variances.noise))
        fits.append(_with_curves(fits[0], _ridge(y, features, gram, kept, jnp.full_like(y, 1 / noise), prior)))

    def as_mixture(fit: _Fit) -> Hypotheses:
        mixture = fit_mixture(y, fit.residuals, drivers, weights, suspects(fit.residuals, weights * (1 - is_stray)))
        fit = fit._replace(penalty=fit.penalty + mixture.penalty)
        form = _form(model, fit, mixture.log_likelihoods - fit.shrinkage, mixture.scales, _NO_LINK)
        return form._replace(strays=mixture.strays)

    return jax.vmap(as_mixture)(_stacked(fits))


def _with_curves(straight: _Fit, ridge: _Ridge) -> _Fit:
    regression = straight.regression._replace(coefficients=ridge.coefficients)
    return _Fit(regression, ridge.residuals, straight.spread, ridge.log_likelihood, ridge.shrinkage, ridge.penalty)


def _stacked(fits: list[_Fit]) -> _Fit:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *fits)


def _joined(first: Hypotheses, second: Hypotheses) -> Hypotheses:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), first, second)


def predict(model: Model, regression: Regression, parents: Parents) -> tuple[Rows, Rows]:
    """The child's mean, and the factor on its noise."""
    mean = dot(regression.coefficients, mean_features(model, parents))
    log_variance = dot(regression.spread, spread_features(parents.blocks, mean * regression.mean_scale))
    return mean, jnp.exp(log_variance / 2)


def _straight(y: Rows, parents: Parents, features: Array, gram: Array, weights: Rows) -> _Fit:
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
    return _Fit(regression, residuals, jnp.ones_like(y), log_likelihood, jnp.zeros(()), penalty)


def _tuned_ridge(
    y: Rows, parents: Parents, features: Array, gram: Array, weights: Rows, straight_residuals: Rows
) -> tuple[_Ridge, _Variances]:
    """A ridge regression in which the data sets how curved each parent's effect is.

    MacKay's updates raise the marginal likelihood:

        a group's variance = sum of its squared coefficients / sum of their freedoms
        the noise's variance = sum of squared residuals / (n - sum of all freedoms)
    """
    k = len(parents.blocks)
    n = jnp.maximum(weights.sum(), 1)
    membership = np.eye(k + 2, dtype=np.float32)[curve_groups(parents, len(features))]

    def update(variances: _Variances, _: None) -> tuple[_Variances, _Ridge]:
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
        return _Variances(noise, groups), ridge

    unexplained = _mean_square(straight_residuals, weights)
    shares = jnp.array([_CURVE_SHARE] * k + [_INTERACTION_SHARE, _INDICATOR_SHARE], np.float32)
    start = _Variances(_NOISE_SHARE * unexplained, shares * unexplained)
    variances, ridges = jax.lax.scan(update, start, length=_ROUNDS)
    return take(ridges, -1), variances


def _varying(y: Rows, parents: Parents, features: Array, weights: Rows, ridge: _Ridge, variances: _Variances) -> _Fit:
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
    return _Fit(regression, ridge.residuals, 1 / inverse_deviation, ridge.log_likelihood, ridge.shrinkage, penalty)


def _prior(parents: Parents, features: Array, variances: _Variances) -> Array:
    """The variance of each coefficient: the intercept, the slopes, and the rest by their groups."""
    lines = np.array([1] + [_SLOPE_VARIANCE] * len(parents.blocks), np.float32)
    return jnp.concatenate([lines, variances.groups[curve_groups(parents, len(features))]])


def _ridge(y: Rows, features: Array, gram: Array, weights: Rows, precision: Rows, prior: Array) -> _Ridge:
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
    return _Ridge(coefficients, residuals, freedom, log_likelihood, size / (2 * c), penalty)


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
