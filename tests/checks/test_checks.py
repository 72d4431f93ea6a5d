"""Each check fails on what it is for, and seldom on a clean table."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal

from tests.oracles import linear_table, random_dag
from tttscl_jax.api._planning import plan_run
from tttscl_jax.checks import check_fit, misfit_of
from tttscl_jax.posterior import views_of
from tttscl_jax.runtime import Job

N = 500
CLEAN = {
    "normal": lambda rng: rng.normal(size=(N, 6)),
    "short": lambda rng: rng.uniform(size=(25, 6)),
    "log-normal": lambda rng: np.exp(1.5 * linear_table(rng, random_dag(rng, 6), N) / 2),
    "Cauchy": lambda rng: rng.standard_cauchy((N, 6)),
    "scales": lambda rng: (4 + rng.normal(size=(N, 1)) + 0.6 * rng.normal(size=(N, 8))).round().clip(1, 7),
    "counts": lambda rng: rng.negative_binomial(1, 0.2, (N, 4)),
    "mostly zero": lambda rng: rng.exponential(size=(N, 5)) * (rng.random((N, 5)) < 0.05),
    "flags": lambda rng: rng.random((N, 5)) < [0.02, 0.05, 0.1, 0.3, 0.5],
}


def views(run):
    return views_of(Job().quiet(), np.random.default_rng(0), run.data, run.parts)


def checks_of(table, **keywords):
    run = plan_run(table, own={}, **keywords)
    return views(run)[1] | {"outliers": run.outliers}


def system(rng):
    return pd.DataFrame(linear_table(rng, np.triu(np.ones((4, 4), bool), 1), N) + 20, columns=list("abcd"))


@pytest.mark.parametrize("name", CLEAN)
def test_clean_tables_seldom_fail(name, rng):
    passed = pd.DataFrame([{k: v["passed"] for k, v in checks_of(CLEAN[name](rng)).items()} for _ in range(40)])
    assert passed.mean().min() >= 0.95


def test_far_cells_and_codes_are_named_by_row_and_column(rng):
    table = system(rng)
    table.loc[7, "b"] *= 1e30
    table.loc[20:219, "d"] = -999
    check = checks_of(table)["outliers"]
    assert check["columns"] == ["d", "b"] and check["count"] == 201
    assert "in 'b' at row 7" in check["message"] and "-999 in 'd' (200)" in check["message"]
    assert check["cells"][-1] == {"row": 7, "column": "b", "value": table.b[7]}
    assert np.isnan(plan_run(table, own={}).data.x).sum() == 200
    assert np.isfinite(plan_run(table, own={}, keep_outliers=True).data.x).all()


def test_far_values_in_an_experiment_are_not_reported(rng):
    is_treated = np.arange(N) % 50 == 0
    table = system(rng).assign(d=lambda table: table.d + 100 * is_treated)
    assert checks_of(table)["outliers"]["count"] == 10
    assert checks_of(table, interventions=np.where(is_treated, "d", ""))["outliers"]["passed"]


@pytest.mark.parametrize("digits", [2, 12])
def test_sums_ratios_and_rescalings_are_exact_relations(digits, rng):
    table = system(rng)
    table = table.assign(total=table.a + table.b, ratio=100 * table.c / table.d).round(digits)
    relations = checks_of(table.assign(cube=table.c**3))["exact_relations"]["relations"]
    assert {"a", "b", "total"} in map(set, relations) and {"c", "cube"} in map(set, relations)
    assert any({"d", "ratio"} <= set(members) for members in relations)
    assert checks_of(system(rng).assign(near=lambda t: t.a + 0.03 * rng.normal(size=N)))["exact_relations"]["passed"]


def test_copied_rows_are_worth_as_much_as_the_rows_that_they_copy(rng):
    table = np.tile(CLEAN["normal"](rng), (3, 1))
    (view,), checks = views(plan_run(table, own={}, keep_rows=True))
    assert checks["independent_rows"]["repeated_rows"] == 2 * N
    assert len(view.data.x) == 3 * N and view.data.worth == pytest.approx(1 / 3)


def test_sorting_is_no_dependence_but_drift_is(rng):
    table = system(rng).assign(site=rng.choice(list("xyz"), N))
    for keys in (["c"], ["site"], ["site", "a"]):
        check = checks_of(table.sort_values(keys))["independent_rows"]
        assert check["passed"] and check["sorted_by"] == keys

    drifting = scipy.signal.lfilter([1], [1, -0.9], rng.normal(size=(N, 4)), axis=0)
    for x in (drifting, np.c_[drifting, np.linspace(0, 1, N)]):
        (levels, new), checks = views(plan_run(x, own={}))
        assert sorted(checks["independent_rows"]["columns"]) == ["x0", "x1", "x2", "x3"]
        assert new.is_innovations and len(levels.data.x) == N and 0.2 <= levels.share < new.share
    by_something_unseen = table.iloc[np.argsort(table.a + table.d + rng.normal(size=N))]
    (view,), _ = views(plan_run(by_something_unseen, own={}))
    assert view.inflation < 1.1
    trends = (1.2 + rng.normal(size=(N, 4))).cumsum(0)
    walks = np.c_[rng.normal(size=(N, 4)).cumsum(0), pd.bdate_range("2020", periods=N).day]
    assert all(views(plan_run(x, own={}))[0][0].inflation > 10 for x in (trends, walks))


def test_a_series_with_no_noise_is_exact_and_a_random_walk_is_not(rng):
    waves = np.sin(np.arange(N)[:, None] / [9, 14]) + 1e-3 * rng.normal(size=(N, 2))
    assert checks_of(waves, lags=2)["exact_relations"]["columns"] == ["x0", "x1"]
    assert checks_of(rng.normal(size=(20_000, 2)).cumsum(0), lags=2)["exact_relations"]["passed"]


def test_the_fit_check_sees_a_wrong_shape_and_seldom_a_right_one(rng):
    dag = np.eye(4, k=1, dtype=bool)

    def check(real):
        return check_fit("abcd", misfit_of(rng, real, rng.normal(size=(3 * N, 4)).cumsum(1), dag))

    assert np.mean([check(rng.normal(size=(N, 4)).cumsum(1))["passed"] for _ in range(40)]) >= 0.95
    noise = rng.normal(size=(N, 4))
    noise[:, 3] = np.sign(noise[:, 3])  # the same mean and variance
    assert check(noise.cumsum(1))["columns"][0] == "d"
