import numpy as np
import pytest
import xarray as xr
from samples import area_weights, climate

import co2_opinf
from co2_opinf.opening import open_record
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


LAT, LON = np.arange(-87.5, 90, 5), np.arange(0.0, 360, 10)
POLAR_SHARE = 1 - np.sin(np.radians(60))


def grid_of(dims, shape, coords, attrs=None, **others):
    field = (("time", *dims), np.zeros((3, *shape)), attrs)
    dataset = xr.Dataset({"v": field, **others}, coords)
    return open_record(dataset, Selection("v")).grid


def polar_share(grid, lat):
    weights = grid.weights.reshape(grid.shape)
    return weights[np.abs(lat) > 60].sum() / weights.sum()


def points(lat, lon, **attrs):
    return grid_of(["cell"], lat.shape, {"lat": ("cell", lat, attrs), "lon": ("cell", lon, attrs)})


def spiral(count):
    """Points of equal area."""
    rank = np.arange(count)
    return np.degrees(np.arcsin(2 * (rank + 0.5) / count - 1)), rank * 137.50776 % 360


@pytest.mark.parametrize("attrs", [{"units": "radians"}, {}])
def test_axes_in_radians(attrs):
    coords = {"lat": ("lat", np.radians(LAT), attrs), "lon": ("lon", np.radians(LON), attrs)}
    assert polar_share(grid_of(["lat", "lon"], (36, 36), coords), LAT) == pytest.approx(POLAR_SHARE)


@pytest.mark.parametrize("in_radians", [False, True])
def test_a_flattened_and_masked_grid_keeps_its_areas(in_radians):
    lat, lon = (each.ravel() for each in np.meshgrid(LAT, LON))
    land = np.random.default_rng(0).permutation(np.flatnonzero(np.sin(lat / 9) < np.cos(lon / 30)))
    lat, lon = lat[land], lon[land]
    grid = points(*np.radians([lat, lon]), units="radian") if in_radians else points(lat, lon)
    cosines = np.cos(np.radians(lat))
    np.testing.assert_allclose(grid.weights, cosines / cosines.max(), rtol=1e-6)


def test_a_reduced_grid_has_wider_cells_towards_the_poles():
    counts = np.maximum(4, 72 * np.cos(np.radians(LAT))).astype(int)
    lat, lon = np.repeat(LAT, counts), np.concatenate([np.arange(n) * 360 / n for n in counts])
    assert polar_share(points(lat, lon), lat) == pytest.approx(POLAR_SHARE)


def test_a_mesh_is_weighted_by_its_own_spacing():
    (lat, lon), (fine_lat, fine_lon) = spiral(3000), spiral(24_000)
    assert polar_share(points(lat, lon), lat) == pytest.approx(POLAR_SHARE, abs=0.01)
    coarse, fine = np.abs(lat) <= 60, np.abs(fine_lat) > 60
    lat, lon = np.r_[lat[coarse], fine_lat[fine]], np.r_[lon[coarse], fine_lon[fine]]
    assert polar_share(points(lat, lon), lat) == pytest.approx(POLAR_SHARE, abs=0.01)


@pytest.mark.parametrize("count", [1, 4, 500])
@pytest.mark.parametrize("digits", [0, 4])
def test_stations_count_alike(count, digits):
    places = np.random.default_rng(0).uniform([-90, 0], [90, 360], (count, 2)).round(digits)
    np.testing.assert_array_equal(points(*places.T).weights, 1)


@pytest.mark.parametrize("attrs", [{"units": "km"}, {"standard_name": "projection_y_coordinate"}])
def test_projected_axes_give_areas_on_the_plane(attrs):
    coords = {"lat": ("lat", [0, 10, 30, 50], attrs), "lon": ("lon", [0, 5], attrs)}
    weights = grid_of(["lat", "lon"], (4, 2), coords).weights
    np.testing.assert_allclose(weights[::2], [0.5, 0.75, 1, 1])


def test_numbers_past_the_poles_are_no_latitudes():
    grid = grid_of(["lat", "lon"], (180, 2), {"lat": np.arange(180), "lon": [0, 1]})
    np.testing.assert_array_equal(grid.weights, 1)


