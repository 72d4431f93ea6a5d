"""A DAG in other programs' formats: DOT, GraphML and Tetrad's text."""

import re
from collections.abc import Sequence
from urllib.parse import quote, unquote

import networkx as nx

from tttscl_jax.io._names import Names


def dot_text(dag: nx.DiGraph) -> str:
    """A node that has a `role` is a hidden cause."""

    def quoted(text: object) -> str:
        return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'

    def listed(attributes: dict[str, object]) -> str:
        return f" [{', '.join(f'{key}={quoted(value)}' for key, value in attributes.items())}]" * bool(attributes)

    # Graphviz takes a name that starts with % for one of its own, and reads entities and escapes in a label.
    ids = {name: str(name) for name in dag}
    for name in dag:
        while ids[name].startswith("%") or (ids[name] != str(name) and ids[name] in dag):
            ids[name] = f"_{ids[name]}"
    lines = []
    for name, role in dag.nodes(data="role"):
        label = str(name).replace("&", "&amp;")
        own: dict[str, object] = {"label": label} if label != ids[name] or "\\" in label else {}
        lines.append(quoted(ids[name]) + listed(own | ({"role": role, "style": "dashed"} if role else {})))
    for a, b, edge in dag.edges(data=True):
        own = {key: edge[key] for key in ("probability", "sign", "strength") if key in edge}
        own = {"label": f"{edge['probability']:.2f}"} | own if own else {"style": "dashed"}
        lines.append(f"{quoted(ids[a])} -> {quoted(ids[b])}{listed(own)}")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def graphml_text(dag: nx.DiGraph) -> str:
    legal = nx.relabel_nodes(
        dag, lambda name: re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", lambda m: quote(m[0]), str(name))
    )
    return '<?xml version="1.0" encoding="utf-8"?>\n' + "\n".join(nx.generate_graphml(legal)) + "\n"


def tetrad_text(dag: nx.DiGraph, shared: Sequence[tuple[object, object]] = ()) -> str:
    """`shared` lists the pairs with a hidden cause.

    The format has no quoting, so the characters that split names, or mark a special node, are percent-encoded.
    """
    word = {name: re.sub(r"[\s;,%]|^[(\[]", lambda m: quote(m[0]), str(name)) for name in dag}
    links = [f"{word[a]} --> {word[b]}" for a, b in dag.edges] + [f"{word[a]} <-> {word[b]}" for a, b in shared]
    edges = "".join(f"{k}. {link}\n" for k, link in enumerate(links, 1))
    return f"Graph Nodes:\n{';'.join(word.values())}\n\nGraph Edges:\n{edges}"


def tetrad_name(word: str, names: Names) -> str:
    return word if word in names else unquote(word)
