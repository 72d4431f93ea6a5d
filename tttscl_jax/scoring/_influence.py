"""Each edge's sign and strength, from the curve that it adds to its effect. It runs on the host."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from tttscl_jax.scoring._model import FEW_LEVELS
from tttscl_jax.scoring._problem import Problem

# Stored results hold positions in this. An edge with more than two categories at either end has no sign.
SIGNS = ("positive", "negative", "non-monotone", "categorical")
_PIECES = 5  # of each curve, between quantiles of the cause
_BEND_COST = 6.0  # nats: what the bends must gain, or chance could turn a line round
_TURN = 0.2  # the share of a curve's whole travel that must run against the rest
_RIDGE = 1e-3


class Influence(NamedTuple):
    """For each edge, in the order of `np.argwhere(dag)`."""

    signs: np.ndarray  # positions in `SIGNS`
    strengths: np.ndarray  # the curve's standard deviation over the effect's: for a line, the standardised slope


def influence_of(problem: Problem, dag: Bool[np.ndarray, "v v"]) -> Influence:
    """Each variable is regressed on a broken line in each parent, in the table's own units."""
    signs, strengths = np.zeros(dag.shape, np.int8), np.zeros(dag.shape)
    x = problem.within_reach()
    for j in np.flatnonzero(dag.any(0)):
        parents = np.flatnonzero(dag[:, j])
        rows = problem.weights[:, j] & problem.is_observed[:, [j, *parents]].all(1)
        rows = rows if rows.sum() > 2 * _PIECES else problem.is_row
        signs[parents, j], strengths[parents, j] = _of_family(x[rows], problem.levels, j, parents)
    return Influence(signs[dag], strengths[dag].round(4))


def _of_family(x: np.ndarray, levels: Int[np.ndarray, " d"], child: np.integer, parents: np.ndarray) -> tuple:
    y = _indicators(x[:, child], levels[child]) if levels[child] > 2 else x[:, child, None].astype(float)
    y = y - y.mean(0)
    blocks = [_indicators(x[:, i], levels[i]) if levels[i] > 2 else _broken_line(x[:, i]) for i in parents]
    design = np.concatenate(blocks, 1)
    design -= design.mean(0)
    owner = np.repeat(np.arange(len(parents)), [block.shape[1] for block in blocks])
    is_bend = (np.diff(owner, prepend=-1) == 0) & (levels[parents] <= 2)[owner]
    gram, crosses, total = design.T @ design, design.T @ y, (y**2).sum() + 1e-9

    def fit(is_used: np.ndarray) -> tuple[np.ndarray, float]:
        ridge = np.where(levels[parents][owner] > FEW_LEVELS, 1, _RIDGE)
        slopes = np.linalg.solve(gram * np.outer(is_used, is_used) + np.diag(ridge), crosses * is_used[:, None])
        return slopes, -len(y) / 2 * np.log(max(total - (slopes * crosses).sum(), 1e-9))

    _, whole = fit(np.ones(len(owner), bool))
    is_curved = np.array([whole - fit(~is_bend | (owner != k))[1] > _BEND_COST for k in range(len(parents))])
    slopes, _ = fit(~is_bend | is_curved[owner])
    signs, strengths = [], []
    for k, i in enumerate(parents):
        curve = design[:, owner == k] @ slopes[owner == k]
        has_sign = max(levels[i], levels[child]) <= 2
        signs.append(_sign(curve[np.argsort(x[:, i]), 0]) if has_sign else SIGNS.index("categorical"))
        strengths.append(np.sqrt((curve**2).sum() / total))
    return signs, strengths


def _indicators(codes: np.ndarray, count: np.integer) -> np.ndarray:
    return np.eye(int(count))[codes.astype(int).clip(0, count - 1)]


def _broken_line(x: np.ndarray) -> np.ndarray:
    knots = np.unique(np.quantile(x, np.arange(1, _PIECES) / _PIECES))
    return np.c_[x, np.maximum(x[:, None] - knots[(knots > x.min()) & (knots < x.max())], 0)].astype(float)


def _sign(curve: np.ndarray) -> int:
    """Of a curve's values, in the order of the cause. The few rows at each end say too little."""
    ends = len(curve) // 20
    changes = np.diff(curve[ends : len(curve) - ends])
    changes = changes if changes.any() else np.diff(curve)
    rise, fall = changes[changes > 0].sum(), -changes[changes < 0].sum()
    if min(rise, fall) > _TURN * (rise + fall):
        return SIGNS.index("non-monotone")
    return SIGNS.index("positive" if rise >= fall else "negative")
