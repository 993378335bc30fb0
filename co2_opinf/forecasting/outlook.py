"""What a model's forecasts start from: the end of training, or of a newer record."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Flags, Ints
from co2_opinf.checks import whole_number
from co2_opinf.drivers.forcing import Forcing, forcing_history, read_forcing
from co2_opinf.drivers.predictors import Predictor, drivers_of, open_predictors
from co2_opinf.errors import DataError, DivergenceError, SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.steps import as_slice, on_clock, rows_by_run
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.observed import Observed
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.question import Question
from co2_opinf.forecasting.variable import Variable
from co2_opinf.methods.forecaster import Start
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.plausibility import check_units
from co2_opinf.methods.start import renewed
from co2_opinf.oco2.scanning import located
from co2_opinf.opening import Source, open_record
from co2_opinf.passes import Matrix
from co2_opinf.reading.selection import Selection

if TYPE_CHECKING:
    from co2_opinf.model import Model

MAX_STEPS = 1_000_000
# A period that the record reaches into is still a forecast, if it reaches no further than this.
_MOST_BEGUN = 0.1
# Predictors and forcing are read for so many steps before a start.
_LEAD_IN = 24


@dataclass(frozen=True, eq=False)
class Outlook:
    """All that the forecasts of a `model` start from.

    Attributes
    ----------
    starts : dict
        By the label of each run, and then by variable.
    pasts : dict
        Likewise, what was observed up to each.
    sources, notes : tuples of str
        The files that were read for it, and what was masked or merged in them.
    """

    model: "Model"
    starts: Mapping[Any, Mapping[str, Start]]
    pasts: Mapping[Any, Mapping[str, Observed]]
    predictors: Mapping[str, Predictor]
    forcing: Mapping[str, Forcing]
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        model: "Model",
        initial: Source | None = None,
        predictors: Any = None,
        forcing: Any = None,
        time: str | None = None,
        missing: object = None,
    ) -> "Outlook":
        """From the options of `Model.forecast`."""
        given: dict[str, Any] = {"time": time, "missing": missing, "runs": model.runs}
        selection = replace(model.selection, **{k: v for k, v in given.items() if v is not None})
        records = {} if initial is None else _open_initial(model, initial, selection)
        starts = {label: _starts_of(model, label, own) for label, own in records.items()} or {
            label: {name: own.starts[label] for name, own in model.variables.items()}
            for label in model.first.starts
        }
        pasts = {
            label: {
                name: _past(variable, label, records.get(label, {}).get(name))
                for name, variable in model.variables.items()
            }
            for label in starts
        }
        scenario = {} if forcing is None else read_forcing(forcing, selection, model.forcing)
        labels = [[*each.series] for each in scenario.values() if len(each.series) > 1]
        if labels and [*starts] == [None]:
            starts = dict.fromkeys(labels[0], starts[None])
            pasts = dict.fromkeys(labels[0], pasts[None])

        origins = np.array([start.origin for own in starts.values() for start in own.values()])
        known = dict(model.predictors)
        opened = open_predictors(predictors, selection, model.predictors)
        span = np.array([origins.min() - _LEAD_IN, origins.max()])
        for name, record in opened.items():
            own = known[name]
            known[name] = (
                own.extended(name, record, model.clock, span) if record else own.forgotten()
            )
        read: list[Any] = [matrix.record for own in records.values() for matrix in own.values()]
        read += [*filter(None, opened.values()), *scenario.values()]
        return cls(
            model,
            starts,
            pasts,
            known,
            scenario or model.forcing,
            sources=tuple(name for each in read for name in each.sources),
            notes=tuple(dict.fromkeys(note for each in read for note in each.notes)),
        )

    @property
    def end(self) -> int:
        """The last step of any record, which the forecast follows."""
        return max(start.end for own in self.starts.values() for start in own.values())

    def forecasts(self, label: Any, steps: Ints) -> dict[str, Forecast]:
        """By variable, the forecasts of one run at the ascending `steps`.

        Raises
        ------
        DivergenceError
        """
        model, starts, forecasts = self.model, self.starts[label], {}
        span = np.array([min(start.origin for start in starts.values()) + 1, steps[-1]])
        forcing = forcing_history(self.forcing, model.clock, (label,), span, _LEAD_IN)
        histories = {name: start.history for name, start in starts.items()}
        for name, start in starts.items():
            drivers = drivers_for(model, name, histories, (label,), self.predictors, forcing)
            own, stream = steps[steps > start.origin], [*self.starts].index(label)
            forecasts[name] = Forecast.of(self.pasts[label][name], start, drivers, own, stream)
            diverged = ~np.isfinite(forecasts[name].distribution.coefficients).all(axis=1)
            if diverged.any():
                raise DivergenceError(
                    f"The '{model.method}' forecast diverges at its step "
                    f"{diverged.argmax() + 1:,}, {model.clock.label(own[diverged][0])}. "
                    "The steps before that may be running away too. Use the method 'anomaly'."
                )
        return forecasts

    def asked(
        self, steps: int | None, until: object, question: Question
    ) -> tuple[Periods, dict[Any, dict[str, Forecast]]]:
        """The periods that `question` asks for, and their forecasts by run and then by variable."""
        targets = _targets_after(self.model.clock, self.end, steps, until)
        question.check(self.model, len(targets))
        periods = self._periods(targets, question)
        needed = np.union1d(targets, periods.weights.items)
        return periods, {label: self.forecasts(label, needed) for label in self.starts}

    @cached_property
    def first_step(self) -> int:
        """Of training or of `initial`."""
        climatology = self.model.first.climatology
        pasts = (past for own in self.pasts.values() for past in own.values())
        firsts = [int(source.steps[0]) for past in pasts for source in past.sources]
        return min(self.end, *firsts, 0 if climatology is None else climatology.design.first)

    def _periods(self, targets: Ints, question: Question) -> Periods:
        """Those that lie ahead, have only just begun, or are wanted by `since`."""
        clock, end = self.model.clock, self.end
        reach = 1 + int(clock.calendar.year / clock.step_length) if clock.calendar else 0
        first = end + 1 - reach * bool(question.mean_over)
        before = np.arange(first if question.since is None else self.first_step, end + 1)
        periods = question.periods(clock, np.append(before[clock.in_season(before)], targets))
        is_asked = np.arange(len(periods)) >= question.first_since(periods)
        if question.since is not None and len(periods) and not is_asked.any():
            raise SettingError(
                f"since={question.since} is later than the start of {periods.label(-1)}, with "
                "which the forecast ends. Give the date from which to count the observed steps."
            )
        is_asked |= periods.first > end
        is_begun = end + 1 - periods.first <= _MOST_BEGUN * (periods.last + 1 - periods.first)
        is_known = self._are_known(periods)
        if (is_asked & ~is_known).any() and (question.rise or question.since is not None):
            lacking = periods[np.flatnonzero(is_asked & ~is_known)]
            raise SettingError(
                f"{'rise' if question.rise else 'since'} needs the observed values from "
                f"{clock.date(max(lacking.weights.items.min(), self.first_step))} on, and the "
                "model has not kept them. Give a record that has them as initial= (--initial)."
            )
        if not (is_given := (is_asked | is_begun) & is_known).any():
            raise _no_whole_period(periods, targets, is_begun=bool((periods.last > end).any()))
        periods = periods[np.flatnonzero(is_given)]
        if periods.earlier is not None and periods.earlier.items.max() < self.first_step:
            raise SettingError(
                f"rise needs the values of a year before, but the record begins on "
                f"{clock.date(self.first_step)}. Give a longer one, or forecast further."
            )
        return periods

    def _are_known(self, periods: Periods) -> Flags:
        """Whether what was observed of each is at hand. Nothing lacks from before any record."""
        times, is_known = periods.weights, np.ones(len(periods), bool)
        # A step that lies mostly in another period may be done without.
        is_needed = np.abs(times.weights) * (periods.last + 1 - periods.first)[times.owners] >= 0.5
        is_needed &= times.items >= self.first_step
        for label, own in self.pasts.items():
            for name, past in own.items():
                is_past = is_needed & (times.items <= self.starts[label][name].origin)
                is_known[times.owners[is_past & ~past.holds(times.items)]] = False
        return is_known


def drivers_for(
    model: "Model",
    name: str,
    histories: Mapping[str, History],
    labels: tuple[Any, ...],
    predictors: Mapping[str, Predictor],
    forcing: History | None,
) -> Drivers:
    """Those that `model` uses for the variable `name`, given every variable's latent states."""
    drivers = Drivers()
    if model.variables[name].forecaster.takes_predictors:
        drivers = drivers_of(name, histories, predictors, model.clock, labels)
    return replace(drivers, forcing=forcing if model.forcing else None)


