"""Sums over the subsets of a variable's candidate parents.

A *subset* is an integer whose bit i says whether it holds candidate i.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.sparse import csr_array

from tttscl_jax.runtime import logaddexp


def sum_over_subsets(log_weights: Float[Array, "*batch s"]) -> Float[Array, "*batch s"]:
    """For each subset, the log of the total weight of the subsets within it: a zeta transform, one bit at a time."""
    *batch, size = log_weights.shape

    def add_candidate(_: Array, totals: Array) -> Array:
        # Each pass sums over the top bit, and then makes it the lowest. After the last, all are back in place.
        without, within = jnp.split(totals, 2)
        return jnp.stack([without, logaddexp(without, within)], 1).reshape(totals.shape)

    # With the batch last, every operation runs along it.
    totals = jax.lax.fori_loop(0, size.bit_length() - 1, add_candidate, log_weights.reshape(-1, size).T)
    return totals.T.reshape(*batch, size)


def to_matrix(candidates: Int[np.ndarray, "d c"], values: np.ndarray, variables: int = 0) -> np.ndarray:
    """Spreads one value per candidate, `[..., d, c]`, into a square matrix with a row per cause.

    There are more `variables` than d if some are given: they can be candidates, and have none of their own.
    """
    size = variables or len(candidates)
    matrix = np.zeros((*values.shape[:-2], size, size), values.dtype)
    matrix[..., candidates, np.arange(len(candidates))[:, None]] = values
    return matrix


def to_sparse(candidates: Int[np.ndarray, "d c"], subsets: Int[np.ndarray, "m d"], variables: int) -> csr_array:
    """A row for each graph, which holds its flattened adjacency matrix."""
    d, c = candidates.shape
    is_parent = np.unpackbits(subsets.astype("<u4", order="C")[..., None].view(np.uint8), -1, c, "little")
    listed = csr_array(is_parent.reshape(len(subsets), d * c).view(bool))
    cells = (candidates * variables + np.arange(d)[:, None]).ravel()
    return csr_array((listed.data, cells[listed.indices], listed.indptr), (len(subsets), variables**2))


def per_candidate(candidates: Int[np.ndarray, "d c"], matrix: np.ndarray) -> np.ndarray:
    """The inverse of `to_matrix`."""
    return matrix[candidates, np.arange(len(candidates))[:, None]]


def bit_matrix(candidates: Int[np.ndarray, "d c"], variables: int = 0) -> np.ndarray:
    """Cause i's bit among effect j's candidates, or zero."""
    bits = 1 << np.arange(candidates.shape[1], dtype=np.int32)
    return to_matrix(candidates, np.broadcast_to(bits, candidates.shape), variables)


def from_sparse(candidates: Int[np.ndarray, "d c"], graphs: csr_array, variables: int) -> Int[np.ndarray, "m d"]:
    """The inverse of `to_sparse`."""
    listed = graphs.tocoo()
    subsets = np.zeros((graphs.shape[0], len(candidates)), np.int32)
    np.add.at(subsets, (listed.row, listed.col % variables), bit_matrix(candidates, variables).ravel()[listed.col])
    return subsets
