"""Further draws, for an opinion that the posterior's own cannot express."""

import numpy as np

from tttscl_jax.posterior._corrections import obeying
from tttscl_jax.posterior._doubt import temperature_weights
from tttscl_jax.posterior._inference import Inference, factor_columns_as_factors
from tttscl_jax.posterior._posterior import Posterior
from tttscl_jax.runtime import Job
from tttscl_jax.search import Budget, sketch_samples
from tttscl_jax.settings import Settings

_SHARE = 0.2  # of the weight, at full doubt. Reweighting then gives them what it must
_HOTTER = 20  # at full doubt, so that the hottest follow the prior alone
_LEAST = 0.01  # chance of an edge, so that even a faint one is in some draws
_LIKELY = 0.1


def with_draws_near(
    job: Job, key: np.ndarray, posterior: Posterior, edges: np.ndarray, lead: Inference, settings: Settings
) -> Posterior:
    """Adds draws from the Gaussian score's tempered posterior, under a prior that has these probabilities.

    That score has little to say of directions, and can take other candidates than the search did. Where the model is
    not in doubt, nearly all of them are cold, and so have only the independences that the data has.
    """
    found, data = lead.search, lead.view.data
    p = found.by_temperature.mean(0)  # for the columns of factors
    p[: len(edges), : len(edges)] = edges
    log_odds = np.log((p + _LEAST) / (np.maximum(1 - p - p.T, 0) + _LEAST)) + found.prior.cold_penalty
    prior = found.prior._replace(log_odds=log_odds.astype(np.float32))
    doubt = lead.doubts["overall"]
    temperature = settings.temperature * (1 + _HOTTER * doubt)
    budget = Budget(settings.chains, settings.sweeps, 0, temperature, settings.candidates)
    may_cause = np.asarray(found.samples.may_cause)
    # After the likely causes come those that no draw has yet.
    priority = np.where(p > _LIKELY, 2, ~may_cause) + p
    counts = may_cause.sum(0)[: data.own]
    by_temperature = sketch_samples(job, key, found.scorer, prior, priority, counts, lead.limits.decode(edges), budget)

    parts = [Posterior.of(graphs, data.own) for graphs in by_temperature]
    further = factor_columns_as_factors(Posterior.mixture(temperature_weights(doubt, len(parts)), parts), data)
    return obeying(Posterior.mixture([1 - _SHARE * doubt, _SHARE * doubt], [posterior, further]), lead.limits.paths)
