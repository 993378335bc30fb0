"""GRIB messages are dated by when their values hold, and placed as ecCodes places them."""

import os
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import co2_opinf
from co2_opinf import Error, open_field

eccodes = pytest.importorskip("eccodes")

MONTHS = pd.date_range("2000", periods=24, freq="MS")
DAYS = pd.date_range("2020-01-20", periods=20)
HOURS = pd.date_range("2020-01-31", periods=72, freq="h")
WARMTH, RAIN = {"paramId": 167}, {"paramId": 228, "stepType": "accum"}
CORNERS = {
    "Ni": 4,
    "Nj": 3,
    "iDirectionIncrementInDegrees": 5.0,
    "jDirectionIncrementInDegrees": 10.0,
    "latitudeOfFirstGridPointInDegrees": 30.0,
    "latitudeOfLastGridPointInDegrees": 10.0,
    "longitudeOfFirstGridPointInDegrees": 20.0,
    "longitudeOfLastGridPointInDegrees": 35.0,
}


def write(path, messages, edition=1, sample="regular_ll_sfc", **grid):
    """Each message is a reference time, keys, and the value from which its cells count."""
    with path.open("wb") as file:
        for start, keys, value in messages:
            message = eccodes.codes_grib_new_from_samples(f"{sample}_grib{edition}")
            when = {"dataDate": int(f"{start:%Y%m%d}"), "dataTime": int(f"{start:%H%M}")}
            corners = CORNERS if sample == "regular_ll_sfc" else {}
            for key, each in (corners | grid | when | keys | {"bitsPerValue": 24}).items():
                eccodes.codes_set(message, key, each)
            count = 12 if corners else eccodes.codes_get(message, "numberOfDataPoints")
            eccodes.codes_set_values(message, value + np.arange(count) / 16)
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    return path


def over(first, last):
    return RAIN | {"startStep": first, "endStep": last}


def monthly_rain():
    """The forecast behind each month's mean starts on the evening before."""
    return [(month - pd.Timedelta("6h"), over(0, 12), month.month) for month in MONTHS]


def hourly_rain():
    """Two forecasts a day. Each value is the number of the hour at which it ends."""
    starts = (HOURS - pd.Timedelta("7h")).floor("12h") + pd.Timedelta("6h")
    steps = (HOURS - starts) // pd.Timedelta("1h")
    return [
        (s, over(int(n) - 1, int(n)), i) for i, (s, n) in enumerate(zip(starts, steps, strict=True))
    ]


@pytest.mark.parametrize("files", [1, 24])
def test_a_monthly_mean_is_in_its_own_month(tmp_path, files):
    for number in range(files):
        write(tmp_path / f"{number}.grib", monthly_rain()[number::files])
    rain = open_field(tmp_path)[:, 0, 0]
    np.testing.assert_array_equal(rain, rain["time"].dt.month)
    means = co2_opinf.fit(tmp_path, method="persistence").forecast(3, mean_over="month")
    assert means["time"].dt.month.values.tolist() == [1, 2, 3]


@pytest.mark.parametrize("edition", [1, 2])
def test_a_days_total_is_on_its_own_day_and_a_forecast_at_its_valid_time(tmp_path, edition):
    totals = [(day, over(0, 24), day.day) for day in DAYS]
    ahead = [(day - pd.Timedelta("2D"), WARMTH | {"step": 48}, day.day) for day in DAYS]
    for messages in (totals, ahead):
        field = open_field(write(tmp_path / "a.grib", messages, edition))
        np.testing.assert_array_equal(field["time"], DAYS)
        np.testing.assert_array_equal(field[:, 0, 0], DAYS.day)


@pytest.mark.parametrize("files", [1, 20])
def test_running_totals_are_at_their_ends_however_they_are_filed(tmp_path, files):
    totals = [(DAYS[0] - pd.Timedelta("1D"), over(0, 24 * n), n) for n in range(1, 21)]
    for number in range(files):
        write(tmp_path / f"{number}.grib", totals[number::files], 2)
    np.testing.assert_array_equal(open_field(tmp_path)["time"], DAYS)
    last = write(tmp_path / "last.grib", totals[-2:], 2)
    np.testing.assert_array_equal(open_field(last)["time"], DAYS[-2:])


