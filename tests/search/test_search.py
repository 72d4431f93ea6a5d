import numpy as np
import pytest
from scipy.special import softmax

from tests.oracles import all_dags, bic, is_dag, linear_table, random_dag, standardized
from tttscl_jax import scoring
from tttscl_jax.graphs import Constraints
from tttscl_jax.runtime import host_key
from tttscl_jax.scoring import subset_members
from tttscl_jax.search import (
    SEED_GRAPHS,
    Budget,
    GraphPrior,
    diagnose,
    discounted,
    distinct,
    edge_search,
    notears,
    order_search,
    seed_graph,
)
from tttscl_jax.search._candidates import screen, strongest
from tttscl_jax.search._pc import pc
from tttscl_jax.search._pruning import pruned_scores

KEY = host_key(0)


def scorer(job, x, mechanism="linear"):
    return scoring.RegressionScorer(job.mesh, scoring.make_problem(x), scoring.RegressionScore(mechanism, "gaussian"))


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
    x, known = linear_table(rng, random_dag(rng, 6, 0.8), 250), Constraints.none(6)
    known.required[5, 0], known.allowed[1] = True, False
    seed = seed_graph(job, KEY, name, scorer(job, x), GraphPrior.of(known, max_parents=2))
    assert is_dag(seed) and seed[5, 0] and not seed[1].any() and seed.sum(0).max() <= 2


def test_candidates_keep_nonlinear_hidden_and_collider_parents(rng, job):
    x = rng.normal(size=(1000, 20))
    x[:, 1] += x[:, 0]
    # Variable 0 cancels out of the plain correlation, 2 acts evenly, and 3 and 4 only as a product.
    x[:, 19] = x[:, 1] - x[:, 0] + x[:, 2] ** 2 + 2 * x[:, 3] * x[:, 4] + 0.3 * x[:, 19]
    known = Constraints.none(20)
    priority = screen(scorer(job, x, "nonlinear"), GraphPrior.of(known), known.allowed, 6)
    assert set(strongest(priority, known, 6)[19]) >= {0, 1, 2, 3, 4}


def prune(rough, exact, forbidden=0):
    asked = []

    def score(views, rows, subsets, table):
        asked.extend(subsets)
        return exact[subsets]

    return pruned_scores(score, rough[None, None], np.array([forbidden]), np.zeros(1, int), 8)[0, 0], asked


def test_pruning_is_exact_where_it_matters(rng):
    members = subset_members(8)
    rough = (members @ [30, 20, 10, 8, -4, -4, -4, -4]).astype(np.float32)
    exact = rough + 40 * (members[:, 4] & members[:, 5]) + rng.normal(0, 0.1, rough.shape).astype(np.float32)
    table, asked = prune(rough, exact)
    assert table.argmax() == exact.argmax() == 0b111111 and table.max() == pytest.approx(exact.max(), abs=0.5)
    assert len(asked) < 150
    np.testing.assert_allclose(softmax(table / 10) @ members, softmax(exact / 10) @ members, atol=0.03)


def test_forbidden_sets_take_no_leaders_place():
    """Only by extending the best allowed pair can the product of three be found."""
    members = subset_members(6)
    rough = (members @ [100, 90, 80, 10, 8, -4]).astype(np.float32)
    exact = rough + 50 * members[:, 3:].all(1).astype(np.float32)
    table, asked = prune(rough, exact, forbidden=0b111)
    assert table[0b111000] == exact[0b111000] and not any(subset & 0b111 for subset in asked)


