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
from jaxtyping import Array, Bool, Float

from tttscl_jax.graphs import causal_orders
from tttscl_jax.runtime import (
    QUICK,
    THOROUGH,
    InputError,
    Opaque,
    Work,
    batch_shape,
    cores_for,
    map_items,
    pad_to,
    replicate,
    take,
)
from tttscl_jax.scoring._additive import Additive
from tttscl_jax.scoring._gaps import Gaps
from tttscl_jax.scoring._mechanism import scores_and_fit
from tttscl_jax.scoring._model import CONTINUOUS, Model, kinds_of
from tttscl_jax.scoring._problem import Problem
from tttscl_jax.scoring._protocol import RegressionScore, capabilities_of
from tttscl_jax.scoring._score import local_score
from tttscl_jax.scoring._sim import SIM, intervene, sample
from tttscl_jax.scoring._sketch import Sketch
from tttscl_jax.scoring._stats import Stats, prepare_problem
from tttscl_jax.simulation import forward_sample

# Most parent sets are small, and a program with fewer slots gives them the same score in a fraction of the time.
_FEW_SLOTS, USUAL_SLOTS = 4, 8
_CELLS_WORTH_A_COMPILATION = 40_000
_WIDE = 48  # variables, past which the program with few slots is worth its own
_USUAL_FAMILIES = 24  # that are asked for at a time, for each variable
_LEAST_PER_CORE = 24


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
      tables: how many the chains choose among: one for each view, and perhaps one for the first without its strays.
      is_ordered: the variables that it takes as ordered, and gives values of their own kind.
      is_sketched: whether the sketch resembles the score enough to say which families need scoring.
      sketch: Gaussian estimates of the scores, which suggest candidates and seeds.
      local_score: a hashable `(stats, child, parents) -> score`, for kernels to trace.
      stats: what that takes.
      gaps: if the table has any, and this scorer can leave them out: how to compare families on different rows.
    """

    views = tables = 1
    is_sketch_exact = False
    gaps: Gaps | None = None

    def __init__(self, mesh: Mesh, problem: Problem, sketch: Sketch, score: Opaque, stats: Any) -> None:
        self.mesh = mesh
        self.variables = problem.variables
        self.width = len(problem.levels)
        self.own = problem.own
        self.own_width = problem.own_width
        self.is_ordered = np.zeros(self.variables, bool)
        self.is_categorical = problem.levels[: self.variables] > 0
        self.sketch = sketch
        self.is_sketched = "pruning" in capabilities_of(score.value)
        self.stats = stats
        self._score = score
        self.local_score: Callable = _Method(score, "local_score")
        self.score_bytes = 2400 * min(len(problem.x), 1024)  # about what scoring one family holds in memory

    def scores(self, views: np.ndarray, children: np.ndarray, parents: Bool[np.ndarray, "f d"]) -> np.ndarray:
        scores = self._map(_OnFamily(self.local_score), children, parents)
        if scores.ndim != 1 or not (scores < np.inf).all():
            raise InputError("The score's local_score must give one number, and not NaN or plus infinity.")
        return scores

    def scores_and_plain(
        self, views: np.ndarray, children: np.ndarray, parents: np.ndarray
    ) -> Float[np.ndarray, "2 f"]:
        """The scores, and the same without strays."""
        return np.tile(self.scores(views, children, parents), (2, 1))

    def edge_gains(self, graph: Bool[np.ndarray, "d d"], children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each edge into these children adds to the graph's score; and the view that suits each one's parents."""
        causes, places = np.nonzero(graph[:, children])
        heads = np.r_[children, children[places]]
        families = graph.T[heads]
        families[len(children) + np.arange(len(causes)), causes] = False
        views, which = np.indices((self.views, len(heads))).reshape(2, -1)
        by_view = self.scores(views, heads[which], families[which]).reshape(self.views, -1)
        scores = np.logaddexp.reduce(by_view.astype(float), 0)
        gains = np.zeros(graph.shape)
        gains[causes, children[places]] = scores[places] - scores[len(children) :]
        return np.nan_to_num(gains, posinf=0, neginf=0), by_view[:, : len(children)].argmax(0)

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
        return self._map(_OnFamily(_Method(self._score, "fit")), children, parents)

    def _sampler(self, parents: np.ndarray) -> tuple[Callable, Any]:
        return _Sampler(self._score), self.stats

    def _padded(self, parents: np.ndarray) -> np.ndarray:
        return pad_to(parents, self.width)

    def _map(self, function: Callable, children: np.ndarray, parents: np.ndarray) -> Any:
        work = _work(self.own_width, self.score_bytes, 0, THOROUGH)
        return map_items(self.mesh, function, self.stats, (children, self._padded(parents)), work)