@pytest.mark.parametrize("edition", [1, 2])
def test_steps_in_months_are_calendar_months(tmp_path, edition):
    def month(n):
        if edition == 1:
            return {"unitOfTimeRange": 3, "timeRangeIndicator": 3, "P1": n, "P2": n + 1}
        units = {"indicatorOfUnitOfTimeRange": 3, "indicatorOfUnitForTimeRange": 3}
        return (
            {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": 0}
            | units
            | {"forecastTime": n, "lengthOfTimeRange": 1}
        )

    path = write(tmp_path / "a.grib", [(MONTHS[0], month(n), n) for n in range(24)], edition)
    np.testing.assert_array_equal(open_field(path)["time"], MONTHS)


def test_a_total_over_another_time_is_no_start(tmp_path):
    daily = write(tmp_path / "a.grib", [(day, over(0, 24), day.day) for day in DAYS])
    model = co2_opinf.fit(daily, method="persistence")
    one, five = (write(tmp_path / f"{n}.grib", [(DAYS[5], over(0, 24 * n), 7)]) for n in (1, 5))
    assert model.forecast(1, initial=one)["time"] == DAYS[6]
    with pytest.raises(Error, match="longer than the model's step of 1 day"):
        model.forecast(1, initial=five)


def test_hourly_totals_lie_on_one_axis_within_their_hours(tmp_path):
    field = open_field(write(tmp_path / "a.grib", hourly_rain()))
    np.testing.assert_array_equal(field["time"], HOURS - pd.Timedelta("30min"))
    np.testing.assert_array_equal(field[:, 0, 0], np.arange(72))


@pytest.mark.parametrize("names", [["t2m", "tp"], ["tp", "t2m"]])
def test_an_hours_rain_goes_with_the_temperature_at_its_end(tmp_path, names):
    path = write(tmp_path / "a.grib", hourly_rain() + [(t, WARMTH, i) for i, t in enumerate(HOURS)])
    result = co2_opinf.run_experiment(path, variable=names, methods=["persistence"], leads=[1])
    hindcast = result.hindcast("persistence", 1)
    np.testing.assert_allclose(hindcast["tp"], hindcast["t2m"], atol=1e-3)


def test_a_step_that_is_there_twice(tmp_path):
    once = [(day, WARMTH, 280) for day in DAYS]
    assert len(open_field(write(tmp_path / "a.grib", once + once[:3]))) == 20
    with pytest.raises(Error, match="2020-01-21 appears twice"):
        open_field(write(tmp_path / "a.grib", [*once, (DAYS[0], WARMTH | {"step": 24}, 281)]))


def test_levels_and_members_are_dimensions_and_members_may_be_runs(tmp_path):
    def keys(level, number):
        return {"paramId": 130, "typeOfLevel": "isobaricInhPa", "level": level} | {
            "productDefinitionTemplateNumber": 1,
            "number": number,
        }

    messages = [
        (day, keys(level, number), level + number + day.day)
        for level in (500, 850)
        for day in DAYS
        for number in (1, 0)
    ]
    field = open_field(path := write(tmp_path / "a.grib", messages[:-1], 2))[..., 0, 0]
    expected = (field["time"].dt.day + field["number"] + field["isobaricInhPa"]).astype(float)
    expected.loc[DAYS[-1], 0, 850] = np.nan
    np.testing.assert_array_equal(field, expected)
    assert co2_opinf.fit(path, runs="number", method="trend").forecast(1).sizes["number"] == 2


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize(
    "grid",
    [
        {},
        {"jPointsAreConsecutive": 1},
        {"jScansPositively": 1}
        | {"latitudeOfFirstGridPointInDegrees": 10.0, "latitudeOfLastGridPointInDegrees": 30.0},
        {"iScansNegatively": 1}
        | {"longitudeOfFirstGridPointInDegrees": 35.0, "longitudeOfLastGridPointInDegrees": 20.0},
        {"longitudeOfFirstGridPointInDegrees": 175.0, "longitudeOfLastGridPointInDegrees": 190.0},
        {"longitudeOfFirstGridPointInDegrees": 355.0, "longitudeOfLastGridPointInDegrees": 10.0},
        {"sample": "rotated_ll_sfc"},
        {"sample": "polar_stereographic_sfc", "jScansPositively": 1},
        {"sample": "polar_stereographic_sfc", "jScansPositively": 1, "jPointsAreConsecutive": 1},
        {"sample": "reduced_gg_pl_32"},
    ],
)
def test_cells_are_where_eccodes_puts_them(tmp_path, grid, edition):
    # ecCodes cannot place the cells of its own reduced sample of edition 1.
    edition = 2 if "reduced" in grid.get("sample", "") else edition
    path = write(tmp_path / "a.grib", [(day, {}, 280) for day in DAYS[:2]], edition, **grid)
    with path.open("rb") as file:
        points = pd.DataFrame(eccodes.codes_grib_get_data(eccodes.codes_grib_new_from_file(file)))
    first = open_field(path)[0].compute()
    columns = xr.broadcast(first["latitude"], first["longitude"], first)
    ours = np.column_stack([each.values.ravel() for each in columns])
    np.testing.assert_allclose(
        ours[ours[:, 2].argsort()], points.sort_values("value")[["lat", "lon", "value"]], atol=1e-3
    )


def test_every_second_row_may_run_back(tmp_path):
    path = write(tmp_path / "a.grib", [(DAYS[0], {}, 0)], 2, alternativeRowScanning=1)
    assert (16 * open_field(path)[0]).values.tolist() == [
        [0, 1, 2, 3],
        [7, 6, 5, 4],
        [8, 9, 10, 11],
    ]


def test_cells_outside_the_bitmap_are_missing(tmp_path):
    keys = {"bitmapPresent": 1, "missingValue": 7}
    field = open_field(write(tmp_path / "a.grib", [(day, WARMTH | keys, 7) for day in DAYS]))
    assert field[:, 0, 0].isnull().all() and field.isnull().sum() == 20


def test_spherical_harmonics_are_named(tmp_path):
    with (tmp_path / "a.grib").open("wb") as file:
        eccodes.codes_write(eccodes.codes_grib_new_from_samples("sh_sfc_grib2"), file)
    with pytest.raises(Error, match=r"type sh.*Regrid"):
        open_field(tmp_path)


@pytest.mark.parametrize("name", ["a.grib", "download"])
def test_no_index_is_left_and_a_cut_file_is_refused(tmp_path, name):
    path = write(tmp_path / name, [(day, WARMTH, day.day) for day in DAYS], 2)
    field, cells = open_field(tmp_path), np.arange(12).reshape(3, 4) / 16
    np.testing.assert_array_equal(field, DAYS.day.to_numpy()[:, None, None] + cells)
    np.testing.assert_array_equal(field["time"], DAYS)
    assert [*tmp_path.iterdir()] == [path]
    os.truncate(path, path.stat().st_size - 100)
    with pytest.raises(Error, match="cut short"):
        open_field(tmp_path)


def test_two_kinds_of_level(tmp_path):
    levels = {"surface": 280, "tropopause": 220}
    write(
        tmp_path / "a.grib",
        [(day, {"typeOfLevel": kind}, value) for kind, value in levels.items() for day in DAYS],
        2,
    )
    with pytest.raises(Error, match=r": surface/t, tropopause/t\."):
        open_field(tmp_path)
    assert open_field(tmp_path, "tropopause/t").min() == 220


def test_without_its_library_it_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "a.grib").write_bytes(b"GRIB\0\0\0\2")
    monkeypatch.setitem(sys.modules, "cfgrib", None)
    with pytest.raises(Error, match=r"\[grib\]"):
        open_field(tmp_path)


def test_real_era5_is_what_cfgrib_reads(real_data):
    path = real_data / "fields/era5-2mt-2019-03-uk.grib"
    theirs = xr.load_dataarray(path, engine="cfgrib", indexpath="", decode_timedelta=False)
    xr.testing.assert_equal(open_field(path), theirs.drop_vars(["step", "valid_time"]))
