"""Readers of one variable's snapshots in one file or array."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import as_slice
from co2_opinf.parallel import NETCDF_LOCK, compute
from co2_opinf.reading.files import reading
from co2_opinf.reading.flags import Declared

_FILTERS = ("zlib", "zstd", "bzip2", "szip", "blosc", "compressors", "time_is_not_first")


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    """Snapshots that are stored together, under a `label` for messages.

    Attributes
    ----------
    dtype : numpy.dtype
        The float type that holds its values.
    """

    label: str
    dtype: np.dtype[Any]
    declared: Declared

    @abstractmethod
    def load(self, rows: Ints, band: slice = slice(None)) -> Floats:
        """(len(rows), cells) values in a `band` of the first grid dimension. Do not change them."""

    @property
    def is_direct(self) -> bool:
        """Whether any one snapshot is had at the cost of copying its bytes."""
        return True

    @property
    def is_costly(self) -> bool:
        """Whether even a block of snapshots takes much more than that."""
        return False

    @property
    def chunk(self) -> tuple[int, int]:
        """Steps, and lines of the first grid dimension, that must be read as one."""
        return 1, 1


@dataclass(frozen=True, eq=False)
class ArrayReader(Reader):
    """Snapshots behind an xarray variable, time first: in memory, in a file, or a Dask graph.

    Attributes
    ----------
    finish : callable or None
        For a file of ours: closes it after each read, and refuses it if it has changed.
    """

    variable: xr.Variable
    factor: float = 1.0
    finish: Callable[[], None] | None = None

    @cached_property
    def is_direct(self) -> bool:
        if self.finish or self.variable.chunks:
            return False
        # Only values in memory are the same bytes when they are asked for twice.
        corner = (slice(1),) * self.variable.ndim
        with reading(self.label):
            return np.shares_memory(self.variable[corner].values, self.variable[corner].values)

    @property
    def is_costly(self) -> bool:
        filtered = any(self.variable.encoding.get(name) for name in _FILTERS)
        return not self.is_direct and bool(self.variable.chunks or filtered or self.chunk[0] > 1)

    @property
    def chunk(self) -> tuple[int, int]:
        variable = self.variable
        preferred = variable.encoding.get("preferred_chunks", {})
        sizes = variable.chunks or [preferred.get(dim, 1) for dim in variable.dims]
        depth, lines = (*(int(np.max(size)) for size in sizes), 1)[:2]
        if variable.encoding.get("time_is_not_first") and depth == 1:
            depth = variable.shape[0]
        return min(depth, variable.shape[0]), lines

    def load(self, rows: Ints, band: slice = slice(None)) -> Floats:
        key = (as_slice(rows), band)[: self.variable.ndim]
        if self.is_direct:
            values = self.variable.values[key]
        elif self.variable.chunks:
            values = np.asarray(compute(self.variable.data[key]))
        else:
            is_zarr = "compressors" in self.variable.encoding
            with reading(self.label, nullcontext() if is_zarr else NETCDF_LOCK):
                try:
                    values = self.variable[key].values
                finally:
                    if self.finish:
                        self.finish()
        values = values.reshape(len(rows), prod(values.shape[1:])).astype(self.dtype, copy=False)
        return values if self.factor == 1 else values * self.factor


def stretches_of(owners: Ints) -> list[tuple[int, int, int]]:
    """Each stretch of equal `owners`: the owner, its start and its stop."""
    edges = np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()
    return [(int(owners[start]), start, stop) for start, stop in pairwise(edges)]
