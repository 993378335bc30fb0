"""From whatever the user calls the source to one record."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import xarray as xr

from co2_opinf.errors import DataError
from co2_opinf.field.areas import is_area
from co2_opinf.field.axes import candidate_variables
from co2_opinf.field.grid import Grid
from co2_opinf.oco2 import granules
from co2_opinf.oco2.scanning import Files, scanning
from co2_opinf.reading.files import open_file, reading
from co2_opinf.reading.finding import Paths
from co2_opinf.reading.joining import Stored, granule_part, join, stored_part
from co2_opinf.reading.parts import ARRAY_LABEL, UNNAMED, no_time_axis
from co2_opinf.reading.record import Record
from co2_opinf.reading.record_array import read_directly
from co2_opinf.reading.selection import Selection
from co2_opinf.writing import OUTPUT_ATTRIBUTE

Source = Paths | Files | xr.DataArray | xr.Dataset


def open_record(source: Source, selection: Selection, onto: Grid | None = None) -> Record:
    """Open `source` without reading its values.

    Parameters
    ----------
    onto : Grid, optional
        A model's grid, which the source must be on and is rearranged to match.
    """
    variable = selection.variable
    if isinstance(source, xr.DataArray):
        name = UNNAMED if source.name is None or source.name in source.coords else source.name
        record = _from_memory(_decoded(source.to_dataset(name=name)), name, onto)
        return record if onto else read_directly(record, source)
    if isinstance(source, xr.Dataset):
        dataset = _decoded(source)
        return _from_memory(dataset, _choose_variable({ARRAY_LABEL: dataset}, variable, onto), onto)
    parts = _file_parts(scanning(source), variable, onto)
    return replace(join(parts, onto), sources=tuple(part.piece.label for part in parts))


def _from_memory(dataset: xr.Dataset, name: Hashable, onto: Grid | None) -> Record:
    # xarray remembers the file that it opened, which we must then not overwrite.
    file = dataset[name].encoding.get("source")
    return replace(join([stored_part(dataset, name)], onto), sources=(str(file),) if file else ())


def _decoded(dataset: xr.Dataset) -> xr.Dataset:
    packing = {"_FillValue", "missing_value", "scale_factor", "add_offset"}
    stacked = [
        dim for dim, index in dataset.indexes.items() if dim in dataset.dims and index.nlevels > 1
    ]
    dataset = dataset.reset_index(stacked) if stacked else dataset
    if not any(packing & set(array.attrs) for array in dataset.data_vars.values()):
        return dataset
    with reading(ARRAY_LABEL), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)


def _file_parts(files: Files, variable: str | None, onto: Grid | None) -> list[Stored]:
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
        path: stored_part(_with_areas(dataset, [*others.values()]), name, path)
        for path, dataset in datasets.items()
        if name in dataset.data_vars
    }
    parts = []
    for path in files.paths:
        if path in plain and twin[path] in opened:
            parts.append(granule_part(plain[path], opened[twin[path]]))
        elif path in opened:
            parts.append(opened[path])
    return parts


def _choose_variable(
    datasets: dict[str, xr.Dataset], variable: str | None, onto: Grid | None
) -> Hashable:
    where = next(iter(datasets)) + (" and the other files" if len(datasets) > 1 else "")
    if variable is not None and any(variable in d.data_vars for d in datasets.values()):
        return variable
    candidates = list(dict.fromkeys(n for d in datasets.values() for n in candidate_variables(d)))
    listed = ", ".join(map(str, candidates))
    if not candidates:
        raise no_time_axis(where)
    if variable is not None:
        raise DataError(f"There is no variable {variable!r} in {where}. Choose from: {listed}.")
    if onto is not None and onto.name in candidates:
        return onto.name
    if set(candidates) == {granules.VARIABLE, granules.PRECISION_VARIABLE}:
        return granules.VARIABLE
    if onto is not None and len(candidates) > 1:
        raise DataError(f"The model is of {onto.name}, but {where} has {listed}. Rename one.")
    if len(candidates) > 1:
        raise DataError(
            f"There are several variables in {where}: {listed}. "
            "Choose one with variable= (--variable)."
        )
    return candidates[0]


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
