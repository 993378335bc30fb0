"""Giving values the names, coordinates and dates of their grid."""

from typing import Any

import xarray as xr
from numpy.typing import NDArray

from co2_opinf.arrays import Floats
from co2_opinf.field.areas import FROM_AREAS
from co2_opinf.field.calendar import DAY, Calendar
from co2_opinf.field.grid import Grid


def labelled(
    grid: Grid,
    data: Any,
    times: NDArray[Any],
    stamps: Floats,
    calendar: Calendar | None,
    leading: xr.Variable | None = None,
) -> xr.DataArray:
    """([leading], time, *grid.shape) `data` with the grid's names, coordinates and order."""
    extra = () if leading is None else leading.dims
    coords = {name: variable.copy() for name, variable in grid.coords.coords.variables.items()}
    attrs, encoding = dict(grid.attrs), {}
    for link in ("grid_mapping", "cell_measures"):
        names = [
            name
            for name in str(attrs.get(link, "")).replace(":", " ").split()
            if name in grid.coords
        ]
        text = attrs.pop(link, None)
        if names:
            encoding[link] = text
            coords |= {name: grid.coords.variables[name].copy() for name in names}
    if grid.areas[1] == FROM_AREAS and "cell_measures" not in encoding:
        coords["cell_area"] = grid.areas[0].copy()
        coords["cell_area"].attrs["standard_name"] = "cell_area"
    for variable in coords.values():
        variable.attrs.pop("bounds", None)
        variable.encoding["_FillValue"] = None
    coords[grid.time_dim] = _time_coordinate(grid, times, stamps, calendar)
    coords.update(grid.date_coords(stamps, calendar).items())
    if leading is not None:
        coords[extra[0]] = leading
    dims = (*extra, grid.time_dim, *grid.space_dims)
    array = xr.DataArray(data, coords, dims, attrs=attrs).transpose(*extra, *grid.dims)
    linked = " ".join(map(str, encoding.values())).split()
    # Left to itself, xarray omits "lat" if the grid mapping's name contains those letters.
    if auxiliary := [str(name) for name in array.coords if name not in (*dims, *linked)]:
        encoding["coordinates"] = " ".join(auxiliary)
    array.name, array.encoding = grid.name, encoding
    return array


def time_encoding(stamps: Floats, calendar: Calendar | None) -> dict[str, Any]:
    """How to store `stamps` exactly."""
    encoding: dict[str, Any] = {"_FillValue": None, "dtype": "float64"}
    if calendar:
        lengths = {"days": DAY, "hours": 3600}
        unit = next((u for u, n in lengths.items() if not (stamps % n).any()), "seconds")
        encoding |= {"units": f"{unit} since 1970-01-01", "calendar": calendar.name}
    return encoding


def _time_coordinate(
    grid: Grid, times: NDArray[Any], stamps: Floats, calendar: Calendar | None
) -> xr.Variable:
    attrs: dict[str, Any] = dict(grid.time_attrs)
    if calendar:
        attrs.pop("units", None)
        attrs.setdefault("standard_name", "time")
    return xr.Variable(grid.time_dim, times, attrs, time_encoding(stamps, calendar))