def test_edge_search_gives_the_exact_posterior_and_the_best_graphs_by_their_weights(rng, job):
    x = linear_table(rng, random_dag(rng, 3, 0.7), 30)
    scores = np.array([sum(bic(x, j, dag[:, j]) for j in range(3)) - 0.5 * dag.sum() for dag in all_dags(3)])
    prior = GraphPrior.of(Constraints.none(3), edge_penalty=0.5)
    arguments = scorer(job, x), prior, np.zeros((3, 3), bool), Budget(300, 300, 2000, 2.0)
    posterior, corpus = edge_search(job, KEY, *arguments)
    exact = softmax(scores / 2)
    np.testing.assert_allclose(posterior.rungs[0], np.tensordot(exact, all_dags(3), 1), atol=0.03)
    # One run's 200 draws give a share with a standard error of up to 0.035, so ten runs are pooled.
    draws = np.concatenate([edge_search(job, host_key(k), *arguments)[0].draws for k in range(10)])
    np.testing.assert_allclose(draws.mean(0), np.tensordot(exact, all_dags(3), 1), atol=0.05)
    kept = [(all_dags(3) == graph).all((1, 2)).argmax() for graph in corpus.graphs]
    np.testing.assert_allclose(scores[kept[:5]], np.sort(scores)[::-1][:5], atol=1e-3)
    np.testing.assert_allclose(corpus.weights, exact[kept], atol=0.015)


def test_order_search_honours_constraints_against_the_data_and_beats_the_true_graph(rng, job):
    truth = random_dag(rng, 12, 0.25)
    x = standardized(linear_table(rng, truth, 1000))

    def search(known):
        return order_search(
            job, KEY, scorer(job, x), GraphPrior.of(known), known.required, Budget(32, 60, 30, candidates=6)
        )

    best = search(Constraints.none(12))[0].best
    ours, true = (sum(bic(x.astype(float), j, g[:, j]) for j in range(12)) - g.sum() for g in (best, truth))
    assert ours >= true - 0.01

    known, (i, j), absent = Constraints.none(12), np.argwhere(truth)[0], tuple(np.argwhere(~(truth | truth.T))[1])
    known.required[absent], known.allowed[[i, j], [j, i]] = True, False
    posterior, corpus = search(known)
    assert len({graph.tobytes() for graph in corpus.graphs}) == len(corpus.graphs) > 10
    for graph in [*corpus.graphs, *posterior.draws]:
        assert is_dag(graph) and (graph <= known.allowed).all() and (graph >= known.required).all()
    # Unlike the ensemble, the rungs are not stamped with the knowledge afterwards.
    assert posterior.rungs[:, known.required].min() > 0.999 and not posterior.rungs[:, ~known.allowed].any()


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


@pytest.mark.parametrize(("d", "rows"), [(4, 25), (4, 400), (5, 60)])
def test_order_search_gives_the_posterior_over_dags_at_every_temperature(d, rows, rng, job):
    x = linear_table(rng, random_dag(rng, d, 0.6), rows)
    known = Constraints.none(d)
    known.allowed[0, 1] = d == 4
    posterior, _ = order_search(job, KEY, scorer(job, x), GraphPrior.of(known), known.required, Budget(256, 400, 500))

    dags = all_dags(d)[(all_dags(d) <= known.allowed).all((1, 2))]
    table = np.array([[bic(x, j, parents) for parents in subset_members(d)] for j in range(d)])
    scores = table[np.arange(d), dags.mT @ (1 << np.arange(d))].sum(1)
    for rung, temperature in zip(posterior.rungs, np.geomspace(1, 100, 8), strict=True):
        exact = np.tensordot(softmax(scores / temperature - (1 + 1 / temperature) / 2 * dags.sum((1, 2))), dags, 1)
        np.testing.assert_allclose(rung, exact, atol=0.05)
    np.testing.assert_allclose(posterior.draws.mean(0), posterior.rungs[0], atol=0.08)


def test_discounting_keeps_a_toss_up_and_leaves_room_for_no_edge(rng):
    toss_up = np.array([[[0, 0.5], [0.5, 0]]] * 8)
    np.testing.assert_allclose(discounted(toss_up, 1.0), toss_up[0], atol=1e-3)
    assert discounted(np.array([[[0, 0.2], [0.8, 0]]] * 8), 1.0).max() < 0.9, "as at the end of a chain of five"
    rungs = rng.random((8, 5, 5)) / 2 * (1 - np.eye(5))
    p = discounted(rungs, 0.7, 1.0)
    assert (p >= 0).all() and (p + p.T <= 1).all()
    np.testing.assert_array_equal(discounted(rungs, 0.0), rungs[0])
