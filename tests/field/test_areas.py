import numpy as np
import pytest
import xarray as xr
from samples import area_weights, climate

import co2_opinf
from co2_opinf.reading.opening import open_record
from co2_opinf.reading.selection import Selection

FIELD = climate(24)


def assert_weights(source, expected, origin, rtol=1e-9):
    grid = open_record(source, Selection()).grid
    assert grid.areas[1].startswith(origin)
    expected = np.broadcast_to(expected, grid.shape).ravel()
    np.testing.assert_allclose(grid.weights, expected / expected.max(), rtol=rtol)


def test_pole_rows_keep_a_positive_weight():
    field = FIELD.assign_coords(lat=np.float32([90, 30, -30, -90]))
    assert_weights(field, area_weights(field).values[:, None], "latitude", rtol=1e-6)


def test_a_region_across_the_meridian_has_even_widths():
    field = FIELD.assign_coords(lon=[0, 10, 20, 340, 350])
    assert_weights(field, area_weights(field).values[:, None], "latitude")


def test_bounds_count_even_after_open_field():
    edges = np.array([-90, -20, 0, 50, 90])
    dataset = FIELD.to_dataset().assign(
        edges=(("lat", "nv"), np.column_stack([edges[:-1], edges[1:]]))
    )
    dataset["lat"].attrs["bounds"] = "edges"
    bands = np.diff(np.sin(np.radians(edges)))[:, None]
    assert_weights(dataset, bands, "cell bounds")
    assert_weights(co2_opinf.open_field(dataset).isel(lat=[3, 1]), bands[[3, 1]], "cell bounds")


def test_cell_areas_in_the_file_or_beside_it(tmp_path):
    areas = FIELD[0].drop_vars("time").drop_attrs().rename("areacella") - 270
    measured = FIELD.assign_attrs(cell_measures="area: sizes").to_dataset().assign(sizes=areas)
    assert_weights(measured, areas, "cell areas")
    assert_weights(co2_opinf.open_field(measured), areas, "cell areas")
    FIELD.to_netcdf(tmp_path / "sst.nc")
    areas.to_netcdf(tmp_path / "fx.nc")
    assert_weights(tmp_path, areas, "cell areas")


@pytest.mark.parametrize("with_vertices", [False, True])
def test_a_rotated_grid_has_the_areas_of_its_own_latitude(with_vertices):
    def rotated(rlat, rlon):
        y, x = np.meshgrid(np.radians(rlat), np.radians(rlon), indexing="ij")
        a, b, c = np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)
        return np.degrees([np.arcsin(0.8 * a + 0.6 * c), np.arctan2(b, 0.6 * a - 0.8 * c)])

    rlat, rlon = np.arange(20.0, 28, 2), np.arange(0.0, 10, 2)
    dataset = xr.Dataset({"tas": (("time", "y", "x"), FIELD.values)}, {"time": FIELD["time"]})
    corners = np.stack(
        [rotated(rlat + i, rlon + j) for i, j in [(-1, -1), (-1, 1), (1, 1), (1, -1)]], -1
    )
    for name, centres, vertices in zip(("lat", "lon"), rotated(rlat, rlon), corners, strict=True):
        dataset.coords[name] = ("y", "x"), centres
        if with_vertices:
            dataset[f"{name}_bnds"] = ("y", "x", "vertex"), vertices
    origin = "cell bounds" if with_vertices else "latitude"
    assert_weights(dataset, np.cos(np.radians(rlat))[:, None], origin, rtol=0.01)


def test_levels_and_gridless_fields_count_alike():
    assert_weights(
        FIELD.expand_dims(level=[850, 500]), area_weights(FIELD).values[:, None], "latitude"
    )
    assert_weights(FIELD.drop_vars(["lat", "lon"]).rename(lat="i", lon="j"), 1.0, "nothing")


def test_areas_from_a_flipped_file_with_a_fill_value(tmp_path):
    areas = FIELD[0].drop_vars("time").drop_attrs().rename("areacella") - 270
    FIELD.to_netcdf(tmp_path / "sst.nc")
    areas[0, 0] = 9.97e36
    areas[::-1].to_netcdf(tmp_path / "fx.nc")
    areas[0, 0] = np.median(areas.values.ravel()[1:])
    assert_weights(tmp_path, areas, "cell areas")


def test_dummy_coordinates_on_land_do_not_swell_the_coast():
    lon, lat = np.meshgrid(np.arange(100.0, 108), np.arange(40.0, 46))
    lon[2:4, 3:5] = lat[2:4, 3:5] = -1
    field = xr.DataArray(
        np.ones((3, 6, 8)),
        {"nav_lat": (("y", "x"), lat), "nav_lon": (("y", "x"), lon)},
        ("time", "y", "x"),
    )
    weights = open_record(field, Selection()).grid.weights.reshape(6, 8)
    expected = np.cos(np.radians(lat)) / np.cos(np.radians(40))
    np.testing.assert_allclose(weights[lat > 0], expected[lat > 0], rtol=1e-3)
