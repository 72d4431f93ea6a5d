"""The rows that effects are estimated from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from tttscl_jax.scoring import reach_of
from tttscl_jax.tables import Data, pooled, traits_of


class Sample(NamedTuple):
    data: Data
    inflation: float  # how far the rows' dependence overstates the evidence
    traits: tuple[int, ...] = ()  # the columns that are constant within each subject
    between_subjects: float = 1.0  # how much less sure a trait's effect is than the rows make it seem


def sample_of(data: Data, inflation: float) -> Sample:
    subjects = pooled(data)
    return Sample(subjects.typical, inflation, tuple(traits_of(data)), 1 / subjects.kept)


def as_cause(data: Data, column: int) -> np.ndarray:
    """A value that lies far out alone would decide a slope, so it counts as unknown."""
    x = data.x[:, column]
    return np.where(as_outcome(data, column) == x, x, np.float32("nan"))


def as_outcome(data: Data, column: int) -> np.ndarray:
    """Leaving out the highest outcomes would bias a mean more than drawing them in does."""
    x = data.x[:, column]
    known = x[~np.isnan(x)]
    return x if data.levels[column] or not known.size else x.clip(*np.array(reach_of(known), x.dtype))


def left_alone(data: Data, columns: np.ndarray | list[int]) -> Bool[np.ndarray, " n"]:
    """The rows in which no experiment set any of the columns."""
    if data.intervened is None:
        return np.ones(len(data.x), bool)
    return np.logical_not(data.intervened[:, columns].any(1))


def complete(rows: Bool[np.ndarray, " n"], columns: Iterable[np.ndarray], least: float) -> Bool[np.ndarray, " n"]:
    """The rows that have each column in turn, passing over any that would leave fewer than `least`."""
    for x in columns:
        fewer = rows & ~np.isnan(x)
        rows = fewer if fewer.sum() >= least else rows
    return rows
