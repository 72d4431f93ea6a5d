import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats

from tests.oracles import all_dags, bic, linear_table, random_dag, ridge_evidence, standardized
from tttscl_jax import InputError, scoring
from tttscl_jax.runtime._mesh import make_mesh
from tttscl_jax.scoring import subset_members
from tttscl_jax.scoring._gram import RIDGES
from tttscl_jax.scoring._linalg import entries, whitener
from tttscl_jax.scoring._noise import LOG_DENSITIES, bend, fit_noise
from tttscl_jax.scoring._regression import _ridge
from tttscl_jax.scoring._score import subset_scores

graph_scores = jax.jit(jax.vmap(scoring.graph_score, (None, 0)))
local_score = jax.jit(scoring.local_score)


@pytest.mark.parametrize("rows", [30, 9001])
def test_linear_score_is_the_float64_bic(rng, rows):
    x = linear_table(rng, random_dag(rng, 6), rows) * rng.uniform(0.1, 50, 6) + 7
    graphs = np.stack([random_dag(rng, 6, 0.6) for _ in range(20)])
    expected = [sum(bic(x, j, graph[:, j]) for j in range(6)) for graph in graphs]
    np.testing.assert_allclose(graph_scores(scoring.prepare(x), graphs), expected, rtol=2e-5)


def test_nonlinear_score_is_the_float64_marginal_likelihood(rng):
    x = rng.normal(size=(150, 3))
    x[:, 2] = np.sin(2 * x[:, 0]) + x[:, 1] + 0.3 * x[:, 2]
    x = standardized(x).astype(float)
    stats = scoring.prepare(x, "nonlinear")
    blocks = np.asarray(stats.features[0], float)
    for parents in subset_members(2):
        features, mask = blocks[:2][parents].reshape(-1, 150).T, np.append(parents, False)
        priors = [np.tile([1] + [1 / ridge] * 5, parents.sum()) for ridge in RIDGES]
        options = [bic(x, 2, mask), *(ridge_evidence(x[:, 2], features, prior) for prior in priors)]
        assert local_score(stats, 2, mask) == pytest.approx(scipy.special.logsumexp(options) - np.log(4), abs=0.05)


def test_ridge_on_rows_is_the_float64_marginal_likelihood(rng):
    features, prior = np.r_[np.ones((1, 80)), rng.normal(size=(30, 80))], rng.uniform(0.1, 1, 31)
    y, precision = features[1] + rng.normal(size=80), rng.uniform(0.5, 2, 80)
    fit = jax.jit(_ridge)(y, features, (features * precision) @ features.T, np.ones(80), precision, prior)
    kernel = np.diag(1 / precision) + (features.T * prior) @ features
    expected = scipy.stats.multivariate_normal(cov=kernel * (y @ np.linalg.solve(kernel, y)) / 80).logpdf(y)
    assert fit.log_likelihood - fit.penalty == pytest.approx(expected + np.log1p(precision.sum()) / 2, abs=0.01)


def test_noise_gains_match_scipy(rng):
    residuals = rng.uniform(-2, 2, 300)
    scales, gains = map(np.asarray, jax.jit(fit_noise)(residuals, np.ones(300)))
    peers = [
        scipy.stats.norm(0, scales[0]),
        *(scipy.stats.gennorm(power, 0, s) for power, s in zip((1, 4, 8, 16), scales[1:], strict=False)),
        scipy.stats.t(4, 0, scales[5]),
        scipy.stats.gumbel_r(-np.euler_gamma * scales[6], scales[6]),
        scipy.stats.gumbel_l(np.euler_gamma * scales[7], scales[7]),
    ]
    expected = np.array([peer.logpdf(residuals).sum() for peer in peers])
    np.testing.assert_allclose(gains, expected - expected[0], atol=0.02)
    assert scales[2] == pytest.approx(scipy.stats.gennorm.fit(residuals, f0=4, floc=0)[2], 1e-3)
    assert gains.argmax() == 4
    z = np.linspace(-2, 2, 9)
    for family, (peer, scale) in enumerate(zip(peers, scales, strict=True)):
        np.testing.assert_allclose(
            LOG_DENSITIES[family](jnp.asarray(z / 2)) - np.log(scale), peer.logpdf(z / 2 * scale), atol=1e-4
        )
        np.testing.assert_allclose(
            bend(jnp.array(family), jnp.asarray(z)) * scale, peer.ppf(scipy.special.ndtr(z)), atol=2e-3
        )
    public = scoring.GeneralizedNormal(scales[2], 4)
    np.testing.assert_allclose(public.log_prob(z), peers[2].logpdf(z), atol=1e-4)
    draws = public.sample(jax.random.key(0), (5000,))
    assert scipy.stats.kstest(draws, peers[2].cdf).pvalue > 0.001


