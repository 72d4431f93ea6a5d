"""A DAG in other programs' formats: DOT, GraphML and Tetrad's text."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote

import networkx as nx

from tttscl_jax.io._names import Names
from tttscl_jax.runtime import InputError

_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(\S+)\s+([-<o]-[->o])\s+(\S+).*")


Shared = Sequence[tuple[object, object, float]]  # pairs with a hidden cause, each with its probability


def dot(dag: nx.DiGraph, shared: Shared = ()) -> str:
    def quoted(name: object) -> str:
        return '"' + str(name).replace("\\", "\\\\").replace('"', '\\"') + '"'

    def edge(a: object, b: object, p: float, style: str = "") -> str:
        return f'{quoted(a)} -> {quoted(b)} [label="{p:.2f}", probability="{p}"{style}]'

    def influence(own: dict) -> str:
        return "".join(f', {name}="{own[name]}"' for name in ("sign", "strength") if name in own)

    edges = [edge(a, b, own["probability"], influence(own)) for a, b, own in dag.edges(data=True)]
    edges += [edge(*pair, ", dir=both, style=dashed, constraint=false") for pair in shared]
    return "digraph {\n" + "".join(f"  {line};\n" for line in [*map(quoted, dag), *edges]) + "}\n"


def graphml(dag: nx.DiGraph, shared: Shared = ()) -> str:
    """The format has no edge with two heads, so one is marked as `bidirected`."""
    if shared:
        edges = [*dag.edges(data=True), *((a, b, {"probability": p, "bidirected": True}) for a, b, p in shared)]
        dag = nx.MultiDiGraph(nx.create_empty_copy(dag))
        dag.add_edges_from((a, b, k, attributes) for k, (a, b, attributes) in enumerate(edges))  # keys become ids
    legal = nx.relabel_nodes(
        dag, lambda name: re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", lambda m: quote(m[0]), str(name))
    )
    return '<?xml version="1.0" encoding="utf-8"?>\n' + "\n".join(nx.generate_graphml(legal)) + "\n"


def tetrad(dag: nx.DiGraph, shared: Shared = ()) -> str:
    """The format has no quoting, so the characters that split names are percent-encoded."""
    word = {name: re.sub(r"[\s;,%]", lambda m: quote(m[0]), str(name)) for name in dag}
    links = [f"{word[a]} --> {word[b]}" for a, b in dag.edges] + [f"{word[a]} <-> {word[b]}" for a, b, _ in shared]
    edges = "".join(f"{k}. {link}\n" for k, link in enumerate(links, 1))
    return f"Graph Nodes:\n{';'.join(word.values())}\n\nGraph Edges:\n{edges}"


def tetrad_name(word: str, names: Names) -> str:
    return word if word in names else unquote(word)


def is_tetrad(text: str) -> bool:
    return bool(re.search(r"(?im)^\s*graph (nodes|edges):", text))


def tetrad_edges(text: str, path: Path) -> list[tuple[int, str, str]]:
    """Each edge's line, cause and effect. A hidden cause is no edge."""
    edges, heading = [], ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line.endswith(":") and "-->" not in line:
            heading = line.lower()
        elif line and heading == "graph edges:":
            edge = _TETRAD_EDGE.fullmatch(line)
            if edge and edge[2] == "<->":
                continue
            if not edge or edge[2] not in ("-->", "<--"):
                raise InputError(f"{path}, line {number}: {line!r:.60} is not a directed edge, such as a --> b.")
            edges.append((number, edge[1], edge[3]) if edge[2] == "-->" else (number, edge[3], edge[1]))
    return edges
