"""Each file's share of a record, and joining the shares on one grid."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.axes import find_time, with_dates
from co2_opinf.field.grid import Grid
from co2_opinf.field.pieces import ArrayPiece, GranulePiece, Piece
from co2_opinf.field.record import Record
from co2_opinf.field.stamps import Calendar, read_stamps
from co2_opinf.sources import granules
from co2_opinf.sources.files import open_file, reading

UNNAMED = "__unnamed__"
ARRAY_LABEL = "the field"

_UNIX_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Part:
    """One file's share of the record."""

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    piece: Piece
    cadence: str | None = None


def array_part(dataset: xr.Dataset, name: Hashable, path: Path | None = None) -> Part:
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


def granule_part(granule: granules.Granule, twin: Part) -> Part:
    """A granule that is read as plain bytes, and described by `twin`, which is laid out alike."""
    assert granule.offset is not None and isinstance(twin.piece, ArrayPiece)
    fill = float(twin.piece.variable.encoding.get("_FillValue", np.nan))
    piece = GranulePiece(granule.path, granule.offset, fill, twin.piece.factor)
    stamp = round((granule.time - _UNIX_EPOCH).total_seconds())
    return Part(twin.grid, np.array([stamp], float), twin.calendar, piece, twin.cadence)


def join(parts: list[Part], onto: Grid | None) -> Record:
    """One record of `parts`, on their own grid or on the model's grid `onto`."""
    # The commonest kind of file is the standard, so that a message names the odd one.
    of_kind = Counter((part.grid.shape, part.cadence) for part in parts)
    on_grid = Counter(part.grid for part in parts)
    standard = max(parts, key=lambda p: (of_kind[p.grid.shape, p.cadence], on_grid[p.grid]))
    grid, owner = (onto, "the model") if onto else (standard.grid, standard.piece.label)
    pieces = []
    indexers: dict[Grid, dict[str, Ints]] = {grid: {}}
    for part in parts:
        label = part.piece.label
        if part.cadence and standard.cadence and part.cadence != standard.cadence:
            raise DataError(
                f"{label} is a granule of one {part.cadence}, among granules of one "
                f"{standard.cadence}. Keep daily and monthly granules in separate folders."
            )
        ours, theirs = standard.calendar, part.calendar
        if not (ours.matches(theirs) if ours else theirs is None):
            raise DataError(
                f"{label} has another calendar than {standard.piece.label}. Convert one of them."
            )
        if part.grid not in indexers:
            indexers[part.grid] = grid.positions_in(part.grid, label, owner)
        pieces.append(_rearranged(part, indexers[part.grid], grid))
    if any(part.grid.is_synthetic for part in parts) and not grid.is_synthetic:
        notice = {granules.SYNTHETIC_ATTRIBUTE: "Partly synthetic data. Not observations."}
        grid = replace(grid, attrs=grid.attrs | notice)
    record = Record.join(grid, standard.calendar, pieces, [part.stamps for part in parts])
    return replace(record, cadence=standard.cadence)


def no_time_axis(label: str) -> DataError:
    return DataError(
        f"There is no time axis in {label}, or no numeric variable along it. A field needs a "
        "dimension with dates, or one called 'time'. Open a netCDF group with xarray first."
    )


def _rearranged(part: Part, indexers: dict[str, Ints], grid: Grid) -> Piece:
    if not indexers and part.grid.space_dims == grid.space_dims:
        return part.piece
    if isinstance(part.piece, GranulePiece):
        part = array_part(open_file(part.piece.path), granules.VARIABLE, part.piece.path)
    assert isinstance(part.piece, ArrayPiece)
    variable = part.piece.variable.isel(indexers).transpose(part.grid.time_dim, *grid.space_dims)
    return replace(part.piece, variable=variable)
