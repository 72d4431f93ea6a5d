import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from tests.oracles import all_dags, is_dag, random_dag
from tttscl_jax.graphs import decode_dag, is_acyclic, topological_order
from tttscl_jax.graphs._acyclicity import spectral_radius, trace_exponential
from tttscl_jax.graphs._cpdag import apply_meek_rules, extend
from tttscl_jax.graphs._metrics import metrics


def test_acyclicity_agrees_with_networkx(rng):
    graphs = rng.random((300, 6, 6)) < 0.12
    assert jax.vmap(is_acyclic)(graphs).tolist() == [is_dag(graph) for graph in graphs]


def test_topological_order_puts_causes_first(rng):
    graphs = np.stack([random_dag(rng, 9) for _ in range(50)])
    for graph, order in zip(graphs, np.asarray(jax.vmap(topological_order)(graphs)), strict=True):
        assert not np.tril(graph[order][:, order]).any()


def test_smooth_penalties_match_float64(rng):
    weights = rng.random((6, 6)) * 0.8
    assert trace_exponential(jnp.asarray(weights)) == pytest.approx(np.trace(scipy.linalg.expm(weights**2)) - 6, 1e-4)
    assert spectral_radius(jnp.asarray(weights)) == pytest.approx(np.abs(np.linalg.eigvals(weights)).max(), 1e-3)
    dag = jnp.asarray(weights * random_dag(rng, 6))
    assert trace_exponential(dag) == spectral_radius(dag) == 0


def test_decoding_is_acyclic_and_keeps_a_dag(rng):
    for _ in range(30):
        assert is_dag(decode_dag(rng.random((7, 7))))
        dag = random_dag(rng, 7)
        np.testing.assert_array_equal(decode_dag(0.1 + 0.7 * dag), dag)


def colliders(graph):
    apart = ~(graph | graph.T | np.eye(len(graph), dtype=bool))
    return graph[:, None, :] & graph[None, :, :] & apart[..., None]


def test_meek_rules_give_each_enumerated_equivalence_class(rng):
    classes = {}
    for dag in all_dags(4):
        classes.setdefault(((dag | dag.T).tobytes(), colliders(dag).tobytes()), []).append(dag)
    assert len(classes) == 185
    for members in classes.values():
        pattern = (members[0] | members[0].T) & ~colliders(members[0]).any(1).T
        np.testing.assert_array_equal(apply_meek_rules(pattern), np.any(members, 0))
        assert (extend(pattern, rng) == members).all((1, 2)).any()


def test_metrics_on_a_worked_example():
    truth = np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]], bool)
    probabilities = np.array([[0, 0.9, 0.1], [0, 0, 0.3], [0, 0.6, 0]])
    figures = metrics(probabilities, decode_dag(probabilities), truth)
    assert figures == pytest.approx({"auroc": 87.5, "auprc": 250 / 3, "f1": 50, "shd": 1})
    assert metrics(probabilities, truth, truth & False)["auroc"] is None
