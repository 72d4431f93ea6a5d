"""Many graphs as the rows of one sparse matrix. Each row holds a flattened adjacency matrix."""

import math

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import csr_array


def as_rows(graphs: Bool[np.ndarray, "m d d"]) -> csr_array:
    return csr_array(graphs.reshape(len(graphs), -1))


def as_matrices(rows: csr_array) -> Bool[np.ndarray, "m d d"]:
    d = math.isqrt(rows.shape[1])
    return rows.toarray().reshape(-1, d, d)


def mean_matrix(rows: csr_array, weights: np.ndarray | None = None) -> Float[np.ndarray, "d d"]:
    """The weights sum to one. An edge that every graph has gets exactly one."""
    weights = np.full(rows.shape[0], 1 / rows.shape[0]) if weights is None else weights
    d = math.isqrt(rows.shape[1])
    return (rows.T @ weights).round(10).reshape(d, d)


def relabelled(rows: csr_array, labels: np.ndarray) -> csr_array:
    """Node i becomes `labels[i]`, or is left out if that is negative. Nodes with one label are joined."""
    d = int(labels.max()) + 1
    listed = rows.tocoo()
    causes, effects = (labels[ends] for ends in np.divmod(listed.col, len(labels)))
    is_kept = (causes >= 0) & (effects >= 0)
    cells = listed.row[is_kept], (causes * d + effects)[is_kept]
    return csr_array((listed.data[is_kept], cells), (rows.shape[0], d * d))


def fingerprints(rows: csr_array) -> np.ndarray:
    """A number for each row, which differs between different ones but for a chance of 1 in 2**64."""
    mixed = (rows.indices.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    totals = np.append(np.uint64(0), np.cumsum(mixed ^ mixed >> np.uint64(29)))
    return np.diff(totals[rows.indptr])
