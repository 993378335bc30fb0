import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import only_part

from co2_opinf import Error
from co2_opinf.field.calendar import Calendar
from co2_opinf.field.spacing import infer_clock


def part_of(time, edges=None, **attrs):
    dataset = xr.Dataset({"v": ("time", np.zeros(len(time)))}, {"time": ("time", time, attrs)})
    if edges is not None:
        pairs = edges if np.ndim(edges) == 2 else np.column_stack([edges[:-1], edges[1:]])
        dataset["time_bnds"] = ("time", "nv"), pairs
    return only_part(dataset, "v")


def clock_of(*arguments, **attrs):
    part = part_of(*arguments, **attrs)
    return infer_clock(part.stamps, part.calendar)[0]


def stamped(edges, place):
    return edges[:-1] + (edges[1:] - edges[:-1]) * place


def assert_edges(clock, edges):
    bounds = clock.times(clock.bounds(np.arange(len(edges) - 1)))
    np.testing.assert_array_equal(bounds, np.column_stack([edges[:-1], edges[1:]]))


@given(
    st.sampled_from(["standard", "noleap", "360_day"]),
    st.sampled_from(["3h", "D", "5D", "MS", "QS-DEC", "YS", "YS-OCT", "10YS"]),
    st.sampled_from(["1999-02-01", "0850-01-01 09:00"]),
    st.sampled_from([0, 0.5, 1]),
    st.sampled_from([0, 0.5, 1]),
)
def test_time_bounds_continue_wherever_the_stamps_lie(calendar, step, start, place, other_place):
    edges = xr.date_range(start, periods=41, freq=step, calendar=calendar, use_cftime=True).values
    clock = clock_of(stamped(edges, place)[:30], edges[:31])
    assert_edges(clock, edges)
    newer = part_of(stamped(edges, other_place)[33:], edges[33:])
    np.testing.assert_array_equal(clock.locate(newer.stamps, newer.calendar), np.arange(33, 40))


@pytest.mark.parametrize("step", ["h", "6h", "D", "MS", "QS-DEC", "QS", "YS"])
@pytest.mark.parametrize("place", ["start", "middle", "end"])
def test_without_bounds_a_step_is_the_interval_that_holds_its_stamp(step, place):
    edges = pd.date_range("1999-01-01", periods=41, freq=step).values
    last = edges[1:] - np.timedelta64(1, "m" if step in ("h", "6h", "D") else "D")
    time = {"start": edges[:-1], "middle": stamped(edges, 0.5), "end": last}[place]
    assert_edges(clock_of(time[:30]), edges)


@pytest.mark.parametrize("place", [0, 0.5])
def test_dekads_tile_their_months(place):
    days = pd.date_range("2001-01-01", "2004-12-31")
    edges = days[days.day.isin([1, 11, 21])].values
    assert_edges(clock_of(stamped(edges, place)[:72], edges[:73]), edges)


def test_months_of_mean_length_are_calendar_months():
    clock = clock_of(400 + 730.5 * np.arange(30), units="hours since 1982-01-01")
    assert_edges(clock, pd.date_range("1982", periods=50, freq="MS").values)


def test_winters_keep_their_three_months():
    starts = pd.date_range("1990-12-01", periods=20, freq="YS-DEC")
    edges = np.column_stack([starts, starts + pd.DateOffset(months=3)])
    clock = clock_of((starts + pd.Timedelta(days=45))[:10], edges[:10])
    np.testing.assert_array_equal(clock.times(clock.bounds(np.arange(20))), edges)


@pytest.mark.parametrize("short", ["1s", "1D"])
def test_bounds_that_name_their_last_moment(short):
    edges = pd.date_range("2000", periods=31, freq="MS")
    pairs = np.column_stack([edges[:-1], edges[1:] - pd.Timedelta(short)])
    assert_edges(clock_of(pairs[:, 1], pairs), edges.values)


@pytest.mark.parametrize("bounds", [np.zeros(31), np.full(31, np.nan), 500.0 + np.arange(31)])
def test_empty_or_stale_bounds_are_passed_over(bounds):
    clock = clock_of(np.arange(30), bounds, units="days since 2000-01-01")
    assert_edges(clock, pd.date_range("2000", periods=31).values)


def test_a_year_whose_bounds_are_the_stamps_of_its_months_is_the_whole_year():
    years = pd.date_range("2000", periods=21, freq="YS")
    first, middle, last = (years[:-1] + pd.Timedelta(days=days) for days in (15, 182, 349))
    assert_edges(clock_of(middle, np.column_stack([first, last])), years.values)


def test_a_run_that_begins_with_an_empty_interval():
    clock = clock_of(np.arange(30), np.r_[0, 0:30], units="days since 2000-01-02")
    assert_edges(clock, pd.date_range("2000", periods=40).values)


