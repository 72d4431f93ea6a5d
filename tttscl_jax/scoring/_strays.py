"""Rows that a mechanism does not describe: slips of the hand, surges, or a trial's few strong responders.

The child is a mixture of two experts (Jacobs et al., 1991): its regression, and a broad normal for the *strays*,

    p(y | parents) = (1 - share) * regression(y | parents) + share * normal(y; mean, scale)
    logit share = odds . (1, whether a parent is far out, each parent's value)

So a stray costs a few nats however far off it lies, and does not steer the regression. Strays that keep to one side
of a parent are evidence for that parent, through the odds. A far parent may itself be the slip, so its row is the
likelier to stray.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tttscl_jax.runtime import dot, logaddexp, take
from tttscl_jax.scoring._design import Blocks, Rows
from tttscl_jax.scoring._features import squash
from tttscl_jax.scoring._linalg import PIVOT_FLOOR, solve, weighted_gram, whitener
from tttscl_jax.scoring._noise import LOG_DENSITIES, deviations, fit_noise, log_densities

# Priors, on standardised variables.
_USUAL_ODDS = -5.0
_FAR_ODDS = 4.0
_ODDS_VARIANCE = 4.0
_FAR = 2.5  # a parent starts to be far out here, and is so a standard deviation later
_LEAST_SCALE = 1.0  # strays spread at least as widely as the variable, so one alone cannot be fitted exactly
_OWN_COST = 2.0  # nats, for the strays' mean and scale

_SUSPECT = 4.5  # mean absolute residuals: the fit starts without the rows beyond
_ROUNDS = 5
_LONGEST_STEP = 2.0  # of Newton's, in log-odds
_NEVER = -40.0
_BELOW_EVERY_CUT = -1e3


class Strays(NamedTuple):
    odds: Array
    mean: Array
    scale: Array


class Mixture(NamedTuple):
    strays: Strays
    scales: Array  # of each family of noise about the regression
    log_likelihoods: Array  # under each
    penalty: Array


def no_strays(slots: int) -> Strays:
    return Strays(jnp.zeros(2 + slots).at[0].set(_NEVER), jnp.zeros(()), jnp.ones(()))


def lowest_strays(slots: int, share: Array) -> Strays:
    """An ordered variable's, which all fall on its lowest step."""
    odds = jnp.zeros(2 + slots).at[0].set(jax.scipy.special.logit(share))
    return Strays(odds, jnp.full((), _BELOW_EVERY_CUT, float), jnp.ones(()))


def stray_features(blocks: Blocks) -> Float[Array, "q m"]:
    values = blocks[:, 0]
    is_far = jnp.clip(jnp.abs(values).max(0) - _FAR, 0, 1)
    return jnp.concatenate([jnp.stack([jnp.ones_like(is_far), is_far]), squash(values)])


def suspects(residuals: Rows, weights: Rows) -> Rows:
    """A first guess at the strays."""
    sizes = jnp.abs(residuals)
    usual = (weights * sizes).sum() / jnp.maximum(weights.sum(), 1e-6)
    return jnp.clip(sizes / (usual + 1e-6) - _SUSPECT, 0, 1)


def fit_mixture(y: Rows, residuals: Rows, features: Array, weights: Rows, is_stray: Rows) -> Mixture:
    """Expectation maximisation about a fixed regression, with one Newton step on the odds in each round."""
    prior_odds = np.pad(np.array([_USUAL_ODDS, _FAR_ODDS], np.float32), (0, len(features) - 2))

    def improve(carry: tuple[Array, Rows], _: None) -> tuple[tuple[Array, Rows], tuple]:
        odds, is_stray = carry
        share = jax.nn.sigmoid(dot(odds, features))
        information = weighted_gram(features, weights * share * (1 - share)) + jnp.eye(len(odds)) / _ODDS_VARIANCE
        factor, log_determinant = whitener(information)
        step = solve(factor, dot(features, weights * (is_stray - share)) - (odds - prior_odds) / _ODDS_VARIANCE)
        odds += step / jnp.maximum(jnp.abs(step).max() / _LONGEST_STEP, 1)

        mean = _mean(y, weights * is_stray)
        scale = jnp.sqrt(jnp.maximum(_mean((y - mean) ** 2, weights * is_stray), _LEAST_SCALE**2))
        noise = jnp.sqrt(jnp.maximum(_mean(residuals**2, weights * (1 - is_stray)), PIVOT_FLOOR))
        as_stray = dot(odds, features) + _log_normal(y - mean, scale)
        is_stray = jax.nn.sigmoid(as_stray - _log_normal(residuals, noise))
        return (odds, is_stray), (Strays(odds, mean, scale), noise, log_determinant)

    rounds = jax.lax.scan(improve, (jnp.asarray(prior_odds), is_stray), length=_ROUNDS)[1]
    strays, noise, log_determinant = take(rounds, -1)

    # A row that normal noise allows may lie outside a light-tailed one, so each family has strays of its own.
    log_odds = dot(strays.odds, features)
    as_stray = log_odds + _log_normal(y - strays.mean, strays.scale)
    is_regular = jax.nn.sigmoid(log_densities(residuals, noise / deviations()) - as_stray)
    scales, _ = fit_noise(residuals, weights * is_regular)
    by_row = mixed(strays, log_odds, y, log_densities(residuals, scales))

    occam = log_determinant + len(features) * np.log(_ODDS_VARIANCE)  # by Laplace's approximation
    penalty = (((strays.odds - prior_odds) ** 2).sum() / _ODDS_VARIANCE + occam) / 2 + _OWN_COST
    # Results store the mean, and that of one stray is its value. So it is rounded, the finer the more there are.
    grid = jnp.exp2(-jnp.round(jnp.log2(1 + (weights * (1 - is_regular[0])).sum())))
    strays = strays._replace(mean=jnp.round(strays.mean / grid) * grid)
    return Mixture(strays, scales, (weights * by_row).sum(1), penalty)


def mixed(strays: Strays, log_odds: Rows, y: Rows, regular: Array) -> Array:
    """Each row's log-density under the mixture, from that under the regression."""
    return logaddexp(regular, log_odds + _log_normal(y - strays.mean, strays.scale)) - logaddexp(log_odds, 0 * y)


def _log_normal(values: Rows, scale: Array) -> Rows:
    return LOG_DENSITIES[0](values / scale) - jnp.log(scale)


def _mean(values: Rows, weights: Rows) -> Array:
    return (weights * values).sum() / jnp.maximum(weights.sum(), 1e-6)
