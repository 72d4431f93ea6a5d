"""A table as the methods see it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tttscl_jax.runtime import pad_to, take
from tttscl_jax.scoring import Problem, fill_gaps, make_problem, within_reach

ORDERED_KINDS = ("ordinal", "count", "censored")  # the others are "continuous" and "categorical"


class Given(NamedTuple):
    """A column that we add to the user's. It can only be a cause."""

    name: str
    role: str  # "lag", "trend", "season", "regime" or "hidden". Columns are added in that order
    source: int | None = None  # the variable that a lag copies
    lag: int = 0
    period: float = 0.0  # of a season, in steps


class Data(NamedTuple):
    x: np.ndarray  # [n, d]: standardised values or category codes, with NaN in the gaps
    names: list[str]
    units: np.ndarray  # [2, d]: the mean and the scale that were taken out
    levels: tuple[int, ...]  # each variable's number of categories, or zero
    kinds: tuple[str, ...]
    intervened: np.ndarray | None = None  # [n, d]: the cells that an experimenter set
    contexts: tuple[int, ...] = ()  # the user's columns that nothing causes
    given: tuple[Given, ...] = ()  # the last columns
    subjects: np.ndarray | None = None  # [n]: in several series, whose each row is
    is_counted: bool = False  # whether the rows were spelled out from a table of counts
    worth: float = 1.0  # what a row counts for

    @classmethod
    def continuous(cls, x: np.ndarray) -> "Data":
        d = x.shape[1]
        return cls(x, [f"x{j}" for j in range(d)], np.array([[0.0] * d, [1.0] * d]), (0,) * d, ("continuous",) * d)

    @property
    def is_ordered(self) -> tuple[bool, ...]:
        return tuple(kind in ORDERED_KINDS for kind in self.kinds)

    @property
    def own(self) -> int:
        """How many columns are the user's."""
        return len(self.names) - len(self.given)

    @property
    def window(self) -> int:
        """How many are the user's or lagged copies of those."""
        return self.own + len(self.having("lag"))

    @property
    def variables(self) -> np.ndarray:
        """For each column of the window, the user's column that it is, or is a copy of."""
        return np.array([*range(self.own), *(given.source for given in self.given if given.role == "lag")])

    def having(self, *roles: str) -> list[int]:
        """The given columns with one of the roles."""
        return [self.own + k for k, given in enumerate(self.given) if given.role in roles]

    def rows(self, which: Any) -> "Data":
        if isinstance(which, np.ndarray) and which.dtype == bool and which.all():
            return self
        x, intervened, subjects = take((self.x, self.intervened, self.subjects), which)
        return self._replace(x=x, intervened=intervened, subjects=subjects)

    def within_reach(self) -> np.ndarray:
        """`x` for a fit by least squares, in which a value that lies far out alone would decide everything."""
        return within_reach(self.x, np.equal(self.levels, 0))

    def among_others(self) -> "Data":
        """For a model that has no strays: a value that lies far out alone is unknown to it."""
        return self._replace(x=np.where(self.within_reach() == self.x, self.x, np.float32("nan")))

    def beside(self, given: Sequence[Given], values: np.ndarray, levels: int = 0) -> "Data":
        """With further columns. A lag is of its source's kind, and any other has these `levels`."""
        names = list(self.names)
        for column in given:
            names.append(column.name)
            while names[-1] in names[:-1]:
                names[-1] += "_"
        plain = [0, 1], levels, "categorical" if levels else "continuous"
        sources = [column.source for column in given]
        units, counts, kinds = zip(
            *(plain if j is None else (self.units[:, j], self.levels[j], self.kinds[j]) for j in sources), strict=True
        )
        return self._replace(
            x=np.concatenate([self.x, values], 1, dtype=self.x.dtype),
            names=names,
            units=np.c_[self.units, np.transpose(units)],
            levels=self.levels + counts,
            kinds=self.kinds + kinds,
            intervened=None if self.intervened is None else pad_to(self.intervened, len(names)),
            given=(*self.given, *given),
        )

    def filled(self, rng: np.random.Generator, is_free: Any = False) -> "Data":
        """With a random draw in each gap: one of the column's own values, unless that `is_free`."""
        is_gap = np.isnan(self.x)
        if not is_gap.any():
            return self
        return self._replace(x=np.where(is_gap, fill_gaps(rng, self.within_reach(), is_free), self.x))

    def problem(self, rng: np.random.Generator, *, is_padded: bool = True) -> Problem:
        return make_problem(
            self.filled(rng).x,
            levels=self.levels,
            is_ordered=self.is_ordered,
            zeros=tuple(np.where(np.equal(self.kinds, "count"), -self.units[0] / self.units[1], np.nan).tolist()),
            is_observed=~np.isnan(self.x),
            is_set=self.intervened,
            contexts=self.contexts,
            given=len(self.given),
            worth=self.worth,
            is_padded=is_padded,
        )
