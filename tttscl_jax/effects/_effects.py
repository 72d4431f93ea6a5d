"""Effects, averaged over graphs, hidden causes and each mechanism's own uncertainty."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.graphs import Draws, by_variable, causal_orders, reached
from tttscl_jax.runtime import host_key, host_rng, make_mesh, on_cores, pad_to, platform, subkey, take
from tttscl_jax.scoring import (
    MAX_LEVELS,
    MOST_ROWS,
    Additive,
    Mechanism,
    Question,
    RegressionScore,
    RegressionScorer,
    Route,
    Uncertain,
    draw_mechanisms,
    sample_rows,
    slope_biases,
    what_if,
)
from tttscl_jax.tables import Data, pooled, traits_of

_ROWS = 512  # simulated for each draw
_CPU_BATCH = 10  # draws per call and device
_MOST_HIDDEN = 24  # causes in one draw: its factors, and then its likeliest pairs
_FEW_STEPS = 20  # routes are padded to it, times a power of two
_LEAST_WHOLE = 30  # rows with no intervention, from which to judge hidden causes
_KEPT_FITS = 4000


class Sample(NamedTuple):
    """The rows that effects are estimated from."""

    data: Data
    inflation: float  # how far their dependence overstates the evidence
    traits: tuple[int, ...] = ()  # the columns that are constant within each subject
    between_subjects: float = 1.0  # how much less sure a trait's effect is than the rows make it seem


def sample_of(data: Data, inflation: float) -> Sample:
    subjects = pooled(data)
    rows = subjects.typical.rows(sample_rows(len(data.x), MOST_ROWS))
    return Sample(rows, inflation, tuple(traits_of(data)), 1 / subjects.kept)


class Effects:
    """Answers questions about one table. Each family is fitted when a question first needs it."""

    def __init__(self, sample: Sample, draws: Draws, score: RegressionScore, seed: int) -> None:
        self._data = sample.data
        self._inflation = sample.inflation
        self._widening = dict.fromkeys(sample.traits, sample.between_subjects)
        self._draws = draws
        self._key = host_key(seed)
        # One process alone may ask.
        self._mesh = make_mesh(jax.local_devices())
        self._problem = self._data.problem(host_rng(subkey(self._key, "gaps")))
        self._x = self._problem.within_reach()
        self._scorer = RegressionScorer(self._mesh, self._problem, score)
        self._fits: dict[tuple[int, bytes], Uncertain] = {}

    def acts(self, cause: int, effect: int, *, is_direct: bool = False) -> Bool[np.ndarray, " m"]:
        """In which draws the cause acts on the effect."""
        return self._joined[:, cause, effect] if is_direct else reached(self._joined, cause)[:, effect]

    def means(
        self, cause: int, effect: int, values: np.ndarray, worths: np.ndarray | None, horizon: int, *, is_direct: bool
    ) -> Float[np.ndarray, "m values horizon"]:
        """The effect's mean when the cause is set to each value: a constant, in a draw where it does not act.

        Args:
          cause: its column.
          effect: its column.
          values: as the table was standardised. NaN leaves the cause as it is.
          worths: if the effect has labels, what each counts for.
          horizon: how many steps in time to follow. The cause is set in the first alone.
          is_direct: whether every other variable is held as it is.
        """
        low, high = self._x[:, cause].min(), self._x[:, cause].max()
        inside = values.clip(low, high)
        beyond = np.nan_to_num(values - inside)[:, None] / (high - low)
        points = np.append(inside, [(low + high) / 2] * bool(beyond.any()))
        found = self._within_range(
            cause, effect, np.resize(points, len(points) + len(points) % 2), worths, horizon, is_direct
        )
        means = found[:, : len(values)]
        if beyond.any():
            # No mechanism knows what lies past the data. So the curve goes on at its slope over the outer half of the
            # range, and that slope changes, over each further range, by about its own size.
            rise = 2 * (means - found[:, len(values), None]) * np.abs(beyond)
            bend = host_rng(subkey(self._key, "bend")).standard_normal((len(means) // 2, 1, 1))
            means = means + rise * (1 + np.resize([bend, -bend], (len(means), 1, 1)) * np.abs(beyond) / 2)
        return means if worths is None else means.clip(worths.min(), worths.max())

    def _within_range(
        self, cause: int, effect: int, values: np.ndarray, worths: np.ndarray | None, horizon: int, is_direct: bool
    ) -> Float[np.ndarray, "m values horizon"]:
        """For an even number of values."""
        means = np.zeros((len(self._joined), len(values), horizon))
        (active,) = np.nonzero(self.acts(cause, effect, is_direct=is_direct))
        if not active.size:
            return means
        rng = host_rng(subkey(self._key, f"{cause} {effect}"))
        between = self._between(active, cause, effect) & (not is_direct)
        routes = self._routes(rng, active, between, effect)
        worths = np.full(MAX_LEVELS, np.nan) if worths is None else pad_to(worths, MAX_LEVELS)
        batch = _CPU_BATCH * self._mesh.size if platform(self._mesh) == "cpu" else len(means)

        def run(call: tuple[int, int]) -> Any:
            first, start = call
            question = Question(cause, effect, values[first : first + 2], worths, self._sources())
            chosen = routes(np.resize(np.arange(start, min(start + batch, len(active))), batch))
            return what_if(self._mesh, horizon, self._scorer.stats, self._x, question, chosen)

        calls = [(first, start) for first in range(0, len(values), 2) for start in range(0, len(active), batch)]
        for (first, start), found in zip(calls, on_cores(self._mesh, run, calls), strict=True):
            drawn = active[start : start + batch]
            means[drawn, first : first + 2] = found[: len(drawn)]
        if cause in self._widening:
            changes = means[active] - means[active, :1]
            means[active] += (self._widening[cause] - 1) * (changes - changes.mean(0))
        return means

    @functools.cached_property
    def _joined(self) -> Bool[np.ndarray, "m d d"]:
        return by_variable(self._draws.edges, self._data.variables)

    def _between(self, active: np.ndarray, cause: int, effect: int) -> Bool[np.ndarray, "m d"]:
        """The variables to draw again. In a series, that is all whose next values the effect will need."""
        joined = self._joined[active]
        above = reached(joined.mT, effect)
        if self._data.having("lag"):
            return above & self._problem.is_child[: self._data.own]
        between = above & reached(joined, cause)
        between[:, [cause, effect]] = False
        return between

    def _sources(self) -> np.ndarray:
        data = self._data
        places: dict = {
            (given.source, given.lag): i for i, given in enumerate(data.given, data.own) if given.role == "lag"
        }
        sources = np.arange(self._scorer.width)
        for (j, lag), i in places.items():
            sources[i] = places.get((j, lag - 1), j)
        return sources

    def _routes(self, rng: np.random.Generator, active: np.ndarray, between: np.ndarray, effect: int) -> Any:
        """A function from positions in `active` to their routes, so that only a batch of them is ever padded."""
        d = self._data.own
        is_needed = between | (np.arange(d) == effect)
        mechanisms, entries = self._mechanisms(rng, active, is_needed)
        orders = causal_orders(self._draws.edges[active, :d, :d])
        is_step = np.take_along_axis(between, orders, 1)
        lengths = is_step.sum(1)
        size = _FEW_STEPS << math.ceil(math.log2(max(lengths.max() / _FEW_STEPS, 1)))
        children = pad_to(np.take_along_axis(orders, np.argsort(~is_step, kind="stable"), 1)[:, :size], size)
        steps = np.take_along_axis(entries, children, 1)
        keys = rng.integers(2**32, size=(len(active), 2), dtype=np.uint32)
        rows = self._starting_rows(rng, len(active))

        def routes(k: np.ndarray) -> Route:
            last = take(mechanisms, entries[k, effect])
            return Route(keys[k], rows[k], lengths[k], children[k], take(mechanisms, steps[k]), last)

        return routes

    def _starting_rows(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """A resample for each draw, of the rows that no experiment touched, if there are enough."""
        problem = self._problem
        pool = np.flatnonzero(problem.is_row & ~problem.is_set.any(1))
        pool = pool if len(pool) >= _LEAST_WHOLE else np.arange(problem.rows)
        resamples = rng.choice(pool, (count, min(len(pool), _ROWS)))
        return rng.permuted(resamples[:, np.arange(_ROWS) % resamples.shape[1]], axis=1)

    def _mechanisms(
        self, rng: np.random.Generator, active: np.ndarray, is_needed: Bool[np.ndarray, "m d"]
    ) -> tuple[Mechanism, np.ndarray]:
        """A mechanism for each needed variable in each draw, and where each lies among them."""
        users: dict[tuple[int, bytes], list[int]] = {}
        for k, j in np.argwhere(is_needed).tolist():
            users.setdefault((j, self._draws.edges[active[k], :, j].tobytes()), []).append(k)
        self._fit(list(users))
        views, biases = self._confounding
        entries = np.zeros(is_needed.shape, int)
        parts, count = [], 0
        for (j, parents), own in users.items():
            bias = biases[active[own], :, j]
            drawn = draw_mechanisms(rng, self._fits[j, parents], np.where(bias.any(1), views[j], -1), self._inflation)
            parts.append(self._unbiased(drawn, j, bias))
            entries[own, j] = count + np.arange(len(own))
            count += len(own)
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts), entries

    def _fit(self, families: list[tuple[int, bytes]]) -> None:
        if len(self._fits) > _KEPT_FITS:
            self._fits.clear()
        if new := [family for family in families if family not in self._fits]:
            parents = np.stack([np.frombuffer(mask, bool) for _, mask in new])
            fits = self._scorer.uncertain(np.array([child for child, _ in new]), parents)
            self._fits |= {family: take(fits, k) for k, family in enumerate(new)}

    def _unbiased(self, drawn: Mechanism, child: int, biases: Float[np.ndarray, "m v"]) -> Mechanism:
        """Takes the hidden causes' part out of the slopes."""
        if not biases.any():
            return drawn
        shifts = np.take_along_axis(pad_to(biases, self._scorer.width), np.asarray(drawn.parents), 1) * drawn.used
        if not self._data.levels[child]:
            drawn.continuous.regression.coefficients[:, 1 : 1 + shifts.shape[1]] -= shifts
            return drawn
        # Of two classes, with shares p and q. A slope of their contrast is one of -1 / sqrt(p q) in the first's odds.
        classifier: Any = drawn.classifier
        block = self._scorer.stats.model.block
        classifier.coefficients[:, 0, 1::block][:, : shifts.shape[1]] += shifts / np.nanstd(self._data.x[:, child])
        classifier.uses_table[shifts.any(1)] = False
        return drawn

    @functools.cached_property
    def _confounding(self) -> tuple[np.ndarray, Float[np.ndarray, "m v d"]]:
        """The view in which each variable's slopes were judged, and their biases."""
        draws, problem, d = self._draws, self._problem, self._data.own
        is_whole = problem.is_row & ~problem.is_set[:, problem.is_child].any(1)
        is_whole &= (self._x == problem.x).all(1)  # this model has no strays
        reach = _hidden_causes(draws) & (np.array(self._data.levels[:d]) <= 2)
        if not reach.any() or is_whole.sum() < _LEAST_WHOLE:
            return np.zeros(d, int), np.zeros((*draws.edges.shape[:2], d), bool)
        usual = draws.edges.mean(0) > 0.5
        usual &= usual.cumsum(0) <= self._scorer.stats.model.max_parents
        views = self._scorer.uncertain(np.arange(d), usual.T[:d]).evidence.max(2).argmax(1)
        additive = Additive(np.asarray(self._scorer.stats.features)[..., is_whole], views, int(is_whole.sum()))
        return views, slope_biases(host_rng(subkey(self._key, "hidden")), additive, draws.edges, reach)


def _hidden_causes(draws: Draws) -> Bool[np.ndarray, "m k d"]:
    """What each acts on."""
    shares = draws.pairs.mean(0)
    each = []
    for k in range(len(draws.pairs)):
        reach = draws.reach(k)
        ranks = [-shares[np.ix_(members, members)].max() - (members.sum() > 2) for members in reach]
        each.append(reach[np.argsort(ranks, kind="stable")[:_MOST_HIDDEN]])
    return np.stack([pad_to(reach, max(map(len, each)), len(shares)) for reach in each])
