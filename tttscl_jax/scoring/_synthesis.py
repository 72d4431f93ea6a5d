"""Synthetic tables from the fitted models of some graphs."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from tttscl_jax.runtime import QUICK, Work, cores_for, device_key, host_rng, map_items
from tttscl_jax.scoring._mechanism import Mechanism
from tttscl_jax.scoring._problem import Problem
from tttscl_jax.scoring._scorer import Models, Scorer
from tttscl_jax.scoring._sim import with_normal_noise

_ROWS = 512
_MEASUREMENT_ERROR = 0.7  # the most, in standard deviations: each variable's is uniform up to it


class Source(NamedTuple):
    """Draws tables from some graphs."""

    problem: Problem
    graphs: np.ndarray  # [k, d, d]
    weights: np.ndarray  # [k]: how often training draws each
    models: Models
    x: np.ndarray  # the problem's values, as they were fitted
    fixed_keys: np.ndarray | None = None  # the paper's synthesis: each graph has one data set, always the same
    length: int = _ROWS  # of each table
    usual: int = 32  # tables that are asked for at a time

    def draw(
        self, mesh: Mesh, rng: np.random.Generator, graphs: np.ndarray, *, is_blurred: Any = False
    ) -> tuple[Float[np.ndarray, "m n w"], Bool[np.ndarray, "m n w"] | None]:
        """A padded table for each listed graph, and the cells that were set, if the user's table has any.

        It repeats what was set or given in random rows of the user's.
        """
        problem = self.problem
        keys = _random_keys(rng, len(graphs)) if self.fixed_keys is None else self.fixed_keys[graphs]
        is_set = set_to = None
        is_given = problem.is_variable & ~problem.is_child
        if problem.is_set.any() or is_given.any():
            rows = np.stack([host_rng(key[0]).integers(problem.rows, size=self.length) for key in keys])
            is_set = problem.is_set[rows] if problem.is_set.any() else None
            set_to = np.where(problem.is_set[rows] | is_given, self.x[rows], np.float32("nan"))
        is_blurred = np.broadcast_to(is_blurred, len(graphs)) & (self.fixed_keys is None)
        chosen = self.models.chosen(graphs)
        items = chosen.orders, chosen.mechanisms, keys, set_to, is_blurred[:, None] & (problem.levels == 0)

        width = len(problem.levels)
        cells = self.length * width
        work = Work(self.usual, 100 * cells, 4 * cells, QUICK, cores_for(width), least_per_core=8)
        common = dataclasses.replace(chosen, orders=None, mechanisms=None)
        return map_items(mesh, _Sample(self.length), common, items, work), is_set

    def as_published(self, key: np.ndarray) -> "Source":
        """With one data set for each graph. A user's score keeps its own noise, and ours becomes normal."""
        models = self.models
        if isinstance(models.mechanisms, Mechanism):
            models = dataclasses.replace(models, mechanisms=with_normal_noise(models.mechanisms))
        return self._replace(models=models, fixed_keys=_random_keys(host_rng(key), len(self.graphs)))


def source_of(problem: Problem, scorer: Scorer, graphs: Bool[np.ndarray, "k d d"], weights: Any = 1.0) -> Source:
    shares = np.broadcast_to(weights, len(graphs))
    return Source(problem, graphs, shares / shares.sum(), scorer.fit(graphs), problem.within_reach())


def _random_keys(rng: np.random.Generator, count: int) -> np.ndarray:
    """Two for each table: one to sample it, and one to blur it."""
    return rng.integers(2**32, size=(count, 2, 2), dtype=np.uint32)


@dataclasses.dataclass(frozen=True)
class _Sample:
    rows: int

    def __call__(self, common: Models, _: Array, item: tuple) -> Array:
        order, mechanisms, keys, set_to, is_blurred = item
        model = dataclasses.replace(common, orders=order, mechanisms=mechanisms)
        x = model.sample(device_key(keys[0]), self.rows, set_to)
        return jnp.where(is_blurred, _blur(device_key(keys[1]), x), x)


def _blur(key: Array, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """Adds measurement error, which real tables have and the score's model lacks."""
    n, d = x.shape
    # One call, since each is a loop to compile. A variable has a row of its own, so that padding changes nothing.
    draws = jax.random.normal(key, (d, 1 + n))
    # Not by subtracting the mean: a GPU's compiler takes that for a softmax, and spends minutes on ways to tile it.
    deviations = jnp.sqrt(jnp.maximum((x**2).mean(0) - x.mean(0) ** 2, 0))
    return x + _MEASUREMENT_ERROR * deviations * jax.scipy.special.ndtr(draws[:, 0]) * draws[:, 1:].T
