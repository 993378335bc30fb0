import numpy as np
import pandas as pd
import pytest
import xarray as xr
from samples import climate, only_part

import co2_opinf
from co2_opinf import Error
from co2_opinf.field.spacing import infer_clock
from co2_opinf.reading import folding
from co2_opinf.reading.selection import Selection

MONTHS = pd.date_range("2000", periods=36, freq="MS")
FIELD = climate(36, time=MONTHS).rename("v")


def part_of(source, **options):
    dataset = source if isinstance(source, xr.Dataset) else source.to_dataset()
    return only_part(dataset, "v", selection=Selection(**options))


def dates_of(source, **options):
    part = part_of(source, **options)
    return pd.DatetimeIndex(part.calendar.dates(part.stamps))


def assert_is_field(source, steps=36):
    opened = co2_opinf.open_field(source)
    np.testing.assert_array_equal(opened, FIELD[:steps])
    np.testing.assert_array_equal(opened[opened.dims[0]], MONTHS[:steps])


def test_a_mean_stamped_at_its_end_belongs_to_its_own_month(tmp_path):
    ends = MONTHS.shift(1)
    dataset = FIELD.assign_coords(time=("time", ends, {"bounds": "edges"})).to_dataset()
    dataset["edges"] = ("time", "nv"), np.column_stack([MONTHS, ends])
    dataset.to_netcdf(tmp_path / "a.nc", encoding={"time": {"units": "days since 1990-01-01"}})
    assert "time bounds" in part_of(dataset).notes[0]
    for source in (dataset, tmp_path / "a.nc"):
        np.testing.assert_array_equal(co2_opinf.open_field(source, end="2000"), FIELD[:12])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles", "UTC", "+05:30"])
@pytest.mark.parametrize("as_text", [False, True])
def test_months_and_days_in_a_time_zone_are_local(zone, as_text):
    for dates in (MONTHS, pd.date_range("2000-03-10", periods=36)):
        aware = dates.tz_localize(zone)
        time = [date.isoformat() for date in aware] if as_text else aware
        np.testing.assert_array_equal(dates_of(FIELD.assign_coords(time=time)), dates)


def test_hours_run_evenly_through_the_end_of_summer_time():
    hours = pd.date_range("2021-10-30", periods=72, freq="h", tz="Europe/Berlin")
    field = climate(72).assign_coords(time=hours)
    day = co2_opinf.open_field(field, start="2021-10-31", end="2021-10-31")
    np.testing.assert_array_equal(day["time"], hours[24:49].tz_convert(None))


def test_one_day_in_a_time_zone_finds_its_step():
    days = pd.date_range("2000", periods=36, tz="Asia/Tokyo")
    whole, last = (
        part_of(FIELD.assign_coords(time=days)[rows].rename("v")) for rows in (slice(30), [35])
    )
    assert infer_clock(whole.stamps, whole.calendar)[0].locate(last.stamps, last.calendar) == [35]


@pytest.mark.parametrize("units", ["year A.D.", "decimal year", "years", "yr"])
@pytest.mark.parametrize(
    "years",
    [
        2000 + np.arange(36) / 12,
        np.round(2000 + (np.arange(36) + 0.5) / 12, 2),
        np.float32(MONTHS.year + (MONTHS.day_of_year - 1) / (365 + MONTHS.is_leap_year)),
    ],
)
def test_decimal_years_are_months(units, years):
    field = FIELD.assign_coords(time=("time", years, {"units": units}))
    assert list(dates_of(field).to_period("M")) == list(MONTHS.to_period("M"))
    assert len(co2_opinf.open_field(field, start=years[3], end=years[20])) == 18
    assert len(co2_opinf.open_field(field, end="2000-06")) == 6


def test_decimal_years_of_days():
    days = pd.date_range("1999-12-15 12:00", periods=36)
    years = days.year + (days.day_of_year - 0.5) / (365 + days.is_leap_year)
    field = FIELD.assign_coords(time=("time", np.round(years, 4), {"units": "decimal years"}))
    np.testing.assert_array_equal(dates_of(field), days)


def test_years_without_units_stay_numbers_and_show_their_cycle():
    years = 2000 + np.arange(120) / 12
    field = xr.DataArray(np.sin(2 * np.pi * years), {"time": years})
    forecast = co2_opinf.fit(field[:100], method="climatology").forecast(until=years[-1])
    xr.testing.assert_allclose(forecast, field[100:], atol=1e-6)
    yearly = FIELD.rename(time="year").assign_coords(year=np.arange(1960, 1996))
    forecast = co2_opinf.fit(yearly, method="trend", end=1990).forecast(until=1992)
    assert list(forecast["year"]) == [1991, 1992]


