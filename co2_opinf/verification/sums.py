"""Sums of errors over cells, from which every score is made."""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.methods.expansion import Expansion

# So many values of an error field stay in the processor's cache.
_TILE_VALUES = 2**17


@dataclass(frozen=True)
class ErrorSums:
    """For each forecast step: sums over the cells that were observed.

    Attributes
    ----------
    area, error, square : (k,) ndarrays
        Of the area weight, and of it times the error and the squared error.
    cells, plain_square : (k,) ndarrays
        The same without weights.
    """

    area: Floats
    cells: Floats
    error: Floats
    square: Floats
    plain_square: Floats

    @classmethod
    def of(cls, table: Floats) -> "ErrorSums":
        """From the (k, 5) rows that `error_sums` returns."""
        return cls(*table.T)

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.square.sum() / self.area.sum()))

    @property
    def bias(self) -> float:
        return float(self.error.sum() / self.area.sum())

    @property
    def plain_rmse(self) -> float:
        return float(np.sqrt(self.plain_square.sum() / self.cells.sum()))


def error_sums(
    forecast: Expansion, rows: Ints | slice, truth: Floats, weights: Floats, has_gaps: bool
) -> Floats:
    """(k, 5) columns of `ErrorSums`, for `rows` of `forecast` against (k, n) `truth`."""
    sums = np.zeros((len(truth), 5))
    width = max(_TILE_VALUES // len(truth), 256)
    for first in range(0, truth.shape[1], width):
        tile = slice(first, first + width)
        errors = forecast(slice(None), rows, tile)[0]
        errors -= truth[:, tile]
        both = np.stack([weights[tile], np.ones(errors.shape[1])], dtype=errors.dtype).T
        if has_gaps:
            missing = np.isnan(truth[:, tile])
            np.copyto(errors, 0, where=missing)
            sums[:, :2] += (~missing).astype(errors.dtype) @ both
        else:
            sums[:, :2] += weights[tile].sum(), errors.shape[1]
        sums[:, 2] += errors @ both[:, 0]
        errors *= errors
        sums[:, 3] += errors @ both[:, 0]
        sums[:, 4] += errors @ both[:, 1]
    return sums
