"""Where each box goes, and each line's way round the others, by Graphviz. It sees sizes and numbers, and no name."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tttscl_jax.report._shapes import along, at_share

MARK = 13  # a sign's width
_MARK_SHARES = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8])
_CLEARANCE = 2.5  # round each box, so that a slanting head stays outside
_INCH = 72
_WIDEST = 900  # past which a picture may do better from left to right

Pairs = Sequence[tuple[int, int]]


class Route(NamedTuple):
    points: np.ndarray  # [1 + 3k, 2]: cubic Bezier curves, end to end
    tip: np.ndarray | None  # of its arrowhead, which starts at the last point
    mark: float = 0.5  # how far along it there is room for its sign

    def shifted(self, shift: np.ndarray) -> "Route":
        return self._replace(points=self.points + shift, tip=None if self.tip is None else self.tip + shift)


class Layout(NamedTuple):
    """In points, with y running down."""

    centres: np.ndarray
    routes: list[Route]  # of the arrows, and then of the lines
    size: np.ndarray


def layout(sizes: np.ndarray, arrows: Pairs, lines: Pairs, tiers: Sequence[int]) -> Layout:
    """The arrows, which form no cycle, and the tiers decide the places. The lines only find their way between them."""
    sizes = sizes + 2 * _CLEARANCE
    centres, routes = _layered(sizes, arrows, tiers, "TB")
    if np.ptp(centres[:, 0]) > _WIDEST:
        sideways = _layered(sizes, arrows, tiers, "LR")
        centres, routes = min((centres, routes), sideways, key=lambda option: np.ptp(option[0][:, 0]))
    # In a crowded layer, dot's curves can cut through a box. Those find their way as the lines do.
    stray = [k for k, route in enumerate(routes) if _crosses(route, centres, sizes)]
    found = _between(sizes, centres, [arrows[k] for k in stray], lines)
    for k in stray:
        routes[k] = found.pop(0)
    routes = _with_marks(routes, centres, sizes) + found
    points = np.concatenate([centres - sizes / 2, centres + sizes / 2, *(route.points for route in routes)])
    corner = np.array([points[:, 0].min(), points[:, 1].max()])

    def placed(points: Any) -> Any:
        return None if points is None else (points - corner) * [1, -1]

    return Layout(
        placed(centres),
        [Route(placed(points), placed(tip), mark) for points, tip, mark in routes],
        np.ptp(points, axis=0),
    )


def _layered(sizes: np.ndarray, arrows: Pairs, tiers: Sequence[int], direction: str) -> tuple[np.ndarray, list[Route]]:
    levels = sorted(set(tiers) - {-1})
    has_tiers = len(levels) > 1
    graph = _graph(sizes, rankdir=direction, nodesep=0.22, ranksep=0.28 if has_tiers else 0.62)
    graph.add_edges_from(arrows, minlen=1 + has_tiers)
    if not has_tiers:  # unconnected parts would otherwise stand in one long row
        graph.graph_attr.update(pack=12, packmode="graph")
    # An unseen node lies below all of one tier, and above all of the next.
    for earlier, later in itertools.pairwise(levels):
        graph.add_node(border := f"after {earlier}", width=0.01, height=0.01)
        graph.add_edges_from([(i, border) for i, tier in enumerate(tiers) if tier == earlier], style="invis", weight=0)
        graph.add_edges_from([(border, i) for i, tier in enumerate(tiers) if tier == later], style="invis", weight=0)
    graph.layout("dot")
    return _centres(graph, len(sizes)), [_route(graph.get_edge(*pair)) for pair in arrows]


def _between(sizes: np.ndarray, centres: np.ndarray, arrows: Pairs, lines: Pairs) -> list[Route]:
    if not (arrows or lines):
        return []
    graph = _graph(sizes, splines="true", esep="+4", sep="+5")
    for i, (x, y) in enumerate(centres):
        graph.get_node(i).attr["pos"] = f"{x},{y}"
    graph.add_edges_from(arrows)
    graph.add_edges_from(lines, dir="none")
    graph.layout("nop")
    shift = centres[0] - _centres(graph, 1)[0]
    return [_route(graph.get_edge(*pair)).shifted(shift) for pair in (*arrows, *lines)]


def _crosses(route: Route, centres: np.ndarray, sizes: np.ndarray) -> bool:
    return bool((np.abs(along(route.points)[:, None] - centres) < sizes / 2 - 1).all(-1).any())


def _with_marks(routes: list[Route], centres: np.ndarray, sizes: np.ndarray) -> list[Route]:
    """Each sign goes as near to the middle as it can without touching a box, or another sign."""
    marked = []
    for route in routes:
        places = at_share(route.points, _MARK_SHARES)
        is_free = (np.abs(places[:, None] - centres) > (sizes + MARK) / 2).any(-1).all(1)
        marked.append(route._replace(mark=_MARK_SHARES[is_free.argmax()]))
        centres, sizes = np.r_[centres, places[is_free.argmax(), None]], np.r_[sizes, [[MARK, MARK]]]
    return marked


def _graph(sizes: np.ndarray, **attributes: Any) -> Any:
    import pygraphviz  # only a picture needs it

    graph = pygraphviz.AGraph(directed=True, **attributes)
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    for i, (width, height) in enumerate(sizes / _INCH):
        graph.add_node(i, width=width, height=height)
    return graph


def _centres(graph: Any, count: int) -> np.ndarray:
    return np.array([graph.get_node(i).attr["pos"].split(",") for i in range(count)], float)


def _route(edge: Any) -> Route:
    words = edge.attr["pos"].split()
    tip = np.array(words.pop(0).split(",")[1:], float) if words[0].startswith("e") else None
    return Route(np.array([word.split(",") for word in words], float), tip)
