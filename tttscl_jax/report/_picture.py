"""The picture of a graph, with its key."""

import functools
from collections.abc import Callable

import numpy as np

from tttscl_jax.report._diagram import Diagram, Link
from tttscl_jax.report._layout import MARK, Route, layout
from tttscl_jax.report._shapes import Curve, Part, Picture, Text, at_share, box, polyline, printable, text_width

FAINTEST_DRAWN = 0.1  # of a link that the page can draw
_MOST_NODES, _MOST_ARROWS, _MOST_LINES = 100, 200, 100
_MOST_MEMBERS = 4  # of a hidden cause that is drawn as a node. A wider one's arrows would hide the edges
_LONGEST_NAME = 28
_SURE = 0.9
_FONT, _KEY_FONT = 14, 12
_NODE_HEIGHT, _MARGIN, _KEY_ROW, _SAMPLE = 28, 14, 21, 38
_LEAST_WIDTH = 340

# Blue and vermilion stay apart under colour blindness, and the marks serve in grey print.
_SIGNS = {
    "positive": ("#1f66a8", "+", "More gives more"),
    "negative": ("#c8480e", "\N{MINUS SIGN}", "More gives less"),
    "non-monotone": ("#1b7a5a", "~", "Not monotone"),
    "categorical": ("#4a5563", "", "Differs by category"),
    None: ("#4a5563", "", "An edge"),
}
_FAINT, _HIDDEN, _BORDER = "#8f9aa6", "#7a45b0", "#66778a"
_DASHES, _DOTS = (6.0, 4.0), (2.0, 3.0)

Shapes = list[Curve | Text]


class Drawing:
    """A diagram's layout, from which pictures with more links or fewer are made."""

    def __init__(self, diagram: Diagram) -> None:
        self._diagram = diagram
        self._nodes, arrows = _strongest(diagram)
        places = {node: k for k, node in enumerate(self._nodes)}
        lines = [k for k in diagram.links if not k.in_dag and k.either > FAINTEST_DRAWN and {*k[:2]} <= places.keys()]
        self._links = arrows + lines[:_MOST_LINES]
        groups = [[i for i in members if i in places] for members in diagram.hidden if len(members) <= _MOST_MEMBERS]
        self._groups = [members for members in groups if members]
        self._in_factor = {i for members in diagram.hidden if len(members) > _MOST_MEMBERS for i in members}

        self._labels = [_short(diagram.names[i]) for i in self._nodes] + ["hidden"] * len(self._groups)
        self._sizes = np.array([(max(text_width(label, _FONT) + 18, 44), _NODE_HEIGHT) for label in self._labels])
        pairs = [(places[link.cause], places[link.effect]) for link in self._links]
        unseen = [(len(places) + k, places[i]) for k, members in enumerate(self._groups) for i in members]
        tiers = [diagram.tiers[i] for i in self._nodes] + [-1] * len(self._groups)
        self._layout = layout(self._sizes, unseen + pairs[: len(arrows)], pairs[len(arrows) :], tiers)
        self._unseen = len(unseen)
        drawn = set(self._links)
        self._left_out = [link for link in diagram.links if link not in drawn]

    def picture(self, faintest: float = 0.5) -> Picture:
        centres, routes, size = self._layout
        width = max(size[0] + 2 * _MARGIN, _LEAST_WIDTH)
        shift = np.array([(width - size[0]) / 2, _MARGIN])
        routes = [route.shifted(shift) for route in routes]
        shown = [
            (link, route)
            for link, route in zip(self._links, routes[self._unseen :], strict=True)
            if link.in_dag or link.either > faintest
        ]
        parts = [Part(_arrow(route, _HIDDEN, 1.4, _DOTS), "", {"class": "unseen"}) for route in routes[: self._unseen]]
        parts += [self._link(*pair) for pair in reversed(shown)]  # the likeliest on top
        # A lag is drawn only for its links.
        idle = set(range(len(self._diagram.names) - len(self._diagram.past), len(self._diagram.names)))
        idle -= {link.cause for link, _ in shown}
        parts += [
            self._node(k, centres[k] + shift) for k in range(len(centres)) if not idle & set(self._nodes[k : k + 1])
        ]
        left_out = sum(link.in_dag or link.either > faintest for link in self._left_out)
        key, bottom = _key(self._entries([link for link, _ in shown], left_out), size[1] + 2 * _MARGIN + 8, width)
        caption = Text(
            _MARGIN, bottom + 4, f"The DAG, and other links over {faintest:.2f}", _KEY_FONT, is_centred=False
        )
        return Picture([*parts, Part([caption], "", {"class": "caption"}), key], width, bottom + 2 * _KEY_ROW)

    def _link(self, link: Link, route: Route) -> Part:
        cause, effect = (self._diagram.names[i] for i in link[:2])
        title = f"{cause} \N{RIGHTWARDS ARROW} {effect}: {link.forward:.2f}; the reverse: {link.reverse:.2f}"
        data = {f"data-{name}": str(getattr(link, name)) for name in ("cause", "effect", "either")}
        return Part(_link_shapes(link, route), title, {"class": f"link {link.direction}", **data})

    def _node(self, k: int, centre: np.ndarray) -> Part:
        label = Text(centre[0], centre[1] + 0.35 * _FONT, self._labels[k], _FONT)
        if k >= len(self._nodes):
            outline = Curve(box(centre, self._sizes[k], _NODE_HEIGHT / 2), _HIDDEN, 1.4, "#ffffff", _DOTS)
            return Part([outline, label._replace(colour=_HIDDEN)], "A hidden cause", {"class": "node unseen"})
        i = self._nodes[k]
        outline = _outline(centre, self._sizes[k], i in self._in_factor)
        return Part([outline, label], self._diagram.names[i], {"class": "node", "data-node": str(i)})

    def _entries(self, links: list[Link], left_out: int) -> list[tuple[Callable[[np.ndarray], Shapes], str]]:
        """Of the key: only what the picture uses."""
        arrows = [link for link in links if link.in_dag]
        plain = Link(0, 0, 1, 0, True)
        samples = [(plain._replace(sign=s), text) for s, (*_, text) in _SIGNS.items() if s in {k.sign for k in arrows}]
        for applies, sample, text in (
            (any(k.strength for k in arrows), plain._replace(strength=1.0), "Wider is stronger"),
            (any(k.direction == "uncertain" for k in arrows), plain._replace(reverse=1), "Direction uncertain"),
            (any(k.is_imposed for k in arrows), plain._replace(is_imposed=True), "Direction given, not found"),
            (any(k.either < _SURE for k in arrows), plain._replace(forward=0.6), "Link under 90% sure"),
            (len(arrows) < len(links), plain._replace(in_dag=False), "Possible link, not in the DAG"),
        ):
            samples += [(sample, text)] * applies
        entries: list = [(functools.partial(_sample, link), text) for link, text in samples]
        if self._groups:
            entries.append((lambda at: _arrow(_straight(at), _HIDDEN, 1.4, _DOTS), "From a hidden cause"))
        if self._in_factor:
            entries.append(
                (lambda at: [_outline(np.add(at, [_SAMPLE / 2, 0]), (30, 14), True)], "Shares a hidden factor")
            )
        if left_out:
            entries.append((lambda at: [], f"{left_out:,} weaker links are not drawn"))
        return entries


