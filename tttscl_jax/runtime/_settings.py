"""Settings are declared once, as dataclass fields. Validation and flags derive from the declaration."""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Collection
from typing import Any

from tttscl_jax.runtime._errors import InputError

_KINDS = {bool: bool, int: numbers.Integral, float: numbers.Real, str: str}
MAX_SEED = 2**32 - 1


def setting(
    default: Any,
    description: str,
    *,
    choices: Collection[str] = (),
    low: float = -math.inf,
    high: float = math.inf,
) -> Any:
    """A dataclass field with its help text and its valid values."""
    metadata = {"description": description, "choices": tuple(choices), "low": low, "high": high}
    return dataclasses.field(default=default, metadata=metadata)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def require_known(settings: type, given: Collection[str]) -> None:
    names = [field.name for field in dataclasses.fields(settings)]
    for name in set(given) - set(names):
        nearest = difflib.get_close_matches(name, names, 1, 0)[0]
        raise InputError(f"There is no setting {name!r}. The nearest is {nearest!r}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Validated:
    """A dataclass whose fields are all made by `setting`, and checked on construction."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            kind: type = type(field.default)
            value = getattr(self, field.name)
            if not isinstance(value, _KINDS[kind]):
                raise InputError(f"{field.name} must be of type {kind.__name__}, not {value!r}.")
            # Plain Python values hash alike under jit and can be written as JSON.
            object.__setattr__(self, field.name, kind(value))
            if field.metadata["choices"]:
                require_choice(field.name, value, field.metadata["choices"])
            elif kind is not str:
                _require_range(field.name, kind(value), field.metadata["low"], field.metadata["high"])


def _require_range(name: str, value: float, low: float, high: float) -> None:
    if not (low <= value <= high and math.isfinite(value)):
        bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise InputError(f"{name} must be {bounds}, not {value}.")
