"""What a forecast starts from."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.steps import rows_at
from co2_opinf.methods.forecaster import Forecaster, History
from co2_opinf.passes import Block
from co2_opinf.reading.matrix import Matrix


@dataclass(frozen=True)
class Start:
    """The end of a record.

    Attributes
    ----------
    history : History
        Its last step is the origin: the last that has any data.
    snapshots : (lags, n) ndarray
        The origin's and those before it, newest first; NaN where there is none.
    end : int
        The record's last step, which the forecast follows. It may be empty.
    """

    history: History
    snapshots: Annotated[Floats, "lag", "cell"]
    end: int

    @property
    def origin(self) -> int:
        return int(self.history.steps[-1])

    @property
    def snapshot_steps(self) -> Ints:
        return self.origin - np.arange(len(self.snapshots))

    @classmethod
    def after(cls, matrix: Matrix, history: History, forecaster: Forecaster, end: int) -> "Start":
        """The start at the last step of `history`, which holds latent states of `matrix`."""
        rows = rows_at(matrix.steps, history.steps[-1] - np.arange(forecaster.lags))
        snapshots = np.full((len(rows), matrix.frame.cells.size), np.nan, matrix.frame.dtype)
        for lag in np.flatnonzero(rows >= 0):
            snapshots[lag] = matrix.read(rows[lag : lag + 1])[0]
        return cls(history.last(forecaster.memory), snapshots, end)

    def renewed(self, matrix: Matrix, forecaster: Forecaster) -> "Start":
        """The start at the end of a newer record. This one supplies history from before that."""
        history = None
        rows = np.arange(len(matrix))
        # Read backwards, and only as far as the method remembers.
        while rows.size:
            newest = matrix.steps[rows[-1]] if history is None else history.steps[-1]
            wanted = rows[matrix.steps[rows] > newest - forecaster.memory][-matrix.block_rows :]
            if wanted.size == 0:
                break
            block, rows = Block(matrix, wanted, matrix.read(wanted)), rows[: wanted[0]]
            filled = block.filled
            if filled.any():
                steps = block.steps[filled]
                latent = forecaster.encode(steps, block.values[filled], matrix.frame.weights)
                earlier = History(steps, latent)
                history = earlier if history is None else earlier.followed_by(history)
        if history is None:
            raise DataError("The initial field has no values in the cells that the model covers.")
        if matrix.steps[0] < self.origin:
            return self.after(matrix, history, forecaster, int(matrix.steps[-1]))
        start = self.after(
            matrix, self.history.followed_by(history), forecaster, int(matrix.steps[-1])
        )
        for lag, step in enumerate(start.snapshot_steps):
            if step < matrix.steps[0] and 0 <= self.origin - step < len(self.snapshots):
                start.snapshots[lag] = self.snapshots[self.origin - step]
        return start
