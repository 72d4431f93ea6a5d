"""Series from several subjects, each with levels of its own.

Two variables that are both high in some subjects would seem to act on each other. Under random levels, the likelihood
is that of independent rows once each subject's mean is shrunk to the share (Fuller and Battese, 1973)

    kept = 1 / sqrt(1 + steps * the levels' variance / the noise's variance).

A *trait* is a column that is constant within each subject, such as a trial's arm. Its effect lies in those means, so
it is judged between subjects, on as much evidence as they give.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special

from tttscl_jax.tables._data import Data

_LEVELS_BY_CHANCE = 1e-3
_NICKELL = 1.5  # beside lags, subjects' means fit this much better than chance even where there are none (1981)


class Pooled(NamedTuple):
    searched: Data  # its rows are independent, and a trait's effect is shrunk with the means
    typical: Data  # each subject is near the usual level for its traits, whose effects keep their size
    kept: float = 1.0
    steps: float = 0.0  # of a subject, on average. Zero if the levels do not differ


def traits_of(data: Data) -> list[int]:
    if data.subjects is None:
        return []
    return [j for j in data.contexts if pd.Series(data.x[:, j]).groupby(data.subjects).nunique().max() == 1]


def pooled(data: Data) -> Pooled:
    """`data` has its lags."""
    numeric = [j for j in range(data.window) if not data.levels[j] and j not in data.contexts]
    if data.subjects is None or not numeric:
        return Pooled(data, data)
    x = data.within_reach()[:, numeric].astype(float)
    traits = _trait_design(data)
    is_present = np.less(numeric, data.own)
    present, past = np.nan_to_num(x[:, is_present]), np.nan_to_num(x[:, ~is_present])
    ratio = _variance_ratio(present, past, traits, data.subjects)
    if not ratio:
        return Pooled(data, data)

    steps = np.bincount(data.subjects)[data.subjects]
    kept = 1 / np.sqrt(1 + steps[:, None] * ratio)
    means = np.nan_to_num(_means(x, data.subjects))
    by_traits = _fitted(means, traits)
    typical = data.x[:, numeric] - (1 - kept) * (means - by_traits)
    searched = typical - (1 - kept.mean()) * (by_traits - by_traits.mean(0))

    def holding(values: np.ndarray) -> Data:
        x = data.x.copy()
        x[:, numeric] = values
        return data._replace(x=x, kinds=tuple("continuous" if j in numeric else k for j, k in enumerate(data.kinds)))

    return Pooled(holding(searched), holding(typical), float(kept.mean()), float(1 / np.mean(1 / steps)))


def _trait_design(data: Data) -> np.ndarray:
    columns = [np.ones((len(data.x), 1))]
    for j in traits_of(data):
        values = np.nan_to_num(_means(data.x[:, j, None], data.subjects))
        columns.append(values == np.arange(1, data.levels[j]) if data.levels[j] else values)
    return np.concatenate(columns, 1, dtype=float)


def _variance_ratio(present: np.ndarray, past: np.ndarray, traits: np.ndarray, subjects: np.ndarray) -> float:
    """The levels' over the noise's, where it is largest. Zero if chance, the past and the traits explain them."""
    n, count = len(subjects), len(np.unique(subjects))
    between, within = count - np.linalg.matrix_rank(traits), n - count - past.shape[1]
    if between < 1 or within < count:
        return 0.0
    slopes = np.linalg.lstsq(past - _means(past, subjects), present - _means(present, subjects))[0]
    residuals = present - past @ slopes
    levels = _means(residuals, subjects)
    inner = ((residuals - levels) ** 2).sum(0) + 1e-6 * n
    without = ((present - _fitted(present, np.c_[traits, past])) ** 2).sum(0)
    chances = scipy.special.fdtrc(between, within, np.maximum(without / inner - 1, 0) * within / between / _NICKELL)
    ratios = ((levels - _fitted(levels, traits)) ** 2).sum(0) / between / (inner / within)
    return float((ratios - 1)[chances < _LEVELS_BY_CHANCE / len(chances)].max(initial=0) * count / n)


def _means(values: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
    return pd.DataFrame(values).groupby(subjects).transform("mean").to_numpy()


def _fitted(y: np.ndarray, design: np.ndarray) -> np.ndarray:
    return design @ np.linalg.lstsq(design, y)[0]
