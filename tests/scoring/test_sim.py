import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from tests.oracles import bic, linear_table, random_dag, standardized
from tttscl_jax import scoring

ROWS = 1500  # more than the sample, so the Gram matrix's part is tested too
fit, sample = jax.jit(scoring.fit), jax.jit(scoring.sample, static_argnums=2)
local_scores = jax.jit(scoring.local_scores)
COLLIDER = np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]], bool)

EFFECTS = {
    "uniform noise": lambda a, b, rng: a + b + rng.uniform(-2, 2, len(a)),
    "curves": lambda a, b, rng: a**2 + np.sin(2 * b) + 0.5 * rng.normal(size=len(a)),
    "product": lambda a, b, rng: a * b + 0.5 * rng.normal(size=len(a)),
    "spread": lambda a, b, rng: np.exp(0.5 * a - 0.3 * b) * rng.normal(size=len(a)),
    "sensor": lambda a, b, rng: np.exp(0.5 * (a + b + rng.normal(size=len(a)))),
}


def collider_table(name, rng, rows=ROWS):
    a, b = rng.normal(size=(2, rows))
    return np.c_[a, b, EFFECTS[name](a, b, rng)]


def test_linear_synthesis_matches_the_moments(rng):
    graph = random_dag(rng, 5, 0.6)
    x = linear_table(rng, graph, 1000) * 3 + 10
    sim = fit(scoring.prepare(x), graph)
    synthetic = np.asarray(sample(jax.random.key(0), sim, 50_000))
    np.testing.assert_allclose(synthetic.mean(0), x.mean(0), atol=0.1)
    np.testing.assert_allclose(synthetic.std(0), x.std(0), rtol=0.04)
    np.testing.assert_allclose(np.corrcoef(synthetic.T), np.corrcoef(x.T), atol=0.07)


def test_the_papers_noise_is_normal_and_keeps_a_tight_relation(rng):
    a = rng.uniform(-1, 1, 1000)
    x = np.c_[a, a + rng.uniform(-0.14, 0.14, 1000)]
    sim = fit(scoring.prepare(x, noise="fitted"), np.diag([True], 1))
    normal = dataclasses.replace(sim, mechanisms=scoring.with_normal_noise(sim.mechanisms))
    cause, effect = np.asarray(sample(jax.random.key(0), normal, 50_000)).T
    assert np.corrcoef(cause, effect)[0, 1] == pytest.approx(0.99, abs=0.003)
    assert abs(scipy.stats.kurtosis(effect - cause)) < 0.1


@pytest.mark.parametrize("name", EFFECTS)
def test_each_richer_mechanism_is_found_and_synthesised(name, rng):
    stats = scoring.prepare(collider_table(name, rng), "adaptive", "adaptive")
    rivals = [COLLIDER.T, COLLIDER & False, COLLIDER & (np.arange(3) == 0)[:, None]]
    if name != "spread":  # which the reversed complete graph mimics almost exactly, through curves in the effect
        rivals.append(np.diag([True, False], 1).T | COLLIDER.T)
    assert all(local_scores(stats, COLLIDER).sum() > local_scores(stats, rival).sum() + 5 for rival in rivals)

    synthetic, real = (
        np.asarray(sample(jax.random.key(0), fit(stats, COLLIDER), 20_000)),
        collider_table(name, rng, 20_000),
    )
    for signs in ([1, 1], [1, -1], [-1, 1], [-1, -1]):
        ours, theirs = (x[(x[:, :2] * signs > 0.3).all(1), 2] for x in (synthetic, real))
        assert scipy.stats.ks_2samp(ours, theirs).statistic < 0.08


@pytest.mark.parametrize("zeros", [0, 0.3])
def test_a_count_gets_the_likelihood_of_its_poisson_regression_and_is_synthesised(zeros, rng, job):
    a, b = rng.normal(size=(2, 1000))
    rate = np.exp(1 + 0.7 * a + 0.4 * b)
    count = rng.poisson(rate).clip(max=12) * (rng.random(1000) > zeros)  # so that each value has a step
    problem = scoring.make_problem(np.c_[a, b, count], is_ordered=(False, False, True), zeros=(np.nan, np.nan, 0))
    scorer = scoring.RegressionScorer(job.mesh, problem, scoring.RegressionScore())
    masses = np.where(count < 12, scipy.stats.poisson.pmf(count, rate), scipy.stats.poisson.sf(11, rate))
    true = np.log(zeros * (count == 0) + (1 - zeros) * masses).sum()
    # The penalty is 7 nats for the slopes, and as much again for the zeros.
    assert true - 22 < scorer.scores(np.array([0]), np.array([2]), COLLIDER.T[2:])[0] < true

    given = np.tile([1, 0, np.nan], (20_000, 1))
    drawn = np.asarray(sample(jax.random.key(0), scorer.sim(scorer.fit(COLLIDER[None])), 20_000, interventions=given))
    assert (drawn[:, 2] == 0).mean() == pytest.approx(zeros, abs=0.05)
    assert drawn[:, 2].mean() == pytest.approx((1 - zeros) * np.exp(1.7), rel=0.1)


