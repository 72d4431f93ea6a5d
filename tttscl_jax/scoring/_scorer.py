"""A score at work on one table: it scores and fits any number of families, sharded, through a few programs.

Everything here takes and returns NumPy arrays over the real variables. Padding goes no further up.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool

from tttscl_jax.graphs import causal_orders
from tttscl_jax.runtime import InputError, Opaque, pad_to, platform, program, replicate, run_each, sharded_map, take
from tttscl_jax.scoring._additive import Additive
from tttscl_jax.scoring._gaps import Gaps
from tttscl_jax.scoring._mechanism import score_and_fit
from tttscl_jax.scoring._model import CONTINUOUS, kinds_of
from tttscl_jax.scoring._problem import Problem
from tttscl_jax.scoring._protocol import RegressionScore
from tttscl_jax.scoring._score import local_score
from tttscl_jax.scoring._sim import SIM, intervene, sample
from tttscl_jax.scoring._sketch import Sketch
from tttscl_jax.scoring._stats import Stats, prepare_problem
from tttscl_jax.scoring._uncertain import Uncertain, uncertain_fit
from tttscl_jax.simulation import forward_sample

_CPU_BATCH = 16  # families per device: about a cache's worth
_ACCELERATOR_BATCH = 1024  # over all devices: one variable seldom has more families, and the rest would be padding
# Most parent sets are small, and a program with fewer slots gives them the same score in a fraction of the time.
_FEW_SLOTS, USUAL_SLOTS = 4, 8
_CROWDED_COST = 4  # families with more slots than that take so many times the memory, and come a few at a time
_CELLS_WORTH_A_COMPILATION = 30_000


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Models:
    """The fitted causal models of some graphs."""

    sampler: Callable = dataclasses.field(metadata={"static": True})
    shared: Any
    orders: Any  # [graphs, width]
    mechanisms: Any  # a pytree with an entry per distinct family
    families: Any  # [graphs, width]: which entry each variable has

    def chosen(self, indices: Any) -> "Models":
        """With the mechanisms laid out by graph and variable."""
        mechanisms = take(self.mechanisms, self.families[indices])
        return Models(self.sampler, self.shared, self.orders[indices], mechanisms, None)

    def sample(self, key: Array, rows: int, interventions: Array | None) -> Array:
        """A `[rows, width]` table from the one model that is left, under `jit`."""
        return self.sampler(key, self.shared, self.orders, self.mechanisms, rows, interventions)


class Scorer:
    """Drives any `Score`, through its protocol alone.

    Attributes:
      variables: how many the table has.
      width: how many the programs are compiled for.
      own, own_width: the same, without the variables that are given.
      views: how many terms a local score is the sum of.
      is_ordered: the variables that it takes as ordered, and gives values of their own kind.
      sketch: Gaussian estimates of the scores, which suggest candidates and seeds.
      local_score: a hashable `(stats, child, parents) -> score`, for kernels to trace.
      stats: what that takes.
      gaps: if the table has any, and this scorer can leave them out: how to compare families on different rows.
    """

    views = 1
    is_sketched = False  # whether the sketch resembles the score enough to say which families need scoring
    is_sketch_exact = False
    gaps: Gaps | None = None

    def __init__(self, mesh: Mesh, problem: Problem, sketch: Sketch, score: Opaque, stats: Any) -> None:
        self.mesh = mesh
        self.variables = problem.variables
        self.width = len(problem.levels)
        self.own = problem.own
        self.own_width = problem.own_width
        self.is_ordered = np.zeros(self.variables, bool)
        self.sketch = sketch
        self.stats = stats
        self._score = score
        self.local_score: Callable = _Method(score, "local_score")
        self.score_bytes = 2400 * min(len(problem.x), 1024)  # about what scoring one family holds in memory

    def scores(self, views: np.ndarray, children: np.ndarray, parents: Bool[np.ndarray, "f d"]) -> np.ndarray:
        scores = self._map(self.local_score, self.stats, children, self._padded(parents))
        if scores.ndim != 1 or not (scores < np.inf).all():
            raise InputError("The score's local_score must give one number, and not NaN or plus infinity.")
        return scores

    def fit(self, graphs: Bool[np.ndarray, "k d d"]) -> Models:
        """A family that several graphs share is fitted once."""
        k, d, _ = graphs.shape
        children = np.tile(np.arange(d), k)
        parents = graphs.swapaxes(1, 2).reshape(-1, d)
        labels = np.packbits(np.c_[parents, np.eye(d, dtype=bool)[children]], axis=1)
        _, distinct, which = np.unique(labels, axis=0, return_index=True, return_inverse=True)
        mechanisms = self._fit_families(children[distinct], parents[distinct])
        # A padding variable comes last, and repeats the first one's mechanism. Nothing reads its values.
        which = np.c_[which.reshape(k, d), np.tile(which[::d, None], self.width - d)]
        orders = np.c_[causal_orders(graphs), np.tile(np.arange(d, self.width), (k, 1))]
        return Models(*self._sampler(parents), orders.astype(np.int32), mechanisms, which)

    def _fit_families(self, children: np.ndarray, parents: np.ndarray) -> Any:
        return self._map(_Method(self._score, "fit"), self.stats, children, self._padded(parents))

    def _sampler(self, parents: np.ndarray) -> tuple[Callable, Any]:
        return _Sampler(self._score), self.stats

    def _padded(self, parents: np.ndarray) -> np.ndarray:
        return pad_to(parents, self.width)

    def _map(
        self, function: Callable, shared: Any, *families: np.ndarray, part: int | None = None, is_crowded: bool = False
    ) -> Any:
        """`function(shared, *family)` for each family, or one `part` of it, in batches of one size."""
        count = len(families[0])
        batch = batch_size(self.mesh) // (_CROWDED_COST if is_crowded else 1)

        def run(start: int) -> Any:
            index = np.resize(np.arange(start, min(start + batch, count)), batch)
            results = map_families(self.mesh, function, shared, take(families, index))
            return results if part is None else results[part]

        results = run_each(self.mesh, run, range(0, count, batch))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


class RegressionScorer(Scorer):
    """Drives the built-in score, with the shortcuts that knowing it allows."""

    is_sketched = True

    def __init__(self, mesh: Mesh, problem: Problem, score: RegressionScore) -> None:
        stats = prepare_problem(mesh, score.model(problem), problem)
        super().__init__(mesh, problem, Sketch(mesh, stats, problem), Opaque(score), stats)
        self.views = stats.model.views
        self._rows = problem.rows
        self.is_ordered = problem.is_ordered[: self.variables] & stats.model.has_steps
        self.is_sketch_exact = not stats.model.needs_rows and not problem.has_gaps
        self.local_score = local_score
        if not stats.model.needs_rows:
            self.score_bytes = 32 * (stats.model.max_parents * stats.model.block) ** 2
        if problem.has_gaps:
            lines = np.asarray(stats.features)[:, :, 0]
            self.gaps = Gaps(problem, lines, np.asarray(stats.cell_weights), self._scores_on)
        self._kinds = kinds_of(problem.levels, problem.is_ordered & stats.model.has_steps)
        is_large = self.width * stats.features.shape[-1] >= _CELLS_WORTH_A_COMPILATION
        self._least_slots = _FEW_SLOTS if is_large else USUAL_SLOTS

    def scores(self, views: np.ndarray, children: np.ndarray, parents: Bool[np.ndarray, "f d"]) -> np.ndarray:
        return self._scores_on(views, children, parents, children)

    def _scores_on(self, views: np.ndarray, children: np.ndarray, parents: np.ndarray, also: np.ndarray) -> np.ndarray:
        """On the rows that have the whole family, and one variable more."""
        stats = self._with_slots(parents, self._least_slots)
        return self._by_kind(_score_and_fit, stats, views, children, self._padded(parents), also, part=0)

    def _with_slots(self, parents: np.ndarray, least: int = USUAL_SLOTS) -> Stats:
        """The statistics, for the smallest program that holds these families."""
        needed, limit = parents.sum(1).max(), self.stats.model.max_parents
        slots = min(size for size in (least, USUAL_SLOTS, limit) if size >= needed or size == limit)
        return dataclasses.replace(
            self.stats, model=dataclasses.replace(self.stats.model, max_parents=min(slots, limit))
        )

    def is_straight(self, dag: Bool[np.ndarray, "d d"]) -> Bool[np.ndarray, " d"]:
        """Whether each variable is continuous, and best fitted by straight lines in its parents as they stand."""
        mechanisms = self._fit_families(np.arange(self.variables), dag.T)
        beyond_slopes = mechanisms.continuous.regression.coefficients[:, 1 + mechanisms.used.shape[1] :]
        is_plain = (mechanisms.view == 0) | ~dag.any(0)  # a root's warp bends no effect
        return (self._kinds[: self.variables] == CONTINUOUS) & is_plain & ~beyond_slopes.any(1)

    def additive(self, dag: Bool[np.ndarray, "d d"]) -> Additive:
        """The table, with each variable in the view that suits its parents in the DAG."""
        views = self._fit_families(np.arange(self.own), dag.T[: self.own]).view
        features = np.asarray(self.stats.features)
        return Additive(features, views, min(self._rows, features.shape[-1]))

    def uncertain(self, children: np.ndarray, parents: Bool[np.ndarray, "f d"]) -> Uncertain:
        """With leading axes for the families and their views."""
        families, views = np.indices((len(children), self.views)).reshape(2, -1)
        fits = self._by_kind(uncertain_fit, self.stats, views, children[families], self._padded(parents[families]))
        return jax.tree.map(lambda leaf: leaf.reshape(len(children), self.views, *leaf.shape[1:]), fits)

    def sim(self, models: Models) -> SIM:
        """The first of the models, without its padding."""
        real = slice(self.variables)
        mechanisms = take(models.mechanisms, models.families[0, real])
        mechanisms = mechanisms._replace(parents=np.minimum(mechanisms.parents, self.variables - 1))
        return SIM(
            models.shared.model, models.orders[0, real], take(jax.device_get(self.stats.encoder), real), mechanisms
        )

    def _fit_families(self, children: np.ndarray, parents: np.ndarray) -> Any:
        count = len(children)
        views = np.repeat(np.arange(self.views), count)
        families = np.tile(np.arange(count), self.views)
        children = children[families]
        masks = self._padded(parents[families])
        scores, mechanisms = self._by_kind(_score_and_fit, self._with_slots(parents), views, children, masks, children)
        return take(mechanisms, scores.reshape(self.views, count).argmax(0) * count + np.arange(count))

    def _sampler(self, parents: np.ndarray) -> tuple[Callable, Any]:
        return _sample_regressions, SIM(self._with_slots(parents).model, None, self.stats.encoder, None)

    def _by_kind(self, function: Callable, stats: Stats, *families: np.ndarray, part: int | None = None) -> Any:
        """Children of one kind go together, so that a batch runs only that kind's likelihood."""
        _, children, *_ = families
        kinds = self._kinds[children]
        is_crowded = stats.model.max_parents > USUAL_SLOTS
        results = [
            self._map(function, (stats, kind), *take(families, kinds == kind), part=part, is_crowded=is_crowded)
            for kind in np.unique(kinds).astype(np.int32)
        ]
        place = np.argsort(np.argsort(kinds, kind="stable"))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[place], *results)


