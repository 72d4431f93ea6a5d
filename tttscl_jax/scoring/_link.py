"""From a regression on an ordered variable's values to the probability of each of its steps.

A count's straight lines may act on its log mean, as in a Poisson regression. A share of the rows may stray to the
lowest step whatever their parents, as in a zero-inflated count (Lambert, 1992).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tttscl_jax.runtime import dot, take
from tttscl_jax.scoring._linalg import solve, whitener
from tttscl_jax.scoring._noise import FAMILIES, deviations, distribution_function
from tttscl_jax.scoring._steps import OPEN, Steps

_LEAST_PROBABILITY = 1e-6  # so that a stray row costs 14 nats, and cannot steer the fit
_NEWTON_STEPS = 5
_MIXTURE_STEPS = 8
_MOST_LOG_RATIO = 6.0  # of a count's fitted mean to its column's


class OrderedChild(NamedTuple):
    steps: Steps
    view: Array
    codes: Array  # [m]: each row's step


class Link(NamedTuple):
    """The unseen variable's mean is `shift + slope * fitted`, where `fitted` was regressed on the steps' values."""

    shift: Any
    slope: Any


class Linked(NamedTuple):
    link: Link
    scales: Array  # of each family of noise
    log_likelihoods: Array  # under each
    stray_share: Array


def on_cuts_scale(steps: Steps, view: Array, mean: Array, spread: Array, is_log: Any = None) -> tuple[Array, Array]:
    """A regression's mean and spread, on the scale of the cuts. Square roots make a count's spread steady.

    Where log m is linear in normal parents, least squares gives its slopes times the mean count (Stein, 1981).
    """
    rate = mean - steps.origin
    if is_log is not None:
        usual = jnp.maximum(-steps.origin, 1e-4)  # the standardised values have a mean of zero
        rate = jnp.where(is_log, usual * jnp.exp(jnp.minimum(mean / usual, _MOST_LOG_RATIO)), rate)
    is_rooted = steps.is_count & (view == 0)
    return jnp.where(is_rooted, jnp.sqrt(jnp.maximum(rate, 1e-4)), mean), jnp.where(is_rooted, 1, spread)


def step_probability(family: Array, lower: Array, upper: Array, stray_share: Any, is_lowest: Array) -> Array:
    """Between two cuts on the noise, at its unit scale."""
    regular = distribution_function(family, upper) - distribution_function(family, lower)
    return regular + stray_share * (is_lowest - regular) + _LEAST_PROBABILITY


def fit_link(
    child: OrderedChild, y: Array, fitted: Array, spread: Array, weights: Array, is_log: Array, *, has_strays: bool
) -> Linked:
    """By Newton's method.

    Least squares on the steps' values finds the unseen mean up to a shift and a slope (Brillinger, 1983). Those two and
    the scale are then fitted to the steps under normal noise. The other families take the same variance.
    """
    cuts = child.steps.cuts[child.view][child.codes + jnp.arange(2)[:, None]]
    y, _ = on_cuts_scale(child.steps, child.view, y, spread)
    fitted, spread = on_cuts_scale(child.steps, child.view, fitted, spread, is_log)
    deviation = jnp.sqrt((weights * ((y - fitted) / spread) ** 2).sum() / (weights.sum() + 1e-6) + 1e-4)

    # A cut on the noise is terms . (shift, slope, 1) / scale, in which the log-likelihood is concave (Pratt, 1981).
    terms = jnp.stack(jnp.broadcast_arrays(-1.0, -fitted, cuts)) / spread
    is_open = jnp.abs(cuts) >= OPEN
    signs = np.array([[-1], [1]], np.float32)
    is_lowest = child.codes == 0
    lowest_share = (weights * is_lowest).sum() / (weights.sum() + 1e-6)

    # Sums of so few terms are spelled out, since XLA's reductions over a short leading axis are slow on a CPU.
    def on_noise(theta: Array) -> Array:
        return jnp.where(is_open, signs * OPEN, theta[0] * terms[0] + theta[1] * terms[1] + theta[2] * terms[2])

    def newton(estimate: tuple[Array, Array], _: None) -> tuple[tuple, tuple]:
        theta, share = estimate
        z = on_noise(theta)
        # From the nearer tail, where float32 keeps the difference.
        side = jnp.where(z[0] + z[1] > 0, 1, -1) / np.float32(np.sqrt(2))
        regular = jnp.abs(jax.lax.erfc(side * z[1]) - jax.lax.erfc(side * z[0])) / 2
        p = regular + share * (is_lowest - regular) + _LEAST_PROBABILITY
        pull = (1 - share) * signs * jnp.exp(-(z**2) / 2) / np.float32(np.sqrt(2 * np.pi)) / p
        gradients = pull[0] * terms[:, 0] + pull[1] * terms[:, 1]
        bend = (weights * z * pull * terms).reshape(3, -1)
        information = dot(gradients * weights, gradients.T) + dot(bend, terms.reshape(3, -1).T)
        # The damping settles the slope of a variable with no parents.
        information = jnp.where(np.eye(3, dtype=bool), 1.001 * jnp.abs(information) + 1e-2, information)
        change = solve(whitener(information)[0], dot(gradients, weights))
        change *= jnp.minimum(1, 0.5 * theta[2] / (jnp.abs(change[2]) + 1e-12))  # the scale stays positive
        if has_strays:
            slopes = (is_lowest - regular) / p
            step = dot(weights, slopes) / (dot(weights, slopes**2) + 1e-6)
            share = jnp.clip(share + step, share / 4, (share + lowest_share) / 2)
        return (theta + change, share), (estimate, (weights * jnp.log(p)).sum())

    start = jnp.array([0, 1, 1]) / deviation, has_strays * lowest_share / 2
    length = _MIXTURE_STEPS if has_strays else _NEWTON_STEPS
    _, (estimates, log_likelihoods) = jax.lax.scan(newton, start, length=length)
    best = jnp.nanargmax(log_likelihoods)
    theta, share = take(estimates, best)
    lower, upper = on_noise(theta)

    def with_family(family: Array, unit: Array) -> Array:
        return dot(jnp.log(step_probability(family, lower * unit, upper * unit, share, is_lowest)), weights)

    units = jnp.asarray(deviations())
    others = jax.vmap(with_family)(jnp.arange(1, FAMILIES), units[1:])
    link = Link(theta[0] / theta[2], theta[1] / theta[2])
    return Linked(link, 1 / (theta[2] * units), jnp.append(log_likelihoods[best], others), share)
