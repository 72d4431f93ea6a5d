"""All that the stacker's inputs are made from, as plain arrays."""

from typing import NamedTuple

import numpy as np

from tttscl_jax.checks import Misfit
from tttscl_jax.learner._adaptation import Readings
from tttscl_jax.posterior import Inference, combined
from tttscl_jax.search import TEMPERATURES, GraphPrior
from tttscl_jax.tables import Data


class Evidence(NamedTuple):
    """The matrices are over the v columns of the table's own view. Those with a leading axis are by temperature."""

    data: Data  # of the view with the largest share, which is the lead
    rows: int  # that were searched
    prior: GraphPrior
    posterior: np.ndarray  # if the model holds
    hidden: np.ndarray  # [d, d], likewise
    factor: np.ndarray  # [d, d]: the part of that which is a factor's
    tempered: np.ndarray  # a mean over the views
    lead: np.ndarray  # the lead's own
    may_cause: np.ndarray
    correlation: np.ndarray
    misfit: Misfit
    inflation: float
    disagreement: float  # between the chains
    # These two come later, and only with the network.
    linear: np.ndarray | None = None
    readings: Readings | None = None


def evidence_of(inferences: list[Inference]) -> Evidence:
    lead, posterior = inferences[0], combined(inferences)
    found, constraints = lead.search, lead.limits.constraints
    v = len(constraints.allowed)

    def by_temperature(inference: Inference) -> np.ndarray:
        """The edge kernel's one temperature stands for them all."""
        return np.broadcast_to(inference.search.by_temperature[:, :v, :v], (len(TEMPERATURES), v, v))

    return Evidence(
        data=lead.view.data,
        rows=found.problem.rows,
        prior=found.prior._replace(constraints=constraints, log_odds=found.prior.log_odds[:v, :v]),
        posterior=posterior.edge_probabilities(),
        hidden=posterior.hidden_probabilities(),
        factor=posterior.factor_probabilities(),
        tempered=np.array([by_temperature(each) for each in inferences], np.float32).mean(0),
        lead=by_temperature(lead),
        may_cause=constraints.allowed if found.samples.may_cause is None else found.samples.may_cause[:v, :v],
        correlation=found.scorer.sketch.correlation()[0][:v, :v],
        misfit=lead.misfit,
        inflation=max(each.view.inflation for each in inferences),
        disagreement=found.samples.diagnostics["edge_disagreement"],
    )
