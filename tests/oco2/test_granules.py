import shutil
import sys

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import area_weights

import co2_opinf
from co2_opinf.oco2 import granules, scanning

SHAPE = (7, 12)
REAL_DAY = "oco2/oco2_GEOS_L3CO2_day_20150101_B10206Ar.nc4"


@pytest.fixture
def paths(tmp_path):
    return co2_opinf.write_granules(tmp_path / "oco2", 12, SHAPE)


def assert_is_the_record(field, days=slice(None)):
    expected = co2_opinf.synthetic_xco2(12, SHAPE)[days]
    xr.testing.assert_allclose(field.compute(), expected, rtol=1e-7)
    assert field.attrs["units"] == "ppm"


@given(st.integers(0, 99), st.integers(2, 9), st.integers(2, 9))
def test_plain_bytes_equal_what_netcdf_reads(tmp_path_factory, seed, rows, columns):
    paths = co2_opinf.write_granules(tmp_path_factory.mktemp("any"), 3, (rows, columns), seed)
    expected = xr.concat([xr.load_dataset(path)["XCO2"] for path in paths], "time") * 1e6
    xr.testing.assert_equal(co2_opinf.open_field(paths[::-1]).compute(), expected)


def test_the_real_granule_reads_back_in_ppm(real_data):
    day = co2_opinf.open_field(real_data / REAL_DAY).compute()
    figures = [day.min(), day.max(), day.mean(), day.weighted(area_weights(day)).mean()]
    np.testing.assert_allclose(figures, [393.938488, 403.387137, 397.698837, 397.827731], atol=1e-6)
    assert day["time"].values == [np.datetime64("2015-01-01T12:00")]


def test_the_synthetic_record_is_in_the_range_of_the_real_one(real_data):
    real = pd.read_csv(real_data / "oco2/daily_global_stats.csv", index_col=0)[:"2021-10-30"] * 1e6
    field = co2_opinf.synthetic_xco2()
    assert real["xco2_min"].min() < field.min() and field.max() < real["xco2_max"].max()
    assert float(field.mean()) == pytest.approx(real["xco2_mean"].mean(), abs=1)


def test_the_synthetic_cycle_is_stronger_in_the_north():
    swing = co2_opinf.synthetic_xco2(365, SHAPE).mean("lon").std("time")
    assert swing.sel(lat=60) > 2 * swing.sel(lat=-60)


def test_opening_is_lazy_and_fill_values_are_missing(paths):
    with netCDF4.Dataset(paths[3], "a") as file:
        file["XCO2"][0, 0, 0] = 5e-4
        file["XCO2"][0, 0, 1] = np.ma.masked
    field = co2_opinf.open_field(paths[0].parent)
    np.testing.assert_array_equal(field[3, 0, :2], [500, np.nan])
    paths[3].unlink()
    with pytest.raises(co2_opinf.Error, match=f"{paths[3].name} has changed or gone"):
        field.compute()


def test_subsetters_names_and_formats_among_other_files(paths):
    folder = paths[0].parent
    (folder / "2015").mkdir()
    rewritten = {
        "{}.nc4": {"encoding": {"XCO2": {"zlib": True}}},
        "2015/{}.SUB.nc": {"format": "NETCDF3_CLASSIC"},
        "OCO2_GEOS_L3CO2_DAY.10r%3A{}.dap.nc4": {"encoding": {"XCO2": {"dtype": "f4"}}},
    }
    for path, (name, options) in zip(paths[1:], rewritten.items(), strict=False):
        dataset = xr.load_dataset(path, decode_times=False).drop_vars("XCO2PREC").drop_encoding()
        dataset.to_netcdf(folder / name.format(path.name), **options)
        path.unlink()
    flipped = xr.load_dataset(paths[5], decode_times=False).isel(lat=slice(None, None, -1))
    flipped.to_netcdf(paths[5])
    paths[6].rename(folder / "oco2_GEOS_L3CO2_day_20200202_B10206Ar.nc4?XCO2")
    for litter in ("README.pdf", f"{paths[0].name}.xml", f"._{paths[0].name}", "next.nc4.part"):
        (folder / litter).write_bytes(b"not a granule")
    assert_is_the_record(co2_opinf.open_field(folder))


