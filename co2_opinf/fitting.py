"""Fitting methods to a record."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf import __version__
from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import one_of, real_number
from co2_opinf.errors import DataError, DivergenceError
from co2_opinf.field.calendar import Calendar
from co2_opinf.field.clock import Clock
from co2_opinf.field.decoding import read_stamps
from co2_opinf.field.spacing import infer_clock
from co2_opinf.methods.catalogue import Planner, planner
from co2_opinf.methods.forecaster import Fit, History
from co2_opinf.methods.start import Start
from co2_opinf.methods.survey import Survey, check_length, survey
from co2_opinf.model import Model
from co2_opinf.oco2.granules import PRECISION_VARIABLE, VARIABLE
from co2_opinf.parallel import load, single_threaded_blas
from co2_opinf.passes import share_passes
from co2_opinf.reading.finding import Files, scanning
from co2_opinf.reading.opening import Source, open_record
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Selection
from co2_opinf.reading.staging import staged

_LIBRARIES = ("opinf", "numpy", "scipy", "xarray")


@dataclass(frozen=True)
class Training:
    """The methods fitted to one record; `failures` says why the others diverged."""

    survey: Survey
    fits: dict[str, Fit]
    models: dict[str, Model]
    failures: dict[str, DivergenceError]


def fit(
    source: Source | None = None,
    *,
    method: str = "anomaly",
    variable: str | None = None,
    start: object = None,
    end: object = None,
    modes: int | None = None,
    period: float | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Model:
    """Fit one method to all of a field.

    Parameters
    ----------
    source : path, glob, list of paths, DataArray or Dataset, optional
        As for `open_field`. By default, the OCO-2 record of `load_oco2`.
    method : str
        ``"anomaly"``, ``"paper"``, or one of the references.
    variable, start, end
        As for `open_field`.
    modes : int, optional
        By default 5 for `paper`, and chosen by validation for `anomaly`.
    period : float, optional
        Steps in a cycle, for a time axis without dates.
    progress : bool, optional
        By default, bars show on a terminal for work that lasts.
    **settings
        Fix what the method would otherwise choose, by the names in ``model.settings``.

    Raises
    ------
    co2_opinf.Error
        If the field cannot be modelled, a setting is wrong, or every candidate diverges.

    Examples
    --------
    >>> from co2_opinf import synthetic_xco2
    >>> model = fit(synthetic_xco2(days=800, shape=(7, 12)), degree=1)
    >>> model.forecast(until="2017-03", quantiles=[0.05, 0.95]).sizes
    Frozen({'quantile': 2, 'time': 21, 'lat': 7, 'lon': 12})
    """
    planners = {method: planner(method, modes, settings)}
    record, clock, steps = open_timed(source, variable, start, end, period, progress)
    training = train(staged(record, progress, import_opinf), steps, clock, planners, progress)
    if training.failures:
        raise training.failures[method]
    return training.models[method]


def import_opinf() -> None:
    """A second's work that has to be done sometime, and so fills a wait."""
    load("opinf")


def library_versions() -> dict[str, str]:
    return {"co2_opinf": __version__} | {name: version(name) for name in _LIBRARIES}


def open_timed(
    source: Source | None,
    variable: str | None,
    start: object,
    end: object,
    period: float | None,
    progress: bool | None,
    check: Callable[[Clock, Ints], object] = lambda clock, steps: None,
) -> tuple[Record, Clock, Ints]:
    """The record, its clock, and the step number of each of its rows.

    `check` gets a chance to refuse the clock and steps before gigabytes are downloaded.
    """

    def timed(stamps: Floats, calendar: Calendar | None) -> tuple[Clock, Ints]:
        check_length(len(stamps))
        clock, steps = infer_clock(stamps, calendar)
        return replace(clock, period=period), steps

    if period is not None:
        period = real_number("period", period, 2, 1e9)
    if source is None:
        from co2_opinf.oco2.cache import fetch_granules, record_days

        one_of("variable", variable or VARIABLE, (VARIABLE, PRECISION_VARIABLE))
        check(*timed(*read_stamps(xr.DataArray(record_days(start, end)), "the OCO-2 record")))
        source = fetch_granules(start, end, progress=progress)
    source = scanning(source)
    if isinstance(source, Files) and source.is_scanning:
        import_opinf()
    record = open_record(source, Selection(variable)).between(start, end)
    return record, *timed(record.stamps, record.calendar)


def train(
    record: Record,
    steps: Ints,
    clock: Clock,
    planners: Mapping[str, Planner],
    progress: bool | None,
) -> Training:
    """Fit every planner to `record`, in shared passes."""
    surveyed = survey(record, steps, clock, progress)
    matrix = surveyed.matrix
    if not surveyed.varies:
        raise DataError("The field never changes in time, so there is nothing to model.")
    # Between passes the matrices are small, and more threads only get in each other's way.
    with single_threaded_blas():
        plans = {name: plan(surveyed) for name, plan in planners.items()}
        outcomes = share_passes(matrix, plans, progress)
    fits = {name: fit for name, fit in outcomes.items() if isinstance(fit, Fit)}
    provenance = {
        "source": record.origin,
        "first": record.label(0),
        "last": record.label(-1),
        "steps": len(matrix),
        "range": list(surveyed.extremes),
        "weights_from": record.grid.areas[1],
        "cells_left_out": record.grid.size - matrix.frame.cells.size,
        "versions": library_versions(),
    }
    stateless = History(matrix.steps, np.empty((len(matrix), 0)))
    models = {}
    for name, fit in fits.items():
        history = fit.simulated or fit.observed or stateless
        start = Start.after(matrix, history, fit.forecaster, int(steps[-1]))
        models[name] = Model(
            name, fit.settings, provenance, record.sources, matrix.frame, fit.forecaster, start
        )
    failures = {
        name: error for name, error in outcomes.items() if isinstance(error, DivergenceError)
    }
    return Training(surveyed, fits, models, failures)
