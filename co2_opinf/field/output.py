"""Writing netCDF files."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.field.clock import Clock
from co2_opinf.field.grid import Grid
from co2_opinf.field.labelling import time_encoding
from co2_opinf.marks import OUTPUT_ATTRIBUTE, SIGNATURE
from co2_opinf.parallel import NETCDF_LOCK
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE, Destination, atomic_file, heed_signals

# The key of a forecast's `About` in its ``encoding``.
ABOUT = "co2_opinf"


@dataclass(frozen=True, eq=False)
class About:
    """What a forecast's file says beyond the values.

    Attributes
    ----------
    start : str
        The last step before the forecast.
    stamps, bounds : (k,) and (k, 2) ndarrays
    sources, notes : tuples of str
        The files that were read for it, and what was masked or merged in them.
    """

    start: str
    stamps: Floats
    bounds: Floats
    sources: tuple[str, ...]
    notes: tuple[str, ...]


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


def write_forecast(
    forecast: xr.DataArray | xr.Dataset,
    grids: list[Grid],
    clock: Clock,
    attrs: dict[str, str],
    path: Destination,
    inputs: Iterable[Destination],
) -> None:
    """Write a forecast on `grids`, with the bounds that a DataArray cannot hold."""
    about = forecast.encoding.get(ABOUT)
    if isinstance(forecast, xr.DataArray):
        forecast = forecast.to_dataset(name=str(forecast.name or "forecast"))
    dataset = forecast.rename_vars({n: str(n).replace("/", "_") for n in forecast.data_vars}).copy()
    for grid in grids:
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
    attrs = file_attributes(grids[0], "") | attrs
    if about is not None:
        inputs = (*inputs, *about.sources)
        attrs["forecast_start"] = about.start
        _add_time_bounds(dataset, grids[0].time_dim, clock, about)
    write_dataset(dataset.assign_attrs(attrs), path, inputs)


def _add_time_bounds(dataset: xr.Dataset, dim: str, clock: Clock, about: About) -> None:
    if dim not in dataset.indexes or clock.calendar is None:
        return
    rows = pd.Index(clock.times(about.stamps)).get_indexer(dataset[dim].values)
    if (rows >= 0).all():
        name, bounds = f"{dim}_bnds", about.bounds[rows]
        # The bounds may need a finer unit than the stamps, and must share theirs.
        encoding = time_encoding(np.append(bounds, about.stamps[rows]), clock.calendar)
        dataset.coords[name] = (dim, f"{dim}_bound"), clock.times(bounds.ravel()).reshape(-1, 2)
        dataset[name].encoding = dict(encoding)
        dataset[dim].encoding, dataset[dim].attrs["bounds"] = encoding, name
