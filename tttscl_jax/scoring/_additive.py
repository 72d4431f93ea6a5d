"""A table under the plainest model that can bend: each variable is a sum of a line and a curve in each parent.

Hidden causes are sought in what that leaves. It all runs on the host.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

_RIDGE = 1.0  # rows, on the curves
_FLOOR = 1e-5
_CURVE_COST = 5.0  # nats: twice what five idle curves gain
_EM_ROUNDS = 100
_LEAST_OWN = 0.1  # of a variable's noise, the share that no hidden cause may take


class Effects(NamedTuple):
    """Of c candidates on each of d children, over n rows."""

    columns: np.ndarray  # [d, c, 2, n]: the line, and the curve or zero
    costs: np.ndarray  # [d, c]: what their freedom is worth, in nats
    gains: np.ndarray  # [d, c]: what they add to the log-likelihood, beside the other parents
    bends: np.ndarray  # [d, c]: what the curve alone adds, beyond its cost


class Additive:
    """Columns are centred and scaled by 1 / sqrt(rows), so that their products are covariances.

    Args:
      features: `[views, variables, block, r]`. Any r numbers will do that have the right products.
      views: the one in which each child is best fitted.
      rows: how many they stand for.
      length: that programs are compiled for.
    """

    def __init__(self, features: np.ndarray, views: Int[np.ndarray, " d"], rows: int, length: int = 0) -> None:
        self.rows = rows
        self.length = length
        self._features = features
        self._views = views
        self.values = features[views, np.arange(len(views)), 0]

    @classmethod
    def of_rows(cls, features: np.ndarray, views: Int[np.ndarray, " d"], rows: int) -> "Additive":
        """From the features as `Stats` has them, of which the first `rows` are real."""
        real = features[..., :rows]
        return cls((real - real.mean(-1, keepdims=True)) / np.float32(np.sqrt(rows)), views, rows, features.shape[-1])

    def effects(self, children: np.ndarray, candidates: np.ndarray, is_parent: Bool[np.ndarray, "d c"]) -> Effects:
        """Each candidate's curve is fitted beside the parents."""
        each = map(self.effects_on, children.tolist(), candidates, is_parent)
        return Effects(*map(np.stack, zip(*each, strict=True)))

    def effects_on(self, child: int, candidates: np.ndarray, is_parent: np.ndarray) -> Effects:
        y = self.values[child].astype(float)
        blocks = self._blocks(child, candidates)
        c, block, _ = blocks.shape
        own = np.eye(c, dtype=bool)
        families = is_parent | own  # row k is the family with candidate k in it
        fits, _ = _regress(y, blocks, np.repeat(families, block, 1), self._ridge(blocks))
        curves = np.einsum("kb,kbn->kn", fits.reshape(c, c, block)[own][:, 1:], blocks[:, 1:])
        columns = np.stack([blocks[:, 0], curves / (np.linalg.norm(curves, axis=1, keepdims=True) + 1e-9)], 1)

        def gains(left_out: list[bool]) -> np.ndarray:
            """What each candidate's line, its curve or both add to its family."""
            whole = np.repeat(families, 2, 1)
            _, variances = _regress(y, columns, np.r_[whole & ~np.kron(own, left_out), whole], np.full(2 * c, _FLOOR))
            return self.rows / 2 * np.log(variances[:c] / variances[c:])

        bends = np.maximum(gains([False, True]) - _CURVE_COST, 0)
        columns[bends == 0, 1] = 0
        costs = np.log(self.rows) / 2 + _CURVE_COST * (bends > 0)
        return Effects(columns.astype(np.float32), costs, gains([True, True]), bends)

    def draw_hidden(
        self, rng: np.random.Generator, dag: Bool[np.ndarray, "v v"], reach: Bool[np.ndarray, "k d"]
    ) -> Float[np.ndarray, "n k"]:
        """Each row's values of k standard normal causes, given the row. `reach` says what each acts on.

        The effects are fitted by expectation maximisation, as in factor analysis (Rubin and Thayer, 1982).
        """
        children = np.flatnonzero(reach.any(0))
        reach = reach[:, children]
        y = self.values[children].astype(float)
        blocks = [self._blocks(j, np.flatnonzero(dag[:, j])) for j in children.tolist()]
        designs = [own.reshape(-1, self.rows) for own in blocks]
        solvers = [np.linalg.solve(x @ x.T + np.diag(self._ridge(b)), x) for x, b in zip(designs, blocks, strict=True)]

        def unexplained(values: np.ndarray) -> np.ndarray:
            return np.stack([v - solver @ v @ x for v, solver, x in zip(values, solvers, designs, strict=True)])

        # Parents that were fitted alone have taken some of a hidden cause's effect, so half is given back.
        noises = (y + unexplained(y)) / 2
        loadings = np.stack([_first_axis(noises, members) for members in reach])
        variances = (noises**2).sum(1) / 2 + _FLOOR
        identity = np.eye(len(reach))
        for _ in range(_EM_ROUNDS):
            spread = np.linalg.inv(identity + loadings / variances @ loadings.T)
            means = spread @ (loadings / variances) @ noises
            grams = np.where(reach.T[:, None] & reach.T[..., None], means @ means.T + spread, identity)
            loadings = np.linalg.solve(grams, (noises @ means.T * reach.T)[..., None])[..., 0].T
            left = unexplained(y - loadings.T @ means)
            noises = left + loadings.T @ means
            variances = (left**2).sum(1) + (spread @ loadings * loadings).sum(0)
            variances = np.maximum(variances, _LEAST_OWN * (noises**2).sum(1) + _FLOOR)
        return np.sqrt(self.rows) * means.T + rng.normal(size=means.T.shape) @ np.linalg.cholesky(spread).T

    def _blocks(self, child: int, causes: np.ndarray) -> Float[np.ndarray, "c b n"]:
        return self._features[self._views[child], causes].astype(float)

    def _ridge(self, blocks: Float[np.ndarray, "c b n"]) -> np.ndarray:
        return np.tile(np.where(np.arange(blocks.shape[1]) > 0, _RIDGE / self.rows, _FLOOR), len(blocks))


def _first_axis(noises: Float[np.ndarray, "d n"], members: Bool[np.ndarray, " d"]) -> Float[np.ndarray, " d"]:
    """Loadings that give the members about a third of their variance."""
    spreads = np.linalg.norm(noises, axis=1) + _FLOOR
    scaled = noises * (members / spreads)[:, None]
    return np.linalg.eigh(scaled @ scaled.T)[1][:, -1] * spreads * members * np.sqrt(members.sum() / 3)


def _regress(y: np.ndarray, blocks: np.ndarray, is_used: Bool[np.ndarray, "f p"], ridge: np.ndarray) -> tuple:
    """The coefficients on each set of the blocks' columns, and the variance that it leaves."""
    design = blocks.reshape(-1, len(y))
    crosses = design @ y * is_used
    grams = design @ design.T * (is_used[:, None] & is_used[..., None]) + np.diag(ridge)
    coefficients = np.linalg.solve(grams, crosses[..., None])[..., 0]
    return coefficients, np.maximum(y @ y - (coefficients * crosses).sum(1), 0) + _FLOOR
