"""Quick Gaussian estimates of a table's scores, from its Gram matrix. NumPy in and out, without the padding."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from tttscl_jax.runtime import LIGHT, QUICK, chunk_size, pad_to, program, sharded_map
from tttscl_jax.scoring._model import FEW_LEVELS, Model
from tttscl_jax.scoring._problem import MOST_ROWS, Problem
from tttscl_jax.scoring._score import subset_scores
from tttscl_jax.scoring._screening import dependence, forward_selection
from tttscl_jax.scoring._stats import Stats, gram_only

_FEW_VARIABLES = 12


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

    def correlation(self) -> tuple[Float[np.ndarray, "d d"], int]:
        """The plain correlation matrix, under the pattern of weights with the most rows; and their number."""
        covariances, rows = jax.device_get(self._stats.gram)
        block = self._stats.features.shape[2]
        values = slice(0, self._variables * block, block)
        covariance = covariances[rows.argmax(), 0, values, values].astype(float)
        scale = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
        return covariance / scale / scale[:, None], int(rows.max())

    def subset_scores(self, candidates: Int[np.ndarray, "d c"], slots: int) -> Float[np.ndarray, "v d s"]:
        """Each variable's score with each subset of its candidates. The program is compiled for `slots` of them."""
        scores = _subset_scores(
            self._mesh, self._stats, pad_to(candidates, self._own_width, slots), effort=self._effort
        )
        return np.asarray(scores)[:, : self._own, : 2 ** candidates.shape[1]]

    def screen(self, eligible: Bool[np.ndarray, "d d"], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Evidence in nats for each cause of each effect: from `forward_selection`, and from plain `dependence`."""
        d = self._variables
        eligible_causes = pad_to(eligible[:, : self._own], self._width, self._own_width)
        evidence = _screen(self._mesh, count, self._stats, eligible_causes, effort=self._effort)
        gains, marginal = (pad_to(np.array(part, float)[: self._own, :d].T, d) for part in evidence)
        return np.maximum(gains, np.where(eligible, self._by_class, -np.inf)), marginal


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
    each = _subset_bytes(model.block, candidates)
    return each * min(chunk_size(mesh, each), -(-model.views * variables // mesh.size))


def _subset_bytes(block: int, candidates: int) -> int:
    return 48 * block**2 << candidates


@program()
def _subset_scores(mesh: Mesh, stats: Stats, candidates: Array) -> Array:
    views, _, block, _ = stats.features.shape
    d = len(candidates)
    families = jnp.repeat(jnp.arange(views), d), jnp.tile(jnp.arange(d), views), jnp.tile(candidates, (views, 1))
    chunk = chunk_size(mesh, _subset_bytes(block, candidates.shape[1]))
    scores = sharded_map(lambda stats, family: subset_scores(stats, *family), stats, families, mesh, chunk)
    return scores.reshape(views, d, -1)


@program(static=1)
def _screen(mesh: Mesh, count: int, stats: Stats, eligible: Array) -> tuple[Array, Array]:
    def screen_one(stats: Stats, item: tuple[Array, Array]) -> tuple[Array, Array]:
        child, causes = item
        return forward_selection(stats, child, causes, count), dependence(stats, child)

    views, d, block, _ = stats.features.shape
    chunk = chunk_size(mesh, 16 * views * count * d * block**2)
    return sharded_map(screen_one, stats, (jnp.arange(eligible.shape[1]), eligible.T), mesh, chunk)
