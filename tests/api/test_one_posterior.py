"""At the defaults, every answer is read from one set of draws, which a few device calls make."""

import dataclasses
import types

import numpy as np
import pandas as pd
import pytest

import tttscl_jax
from tests.api.test_awkward_tables import FORK, N, edges, fork, uniform
from tttscl_jax import scoring
from tttscl_jax.api._planning import plan_run
from tttscl_jax.graphs import ancestry
from tttscl_jax.runtime import Job, _executables
from tttscl_jax.runtime._rehearsal import rehearse

pytestmark = pytest.mark.usefixtures("one_device")


@pytest.mark.parametrize("seed", range(3))
def test_the_draws_of_a_gaussian_chain_have_its_probabilities_and_no_false_collider(seed):
    result = tttscl_jax.discover(np.random.default_rng(seed).normal(size=(N, 5)).cumsum(1))
    graphs = result.graphs
    is_collider = [
        graphs[:, j - 1, j] & graphs[:, j + 1, j] & ~graphs[:, [j - 1, j + 1], [j + 1, j - 1]].any(1) for j in (1, 2, 3)
    ]
    assert np.any(is_collider, 0).mean() <= 0.03
    np.testing.assert_allclose(graphs.mean(0), result.edge_probabilities, atol=0.02)
    np.testing.assert_allclose(np.mean([ancestry(graph) for graph in graphs], 0), result.ancestor_probabilities)
    assert result.run["device_calls"] <= 60
    assert all(0 <= stage["host"] <= stage["run"] for stage in result.run["seconds"].values())


def test_neither_more_sweeps_nor_sixteen_seeds_multiply_the_calls(rng):
    table = fork(uniform(rng, N, 5))
    quick = {"mechanism": "linear", "noise": "gaussian", "chains": 32, "network": False, "hidden_causes": False}
    alone = tttscl_jax.discover(table, seed=5, **quick)
    assert tttscl_jax.discover(table, seed=5, sweeps=1000, **quick).run["device_calls"] == alone.run["device_calls"]
    many = tttscl_jax.discover_many([table], range(16), **quick)
    assert sum(result.run["device_calls"] for result in many.values()) <= 2 * alone.run["device_calls"]
    pd.testing.assert_frame_equal(many[0, 5].edge_probabilities, alone.edge_probabilities, atol=0.05)
    assert not many[0, 5].edge_probabilities.equals(many[0, 6].edge_probabilities)


def test_a_rehearsal_sees_every_program_of_a_run(rng):
    run = plan_run(fork(uniform(rng, N, 5)), own={})
    _executables.load.cache_clear()
    rehearse(lambda: run.outcome(Job().quiet()), types.SimpleNamespace(submit=lambda compile: None))
    seen = _executables.load.cache_info().misses
    run.execute()
    assert _executables.load.cache_info().misses == seen > 10


@dataclasses.dataclass(frozen=True)
class Wrapper:
    supports: frozenset = frozenset()
    inner = scoring.RegressionScore("linear", "gaussian")

    def prepare(self, problem):
        return self.inner.prepare(problem)

    def local_score(self, stats, child, parents):
        return self.inner.local_score(stats, child, parents)

    def fit(self, stats, child, parents):
        return self.inner.fit(stats, child, parents)

    def sample(self, key, stats, child, mechanism, x):
        return self.inner.sample(key, stats, child, mechanism, x)


def test_a_score_gets_the_features_that_it_declares_and_hears_of_the_others(rng):
    table = fork(uniform(rng, N, 5))
    quick = {"mechanism": "linear", "noise": "gaussian", "chains": 32}
    whole = tttscl_jax.discover(table, score=Wrapper(scoring.RegressionScore.supports), **quick)
    assert edges(whole) == FORK and whole.run["network"]["is_broad"] and whole.hidden_probabilities is not None
    assert not [warning for warning in whole.run["warnings"] if "cannot be used" in warning]

    most = Wrapper(scoring.RegressionScore.supports - {"hidden_causes"})
    without = tttscl_jax.discover(table, score=most, network=False, **quick)
    assert without.hidden_probabilities is None and "does not support 'hidden_causes'" in without.run["warnings"][0]
    with pytest.raises(tttscl_jax.InputError, match="not 'hiden_causes'"):
        tttscl_jax.discover(table, score=Wrapper(frozenset({"hiden_causes"})))


@pytest.mark.parametrize("keywords", [{"synthesis": "paper"}, {"model_size": "small"}])
def test_the_loss_of_the_pretrained_network_is_announced_unless_it_was_chosen(keywords, rng):
    def cautions(**more):
        return [
            text for text in plan_run(fork(uniform(rng, N, 5)), own={}, **keywords | more).cautions if "scratch" in text
        ]

    assert next(iter(keywords)) in cautions()[0] and not cautions(pretrained="none") and not cautions(network=False)


WIDE = {"mechanism": "linear", "noise": "gaussian", "chains": 32}


def test_a_wide_table_is_read_in_windows(rng):
    x = uniform(rng, N, 60)
    x[:, 1::2] += x[:, ::2]
    p = tttscl_jax.discover(x, **WIDE).edge_probabilities.to_numpy()
    assert np.diag(p + p.T, 1)[::2].min() > 0.7 and np.diag(p, 1)[::2].mean() > 0.65, "the search alone gives a half"


def test_a_wide_tables_hidden_cause_is_found(rng):
    x = rng.normal(size=(N, 60))
    x[:, 1::2] += x[:, ::2]
    x[:, [41, 57]] += 1.5 * rng.normal(size=(N, 1))
    result = tttscl_jax.discover(x, **WIDE)
    assert result.hidden_probabilities.x41.x57 > 0.5 and "over 48 variables" in " ".join(result.run["warnings"])
