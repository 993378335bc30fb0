"""The rule for area weights that models of version 1 were fitted with, and did not store.

It is part of that format, so it stays as it is while `field.areas` improves.
"""

import re

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.field.grid import Grid
from co2_opinf.field.sphere import mesh_areas

_AREA_NAMES = {"area", "areacella", "areacello", "cell_area", "tarea"}
_AXIS_NAMES = {
    "latitude": r"(nav_|x|t)?lat(itude)?s?(_\w+)?",
    "longitude": r"(nav_|x|t)?lon(g|gitude)?s?(_\w+)?",
}


def area_weights(grid: Grid) -> Floats:
    """(size,) relative area of each cell."""
    measures = str(grid.attrs.get("cell_measures", "")).split()[1:2]
    areas = _areas(grid.coords, measures).set_dims(grid.sizes).values.astype(float).ravel()
    known = areas < 1e19
    areas[~known] = np.median(areas[known])
    return np.maximum(areas / areas.max(), 1e-9)


def _areas(grid: xr.Dataset, measures: list[str]) -> xr.Variable:
    for name, variable in grid.variables.items():
        is_area = (
            variable.attrs.get("standard_name") == "cell_area" or str(name).lower() in _AREA_NAMES
        )
        if variable.ndim and (name in measures or (is_area and variable.dtype.kind in "fiu")):
            return variable.to_base_variable()
    lat, lon = _axis(grid, "latitude"), _axis(grid, "longitude")
    if lat is None:
        return xr.Variable((), 1.0)
    lat_bounds, lon_bounds = _bounds(grid, lat), _bounds(grid, lon)
    is_paired = lon is not None and set(lon.dims) == set(lat.dims)
    if is_paired and lat_bounds is not None and lon_bounds is not None and lat_bounds.shape[-1] > 2:
        return xr.Variable(lat.dims, _polygon_areas(lat_bounds, lon_bounds))
    if is_paired and lon is not None and lat.ndim == 2 and min(lat.shape) > 1:
        centres = (each.transpose(*lat.dims).values.astype(float) for each in (lat, lon))
        return xr.Variable(lat.dims, mesh_areas(*centres))
    if is_paired or lat.ndim > 1:
        return xr.Variable(lat.dims, np.cos(np.radians(lat.values.astype(float))))
    edges = _halfway_bounds(lat.values.astype(float)) if lat_bounds is None else lat_bounds
    bands = xr.Variable(lat.dims, np.ptp(np.sin(np.radians(np.clip(edges, -90, 90))), axis=-1))
    if lon is None or lon.ndim > 1:
        return bands
    return bands * xr.Variable(lon.dims, _widths(lon.values, lon_bounds))


def _axis(grid: xr.Dataset, axis: str) -> xr.DataArray | None:
    import cf_xarray

    with cf_xarray.set_options(warn_on_missing_variables=False):
        declared = grid.cf.coordinates.get(axis, [])
    named = [name for name in grid.variables if re.fullmatch(_AXIS_NAMES[axis], str(name), re.I)]
    for name in [*declared, *named]:
        if name in grid.coords and grid[name].ndim and grid[name].dtype.kind in "fiu":
            return grid[name]
    return None


def _bounds(grid: xr.Dataset, coord: xr.DataArray | None) -> Floats | None:
    if coord is None:
        return None
    for name in [
        *str(coord.attrs.get("bounds", "")).split(),
        f"{coord.name}_bnds",
        f"{coord.name}_bounds",
    ]:
        if name in grid.variables and grid[name].ndim == coord.ndim + 1:
            return grid[name].transpose(*coord.dims, ...).values.astype(float)
    return None


def _halfway_bounds(centres: Floats) -> Floats:
    """(n, 2) edges halfway between centres that come in any order."""
    ordered, position = np.unique(centres, return_inverse=True)
    if ordered.size == 1:
        return centres[:, None] + np.array([-0.5, 0.5])
    padded = np.pad(ordered, 1, mode="reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.column_stack([edges[:-1], edges[1:]])[position]


def _widths(lon: Floats, bounds: Floats | None) -> Floats:
    if bounds is None:
        lon, ordered = lon.astype(float), np.sort(lon)
        gaps = np.diff(ordered, append=ordered[0] + 360)
        # A region across the date line has one wide gap inside; its two ends belong together.
        if gaps[:-1].max(initial=0) > max(gaps[-1], 3 * np.median(gaps)):
            lon = np.where(lon > ordered[gaps.argmax()], lon - 360, lon)
        bounds = _halfway_bounds(lon)
    widths = np.ptp(bounds, axis=-1)
    wrapped = (widths > 270) & (widths < 360)
    return np.where(wrapped, 360 - widths, widths)


def _unit_vectors(lat: Floats, lon: Floats) -> Floats:
    lat, lon = np.radians(lat.astype(float)), np.radians(lon.astype(float))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def _polygon_areas(lat: Floats, lon: Floats) -> Floats:
    """Solid angles of polygons, as fans of spherical triangles (Van Oosterom and Strackee)."""
    corners = _unit_vectors(lat, lon)
    a, b, c = corners[..., :1, :], corners[..., 1:-1, :], corners[..., 2:, :]
    volume = np.vecdot(a, np.cross(b, c))
    angles = 2 * np.arctan2(volume, 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))
    return np.abs(angles).sum(axis=-1)
