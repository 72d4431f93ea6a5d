"""The conditions of `--where`."""

import math
import re
from typing import Any

import pandas as pd

from tttscl_jax.runtime import InputError

_CONDITION = re.compile(r"(.+?)\s*(>=|<=|==|=|>|<)\s*(.+)", re.DOTALL)
_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})?\s*(?::|\.\.)\s*({_NUMBER})?")


def where_of(texts: list[str]) -> dict[str, Any]:
    """From `arm=1,age>=60`, `age=18..65` or `site=north,south` to the keyword of `Result.effect`."""
    where: dict[str, Any] = {}
    for text in texts:
        name = None
        for part in map(str.strip, text.split(",")):
            if match := _CONDITION.fullmatch(part):
                name = match[1]
                condition = _condition(match[2], match[3])
                where[name] = _both(name, where[name], condition) if name in where else condition
            elif part and name and isinstance(where[name], list):
                where[name].append(part)
            else:
                raise InputError(f"--where: write each condition as in arm=1, age>=60 or age=18..65, not {part!r}.")
    return where


def _condition(operator: str, value: str) -> list[str] | pd.Interval:
    if operator in ("=", "=="):
        ends = _RANGE.fullmatch(value)
        low, high = (float(ends[1] or -math.inf), float(ends[2] or math.inf)) if ends else (1, 0)
        return pd.Interval(low, high, "both") if low <= high else [value]
    if not re.fullmatch(_NUMBER, value):
        raise InputError(f"--where: {operator} needs a number after it, not {value!r}.")
    low, high = (float(value), math.inf) if ">" in operator else (-math.inf, float(value))
    return pd.Interval(low, high, "both" if "=" in operator else "neither")


def _both(name: str, first: Any, second: Any) -> pd.Interval:
    if not (isinstance(first, pd.Interval) and isinstance(second, pd.Interval) and first.overlaps(second)):
        raise InputError(f"--where: no row can meet both conditions on {name!r}. Write either-or as {name}=a,b.")
    lower, upper = max(first, second, key=lambda i: i.left), min(first, second, key=lambda i: i.right)
    closed = ("neither", "left", "right", "both")[lower.closed_left + 2 * upper.closed_right]
    return pd.Interval(lower.left, upper.right, closed)
