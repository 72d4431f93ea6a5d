"""What the rows leave unknown of a family's mechanism, and draws from it.

Each view and form of regression is as likely as its evidence says. Within one, the coefficients are normal about
their fit: exactly for a regression, and by Laplace's approximation for a classifier. A table's shares are Dirichlet.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import softmax

from tttscl_jax.runtime import take
from tttscl_jax.scoring._classes import ClassifierErrors, classifier_errors
from tttscl_jax.scoring._mechanism import Continuous, Mechanism, family_of, fit_of, regressions_of, view_offset
from tttscl_jax.scoring._stats import Stats

_UNLIKELY = -1e30


class Uncertain(NamedTuple):
    """One family in one view."""

    mechanism: Mechanism  # at its likeliest
    evidence: Any  # [forms]
    forms: Continuous  # with an entry for each
    errors: Any  # [forms, p, p]: W such that W' W is the coefficients' covariance
    stray_errors: Any  # the same for the strays' odds
    classifier_errors: ClassifierErrors | None


def uncertain_fit(stats: Stats, kind: Array, listed: tuple) -> Uncertain:
    view, child, mask, _ = listed
    family = family_of(stats, view, child, mask, kind, child)
    grid, bounds = regressions_of(stats, family)
    noises = grid.evidence.argmax(1)
    forms = jnp.arange(len(noises))
    bounds = jnp.tile(bounds, (len(forms), 1))
    each = Continuous(grid.regressions, noises, grid.scales[forms, noises], bounds, grid.links, grid.strays)
    evidence = jax.nn.logsumexp(grid.evidence, 1) + view_offset(stats, view, child)

    classifier = errors = None
    if stats.model.levels:
        score, _, classifier = fit_of(stats, family)
        assert classifier is not None
        count = stats.encoder.categories.levels[child]
        errors = classifier_errors(classifier, stats.codes[child], count, family.parents, family.weights)
        evidence = jnp.where(count > 0, score[0] + view_offset(stats, view, child), evidence)
    mechanism = Mechanism(family.slots, family.parents.used, view, take(each, evidence.argmax()), classifier)
    return Uncertain(mechanism, evidence, each, grid.errors, grid.stray_errors, errors)


def draw_mechanisms(rng: np.random.Generator, fits: Uncertain, views: np.ndarray, inflation: float) -> Mechanism:
    """On the host, from a family's fit in each view.

    Args:
      rng: the source of the draws.
      fits: with a leading axis for the views.
      views: for each draw, the view that it must take, or -1 for any.
      inflation: how far dependent rows overstate the evidence.
    """
    is_open = (views[:, None] < 0) | (views[:, None] == np.arange(len(fits.evidence)))
    evidence = np.where(is_open[..., None], np.nan_to_num(fits.evidence, nan=_UNLIKELY).astype(float), -np.inf)
    shares = softmax(evidence.reshape(len(views), -1) / inflation, 1)
    chosen = (shares.cumsum(1)[:, :-1] < rng.random((len(views), 1))).sum(1)
    view, form = np.divmod(chosen, fits.evidence.shape[1])

    def jittered(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
        normal = np.sqrt(inflation) * rng.standard_normal(means.shape)
        return means + (normal.astype(np.float32)[..., None, :] @ errors)[..., 0, :]

    own = take(fits.forms, (view, form))
    coefficients = jittered(own.regression.coefficients, fits.errors[view, form])
    own = own._replace(regression=own.regression._replace(coefficients=coefficients))
    if own.strays is not None:
        own = own._replace(strays=own.strays._replace(odds=jittered(own.strays.odds, fits.stray_errors[view, form])))
    mechanisms = take(fits.mechanism, view)._replace(continuous=own)
    if fits.classifier_errors is None:
        return mechanisms

    classifier, errors = mechanisms.classifier, take(fits.classifier_errors, view)
    classifier = classifier._replace(coefficients=jittered(classifier.coefficients, errors.logistic))
    if classifier.multinomial is not None:
        classifier = classifier._replace(multinomial=jittered(classifier.multinomial, errors.multinomial))
    if classifier.uses_table.any():
        tallies = rng.gamma(classifier.table * (errors.rows[..., None] / inflation + 1)) + 1e-30 * classifier.table
        classifier = classifier._replace(table=(tallies / tallies.sum(-1, keepdims=True)).astype(np.float32))
    return mechanisms._replace(classifier=classifier)
