import io
import tracemalloc
from pathlib import Path

import numpy as np
import opinf
import pandas as pd
import pytest
import xarray as xr
from matplotlib.collections import PolyCollection, QuadMesh
from samples import REFERENCES, area_weights, climate, means_by_days

import co2_opinf
from co2_opinf import plot_forecast

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning:co2_opinf")

FIELD = climate(96)
QUICK = {"quadratic": False, "lags": 1, "penalty": 1}
NORTH = {"lat": (20, 90)}
STORED = sorted(set((Path(__file__).parents[1] / "data/v1").glob("*.nc")))


@pytest.fixture(scope="module")
def model():
    return co2_opinf.fit(FIELD[:84], **QUICK)


def line(axes, label):
    (found,) = [each for each in axes.lines if each.get_label() == label]
    values = found.get_ydata()
    return values[np.isfinite(values)]


def band(axes):
    x, y = axes.findobj(PolyCollection)[0].get_paths()[0].vertices.T
    return pd.Series(y).groupby(x).agg(["min", "max"]).to_numpy().T


def meshes(figure):
    drawn = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    return [mesh for axes in drawn for mesh in axes.findobj(QuadMesh)]


def maps(figure):
    return np.array([mesh.get_array() for mesh in meshes(figure)])


def area_mean(field):
    return field.weighted(area_weights(FIELD).sel(lat=field["lat"])).mean(["lat", "lon"])


def test_it_shows_the_past_the_band_and_maps_of_the_forecast(model):
    figure, forecast = plot_forecast(model, 5), model.forecast(5)
    axes = figure.axes[0]
    np.testing.assert_allclose(line(axes, "data"), area_mean(FIELD[48:84]))
    np.testing.assert_allclose(line(axes, "forecast"), area_mean(forecast))
    np.testing.assert_allclose(band(axes), model.forecast(5, region="all", quantiles=[0.05, 0.95]))
    low, high = model.forecast(5, quantiles=[0.05, 0.95])
    expected = [forecast, model.forecast(5, anomalies=True), high - low]
    np.testing.assert_allclose(maps(figure), np.concatenate([own[::2] for own in expected]))


def test_a_regions_yearly_means_follow_those_of_the_initial_field(model):
    options = {"initial": FIELD, "region": NORTH, "mean_over": "year"}
    figure = plot_forecast(model, until="2009-12", **options)
    (axes,) = figure.axes
    yearly = means_by_days(area_mean(FIELD.sel(lat=slice(20, 90))), "YS")
    np.testing.assert_allclose(line(axes, "data"), yearly)
    np.testing.assert_allclose(line(axes, "forecast"), model.forecast(24, **options))


def test_a_year_that_has_just_begun_is_drawn(model):
    options = {"initial": FIELD[:85], "region": NORTH}
    axes = plot_forecast(model, 11, mean_over="year", **options).axes[0]
    january = area_mean(FIELD[84:85].sel(lat=slice(20, 90)))
    months = xr.concat([january, model.forecast(11, **options)], "time")
    np.testing.assert_allclose(line(axes, "forecast"), means_by_days(months, "YS"))


def test_the_past_is_an_anomaly_too(model):
    axes = plot_forecast(model, 3, anomalies=True, initial=FIELD[:72], region="all").axes[0]
    climatology = model.forecast(12, region="all") - model.forecast(
        12, region="all", anomalies=True
    )
    expected = area_mean(FIELD[36:72]) - np.tile(climatology, 3)
    np.testing.assert_allclose(line(axes, "data"), expected, atol=1e-8)


def test_a_gap_in_a_warm_place_does_not_cool_the_past(model):
    warm = FIELD + 50 * (FIELD["lat"] < 0)
    gappy = warm.where((warm["lat"] > 0) | (warm["time"] != warm["time"][-3]))
    axes = plot_forecast(co2_opinf.fit(warm, method="trend"), 1, initial=gappy).axes[0]
    assert line(axes, "data")[-3] == pytest.approx(area_mean(warm)[-3].item(), abs=0.5)


def test_odds_are_maps_for_a_field_and_bars_for_a_region(model):
    odds = model.forecast(1, terciles=True)[:, 0]
    np.testing.assert_allclose(maps(plot_forecast(model, 1, terciles=True)), 100 * odds)
    bars = plot_forecast(model, 4, terciles=True, region=NORTH).axes[1].patches
    odds = model.forecast(4, terciles=True, region=NORTH)
    np.testing.assert_allclose([bar.get_height() for bar in bars], 100 * odds.values.ravel())


@pytest.mark.parametrize(
    ("name", "attrs", "is_wet"),
    [
        ("sst", {"long_name": "training temperature"}, False),
        ("pr", {}, True),
        ("x", {"standard_name": "lwe_precipitation_rate"}, True),
        ("x", {"units": "mm/day"}, True),
    ],
)
def test_blue_is_wet_for_rain_and_cold_otherwise(name, attrs, is_wet):
    model = co2_opinf.fit(FIELD.rename(name).drop_attrs(deep=False).assign_attrs(attrs), **QUICK)
    below, _, above = plot_forecast(model, 1, terciles=True, region=NORTH).axes[1].patches
    less, _, more = (mesh.cmap(0.8) for mesh in meshes(plot_forecast(model, 1, terciles=True)))
    (anomaly,) = meshes(plot_forecast(model, 1, anomalies=True, quantiles=[0.999]))
    for red, _, blue, _ in (above.get_facecolor(), more, anomaly.cmap(0.9)):
        assert (blue > red) == is_wet
    for red, _, blue, _ in (below.get_facecolor(), less):
        assert (blue > red) != is_wet


