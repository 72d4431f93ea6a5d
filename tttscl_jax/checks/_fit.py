"""Whether tables that are synthesised from the fitted models resemble the real one.

Real and synthetic rows are pooled. If they have one distribution, a row's nearest neighbours say nothing of which
sort it is (Schilling, 1986). That is tested for each variable together with its parents.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.spatial
import scipy.special
from jaxtyping import Bool, Float

from tttscl_jax.checks._verdict import Verdict, listed, normal_scores, verdict

_ROWS = 1000  # the most that are tested, so that a long table is not failed for a trifle
_CELLS = 30_000  # a wide table makes up for fewer rows with more families
_SYNTHETIC_PER_ROW = 3
_NEIGHBOURS = 15
_LEAST_ROWS = 20
_SELECTIVE = 3.5  # standard errors
# In standard errors. Families share variables, and the statistic leans right, so these lie beyond a normal's quantiles.
_MOST_OVERALL = 4.0
_MOST_FOR_ONE = 5.0


class Misfit(NamedTuple):
    errors: np.ndarray  # [d]: how far like rows cluster in each family, in standard errors

    @property
    def overall(self) -> float:
        """Their sum, on the same scale. One family that is far out counts too."""
        return float(
            max(self.errors.sum() / np.sqrt(len(self.errors)), self.errors.max() - _MOST_FOR_ONE + _MOST_OVERALL)
        )

    @property
    def is_poor(self) -> bool:
        return self.overall > _MOST_OVERALL


def synthetic_rows_needed(rows: int, variables: int) -> int:
    return _SYNTHETIC_PER_ROW * min(rows, _ROWS, max(_CELLS // variables, _ROWS // 4))


def misfit_of(
    rng: np.random.Generator,
    real: Float[np.ndarray, "n d"],
    synthetic: Float[np.ndarray, "m d"],
    dag: Bool[np.ndarray, "d children"],
) -> Misfit:
    """`real` may have gaps. A family is tested on the rows that have all of it."""
    needed = synthetic_rows_needed(*real.shape)
    real = real[: needed // _SYNTHETIC_PER_ROW]
    synthetic = synthetic[:needed]
    pooled = np.concatenate([real, synthetic])
    is_real = np.arange(len(pooled)) < len(real)
    # Ties are broken at random, and rounding must not break them first.
    order = rng.permutation(len(pooled))
    pooled = pooled[order].round(5)
    ranks = np.argsort(np.argsort(pooled + 1e-7 * rng.random(pooled.shape), 0), 0)
    is_known = ~np.isnan(pooled)
    scores = scipy.special.ndtri(np.where(is_known, (ranks + 0.5) / np.maximum(is_known.sum(0), 1), 0.5))

    is_selected = _has_selective_gaps(real)

    def error(family: np.ndarray) -> float:
        if is_selected[family].any():
            return 0.0
        rows = is_known[:, family].all(1)
        return _clustering(scores[np.ix_(rows, family)], is_real[order][rows])

    return Misfit(np.array([error(np.append(j, np.flatnonzero(parents))) for j, parents in enumerate(dag.T)]))


def _has_selective_gaps(x: Float[np.ndarray, "n d"]) -> Bool[np.ndarray, " d"]:
    """Where gaps follow another column, the rows that remain are unlike the synthetic ones for that reason alone."""
    gaps = np.isnan(x) - np.isnan(x).mean(0)
    if not gaps.any():
        return np.zeros(x.shape[1], bool)
    scores = normal_scores(x)
    return (np.abs(gaps.T @ scores) > _SELECTIVE * np.sqrt((gaps**2).T @ scores**2) + 1e-6).any(1)


def _clustering(points: Float[np.ndarray, "n k"], is_real: Bool[np.ndarray, " n"]) -> float:
    """The correlation between the sorts of neighbouring rows, over its standard error."""
    if min(is_real.sum(), (~is_real).sum()) < _LEAST_ROWS:
        return 0.0
    # Whitened, the thin direction of a tight relation counts as much as the others.
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
    points = points @ axes / np.sqrt(np.abs(variances) + 1e-6)
    neighbours = scipy.spatial.KDTree(points).query(points, 1 + _NEIGHBOURS, eps=1)[1][:, 1:]
    sorts = (is_real - is_real.mean()) / is_real.std()
    return float((sorts[:, None] * sorts[neighbours]).mean() / np.sqrt(2 / neighbours.size))


def check_fit(names: Sequence[str], misfit: Misfit) -> Verdict:
    worst = np.argsort(-misfit.errors)
    worst = worst[: max((misfit.errors > _MOST_OVERALL / 2).sum(), 1) * misfit.is_poor]
    message = ""
    if worst.size:
        columns = listed([repr(names[j]) for j in worst])
        message = (
            f"Tables synthesised from the fitted models differ from yours, most in {columns}. Look for mixed groups, "
            "a missing cause or a column read as the wrong kind, and compare the histograms in the report."
        )
    return verdict(message, [names[j] for j in worst], misfit=round(misfit.overall, 2), limit=_MOST_OVERALL)
