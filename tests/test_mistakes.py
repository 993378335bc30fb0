"""Slips that a user makes with a fitted model, and that must not pass in silence."""

import numpy as np
import pytest
import xarray as xr

import co2_opinf
from co2_opinf import DataError, OutputError
from co2_opinf.forecasting.labelled import ABOUT

RNG = np.random.default_rng(0)
COORDS = {
    "time": xr.date_range("2000-01-01", periods=120, freq="MS"),
    "lat": np.linspace(-60, 60, 6),
    "lon": np.arange(8) * 45.0,
}
ANOMALIES = xr.DataArray(RNG.normal(size=(120, 6, 8)), COORDS, name="sst", attrs={"units": "degC"})
SST = ANOMALIES.copy(data=ANOMALIES + 28 * np.cos(np.radians(ANOMALIES["lat"])) ** 3)
RAIN = SST.copy(data=RNG.gamma(2, size=SST.shape)).rename("pr").assign_attrs(units="mm/day")


@pytest.fixture(scope="module")
def model():
    return co2_opinf.fit(SST[:100])


@pytest.fixture(scope="module")
def rain_model():
    return co2_opinf.fit(RAIN[:100], predictors={"sst": SST})


@pytest.mark.parametrize(
    ("initial", "cause"), [(ANOMALIES, "anomalies"), ((SST * 1.8 + 32).drop_attrs(), "Fahrenheit")]
)
def test_a_start_of_another_kind_is_refused(model, initial, cause):
    with pytest.raises(DataError, match=cause):
        model.forecast(1, initial=initial)


def test_a_predictor_of_another_kind_is_refused(rain_model):
    with pytest.raises(DataError, match="anomalies"):
        rain_model.forecast(1, initial=RAIN, predictors={"sst": ANOMALIES})


def test_a_great_warming_or_a_drought_is_no_mistake(model, rain_model):
    assert model.forecast(1, initial=SST.copy(data=SST + 12)).mean() > SST.mean() + 6
    assert rain_model.forecast(1, initial=RAIN.copy(data=0.001 * RAIN)).mean() < 1.1 * RAIN.mean()


def test_a_start_without_its_predictor_says_so(rain_model):
    def notes(**options):
        return " ".join(rain_model.forecast(1, initial=RAIN, **options).encoding[ABOUT].notes)

    assert "'sst' is not known" in notes()
    assert "'sst'" not in notes(predictors={"sst": SST})


def test_a_forecast_does_not_replace_a_model(model, tmp_path):
    model.save(path := tmp_path / "model.nc")
    with pytest.raises(OutputError, match="fitted model"):
        model.write_forecast(model.forecast(1), path)
    xr.testing.assert_identical(co2_opinf.load_model(path).forecast(1), model.forecast(1))


def test_open_water_is_normal_where_there_is_hardly_ever_ice():
    season = np.cos(2 * np.pi * np.arange(120) / 12)[:, None, None]
    cover = (0.9 * season + 0.15 * ANOMALIES.values).clip(0, 1)
    ice = xr.DataArray(cover, COORDS, name="sic", attrs={"long_name": "sea ice fraction"})
    assert (ice[6::12] == 0).all()
    july = co2_opinf.fit(ice).forecast(7, terciles=True).isel(time=-1)
    np.testing.assert_allclose(july.sum("category"), 1)
    assert july.sel(category="normal").min() > 0.8
