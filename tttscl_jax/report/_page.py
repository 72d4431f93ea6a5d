"""One HTML file that needs no network. The data goes in as JSON, and the script only ever writes it as text."""

import base64
import hashlib
import json
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from tttscl_jax.report._diagram import Diagram
from tttscl_jax.report._picture import FAINTEST_DRAWN, Drawing
from tttscl_jax.report._svg import svg

_MOST_PAIRS = 20_000
_FAINTEST_HIDDEN = 0.2
_CURVE_POINTS = 100


def page(
    run: dict[str, Any],
    diagram: Diagram,
    drawing: Drawing | None,
    hidden: np.ndarray | None,
    marginals: list[dict[str, Any]],
    curve: list[dict[str, float]],
) -> str:
    stretches = np.array_split(np.array(curve), min(len(curve), _CURVE_POINTS)) if curve else []
    data = {
        "run": run,
        "names": diagram.names,
        "variables": diagram.variables,
        "tiers": diagram.tiers,
        "groups": diagram.hidden,
        "shared": None if hidden is None else _shared(hidden, diagram.hidden),
        "links": [link._asdict() | {"either": link.either, "direction": link.direction} for link in diagram.links],
        "marginals": marginals,
        "curve": [[part[-1]["step"], np.mean([point["loss"] for point in part])] for part in stretches],
    }
    html, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return Template(html).substitute(
        style=style,
        graph=svg(drawing.picture(FAINTEST_DRAWN)) if drawing else "<p>Drawing the graph needs pygraphviz.</p>",
        faintest=FAINTEST_DRAWN,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _shared(hidden: np.ndarray, groups: list[list[int]]) -> list[tuple[int, int, float]]:
    """The pairs that may have a hidden cause, the likeliest first. A wider one is named once, as a group."""
    hidden = hidden.copy()
    for members in groups:
        hidden[np.ix_(members, members)] *= len(members) <= 2
    pairs = [(i, j, round(hidden[i, j], 4)) for i, j in np.argwhere(np.triu(hidden >= _FAINTEST_HIDDEN)).tolist()]
    return sorted(pairs, key=lambda pair: -pair[2])[:_MOST_PAIRS]
