"""The fast reader of OCO-2 GEOS granules: one look at the header, then plain bytes.

Opening a granule through xarray costs some fifty times as much as reading its values. So each
file is scanned once with h5py's low-level calls, which also say where its values lie.
"""

import os
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
from h5py import h5a, h5d, h5f, h5fd, h5p, h5s, h5t
from numpy.typing import NDArray

from co2_opinf.errors import DataError
from co2_opinf.oco2.scanning import cadence_of
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE

VARIABLE, PRECISION_VARIABLE = "XCO2", "XCO2PREC"
PPM_PER_MOLE_FRACTION = 1e6
PAPER_START, PAPER_END = "2015-01-01", "2021-10-30"
FULL_GRID = (361, 576)

_LEAST_FILL_VALUE = 1e9
_NO_CHUNK_CACHE = h5p.create(h5p.FILE_ACCESS)
_NO_CHUNK_CACHE.set_cache(0, 0, 0, 0)


def granule_name(day: datetime) -> str:
    """NASA's name for the granule of one day."""
    return f"oco2_GEOS_L3CO2_day_{day:%Y%m%d}_B10206Ar.nc4"


@dataclass(frozen=True, slots=True)
class Granule:
    """What one granule's header says.

    Attributes
    ----------
    layout : tuple
        Grid, units, fill value and origin: equal for granules that can be read alike.
    offset : int or None
        Where the values lie in the file as plain float64; None if they are stored another way.
    """

    path: Path
    time: datetime
    cadence: str | None
    layout: tuple[object, ...]
    offset: int | None


def scan_granule(path: Path) -> Granule:
    """Read the header of a netCDF-4 file that holds one step of XCO2.

    Raises
    ------
    DataError
        If the file is cut short, is of another kind, or lacks XCO2, its grid or its date.
    """
    try:
        with path.open("rb") as stream:
            try:
                file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _NO_CHUNK_CACHE)
            except OSError:
                # Slower, but it asks for no lock.
                unlocked = _NO_CHUNK_CACHE.copy()
                unlocked.set_fileobj_driver(h5fd.fileobj_driver, stream)
                file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, unlocked)
            try:
                return _read_header(file, path, stream)
            finally:
                file.close()
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise DataError(f"{path} is not a whole OCO-2 granule ({error}).") from None


def _read_header(file: h5f.FileID, path: Path, stream: IO[bytes]) -> Granule:
    xco2, time = h5d.open(file, VARIABLE.encode()), h5d.open(file, b"time")
    lat, lon = _values(h5d.open(file, b"lat")), _values(h5d.open(file, b"lon"))
    if xco2.shape != (1, lat.size, lon.size):
        raise ValueError(f"{VARIABLE} has shape {xco2.shape}")
    stamp = _stamp(_values(time).item(), _attribute(time, b"units"))
    offset = _plain_offset(xco2)
    layout = _shared(
        offset and _is_large(stream, offset, lat.size * lon.size),
        lat.tobytes(),
        lon.tobytes(),
        _attribute(xco2, b"units"),
        _attribute(xco2, b"_FillValue"),
        h5a.exists(xco2, SYNTHETIC_ATTRIBUTE.encode()),
    )
    cadence = cadence_of(_attribute(file, b"ShortName"), path)
    return Granule(path, stamp, cadence, layout, offset)


def _is_large(stream: IO[bytes], offset: int, cells: int) -> bool:
    # Granules that were converted to ppm may still say mol/mol.
    stream.seek(offset)
    for _ in range(cells):
        if 0 < (value := np.frombuffer(stream.read(8))[0]) < _LEAST_FILL_VALUE:
            return bool(value > 1)
    return False


@lru_cache(maxsize=8)
def _shared(*layout: object) -> tuple[object, ...]:
    # Thousands of granules then hold one copy of their grid.
    return layout


def _plain_offset(xco2: h5d.DatasetID) -> int | None:
    storage = xco2.get_create_plist()
    packed = h5a.exists(xco2, b"scale_factor") or h5a.exists(xco2, b"add_offset")
    if packed or storage.get_nfilters() or not xco2.get_type().equal(h5t.NATIVE_DOUBLE):
        return None
    if storage.get_layout() != h5d.CHUNKED:
        return xco2.get_offset()
    return xco2.get_chunk_info(0).byte_offset if storage.get_chunk() == xco2.shape else None


def _stamp(value: float, units: str) -> datetime:
    # cftime takes longer over this than HDF5 takes to open the file.
    unit, origin = units.split(" since ")
    numbers = map(int, re.findall(r"\d+", origin)[:6])
    return datetime(*numbers) + timedelta(**{unit.strip().lower(): value})  # type: ignore[arg-type]


def _values(dataset: h5d.DatasetID) -> NDArray[np.float64]:
    values = np.empty(dataset.shape)
    dataset.read(h5s.ALL, h5s.ALL, values, h5t.NATIVE_DOUBLE)
    return values


def _attribute(owner: h5f.FileID | h5d.DatasetID, name: bytes) -> str:
    if not h5a.exists(owner, name):
        return ""
    attribute = h5a.open(owner, name)
    stored = attribute.get_type()
    if stored.get_class() == h5t.STRING and stored.is_variable_str():
        value = np.empty(attribute.shape, attribute.dtype)
        attribute.read(value)
        return value.item().decode()
    # Bytes as they are stored: h5py is slow to work out a type.
    raw = np.empty((), f"V{attribute.get_storage_size()}")
    attribute.read(raw, stored)
    return raw.tobytes().rstrip(b"\0").decode("latin-1")
