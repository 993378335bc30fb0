"""We and our rivals, as one function for each forecaster and kind of task.

A function is handed no observation from after the start of its last forecast, and each forecast
uses only what was known at its own start. Rivals' libraries are imported when they are called.
"""

from functools import cache

import numpy as np
import pandas as pd
import xarray as xr
from records import dated_table

import co2_opinf

DECILES = np.linspace(0.1, 0.9, 9).round(1)
MEDIAN = 4


@cache
def chronos_pipeline():
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def chronos_deciles(values, starts, steps):
    """(start, decile, lead, series) from (time, series) values, which it forecasts jointly."""
    contexts = [np.float32(values[: start + 1]).T for start in starts]
    forecasts = chronos_pipeline().predict_quantiles(
        contexts, prediction_length=steps, quantile_levels=list(DECILES), batch_size=32
    )[0]
    return np.stack(forecasts).transpose(0, 3, 2, 1)


# A monthly series that ends in a December -> its next 24 months.


def series_ours(past, data, method="anomaly"):
    return co2_opinf.fit(past, method=method).forecast(24).values


def series_ours_with_drivers(past, data):
    end = past.index[-1]
    nino34 = dated_table(data / "series/nino34.csv")["nino34"][:end]
    emissions = dated_table(data / "series/emissions.csv")["emissions"][:end]
    # The coming emissions are not known, so the latest are held.
    years = pd.date_range(emissions.index[0], end + pd.DateOffset(years=2), freq="YS")
    forcing = {"emissions": emissions.reindex(years, method="ffill")}
    return co2_opinf.fit(past, predictors={"nino34": nino34}, forcing=forcing).forecast(24).values


def series_drift(past, data):
    """The last value, plus the mean change over the same months in the latest ten years."""
    by_year = past.values[len(past) % 12 :].reshape(-1, 12)
    changes = [by_year[-10:] - by_year[-10 - years : -years, -1:] for years in (1, 2)]
    return past.iloc[-1] + np.hstack(changes).mean(axis=0)


def series_arima(past, data):
    from statsforecast.models import ARIMA

    model = ARIMA(order=(1, 1, 1), season_length=12, seasonal_order=(0, 1, 1))
    return model.forecast(past.values, h=24)["mean"]


def series_ets(past, data):
    from statsforecast.models import AutoETS

    return AutoETS(season_length=12).forecast(past.values, h=24)["mean"]


def series_chronos(past, data):
    return chronos_deciles(past.values[:, None], [len(past) - 1], 24)[0, MEDIAN].ravel()


# (time, index) values, of which those up to the first start train -> (start, lead, index).


def indices_ours(known, starts, steps):
    deviations = known[: starts[0] + 1].std("time").values
    standard = known.drop_vars("index") / deviations
    model = co2_opinf.fit(standard[: starts[0] + 1])
    return deviations * [model.forecast(steps, initial=standard[: s + 1]).values for s in starts]


def indices_linear_inverse(known, starts, steps):
    training = known.values[: starts[0] + 1]
    propagator = np.linalg.pinv(training[:-1]) @ training[1:]
    states = [known.values[starts]]
    for _ in range(steps):
        states.append(states[-1] @ propagator)
    return np.stack(states[1:], axis=1)


def indices_xro(known, starts, steps):
    """The extended recharge oscillator, with seasonal operators and its nonlinear terms."""
    from XRO import XRO

    states, oscillator = known.to_dataset("index"), XRO(ncycle=12, ac_order=2)
    training = states.isel(time=slice(starts[0] + 1))
    operators = oscillator.fit_matrix(training, maskb=["IOD"], maskNT=["T2", "TH"])
    paths = oscillator.reforecast(
        fit_ds=operators, init_ds=states, n_month=steps, ncopy=1, noise_type="zero"
    ).isel(init=starts, lead=slice(1, None))
    return paths.to_dataarray("index").transpose("init", "lead", "index").values


def indices_chronos(known, starts, steps):
    return chronos_deciles(known.values, starts, steps)[:, MEDIAN]


# A field, trained on likewise -> (start, lead, cell) values and (start, decile, lead, cell).


def field_ours(known, starts, steps, cells):
    model, means, deciles = co2_opinf.fit(known[: starts[0] + 1]), [], []
    for start in starts:
        initial = known[: start + 1]
        means.append(model.forecast(steps, initial=initial).values.reshape(steps, -1))
        quantiles = model.forecast(steps, initial=initial, quantiles=DECILES)
        deciles.append(quantiles.values.reshape(len(DECILES), steps, -1))
    return np.array(means)[..., cells], np.array(deciles)[..., cells]


def field_chronos(known, starts, steps, cells):
    deciles = chronos_deciles(known.values.reshape(len(known), -1)[:, cells], starts, steps)
    return deciles[:, MEDIAN], deciles


# Runs and their forcing, over (run, time, ...) -> what follows `initial` under each scenario.


def scenario_ours(runs, forcing, initial, scenarios):
    model = co2_opinf.fit(runs, runs="run", forcing={"forcing": forcing})
    steps = runs.sizes["time"] - len(initial)
    return [
        model.forecast(steps, initial=initial, forcing={"forcing": scenario}).values
        for scenario in scenarios
    ]


def scenario_pattern_scaling(runs, forcing, initial, scenarios):
    """Each cell of the runs' mean, as a straight line in the forcing that the runs share."""
    mean = runs.mean("run").assign_coords(time=forcing.values)
    line = mean.polyfit("time", 1)["polyfit_coefficients"]
    futures = (xr.DataArray(each.values[len(initial) :], dims="time") for each in scenarios)
    return [xr.polyval(future, line).transpose(*initial.dims).values for future in futures]


def scenario_one_box(runs, forcing, initial, scenarios):
    """A series' next value as a linear function of its last one and of the forcing."""
    before, after, inputs = runs[:, :-1].values, runs[:, 1:].values, forcing[:, 1:].values
    terms = np.column_stack([np.ones(before.size), before.ravel(), inputs.ravel()])
    factors, paths = np.linalg.lstsq(terms, after.ravel())[0], []
    for scenario in scenarios:
        path = [initial.values[-1]]
        for value in scenario.values[len(initial) :]:
            path.append(factors @ [1, path[-1], value])
        paths.append(np.array(path[1:]))
    return paths
