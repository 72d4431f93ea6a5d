import types

import numpy as np
import pytest
from scipy.special import softmax

from tests.oracles import all_dags, bic, is_dag, linear_table, random_dag, standardized
from tttscl_jax import scoring
from tttscl_jax.graphs import Constraints, as_matrices, as_rows, mean_matrix
from tttscl_jax.runtime import host_key
from tttscl_jax.scoring import subset_members
from tttscl_jax.search import (
    SEED_GRAPHS,
    Budget,
    GraphPrior,
    diagnose,
    distinct,
    edge_search,
    notears,
    order_search,
    seed_graph,
)
from tttscl_jax.search._candidates import candidates_by, screen
from tttscl_jax.search._pc import pc
from tttscl_jax.search._table import BLIND_ROUNDS, GUIDED_ROUNDS, Candidates, PrunedTable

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
    priority = screen(scorer(job, x, "nonlinear"), GraphPrior.of(known), known.allowed, slots := np.full(20, 6))
    assert set(candidates_by(priority, known, slots).members[19]) >= {0, 1, 2, 3, 4}


def test_only_a_crowded_variable_gets_more_candidates(rng, job):
    x = rng.uniform(-1, 1, size=(500, 18))
    x[:, 17] += x[:, :11].sum(1)
    pruned = scoring.RegressionScorer(
        job.mesh, scoring.make_problem(x), scoring.RegressionScore("linear", "fitted", 16)
    )
    prior = GraphPrior.of(Constraints.none(18), 16, edge_penalty=2)
    samples = order_search(job, host_key(0), pruned, prior, prior.constraints.required, Budget(32, 60, 1))
    counts = samples.may_cause.sum(0)
    assert counts[17] == 13 and (counts[12:17] == 10).all()
    assert np.flatnonzero(samples.best[:, 17]).tolist() == list(range(11))
    assert not (mean_matrix(samples.by_temperature[-1]) * ~samples.may_cause).any()


def test_a_narrow_tables_candidates_grow_together(rng, job):
    x = rng.uniform(-1, 1, size=(500, 7))
    x[:, 6] += x[:, :4].sum(1)
    linear = scoring.RegressionScorer(job.mesh, scoring.make_problem(x), scoring.RegressionScore("linear", "gaussian"))
    prior = GraphPrior.of(Constraints.none(7), 8, edge_penalty=2)
    samples = order_search(job, KEY, linear, prior, prior.constraints.required, Budget(32, 60, 1, candidates=3))
    assert (samples.may_cause.sum(0) == 6).all() and np.flatnonzero(samples.best[:, 6]).tolist() == [0, 1, 2, 3]


def prune(job, rough, exact, forbidden=0):
    """One child, with eight candidates that the chains all put before it."""
    asked = []

    def scores(views, children, parents):
        asked.extend(subsets := parents[:, 1:] @ (1 << np.arange(8)))
        return np.tile(exact[subsets], (2, 1))

    sketch = types.SimpleNamespace(subset_scores=lambda *_: rough[None, None])
    sizes = {"views": 1, "tables": 1, "variables": 9, "own": 1, "own_width": 1}
    kinds = {"is_ordered": np.zeros(9, bool), "is_categorical": np.zeros(9, bool)}
    scorer = object.__new__(scoring.Scorer)
    vars(scorer).update(mesh=job.mesh, sketch=sketch, gaps=None, scores_and_plain=scores, **sizes, **kinds)
    known = Constraints.none(9)
    known.allowed[1:, 0] = ~subset_members(8)[forbidden]
    pruned = PrunedTable(
        scorer, GraphPrior.of(known, edge_penalty=0), Candidates(np.arange(1, 9)[None], np.array([8])), 256
    )
    pruned.refine(job, "scoring", BLIND_ROUNDS)
    return pruned.refine(job, "guided", GUIDED_ROUNDS, np.array([[255]])).scores[0, 0], asked


def test_pruning_is_exact_where_it_matters(rng, job):
    members = subset_members(8)
    rough = (members @ [30, 20, 10, 8, -4, -4, -4, -4]).astype(np.float32)
    excess = 40 * (members[:, 4] & members[:, 5]) - 2 * members.sum(1) + rng.normal(0, 0.1, rough.shape)
    exact = rough + excess.astype(np.float32)
    table, asked = prune(job, rough, exact)
    assert table.argmax() == exact.argmax() == 0b111111 and table.max() == pytest.approx(exact.max(), abs=0.5)
    assert len(set(asked)) == len(asked) < 100
    np.testing.assert_allclose(softmax(table / 3) @ members, softmax(exact / 3) @ members, atol=0.05)


def test_forbidden_sets_are_never_scored(job):
    members = subset_members(8)
    rough = (members @ [100, 90, 80, 10, 8, -4, -4, -4]).astype(np.float32)
    exact = rough + 50 * members[:, 3:6].all(1).astype(np.float32)
    table, asked = prune(job, rough, exact, forbidden=0b111)
    assert table[0b111000] == pytest.approx(exact[0b111000]) and not any(subset & 0b111 for subset in asked)


