"""Each edge's sign and strength, read from the fitted model: how its effect's mean follows its cause in real rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from tttscl_jax.runtime import Work, map_items, take
from tttscl_jax.scoring._problem import Problem
from tttscl_jax.scoring._scorer import Models
from tttscl_jax.scoring._sim import SIM, conditional, draw

# Stored results hold positions in this. An edge with more than two categories at either end has no sign.
SIGNS = ("positive", "negative", "non-monotone", "categorical")
_TURN = 0.2  # the share of the curves' whole travel that must run against the rest
_ROWS = 32  # in each of which the cause is moved
_POINTS = 32  # along each curve
_PIECES = 5  # between quantiles of the cause, whose slopes give the sign
_NOISES = scipy.special.ndtri((np.arange(12) + 0.5) / 12).astype(np.float32)  # that the mean is taken over


class Influence(NamedTuple):
    """For each edge, in the order of `np.argwhere(dag)`."""

    signs: np.ndarray  # positions in `SIGNS`
    strengths: np.ndarray  # the curves' standard deviation over the effect's: for a line, the standardised slope


def influence_of(mesh: Mesh, problem: Problem, dag: Bool[np.ndarray, "v v"], models: Models) -> Influence:
    """The first of the models is the DAG's."""
    causes, effects = (np.append(ends, 0) for ends in np.nonzero(dag))  # a spare edge, so that there is always one
    x = problem.within_reach()[: problem.rows]
    grids, shares = map(np.stack, zip(*map(_grid, x.T, problem.levels), strict=True))
    mechanisms = take(models.mechanisms, models.families[0, effects])
    rows = x[np.random.default_rng(0).integers(len(x), size=_ROWS)]
    work = Work(2 * len(problem.levels), 2000 * _ROWS * _POINTS, most_cores=1)
    edges = causes, effects, mechanisms, grids[causes]
    curves = map_items(mesh, _curves, (models.shared, rows), edges, work)

    signs, strengths = [], []
    for i, j, own in zip(causes, effects, curves, strict=True):
        has_sign = max(problem.levels[i], problem.levels[j]) <= 2
        followed = own[..., int(problem.levels[j] == 2)]  # of two categories, the second
        signs.append(_sign(followed, shares[i]) if has_sign else SIGNS.index("categorical"))
        deviations = own - (shares[i] @ own)[:, None]
        variance = 1 - shares[j] @ shares[j] if problem.levels[j] else x[:, j].var()
        strengths.append(np.sqrt((shares[i] @ deviations**2).sum(1).mean() / max(variance, 1e-9)))
    return Influence(np.array(signs[:-1], np.int8), np.array(strengths[:-1], float).round(4))


def _grid(values: Float[np.ndarray, " n"], levels: np.integer) -> tuple[np.ndarray, np.ndarray]:
    """Values of a column, in order and with its tails, and the share of the rows that each stands for."""
    if levels:
        counts = np.bincount(values.astype(int), minlength=_POINTS)
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_POINTS])
        return np.minimum(commonest, levels - 1).astype(np.float32), counts[commonest] / counts[commonest].sum()
    grid = np.quantile(values, scipy.special.ndtr(np.linspace(-3.5, 3.5, _POINTS)), method="nearest")
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, values)
    return grid.astype(np.float32), np.bincount(nearest, minlength=_POINTS) / len(values)


def _curves(shared: tuple[SIM, Array], _: Array, edge: tuple) -> Float[Array, "rows points labels"]:
    """The effect's mean, or each label's probability, as the cause moves along its grid."""
    sim, rows = shared
    cause, effect, mechanism, grid = edge
    is_cause = (mechanism.parents == cause) & mechanism.used
    parents = jnp.where(is_cause[:, None, None], grid, rows.T[mechanism.parents, :, None])
    given = conditional(sim.model, sim.encoder, effect, mechanism, parents.reshape(len(is_cause), -1))
    values = jax.vmap(draw, (None, 0))(given, jnp.tile(_NOISES[:, None], _ROWS * _POINTS))
    means = values.mean(0)[:, None]
    if given.probabilities is not None and given.encoder.categories is not None:
        is_first = jnp.arange(given.probabilities.shape[1]) == 0
        means = jnp.where(given.encoder.categories.levels > 0, given.probabilities, means * is_first)
    return means.reshape(_ROWS, _POINTS, -1)


def _sign(curves: Float[np.ndarray, "rows points"], shares: Float[np.ndarray, " points"]) -> int:
    """The few rows at each end of the cause say too little, unless they are all that differs."""
    inner = np.searchsorted(shares.cumsum(), np.linspace(0.05, 0.95, _PIECES + 1))
    changes = np.diff(curves[:, inner])
    changes = changes if changes.any() else np.diff(curves[:, shares > 0])
    rise = changes[changes > 0].sum()
    fall = -changes[changes < 0].sum()
    if min(rise, fall) > _TURN * (rise + fall):
        return SIGNS.index("non-monotone")
    return SIGNS.index("positive" if rise >= fall else "negative")
