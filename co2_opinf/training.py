"""Fitting methods to inputs, in passes that they share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from co2_opinf import __version__
from co2_opinf.arrays import Ints
from co2_opinf.drivers.forcing import check_variation, forcing_history
from co2_opinf.drivers.predictors import PREDICTOR_MODES, Predictor, drivers_of, known_in
from co2_opinf.errors import DataError, DivergenceError, Error
from co2_opinf.field.clock import Clock
from co2_opinf.field.steps import as_slice, on_clock, rows_by_run, span_of
from co2_opinf.forecasting.variable import Variable
from co2_opinf.inputs import Inputs
from co2_opinf.methods.bounds import UNBOUNDED, Bounds, check_bounds
from co2_opinf.methods.catalogue import Method
from co2_opinf.methods.forecaster import Fit, Reduction, Start
from co2_opinf.methods.history import History
from co2_opinf.methods.start import start_after
from co2_opinf.methods.survey import MIN_STEPS, Survey, enough_values, survey
from co2_opinf.model import Model
from co2_opinf.parallel import single_threaded_blas
from co2_opinf.passes import Matrix, share_passes
from co2_opinf.reading.record import Record

_LIBRARIES = ("opinf", "numpy", "scipy", "xarray")
# Terciles need all training values. The rise of a year that has begun needs two years of them.
MOST_KEPT_BYTES = 2**27
_YEARS_KEPT, _MOST_BYTES_OF_YEARS = 2, 2**24


@dataclass(frozen=True)
class Training:
    """The methods that were fitted; `failures` says why the others diverged.

    Attributes
    ----------
    surveys : dict
        By variable.
    fits : dict
        By method, and then by variable.
    """

    surveys: dict[str, Survey]
    fits: dict[str, dict[str, Fit]]
    models: dict[str, Model]
    failures: dict[str, DivergenceError]


def train(
    inputs: Inputs, methods: Mapping[str, Method], progress: bool | None, *, is_refit: bool = False
) -> Training:
    """The models of a refit stay with their inputs, and so need no copy of any values."""
    surveys = {name: _surveyed(inputs, record, progress) for name, record in inputs.fields.items()}
    bounds = {name: _bounds(inputs.bounds[name], own) for name, own in surveys.items()}
    outcomes: dict[str, dict[str, Any]] = {name: {} for name in methods}
    # Between passes the matrices are small, and more threads only get in each other's way.
    with single_threaded_blas():
        for variable, surveyed in surveys.items():
            plans = {name: method.plan(variable, surveyed) for name, method in methods.items()}
            for name, outcome in share_passes(surveyed.matrix, plans, progress).items():
                outcomes[name][variable] = outcome
        failures = {
            name: error
            for name, own in outcomes.items()
            for error in own.values()
            if isinstance(error, DivergenceError)
        }
        fits = {name: own for name, own in outcomes.items() if name not in failures}
        predictors = {}
        if "anomaly" in fits:
            predictors = {name: _predictor(name, inputs, progress) for name in inputs.predictors}
            fits["anomaly"] = _coupled(fits["anomaly"], predictors, inputs, surveys)

    provenance = {
        name: _provenance(inputs, name, own, bounds[name], predictors)
        for name, own in surveys.items()
    }
    end, models = max(int(on_clock(own.steps).max()) for own in inputs.fields.values()), {}
    kept = cache(lambda variable, is_whole: _kept(surveys[variable].matrix, is_whole, is_refit))
    for name, own in fits.items():
        variables = {}
        for variable, fit in own.items():
            surveyed = surveys[variable]
            limits = bounds[variable] if methods[name].is_bounded else UNBOUNDED
            is_set = inputs.bounds[variable] is not None
            variables[variable] = Variable(
                frame=surveyed.frame,
                forecaster=fit.forecaster,
                settings=fit.settings | {"bounds": limits.plain} if is_set else fit.settings,
                provenance=provenance[variable],
                bounds=limits,
                climatology=surveyed.climatology,
                starts=_starts(surveyed, fit, inputs.first.labels, end),
                verdict=inputs.fields[variable].screen.verdict,
                kept=kept(variable, fit.forecaster.has_spread),
            )
        models[name] = Model(
            method=name,
            variables=variables,
            is_dataset=inputs.is_dataset,
            sources=inputs.sources,
            selection=inputs.selection,
            runs=inputs.runs,
            predictors=predictors if name == "anomaly" else {},
            forcing=inputs.forcing if methods[name].takes_forcing else {},
        )
    return Training(surveys, fits, models, failures)


@cache
def library_versions() -> dict[str, str]:
    return {"co2_opinf": __version__} | {name: version(name) for name in _LIBRARIES}


def _surveyed(inputs: Inputs, record: Record, progress: bool | None) -> Survey:
    surveyed = _survey(record, progress)
    steps = surveyed.matrix.steps
    forcing = forcing_history(inputs.forcing, record.clock, record.labels, steps)
    if forcing is not None:
        check_variation([*inputs.forcing], forcing.at(steps))
    return replace(surveyed, forcing=forcing)


def _survey(record: Record, progress: bool | None) -> Survey:
    surveyed = survey(record, progress)
    if not surveyed.varies:
        name = record.grid.name or "The field"
        raise DataError(f"{name} never changes in time, so there is nothing to model.")
    return surveyed


def _bounds(given: Bounds | None, surveyed: Survey) -> Bounds:
    if given is not None:
        check_bounds(given, surveyed.extremes, surveyed.frame.grid.label)
    return given or surveyed.bounds


def _predictor(name: str, inputs: Inputs, progress: bool | None) -> Predictor:
    from co2_opinf.methods.anomaly.fit import reduce_predictor

    record = known_in(
        name, inputs.predictors[name], inputs.first.clock, inputs.first.steps, MIN_STEPS
    )
    try:
        surveyed = _survey(record, progress)
    except Error as error:
        raise type(error)(f"In the predictor {name!r}: {error}") from None
    plans = {name: reduce_predictor(surveyed, PREDICTOR_MODES)}
    reduced = share_passes(surveyed.matrix, plans, progress)[name]
    if isinstance(reduced, DivergenceError):
        raise reduced
    states = History(on_clock(reduced.latent.steps), reduced.latent.values)
    latent = {
        record.labels[run]: states[rows] for run, rows in rows_by_run(reduced.latent.steps).items()
    }
    return Predictor(
        surveyed.frame,
        reduced.baseline,
        reduced.modes,
        surveyed.extremes,
        latent,
        record.screen.verdict,
        density=len(states.steps) / sum(map(span_of, (own.steps for own in latent.values()))),
    )


def _coupled(
    reductions: Mapping[str, Reduction],
    predictors: Mapping[str, Predictor],
    inputs: Inputs,
    surveys: Mapping[str, Survey],
) -> dict[str, Fit]:
    """Finish each variable's dynamics, with the others and the predictors in its state."""
    from co2_opinf.methods.anomaly.fit import couple

    histories, first = {name: own.observed for name, own in reductions.items()}, inputs.first
    fits = [
        own.finish(drivers_of(name, histories, predictors, first.clock, first.labels).predictors)
        for name, own in reductions.items()
    ]
    fits = couple(fits, [own.forcing for own in surveys.values()]) if len(fits) > 1 else fits
    return dict(zip(reductions, fits, strict=True))


