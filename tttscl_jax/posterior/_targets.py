"""Whether an intervention cut its target off from its causes, which makes it *hard*, or left them at work."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from tttscl_jax.checks import normal_scores
from tttscl_jax.tables import Data, conditions_of

_CONVINCING = 3.0  # nats
_LIKELY = 0.7


def possibly_soft(data: Data) -> Bool[np.ndarray, " d"]:
    """The targets, unless a link into one is plainly gone where it was set."""
    conditions = conditions_of(data)
    if conditions is None or data.intervened is None:
        return np.zeros(data.own, bool)
    is_set = data.intervened[:, : data.own]
    return is_set.any(0) & ~is_set.all(0) & ~_is_cut(_cut_links(data, conditions))


def are_soft(data: Data, targets: Bool[np.ndarray, " d"], probabilities: Float[np.ndarray, "d d"]) -> bool:
    """Whether a likely cause of any of them still acts where that was set. Where the data is silent, they are hard."""
    conditions = conditions_of(data)
    if conditions is None:
        return False
    links = np.where(probabilities > _LIKELY, _cut_links(data, conditions), 0)
    return bool((targets & (links.min(0) < -_CONVINCING)).any())


def _cut_links(data: Data, conditions: np.ndarray) -> Float[np.ndarray, "d d"]:
    """In nats, how much likelier it is that column j's slope on row i is gone where j was set, than that it is kept."""
    assert data.intervened is not None
    d = data.own
    scores = normal_scores(data.x[:, :d])
    evidence = np.zeros((d, d))
    for j in np.flatnonzero(data.intervened.any(0) & ~data.intervened.all(0)).tolist():
        is_set = data.intervened[:, j]
        z = scores - pd.DataFrame(scores).groupby([conditions, is_set]).transform("mean").to_numpy()
        usual, usual_variance = _slopes(z[~is_set], j)
        slopes, variance = _slopes(z[is_set], j)
        # A kept slope may still weaken or grow by a third.
        if_kept = variance + usual_variance + (usual / 3) ** 2
        evidence[:, j] = ((slopes - usual) ** 2 / if_kept - slopes**2 / variance + np.log(if_kept / variance)) / 2
        evidence[j, j] = 0
    return evidence


def _slopes(z: Float[np.ndarray, "n d"], j: int) -> tuple[np.ndarray, np.ndarray]:
    """Of variable j on each other alone; and their variances."""
    squares = (z**2).sum(0) + 1e-9
    slopes = z[:, j] @ z / squares
    return slopes, np.maximum(squares[j] - slopes**2 * squares, 1e-6) / len(z) / squares


def _is_cut(links: Float[np.ndarray, "d d"]) -> Bool[np.ndarray, " d"]:
    return links.max(0) > _CONVINCING + np.log(len(links))
