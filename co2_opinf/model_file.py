"""The model file: one flat netCDF, with no pickle.

The grid's variables keep their own names. Each array in the model's dataclasses is a variable
``model_<path>``, on the dimensions that its annotation names; numbers and text are in one JSON
attribute. Renaming such a field changes the format, and so needs a new version and a migration.
"""

import json
import zlib
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_origin, get_type_hints

import numpy as np
import xarray as xr

from co2_opinf.errors import DataError, ModelFileError, SettingError
from co2_opinf.field.calendar import Calendar
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.grid import Grid
from co2_opinf.field.output import file_attributes, write_dataset
from co2_opinf.methods.catalogue import METHODS
from co2_opinf.methods.forecaster import Forecaster
from co2_opinf.methods.start import Start
from co2_opinf.reading.files import reading
from co2_opinf.writing import Destination

FORMAT_VERSION = 1

_PREFIX = "model"
_VERSION, _DESCRIPTION, _CHECKSUM = "format_version", "model_description", "model_checksum"


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """All that a model is. `sources` are the files that it was trained on."""

    method: str
    settings: dict[str, Any]
    provenance: dict[str, Any]
    sources: tuple[str, ...]
    frame: Frame
    forecaster: Forecaster
    start: Start


def write(model: Contents, path: Destination) -> None:
    if model.method not in METHODS:
        raise SettingError(
            "Your own ROM has no model file. Save its parts with opinf's own save()."
        )
    frame, grid = model.frame, model.frame.grid
    variables = {
        f"{_PREFIX}_cells": xr.Variable(f"{_PREFIX}_cell", frame.cells),
        f"{_PREFIX}_reference": xr.Variable(f"{_PREFIX}_cell", frame.reference),
        f"{_PREFIX}_field": xr.Variable((), 0, grid.attrs),
        f"{_PREFIX}_time": xr.Variable((), 0, grid.time_attrs),
    }
    numbers: dict[str, Any] = {}
    _flatten(model.forecaster, _PREFIX, variables, numbers)
    _flatten(model.start, f"{_PREFIX}_start", variables, numbers)
    dataset = xr.Dataset({**grid.coords.variables, **variables})
    checked = sorted(str(name) for name, v in dataset.variables.items() if v.dtype.kind in "fiu")
    description = json.dumps(
        {
            "method": model.method,
            "settings": model.settings,
            "provenance": model.provenance,
            "sources": model.sources,
            "grid": {name: getattr(grid, name) for name in ("name", "dims", "time_dim", "shape")},
            "coordinates": list(grid.coords.coords),
            "grid_variables": list(grid.coords.data_vars),
            "clock": asdict(frame.clock),
            "dtype": frame.dtype.name,
            "numbers": numbers,
            "checked": checked,
        },
        default=lambda number: number.item(),
    )
    dataset.attrs = file_attributes(grid, f"co2_opinf model '{model.method}' of {grid.label}") | {
        _VERSION: np.int32(FORMAT_VERSION),
        _DESCRIPTION: description,
        _CHECKSUM: _checksum(description, dataset, checked),
    }
    del dataset.attrs["Conventions"]
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        variable.encoding = {"_FillValue": None}
    write_dataset(dataset, path, model.sources)


def read(path: Destination) -> Contents:
    file = Path(path).expanduser()
    if not file.is_file():
        raise ModelFileError(f"There is no model file {file}. Make one with fit.")
    try:
        with (
            reading(str(file)),
            xr.open_dataset(file, engine="netcdf4", decode_cf=False) as dataset,
        ):
            _check_version(dataset, file)
            dataset.load()
        text = dataset.attrs[_DESCRIPTION]
        description = json.loads(text)
        if dataset.attrs[_CHECKSUM] != _checksum(text, dataset, description["checked"]):
            raise ValueError("checksum")
        return _contents(description, dataset)
    except (DataError, KeyError, ValueError, TypeError):
        raise ModelFileError(
            f"{file} is damaged, or is not a co2_opinf model file. Copy it again, or fit again."
        ) from None


def _check_version(dataset: xr.Dataset, file: Path) -> None:
    if _VERSION not in dataset.attrs or f"{_PREFIX}_field" not in dataset:
        raise ModelFileError(
            f"{file} is netCDF, but not a co2_opinf model file. Make one with fit."
        )
    version = int(dataset.attrs[_VERSION])
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{file} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "co2_opinf reads. Upgrade co2_opinf."
        )


def _contents(description: dict[str, Any], dataset: xr.Dataset) -> Contents:
    def variables(names: list[str]) -> dict[str, xr.Variable]:
        return {n: xr.Variable(dataset[n].dims, dataset[n].values, dataset[n].attrs) for n in names}

    def tupled(values: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}

    grid = Grid(
        **tupled(description["grid"]),
        attrs=dataset[f"{_PREFIX}_field"].attrs,
        time_attrs=dataset[f"{_PREFIX}_time"].attrs,
        coords=xr.Dataset(
            variables(description["grid_variables"]), variables(description["coordinates"])
        ),
    )
    clock = tupled(description["clock"])
    clock["calendar"] = clock["calendar"] and Calendar(**clock["calendar"])
    cells, reference = (dataset[f"{_PREFIX}_{name}"].values for name in ("cells", "reference"))
    method, numbers = description["method"], description["numbers"]
    return Contents(
        method=method,
        settings=description["settings"],
        provenance=description["provenance"],
        sources=tuple(description["sources"]),
        frame=Frame(grid, Clock(**clock), cells, reference, np.dtype(description["dtype"])),
        forecaster=_unflatten(METHODS[method].forecaster, _PREFIX, dataset, numbers),
        start=_unflatten(Start, f"{_PREFIX}_start", dataset, numbers),
    )


def _flatten(
    part: Any, path: str, variables: dict[str, xr.Variable], numbers: dict[str, Any]
) -> None:
    hints = get_type_hints(type(part), include_extras=True)
    for field in fields(part):
        name, value, hint = f"{path}_{field.name}", getattr(part, field.name), hints[field.name]
        if is_dataclass(hint):
            _flatten(value, name, variables, numbers)
        elif get_origin(hint) is Annotated:
            variables[name] = xr.Variable([f"{_PREFIX}_{dim}" for dim in hint.__metadata__], value)
        else:
            numbers[name] = value


def _unflatten(kind: Any, path: str, dataset: xr.Dataset, numbers: dict[str, Any]) -> Any:
    hints, values = get_type_hints(kind, include_extras=True), {}
    for field in fields(kind):
        name, hint = f"{path}_{field.name}", hints[field.name]
        if is_dataclass(hint):
            values[field.name] = _unflatten(hint, name, dataset, numbers)
        else:
            is_array = get_origin(hint) is Annotated
            values[field.name] = dataset.variables[name].values if is_array else numbers[name]
    return kind(**values)


def _checksum(description: str, dataset: xr.Dataset, names: list[str]) -> str:
    total = zlib.crc32(description.encode())
    for name in names:
        values = dataset.variables[name].values
        total = zlib.crc32(
            np.ascontiguousarray(values, values.dtype.newbyteorder("<")).ravel().data, total
        )
    return f"{total:08x}"
