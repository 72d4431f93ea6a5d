"""Directed paths, on the host."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Bool, Int
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from tttscl_jax.graphs._sparse import as_matrices

_CELLS_AT_ONCE = 1 << 25


def reached(graphs: Bool[np.ndarray, "*batch d d"], start: ArrayLike) -> Bool[np.ndarray, "*batch d"]:
    """A node, or those of a mask, and their descendants. In the transposed graphs, they are the ancestors."""
    seen = np.zeros(graphs.shape[:-1], bool)
    seen |= start if np.ndim(start) else np.arange(graphs.shape[-1]) == start
    front = seen
    while front.any():
        rows = np.flatnonzero(front.reshape(-1, graphs.shape[-1]).any(0))
        front = (graphs[..., rows, :] & front[..., rows, None]).any(-2) & ~seen
        seen = seen | front
    return seen


def ancestry(graph: Bool[np.ndarray, "d d"]) -> Bool[np.ndarray, "d d"]:
    """`[i, j]` says whether a path runs from i to another node, j."""
    steps = shortest_path(csr_array(graph), unweighted=True)
    return np.isfinite(steps) & (steps > 0)


def by_variable(graphs: Bool[np.ndarray, "*batch v v"], variables: Int[np.ndarray, " w"]) -> np.ndarray:
    """A series' graphs, with the nodes of each variable joined into one. The result may have cycles.

    `variables` says whose each of the first w nodes is. The present comes first, and only it has causes.
    """
    d = int(variables.max()) + 1
    joined = graphs[..., :d, :d].copy()
    for node in range(d, len(variables)):
        joined[..., variables[node], :] |= graphs[..., node, :d]
    return joined


class ForbiddenPaths(NamedTuple):
    """Pairs of variables, of which the first may not act on the second by any route, at any lag."""

    pairs: tuple[tuple[int, int], ...]
    variables: np.ndarray  # as `by_variable` takes them

    def broken_by(self, graphs: Bool[np.ndarray, "*batch v v"]) -> np.ndarray:
        is_broken = np.zeros(graphs.shape[:-2], bool)
        if self.pairs:
            joined = by_variable(graphs, self.variables)
            for cause, effect in self.pairs:
                is_broken |= reached(joined, cause)[..., effect]
        return is_broken

    def broken_by_rows(self, graphs: csr_array) -> np.ndarray:
        """For sparse rows."""
        step = max(_CELLS_AT_ONCE // graphs.shape[1], 1)
        return np.concatenate(
            [self.broken_by(as_matrices(graphs[k : k + step])) for k in range(0, graphs.shape[0], step)]
        )

    def cut(self, graph: Bool[np.ndarray, "v v"], strengths: np.ndarray) -> Bool[np.ndarray, "v v"]:
        """Keeps the edges, strongest first, that complete no forbidden path."""
        if not self.broken_by(graph):
            return graph
        kept = np.zeros_like(graph)
        for i, j in np.argwhere(graph)[np.argsort(-strengths[graph], kind="stable")]:
            kept[i, j] = True
            kept[i, j] = not self.broken_by(kept)
        return kept
