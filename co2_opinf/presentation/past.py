"""What the data did before a forecast, as means over some groups of cells."""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import rows_at
from co2_opinf.forecasting.contents import Variable
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.forecaster import Start
from co2_opinf.passes import Matrix

# A record's past is read up to so many values, but for at least so many steps.
_MOST_VALUES, _FEWEST_STEPS = 2**27, 24


@dataclass(frozen=True, eq=False)
class Past:
    """Each method gives (steps, places) means in the field's units; NaN where none is known."""

    variable: Variable
    places: Region

    def climatology(self, steps: Ints) -> Floats:
        baseline = self.variable.climatology
        if baseline is None:
            return np.full((len(steps), len(self.places.columns)), np.nan)
        return baseline.terms(steps) @ self._means(baseline.maps) + self._reference

    def observed(self, steps: Ints, start: Start, record: Matrix | None) -> Floats:
        """From the snapshots that the `start` keeps, and the `record` that it was read from."""
        means = np.full((len(steps), len(self.places.columns)), np.nan)
        kept = start.origin - self.variable.forecaster.offsets
        for row, place in enumerate(rows_at(steps, kept)):
            if place >= 0:
                means[place] = self._of_snapshots(kept[[row]], start.snapshots[[row]])
        if record is not None:
            rows = np.flatnonzero(np.isin(record.steps, steps))
            rows = rows[-max(_MOST_VALUES // record.frame.grid.size, _FEWEST_STEPS) :]
            for first in range(0, len(rows), record.block_rows):
                some = rows[first : first + record.block_rows]
                own = record.steps[some]
                means[rows_at(steps, own)] = self._of_snapshots(own, record.read(some))
        return means

    def projected(self, steps: Ints, start: Start) -> Floats:
        """From the latent states that the `start` keeps: the data as the modes see it."""
        forecaster = self.variable.forecaster
        known = start.history[np.flatnonzero(np.isin(start.history.steps, steps))]
        means = np.full((len(steps), len(self.places.columns)), np.nan)
        factors = forecaster.projection(known.steps, known.values) if len(known.steps) else None
        if factors is not None:
            places = zip(self.places.columns, self.places.weights, strict=True)
            found = [forecaster.area_mean(factors, start.snapshots[:0], *own) for own in places]
            means[rows_at(steps, known.steps)] = np.stack(found, axis=1) + self._reference
        return np.clip(means, *self.variable.bounds)

    @property
    def _reference(self) -> Floats:
        return self._means(self.variable.frame.reference[None])[0]

    def _of_snapshots(self, steps: Ints, snapshots: Floats) -> Floats:
        baseline = self.variable.climatology
        if baseline is None:
            return self._means(snapshots) + self._reference
        # Anomalies are averaged, so that a gap in a cold place does not warm the mean.
        means = self._means(snapshots - baseline.at(steps)) + self.climatology(steps)
        return np.clip(means, *self.variable.bounds)

    def _means(self, maps: Floats) -> Floats:
        """(j, places) means of (j, n) maps, over the cells that have a value."""
        means = []
        for columns, weights in zip(self.places.columns, self.places.weights, strict=True):
            own = maps[:, columns]
            area = np.isfinite(own) @ weights
            means.append(np.nan_to_num(own) @ weights / np.where(area > 0, area, np.nan))
        return np.stack(means, axis=1)
