"""A picture in matplotlib."""

from typing import Any

import pandas as pd

from tttscl_jax.report._shapes import Curve, Picture, printable

_INCH = 72
_HEAT_MAP = 440  # points


def figure(picture: Picture, probabilities: pd.DataFrame | None = None) -> Any:
    """A unit of the picture is one point, so text keeps its size beside the boxes. A heat map may stand beside it."""
    from matplotlib import patches, path, pyplot  # slow to import

    beside = 0 if probabilities is None else _HEAT_MAP
    width, height = picture.width + beside, max(picture.height, beside)
    drawn = pyplot.figure(figsize=(width / _INCH, height / _INCH))
    axes = drawn.add_axes((0, 0, picture.width / width, 1), xlim=(0, picture.width), ylim=(height, 0))
    axes.set_axis_off()
    for order, shape in enumerate(shape for part in picture.parts for shape in part.shapes):
        if isinstance(shape, Curve):
            codes = [path.Path.MOVETO] + [path.Path.CURVE4] * (len(shape.points) - 1)
            dashes = (0, [length / shape.width for length in shape.dashes]) if shape.dashes else "solid"
            style: dict = {"fc": shape.fill or "none", "ec": shape.stroke, "lw": shape.width, "ls": dashes}
            axes.add_artist(patches.PathPatch(path.Path(shape.points, codes), zorder=order, joinstyle="round", **style))
        else:
            style = {"size": shape.size, "color": shape.colour, "ha": "center" if shape.is_centred else "left"}
            axes.text(shape.x, shape.y, shape.text, zorder=order, parse_math=False, **style)
    if probabilities is not None:
        left, bottom = (picture.width + 0.25 * beside) / width, 1 - 0.75 * beside / height
        _heat_map(drawn, drawn.add_axes((left, bottom, 0.7 * beside / width, 0.7 * beside / height)), probabilities)
    return drawn


def _heat_map(drawn: Any, axes: Any, probabilities: pd.DataFrame) -> None:
    labels = [printable(str(name)) for name in probabilities]
    style = {"fontsize": min(220 / len(labels), 10), "parse_math": False}
    drawn.colorbar(axes.imshow(probabilities, "Blues", vmin=0, vmax=1), label="probability", shrink=0.8)
    axes.set_xticks(range(len(labels)), labels, rotation=90, **style)
    axes.set_yticks(range(len(labels)), labels, **style)
    axes.set(xlabel="effect", ylabel="cause")
