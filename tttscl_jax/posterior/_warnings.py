"""What a user should be told of the search."""

import numpy as np

from tttscl_jax.checks import listed
from tttscl_jax.posterior._inference import Inference
from tttscl_jax.posterior._posterior import Posterior
from tttscl_jax.runtime import Job
from tttscl_jax.tables import same_step_share

_MOST_WITHIN_A_STEP = 0.6  # of the links


def warn_of_findings(job: Job, lead: Inference, posterior: Posterior) -> None:
    names = lead.view.data.names

    def named(is_member: np.ndarray) -> list[str]:
        return [repr(names[j]) for j in np.flatnonzero(is_member)]

    if not lead.fit["passed"]:
        job.warn(lead.fit["message"])
    if lead.view.parts.dag is not None:  # nothing was searched
        return
    samples, prior = lead.search.samples, lead.search.prior
    if not samples.diagnostics["chains_agree"]:
        job.warn(
            "The chains disagree (R-hat {r_hat:.2f}; an edge's frequency differs by up to {edge_disagreement:.2f}), "
            "so the probabilities may change from run to run. Raise sweeps or chains.".format(**samples.diagnostics)
        )
    rooms = np.minimum(np.inf if samples.may_cause is None else samples.may_cause.sum(0), prior.max_parents)
    is_full = (samples.best.sum(0) >= rooms) & (prior.constraints.allowed.sum(0) > rooms)
    if full := named(is_full):
        room = int(samples.best.sum(0)[is_full].min())
        limit = "--candidates" if room < prior.max_parents else "--max_parents, and by one per 4 rows"
        job.warn(
            f"The best graph gives {listed(full)} {room} parent(s), which is the cap set by {limit}. "
            "Further causes may be missed, reversed or taken for hidden ones."
        )
    if same_step_share(lead.view.data, lead.search.by_temperature[0]) > _MOST_WITHIN_A_STEP:
        job.warn(
            "Most links act within one step, so the system is probably faster than the steps. Directions and lags "
            "are then hard to tell. Record it more often if you can."
        )
    if soft := named(lead.view.soft):
        job.warn(
            f"Some targets still follow their causes where they were set. So the interventions on {listed(soft)} were "
            "read as soft: as shifts, which leave the causes at work."
        )
    causes = [f"one factor behind {listed(named(reach))}" for reach in posterior.likely_factors()]
    causes += [f"one behind {' and '.join(named(reach))}" for reach in posterior.likely_groups()]
    if causes:
        job.warn(
            f"There are probably hidden common causes: {'; '.join(causes)}. The edges allow for them. "
            "If you can measure one, add it as a column, and name it in --context if it is a batch or a site."
        )
