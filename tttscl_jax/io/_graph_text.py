"""A DAG in other programs' formats: DOT, GraphML and Tetrad's text."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote

import networkx as nx

from tttscl_jax.io._names import Names
from tttscl_jax.runtime import InputError

_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(\S+)\s+([-<o]-[->o])\s+(\S+).*")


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


def is_tetrad(text: str) -> bool:
    return bool(re.search(r"(?im)^\s*graph (nodes|edges):", text))


def tetrad_edges(text: str, path: Path, names: Names) -> list[tuple[int, str, str]]:
    """Each edge's line, cause and effect. A hidden cause is no edge, and a path through latents is one."""
    edges, latents, heading = [], [], ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line.endswith(":") and "-->" not in line:
            heading = line.lower()
        elif heading == "graph nodes:":
            nodes = [word.strip() for word in re.split("[;,]", line)]
            latents += [word[1:-1] for word in nodes if re.fullmatch(r"\(.+\)", word) and word not in names]
        elif line and heading == "graph edges:":
            edge = _TETRAD_EDGE.fullmatch(line)
            if edge and edge[2] == "<->":
                continue
            if not edge or edge[2] not in ("-->", "<--"):
                raise InputError(f"{path}, line {number}: {line!r:.60} is not a directed edge, such as a --> b.")
            edges.append((number, edge[1], edge[3]) if edge[2] == "-->" else (number, edge[3], edge[1]))
    for latent in latents:
        spellings = latent, f"({latent})"
        causes = [(number, a) for number, a, b in edges if b in spellings]
        bypasses = [(number, cause, b) for number, cause in causes for _, a, b in edges if a in spellings]
        edges = [edge for edge in edges + bypasses if not set(edge) & set(spellings)]
    return [(number, tetrad_name(a, names), tetrad_name(b, names)) for number, a, b in edges]
