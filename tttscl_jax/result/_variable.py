"""A column, between the user's values and labels and our codes."""

import difflib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tttscl_jax.checks import listed
from tttscl_jax.result._effect import shown
from tttscl_jax.runtime import InputError

_ROUNDING = 3e-7


class Variable(NamedTuple):
    name: Any
    column: int
    labels: list[Any] | None
    is_categorical: bool
    mean: float
    scale: float
    x: np.ndarray  # as it was standardised or coded, without gaps
    cells: np.ndarray  # the same in every row, with them

    @property
    def is_number(self) -> bool:
        """Whether any value within its range has a meaning."""
        return not self.labels or not (self.is_categorical or isinstance(self.labels[0], str))

    def coded(self, value: Any, warnings: list[str]) -> float:
        if not self.is_number:
            return self.position(value)
        number = number_of(value)
        if number is None:
            raise InputError(f"values: {self.name!r} is a number, so {value!r} cannot be one of its values.")
        low, high = self.shown(self.x.min()), self.shown(self.x.max())
        if not low - 1e-4 * self.scale <= number <= high + 1e-4 * self.scale:
            warnings.append(
                f"{number:g} lies outside the range of {self.name!r} in the table, {low:g} to {high:g}. "
                "The data cannot say what happens there, so the answer extends a line, and allows for it to bend."
            )
        if self.labels:
            beyond = (number - np.clip(number, low, high)) * np.ptp(self.x) / (high - low)
            return float(np.interp(number, self.labels, range(len(self.labels))) + beyond)
        return float(np.clip((number - self.mean) / self.scale, -1e6, 1e6))

    def position(self, label: Any) -> int:
        labels = self.labels or []
        texts = [str(known) for known in labels]
        for is_it in (
            [text == str(label) for text in texts],
            [text.casefold() == str(label).strip().casefold() for text in texts],
            [number_of(label) is not None and number_of(known) == number_of(label) for known in labels],
        ):
            if sum(is_it) == 1:
                return is_it.index(True)
        nearest = difflib.get_close_matches(str(label), texts, 1, 0)[0]
        raise InputError(f"{self.name!r} has no label {label!r}. The nearest is {nearest!r}, among {listed(texts)}.")

    def shown(self, coded: float) -> Any:
        """In the user's terms, without float32's error."""
        if self.labels:
            return self.labels[round(coded)]
        return round(self.mean + self.scale * float(coded), 4 - int(np.floor(np.log10(self.scale)))) + 0

    def usual(self, shares: Sequence[float]) -> list[Any]:
        """The distinct values at those quantiles, or else the least and the greatest."""
        values = np.unique(np.quantile(self.x, shares, method="nearest"))
        return [self.shown(value) for value in (values if len(values) > 1 else (self.x.min(), self.x.max()))]

    def meeting(self, condition: Any) -> tuple[np.ndarray, str]:
        """The rows that have a value, one of a list, or one in a range; and that in words."""
        if isinstance(condition, pd.Interval):
            return self._within(condition.left, condition.right, condition.closed_left, condition.closed_right)
        if isinstance(condition, tuple) and (self.is_number or not self.is_categorical or None in condition):
            if len(condition) != 2:
                raise InputError(f"where: give a range of {self.name!r} as (low, high), not {condition!r}.")
            return self._within(condition[0], condition[1], True, True)
        values = list(condition) if pd.api.types.is_list_like(condition) else [condition]
        rows = np.zeros(len(self.cells), bool)
        for value in values:
            rows |= self.cells == self.position(value) if self.labels else self._sides(value) == 0
        return rows, f"{self.name} is {' or '.join(map(shown, values))}"

    def _within(self, low: Any, high: Any, has_low: bool, has_high: bool) -> tuple[np.ndarray, str]:
        rows, words = ~np.isnan(self.cells), []
        for end, side, is_closed, phrases in (
            (low, 1, has_low, ("over", "at least")),
            (high, -1, has_high, ("under", "at most")),
        ):
            if end is not None and end != -side * np.inf:
                rows &= side * self._sides(end) > -is_closed
                words.append(f"{phrases[is_closed]} {shown(end)}")
        return rows, f"{self.name} is {' and '.join(words) or 'known'}"

    def _sides(self, value: Any) -> np.ndarray:
        """The sign of each cell less the value, which is zero within float32's error."""
        if self.labels and isinstance(self.labels[0], str):
            if self.is_categorical:
                raise InputError(f"where: the labels of {self.name!r} have no order. Give one, or a list of them.")
            return np.sign(self.cells - self.position(value))
        if (number := number_of(value)) is None:
            raise InputError(f"where: {self.name!r} is a number, so {value!r} cannot be one of its values.")
        if self.labels:
            return np.sign(np.interp(self.cells, range(len(self.labels)), self.labels) - number)
        coded = (number - self.mean) / self.scale
        differences = self.cells.astype(float) - coded
        return np.sign(differences) * (np.abs(differences) > _ROUNDING * (1 + abs(coded)))


def number_of(value: Any) -> float | None:
    try:
        return float(value) if np.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None
