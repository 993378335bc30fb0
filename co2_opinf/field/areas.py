"""How much of the Earth each cell of a grid stands for."""

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.field.axes import find_horizontal, linked_names

EARTH_RADIUS_METRES = 6_371_000.0
FROM_AREAS, FROM_BOUNDS, FROM_LATITUDE = "cell areas", "cell bounds", "latitude"
EQUAL = "nothing (no latitude: all cells count alike)"

_AREA_NAMES = {"area", "areacella", "areacello", "cell_area", "tarea"}


def is_area(name: object, variable: xr.Variable) -> bool:
    """Whether a variable holds the areas of cells."""
    return variable.dtype.kind in "fiu" and (
        variable.attrs.get("standard_name") == "cell_area" or str(name).lower() in _AREA_NAMES
    )


def cell_areas(grid: xr.Dataset, measures: list[str]) -> tuple[xr.Variable, str]:
    """Areas over the horizontal dimensions of `grid`, and what they were taken from.

    Parameters
    ----------
    measures : list of str
        Variables that the field's ``cell_measures`` attribute names.
    """
    for name, variable in grid.variables.items():
        if variable.ndim and (name in measures or is_area(name, variable)):
            return variable.to_base_variable(), variable.attrs.get("derived_from", FROM_AREAS)
    lat, lon = find_horizontal(grid, "latitude"), find_horizontal(grid, "longitude")
    if lat is None:
        return xr.Variable((), 1.0), EQUAL
    lat_bounds, lon_bounds = _bounds(grid, lat), _bounds(grid, lon)
    source = FROM_LATITUDE
    if lon is not None and set(lon.dims) == set(lat.dims):
        if lat_bounds is not None and lon_bounds is not None and lat_bounds.shape[-1] > 2:
            steradians, source = _polygon_areas(lat_bounds, lon_bounds), FROM_BOUNDS
        elif lat.ndim == 2 and min(lat.shape) > 1:
            steradians = _mesh_areas(lat.values, lon.transpose(*lat.dims).values)
        else:
            steradians = np.cos(np.radians(lat.values.astype(float)))
        areas = xr.Variable(lat.dims, steradians)
    elif lat.ndim > 1:
        areas = xr.Variable(lat.dims, np.cos(np.radians(lat.values.astype(float))))
    else:
        if lat_bounds is None:
            lat_bounds = _halfway_bounds(lat.values.astype(float))
        else:
            source = FROM_BOUNDS
        sines = np.sin(np.radians(np.clip(lat_bounds, -90, 90)))
        # Unlike cos(latitude), a band keeps some area at the pole.
        areas = xr.Variable(lat.dims, np.ptp(sines, axis=-1))
        if lon is None or lon.ndim > 1:
            areas = areas * 2 * np.pi
        else:
            areas = areas * xr.Variable(lon.dims, np.radians(_widths(lon.values, lon_bounds)))
    return areas * EARTH_RADIUS_METRES**2, source


def _bounds(grid: xr.Dataset, coord: xr.DataArray | None) -> Floats | None:
    if coord is None:
        return None
    for name in [*linked_names(coord, "bounds"), f"{coord.name}_bnds", f"{coord.name}_bounds"]:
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


def _mesh_areas(lat: Floats, lon: Floats) -> Floats:
    """Solid angles from the spacing of centres: cos(latitude) is wrong on a rotated grid."""
    centres, sides = _unit_vectors(lat, lon), []
    for axis in (0, 1):
        steps = np.moveaxis(np.diff(centres, axis=axis), axis, 0)
        before, after = np.concatenate([steps[:1], steps]), np.concatenate([steps, steps[-1:]])
        # Ocean models put dummy coordinates on land, so trust the nearer neighbour.
        nearer = np.vecdot(before, before) < np.nan_to_num(np.vecdot(after, after), nan=np.inf)
        sides.append(np.moveaxis(np.where(nearer[..., None], before, after), 0, axis))
    return np.linalg.norm(np.cross(sides[0], sides[1]), axis=-1)
