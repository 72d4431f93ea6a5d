"""Times as people write them."""

import numpy as np
import pandas as pd
import pytest

from tttscl_jax import InputError
from tttscl_jax.tables import as_table

N = 60
DAYS = pd.date_range("2024-02-20", periods=N)


def read(times, **choices):
    values = np.random.default_rng(0).normal(size=(len(times), 2))
    frame = pd.DataFrame(values, columns=["a", "b"]).assign(when=list(times))
    return as_table(frame, is_series=True, **{"time": "when"} | choices)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d/%m/%y",
        "%d %b %Y",
        "%B %d, %Y",
        "%Y%m%d",
        "%FT%TZ",
    ],
)
def test_every_spelling_gives_the_same_steps_in_any_order(spelling, rng):
    order = rng.permutation(N)
    table = read(DAYS[order].strftime(spelling))
    assert table.timeline.steps.tolist() == order.tolist() and table.names == ["a", "b"] and not table.warnings


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-01-01", periods=N, freq="MS"),
        pd.date_range("2020-01-01", periods=N, freq="QE"),
        pd.date_range("2020-01-01", periods=N, freq="B"),
        pd.date_range("2024-03-30", periods=N, freq="h", tz="Europe/Paris"),
        pd.date_range("2024-03-01", periods=N, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=N, freq="M"),
        pd.timedelta_range("0s", periods=N, freq="5min"),
        np.arange(N) / 10,
        np.arange(1960, 1960 + N),
    ],
)
def test_months_working_days_and_changes_of_the_clocks_are_even_steps(times):
    table = read(times)
    assert table.timeline.steps.tolist() == list(range(N)) and not table.warnings


def test_a_column_of_dates_is_the_time_without_being_named():
    assert read(DAYS[::-1].astype(str), time=None).timeline.steps.tolist() == list(range(N))[::-1]


def test_gaps_and_uneven_steps_are_shown():
    gappy = read(DAYS.delete([5, 6, 30]))
    assert gappy.timeline.steps.tolist() == np.delete(np.arange(N), [5, 6, 30]).tolist()
    assert "2 gap(s)" in gappy.warnings[0] and "3 step(s) absent" in gappy.warnings[0]
    shifted = read(np.arange(N) + 0.5 * (np.arange(N) >= 20))
    assert "1 uneven step" in shifted.warnings[0] and np.diff(shifted.timeline.steps)[19] > 100
    scattered = read(np.random.default_rng(0).exponential(size=N).cumsum())
    assert "uneven" in scattered.warnings[0] and (np.diff(scattered.timeline.steps) == 1).all()


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([f"0{1 + k % 9}/0{1 + k // 9}/2024" for k in range(20)], "ambiguous date '02/01/2024' at line 3"),
        (
            ["13/01/2024", "01/14/2024"] + ["01/01/2024"] * 18,
            "day first in '13/01/2024' at line 2 .* but second .* line 3",
        ),
        ([*range(19), 4], "repeats the time '4' at line 21 .* after line 6.*--subject"),
        ([*DAYS[:19].astype(str), "soon"], "'soon' at line 21"),
        ([*range(19), ""], "no time at line 21"),
    ],
)
def test_a_doubtful_time_is_refused_with_its_line(times, message, file):
    path = file("when,a,b\n" + "".join(f"{time},{k**0.5},{k**1.5}\n" for k, time in enumerate(times)))
    with pytest.raises(InputError, match=message):
        as_table(path, time="when", is_series=True)


def test_each_subject_has_its_own_steps(rng):
    frame = pd.DataFrame(rng.normal(size=(N, 2))).assign(who=["ann", "bo", "cy"] * (N // 3))
    timeline = as_table(frame, subject="who", is_series=True).timeline
    assert timeline.series.tolist() == [0, 1, 2] * (N // 3) and timeline.steps.tolist() == (np.arange(N) // 3).tolist()
    retyped = as_table(frame.assign(who=["Ann.", *frame.who[1:]]), subject="who", is_series=True)
    np.testing.assert_array_equal(retyped.timeline, timeline)
    assert "read as one subject, as at row 0" in retyped.warnings[0] and "Ann" not in retyped.warnings[0]
    with pytest.raises(InputError, match="give lags"):
        as_table(frame, subject="who")


def local_hours(start):
    return pd.date_range(start, periods=N, freq="h", tz="Europe/Paris").strftime("%Y-%m-%d %H:%M")


MONTHS = pd.date_range("1958-01-01", periods=400, freq="MS")
SHORT_FORMS = {
    "months": pd.date_range("2001-01-01", periods=288, freq="MS").strftime("%b-%y"),
    "months across 2000": pd.date_range("1995-01-01", periods=120, freq="MS").strftime("%y-%b"),
    "years of two digits": (MONTHS + pd.Timedelta(days=14)).strftime("%d-%b-%y"),
    "short years first": pd.date_range("2024-01-01", periods=N).strftime("%y/%m/%d"),
    "days across New Year": pd.date_range("2022-11-01", periods=150).strftime("%d-%b"),
    "hours with no year": pd.date_range("2022-12-30", periods=N, freq="h").strftime("%b %d %H:%M"),
    "a clock past midnight": pd.date_range("2024-01-01 22:00", periods=N, freq="5min").strftime("%H:%M"),
    "a twelve-hour clock": pd.date_range("2024-01-01 09:00", periods=N, freq="h").strftime("%I:%M %p"),
    "quarters": pd.period_range("2000Q1", periods=N, freq="Q").strftime("%Y Q%q"),
    "weeks": pd.date_range("2020-11-02", periods=N, freq="7D").strftime("%G-W%V"),
    "clocks go back": local_hours("2024-10-26"),
    "clocks go forward": local_hours("2024-03-30"),
}


@pytest.mark.parametrize("form", SHORT_FORMS)
@pytest.mark.parametrize("order", [1, -1])
def test_short_spellings_keep_their_order_oldest_or_newest_first(form, order):
    table = read(SHORT_FORMS[form][::order], time=None)
    assert table.timeline.steps.tolist() == list(range(len(table.x)))[::order] and not table.warnings


@pytest.mark.parametrize("form", ["days across New Year", "a clock past midnight"])
def test_shuffled_times_that_do_not_say_their_day_or_year_are_refused(form, rng):
    with pytest.raises(InputError, match="order in doubt"):
        read(rng.permutation(SHORT_FORMS[form]))


def test_an_unnamed_time_is_used_where_it_is_plain_and_otherwise_refused(rng):
    frame, years = pd.DataFrame(rng.normal(size=(N, 2)), columns=["a", "b"]), np.arange(2023, 2023 - N, -1)
    newest_first = list(range(N))[::-1]
    for table in (frame.assign(Year=years), frame.set_axis(pd.Index(years, name="year"))):
        assert as_table(table, is_series=True).timeline.steps.tolist() == newest_first
    assert as_table(frame.assign(on=DAYS[::-1]), columns=["a", "b"], is_series=True).timeline.steps[0] == N - 1
    for doubtful in (
        frame.assign(Jahr=years),
        frame.assign(year=years // 12, month=years % 12),
        frame.assign(ordered=DAYS[::-1], shipped=DAYS[::-1].shift(2)),
    ):
        with pytest.raises(InputError, match=r"order in time is in doubt.*runs backwards.*--time"):
            as_table(doubtful, is_series=True)
    assert as_table(frame.assign(stock=years), continuous="stock", is_series=True).timeline.steps[0] == 0
