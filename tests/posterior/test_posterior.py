"""Weighted draws against dense arithmetic, and the one contract that every correction keeps."""

import numpy as np
import pytest

from tests.oracles import all_dags, random_dag
from tttscl_jax.graphs import Constraints, Draws, ForbiddenPaths, Limits, ancestry, as_matrices, as_rows
from tttscl_jax.posterior import Posterior, independent_edges, obeying, tilted_to

D = 6


@pytest.fixture
def draws(rng):
    pairs = np.triu(rng.random((300, D, D)) < 0.1, 1)
    edges = np.stack([random_dag(rng, D, 0.3).astype(bool) for _ in range(300)])
    return Draws(edges, pairs | pairs.mT, (rng.random((300, 3, D)) < 0.6) & (rng.random((300, 3, 1)) < 0.3))


@pytest.fixture
def posterior(draws, rng):
    return Posterior.of_draws(draws).reweighted(rng.exponential(size=300))


def test_every_matrix_is_a_weighted_mean_of_the_draws(draws, posterior):
    def mean(values):
        return np.tensordot(posterior.weights, values, 1)

    shared = draws.pairs | (draws.loaded[..., None] & draws.loaded[:, :, None]).any(1) & ~np.eye(D, dtype=bool)
    np.testing.assert_allclose(posterior.edge_probabilities(), mean(draws.edges), atol=1e-9)
    np.testing.assert_allclose(posterior.hidden_probabilities(), mean(shared), atol=1e-9)
    # As a series of two variables with two lags.
    present = draws.edges & (np.arange(D) < 2)
    at_any_lag = posterior._replace(edges=as_rows(present)).at_any_lag(np.arange(D) % 2)
    np.testing.assert_allclose(at_any_lag, mean(present[..., :2].reshape(300, 3, 2, 2).any(1)), atol=1e-9)


def test_a_mixture_weighs_its_parts_and_joins_equal_draws(posterior):
    few = posterior.reweighted((np.arange(300) < 10) * 1.0)
    mixture = Posterior.mixture([0.7, 0.3], [posterior, few])
    assert len(mixture.weights) == 300
    for read in (Posterior.edge_probabilities, Posterior.hidden_probabilities):
        np.testing.assert_allclose(read(mixture), 0.7 * read(posterior) + 0.3 * read(few), atol=1e-9)


def test_a_sample_has_the_probabilities_and_only_real_draws(posterior, draws, rng):
    sample = posterior.sample(rng)
    np.testing.assert_allclose(sample.edges.mean(0), posterior.edge_probabilities(), atol=0.02)
    assert {graph.tobytes() for graph in sample.edges} <= {graph.tobytes() for graph in draws.edges}


CORRECTIONS = {
    "knowledge": lambda posterior: obeying(posterior, ForbiddenPaths(((0, 1),), np.arange(D))),
    "learner": lambda posterior: tilted_to(posterior, np.triu(np.full((D, D), 0.3), 1), np.full((D, D), 0.2)),
}


@pytest.mark.parametrize("name", CORRECTIONS)
def test_a_correction_reweights_draws_and_never_edits_one(name, posterior):
    corrected = CORRECTIONS[name](posterior)
    before, after = ({row.tobytes() for row in each.features().toarray()} for each in (posterior, corrected))
    assert after <= before and (corrected.weights > 0).all() and corrected.weights.sum() == pytest.approx(1)
    assert np.abs(corrected.edge_probabilities() - posterior.edge_probabilities()).max() > 0.05


def test_knowledge_is_conditioning(posterior, draws):
    weights = posterior.weights * [not ancestry(graph)[0, 1] for graph in draws.edges]
    expected = np.tensordot(weights / weights.sum(), draws.edges, 1)
    np.testing.assert_allclose(CORRECTIONS["knowledge"](posterior).edge_probabilities(), expected, atol=1e-9)


def test_tilting_recovers_a_change_of_prior(rng):
    """A prior on single edges is the least change that gives its own probabilities."""
    dags = all_dags(4)
    flat = Posterior.of(as_rows(dags), 4)
    exact = flat.reweighted(np.exp((dags * rng.normal(size=(4, 4))).sum((1, 2))))
    assert np.abs(tilted_to(flat, exact.edge_probabilities()).weights - exact.weights).sum() < 0.05


def test_an_opinion_of_single_pairs_makes_no_collider():
    """No mixture of a chain's three DAGs has both edges into the middle at 0.6."""
    chains = np.zeros((3, 3, 3), bool)
    chains[[0, 0, 1, 1, 2, 2], [0, 1, 1, 1, 2, 1], [1, 2, 0, 2, 1, 0]] = True
    tilted = tilted_to(Posterior.of(as_rows(chains), 3), np.array([[0, 0.6, 0], [0.4, 0, 0.4], [0, 0.6, 0]]))
    assert not as_matrices(tilted.edges)[:, [0, 2], 1].all(1).any()
    np.testing.assert_allclose(tilted.edge_probabilities()[[0, 2], 1], 0.5, atol=0.03)


def test_independent_edges_keep_the_required_ones_and_the_cap_on_parents(rng):
    required = np.diag([True, True, False, False, False], 1)
    limits = Limits(Constraints(~np.eye(D, dtype=bool), required), 2, ForbiddenPaths((), np.arange(D)))
    dags = as_matrices(independent_edges(rng, rng.uniform(0.2, 0.5, (D, D)), limits, D).edges)
    assert dags[:, required].all() and dags.sum(1).max() == 2
    assert not any((ancestry(dag) & dag.T).any() for dag in dags)


def test_independent_edges_have_their_probabilities_and_are_independent(rng):
    p = np.triu(rng.uniform(0.2, 0.8, (D, D)), 1)
    limits = Limits(Constraints.none(D), D, ForbiddenPaths((), np.arange(D)))
    p[0, 1:4] = 3e-5, 1e-4, 6e-4
    drawn = independent_edges(rng, p, limits, D)
    np.testing.assert_allclose(drawn.edge_probabilities(), p, atol=0.003)
    np.testing.assert_allclose(drawn.edge_probabilities()[0, 1:4], p[0, 1:4], atol=3e-5)
    covariance = np.cov(as_matrices(drawn.edges)[:, p > 0.1].T, aweights=drawn.weights)
    assert np.median(np.abs(covariance)) < 0.05 * np.diag(covariance).mean()


def test_independent_edges_break_no_limit_even_where_the_probabilities_would(rng):
    cycle = np.roll(np.diag([1, 0.9, 1, 1]), 1, 1)
    limits = Limits(Constraints.none(4), 4, ForbiddenPaths(((0, 2),), np.arange(4)))
    dags = as_matrices(independent_edges(rng, cycle, limits, 4).edges)
    assert dags.sum((1, 2)).min() == 3 and not any(ancestry(dag)[0, 2] for dag in dags)
    free = independent_edges(
        rng, np.array([[0, 0.5], [0.2, 0]]), Limits(Constraints.none(2), 1, limits.paths._replace(pairs=())), 2
    )
    np.testing.assert_allclose(free.edge_probabilities(), [[0, 0.5], [0.2, 0]], atol=0.07)
