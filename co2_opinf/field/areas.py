"""How much of the Earth each cell of a grid stands for."""

import re
from typing import NamedTuple

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.field import sphere
from co2_opinf.field.axes import bounds_names, find_horizontal, is_projected

EARTH_RADIUS_METRES = 6_371_000.0
FROM_AREAS, FROM_BOUNDS, FROM_LATITUDE = "cell areas", "cell bounds", "latitude"
FROM_POINTS, FROM_PLANE = "the spacing of the points", "projected coordinates"
EQUAL = "nothing (no latitude: all cells count alike)"
SCATTERED = "nothing (scattered points count alike)"

_AREA_NAMES = re.compile(r"area(cell[aor]?|_?t)?|(cell|grid|gridbox)_?area|tarea", re.IGNORECASE)
_AREA_UNITS = re.compile(r".*(2|²|square.*|sq\b.*)|ha|hectares?|sr|steradians?|1?", re.IGNORECASE)
_FILL_VALUES_FROM = 1e19


class _Angles(NamedTuple):
    """A latitude or longitude in degrees, with NaN for fill values."""

    dims: tuple[str, ...]
    centres: Floats
    bounds: Floats | None


def is_area(name: object, variable: xr.Variable) -> bool:
    """Whether a variable is marked or named as the areas of cells."""
    standard_name, units = variable.attrs.get("standard_name"), variable.attrs.get("units", "")
    is_named = _AREA_NAMES.fullmatch(str(name)) and _AREA_UNITS.fullmatch(str(units).strip())
    return (
        variable.dtype.kind in "fiu"
        and name not in variable.dims
        and (standard_name == "cell_area" or bool(is_named and "burn" not in str(standard_name)))
    )


def cell_areas(grid: xr.Dataset, measures: list[str]) -> tuple[xr.Variable, str]:
    """Areas over the horizontal dimensions of `grid`, and what they were taken from.

    An area that is not known is NaN.

    Parameters
    ----------
    measures : list of str
        The variable that the field's ``cell_measures`` attribute names as its area, if any.
    """
    given = {name: each for name, each in grid.variables.items() if each.ndim}
    declared = [name for name in given if given[name].attrs.get("standard_name") == "cell_area"]
    for name in [*measures, *declared, *given]:
        if name in given and (name in measures or is_area(name, given[name])):
            values = given[name].values
            known = np.where((values >= 0) & (values < _FILL_VALUES_FROM), values, np.nan)
            if (known > 0).any():
                areas = given[name].to_base_variable().copy(data=known)
                return areas, areas.attrs.get("derived_from", FROM_AREAS)
    lat, lon = angles_of(grid)
    if lat is None:
        return _plane_areas(grid)
    if lon is not None and set(lon.dims) == set(lat.dims):
        found = _paired_areas(lat, lon)
    else:
        found = _crossed_areas(lat, lon)
    return found[0] * EARTH_RADIUS_METRES**2, found[1]


def places_of(grid: xr.Dataset) -> xr.Variable:
    """Over the horizontal dimensions, a number that is the same only for copies of one cell.

    A global grid may hold both 0 and 360 degrees, or repeat its edges as a halo. Stations in one
    place are no copies.
    """
    lat, lon = angles_of(grid)
    if lat is None or lon is None or (lat.dims == lon.dims and len(lat.dims) == 1):
        return xr.Variable((), 0)
    points = _in_last_digits(lon.centres) % _in_last_digits(np.array(360.0))
    if lat.dims == lon.dims:
        points = points + 1j * _in_last_digits(lat.centres)
    numbers = np.unique(points, return_inverse=True, equal_nan=False)[1]
    return xr.Variable(lon.dims, numbers.reshape(points.shape))


def _in_last_digits(degrees: Floats) -> Floats:
    # As far as float32 holds a longitude.
    return np.round(degrees * 1e4)


def angles_of(grid: xr.Dataset) -> tuple[_Angles | None, _Angles | None]:
    lat, lon = find_horizontal(grid, "latitude"), find_horizontal(grid, "longitude")
    if lat is None:
        # A rotation of the sphere keeps areas.
        lat, lon = (_rotated(grid, axis) for axis in ("latitude", "longitude"))
    if lat is None:
        return None, None
    # Without units, only a grid that just spans the globe in radians is surely in radians.
    spans_globe = (
        lon is not None
        and 2.5 < np.ptp(lat.values) < np.pi + 1e-4
        and 5.5 < np.ptp(lon.values) < 2 * np.pi + 1e-4
        and np.abs(lat.values).max() < np.pi / 2 + 1e-4
    )
    latitudes = _in_degrees(grid, lat, 90.01, spans_globe)
    # What runs on past the poles is a count of rows or a distance, whatever it is called.
    beyond = np.abs(lat.values[np.isnan(latitudes.centres)])
    if np.isnan(latitudes.centres).all() or np.unique(beyond[np.isfinite(beyond)]).size > 2:
        return None, None
    if lon is not None and set(lon.dims) == set(lat.dims):
        lon = lon.transpose(*lat.dims)
    return latitudes, None if lon is None else _in_degrees(grid, lon, 900, spans_globe)


