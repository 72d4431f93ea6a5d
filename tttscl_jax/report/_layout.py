"""Where to draw each variable."""

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import shortest_path


def layout(dag: np.ndarray) -> np.ndarray:
    """Positions in the unit square, by Kamada and Kawai's method, with causes towards the left."""
    hops = shortest_path(dag.astype(float), directed=False)
    # Unconnected parts sit just outside each other, and the root keeps the neighbours of a hub apart.
    distances = np.where(np.isfinite(hops), hops, hops[np.isfinite(hops)].max() + 1) ** 0.75
    placed = nx.kamada_kawai_layout(
        nx.empty_graph(len(dag)), {i: dict(enumerate(row)) for i, row in enumerate(distances)}
    )
    points = np.array([complex(*placed[i]) for i in range(len(dag))])
    points *= np.exp(-1j * np.angle((dag * (points - points[:, None])).sum()))
    xy = np.c_[points.real, points.imag]
    return 0.5 + (xy - (xy.min(0) + xy.max(0)) / 2) / np.maximum(np.ptp(xy, axis=0), 0.3 * np.ptp(xy, axis=0).max())
