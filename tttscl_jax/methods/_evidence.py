"""From the user's table to the rows that the search reads, with the checks that come before it."""

from typing import NamedTuple

import numpy as np

from tttscl_jax.checks import (
    Verdict,
    check_exact,
    check_rows,
    dependence_of,
    exact_relations,
    innovations,
    repeated_rows,
    row_hashes,
    unexplained,
)
from tttscl_jax.methods._data import Data

_FEW_INCOMPLETE = 0.05  # up to this share of the rows, leaving them out loses little and is several times quicker
_JITTER = 0.005  # standard deviations: five times what float32 can tell apart


class Evidence(NamedTuple):
    data: Data  # independent rows, as far as they can be made so
    labels: dict[int, np.ndarray]  # for each variable that was recoded, the user's code of each of ours
    is_filtered: bool  # whether they hold what is new in each of the user's rows
    inflation: float  # how much dependence between rows still overstates the evidence
    checks: dict[str, Verdict]
    raw_inflation: float = 1.0  # and how much it does in the user's own rows, with their repeats


def evidence_of(rng: np.random.Generator, data: Data, *, keeps_layout: bool = False) -> Evidence:
    """With `keeps_layout`, the rows and the codes stay as they are, but for repeats: a user's score may need them."""
    is_categorical = np.array(data.levels) > 0
    flags = np.zeros((len(data.x), 0)) if data.intervened is None else data.intervened[:, data.intervened.any(0)]
    past = data.having("lag", "trend", "season")
    # In a series, a row that comes again is another step.
    is_repeat = repeated_rows(np.c_[data.x, flags] if flags.size else data.x) & (not past)
    data = data.rows(~is_repeat)
    groups = [j for j in (*data.contexts, *data.having("regime")) if is_categorical[j]]
    regimes = row_hashes(np.c_[flags[~is_repeat], data.x[:, groups]])
    relations = exact_relations(data.x, data.units, np.flatnonzero(~is_categorical[: data.own]))

    tested = unexplained(data.x[:, : data.own], data.x[:, past]) if past else data.x[:, : data.own].copy()
    tested[:, list(data.contexts)] = 0  # nothing is claimed of how they come about
    is_categorical = is_categorical[: data.own]
    dependence = remaining = dependence_of(tested, is_categorical & (not past), regimes)
    drifting = np.setdiff1d(np.flatnonzero(~is_categorical), [*dependence.keys, *data.contexts]).astype(int)
    is_filtered = dependence.is_drifting and not keeps_layout and not past
    if is_filtered:
        kinds = tuple("continuous" if j in drifting else kind for j, kind in enumerate(data.kinds))
        data = data._replace(x=innovations(data.x, drifting), kinds=kinds).rows(slice(1, None))
        remaining = dependence_of(data.x[:, : data.own], is_categorical, regimes[1:])
    checks = {
        "independent_rows": check_rows(
            data.names, int(is_repeat.sum()), dependence, is_filtered=is_filtered, has_lags=bool(past)
        ),
        "exact_relations": check_exact(data.names, relations),
    }
    raw_inflation = float(dependence.inflation / (1 - is_repeat.mean()))
    if keeps_layout:
        return Evidence(data, {}, is_filtered, remaining.inflation, checks, raw_inflation)

    is_complete = ~np.isnan(data.x).any(1)
    if is_complete.mean() >= 1 - _FEW_INCOMPLETE:
        data = data.rows(is_complete)
    data, labels = _by_frequency(data)
    # Sorted by content and then shuffled, the rows do not depend on the order that they came in.
    data = data.rows(np.argsort(row_hashes(data.x), kind="stable")[rng.permutation(len(data.x))])
    # At float32's floor, the member with the least spread would win. With noise on each, they compete fairly.
    for j in {j for members in relations for j in members if not data.is_ordered[j]}:
        data.x[:, j] += _JITTER * rng.normal(size=len(data.x))
    return Evidence(data, labels, is_filtered, remaining.inflation, checks, raw_inflation)


def _by_frequency(data: Data) -> tuple[Data, dict[int, np.ndarray]]:
    """Categories get codes that do not depend on their names: the commonest first, and ties by their rows' numbers."""
    categorical = np.flatnonzero(data.levels)
    if not categorical.size:
        return data, {}
    x = data.x.copy()
    sums = np.nansum(np.delete(x, categorical, 1), 1, dtype=float)
    labels = {}
    for j in categorical.tolist():
        rows = np.flatnonzero(~np.isnan(x[:, j]))
        codes = x[rows, j].astype(int)
        first = np.full(data.levels[j], len(x))
        np.minimum.at(first, codes, rows)
        counts, totals = (np.bincount(codes, weights, data.levels[j]) for weights in (None, sums[rows]))
        labels[j] = np.lexsort([first, totals.round(4), -counts])
        x[rows, j] = np.argsort(labels[j])[codes]
    return data._replace(x=x), labels
