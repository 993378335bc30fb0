"""Decode a record once, into memory or a temporary file, for the passes that will follow.

A compressed file would otherwise be decompressed on every pass, and one that is chunked by space
for every block of every pass.
"""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.errors import OutputError
from co2_opinf.field.steps import as_slice, stretches_of
from co2_opinf.parallel import active_client, run_in_threads
from co2_opinf.progress import progress_bar
from co2_opinf.reading.parts import Part
from co2_opinf.reading.record import Record

IN_MEMORY_BYTES = 256 * 2**20
_SLAB_BYTES = 16 * 2**20
# For all threads together, and so for one.
_LARGEST_SLAB_BYTES = 256 * 2**20


class _Copy:
    """(rows, cells) values in bands of `width` cells. Each band lies in one stretch of memory."""

    def __init__(self, shape: tuple[int, int], width: int, dtype: np.dtype[Any]) -> None:
        self.shape, self.width, self.dtype = shape, width, dtype
        self._values, self._lock = None, threading.Lock()
        if shape[0] * shape[1] * dtype.itemsize <= IN_MEMORY_BYTES:
            self._values = np.empty(shape, dtype)
        else:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def read(self, rows: Ints) -> Floats:
        key, (count, cells) = as_slice(rows), self.shape
        if self._values is not None:
            return self._values[key]
        # A map that is dropped after each read keeps the file's pages out of our memory.
        with self._lock:
            flat = np.asarray(np.memmap(self._file, self.dtype, "r"))
        bands = [
            flat[cell * count : (cell + self.width) * count].reshape(count, -1)[key]
            for cell in range(0, cells, self.width)
        ]
        return np.hstack(bands) if bands[1:] else bands[0]

    def write(self, row: int, cell: int, values: Floats) -> None:
        if self._values is not None:
            self._values[row : row + len(values), cell : cell + values.shape[1]] = values
            return
        for first in range(0, values.shape[1], self.width):
            band = np.ascontiguousarray(values[:, first : first + self.width], self.dtype)
            start = (cell + first) * self.shape[0] + row * band.shape[1]
            try:
                with self._lock:
                    self._file.seek(start * self.dtype.itemsize)
                    self._file.write(band.data)
                    self._file.flush()
            except OSError as error:
                raise OutputError(
                    f"The decoded copy in {tempfile.gettempdir()} failed ({error.strerror}). "
                    "Set TMPDIR to a folder with more room."
                ) from None

    def __getstate__(self) -> dict[str, Any]:
        return {"shape": self.shape, "_values": self.read(np.arange(self.shape[0]))}


def staged(
    record: Record, progress: bool | None, meanwhile: Callable[[], object] = lambda: None
) -> Record:
    """`record` as it is if that reads fast or nothing can hold a copy; else its decoded copy.

    `meanwhile` is called while other threads decode. Stage a record before it is screened.
    """
    wanted = {} if active_client() else dict(_slow_rows(record))
    if not wanted:
        return record
    parts, slow = list(record.parts), [record.parts[number] for number in wanted]
    cells, dtype = record.grid.size, np.result_type(*{part.dtype for part in slow})
    count = sum(map(len, wanted.values()))
    size = count * cells * dtype.itemsize
    if size > IN_MEMORY_BYTES and not (
        any(part.is_costly for part in slow)
        and size < shutil.disk_usage(tempfile.gettempdir()).free / 2
    ):
        return record
    lines = record.grid.shape[0] if record.grid.shape else 1
    line_bytes = cells // lines * dtype.itemsize
    band = _band(max(part.chunk for part in slow), lines, line_bytes)
    copy = _Copy((count, cells), band * (cells // lines), dtype)
    bar = progress_bar("Decoding", size, progress, unit="B", unit_scale=True)

    def decode(part: Part, rows: Ints, span: slice, row: int) -> None:
        values = part.load(rows, span)
        copy.write(row, span.start * (cells // lines), values)
        bar.update(values.size * dtype.itemsize)

    tasks, first, largest = [], 0, 1
    for (number, rows), part in zip(wanted.items(), slow, strict=True):
        is_whole = part.chunk[1] >= lines or _band(part.chunk, lines, line_bytes) == lines
        width = lines if is_whole else band
        depth = _depth(part.chunk[0], width * line_bytes)
        largest = max(largest, depth * width * line_bytes)
        for _, start, stop in stretches_of(rows // depth):
            for line in range(0, lines, width):
                span = slice(line, line + width)
                tasks.append(partial(decode, part, rows[start:stop], span, first + start))
        places = np.full(len(part.stamps), -1)
        places[rows] = first + np.arange(len(rows))
        parts[number] = replace(part, load=partial(_load, part, copy, places), is_direct=True)
        first += len(rows)
    # Dask graphs import what they like, and two threads must not import at once.
    has_graph = any(part.is_graph for part in slow)
    with bar:
        threads = 1 if has_graph else _LARGEST_SLAB_BYTES // largest
        run_in_threads(tasks, threads, (lambda: None) if has_graph else meanwhile)
    return replace(record, parts=parts)


def _load(part: Part, copy: _Copy, places: Ints, rows: Ints, band: slice) -> Floats:
    if (places[rows] < 0).any():
        return part.load(rows, ALL)
    # Flags are matched in the precision that they were stored in.
    return copy.read(places[rows]).astype(part.dtype, copy=False)


def _slow_rows(record: Record) -> Iterator[tuple[int, Ints]]:
    """The number of each part that is worth copying, and its rows in their own order."""
    order = np.lexsort([record.row_in_part, record.part_of])
    for number, start, stop in stretches_of(record.part_of[order]):
        if not record.parts[number].is_direct:
            yield number, record.row_in_part[order[start:stop]]


def _band(chunk: tuple[int, int], lines: int, line_bytes: int) -> int:
    """How many lines of the first grid dimension to read at once: whole chunks."""
    depth, band = chunk
    if depth * lines * line_bytes <= 2 * _SLAB_BYTES:
        return lines
    return min(band * max(1, _SLAB_BYTES // (depth * band * line_bytes)), lines)


def _depth(chunk_steps: int, step_bytes: int) -> int:
    """How many steps to read at once: whole chunks, unless one is too large."""
    chunks = max(1, _SLAB_BYTES // (chunk_steps * step_bytes))
    return min(chunks * chunk_steps, max(1, _LARGEST_SLAB_BYTES // step_bytes))
