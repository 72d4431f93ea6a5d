import re

import numpy as np
import pandas as pd
import pytest

from tests.oracles import standardized
from tttscl_jax import InputError
from tttscl_jax.tables._tables import as_table

N = 60
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 2)), columns=["a", "b"])
DAYS = pd.date_range("2020-01-01", periods=N)

AWKWARD = {
    "constant": (7.5, "constant"),
    "empty": (np.nan, "only 0"),
    "counter": (np.arange(N) + 100, "identifier"),
    "code": ([f"P{k:03}" for k in range(N)], "identifier"),
    "remarks": ([f"seen on ward {k % 40}, stable" for k in range(N)], "free text"),
    "ISO dates": (DAYS.strftime("%Y-%m-%d"), "dates"),
    "German dates": (DAYS.strftime("%d.%m.%Y"), "dates"),
    "spelled dates": (DAYS.strftime("%b %d, %Y"), "dates"),
    "copy": (FRAME.a, "multiple of 'a'"),
    "other units": (32 - 1.8 * FRAME.b, "multiple of 'b'"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_columns_are_set_aside_by_name(name, file):
    values, reason = AWKWARD[name]
    frame = FRAME.assign(**{name: values})
    for source in (frame, file(frame.to_csv(index=False))):
        table = as_table(source)
        np.testing.assert_allclose(table.x, standardized(FRAME.to_numpy()), atol=1e-6)
        (warning,) = table.warnings
        assert repr(name) in warning and reason in warning


@pytest.mark.parametrize("mark", ["", "NA", "n/a", "NaN", "?", "*"])
def test_a_missing_cell_keeps_its_row(mark, file):
    table = as_table(file(FRAME.to_csv(index=False) + f"{mark},0.5\n"))
    assert table.x.shape == (N + 1, 2) and np.argwhere(np.isnan(table.x)).tolist() == [[N, 0]]


def test_categories_are_detected_and_can_be_overridden(rng):
    dose, count = np.resize([1, 2, 3], N), rng.poisson(9, N)
    frame = FRAME.assign(sex=np.resize(["M", "f", "F", "M"], N), ill=rng.random(N) < 0.5, dose=dose, count=count)
    table = as_table(frame)
    assert table.levels == (0, 0, 2, 2, 0, 0) and table.categories["dose"] == [1, 2, 3]
    assert table.x[:4, 2].tolist() == [1, 0, 0, 1] and "'sex'" in table.warnings[0]
    chosen = as_table(frame.assign(count=count % 7), drop=["B", "ill"], categorical=["count"], continuous="dose")
    assert dict(zip(chosen.names, chosen.levels, strict=True)) == {"a": 0, "sex": 2, "dose": 0, "count": 7}
    assert as_table(frame, columns=["b", "a"]).names == ["b", "a"]
    with pytest.raises(InputError, match="101 categories, and the limit is 100"):
        as_table(rng.normal(size=(101, 2)), categorical=["x0"])
    with pytest.raises(InputError, match="both counts and ordinal"):
        as_table(frame, counts="dose", ordinal="dose")
    with pytest.raises(InputError, match="nearest is 'dose'"):
        as_table(frame, drop=["doze"])


def test_a_stray_word_among_few_numbers_is_no_category(file):
    with pytest.raises(InputError, match=r"'flag' has the text 'maybe' at line 61 \(data row 60\)"):
        as_table(file(FRAME.assign(flag=[*np.resize([0, 1], N - 1), "maybe"]).to_csv(index=False)))


def test_a_row_of_totals_and_odd_spaces_change_nothing(rng):
    table = pd.DataFrame(rng.normal(5, 1, (30, 2)), columns=["a", "b"]).assign(soil=["red clay", "sand"] * 15)
    messy = table.replace({"soil": {"red clay": "red\u00a0clay"}}).where(table.a > 5, table)
    messy.loc[30], messy.loc[31] = [*table[["a", "b"]].sum().round(1), "Total"], [5, 5, "Mean"]
    read = as_table(messy)
    np.testing.assert_array_equal(read.x, as_table(table).x)
    assert "Row 30 is a summary" in read.warnings[0]
    assert "Row 30 holds the columns' totals" in as_table(messy[["a", "b"]]).warnings[0]
    assert not as_table(table[["a", "b"]] - table[["a", "b"]].mean()).warnings


def test_an_ordered_column_keeps_its_order(rng):
    codes, labels = rng.integers(3, size=60), ["low", "medium", "high"]
    dose = pd.Categorical.from_codes(np.where(np.arange(60) == 5, -1, codes), labels, ordered=True)
    table = as_table(pd.DataFrame({"dose": dose, "y": rng.normal(size=60)}))
    assert table.categories["dose"] == labels
    np.testing.assert_array_equal(table.x[:, 0], np.where(np.arange(60) == 5, np.nan, codes))


def test_each_kind_of_number_is_told_from_the_others(rng):
    z = rng.normal(size=800)
    region = rng.integers(30, size=800)
    frame = pd.DataFrame(
        {
            "height": z + rng.normal(size=30)[region],
            "agreement": (4 + 1.5 * z).round().clip(1, 7),
            "visits": rng.poisson(np.exp(1 + z / 2)),
            "rainfall": (z + rng.normal(size=800) - 1).clip(0),
            "region": region,
            "town": [f"town {k}" for k in rng.integers(100, size=800)],
        }
    )
    table = as_table(frame)
    assert table.kinds == ["continuous", "ordinal", "count", "censored", "categorical", "categorical"]
    assert table.levels[-2:] == (30, 100)
    assert as_table(frame, ordinal="region", continuous="visits").kinds[2::2] == ["continuous", "ordinal"]


def test_missing_codes_apply_to_every_column_or_to_one(file):
    frame = FRAME.round(3).astype(object)
    frame.iloc[:3] = [[0, 0], [-7, "refused"], [1, -7.0]]
    for missing in (["-7", "Refused", "a=0"], {"a": [0, -7], "b": ["refused", -7]}):
        table = as_table(file(frame.to_csv(index=False)), missing=missing)
        assert np.argwhere(np.isnan(table.x)).tolist() == [[0, 0], [1, 0], [1, 1], [2, 1]]


@pytest.mark.parametrize("word", [".", "ND"])
def test_a_column_that_is_mostly_a_word_for_a_gap_stays_numeric(word, rng):
    values = np.where(np.arange(200) % 7, word, rng.normal(size=200).round(3).astype(str))
    table = as_table(pd.DataFrame({"a": rng.normal(size=200), "b": values}))
    assert table.kinds == ["continuous"] * 2 and np.isnan(table.x[:, 1]).sum() == 171
    assert f"{word!r} was read as missing" in table.warnings[0]


def test_a_detection_limit_is_censored_there():
    values = (FRAME.b + 2.3).round(2)
    table = as_table(FRAME.assign(b=np.where(values < 2, "<2.0", values.astype(str))))
    assert table.kinds[1] == "censored"
    np.testing.assert_allclose(table.units[0, 1] + table.units[1, 1] * table.x[:, 1], values.clip(2), atol=1e-5)


def test_labels_that_differ_only_in_how_they_were_typed_are_one():
    table = as_table(FRAME.assign(site=np.resize(["Café", "north", "Cafe\u0301", "North.", "Café", "north"], N)))
    assert table.categories["site"] == ["Café", "north"] and "read as one, as at row 2" in table.warnings[0]


@pytest.mark.parametrize(
    "labels",
    [
        ["AA", "Aa", "aa"],
        ["AABb", "AaBb", "aabb"],
        ["APAC", "EU", "NA"],
        ["K", "Mg", "Na"],
        ["*", "**", "***"],
        ["1:10", "1:160", "1:20", "1:40"],
    ],
)
def test_labels_that_look_like_slips_gaps_or_times_are_labels(labels, file):
    table = as_table(file(FRAME.assign(c=np.resize(labels, N)).to_csv(index=False)))
    assert table.categories["c"] == labels and not np.isnan(table.x).any()


@pytest.mark.parametrize("labels", [["F", "M"], ["NO", "YES"], ["Asia", "Europe"]])
def test_na_among_other_words_is_a_gap_unless_it_is_named(labels, file):
    path = file(FRAME.assign(c=np.resize([*labels, "NA"], N)).to_csv(index=False))
    table = as_table(path)
    assert table.categories["c"] == labels and "--not_missing" in table.warnings[0]
    assert set(as_table(path, not_missing="c=NA").categories["c"]) == {*labels, "NA"}


def values_of(table, j=-1):
    return table.units[0, j] + table.units[1, j] * table.x[:, j].astype(float)


def test_per_cents_beside_plain_numbers_are_on_their_scale(rng):
    percents = rng.integers(5, 95, N)
    for scale in (1, 100):
        cells = [f"{p}%" if k % 3 else f"{p / scale}" for k, p in enumerate(percents)]
        np.testing.assert_allclose(values_of(as_table(FRAME.assign(c=cells))), percents / scale, rtol=1e-5)
    with pytest.raises(InputError, match="mixes per cents"):
        as_table(FRAME.assign(c=[f"{p}%" if k % 3 else f"{p / 10}" for k, p in enumerate(percents)]))


def test_spaces_group_thousands_and_brackets_are_a_minus(file, rng):
    amounts = rng.normal(0, 2000, N).round(1)
    spaced = [f"{amount:,}".replace(",", " ").replace(".", ",") for amount in amounts]
    bracketed = [f"(${-amount:,})" if amount < 0 else f"${amount:,}" for amount in amounts]
    for text in (FRAME.assign(c=spaced).to_csv(sep=";", decimal=","), FRAME.assign(c=bracketed).to_csv()):
        np.testing.assert_allclose(values_of(as_table(file(text))), amounts, atol=0.01)


def test_a_dose_in_random_order_is_no_identifier(rng):
    assert as_table(FRAME.assign(dose=rng.permutation(N), row=rng.permutation(N))).names == ["a", "b", "dose"]


@pytest.mark.parametrize("name", [name for name in AWKWARD if name not in ("constant", "empty")])
def test_the_flag_that_a_warning_names_keeps_the_column(name):
    frame = FRAME.assign(**{name: AWKWARD[name][0]})
    flag = re.search(r"To keep it, name it in --(\w+)", as_table(frame).warnings[0])[1]
    assert name in as_table(frame, **{flag: name}).names


@pytest.mark.parametrize(
    ("values", "gaps"),
    [
        ([9, 19, 99], 0),
        ([199, 299, 999], 0),
        ([*[1, 2, 4] * 6, 50], 0),
        ([1, 2, 3, 4, 99], N // 5),
        ([*range(71, 100), 999], N // 30),
        ([0.5, 1.7, 2.2, -999, -9999], 2 * N // 5),
        ([-999, 1e7, *np.linspace(0, 1, N - 2)], 1),
    ],
)
def test_only_a_code_that_cannot_be_real_is_a_gap(values, gaps):
    frame = FRAME.assign(c=np.resize(values, N))
    assert np.isnan(as_table(frame).x).sum() == gaps and not np.isnan(as_table(frame, keep_outliers=True).x).any()


def test_a_score_stays_a_number_beside_a_label_that_is_rare_at_one_end(rng):
    """Where the label is common, its share jumps from one score to the next by chance alone."""
    for _ in range(20):
        score = rng.normal(100, 15, 700).round()
        table = pd.DataFrame({"score": score, "label": rng.random(700) < 1 / (1 + np.exp((score - 75) / 6))})
        assert as_table(table).kinds[0] != "categorical"