def test_members_and_quantiles_are_those_of_the_forecast(model):
    figure, members = (
        plot_forecast(model, 3, members=4, seed=7),
        model.forecast(3, members=4, seed=7),
    )
    paths = [each.get_ydata() for each in figure.axes[0].lines if "members" in each.get_label()]
    np.testing.assert_allclose(paths, area_mean(members))
    np.testing.assert_allclose(maps(figure)[3:], np.concatenate(members[:2]))
    axes = plot_forecast(model, 3, quantiles=[0.9, 0.5, 0.2], region=NORTH).axes[0]
    low, middle, high = model.forecast(3, quantiles=[0.2, 0.5, 0.9], region=NORTH)
    np.testing.assert_allclose([*band(axes), line(axes, "50% quantile")], [low, high, middle])


def test_a_few_stations_get_a_time_plot_each():
    stations = FIELD[:, 0, :3].drop_vars("lat").rename(lon="site")
    stations = stations.assign_coords(site=["$a", "b", "c"])
    model = co2_opinf.fit(stations, method="damped")
    figure = plot_forecast(model, 4)
    assert [axes.get_title() for axes in figure.axes] == ["site = $a", "site = b", "site = c"]
    np.testing.assert_allclose(
        [line(axes, "forecast") for axes in figure.axes], model.forecast(4).T
    )


def test_each_variable_and_run_is_shown():
    runs = xr.concat([FIELD, climate(96, seed=1)], pd.Index(["x", "y"], name="member"))
    data = xr.Dataset({"a": runs, "b": (2 * runs).assign_attrs(runs.attrs)})
    model = co2_opinf.fit(data, variable=["a", "b"], runs="member", **QUICK)
    assert [axes.get_ylabel() for axes in plot_forecast(model, 2, region="all").axes] == [
        "a (K)",
        "b (K)",
    ]
    figure, forecast = plot_forecast(model, 2, variable="b"), model.forecast(2)["b"]
    np.testing.assert_allclose(line(figure.axes[0], "forecast, member = y"), area_mean(forecast[1]))
    np.testing.assert_allclose(
        line(figure.axes[0], "data, member = y"), area_mean(2 * runs[1, -30:])
    )
    np.testing.assert_allclose(maps(figure)[:2], forecast[:, -1])
    with pytest.raises(co2_opinf.SettingError, match="a, b"):
        plot_forecast(model, 2, variable="c")


@pytest.mark.parametrize("method", ["paper", *REFERENCES])
def test_every_method_is_drawn(method):
    model = co2_opinf.fit(FIELD, method=method)
    figure = plot_forecast(model, 3)
    np.testing.assert_allclose(line(figure.axes[0], "forecast"), area_mean(model.forecast(3)))
    assert not figure.axes[0].findobj(PolyCollection)


@pytest.mark.parametrize("path", [p for p in STORED if p.stem != "field"], ids=lambda p: p.stem)
def test_a_model_of_format_1_is_drawn(path):
    model = co2_opinf.load_model(path)
    figure = plot_forecast(model, 3)
    figure.savefig(io.BytesIO(), dpi=20)
    expected = model.forecast(3, region="all")
    np.testing.assert_allclose(line(figure.axes[0], "forecast"), expected, rtol=1e-6)
    assert figure.get_suptitle().startswith("SYNTHETIC") == ("SYNTHETIC" in repr(model))


def test_a_large_forecast_is_not_built():
    model, steps = co2_opinf.fit(climate(36, (100, 100)), method="trend"), 2000
    plot_forecast(model, 1)
    tracemalloc.start()
    plot_forecast(model, steps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < steps * 100 * 100 * 8 / 5


def test_a_users_rom_is_drawn():
    rom = opinf.ROM(
        basis=opinf.basis.PODBasis(num_vectors=3), model=opinf.models.DiscreteModel("cA")
    )
    model = co2_opinf.run_experiment(FIELD, methods=["trend"], roms={"mine": rom}).models["mine"]
    axes = plot_forecast(model, 3).axes[0]
    np.testing.assert_allclose(line(axes, "forecast"), area_mean(model.forecast(3)))


def test_a_rise_is_drawn_after_the_rises_of_the_past(model):
    options = {"initial": FIELD[:90], "region": NORTH, "mean_over": "year", "rise": True}
    (axes,) = plot_forecast(model, 18, since="2006", **options).axes
    yearly = means_by_days(area_mean(FIELD[:84].sel(lat=slice(20, 90))), "YS")
    np.testing.assert_allclose(line(axes, "data"), yearly.diff("time"))
    options["since"] = "2007"
    np.testing.assert_allclose(line(axes, "forecast"), model.forecast(18, **options))
    np.testing.assert_allclose(band(axes), model.forecast(18, quantiles=[0.05, 0.95], **options))


def test_probabilities_and_parts_are_those_of_the_forecast(model):
    odds = model.forecast(3, above=287)
    np.testing.assert_allclose(maps(plot_forecast(model, 3, above=287)), 100 * odds)
    bars = plot_forecast(model, 3, above=287, region=NORTH).axes[1].patches
    odds = model.forecast(3, above=287, region=NORTH)
    np.testing.assert_allclose([bar.get_height() for bar in bars], 100 * odds)
    figure = plot_forecast(model, 3, parts=True)
    parts = model.forecast(3, parts=True)
    np.testing.assert_allclose(maps(figure), np.concatenate(parts))
    np.testing.assert_allclose(line(figure.axes[1], "past"), area_mean(parts[2]))
