"""Effects over draws from the posterior. Each draw says which estimator will do, and on which rows."""

import functools
from collections import Counter
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool

from tttscl_jax.effects._adjustment import adjusted
from tttscl_jax.effects._propagation import propagated
from tttscl_jax.effects._question import Estimate, Question
from tttscl_jax.effects._roles import Roles, remedy_of, roles_of
from tttscl_jax.effects._sample import Sample, left_alone
from tttscl_jax.graphs import Draws, Limits, by_variable, reached
from tttscl_jax.runtime import host_key, host_rng, make_mesh, pad_to, subkey, take

_FROM_OTHERS = "instrument", "proxy"  # the remedies that read a hidden cause from other columns
_STRONG = 8.0  # standard errors. A direct edge that is too faint to see would spoil a weaker instrument
_LEAST_SET = 30  # rows in which the cause was set, that can answer by themselves
_LEAST_LEFT = 30  # rows that must remain without those in which something on the way was set


class Answer(NamedTuple):
    changes: np.ndarray  # [draws, values, horizon]: in the effect's mean, if the cause comes first
    is_ruled_out: np.ndarray  # [draws]: by the draw's order, or in all of them by the user's knowledge
    usual: Estimate | None  # of the draws that were most often treated alike. None if knowledge rules the effect out
    remedies: Counter  # how many blocked draws have each, as `remedy_of` gives it
    after_cause: tuple[int, ...] = ()  # the conditions' columns that the cause may move
    stand_ins: float = 0.0  # the share of draws whose hidden cause was not counted


