"""The estimators, each told one graph, against known effects and least squares."""

import networkx as nx
import numpy as np
import pytest
from scipy.special import expit

from tttscl_jax.effects import Effects, Question, sample_of
from tttscl_jax.effects._roles import roles_of
from tttscl_jax.graphs import Constraints, Draws, ForbiddenPaths, Limits
from tttscl_jax.tables import Data


def graphs(d, edges, hidden=(), count=200):
    draws = Draws.of(np.zeros((count, d, d), bool), d)
    for cause, effect in edges:
        draws.edges[:, cause, effect] = True
    for i, j in hidden:
        draws.pairs[:, [i, j], [j, i]] = True
    return draws


def answer(columns, edges, cause, effect, hidden=(), tiers=None, is_set=None, conditions=None, values=(0, 1)):
    data = Data.continuous(np.stack(columns, 1).astype(np.float32))._replace(intervened=is_set)
    d = len(columns)
    limits = Limits(Constraints.none(d), 8, ForbiddenPaths((), np.arange(d)))
    effects = Effects(sample_of(data, 1.0), graphs(d, edges, hidden), limits, np.array(tiers or [-1] * d), 0)
    return effects.answer(Question(cause, effect, values[0], np.array(values[1:], float), conditions or {}))


def interval(*arguments, **keywords):
    return np.quantile(answer(*arguments, **keywords).changes, [0.05, 0.95])


def holds(found, truth, widest):
    """With the margin of a 99.9% interval."""
    return abs(found.mean() - truth) < np.ptp(found) < widest


def test_an_effect_with_no_edge_is_that_of_least_squares_on_every_row(rng):
    n = 100_000
    a, b = rng.integers(2, size=n), rng.normal(size=n)
    c = b + 0.04 * a + rng.normal(size=n)
    weights = np.linalg.pinv(np.c_[a, b, np.ones(n)])[0]
    expected = weights @ c + 1.645 * np.linalg.norm(weights) * np.array([-1, 1])
    np.testing.assert_allclose(interval([a, b, c], [(1, 2)], 0, 2), expected, atol=0.001)


def test_intervals_hold_nine_times_in_ten_beside_a_confounder_that_the_graph_missed():
    def is_held(rng):
        z = rng.normal(size=(3, 300))
        x = 2 * z[0] + z[1] + rng.normal(size=300)
        y = 0.1 * x + 0.25 * z[0] + z[1] ** 2 + (0.5 + np.abs(x) / 4) * rng.normal(size=300)
        low, high = interval([*z, x, y], [(0, 3), (1, 3), (1, 4)], 3, 4, tiers=[0, 0, 0, 1, 2], values=(-2, 2))
        return low < 0.4 < high

    assert 0.82 <= np.mean([is_held(np.random.default_rng(k)) for k in range(100)]) <= 0.97


def test_a_curve_that_no_feature_describes_does_no_harm_where_the_causes_own_is_plain(rng):
    z = rng.normal(size=(3, 5000))
    x = z.sum(0) + rng.normal(size=5000)
    y = 0.5 * x + 2 * np.sin(z.sum(0)) + z.prod(0) + rng.normal(size=5000)
    edges = [(i, j) for i in range(3) for j in (3, 4)] + [(3, 4)]
    assert holds(interval([*z, x, y], edges, 3, 4, values=(-1, 1)), 1, 0.5)


def test_the_effect_on_the_treated_and_in_a_subgroup_differ_from_the_mean(rng):
    z = rng.normal(size=4000)
    x = rng.random(4000) < expit(z)
    columns, edges = [z, x, z + x * (1 + 2 * z) + rng.normal(size=4000)], [(0, 1), (0, 2), (1, 2)]
    for conditions, rows in (({}, np.s_[:]), ({1: x}, x), ({0: z < -1}, z < -1)):
        assert holds(interval(columns, edges, 1, 2, conditions=conditions), 1 + 2 * z[rows].mean(), 0.5)
    split = answer(columns, edges, 1, 2).usual.split
    assert split.column == 0 and split.groups[0][0] > 0 > split.groups[1][1] and split.changes[0] > 0 > split.changes[1]


def test_a_condition_on_what_the_cause_moves_selects_no_rows(rng):
    x, *noise = rng.normal(size=(3, 2000))
    y = x + noise[0]
    later = y + noise[1]
    found = answer([x, y, later], [(0, 1), (1, 2)], 0, 1, conditions={2: later > 0})
    assert (
        found.after_cause == (2,)
        and abs(found.changes.mean() - 1) < 0.1 < 1 - np.polyfit(x[later > 0], y[later > 0], 1)[0]
    )