def test_bare_numbers():
    np.testing.assert_allclose(clock_of(6 * np.arange(9)).bounds([9]), [[54, 60]])
    clock = clock_of(2000 + (np.arange(24) + 0.5) / 12)
    np.testing.assert_allclose(clock.bounds([24]), [[2002, 2002 + 1 / 12]])


@pytest.mark.parametrize("step", ["6h", "D", "MS"])
def test_stamps_at_the_end_match_themselves_once_their_bounds_are_lost(step):
    edges = pd.date_range("2000", periods=31, freq=step).values
    bounded, bare = part_of(edges[1:], edges), part_of(edges[1:], bounds="time_bnds")
    for fitted, newer in [(bounded, bare), (bare, bounded)]:
        clock, steps = infer_clock(fitted.stamps, fitted.calendar)
        np.testing.assert_array_equal(clock.locate(newer.stamps, newer.calendar), steps)


def test_a_calendar_survives_json():
    edges = pd.date_range("2000", periods=31, freq="MS").values
    clock = clock_of(edges[1:], edges)
    stored = Calendar(**json.loads(json.dumps(asdict(clock.calendar))))
    assert_edges(replace(clock, calendar=stored), edges)


def kept_to(dates):
    part = part_of(dates)
    clock, steps = infer_clock(part.stamps, part.calendar)
    return clock.in_season_of(steps), steps[-1]


@pytest.mark.parametrize(
    ("step", "is_kept"),
    [
        ("h", lambda t: t.hour.isin(range(6, 19))),
        ("30min", lambda t: (t.hour * 60 + t.minute).isin(range(360, 1081))),
        ("6h", lambda t: t.hour != 18),
        ("D", lambda t: t.day_of_week < 5),
        ("h", lambda t: (t.day_of_week < 5) & t.hour.isin(range(9, 17))),
        ("h", lambda t: t.day_of_week != 6),
    ],
)
def test_hours_and_weekdays_that_a_record_never_had_are_not_forecast(step, is_kept):
    dates = pd.date_range("2001-01-01", "2001-04-01", freq=step, inclusive="left")
    dates = dates[is_kept(dates)]
    past = dates[dates.month < 3]
    clock, last = kept_to(past.delete([3, 17]))
    for steps in (
        clock.following(last, len(dates) - len(past)),
        clock.until("2001-03", last, 9999),
    ):
        np.testing.assert_array_equal(clock.times(clock.stamps(steps)), dates[len(past) :])


@pytest.mark.parametrize("step", ["h", "D"])
@pytest.mark.parametrize("seed", range(10))
def test_outages_are_no_habit(step, seed):
    dates = pd.date_range("2001-01-01", periods=72 if step == "h" else 28, freq=step)
    is_kept = np.random.default_rng(seed).random(len(dates)) < 0.65
    for kept in (dates[is_kept], dates.delete(slice(seed + 2, seed + 12))):
        clock, last = kept_to(kept)
        np.testing.assert_array_equal(clock.following(last, 50), last + 1 + np.arange(50))


@pytest.mark.parametrize("step", ["h", "D", "MS"])
@pytest.mark.parametrize(("stray", "way_out"), [("1900-01-01", "start="), ("2035-01-01", "end=")])
def test_a_stray_date_is_named(step, stray, way_out):
    dates = pd.date_range("2010", periods=200, freq=step).union([pd.Timestamp(stray)])
    with pytest.raises(Error, match=f"stray date: {stray}.*{way_out}"):
        clock_of(dates)


def test_a_long_outage_is_no_stray_date():
    dates = pd.date_range("1950", periods=800, freq="MS")
    assert clock_of(dates.delete(slice(24, 700))).step_label == "1 month"


@pytest.mark.parametrize("step", ["W", "W-WED", "QE-NOV", "QS-FEB", "YE-SEP", "YS-JUL"])
def test_the_frequency_of_an_index_gives_the_intervals_that_pandas_averaged(step):
    days = pd.date_range("1990", "2009").to_series()
    groups = days.resample(step)
    first, last = groups.min()[1:-1], groups.max()[1:-1]
    clock = clock_of(first.index)
    assert clock.has_known_bounds
    assert_edges(clock, np.append(first, last.to_numpy()[-1] + np.timedelta64(1, "D")))


@pytest.mark.parametrize(
    ("start", "step", "is_plain"),
    [
        ("2000-01-01 12:00", "D", True),
        ("2000-01-31", "ME", True),
        ("2000-12-31", "YE", True),
        ("2000-10-01", "YS-OCT", False),
        ("2000-07-01", "YS-JUL", False),
        ("2000-01-01", "QS", False),
        ("2000-01-01", "7D", False),
        ("2000-01-01", "6h", False),
    ],
)
def test_stamps_plainly_mark_only_days_months_and_calendar_years(start, step, is_plain):
    assert clock_of(pd.date_range(start, periods=20, freq=step).values).has_known_bounds == is_plain
