"""A record as the methods see it: a (time, cell) matrix that is read in blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.reading.record import Record

_BLOCK_BYTES = 40 * 2**20
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 16, 8192
_MASKING_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Matrix:
    """Row i is the snapshot at step `steps[i]` of the frame's clock, minus its reference."""

    record: Record
    steps: Ints
    frame: Frame

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def block_rows(self) -> int:
        rows = _BLOCK_BYTES // (self.frame.grid.size * self.frame.dtype.itemsize)
        return int(np.clip(rows, _FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS))

    @cached_property
    def _grid_reference(self) -> Floats:
        return self.frame.on_grid(self.frame.reference, fill=0)

    def select(self, rows: Ints) -> "Matrix":
        return Matrix(self.record.select(rows), self.steps[rows], self.frame)

    def blocks(self) -> list[Ints]:
        """All rows, cut into blocks of a size that suits memory."""
        return np.array_split(np.arange(len(self)), -(-len(self) // self.block_rows))

    def read(self, rows: Ints, out: Floats | None = None) -> Floats:
        """(len(rows), n) departures from the reference; NaN where they are missing."""
        frame = self.frame
        out = np.empty((len(rows), frame.cells.size), frame.dtype) if out is None else out
        if frame.cells.size == frame.grid.size:
            return self.record.read(rows, frame.reference, out)
        whole = np.empty(
            (min(len(rows), 1 + _MASKING_VALUES // frame.grid.size), frame.grid.size), frame.dtype
        )
        for start in range(0, len(rows), len(whole)):
            some = rows[start : start + len(whole)]
            self.record.read(some, self._grid_reference, whole[: len(some)])
            whole[: len(some)].take(
                frame.cells, axis=1, out=out[start : start + len(some)], mode="clip"
            )
        return out
