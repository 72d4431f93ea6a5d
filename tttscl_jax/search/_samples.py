"""What a search is given to spend, and what it hands on, whichever kernel it uses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.sparse import csr_array

from tttscl_jax.graphs import as_matrices, fingerprints, mean_matrix

_MAX_R_HAT = 1.2
_MAX_DISAGREEMENT = 0.25
_FEWEST_DRAWS = 4  # that R-hat can split


class Budget(NamedTuple):
    chains: int
    sweeps: int
    kept_graphs: int
    temperature: float = 1.0
    candidates: int = 10  # under the order kernel

    @property
    def order_sweeps(self) -> int:
        """Of every run of order chains, so that they all share one program."""
        return -(-self.sweeps // 6)

    @property
    def graph_sweeps(self) -> int:
        return -(-2 * self.sweeps // 5)


class Corpus(NamedTuple):
    """The graphs to synthesise data from. They are chosen for variety, and their shares are no probabilities."""

    graphs: csr_array  # a row for each distinct DAG, the best first
    weights: np.ndarray  # summing to one

    def dense(self, count: int) -> Bool[np.ndarray, "k d d"]:
        return as_matrices(self.graphs[:count])


class Samples(NamedTuple):
    """Graphs are the rows of sparse matrices."""

    by_temperature: list[csr_array]  # DAGs from each tempered posterior, the coldest first
    best: np.ndarray  # [d, d]: the DAG with the highest score
    corpus: Corpus
    diagnostics: dict[str, Any]
    # These two are None under the edge kernel.
    may_cause: np.ndarray | None = None  # [d, d]: the edges that were candidates
    redraw: Callable | None = None  # as `redraw_free_parents`, from its `job` on


def distinct(graphs: csr_array, limit: int) -> Corpus:
    """The first `limit` distinct graphs, each weighted by how often it occurs."""
    _, first, counts = np.unique(fingerprints(graphs), return_index=True, return_counts=True)
    kept = np.argsort(first)[:limit]
    return Corpus(graphs[first[kept]], counts[kept] / counts[kept].sum())


def diagnose(acceptance: dict[str, Any], scores: Float[np.ndarray, "chains draws"], edges: csr_array) -> dict[str, Any]:
    """`edges` holds the draws, one chain after another."""
    scores = scores.repeat(-(-_FEWEST_DRAWS // scores.shape[1]), 1)
    # Chains that rest on one score agree, though NumPyro would divide zero by zero. A jitter of a
    # hundredth of a nat settles that, and keeps rounding from counting as disagreement.
    scores = scores.astype(float) + np.random.default_rng(0).normal(0, 0.01, scores.shape)
    r_hat = float(split_gelman_rubin(scores))
    half = -(-edges.shape[0] // 2)
    disagreement = float(np.abs(mean_matrix(edges[:half]) - mean_matrix(edges[-half:])).max())
    return {
        "acceptance": {name: np.asarray(rates, float).mean(0).round(4).tolist() for name, rates in acceptance.items()},
        "r_hat": r_hat,
        "effective_sample_size": float(np.clip(effective_sample_size(scores), 1, scores.size)),
        "edge_disagreement": disagreement,
        "chains_agree": r_hat < _MAX_R_HAT and disagreement < _MAX_DISAGREEMENT,
    }
