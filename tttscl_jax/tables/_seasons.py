"""Trends and seasons: what the clock explains of a variable, beyond what its own past does.

A period's evidence is what a sine and a cosine of it add to an autoregression. One Fourier transform of the
residuals, and one of each regressor, give that for every period at once.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
from jaxtyping import Float, Int

_MOST_SEASONS = 2  # each takes two of a variable's parents
_HARMONICS = np.arange(1, 4)  # the curves of a sine and a cosine reach about this far
_LEAST_CYCLES = 2.5  # anything slower is a trend
_TREND_DEGREE = 3
_MARGIN = 6.0  # nats beyond the best that chance would give among all the periods and variables
_WITNESSES = 5  # variables, on which a season is confirmed
_OVERSAMPLING = 32  # the phase then drifts by under a tenth of a radian from end to end
_LONGEST_TRANSFORM = 1 << 22
_CELLS = 1 << 24  # of all the transforms in one scan, past which only the first variables are scanned


class Calendar(NamedTuple):
    has_trend: bool
    periods: list[float]  # in steps


def calendar_of(
    steps: Int[np.ndarray, " n"], present: Float[np.ndarray, "n d"], past: Float[np.ndarray, "n lags d"]
) -> Calendar:
    """The arrays may have gaps."""
    t = steps - steps.min()
    span = int(t.max()) + 1
    trend = np.polynomial.legendre.legvander(2 * t / span - 1, _TREND_DEGREE)
    size = scipy.fft.next_fast_len(min(_OVERSAMPLING * span, max(_LONGEST_TRANSFORM, 2 * span)), real=True)
    regressions = []
    for y, lags in zip(present.T, past.transpose(2, 0, 1), strict=True):
        rows = np.flatnonzero(~np.isnan(y) & ~np.isnan(lags).any(1))
        if len(rows) > 10 * (_TREND_DEGREE + 1):
            regressions.append((rows, y[rows], lags[rows]))
    if not regressions:
        return Calendar(False, [])

    known = trend
    periods: list[float] = []
    scanned = regressions[: max(_CELLS // size, 8)]
    chance = np.log(span * len(scanned)) + _MARGIN
    while len(periods) < _MOST_SEASONS and span < 20 * len(t):
        gains = np.stack([_gains(t[rows], y, np.c_[known[rows], lags], size) for rows, y, lags in scanned])
        gains[:, : int(_LEAST_CYCLES * size / span) + 1] = 0
        if gains.max() < chance:
            break
        # The variables that have the season pin its period down together.
        frequency = _fundamental(np.maximum(gains - _MARGIN, 0).sum(0), size // span) / size
        angles = 2 * np.pi * frequency * t[:, None] * _HARMONICS
        waves = np.c_[np.sin(angles), np.cos(angles)]
        # Feedback between variables makes loose cycles, which the others' past explains.
        witnesses = [scanned[k] for k in np.argsort(-gains[:, round(frequency * size)])[:_WITNESSES]]
        beyond = [
            _gain_beyond_others(y, np.c_[known[rows], lags], past[rows], waves[rows]) for rows, y, lags in witnesses
        ]
        # An idle column gains half a nat.
        if np.maximum(np.array(beyond) - waves.shape[1] / 2, 0).sum() < chance:
            break
        periods.append(1 / frequency)
        known = np.c_[known, waves]

    steady = np.delete(known, np.arange(1, _TREND_DEGREE + 1), 1)
    has_trend = any(
        _gain(y, np.c_[steady[rows], lags], trend[rows]) > _TREND_DEGREE * np.log(len(y)) / 2
        for rows, y, lags in regressions
    )
    return Calendar(has_trend, periods)


def _gain(y: np.ndarray, design: np.ndarray, further: np.ndarray) -> float:
    """What the further columns add to a regression's log-likelihood."""
    without, within = ((_residuals(y, _basis(x)) ** 2).sum() + 1e-9 for x in (design, np.c_[design, further]))
    return float(len(y) / 2 * np.log(without / within))


def _gain_beyond_others(y: np.ndarray, design: np.ndarray, past: np.ndarray, further: np.ndarray) -> float:
    """`_gain`, beside the most telling of all the variables' lags: one for every twenty rows."""
    others = np.nan_to_num(past.reshape(len(y), -1))
    ranking = np.argsort(-np.abs(_residuals(y, _basis(design)) @ others))
    return _gain(y, np.c_[design, others[:, ranking[: len(y) // 20]]], further)


def _fundamental(evidence: np.ndarray, resolution: int) -> float:
    """The peak's place; or a whole fraction of it, if there is a season there too, as a weekly spike has."""
    peak = int(evidence.argmax())
    for harmonic in _HARMONICS[:0:-1]:
        if peak > 2 * harmonic * resolution and evidence[round(peak / harmonic)] > max(_MARGIN, evidence[peak] / 10):
            return peak / int(harmonic)
    return peak


def _gains(t: np.ndarray, y: np.ndarray, design: np.ndarray, size: int) -> np.ndarray:
    """In nats, for each frequency k / size. With e = exp(i w t), and Q a basis of the design,

    share explained = 2 |e . residuals|^2 / (n - |e . Q|^2) / |residuals|^2
    """
    basis = _basis(design)
    residuals = _residuals(y, basis)

    def power(values: np.ndarray) -> np.ndarray:
        return np.abs(scipy.fft.rfft(np.bincount(t, values).astype(np.float32), size)) ** 2

    n = len(y)
    free = np.maximum(n - sum(map(power, basis.T)), 0.05 * n)
    shares = 2 * power(residuals) / free / ((residuals**2).sum() + 1e-9)
    # Monotone without bound, so that a peak stays a peak where the approximation takes the share past one.
    return (n - basis.shape[1]) / 2 * (shares + shares**2 / 2)


def _basis(design: np.ndarray) -> np.ndarray:
    vectors, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return vectors[:, sizes > 1e-6 * sizes[0]]


def _residuals(y: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return y - basis @ (basis.T @ y)
