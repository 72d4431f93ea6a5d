"""How often each edge is found again on resamples of the rows."""

import numpy as np

from tttscl_jax.posterior._corrections import obeying
from tttscl_jax.posterior._inference import combined, infer
from tttscl_jax.posterior._views import View
from tttscl_jax.runtime import Job, host_rng, in_lockstep, subkey
from tttscl_jax.settings import Settings
from tttscl_jax.tables import at_any_lag

_AT_ONCE = 16  # resamples in a batch


def stability_of(job: Job, key: np.ndarray, views: list[View], settings: Settings) -> np.ndarray:
    """The share whose DAG has each edge, at any lag. A row drawn twice counts once, or a curve would fit the pair."""
    view = max(views, key=lambda view: view.share)
    n, d = len(view.data.x), view.data.own

    def edges_of(resample: int) -> np.ndarray:
        own_key = subkey(key, str(resample))
        rows = np.unique(host_rng(own_key).integers(n, size=n))
        inferences = infer(job.quiet(), own_key, [view._replace(data=view.data.rows(rows))], settings)
        limits = inferences[0].limits
        dag = limits.decode(obeying(combined(inferences), limits.paths).edge_probabilities())
        return at_any_lag(view.data, dag) > 0

    def advance(state: dict, start: int, stop: int) -> dict:
        for first in range(start, stop, _AT_ONCE):
            state["edges"] += np.sum(in_lockstep(job.mesh, edges_of, range(first, min(first + _AT_ONCE, stop))), 0)
        return state

    with job.stage("bootstrap"):
        counts = job.loop("bootstrap", advance, {"edges": np.zeros((d, d), int)}, settings.bootstrap, stride=_AT_ONCE)
    return counts["edges"] / settings.bootstrap
