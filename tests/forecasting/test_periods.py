"""Means over time: which periods there are, and what each step counts for."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import means_by_days, series

import co2_opinf
from co2_opinf import Error
from co2_opinf.field.weighting import Weighting
from co2_opinf.methods.noise import Noise

INITIALS = "JFMAMJJASOND" * 2


def wave(dates):
    years = (dates - pd.Timestamp("2000", tz=dates.tz)) / pd.Timedelta(days=365.2425)
    return pd.Series(15 + 8 * np.sin(2 * np.pi * years) + years, dates, name="t")


MONTHS = wave(pd.date_range("1980", periods=360, freq="MS"))
MODEL = co2_opinf.fit(MONTHS, method="trend")


@given(st.integers(0, 11), st.integers(2, 12))
def test_any_run_of_months_is_the_mean_of_its_days(first, length):
    months = MODEL.forecast(36)
    ours = MODEL.forecast(36, mean_over=INITIALS[first : first + length])
    starts = list(range(first, 37 - length, 12))
    ours = ours.sel(time=slice("2010", None))
    np.testing.assert_array_equal(ours["time"], months["time"][starts])
    for mean, start in zip(ours, starts, strict=True):
        own = months[start : start + length]
        assert mean == pytest.approx(np.average(own, weights=own["time"].dt.days_in_month))


@pytest.mark.parametrize("calendar", ["noleap", "360_day", "all_leap"])
def test_months_weigh_as_in_their_own_calendar(calendar):
    model = co2_opinf.fit(series(MONTHS, calendar=calendar), method="trend")
    expected = means_by_days(model.forecast(24), "YS")
    xr.testing.assert_allclose(model.forecast(24, mean_over="year"), expected)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles", "Asia/Kolkata"])
def test_a_month_is_that_of_the_records_own_clocks(zone):
    hours = wave(pd.date_range("2001", "2002-02-28 23:00", freq="h", tz=zone))
    model = co2_opinf.fit(hours, method="trend")
    steps = model.forecast(until="2002-04").to_series().tz_localize("UTC").tz_convert(zone)
    expected = steps.resample("MS").mean().tz_localize(None)
    ours = model.forecast(until="2002-04", mean_over="month").to_series()
    assert ours.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(ours, expected, rtol=1e-10)


def test_a_week_is_shared_between_the_months_that_it_lies_in():
    days = wave(pd.date_range("1990", "2003-12-31"))
    model = co2_opinf.fit(days[:"2001-12-30"].resample("W").mean(), method="trend")
    ours = model.forecast(60, mean_over="month").to_series()
    assert len(ours) == 13
    # Giving each week to one month would miss by 0.4.
    np.testing.assert_allclose(ours, days.resample("MS").mean()[ours.index], atol=0.05)


def test_summers_alone_give_summers_and_nothing_else():
    model = co2_opinf.fit(MONTHS[MONTHS.index.month.isin([6, 7, 8, 9])], method="trend")
    seasons, monsoons = (model.forecast(8, mean_over=own) for own in ("season", "jjas"))
    assert seasons["time"].dt.month.values.tolist() == [6, 6]
    assert monsoons[0] == pytest.approx(np.average(model.forecast(4), weights=[30, 31, 31, 30]))
    for period in ("year", "ASO"):
        with pytest.raises(Error, match="steps fill"):
            model.forecast(8, mean_over=period)


@pytest.mark.parametrize(
    ("rule", "refused", "given"),
    [
        ("QS", ["season", "month", "JFMA"], ["year", "JFM"]),
        ("QS-DEC", ["year", "OND"], ["season", "DJFMAM"]),
        ("YS-OCT", ["year", "season"], ["ONDJFMAMJJAS"]),
    ],
)
def test_long_steps_are_never_cut(rule, refused, given):
    model = co2_opinf.fit(MONTHS.resample(rule).mean()[1:-1], method="trend")
    for period in refused:
        with pytest.raises(Error, match="would cut"):
            model.forecast(8, mean_over=period)
    for period in given:
        assert np.isfinite(model.forecast(8, mean_over=period)).all()


def test_a_year_of_unknown_months_is_not_called_a_calendar_year():
    values = MONTHS.resample("YS-OCT").mean()[1:-1]
    bare = xr.DataArray(values.values, {"time": values.index.values}, name="t")
    with pytest.raises(Error, match="which months"):
        co2_opinf.fit(bare, method="trend").forecast(3, mean_over="year")


@pytest.mark.parametrize("text", ["J", "DJFF", "", "JFMAMJJASONDJ", 3])
def test_initials_must_name_one_run_of_months(text):
    with pytest.raises(Error, match="initials"):
        MODEL.forecast(24, mean_over=text)


SUMS = st.lists(st.lists(st.tuples(st.integers(0, 7), st.floats(-2, 2)), max_size=5), min_size=1)


def dense(times):
    matrix = np.zeros((len(times), 8))
    np.add.at(matrix, (times.owners, times.items), times.weights)
    return matrix


def weighting(sums):
    return Weighting.of(([i for i, _ in own], [w for _, w in own]) for own in sums)


@given(SUMS, st.integers(0, 7))
def test_a_weighting_is_a_matrix(sums, cut):
    expected = np.array([[sum(w for i, w in own if i == j) for j in range(8)] for own in sums])
    times, values = weighting(sums), np.arange(16.0).reshape(8, 2) ** 2
    np.testing.assert_allclose(times.sums(values[times.items]), expected @ values, atol=1e-9)
    np.testing.assert_allclose(dense(times - times[::-1]), expected - expected[::-1], atol=1e-9)
    later = times.where(times.items >= cut, 7)
    np.testing.assert_allclose(dense(later), expected * (np.arange(8) >= cut), atol=1e-9)


@given(SUMS, st.integers(1, 4), st.integers(0, 99))
def test_the_spread_of_a_sum_is_that_of_the_dense_covariance(sums, lags, seed):
    rng, leads = np.random.default_rng(seed), np.array([1, 2, 3, 5, 8, 9, 20, 21])
    factors, sizes = rng.uniform(-1, 1, lags) / lags, rng.uniform(0.5, 2, 8)
    steps = np.eye(21) - sum(own * np.eye(21, k=-1 - lag) for lag, own in enumerate(factors))
    root = sizes[:, None] * np.linalg.inv(steps)[leads - 1]
    one, none = np.ones((1, 1)), np.empty((0, 1))
    noise = Noise(
        *(leads, factors[None], sizes[:, None], np.empty((0, 8, 1))),
        *((root**2).sum(axis=1, keepdims=True), one, none, np.ones((8, 1)), one, none),
        *(np.zeros((1, 8, 1)), one),
    )
    ours = noise.deviations_of(weighting(sums), Weighting.each(np.zeros(1, int)))[:, 0]
    np.testing.assert_allclose(
        ours, np.linalg.norm(dense(weighting(sums)) @ root, axis=1), atol=1e-6
    )
