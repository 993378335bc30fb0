import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import climate, on_grid

import co2_opinf
from co2_opinf import Error

CALENDARS = ["standard", "proleptic_gregorian", "noleap", "all_leap", "360_day", "julian"]


def continued(time, steps, **attrs):
    field = climate(len(time), (2, 2), time=time)
    field["time"].attrs |= attrs
    return co2_opinf.fit(field, method="persistence").forecast(steps)["time"].values


@given(
    st.sampled_from(CALENDARS),
    st.sampled_from(["h", "6h", "D", "5D", "30D", "MS", "ME", "QS-DEC", "YS", "YE", "10YS"]),
    st.sampled_from(["0850-01-01", "1999-02-01", "2290-07-01"]),
    st.sets(st.integers(1, 28), max_size=1),
)
def test_forecast_dates_continue_the_calendar(calendar, step, start, dropped):
    dates = xr.date_range(start, periods=45, freq=step, calendar=calendar, use_cftime=True).values
    np.testing.assert_array_equal(continued(np.delete(dates[:30], list(dropped)), 15), dates[30:])


@pytest.mark.parametrize("step", ["MS", "YS"])
def test_stamps_in_the_middle_of_their_months_or_years(step):
    edges = pd.date_range("2001-01-01", periods=61, freq=step)
    middles = (edges[:-1] + (edges[1:] - edges[:-1]) / 2).values
    np.testing.assert_array_equal(continued(middles[:30], 30), middles[30:])


@pytest.mark.parametrize(("calendar", "day"), [("360", 16), ("standard", 16), ("noleap", 16)])
def test_months_since_means_calendar_months(calendar, day):
    dates = continued(
        np.arange(24, dtype="f4") + 0.5, 1, units="months since 1960-01-01", calendar=calendar
    )
    assert str(dates[0]).startswith(f"1962-01-{day}")


def test_hours_that_were_stored_as_float32_days():
    days = (7000 + np.arange(100) / 24).astype("f4")
    date = continued(days, 1, units="days since 2000-01-01")[0]
    assert date == np.datetime64("2000-01-01T00") + np.timedelta64(7000 * 24 + 100, "h")


@pytest.mark.parametrize("as_gaps", [False, True])
def test_summers_are_followed_by_summers(as_gaps):
    field = climate(237)
    summers = field.where(field["time.season"] == "JJA", drop=not as_gaps)
    forecast = co2_opinf.fit(summers).forecast(4)
    assert list(forecast["time"].dt.strftime("%Y-%m")) == [
        "2020-06",
        "2020-07",
        "2020-08",
        "2021-06",
    ]
    assert abs(forecast[:3] - summers.dropna("time")[-3:].values).mean() < 1


def test_no_pair_of_steps_spans_a_gap():
    # Within each stretch an anomaly persists fully; across the gaps it would flip.
    steps = (np.arange(40)[:, None] * 10 + np.arange(3)).ravel()
    signs = np.repeat([1, -1, -1, 1] * 10, 3)
    field = on_grid(signs[:, None, None] * np.ones((1, 2, 2)), steps)
    model = co2_opinf.fit(field, method="damped")
    assert model.settings["autocorrelation"] == pytest.approx(1, abs=1e-3)


def test_bare_numbers_take_their_cycle_from_period():
    t = 5 + 0.5 * np.arange(80)
    field = on_grid(np.sin(2 * np.pi * t / 3.5)[:, None, None] * np.ones((1, 2, 2)), t)
    forecast = co2_opinf.fit(field[:70], period=7).forecast(until=t[-1])
    xr.testing.assert_allclose(forecast, field[70:], atol=1e-6)


def test_dates_include_their_whole_month_or_day():
    field = co2_opinf.synthetic_xco2(100, (2, 2))
    assert len(co2_opinf.open_field(field, start="2015-02", end="2015-02")) == 28
    assert len(co2_opinf.open_field(field, start="2015-01-31", end="2015-02-01")) == 2
    forecast = co2_opinf.fit(field, method="trend").forecast(until="2015-04")
    assert forecast["time"].values[-1] == np.datetime64("2015-04-30T12:00")


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (np.array([0, 1, 2, 3, 4, 4.5, 5, 6, 7, 8, 9, 10]), r"no regular step: 4\.5 follows 4"),
        (np.append(np.arange(11), 1e8), "stray date: 100000000"),
        (np.r_[0:6, 10**8 : 10**8 + 6], "past the limit"),
        (np.append(np.arange(11), np.nan), "no time stamp"),
        (np.append(np.arange(11), 3), "3 appears twice"),
    ],
)
def test_unusable_time_axes(time, message):
    with pytest.raises(Error, match=message):
        continued(time, 1)


@pytest.mark.parametrize("days", [(1, 11, 21), (1, 15), "8D"])
def test_composites_that_start_afresh_each_month_or_year(days):
    dates = pd.date_range("2001-01-01", "2004-12-31")
    dates = dates[dates.day_of_year % 8 == 1 if days == "8D" else dates.day.isin(days)].values
    count = len(dates) * 3 // 4
    np.testing.assert_array_equal(
        continued(np.delete(dates[:count], 5), len(dates) - count), dates[count:]
    )


@pytest.mark.parametrize(
    ("first", "then"), [("MS", "ME"), ("ME", "MS"), ("YS", "YE"), ("YE", "YS")]
)
def test_the_start_and_the_end_of_a_month_or_year_are_the_same_step(first, then):
    one, other = (
        climate(60, time=pd.date_range("2000", periods=60, freq=f)) for f in (first, then)
    )
    model = co2_opinf.fit(one[:40], method="damped")
    xr.testing.assert_equal(
        model.forecast(2, initial=other[:50]), model.forecast(2, initial=one[:50])
    )


@pytest.mark.parametrize(
    ("early", "late"),
    [
        (("2000-01-01", "MS"), ("2000-01-01", "ME")),
        (("2000-01-01", "ME"), ("2000-01-01", "MS")),
        (("2000-01-01", "D"), ("2000-01-01 12:00", "D")),
    ],
)
def test_a_record_may_change_where_it_stamps_its_steps(early, late):
    before, after = (
        pd.date_range(start, periods=63, freq=step).values for start, step in (early, late)
    )
    mixed, plain = (
        co2_opinf.fit(climate(60, time=time), method="trend").forecast(3)
        for time in (np.concatenate([before[:30], after[30:60]]), after[:60])
    )
    xr.testing.assert_allclose(mixed, plain)


@pytest.mark.parametrize(
    ("form", "units", "step"),
    [("%Y%m", "", "MS"), ("%Y%m%d", "", "D"), ("%Y%m%d.5", "day as %Y%m%d.%f", "MS")],
)
def test_numbers_that_spell_dates(form, units, step):
    dates = pd.date_range("2000-01-01", periods=37, freq=step)
    date = continued(dates[:36].strftime(form).astype(float), 1, units=units)[0]
    assert date == dates[36] + pd.Timedelta(hours=12 * bool(units))


def test_two_summers_are_a_season():
    days = pd.date_range("2000-01-01", "2001-12-31")
    assert continued(days[days.month.isin([6, 7, 8])], 1)[0] == np.datetime64("2002-06-01")
