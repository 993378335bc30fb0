"""Why a forecast is what it is: its mean, as a sum of parts."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from co2_opinf.arrays import Floats
from co2_opinf.drivers.forcing import forcing_history
from co2_opinf.field.steps import in_run
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.periods import Periods
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.bounds import UNBOUNDED
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.history import Drivers, History

if TYPE_CHECKING:
    from co2_opinf.model import Model

_OWN = ("cycle", "trend", "past")


def part_names(model: "Model") -> list[str]:
    """Its own three; then any other variables, predictors and forcing, each under its name."""
    names = [*_OWN]
    kinds = {"variable": _coupled(model), "predictor": model.predictors, "forcing": model.forcing}
    for kind, own in kinds.items():
        names += [f"{name} ({kind})" if name in names else name for name in own]
    return names


def parts_of(model: "Model", forecast: Forecast, periods: Periods, places: Weighting) -> Floats:
    """(parts, periods, places) values that add up to the forecast's mean, less its reference.

    A driver's part is what is lost if it has no anomaly: if a predictor is normal, and a forcing
    stays at its training mean. The trend is the baseline's, plus any drift that the dynamics have
    from a normal start. The past is the rest.
    """
    variable, start, drivers = forecast.variable, forecast.start, forecast.drivers
    forecaster, free = variable.forecaster, replace(forecast.distribution, bounds=UNBOUNDED)
    times, ahead, origin = periods.weights, forecast.ahead(periods), np.array([start.origin])
    history = forecaster.mended(start, drivers).history

    def fixed(baseline: Baseline, times: Weighting) -> Floats:
        steps = np.unique(times.items)
        return Distribution.of_baseline(variable.frame, baseline, steps).mean(times, places)

    def mean(history: History, drivers: Drivers, start_maps: Floats = free.start_maps) -> Floats:
        factors = forecaster.coefficients(history, origin, free.steps - origin, drivers)[0]
        return replace(free, coefficients=factors, start_maps=start_maps).mean(ahead, places)

    calm = _without_anomalies(model, forecast)
    cycle, trend = forecast.normal(periods, places), np.zeros((len(periods), len(places)))
    if (baseline := forecaster.fitted_baseline) is not None:
        is_trend = np.isin(baseline.columns, [baseline.design.slope, baseline.design.curvature])
        cycle = fixed(baseline.only(~is_trend), times)
        at_rest = mean(History(history.steps, 0 * history.values), calm, 0 * free.start_maps)
        trend = fixed(baseline, times) - cycle + at_rest - fixed(baseline, ahead)

    whole = free.mean(ahead, places)
    driven: list[Floats] = [whole - mean(history, own) for own in _each_in_turn(drivers, calm)]
    if coupled := _coupled(model):
        # A variable is no predictor of itself.
        own = [model.variables[name] is variable for name in coupled]
        driven.insert(own.index(True), 0 * whole)
    past = forecast.mean(periods, places) - cycle - trend - sum(driven)
    return np.stack([cycle, trend, past, *driven]) + 0 * past


def _coupled(model: "Model") -> list[str]:
    return (
        [*model.variables]
        if model.first.forecaster.takes_predictors and len(model.variables) > 1
        else []
    )


def _without_anomalies(model: "Model", forecast: Forecast) -> Drivers:
    drivers, variable = forecast.drivers, forecast.variable
    predictors = tuple(History(own.steps, 0 * own.values) for own in drivers.predictors)
    if drivers.forcing is None:
        return replace(drivers, predictors=predictors)
    assert variable.climatology is not None
    design, labels = variable.climatology.design, tuple(variable.starts)
    ends = in_run(np.array([design.first, design.last]), np.arange(len(labels))[:, None])
    trained = forcing_history(model.forcing, model.clock, labels, ends.ravel(), is_needed=False)
    assert trained is not None
    usual = np.broadcast_to(np.nanmean(trained.values, axis=0), drivers.forcing.values.shape)
    return replace(drivers, predictors=predictors, forcing=History(drivers.forcing.steps, usual))


def _each_in_turn(drivers: Drivers, calm: Drivers) -> list[Drivers]:
    """`drivers` with one predictor, or one forcing, taken from `calm`."""
    own, changed = drivers.predictors, []
    for index, other in enumerate(calm.predictors):
        changed.append(replace(drivers, predictors=(*own[:index], other, *own[index + 1 :])))
    if drivers.forcing is not None and calm.forcing is not None:
        for is_held in np.eye(drivers.forcing.values.shape[1], dtype=bool):
            values = np.where(is_held, calm.forcing.values, drivers.forcing.values)
            changed.append(replace(drivers, forcing=History(drivers.forcing.steps, values)))
    return changed
