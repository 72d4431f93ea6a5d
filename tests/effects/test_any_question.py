"""Any question about any small table gets a finite answer with some width, or a clear refusal."""

import numpy as np
import pytest

from tttscl_jax import InputError
from tttscl_jax.effects import Effects, Question, sample_of
from tttscl_jax.graphs import Constraints, Draws, ForbiddenPaths, Limits
from tttscl_jax.tables import Data, Timeline, unrolled


def random_data(rng):
    n, d = rng.choice([14, 60, 400]), rng.integers(2, 7)
    x = rng.normal(size=(n, d)) @ np.triu(rng.normal(size=(d, d)) + np.eye(d))
    x = np.where(rng.random(d) < 0.2, np.maximum(x, 0), x)
    x = (x - x.mean(0)) / x.std(0)
    levels = rng.choice([0, 0, 0, 2, 3, 9], d)
    x = np.where(levels, x.argsort(0).argsort(0) * levels // n, x)
    x[rng.random(x.shape) < rng.choice([0, 0, 0.3])] = np.nan
    data = Data.continuous(x.astype(np.float32))._replace(
        levels=tuple(levels.tolist()),
        kinds=tuple(np.where(levels, "categorical", "continuous").tolist()),
        intervened=rng.random(x.shape) < 0.1 if rng.random() < 0.3 else None,
    )
    return unrolled(data, Timeline(np.zeros(n, int), np.arange(n)), 2)[0] if rng.random() < 0.3 else data


def random_draws(rng, data):
    """Six graphs, each twice."""
    v, d = len(data.names), data.own
    places = np.c_[rng.random((6, d)), np.full((6, v - d), -1)]
    edges = (places[..., None] < places[:, None]) & (rng.random((6, v, v)) < 0.3)
    pairs = np.triu(rng.random((6, d, d)) < rng.choice([0, 0.3]), 1)
    loaded = rng.random((6, 3, d)) < rng.choice([0, 0.3])
    return Draws(*(part.repeat(2, 0) for part in (edges, pairs | pairs.mT, loaded)))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_question():
    answered = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        data = random_data(rng)
        v, is_series = len(data.names), bool(data.having("lag"))
        limits = Limits(Constraints.none(v), 8, ForbiddenPaths((), data.variables))
        effects = Effects(sample_of(data, 1.0), random_draws(rng, data), limits, np.full(data.own, -1), 0)
        cause, effect = rng.choice(data.own, 2, replace=False).tolist()
        before, after = (0.0, [1.0]) if data.levels[cause] else (-0.5, [rng.choice([0.5, 9])])
        before, after = (np.nan, [before, *after]) if rng.random() < 0.3 else (before, after)
        chosen = [j for j in range(data.own) if j != effect and rng.random() < 0.2 * (not is_series)]
        worths = np.eye(data.levels[effect])[1] if data.levels[effect] else None
        conditions = {j: data.x[:, j] > 0 for j in chosen}
        horizon = 5 if is_series else 1
        question = Question(cause, effect, before, np.array(after), conditions, worths, horizon, rng.random() < 0.3)
        try:
            changes = effects.answer(question).changes
        except InputError:
            continue
        answered += 1
        assert changes.shape == (12, len(after), horizon) and np.isfinite(changes).all(), seed
        assert np.ptp(changes[:, -1].sum(1)) > 1e-4 or cause in conditions, seed  # the treated have no change
    assert answered > 100
