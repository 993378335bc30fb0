"""Reading a netCDF-4 variable's bytes straight from its file.

The HDF5 library lets one thread in at a time, even to decompress. Here it only says where the
bytes lie, and then all threads read them.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from co2_opinf.arrays import Floats, Ints, slices
from co2_opinf.field.steps import as_slice, stretches_of
from co2_opinf.reading.files import Fingerprint
from co2_opinf.reading.flags import Packing, fill_values
from co2_opinf.reading.parts import Part

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
# Below this, Python's work on each chunk outweighs the gain.
FEWEST_CHUNK_VALUES = 2**12
_CACHED_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a variable of `shape`, time first, lies in a file.

    Attributes
    ----------
    chunk : tuple of int or None
        None if all values lie end to end from `places`.
    places : int or (*counts of chunks, 2) ndarray
        The offset and length of each chunk.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    places: Any
    chunk: tuple[int, ...] | None = None
    filters: tuple[int, ...] = ()

    @classmethod
    def of(cls, file: Fingerprint, name: str, shape: tuple[int, ...]) -> "Layout | None":
        """The layout of the variable `name`, if it is one that can be read here."""
        # Through a Python file, HDF5 asks for no lock.
        with file.open() as stream, h5py.File(stream) as root:
            stored = root.get(name)
            if not isinstance(stored, h5py.Dataset) or stored.shape != shape:
                return None
            if stored.chunks is None:
                offset = stored.id.get_offset()
                return cls(stored.dtype, shape, offset) if offset and not stored.external else None
            storage = stored.id.get_create_plist()
            filters = tuple(storage.get_filter(i)[0] for i in range(storage.get_nfilters()))
            is_known = filters in [(), (_DEFLATE,), (_SHUFFLE,), (_SHUFFLE, _DEFLATE)]
            if not is_known or prod(stored.chunks) < FEWEST_CHUNK_VALUES or root.userblock_size:
                return None
            found: list[Any] = []
            stored.id.chunk_iter(found.append)
            counts = -(-np.array(shape) // stored.chunks)
            if len(found) != counts.prod() or any(each.filter_mask for each in found):
                return None
            places = np.empty((*counts, 2), np.int64)
            at = np.array([each.chunk_offset for each in found]) // stored.chunks
            places[*at.T] = [(each.byte_offset, each.size) for each in found]
            return cls(stored.dtype, shape, places, stored.chunks, filters)

    def read(self, stream: IO[bytes], rows: Ints, band: slice) -> NDArray[Any]:
        """(len(rows), lines in `band`, ...) stored numbers."""
        if self.chunk is None:
            values = np.empty((len(rows), *self.shape[1:]), self.dtype)
            for _, start, stop in stretches_of(rows - np.arange(len(rows)) + len(rows)):
                _fill(values[start:stop], stream, self.places + rows[start] * values[0].nbytes)
            return values[:, band] if values.ndim > 1 else values
        spans = [range(size) for size in self.shape[1:]]
        spans[:1] = [span[band] for span in spans[:1]]
        values = np.empty((len(rows), *map(len, spans)), self.dtype)
        overlaps = [_overlaps(span, size) for span, size in zip(spans, self.chunk[1:], strict=True)]
        layers, within = np.divmod(rows, self.chunk[0])
        for (layer, start, stop), *across in product(stretches_of(layers), *overlaps):
            index, source, target = zip(
                (layer, as_slice(within[start:stop]), slice(start, stop)), *across, strict=True
            )
            values[target] = self._decoded(stream, *self.places[index])[source]
        return values

    def _decoded(self, stream: IO[bytes], offset: int, length: int) -> NDArray[Any]:
        assert self.chunk is not None
        data = np.empty(length, np.uint8)
        _fill(data, stream, offset)
        if _DEFLATE in self.filters:
            size = prod(self.chunk) * self.dtype.itemsize
            data = np.frombuffer(zlib.decompress(data.data, bufsize=size), np.uint8)
        if _SHUFFLE in self.filters:
            data = _unshuffled(data.reshape(self.dtype.itemsize, -1))
        return data.view(self.dtype).reshape(self.chunk)


def from_bytes(part: Part, file: Fingerprint, layout: Layout, encoding: Mapping[Any, Any]) -> Part:
    """`part`, read from the bytes at `layout` in place of xarray, which has this `encoding`."""
    fills, flags = fill_values(encoding), part.flags
    # Unpacking may round a fill value onto its neighbours, and a decoded copy should be without
    # it. Elsewhere it is cheaper to look only where the range of a snapshot shows it.
    if not (layout.filters or {"scale_factor", "add_offset"} & {*encoding}):
        fills, flags = [], (*(part.packing.flag(fill, None) for fill in fills), *flags)
    depth, lines = (*(layout.chunk or (1,)), 1)[:2]
    depth = min(depth, layout.shape[0])
    is_direct = depth == 1 and not layout.filters
    return replace(
        part,
        load=partial(_load, file, layout, fills, part.packing, part.dtype),
        flags=flags,
        is_direct=is_direct,
        is_costly=not is_direct,
        chunk=(depth, lines),
    )


def _load(
    file: Fingerprint,
    layout: Layout,
    fills: list[Any],
    packing: Packing,
    dtype: np.dtype[Any],
    rows: Ints,
    band: slice,
) -> Floats:
    with file.open() as stream:
        stored = layout.read(stream, rows, band).reshape(len(rows), -1)
    gaps = [stored == fill for fill in fills]
    values = stored.astype(dtype, copy=False)
    if packing.scale != 1:
        values *= packing.scale
    if packing.offset:
        values += packing.offset
    for gap in gaps:
        np.copyto(values, np.nan, where=gap)
    return values


def _unshuffled(planes: NDArray[np.uint8]) -> NDArray[Any]:
    """Numbers from their (bytes per number, count) bytes. Shifts beat a transposition fivefold."""
    numbers = np.empty(planes.shape[1], f"<u{len(planes)}")
    for span in slices(numbers.size, _CACHED_VALUES):
        some = numbers[span]
        some[:] = planes[-1, span]
        for plane in planes[-2::-1]:
            some <<= 8
            some |= plane[span]
    return numbers


def _overlaps(span: range, size: int) -> list[tuple[int, slice, slice]]:
    """Each chunk of `size` that meets `span`: its number, and the overlap within it and `span`."""
    found = []
    for number in range(span.start // size, -(-span.stop // size)):
        start, stop = max(span.start, number * size), min(span.stop, (number + 1) * size)
        within = [slice(start - first, stop - first) for first in (number * size, span.start)]
        found.append((number, within[0], within[1]))
    return found


def _fill(out: NDArray[Any], stream: Any, offset: int) -> None:
    stream.seek(offset)
    view = out.reshape(-1).view(np.uint8).data
    while len(view):
        count = stream.readinto(view)
        if not count:
            raise EOFError("it ends too soon")
        view = view[count:]
