"""From the user's table to the views of it that are searched, with the checks that come before the search."""

from typing import Any, NamedTuple

import numpy as np

from tttscl_jax.checks import (
    Dependence,
    Verdict,
    check_exact,
    check_rows,
    copies_of_rows,
    dependence_of,
    exact_relations,
    innovations,
    noiseless_series,
    row_hashes,
    unexplained,
)
from tttscl_jax.posterior._targets import possibly_soft
from tttscl_jax.runtime import Job
from tttscl_jax.settings import INNOVATIONS, SOFT, Parts, may_use
from tttscl_jax.tables import Data, pooled, softened

_FEW_INCOMPLETE = 0.05  # up to this share of the rows, leaving them out loses little and is several times quicker
_JITTER = 0.005  # standard deviations: five times what float32 can tell apart
_LEAST_SHARE = 0.2  # of the answer, that a view keeps however little its rows are worth


class View(NamedTuple):
    """One model of the table. Its posterior gets a share of the answer."""

    data: Data
    parts: Parts
    labels: dict[int, np.ndarray]  # for each variable that was recoded, the user's code of each of ours
    inflation: float  # how much dependence between rows overstates the evidence
    name: str = ""  # says how it came from the table's own view
    share: float = 1.0
    subject_steps: float = 0.0  # if subjects have levels of their own: how many steps each has, on average
    soft: np.ndarray = np.zeros(0, bool)  # the targets whose interventions it reads as soft
    log_odds: np.ndarray | None = None  # of edges, from rows that the search does not read

    @property
    def is_innovations(self) -> bool:
        """Whether the rows hold what is new in each of the user's."""
        return self.name.startswith("innovations")

    @property
    def modelled(self) -> Data:
        return softened(self.data, self.soft)

    def further(self, step: str, **changes: Any) -> "View":
        return self._replace(name=f"{self.name}_{step}".lstrip("_"), **changes)


def views_of(job: Job, rng: np.random.Generator, data: Data, parts: Parts) -> tuple[list[View], dict[str, Verdict]]:
    """The table as it is and, if its rows drift, what is new in each; and the checks."""
    subjects = pooled(data)
    data = subjects.searched
    x = data.within_reach()
    is_categorical = np.array(data.levels[: data.own]) > 0
    flags = np.zeros((len(x), 0)) if data.intervened is None else data.intervened[:, data.intervened.any(0)]
    groups = [j for j in (*data.contexts, *data.having("regime")) if data.levels[j]]
    regimes = row_hashes(np.c_[flags, x[:, groups]])
    past = data.having("lag", "trend", "season")

    # In a series, a row that comes again is another step. Counted rows have no order, and repeat as they should.
    repeats, worth = (0, 1.0) if past or data.is_counted else copies_of_rows(np.c_[data.x, flags])
    data = data._replace(worth=worth)
    numbers = np.flatnonzero(np.less_equal(data.levels[: data.own], 2))
    relations = exact_relations(data.among_others().x, data.units, numbers)
    tested = unexplained(x[:, : data.own], x[:, past]) if past else x[:, : data.own].copy()
    noiseless = [j for j in noiseless_series(x[:, : data.own], tested) if j not in data.contexts] if past else []
    tested[:, list(data.contexts)] = 0  # nothing is claimed of how they come about
    dependence = dependence_of(tested * (not data.is_counted), is_categorical & (not past), regimes)

    inflation = max(dependence.inflation, 1 / worth)
    views = [View(data, parts, {}, inflation, subject_steps=subjects.steps)]
    if dependence.is_drifting and not past and may_use(job, INNOVATIONS, parts.obstacles):
        views = _beside_innovations(views[0], dependence, regimes)
    checks = {
        "independent_rows": check_rows(
            data.names, repeats, dependence, inflation, has_innovations=len(views) > 1, has_lags=bool(past)
        ),
        "exact_relations": check_exact(data.names, relations, noiseless),
    }
    for check in checks.values():
        if not check["passed"]:
            job.warn(check["message"])
    if parts.supports("views"):  # any other score may need the rows and the codes as they are
        views = [_prepared(rng, view, relations) for view in views]
    if data.intervened is not None and may_use(job, SOFT, parts.obstacles):
        views = [view._replace(soft=possibly_soft(view.data)) for view in views]
    return views, checks


def _beside_innovations(table: View, dependence: Dependence, regimes: np.ndarray) -> list[View]:
    """The two views share the answer by how many independent rows each is worth."""
    data = table.data
    is_categorical = np.array(data.levels[: data.own]) > 0
    drifting = np.setdiff1d(np.flatnonzero(~is_categorical), [*dependence.keys, *data.contexts]).astype(int)
    kinds = tuple("continuous" if j in drifting else kind for j, kind in enumerate(data.kinds))
    new = data._replace(x=innovations(data.within_reach(), drifting), kinds=kinds).rows(slice(1, None))
    inflation = dependence_of(new.x[:, : data.own], is_categorical, regimes[1:]).inflation
    share = float(np.clip(inflation / (inflation + table.inflation), _LEAST_SHARE, 1 - _LEAST_SHARE))
    return [table._replace(share=share), table.further("innovations", data=new, inflation=inflation, share=1 - share)]


def _prepared(rng: np.random.Generator, view: View, relations: list[list[int]]) -> View:
    """So that the search depends neither on the order of the rows nor on the names of the labels."""
    data = view.data
    is_complete = ~np.isnan(data.x).any(1)
    if is_complete.mean() >= 1 - _FEW_INCOMPLETE:
        data = data.rows(is_complete)
    data, labels = _by_frequency(data)
    data = data.rows(np.argsort(row_hashes(data.x), kind="stable")[rng.permutation(len(data.x))])
    # At float32's floor, the member with the least spread would win. With noise on each, they compete fairly.
    for j in {j for members in relations for j in members if data.kinds[j] == "continuous"}:
        data.x[:, j] += _JITTER * rng.normal(size=len(data.x))
    return view._replace(data=data, labels=labels)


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