class RegressionScorer(Scorer):
    """Drives the built-in score, with the shortcuts that knowing it allows."""

    def __init__(self, mesh: Mesh, problem: Problem, score: RegressionScore) -> None:
        stats = prepare_problem(mesh, score.model(problem), problem)
        super().__init__(mesh, problem, Sketch(mesh, stats, problem), Opaque(score), stats)
        self.views = stats.model.views
        self.tables = self.views + (self.views > 1 and stats.model.noise != "gaussian")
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
        self._is_large = self.own_width * stats.features.shape[-1] >= _CELLS_WORTH_A_COMPILATION
        self._least_slots = _FEW_SLOTS if self.own_width > _WIDE else USUAL_SLOTS

    def scores(self, views: np.ndarray, children: np.ndarray, parents: Bool[np.ndarray, "f d"]) -> np.ndarray:
        return self.scores_and_plain(views, children, parents)[0]

    def scores_and_plain(
        self, views: np.ndarray, children: np.ndarray, parents: np.ndarray
    ) -> Float[np.ndarray, "2 f"]:
        return self._scores_on(views, children, parents, children)

    def _scores_on(self, views: np.ndarray, children: np.ndarray, parents: np.ndarray, also: np.ndarray) -> np.ndarray:
        """On the rows that have the whole family, and one variable more."""
        slots = self._slots(parents.sum(1), self._least_slots)
        scores = np.zeros((len(children), 2), np.float32)
        for size in np.unique(slots).tolist():
            some = slots == size
            scores[some], _ = self._by_kind(size, *take((views, children, parents, also), some))
        return scores.T

    def _slots(self, sizes: np.ndarray, least: int = USUAL_SLOTS) -> np.ndarray:
        """Of the smallest program that holds each family."""
        limit = self.stats.model.max_parents
        return np.minimum(np.select([sizes <= least, sizes <= USUAL_SLOTS], [least, USUAL_SLOTS], limit), limit)

    def _model(self, slots: Any) -> Model:
        return dataclasses.replace(self.stats.model, max_parents=int(slots))

    def is_straight(self, dag: Bool[np.ndarray, "d d"]) -> Bool[np.ndarray, " d"]:
        """Whether each variable is continuous, and best fitted by straight lines in its parents as they stand."""
        mechanisms = self._fit_families(np.arange(self.variables), dag.T)
        beyond_slopes = mechanisms.continuous.regression.coefficients[:, 1 + mechanisms.used.shape[1] :]
        is_plain = (mechanisms.view == 0) | ~dag.any(0)  # a root's warp bends no effect
        return (self._kinds[: self.variables] == CONTINUOUS) & is_plain & ~beyond_slopes.any(1)

    def additive(self, views: np.ndarray) -> Additive:
        """The table, with each variable in its own view."""
        features = np.asarray(self.stats.features)
        return Additive.of_rows(features, views, min(self._rows, features.shape[-1]))

    def best_views(self, dag: Bool[np.ndarray, "d d"]) -> np.ndarray:
        """Those that suit each variable's parents in the DAG."""
        return self._fit_families(np.arange(self.own), dag.T[: self.own]).view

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
        slots = int(self._slots(parents.sum(1)).max())
        scores, mechanisms = self._by_kind(slots, views, children, parents[families], children)
        return take(mechanisms, scores[:, 0].reshape(self.views, count).argmax(0) * count + np.arange(count))

    def _sampler(self, parents: np.ndarray) -> tuple[Callable, Any]:
        return _sample_regressions, SIM(self._model(self._slots(parents.sum(1)).max()), None, self.stats.encoder, None)

    def _by_kind(self, slots: int, *families: np.ndarray) -> Any:
        """Children of one kind go together, so that a batch runs only that kind's likelihood."""
        views, children, parents, also = families
        stats = dataclasses.replace(self.stats, model=self._model(slots))
        results = _result_bytes(stats.model)
        effort = THOROUGH if self._is_large and slots <= self._least_slots else QUICK  # where most of the work goes
        work = _work(self.own_width, family_bytes(stats.model, stats.features.shape[-1]), results, effort)
        items = views, children, self._padded(parents), also
        return map_items(self.mesh, _score_and_fit, stats, items, work, self._kinds[children])


def make_scorer(mesh: Mesh, problem: Problem, built_in: RegressionScorer, score: Opaque) -> Scorer:
    """For a user's score, with the built-in one's sketch of the same problem."""
    stats = replicate(jax.tree.map(np.asarray, score.value.prepare(problem)), mesh)
    return Scorer(mesh, problem, built_in.sketch, score, stats)


def family_bytes(model: Model, rows: int) -> int:
    """What scoring one family holds: copies of its features, each class's weighted ones, and the noises' densities."""
    return 4 * rows * (5 * model.features + model.many_levels * (2 + model.max_parents) + 200)


def scoring_bytes(mesh: Mesh, model: Model, rows: int, width: int) -> int:
    """What one call holds on a device, beside the statistics."""
    each = family_bytes(model, rows)
    return each * batch_shape(mesh, _work(width, each, _result_bytes(model), QUICK))[0]


def _result_bytes(model: Model) -> int:
    return 4 * (model.features * max(model.levels, 1) + 300 * model.classes)


def _work(width: int, working_bytes: int, result_bytes: int, effort: int) -> Work:
    return Work(_USUAL_FAMILIES * width, working_bytes, result_bytes, effort, cores_for(width), _LEAST_PER_CORE)


def _score_and_fit(stats: Stats, kind: Array, family: tuple) -> tuple:
    view, child, parents, also_observed = family
    return scores_and_fit(stats, view, child, parents, kind, also_observed)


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
class _OnFamily:
    method: Callable

    def __call__(self, stats: Any, _: Array, family: tuple) -> Any:
        return self.method(stats, *family)


@dataclasses.dataclass(frozen=True)
class _Sampler:
    score: Opaque

    def __call__(self, key: Array, stats: Any, order: Array, mechanisms: Any, rows: int, interventions: Any) -> Array:
        def assign(child: Array, columns: Array) -> Array:
            own_key = jax.random.fold_in(key, child)
            values = self.score.value.sample(own_key, stats, child, take(mechanisms, child), columns.T)
            return intervene(jnp.asarray(values, float), child, interventions)

        return forward_sample(order, assign, rows)
