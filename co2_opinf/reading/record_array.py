"""A record as a lazy xarray object, and the way back from that object to its files."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.field.areas import FROM_BOUNDS
from co2_opinf.field.labelling import labelled
from co2_opinf.field.lazy import LazyValues, dask_array
from co2_opinf.reading.record import Record

_RECORD_CHUNK_VALUES = 2**22
_records: WeakValueDictionary[str, Record] = WeakValueDictionary()


def record_array(record: Record) -> xr.DataArray:
    """`record` as a Dask-backed array."""
    grid, shape = record.grid, (len(record), *record.grid.shape)
    rows = max(1, _RECORD_CHUNK_VALUES // grid.size)
    data = dask_array(_RecordValues(shape, record.dtype, record), (rows, *grid.shape))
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
    (screen,) = record.screens
    return replace(
        known.select(screen.row_in_reader[record.row_in_screen]),
        grid=record.grid,
        stamps=record.stamps,
        calendar=record.calendar,
    )


@dataclass(frozen=True, eq=False)
class _RecordValues(LazyValues):
    record: Record

    def __getitem__(self, key: tuple[Any, ...]) -> Floats:
        rows = np.arange(self.shape[0])[key[0]]
        out = np.empty((rows.size, self.record.grid.size), self.dtype)
        values = self.record.read(rows.ravel(), out=out).reshape(*rows.shape, *self.shape[1:])
        return values[(*[slice(None)] * rows.ndim, *key[1:])]
