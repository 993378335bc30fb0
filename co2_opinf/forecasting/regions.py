"""The cells that a region's mean is taken over."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.errors import SettingError
from co2_opinf.field.areas import angles_of
from co2_opinf.field.axes import find_horizontal
from co2_opinf.field.frame import Frame
from co2_opinf.field.grid import Grid

_AXES = {"lat": "latitude", "latitude": "latitude", "lon": "longitude", "longitude": "longitude"}
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Region:
    """A mean over the horizontal dimensions. Others, such as level, are left as `grid`.

    Attributes
    ----------
    columns, weights : lists of ndarrays
        For each cell of `grid`, the frame's columns and their shares of its area; may be empty.
    description : str
    """

    grid: Grid
    columns: list[Ints]
    weights: list[Floats]
    description: str

    @classmethod
    def of(cls, frame: Frame, region: Any) -> "Region":
        """From ``"all"``, a boolean DataArray, or ranges by coordinate; angles in degrees."""
        grid = frame.grid
        inside, description = _inside(grid, region)
        horizontal = [find_horizontal(grid.coords, axis) for axis in ("latitude", "longitude")]
        averaged = {dim for each in horizontal if each is not None for dim in each.dims}
        averaged = averaged or set(grid.space_dims)
        kept = [dim for dim in grid.space_dims if dim not in averaged]

        columns = xr.Variable(grid.space_dims, frame.columns.reshape(grid.shape))
        inside = inside.set_dims(grid.sizes).transpose(*grid.space_dims)
        chosen = {
            dim: np.flatnonzero(inside.any([d for d in grid.space_dims if d != dim]).values)
            for dim in kept
        }
        columns = columns.copy(data=np.where(inside.values, columns.values, -1))
        columns = columns.isel(chosen).transpose(*kept, ...)
        if not (columns.values >= 0).any():
            raise SettingError(
                f"The region ({description}) holds no cell that has data. Check its ranges "
                f"against the grid: {_extents(grid)}."
            )
        shape = columns.shape[: len(kept)]
        each = [row[row >= 0] for row in columns.values.reshape(int(np.prod(shape)), -1)]
        coords = grid.coords.drop_dims(averaged, errors="ignore").isel(
            chosen, missing_dims="ignore"
        )
        reduced = replace(
            grid,
            attrs={
                k: v for k, v in grid.attrs.items() if k not in ("cell_measures", "grid_mapping")
            },
            dims=tuple(dim for dim in grid.dims if dim not in averaged),
            shape=shape,
            coords=coords,
        )
        weights = [frame.weights[own] / frame.weights[own].sum() for own in each]
        return cls(reduced, each, weights, description)


def _inside(grid: Grid, region: Any) -> tuple[xr.Variable, str]:
    if isinstance(region, str) and region == "all":
        return xr.Variable((), True), "all cells"
    if isinstance(region, xr.DataArray):
        return _mask_on(grid, region), "a mask"
    if not isinstance(region, Mapping) or not region:
        raise SettingError(
            "region is 'all', a boolean DataArray, or ranges such as "
            f"{{'lat': (-5, 5), 'lon': (190, 240)}}, not {region!r}."
        )
    inside, words = xr.Variable((), True), []
    for name, extent in region.items():
        coord = _coordinate(grid, name)
        ends = (
            (extent.start, extent.stop) if isinstance(extent, slice) else np.ravel(extent).tolist()
        )
        if coord.dtype.kind not in "fiu":
            within: Flags = np.isin(coord.values.astype(str), np.array(ends).astype(str))
        elif len(ends) > 2 or not ends or not all(isinstance(end, Real) for end in ends):
            raise SettingError(f"The region's {name} must be two numbers, not {extent!r}.")
        else:
            within = _between(_values(grid, coord), ends[0], ends[-1], _is_longitude(grid, coord))
        inside = inside & xr.Variable(coord.dims, within)
        words.append(f"{name} {' to '.join(map(str, ends))}")
    return inside, ", ".join(words)


def _values(grid: Grid, coord: xr.DataArray) -> Floats:
    """Those of `coord`, and in degrees if it is an angle."""
    axes = [find_horizontal(grid.coords, axis) for axis in ("latitude", "longitude")]
    names = [None if axis is None else axis.name for axis in axes]
    is_horizontal = axes[0] is not None and coord.name is not None and coord.name in names
    if is_horizontal and (angles := angles_of(grid.coords)[names.index(coord.name)]):
        return xr.Variable(angles.dims, angles.centres).transpose(*coord.dims).values
    in_radians = str(coord.attrs.get("units")).strip().lower() in ("rad", "radian", "radians")
    return np.degrees(coord.values.astype(float)) if in_radians else coord.values


def _between(values: Floats, first: float, last: float, is_longitude: bool) -> Flags:
    """Longitudes go east from `first` to `last`, in either convention; others in either order."""
    values, slack = values.astype(float), 3e-7 * max(abs(first), abs(last))
    if not is_longitude:
        return (min(first, last) - slack <= values) & (values <= max(first, last) + slack)
    width = 360 if last - first >= 360 else (last - first) % 360
    return (values - first + _TOLERANCE) % 360 <= width + 2 * _TOLERANCE


def _coordinate(grid: Grid, name: Any) -> xr.DataArray:
    # On a rotated grid, "lat" is the true latitude whatever that is called.
    if name in grid.coords.coords:
        return grid.coords[name]
    if name in _AXES and (found := find_horizontal(grid.coords, _AXES[name])) is not None:
        return found
    if name in grid.space_dims:
        return xr.DataArray(np.arange(grid.sizes[name]), dims=name)
    raise SettingError(
        f"The field has no {name!r} to choose a region by. It has: {_extents(grid)}."
    )


def _is_longitude(grid: Grid, coord: xr.DataArray) -> bool:
    longitude = find_horizontal(grid.coords, "longitude")
    is_angle = coord.attrs.get("units") not in ("m", "km")
    return longitude is not None and longitude.name == coord.name and is_angle


def _mask_on(grid: Grid, mask: xr.DataArray) -> xr.Variable:
    """`mask` in the grid's own order. Cells that it does not have are outside."""
    values = np.asarray(mask.fillna(0).values)
    if not set(mask.dims) <= set(grid.space_dims) or not np.isin(values, (0, 1)).all():
        raise SettingError(
            f"A region's mask must be True or False, over some of {', '.join(grid.space_dims)}; "
            f"this one holds {mask.dtype} over {', '.join(map(str, mask.dims)) or 'no dimension'}."
        )
    inside = xr.Variable(mask.dims, values.astype(bool))
    for dim in map(str, mask.dims):
        if dim in mask.coords and dim in grid.coords.coords:
            ours, theirs = grid.coords[dim].values[:, None], mask[dim].values
            if ours.dtype.kind in "fiu" and theirs.dtype.kind in "fiu":
                apart = ours - theirs.astype(float)
                apart = (
                    (apart + 180) % 360 - 180 if _is_longitude(grid, grid.coords[dim]) else apart
                )
                same = np.abs(apart) <= 1e-6 * np.abs(ours).max()
            else:
                same = ours.astype(str) == theirs.astype(str)
            if not same.any(axis=0).all():
                raise SettingError(
                    f"The region's mask has another {dim} than the field. Regrid it."
                )
            inside = inside.isel({dim: same.argmax(axis=1)}) & xr.Variable(dim, same.any(axis=1))
        elif mask.sizes[dim] != grid.sizes[dim]:
            raise SettingError(
                f"The region's mask is not as long in {dim} as the field. Regrid it."
            )
    return inside


def _extents(grid: Grid) -> str:
    return (
        ", ".join(
            f"{name} {np.nanmin(_values(grid, coord)):g} to {np.nanmax(_values(grid, coord)):g}"
            if coord.dtype.kind in "fiu"
            else str(name)
            for name, coord in grid.coords.coords.items()
            if coord.ndim
        )
        or "no coordinates"
    )
