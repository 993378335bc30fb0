"""Series of a few numbers per step: latent states, predictors and forcing."""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import first_rows, rows_at


@dataclass(frozen=True)
class History:
    """(k, r) `values` at (k,) ascending `steps`."""

    steps: Ints
    values: Floats

    def __getitem__(self, rows: slice | Ints) -> "History":
        return History(self.steps[rows], self.values[rows])

    def followed_by(self, later: "History") -> "History":
        """`later`, after whatever of this history comes before it."""
        earlier = self.steps < later.steps[0]
        return History(
            np.concatenate([self.steps[earlier], later.steps]),
            np.concatenate([self.values[earlier], later.values]),
        )

    def merged_with(self, other: "History") -> "History":
        """The steps of both, which have none in common, in order."""
        steps = np.concatenate([self.steps, other.steps])
        return History(steps, np.concatenate([self.values, other.values]))[np.argsort(steps)]

    def between(self, first: int, last: int) -> "History":
        """From step `first` to step `last`, both included."""
        return self[slice(*np.searchsorted(self.steps, [first, last + 1]))]

    def at(self, steps: Ints) -> Floats:
        """(..., r) values at `steps`; NaN where there is none."""
        if len(self.steps) == 0:
            return np.full((*steps.shape, self.values.shape[1]), np.nan)
        rows = rows_at(self.steps, steps)
        return np.where(rows[..., None] >= 0, self.values[rows], np.nan)

    def held(self, decay: Floats | float) -> tuple[Floats, Floats]:
        """Fill each NaN with the last value before it, times ``decay ** age``, or else with 0.

        Returns
        -------
        values, kept : (k, r) ndarrays
            The filled values, and the factor that each was multiplied by.
        """
        rows = np.arange(len(self.steps))[:, None]
        latest = np.maximum.accumulate(np.where(np.isnan(self.values), -1, rows))
        known = latest >= first_rows(self.steps, self.steps)[:, None]
        kept = known * decay ** np.where(known, self.steps[:, None] - self.steps[latest], 0)
        return np.nan_to_num(np.take_along_axis(self.values, latest, axis=0)) * kept, kept


@dataclass(frozen=True)
class Drivers:
    """What a forecast knows besides the field's own past, at the field's steps.

    Attributes
    ----------
    predictors : tuple of History
        Latent states of other fields. A forecast reads them only up to its origin.
    forcing : History or None
        Known for the future too.
    measured : History or None
        For each predictor, the share of each step that it was measured in. By default all of it.
    """

    predictors: tuple[History, ...] = ()
    forcing: History | None = None
    measured: History | None = None

    def predictors_at(self, steps: Ints) -> Floats:
        """(k, p) latent states of all predictors; NaN where one is missing."""
        return np.hstack([np.empty((len(steps), 0)), *(each.at(steps) for each in self.predictors)])

    def forcing_at(self, steps: Ints) -> Floats:
        """(..., m) values of the forcing."""
        return np.empty((*steps.shape, 0)) if self.forcing is None else self.forcing.at(steps)
