"""What-if questions about small systems whose answers are known."""

import json
import pickle

import jax
import networkx as nx
import numpy as np
import numpyro
import pandas as pd
import pytest
from scipy.special import expit

import tttscl_jax
from tests.api.test_series import LINEAR, loop
from tttscl_jax import InputError, Result
from tttscl_jax.cli._main import main
from tttscl_jax.cli._where import where_of
from tttscl_jax.runtime import make_mesh

pytestmark = pytest.mark.usefixtures("one_device")
N = 1000
QUICK = {"mechanism": "linear", "noise": "gaussian", "chains": 64, "network": False, "hidden_causes": False}


def clinic():
    """A mg of dose gives 2 of level, and 0.5 * 2 + 1 of score. Age drives the dose, and lowers the score."""
    rng = np.random.default_rng(1)
    t = pd.DataFrame({"age": rng.uniform(20, 80, N), "site": rng.choice(["North", "South", "West"], N)})
    t["dose"] = t.age / 4 + 6 * (t.site == "South") + rng.uniform(-8, 8, N)
    t["level"] = 2 * t.dose + rng.uniform(-12, 12, N)
    t["score"] = 0.5 * t.level + t.dose - t.age + rng.uniform(-10, 10, N)
    t["cured"] = np.where(rng.random(N) < expit((t.level - 30) / 8), "yes", "no")
    t["visits"] = rng.poisson(t.age / 2)
    t.loc[:20, "level"] = np.nan
    return t


AN_AGE = float(clinic().age[0])


