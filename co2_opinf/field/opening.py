"""From whatever the user calls the source to one record."""

import warnings
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.areas import is_area
from co2_opinf.field.axes import candidate_variables, find_time, with_dates
from co2_opinf.field.grid import Grid
from co2_opinf.field.lazy import read_directly
from co2_opinf.field.pieces import ArrayPiece, GranulePiece, Piece
from co2_opinf.field.record import Record
from co2_opinf.field.stamps import Calendar, read_stamps
from co2_opinf.sources import granules
from co2_opinf.sources.files import open_file, reading
from co2_opinf.sources.finding import Paths
from co2_opinf.sources.scanning import Files, scanning

Source = Paths | Files | xr.DataArray | xr.Dataset

# Marks our own files, so that a forecast saved beside the data is never read as more data.
OUTPUT_ATTRIBUTE = "co2_opinf_output"

_UNNAMED = "__unnamed__"
_ARRAY_LABEL = "the field"
_UNIX_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class _Part:
    """One file's share of the record."""

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    piece: Piece
    cadence: str | None = None


def open_record(
    source: Source,
    variable: str | None,
    onto: Grid | None = None,
) -> Record:
    """Open `source` without reading its values.

    Parameters
    ----------
    onto : Grid, optional
        A model's grid, which the source must be on and is rearranged to match.
    """
    if isinstance(source, xr.DataArray):
        name = _UNNAMED if source.name is None or source.name in source.coords else source.name
        record = _from_memory(_decoded(source.to_dataset(name=name)), name, onto)
        return record if onto else read_directly(record, source)
    if isinstance(source, xr.Dataset):
        dataset = _decoded(source)
        return _from_memory(
            dataset, _choose_variable({_ARRAY_LABEL: dataset}, variable, onto), onto
        )
    parts = _file_parts(scanning(source), variable, onto)
    return replace(_join(parts, onto), sources=tuple(part.piece.label for part in parts))


def _from_memory(dataset: xr.Dataset, name: Hashable, onto: Grid | None) -> Record:
    # xarray remembers the file that it opened, which we must then not overwrite.
    file = dataset[name].encoding.get("source")
    return replace(_join([_array_part(dataset, name)], onto), sources=(str(file),) if file else ())


def _decoded(dataset: xr.Dataset) -> xr.Dataset:
    packing = {"_FillValue", "missing_value", "scale_factor", "add_offset"}
    stacked = [
        dim for dim, index in dataset.indexes.items() if dim in dataset.dims and index.nlevels > 1
    ]
    dataset = dataset.reset_index(stacked) if stacked else dataset
    if not any(packing & set(array.attrs) for array in dataset.data_vars.values()):
        return dataset
    with reading(_ARRAY_LABEL), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)


def _file_parts(
    files: Files,
    variable: str | None,
    onto: Grid | None,
) -> list[_Part]:
    # Of granules that are laid out alike, only the first has to go through xarray.
    scanned = files.granules() if variable in (None, granules.VARIABLE) else []
    plain = {each.path: each for each in scanned if each.cadence and each.offset is not None}
    first_of_kind: dict[object, Path] = {}
    twin = {
        path: first_of_kind.setdefault((granule.layout, granule.cadence), path)
        for path, granule in plain.items()
    }
    datasets = {path: open_file(path) for path in files.paths if twin.get(path, path) == path}
    datasets = {p: d for p, d in datasets.items() if OUTPUT_ATTRIBUTE not in d.attrs} or datasets
    name = _choose_variable({str(p): d for p, d in datasets.items()}, variable, onto)
    others = {path: dataset for path, dataset in datasets.items() if name not in dataset.data_vars}
    for path in others:
        if name == granules.VARIABLE and granules.cadence_of("", path):
            raise DataError(f"{path} is named like a granule, but has no {name}. Fetch it again.")
    opened = {
        path: _array_part(_with_areas(dataset, [*others.values()]), name, path)
        for path, dataset in datasets.items()
        if name in dataset.data_vars
    }
    parts = []
    for path in files.paths:
        if path in plain and twin[path] in opened:
            parts.append(_granule_part(plain[path], opened[twin[path]]))
        elif path in opened:
            parts.append(opened[path])
    return parts


