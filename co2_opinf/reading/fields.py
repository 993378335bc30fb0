"""Fields as lazy xarray objects."""

from collections.abc import Sequence

import xarray as xr

from co2_opinf.reading.opening import Source, open_record
from co2_opinf.reading.record_array import record_array
from co2_opinf.reading.selection import Selection


def open_field(
    source: Source,
    variable: str | None = None,
    *,
    start: object = None,
    end: object = None,
    time: str | None = None,
    missing: float | Sequence[float] | None = None,
    period: float | None = None,
) -> xr.DataArray:
    """Open a gridded field as it was saved: sorted in time, decoded, and NaN where it is missing.

    OCO-2 granules are converted to ppm; every other source keeps its units.

    Parameters
    ----------
    source : path, glob, list of paths, DataArray, Dataset, Series or DataFrame
        A path may be a netCDF, GRIB or CSV file, a folder of them, or a Zarr store.
    variable : str, optional
        Needed only where there are several. In a netCDF group, it may be ``group/name``.
    start, end : str, optional
        First and last month or day, as ``YYYY-MM`` or ``YYYY-MM-DD``.
    time : str, optional
        The name of the time axis, where it is not found.
    missing : float or list of float, optional
        Flags that stand for missing values. With NaN among them, no others are looked for.
    period : float, optional
        Steps in a cycle. With it, a time axis that cannot be decoded counts as bare numbers.

    Raises
    ------
    co2_opinf.Error
        If a file is damaged, or files do not belong together.
    """
    selection = Selection(variable, time, missing, period)
    return record_array(open_record(source, selection).between(start, end))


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
