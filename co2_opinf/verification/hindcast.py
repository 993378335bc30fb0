"""Forecasts from every test step, laid out over (init, lead) as forecast verification expects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.errors import SettingError
from co2_opinf.field.calendar import DAY
from co2_opinf.field.clock import Clock
from co2_opinf.field.lazy import dask_array
from co2_opinf.field.steps import on_clock, rows_by_run, run_of
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.labelled import along_runs, described, with_thresholds
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.question import Question
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.history import History
from co2_opinf.verification.stages import Stage

_CHUNK_VALUES, _CHUNK_INITS = 2**22, 32


def hindcast(
    stages: Sequence[Stage],
    method: str,
    variable: str,
    origins: Ints,
    steps: int,
    question: Question,
) -> xr.DataArray:
    """A lazy array over ([quantile, member, category or part], [run], init, lead, ...)."""
    model, first = stages[0].models[method], stages[0].matrices[variable].steps
    question.check(model, steps)
    clock, dates = model.clock, on_clock(origins)
    # Every forecast gets the dates of all leads, also of those that it has no value for.
    spare = 2 * round(clock.calendar.year / clock.step_length + 1) if clock.calendar else 0
    earliest = dates.min() if question.since is None else on_clock(first).min() - np.ptp(dates)
    periods = question.periods(clock, np.arange(earliest - spare, dates.max() + steps + spare + 1))
    since = max(
        question.first_since(periods), np.searchsorted(periods.first, on_clock(first).min())
    )
    runs = {}
    for run, rows in rows_by_run(origins).items():
        following = np.searchsorted(periods.first, dates[rows], "right")
        spans = np.column_stack(
            [
                np.minimum(following, since),
                np.searchsorted(periods.last, dates[rows] + steps, "right"),
            ]
        )
        if not (is_given := spans[:, 1] > spans[:, 0]).any():
            raise SettingError(
                f"No forecast of {steps} steps holds a whole {question.mean_over} that the model's "
                "steps fill. Give more steps."
            )
        reach = (spans - following[:, None])[is_given]
        rows_of_leads = following[:, None] + np.arange(reach[:, 0].min(), reach[:, 1].max())
        values = _Hindcasts(
            stages, method, variable, question, origins[rows], periods, spans, rows_of_leads
        )
        runs[stages[0].labels[run]] = values.labelled(1 + rows_of_leads[0] - following[0])
    return along_runs(runs, model, question)


@dataclass(frozen=True, eq=False)
class _Hindcasts:
    """Those of one run.

    Attributes
    ----------
    spans : (origins, 2) ndarray
        The first row of `periods` that each forecast gives, and that after its last.
    rows : (origins, leads) ndarray
        The row of `periods` at each lead.
    """

    stages: Sequence[Stage]
    method: str
    variable: str
    question: Question
    origins: Ints
    periods: Periods
    spans: Ints
    rows: Ints

    def values(self, shape: tuple[int, ...], dtype: Any, are_thresholds: bool, key: Any) -> Floats:
        """Some of the (origins, leading, leads, *places) values; NaN where a forecast has none."""
        chosen, places = np.arange(len(self.origins))[key[0]], {}
        values = np.full((chosen.size, *shape[1:3], np.prod(shape[3:], dtype=int)), np.nan, dtype)
        for own, index in zip(values, chosen.ravel().tolist(), strict=True):
            stage = next(each for each in self.stages if each.owns(self.origins[[index]]).size)
            rows = np.arange(*self.spans[index])
            # With a season, leads count all steps, so that a lead is always a length of time.
            rows = rows[self.periods.clock.in_season(self.periods.first[rows])]
            if self.method in stage.models and rows.size:
                if stage.cut not in places:
                    places[stage.cut] = self._region(stage).places
                answer = self._answer(
                    stage, int(self.origins[index]), rows, places[stage.cut], are_thresholds
                )
                own[:, rows - self.rows[index, 0]] = answer
        return values.reshape(*chosen.shape, *shape[1:])[(*[ALL] * chosen.ndim, *key[1:])]

    def labelled(self, leads: Ints) -> xr.DataArray:
        model, clock = self.stages[0].models[self.method], self.periods.clock
        region, leading = self._region(self.stages[0]), self.question.leading(model)
        grid = described(region.grid, self.question)
        if taken := {"init", "lead"} & set(grid.space_dims):
            raise SettingError(f"The field has a dimension {taken.pop()!r} already. Rename it.")
        # climpred would count a period's lead from the start, so these are no units that it knows.
        length, units = (1, self.periods.plural) if self.periods.plural else _lead_units(clock)
        inits = clock.times(clock.stamps(on_clock(self.origins)))
        coords: dict[Any, Any] = {
            name: own.variable for name, own in grid.coords.coords.items()
        } | {
            "init": ("init", inits, {"long_name": "last observed step"}),
            "lead": ("lead", length * leads, {"units": units}),
            "valid_time": (("init", "lead"), clock.times(self.periods.stamps)[self.rows]),
        }

        def array(along: xr.Variable | None, are_thresholds: bool = False) -> xr.DataArray:
            shape = (len(self.origins), 1 if along is None else along.size, len(leads), *grid.shape)
            count = int(np.clip(_CHUNK_VALUES // np.prod(shape[1:]), 1, _CHUNK_INITS))
            values = partial(self.values, shape, region.dtype, are_thresholds)
            data = dask_array(shape, region.dtype, values, (count, *shape[1:]))
            dims = ("init", "lead", *grid.space_dims)
            if along is None:
                return xr.DataArray(data[:, 0], coords, dims, grid.name, grid.attrs)
            own = coords | {along.dims[0]: along}
            return xr.DataArray(
                data.swapaxes(0, 1), own, (*along.dims, *dims), grid.name, grid.attrs
            )

        found = array(leading)
        found.name = grid.name
        if not self.question.terciles:
            return found
        thresholds = array(xr.Variable("category", [0, 1]), are_thresholds=True)
        return with_thresholds(found, thresholds, model.variables[self.variable])

    def _region(self, stage: Stage) -> Region:
        return Region.of(stage.matrices[self.variable].frame, self.question.region)

    def _answer(
        self, stage: Stage, origin: int, rows: Ints, places: Weighting, are_thresholds: bool
    ) -> Floats:
        matrix, question = stage.matrices[self.variable], self.question
        periods = self.periods[rows].in_run(int(run_of(np.array(origin))))
        before = stage.rows_before([self.method], self.variable, origin)
        recent = History(matrix.steps[before], matrix.read(before))
        steps = np.unique(np.maximum(periods.weights.items, origin + 1))
        forecast = stage.forecast(self.method, self.variable, recent, steps)
        if are_thresholds:
            return question.thresholds(forecast, periods, places)
        return question.answer(stage.models[self.method], forecast, periods, places)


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
