"""Each variable's distribution in the real table and in a synthetic one."""

from typing import Any

import numpy as np

_BINS = 20
_HIDDEN_ROWS = 4  # at each end, whose values the axis must not give away
_FINEST_GRID = 1000  # points. Among more, one more or less in a bin does not show


def marginals(
    real: np.ndarray, synthetic: np.ndarray, units: np.ndarray, labels: list[list[Any] | None]
) -> list[dict[str, Any]]:
    return [_marginal(*parts) for parts in zip(real.T, synthetic.T, units.T, labels, strict=True)]


def _marginal(real: np.ndarray, synthetic: np.ndarray, units: np.ndarray, labels: list[Any] | None) -> dict[str, Any]:
    """The end bins take in the tails, so that an outlier does not squash the picture."""
    real = real[~np.isnan(real)].astype(float)
    tail = min(max(0.005, _HIDDEN_ROWS / len(real)), 0.1)
    low, high = np.quantile(real, [tail, 1 - tail], method="nearest")
    if low == high:
        low, high = real.min(), real.max()
    edges = np.arange(len(labels) + 1) - 0.5 if labels else _edges(real, low, high)

    def shares(values: np.ndarray) -> list[float]:
        counts, _ = np.histogram(np.clip(values.astype(float), edges[0], edges[-1]), edges)
        return (counts / len(values)).round(4).tolist()

    # To two digits of the range, which is no row's own value.
    digits = 1 - int(np.floor(np.log10(units[1] * (high - low) or 1)))
    ends = (f"{round(units[0] + units[1] * end, digits) + 0:.10g}" for end in (low, high))
    return {"real": shares(real), "synthetic": shares(synthetic), "ticks": list(map(str, labels or ends))}


def _edges(real: np.ndarray, low: float, high: float) -> np.ndarray:
    """Where the values lie on a grid, as whole numbers do, every bin holds as many of its points."""
    spacings = np.diff(np.unique(real[(real >= low) & (real <= high)]))
    multiples = spacings / spacings.min(initial=np.inf)
    if not len(spacings) or multiples.sum() > _FINEST_GRID or np.abs(multiples - multiples.round()).max() > 0.05:
        return np.linspace(low, high, _BINS + 1)
    points = multiples.round().sum() + 1
    each = np.ceil(points / _BINS)
    return low + (high - low) / (points - 1) * (each * np.arange(np.ceil(points / each) + 1) - 0.5)
