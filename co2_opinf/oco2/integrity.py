"""Whether a file is the whole, undamaged granule of a given day.

NASA publishes no checksums, so the test is that the header and the values make sense.
"""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import h5py
import numpy as np

from co2_opinf.errors import DataError
from co2_opinf.oco2.granules import VARIABLE, Granule, scan_granule

# Reading all values of the record takes seconds at best. So a file whose values have passed gets
# this fraction of a second in its modification time, which any later write replaces. The mark
# needs no index to keep in step, and leaves the file's age as it is for scratch-disk purges.
_PASSED_NANOSECONDS = 102_060_000
_SECOND = 10**9
_LARGEST_XCO2 = 1e4  # Loose enough for ppm; stray bytes still exceed it or are negative.


def sound_granule(path: Path, day: datetime) -> Granule | None:
    """The header of the file, if it is the granule of `day`."""
    try:
        return checked_granule(path, day)
    except DataError:
        return None


def sound_granules(files: list[tuple[Path, datetime]]) -> list[Granule]:
    """The headers of those files that are the granules of their days."""
    return [header for file in files if (header := sound_granule(*file))]


def checked_granule(path: Path, day: datetime) -> Granule:
    """The header of the granule of `day`, or a DataError that says what is wrong with the file.

    The header is read every time; the values only if the file was written to since they passed.
    """
    try:
        status = path.stat()
        granule = scan_granule(path)
    except (OSError, DataError):
        raise DataError(f"it is cut short, or is not a netCDF-4 file of {VARIABLE}") from None
    if granule.time.date() != day.date():
        raise DataError(f"it holds the wrong date, {granule.time:%Y-%m-%d}")
    if granule.cadence == "month":
        raise DataError("it holds a monthly mean")
    seconds, nanoseconds = divmod(status.st_mtime_ns, _SECOND)
    if nanoseconds != _PASSED_NANOSECONDS:
        if not _has_sound_values(path):
            raise DataError(f"its {VARIABLE} values are unreadable or impossible")
        with suppress(OSError):  # A read-only cache is checked in full each time.
            os.utime(path, ns=(status.st_atime_ns, seconds * _SECOND + _PASSED_NANOSECONDS))
    return granule


def _has_sound_values(path: Path) -> bool:
    try:
        # Given a Python file, HDF5 asks for no lock.
        with path.open("rb") as stream, h5py.File(stream) as file:
            xco2 = file[VARIABLE]
            values = xco2[...]
            if "scale_factor" in xco2.attrs or "add_offset" in xco2.attrs:
                return True  # Any packed number is a possible one.
            present = ~np.isnan(values)
            for marker in {"_FillValue", "missing_value"} & set(xco2.attrs):
                present &= ~np.isin(values, xco2.attrs[marker])
    except (OSError, KeyError, ValueError, TypeError, RuntimeError):
        return False
    values = values[present]
    return values.size > 0 and bool(values.min() > 0 and values.max() < _LARGEST_XCO2)
