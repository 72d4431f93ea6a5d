"""What-if questions in the user's names, units and labels."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.checks import listed
from tttscl_jax.effects import Effects, Question, Sample
from tttscl_jax.graphs import adjustment_set
from tttscl_jax.io import Names
from tttscl_jax.result._caveats import WORTH_SAYING, Caveats
from tttscl_jax.result._effect import Effect, require_level, summary
from tttscl_jax.result._stored_draws import StoredDraws
from tttscl_jax.result._variable import Variable, number_of
from tttscl_jax.runtime import InputError, logger
from tttscl_jax.scoring import reach_of

_CURVE_POINTS = 9
_MOST_VALUES = 200
_MOST_STEPS = 1000
_STEPS_PER_LAG, _LEAST_STEPS = 3, 10
_ENOUGH_DRAWS = 40  # for an interval


class Questions:
    """`dag` is the result's, with a node for each hidden cause."""

    def __init__(
        self, run: dict[str, Any], names: list[Any], dag: nx.DiGraph, sample: Sample, stored: StoredDraws
    ) -> None:
        assert stored.draws is not None
        self._run = run
        self._names = names
        self._dag = dag
        self._sample = sample
        self._effects = Effects(sample, stored.draws, stored.limits, stored.tiers, run["seed"])
        self._caveats = Caveats(run, self._effects, self._column, len(sample.data.x))

    def effect(
        self, cause: Any, effect: Any, values: Any, label: Any, is_direct: bool, steps: int | None, where: Any
    ) -> Effect:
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
        conditions, among = self._conditions(where, target)
        columns = source.column, target.column
        question = Question(*columns, coded[0], coded[1:], conditions, worths, self._steps(steps), is_direct)

        answer = self._effects.answer(question)
        warnings += self._caveats.of(question, answer)
        for warning in warnings:
            logger.warning(warning)
        before, after = (
            number_of(v) if source.is_number else source.shown(c) for v, c in zip(values, coded, strict=True)
        )
        changes = answer.changes[:, 0] * target.scale
        names = [*self._names, *self._sample.data.names[len(self._names) :]]
        found = Effect(
            cause=source.name,
            effect=target.name,
            values=(before, after),
            label=label,
            is_direct=is_direct,
            where=dict(where or {}),
            probability=float(self._effects.acts(*columns, is_direct=is_direct).mean()),
            rows=answer.usual.rows if answer.usual else 0,
            adjusted_for=[names[j] for j in answer.usual.adjusted] if answer.usual else [],
            adjustment_set=self._adjustment_set(source, target, is_direct),
            as_asked=None,
            warnings=warnings,
            _among=among,
            _by_step=np.where(answer.is_ruled_out[:, None], 0, changes),
        )
        if answer.usual is None or answer.is_ruled_out.mean() < WORTH_SAYING:
            return found
        # Where few draws agree with the direction, the others' estimates of it serve too.
        agree = ~answer.is_ruled_out | ((~answer.is_ruled_out).sum() < _ENOUGH_DRAWS)
        return dataclasses.replace(found, as_asked=dataclasses.replace(found, warnings=[], _by_step=changes[agree]))

    def dose_response(
        self, cause: Any, effect: Any, values: Any, label: Any, level: float, lag: int, where: Any
    ) -> pd.DataFrame:
        """The rows' own mean, plus what setting the cause changes against leaving it be."""
        source, target = self._variables(cause, effect)
        require_level(level)
        if values is None:
            values = source.labels or source.usual(np.linspace(0.05, 0.95, _CURVE_POINTS).tolist())
        if not pd.api.types.is_list_like(values) or not 0 < len(values := list(values)) <= _MOST_VALUES:
            raise InputError(f"values must be a list of 1 to {_MOST_VALUES} values of {source.name!r}.")
        if not isinstance(lag, numbers.Integral) or not 0 <= lag < _MOST_STEPS or (lag and not self._lags):
            raise InputError(f"lag must be from 0 to {_MOST_STEPS - 1}, and 0 for a result without lags, not {lag!r}.")
        warnings: list[str] = []
        coded = np.array([source.coded(value, warnings) for value in values])
        _, worths = _worths(target, label)
        conditions, _ = self._conditions(where, target)
        question = Question(source.column, target.column, np.nan, coded, conditions, worths, lag + 1)

        answer = self._effects.answer(question)
        for warning in warnings + self._caveats.of(question, answer):
            logger.warning(warning)
        changes = np.where(answer.is_ruled_out[:, None], 0, answer.changes[..., lag])
        is_asked = np.logical_and.reduce([~np.isnan(target.cells), *conditions.values()])
        own = question.outcomes(target.cells[is_asked].clip(target.x.min(), target.x.max()))
        error = own.std() * np.sqrt(self._sample.inflation / len(own))
        levels = np.random.default_rng(0).normal(own.mean(), error, (len(changes), 1))
        curve = target.mean + target.scale * (levels + changes)
        curve = curve if worths is None else curve.clip(worths.min(), worths.max())
        return summary(curve, pd.Index(values, name=source.name), level)

    def _conditions(self, where: Any, target: Variable) -> tuple[dict[int, np.ndarray], str]:
        """The rows that meet each condition, by its column; and them all in words."""
        if where is not None and not isinstance(where, Mapping):
            raise InputError(f'where must map columns to values, as in {{"arm": 1, "age": (60, None)}}, not {where!r}.')
        conditions: dict[int, np.ndarray] = {}
        words = []
        for name, condition in (where or {}).items():
            variable = self._variable(name, "where")
            if variable.column == target.column:
                raise InputError(f"where: rows cannot be chosen by {variable.name!r}, which is the effect itself.")
            if self._lags and variable.column not in self._sample.data.contexts:
                raise InputError(f"where: with lags, rows can be chosen only by a context, and {name!r} is none.")
            rows, text = variable.meeting(condition)
            conditions[variable.column] = rows & conditions.get(variable.column, True)
            words.append(text)
        if not np.logical_and.reduce([~np.isnan(target.cells), *conditions.values()]).any():
            raise InputError(f"where: there is no row in which {' and '.join(words)}.")
        return conditions, " and ".join(words)

    @property
    def _lags(self) -> int:
        return self._run["settings"]["lags"]

    def _variables(self, cause: Any, effect: Any) -> tuple[Variable, Variable]:
        source, target = self._variable(cause, "cause"), self._variable(effect, "effect")
        if source.column == target.column:
            raise InputError(f"The cause and the effect are both {source.name!r}. Name two variables.")
        return source, target

    def _variable(self, name: Any, role: str) -> Variable:
        j = Names(self._names, self._run["set_aside"]).find(name, role)
        if j is None:
            raise InputError(f"{role}: {name!r} was set aside, so the result says nothing of it.")
        return self._column(j)

    def _column(self, j: int) -> Variable:
        data = self._sample.data
        labels = self._run["categories"].get(self._run["columns"][j]) if data.kinds[j] != "continuous" else None
        x = data.x[:, j][~np.isnan(data.x[:, j])]
        x = x if labels else x.clip(*reach_of(x))
        mean, scale = data.units[:, j].tolist()
        return Variable(self._names[j], j, labels, data.levels[j] > 0, mean, scale, x, data.x[:, j])

    def _steps(self, steps: int | None) -> int:
        if steps is None:
            return max(_STEPS_PER_LAG * self._lags + 1, _LEAST_STEPS) if self._lags else 1
        if not self._lags:
            raise InputError("steps follows an effect over time, so it needs a result with lags.")
        if not isinstance(steps, numbers.Integral) or not 1 <= steps <= _MOST_STEPS:
            raise InputError(f"steps must be a whole number from 1 to {_MOST_STEPS}, not {steps!r}.")
        return int(steps)

    def _adjustment_set(self, source: Variable, target: Variable, is_direct: bool) -> list[Any] | None:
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


def _worths(target: Variable, label: Any) -> tuple[Any, np.ndarray | None]:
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