def _strongest(diagram: Diagram) -> tuple[list[int], list[Link]]:
    """The nodes and the DAG's edges to draw: all, unless they are too many to read."""
    nodes = set(range(len(diagram.names))) if len(diagram.names) <= _MOST_NODES else set()
    edges = [link for link in diagram.links if link.in_dag]
    kept: set[Link] = set()
    for link in sorted(edges, key=lambda link: -link.either * (link.strength or 1)):
        if len(kept) < _MOST_ARROWS and len(nodes | {link.cause, link.effect}) <= _MOST_NODES:
            nodes |= {link.cause, link.effect}
            kept.add(link)
    return sorted(nodes) or list(range(_MOST_NODES)), [link for link in edges if link in kept]


def _link_shapes(link: Link, route: Route) -> Shapes:
    """A link outside the DAG has no head, so the arrows never form a cycle."""
    if not link.in_dag:
        return [Curve(route.points, _FAINT, 1.2, dashes=_DOTS)]
    colour, mark, _ = _SIGNS[link.sign]
    colour = colour if link.either >= _SURE else _paler(colour)
    width = 1 + 2.6 * min(0.25 if link.strength is None else link.strength, 1)
    shapes = _arrow(route, colour, width, _DASHES if link.direction == "uncertain" else ())
    if link.is_imposed:
        start, onward = route.points[0], _unit(at_share(route.points[:4], 0.2) - route.points[0])
        across = 5 * onward[::-1] * [1, -1]
        shapes.append(Curve(polyline(start + 6 * onward - across, start + 6 * onward + across), colour, 2))
    if mark:
        x, y = centre = at_share(route.points, route.mark)
        shapes += [Curve(box(centre, (MARK, MARK), MARK / 2), colour, 1, "#ffffff"), Text(x, y + 3.7, mark, 12, colour)]
    return shapes


def _arrow(route: Route, colour: str, width: float, dashes: tuple[float, ...]) -> Shapes:
    """A broken line has a hollow head."""
    assert route.tip is not None
    base = route.points[-1]
    across = (3.2 + width / 2) * _unit(route.tip - base)[::-1] * [1, -1]
    head = polyline(route.tip, base + across, base - across, route.tip)
    return [Curve(route.points, colour, width, dashes=dashes), Curve(head, colour, 1, "#ffffff" if dashes else colour)]


def _outline(centre: np.ndarray, size: np.ndarray | tuple, is_in_factor: bool) -> Curve:
    points = box(centre, size, 6)
    return Curve(points, _HIDDEN, 2, "#f3ecfa") if is_in_factor else Curve(points, _BORDER, 1, "#f7f9fb")


def _key(entries: list[tuple[Callable[[np.ndarray], Shapes], str]], top: float, width: float) -> tuple[Part, float]:
    """In as many columns as fit. Also returns the picture's lower end."""
    column = _SAMPLE + 16 + max((text_width(text, _KEY_FONT) for _, text in entries), default=0)
    columns = max(int((width - _MARGIN) // column), 1)
    shapes: Shapes = []
    for k, (sample, text) in enumerate(entries):
        x, y = _MARGIN + k % columns * column, top + k // columns * _KEY_ROW
        shapes += [*sample(np.array([x, y])), Text(x + _SAMPLE + 7, y + 4, text, _KEY_FONT, is_centred=False)]
    return Part(shapes, "", {"class": "key"}), top + -(-len(entries) // columns) * _KEY_ROW


def _sample(link: Link, at: np.ndarray) -> Shapes:
    return _link_shapes(link, _straight(at))


def _straight(at: np.ndarray) -> Route:
    return Route(polyline(at, np.add(at, [_SAMPLE - 10, 0])), np.add(at, [_SAMPLE, 0]))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-9)


def _paler(colour: str) -> str:
    return "#" + bytes((channel + 255) // 2 for channel in bytes.fromhex(colour[1:])).hex()


def _short(name: str) -> str:
    """From both ends, since a lag or a number often tells names apart."""
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 9]}…{name[-8:]}"
