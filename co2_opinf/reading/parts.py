"""One variable of one file, as snapshots with a grid and dates."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError
from co2_opinf.field.axes import find_time, with_dates
from co2_opinf.field.calendar import Calendar, read_stamps
from co2_opinf.field.grid import Grid
from co2_opinf.oco2 import granules
from co2_opinf.reading.files import reading
from co2_opinf.reading.pieces import ArrayPiece, Piece
from co2_opinf.reading.selection import NOTHING_SAID, Selection

UNNAMED = "__unnamed__"
ARRAY_LABEL = "the field"


@dataclass(frozen=True)
class Part:
    """One file's share of the record."""

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    piece: Piece
    cadence: str | None = None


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
    piece = ArrayPiece(label, variable, file=dataset if path else None)
    is_granule = name == granules.VARIABLE and len(stamps) == 1
    cadence = (
        granules.cadence_of(str(dataset.attrs.get("ShortName")), path)
        if path and is_granule
        else None
    )
    if cadence and grid.units != "ppm":
        piece = replace(piece, factor=granules.PPM_PER_MOLE_FRACTION)
        grid = replace(grid, attrs={**grid.attrs, "units": "ppm"})
    return Part(grid, stamps, calendar, piece, cadence)


def no_time_axis(label: str) -> DataError:
    return DataError(
        f"There is no time axis in {label}, or no numeric variable along it. A field needs a "
        "dimension with dates, or one called 'time'. Open a netCDF group with xarray first."
    )
