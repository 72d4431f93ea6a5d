"""Small systems that run in time."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import tttscl_jax
from tests.api.test_awkward_tables import N, discover, simulated
from tests.commands import QUICK
from tttscl_jax.cli._main import main

pytestmark = pytest.mark.usefixtures("one_device")
LINEAR = {"mechanism": "linear", "noise": "gaussian", "chains": 32, "lags": 2}
MEMORY = {(f"{name}[t-1]", name) for name in "abcd"}
LOOP = MEMORY | {("a[t-2]", "b"), ("b[t-1]", "a"), ("b", "c")}


def loop(rng, steps=N):
    """a and b feed back on each other, c follows b at once, and d is apart."""
    x = rng.normal(size=(steps + 20, 4))
    for t in range(2, len(x)):
        x[t] += 0.5 * x[t - 1]
        x[t, 0] -= 0.4 * x[t - 1, 1]
        x[t, 1] += 0.5 * x[t - 2, 0]
        x[t, 2] += 0.8 * x[t, 1]
    return pd.DataFrame(x[20:], columns=list("abcd"))


def links(result):
    p = result.edge_probabilities.stack()
    return {cause + effect for cause, effect in p[p > 0.5].index if cause != effect}


def test_feedback_is_found_at_its_lags_and_saved(rng, tmp_path):
    table = loop(rng).assign(day=pd.date_range("2020-01-01", periods=N)).sample(frac=1, random_state=0)
    result = discover(table, time="day", **LINEAR)
    assert set(result.dag.edges) == LOOP and links(result) == {"ab", "ba", "bc"} and not result.run["warnings"]
    assert result.lag_probabilities[2].b.a > 0.9 > 0.1 > result.lag_probabilities[1].b.a

    result.save(tmp_path)
    assert pd.read_csv(tmp_path / "edges.csv", index_col=[0, 1]).lag["a", "b"] == 2
    loaded = tttscl_jax.Result.load(tmp_path)
    assert nx.utils.graphs_equal(loaded.dag, result.dag) and "a[t-2]" in (tmp_path / "report.html").read_text()
    pd.testing.assert_frame_equal(loaded.lag_probabilities[2], result.lag_probabilities[2])
    drawn = simulated(loaded)
    assert np.polyfit(drawn["a[t-2]"], drawn.b - 0.5 * drawn["b[t-1]"], 1)[0] == pytest.approx(0.5, abs=0.1)
    assert loaded.plot().axes


def test_seasons_trends_and_random_walks_make_no_edges(rng):
    t = np.arange(N)[:, None]
    result = discover(loop(rng) + 2 * np.sin(2 * np.pi * t / 30 + np.arange(4)) + t / 200, **LINEAR)
    assert links(result) == {"ab", "ba", "bc"}
    assert {column["role"] for column in result.run["added_columns"]} == {"lag", "trend", "season"}
    walks = pd.DataFrame(rng.normal(size=(N, 4)).cumsum(0), columns=list("abcd"))
    assert not links(discover(walks, **LINEAR))
    assert "--lags" in discover(walks, **LINEAR | {"lags": 0}).run["warnings"][0]


def test_many_short_series_with_levels_of_their_own(rng):
    subjects = [(loop(rng, 25) + 3 * rng.normal()).assign(who=f"p{k}") for k in range(40)]
    assert links(discover(pd.concat(subjects).sort_index(kind="stable"), subject="who", **LINEAR)) == {"ab", "ba", "bc"}


def test_knowledge_holds_at_every_lag(rng):
    result = discover(loop(rng), forbidden=[("a", "b")], required=[("b", "d"), ("d", "b")], **LINEAR)
    p = result.edge_probabilities
    assert p.b.a == 0 and p.d.b == p.b.d == 1 and nx.is_directed_acyclic_graph(result.dag)


def test_steps_that_are_too_long_give_no_sure_edge(rng):
    a, b, c, d = rng.normal(size=(4, 20 * N))
    c += np.roll(a + b, 1)
    d += np.roll(c, 1)
    result = discover(np.c_[a, b, c, d].reshape(N, 20, 4).mean(1), **LINEAR)
    assert "faster than the steps" in result.run["warnings"][0] and result.run["doubt"]["overall"] > 0.5
    assert np.max(result.edge_probabilities.to_numpy() * (1 - np.eye(4))) < 0.9


def test_gaps_and_categories(rng):
    table = loop(rng)
    table["d"] = np.where(table.c.shift() + rng.normal(size=N) > 0, "wet", "dry")
    result = discover(table.mask(rng.random(table.shape) < 0.05), **LINEAR)
    assert links(result) == {"ab", "ba", "bc", "cd"} and result.dag.has_edge("c[t-1]", "d")


def test_from_simulate_to_evaluate_with_the_network_and_a_checkpoint(tmp_path, capsys):
    system = ["--variables=4", "--rows=1000", "--lags=2", "--edges_per_variable=1", "--noise=uniform"]
    assert main(["simulate", f"--out={tmp_path}", *system]) == 0
    truth, out = f"--truth={tmp_path}/truth.csv", tmp_path / "out"
    command = ["discover", f"--data={tmp_path}/data.csv", f"--out={out}", "--lags=2", "--train_steps=10", *QUICK]
    command.append(f"--checkpoint_dir={tmp_path}/checkpoint")
    assert main(command) == 0
    found, true = (pd.read_csv(path, index_col=[0, 1, 2]) for path in (out / "edges.csv", tmp_path / "truth.csv"))
    assert set(found.index) == set(true.index)
    assert main(command) == 0 and tttscl_jax.Result.load(out).run["resumed_from"]
    pd.testing.assert_frame_equal(pd.read_csv(out / "edges.csv", index_col=[0, 1, 2]), found)
    capsys.readouterr()
    assert main(["evaluate", f"--result={out}", truth, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["f1"] == 100
