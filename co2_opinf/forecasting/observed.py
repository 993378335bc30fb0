"""What was observed, under the same weightings as what is forecast."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints, slices
from co2_opinf.field.steps import rows_at
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.variable import Variable
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.history import History
from co2_opinf.passes import Matrix

_VALUES_AT_ONCE = 2**23


@dataclass(frozen=True, eq=False)
class Observed:
    """The past of a `variable`. Like forecasts, it gives departures from the frame's reference.

    Attributes
    ----------
    sources : tuple of Matrix or History
        A History is in the field's units. Each speaks for the steps from its first to its last,
        unless one before it does.
    snapshots : History or None
        Departures at a few steps, for those that no source speaks for.
    filler : Distribution or None
        What to expect in the gaps of a region. By default, what the model makes of each step.
    """

    variable: Variable
    sources: tuple[Matrix | History, ...]
    snapshots: History | None = None
    filler: Distribution | None = None

    def holds(self, steps: Ints) -> Flags:
        """Whether a source speaks for each of `steps`, if only to say that it has no value."""
        return self._speakers(steps) >= 0

    def over(self, periods: Periods, places: Weighting) -> Floats:
        """(periods, places) values; NaN where too little was seen."""
        read, normal = partial(self.at, places=places), partial(self.normal, places=places)
        return periods.applied(read, normal, len(places))

    def at(self, steps: Ints, places: Weighting) -> Floats:
        """The same for single `steps`, in any order."""
        wanted, back = np.unique(steps, return_inverse=True)
        speakers, frame = self._speakers(wanted), self.variable.frame
        length, blocks = max(_VALUES_AT_ONCE // frame.grid.size, 16), []
        for number in np.unique(speakers[speakers >= 0]).tolist():
            source: Any = (*self.sources, self.snapshots)[number]
            own = np.flatnonzero(speakers == number)
            own = own[rows_at(source.steps, wanted[own]) >= 0]
            for some in (own[piece] for piece in slices(len(own), length)):
                blocks.append((some, self._weighed(source, wanted[some], places)))
        if len(blocks) == 1 and np.array_equal(blocks[0][0], back):
            return blocks[0][1]
        values = np.full((len(wanted), len(places)), np.nan)
        for some, block in blocks:
            values[some] = block
        return values[back]

    def normal(self, steps: Ints, places: Weighting) -> Floats:
        """(steps, places) values of the training climatology; without one, of the reference."""
        frame, climatology = self.variable.frame, self.variable.climatology
        if climatology is None:
            return np.zeros((len(steps), len(places)))
        normals = Distribution.of_baseline(frame, climatology, np.unique(steps))
        return normals.mean(Weighting.each(steps), places)

    def _speakers(self, steps: Ints) -> Ints:
        speakers = np.full(len(steps), -1)
        if self.snapshots is not None:
            speakers[np.isin(steps, self.snapshots.steps)] = len(self.sources)
        for number, source in reversed([*enumerate(self.sources)]):
            speakers[(source.steps[0] <= steps) & (steps <= source.steps[-1])] = number
        return speakers

    def _weighed(self, source: Matrix | History, steps: Ints, places: Weighting) -> Floats:
        rows, columns = rows_at(source.steps, steps), places.index
        whole = source.read(rows) if isinstance(source, Matrix) else source.values[rows]
        level = None
        if isinstance(source, History) and source is not self.snapshots:
            level = self.variable.frame.reference
        values = whole[:, columns] if level is None else whole[:, columns] - level[columns]
        if places.is_single:
            return values
        if not np.isnan(values).any():
            return places.sums(values.T).T
        # Surprises are averaged, so that a gap in a cold place does not warm the mean.
        filler = self.filler or self._as_modelled(steps, whole if level is None else whole - level)
        expected = filler.mean_at(Weighting.each(steps), columns).T
        surprises = values.T - expected
        area = places.sums(1.0 * ~np.isnan(surprises))
        surprise = places.sums(np.nan_to_num(surprises)) / np.where(area > 0, area, np.nan)
        return (places.sums(expected) + surprise).T

    def _as_modelled(self, steps: Ints, snapshots: Floats) -> Distribution:
        """What the model takes `snapshots` to be, gaps included: its forecasts go on from that."""
        frame, forecaster = self.variable.frame, self.variable.forecaster
        factors = forecaster.projection(steps, forecaster.encode(steps, snapshots))
        if factors is not None:
            return Distribution(frame, forecaster, steps, factors, snapshots[:0])
        if baseline := forecaster.fitted_baseline or self.variable.climatology:
            return Distribution.of_baseline(frame, baseline, steps)
        return Distribution(
            frame, forecaster, steps, np.zeros((len(steps), 1)), 0 * frame.reference[None]
        )
