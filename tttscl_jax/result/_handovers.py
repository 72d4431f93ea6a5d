"""The DAG for DoWhy, pgmpy and dagitty. Each likely hidden cause is a node that no column measures."""

import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

import networkx as nx

_ROLES = ("trend", "season", "regime", "hidden")
_DAGITTY_WORDS = ("node", "edge", "graph")


def with_added_columns(dag: nx.DiGraph, run: dict[str, Any], roles: Collection[str] = _ROLES) -> nx.DiGraph:
    """With a node for whatever else the model allowed for, marked by its `role`: hidden causes, or a calendar."""
    whole = dag.copy()
    nodes = {str(node): node for node in dag}
    for column in run.get("added_columns", ()):
        if column["role"] in roles and column["acts_on"]:
            whole.add_node(column["name"], role=column["role"])
            whole.add_edges_from((column["name"], nodes[name]) for name in column["acts_on"])
    return whole


def unmeasured(dag: nx.DiGraph) -> list[Any]:
    return [node for node, role in dag.nodes(data="role") if role]


def dowhy_graph(dag: nx.DiGraph) -> nx.DiGraph:
    graph = nx.relabel_nodes(dag, str)
    nx.set_node_attributes(graph, {node: "no" if node in unmeasured(dag) else "yes" for node in graph}, "observed")
    return graph


def pgmpy_graph(dag: nx.DiGraph) -> Any:
    from pgmpy.base import DAG  # the user's own installation

    graph = DAG(list(dag.edges), latents=set(unmeasured(dag)))
    graph.add_nodes_from([node for node in dag if node not in graph])
    return graph


def dagitty(dag: nx.DiGraph) -> str:
    """Its parser cannot escape a quotation mark, so that is percent-encoded, with backslashes and line breaks.

    So is the first letter of a name that it would take for one of its own words.
    """

    def quoted(name: object) -> str:
        if name in _DAGITTY_WORDS:
            return f'"%{ord(str(name)[0]):X}{str(name)[1:]}"'
        return '"' + re.sub(r'["\\\x00-\x1f]', lambda m: quote(m[0]), str(name)) + '"'

    latent = unmeasured(dag)
    nodes = [quoted(node) + " [latent]" * (node in latent) for node in dag]
    edges = [f"{quoted(cause)} -> {quoted(effect)}" for cause, effect in dag.edges]
    return "dag {\n" + "".join(f"{line}\n" for line in nodes + edges) + "}\n"
