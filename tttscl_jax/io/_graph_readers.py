"""Graphs as people write them: a list of edges, arrows, DOT, or dagitty's or Tetrad's text."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from tttscl_jax.io._delimited import Layout, parse_delimited, read_text, unescape
from tttscl_jax.io._graph_text import tetrad_name
from tttscl_jax.io._names import Names
from tttscl_jax.runtime import InputError

_HEADERS = (("cause", "effect"), ("from", "to"), ("source", "target"), ("parent", "child"))
_ARROW = re.compile(r"\s*(<-+>|-+>|<-+|→|←|↔)\s*")
_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(\S+)\s+([-<o]-[->o])\s+(\S+).*")
_DAGITTY_TOKEN = re.compile(r'"[^"]*"|\[(?:"[^"]*"|[^\]])*\]|[<@-]?-[->@]|<-|[\w.%]+|\S')


class Arrow(NamedTuple):
    place: str  # for a message
    first: Any
    kind: str  # as it was written, such as "->", "<--" or "<->"
    second: Any


class Written(NamedTuple):
    """A graph under the writer's own names."""

    arrows: list[Arrow]
    latents: frozenset = frozenset()


def read_edges(path: Path, names: Sequence[Any] | Names) -> np.ndarray:
    """The adjacency matrix, which may have cycles. A hidden cause is no edge, and a path through latents is one."""
    names = names if isinstance(names, Names) else Names(names)
    return over_columns(parse_graph(read_text(path), path, names), names, absent_are_latent=False)[0]


def parse_graph(text: str, source: Path | str, names: Names) -> Written:
    if re.search(r"(?im)^\s*graph (nodes|edges):", text):
        return _tetrad(text, source, names)
    if opening := re.search(r"""(?im)(?:^|['"]|strict)\s*(digraph|graph|dag|pdag|mag|pag)\b[^{}\n]*\s*\{""", text):
        if opening[1].lower().endswith("graph"):
            return _dot(text[opening.start(1) :], source, names)
        return _dagitty(text[opening.end() :], source, names)
    for header in _HEADERS:
        if re.search(r"(?im)^(?=.*\b{}\b)(?=.*\b{}\b)(?!.*(->|<-))".format(*header), text):
            return _edge_list(text, source, header)
    return _arrows(text, source) if _ARROW.search(text) else _edge_list(text, source, None)


def over_columns(written: Written, names: Names, *, absent_are_latent: bool) -> tuple[np.ndarray, np.ndarray]:
    """The `[d, d]` edges between the columns, and the `[k, d]` columns that each hidden cause acts on."""
    graph = nx.DiGraph()

    def node(name: Any, place: str) -> Any:
        """A column's position, or else a tuple."""
        column = None if name in written.latents else names.find(name, place)
        is_kept = name in written.latents or absent_are_latent
        return column if column is not None else (str(name).casefold(),) if is_kept else None

    for k, (place, first, kind, second) in enumerate(written.arrows):
        is_forward, is_backward = kind[-1] in ">→↔", kind[0] in "<←↔"
        if not (is_forward or is_backward) or set(kind) & set("o@"):
            raise InputError(f"{place}: {first} {kind} {second} is not a directed edge, such as a --> b.")
        a, b = node(first, place), node(second, place)
        if a == b is not None:
            raise InputError(f"{place}: {first!r} cannot be its own cause. Remove that edge.")
        if a is not None and b is not None:
            graph.add_edges_from(
                [((k,), a), ((k,), b)] if is_forward and is_backward else [(a, b) if is_forward else (b, a)]
            )

    # The latent projection (Verma and Pearl, 1990): paths are followed as far as their first column.
    d = len(names.present)
    among_latents = graph.subgraph(latents := [each for each in graph if isinstance(each, tuple)])
    adjacency, reach = np.zeros((d, d), bool), np.zeros((len(latents), d), bool)
    for k, latent in enumerate(latents):
        below = [latent, *nx.descendants(among_latents, latent)]
        reach[k, [j for _, j in graph.out_edges(below) if isinstance(j, int)]] = True
    for i, j in graph.edges:
        if isinstance(i, int):
            adjacency[i] |= np.arange(d) == j if isinstance(j, int) else reach[latents.index(j)]
    return adjacency, np.unique(reach[reach.sum(1) > 1], axis=0)


