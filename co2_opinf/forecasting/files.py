"""Writing a forecast as netCDF or as CSV."""

import re
import unicodedata
from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.arrays import Ints, slices
from co2_opinf.field.calendar import DAY
from co2_opinf.field.labelling import time_encoding
from co2_opinf.field.output import csv_text, file_attributes, write_dataset
from co2_opinf.forecasting.labelled import ABOUT, THRESHOLDS, About
from co2_opinf.forecasting.periods import Periods
from co2_opinf.marks import OUTPUT_ATTRIBUTE
from co2_opinf.parallel import compute
from co2_opinf.writing import (
    FORECAST_FORMATS,
    Destination,
    atomic_file,
    format_of_output,
    heed_signals,
)

if TYPE_CHECKING:
    from co2_opinf.model import Model

_ROWS_AT_ONCE, _BYTES_PER_ROW = 2**18, 80
_CHUNK_VALUES = 2**16
_NOT_IN_NETCDF_NAMES = re.compile(r"^[^\w\x80-\U0010ffff]|[/\x00-\x1f\x7f]|\s$")


def write_forecast(model: "Model", forecast: xr.DataArray | xr.Dataset, path: Destination) -> None:
    """By the suffix of `path`. Time comes first, since CDO reads no other order."""
    kind = format_of_output(path, "a forecast", FORECAST_FORMATS)
    about = forecast.encoding.get(ABOUT)
    if isinstance(forecast, xr.DataArray):
        forecast = forecast.to_dataset(name=str(forecast.name or "forecast"))
    dim = model.first.frame.grid.time_dim
    dataset = forecast.transpose(dim, ..., missing_dims="ignore").copy()
    inputs = (*model.sources, *(about.sources if about else ()))
    if kind == "nc":
        write_dataset(_as_netcdf(model, dataset, about), path, inputs)
        return
    rows = max(own.size for own in dataset.data_vars.values())
    with (
        atomic_file(path, inputs, rows * _BYTES_PER_ROW) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        for number, table in enumerate(_tables(model, dataset, about)):
            heed_signals()
            file.write(csv_text(table, with_header=number == 0))


def _periods_of(dataset: xr.Dataset, dim: str, about: About | None) -> Periods | None:
    """Those that `dataset` has; None if the user has changed its dates."""
    if about is None or dim not in dataset.coords:
        return None
    known = pd.Index(about.periods.clock.times(about.periods.stamps))
    rows: Ints = known.get_indexer(np.atleast_1d(dataset[dim].values))
    return about.periods[rows] if (rows >= 0).all() else None


def _as_netcdf(model: "Model", dataset: xr.Dataset, about: About | None) -> xr.Dataset:
    """With the bounds that a DataArray cannot hold, and names that netCDF allows."""
    grid, clock = model.first.frame.grid, model.clock
    for own in (variable.frame.grid for variable in model.variables.values()):
        for name, coord in own.coords.coords.variables.items():
            bounds = coord.attrs.get("bounds")
            if (
                bounds in own.coords
                and name in dataset.coords
                and coord.equals(dataset.variables[name])
            ):
                dataset[bounds] = own.coords.variables[bounds].copy()
                dataset[bounds].encoding = {"_FillValue": None, "coordinates": None}
                dataset[name].attrs["bounds"] = bounds
    dim, periods = grid.time_dim, _periods_of(dataset, grid.time_dim, about)
    if periods is not None and clock.calendar and dim in dataset.dims:
        name, bounds = f"{dim}_bnds", periods.bounds
        # The bounds may need a finer unit than the stamps, and must share theirs.
        encoding = time_encoding(np.append(bounds, periods.stamps), clock.calendar)
        dataset.coords[name] = (dim, f"{dim}_bound"), clock.times(bounds.ravel()).reshape(-1, 2)
        dataset[name].encoding = dict(encoding)
        dataset[dim].encoding, dataset[dim].attrs["bounds"] = encoding, name
    attrs = file_attributes(grid, f"Forecast by the co2_opinf method '{model.method}'")
    attrs |= {"model_id": model.identity} | ({"forecast_start": about.start} if about else {})
    dataset = _with_legal_names(dataset.assign_attrs(attrs))
    for labels in (
        own for own in dataset.coords.values() if own.dtype.kind in "UO" and own.name != dim
    ):
        if all(isinstance(label, str) for label in labels.values.flat):
            # CDO reads labels only as characters.
            labels.encoding["dtype"] = "S1"
    if dim in dataset.dims:
        # CF lets only such a record dimension go before those of members or quantiles.
        dataset.encoding["unlimited_dims"] = [dim]
        for values in (each for each in dataset.variables.values() if each.dims[:1] == (dim,)):
            steps, *others = values.data.chunksize if values.chunks else values.shape
            steps = min(steps, _CHUNK_VALUES // prod(others))
            values.encoding["chunksizes"] = max(steps, 1), *others
    return dataset


def _with_legal_names(dataset: xr.Dataset) -> xr.Dataset:
    """A variable that has to be renamed keeps its name as ``original_name``."""

    def legal(name: Any) -> str:
        return _NOT_IN_NETCDF_NAMES.sub("_", unicodedata.normalize("NFC", str(name))) or "_"

    taken = {*dataset.variables, *dataset.dims}
    renamed: dict[Any, str] = {}
    for name in sorted(taken, key=str):
        if (new := legal(name)) != name:
            while new in taken:
                new += "_"
            taken.add(renamed.setdefault(name, new))
    for name, variable in dataset.variables.items():
        variable.attrs = {legal(key): value for key, value in variable.attrs.items()}
        variable.attrs |= {"original_name": str(name)} if name in renamed else {}
        if renamed.keys() & dataset.coords.keys():
            variable.encoding.pop("coordinates", None)
    return dataset.rename(renamed)


def _tables(model: "Model", dataset: xr.Dataset, about: About | None) -> Iterator[pd.DataFrame]:
    """A row for each value, some times at once. The last columns say what the values are."""
    dim = model.first.frame.grid.time_dim
    periods = _periods_of(dataset, dim, about)
    if dim in dataset.coords and dim not in dataset.dims:
        dataset = dataset.expand_dims(dim)
    if periods is not None and periods.mean_over:
        dataset.coords[_unused("period", dataset)] = dim, [*map(periods.label, range(len(periods)))]
    if dim in dataset.indexes and model.clock.calendar:
        has_hours = model.clock.step_length < DAY and not (periods and periods.mean_over)
        dataset.coords[dim] = dataset[dim].dt.strftime("%Y-%m-%d" + " %H:%M:%S" * has_hours).values
    dataset = dataset.drop_vars(
        [name for name, own in dataset.coords.items() if "grid_mapping_name" in own.attrs]
    )
    facts = {
        f"{name}_units" if len(dataset.data_vars) > 1 else "units": str(own.attrs["units"])
        for name, own in dataset.data_vars.items()
        if "units" in own.attrs
    }
    facts |= {"forecast_start": about.start} if about else {}
    facts |= {"data": "synthetic"} if model.is_synthetic else {}
    facts = {_unused(name, dataset): text for name, text in facts.items()}
    facts[OUTPUT_ATTRIBUTE] = model.identity
    dims = [*dict.fromkeys(each for own in dataset.data_vars.values() for each in own.dims)]
    last = [
        *dataset.data_vars,
        *(name for name in dataset.coords if str(name).endswith(THRESHOLDS)),
    ]
    count = dataset.sizes.get(dim, 1)
    length = max(_ROWS_AT_ONCE * count // prod(dataset.sizes.values()), 1)
    for some in slices(count, length):
        block = dataset.isel({dim: some}, missing_dims="ignore")
        block = compute(block) if block.chunks else block
        table = block.to_dataframe(dims).reset_index() if dims else block.to_pandas().to_frame().T
        yield table[[*table.columns.drop(last), *last]].assign(**facts)


def _unused(name: str, dataset: xr.Dataset) -> str:
    return (
        _unused(f"{name}_", dataset) if name in dataset.variables or name in dataset.dims else name
    )