def _no_whole_period(periods: Periods, targets: Ints, is_begun: bool) -> SettingError:
    clock, way_out = periods.clock, "Forecast further."
    if is_begun:
        way_out = (
            "For the one that has begun, give its start as since= (--since), and the record as "
            "initial= (--initial). Or forecast further."
        )
    elif len(periods.among(targets[0] + np.array([0, 3 * round(clock.year or 1)]))) == 0:
        way_out = "The record has only some months of the year: name those, as in mean_over='JJAS'."
    first, last = map(clock.date, targets[[0, -1]])
    return SettingError(
        f"The forecast, from {first} to {last}, holds no whole {periods.mean_over} that the "
        f"model's steps fill. {way_out}"
    )


def _targets_after(clock: Clock, end: int, steps: int | None, until: object) -> Ints:
    """The steps to forecast after step `end`."""
    if (steps is None) == (until is None):
        raise SettingError("Say how far to forecast with either steps or until.")
    if until is None:
        return clock.following(end, whole_number("steps", steps, 1, MAX_STEPS))
    targets = clock.until(until, end, MAX_STEPS)
    if targets.size == 0:
        first = clock.label(clock.following(end, 1)[0])
        raise SettingError(f"until={until} is before the forecast's first step, {first}.")
    if targets.size > MAX_STEPS:
        raise SettingError(f"until={until} is past the limit of {MAX_STEPS:,} steps.")
    return targets