class Effects:
    """Answers questions about one table. `tiers` holds each of the user's columns', or -1."""

    def __init__(self, sample: Sample, draws: Draws, limits: Limits, tiers: np.ndarray, seed: int) -> None:
        self._sample = sample
        self._draws = draws
        self._paths = limits.paths
        self._tiers = pad_to(tiers, draws.edges.shape[1], fill=-1)
        self._allowed = limits.constraints.allowed | draws.edges.any(0)
        self._key = host_key(seed)
        # One process alone may ask.
        self._mesh = make_mesh(jax.local_devices())

    def acts(self, cause: int, effect: int, *, is_direct: bool = False) -> Bool[np.ndarray, " m"]:
        """In which draws edges lead from the cause to the effect."""
        return self._leads(self._draws.edges, cause, effect, is_direct)

    def may_act(self, cause: int, effect: int, *, is_direct: bool = False) -> bool:
        """By the user's knowledge."""
        return (cause, effect) not in self._paths.pairs and bool(self._leads(self._allowed, cause, effect, is_direct))

    def answer(self, question: Question) -> Answer:
        cause, effect, data = question.cause, question.effect, self._sample.data
        count = len(self._draws.edges)
        if not self.may_act(cause, effect, is_direct=question.is_direct):
            return Answer(
                np.zeros((count, len(question.after), question.horizon)), np.ones(count, bool), None, Counter()
            )
        rng = host_rng(subkey(self._key, f"{cause} {effect}"))
        if data.having("lag"):
            return self._over_time(rng, question)

        tier = self._tiers[cause]
        earlier = (self._tiers >= 0) & (self._tiers < tier)
        earlier[list(data.contexts)] = True
        later = (self._tiers > tier) & (tier >= 0)
        roles = roles_of(self._draws, cause, effect, earlier, later, is_direct=question.is_direct)
        blocked = np.flatnonzero(roles.is_blocked).tolist()
        remedies = {k: remedy_of(self._draws, roles, k, cause, effect) for k in blocked}
        is_stand_in = self._stand_ins(question, roles, remedies)
        roles = roles._replace(is_blocked=roles.is_blocked & ~is_stand_in)

        # To keep only the rows that meet a condition is to adjust for it, so that too must be safe.
        columns = list(question.conditions)
        kinds = np.c_[roles.is_blocked, (roles.safe | earlier)[:, columns] & np.not_equal(columns, cause)]
        changes = np.zeros((count, len(question.after), 1))
        estimates = []
        for kind in np.unique(kinds, axis=0):
            is_alike = (kinds == kind).all(1)
            kept = [j for j, is_safe in zip(columns, kind[1:], strict=True) if is_safe]
            estimate = self._estimate(rng, question, take(self._draws, is_alike), take(roles, is_alike), kept)
            changes[is_alike] = estimate.changes
            estimates.append(((is_alike & ~roles.is_reversed).sum(), estimate))

        used = Counter(
            remedies[k] for k in np.flatnonzero(roles.is_blocked & ~self._experiment(question).any()).tolist()
        )
        after = tuple(j for k, j in enumerate(columns, 1) if j != cause and kinds[:, k].mean() < 0.9)
        _, usual = max(estimates, key=lambda each: each[0])
        return Answer(changes, roles.is_reversed, usual, used, after, float(is_stand_in.mean()))

    def _stand_ins(self, question: Question, roles: Roles, remedies: dict) -> Bool[np.ndarray, " m"]:
        """The blocked draws that are estimated as if they were not.

        A hidden cause can stand in for any edge, so the prior alone makes some draws so. Those count only if one is
        probable. Faint confounders pass for a hidden cause's instruments or its other effects, and make one probable
        where there is none. So a draw that rests on faint columns counts only if all agree, as in the user's own DAG.
        """

        @functools.cache
        def is_faint(column: int) -> bool:
            pair = pd.DataFrame(self._sample.data.x[:, [question.cause, column]]).dropna()
            is_number = self._sample.data.levels[column] <= 2
            fitted = pair[1] if is_number else pair.groupby(1)[0].transform("mean")
            return not abs(pair[0].corr(fitted)) * np.sqrt(len(pair) / self._sample.inflation) > _STRONG

        by_instrument, by_proxy = np.zeros((2, len(roles.is_blocked)), bool)
        for k, (name, columns) in remedies.items():
            by_instrument[k], by_proxy[k] = (name == kind and all(map(is_faint, columns)) for kind in _FROM_OTHERS)
        acts = self.acts(question.cause, question.effect)
        has_factor = self._draws.loaded[..., question.cause].any(1)
        is_dubious = (by_instrument & acts & ~has_factor | by_proxy) & ~roles.is_blocked.all()
        is_probable = (roles.is_blocked & ~is_dubious).sum() > (~roles.is_reversed).sum() / 2
        return is_dubious if is_probable else roles.is_blocked & (by_instrument | by_proxy | ~acts)

    def _estimate(
        self, rng: np.random.Generator, question: Question, draws: Draws, roles: Roles, kept: list[int]
    ) -> Estimate:
        """For draws that are all blocked or all not, on the rows that meet the conditions on the `kept` columns."""
        data = self._sample.data
        rows = self._meeting(question, kept)
        if roles.is_blocked.any():
            if not (is_set := self._experiment(question)).any():
                return propagated(self._mesh, rng, self._sample, question, draws, self._allowed, rows)
            rows &= is_set
        rows &= left_alone(data, [question.effect])
        untouched = rows & left_alone(data, np.flatnonzero(roles.between.mean(0) > 0.1))
        rows = untouched if untouched.sum() >= _LEAST_LEFT else rows
        is_asked = self._meeting(question, list(question.conditions))
        return adjusted(self._mesh, rng, self._sample, question, roles, rows, is_asked)

    def _over_time(self, rng: np.random.Generator, question: Question) -> Answer:
        rows = self._meeting(question, list(question.conditions))
        estimate = propagated(self._mesh, rng, self._sample, question, self._draws, self._allowed, rows)
        changes = estimate.changes
        if question.cause in self._sample.traits:
            changes = changes + (self._sample.between_subjects - 1) * (changes - changes.mean(0))
        return Answer(changes, np.zeros(len(changes), bool), estimate, Counter())

    def _experiment(self, question: Question) -> Bool[np.ndarray, " n"]:
        """The rows in which the cause was set, where no hidden cause reaches it. None, unless they span the values."""
        data = self._sample.data
        is_set = ~left_alone(data, [question.cause])
        x, values = data.x[is_set, question.cause], np.append(question.before, question.after)
        is_enough = len(x) >= _LEAST_SET and np.nanmin(x) <= np.nanmin(values) and np.nanmax(values) <= np.nanmax(x)
        return is_set & is_enough

    def _meeting(self, question: Question, columns: list[int]) -> Bool[np.ndarray, " n"]:
        every = np.ones(len(self._sample.data.x), bool)
        return np.logical_and.reduce([every, *(question.conditions[j] for j in columns)])

    def _leads(self, graphs: np.ndarray, cause: int, effect: int, is_direct: bool) -> np.ndarray:
        joined = by_variable(graphs, self._sample.data.variables)
        return joined[..., cause, effect] if is_direct else reached(joined, cause)[..., effect]
