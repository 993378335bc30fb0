"""The weighting over space: single cells, or the mean over a region."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.arrays import Flags, Floats
from co2_opinf.errors import SettingError
from co2_opinf.field.areas import angles_of
from co2_opinf.field.axes import find_horizontal
from co2_opinf.field.frame import Frame
from co2_opinf.field.grid import Grid
from co2_opinf.field.weighting import Weighting

_AXES = {"lat": "latitude", "latitude": "latitude", "lon": "longitude", "longitude": "longitude"}
_TOLERANCE = 1e-4
_LABELS_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Region:
    """What a forecast has values for: a mean over the horizontal dimensions, or else each cell.

    Attributes
    ----------
    grid : Grid
        What is left of the field's, such as its levels.
    places : Weighting
        For each cell of `grid`, the frame's columns and their shares of its area.
    dtype : numpy.dtype
        Of the values.
    """

    grid: Grid
    places: Weighting
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, frame: Frame, region: Any) -> "Region":
        """From None, ``"all"``, a boolean DataArray, or ranges by coordinate; angles in degrees."""
        grid = frame.grid
        if region is None:
            columns_of_cells = Weighting.each(frame.columns).where(frame.columns >= 0, 0)
            return cls(grid, columns_of_cells, frame.dtype)
        inside, description = _inside(frame, region)
        averaged = _averaged_dims(grid)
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
            }
            | {"region": description},
            dims=tuple(dim for dim in grid.dims if dim not in averaged),
            shape=shape,
            coords=coords,
        )
        places = Weighting.of((own, frame.weights[own] / frame.weights[own].sum()) for own in each)
        return cls(reduced, places, np.dtype(float))


def _averaged_dims(grid: Grid) -> set[Any]:
    return {dim for each in _angles(grid) for dim in each.dims} or {*grid.space_dims}


def _angles(grid: Grid) -> list[xr.DataArray]:
    found = (find_horizontal(grid.coords, axis) for axis in ("latitude", "longitude"))
    return [each for each in found if each is not None]


def _inside(frame: Frame, region: Any) -> tuple[xr.Variable, str]:
    grid = frame.grid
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
        ends = np.ravel(
            [extent.start, extent.stop] if isinstance(extent, slice) else extent
        ).tolist()
        if _are_labels(grid, coord, extent):
            within, joint = _labelled(frame, coord, ends), ", "
        elif not 0 < len(ends) <= 2 or not all(isinstance(end, Real) for end in ends):
            raise SettingError(f"The region's {name} must be two numbers, not {extent!r}.")
        else:
            within = _between(_values(grid, coord), ends[0], ends[-1], _is_longitude(grid, coord))
            joint = " to "
        inside = inside & xr.Variable(coord.dims, within)
        words.append(f"{name} {joint.join(map(str, ends))}")
    return inside, ", ".join(words)


def _are_labels(grid: Grid, coord: xr.DataArray, extent: Any) -> bool:
    """Text is. A tuple of numbers is a range; so is a list of two, unless they number stations."""
    if coord.dtype.kind not in "fiu":
        return True
    if isinstance(extent, tuple | slice) or any(coord.name == own.name for own in _angles(grid)):
        return False
    is_number_of_station = (
        len(averaged := _averaged_dims(grid)) == 1
        and set(coord.dims) == averaged
        and coord.attrs.get("units") in (None, "", "1")
        and (coord.values % 1 == 0).all()
    )
    return bool(np.size(extent) != 2 or is_number_of_station)


def _labelled(frame: Frame, coord: xr.DataArray, labels: list[Any]) -> Flags:
    """Where `coord` has one of `labels`. Each must be there, and have data."""
    grid, ours = frame.grid, coord.values[..., None]
    if coord.dtype.kind in "fiu" and all(isinstance(label, Real) for label in labels):
        same = ours == np.array(labels).astype(ours.dtype if coord.dtype.kind == "f" else float)
    else:
        same = np.char.strip(ours.astype(str)) == np.char.strip(np.array(labels).astype(str))
    has_data = xr.Variable(grid.space_dims, frame.columns.reshape(grid.shape) >= 0)
    has_data = has_data.any([dim for dim in grid.space_dims if dim not in coord.dims])
    for label, own in zip(labels, np.moveaxis(same, -1, 0), strict=True):
        if not own.any():
            known = pd.unique(coord.values.astype(str).ravel())
            nearest = ", ".join(get_close_matches(str(label), known, _LABELS_SHOWN, 0))
            way_out = " For a range, write a tuple." * (coord.dtype.kind in "fiu")
            raise SettingError(
                f"The field has no {coord.name} {label!r}. The nearest: {nearest}.{way_out}"
            )
        if not (own & has_data.transpose(*coord.dims).values).any():
            raise SettingError(
                f"The {coord.name} {label!r} has too few values to be modelled. Leave it out."
            )
    return np.asarray(same.any(axis=-1))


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