def _past(variable: Variable, label: Any, initial: Matrix | None) -> Observed:
    """From `initial`; before that, from what the model keeps of the run with this `label`."""
    sources: list[Matrix | History] = [] if initial is None else [initial]
    if (start := variable.starts.get(label)) is None:
        return Observed(variable, tuple(sources))
    if isinstance(kept := variable.kept, History):
        rows = [*rows_by_run(kept.steps).values()][[*variable.starts].index(label)]
        sources.append(History(on_clock(kept.steps[rows]), kept.values[as_slice(rows)]))
    snapshots = History(start.origin - variable.forecaster.offsets, start.snapshots)
    return Observed(variable, tuple(sources), snapshots[::-1])


def _open_initial(
    model: "Model", initial: Source, selection: Selection
) -> dict[Any, dict[str, Matrix]]:
    records: dict[Any, dict[str, Matrix]] = {}
    initial = located(initial)
    for name, variable in model.variables.items():
        frame = variable.frame
        own = replace(selection, variable=name if len(model.variables) > 1 else None)
        record = open_record(initial, own, frame.grid).timed(frame.clock)
        for label, run in record.screened(variable.verdict).by_run().items():
            records.setdefault(label, {})[name] = Matrix(run, frame)
    if len(model.variables) > 1 and isinstance(initial, xr.DataArray):
        raise DataError(f"initial must be a Dataset with {', '.join(model.variables)}.")
    return records


def _starts_of(model: "Model", label: Any, records: Mapping[str, Matrix]) -> dict[str, Start]:
    starts = {}
    for name, variable in model.variables.items():
        if name not in records:
            raise DataError(f"The run {label} of initial lacks {name}.")
        # A run's own past joins only the run of that label.
        starts[name] = renewed(variable.starts.get(label), records[name], variable.forecaster)
        check_units(
            "initial field",
            records[name],
            starts[name].origin,
            variable.provenance["range"],
            variable.climatology,
        )
    return starts
