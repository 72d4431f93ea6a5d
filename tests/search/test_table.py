"""The shortcuts that wide tables take."""

import jax
import numpy as np

from tttscl_jax import scoring
from tttscl_jax.scoring import _scorer


def test_programs_with_fewer_slots_give_the_same_scores(job, monkeypatch):
    x = np.tanh(np.random.default_rng(0).uniform(-1, 1, (200, 6)).cumsum(1))
    problem, families = scoring.make_problem(x), (np.array([0, 1, 0]), np.array([5, 5, 0]), np.zeros((3, 6), bool))
    families[2][:2, 2:5] = True
    whole = scoring.RegressionScorer(job.mesh, problem, scoring.RegressionScore()).scores(*families)
    monkeypatch.setattr(_scorer, "_WIDE", 0)
    narrow = scoring.RegressionScorer(job.mesh, problem, scoring.RegressionScore()).scores(*families)
    np.testing.assert_allclose(narrow, whole, atol=0.02)


def test_scoring_a_batch_does_not_copy_the_gram_matrix(job):
    d = 1000
    stats = scoring.prepare(np.random.default_rng(0).normal(size=(1100, d)), "linear", "fitted", max_parents=2)
    families = np.zeros(4, np.int32), np.arange(4), np.eye(4, d, 1, bool), np.arange(4)
    score = jax.jit(
        lambda stats: jax.vmap(_scorer._score_and_fit, (None, None, 0))(stats, jax.numpy.int32(0), families)
    )
    assert score.lower(stats).compile().memory_analysis().temp_size_in_bytes < stats.gram.covariance.nbytes