def test_a_missing_day_shifts_no_date(paths):
    paths[4].unlink()
    assert_is_the_record(co2_opinf.open_field(paths[0].parent), np.arange(12) != 4)


def test_a_repeated_day_is_dropped_if_equal_and_refused_if_not(paths):
    copy = shutil.copy(paths[2], paths[2].with_name("copy.nc4"))
    assert_is_the_record(co2_opinf.open_field(copy.parent))
    with netCDF4.Dataset(copy, "a") as file:
        file["XCO2"][0, 1, 1] = 3e-4
    with pytest.raises(co2_opinf.Error, match=rf"2015-01-03.*copy\.nc4 and .*{paths[2].name}"):
        co2_opinf.open_field(copy.parent)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-200])


def regrid(path):
    shutil.copy(co2_opinf.write_granules(path.parent.parent / "other", 1, (5, 12))[0], path)


def shift_longitudes(path):
    with netCDF4.Dataset(path, "a") as file:
        file["lon"][:] += 5


def make_monthly(path):
    with netCDF4.Dataset(path, "a") as file:
        file.ShortName = "OCO2_GEOS_L3CO2_MONTH_10r"


def strip_values(path):
    xr.load_dataset(path).drop_vars("XCO2").to_netcdf(path)


@pytest.mark.parametrize("spoil", [cut_short, regrid, shift_longitudes, make_monthly, strip_values])
@pytest.mark.parametrize("day", [0, 7])
def test_the_odd_granule_is_named(paths, spoil, day):
    spoil(paths[day])
    with pytest.raises(co2_opinf.Error, match=rf"^\S*{paths[day].name}"):
        co2_opinf.open_field(paths[0].parent)


@pytest.fixture
def many(paths, monkeypatch):
    """Granules that count as enough for helper processes."""
    monkeypatch.setattr(scanning, "_FILES_PER_HELPER", 4)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    return paths


def test_helper_processes_scan_even_with_a_path_object_in_sys_path(many, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path, tmp_path])
    monkeypatch.setattr(granules, "scan_granule", None)
    assert_is_the_record(co2_opinf.open_field(many))


@pytest.mark.parametrize(
    ("name", "value"),
    [("executable", None), ("executable", ""), ("executable", "/opt/qgis"), ("frozen", True)],
)
def test_no_helper_is_started_without_an_interpreter(many, monkeypatch, name, value):
    monkeypatch.setattr(sys, name, value, raising=False)
    assert not scanning.Scan(many).has_begun
    assert_is_the_record(co2_opinf.open_field(many))


@pytest.mark.parametrize("units", ["ppmv", "ppm", "1e-6", "mol CO2/mol dry"])
@pytest.mark.parametrize("encoding", [{}, {"zlib": True}])
def test_a_granule_that_is_already_in_ppm_is_not_converted_again(paths, units, encoding):
    dataset = xr.load_dataset(paths[4], decode_times=False)
    dataset["XCO2"] = (dataset["XCO2"] * 1e6).assign_attrs(units=units)
    dataset.to_netcdf(paths[4], encoding={"XCO2": encoding})
    assert_is_the_record(co2_opinf.open_field(paths))


def test_granules_start_a_model_on_a_flipped_grid(paths):
    flipped = co2_opinf.synthetic_xco2(12, SHAPE).sortby("lat", ascending=False)
    model = co2_opinf.fit(flipped[:10], method="persistence")
    forecast = model.forecast(1, initial=paths)
    np.testing.assert_allclose(forecast[0], flipped[-1], rtol=1e-7)


def test_a_locked_granule_is_scanned(paths):
    fcntl = pytest.importorskip("fcntl")
    with paths[0].open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert granules.scan_granule(paths[0]).time.day == 1