@pytest.fixture(scope="module")
def result():
    tiers = [["age", "site"], ["dose"], ["level"], ["score", "cured", "visits"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tttscl_jax.runtime._job.make_mesh", lambda: make_mesh(jax.devices()[:1]))
        return tttscl_jax.discover(clinic(), tiers=tiers, mechanism="linear", noise="fitted", chains=64, network=False)


def is_near(effect, truth, widest):
    low, high = effect.interval(0.99)
    return low <= truth <= high and np.ptp(effect.interval(0.9)) < widest


def test_total_and_direct_effects_are_in_the_tables_units(result):
    total, direct = (result.effect("dose", "score", values=(10, 20), direct=direct) for direct in (False, True))
    assert is_near(total, 20, 2.5) and is_near(direct, 10, 3.5) and total.probability == 1
    assert total.adjustment_set == ["age"] and direct.adjustment_set == ["age", "level"]
    assert len(total.draws) == len(result.graphs) and "Moving dose from 10 to 20 changes score by" in str(total)
    assert abs(np.median(result.effect("age", "visits", (30, 50)).draws) - 10) < 1
    backwards = result.effect("score", "dose")
    assert not backwards.draws.any() and "zero by your knowledge" in backwards.warnings[0]


def test_categories_go_by_their_labels(result):
    assert is_near(result.effect("SITE", "score", ("north", "South")), 12, 5)
    noise = np.linspace(-12, 12, 99)
    truth = (expit((40 + noise - 30) / 8) - expit((20 + noise - 30) / 8)).mean()
    cured = result.effect("dose", "cured", (10, 20))
    assert cured.label == "yes" and is_near(cured, truth, 0.16)
    assert result.effect("dose", "cured", (10, 20), label="no").mean == pytest.approx(-cured.mean, abs=1e-3)


@pytest.mark.parametrize(
    ("where", "flag", "rows"),
    [
        ({"site": "south"}, "site=South", "site == 'South'"),
        ({"site": ["North", "West"], "age": (60, None)}, "site=North,West,age>=60", "site != 'South' and age >= 60"),
        ({"AGE": pd.Interval(30, 50, "left")}, "age>=30, age<50", "30 <= age < 50"),
        ({"age": (None, AN_AGE)}, f"age=..{AN_AGE}", f"age <= {AN_AGE}"),
        ({"age": pd.Interval(0, AN_AGE, "left")}, f"age<{AN_AGE}", f"age < {AN_AGE}"),
    ],
)
def test_where_chooses_just_the_rows_that_pandas_does(result, where, flag, rows):
    for asked in (where, where_of([flag])):
        effect = result.effect("dose", "score", (12, 16), where=asked)
        assert effect.rows == len(clinic().query(rows)) and is_near(effect, 8, 12) and str(effect).startswith("Where ")


def test_a_dose_response_curve_is_the_mean_under_each_dose(result):
    curve = result.dose_response("dose", "score", [8, 15, 22], level=0.99)
    truth = 2 * curve.index - clinic().age.mean()
    assert ((curve.low < truth) & (truth < curve.high) & (curve.high - curve.low < 7)).all()
    assert list(result.dose_response("site", "dose").index) == ["North", "South", "West"]


def test_a_value_outside_the_data_warns_and_widens_the_interval(result):
    beyond = result.effect("dose", "level", (10, 80))
    assert "80 lies outside the range of 'dose'" in beyond.warnings[0]
    assert abs(beyond.mean - 140) < 10 and np.ptp(beyond.interval()) > 50


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (("doze", "score"), {}, "The nearest is 'dose'"),
        (("site", "score", ("Norht", "West")), {}, "The nearest is 'North'"),
        (("dose", "cured"), {"label": "yse"}, "The nearest is 'yes'"),
        (("site", "score"), {}, "Give two values"),
        (("dose", "site"), {}, "Say in label"),
        (("dose", "dose"), {}, "Name two variables"),
        (("dose", "score", (1, np.nan)), {}, "is a number"),
        (("dose", "score", 3), {}, "must be two"),
        (("dose", "score"), {"label": 1}, "has no labels"),
        (("dose", "score"), {"steps": 3}, "needs a result with lags"),
        (("dose", "score"), {"where": {"age": (99, None)}}, "no row in which age is at least 99"),
        (("dose", "score"), {"where": {"age": (79.9, None)}}, "That takes 10"),
        (("dose", "score"), {"where": {"score": 1}}, "the effect itself"),
        (("dose", "score"), {"where": {"site": ("North", None)}}, "have no order"),
        (("dose", "score"), {"where": "age > 3"}, "must map columns"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(result, arguments, keywords, message):
    with pytest.raises(InputError, match=message):
        result.effect(*arguments, **keywords)


def test_a_saved_result_gives_the_same_answer_from_the_shell(result, tmp_path, capsys):
    expected = result.effect("dose", "score", (10, 20))
    assert pickle.loads(pickle.dumps(result)).effect("dose", "score", (10, 20)).mean == expected.mean
    result.save(tmp_path, rows=True)
    question = ["effect", f"--result={tmp_path}", "--cause=dose", "--effect=score", "--values=10,20"]
    assert main([*question, "--json", "--level=0.8"]) == 0
    answer = json.loads(capsys.readouterr().out)
    np.testing.assert_allclose([answer["mean"], *answer["interval"]], [expected.mean, *expected.interval(0.8)])
    assert main([*question, "--curve", "--json"]) == 0 and len(json.loads(capsys.readouterr().out)) == 2
    assert main([*question, "--level=90"]) == 2 and "between 0 and 1" in capsys.readouterr().err

    result.save(tmp_path)
    np.testing.assert_array_equal(Result.load(tmp_path).graphs, result.graphs)
    assert main(question) == 2 and "--data" in capsys.readouterr().err


def test_signs_reach_the_dag_and_every_file(result, tmp_path):
    result.save(tmp_path)
    edges = pd.read_csv(tmp_path / "edges.csv", index_col=[0, 1])
    expected = {("age", "score"): "negative", ("dose", "level"): "positive", ("site", "dose"): "categorical"}
    for edge, sign in expected.items():
        for dag in (result.dag, Result.load(tmp_path).dag, nx.read_graphml(tmp_path / "graph.graphml")):
            assert dag.edges[edge]["sign"] == edges.sign[edge] == sign
            assert dag.edges[edge]["strength"] == edges.strength[edge]
    assert abs(edges.strength["dose", "level"] - clinic().dose.corr(clinic().level)) < 0.01
    assert 'sign="negative"' in (tmp_path / "graph.dot").read_text()


def test_the_fitted_model_matches_the_table_and_its_counts_are_whole(result):
    table = clinic().assign(cured=lambda t: t.cured == "yes", site=lambda t: pd.factorize(t.site, sort=True)[0])
    table = table.astype(float)
    drawn = pd.DataFrame(numpyro.infer.Predictive(result.model, num_samples=8000, parallel=True)(jax.random.key(0)))
    assert ((drawn.mean() - table.mean()) / table.std()).abs().max() < 0.07
    assert (drawn.std() / table.std() - 1).abs().max() < 0.07 and (drawn.visits % 1 == 0).all()


def test_a_long_table_is_read_in_full_again_if_it_can_be(rng, tmp_path):
    table = pd.DataFrame({"arm": rng.integers(2, size=9000), "y": rng.normal(size=9000)})
    table.to_csv(tmp_path / "trial.csv", index=False)
    tttscl_jax.discover(tmp_path / "trial.csv", dag=[("arm", "y")], mechanism="linear").save(
        tmp_path / "out", rows=True
    )
    assert Result.load(tmp_path / "out").effect("arm", "y").rows == 9000
    (tmp_path / "trial.csv").unlink()
    effect = Result.load(tmp_path / "out").effect("arm", "y")
    assert effect.rows == 4096 and "Only the 4,096 saved rows of 9,000" in str(effect)


def chain(rng):
    return pd.DataFrame(rng.normal(size=(N, 3)).cumsum(1), columns=list("abc"))


def test_where_the_direction_is_unknown_the_effect_may_be_zero(rng):
    """The chain has three equivalent DAGs, and only in one does a act on c."""
    result = tttscl_jax.discover(chain(rng), **QUICK)
    assert all(nx.is_directed_acyclic_graph(nx.DiGraph(graph)) for graph in result.graphs)
    np.testing.assert_allclose(result.graphs.mean(0), result.edge_probabilities, atol=0.011)
    assert set(result.equivalence_class.edges) == {("a", "b"), ("b", "a"), ("b", "c"), ("c", "b")}
    effect = result.effect("a", "c", (0, 1))
    assert abs(effect.probability - 1 / 3) < 0.1 and effect.probability == result.ancestor_probabilities.loc["a", "c"]
    assert abs(effect.interval()[0]) < 0.1 and abs(effect.interval()[1] - 1) < 0.15
    assert is_near(result.effect("a", "b", (0, 1)).as_asked, 1, 0.2) and "If a does come first" in str(effect)
    assert "may be zero" in str(effect) and "the direction is unknown" in str(effect)


def test_a_forbidden_path_leaves_the_other_equivalent_graphs(rng):
    result = tttscl_jax.discover(chain(rng), forbidden_paths=[("a", "c")], **QUICK)
    p = result.edge_probabilities
    assert result.ancestor_probabilities.loc["a", "c"] == 0 and not nx.has_path(result.dag, "a", "c")
    assert p.loc["b", "a"] > 0.95 and abs(p.loc["b", "c"] - 0.5) < 0.12


def test_a_forbidden_path_holds_against_the_data(rng, file):
    a, b, c, d = rng.normal(size=(4, N))
    table = pd.DataFrame({"a": a, "b": b, "c": 0.3 * a + b + c, "d": 0.3 * a + b + c + d})
    result = tttscl_jax.discover(table, knowledge=file("forbidpath\nA d"), **QUICK)
    assert result.ancestor_probabilities.loc["a", "d"] == 0 and not nx.has_path(result.dag, "a", "d")
    assert (result.edge_probabilities + result.edge_probabilities.T).loc["c"].drop("c").min() > 0.9
    with pytest.raises(InputError, match="Required edges lead from a to d"):
        tttscl_jax.discover(table, forbidden_paths=[("a", "d")], required=[("a", "c"), ("c", "d")])


def test_a_series_gives_the_response_at_each_step(rng, tmp_path):
    """Setting a for a step reaches b two steps later, and c with it."""
    tttscl_jax.discover(loop(rng, N), network=False, **LINEAR).save(tmp_path, rows=True)
    result = Result.load(tmp_path)
    x = np.zeros((10, 3))
    for t in range(2, 10):
        x[t] = 0.5 * x[t - 1] + [(t == 2) - 0.4 * x[t - 1, 1], 0.5 * x[t - 2, 0], 0]
        x[t, 2] += 0.8 * x[t, 1]
    effect = result.effect("a", "c", (0, 1), steps=8)
    np.testing.assert_allclose(effect.over_time()["mean"], x[2:, 2], atol=0.1)
    assert is_near(effect, x[:, 2].sum(), 0.8) and result.graphs.shape[1:] == (12, 12)
    direct = result.effect("a", "b", (0, 1), steps=8, direct=True).over_time()["mean"]
    np.testing.assert_allclose(direct, 0.5 * (np.arange(8) == 2), atol=0.07)
    assert np.ptp(result.effect("d", "c", (0, 1)).interval()) > 0.05  # though no edge joins them
    assert result.ancestor_probabilities.loc["a", "c"] > 0.95 > 0.3 > result.ancestor_probabilities.loc["d", "c"]


def test_a_hidden_factor_does_not_bias_an_effect(rng):
    table = pd.DataFrame(rng.uniform(-1, 1, (N, 7)) + rng.uniform(-1, 1, (N, 1)))
    table[1] += table[0]
    result = tttscl_jax.discover(table, required=[(0, 1)], **QUICK | {"hidden_causes": True})
    effect = result.effect(0, 1, (-0.5, 0.5))
    assert np.polyfit(table[0], table[1], 1)[0] > 1.4 and is_near(effect, 1, 0.45)
    assert effect.adjustment_set is None and "share a hidden cause" in str(effect)


def test_faint_confounders_are_not_taken_for_instruments(rng):
    """Eight of them fit about as well as one hidden cause does, and cost more."""
    before = rng.normal(size=(8, N))
    cause = 0.1 * before.sum(0) + rng.normal(size=N)
    table = np.c_[before.T, cause, 0.2 * cause + 0.2 * before.sum(0) + rng.normal(size=N)]
    tiers = [list(range(8)), [8], [9]]
    result = tttscl_jax.discover(pd.DataFrame(table), tiers=tiers, **QUICK | {"hidden_causes": True})
    assert result.hidden_probabilities.loc[8, 9] > 0.5 and is_near(result.effect(8, 9, (0, 1)), 0.2, 0.25)
