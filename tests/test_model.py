import tracemalloc

import numpy as np
import pytest
import xarray as xr
from samples import EOFS, IRIS, climate

import co2_opinf
from co2_opinf import Error
from co2_opinf.field import lazy

FIELD = climate(132).expand_dims(level=[850, 500]).transpose("lon", "time", "level", "lat").copy()
FIELD[0, :, 0, 0] = np.nan
FIELD[1, :, 1, 1] = 271.35


@pytest.fixture(scope="module")
def model():
    return co2_opinf.fit(FIELD[:, :120])


def test_a_forecast_keeps_names_coordinates_order_and_mask(model):
    forecast, truth = model.forecast(12), FIELD[:, 120:]
    xr.testing.assert_identical(forecast * 0, truth * 0)
    assert forecast.attrs == FIELD.attrs
    np.testing.assert_allclose(forecast[1, :, 1, 1], 271.35)
    assert abs(forecast - truth).mean() < 0.5
    assert model.provenance["cells_left_out"] == 1


@pytest.mark.parametrize("first", [0, 119])
def test_starting_from_the_end_of_training_changes_nothing(model, first):
    initial = FIELD[::-1, first:120].transpose("lat", "level", "time", "lon")
    xr.testing.assert_allclose(model.forecast(6, initial=initial), model.forecast(6))


def test_newer_steps_alone_join_the_models_own_history(model):
    xr.testing.assert_allclose(
        model.forecast(6, initial=FIELD[:, 120:122]), model.forecast(6, initial=FIELD[:, :122])
    )


def test_a_forecast_follows_the_last_step_even_if_it_is_empty(model):
    initial = FIELD[:, :126].copy()
    initial[:, -2:] = np.nan
    xr.testing.assert_allclose(
        model.forecast(3, initial=initial), model.forecast(5, initial=FIELD[:, :124])[:, 2:]
    )


def test_a_single_later_step_is_enough(model):
    warm = FIELD[:, [130]] + 1
    difference = model.forecast(1, initial=warm) - model.forecast(1, initial=warm - 1)
    assert difference["time"].values == FIELD["time"].values[131]
    assert 0.2 < difference.mean() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either steps or until"),
        ({"steps": 1, "until": "2020-01"}, "either steps or until"),
        ({"steps": 0}, "whole number"),
        ({"steps": 10**9}, "limit of 1,000,000"),
        ({"until": "2005-01"}, "before the forecast's first step, 2010-01-01"),
        ({"steps": 10**5, "members": 10**3}, "limit of 5,000,000"),
        ({"steps": 1, "quantiles": [5, 95]}, "quantile must be"),
        ({"steps": 1, "quantiles": 0.5, "members": 2}, "not for both"),
        ({"steps": 1, "initial": FIELD[1:]}, "not on the same grid"),
        ({"steps": 1, "initial": FIELD.assign_coords(level=[850, 300])}, "its level differs"),
        ({"steps": 1, "initial": FIELD.assign_attrs(units="degC")}, "units of 'degC'"),
        ({"steps": 1, "initial": FIELD.convert_calendar("noleap")}, "in noleap"),
        ({"steps": 1, "initial": FIELD.resample(time="5D").nearest()}, "shorter than"),
        ({"steps": 1, "initial": FIELD[:, ::12]}, "longer than"),
        ({"steps": 1, "initial": (FIELD - 273.15).drop_attrs()}, "the model's units"),
        ({"steps": 1, "initial": FIELD * np.nan}, "no values"),
        ({"steps": 1, "initial": FIELD * np.inf}, "infinite"),
    ],
)
def test_refusals_name_their_cause(model, options, message):
    with pytest.raises(Error, match=message):
        model.forecast(**options)


def test_only_anomaly_has_a_spread():
    with pytest.raises(Error, match="no uncertainty"):
        co2_opinf.fit(FIELD, method="trend").forecast(1, members=2)


