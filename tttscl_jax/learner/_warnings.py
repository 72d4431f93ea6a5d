"""What the network sees that no DAG with hidden causes describes."""

import numpy as np

from tttscl_jax.checks import listed
from tttscl_jax.learner._adaptation import Readings
from tttscl_jax.models import FEEDBACK, SELECTION
from tttscl_jax.runtime import Job


def warn_of_readings(job: Job, names: list[str], readings: Readings) -> None:
    def likely(channel: int) -> str:
        return listed([repr(names[j]) for j in np.flatnonzero(np.diagonal(readings.real[..., channel]) > 0)])

    if looped := likely(FEEDBACK):
        job.warn(
            f"There may be feedback: {looped} and a neighbour seem to act on each other. A DAG cannot show that, so "
            "the edges and effects there may be wrong. If the rows are steps in time, use --lags."
        )
    if selected := likely(SELECTION):
        job.warn(
            f"The rows may have been selected by their values of {selected}. Selection links columns that do not act "
            "on each other, so use the rows that were left out too, if you have them."
        )
