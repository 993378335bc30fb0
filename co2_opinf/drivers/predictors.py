"""Other fields or series that help to forecast the target. They are known only up to a start."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.drivers.sources import (
    MOMENT,
    for_run,
    months_measured,
    months_seen,
    named,
    open_driver,
)
from co2_opinf.errors import DataError
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import on_clock, rows_by_run
from co2_opinf.methods.anomaly.modes import Modes
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.plausibility import check_units
from co2_opinf.methods.start import encoded
from co2_opinf.passes import Matrix
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Selection
from co2_opinf.reading.verdict import Verdict

# A predictor, or another variable of the model, counts by so many of its leading modes.
PREDICTOR_MODES = 6


@dataclass(frozen=True, eq=False)
class Predictor:
    """A field's anomalies, as latent states on its own clock for each run's label.

    Attributes
    ----------
    extremes : (float, float)
        Of its values in training.
    verdict : Verdict or None
        On its flags. Without one, newer values are judged by themselves.
    density : float
        The share of its clock's steps that had a value in training.
    """

    frame: Frame
    baseline: Baseline
    modes: Modes
    extremes: tuple[float, float]
    latent: Mapping[Any, History]
    verdict: Verdict | None
    density: float

    def extended(self, name: str, record: Record, clock: Clock, steps: Ints) -> "Predictor":
        """With the states of those rows of `record` that bear on the target's `steps`."""
        wanted = _bears_on(record, clock, steps)
        matrix, latent = Matrix(record, self.frame), {}
        for run, rows in rows_by_run(record.steps).items():
            label, rows = record.labels[run], rows[wanted[rows]]
            known = self.latent.get(label) or self.latent.get(None) or self._nothing
            new = encoded(matrix, rows, self._encode) if rows.size else self._nothing
            if new.steps.size:
                check_units(
                    f"predictor {name!r}", matrix, int(new.steps[-1]), self.extremes, self.baseline
                )
                known = known.followed_by(History(on_clock(new.steps), new.values))
            latent[label] = known
        return replace(self, latent=latent)

    def forgotten(self) -> "Predictor":
        return replace(self, latent={None: self._nothing})

    def at(
        self, name: str, clock: Clock, labels: tuple[Any, ...], steps: Ints
    ) -> tuple[History, Floats]:
        """Its latent states as they were known at the end of each of the target's `steps`.

        That is the mean of those that ended within the step; or else the last, for as long as its
        own step lasted; or else NaN.

        Returns
        -------
        states : History
        measured : (k,) ndarray
            How many values each mean is of, as a share of the usual number and at most 1.
        """
        values = np.full((len(steps), len(self.modes.maps)), np.nan)
        measured = np.full(len(steps), np.nan)
        for run, rows in rows_by_run(steps).items():
            known = for_run(self.latent, labels[run], f"predictor {name!r}")
            if known.steps.size == 0:
                continue
            own = months_measured(self.frame.clock, known.steps, clock)
            wanted = months_seen(clock, steps[rows])
            first, last = np.searchsorted(own[:, 1], wanted + MOMENT).T
            begun, ended = own[last - 1].T
            is_held = (first == last) & (last > 0) & (wanted[:, 1] < 2 * ended - begun - MOMENT)
            first = first - is_held
            totals = np.cumsum(np.pad(known.values, ((1, 0), (0, 0))), axis=0)
            counts = np.where(last > first, last - first, np.nan)
            values[rows] = (totals[last] - totals[first]) / counts[:, None]
            room = (np.diff(wanted)[:, 0] + MOMENT) // np.maximum(ended - begun, MOMENT)
            measured[rows] = np.minimum(counts / np.maximum(np.floor(self.density * room), 1), 1)
        return History(steps, values), measured

    @property
    def _nothing(self) -> History:
        return History(np.empty(0, int), np.empty((0, len(self.modes.maps))))

    def _encode(self, steps: Ints, snapshots: Floats) -> Floats:
        return self.modes.encode(self.baseline.anomalies(steps, snapshots))


def open_predictors(
    given: Any, field: Selection, fitted: Mapping[str, Predictor] | None = None
) -> dict[str, Record | None]:
    """The user's `predictors`; for a forecast, read as the `fitted` ones were."""
    opened: dict[str, Record | None] = {}
    for name, source in named("predictors", given, fitted).items():
        if fitted is None:
            opened[name] = open_driver("predictor", name, source, field).timed()
        elif source is None:
            opened[name] = None
        else:
            own = fitted[name]
            record = open_driver("predictor", name, source, field, own.frame.grid)
            opened[name] = record.timed(own.frame.clock).screened(own.verdict)
    return opened


def known_in(name: str, record: Record, clock: Clock, steps: Ints, fewest: int) -> Record:
    """The steps of a predictor that end within the span of the target's `steps`."""
    inside = _bears_on(record, clock, steps)
    if np.count_nonzero(inside) < fewest:
        raise DataError(
            f"The predictor {name!r}, from {record.label(0)} to {record.label(-1)}, "
            f"has {np.count_nonzero(inside)} steps within training, where {fewest} are needed. "
            "Check its dates, or leave it out."
        )
    return record.select(inside)


def _bears_on(record: Record, clock: Clock, steps: Ints) -> Flags:
    """Which rows end within the span of the target's `steps`, or still hold when it begins."""
    span, own = months_seen(clock, steps), months_measured(record.clock, record.steps, clock)
    return (2 * own[:, 1] - own[:, 0] > span.min()) & (own[:, 1] <= span.max() + MOMENT)


def drivers_of(
    name: str,
    histories: Mapping[str, History],
    predictors: Mapping[str, Predictor],
    clock: Clock,
    labels: tuple[Any, ...],
) -> Drivers:
    """What helps to forecast the variable `name`: the other variables, then `predictors`.

    Parameters
    ----------
    histories : dict
        The latent states of each variable.
    labels : tuple
        Of the runs that their steps are numbered by.
    """
    steps = histories[name].steps
    found = [
        (History(own.steps, own.values[:, :PREDICTOR_MODES]), 1 + 0 * own.at(steps)[:, 0])
        for other, own in histories.items()
        if other != name
    ]
    found += [own.at(key, clock, labels, steps) for key, own in predictors.items()]
    if not found:
        return Drivers()
    states, measured = zip(*found, strict=True)
    return Drivers(states, measured=History(steps, np.column_stack(measured)))