def _edge_list(text: str, source: Path | str, header: tuple[str, str] | None) -> Written:
    layout = Layout(header_line=-1 if header else 0)
    cells = parse_delimited(text, Path(source), layout, as_text=True, known_column=header[0] if header else "")
    cells = (
        cells.rename(columns=str.lower).dropna(axis=1, how="all") if header is None else cells.rename(columns=str.lower)
    )
    columns = list(header or cells.columns)
    if len(columns) != 2 or any(list(cells.columns).count(column) != 1 for column in columns):
        raise InputError(f"{source} needs a header with the columns cause and effect, then an edge per line.")
    if "lag" in cells:  # a variable's own past is no edge between two
        cells = cells[cells[columns[0]] != cells[columns[1]]]
    pairs = cells[columns].fillna("").map(lambda cell: unescape(cell.strip())).itertuples()
    return Written([Arrow(f"{source}, line {line}", cause, "->", effect) for line, cause, effect in pairs])


def _arrows(text: str, source: Path | str) -> Written:
    """Such as `a -> b -> c`. A line with no arrow is a title or a note."""
    arrows = []
    for number, line in enumerate(text.splitlines(), 1):
        if undirected := re.fullmatch(r"([^#<>]*\w)\s+(--+|o-o)\s+(\w[^<>]*)", line):
            arrows.append(Arrow(f"{source}, line {number}", *undirected.groups()))
        for statement in [] if line.lstrip().startswith("#") else line.split(";"):
            words = [word.strip().strip("\"',") for word in _ARROW.split(statement)]
            arrows += [Arrow(f"{source}, line {number}", *words[k : k + 3]) for k in range(0, len(words) - 2, 2)]
    return Written(arrows)


def _tetrad(text: str, source: Path | str, names: Names) -> Written:
    arrows, latents, heading = [], set(), ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        place = f"{source}, line {number}"
        if line.endswith(":") and "-->" not in line:
            heading = line.lower()
        elif heading == "graph nodes:":
            nodes = [word.strip() for word in re.split("[;,]", line)]
            latents |= {word[1:-1] for word in nodes if re.fullmatch(r"\(.+\)", word) and word not in names}
        elif line and heading == "graph edges:":
            if not (edge := _TETRAD_EDGE.fullmatch(line)):
                raise InputError(f"{place}: {line!r:.60} is not a directed edge, such as a --> b.")
            first, second = (
                w[1:-1] if w[0] == "(" and w[1:-1] in latents else tetrad_name(w, names) for w in edge.group(1, 3)
            )
            arrows.append(Arrow(place, first, edge[2], second))
    return Written(arrows, frozenset(latents))


def _dot(text: str, source: Path | str, names: Names) -> Written:
    """A node is latent if it has a `role`, or says `observed=no` as DoWhy's do."""
    try:
        import pygraphviz  # slow to import, and it needs libraries that a bare container may lack
    except ImportError as error:
        raise InputError(
            f"{source} is DOT, and pygraphviz did not load ({error}). Give a list of edges instead."
        ) from error

    try:
        graph = pygraphviz.AGraph(string=text)
    except ValueError as error:
        raise InputError(f"{source} is not valid DOT. Check its braces, and quote any name that has spaces.") from error

    def name(node: Any) -> str:
        plain, label = (each.replace("\\\\", "\\") for each in (str(node), node.attr.get("label") or ""))
        return label.replace("&amp;", "&") if plain not in names and label.replace("&amp;", "&") in names else plain

    kinds = {"both": "<->", "back": "<-", "none": "--"}
    usual = "->" if graph.is_directed() else "--"
    latents = [n for n in graph if n.attr.get("role") or n.attr.get("latent") or n.attr.get("observed") == "no"]
    arrows = [Arrow(str(source), name(e[0]), kinds.get(e.attr.get("dir"), usual), name(e[1])) for e in graph.edges()]
    return Written(arrows, frozenset(map(name, latents)))


def _dagitty(body: str, source: Path | str, names: Names) -> Written:
    """From the text after the opening brace."""
    arrows: list[Arrow] = []
    latents: set[str] = set()

    def block(tokens: Iterator[str]) -> list[str]:
        """Reads on to the closing brace, and gives every node that it named."""
        named: list[str] = []
        last: list[str] = []
        kind = ""
        for token in tokens:
            if token == "}":
                return named
            if token == "=":  # an attribute of the graph
                named.pop()
                next(tokens, None)
            elif token[0] == "[":
                words = re.sub(r'"[^"]*"', "", token)
                latents.update(last if re.search(r"(?i)\b(latent|unobserved|u)\b", words) else ())
            elif token[0] in "<@-":
                kind = token
            elif token not in ";,":
                nodes = block(tokens) if token == "{" else [tetrad_name(token.strip('"'), names)]
                arrows.extend(Arrow(str(source), a, kind, b) for a, b in itertools.product(last, nodes) if kind)
                named, last, kind = named + nodes, nodes, ""
        raise InputError(f"{source}: a brace is not closed.")

    block(iter(_DAGITTY_TOKEN.findall(body)))
    return Written(arrows, frozenset(latents))
