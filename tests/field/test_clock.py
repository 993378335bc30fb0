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


def test_eight_day_composites_that_restart_each_year():
    dates = np.concatenate(
        [pd.date_range(f"{y}-01-01", f"{y}-12-31", freq="8D") for y in (2001, 2002, 2003)]
    )
    assert abs(continued(dates, 1)[0] - np.datetime64("2004-01-01")) < np.timedelta64(4, "D")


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
        (np.append(np.arange(11), 1e8), "past the limit"),
        (np.append(np.arange(11), np.nan), "no time stamp"),
        (np.append(np.arange(11), 3), "3 appears twice"),
    ],
)
def test_unusable_time_axes(time, message):
    with pytest.raises(Error, match=message):
        continued(time, 1)
