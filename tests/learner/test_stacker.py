import hashlib

import jax
import numpy as np
import pytest
from scipy.special import expit, logit

from tttscl_jax.api._starting_point import built_in_network
from tttscl_jax.learner import STACKER, STACKER_RECIPE, _inputs
from tttscl_jax.models import DIRECTION, LINK, StackerInputs
from tttscl_jax.pretraining._stacker_training import Lesson, fit_stacker
from tttscl_jax.runtime import InputError, host_key
from tttscl_jax.settings import Settings, resolve

SEARCHED, READ, PAIR, SOURCES = STACKER_RECIPE.arguments


def test_the_inputs_are_those_that_stored_stackers_were_trained_on():
    names = repr([fields._fields for fields in _inputs.FIELDS])
    assert (STACKER, hashlib.sha256(names.encode()).hexdigest()[:8]) == ("stacker_1", "cabb3f44")


def test_it_learns_which_source_to_believe_and_when_the_model_holds(job, rng):
    """The first source is right where the first figure is high, and noise elsewhere; the second, in turn."""
    worlds, pairs = 300, 40
    holds = rng.random(worlds) < 0.5
    true, noise = 2 * rng.normal(size=(2, worlds, pairs, 3))
    opinions = np.zeros((worlds, pairs, SOURCES, 3))
    opinions[:, :, 0], opinions[:, :, 1] = np.where(holds[:, None, None], [true, noise], [noise, true])
    searched = np.outer(2.0 * holds - 1, np.arange(SEARCHED) == 0)
    inputs = StackerInputs(searched, np.zeros((worlds, READ)), np.zeros((worlds, pairs, PAIR)), opinions)
    labels = rng.random(true.shape) < expit(true)
    lessons = jax.tree.map(np.float32, Lesson(inputs, labels, np.full(true.shape, 0.1), holds))

    stacked = jax.vmap(STACKER_RECIPE, (None, 0))(fit_stacker(job.mesh, host_key(0), lessons), lessons.inputs)
    error, of_mean = (np.abs(expit(each) - expit(true)).mean() for each in (stacked.opinion, (true + noise) / 2))
    assert error < 0.55 * of_mean
    np.testing.assert_allclose(expit(stacked.holds).T, [holds, holds], atol=0.1)


def test_how_often_the_model_holds_among_the_worlds_is_no_evidence_about_a_table(job, rng):
    worlds = 300
    is_series = np.arange(worlds) < 100
    searched = np.outer(is_series, np.arange(SEARCHED) == _inputs.Searched._fields.index("is_series"))
    others = (np.zeros((worlds, *shape)) for shape in ((READ,), (40, PAIR), (40, SOURCES, 3)))
    holds = rng.random(worlds) < np.where(is_series, 0.1, 0.7)
    pairs = np.full((worlds, 40, 3), 0.5)
    lessons = jax.tree.map(np.float32, Lesson(StackerInputs(searched, *others), pairs, pairs, holds))
    stacked = jax.vmap(STACKER_RECIPE, (None, 0))(fit_stacker(job.mesh, host_key(0), lessons), lessons.inputs)
    np.testing.assert_allclose(expit(stacked.holds), 0.5, atol=0.05)


def test_on_any_figures_it_follows_each_source_and_treats_both_directions_alike(rng):
    def opinion(opinions):
        return np.asarray(STACKER_RECIPE(built_in_network().stacker, StackerInputs(*figures, opinions)).opinion)

    figures = [rng.uniform(-4, 4, shape) for shape in (SEARCHED, READ, (200, PAIR))]
    opinions = rng.normal(size=(200, SOURCES, 3))
    assert (opinion(opinions + rng.exponential(size=opinions.shape)) > opinion(opinions)).all()
    np.testing.assert_allclose(opinion(opinions * [1, -1, 1]), opinion(opinions) * [1, -1, 1], atol=1e-4)


def test_a_prior_reweights_a_pairs_three_outcomes():
    log_odds = np.zeros((1, 5))
    log_odds[0, [LINK, DIRECTION]] = logit([0.7, 0.5 / 0.7])
    tilted = _inputs._both_ways(_inputs._informed(log_odds, np.log([[0.2], [3]])))
    np.testing.assert_allclose(tilted[:, 0], np.array([0.1, 0.6]) / (0.1 + 0.6 + 0.3))


@pytest.mark.parametrize("change", [{"model_size": "small"}, {"network_input": "data"}, {"synthesis": "paper"}])
def test_settings_that_the_pre_trained_network_cannot_serve_start_from_scratch(change):
    assert resolve("default", **change) == Settings(pretrained="none", train_steps=250, **change)
    with pytest.raises(InputError, match=f"cannot be used with (another )?{next(iter(change))}"):
        resolve("default", pretrained="builtin", **change)


def test_the_large_preset_keeps_its_own_network_for_a_start_from_scratch():
    assert (resolve("large").model_size, resolve("large", pretrained="none").model_size) == ("tiny", "medium")
