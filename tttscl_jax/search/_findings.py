"""What a search hands to a learner, whichever kernel made it."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

_MAX_R_HAT = 1.2
_MAX_DISAGREEMENT = 0.25


class Findings(NamedTuple):
    graphs: np.ndarray  # [k, d, d]: distinct DAGs, the best first
    weights: np.ndarray  # [k], summing to one
    ensemble: np.ndarray  # [d, d]: edge probabilities
    diagnostics: dict[str, Any]
    rungs: np.ndarray  # [temperatures, d, d]: the frequencies behind the ensemble


def distinct(graphs: Bool[np.ndarray, "m d d"], limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `limit` distinct graphs, each weighted by how often it occurs."""
    packed = np.packbits(graphs.reshape(len(graphs), -1), axis=1)
    # As one opaque value, a graph sorts far faster than as a row of bytes.
    _, first, counts = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_counts=True)
    kept = np.argsort(first)[:limit]
    return graphs[first[kept]], counts[kept] / counts[kept].sum()


def diagnose(
    acceptance: dict[str, Any], scores: Float[np.ndarray, "chains draws"], halves: list[np.ndarray]
) -> dict[str, Any]:
    """`halves` holds the edge probabilities that each half of the chains gives alone."""
    # Chains that rest on one score agree, though NumPyro would divide zero by zero. A jitter of a
    # hundredth of a nat settles that, and keeps rounding from counting as disagreement.
    scores = scores.astype(float) + np.random.default_rng(0).normal(0, 0.01, scores.shape)
    r_hat, disagreement = float(split_gelman_rubin(scores)), float(np.abs(halves[0] - halves[-1]).max())
    return {
        "acceptance": {name: np.asarray(rates, float).mean(0).round(4).tolist() for name, rates in acceptance.items()},
        "r_hat": r_hat,
        "effective_sample_size": float(np.clip(effective_sample_size(scores), 1, scores.size)),
        "edge_disagreement": disagreement,
        "chains_agree": r_hat < _MAX_R_HAT and disagreement < _MAX_DISAGREEMENT,
    }
