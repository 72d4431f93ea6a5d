import dataclasses

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import tttscl_jax
from tests.oracles import linear_table
from tttscl_jax.methods import _budget, _network
from tttscl_jax.methods._settings import Settings

CHAIN = np.diag([True, True], 1)


def test_the_network_leaves_the_ensemble_alone_and_the_result_is_labelled(rng, tmp_path):
    table = pd.DataFrame(linear_table(rng, CHAIN, 60), columns=["rain", "=mud", 7])
    quick = {"mechanism": "linear", "noise": "gaussian", "kept_graphs": 8, "train_steps": 20, "chains": 20}
    with_network, without = tttscl_jax.discover(table, **quick), tttscl_jax.discover(table, network=False, **quick)
    assert len(with_network.run["devices"]) == 4
    pd.testing.assert_frame_equal(with_network.stages["ensemble"], without.edge_probabilities)
    assert not with_network.edge_probabilities.equals(without.edge_probabilities)
    assert list(without.edge_probabilities.index) == list(without.dag) == ["rain", "=mud", 7]
    assert nx.utils.edges_equal(with_network.dag.to_undirected().edges, [("rain", "=mud"), ("=mud", 7)])
    with_network.save(tmp_path)
    without.save(tmp_path)
    assert not (tmp_path / "stages/network.csv").exists(), "a stale stage would pass for this run's"


def test_the_paper_preset_runs_with_a_small_model(rng, one_device):
    small = {"model_size": "tiny", "train_steps": 150, "chains": 16, "sweeps": 30}
    result = tttscl_jax.discover(linear_table(rng, CHAIN, 60), preset="paper", **small)
    joined = result.stages["ensemble"] + result.stages["ensemble"].T
    assert min(joined.x0.x1, joined.x1.x2) > 0.9 > joined.x0.x2
    # A plain network needs minutes to learn directions; `benchmarks.learning` shows that it does.
    answer, losses = result.edge_probabilities.to_numpy(), [step["loss"] for step in result.training_curve]
    assert ((answer > 0) & (answer < 1)).sum() == 6
    assert np.mean(losses[-10:]) < 0.7 * losses[0]


@pytest.mark.parametrize("rows", [30, 300])
def test_a_gaussian_pair_is_a_toss_up_and_independent_columns_are_apart(rows, rng, one_device):
    def run(x):
        return tttscl_jax.discover(x, network=False, chains=32, sweeps=20)

    pairs = np.array([run(rng.normal(size=(rows, 2)) @ [[1, 2], [0, 1]]).edge_probabilities for _ in range(20)])
    np.testing.assert_allclose(pairs.mean(0), [[0, 0.5], [0.5, 0]], atol=0.15)
    assert np.median(np.abs(pairs[:, 0, 1] - 0.5)) < 0.2
    assert sum(run(rng.normal(size=(rows, 2))).dag.number_of_edges() for _ in range(10)) <= 1


def test_bad_settings_and_oversized_runs_are_refused(rng, monkeypatch):
    x = rng.normal(size=(20, 100))
    with pytest.raises(tttscl_jax.InputError, match="nearest is 'chains'"):
        tttscl_jax.discover(x, chain=3)
    monkeypatch.setattr(_budget, "device_memory", lambda mesh: 10**9)
    with pytest.raises(tttscl_jax.InputError, match="Lower chains"):
        tttscl_jax.discover(x, chains=100_000)


def test_a_long_cpu_run_is_estimated_before_it_starts(job):
    _network.announce_cost(job, Settings(), 200, 10)
    assert not job.warnings
    _network.announce_cost(job, Settings(model_size="published", network_input="data", train_steps=50_000), 200, 10)
    assert "hours" in job.warnings[0]


def test_a_small_device_gets_chunks_and_rematerialisation(job, monkeypatch):
    settings = Settings(model_size="published", network_input="data")
    monkeypatch.setattr(_network, "device_memory", lambda mesh: 10**8)
    network, schedule = _network.plan(job.mesh, settings, 200, 10)
    assert network.execution.rematerialize and schedule.examples_at_once == 1

    def memory(network):
        parameters = jax.eval_shape(lambda: _network.init_parameters(network, jax.random.key(0)))
        gradient = jax.jit(jax.grad(lambda p, x: network.logits(p, x, None).sum()))
        return (
            gradient.lower(parameters, np.zeros((200, 10), np.float32)).compile().memory_analysis().temp_size_in_bytes
        )

    plain = dataclasses.replace(network, execution=dataclasses.replace(network.execution, rematerialize=False))
    assert memory(network) < min(network.example_bytes(10), memory(plain) / 2)
