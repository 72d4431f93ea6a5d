"""The grid of hypotheses about a numeric variable: each form of regression, with each family of noise.

The straight and the curved forms come again as mixtures with strays. They also come again for a skewed child's
logarithm, since a warp that makes it normal would hide the skew of a noise that multiplies. The score sums the grid's
evidence, and synthesis takes its best cell.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tttscl_jax.runtime import dot, take
from tttscl_jax.scoring._design import Parents, Rows, mean_features
from tttscl_jax.scoring._linalg import weighted_gram
from tttscl_jax.scoring._link import Link, OrderedChild, fit_link
from tttscl_jax.scoring._model import Model
from tttscl_jax.scoring._noise import FAMILIES, fit_noise
from tttscl_jax.scoring._regression import (
    Fit,
    Regression,
    Ridge,
    Variances,
    curved_fit,
    curved_refit,
    straight_fit,
    tuned_ridge,
    varying_fit,
)
from tttscl_jax.scoring._steps import is_piled
from tttscl_jax.scoring._strays import Strays, fit_mixture, lowest_strays, no_strays, stray_features, suspects

# Priors. They are choices, and keep chance from picking a richer hypothesis.
_STEP_COST = 1.0  # nats, for each step from straight to curved to varying
_SHAPE_COST = 3.0  # nats, for a noise that is not normal: the seven together then have a quarter of the prior
_STRAY_COST = 3.0  # nats, for having strays

_LEAST_SUSPICION = 0.5  # about four standard deviations of a normal noise
_LEVERAGE = 5.0  # standard deviations, at which a parent could bend the line to its own row
_ROUNDS = 2  # of fitting without the suspects
_NO_LINK = Link(np.float32(0), np.float32(1))


class Logs(NamedTuple):
    values: Array
    log_slopes: Array  # from the view to those
    is_wanted: Array


class Child(NamedTuple):
    values: Array  # in the view
    is_ordered: Any
    steps: OrderedChild | None  # None if the table has no ordered variable
    logs: Logs | None  # None if the model has no warps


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
    fits = [straight_fit(y, parents, features, gram, weights)]
    curved = None
    if model.block > 1 or model.noise == "adaptive":
        ridge, variances = tuned_ridge(y, parents, features, gram, weights, fits[0].residuals)
        if model.block > 1:
            curved = ridge, variances
            fits.append(curved_fit(fits[0], ridge))
        if model.noise == "adaptive":
            fits.append(varying_fit(y, parents, features, weights, ridge, variances))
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

    if steps is None:
        grid = on_values()
    else:
        on_steps = functools.partial(_on_steps, model, steps, y, weights, fits, log_forms)
        grid = jax.lax.cond(child.is_ordered, on_steps, on_values)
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


def _with_each_noise(model: Model, fit: Fit, weights: Rows) -> Hypotheses:
    """The regression was fitted under normal noise. A family adds what it gains on those residuals."""
    scales, gains = fit_noise(fit.residuals / fit.spread, weights)
    return _form(model, fit, fit.log_likelihood + gains, scales, _NO_LINK)


def _on_logs(model: Model, logs: Logs, parents: Parents, features: Array, gram: Array, weights: Rows) -> Hypotheses:
    straight = straight_fit(logs.values, parents, features, gram, weights)
    ridge, _ = tuned_ridge(logs.values, parents, features, gram, weights, straight.residuals)
    fits = _stacked([straight, curved_fit(straight, ridge)])
    grid = jax.vmap(lambda fit: _with_each_noise(model, fit, weights))(fits)
    return grid._replace(evidence=grid.evidence + dot(weights, logs.log_slopes), is_log=~grid.is_log)


def _on_steps(model: Model, child: OrderedChild, y: Rows, weights: Rows, fits: list[Fit], log_forms: int) -> Hypotheses:
    """Of the forms on logarithms there is only a count's straight one, which is also the first to have strays."""
    is_count = child.steps.is_count & (child.view == 0)
    linked = functools.partial(_with_link, model, child, y, weights)

    forms = fits + fits[:1] * (log_forms > 0)
    is_log = np.arange(len(forms)) == len(fits)
    grid = jax.vmap(functools.partial(linked, has_strays=False))(_stacked(forms), is_log & is_count)
    grid = grid._replace(evidence=jnp.where((is_log & ~is_count)[:, None], -jnp.inf, grid.evidence))
    grid = _joined(grid, _ruled_out(grid, len(fits) + log_forms - len(forms)))
    if not (mixed_forms := stray_forms(model)):
        return grid

    def mixtures() -> Hypotheses:
        is_log = (np.arange(mixed_forms) == 0) & is_count
        return jax.vmap(functools.partial(linked, has_strays=True))(_stacked(fits[:mixed_forms]), is_log)

    return _joined(grid, jax.lax.cond(is_piled(child.steps), mixtures, lambda: _ruled_out(grid, mixed_forms)))


def _with_link(
    model: Model, child: OrderedChild, y: Rows, weights: Rows, fit: Fit, is_log: Array, *, has_strays: bool
) -> Hypotheses:
    """An ordered child's strays are on its lowest step. Elsewhere, the floor on a step's probability bounds them."""
    found = fit_link(child, y, y - fit.residuals, fit.spread, weights, is_log, has_strays=has_strays)
    fit = fit._replace(penalty=fit.penalty + has_strays * jnp.log(1 + weights.sum()) / 2)
    form = _form(model, fit, found.log_likelihoods - fit.shrinkage, found.scales, found.link)
    strays = lowest_strays(model.max_parents, found.stray_share) if has_strays else form.strays
    return form._replace(strays=strays, is_log=is_log)


def _form(model: Model, fit: Fit, log_likelihoods: Array, scales: Array, link: Link) -> Hypotheses:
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
    model: Model, y: Rows, parents: Parents, features: Array, weights: Rows, curved: tuple[Ridge, Variances] | None
) -> Hypotheses:
    """The straight form and any `curved` one, each fitted again without the rows that seem to stray."""
    drivers = stray_features(parents.blocks)
    lines = features[: 1 + len(parents.blocks)]

    def refit(is_stray: Rows, _: None) -> tuple[Rows, Fit]:
        kept = weights * (1 - is_stray)
        fit = straight_fit(y, parents, features, weighted_gram(lines, kept), kept)
        return suspects(fit.residuals, kept), fit

    # A far parent would bend the line to its own row, and so hide there.
    start = jnp.maximum(drivers[1], suspects(y, weights))
    is_stray, rounds = jax.lax.scan(refit, start, length=_ROUNDS)
    fits = [take(rounds, -1)]
    if curved is not None:
        ridge, variances = curved
        kept = weights * (1 - jnp.maximum(is_stray, suspects(ridge.residuals, weights)))
        fits.append(curved_refit(y, parents, features, kept, fits[0], ridge, variances))

    def as_mixture(fit: Fit) -> Hypotheses:
        mixture = fit_mixture(y, fit.residuals, drivers, weights, suspects(fit.residuals, weights * (1 - is_stray)))
        fit = fit._replace(penalty=fit.penalty + mixture.penalty)
        form = _form(model, fit, mixture.log_likelihoods - fit.shrinkage, mixture.scales, _NO_LINK)
        return form._replace(strays=mixture.strays)

    return jax.vmap(as_mixture)(_stacked(fits))


def _stacked(fits: list[Fit]) -> Fit:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *fits)


def _joined(first: Hypotheses, second: Hypotheses) -> Hypotheses:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), first, second)
