"""What-if questions in the user's names, units and labels."""

import difflib
import functools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.checks import listed
from tttscl_jax.effects import Effects, Sample
from tttscl_jax.graphs import Draws, adjustment_set
from tttscl_jax.io import Names
from tttscl_jax.result._effect import Effect, require_level, summary
from tttscl_jax.runtime import InputError, logger
from tttscl_jax.scoring import USUAL_SLOTS, RegressionScore, reach_of

_CURVE_POINTS = 9
_MOST_VALUES = 200
_MOST_STEPS = 1000
_STEPS_PER_LAG, _LEAST_STEPS = 3, 10
_WORTH_SAYING = 0.05


class _Variable(NamedTuple):
    name: Any
    column: int
    labels: list[Any] | None
    is_categorical: bool
    mean: float
    scale: float
    x: np.ndarray  # as it was standardised or coded, without gaps

    @property
    def is_number(self) -> bool:
        """Whether any value within its range has a meaning."""
        return not self.labels or not (self.is_categorical or isinstance(self.labels[0], str))

    def coded(self, value: Any, warnings: list[str]) -> float:
        if not self.is_number:
            return self.position(value)
        number = _number(value)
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
            [_number(label) is not None and _number(known) == _number(label) for known in labels],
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


class Questions:
    """`dag` is the result's, with a node for each hidden cause."""

    def __init__(self, run: dict[str, Any], names: list[Any], dag: nx.DiGraph, sample: Sample, draws: Draws) -> None:
        self._run = run
        self._names = names
        self._dag = dag
        self._sample = sample
        self._draws = draws

    def effect(self, cause: Any, effect: Any, values: Any, label: Any, is_direct: bool, steps: int | None) -> Effect:
        source, target = self._variables(cause, effect)
        if values is None:
            if source.is_categorical and len(source.labels or ()) > 2:
                raise InputError(
                    f"Give two values of {source.name!r}, among {listed(list(map(str, source.labels or ())))}."
                )
            values = source.usual([0.25, 0.75])
        if not pd.api.types.is_list_like(values) or len(values := list(values)) != 2:
            raise InputError(f"values must be two, before and after, such as (10, 20), not {values!r}.")
        warnings: list[str] = []
        coded = np.array([source.coded(value, warnings) for value in values])
        label, worths = _worths(target, label)
        means = self._effects.means(
            source.column, target.column, coded, worths, self._steps(steps), is_direct=is_direct
        )
        warnings += self._doubts(source, target, is_direct)
        for warning in warnings:
            logger.warning(warning)
        before, after = (
            _number(v) if source.is_number else source.shown(c) for v, c in zip(values, coded, strict=True)
        )
        return Effect(
            cause=source.name,
            effect=target.name,
            values=(before, after),
            label=label,
            is_direct=is_direct,
            probability=float(self._effects.acts(source.column, target.column, is_direct=is_direct).mean()),
            adjustment_set=self._adjustment_set(source, target, is_direct),
            warnings=warnings,
            _by_step=(means[:, 1] - means[:, 0]) * target.scale,
        )

    def dose_response(self, cause: Any, effect: Any, values: Any, label: Any, level: float, lag: int) -> pd.DataFrame:
        """The table's own mean, plus what setting the cause changes against leaving it be."""
        source, target = self._variables(cause, effect)
        require_level(level)
        if values is None:
            values = source.labels or source.usual(np.linspace(0.05, 0.95, _CURVE_POINTS).tolist())
        if not pd.api.types.is_list_like(values) or not 0 < len(values := list(values)) <= _MOST_VALUES:
            raise InputError(f"values must be a list of 1 to {_MOST_VALUES} values of {source.name!r}.")
        if not isinstance(lag, numbers.Integral) or not 0 <= lag < _MOST_STEPS or (lag and not self._lags):
            raise InputError(f"lag must be from 0 to {_MOST_STEPS - 1}, and 0 for a result without lags, not {lag!r}.")
        warnings: list[str] = []
        coded = np.array([np.nan, *(source.coded(value, warnings) for value in values)])
        _, worths = _worths(target, label)
        means = self._effects.means(source.column, target.column, coded, worths, lag + 1, is_direct=False)[..., lag]
        for warning in warnings + self._doubts(source, target, is_direct=False):
            logger.warning(warning)
        own = target.x.astype(float) if worths is None else worths[target.x.astype(int)]
        error = own.std() * np.sqrt(self._sample.inflation / len(own))
        levels = np.random.default_rng(0).normal(own.mean(), error, (len(means), 1))
        curve = target.mean + target.scale * (levels + means[:, 1:] - means[:, :1])
        curve = curve if worths is None else curve.clip(worths.min(), worths.max())
        return summary(curve, pd.Index(values, name=source.name), level)

    @functools.cached_property
    def _effects(self) -> Effects:
        settings = self._run["settings"]
        # A normal noise would let the linear score read fewer rows, and gains nothing here.
        noise = "fitted" if settings["noise"] == "gaussian" else settings["noise"]
        slots = min(settings["max_parents"], max(int(self._draws.edges.sum(1).max()), USUAL_SLOTS))
        score = RegressionScore(settings["mechanism"], noise, slots)
        return Effects(self._sample, self._draws, score, self._run["seed"])

    @property
    def _lags(self) -> int:
        return self._run["settings"]["lags"]

    def _variables(self, cause: Any, effect: Any) -> tuple[_Variable, _Variable]:
        source, target = self._variable(cause, "cause"), self._variable(effect, "effect")
        if source.column == target.column:
            raise InputError(f"The cause and the effect are both {source.name!r}. Name two variables.")
        return source, target

    def _variable(self, name: Any, role: str) -> _Variable:
        j = Names(self._names, self._run["set_aside"]).find(name, role)
        if j is None:
            raise InputError(f"{role}: {name!r} was set aside, so the result says nothing of it.")
        data = self._sample.data
        labels = self._run["categories"].get(self._run["columns"][j]) if data.kinds[j] != "continuous" else None
        x = data.x[:, j][~np.isnan(data.x[:, j])]
        x = x if labels else x.clip(*reach_of(x))
        mean, scale = data.units[:, j].tolist()
        return _Variable(self._names[j], j, labels, data.levels[j] > 0, mean, scale, x)

    def _steps(self, steps: int | None) -> int:
        if steps is None:
            return max(_STEPS_PER_LAG * self._lags + 1, _LEAST_STEPS) if self._lags else 1
        if not self._lags:
            raise InputError("steps follows an effect over time, so it needs a result with lags.")
        if not isinstance(steps, numbers.Integral) or not 1 <= steps <= _MOST_STEPS:
            raise InputError(f"steps must be a whole number from 1 to {_MOST_STEPS}, not {steps!r}.")
        return int(steps)

    def _doubts(self, source: _Variable, target: _Variable, is_direct: bool) -> list[str]:
        i, j = source.column, target.column
        forward = self._effects.acts(i, j, is_direct=is_direct)
        backward = self._effects.acts(j, i, is_direct=is_direct) & ~forward
        doubts = []
        verdict = "may be" if forward.mean() >= _WORTH_SAYING else "is probably"
        if forward.mean() <= 1 - _WORTH_SAYING:
            doubts.append(
                f"The effect {verdict} zero: in {1 - forward.mean():.0%} of the graphs, "
                f"{source.name!r} does not act {'directly ' * is_direct}on {target.name!r}."
            )
            if backward.mean() >= _WORTH_SAYING:
                unknown = ", so the direction is unknown" * bool(forward.mean() >= _WORTH_SAYING)
                doubts[-1] += f" In {backward.mean():.0%}, it is the other way round{unknown}."
        shared = np.mean([self._draws.reach(k)[:, [i, j]].all(1).any() for k in range(len(forward))])
        if shared >= 2 * _WORTH_SAYING and forward.any():
            doubts.append(f"In {shared:.0%} of the graphs, the two share a hidden cause. The interval allows for that.")
        if failed := [name for name, check in self._run["checks"].items() if not check["passed"]]:
            doubts.append(f"The table failed these checks, so the interval may be too narrow: {', '.join(failed)}.")
        return doubts

    def _adjustment_set(self, source: _Variable, target: _Variable, is_direct: bool) -> list[Any] | None:
        nodes = list(self._dag)
        hidden = [k for k, node in enumerate(nodes) if self._dag.nodes[node].get("role") == "hidden"]
        dag = nx.to_numpy_array(self._dag, weight=None) > 0
        if self._lags:  # no window holds every path through time, but they all enter through a variable's parents
            parents = np.flatnonzero(dag[:, target.column if is_direct else source.column]).tolist()
            others = [k for k in parents if self._dag.nodes[nodes[k]].get("variable") != source.name or not is_direct]
            found = None if set(parents) & set(hidden) else others
        else:
            found = adjustment_set(dag, source.column, target.column, hidden, is_direct=is_direct)
        return None if found is None else [nodes[k] for k in found]


def _worths(target: _Variable, label: Any) -> tuple[Any, np.ndarray | None]:
    """The label that is asked about, and what each of the effect's labels counts for."""
    labels = target.labels
    if not labels:
        if label is not None:
            raise InputError(f"label: {target.name!r} is a number, and has no labels. Leave label out.")
        return None, None
    if label is None and not target.is_categorical:
        return None, np.array(labels if target.is_number else range(len(labels)), float)
    if label is None and len(labels) > 2:
        raise InputError(f"Say in label whose probability to follow: {listed([str(known) for known in labels])}.")
    position = 1 if label is None else target.position(label)
    return labels[position], np.eye(len(labels))[position]


def _number(value: Any) -> float | None:
    try:
        return float(value) if np.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None
