"""Which rows are data, how often each counts, and which of them an experiment set."""

import numpy as np
import pandas as pd
import pytest

from tttscl_jax import InputError
from tttscl_jax.tables import as_table, experiments_of

N = 40
FRAME = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (N, 2)).round(3), columns=["a", "b"])
CLEAN = FRAME.to_csv(index=False)


def test_a_table_that_was_pasted_twice_is_read_once(file, rng):
    twice = pd.concat([FRAME, FRAME])
    for doubled in (twice, twice.sample(frac=1, random_state=0), file(CLEAN + CLEAN)):
        table = as_table(doubled)
        assert table.pasted_rows == N and len(as_table(doubled, keep_rows=True).x) == 2 * N
        np.testing.assert_allclose(np.sort(table.x, 0), np.sort(as_table(FRAME).x, 0), atol=1e-6)
    answers = pd.DataFrame(rng.integers(1, 5, (200, 3)))
    assert as_table(pd.concat([answers] * 3)).pasted_rows == 400
    assert as_table(answers.loc[answers.index.repeat(10)]).pasted_rows == 0  # counts that were rounded to tens


@pytest.mark.parametrize("name", ["SD", "SE", "Max", "Total", "count"])
def test_a_row_with_a_summarys_name_and_other_values_is_data(name):
    assert len(as_table(FRAME.assign(who=[name, *"xyz" * (N // 3)])).x) == N


def test_a_summary_is_known_by_its_values_and_can_be_kept():
    table = pd.concat([FRAME.assign(who="x"), FRAME.std().round(2).to_frame().T.assign(who="SD")], ignore_index=True)
    read = as_table(table, drop="who")
    assert len(read.x) == N and "--keep_rows" in read.warnings[0]
    assert len(as_table(table, keep_rows=True).x) == N + 1


def test_weights_give_the_table_that_they_count(rng):
    people = pd.DataFrame({"smokes": rng.choice(["no", "yes"], 500), "age": rng.choice([20, 40, 60], 500)})
    counted = people.value_counts().sort_index().rename("n").reset_index()
    table = as_table(counted, weights="n")
    np.testing.assert_allclose(table.x, as_table(people.sort_values(list(people))).x)
    assert table.names == ["smokes", "age"] and not table.warnings

    census = as_table(counted.assign(n=counted.n * 10**6), weights="n")
    assert "scaled to 1,000,000" in census.warnings[0]
    np.testing.assert_allclose(census.x[:, 0].mean(), table.x[:, 0].mean(), atol=1e-4)
    for bad in (-1, 0.5, np.nan, "many"):
        with pytest.raises(InputError, match=r"'n' has .* at row 2\. A weight"):
            as_table(counted.assign(n=[9, 9, bad, 9, 9, 9]), weights="n")
    with pytest.raises(InputError, match="weights or lags"):
        as_table(counted, weights="n", is_series=True)


def set_rows(targets, table):
    return np.flatnonzero(experiments_of(targets, table).cells[:, 0]).tolist()


def test_a_series_of_targets_follows_its_rows_when_either_is_sorted():
    targets = pd.Series(np.where(FRAME.a > 6, "a", None))
    for frame in (FRAME.sort_values("b"), FRAME[FRAME.b > 4.5], FRAME):
        for given in (targets, targets.sort_values(), targets.to_frame("target")[::-1]):
            assert set_rows(given, as_table(frame)) == np.flatnonzero(frame.a > 6).tolist()
    with pytest.raises(InputError, match="index of interventions"):
        experiments_of(targets.set_axis(targets.index + 100), as_table(FRAME))


def test_an_empty_line_under_the_header_shifts_no_target(file):
    table, lines = as_table(FRAME), ["", "a", *[""] * (N - 3), "a"]
    for text in ("\n".join(lines), "\n".join(line or '""' for line in lines) + "\n\n"):
        assert set_rows(file(f"target\n\n{text}\n"), table) == [1, N - 1]
    with pytest.raises(InputError, match="empty lines both under its header and at its end"):
        experiments_of(file("target\n\n" + "\n".join([*lines[:-1], ""]) + "\n"), table)
