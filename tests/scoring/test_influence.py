"""Edges' signs and strengths."""

import numpy as np

from tttscl_jax.scoring import SIGNS, RegressionScore, RegressionScorer, influence_of, make_problem


def influences(job, causes, effect, levels):
    problem = make_problem(np.c_[*causes, effect], levels=levels)
    dag = np.zeros((len(levels),) * 2, bool)
    dag[:-1, -1] = True
    models = RegressionScorer(job.mesh, problem, RegressionScore()).fit(dag[None])
    signs, strengths = influence_of(job.mesh, problem, dag, models)
    return [SIGNS[k] for k in signs], strengths


def test_each_edge_has_its_sign_and_a_lines_strength_is_its_standardised_slope(job, rng):
    a, b, c = rng.normal(size=(3, 2000))
    b += 0.8 * a
    kind, flag = rng.integers(3, size=2000), rng.integers(2, size=2000)
    y = a - 2 * np.tanh(b) + c**2 + (kind == 1) - flag + rng.normal(size=2000)
    signs, strengths = influences(job, [a, b, c, kind, flag], y, (0, 0, 0, 3, 2, 0))
    assert signs == ["positive", "negative", "non-monotone", "categorical", "negative"]
    terms = [a, 2 * np.tanh(b), c**2, kind == 1, flag]
    np.testing.assert_allclose(strengths, np.std(terms, 1) / y.std(), atol=0.03)


def test_a_slope_that_turns_between_segments_has_no_sign(job, rng):
    a, b, c = rng.normal(size=(3, 2000))
    kind, segment = rng.integers(3, size=2000), rng.integers(2, size=2000)
    y = a * np.where(segment, 2, -2) + b + rng.normal(size=2000)
    signs, strengths = influences(job, [a, b, c, kind, segment], y, (0, 0, 0, 3, 2, 0))
    assert signs[:2] == ["non-monotone", "positive"]
    np.testing.assert_allclose(strengths[:3], np.array([2, 1, 0]) / y.std(), atol=0.05)
