"""Every step that changes a posterior once it is drawn. Each reweights the draws, and none edits one."""

import numpy as np
import scipy.optimize
from jaxtyping import Float
from scipy.sparse import csr_array
from scipy.special import softmax

from tttscl_jax.graphs import FACTORS, ForbiddenPaths
from tttscl_jax.posterior._posterior import Posterior

_SLACK = 0.02  # a mean may miss its target by this many of its variances, for each nat of tilt that it would take
_HIDDEN_SLACK = 1.0  # few draws have hidden causes, and meeting those targets must not cost the edges theirs
_MOST_RAISED = 4.0  # times their probability, or the few draws that have them would take all the weight
_LEAST_VARIANCE = 0.003
_ITERATIONS = 60


def obeying(posterior: Posterior, paths: ForbiddenPaths) -> Posterior:
    """Knowledge: the posterior given that no forbidden path exists."""
    return (
        posterior.reweighted(posterior.weights * ~paths.broken_by_rows(posterior.edges)) if paths.pairs else posterior
    )


def tilted_to(
    posterior: Posterior, edges: Float[np.ndarray, "v v"], hidden: Float[np.ndarray, "d d"] | None = None
) -> Posterior:
    """The learner's opinion: the nearest posterior, by relative entropy, that has about these probabilities.

    Each draw's weight is multiplied by exp(tilts . its features), with the tilts that minimise

        log E exp(tilts . features) - tilts . targets + slack / 2 * sum(variances * tilts ** 2)

    (Csiszar, 1975; Dudik, Phillips and Schapire, 2007). Where no mixture of the draws has the probabilities, the draws
    win: an opinion about single pairs cannot make a graph that the data rules out.
    """
    features = posterior.features()
    means = features.T @ posterior.weights
    targets = np.append(edges.ravel(), _hidden_targets(posterior, means[edges.size :], hidden)).clip(0, 1)
    counts = np.bincount(features.indices, minlength=len(means))
    (varying,) = np.nonzero((counts > 0) & (counts < len(posterior.weights)))
    if not varying.size:
        return posterior
    means, targets = means[varying], targets[varying]
    variances = (means * (1 - means) + targets * (1 - targets)) / 2 + _LEAST_VARIANCE
    # A feature that most draws have is turned into its absence, which leaves a wide table's matrix nearly empty.
    is_usual = 2 * counts[varying] > len(posterior.weights)
    unusual = features[:, varying] != csr_array(is_usual[None])[np.zeros(len(posterior.weights), int)]
    targets = np.where(is_usual, 1 - targets, targets)
    # In these units, the objective is about as curved in every direction.
    scales = 1 / np.sqrt(variances)
    scaled = csr_array(unusual.multiply(scales))
    slack = np.where(varying < edges.size, _SLACK, _HIDDEN_SLACK)
    log_weights = np.log(posterior.weights)

    def objective(tilts: np.ndarray) -> tuple[float, np.ndarray]:
        logits = log_weights + scaled @ tilts
        weights = np.exp(logits - logits.max())
        value = logits.max() + np.log(weights.sum()) - tilts @ (scales * targets) + slack @ tilts**2 / 2
        return value, scaled.T @ weights / weights.sum() - scales * targets + slack * tilts

    options = {"maxiter": _ITERATIONS, "gtol": 1e-3}
    found = scipy.optimize.minimize(objective, np.zeros(len(varying)), jac=True, method="L-BFGS-B", options=options)
    return posterior.reweighted(softmax(log_weights + scaled @ found.x))


def _hidden_targets(posterior: Posterior, means: np.ndarray, hidden: np.ndarray | None) -> np.ndarray:
    """For each pair's own cause, and for each factor. Either sort keeps its share of a pair's probability."""
    if hidden is None:
        return means
    ratios = np.minimum(hidden / np.maximum(posterior.hidden_probabilities(), 1e-12), _MOST_RAISED)
    claims = posterior.factor_probabilities() ** 2
    of_factors = (claims * ratios).sum() / max(claims.sum(), 1e-24)
    return means * np.append(ratios.ravel(), np.full(FACTORS, of_factors))
