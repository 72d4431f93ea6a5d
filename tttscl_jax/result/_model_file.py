"""A result's `model.npz`. This table is its schema: the classes may change, and the stored names may not."""

from typing import Any

import numpy as np

from tttscl_jax.io import array_file
from tttscl_jax.result._model import Fitted
from tttscl_jax.scoring import (
    SIM,
    Basis,
    Categories,
    Classifier,
    Continuous,
    Encoder,
    Link,
    Mechanism,
    Model,
    Regression,
    Steps,
    Strays,
    Warp,
)


def _same(*names: str) -> dict[str, str]:
    return dict(zip(names, names, strict=True))


# For each class, the stored name of each attribute. An array's name joins those on the way to it, with dots.
_NAMES: dict[Any, dict[str, str]] = {
    Fitted: _same("sim", "units"),
    SIM: _same("model", "order", "encoder", "mechanisms"),
    Model: _same("mechanism", "noise", "max_parents", "penalize", "levels", "many_levels", "many_slots", "has_steps"),
    Encoder: _same("mean", "scale", "warp", "basis", "categories", "steps", "log"),
    Steps: _same("count", "values", "grid", "is_count", "origin", "cuts", "scores"),
    Link: _same("shift", "slope"),
    Warp: _same("centres", "widths", "weights", "shift", "knots"),
    Basis: _same("middle", "span", "intercepts", "slopes"),
    Categories: _same("levels", "contrasts"),
    Mechanism: _same("parents", "used", "view", "continuous", "classifier"),
    Continuous: _same("regression", "family", "scale", "bounds", "link", "strays", "is_log"),
    Strays: _same("odds", "mean", "scale"),
    Regression: _same("coefficients", "spread", "mean_scale"),
    Classifier: _same("coefficients", "table", "uses_table", "multinomial"),
}
# The stored names that stand for a group of arrays.
_GROUPS: dict[str, Any] = {
    "sim": SIM,
    "model": Model,
    "encoder": Encoder,
    "warp": Warp,
    "log": Warp,
    "basis": Basis,
    "categories": Categories,
    "steps": Steps,
    "link": Link,
    "strays": Strays,
    "mechanisms": Mechanism,
    "continuous": Continuous,
    "regression": Regression,
    "classifier": Classifier,
}
# What a model may do without. Format 1 had none of the second line, and later ones added the third.
_OPTIONAL = (
    *("warp", "basis", "categories", "classifier"),
    *("steps", "link", "multinomial", "many_levels", "many_slots", "has_steps"),
    *("strays", "log", "is_log"),
)


def model_file(fitted: Fitted) -> bytes:
    def arrays(group: Any, prefix: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for attribute, name in _NAMES[type(group)].items():
            value = getattr(group, attribute)
            if value is not None and not (isinstance(group, Model) and name in _OPTIONAL and not value):
                found |= arrays(value, f"{prefix}{name}.") if name in _GROUPS else {prefix + name: value}
        return found

    return array_file(np.savez_compressed, **arrays(fitted, ""))


def read_model(arrays: dict[str, np.ndarray]) -> Fitted:
    def group(kind: Any, prefix: str) -> Any:
        return kind(**{attribute: part(kind, prefix, name) for attribute, name in _NAMES[kind].items()})

    def part(kind: Any, prefix: str, name: str) -> Any:
        if name in _OPTIONAL and not any(f"{stored}.".startswith(f"{prefix}{name}.") for stored in arrays):
            return getattr(Model, name) if kind is Model else None
        if name in _GROUPS:
            return group(_GROUPS[name], f"{prefix}{name}.")
        return arrays[prefix + name].item() if kind is Model else arrays[prefix + name]

    return group(Fitted, "")
