"""Whether neighbouring rows are alike, beyond what sorting explains; and what is new in each row if they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.special
from jaxtyping import Bool, Float

from tttscl_jax.checks._verdict import FALSE_ALARMS, Verdict, listed, normal_scores, verdict

_ROWS = 20_000  # the first ones are tested
_BLOCK = 25  # rows over which a column's dependence on a sort key counts as straight
_NEGLIGIBLE = 0.05
_LAGS = 30
_PERSISTENT = 0.8  # autocorrelations at which rows are worth a fifth of their number
_MOSTLY_PERSISTENT = 0.5  # and three fifths
_TRENDING = 0.9
_HELD = 0.1
_REGULAR = 0.7  # the share of a calendar's steps that are alike
_RESETS = 0.15  # at most this share of a sorted column's changes go back, each to start a group again
_RESET_SIZE = 1.2  # and on average by this many standard deviations, where a river rises by less
_MOST_PREDICTORS = 20
_ROWS_PER_PREDICTOR = 25
_MEMORY = 10  # rows, of the running mean that follows a trend


class Dependence(NamedTuple):
    keys: list[int]  # the columns that the table is sorted by
    autocorrelation: np.ndarray  # [d], from one row to the next. Zero where it is within chance
    # How much more a correlation varies than over independent rows (Bartlett, 1935), between the two worst columns
    # or directions.
    inflation: float
    is_drifting: bool  # whether the variables' own noises carry over from row to row, as in a time series


def dependence_of(
    x: Float[np.ndarray, "n d"], is_categorical: Bool[np.ndarray, " d"], regimes: np.ndarray
) -> Dependence:
    """`regimes` labels the rows that one experiment gave, which may well stand together."""
    x = x[:_ROWS]
    z = normal_scores(x)
    groups = _runs(regimes[:_ROWS])
    keys, groups, key = _sort_keys(x, z, is_categorical, groups if groups[-1] < len(x) / _BLOCK else 0 * groups)
    is_grouped = key is not None or groups[-1] > 0
    z = _within_groups(z, groups, None if key is None else z[:, key]) * ~np.isnan(x)
    z[:, keys] = 0

    curves = _autocorrelations(z)
    # A column that is mostly one value has few rows that count, so the standard error comes from the products.
    products = z[1:] * z[:-1]
    t = products.sum(0) / np.sqrt(np.maximum((products**2).sum(0), (z**2).sum(0) ** 2 / len(z)) + 1e-9)
    # Taking out the groups' means leaves neighbours a little unlike. Even without, that is rare, so it needs more.
    t = t if is_grouped else np.where(t < 0, -t - 1, t)
    is_dependent = (t > -scipy.special.ndtri(FALSE_ALARMS / len(t))) & (np.abs(curves[0]) > _NEGLIGIBLE)
    curves *= is_dependent
    overlaps = curves.T @ curves * (1 - np.eye(len(t)))
    # A column that holds still for many rows is a setting of a designed experiment, and its changes are no noise.
    is_held = is_dependent & ~is_categorical & ((np.diff(x, axis=0) != 0).mean(0) < _HELD)
    persistence, directions = _persistent_directions(z[:, is_dependent])
    # Rows that are sorted by something unseen are alike in one direction, which no correlation is the worse for.
    # Ranks cannot tell that from several trends.
    overlap = overlaps.max()
    if (curves[0] > _TRENDING).sum() < 2:
        overlap = min(overlap, _autocorrelations(directions[:, -2:]).prod(1).sum() if len(persistence) > 1 else 0)
    is_drifting = not is_held.any() and _drifts(z[:, is_dependent & ~is_categorical])
    return Dependence(keys, curves[0], 1 + 2 * max(float(overlap), 0), is_drifting)


def _autocorrelations(z: Float[np.ndarray, "n k"]) -> Float[np.ndarray, "lags k"]:
    lags = range(1, np.clip(len(z) // 10, 1, _LAGS) + 1)
    return np.array([(z[lag:] * z[:-lag]).sum(0) for lag in lags]) / ((z**2).sum(0) + 1e-9)


def _persistent_directions(z: Float[np.ndarray, "n k"]) -> tuple[np.ndarray, np.ndarray]:
    """Uncorrelated mixtures of the columns, with each one's autocorrelation, in rising order."""
    z = z[:, : max(len(z) // _ROWS_PER_PREDICTOR, 2)]
    if not z.size:
        return np.zeros(0), z
    lagged = z[1:].T @ z[:-1]
    persistence, axes = scipy.linalg.eigh((lagged + lagged.T) / 2, z.T @ z + 1e-6 * len(z) * np.eye(z.shape[1]))
    return persistence, z @ axes


def _drifts(z: Float[np.ndarray, "n k"]) -> bool:
    """Drift takes at least two directions."""
    persistence, _ = _persistent_directions(z)
    return len(persistence) > 1 and bool(
        persistence[-2] > _PERSISTENT or np.median(persistence[:-1]) > _MOSTLY_PERSISTENT
    )


def _runs(labels: np.ndarray) -> np.ndarray:
    return np.append(0, labels[1:] != labels[:-1]).cumsum()


def _sort_keys(
    x: np.ndarray, z: np.ndarray, is_categorical: np.ndarray, groups: np.ndarray
) -> tuple[list[int], np.ndarray, int | None]:
    """The keys; the groups of rows that the coarse ones form; and the last key, if it is too fine to form any."""
    filled = pd.DataFrame(x).ffill().bfill().to_numpy()
    keys: list[int] = []
    while True:
        changes = np.diff(filled, axis=0) * (np.diff(groups) == 0)[:, None]
        is_monotone = (changes >= 0).all(0) | (changes <= 0).all(0)
        # Categories may be sorted by any rule, so each need only keep to one run.
        for j in np.flatnonzero(is_categorical):
            is_monotone[j] = np.count_nonzero(changes[:, j]) + groups[-1] < len(np.unique(groups + 1j * filled[:, j]))
        counts = np.count_nonzero(changes, axis=0)
        options = np.flatnonzero(is_monotone & (counts > 0))
        if not options.size:
            starts = _unrecorded_groups(changes, np.diff(z, axis=0), is_categorical)
            if starts is None:
                return keys, groups, None
            groups = _runs(groups + 1j * np.append(0, starts.cumsum()))
            continue
        key = int(options[counts[options].argmin()])
        keys.append(key)
        if groups[-1] + counts[key] > len(x) / 4:
            return keys, groups, key
        groups = _runs(groups + 1j * filled[:, key])


def _unrecorded_groups(changes: np.ndarray, jumps: np.ndarray, is_categorical: np.ndarray) -> np.ndarray | None:
    """Where groups start, if a column is sorted within each: it runs one way, and now and then jumps back."""
    for j in np.flatnonzero(~is_categorical):
        is_back = min(changes[:, j] < 0, changes[:, j] > 0, key=np.sum)
        onward = np.abs(changes[~is_back, j])
        step = np.median(onward)
        is_calendar = step > 0 and np.isclose(onward, step, 0.01).mean() > _REGULAR  # as the days of a month are
        is_seldom = 0 < is_back.sum() <= _RESETS * (~is_back).sum() and 2 * is_back.sum() <= np.count_nonzero(onward)
        if is_seldom and not is_calendar and np.abs(jumps[is_back, j]).mean() > _RESET_SIZE:
            return is_back
    return None


def _within_groups(z: np.ndarray, groups: np.ndarray, key: np.ndarray | None) -> np.ndarray:
    """What the groups' means leave; or, given a key, what a line in it leaves of each block of rows."""
    if key is None:
        return z - pd.DataFrame(z).groupby(groups).transform("mean").to_numpy()
    blocks = _runs(groups + 1j * (np.arange(len(z)) // _BLOCK))
    centred = _within_groups(np.c_[key, z], blocks, None)
    moments = pd.DataFrame(centred * centred[:, :1]).groupby(blocks).transform("mean").to_numpy()
    return centred[:, 1:] - centred[:, :1] * moments[:, 1:] / (moments[:, :1] + 1e-12)


def innovations(x: Float[np.ndarray, "n d"], columns: np.ndarray) -> Float[np.ndarray, "n d"]:
    """The `columns`, less what earlier rows predict of them, standardised. The first row has no past, and is NaN.

    A linear system whose noises drift has the same graph in its innovations, and those are independent.
    """
    frame = pd.DataFrame(x[:, columns].astype(float))
    previous = frame.ffill().shift().fillna(0).to_numpy()
    trend = frame.ewm(_MEMORY).mean().shift().fillna(0).to_numpy()
    closeness = np.abs(previous.T @ previous) / ((previous**2).sum(0) + 1e-9) ** 0.5 + np.diag([np.inf] * len(columns))
    count = int(np.clip(len(x) // _ROWS_PER_PREDICTOR, 1, _MOST_PREDICTORS))

    new = x.copy()
    new[0] = np.nan
    for k, j in enumerate(columns):
        rows = ~np.isnan(new[:, j])
        design = np.c_[np.ones(len(x)), trend[:, k], previous[:, np.argsort(-closeness[k])[:count]]][rows]
        residuals = x[rows, j] - design @ np.linalg.lstsq(design, x[rows, j])[0]
        new[rows, j] = residuals / max(residuals.std(), 1e-6)
    return new


def unexplained(present: Float[np.ndarray, "n d"], past: Float[np.ndarray, "n p"]) -> Float[np.ndarray, "n d"]:
    """What a greedy regression on the past leaves of each column, on the rows that are tested."""
    present, past = present[:_ROWS], past[:_ROWS]
    is_known = ~np.isnan(present) & ~np.isnan(past).any(1, keepdims=True)
    if is_known.mean() < 0.5:
        is_known = ~np.isnan(present)
    x, y = (np.nan_to_num(values - np.nanmean(values, 0)).astype(float) for values in (past, present))
    gram, crosses = x.T @ x, x.T @ y
    count = int(np.clip(len(x) // _ROWS_PER_PREDICTOR, 2, _MOST_PREDICTORS))
    for j, cross in enumerate(crosses.T):
        chosen: list[int] = []
        for _ in range(min(count, len(gram))):
            slopes = np.linalg.pinv(gram[np.ix_(chosen, chosen)]) @ gram[chosen]
            left = np.diag(gram) - (slopes * gram[chosen]).sum(0) + 1e-6
            chosen.append(int(((cross - cross[chosen] @ slopes) ** 2 / left).argmax()))
        y[:, j] -= x[:, chosen] @ np.linalg.lstsq(gram[np.ix_(chosen, chosen)], cross[chosen])[0]
    return np.where(is_known, y, np.nan)


def check_rows(
    names: Sequence[str],
    repeats: int,
    dependence: Dependence,
    inflation: float,
    *,
    has_innovations: bool,
    has_lags: bool,
) -> Verdict:
    worst = np.argsort(-np.abs(dependence.autocorrelation))[: np.count_nonzero(dependence.autocorrelation)]
    messages = []
    if repeats:
        messages.append(
            f"{repeats:,} rows repeat an earlier one in every column, too exactly for chance. They were kept, and the "
            f"rows were counted as {1 / inflation:.0%} of their number. Check for a doubled export or a join."
        )
    if worst.size:
        remedy = f" The rows were counted as {1 / inflation:.0%} of their number." * (inflation > 1.01)
        if has_innovations:
            remedy += " What is new in each row, given the rows before it, was searched too, and shares the answer."
        columns = listed([f"{names[j]!r} ({dependence.autocorrelation[j]:.2f})" for j in worst])
        messages.append(
            f"The lags do not explain all that carries over from step to step in {columns}.{remedy} Raise --lags."
            if has_lags
            else f"Rows are not independent: neighbouring ones are correlated in {columns}.{remedy} "
            "If they are steps in time, use --lags. Otherwise add the subject or batch as a column and name it in "
            "--context or, if the order means nothing, shuffle the rows."
        )
    return verdict(
        " ".join(messages),
        [names[j] for j in worst],
        repeated_rows=repeats,
        autocorrelation=dependence.autocorrelation[worst].round(3).tolist(),
        sorted_by=[names[j] for j in dependence.keys],
    )
