"""Writing netCDF files."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import dask
import xarray as xr

from co2_opinf import __version__
from co2_opinf.field.grid import Grid
from co2_opinf.parallel import NETCDF_LOCK
from co2_opinf.writing import OUTPUT_ATTRIBUTE, SYNTHETIC_ATTRIBUTE, Destination, atomic_file


def file_attributes(grid: Grid, title: str) -> dict[str, Any]:
    """The global attributes of every file that we write about a field."""
    attrs = {
        "Conventions": "CF-1.8",
        "title": title,
        "history": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} written by co2_opinf {__version__}",
        OUTPUT_ATTRIBUTE: __version__,
    }
    if grid.is_synthetic:
        attrs[SYNTHETIC_ATTRIBUTE] = grid.attrs[SYNTHETIC_ATTRIBUTE]
    return attrs


def write_dataset(dataset: xr.Dataset, path: Destination, inputs: Iterable[Destination]) -> None:
    """Write `dataset` whole or not at all; Dask arrays go in block by block."""
    with atomic_file(path, inputs) as draft, NETCDF_LOCK, dask.config.set(scheduler="synchronous"):
        dataset.to_netcdf(draft, engine="netcdf4")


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
