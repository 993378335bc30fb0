"""Readers of the snapshots in one file or array."""

import sys
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr
from netCDF4 import default_fillvals

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import as_slice
from co2_opinf.oco2.granules import read_plain
from co2_opinf.parallel import active_client
from co2_opinf.reading.files import reading

_CMIP_FILL = 1e20


class Piece(Protocol):
    """Snapshots that are stored together."""

    @property
    def label(self) -> str:
        """What to call it in a message."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The float type that holds its values."""

    def read(self, rows: Ints, out: Floats, reference: Floats | float) -> None:
        """Fill (len(rows), cells) `out` with snapshots minus `reference`; NaN where missing."""


@dataclass(frozen=True, slots=True)
class GranulePiece:
    """One snapshot that lies in a file as plain float64."""

    path: Path
    offset: int
    fill: float
    factor: float

    @property
    def label(self) -> str:
        return str(self.path)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(float)

    def read(self, rows: Ints, out: Floats, reference: Floats | float) -> None:
        values = np.empty(out.shape[1])
        read_plain(self.path, self.offset, values)
        if not values.min() > self.fill:
            values[values == self.fill] = np.nan
        values *= self.factor
        values -= reference
        out[0] = values


@dataclass(frozen=True)
class ArrayPiece:
    """Snapshots behind an xarray variable: in memory, in a file, or a Dask graph.

    Attributes
    ----------
    variable : xarray.Variable
        Time first, then the grid's dimensions.
    file : xarray.Dataset or None
        The file to close after each read, if it is ours.
    """

    label: str
    variable: xr.Variable
    factor: float = 1.0
    file: xr.Dataset | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        exact = self.variable.dtype.kind == "f" and self.factor == 1
        return np.result_type(self.variable.dtype, np.float32) if exact else np.dtype(float)

    @property
    def in_memory(self) -> bool:
        return self.variable._in_memory

    @property
    def stored_chunks(self) -> tuple[int, ...]:
        """Extent along each dimension of what must be read, or decompressed, as one."""
        if self.variable.chunks:
            return tuple(max(sizes) for sizes in self.variable.chunks)
        preferred = self.variable.encoding.get("preferred_chunks", {})
        return tuple(int(np.max(preferred.get(dim, 1))) for dim in self.variable.dims)

    @property
    def is_costly(self) -> bool:
        """Whether reading a block of snapshots takes much more than copying its bytes."""
        encoding = self.variable.encoding
        filters = ("zlib", "zstd", "bzip2", "szip", "blosc", "compressors", "time_is_not_first")
        return not self.in_memory and bool(
            self.variable.chunks
            or any(encoding.get(name) for name in filters)
            or self.stored_chunks[0] > 1
        )

    def read(self, rows: Ints, out: Floats, reference: Floats | float) -> None:
        np.subtract(self.load(rows), reference, out=out, casting="same_kind")

    def load(self, rows: Ints, band: slice = slice(None)) -> Floats:
        """(len(rows), cells) values in a `band` of the first grid dimension; NaN where missing."""
        key = (as_slice(rows), band)[: self.variable.ndim]
        if self.in_memory:
            values = self.variable.values[key]
        elif self.variable.chunks:
            values = _compute(self.variable.data[key])
        else:
            with reading(self.label):
                values = self.variable[key].values
                if self.file is not None:
                    self.file.close()
        values = values.reshape(len(rows), prod(values.shape[1:])).astype(self.dtype, copy=False)
        for fill, tolerance in _undecoded_fills(self.variable):
            near = values >= fill - tolerance if fill > 0 else values <= fill + tolerance
            if near.any():
                values = np.where(np.abs(values - fill) <= tolerance, np.nan, values)
        return values if self.factor == 1 else values * self.factor


def _compute(array: Any) -> Floats:
    # A worker reads its own blocks, unless they have been persisted on the cluster.
    persisted = active_client() and sys.modules["distributed"].futures_of(array)
    return np.asarray(array.compute(scheduler=None if persisted else "threads"))


def _undecoded_fills(variable: xr.Variable) -> list[tuple[float, float]]:
    """Values, each with a tolerance, that stand for missing data although xarray leaves them."""
    encoding = variable.encoding
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    declared = np.ravel(encoding.get("missing_value", [])).astype(float).tolist()
    if stored.kind == "f":
        # xarray misses a float64 attribute on float32 data.
        fills = [
            float(default_fillvals["f4"]),
            _CMIP_FILL,
            *(v for v in declared if 0 < abs(v) < 3e38),
        ]
        return [(fill, 1e-7 * abs(fill)) for fill in set(fills)]
    has_default = "_FillValue" not in encoding and stored.itemsize > 1
    fills = [float(default_fillvals[stored.str[1:]])] if has_default else []
    if str(encoding.get("_Unsigned")).lower() == "true":
        fills = [fill % 256**stored.itemsize for fill in declared]
    scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
    return [(fill * scale + offset, abs(scale) / 2) for fill in fills]
