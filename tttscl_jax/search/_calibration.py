"""Turns a tempered frequency, which only ranks edges, into a probability.

Each pair of variables is unjoined, or joined one way or the other. This is temperature scaling of those
three outcomes, so a pair whose direction is a toss-up stays one.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Calibration(NamedTuple):
    sharpness: float
    bias: float
    density_weight: float  # in a dense graph, a doubtful edge is more often real


# Fitted to our own simulations. `python -m benchmarks.calibration` refits them on fresh ones.
FITTED = Calibration(2.76, 1.98, 0.83)
_LEAST_DENSITY = 0.1  # of the connected graphs that it was fitted to; the trend is not followed past them


def calibrate(rungs: Float[np.ndarray, "r d d"], calibration: Calibration = FITTED) -> Float[np.ndarray, "d d"]:
    """From each rung's edge probabilities, the coldest first."""
    mean, d = rungs.mean(0, dtype=float), rungs.shape[-1]
    density = max((rungs[0].sum() + 0.5) / (d * (d - 1) / 2 + 1), _LEAST_DENSITY)
    unjoined = np.clip(1 - mean - mean.T, 0, 1) + 0.01
    odds = (mean / unjoined) ** calibration.sharpness * np.exp(calibration.bias) * density**calibration.density_weight
    return odds / (1 + odds + odds.T)