def test_a_hole_in_an_axis_belongs_to_no_cell():
    caps = LAT[np.abs(LAT) > 60]
    cosines = np.cos(np.radians(caps))
    weights = grid_of(["lat"], caps.shape, {"lat": caps}).weights
    np.testing.assert_allclose(weights, cosines / cosines.max())


def test_only_an_area_that_never_changes_is_that_of_the_cells():
    areas = np.random.default_rng(0).uniform(1, 2, (3, 36))
    burnt = grid_of(["lat"], (36,), {"lat": LAT}, area=(("time", "lat"), areas))
    assert polar_share(burnt, LAT) == pytest.approx(POLAR_SHARE)
    joined = grid_of(["lat"], (36,), {"lat": LAT}, area=(("time", "lat"), areas[[0, 0, 0]]))
    np.testing.assert_allclose(joined.weights, areas[0] / areas[0].max())


@pytest.mark.parametrize("measures", ["area: a volume: b", "volume: b area: a", "volume:b  area:a"])
def test_cell_measures_in_any_order(measures):
    others = {"area": ("x", [5, 1]), "b": ("x", [1, 1]), "a": ("x", [1, 4])}
    weights = grid_of(["x"], (2,), {}, {"cell_measures": measures}, **others).weights
    np.testing.assert_array_equal(weights, [0.25, 1])


@pytest.mark.parametrize("empty", [0, np.nan, 9.97e36, -999])
@pytest.mark.parametrize("rows", [slice(None), slice(0, 1)])
def test_empty_bounds_give_way_to_the_centres(empty, rows):
    bounds = {"lat_bnds": LAT[:, None] + [-2.5, 2.5], "lon_bnds": LON[:, None] + [-5, 5]}
    for edges in bounds.values():
        edges[rows] = empty
    others = {name: ((name[:3], "nv"), edges) for name, edges in bounds.items()}
    grid = grid_of(["lat", "lon"], (36, 36), {"lat": LAT, "lon": LON}, **others)
    cosines = np.repeat(np.cos(np.radians(LAT)), 36)
    np.testing.assert_allclose(grid.weights, cosines / cosines.max())


@pytest.mark.parametrize("padding", [0, np.nan, 9.97e36, -999])
def test_padded_vertices_add_no_area(padding):
    lat = np.array([[40, 40, 40.1, 40.1], [40, 40, 40.1, padding]])
    lon = np.array([[70, 70.1, 70.1, 70], [70.1, 70.2, 70.2, padding]])
    coords = {"lat": ("cell", [40.05, 40.03]), "lon": ("cell", [70.05, 70.17])}
    others = {"lat_bnds": (("cell", "nv"), lat), "lon_bnds": (("cell", "nv"), lon)}
    np.testing.assert_allclose(grid_of(["cell"], (2,), coords, **others).weights, [1, 0.5], 2e-3)


def test_bounds_that_wrap_round_the_meridian():
    edges = ("lon", "nv"), [[315, 45], [45, 135], [135, 315]]
    grid = grid_of(["lat", "lon"], (1, 3), {"lat": [0], "lon": [0, 90, 225]}, lon_bnds=edges)
    np.testing.assert_allclose(grid.weights, [0.5, 0.5, 1])


@pytest.mark.parametrize(
    "lon", [[0, 90, 180, 270, 360], [-180, -90, 0, 90, 180], [270, 0, 90, 180, 270, 0]]
)
@pytest.mark.parametrize("is_mesh", [False, True])
@pytest.mark.parametrize("is_halo_masked", [False, True])
def test_a_repeated_meridian_counts_once(lon, is_mesh, is_halo_masked):
    whole = climate(24, (4, 4)).assign_coords(lon=[0, 90, 180, 270]).expand_dims(level=2, axis=1)
    field = whole.sel(lon=np.mod(lon, 360)).assign_coords(lon=lon).copy()
    field[..., 4:] += np.nan if is_halo_masked else 0
    if is_mesh:
        places = dict(zip(["lat", "lon"], xr.broadcast(field["lat"], field["lon"]), strict=True))
        field = field.drop_vars([*places]).rename(lat="j", lon="i")
        field = field.assign_coords({k: (("j", "i"), v.values) for k, v in places.items()})
    ours, once = (
        co2_opinf.fit(each, method="persistence").forecast(1, region="all")
        for each in (field, field[..., :4])
    )
    np.testing.assert_allclose(ours, once, rtol=1e-9)
