"""What to adjust for, to estimate an effect by other means."""

from collections.abc import Collection

import networkx as nx
import numpy as np
from jaxtyping import Bool


def adjustment_set(
    dag: Bool[np.ndarray, "v v"], cause: int, effect: int, hidden: Collection[int], *, is_direct: bool = False
) -> list[int] | None:
    """A minimal set of measured variables, or None if no set will do.

    For a total effect it meets the back-door criterion, and for a direct one the single-door (Pearl, 2009).
    """
    graph = nx.DiGraph(dag)
    barred = nx.descendants(graph, effect if is_direct else cause) | {cause, effect, *hidden}
    graph.remove_edges_from([(cause, effect)] if is_direct else list(graph.out_edges(cause)))
    found = nx.find_minimal_d_separator(graph, cause, effect, restricted=set(graph) - barred)
    return None if found is None else sorted(found)