def make_scorer(mesh: Mesh, problem: Problem, built_in: RegressionScorer, score: Opaque) -> Scorer:
    """For a user's score, with the built-in one's sketch of the same problem."""
    stats = replicate(jax.tree.map(np.asarray, score.value.prepare(problem)), mesh)
    return Scorer(mesh, problem, built_in.sketch, score, stats)


def batch_size(mesh: Any) -> int:
    if platform(mesh) == "cpu":
        return _CPU_BATCH * mesh.size
    return max(_ACCELERATOR_BATCH // mesh.size, _CPU_BATCH) * mesh.size


@program(static=1)
def map_families(mesh: Mesh, function: Callable, shared: Any, families: tuple) -> Any:
    return sharded_map(lambda shared, family: function(shared, *family), shared, families, mesh)


def _score_and_fit(shared: tuple, view: Array, child: Array, parents: Array, also_observed: Array) -> tuple:
    stats, kind = shared
    return score_and_fit(stats, view, child, parents, kind, also_observed)


def _sample_regressions(key: Array, sim: SIM, order: Array, mechanisms: Any, rows: int, interventions: Any) -> Array:
    return sample(key, dataclasses.replace(sim, order=order, mechanisms=mechanisms), rows, interventions=interventions)


@dataclasses.dataclass(frozen=True)
class _Method:
    """A method of a user's score, as a static argument."""

    score: Opaque
    name: str

    def __call__(self, *arguments: Any) -> Any:
        return getattr(self.score.value, self.name)(*arguments)


@dataclasses.dataclass(frozen=True)
class _Sampler:
    score: Opaque

    def __call__(self, key: Array, stats: Any, order: Array, mechanisms: Any, rows: int, interventions: Any) -> Array:
        def assign(child: Array, columns: Array) -> Array:
            own_key = jax.random.fold_in(key, child)
            values = self.score.value.sample(own_key, stats, child, take(mechanisms, child), columns.T)
            return intervene(jnp.asarray(values, float), child, interventions)

        return forward_sample(order, assign, rows)
