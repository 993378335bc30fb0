import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.collections import QuadMesh
from samples import area_weights, climate

import co2_opinf
from co2_opinf import plot_area_mean, plot_latent, plot_maps, plot_modes, plot_skill

FIELD = climate(48)
QUICK = {"anomaly": {"quadratic": False, "lags": 1, "penalty": 1}, "paper": {"penalty": 1}}


def curvilinear(field):
    lat, lon = field["lat"] + field["lon"] / 50, (field["lon"] + field["lat"] / 9 + 200) % 360
    bare = field.drop_vars(["lat", "lon"]).rename(lat="y", lon="x")
    return bare.assign_coords(lat=(("y", "x"), lat.values), lon=(("x", "y"), lon.values))


@pytest.mark.parametrize(
    "field",
    [
        FIELD.where(FIELD["lon"] > 0).convert_calendar("360_day", align_on="date"),
        FIELD.mean("lon", keep_attrs=True).assign_coords(time=np.arange(48)),
        FIELD.rename(lon="level").assign_coords(
            level=("level", [9, 7, 5, 3, 1], {"positive": "down"})
        ),
        FIELD.expand_dims(run=["a", "b"]),
        FIELD.stack(station=["lat", "lon"]),
        FIELD[:, 0, 0],
        curvilinear(FIELD),
    ],
    ids=["masked cftime", "zonal", "section", "extra", "stations", "series", "curvilinear"],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_every_figure_draws_any_layout_with_labelled_axes(field):
    result = co2_opinf.run_experiment(field, settings=QUICK)
    for plot in (plot_latent, plot_maps, plot_modes, plot_skill, plot_area_mean):
        figure = plot(result)
        figure.savefig(io.BytesIO(), dpi=20)
        labels = [axes.get_xlabel() + axes.get_ylabel() for axes in figure.axes]
        assert "(" in "".join(labels) and labels[-1]


def test_maps_show_test_day_338_on_shared_scales():
    field = co2_opinf.synthetic_xco2(750, (5, 8))
    result = co2_opinf.run_experiment(field, train=400, methods=["trend"])
    figure = plot_maps(result)
    data, forecast, error = (axes.findobj(QuadMesh)[0] for axes in figure.axes[:3])
    np.testing.assert_allclose(data.get_array(), field[400 + 337])
    np.testing.assert_allclose(forecast.get_array(), result.models["trend"].forecast(338)[-1])
    assert data.get_clim() == forecast.get_clim() and sum(error.get_clim()) == 0
    assert figure.get_suptitle().startswith("SYNTHETIC")


def test_the_area_means_band_is_that_of_the_members():
    result = co2_opinf.run_experiment(FIELD, methods=["anomaly"], train=47)
    members = result.models["anomaly"].forecast(1, members=4000).weighted(area_weights(FIELD))
    expected = members.mean(["lat", "lon"]).quantile([0.05, 0.95]).values
    edges = plot_area_mean(result).axes[0].collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(
        [edges.min(), edges.max()], expected, rtol=0, atol=0.05 * np.ptp(expected)
    )


def test_coastlines_are_drawn_only_from_a_file_that_is_at_hand(tmp_path, monkeypatch):
    cartopy = pytest.importorskip("cartopy", reason="needs the 'maps' extra")
    shapefile = pytest.importorskip("shapefile")
    for folder in ("data_dir", "pre_existing_data_dir"):
        monkeypatch.setitem(cartopy.config, folder, tmp_path)
    result = co2_opinf.run_experiment(FIELD, methods=["trend"])
    assert not plot_maps(result).axes[0].lines
    with shapefile.Writer(
        tmp_path / "shapefiles/natural_earth/physical/ne_110m_coastline"
    ) as coast:
        coast.field("name")
        coast.record("made up")
        coast.line([[(-80, 10), (-70, 20)]])
    lines = plot_maps(result).axes[0].lines
    assert [280, 10] in [line.get_xydata()[0].tolist() for line in lines]


def drawn(axes):
    return axes.findobj(QuadMesh)[0]


def line(axes, label):
    return next(each.get_xydata() for each in axes.lines if each.get_label() == label)


def test_anomaly_maps_leave_out_the_training_climatology():
    result = co2_opinf.run_experiment(FIELD, methods=["trend"], train=36)
    axes = plot_maps(result, "trend", 3, anomalies=True).axes
    forecast = result.models["trend"].forecast(3)[-1]
    usual = forecast - result.models["trend"].forecast(3, anomalies=True)[-1]
    np.testing.assert_allclose(drawn(axes[0]).get_array(), FIELD[38] - usual, atol=1e-9)
    np.testing.assert_allclose(drawn(axes[1]).get_array(), forecast - usual, atol=1e-9)


def test_radians_are_drawn_as_degrees():
    angles = {n: (n, np.radians(FIELD[n].values), {"units": "radians"}) for n in ("lat", "lon")}
    result = co2_opinf.run_experiment(FIELD.assign_coords(angles), methods=["trend"])
    axes = plot_maps(result).axes[0]
    np.testing.assert_allclose(drawn(axes).get_coordinates()[0, :, 0], np.arange(-37.5, 340, 75))
    assert axes.get_ylabel() == "lat (degrees north)"


def test_a_projected_grid_is_drawn_in_its_own_coordinates():
    metres = {"x": np.arange(5) * 1e3, "y": np.arange(4) * 1e3}
    field = curvilinear(FIELD).assign_coords({n: (n, v, {"units": "m"}) for n, v in metres.items()})
    result = co2_opinf.run_experiment(field.transpose("x", "time", "y"), methods=["trend"])
    axes = plot_maps(result).axes[0]
    np.testing.assert_allclose(drawn(axes).get_array(), FIELD[-1])
    assert (axes.get_xlabel(), axes.get_xlim()) == ("x (m)", (-500, 4500))


def test_a_few_stations_get_time_plots_and_bars():
    stations = FIELD.stack(station=["lat", "lon"]).reset_index("station")[:, [0, 7, 19]]
    result = co2_opinf.run_experiment(stations, settings=QUICK, train=36)
    panels = plot_maps(result).axes
    forecast = result.models["anomaly"].forecast(12)
    np.testing.assert_allclose([line(axes, "anomaly")[:, 1] for axes in panels], forecast.T)
    np.testing.assert_allclose(line(panels[1], "data")[-12:, 1], stations[-12:, 1])
    assert panels[2].get_title() == "lat = 75 degrees north, lon = 300 degrees east"
    assert len(plot_modes(result).axes[0].patches) == 3


def test_runs_and_variables_share_the_time_axis_and_have_their_own_values():
    runs = xr.concat([FIELD, climate(48, seed=1)], pd.Index(["x", "y"], name="member"))
    result = co2_opinf.run_experiment(
        xr.Dataset({"a": runs, "b": -runs}),
        variable=["a", "b"],
        runs="member",
        train=36,
        settings=QUICK,
    )
    forecast = result.models["anomaly"].forecast(12)["b"]
    second = plot_area_mean(result, variable="b").axes[1]
    means = forecast[1].weighted(area_weights(FIELD)).mean(["lat", "lon"])
    np.testing.assert_allclose(line(second, "anomaly")[:, 1], means)
    assert second.get_title() == "member = y"
    for axes in (second, *plot_latent(result, variable="b").axes):
        assert 1999 < axes.get_xlim()[0] < axes.get_xlim()[1] < 2005
    data, ours = plot_maps(result, variable="b").axes[:2]
    np.testing.assert_allclose(drawn(data).get_array(), -FIELD[-1])
    np.testing.assert_allclose(drawn(ours).get_array(), forecast[0, -1])
    assert "b (K)" in plot_modes(result.models["paper"], variable="b").get_suptitle()
    with pytest.raises(co2_opinf.SettingError, match="a, b"):
        plot_skill(result, variable="c")


def test_the_papers_latent_line_is_its_one_unbroken_run():
    result = co2_opinf.run_experiment(FIELD, methods=["paper"], train=36)
    rom, times = result.models["paper"].rom, np.arange(48) / 12
    states = rom.encode(rom.predict(FIELD[0].values.ravel(), times, rtol=1e-9, atol=1e-12))
    np.testing.assert_allclose(
        line(plot_latent(result).axes[0], "paper")[:, 1], states[0], atol=1e-3
    )
