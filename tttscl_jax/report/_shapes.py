"""The two things that a picture is made of, which the SVG and matplotlib both draw. Units are points."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

INK = "#1d2733"
_KAPPA = 0.5523  # where a cubic's handles make it a quarter circle


class Curve(NamedTuple):
    points: np.ndarray  # [1 + 3k, 2]: cubic Bezier curves, end to end
    stroke: str | None
    width: float = 1.0
    fill: str | None = None
    dashes: tuple[float, ...] = ()


class Text(NamedTuple):
    x: float
    y: float  # of the baseline
    text: str
    size: float
    colour: str = INK
    is_centred: bool = True


class Part(NamedTuple):
    """A node, a link or the key."""

    shapes: list[Curve | Text]
    title: str
    attributes: dict[str, str]  # for the page's script


class Picture(NamedTuple):
    parts: list[Part]
    width: float
    height: float


def polyline(*corners: ArrayLike) -> np.ndarray:
    return np.repeat(np.array(corners, float), 3, 0)[1:-1]


def box(centre: ArrayLike, size: ArrayLike, radius: float) -> np.ndarray:
    """With round corners."""
    inner = np.divide(size, 2) - radius
    quarter = radius * np.array([1, 1 + 1j * _KAPPA, _KAPPA + 1j, 1j])
    corners = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
    arcs = [complex(*inner * corner) + quarter * 1j**k for k, corner in enumerate(corners)]
    outline = np.concatenate(
        [[*arc, arc[-1], following[0]] for arc, following in zip(arcs, np.roll(arcs, -1, 0), strict=True)]
    )
    outline = np.append(outline, outline[0])
    return np.c_[outline.real, outline.imag] + centre


def along(points: np.ndarray) -> np.ndarray:
    """Many places on the curves, in order."""
    t = np.linspace(0, 1, 65)[:, None]
    basis = np.c_[(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]
    return np.concatenate([basis @ points[k : k + 4] for k in range(0, len(points) - 1, 3)])


def at_share(points: np.ndarray, shares: ArrayLike) -> np.ndarray:
    """The places that lie those shares of the way along the curves."""
    places = along(points)
    lengths = np.linalg.norm(np.diff(places, axis=0), axis=1).cumsum()
    return places[1 + np.searchsorted(lengths, np.multiply(shares, lengths[-1]))]


def printable(text: str) -> str:
    """XML has no way to write most control characters."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)


def text_width(text: str, size: float) -> float:
    """An upper estimate, since the reader's font is unknown."""

    def width(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%…":
            return 1.0
        return 0.36 if character in "iljtfr.,:;'|![]()- " else 0.74 if character.isupper() else 0.63

    return size * sum(map(width, text))
