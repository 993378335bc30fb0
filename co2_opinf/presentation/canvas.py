"""Drawing one snapshot of any grid: as a map, a section or a line."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from co2_opinf.arrays import Floats
from co2_opinf.field.axes import find_horizontal
from co2_opinf.field.frame import Frame

_COASTLINE_FILE = "shapefiles/natural_earth/physical/ne_110m_coastline.shp"


@dataclass(frozen=True)
class Canvas:
    """The one or two dimensions that are drawn, and the slice `fixed` of any others."""

    frame: Frame
    x: xr.DataArray
    y: xr.DataArray | None
    fixed: dict[str, int]
    is_geographic: bool

    @classmethod
    def of(cls, frame: Frame) -> "Canvas":
        grid = frame.grid
        lat, lon = (find_horizontal(grid.coords, axis) for axis in ("latitude", "longitude"))
        kept = _shaped(frame, np.ones(frame.cells.size)).notnull()
        if (
            lat is not None
            and lon is not None
            and min(lat.size, lon.size) > 1
            and lat.dims + lon.dims != 2 * lat.dims[:1]
        ):
            is_geographic = bool(np.isfinite(lat).all() and np.isfinite(lon).all())
            drawn = [lon, lat] if is_geographic else [kept[dim] for dim in lat.dims[::-1]]
        else:
            is_geographic = False
            longest = sorted(
                grid.space_dims,
                key=lambda dim: (lat is None or dim not in lat.dims, -grid.sizes[dim]),
            )
            drawn = [kept[dim] for dim in longest[:2] if grid.sizes[dim] > 1]
        drawn = [_numeric(coord) for coord in drawn] or [
            xr.DataArray([0], dims="cell", name="cell")
        ]
        shown = {dim for coord in drawn for dim in coord.dims}
        # Of the other dimensions, show the slice that has the most data.
        fixed = {
            dim: int(kept.sum(set(kept.dims) - {dim}).values.argmax())
            for dim in grid.space_dims
            if dim not in shown
        }
        return cls(frame, drawn[0], drawn[1] if len(drawn) > 1 else None, fixed, is_geographic)

    @property
    def caption(self) -> str:
        """Which slice is shown, where there is a choice."""
        grid = self.frame.grid
        at = {
            dim: grid.coords[dim][i] if dim in grid.coords else xr.DataArray(i)
            for dim, i in self.fixed.items()
        }
        places = [
            f"{dim} = {c.item()} {c.attrs.get('units', '')}".rstrip()
            for dim, c in at.items()
            if grid.sizes[dim] > 1
        ]
        return f", at {', '.join(places)}" if places else ""

    def values(self, columns: Floats) -> Floats:
        """The part that is drawn of one (n,) row of the matrix."""
        array = _shaped(self.frame, columns).isel(self.fixed)
        if self.y is None:
            return np.atleast_1d(array.values)
        return array.transpose(*dict.fromkeys(self.y.dims + self.x.dims)).values

    def add_axes(self, figure: Figure, place: tuple[int, int, int]) -> Any:
        axes = figure.add_subplot(*place)
        axes.set_xlabel(_axis_label(self.x, "degrees east" if self.is_geographic else ""))
        if self.y is not None:
            axes.set_ylabel(_axis_label(self.y, "degrees north" if self.is_geographic else ""))
            axes.set_facecolor("0.85")
        return axes

    def draw_mesh(self, axes: Any, values: Floats, **colours: Any) -> Any:
        assert self.y is not None
        x, y = self.x.values, self.y.values
        if x.ndim == 2:
            x = self.x.transpose(*self.y.dims).values
        if self.is_geographic:
            # Keep a region across the date line, or each row of a mesh, in one piece.
            x = np.unwrap(x, period=360, axis=-1)
            x = np.unwrap(x, period=360, axis=0) if x.ndim == 2 else x
            x = x - 360 * (x.max() > 361)
        if x.ndim == y.ndim == 1:
            across, up = np.argsort(x), np.argsort(y)
            x, y, values = x[across], y[up], values[np.ix_(up, across)]
        else:
            (x, y), values = map(_corners, np.broadcast_arrays(x, y)), values
        mesh = axes.pcolormesh(x, y, values, rasterized=True, **colours)
        if self.y.attrs.get("positive") == "down":
            axes.invert_yaxis()
        if self.is_geographic:
            _draw_coastlines(axes)
        return mesh


def _shaped(frame: Frame, columns: Floats) -> xr.DataArray:
    grid = frame.grid
    coords = {dim: grid.coords[dim].variable for dim in grid.space_dims if dim in grid.coords}
    return xr.DataArray(frame.on_grid(columns).reshape(grid.shape), coords, grid.space_dims)


def _numeric(coord: xr.DataArray) -> xr.DataArray:
    if coord.dtype.kind in "fiu":
        return coord
    return xr.DataArray(np.arange(coord.size), dims=coord.dims, name=f"{coord.name} number")


def _axis_label(coord: xr.DataArray, default_units: str) -> str:
    units = str(coord.attrs.get("units", default_units)).replace("_", " ")
    return f"{coord.name} ({units})" if units else str(coord.name)


def _corners(centres: Floats) -> Floats:
    padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
    return (padded[1:, 1:] + padded[1:, :-1] + padded[:-1, 1:] + padded[:-1, :-1]) / 4


def _draw_coastlines(axes: Any) -> None:
    """Only if cartopy has them on disk: asking it for them would start a download."""
    if find_spec("cartopy") is None:
        return
    import cartopy
    from cartopy.io.shapereader import Reader

    folders = (cartopy.config["pre_existing_data_dir"], cartopy.config["data_dir"])
    for file in (Path(folder) / _COASTLINE_FILE for folder in folders):
        if file.is_file():
            shapes = [
                part
                for shape in Reader(file).geometries()
                for part in getattr(shape, "geoms", [shape])
            ]
            points = np.concatenate([[*part.coords, (np.nan, np.nan)] for part in shapes])
            for turn in (-360, 0, 360):
                axes.plot(
                    points[:, 0] + turn, points[:, 1], "k", lw=0.4, scalex=False, scaley=False
                )
            return