@pytest.mark.parametrize("size", [5, 60])
def test_whitener_inverts(rng, size):
    matrix = np.cov(rng.normal(size=(size, 300)) * rng.uniform(0.01, 100, (size, 1)))
    factor, log_determinant = jax.jit(whitener)(matrix)
    np.testing.assert_allclose(factor @ matrix @ factor.T, np.eye(size), atol=1e-4)
    assert log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-3)


@pytest.mark.parametrize("mechanism", ["linear", "nonlinear"])
def test_the_table_of_subsets_agrees_with_single_scores(rng, mechanism):
    stats = scoring.prepare(np.tanh(linear_table(rng, random_dag(rng, 5), 100)), mechanism, max_parents=4)
    masks = np.c_[subset_members(4), np.zeros(16, bool)]
    table = jax.jit(subset_scores)(stats, 0, 4, jnp.arange(4))
    np.testing.assert_allclose(table, [local_score(stats, 4, mask) for mask in masks], atol=0.02)


def test_weights_count_rows_for_the_child(rng):
    x, weights = linear_table(rng, random_dag(rng, 4), 200), np.ones((200, 4))
    weights[:, 1], weights[:, 3] = rng.integers(0, 3, 200), 0
    concrete, traced = scoring.prepare(x, weights=weights), jax.jit(lambda w: scoring.prepare(x, weights=w))(weights)
    assert len(concrete.gram.rows) == 3
    for stats in (concrete, traced):
        for child in (0, 1):
            mask = np.arange(4) != child
            assert local_score(stats, child, mask) == pytest.approx(bic(x, child, mask, weights[:, child]), 1e-5)
        assert local_score(stats, 3, np.arange(4) == 0) == 0


def test_rescore_after_a_reversal(rng):
    stats, (before, after) = scoring.prepare(rng.normal(size=(50, 3)).cumsum(1)), np.zeros((2, 3, 3), bool)
    before[0, 1] = before[1, 2] = after[1, 0] = after[1, 2] = True
    moved = jax.jit(scoring.rescore)(stats, jax.jit(scoring.local_scores)(stats, before), after, np.array([0, 1]))
    np.testing.assert_allclose(moved, jax.jit(scoring.local_scores)(stats, after), 1e-6)


def test_no_penalty_prefers_a_complete_graph(rng):
    scores = graph_scores(scoring.prepare(rng.normal(size=(50, 3)), penalize=False), all_dags(3))
    assert all_dags(3)[scores.argmax()].sum() == 3


def test_gradient_and_vmap_over_data_sets(rng):
    tables, graph = rng.normal(size=(2, 20, 3)).cumsum(2), all_dags(3)[-1]

    def oracle(x):
        return sum(bic(x, j, graph[:, j]) for j in range(3))

    score = jax.value_and_grad(lambda x: scoring.graph_score(scoring.prepare(x), graph))
    values, gradients = jax.jit(jax.vmap(score))(tables)
    direction = 1e-5 * rng.normal(size=(20, 3))
    for x, value, gradient in zip(tables, values, gradients, strict=True):
        assert value == pytest.approx(oracle(x), 1e-5)
        assert (gradient * direction).sum() == pytest.approx((oracle(x + direction) - oracle(x - direction)) / 2, 1e-3)