def _starts(surveyed: Survey, fit: Fit, labels: tuple[Any, ...], end: int) -> dict[Any, Start]:
    matrix, starts = surveyed.matrix, {}
    history = fit.simulated or fit.observed or History(matrix.steps, np.empty((len(matrix), 0)))
    for run, rows in rows_by_run(history.steps).items():
        start = start_after(matrix, history[rows], fit.forecaster, end)
        past = History(on_clock(start.history.steps), start.history.values)
        starts[labels[run]] = replace(start, history=past)
    return starts


def _kept(matrix: Matrix, is_whole: bool, is_refit: bool) -> History | Matrix | None:
    """All training values, if they are wanted and few enough; else the last years', or none."""
    record, cells = matrix.record, matrix.frame.cells
    rows, row_bytes = np.arange(len(matrix)), cells.size * record.dtype.itemsize
    if not is_whole or len(rows) * row_bytes > MOST_KEPT_BYTES:
        reach = _YEARS_KEPT * (record.clock.year or 0)
        runs = rows_by_run(record.steps).values()
        rows = np.concatenate(
            [own[record.steps[own] >= record.steps[own[-1]] - reach] for own in runs]
        )
        if len(rows) * row_bytes > _MOST_BYTES_OF_YEARS:
            return None
    if is_refit:
        return matrix.select(rows)
    values = np.empty((len(rows), cells.size), record.dtype)
    for some in np.array_split(np.arange(len(rows)), -(-len(rows) // matrix.block_rows)):
        whole = record.read(rows[some], out=np.empty((len(some), record.grid.size), record.dtype))
        values[some] = whole[:, as_slice(cells)]
    return History(record.steps[rows], values)


def _provenance(
    inputs: Inputs,
    variable: str,
    surveyed: Survey,
    bounds: Bounds,
    predictors: Mapping[str, Predictor],
) -> dict[str, Any]:
    record, frame, steps = inputs.fields[variable], surveyed.frame, surveyed.matrix.steps
    grid, clock = frame.grid, frame.clock
    notes, left_out = [*record.notes], grid.size - frame.cells.size
    if left_out:
        notes.append(
            f"{left_out:,} of {grid.size:,} cells were left out: they have values in under "
            f"{enough_values(len(steps), clock):,} of the training steps."
        )
    notes += gap_notes(clock, record.steps, len(record.steps) - len(steps))
    if not clock.year:
        notes.append(
            "The time axis has no dates, so no cycle was fitted. Give its length with period."
        )
    elif not surveyed.design.has_trend:
        notes.append("The record is shorter than its cycle, so no trend was fitted.")
    if bounds.are_set:
        sides = [
            f"{word} {bound:.6g}"
            for word, bound in zip(("at least", "at most"), bounds, strict=True)
            if np.isfinite(bound)
        ]
        how = (
            "set"
            if inputs.bounds[variable]
            else "found from the data; bounds= (--bounds) sets others"
        )
        notes.append(f"Forecasts are {' and '.join(sides)}, as {how}.")
    notes += [
        f"Predictor {name}: {note}" for name in predictors for note in inputs.predictors[name].notes
    ]
    notes += [note for each in inputs.forcing.values() for note in each.notes]
    return {
        "source": record.origin,
        "first": record.label(int(np.argmin(record.stamps))),
        "last": record.label(int(np.argmax(record.stamps))),
        "steps": len(steps),
        "range": list(surveyed.extremes),
        "weights_from": grid.areas[1],
        "cells_left_out": left_out,
        "notes": notes,
        "versions": library_versions(),
    }


def gap_notes(clock: Clock, steps: Ints, empty: int) -> list[str]:
    """What a record with these `steps` lacks, if so many of them are `empty`."""
    notes = []
    every = np.concatenate(
        [np.arange(steps[rows[0]], steps[rows[-1]]) for rows in rows_by_run(steps).values()]
    )
    absent = on_clock(np.setdiff1d(every, steps))
    if (absent := absent[clock.in_season(absent)]).size:
        notes.append(
            f"Steps missing from the time axis: {absent.size:,}, "
            f"the first at {clock.label(absent[0])}."
        )
    if empty:
        notes.append(f"Steps without any value: {empty:,}.")
    return notes
