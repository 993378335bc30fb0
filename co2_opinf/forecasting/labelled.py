"""The answer to a question as an xarray object, which says what its values are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.grid import Grid
from co2_opinf.field.labelling import labelled
from co2_opinf.field.lazy import computed_values
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.outlook import Outlook
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.question import Question
from co2_opinf.forecasting.regions import Region
from co2_opinf.forecasting.variable import Variable

if TYPE_CHECKING:
    from co2_opinf.model import Model

# The key of a forecast's `About` in its ``encoding``.
ABOUT = "co2_opinf"
THRESHOLDS = ("lower_tercile", "upper_tercile")


@dataclass(frozen=True, eq=False)
class About:
    """What a forecast's file says beyond the values.

    Attributes
    ----------
    start : str
        The last step before the forecast.
    sources, notes : tuples of str
        The files that were read for it, and what users should know of it.
    are_odds : bool
        Whether its values are probabilities.
    """

    start: str
    periods: Periods
    sources: tuple[str, ...]
    notes: tuple[str, ...]
    are_odds: bool


def labelled_forecast(
    outlook: Outlook, steps: int | None, until: object, question: Question
) -> xr.DataArray | xr.Dataset:
    """What `Model.forecast` returns."""
    model, arrays = outlook.model, {}
    regions = {name: Region.of(own.frame, question.region) for name, own in model.variables.items()}
    periods, forecasts = outlook.asked(steps, until, question)
    for name, region in regions.items():
        runs = {
            run: _of_run(model, question, own[name], periods, region)
            for run, own in forecasts.items()
        }
        arrays[name] = along_runs(runs, model, question)
    forecast = of_variables(arrays, model)
    notes = outlook.notes + _notes(outlook, periods, forecasts, question)
    forecast.encoding[ABOUT] = About(
        model.clock.label(outlook.end), periods, outlook.sources, notes, question.gives_odds
    )
    return forecast


def described(grid: Grid, question: Question) -> Grid:
    """`grid`, with attributes that say what the values of an answer are."""
    attrs = dict(grid.attrs)
    name = original = str(attrs.get("long_name", grid.name or "the field"))
    means = [f"{grid.time_dim}: mean"] * bool(question.mean_over)
    means += ["area: mean"] * (question.region is not None)
    if means:
        attrs["cell_methods"] = " ".join([str(attrs.get("cell_methods", "")), *means]).strip()
    if question.rise:
        name = f"rise of {name} from a year before"
    if question.anomalies:
        name = f"departure of {name} from its training climatology"
    if question.parts:
        name = f"parts of {name}"
    if question.terciles:
        name, attrs["units"] = f"probability of each third of the climate of {name}", "1"
    if question.above is not None:
        limit = f"{question.above:.10g} {grid.units}".strip()
        name, attrs["units"] = f"probability that {name} is above {limit}", "1"
    if name != original:
        attrs.pop("standard_name", None)
        attrs["long_name"] = name
    return replace(grid, attrs=attrs)


def with_thresholds(
    odds: xr.DataArray, thresholds: xr.DataArray, variable: Variable
) -> xr.DataArray:
    """`odds` with the two `thresholds`, which lie along their first dimension, as coordinates."""
    attrs = {"units": units} if (units := variable.frame.grid.units) else {}
    if not variable.keeps_training:
        attrs["comment"] = "Of the fitted climate: the model does not keep its training values."
    coords = {
        name: xr.Variable(own.dims, own.data, attrs | {"long_name": name.replace("_", " ")})
        for name, own in zip(THRESHOLDS, thresholds.variable, strict=True)
    }
    odds = odds.assign_coords(coords)
    if "coordinates" in odds.encoding:
        odds.encoding["coordinates"] += "".join(f" {name}" for name in THRESHOLDS)
    return odds


def along_runs(
    runs: Mapping[Any, xr.DataArray], model: "Model", question: Question
) -> xr.DataArray:
    """The arrays by the label of their run, as one. A single run gets no dimension."""
    first, leading = next(iter(runs.values())), question.leading(model)
    if len(runs) == 1:
        return first
    dims = () if leading is None else leading.dims
    # An ensemble of runs that are called members has two kinds of member.
    labels = xr.DataArray(list(runs), dims="run" if model.runs in dims else model.runs)
    joined = xr.concat([*runs.values()], labels, coords="different", compat="equals", join="outer")
    joined = joined.transpose(*dims, *labels.dims, ...)
    joined.encoding = first.encoding
    return joined


def of_variables(arrays: Mapping[str, xr.DataArray], model: "Model") -> xr.DataArray | xr.Dataset:
    """The one array; or, for a model of a list, a Dataset. Thresholds then take their names."""
    if not model.is_dataset:
        return next(iter(arrays.values()))
    named = {}
    for name, array in arrays.items():
        own = {each: f"{name}_{each}" for each in THRESHOLDS if each in array.coords}
        named[name] = array.rename(own)
        if own:
            named[name].encoding.pop("coordinates", None)
    return xr.Dataset(named)


def _of_run(
    model: "Model", question: Question, forecast: Forecast, periods: Periods, region: Region
) -> xr.DataArray:
    """A large array is lazy."""
    clock, stamps, grid = model.clock, periods.stamps, described(region.grid, question)
    if question.members is not None:
        # An ensemble that is too large is refused now, and not when its values are wanted.
        forecast.draws(question.members, question.seed)

    def array(answer: Callable[..., Floats], leading: xr.Variable | None) -> xr.DataArray:
        count = 1 if leading is None else leading.size
        evaluate = partial(_chunk, answer, periods, region.places)
        values = computed_values(grid, count, len(periods), region.dtype, evaluate)
        values = values[0] if leading is None else values
        return labelled(grid, values, clock.times(stamps), stamps, clock.calendar, leading)

    values = array(partial(question.answer, model, forecast), question.leading(model))
    if not question.terciles:
        return values
    thresholds = array(partial(question.thresholds, forecast), xr.Variable("category", [0, 1]))
    return with_thresholds(values, thresholds, forecast.variable)


def _chunk(
    answer: Callable[..., Floats],
    periods: Periods,
    places: Weighting,
    leading: slice,
    rows: slice,
    cells: Ints,
) -> Floats:
    return answer(periods[rows], places[cells], leading)


def _notes(
    outlook: Outlook,
    periods: Periods,
    forecasts: Mapping[Any, Mapping[str, Forecast]],
    question: Question,
) -> tuple[str, ...]:
    clock, end, notes = outlook.model.clock, outlook.end, []
    for name, predictor in outlook.predictors.items():
        origins = {
            run: max(start.origin for start in own.values()) for run, own in outlook.starts.items()
        }
        measured = np.min(
            [predictor.at(name, clock, (run,), np.array([own]))[1] for run, own in origins.items()]
        )
        if np.isnan(measured):
            notes.append(
                f"The predictor {name!r} is not known at the start, so the forecast does "
                "without it."
            )
        elif measured < 0.9:
            notes.append(
                f"The predictor {name!r} covers {measured:.0%} of the last step, and counts less."
            )
    every = [forecast for own in forecasts.values() for forecast in own.values()]
    if any(each.distribution.bounds != each.variable.bounds for each in every):
        notes.append("The start or the scenario lies beyond a found bound, which was lifted.")
    if periods.first[0] <= (origin := min(each.start.origin for each in every)):
        first, last = map(clock.date, (periods.first[0], origin))
        notes.append(f"It includes the record's own values from {first} to {last}.")
    elif question.since is not None:
        notes.append(f"since={question.since} adds nothing: the record ends at {clock.date(end)}.")
    if question.terciles and not all(each.variable.keeps_training for each in every):
        notes.append(
            "The model does not keep its training values, so the terciles are fitted ones."
        )
    return tuple(notes)
