import io

import numpy as np
import pytest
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
