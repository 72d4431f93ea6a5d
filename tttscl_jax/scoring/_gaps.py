"""Scores for a table with gaps, in which no filled cell counts as evidence for an edge.

Two families' scores can be compared only on the same rows. So the table of scores is built from small sets to large,

    score(S) = score(S without w) + gain(w, S),

where w is the member that adds least, and its gain is measured on the rows that have the whole family.
Other families have other rows. Each gain is therefore scaled to one number of rows, and its straight-line part is
taken from one covariance matrix of all the rows, so that equivalent linear graphs still tie.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.scoring._problem import MOST_ROWS, Problem

_CHANCE = 4.0  # nats: an idle parent seldom gains more, so a gain is scaled up only past this
_SEEN = 10.0  # nats: a weaker parent has only its own rows to speak for it
_ROWS_PER_VARIABLE = 5  # with fewer, a family's fit means nothing
_EM_ROUNDS = 100
_EM_TOLERANCE = 1e-4
_EM_OPERATIONS = 1e11  # the most that a wide table's rounds may take in all
_AT_ONCE = 1 << 22  # cells of working arrays


class Gaps:
    """Measures those gains.

    Args:
      problem: with at most `MOST_ROWS` rows.
      lines: `[views, d, m]`, each variable's first feature.
      cell_weights: `[d, m]`, which undo the selection that the gaps make.
      score: `(views, children, parents, also)`, the scores with and without strays, on the rows that have the
        family and the variable `also`.
    """

    def __init__(self, problem: Problem, lines: np.ndarray, cell_weights: np.ndarray, score: Callable) -> None:
        n, d = problem.rows, problem.variables
        self._score = score
        is_observed = problem.is_observed[:n, :d]
        self._cell_weights = cell_weights[:d, :n]
        self._counts = problem.weights[:n, :d].T
        self._lines = lines[:, :d, :n].astype(float)
        # Under interventions, no one covariance describes the rows.
        self._covariances = None
        if not problem.is_set.any():
            self._covariances = np.stack([_fit_normal(view.T, is_observed)[1] for view in self._lines])
        self.share = typical_rows(is_observed) / n

    def weakest(self, views: np.ndarray, children: np.ndarray, parents: Bool[np.ndarray, "f d"]) -> tuple:
        """Each family's weakest parent and its gain or, with no parents, the child and its score: by both scores."""
        owners, members = np.nonzero(parents)
        each = np.r_[: len(parents), owners]
        masks = parents[each]
        masks[len(parents) + np.arange(len(owners)), members] = False
        both = self._score(views[each], children[each], masks, np.r_[children, members])

        weakest, gains = np.zeros((2, len(parents)), int), np.zeros((2, len(parents)))
        sizes = parents.sum(1)
        for (k, scores), size in itertools.product(enumerate(both), np.unique(sizes)):
            some = sizes == size
            whole, without = np.split(scores, [len(parents)])
            listed = (part[some[owners]].reshape(some.sum(), size) for part in (members, without))
            weakest[k, some], gains[k, some] = self._of_one_size(views[some], children[some], whole[some], *listed)
        return weakest, gains

    def _of_one_size(
        self, views: np.ndarray, children: np.ndarray, whole: np.ndarray, members: np.ndarray, without: np.ndarray
    ) -> tuple:
        """`whole` is each family's score, and `without` that with each member left out, on the same rows."""
        common = self.share * self._counts[children].sum(1)
        weights = self._counts[children] * self._cell_weights[children]
        for member in members.T:
            weights *= self._cell_weights[member]
        rows = np.maximum(weights.sum(1, float) ** 2 / np.maximum((weights**2).sum(1, float), 1e-9), 1)
        if not members.size:
            return children, whole * np.minimum(common / rows, 1)

        gains = whole[:, None] - without
        place = gains.argmin(1)
        weakest = members[np.arange(len(members)), place]
        gain = gains.min(1) + np.log(rows) / 2  # with the BIC's penalty refunded

        ratio = common / rows
        scaled = _scale(gain, ratio)
        if self._covariances is not None:
            family = np.c_[children, members]
            own = rows * _information(self._matched_covariances(views, family, weights), place)
            shared = self._covariances[views[:, None, None], family[..., None], family[:, None]]
            # A parent may seem to act through straight lines only because they misfit the others.
            straight = np.where(gain > own - _CHANCE, 1, np.clip(gain / (own + 1e-9), 0, 1))
            pooled = straight * common * _information(shared, place) + _scale(gain - straight * own, ratio)
            scaled = np.where(gain > _SEEN, pooled, np.minimum(pooled, scaled))
        is_supported = rows >= _ROWS_PER_VARIABLE * (members.shape[1] + 1)
        return weakest, np.where(is_supported, scaled, 0) - np.log(np.maximum(common, rows)) / 2

    def _matched_covariances(self, views: np.ndarray, family: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def some(part: np.ndarray) -> np.ndarray:
            shares = (weights[part] / np.maximum(weights[part].sum(1, keepdims=True), 1))[:, None]
            lines = self._lines[views[part, None], family[part]]
            lines -= (lines * shares).sum(2, keepdims=True)
            return (lines * shares) @ lines.mT

        pieces = -(-family.size * weights.shape[1] // _AT_ONCE)
        return np.concatenate([some(part) for part in np.array_split(np.arange(len(family)), pieces)])


def typical_rows(is_observed: Bool[np.ndarray, "n d"]) -> float:
    """About how many rows have a given three variables."""
    return float((is_observed.mean(1) ** 3).sum())


def _scale(gain: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    by_chance = np.clip(gain, -_CHANCE, _CHANCE)
    return by_chance * np.minimum(ratio, 1) + (gain - by_chance) * ratio


def _information(covariances: Float[np.ndarray, "f p p"], place: np.ndarray) -> np.ndarray:
    """-log(1 - r^2) / 2, for the partial correlation r of the first variable with the parent at `place`."""
    precision = np.linalg.inv(covariances + 1e-6 * np.eye(covariances.shape[1]))
    each = np.arange(len(place))
    squared = precision[each, 0, place + 1] ** 2 / (precision[:, 0, 0] * precision[each, place + 1, place + 1])
    return -np.log1p(-np.minimum(squared, 1 - 1e-9)) / 2


def fill_gaps(rng: np.random.Generator, x: Float[np.ndarray, "n d"], is_free: Any = False) -> Float[np.ndarray, "n d"]:
    """Draws each gap given the rest of its row, under a normal, and moves it to the nearest value of its column.

    In the columns that are `is_free`, a draw stays where it fell, which keeps their covariances.
    """
    is_observed = ~np.isnan(x)
    mean, covariance = _fit_normal(x[:MOST_ROWS].astype(float), is_observed[:MOST_ROWS])
    precision = np.linalg.inv(covariance)
    filled = np.where(is_observed, x - mean, 0)
    for rows, columns, spread in _conditionals(precision, is_observed):
        noise = np.linalg.cholesky(spread) @ rng.normal(size=(*columns.shape, 1))
        filled[rows, columns] = _expected(filled, precision, rows, columns, spread) + noise[..., 0]
    filled += mean
    for j in np.flatnonzero(~is_observed.all(0) & is_observed.any(0) & ~np.asarray(is_free)):
        values = np.unique(x[is_observed[:, j], j])
        filled[:, j] = values[np.searchsorted((values[1:] + values[:-1]) / 2, filled[:, j])]
    return np.where(is_observed, x, filled).astype(x.dtype)


def _fit_normal(x: Float[np.ndarray, "n d"], is_observed: Bool[np.ndarray, "n d"]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance by EM (Dempster, Laird and Rubin, 1977), which holds if gaps follow other columns."""
    n, d = x.shape
    mean = np.where(is_observed, x, 0).sum(0) / np.maximum(is_observed.sum(0), 1)
    covariance = np.eye(d)
    # Only where variables begin to outnumber rows does the estimate need holding up.
    ridge = (1e-7 + min(d / typical_rows(is_observed), 1) ** 3) * np.eye(d)
    operations = n * d * d + ((~is_observed).sum(1) ** 3).sum()
    for _ in range(int(np.clip(_EM_OPERATIONS / operations, 5, _EM_ROUNDS))):
        precision = np.linalg.inv(covariance)
        filled = np.where(is_observed, x - mean, 0)
        unknown = np.zeros(d * d)
        for rows, columns, spread in _conditionals(precision, is_observed):
            filled[rows, columns] = _expected(filled, precision, rows, columns, spread)
            unknown += np.bincount((columns[..., None] * d + columns[:, None]).ravel(), spread.ravel(), d * d)
        mean += filled.mean(0)
        previous = covariance
        covariance = np.cov(filled.T, bias=True) + unknown.reshape(d, d) / n + ridge
        if np.abs(covariance - previous).max() < _EM_TOLERANCE:
            break
    return mean, covariance


def _conditionals(precision: np.ndarray, is_observed: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Batches of rows with as many gaps each: the rows, the gaps' columns, and their covariance given the rest."""
    counts = (~is_observed).sum(1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, -(-len(alike) * count * len(precision) // _AT_ONCE)):
            columns = np.nonzero(~is_observed[rows])[1].reshape(-1, count)
            yield rows[:, None], columns, np.linalg.inv(precision[columns[..., None], columns[:, None]])


def _expected(
    x: np.ndarray, precision: np.ndarray, rows: np.ndarray, columns: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """For centred rows that hold zero in their gaps."""
    pull = np.take_along_axis(x[rows[:, 0]] @ precision, columns, 1)
    return -(spread @ pull[..., None])[..., 0]
