"""Reading the start of a forecast from the end of a record."""

from collections.abc import Callable

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.steps import rows_at
from co2_opinf.methods.forecaster import Forecaster, Start
from co2_opinf.methods.history import History
from co2_opinf.passes import Block, Matrix

Encoder = Callable[[Ints, Floats], Floats]


def start_after(matrix: Matrix, history: History, forecaster: Forecaster, end: int) -> Start:
    """The start at the last step of `history`, which holds latent states of `matrix`."""
    origin = int(history.steps[-1])
    rows = rows_at(matrix.steps, origin - forecaster.offsets)
    snapshots = np.full((len(rows), matrix.frame.cells.size), np.nan, matrix.frame.dtype)
    if (rows >= 0).any():
        snapshots[rows >= 0] = matrix.read(rows[rows >= 0][::-1])[::-1]
    return Start(history.between(origin - forecaster.recalled[-1], origin), snapshots, end)


def renewed(earlier: Start | None, matrix: Matrix, forecaster: Forecaster) -> Start:
    """The start at the end of a newer record; `earlier` supplies the history from before that."""
    origin, end = last_filled_step(matrix), int(matrix.steps[-1])
    rows = rows_at(matrix.steps, origin - forecaster.recalled[::-1])
    history = encoded(matrix, rows[rows >= 0], forecaster.encode)
    if earlier is None or not (matrix.steps[0] >= earlier.origin or forecaster.completes_starts):
        return start_after(matrix, history, forecaster, end)
    past = earlier.history[: np.searchsorted(earlier.history.steps, matrix.steps[0])]
    start = start_after(matrix, past.followed_by(history), forecaster, end)
    steps = origin - forecaster.offsets
    for row in np.flatnonzero(steps < matrix.steps[0]):
        for own in np.flatnonzero(earlier.origin - forecaster.offsets == steps[row]):
            start.snapshots[row] = earlier.snapshots[own]
    return start


def encoded(matrix: Matrix, rows: Ints, encode: Encoder) -> History:
    """Latent states of those of `rows` that have any value."""
    steps, latent = [], []
    for some in np.array_split(rows, 1 + len(rows) // matrix.block_rows):
        block = Block(matrix, some, matrix.read(some))
        steps.append(block.steps[block.filled])
        latent.append(encode(block.steps, block.values)[block.filled])
    return History(np.concatenate(steps), np.concatenate(latent))


def last_filled_step(matrix: Matrix) -> int:
    stop, count = len(matrix), 1
    while stop > 0:
        rows = np.arange(max(stop - count, 0), stop)
        block = Block(matrix, rows, matrix.read(rows))
        if block.filled.any():
            return int(block.steps[block.filled][-1])
        stop, count = rows[0], min(2 * count, matrix.block_rows)
    raise DataError("The initial field has no values in the cells that the model covers.")