@pytest.mark.parametrize(("is_sharp", "lacking"), [(True, 0.95), (False, 0)])
def test_poor_overlap_is_measured(is_sharp, lacking, rng):
    z = rng.uniform(-1, 1, 2000)
    x = z > 0.3 if is_sharp else rng.random(2000) < 0.05
    found = answer([z, x, z + x + rng.normal(size=2000)], [(0, 1), (0, 2), (1, 2)], 1, 2).usual
    assert found.without_overlap == pytest.approx(lacking, abs=0.06) and found.split is None


@pytest.mark.parametrize(
    ("hidden", "cause", "truth", "remedy"),
    [((1, 2), 1, 0.5, ("instrument", (0,))), ((0, 2), 0, 0.4, ("front door", (1,)))],
)
def test_a_hidden_cause_is_got_round_where_the_graph_allows(hidden, cause, truth, remedy, rng):
    x = rng.normal(size=(3, 4000))
    x[list(hidden)] += rng.normal(size=4000)
    x[1] += 0.8 * x[0]
    x[2] += 0.5 * x[1]
    found = answer(x, [(0, 1), (1, 2)], cause, 2, [hidden])
    assert holds(np.quantile(found.changes, [0.05, 0.95]), truth, 0.2) and found.remedies == {remedy: 200}
    assert np.polyfit(x[cause], x[2], 1)[0] > truth + 0.3


def test_with_no_way_round_the_interval_is_wide_unless_the_cause_was_set(rng):
    hidden, *noise = rng.normal(size=(3, 3000))
    is_set = np.c_[np.arange(3000) < 1000, np.zeros(3000, bool)]
    x = np.where(is_set[:, 0], 0, hidden) + noise[0]
    columns = np.array([x, 0.5 * x + hidden + noise[1]])
    low, high = interval(columns[:, 1000:], [(0, 1)], 0, 1, [(0, 1)])
    assert low < 0.5 and high > 1
    assert holds(interval(columns, [(0, 1)], 0, 1, [(0, 1)], is_set=is_set), 0.5, 0.35)


def test_rows_with_a_gap_in_a_confounder_or_a_set_mediator_are_left_out(rng):
    z, *noise = rng.normal(size=(4, 3000))
    is_set = np.zeros((3000, 4), bool)
    is_set[:600, 2] = True
    x = z + noise[0]
    between = np.where(is_set[:, 2], 0, x) + noise[1]
    columns = [np.where(np.arange(3000) % 3, z, np.nan), x, between, between + 3 * z + noise[2]]
    found = answer(columns, [(0, 1), (1, 2), (2, 3), (0, 3)], 1, 3, is_set=is_set)
    assert found.usual.rows == 1600 and abs(found.changes.mean() - 1) < 0.15


def test_roles_agree_with_d_separation_on_random_graphs(rng):
    """Any safe set that holds the needed one closes every back door, unless the draw is blocked, when none does."""
    blocked = 0
    for _ in range(300):
        edges = np.argwhere(np.triu(rng.random((7, 7)) < 0.35, 1)).tolist()
        hidden = np.argwhere(np.triu(rng.random((7, 7)) < 0.12, 1)).tolist()
        cause, effect = sorted(rng.choice(7, 2, replace=False).tolist())
        roles = roles_of(graphs(7, edges, hidden, 1), cause, effect, *np.zeros((2, 7), bool), is_direct=False)
        graph = nx.DiGraph([(f"h{k}", j) for k, pair in enumerate(hidden) for j in pair] + list(map(tuple, edges)))
        graph.add_nodes_from(range(7))
        barred = nx.descendants(graph, cause) | nx.descendants(graph, effect) | {cause, effect}
        graph.remove_edges_from([(cause, j) for j in np.flatnonzero(roles.between[0]).tolist()])
        if roles.is_blocked[0]:
            blocked += 1
            assert nx.find_minimal_d_separator(graph, cause, effect, restricted=set(range(7)) - barred) is None
        else:
            for chosen in (roles.needed[0], roles.safe[0]):
                chosen = set(np.flatnonzero(chosen).tolist())
                assert not chosen & barred and nx.is_d_separator(graph, cause, effect, chosen)
    assert 30 < blocked < 150
