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
from co2_opinf.oco2.granules import VARIABLE, scan_granule

# Reading all values of the record takes seconds at best. So a file whose values have passed gets
# this fraction of a second in its modification time, which any later write replaces. The mark
# needs no index to keep in step, and leaves the file's age as it is for scratch-disk purges.
_PASSED_NANOSECONDS = 102_060_000
_SECOND = 10**9
_LARGEST_XCO2 = 1e4  # Loose enough for ppm; stray bytes still exceed it or are negative.


def find_damage(path: Path, day: datetime) -> str | None:
    """What is wrong with the file, or None if it is the granule of `day`.

    The header is read every time; the values only if the file was written to since they passed.
    """
    try:
        status = path.stat()
        granule = scan_granule(path)
    except (OSError, DataError):
        return f"it is cut short, or is not a netCDF-4 file of {VARIABLE}"
    if granule.time.date() != day.date():
        return f"it holds the wrong date, {granule.time:%Y-%m-%d}"
    if granule.cadence == "month":
        return "it holds a monthly mean"
    seconds, nanoseconds = divmod(status.st_mtime_ns, _SECOND)
    if nanoseconds != _PASSED_NANOSECONDS:
        if not _has_sound_values(path):
            return f"its {VARIABLE} values are unreadable or impossible"
        with suppress(OSError):  # A read-only cache is checked in full each time.
            os.utime(path, ns=(status.st_atime_ns, seconds * _SECOND + _PASSED_NANOSECONDS))
    return None


def _has_sound_values(path: Path) -> bool:
    try:
        with h5py.File(path, "r") as file:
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
