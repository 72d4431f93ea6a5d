"""A series as a table, against pandas' shifts; and its calendar."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal

from tttscl_jax import InputError
from tttscl_jax.tables import Data, Timeline, unrolled
from tttscl_jax.tables._subjects import pooled


def window(x, lags=2, series=None, steps=None):
    timeline = Timeline(
        np.zeros(len(x), int) if series is None else series, np.arange(len(x)) if steps is None else steps
    )
    return unrolled(Data.continuous(x.astype(np.float32)), timeline, lags)


def remembering(rng, *shape):
    return scipy.signal.lfilter([1], [1, -0.6], rng.normal(size=shape), axis=0)


def test_no_lag_crosses_a_gap_or_a_subject(rng):
    index = pd.MultiIndex.from_product([range(8), range(20)])
    frame = pd.DataFrame(rng.normal(size=(160, 2)).astype(np.float32), index).sample(frac=0.9, random_state=0)
    series, steps = (frame.index.get_level_values(k).to_numpy() for k in (0, 1))
    data, rows = window(frame.to_numpy(), 2, series, steps)
    shifted = pd.concat([frame.reindex(index).groupby(level=0).shift(lag) for lag in range(3)], axis=1)
    np.testing.assert_array_equal(data.x, shifted.loc[frame.index[rows]])
    assert data.names[2:] == ["x0[t-1]", "x1[t-1]", "x0[t-2]", "x1[t-2]"] and len(rows) > 120


def test_subjects_levels_are_shrunk_only_where_they_differ(rng):
    series, steps = np.divmod(np.arange(600), 20)
    x = remembering(rng, 20, 30, 2).swapaxes(0, 1).reshape(-1, 2)
    assert pooled(window(x, 1, series, steps)[0]).kept == 1
    data, _ = window(x + 3 * rng.normal(size=(30, 1))[series], 1, series, steps)
    assert np.corrcoef(data.x[:, :2].T)[0, 1] > 0.7
    assert pooled(data).steps == pytest.approx(19) and abs(np.corrcoef(pooled(data).searched.x[:, :2].T)[0, 1]) < 0.2


@pytest.mark.parametrize("period", [7, 12, 24, 52.18])
def test_a_season_and_a_trend_are_found(period, rng):
    t = np.arange(600)[:, None]
    x = remembering(rng, 600, 4) + 1.5 * np.sin(2 * np.pi * t / period + np.arange(4))
    seasonal, _ = window(x)
    assert [given.period for given in seasonal.given if given.role != "lag"] == pytest.approx([period] * 2, rel=0.01)
    assert window(x + t / 100)[0].having("trend")


def test_memory_alone_seldom_passes_for_a_season_or_a_trend(rng):
    assert sum(bool(window(remembering(rng, 500, 5))[0].having("trend", "season")) for _ in range(50)) <= 2


@pytest.mark.parametrize(
    ("shape", "lags", "message"), [((12, 2), 5, "Only 7 row"), ((200, 100), 20, "1,500 variables")]
)
def test_too_many_lags_are_refused(shape, lags, message, rng):
    with pytest.raises(InputError, match=message):
        window(rng.normal(size=shape), lags)
