"""Fields as lazy xarray objects."""

import xarray as xr

from co2_opinf.reading.opening import Source, open_record
from co2_opinf.reading.record_array import record_array
from co2_opinf.reading.selection import Selection


def open_field(
    source: Source, variable: str | None = None, *, start: object = None, end: object = None
) -> xr.DataArray:
    """Open a gridded field as it was saved: sorted in time, decoded, and NaN where it is missing.

    OCO-2 granules are converted to ppm; every other source keeps its units.

    Parameters
    ----------
    source : path, glob, list of paths, DataArray or Dataset
        A path may be a netCDF file, a folder of them, or a Zarr store.
    variable : str, optional
        Needed only where there are several.
    start, end : str, optional
        First and last month or day, as ``YYYY-MM`` or ``YYYY-MM-DD``.

    Raises
    ------
    co2_opinf.Error
        If a file is damaged, grids differ, or a step is repeated with different values.
    """
    return record_array(open_record(source, Selection(variable)).between(start, end))


def load_oco2(
    start: object = None, end: object = None, *, progress: bool | None = None
) -> xr.DataArray:
    """NASA's OCO-2 GEOS daily XCO2 in ppm, downloaded into the cache as far as it is not there.

    Parameters
    ----------
    start, end : str
        First and last month or day. By default, the paper's 2,495 days (8.4 GB).

    Raises
    ------
    co2_opinf.Error
        If the login or the download fails, or the dates lie outside the record.
    """
    from co2_opinf.oco2.cache import fetch_granules

    return open_field(fetch_granules(start, end, progress=progress))
