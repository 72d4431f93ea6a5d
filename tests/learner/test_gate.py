import numpy as np
import pytest
from scipy.special import expit

from tttscl_jax.learner import _gate
from tttscl_jax.learner._clues import LEVELS, edge_probabilities, informed, pair_log_odds
from tttscl_jax.models import MISMEASURED
from tttscl_jax.runtime import InputError
from tttscl_jax.settings import Settings, resolve

PAIRS = ~np.eye(6, dtype=bool)


def case(rng):
    """The first two clues are noisy views of the link and its direction. The third says whether the table is clean."""
    order = rng.permutation(6)
    edges = np.triu(rng.random((6, 6)) < 0.5, 1)[order][:, order]
    noise, is_clean = np.triu(rng.normal(size=(2, 6, 6)), 1), rng.random() < 0.5
    link = (edges | edges.T) - 0.5 + 0.5 * (noise[0] + noise[0].T)
    direction = (edges * 1.0 - edges.T) / 2 + 0.5 * (noise[1] - noise[1].T)
    clues = np.stack(np.broadcast_arrays(link, direction, 2.0 * is_clean - 1), -1)
    return _gate.Case(clues, edges, np.zeros((6, 6), bool), is_clean)


def test_the_gate_learns_bayes_rule_and_leaves_a_trusted_search_alone(rng):
    cases = [case(rng) for _ in range(400)]
    gate = _gate.fit_gate(rng, cases, 3)
    clues = np.stack([each.clues for each in cases])
    # Means of +-1/2 under noise of variance 1/4 give log-odds of 4 times the clue.
    opinion = _gate._opinion(gate, clues, clues.swapaxes(1, 2), np)
    assert np.abs(expit(opinion[..., 0]) - expit(4 * clues[..., 0]))[:, PAIRS].mean() < 0.05

    ensemble = 0.4 * PAIRS
    for each in cases[:8]:
        judgement = _gate.judge(gate, each.clues, ensemble, 0 * ensemble, doubt=0.0)
        assert (judgement.trust > 0.9) == each.is_clean == (np.abs(judgement.edges - ensemble).max() < 0.05)
        assert (judgement.edges + judgement.edges.T).max() <= 1 and not judgement.edges.diagonal().any()
        assert _gate.judge(gate, each.clues, ensemble, 0 * ensemble, doubt=1.0).trust == 0


@pytest.mark.parametrize(("view", "share"), [(-9.0, 0.4), (0.0, 0.2), (9.0, 0.0)])
def test_the_search_loses_its_say_where_the_network_sees_measurement_error(view, share):
    clues = np.zeros((2, 2, LEVELS["network"]))
    clues[..., LEVELS["search"] + MISMEASURED] = view
    ensemble = np.array([[0, 0.45], [0.45, 0]])
    # A gate of zeros gives even odds of a link, and the search 9 to 1.
    edges = _gate.judge(_gate.gate_outline(LEVELS["network"]), clues, ensemble, 0 * ensemble, doubt=1.0).edges
    assert edges.sum() == pytest.approx(9**share / (1 + 9**share), abs=0.005)


def test_a_prior_reweights_a_pairs_three_outcomes():
    p = np.array([[0, 0.5], [0.2, 0]])
    log_odds = np.stack(pair_log_odds(p), -1)
    tilted = edge_probabilities(informed(log_odds, np.log([[1, 0.2], [3, 1]])))
    np.testing.assert_allclose(tilted, np.array([[0, 0.1], [0.6, 0]]) / (0.1 + 0.6 + 0.3), atol=0.005)


@pytest.mark.parametrize(
    "change", [{"model_size": "small"}, {"network_input": "data"}, {"kernel": "edge", "max_parents": 8}]
)
def test_settings_that_the_pre_trained_network_cannot_serve_start_from_scratch(change):
    assert resolve("default", **change) == Settings(pretrained="none", train_steps=250, **change)
    with pytest.raises(InputError, match=f"cannot be used with (another )?{next(iter(change))}"):
        resolve("default", pretrained="builtin", **change)


def test_the_large_preset_keeps_its_own_network_for_a_start_from_scratch():
    assert (resolve("large").model_size, resolve("large", pretrained="none").model_size) == ("tiny", "medium")
