"""Drawing one snapshot of any grid: as a map, a section or a line."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import printable
from co2_opinf.field.areas import angles_of
from co2_opinf.field.axes import find_horizontal, is_projected
from co2_opinf.field.frame import Frame
from co2_opinf.field.grid import Grid

DIVERGING = "RdBu_r"

_COASTLINE_FILE = "shapefiles/natural_earth/physical/ne_110m_coastline.shp"
_FEW_STATIONS = 12
# A few extreme cells should not wash out the rest.
_CLIPPED_PERCENT = 0.5


@dataclass(frozen=True)
class Canvas:
    """The one or two coordinates that are drawn, and the slice `fixed` of any other dimensions."""

    frame: Frame
    x: xr.DataArray
    y: xr.DataArray | None
    fixed: dict[str, int]
    is_geographic: bool
    stride: int = 1

    @classmethod
    def of(cls, frame: Frame) -> "Canvas":
        grid = frame.grid
        plane = _projected(grid)
        globe = [] if plane else _geographic(grid)
        if globe and globe[0].dims == globe[1].dims and globe[0].ndim == 1:
            # Stations make a map only if there are many.
            globe = globe if globe[0].size > _FEW_STATIONS else []
        drawn = plane or globe or _longest(grid)
        shown = {dim for coord in drawn for dim in coord.dims}
        kept = xr.Variable(grid.space_dims, frame.columns.reshape(grid.shape) >= 0)
        # Of the other dimensions, show the slice that has the most data.
        fixed = {
            dim: int(kept.sum([d for d in grid.space_dims if d != dim]).values.argmax())
            for dim in grid.space_dims
            if dim not in shown
        }
        return cls(frame, drawn[0], drawn[1] if len(drawn) > 1 else None, fixed, bool(globe))

    def thinned(self, most: int) -> "Canvas":
        """With every so many rows and columns left, which makes about `most` cells or fewer."""
        stride = int(np.ceil((self.cells.size / most) ** (1 / self.cells.ndim)))
        x, y = (
            c if c is None else c[(slice(None, None, stride),) * c.ndim] for c in (self.x, self.y)
        )
        assert x is not None
        return replace(self, x=x, y=y, stride=stride * self.stride)

    @property
    def is_few_series(self) -> bool:
        """Whether the field is one series or a few stations, which time plots show best."""
        return self.cells.ndim == 1 and self.frame.cells.size <= _FEW_STATIONS

    @property
    def caption(self) -> str:
        """Which slice is shown, where there is a choice."""
        place = place_name(self.frame.grid, self.fixed)
        return f", at {place}" if place else ""

    @cached_property
    def cells(self) -> Ints:
        """The grid's number of each cell that is drawn, laid out as it is drawn."""
        grid = self.frame.grid
        cells = xr.Variable(grid.space_dims, np.arange(grid.size).reshape(grid.shape))
        cells = cells.isel(self.fixed)
        if self.y is None:
            return np.atleast_1d(cells.values)[:: self.stride]
        cells = cells.transpose(*dict.fromkeys(self.y.dims + self.x.dims))
        return cells.values[(slice(None, None, self.stride),) * cells.ndim]

    def values(self, columns: Floats) -> Floats:
        """The part that is drawn of one (n,) row of the matrix."""
        return self.frame.on_grid(columns)[self.cells]

    def label(self, axes: Axes) -> None:
        axes.set_xlabel(_axis_label(self.x))
        if self.y is not None:
            axes.set_ylabel(_axis_label(self.y))
            axes.set_facecolor("0.85")

    def draw(self, axes: Axes, values: Floats, **colours: Any) -> Any:
        """`values` in colour, on a canvas that has two coordinates."""
        assert self.y is not None
        x, y = self.x.values, self.y.values
        if values.ndim == 1:
            size = np.clip(4000 / values.size, 2, 40)
            drawn: Any = axes.scatter(x, y, size, values, lw=0, rasterized=True, **colours)
        else:
            if self.is_geographic:
                # Keep a region across the date line, or each row of a mesh, in one piece.
                x = np.unwrap(x, period=360, axis=-1)
                x = np.unwrap(x, period=360, axis=0) if x.ndim == 2 else x
                x = x - 360 * (x.max() > 361 and x.min() >= 180)
            if x.ndim == y.ndim == 1:
                across, up = np.argsort(x), np.argsort(y)
                x, y, values = x[across], y[up], values[np.ix_(up, across)]
            with warnings.catch_warnings():
                # The rows of a curvilinear grid rise and fall, and are drawn rightly all the same.
                warnings.filterwarnings("ignore", "The input coordinates to pcolormesh")
                drawn = axes.pcolormesh(x, y, values, shading="nearest", rasterized=True, **colours)
        if self.y.attrs.get("positive") == "down":
            axes.invert_yaxis()
        if self.is_geographic:
            axes.set_ylim(np.clip(axes.get_ylim(), -90, 90).tolist())
            _draw_coastlines(axes)
        return drawn

    def draw_bars(self, axes: Axes, values: Floats, **style: Any) -> None:
        """A named bar for each of a few stations."""
        kept = self.frame.columns[self.cells] >= 0
        names = [cell_name(self.frame.grid, cell) for cell in self.cells[kept]]
        axes.bar(np.arange(len(names)), values[kept], **style)
        names = [name.removeprefix(f"{self.x.dims[0]} = ") for name in names]
        axes.set_xticks(np.arange(len(names)), names, rotation=30, ha="right", fontsize="small")
        axes.set_xlabel("")


