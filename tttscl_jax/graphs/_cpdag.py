"""Partly directed graphs, in which an undirected edge is present in both directions."""

import numpy as np
from jaxtyping import Bool

Graph = Bool[np.ndarray, "d d"]


def apply_meek_rules(pdag: Graph) -> Graph:
    """Directs each edge whose other direction would make a cycle or a new collider."""
    pdag = pdag.copy()
    apart = ~(pdag | pdag.T | np.eye(len(pdag), dtype=bool))
    changed = True
    while changed:
        changed = False
        for i, j in np.argwhere(pdag & pdag.T):
            if pdag[i, j] and pdag[j, i] and _is_compelled(pdag, apart, i, j):
                pdag[j, i], changed = False, True
    return pdag


def _is_compelled(pdag: Graph, apart: Graph, i: np.integer, j: np.integer) -> np.bool:
    into_i, from_i, into_j = pdag[:, i] & ~pdag[i], pdag[i] & ~pdag[:, i], pdag[:, j] & ~pdag[j]
    beside_i = pdag[i] & pdag[:, i]
    is_compelled = (into_i & apart[j]).any() | (from_i & into_j).any()
    is_compelled |= apart[np.ix_(beside_i & into_j, beside_i & into_j)].any()
    # The fourth rule matters only once an edge has been directed by choice.
    starts, middles = beside_i & apart[j], into_j & ~apart[i]
    return is_compelled | (pdag[np.ix_(starts, middles)] & ~pdag[np.ix_(middles, starts)].T).any()


def extend(pdag: Graph, rng: np.random.Generator) -> Graph:
    """Directs the remaining edges one at a time, at random. For a CPDAG, this is a DAG of its class."""
    pdag = apply_meek_rules(pdag)
    while (undirected := np.argwhere(pdag & pdag.T)).size:
        pdag[tuple(rng.choice(undirected))] = False
        pdag = apply_meek_rules(pdag)
    return pdag


def equivalence_class(dag: Graph, is_known: Graph) -> Graph:
    """The DAG's links, directed only where its colliders or the known directions compel them (Meek, 1995)."""
    apart = ~(dag | dag.T | np.eye(len(dag), dtype=bool))
    is_in_collider = dag & (apart.astype(np.float32) @ dag > 0)
    return apply_meek_rules(dag | (dag & ~is_in_collider & ~is_known).T)