@pytest.mark.parametrize("options", [{}, {"members": 3}, {"quantiles": [0.1, 0.9]}])
def test_a_lazy_forecast_has_the_same_values(model, monkeypatch, options):
    eager = model.forecast(9, **options)
    for name, value in {"_EAGER_VALUES": 0, "_CHUNK_VALUES": 24, "_CHUNK_STEPS": 4}.items():
        monkeypatch.setattr(lazy, name, value)
    chunked = model.forecast(9, **options)
    assert chunked.chunks and not eager.chunks
    xr.testing.assert_allclose(chunked, eager)
    xr.testing.assert_allclose(chunked.isel(lon=-1, lat=[2, 0]), eager.isel(lon=-1, lat=[2, 0]))


def peak_memory(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_neither_one_place_nor_writing_builds_the_whole_forecast(tmp_path):
    model = co2_opinf.fit(co2_opinf.synthetic_xco2(30, (91, 180)), method="damped")
    year, years = model.forecast(365), model.forecast(1500)
    assert peak_memory(lambda: years.sel(lat=0, lon=0).load()) < years.nbytes / 3
    peaks = [
        peak_memory(lambda f=f: model.write_forecast(f, tmp_path / "out.nc")) for f in (year, years)
    ]
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize(
    "path", [IRIS / "A1B_north_america.nc", IRIS / "ostia_monthly.nc", EOFS / "hgt_djf.nc"]
)
@pytest.mark.parametrize("options", [{}, {"members": 2}, {"quantiles": [0.1, 0.9]}])
@pytest.mark.filterwarnings("ignore")
def test_a_written_forecast_has_no_cf_fault_that_its_input_lacked(path, options, tmp_path):
    runner = pytest.importorskip("compliance_checker.runner", reason="needs the 'dev' extra")

    def faults(file):
        suite = runner.CheckSuite()
        suite.load_all_available_checkers()
        with suite.load_dataset(str(file)) as dataset:
            results, _ = suite.run_all(dataset, ["cf:1.8"])["cf:1.8"]
        return {result.name for result in results if result.weight > 1 and result.msgs}

    co2_opinf.fit(path, quadratic=False, lags=1, penalty=1, modes=2).save(tmp_path / "model.nc")
    model = co2_opinf.load_model(tmp_path / "model.nc")
    forecast = model.forecast(2, **options)
    model.write_forecast(forecast, tmp_path / "whole.nc")
    assert faults(tmp_path / "whole.nc") <= faults(path)
    with xr.open_dataset(tmp_path / "whole.nc") as written:
        np.testing.assert_array_equal(written[forecast.name], forecast.transpose("time", ...))
        np.testing.assert_array_equal(written["time"], forecast["time"])


def test_no_file_that_went_into_a_forecast_is_overwritten(tmp_path):
    climate(30).to_netcdf(train := tmp_path / "train.nc")
    climate(40).to_netcdf(newer := tmp_path / "newer.nc")
    model = co2_opinf.fit(xr.load_dataset(train), method="damped")
    for path in (train, newer):
        with pytest.raises(co2_opinf.OutputError, match="overwrite the input"):
            model.write_forecast(model.forecast(1, initial=newer), path)


def test_a_rotated_forecast_names_its_true_coordinates(tmp_path):
    field = (
        climate(30)
        .rename(lat="rlat", lon="rlon")
        .rename("P/E")
        .assign_attrs(grid_mapping="rotated_latitude")
    )
    field = field.assign_coords(lat=field["rlat"] + 0 * field["rlon"], rotated_latitude=0)
    model = co2_opinf.fit(field, method="trend")
    model.write_forecast(model.forecast(1), tmp_path / "out.nc")
    attrs = xr.load_dataset(tmp_path / "out.nc", decode_cf=False)["P_E"].attrs
    assert (attrs["coordinates"], attrs["grid_mapping"]) == ("lat", "rotated_latitude")