def colour_scale(values: Any, *, is_signed: bool, more_is_blue: bool = False) -> dict[str, Any]:
    """Colours for all of `values`. Signed ones are centred on 0, unless they lie to one side."""
    known = np.asarray(values)[np.isfinite(values)]
    ends = [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT]
    low, high = np.percentile(known, ends) if known.size else (0, 0)
    if is_signed and low <= 0 <= high:
        return centred_scale(np.array([low, high])) | ({"cmap": "RdBu"} if more_is_blue else {})
    more, less = ("Blues", "Reds_r") if more_is_blue else ("Reds", "Blues_r")
    cmap = "viridis" if not is_signed else more if low > 0 else less
    return {"cmap": cmap, "vmin": low, "vmax": high}


def centred_scale(values: Any) -> dict[str, Any]:
    reach = np.percentile(np.nan_to_num(np.abs(values)), 100 - _CLIPPED_PERCENT) or 1
    return {"cmap": DIVERGING, "vmin": -reach, "vmax": reach}


def place_name(grid: Grid, indices: dict[str, Any]) -> str:
    """The place at these `indices` of some dimensions, as in "level = 850 hPa"."""
    words = []
    for dim, index in indices.items():
        if grid.sizes[dim] > 1:
            along = [c for c in grid.coords.coords.values() if c.dims == (dim,)]
            names = [c for c in along if c.name == dim or c.dtype.kind in "OSU"] or along[:2]
            for coord in names[:2] or [xr.DataArray(np.arange(index + 1), name=dim)]:
                value = coord.values[index]
                value = f"{value:.6g}" if coord.dtype.kind == "f" else np.asarray(value).astype(str)
                words.append(f"{coord.name} = {value} {_units(coord)}".rstrip())
    return printable(", ".join(words))


def cell_name(grid: Grid, cell: int) -> str:
    indices = np.unravel_index(cell, grid.shape) if grid.shape else ()
    return place_name(grid, dict(zip(grid.space_dims, indices, strict=True)))


def _projected(grid: Grid) -> list[xr.DataArray]:
    """The x and y of a map projection, if the grid has them."""
    coords = [grid.coords[dim] for dim in reversed(grid.space_dims) if dim in grid.coords]
    found = [c for c in coords if c.size > 1 and is_projected(c.name, c.variable)]

    def is_northing(coord: xr.DataArray) -> bool:
        words = f"{coord.name} {coord.attrs.get('axis')} {coord.attrs.get('standard_name')}"
        return bool({"y", "northing", "lat", "projection_y_coordinate"} & {*words.lower().split()})

    return sorted(found, key=is_northing) if len(found) == 2 else []


def _geographic(grid: Grid) -> list[xr.DataArray]:
    """Longitude and latitude in degrees, if they place every cell on a map."""
    lat, lon = (find_horizontal(grid.coords, axis) for axis in ("latitude", "longitude"))
    north, east = angles_of(grid.coords)
    if lat is None or lon is None or north is None or east is None or min(lat.size, lon.size) < 2:
        return []
    if not (np.isfinite(north.centres).all() and np.isfinite(east.centres).all()):
        return []
    x = xr.DataArray(east.centres, dims=east.dims, name=lon.name, attrs={"units": "degrees east"})
    y = xr.DataArray(
        north.centres, dims=north.dims, name=lat.name, attrs={"units": "degrees north"}
    )
    if max(x.ndim, y.ndim) > 1:
        y, x = xr.broadcast(y, x)
    return [x, y] if y.ndim <= 2 else []


def _longest(grid: Grid) -> list[xr.DataArray]:
    """The one or two dimensions with most to show: those of the latitude, and then the longest."""
    lat = find_horizontal(grid.coords, "latitude")
    own = () if lat is None else lat.dims
    dims = sorted(grid.space_dims, key=lambda dim: (dim not in own, -grid.sizes[dim]))
    if len(own) == 2:
        dims = [str(dim) for dim in reversed(own)]
    dims = [dim for dim in dims if grid.sizes[dim] > 1][:2]
    return [_numeric(grid, dim) for dim in dims] or [xr.DataArray([0], dims="cell", name="cell")]


def _numeric(grid: Grid, dim: str) -> xr.DataArray:
    if dim in grid.coords and grid.coords[dim].dtype.kind in "fiu":
        return grid.coords[dim]
    return xr.DataArray(np.arange(grid.sizes[dim]), dims=dim, name=f"{dim} number")


def _units(coord: xr.DataArray) -> str:
    return str(coord.attrs.get("units", "")).replace("_", " ")


def _axis_label(coord: xr.DataArray) -> str:
    return printable(f"{coord.name} ({_units(coord)})" if _units(coord) else str(coord.name))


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
