"""Writing and reading the model file, whatever its version."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.errors import DataError, ModelFileError, SettingError
from co2_opinf.field.output import file_attributes, write_dataset
from co2_opinf.marks import VERSION_ATTRIBUTE
from co2_opinf.model import Model
from co2_opinf.model_file import version1, version2
from co2_opinf.model_file.encoding import PREFIX, Encoder, restored
from co2_opinf.model_file.layout import FORECASTERS
from co2_opinf.reading.files import reading
from co2_opinf.writing import Destination, check_model_destination

FORMAT_VERSION = 3

_DESCRIPTION, _CHECKSUM = "model_description", "model_checksum"
# A variable without a value, whose attributes say what the model is of.
_FIELD = f"{PREFIX}_field"


def write(model: Model, path: Destination) -> None:
    if type(model.first.forecaster) not in FORECASTERS.values():
        raise SettingError(
            "Your own ROM has no model file. Save its parts with opinf's own save()."
        )
    check_model_destination(path)
    encoder, grid = Encoder(), model.first.frame.grid
    described = encoder.describe(model, Model)
    summary = {"settings": model.settings, "provenance": model.first.provenance}
    text = json.dumps(summary | described | {"checked": sorted(encoder.arrays)}, default=_number)
    arrays = {name: variable.values for name, variable in encoder.arrays.items()}
    labels = ", ".join(own.frame.grid.label for own in model.variables.values())
    attrs = file_attributes(grid, f"co2_opinf model '{model.method}' of {labels}") | {
        VERSION_ATTRIBUTE: np.int32(FORMAT_VERSION),
        _DESCRIPTION: text,
        _CHECKSUM: _checksum(text + grid.units, arrays, sorted(arrays)),
    }
    del attrs["Conventions"]
    field = xr.Variable((), np.nan, {"units": grid.units})
    write_dataset(xr.Dataset(encoder.arrays | {_FIELD: field}, attrs=attrs), path, model.sources)


def read(path: Destination) -> Model:
    file = Path(path).expanduser()
    if not file.is_file():
        raise ModelFileError(f"There is no model file {file}. Make one with fit.")
    try:
        with (
            reading(str(file), Exception),
            xr.open_dataset(file, engine="netcdf4", decode_cf=False) as dataset,
        ):
            version = _version(dataset, file)
            dataset.load()
        text = dataset.attrs[_DESCRIPTION]
        described = json.loads(text)
        arrays = {str(name): variable.values for name, variable in dataset.variables.items()}
        covered = text if version == 1 else text + dataset[_FIELD].attrs["units"]
        if dataset.attrs[_CHECKSUM] != _checksum(covered, arrays, described["checked"]):
            raise ValueError("checksum")
        if version == 1:
            return version1.migrated(described, dataset)
        if version == 2:
            described = version2.migrated(described)
        return restored(described, Model, arrays)
    except (DataError, KeyError, ValueError, TypeError):
        raise ModelFileError(
            f"{file} is damaged, or is not a co2_opinf model file. Copy it again, or fit again."
        ) from None


def _version(dataset: xr.Dataset, file: Path) -> int:
    if VERSION_ATTRIBUTE not in dataset.attrs or _FIELD not in dataset:
        raise ModelFileError(
            f"{file} is netCDF, but not a co2_opinf model file. Make one with fit."
        )
    version = int(dataset.attrs[VERSION_ATTRIBUTE])
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{file} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "co2_opinf reads. Upgrade co2_opinf."
        )
    return version


def _checksum(text: str, arrays: Mapping[str, Any], names: list[str]) -> str:
    total = zlib.crc32(text.encode())
    for values in (arrays[name] for name in names):
        little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
        total = zlib.crc32(little.ravel().data, total)
    return f"{total:08x}"


def _number(value: Any) -> Any:
    return value.item()
