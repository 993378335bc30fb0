"""A record as the methods see it: a (time, cell) matrix that is read in blocks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.clock import Clock
from co2_opinf.field.grid import Grid
from co2_opinf.field.record import Record

_BLOCK_BYTES = 40 * 2**20
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 16, 8192
_MASKING_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Frame:
    """What ties a (time, cell) matrix to the world; a model keeps it when the data is gone.

    Attributes
    ----------
    cells : (n,) ndarray
        The grid's number of each column of the matrix.
    reference : (n,) ndarray
        A typical value of each cell. The matrix holds departures from it, which are small enough
        for float32 to carry.
    """

    grid: Grid
    clock: Clock
    cells: Ints
    reference: Floats
    dtype: np.dtype[Any]

    @cached_property
    def weights(self) -> Floats:
        """(n,) each column's share of the area."""
        weights = self.grid.weights[self.cells]
        return weights / weights.sum()

    @cached_property
    def columns(self) -> Ints:
        """(grid.size,) each grid cell's column, or -1 if it is left out."""
        columns = np.full(self.grid.size, -1)
        columns[self.cells] = np.arange(self.cells.size)
        return columns

    def on_grid(self, values: Floats, fill: float = np.nan) -> Floats:
        """(..., n) values spread over (..., grid.size), with `fill` where cells are left out."""
        if self.cells.size == self.grid.size:
            return values
        spread = np.full((*values.shape[:-1], self.grid.size), fill, values.dtype)
        spread[..., self.cells] = values
        return spread

    def keep(self, columns: Ints) -> "Frame":
        return replace(self, cells=self.cells[columns], reference=self.reference[columns])

    def sample(self, count: int, among: Ints) -> tuple[Ints, Floats]:
        """At most `count` of the columns `among`, seeded, and the share of area each stands for."""
        order = self.columns[self.grid.canonical_order]
        order = order[np.isin(order, among)]
        weights = self.weights[order] / self.weights[order].sum()
        if order.size <= count:
            return order, weights
        # One draw from each of `count` strata of equal area.
        draws = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        picks = np.minimum(np.searchsorted(np.cumsum(weights), draws), order.size - 1)
        picks, repeats = np.unique(picks, return_counts=True)
        return order[picks], repeats / count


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


def rows_at(steps: Ints, wanted: Ints) -> Ints:
    """Where each `wanted` step is among the ascending `steps`, or -1."""
    rows = np.minimum(np.searchsorted(steps, wanted), len(steps) - 1)
    return np.where(steps[rows] == wanted, rows, -1)


def evenly_spaced(count: int, most: int) -> Ints:
    """At most `most` of the numbers below `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def consecutive_runs(steps: Ints) -> list[Ints]:
    """The rows of each stretch of `steps` that has no gap."""
    return np.split(np.arange(len(steps)), 1 + np.flatnonzero(np.diff(steps) > 1))


def span_of(steps: Ints) -> int:
    """How many steps there are from the first of `steps` to the last, gaps included."""
    return int(steps[-1] - steps[0] + 1)
