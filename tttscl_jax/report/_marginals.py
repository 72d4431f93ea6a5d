"""Each variable's distribution in the real table and in a synthetic one."""

from typing import Any

import numpy as np

_BINS = 20


def marginals(
    real: np.ndarray, synthetic: np.ndarray, units: np.ndarray, labels: list[list[Any] | None]
) -> list[dict[str, Any]]:
    return [_marginal(*parts) for parts in zip(real.T, synthetic.T, units.T, labels, strict=True)]


def _marginal(real: np.ndarray, synthetic: np.ndarray, units: np.ndarray, labels: list[Any] | None) -> dict[str, Any]:
    """The end bins take in the tails, so that an outlier does not squash the picture."""
    real = real[~np.isnan(real)].astype(float)
    low, high = (-0.5, len(labels) - 0.5) if labels else np.quantile(real, [0.005, 0.995])
    if low == high:
        low, high = real.min(), real.max()

    def shares(values: np.ndarray) -> list[float]:
        counts, _ = np.histogram(np.clip(values.astype(float), low, high), len(labels or ()) or _BINS, (low, high))
        return (counts / len(values)).round(4).tolist()

    ticks = map(str, labels) if labels else (f"{units[0] + units[1] * end:.4g}" for end in (low, high))
    return {"real": shares(real), "synthetic": shares(synthetic), "ticks": list(ticks)}
