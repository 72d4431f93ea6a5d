"""The mechanism of a categorical variable: logistic regressions, or a table of its parents' combinations."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int

from tttscl_jax.runtime import dot
from tttscl_jax.scoring._design import Parents
from tttscl_jax.scoring._linalg import solve, weighted_gram, whitener
from tttscl_jax.scoring._many_classes import log_probabilities, multinomial
from tttscl_jax.scoring._model import FEW_LEVELS, Model

_CELLS = 256  # parents with more combinations than this get no table
_SAMPLE_SIZES = np.array([1, 10], np.float32)  # of the table's BDeu prior
# Priors on the log-odds.
_INTERCEPT_VARIANCE = 4.0
_SLOPE_VARIANCE = 1.5
_CURVE_VARIANCE = 0.3
_INDICATOR_VARIANCE = 0.7
_TAIL = 2.0  # standard deviations, past which a prior falls only as a power. So a sharp threshold costs little
_SHARPER = np.array([1, 4, 16], np.float32)
_HESSIANS = 4
_STEPS_PER_HESSIAN = 4


class Classifier(NamedTuple):
    coefficients: Array  # [levels - 1, p]: the log-odds of each class against all the later ones
    table: Array  # [cells, classes]
    uses_table: Array
    multinomial: Array | None = None  # [classes, 1 + k], if any variable has many categories


def classify(
    model: Model, has_many: bool, y: Int[Array, " m"], count: Array, parents: Parents, weights: Float[Array, " m"]
) -> tuple[Float[Array, ""], Classifier]:
    """The evidence of both hypotheses together, and their fits, for a variable with `count` classes."""
    features, prior = _design(parents)
    slopes = parents.used.sum()
    splits = jnp.arange(model.levels - 1)
    coefficients = jnp.zeros((len(splits), len(features)))
    softmax = jnp.zeros((model.many_levels, 1 + len(parents.blocks))) if model.many_levels else None
    if has_many:
        logistic, softmax = multinomial(model, y, count, parents.blocks[:, 0], weights)
    else:

        def fit(k: Array) -> tuple[Array, Array]:
            split = functools.partial(_logistic, y == k, features, prior, weights * (y >= k), slopes, model.penalize)
            return jax.lax.cond(k < count - 1, split, lambda: (jnp.zeros(()), jnp.zeros(len(features))))

        each, coefficients = jax.lax.map(fit, splits)
        logistic = each.sum()

    cells = parents.counts.prod(dtype=float)
    tallies = jnp.zeros((_CELLS, model.classes)).at[_cell(parents), y].add(weights)
    pseudo = _SAMPLE_SIZES / (jnp.maximum(cells, 1) * count)
    tabled = jax.vmap(lambda a: _dirichlet(tallies, a, count, model.penalize))(pseudo)
    evidence = jnp.append(logistic, jnp.where((cells >= 1) & (cells <= _CELLS), tabled, -jnp.inf))
    table = (tallies + pseudo[tabled.argmax()]) * (jnp.arange(model.classes) < count)
    classifier = Classifier(coefficients, table / table.sum(1, keepdims=True), evidence.argmax() > 0, softmax)
    return jax.nn.logsumexp(evidence) - jnp.log(jnp.isfinite(evidence).sum()), classifier


def class_probabilities(classifier: Classifier, count: Array, parents: Parents) -> Float[Array, "m classes"]:
    stops = jax.nn.sigmoid(dot(_design(parents)[0].T, classifier.coefficients.T))
    stops = jnp.where(jnp.arange(stops.shape[1] + 1) < count - 1, jnp.pad(stops, ((0, 0), (0, 1))), 1)
    logistic = stops * jnp.pad(jnp.cumprod(1 - stops[:, :-1], 1), ((0, 0), (1, 0)), constant_values=1)
    if classifier.multinomial is not None:
        many = jnp.exp(log_probabilities(classifier.multinomial, count, parents.blocks[:, 0])).T
        few = jnp.pad(logistic, ((0, 0), (0, many.shape[1] - logistic.shape[1])))
        logistic = jnp.where(count > FEW_LEVELS, many, few)
    return jnp.where(classifier.uses_table, classifier.table[_cell(parents)], logistic)


def _design(parents: Parents) -> tuple[Float[Array, "p m"], Float[Array, " p"]]:
    """The features, and their coefficients' prior variances."""
    _, block, m = parents.blocks.shape
    is_curve = (parents.counts == 0)[:, None] & (jnp.arange(block) > 0)
    prior = jnp.append(_INTERCEPT_VARIANCE, jnp.where(is_curve, _CURVE_VARIANCE, _SLOPE_VARIANCE))
    prior = jnp.append(prior, jnp.full(len(parents.indicators), _INDICATOR_VARIANCE))
    return jnp.concatenate([jnp.ones((1, m)), parents.blocks.reshape(-1, m), parents.indicators]), prior


def _cell(parents: Parents) -> Int[Array, " m"]:
    radix = jnp.maximum(parents.counts, 1)
    places = jnp.cumprod(radix) // radix
    return ((places * (radix > 1))[:, None] * parents.codes).sum(0) % _CELLS


def _logistic(
    y: Array, features: Array, prior: Array, weights: Array, slopes: Array, penalize: bool
) -> tuple[Array, Array]:
    """The marginal likelihood by Laplace's approximation, and the coefficients."""

    def stretch(coefficients: Array) -> Array:
        """Of each prior variance, for the normal that has the same pull there."""
        return jnp.maximum(coefficients**2 / prior / _TAIL**2, 1)

    def newton(coefficients: Array, _: None) -> tuple[Array, Array]:
        p = jax.nn.sigmoid(dot(coefficients, features))
        precisions = 1 / (prior * stretch(coefficients))
        factor, log_determinant = whitener(weighted_gram(features, weights * p * (1 - p)) + jnp.diag(precisions))

        def step(_: Array, coefficients: Array) -> Array:
            errors = y - jax.nn.sigmoid(dot(coefficients, features))
            return coefficients + solve(factor, dot(features, weights * errors) - coefficients * precisions)

        # The Hessian is nearly all of the cost, so each serves for several steps.
        return jax.lax.fori_loop(0, _STEPS_PER_HESSIAN, step, coefficients), log_determinant

    coefficients, log_determinants = jax.lax.scan(newton, jnp.zeros(len(features)), length=_HESSIANS)
    margins = jnp.where(y, 1, -1) * dot(coefficients, features)
    sizes = jnp.minimum(coefficients**2 / prior, _TAIL**2) + _TAIL**2 * jnp.log(stretch(coefficients))
    penalty = ((sizes + jnp.log(prior)).sum() + log_determinants[-1]) / 2
    # Where a threshold decides the class, Newton's steps find it long before they have made it sharp.
    log_likelihoods = (weights * jax.nn.log_sigmoid(_SHARPER[:, None] * margins)).sum(1)
    evidence = log_likelihoods - penalize * (penalty + jnp.maximum(slopes, 1) * np.log(_SHARPER))
    return evidence.max(), jnp.asarray(_SHARPER)[evidence.argmax()] * coefficients


def _dirichlet(tallies: Float[Array, "c levels"], pseudo: Array, count: Array, penalize: bool) -> Array:
    totals = tallies.sum(1, keepdims=True)
    if not penalize:
        return (tallies * jnp.log((tallies + 1e-9) / (totals + 1e-9))).sum()
    return (gammaln(tallies + pseudo) - gammaln(pseudo)).sum() - (
        gammaln(totals + count * pseudo) - gammaln(count * pseudo)
    ).sum()
