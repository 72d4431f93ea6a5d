"""Paths, equivalence classes, and adjustment, against networkx, enumeration and linear algebra."""

import itertools

import networkx as nx
import numpy as np

from tests.oracles import all_dags, random_dag
from tttscl_jax import graphs


def test_ancestry_agrees_with_networkx_even_round_a_cycle(rng):
    batch = rng.random((20, 7, 7)) < 0.2
    for graph, below in zip(batch, graphs.reached(batch, 3), strict=True):
        expected = nx.descendants(nx.DiGraph(graph), 3)
        assert set(np.flatnonzero(graphs.ancestry(graph)[3])) == expected == set(np.flatnonzero(below)) - {3}


def test_an_equivalence_class_is_the_union_of_the_dags_with_the_same_independences():
    def independences(dag):
        graph = nx.DiGraph(dag)
        questions = [(i, j, {*range(4)} - {i, j}) for i, j in itertools.combinations(range(4), 2)]
        return tuple(
            nx.is_d_separator(graph, i, j, set(given))
            for i, j, rest in questions
            for size in range(3)
            for given in itertools.combinations(rest, size)
        )

    classes = {}
    for dag in all_dags(4).astype(bool):
        classes.setdefault(independences(dag), []).append(dag)
    assert len(classes) == 185
    for members in classes.values():
        dag = members[0]
        np.testing.assert_array_equal(graphs.equivalence_class(dag, np.zeros_like(dag)), np.any(members, 0))
        known = dag & (dag.ravel().cumsum().reshape(4, 4) == 1)
        agreeing = [member for member in members if (member >= known).all()]
        np.testing.assert_array_equal(graphs.equivalence_class(dag, known), np.any(agreeing, 0))


def test_adjusting_gives_the_true_effect_of_a_linear_system(rng):
    refused = 0
    for _ in range(15):
        dag = random_dag(rng, 6).astype(bool)
        weights = dag * rng.uniform(0.5, 1.5, dag.shape)
        totals = np.linalg.inv(np.eye(6) - weights)
        covariance = totals.T @ totals
        for (i, j), is_direct in itertools.product(itertools.permutations(range(1, 6), 2), (False, True)):
            if (others := graphs.adjustment_set(dag, i, j, [0], is_direct=is_direct)) is None:
                refused += 1
                assert dag[0].any() or graphs.ancestry(dag)[j, i]
                continue
            slopes = np.linalg.solve(covariance[np.ix_([i, *others], [i, *others])], covariance[[i, *others], j])
            assert 0 not in others and np.isclose(slopes[0], (weights if is_direct else totals)[i, j])
    assert 0 < refused < 300
