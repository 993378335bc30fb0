"""Writing netCDF and CSV."""

import csv
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import dask
import pandas as pd
import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.field.grid import Grid
from co2_opinf.field.lazy import dask_array
from co2_opinf.marks import OUTPUT_ATTRIBUTE, SIGNATURE
from co2_opinf.parallel import NETCDF_LOCK, compute, is_on_cluster
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE, Destination, atomic_file, heed_signals

# A spreadsheet runs a cell that begins like this.
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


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

    dataset = dataset.copy()
    for own in dataset.variables.values():
        if own.chunks and is_on_cluster(own.data):
            own.data = dask_array(
                own.shape, own.dtype, partial(_fetched, own.data), own.data.chunks
            )
    before_each_block = (None, None, lambda *_: heed_signals(), None, None)
    scheduler = partial(dask.get, callbacks=[before_each_block])
    with atomic_file(path, inputs, dataset.nbytes) as draft, NETCDF_LOCK:
        with dask.config.set(scheduler=scheduler):
            dataset.assign_attrs({OUTPUT_ATTRIBUTE: SIGNATURE}).to_netcdf(draft, engine="netcdf4")
        with netCDF4.Dataset(draft, "a") as file:
            file.createDimension(OUTPUT_ATTRIBUTE, 1)


def csv_text(
    table: pd.DataFrame, with_header: bool = True, quoting: Any = csv.QUOTE_NONNUMERIC
) -> str:
    """`table` without its index. Its text stays text in a spreadsheet."""

    def inert(cell: Any) -> Any:
        text = cell.decode(errors="replace") if isinstance(cell, bytes) else cell
        return _FORMULA.sub("'", text) if isinstance(text, str) else text

    table = table.copy(deep=False)
    for name, column in table.items():
        if column.dtype.kind not in "fiubMm":
            table[name] = column.map({cell: inert(cell) for cell in column.unique()})
    options = {"index": False, "lineterminator": "\n", "quoting": quoting}
    return table.rename(columns=inert).to_csv(header=with_header, **options)


def _fetched(array: Any, key: tuple[Any, ...]) -> Floats:
    """Of an `array` that a cluster holds, for a scheduler here that knows nothing of that."""
    return compute(array[key])