def _rotated(grid: xr.Dataset, axis: str) -> xr.DataArray | None:
    for name, coord in grid.coords.variables.items():
        if coord.ndim and (
            coord.attrs.get("standard_name") == f"grid_{axis}" or name == f"r{axis[:3]}"
        ):
            return grid[name]
    return None


def _in_degrees(grid: xr.Dataset, coord: xr.DataArray, most: float, spans_globe: bool) -> _Angles:
    own_units = coord.attrs.get("units", "radians" if spans_globe else "degrees")

    def degrees(variable: xr.Variable, most: float) -> Floats:
        values = variable.values.astype(float)
        if str(variable.attrs.get("units") or own_units).strip().lower().startswith("rad"):
            values = np.degrees(values)
        return np.where(np.abs(values) <= most, values, np.nan)

    bounds = None
    for name in bounds_names(coord.name, coord):
        edges = grid.variables.get(name)
        if edges is not None and edges.ndim == coord.ndim + 1 and set(coord.dims) < set(edges.dims):
            # The edges of a cell at the pole may be written as lying past it.
            bounds = degrees(edges.transpose(*coord.dims, ...), 2 * most if most < 180 else most)
            break
    return _Angles(tuple(map(str, coord.dims)), degrees(coord.variable, most), bounds)


def _crossed_areas(lat: _Angles, lon: _Angles | None) -> tuple[xr.Variable, str]:
    """Solid angles where latitude and longitude have dimensions of their own."""
    if len(lat.dims) > 1:
        return xr.Variable(lat.dims, np.cos(np.radians(lat.centres))), FROM_LATITUDE
    guessed = sphere.band_heights(sphere.halfway_edges(_filled(lat.centres)))
    heights, source = guessed, FROM_LATITUDE
    if lat.bounds is not None:
        heights, source = _bounded_or(sphere.band_heights(_extremes(lat.bounds)), guessed, source)
    if lon is None or len(lon.dims) > 1:
        return xr.Variable(lat.dims, 2 * np.pi * heights), source
    widths = sphere.longitude_widths(_filled(lon.centres))
    if lon.bounds is not None:
        widths, _ = _bounded_or(
            sphere.bounded_widths(lon.centres, _extremes(lon.bounds)), widths, ""
        )
    return xr.Variable(lat.dims + lon.dims, np.outer(heights, widths)), source


def _paired_areas(lat: _Angles, lon: _Angles) -> tuple[xr.Variable, str]:
    """Solid angles where each cell has a latitude and a longitude of its own."""
    shape, bounded = lat.centres.shape, None
    if lat.bounds is not None and lon.bounds is not None and lat.bounds.shape == lon.bounds.shape:
        if lat.bounds.shape[-1] > 2:
            bounded = sphere.polygon_areas(lat.bounds, lon.bounds)
        else:
            widths = sphere.bounded_widths(lon.centres, lon.bounds)
            bounded = sphere.band_heights(lat.bounds) * widths
        if (bounded > 0).all():
            return xr.Variable(lat.dims, bounded), FROM_BOUNDS
    if len(shape) == 2 and min(shape) > 1:
        areas, source = sphere.mesh_areas(lat.centres, lon.centres), FROM_LATITUDE
    elif (found := sphere.point_areas(lat.centres.ravel(), lon.centres.ravel())) is not None:
        areas, source = found.reshape(shape), FROM_POINTS
    else:
        areas, source = np.ones(shape), SCATTERED
    if bounded is not None:
        areas, source = _bounded_or(
            bounded, areas if source != SCATTERED else areas * np.nan, source
        )
    return xr.Variable(lat.dims, areas if (areas > 0).any() else np.ones(shape)), source


def _bounded_or(bounded: Floats, guessed: Floats, source: str) -> tuple[Floats, str]:
    """Sizes from bounds, but `guessed` ones where those are empty; and which gave most of them."""
    is_sound = bounded > 0
    if is_sound.mean() < 0.5:
        return guessed, source
    return np.where(is_sound, bounded, guessed), FROM_BOUNDS


def _extremes(bounds: Floats) -> Floats:
    """(n, 2) lowest and highest of bounds that may be padded with NaN."""
    return np.stack([np.fmin.reduce(bounds, axis=-1), np.fmax.reduce(bounds, axis=-1)], axis=-1)


def _filled(centres: Floats) -> Floats:
    known = np.flatnonzero(np.isfinite(centres))
    rows = np.arange(centres.size)
    return np.interp(rows, known, centres[known]) if known.size else rows.astype(float)


def _plane_areas(grid: xr.Dataset) -> tuple[xr.Variable, str]:
    """Areas on a map, in the square of its own units."""
    areas = xr.Variable((), 1.0)
    for name, coord in grid.coords.variables.items():
        if coord.dims == (name,) and is_projected(name, coord):
            edges = sphere.halfway_edges(_filled(coord.values.astype(float)))
            areas = areas * xr.Variable(coord.dims, np.ptp(edges, axis=-1))
    return areas, FROM_PLANE if areas.ndim else EQUAL
