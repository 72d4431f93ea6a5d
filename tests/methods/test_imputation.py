import numpy as np

from tttscl_jax.methods._imputation import impute


def test_gaps_follow_curves_and_categories_and_the_rest_is_untouched(rng):
    a, noise = rng.normal(size=(2, 600))
    x = np.c_[a, (a**2 - 1) / 1.4 + 0.1 * noise, np.digitize(a, [-0.5, 0.5]), rng.normal(size=600)]
    gaps = rng.integers(10, size=(600, 1)) == np.arange(4)
    filled = impute(rng, np.where(gaps, np.nan, x), (0, 0, 3, 0))
    np.testing.assert_array_equal(filled[~gaps], x[~gaps])
    assert np.median(np.abs(filled - x)[gaps[:, 1], 1]) < 0.25
    assert (filled == x)[gaps[:, 2], 2].mean() > 0.7, "chance is a third"
    assert np.abs(np.corrcoef(filled.T)[3, :3]).max() < 0.15, "an unrelated column gains no links"
