"""One variable of one file, as snapshots with a grid and dates."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError
from co2_opinf.field.axes import NOTES_ATTRIBUTE, find_time, is_dated, variables_along
from co2_opinf.field.calendar import Calendar
from co2_opinf.field.decoding import read_time
from co2_opinf.field.grid import Grid
from co2_opinf.field.written_dates import DateError, date_part
from co2_opinf.reading.files import reading
from co2_opinf.reading.folding import merged_versions, on_one_axis
from co2_opinf.reading.selection import NOTHING_SAID, Selection

UNNAMED = "__unnamed__"
ARRAY_LABEL = "the field"


@dataclass(frozen=True)
class Part:
    """One file's share of the record. `variable` is unread, and has time first.

    `notes` are sentences for the user on whatever was merged or reinterpreted.
    """

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    variable: xr.Variable
    label: str
    notes: tuple[str, ...] = ()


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
    if array.size == 0:
        raise DataError(f"{label} is empty: its sizes are {dict(array.sizes)}.")
    encoding = array.encoding
    with reading(label):
        array, merged = merged_versions(array)
        array, time, folded = _along_time(array, dataset, selection.time, label)
        axis = array[time]
        has_period = selection.period is not None
        stamps, calendar, read = read_time(str(time), axis.variable, dataset, label, has_period)
        grid = Grid.of(array, axis, dataset)
        if path:
            dataset.close()
    variable = array.variable.transpose(grid.time_dim, ...)
    variable.encoding = {**encoding, "time_is_not_first": array.dims[0] != grid.time_dim}
    notes = (*dataset.attrs.get(NOTES_ATTRIBUTE, ()), *merged, *folded, *read)
    return Part(grid, stamps, calendar, variable, label, notes)


def no_time_axis(label: str) -> DataError:
    return DataError(
        f"There is no time axis in {label}, or no numeric variable along it. A field needs a "
        "dimension with dates, or one called 'time'. Name another with time= (--time)."
    )


def _along_time(
    array: xr.DataArray, dataset: xr.Dataset, wanted: str | None, label: str
) -> tuple[xr.DataArray, Hashable, tuple[str, ...]]:
    """`array` with one dimension and a coordinate for time, that coordinate's name, and notes."""
    time = find_time(array, dataset, wanted)
    if time is None and wanted is not None:
        axes = dict.fromkeys(map(str, [*array.dims, *variables_along(array, dataset)]))
        raise DataError(
            f"There is no axis {wanted!r} in {label}. Choose time= from: {', '.join(axes)}."
        )
    found = dataset.variables.get(time)
    # Text may be dates, or the names of months.
    has_dates = found is not None and (
        is_dated(found) or (found.dtype.kind in "SUO" and not date_part(time))
    )
    if wanted not in array.dims and not has_dates:
        try:
            folded, notes = on_one_axis(array, dataset, time)
        except DateError as error:
            raise DataError(f"In {label}, {error}. Correct it.") from None
        if notes:
            return folded, "time", notes
    if time is None:
        raise no_time_axis(label)
    if found is not None and time not in array.coords:
        array = array.assign_coords({time: found})
    if array[time].ndim == 0:
        array = array.expand_dims(str(time)).assign_coords(
            {time: array[time].variable.set_dims([str(time)])}
        )
    return array, time, ()
