import jax
import numpy as np
import pytest
import scipy.stats

from tttscl_jax.models import DIRECTION, LINK, BroadAVICI, Recipe, starting_parameters, survey, widened

statistics = jax.jit(lambda x: survey(x).pairs)


def skewed_chain(rng):
    return rng.exponential(size=(60, 5)).cumsum(1).astype(np.float32)


def test_statistics_follow_the_columns_and_ignore_rows_order_units_signs_and_padding(rng):
    x, columns = skewed_chain(rng), rng.permutation(5)
    base = np.asarray(statistics(x))
    changed = (rng.permutation(x) * [3, -1, 0.01, -50, 1] + 2)[:, columns]
    np.testing.assert_allclose(statistics(changed), base[columns][:, columns], atol=0.02)
    padded = np.pad(x, ((0, 9), (0, 2)), constant_values=np.nan)
    np.testing.assert_allclose(statistics(padded)[:5, :5], base, atol=0.02)


def test_the_first_statistics_are_correlations_of_values_and_of_normal_scores(rng):
    x, pairs = skewed_chain(rng), ~np.eye(5, dtype=bool)
    scores = scipy.stats.norm.ppf((scipy.stats.rankdata(x, axis=0) - 0.5) / len(x))
    for start, values in ((0, x.astype(float)), (32, scores)):
        precision = np.linalg.inv(np.corrcoef(values.T))
        partial = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
        found = np.abs(statistics(x))[pairs][:, start : start + 2]
        np.testing.assert_allclose(found, np.abs([2 * np.corrcoef(values.T), 3 * partial])[:, pairs].T, atol=0.02)


def test_statistics_of_degenerate_columns_are_finite(rng):
    a = rng.normal(size=60)
    x = np.c_[a, a, a > 0, 0 * a + 0.3, np.where(np.arange(60) < 2, a, np.nan)]
    x[40:] = np.nan
    assert np.abs(statistics(x)).max() < 20


@pytest.mark.parametrize("size", ["tiny", "small"])
def test_a_link_is_symmetric_a_direction_antisymmetric_and_padding_changes_neither(size, rng):
    recipe = Recipe(BroadAVICI, (size,))
    parameters = starting_parameters(recipe.outline(), rng)
    parameters["head"]["out"]["kernel"] += rng.normal(0, 0.1, parameters["head"]["out"]["kernel"].shape)
    x = skewed_chain(rng)
    read, network = jax.jit(survey, static_argnums=1), jax.jit(recipe)
    out = np.asarray(network(parameters, read(x, 8)))
    assert np.abs(out[..., DIRECTION]).max() > 0.05
    np.testing.assert_allclose(out[..., LINK], out[..., LINK].T, atol=1e-5)
    np.testing.assert_allclose(out[..., DIRECTION], -out[..., DIRECTION].T, atol=1e-5)
    padded = np.pad(x, ((0, 9), (0, 2)), constant_values=np.nan)
    np.testing.assert_allclose(network(parameters, read(padded, 8))[:5, :5], out, atol=0.02)


def test_a_widened_network_gives_the_same_output_from_units_that_differ(rng):
    parameters = jax.tree.map(lambda leaf: rng.normal(0, 0.1, leaf.shape), Recipe(BroadAVICI, ()).outline())
    wider, inputs = widened(rng, parameters, 3), jax.jit(survey)(skewed_chain(rng))
    expected = jax.jit(Recipe(BroadAVICI, ()))(parameters, inputs)
    np.testing.assert_allclose(jax.jit(Recipe(BroadAVICI, ("tiny", None, 3)))(wider, inputs), expected, atol=1e-4)
    first, second = wider["head"]["layers"]["out"]["kernel"][0, :2]
    assert np.corrcoef(first, second)[0, 1] < 0.9
