"""Decode a record once, into memory or a temporary file, for the passes that will follow.

A compressed file would otherwise be decompressed on every pass, and one that is chunked by space
for every block of every pass.
"""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import IO, Any, cast

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import OutputError
from co2_opinf.field.steps import as_slice
from co2_opinf.parallel import active_client
from co2_opinf.progress import progress_bar
from co2_opinf.reading.pieces import ArrayPiece
from co2_opinf.reading.record import Record

IN_MEMORY_BYTES = 256 * 2**20
_SLAB_BYTES = 32 * 2**20
_LARGEST_SLAB_BYTES = 256 * 2**20


@dataclass(frozen=True)
class _StagedPiece:
    store: Floats | IO[bytes]
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    label: str = "the decoded copy"

    def read(self, rows: Ints, out: Floats, reference: Floats | float) -> None:
        # A map that is dropped after each read keeps the file's pages out of our memory.
        values = self.store
        if not isinstance(values, np.ndarray):
            values = np.memmap(cast(Any, values), self.dtype, "r", 0, self.shape)
        np.subtract(values[as_slice(rows)], reference, out=out, casting="same_kind")

    def write(self, row: int, cell: int, values: Floats) -> None:
        if isinstance(self.store, np.ndarray):
            self.store[row : row + len(values), cell : cell + values.shape[1]] = values
            return
        # Whole snapshots lie end to end in the file.
        stretches = values[None] if values.shape[1] == self.shape[1] else values
        try:
            for index, stretch in enumerate(stretches, start=row):
                self.store.seek((index * self.shape[1] + cell) * self.dtype.itemsize)
                self.store.write(np.ascontiguousarray(stretch, self.dtype).data)
            self.store.flush()
        except OSError as error:
            raise OutputError(
                f"The decoded copy in {tempfile.gettempdir()} failed ({error.strerror}). "
                "Set TMPDIR to a folder with more room."
            ) from None


def staged(
    record: Record, progress: bool | None, meanwhile: Callable[[], object] = lambda: None
) -> Record:
    """`record` as it is if that reads fast or nothing can hold a copy; else its decoded copy.

    Decompression keeps only one core busy, so `meanwhile` is called beside it.
    """
    stored = [p for p in record.pieces if isinstance(p, ArrayPiece) and not p.in_memory]
    if not stored or active_client():
        return record
    shape, dtype = (len(record), record.grid.size), record.dtype
    size = shape[0] * shape[1] * dtype.itemsize
    if size <= IN_MEMORY_BYTES:
        copy = _StagedPiece(np.empty(shape, dtype), shape, dtype)
    elif (
        any(piece.is_costly for piece in stored)
        and size < shutil.disk_usage(tempfile.gettempdir()).free / 2
    ):
        file = tempfile.TemporaryFile()  # noqa: SIM115
        copy = _StagedPiece(file, shape, dtype)
        weakref.finalize(copy, file.close)
    else:
        return record
    stopped = threading.Event()
    bar = progress_bar("Decoding", size, progress, unit="B", unit_scale=True)

    def decode() -> None:
        for row, cell, values in takewhile(lambda _: not stopped.is_set(), _slabs(record)):
            copy.write(row, cell, values)
            bar.update(values.size * dtype.itemsize)

    with bar, ThreadPoolExecutor(1) as pool:
        try:
            decoding = pool.submit(decode)
            # Dask graphs import what they like, and two threads must not import at once.
            if not any(piece.variable.chunks for piece in stored):
                meanwhile()
            decoding.result()
        finally:
            stopped.set()
    rows = np.arange(len(record))
    return replace(record, pieces=[copy], piece_of=np.zeros_like(rows), row_in_piece=rows)


def _slabs(record: Record) -> Iterator[tuple[int, int, Floats]]:
    """First row, first cell and values of slabs that follow the source's own chunks."""
    rows = np.arange(len(record))
    lines = record.grid.shape[0] if record.grid.shape else 1
    line_cells = record.grid.size // lines
    for piece, start, stop in record.runs(rows):
        if not isinstance(piece, ArrayPiece):
            yield start, 0, record.read(rows[start:stop])
            continue
        own = record.row_in_piece[start:stop]
        depth, band = _slab_shape(piece, lines, line_cells * piece.dtype.itemsize)
        # Cut at chunk edges where the piece is in order, and anywhere where it is not.
        place = own if (np.diff(own) > 0).all() else np.arange(own.size)
        edges = np.flatnonzero(np.diff(place // depth, prepend=-1, append=-1)).tolist()
        for first, last in pairwise(edges):
            for line in range(0, lines, band):
                values = piece.load(own[first:last], slice(line, line + band))
                yield start + first, line * line_cells, values


def _slab_shape(piece: ArrayPiece, lines: int, line_bytes: int) -> tuple[int, int]:
    """Steps, and lines of the first grid dimension, to read at once."""
    depth, band = (*piece.stored_chunks, 1)[:2]
    if piece.variable.encoding["time_is_not_first"] and depth == 1:
        depth = piece.variable.shape[0]
    depth = min(depth, piece.variable.shape[0])
    if depth * lines * line_bytes <= _SLAB_BYTES:
        return depth * (_SLAB_BYTES // (depth * lines * line_bytes)), lines
    band = min(band * max(1, _SLAB_BYTES // (depth * band * line_bytes)), lines)
    return min(depth, max(1, _LARGEST_SLAB_BYTES // (band * line_bytes))), band
