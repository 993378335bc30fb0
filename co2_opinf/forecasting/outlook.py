"""A model's forecasts from the end of training or of a newer record, for each variable and run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Ints
from co2_opinf.checks import whole_number
from co2_opinf.drivers.forcing import Forcing, forcing_history, read_forcing
from co2_opinf.drivers.predictors import Predictor, open_predictors
from co2_opinf.errors import DataError, SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.output import ABOUT, About
from co2_opinf.forecasting.contents import Contents
from co2_opinf.forecasting.periods import MOST_BEGUN, Periods
from co2_opinf.forecasting.question import Answer, Question
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.forecaster import Start
from co2_opinf.methods.plausibility import check_units
from co2_opinf.methods.start import renewed
from co2_opinf.oco2.scanning import located
from co2_opinf.opening import Source, open_record
from co2_opinf.passes import Matrix
from co2_opinf.reading.selection import Selection

MAX_STEPS = 1_000_000

# Predictors and forcing are read for so many steps before a start.
_LEAD_IN = 24


@dataclass(frozen=True, eq=False)
class Outlook:
    """All that a forecast starts from.

    Attributes
    ----------
    starts : dict
        By the label of each run, and then by variable.
    records : dict
        Likewise the `Matrix` of `initial`; empty for a start at the end of training.
    sources, notes : tuples of str
        The files that were read for it, and what was masked or merged in them.
    """

    contents: Contents
    starts: Mapping[Any, Mapping[str, Start]]
    predictors: Mapping[str, Predictor]
    forcing: Mapping[str, Forcing]
    records: Mapping[Any, Mapping[str, Matrix]]
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        contents: Contents,
        initial: Source | None = None,
        predictors: Any = None,
        forcing: Any = None,
        time: str | None = None,
        missing: object = None,
    ) -> "Outlook":
        """From the options of `Model.forecast`."""
        given: dict[str, Any] = {"time": time, "missing": missing, "runs": contents.runs}
        selection = replace(contents.selection, **{k: v for k, v in given.items() if v is not None})
        records: dict[Any, dict[str, Matrix]] = (
            {} if initial is None else _open_initial(contents, initial, selection)
        )
        starts = {label: _starts_of(contents, label, own) for label, own in records.items()} or {
            label: {name: own.starts[label] for name, own in contents.variables.items()}
            for label in contents.first.starts
        }
        scenario = {} if forcing is None else read_forcing(forcing, selection, contents.forcing)
        labels = [[*each.series] for each in scenario.values() if len(each.series) > 1]
        if labels and [*starts] == [None]:
            starts = dict.fromkeys(labels[0], starts[None])

        origins = np.array([start.origin for own in starts.values() for start in own.values()])
        known, opened = (
            dict(contents.predictors),
            open_predictors(predictors, selection, contents.predictors),
        )
        span = np.array([origins.min() - _LEAD_IN, origins.max()])
        for name, record in opened.items():
            own = known[name]
            known[name] = (
                own.extended(name, record, contents.clock, span) if record else own.forgotten()
            )
        read: list[Any] = [matrix.record for own in records.values() for matrix in own.values()]
        read += [*filter(None, opened.values()), *scenario.values()]
        return cls(
            contents,
            starts,
            known,
            scenario or contents.forcing,
            records,
            sources=tuple(name for each in read for name in each.sources),
            notes=tuple(dict.fromkeys(note for each in read for note in each.notes)),
        )

    @property
    def end(self) -> int:
        """The last step of any record, which the forecast follows."""
        return max(start.end for own in self.starts.values() for start in own.values())

    def answers(self, targets: Ints, question: Question) -> dict[Any, dict[str, Answer]]:
        """By the label of each run, and then by variable."""
        contents = self.contents
        answers: dict[Any, dict[str, Answer]] = {}
        for variable in contents.variables.values():
            question.check(contents.method, variable, len(targets))
        periods = Periods.of(contents.clock, targets, question.mean_over, MOST_BEGUN)
        if periods.stamps.size == 0:
            first, last = map(contents.clock.label, targets[[0, -1]])
            raise SettingError(
                f"The forecast, from {first} to {last}, holds no whole {question.mean_over}. "
                f"Forecast to the end of one that has at most {MOST_BEGUN:.0%} of its steps "
                "in the record."
            )
        regions = {
            name: None if question.region is None else Region.of(own.frame, question.region)
            for name, own in contents.variables.items()
        }
        for stream, (label, starts) in enumerate(self.starts.items()):
            span = np.array([min(start.origin for start in starts.values()) + 1, targets[-1]])
            forcing = forcing_history(self.forcing, contents.clock, (label,), span, _LEAD_IN)
            histories = {name: start.history for name, start in starts.items()}
            answers[label] = {}
            for name, variable in contents.variables.items():
                drivers = contents.drivers(name, histories, (label,), forcing, self.predictors)
                distribution = contents.distribution(
                    name, starts[name], targets, drivers, with_noise=question.leading is not None
                )
                answers[label][name] = Answer(
                    question,
                    variable,
                    distribution,
                    targets,
                    periods,
                    regions[name],
                    stream,
                    starts[name],
                )
        return answers

    def forecast(self, targets: Ints, question: Question) -> xr.DataArray | xr.Dataset:
        contents, answers = self.contents, self.answers(targets, question)
        arrays = {}
        for name in contents.variables:
            runs = {label: own[name].labelled() for label, own in answers.items()}
            arrays[name] = along_runs(runs, contents.runs, question)
        forecast = xr.Dataset(arrays) if contents.is_dataset else arrays[name]
        periods = next(iter(answers.values()))[name].periods
        notes = self.notes + self._missing_predictors()
        every = [answer for own in answers.values() for answer in own.values()]
        if any(each.distribution.bounds != each.variable.bounds for each in every):
            notes += ("The start or the scenario lies beyond a found bound, which was lifted.",)
        if periods.begun.size:
            first = contents.clock.label(periods.begun[0])
            notes += (f"The first {question.mean_over}'s mean includes the record from {first}.",)
        forecast.encoding[ABOUT] = About(
            start=contents.clock.label(self.end),
            stamps=periods.stamps,
            bounds=periods.bounds,
            sources=self.sources,
            notes=notes,
        )
        return forecast

    def _missing_predictors(self) -> tuple[str, ...]:
        clock = self.contents.clock
        origins = {
            label: np.array([max(start.origin for start in own.values())])
            for label, own in self.starts.items()
        }
        return tuple(
            f"The predictor {name!r} is not known at the start, so the forecast does without it."
            for name, predictor in self.predictors.items()
            if any(
                np.isnan(predictor.at(name, clock, (label,), origin).values).any()
                for label, origin in origins.items()
            )
        )


def targets_after(clock: Clock, end: int, steps: int | None, until: object) -> Ints:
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


def along_runs(
    runs: Mapping[Any, xr.DataArray], dim: str | None, question: Question
) -> xr.DataArray:
    """The arrays by the label of their run, as one. A single run gets no dimension."""
    first, leading = (
        next(iter(runs.values())),
        () if question.leading is None else question.leading.dims,
    )
    if len(runs) == 1:
        return first
    # An ensemble of runs that are called members has two kinds of member.
    dim = "run" if dim in leading else dim
    labels = xr.DataArray(list(runs), dims=dim)
    joined = xr.concat([*runs.values()], labels, coords="different", compat="equals", join="outer")
    joined = joined.transpose(*leading, dim, ...)
    joined.encoding = first.encoding
    return joined


def _open_initial(
    contents: Contents, initial: Source, selection: Selection
) -> dict[Any, dict[str, Matrix]]:
    records: dict[Any, dict[str, Matrix]] = {}
    initial = located(initial)
    for name, variable in contents.variables.items():
        frame = variable.frame
        own = replace(selection, variable=name if len(contents.variables) > 1 else None)
        record = open_record(initial, own, frame.grid).timed(frame.clock)
        for label, run in record.screened(variable.verdict).by_run().items():
            records.setdefault(label, {})[name] = Matrix(run, frame)
    if len(contents.variables) > 1 and isinstance(initial, xr.DataArray):
        raise DataError(f"initial must be a Dataset with {', '.join(contents.variables)}.")
    return records


def _starts_of(contents: Contents, label: Any, records: Mapping[str, Matrix]) -> dict[str, Start]:
    starts = {}
    for name, variable in contents.variables.items():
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
