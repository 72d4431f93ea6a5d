"""Synthetic tables from the fitted models of some graphs."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from tttscl_jax.methods._reading import Tables
from tttscl_jax.models import SURVEY_ROWS
from tttscl_jax.runtime import device_key, host_key, host_rng, program, sharded_map
from tttscl_jax.scoring import Models, Problem, Scorer, with_normal_noise
from tttscl_jax.search import Corpus
from tttscl_jax.simulation import standardize

# Both are in standard deviations of the variable that they blur.
_MEASUREMENT_ERROR = 0.7  # the most: each variable's is uniform up to it
_HIDDEN_LOADING = 0.25  # the spread of a hidden common cause's effects, on half the variables


class TrainingSet(NamedTuple):
    """The K graphs, each with a synthetic data set.

    Attributes:
      graphs: `[K, d, d]`, distinct DAGs with a row per cause, the best first.
      weights: `[K]`, how often training draws each. They are chosen for variety, and are no probabilities.
      tables: `[K, rows, d]`, in the table's units. A category is its position among the variable's labels.
      is_set: `[K, rows, d]`, the cells that repeat an intervention.
    """

    graphs: np.ndarray
    weights: np.ndarray
    tables: np.ndarray
    is_set: np.ndarray


class Source(NamedTuple):
    """Draws tables from a corpus's graphs."""

    problem: Problem
    rows: int  # the problem's, which a step has no time to count
    corpus: Corpus
    models: Models
    x: np.ndarray  # and its values, as they were fitted
    fixed_keys: np.ndarray | None  # the paper's synthesis: each graph has one data set, always the same
    has_interventions: bool
    length: int = SURVEY_ROWS  # of each table

    def draw(self, mesh: Mesh, rng: np.random.Generator, graphs: np.ndarray, *, is_blurred: bool = False) -> Tables:
        """A table for each of the listed graphs. It repeats what was set or given in random rows of the user's."""
        problem = self.problem
        keys = random_keys(rng, len(graphs)) if self.fixed_keys is None else self.fixed_keys[graphs]
        is_set = set_to = None
        is_given = problem.is_variable & ~problem.is_child
        if self.has_interventions or is_given.any():
            rows = np.stack([host_rng(key[0]).integers(self.rows, size=self.length) for key in keys])
            is_set = problem.is_set[rows] if self.has_interventions else None
            set_to = np.where(problem.is_set[rows] | is_given, self.x[rows], np.float32("nan"))
        blurred = (problem.levels == 0) & (is_blurred and self.fixed_keys is None)
        x = _sample(mesh, self.length, self.models.chosen(graphs), keys, set_to, blurred)
        return Tables(x, is_set, problem.levels, self.rows, problem.own)

    def each(self, mesh: Mesh, key: np.ndarray, graphs: np.ndarray, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """`draw` for any number of graphs, through the program for `batch` of them: the tables, and what was set."""
        rng = host_rng(key)
        parts = []
        for start in range(0, len(graphs), batch):
            x, is_set, *_ = jax.device_get(self.draw(mesh, rng, np.resize(graphs[start : start + batch], batch)))
            parts.append((x, np.zeros(x.shape, bool) if is_set is None else is_set))
        x, is_set = (
            np.concatenate(part)[: len(graphs), :, : self.problem.variables] for part in zip(*parts, strict=True)
        )
        return x, is_set


def make_source(key: np.ndarray, problem: Problem, scorer: Scorer, corpus: Corpus, synthesis: str) -> Source:
    models = scorer.fit(corpus.graphs)
    keys = None
    if synthesis == "paper":
        keys = random_keys(host_rng(key), len(corpus.graphs))
        if scorer.is_sketched:  # a user's score has its own noise
            models = dataclasses.replace(models, mechanisms=with_normal_noise(models.mechanisms))
    return Source(problem, problem.rows, corpus, models, problem.within_reach(), keys, bool(problem.is_set.any()))


def source_of(problem: Problem, scorer: Scorer, dag: np.ndarray) -> Source:
    """Of one graph, with its fitted noise."""
    return make_source(host_key(0), problem, scorer, Corpus(dag[None], np.ones(1)), "fitted")


def random_keys(rng: np.random.Generator, count: int) -> np.ndarray:
    """Two for each table: one to sample it, and one to blur it."""
    return rng.integers(2**32, size=(count, 2, 2), dtype=np.uint32)


@program(static=1)
def _sample(mesh: Mesh, rows: int, models: Models, keys: Array, set_to: Array | None, is_blurred: Array) -> Array:
    def sample_one(shared: tuple, item: tuple) -> Array:
        common, is_blurred = shared
        order, mechanisms, keys, set_to = item
        x = dataclasses.replace(common, orders=order, mechanisms=mechanisms).sample(device_key(keys[0]), rows, set_to)
        return jnp.where(is_blurred, _blur(device_key(keys[1]), x), x)

    common: Any = dataclasses.replace(models, orders=None, mechanisms=None)
    return sharded_map(sample_one, (common, is_blurred), (models.orders, models.mechanisms, keys, set_to), mesh)


def _blur(key: Array, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """Adds measurement error and a hidden common cause.

    Real tables have both and the score's model has neither, so this is what the network can learn that the search
    does not know.
    """
    n, d = x.shape
    # One call, since each is a loop to compile. A variable has a row of its own, so that padding changes nothing.
    draws = jax.random.normal(key, (1 + d, 3 + n))
    hidden = draws[0, 3:]
    size, loading, coin = draws[1:, :3].T
    errors = _MEASUREMENT_ERROR * jax.scipy.special.ndtr(size) * draws[1:, 3:].T
    return standardize(x) + errors + _HIDDEN_LOADING * loading * (coin > 0) * hidden[:, None]