def test_the_adaptive_score_has_a_true_gradient(rng):
    x, mask = rng.normal(size=(60, 2)).cumsum(1), np.array([True, False])
    score = jax.jit(
        jax.value_and_grad(lambda x: scoring.local_score(scoring.prepare(x, "adaptive", "adaptive"), 1, mask))
    )
    direction = 0.01 * rng.normal(size=x.shape)
    change = (score(x + direction)[0] - score(x - direction)[0]) / 2
    assert float((score(x)[1] * direction).sum()) == pytest.approx(float(change), abs=0.003)


def test_scores_follow_the_graphs_sharding(rng):
    stats, graphs = scoring.prepare(rng.normal(size=(50, 3))), all_dags(3)[:24]
    mesh = make_mesh()
    sharded = graph_scores(stats, jax.device_put(graphs, jax.NamedSharding(mesh, jax.P(*mesh.axis_names))))
    assert not sharded.is_fully_replicated
    np.testing.assert_allclose(sharded, graph_scores(stats, graphs), 1e-6)


@pytest.mark.parametrize("bad", [{"mechanism": "cubic"}, {"noise": "t"}, {"max_parents": 0}, {"weights": np.ones(3)}])
def test_bad_arguments_are_named(rng, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        scoring.prepare(rng.normal(size=(20, 3)), **bad)


def test_a_child_that_does_not_exist_has_no_score(rng):
    stats, parents = scoring.prepare(rng.normal(size=(30, 3))), np.zeros(3, bool)
    for child in (3, -1):
        with pytest.raises(ValueError, match=f"no variable {child}"):
            scoring.local_score(stats, child, parents)
        assert np.isnan(local_score(stats, child, parents))


def test_a_stray_row_costs_a_few_nats_however_far_off_it_lies(rng):
    """The relation is tight, so the row is hundreds of the noise's deviations off, and still within both ranges."""
    a, noise = rng.uniform(-1, 1, (2, 400))
    clean = np.c_[a, a + 0.002 * noise]
    slipped = clean.copy()
    slipped[a.argmax(), 1] = -0.9
    scores = [local_score(scoring.prepare(x, noise="fitted"), 1, np.array([True, False])) for x in (clean, slipped)]
    assert 0 < scores[0] - scores[1] < 25


def test_importing_is_light_and_changes_nothing():
    program = """
import sys, warnings, jax, absl.flags
before = dict(jax.config.values)
import tttscl_jax.scoring, tttscl_jax.search
assert not {"flax", "pandas", "orbax"} & set(sys.modules)
assert before.items() <= jax.config.values.items()
assert not absl.flags.FLAGS.is_parsed()
jax.config.update("jax_num_cpu_devices", 2)  # refused once a backend has started
"""
    assert subprocess.run([sys.executable, "-c", program, "--unknown"], check=False).returncode == 0


def test_the_alignment_score_charges_lambda_per_edge(rng):
    x, graph = rng.normal(size=(50, 3)), all_dags(3)[-1]
    expected = sum(bic(x, j, graph[:, j]) for j in range(3)) - 2.5 * graph.sum()
    assert jax.jit(scoring.alignment_score)(scoring.prepare(x), graph, 2.5) == pytest.approx(expected, 1e-5)


def test_an_index_into_a_huge_gram_matrix_never_passes_two_to_the_31():
    huge = jax.ShapeDtypeStruct((31, 2, 6000, 6000), np.float32)
    operations = jax.make_jaxpr(entries)(huge, np.array([31 * 2 * 6000 - 1]), np.array([5999])).eqns
    (gather,) = (operation for operation in operations if operation.primitive.name == "gather")
    assert gather.invars[0].aval.shape == (31 * 2 * 6000, 6000)
