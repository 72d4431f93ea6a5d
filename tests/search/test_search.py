import jax
import numpy as np
import pytest
from scipy.special import softmax

from tests.oracles import all_dags, bic, compilations, is_dag, linear_table, random_dag, standardized
from tttscl_jax import scoring
from tttscl_jax.graphs import Constraints
from tttscl_jax.scoring._score import subset_members
from tttscl_jax.search._calibration import calibrate
from tttscl_jax.search._candidates import screen, strongest
from tttscl_jax.search._edge_search import EdgeTarget, edge_search
from tttscl_jax.search._findings import diagnose, distinct
from tttscl_jax.search._notears import notears
from tttscl_jax.search._order_search import OrderSettings, order_search
from tttscl_jax.search._pc import pc
from tttscl_jax.search._pruning import pruned_scores
from tttscl_jax.search._seeds import SEED_GRAPHS, seed_graph

KEY = jax.random.key(0)


def test_pc_finds_the_equivalence_class(rng):
    graph = np.zeros((6, 6), bool)
    graph[[0, 1, 2, 4], [2, 2, 3, 5]] = True
    weights = np.linalg.inv(np.eye(6) - 0.8 * graph)
    covariance = weights.T @ weights
    expected = graph.copy()
    expected[5, 4] = True
    np.testing.assert_array_equal(pc(covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)), 5000), expected)


def test_notears_recovers_a_graph_with_equal_noise_variances(rng, job):
    graph = random_dag(rng, 6)
    weights = np.linalg.inv(np.eye(6) - 1.2 * graph)
    np.testing.assert_array_equal(notears(job, KEY, weights.T @ weights, ~np.eye(6, dtype=bool)) > 0, graph)


@pytest.mark.parametrize("name", SEED_GRAPHS)
def test_every_seed_is_a_dag_within_the_limits(name, rng, job):
    stats, known = scoring.prepare(linear_table(rng, random_dag(rng, 6, 0.8), 300), max_parents=2), Constraints.none(6)
    known.required[5, 0], known.allowed[1] = True, False
    seed = seed_graph(job, KEY, name, stats, known)
    assert is_dag(seed) and seed[5, 0] and not seed[1].any() and seed.sum(0).max() <= 2


def test_candidates_keep_nonlinear_hidden_and_collider_parents(rng, job):
    x = rng.normal(size=(1000, 20))
    x[:, 1] += x[:, 0]
    # Variable 0 cancels out of the plain correlation, 2 acts evenly, and 3 and 4 only as a product.
    x[:, 19] = x[:, 1] - x[:, 0] + x[:, 2] ** 2 + 2 * x[:, 3] * x[:, 4] + 0.3 * x[:, 19]
    known = Constraints.none(20)
    priority = screen(job.mesh, scoring.prepare(x, "nonlinear"), known.allowed, 6)
    assert set(strongest(priority, known, 6)[19]) >= {0, 1, 2, 3, 4}


def test_pruning_is_exact_where_it_matters(rng):
    members = subset_members(8)
    rough = (members @ [30, 20, 10, 8, -4, -4, -4, -4])[None].astype(np.float32)
    exact = rough + 40 * (members[:, 4] & members[:, 5]) + rng.normal(0, 0.1, rough.shape).astype(np.float32)
    asked = []
    table = pruned_scores(lambda rows, subsets: asked.extend(subsets) or exact[rows, subsets], rough, np.zeros(1, int))
    assert table.argmax() == exact.argmax() == 0b111111 and table.max() == pytest.approx(exact.max())
    assert len(asked) < 150
    np.testing.assert_allclose(softmax(table[0] / 10) @ members, softmax(exact[0] / 10) @ members, atol=0.03)


def test_edge_search_gives_the_exact_posterior_and_the_best_graphs(rng, job):
    x = linear_table(rng, random_dag(rng, 3, 0.7), 30)
    scores = np.array([sum(bic(x, j, dag[:, j]) for j in range(3)) - 0.5 * dag.sum() for dag in all_dags(3)])
    target = EdgeTarget(scoring.prepare(x), 0.5, 2.0, Constraints.none(3))
    with compilations() as names:
        found = edge_search(job, KEY, target, np.zeros((3, 3), bool), chains=300, sweeps=300, kept_graphs=5)
    assert sum("advance_chains" in name for name in names) == 1
    np.testing.assert_allclose(found.ensemble, np.tensordot(softmax(scores / 2), all_dags(3), 1), atol=0.03)
    kept = [scores[(all_dags(3) == graph).all((1, 2))][0] for graph in found.graphs]
    np.testing.assert_allclose(kept, np.sort(scores)[::-1][:5], atol=1e-3)


def test_order_search_honours_constraints_and_beats_the_true_graph(rng, job):
    truth = random_dag(rng, 12, 0.25)
    x, known = standardized(linear_table(rng, truth, 2000)), Constraints.none(12)
    known.required[tuple(np.argwhere(truth)[0])] = True
    known.allowed[tuple(np.argwhere(truth)[-1][::-1])] = False
    found = order_search(job, KEY, scoring.prepare(x), known, known.required, OrderSettings(6, 32, 60, 1.0, 1.0, 30))
    assert len({graph.tobytes() for graph in found.graphs}) == len(found.graphs) > 10
    assert all(
        is_dag(graph) and (graph <= known.allowed).all() and (graph >= known.required).all() for graph in found.graphs
    )
    assert (found.ensemble[known.required] == 1).all() and not found.ensemble[~known.allowed].any()
    ours, true = (sum(bic(x.astype(float), j, g[:, j]) for j in range(12)) - g.sum() for g in (found.graphs[0], truth))
    assert ours >= true - 0.01


def test_distinct_keeps_order_and_counts():
    graphs, weights = distinct(all_dags(3)[[5, 2, 5, 7, 5]], 2)
    np.testing.assert_array_equal(graphs, all_dags(3)[[5, 2]])
    np.testing.assert_allclose(weights, [0.75, 0.25])


def test_diagnostics_tell_stuck_chains_from_mixed_ones(rng):
    same, rates = [np.zeros((2, 2))] * 2, {"move": np.ones(8)}
    assert diagnose(rates, rng.normal(size=(8, 32)), same)["chains_agree"]
    assert diagnose(rates, np.ones((8, 32)), same)["chains_agree"]
    assert not diagnose(rates, rng.normal(size=(8, 32)) + np.arange(8)[:, None], same)["chains_agree"]
    assert not diagnose(rates, np.ones((8, 32)), [np.eye(2), np.zeros((2, 2))])["chains_agree"]


def test_calibration_keeps_a_toss_up_and_leaves_room_for_no_edge(rng):
    np.testing.assert_allclose(calibrate(np.array([[[0, 0.5], [0.5, 0]]])), [[0, 0.5], [0.5, 0]], atol=1e-3)
    p = calibrate(rng.random((8, 5, 5)) / 2)
    assert (p >= 0).all() and (p + p.T <= 1).all()
