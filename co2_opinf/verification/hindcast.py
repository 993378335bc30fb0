"""Forecasts from every test step, laid out over (init, lead) as forecast verification expects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.errors import SettingError
from co2_opinf.field.calendar import DAY
from co2_opinf.field.clock import Clock
from co2_opinf.field.lazy import LazyValues, dask_array
from co2_opinf.field.steps import on_clock, rows_at, rows_by_run
from co2_opinf.forecasting.outlook import along_runs
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.question import Answer, Question
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.history import Drivers, History
from co2_opinf.verification.stages import Stage

_CHUNK_VALUES, _CHUNK_INITS = 2**22, 32


def hindcast(
    stages: Sequence[Stage],
    method: str,
    variable: str,
    origins: Ints,
    steps: int,
    question: Question,
    forcing: History | None,
) -> xr.DataArray:
    """A lazy array over ([quantile, member or category], [run], init, lead, ...)."""
    contents = stages[0].models[method]
    question.check(method, contents.variables[variable], steps)
    runs = {
        stages[0].labels[run]: _of_run(
            _Forecasts(stages, method, variable, steps, question, forcing), origins[rows]
        )
        for run, rows in rows_by_run(origins).items()
    }
    return along_runs(runs, contents.runs, question)


@dataclass(frozen=True, eq=False)
class _Forecasts:
    stages: Sequence[Stage]
    method: str
    variable: str
    steps: int
    question: Question
    forcing: History | None

    @property
    def clock(self) -> Clock:
        return self.stages[0].models[self.method].clock

    def targets(self, origin: int) -> Ints:
        """With a season, leads count all steps, so that a lead is always a length of time."""
        return origin + 1 + np.arange(self.steps)

    def periods(self, origin: int) -> Periods | None:
        """None if the forecast from this origin holds no whole period to take a mean over."""
        targets = self.targets(origin)
        if self.question.mean_over is not None:
            targets = targets[self.clock.in_season(on_clock(targets))]
        periods = Periods.of(self.clock, targets, self.question.mean_over) if targets.size else None
        return periods if periods and periods.stamps.size else None

    def answer(self, origin: int, regions: dict[int, Region | None]) -> Answer | None:
        stage = next(each for each in self.stages if each.owns(np.array([origin])).size)
        periods = self.periods(origin)
        if self.method not in stage.models or periods is None:
            return None
        own, matrix = (
            stage.models[self.method].variables[self.variable],
            stage.matrices[self.variable],
        )
        rows = rows_at(matrix.steps, origin - stage.offsets([self.method], self.variable)[::-1])
        rows = rows[rows >= 0]
        start = stage.start(
            self.method, self.variable, origin, matrix.steps[rows], matrix.read(rows)
        )
        drivers = stage.drivers(self.method, self.variable)
        drivers = Drivers(drivers.predictors, drivers.forcing and self.forcing)
        targets = self.targets(origin)
        if periods.groups is not None:
            targets = targets[self.clock.in_season(on_clock(targets))]
        has_noise = self.question.leading is not None
        distribution = own.distribution(start, targets - origin, drivers, with_noise=has_noise)
        if stage.cut not in regions:
            asked = self.question.region
            regions[stage.cut] = None if asked is None else Region.of(own.frame, asked)
        return Answer(
            self.question, own, distribution, targets, periods, regions[stage.cut], stream=origin
        )


@dataclass(frozen=True, eq=False)
class _HindcastValues(LazyValues):
    """(inits, leading, leads, *cells) values; NaN where a forecast has none."""

    forecasts: _Forecasts
    origins: Ints

    def __getitem__(self, key: tuple[Any, ...]) -> Floats:
        origins, regions = self.origins[key[0]], {}  # type: ignore[var-annotated]
        values = np.full(
            (origins.size, *self.shape[1:3], int(np.prod(self.shape[3:]))), np.nan, self.dtype
        )
        for own, origin in zip(values, origins.ravel().tolist(), strict=True):
            if answer := self.forecasts.answer(origin, regions):
                known = answer(ALL, ALL, np.arange(own.shape[-1]))
                if answer.periods.groups is None:
                    known[:, ~self.forecasts.clock.in_season(on_clock(answer.targets))] = np.nan
                own[:, : known.shape[1]] = known
        return values.reshape(*origins.shape, *self.shape[1:])[(*[ALL] * origins.ndim, *key[1:])]


def _of_run(forecasts: _Forecasts, origins: Ints) -> xr.DataArray:
    clock, question = forecasts.clock, forecasts.question
    periods = [forecasts.periods(origin) for origin in origins.tolist()]
    counts = [0 if own is None else len(own.stamps) for own in periods]
    answers = (
        forecasts.answer(int(origins[i]), {}) for i in np.argsort(counts, kind="stable")[::-1]
    )
    example = next(filter(None, answers), None)
    if example is None:
        raise SettingError(
            f"No forecast of {forecasts.steps} steps holds a whole {question.mean_over}. "
            "Give more steps."
        )
    grid, leading = example.grid, question.leading
    if taken := {"init", "lead"} & set(grid.space_dims):
        raise SettingError(f"The field has a dimension {taken.pop()!r} already. Rename it.")
    shape = (len(origins), 1 if leading is None else leading.size, max(counts), *grid.shape)
    inits = int(np.clip(_CHUNK_VALUES // np.prod(shape[1:]), 1, _CHUNK_INITS))
    values = _HindcastValues(
        shape,
        np.dtype(float) if example.region else example.variable.frame.dtype,
        forecasts,
        origins,
    )
    data = dask_array(values, (inits, *shape[1:]))

    stamps = np.full((len(origins), max(counts)), np.nan)
    for row, own in zip(stamps, periods, strict=True):
        row[: len(own.stamps) if own else 0] = own.stamps if own else ()
    valid = xr.Variable(
        ("init", "lead"), clock.times(np.nan_to_num(stamps).ravel()).reshape(stamps.shape)
    )
    length, units = (1, f"{question.mean_over}s") if question.mean_over else _lead_units(clock)
    coords: dict[Any, Any] = {name: own.variable for name, own in grid.coords.coords.items()}
    coords = {
        name: own for name, own in coords.items() if name not in ("init", "lead", "valid_time")
    } | {
        "init": (
            "init",
            clock.times(clock.stamps(on_clock(origins))),
            {"long_name": "last observed step"},
        ),
        "lead": ("lead", length * (1 + np.arange(max(counts))), {"units": units}),
        "valid_time": valid.where(~np.isnan(stamps)) if np.isnan(stamps).any() else valid,
    }
    if leading is None:
        return xr.DataArray(
            data[:, 0], coords, ("init", "lead", *grid.space_dims), grid.name, grid.attrs
        )
    (name,) = leading.dims
    array = xr.DataArray(
        data,
        coords | {name: leading},
        ("init", name, "lead", *grid.space_dims),
        grid.name,
        grid.attrs,
    )
    return array.transpose(name, ...)


def _lead_units(clock: Clock) -> tuple[int, str]:
    """How many of which unit a step is, in the units that climpred knows."""
    if clock.calendar is None:
        return 1, "steps"
    lengths: Mapping[str, float] = {
        "years": clock.calendar.year,
        "months": clock.calendar.year / 12,
        "days": DAY,
        "hours": 3600,
        "minutes": 60,
        "seconds": 1,
    }
    for units, length in lengths.items():
        count = clock.step_length / length
        if not clock.slot_months and round(count) and abs(count - round(count)) < 1e-3:
            return round(count), units
    return 1, "steps"
