"""The test of a user's DAG, on systems whose graph is known."""

import numpy as np
import pytest

from tttscl_jax.checks import check_dag, spline_of

NAMES = list("abcde")
EDGES = ["ab", "ac", "bd", "cd", "de"]


def verdict(x, edges, hidden=(), is_categorical=(False,) * 5, is_set=False):
    dag = np.zeros((5, 5), bool)
    for cause, effect in edges:
        dag[NAMES.index(cause), NAMES.index(effect)] = True
    reach = np.array([np.isin(NAMES, list(members)) for members in hidden], bool).reshape(-1, 5)
    is_set = np.broadcast_to(is_set, x.shape)
    return check_dag(np.random.default_rng(0), NAMES, x, is_categorical, is_set, 1.0, dag, reach)


def curved(rng, n=600):
    """Siblings share a curve, a product acts on d, and e's spread follows d."""
    a, *noise = rng.normal(size=(5, n))
    b, c = a**2 + noise[0], a**2 - a + noise[1]
    d = np.tanh(b) * c + b + noise[2]
    return np.c_[a, b, c, d, d + (1 + np.abs(d) / 3) * noise[3]]


def tabled(rng, n=2000):
    def drawn(*parents):
        shares = rng.dirichlet(np.ones(3), (3,) * len(parents))[parents]
        return (rng.random((n, 1)) > shares.cumsum(-1)[..., :2]).sum(1)

    a = drawn()
    b, c = drawn(a), drawn(a)
    d = drawn(b, c)
    return np.c_[a, b, c, d, drawn(d)].astype(float)


@pytest.mark.parametrize("make", [curved, tabled])
def test_a_right_dag_fails_at_most_one_time_in_ten(make):
    kinds = [make is tabled] * 5
    passed = [verdict(make(np.random.default_rng(k)), EDGES, is_categorical=kinds)["passed"] for k in range(40)]
    assert np.mean(passed) >= 0.9


@pytest.mark.parametrize("lost", EDGES)
def test_a_missing_edge_is_named_alone(lost, rng):
    found = verdict(curved(rng), [edge for edge in EDGES if edge != lost])
    assert not found["passed"] and set(lost) in map(set, found["missing"]) and len(found["missing"]) <= 2
    assert repr(lost[0]) in found["message"]


def test_an_idle_edge_is_named_and_contradicts_nothing(rng):
    found = verdict(curved(rng), [*EDGES, "ae"])
    assert found["passed"] and found["unneeded"] == [["a", "e"]] and found["tested"] == 4


def test_only_the_users_own_hidden_cause_explains_a_dependence(rng):
    x, hidden = rng.normal(size=(800, 5)), rng.normal(size=800)
    x[:, 1] += x[:, 0] + hidden
    x[:, 2] += hidden
    assert not verdict(x, ["ab"])["passed"] and verdict(x, ["ab"], hidden=["bc"])["passed"]


def test_rows_in_which_a_variable_was_set_say_nothing_of_its_causes(rng):
    x = rng.normal(size=(800, 5))
    is_set = np.zeros(x.shape, bool)
    is_set[:400, 1] = True
    x[:400, 1] += x[:400, 0]
    assert not verdict(x, ["ab"])["unneeded"] and verdict(x, ["ab"], is_set=is_set)["unneeded"] == [["a", "b"]]


@pytest.mark.parametrize("is_categorical", [False, True])
def test_a_splines_features_are_orthonormal_and_start_with_the_line(is_categorical, rng):
    x = rng.poisson(3, 500) if is_categorical else np.maximum(rng.normal(size=500), 0) ** 2
    features = np.c_[np.ones(500), spline_of(x.astype(float), is_categorical, 8).at(x)]
    np.testing.assert_allclose(features.T @ features / 500, np.eye(features.shape[1]), atol=1e-9)
    if is_categorical:
        assert features.shape[1] == len(set(x))
    else:
        np.testing.assert_allclose(features[:, 1], (x - x.mean()) / x.std(), atol=1e-9)
