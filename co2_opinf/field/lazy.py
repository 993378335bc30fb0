"""Labelled arrays on a grid, whose values are worked out only when someone asks for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.areas import FROM_AREAS, FROM_BOUNDS
from co2_opinf.field.grid import Grid
from co2_opinf.field.record import Record
from co2_opinf.field.stamps import DAY, Calendar

# Gives (members, steps, cells) values for slices of the members and the steps, and cell numbers.
Evaluate = Callable[[slice, slice, Ints], Floats]

_EAGER_VALUES = 2**22
_CHUNK_VALUES, _CHUNK_STEPS, _CHUNK_MEMBERS = 2**21, 128, 8
_RECORD_CHUNK_VALUES = 2**22
_records: WeakValueDictionary[str, Record] = WeakValueDictionary()


def record_array(record: Record) -> xr.DataArray:
    """`record` as a Dask-backed array."""
    grid, shape = record.grid, (len(record), *record.grid.shape)
    rows = max(1, _RECORD_CHUNK_VALUES // grid.size)
    data = _dask_array(_RecordValues(shape, record.dtype, record), (rows, *grid.shape))
    times = record.calendar.dates(record.stamps) if record.calendar else record.stamps
    array = labelled(grid, data, times, record.stamps, record.calendar)
    areas, source = grid.areas
    if source == FROM_BOUNDS:
        # A DataArray cannot hold bounds, so it carries what they are needed for.
        attrs = {"standard_name": "cell_area", "units": "m2", "derived_from": source}
        array = array.assign_coords(cell_area=xr.Variable(areas.dims, areas.values, attrs))
    _records[array.data.name] = record
    return array


def read_directly(record: Record, array: xr.DataArray) -> Record:
    """Point `record`, which was made of `array`, at the files if `record_array` made that array."""
    known = _records.get(array.data.name) if array.chunks else None
    if known is None or known.grid.time_dim != record.grid.time_dim:
        return record
    return replace(
        known.select(record.row_in_piece),
        grid=record.grid,
        stamps=record.stamps,
        calendar=record.calendar,
    )


def computed_values(
    grid: Grid, members: int, steps: int, dtype: np.dtype[Any], evaluate: Evaluate
) -> Any:
    """(members, steps, *grid.shape) values: NumPy if they are few, else Dask."""
    values = _ComputedValues((members, steps, *grid.shape), dtype, evaluate)
    if prod(values.shape) <= _EAGER_VALUES:
        return values[(slice(None),) * len(values.shape)]
    # Chunks are cut in space too, so that one place's series does not build the globe.
    room = _CHUNK_VALUES // (min(steps, _CHUNK_STEPS) * min(members, _CHUNK_MEMBERS))
    space: list[int] = []
    for size in reversed(grid.shape):
        space.insert(0, min(size, max(room, 1)))
        room //= space[0]
    chunk_steps = min(steps, max(1, _CHUNK_VALUES // (prod(space) * min(members, _CHUNK_MEMBERS))))
    chunk_members = max(1, _CHUNK_VALUES // (chunk_steps * prod(space)))
    return _dask_array(values, (chunk_members, chunk_steps, *space))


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


def _time_coordinate(
    grid: Grid, times: NDArray[Any], stamps: Floats, calendar: Calendar | None
) -> xr.Variable:
    attrs: dict[str, Any] = dict(grid.time_attrs)
    encoding: dict[str, Any] = {"_FillValue": None, "dtype": "float64"}
    if calendar:
        attrs.pop("units", None)
        attrs.setdefault("standard_name", "time")
        lengths = {"days": DAY, "hours": 3600}
        unit = next((u for u, n in lengths.items() if not (stamps % n).any()), "seconds")
        encoding |= {"units": f"{unit} since 1970-01-01", "calendar": calendar.name}
    return xr.Variable(grid.time_dim, times, attrs, encoding)


def _dask_array(values: "_Values", chunks: tuple[int, ...]) -> Any:
    # dask.array is slow to import, and an experiment does not need it.
    import dask.array

    meta = np.empty((0,) * values.ndim, values.dtype)
    return dask.array.from_array(values, chunks, f"co2-opinf-{uuid4()}", meta=meta, fancy=False)


@dataclass(frozen=True, eq=False)
class _Values:
    """What Dask needs of an array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __dask_tokenize__(self) -> str:
        return str(uuid4())


@dataclass(frozen=True, eq=False)
class _RecordValues(_Values):
    record: Record

    def __getitem__(self, key: tuple[Any, ...]) -> Floats:
        rows = np.arange(self.shape[0])[key[0]]
        out = np.empty((rows.size, self.record.grid.size), self.dtype)
        values = self.record.read(rows.ravel(), out=out).reshape(*rows.shape, *self.shape[1:])
        return values[(*[slice(None)] * rows.ndim, *key[1:])]


@dataclass(frozen=True, eq=False)
class _ComputedValues(_Values):
    evaluate: Evaluate

    def __getitem__(self, key: tuple[Any, ...]) -> Floats:
        spans = [k if isinstance(k, slice) else slice(k, k + 1 or None) for k in key]
        cells = np.zeros((), int)
        for size, span in zip(self.shape[2:], spans[2:], strict=True):
            cells = cells[..., None] * size + np.arange(size)[span]
        values = self.evaluate(spans[0], spans[1], cells.ravel())
        values = values.reshape(*values.shape[:2], *cells.shape)
        return values[tuple(slice(None) if isinstance(k, slice) else 0 for k in key)]
