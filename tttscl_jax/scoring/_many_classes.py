"""A variable with many categories, such as a region. Contrasts for them all would widen every variable's block.

As a parent, it adds an indicator per category to the child's regression, whose prior draws their effects together.
As a child, it is a multinomial logistic regression on straight lines.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tttscl_jax.runtime import dot
from tttscl_jax.scoring._linalg import solve, weighted_gram, whitener
from tttscl_jax.scoring._model import FEW_LEVELS, Model

_INTERCEPT_VARIANCE = 4.0
_SLOPE_VARIANCE = 1.5
_NEWTON_STEPS = 20
_DAMPING = 0.7  # each class steps as if the others stood still, and together they would overshoot


def indicators(model: Model, codes: Int[Array, "k m"], counts: Int[Array, " k"]) -> Float[Array, "e m"]:
    """Of the first `model.many_slots` parents that have many categories. Any further ones explain nothing."""
    has_many = counts > FEW_LEVELS
    is_chosen = has_many & (jnp.cumsum(has_many) == jnp.arange(1, model.many_slots + 1)[:, None])
    chosen = jnp.where(is_chosen[..., None], codes, -1).max(1)
    return jax.nn.one_hot(chosen, model.many_levels, axis=1).reshape(-1, codes.shape[1])


def multinomial(
    model: Model, y: Int[Array, " m"], count: Array, lines: Float[Array, "k m"], weights: Float[Array, " m"]
) -> tuple[Float[Array, ""], Float[Array, "levels p"]]:
    """The marginal likelihood by Laplace's approximation, with a block of the Hessian per class; and the fit."""
    features = _with_intercept(lines)
    prior = _prior(lines)
    is_class = jax.nn.one_hot(y, model.many_levels, axis=0)

    def step_one(coefficients: Array, p: Array, is_class: Array) -> tuple[Array, Array]:
        factor, log_determinant = whitener(weighted_gram(features, weights * p * (1 - p)) + jnp.diag(1 / prior))
        change = solve(factor, dot(features, weights * (is_class - p)) - coefficients / prior)
        return coefficients + _DAMPING * change / jnp.maximum(jnp.abs(change).max(), 1), log_determinant

    def newton(coefficients: Array, _: None) -> tuple[Array, Array]:
        return jax.vmap(step_one)(coefficients, jnp.exp(log_probabilities(coefficients, count, lines)), is_class)

    start = jnp.zeros((model.many_levels, len(features)))
    coefficients, log_determinants = jax.lax.scan(newton, start, length=_NEWTON_STEPS)
    log_likelihood = (weights * jnp.where(is_class > 0, log_probabilities(coefficients, count, lines), 0)).sum()
    penalty = ((coefficients**2 / prior + jnp.log(prior)).sum() + log_determinants[-1].sum()) / 2
    return log_likelihood - model.penalize * penalty, coefficients


def log_probabilities(coefficients: Array, count: Array, lines: Float[Array, "k m"]) -> Float[Array, "levels m"]:
    is_real = jnp.arange(len(coefficients))[:, None] < count
    logits = jnp.where(is_real, dot(coefficients, _with_intercept(lines)), -1e4)
    # Without the barrier, a GPU's compiler spends long on ways to tile this softmax with all that follows.
    return logits - jax.lax.optimization_barrier(jax.nn.logsumexp(logits, 0))


def _prior(lines: Array) -> Array:
    return jnp.append(_INTERCEPT_VARIANCE, jnp.full(len(lines), _SLOPE_VARIANCE))


def _with_intercept(lines: Array) -> Array:
    return jnp.concatenate([jnp.ones_like(lines[:1]), lines])