def test_edge_search_gives_the_exact_posterior_and_the_best_graphs_by_their_weights(rng, job):
    x = linear_table(rng, random_dag(rng, 3, 0.7), 30)
    scores = np.array([sum(bic(x, j, dag[:, j]) for j in range(3)) - 0.5 * dag.sum() for dag in all_dags(3)])
    prior = GraphPrior.of(Constraints.none(3), edge_penalty=0.5)
    arguments = scorer(job, x), prior, np.zeros((3, 3), bool), Budget(300, 300, 2000, 2.0)
    samples = edge_search(job, KEY, *arguments)
    corpus, exact = samples.corpus, softmax(scores / 2)
    np.testing.assert_allclose(mean_matrix(samples.by_temperature[0]), np.tensordot(exact, all_dags(3), 1), atol=0.03)
    kept = [(all_dags(3) == graph).all((1, 2)).argmax() for graph in corpus.dense(2000)]
    np.testing.assert_allclose(scores[kept[:5]], np.sort(scores)[::-1][:5], atol=1e-3)
    np.testing.assert_allclose(corpus.weights, exact[kept], atol=0.015)


def test_order_search_honours_constraints_against_the_data_and_beats_the_true_graph(rng, job):
    truth = random_dag(rng, 12, 0.25)
    x = standardized(linear_table(rng, truth, 1000))

    def search(known):
        return order_search(
            job, KEY, scorer(job, x), GraphPrior.of(known), known.required, Budget(32, 60, 30, candidates=6)
        )

    best = search(Constraints.none(12)).best
    ours, true = (sum(bic(x.astype(float), j, g[:, j]) for j in range(12)) - g.sum() for g in (best, truth))
    assert ours >= true - 0.01

    known, (i, j), absent = Constraints.none(12), np.argwhere(truth)[0], tuple(np.argwhere(~(truth | truth.T))[1])
    known.required[absent], known.allowed[[i, j], [j, i]] = True, False
    samples = search(known)
    corpus = samples.corpus.dense(30)
    assert len({graph.tobytes() for graph in corpus}) == len(corpus) > 10
    for graph in np.concatenate([corpus, *map(as_matrices, samples.by_temperature)]):
        assert is_dag(graph) and (graph <= known.allowed).all() and (graph >= known.required).all()


def test_distinct_keeps_order_and_counts():
    graphs, weights = distinct(as_rows(all_dags(3)[[5, 2, 5, 7, 5]]), 2)
    np.testing.assert_array_equal(as_matrices(graphs), all_dags(3)[[5, 2]])
    np.testing.assert_allclose(weights, [0.75, 0.25])


def test_diagnostics_tell_stuck_chains_from_mixed_ones(rng):
    same, rates = as_rows(np.zeros((2, 2, 2), bool)), {"move": np.ones(8)}
    assert diagnose(rates, rng.normal(size=(8, 32)), same)["chains_agree"]
    assert diagnose(rates, np.ones((8, 32)), same)["chains_agree"]
    assert not diagnose(rates, rng.normal(size=(8, 32)) + np.arange(8)[:, None], same)["chains_agree"]
    assert not diagnose(rates, np.ones((8, 32)), as_rows(all_dags(2)[:2]))["chains_agree"]


@pytest.mark.parametrize(("d", "rows"), [(4, 25), (4, 400), (5, 60)])
def test_order_search_gives_the_posterior_over_dags_at_every_temperature(d, rows, rng, job):
    x = linear_table(rng, random_dag(rng, d, 0.6), rows)
    known = Constraints.none(d)
    known.allowed[0, 1] = d == 4
    samples = order_search(job, KEY, scorer(job, x), GraphPrior.of(known), known.required, Budget(256, 400, 500))

    dags = all_dags(d)[(all_dags(d) <= known.allowed).all((1, 2))]
    table = np.array([[bic(x, j, parents) for parents in subset_members(d)] for j in range(d)])
    scores = table[np.arange(d), dags.mT @ (1 << np.arange(d))].sum(1)
    for rung, temperature in zip(map(mean_matrix, samples.by_temperature), np.geomspace(1, 100, 8), strict=True):
        exact = np.tensordot(softmax(scores / temperature - (1 + 1 / temperature) / 2 * dags.sum((1, 2))), dags, 1)
        np.testing.assert_allclose(rung, exact, atol=0.06)

    # Given the parents that one graph gives a variable, the others follow the posterior among the DAGs that agree.
    given = dags[np.argsort(-scores)[5]]
    j = int(given.sum(0).argmax())
    redrawn, _ = samples.redraw(job, KEY, as_rows(given[None]), np.arange(d)[None] == j, np.ones(1))
    agrees = (dags[..., j] == given[:, j]).all(1)
    exact = np.tensordot(softmax(scores[agrees] - dags[agrees].sum((1, 2))), dags[agrees], 1)
    np.testing.assert_allclose(mean_matrix(redrawn), exact, atol=0.06)
