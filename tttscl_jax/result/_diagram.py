"""What the report and the figure show of a result."""

from typing import Any

import networkx as nx
import numpy as np

from tttscl_jax.report import FAINTEST_DRAWN, Diagram, Link
from tttscl_jax.result._stored_draws import StoredDraws

_FAINTEST, _MOST_LINKS = 0.02, 20_000


def diagram_of(run: dict[str, Any], dag: nx.DiGraph, p: np.ndarray, stored: StoredDraws) -> Diagram:
    """`p` is over the DAG's nodes. Of a series' past, only what may act is shown."""
    d, nodes = len(run["columns"]), list(dag)
    shown = np.flatnonzero((np.arange(len(p)) < d) | (p.max(1) > FAINTEST_DRAWN))
    kept = np.ix_(shown, shown)
    nodes = [nodes[i] for i in shown]
    p, is_imposed = p[kept], stored.is_imposed[kept]
    in_dag = nx.to_numpy_array(dag, nodes, weight=None) > 0

    # Each pair once, in the DAG's direction or else the likelier one.
    is_ahead = (p > p.T) | np.triu(p == p.T, 1)
    pairs = np.argwhere(in_dag | (is_ahead & ~in_dag.T & (p + p.T >= _FAINTEST)))
    links = []
    for i, j in pairs[np.argsort(-(p + p.T + in_dag)[tuple(pairs.T)], kind="stable")[:_MOST_LINKS]].tolist():
        edge = dag.get_edge_data(nodes[i], nodes[j], {})
        chances = round(float(p[i, j]), 4), round(float(p[j, i]), 4)
        links.append(
            Link(i, j, *chances, bool(in_dag[i, j]), bool(is_imposed[i, j]), edge.get("sign"), edge.get("strength"))
        )

    # The past comes before the present, and there the user's tiers hold.
    lags = np.array([dag.nodes[node].get("lag", 0) for node in nodes])
    tiers = np.where(lags > 0, lags.max() - lags, lags.max())
    if stored.tiers.max() >= 0:
        tiers[:d] = np.where(stored.tiers < 0, -1, lags.max() + stored.tiers)
    hidden = [
        [run["columns"].index(name) for name in column["acts_on"]]
        for column in run.get("added_columns", ())
        if column["role"] == "hidden" and len(column["acts_on"]) > 1
    ]
    past = tuple(nodes.index(dag.nodes[node]["variable"]) for node in nodes[d:])
    return Diagram([str(node) for node in nodes], links, tiers.tolist(), hidden, past)
