"""A record as a lazy xarray object, and the way back from that object to its parts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError
from co2_opinf.field.areas import FROM_BOUNDS
from co2_opinf.field.calendar import DAY
from co2_opinf.field.decoding import INTERVAL_COORDINATES
from co2_opinf.field.grid import NO_OTHER_FLAGS_ATTRIBUTE
from co2_opinf.field.labelling import labelled
from co2_opinf.field.lazy import dask_array
from co2_opinf.reading.record import Record

_CHUNK_VALUES = 2**22


def lazy_field(record: Record) -> xr.DataArray:
    """`record` as a Dask-backed array, with the flags masked that all its steps show."""
    grid, shape = record.grid, (len(record), *record.grid.shape)
    rows = max(1, _CHUNK_VALUES // grid.size)
    data = dask_array(shape, record.dtype, _RecordValues(record), (rows, *grid.shape))
    times = record.calendar.dates(record.stamps) if record.calendar else record.stamps
    array = labelled(grid, data, times, record.stamps, record.calendar)
    areas, source = grid.areas
    if source == FROM_BOUNDS:
        # A DataArray cannot hold bounds, so it carries what they are needed for.
        attrs = {"standard_name": "cell_area", "units": "m2", "derived_from": source}
        array = array.assign_coords(cell_area=xr.Variable(areas.dims, areas.values, attrs))
    if not record.finds_flags:
        array.attrs[NO_OTHER_FLAGS_ATTRIBUTE] = "true"
    return array.assign_coords(_intervals(record))


def _intervals(record: Record) -> dict[str, xr.Variable]:
    """Coordinates for the intervals of its steps, unless their stamps plainly mark those."""
    if not (record.calendar and record.calendar.interval):
        return {}
    try:
        timed = record.timed()
    except DataError:
        return {}
    edges = timed.clock.bounds(timed.steps)
    bare = replace(timed.clock, calendar=replace(record.calendar, interval=()))
    if bare.has_known_bounds and np.array_equal(edges, bare.bounds(timed.steps)):
        return {}
    days = (edges.T - record.stamps) / DAY
    return {
        name: xr.Variable(record.grid.time_dim, own)
        for name, own in zip(INTERVAL_COORDINATES, days, strict=True)
    }


def read_directly(record: Record, array: xr.DataArray) -> Record:
    """Point `record`, which was made of `array`, at the files if `lazy_field` made that array."""
    # Dask keeps what an array was made from under this key, until it is cut or computed with.
    graph = getattr(array.data, "dask", {}) if array.chunks else {}
    values = getattr(graph.get(f"original-{array.data.name}"), "get", None) if graph else None
    if not isinstance(values, _RecordValues):
        return record
    known, grid = values.record, record.parts[0].grid
    is_as_made = (known.grid.dims, known.finds_flags) == (grid.dims, record.finds_flags)
    if not is_as_made or record.grid is not grid:
        return record
    known = replace(known.select(record.row_in_part), grid=grid)
    is_dated_alike = known.calendar and known.calendar.matches(record.calendar)
    if is_dated_alike and np.array_equal(known.stamps.round(), record.stamps.round()):
        # Only the files know their time bounds.
        return known
    return replace(known, stamps=record.stamps, calendar=record.calendar)


@dataclass(frozen=True, eq=False)
class _RecordValues:
    record: Record
    _screened: list[Record] = field(default_factory=list)

    def __call__(self, key: tuple[Any, ...]) -> Floats:
        # Not before: a sample may cost as much as the whole. Two threads would find the same.
        if not self._screened:
            self._screened.append(self.record.screened())
        rows = np.arange(len(self.record))[key[0]]
        out = np.empty((rows.size, self.record.grid.size), self.record.dtype)
        values = (
            self._screened[0]
            .read(rows.ravel(), out=out)
            .reshape(*rows.shape, *self.record.grid.shape)
        )
        return values[(*[slice(None)] * rows.ndim, *key[1:])]