@pytest.mark.parametrize(
    ("name", "form", "kind"),
    [("Times", "%Y-%m-%d_%H:%M:%S", "S"), ("when", "%Y-%m", "U"), ("date", "%d %b %Y", "O")],
)
@pytest.mark.parametrize("dim", ["time", "record"])
@pytest.mark.parametrize("is_numbered", [False, True])
def test_dates_as_text_in_a_variable(tmp_path, name, form, kind, dim, is_numbered):
    dataset = FIELD.drop_vars("time").rename(time=dim).to_dataset()
    dataset[name] = dim, np.array(MONTHS.strftime(form).tolist(), kind)
    dataset = dataset.assign_coords({dim: np.arange(36)} if is_numbered else {})
    dataset.to_netcdf(tmp_path / "a.nc")
    assert_is_field(tmp_path / "a.nc")


def test_ranges_are_no_dates():
    field = FIELD.drop_vars("time").expand_dims(layer=["0-10", "10-40"])
    assert part_of(field).grid.time_dim == "time"


@pytest.mark.parametrize("months", [np.arange(1, 13), MONTHS[:12].strftime("%b").tolist(), None])
@pytest.mark.parametrize("most_loaded", [0, 10**6])
def test_year_and_month_as_dimensions(tmp_path, monkeypatch, months, most_loaded):
    monkeypatch.setattr(folding, "_MOST_VALUES_LOADED", most_loaded)
    values = FIELD.where(FIELD["time"] < MONTHS[31]).values.reshape(3, 12, *FIELD.shape[1:])
    coords = {"year": [2000, 2001, 2002]} | ({} if months is None else {"month": months})
    field = xr.DataArray(values, coords, ("year", "month", "lat", "lon"), "v")
    field.transpose("month", "lat", "year", "lon").to_netcdf(tmp_path / "a.nc")
    assert_is_field(tmp_path / "a.nc", 31)


def test_the_parts_of_dates_can_label_other_steps():
    coords = {"Year": [2000, 2001], "month": np.arange(1, 13)}
    part = part_of(xr.DataArray(np.ones((2, 12)), coords, name="v"))
    labels = part.grid.date_coords(part.stamps[11:13], part.calendar)
    assert {name: list(each.values) for name, each in labels.items()} == {
        "Year": [2000, 2001],
        "month": [12, 1],
    }


def test_one_year_or_month_that_was_picked_out():
    field = xr.DataArray(
        np.ones((3, 12, 2)),
        {"year": [2000, 2001, 2002], "month": range(1, 13)},
        ("year", "month", "x"),
        "v",
    )
    np.testing.assert_array_equal(dates_of(field.sel(year=2001)), MONTHS[12:24])
    np.testing.assert_array_equal(dates_of(field.sel(year=2001, month=2)), MONTHS[13:14])


def test_days_that_a_month_lacks_are_dropped():
    coords = {"year": [2000], "month": [1, 2, 3], "day": np.arange(1, 32)}
    field = xr.DataArray(np.ones((1, 3, 31)), coords, name="v")
    np.testing.assert_array_equal(dates_of(field), pd.date_range("2000-01-01", "2000-03-31"))


def test_year_and_month_as_variables():
    dataset = FIELD.drop_vars("time").to_dataset()
    assert_is_field(dataset.assign(year=("time", MONTHS.year), month=("time", MONTHS.month)))


@pytest.mark.parametrize("most_loaded", [0, 10**6])
def test_final_values_of_era5_come_before_preliminary_ones(tmp_path, monkeypatch, most_loaded):
    monkeypatch.setattr(folding, "_MOST_VALUES_LOADED", most_loaded)
    is_final = FIELD["time"] < MONTHS[33]
    preliminary = (FIELD + is_final).where(FIELD["time"] > MONTHS[30])
    both = xr.concat([preliminary, FIELD.where(is_final)], pd.Index([5, 1], name="expver"))
    both.rename("v").transpose("time", ...).to_netcdf(tmp_path / "a.nc")
    assert_is_field(tmp_path / "a.nc")
    assert "expver" in part_of(both.rename("v")).notes[0]


def test_the_user_names_the_time_axis():
    field = FIELD.rename(time="init").expand_dims(time=MONTHS[:2])
    assert part_of(field, time="init").grid.time_dim == "init"
    with pytest.raises(Error, match=r"no axis 'start'.*init"):
        part_of(field, time="start")


@pytest.mark.parametrize(
    "units", ["days since 0000-00-00", "hours since start", "months since 0-1-1"]
)
def test_a_period_overrides_an_epoch_that_cannot_be_read(units):
    field = FIELD.assign_coords(time=("time", np.arange(36), {"units": units}))
    with pytest.raises(Error, match="period="):
        part_of(field)
    part = part_of(field, period=12)
    assert part.calendar is None and list(part.stamps) == list(range(36))
