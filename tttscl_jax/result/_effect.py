"""The answer to a what-if question."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from tttscl_jax.checks import listed
from tttscl_jax.runtime import InputError


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Effect:
    """What moving a cause from one value to another does to an effect's mean. `print` says it in words.

    Attributes:
      cause, effect: the variables' names.
      values: the cause's, before and after.
      label: the effect's label whose probability is measured, or None if it is the effect's own value.
      is_direct: whether every other variable was held as it is.
      where: the conditions on the rows that it is about.
      probability: that edges lead from the cause to the effect. One that is too small for an edge is still estimated.
      rows: how many it rests on. Zero if the user's knowledge rules the effect out.
      adjusted_for: the columns that were adjusted for, in most of the graphs.
      adjustment_set: a minimal set that is enough if the result's DAG is right, to estimate this by other means.
        None if no set of the table's columns will do.
      as_asked: the effect if the cause does come first. None unless some graphs have it the other way round.
      warnings: what to know before relying on it.
    """

    cause: Any
    effect: Any
    values: tuple[Any, Any]
    label: Any
    is_direct: bool
    where: dict[Any, Any]
    probability: float
    rows: int
    adjusted_for: list[Any]
    adjustment_set: list[Any] | None
    as_asked: "Effect | None"
    warnings: list[str]
    _among: str = dataclasses.field(repr=False)  # `where`, in words
    _by_step: np.ndarray = dataclasses.field(repr=False)  # [draws, steps]

    @property
    def draws(self) -> np.ndarray:
        """A change for each of `Result.graphs`, in the effect's units. With lags, it is summed over the steps."""
        return self._by_step.sum(1)

    @property
    def mean(self) -> float:
        return float(self.draws.mean())

    def interval(self, level: float = 0.9) -> tuple[float, float]:
        """The central interval that holds this share of the draws."""
        low, high = central(self.draws, level)
        return float(low), float(high)

    def over_time(self, level: float = 0.9) -> pd.DataFrame:
        """The `mean`, `low` and `high` at each step, from the one in which the cause was moved."""
        return summary(self._by_step, pd.RangeIndex(self._by_step.shape[1], name="step"), level)

    def describe(self, level: float = 0.9) -> str:
        """In words, with the warnings."""
        steps = self._by_step.shape[1]
        what = self.effect if self.label is None else f"the probability that {self.effect} is {self.label}"
        before, after = map(shown, self.values)
        lines = [
            f"{f'Where {self._among}, moving' if self._among else 'Moving'} {self.cause} from {before} to {after}"
            f"{' for one step' * (steps > 1)} {'directly ' * self.is_direct}changes {what} by {self._size(level)}."
        ]
        if self.as_asked:
            lines.append(f"If {self.cause} does come first, the change is {self.as_asked._size(level)}.")
        if self.rows:
            adjusted = listed([str(name) for name in self.adjusted_for]) or "nothing"
            lines.append(f"Estimated on {self.rows:,} rows, adjusting for {adjusted}.")
        return "\n".join(lines + self.warnings)

    def _size(self, level: float) -> str:
        low, high = self.interval(level)
        mean, low_text, high_text = rounded([self.mean, low, high], high - low)
        steps = self._by_step.shape[1]
        summed = f", summed over {steps} steps" * (steps > 1)
        return f"{mean}{summed} ({100 * level:g}% interval: {low_text} to {high_text})"

    def __str__(self) -> str:
        return self.describe()


def shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def central(draws: np.ndarray, level: float) -> np.ndarray:
    """A further draw would fall inside with just that chance, which is what Weibull's positions are for."""
    require_level(level)
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")


def require_level(level: float) -> None:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")


def summary(draws: np.ndarray, index: pd.Index, level: float) -> pd.DataFrame:
    low, high = central(draws, level)
    return pd.DataFrame({"mean": draws.mean(0), "low": low, "high": high}, index)


def rounded(numbers: list[float], width: float) -> list[str]:
    """To two digits of the interval's width."""
    digits = 1 - int(np.floor(np.log10(width or max(map(abs, numbers)) or 10)))
    if digits > 8:
        return [f"{number:.3g}" for number in numbers]
    return [f"{round(number, digits) + 0:,.{max(digits, 0)}f}" for number in numbers]
