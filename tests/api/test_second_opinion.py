"""The pre-trained network in `discover`."""

import functools
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import tttscl_jax
from tttscl_jax import models
from tttscl_jax.api import _pretrained
from tttscl_jax.pretraining import _searched_worlds, _stacker_training, _world_training

pytestmark = pytest.mark.usefixtures("one_device")
QUICK = {"mechanism": "linear", "noise": "gaussian", "chains": 32, "kept_graphs": 8, "train_steps": 4}


def chain(rng, rows=250):
    return pd.DataFrame(rng.uniform(-1, 1, (rows, 4)).cumsum(1), columns=list("abcd"))


def test_the_package_holds_under_two_megabytes_of_weights_that_read_a_graph_alone(rng):
    assert sum(path.stat().st_size for path in Path(tttscl_jax.__file__).parent.rglob("*.npz")) < 2e6
    x = rng.uniform(-1, 1, (700, 4))
    x[:, 2] = x[:, 0] + x[:, 1] + 0.5 * x[:, 2]
    edges = tttscl_jax.predict("builtin", pd.DataFrame(x * [1, 1e4, -1, 1] + 1e3, columns=list("abcd"))).edges
    assert set(zip(edges.cause, edges.effect, strict=True)) == {("a", "c"), ("b", "c")}


def test_the_network_sees_directions_that_a_gaussian_search_cannot_and_is_saved(rng, tmp_path):
    # On fewer rows the search's misfit is in doubt, so it keeps some of the trust.
    result = tttscl_jax.discover(chain(rng, rows=500), **QUICK)
    searched, answer = result.stages["ensemble"], result.edge_probabilities
    assert searched.b.a < 0.5 and answer.b.a > 0.7
    assert len(result.training_curve) == 4 and result.run["settings"]["pretrained"] == "builtin"
    result.save(tmp_path)
    loaded = tttscl_jax.Result.load(tmp_path)
    inputs = jax.jit(models.survey)(chain(rng).to_numpy())
    outputs = [nnx.jit(lambda network: network(inputs))(each.network) for each in (loaded, result)]
    np.testing.assert_allclose(*outputs, atol=1e-5)
    assert outputs[0][0, 1, models.LINK] > 1 > outputs[0][0, 3, models.LINK]


def test_a_widened_network_is_trained_and_saved(rng, tmp_path):
    table = chain(rng)
    usual, wide = (tttscl_jax.discover(table, widening=times, **QUICK) for times in (1, 2))
    wide.save(tmp_path)
    networks = usual.network, wide.network, tttscl_jax.Result.load(tmp_path).network
    sizes = [sum(leaf.size for leaf in jax.tree.leaves(nnx.state(network))) for network in networks]
    assert 1.5 * sizes[0] < sizes[1] == sizes[2]
    assert 0 < (wide.edge_probabilities - usual.edge_probabilities).abs().max(axis=None) < 0.1


def test_knowledge_holds_exactly_against_the_networks_view(rng):
    result = tttscl_jax.discover(chain(rng), forbidden=[("a", "b")], required=[("d", "c")], **QUICK)
    p = result.edge_probabilities
    assert (p.b.a, p.c.d, p.d.c) == (0, 1, 0) and p.a.b > 0.8 and (p + p.T).max(axis=None) <= 1 + 1e-6


def test_it_reads_what_is_new_in_each_step_of_a_series(rng):
    """A Gaussian search cannot direct a link within a step from its past, since both variables follow the same one."""
    x = rng.uniform(-1, 1, (500, 3))
    x[1:, 1:] += 0.8 * x[:-1, :1]
    x[:, 2] += x[:, 1] - 0.8 * np.r_[0, x[:-1, 0]] * 0.4
    result = tttscl_jax.discover(pd.DataFrame(x, columns=list("abc")), lags=1, **QUICK)
    within, lagged = result.lag_probabilities[0], result.lag_probabilities[1]
    assert result.run["network"]["is_broad"] and lagged.b.a > 0.5 and within.c.b > within.b.c + 0.25


@pytest.mark.parametrize("keywords", [{"kernel": "edge"}, {"interventions": ["d"] * 50 + [None] * 450}])
def test_it_serves_the_edge_kernel_and_interventions(keywords, rng):
    result = tttscl_jax.discover(chain(rng, rows=500), **QUICK | keywords)
    assert result.run["network"]["is_broad"] and not any("scratch" in text for text in result.run["warnings"])
    assert result.edge_probabilities.b.a > result.stages["ensemble"].b.a + 0.05


def test_a_users_own_model_takes_the_place_of_ours(rng, tmp_path, monkeypatch):
    """The whole of pre-training, on one size of world and with a linear search."""
    monkeypatch.setattr(_world_training, "WORLD_SIZES", {4: (1.0, 1.0)})
    monkeypatch.setattr(_searched_worlds, "SIZES", {4: 1.0})
    monkeypatch.setattr(_searched_worlds, "_USUAL_LENGTH", (100, 200))
    monkeypatch.setattr(_pretrained, "_plan_world", functools.partial(_pretrained._plan_world, **QUICK))
    budget = {"model": "broad", "train_steps": 150, "domains": 640, "searched_worlds": 6, "checkpoint_dir": tmp_path}
    model = tttscl_jax.pretrain(**budget)
    losses = pd.read_json(tmp_path / "training.jsonl", lines=True).loss
    assert losses[-20:].mean() < 0.75 * losses[0]

    table = chain(rng)
    own, by_path, ours = (tttscl_jax.discover(table, pretrained=p, **QUICK) for p in (model, tmp_path, "builtin"))
    pd.testing.assert_frame_equal(own.edge_probabilities, by_path.edge_probabilities)
    assert own.run["doubt"] != ours.run["doubt"], "it brings its own stacker"
    assert (own.edge_probabilities - ours.edge_probabilities).abs().max(axis=None) > 0.01

    monkeypatch.setattr(_world_training, "make_pool", None)  # a finished run repeats no work
    monkeypatch.setattr(_stacker_training, "_searched", None)
    jax.tree.map(np.testing.assert_allclose, tttscl_jax.pretrain(**budget)._trained, model._trained)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"pretrained": "bultin"}, "must be builtin, none"),
        ({"pretrained": Path(__file__).parents[1] / "stored/format_1/adag"}, "this one is adag"),
        ({"pretrained": "builtin", "synthesis": "paper"}, "cannot be used with synthesis"),
        ({"pretrained": "none", "widening": 2}, "From scratch, choose a model_size"),
    ],
)
def test_a_start_that_cannot_be_used_is_refused(keywords, message, rng):
    with pytest.raises(tttscl_jax.InputError, match=message):
        tttscl_jax.discover(chain(rng), **keywords)
