"""What an estimator is asked, and what it answers."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tttscl_jax.checks import Spline
from tttscl_jax.runtime import InputError
from tttscl_jax.tables import Data

_LEAST_ROWS = 10


class Question(NamedTuple):
    cause: int
    effect: int
    before: float  # as the table was standardised. NaN leaves the cause as it is
    after: np.ndarray  # [values]
    conditions: dict[int, np.ndarray]  # for some columns, the rows that the answer is about
    worths: np.ndarray | None = None  # if the effect has labels, what each counts for
    horizon: int = 1  # how many steps in time to follow. The cause is set in the first alone
    is_direct: bool = False

    def outcomes(self, values: np.ndarray) -> np.ndarray:
        """From the effect's column, with no gaps."""
        return values.astype(float) if self.worths is None else self.worths[values.round().astype(int)]


class Split(NamedTuple):
    """Two groups of rows, between which the effect changes sign."""

    column: int
    groups: list[tuple[float, float]]  # the least and the greatest value in each
    changes: list[float]


class Estimate(NamedTuple):
    changes: np.ndarray  # [draws, values, horizon]: in the effect's mean, if the cause comes first
    rows: int
    adjusted: tuple[int, ...]  # the columns that most draws adjust for
    without_overlap: float = 0.0  # the share of rows whose like seldom has one of the values
    split: Split | None = None


def require_rows(data: Data, question: Question, x: np.ndarray, is_asked: np.ndarray) -> None:
    """`x` is the cause, in the rows that can be used."""
    cause, effect = (repr(data.names[j]) for j in question[:2])
    these = "the rows that you ask about" if question.conditions else "the rows"
    if len(x) < _LEAST_ROWS or not is_asked.any():
        count = min(len(x), is_asked.sum())
        raise InputError(f"Only {count} of {these} can show what {cause} does to {effect}. That takes {_LEAST_ROWS}.")
    values = np.append(question.before, question.after)
    is_absent = data.levels[question.cause] and not np.isin(values[~np.isnan(values)], x).all()
    if is_absent or not np.ptp(x):
        raise InputError(f"Among {these}, {cause} does not take the values to compare. Ask about more rows.")


def moves(spline: Spline, question: Question, usual: np.ndarray) -> Float[np.ndarray, "contrasts features"]:
    """How the cause's features change from `before`, or from their `usual` means, to each value.

    No row says what lies past the data. So the curve goes on at its slope over the outer half of the range, and over
    each further range that slope changes by about its own size. If a value lies there, a second contrast for each value
    holds that change, for `bent`.
    """
    values = np.append(question.before, question.after)
    low, high = spline.knots[[0, -1]]
    beyond = np.nan_to_num(np.abs(values - values.clip(low, high)))[:, None] / (high - low)
    features = spline.at(values)
    rise = 2 * beyond * (features - spline.at(np.array([(low + high) / 2])))
    features = np.where(np.isnan(values)[:, None], usual, features + rise)
    parts = [features, rise * beyond / 2] if beyond.max() > 1e-4 else [features]
    return np.concatenate([part[1:] - part[0] for part in parts])


def bent(rng: np.random.Generator, changes: Float[np.ndarray, "m contrasts h"], values: int) -> np.ndarray:
    """From the effects of `moves` to those of the values."""
    if changes.shape[1] == values:
        return changes
    bend = rng.standard_normal(-(-len(changes) // 2))
    return changes[:, :values] + np.r_[bend, -bend][: len(changes), None, None] * changes[:, values:]
