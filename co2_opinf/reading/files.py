"""Opening netCDF files and Zarr stores."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from co2_opinf.errors import DataError, Error
from co2_opinf.parallel import NETCDF_LOCK
from co2_opinf.reading.finding import CLASSIC_SIGNATURES, signature


def open_file(path: Path) -> xr.Dataset:
    """A netCDF file or Zarr store, unread, with its times left as numbers."""
    with reading(str(path)), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if signature(path) in CLASSIC_SIGNATURES:
            _require_whole_classic_file(path)
        dataset = xr.open_dataset(
            path,
            engine="zarr" if path.is_dir() else "netcdf4",
            decode_times=False,
            decode_timedelta=False,
            cache=False,
        )
        # Each open file holds a large chunk cache; xarray reopens it when it is read.
        dataset.close()
    return dataset


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Hold the netCDF lock, and blame a failure inside on the file called `label`."""
    with NETCDF_LOCK:
        try:
            yield
        except (Error, MemoryError):
            raise
        except Exception as error:
            reason = getattr(error, "strerror", None) or error
            raise DataError(
                f"{label} cannot be read ({reason}). It is damaged, cut short, or not netCDF or "
                "Zarr: fetch it again, or move it away."
            ) from None


def _require_whole_classic_file(path: Path) -> None:
    # The netCDF library reads zeros past the end of a cut netCDF-3 file; SciPy's reader objects.
    from scipy.io import netcdf_file

    with path.open("rb") as file:
        netcdf_file(file, mmap=True).close()
