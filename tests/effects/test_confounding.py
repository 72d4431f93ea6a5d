"""The bias that hidden causes give to slopes."""

import numpy as np
import pytest

from tttscl_jax.effects._confounding import slope_biases
from tttscl_jax.scoring import Additive


def biases(rng, x, edges, members):
    d = len(x)
    dags, reach = np.zeros((200, d, d), bool), np.zeros((200, 1, d), bool)
    dags[:, *np.transpose(edges)] = reach[:, 0, members] = True
    z = (x / x.std(1, keepdims=True)).astype(np.float32)
    found = slope_biases(rng, Additive.of_rows(z[None, :, None], np.zeros(d, int), x.shape[1]), dags, reach)
    return found * x.std(1) / x.std(1)[:, None]


@pytest.mark.parametrize("members", [[0, 2], [1, 2]], ids=["front door", "instrument"])
def test_a_slope_that_the_graph_identifies_loses_its_bias(members, rng):
    x, hidden = rng.normal(size=(3, 4000)), rng.normal(size=4000)
    x[members] += hidden
    x[1] += x[0]
    x[2] += 0.5 * x[1]
    plain = np.polyfit(x[1], x[2], 1)[0]
    corrected = plain - biases(rng, x, [(0, 1), (1, 2)], members)[:, 1, 2]
    assert plain > 0.7 and abs(corrected.mean() - 0.5) < 0.05 and corrected.std() < 0.05


def test_a_slope_that_cannot_be_told_from_its_hidden_cause_stays_in_doubt(rng):
    x = rng.normal(size=(2, 4000)) + rng.normal(size=4000)
    x[1] += 0.5 * x[0]
    low, high = np.quantile(np.polyfit(*x, 1)[0] - biases(rng, x, [(0, 1)], [0, 1])[:, 0, 1], [0.02, 0.98])
    assert low < 0.5 and high > 1


def test_a_factor_is_taken_out_of_an_edge_within_its_reach(rng):
    x = rng.normal(size=(7, 2000)) + rng.choice([-1, 1], (7, 1)) * rng.normal(size=2000)
    x[1] += 0.5 * x[0]
    plain = np.polyfit(*x[:2], 1)[0]
    assert abs(plain - 0.5) > 0.4 and abs(plain - biases(rng, x, [(0, 1)], range(7))[:, 0, 1].mean() - 0.5) < 0.07
