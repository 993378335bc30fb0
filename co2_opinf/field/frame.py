"""From a grid to the columns of a matrix, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.clock import Clock
from co2_opinf.field.grid import Grid
from co2_opinf.field.weighting import Weighting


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
    weights : (n,) ndarray
        Each column's share of the area.
    """

    grid: Grid
    clock: Clock
    cells: Ints
    reference: Floats
    weights: Floats
    dtype: np.dtype[Any]

    @cached_property
    def columns(self) -> Ints:
        """(grid.size,) each grid cell's column, or -1 if it is left out."""
        columns = np.full(self.grid.size, -1)
        columns[self.cells] = np.arange(self.cells.size)
        return columns

    @property
    def area_mean(self) -> Weighting:
        return Weighting.of([(np.arange(self.cells.size), self.weights)])

    def on_grid(self, values: Floats, fill: float = np.nan) -> Floats:
        """(..., n) values spread over (..., grid.size), with `fill` where cells are left out."""
        if self.cells.size == self.grid.size:
            return values
        spread = np.full((*values.shape[:-1], self.grid.size), fill, values.dtype)
        spread[..., self.cells] = values
        return spread

    def keep(self, columns: Ints) -> "Frame":
        cells = self.cells[columns]
        weights = self.grid.shares_of(cells)
        return replace(self, cells=cells, reference=self.reference[columns], weights=weights)

    def sample(self, count: int, among: Ints) -> tuple[Ints, Floats]:
        """At most `count` of the columns `among`, seeded, and the share of area each stands for."""
        chosen = np.zeros(self.cells.size + 1, bool)
        chosen[among] = True
        order = self.columns[self.grid.canonical_order]
        order = order[chosen[order]]
        weights = self.weights[order] / self.weights[order].sum()
        if order.size <= count:
            return order, weights
        # One draw from each of `count` strata of equal area.
        draws = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        picks = np.minimum(np.searchsorted(np.cumsum(weights), draws), order.size - 1)
        picks, repeats = np.unique(picks, return_counts=True)
        return order[picks], repeats / count
