"""A user's own DAG, from a file to its verdict and its effects."""

import json

import pandas as pd
import pytest

import tttscl_jax
from tttscl_jax import InputError, Result
from tttscl_jax.cli._main import main

pytestmark = pytest.mark.usefixtures("one_device")


def study(rng):
    """A letter moves the uptake, which a hidden motive also ties to the score."""
    letter, age, motive, *noise = rng.normal(size=(6, 1500))
    uptake = letter + age + motive + noise[0]
    score = 0.5 * uptake + age + 2 * motive + noise[1]
    return pd.DataFrame({"letter": letter, "age": age, "uptake": uptake, "score": score, "shoe": noise[2]})


def test_a_right_dag_passes_and_its_instrument_gives_the_effect(rng):
    text = "dag { letter -> uptake -> score; age -> {uptake score}; motive [latent]; motive -> {uptake score} }"
    result = tttscl_jax.discover(study(rng), dag=text)
    verdict = result.run["checks"]["dag"]
    assert verdict["passed"] and verdict["missing"] == verdict["unneeded"] == [] and len(result.dag.edges) == 4
    effect = result.effect("uptake", "score", (0, 1))
    low, high = effect.interval(0.99)
    assert 0.2 < low < 0.5 < high < 0.8 and "uses 'letter' as an instrument" in str(effect)
    assert "zero by your DAG" in str(result.effect("shoe", "score"))


def test_a_wrong_dag_is_kept_as_it_is_and_told_its_faults(rng, tmp_path, capsys):
    study(rng).drop(columns="letter").to_csv(tmp_path / "study.csv", index=False)
    (tmp_path / "mine.dot").write_text("digraph { age -> uptake -> score; shoe -> uptake; }")
    files = [f"--data={tmp_path}/study.csv", f"--dag={tmp_path}/mine.dot", f"--out={tmp_path}/out"]
    assert main(["discover", *files, "--noprogress"]) == 0
    assert "Missing: age -- score\n  Unneeded: shoe -> uptake" in capsys.readouterr().out

    result = Result.load(tmp_path / "out")
    assert set(result.dag.edges) == {("age", "uptake"), ("uptake", "score"), ("shoe", "uptake")}
    assert not result.run["checks"]["dag"]["passed"] and result.hidden_probabilities is None
    question = [f"--result={tmp_path}/out", "--cause=uptake", "--effect=score", "--where=age>0", "--json"]
    assert main(["effect", *question]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert 700 < answer["rows"] < 800 and "age" in answer["adjusted_for"] and "dag" in answer["warnings"][-1]


def test_a_dag_may_have_more_parents_than_a_search(rng):
    table = pd.DataFrame(rng.normal(size=(400, 21)))
    table[20] += table.iloc[:, :20].sum(axis=1)
    result = tttscl_jax.discover(table, dag=[(j, 20) for j in range(20)], mechanism="linear", noise="gaussian")
    assert result.dag.in_degree(20) == 20 and result.effect(0, 20, (0, 1)).mean == pytest.approx(1, abs=0.2)
    with pytest.raises(InputError, match="at most 16"):
        tttscl_jax.discover(table, max_parents=20)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lags": 1}, "cannot be used with lags"),
        ({"hidden_causes": True}, "cannot be used with hidden_causes"),
        ({"tiers": [["score"], ["age"]]}, "required by your dag, but forbidden by tiers"),
        ({"required": [("shoe", "age")]}, "forbidden by your dag"),
    ],
)
def test_what_contradicts_a_dag_is_refused(keywords, message, rng):
    with pytest.raises(InputError, match=message):
        tttscl_jax.discover(study(rng), dag=[("age", "score")], **keywords)