def test_a_duration_is_an_effect_of_what_scales_it_and_is_synthesised(rng):
    a, b = rng.normal(size=(2, 1000))
    stats = scoring.prepare(np.c_[a, b, rng.exponential(np.exp(0.8 * a + 0.6 * b))], "adaptive", "adaptive")
    reversed_and_complete = np.diag([True, False], 1).T | COLLIDER.T
    assert local_scores(stats, COLLIDER).sum() > local_scores(stats, reversed_and_complete).sum() + 7
    a, b, duration = np.asarray(sample(jax.random.key(0), fit(stats, COLLIDER), 20_000)).T
    assert scipy.stats.kstest(duration / np.exp(0.8 * a + 0.6 * b), "expon").statistic < 0.04


def test_a_normal_child_of_a_logarithm_scores_as_if_the_table_held_that(rng):
    """But for the choice of view. It has no warp of its own to pay for."""
    logs = rng.normal(size=(1000, 2))
    child = logs.sum(1) + rng.normal(size=1000)
    plain, raw = (local_scores(scoring.prepare(np.c_[x, child], "adaptive"), COLLIDER)[2] for x in (logs, np.exp(logs)))
    assert raw == pytest.approx(plain - 3, abs=4)


def test_units_and_column_order_do_not_matter(rng):
    x, order, scales = collider_table("sensor", rng), [2, 0, 1], np.array([1e4, -1e-3, 5])
    plain = local_scores(scoring.prepare(x, "adaptive", "adaptive"), COLLIDER)
    changed = local_scores(scoring.prepare((x * scales)[:, order], "adaptive", "adaptive"), COLLIDER[order][:, order])
    np.testing.assert_allclose(changed, (plain - ROWS * np.log(np.abs(scales)))[np.array(order)], atol=0.3)


def test_copies_ties_and_outliers_stay_finite(rng):
    a = rng.normal(size=ROWS)
    for x in (np.c_[a, a, -a], np.c_[a > 0, a > 3, a.round()], np.c_[a, a**9, np.arange(ROWS) == 3]):
        stats = scoring.prepare(standardized(x.astype(float)), "adaptive", "adaptive")
        assert np.isfinite(local_scores(stats, COLLIDER)).all()
        assert np.isfinite(sample(jax.random.key(0), fit(stats, COLLIDER), 20_000)).all()


def test_a_padded_table_gets_the_same_scores_and_models(rng, job):
    x, graphs = collider_table("sensor", rng, 1000), np.stack([COLLIDER, COLLIDER.T, COLLIDER])
    stats = scoring.RegressionScore().prepare(scoring.make_problem(x, is_padded=False))
    scorer = scoring.RegressionScorer(job.mesh, scoring.make_problem(x), scoring.RegressionScore())
    by_view = scorer.scores(np.repeat([0, 1], 3), np.tile([0, 1, 2], 2), np.tile(COLLIDER.T, (2, 1)))
    np.testing.assert_allclose(np.logaddexp(*by_view.reshape(2, 3)), local_scores(stats, COLLIDER), atol=0.3)
    together = scorer.fit(graphs)
    for k, graph in enumerate(graphs):
        alone = sample(jax.random.key(0), fit(stats, graph), 20_000)
        shared = sample(
            jax.random.key(0),
            scorer.sim(dataclasses.replace(together, orders=together.orders[k:], families=together.families[k:])),
            20_000,
        )
        np.testing.assert_allclose(shared, alone, atol=0.02, rtol=0.01)


def test_the_built_in_score_meets_the_protocol(rng, one_device):
    x = collider_table("uniform noise", rng, 200)
    score = scoring.RegressionScore("linear", "gaussian")
    stats = score.prepare(scoring.make_problem(x))
    parents = np.arange(12) < 2

    @jax.jit
    def score_and_draw(x):
        mechanism = score.fit(stats, jnp.array(2), jnp.asarray(parents))
        return score.local_score(stats, jnp.array(2), jnp.asarray(parents)), score.sample(
            jax.random.key(0), stats, jnp.array(2), mechanism, x
        )

    local, drawn = score_and_draw(np.ones((4000, 12)))
    assert isinstance(score, scoring.Score) and local == pytest.approx(bic(x, 2, [0, 1]), abs=0.01)
    assert (drawn.mean(), drawn.std()) == pytest.approx((2, 4 / 12**0.5), abs=0.25)
