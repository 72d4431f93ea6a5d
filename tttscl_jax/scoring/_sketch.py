"""Quick Gaussian estimates of a table's scores, from its Gram matrix. NumPy in and out, without the padding."""

import copy
import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from tttscl_jax.runtime import LIGHT, QUICK, Work, batch_shape, cores_for, map_items, pad_to
from tttscl_jax.scoring._model import FEW_LEVELS, Model
from tttscl_jax.scoring._problem import MOST_ROWS, Problem
from tttscl_jax.scoring._score import subset_scores
from tttscl_jax.scoring._screening import dependence, forward_selection
from tttscl_jax.scoring._stats import Gram, Stats, gram_only

_FEW_VARIABLES = 12
_ONE_CROWDED_IN = 8  # variables, as a rule
_CELLS_PER_CORE = 1 << 14  # variables times subsets. Fewer are not worth a second call


class Sketch:
    def __init__(self, mesh: Mesh, stats: Stats, problem: Problem) -> None:
        self._mesh = mesh
        self._stats = gram_only(stats)
        self._variables = problem.variables
        self._by_class = _between_classes(problem)
        self._width = len(stats.pattern)
        self._own = problem.own
        self._own_width = problem.own_width
        self.views = len(stats.features)
        self._effort = LIGHT if self._width <= _FEW_VARIABLES else QUICK

    def straight(self) -> "Sketch":
        """Of the plain linear Gaussian model, on the values as they are. A category counts as its code."""
        stats, linear = self._stats, copy.copy(self)
        covariances, rows = jax.device_get(stats.gram)
        values = slice(None, None, stats.features.shape[2])
        linear.views = 1
        linear._stats = dataclasses.replace(
            stats,
            model=dataclasses.replace(stats.model, mechanism="linear"),
            gram=Gram(covariances[:, :1, values, values].copy(), rows),
            log_jacobian=np.zeros((1, self._width), np.float32),
            view_costs=np.zeros((1, self._width), np.float32),
            features=stats.features[:1, :, :1],
        )
        return linear

    def correlation(self) -> tuple[Float[np.ndarray, "d d"], int]:
        """The plain correlation matrix, under the pattern of weights with the most rows; and their number."""
        covariances, rows = jax.device_get(self._stats.gram)
        block = self._stats.features.shape[2]
        values = slice(0, self._variables * block, block)
        covariance = covariances[rows.argmax(), 0, values, values].astype(float)
        scale = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
        return covariance / scale / scale[:, None], int(rows.max())

    def subset_scores(
        self, candidates: Int[np.ndarray, "d c"], slots: Int[np.ndarray, " d"]
    ) -> Float[np.ndarray, "v d s"]:
        """Each variable's score with each subset of its first `slots` candidates. Minus infinity for the others."""
        scores = np.full((self.views, self._own, 2 ** candidates.shape[1]), -np.inf, np.float32)
        for size, children, work in by_slots(slots, self._own_width):
            work = _subset_work(work, self.views, self._stats.features.shape[2], size)._replace(effort=self._effort)
            views, which = np.indices((self.views, len(children))).reshape(2, -1)
            families = views, children[which], pad_to(candidates[children[which], :size], size)
            found = map_items(self._mesh, _subset_scores, self._stats, families, work)
            scores[views, children[which], : 2**size] = found[:, : scores.shape[-1]]
        return scores

    def screen(
        self, eligible: Bool[np.ndarray, "d d"], slots: Int[np.ndarray, " own"]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evidence in nats for each cause of each effect: from `forward_selection`, and from plain `dependence`."""
        d = self._variables
        gains, marginal = np.zeros((2, d, d))
        for size, children, work in by_slots(slots, self._own_width):
            working_bytes = 16 * self.views * size * self._width * self._stats.features.shape[2] ** 2
            work = work._replace(working_bytes=working_bytes, effort=self._effort)
            items = children, pad_to(eligible.T[children], self._width)
            found = map_items(self._mesh, _Screen(size), self._stats, items, work)
            gains[:, children], marginal[:, children] = (part[:, :d].T for part in found)
        return np.maximum(gains, np.where(eligible, self._by_class, -np.inf)), marginal


def by_slots(slots: Int[np.ndarray, " d"], width: int) -> Iterator[tuple[int, np.ndarray, Work]]:
    """Each number of slots, with its variables. They get programs of their own, so a crowded one slows no other."""
    for size in np.unique(slots).tolist():
        usual = width if size == slots.min() else max(width // _ONE_CROWDED_IN, 1)
        most_cores = cores_for(usual) if usual << size > _CELLS_PER_CORE else 1
        yield size, np.flatnonzero(slots == size), Work(usual, 0, most_cores=most_cores)


def _between_classes(problem: Problem) -> Float[np.ndarray, "d d"]:
    """The Gram matrix leaves out a variable with many categories, so an analysis of variance speaks for it."""
    x = problem.x[: min(problem.rows, MOST_ROWS)].clip(*problem.reach)[:, : problem.variables]
    evidence = np.full((problem.variables, problem.variables), -np.inf)
    for j in np.flatnonzero(problem.levels > FEW_LEVELS):
        members = x[:, j] == np.arange(problem.levels[j])[:, None]
        sums = members @ ((x - x.mean(0)) / (x.std(0) + 1e-6))
        chi_square = (sums**2 / np.maximum(members.sum(1, keepdims=True), 1)).sum(0)
        evidence[j] = (chi_square - len(members)) / 2 - np.sqrt(2 * len(members))  # past two sigmas of chance
    return np.maximum(evidence, evidence.T)


def sketch_bytes(mesh: Mesh, model: Model, variables: int, candidates: int) -> int:
    """What scoring the subsets holds on a device, beside the statistics."""
    work = _subset_work(Work(variables, 0), model.views, model.block, candidates)
    return work.working_bytes * batch_shape(mesh, work)[0]


def _subset_work(by_variable: Work, views: int, block: int, slots: int) -> Work:
    return by_variable._replace(usual=views * by_variable.usual, working_bytes=48 * block**2 << slots)


def _subset_scores(stats: Stats, _: Array, family: tuple) -> Array:
    return subset_scores(stats, *family)


@dataclasses.dataclass(frozen=True)
class _Screen:
    count: int

    def __call__(self, stats: Stats, _: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        child, causes = item
        return forward_selection(stats, child, causes, self.count), dependence(stats, child)