def _granule_part(granule: granules.Granule, twin: _Part) -> _Part:
    assert granule.offset is not None and isinstance(twin.piece, ArrayPiece)
    fill = float(twin.piece.variable.encoding.get("_FillValue", np.nan))
    piece = GranulePiece(granule.path, granule.offset, fill, twin.piece.factor)
    stamp = round((granule.time - _UNIX_EPOCH).total_seconds())
    return _Part(twin.grid, np.array([stamp], float), twin.calendar, piece, twin.cadence)


def _choose_variable(
    datasets: dict[str, xr.Dataset], variable: str | None, onto: Grid | None
) -> Hashable:
    where = next(iter(datasets)) + (" and the other files" if len(datasets) > 1 else "")
    if variable is not None and any(variable in d.data_vars for d in datasets.values()):
        return variable
    candidates = list(dict.fromkeys(n for d in datasets.values() for n in candidate_variables(d)))
    listed = ", ".join(map(str, candidates))
    if not candidates:
        raise _no_time_axis(where)
    if variable is not None:
        raise DataError(f"There is no variable {variable!r} in {where}. Choose from: {listed}.")
    if onto is not None and onto.name in candidates:
        return onto.name
    if set(candidates) == {granules.VARIABLE, f"{granules.VARIABLE}PREC"}:
        return granules.VARIABLE
    if onto is not None and len(candidates) > 1:
        raise DataError(f"The model is of {onto.name}, but {where} has {listed}. Rename one.")
    if len(candidates) > 1:
        raise DataError(
            f"There are several variables in {where}: {listed}. "
            "Choose one with variable= (--variable)."
        )
    return candidates[0]


def _no_time_axis(label: str) -> DataError:
    return DataError(
        f"There is no time axis in {label}, or no numeric variable along it. A field needs a "
        "dimension with dates, or one called 'time'. Open a netCDF group with xarray first."
    )


def _with_areas(dataset: xr.Dataset, others: list[xr.Dataset]) -> xr.Dataset:
    """Add cell areas that come in a file of their own, as they do in CMIP."""
    for other in others:
        for name, area in other.data_vars.items():
            if is_area(name, area.variable) and area.sizes.items() <= dataset.sizes.items():
                places = {dim: dataset[dim] for dim in area.indexes if dim in dataset.indexes}
                aligned = area.reindex(places, method="nearest", tolerance=1e-3, fill_value=-1)
                if not (aligned == -1).any():
                    return dataset.assign({name: aligned.variable})
    return dataset


def _array_part(dataset: xr.Dataset, name: Hashable, path: Path | None = None) -> _Part:
    label = str(path or _ARRAY_LABEL)
    array = dataset[name].rename(None) if name == _UNNAMED else dataset[name]
    if array.dtype.kind not in "fiub":
        raise DataError(f"{name} in {label} holds {array.dtype}, not real numbers.")
    array = with_dates(array, dataset)
    time = find_time(array)
    if time is None:
        raise _no_time_axis(label)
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
    return _Part(grid, stamps, calendar, piece, cadence)


def _join(parts: list[_Part], onto: Grid | None) -> Record:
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


def _rearranged(part: _Part, indexers: dict[str, Ints], grid: Grid) -> Piece:
    if not indexers and part.grid.space_dims == grid.space_dims:
        return part.piece
    if isinstance(part.piece, GranulePiece):
        part = _array_part(open_file(part.piece.path), granules.VARIABLE, part.piece.path)
    assert isinstance(part.piece, ArrayPiece)
    variable = part.piece.variable.isel(indexers).transpose(part.grid.time_dim, *grid.space_dims)
    return replace(part.piece, variable=variable)
