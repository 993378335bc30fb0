"""Writing netCDF files."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import dask
import xarray as xr

from co2_opinf.field.grid import Grid
from co2_opinf.marks import OUTPUT_ATTRIBUTE, SIGNATURE
from co2_opinf.parallel import NETCDF_LOCK
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE, Destination, atomic_file, heed_signals


def file_attributes(grid: Grid, title: str) -> dict[str, Any]:
    """The global attributes of every file that we write about a field."""
    attrs = {
        "Conventions": "CF-1.8",
        "title": title,
        "history": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} written by {SIGNATURE}",
        OUTPUT_ATTRIBUTE: SIGNATURE,
    }
    if grid.is_synthetic:
        attrs[SYNTHETIC_ATTRIBUTE] = grid.attrs[SYNTHETIC_ATTRIBUTE]
    return attrs


def write_dataset(dataset: xr.Dataset, path: Destination, inputs: Iterable[Destination]) -> None:
    """Write `dataset` whole or not at all; Dask arrays go in block by block."""
    import netCDF4

    before_each_block = (None, None, lambda *_: heed_signals(), None, None)
    scheduler = partial(dask.get, callbacks=[before_each_block])
    with atomic_file(path, inputs, dataset.nbytes) as draft, NETCDF_LOCK:
        with dask.config.set(scheduler=scheduler):
            dataset.assign_attrs({OUTPUT_ATTRIBUTE: SIGNATURE}).to_netcdf(draft, engine="netcdf4")
        with netCDF4.Dataset(draft, "a") as file:
            file.createDimension(OUTPUT_ATTRIBUTE, 1)


def write_field(
    array: xr.DataArray, grid: Grid, title: str, path: Destination, inputs: Iterable[Destination]
) -> None:
    """Write an array on `grid`, with the bounds that a DataArray cannot hold."""
    dataset = array.to_dataset(name=str(array.name or "forecast").replace("/", "_")).copy()
    for name, coord in grid.coords.coords.variables.items():
        bounds = coord.attrs.get("bounds")
        if (
            bounds in grid.coords
            and name in dataset.coords
            and coord.equals(dataset.variables[name])
        ):
            dataset[bounds] = grid.coords.variables[bounds].copy()
            dataset[bounds].encoding = {"_FillValue": None, "coordinates": None}
            dataset[name].attrs["bounds"] = bounds
    write_dataset(dataset.assign_attrs(file_attributes(grid, title)), path, inputs)
