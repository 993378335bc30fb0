"""One variable of one file, as snapshots with a grid and dates."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError
from co2_opinf.field.axes import find_time, with_dates
from co2_opinf.field.calendar import Calendar, read_stamps
from co2_opinf.field.grid import Grid
from co2_opinf.reading.files import reading
from co2_opinf.reading.selection import NOTHING_SAID, Selection

UNNAMED = "__unnamed__"
ARRAY_LABEL = "the field"


@dataclass(frozen=True)
class Part:
    """One file's share of the record. `variable` is unread, and has time first."""

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    variable: xr.Variable
    label: str


def array_part(
    dataset: xr.Dataset,
    name: Hashable,
    path: Path | None = None,
    selection: Selection = NOTHING_SAID,
) -> Part:
    """The variable `name`, read through xarray."""
    label = str(path or ARRAY_LABEL)
    array = dataset[name].rename(None) if name == UNNAMED else dataset[name]
    if array.dtype.kind not in "fiub":
        raise DataError(f"{name} in {label} holds {array.dtype}, not real numbers.")
    array = with_dates(array, dataset)
    time = find_time(array)
    if time is None:
        raise no_time_axis(label)
    if array.size == 0:
        raise DataError(f"{label} is empty: its sizes are {dict(array.sizes)}.")
    if array[time].ndim == 0:
        array = array.expand_dims(str(time)).assign_coords(
            {time: array[time].variable.set_dims([str(time)])}
        )
    (time_dim,) = array[time].dims
    with reading(label):
        stamps, calendar = read_stamps(array[time], label)
        grid = Grid.of(array, array[time], dataset)
        if path:
            dataset.close()
    variable = array.variable.transpose(time_dim, ...)
    variable.encoding = {**array.encoding, "time_is_not_first": array.dims[0] != time_dim}
    return Part(grid, stamps, calendar, variable, label)


def no_time_axis(label: str) -> DataError:
    return DataError(
        f"There is no time axis in {label}, or no numeric variable along it. A field needs a "
        "dimension with dates, or one called 'time'. Open a netCDF group with xarray first."
    )
