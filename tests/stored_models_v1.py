"""The models in tests/data/v1, and the forecasts that are asked of them.

Run with commit cbf5285 on the path, this file writes both again.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

import co2_opinf

FOLDER = Path(__file__).parent / "data" / "v1"
TRAIN = 150
FAR_LEADS = np.array([1, 2, 3, 7, 20, 37, 38, 60, 150, 400, 1000, 1001, 1100])
METHODS = ["anomaly", "paper", "persistence", "climatology", "trend", "damped"]
MODELS = [*METHODS, "every_member", "short", "points", "plain_anomaly", "plain_paper"]


def questions(name, field):
    """By label: the options of `forecast`, and the steps of it that are kept."""
    asked = {"near": ({"steps": 14}, slice(None))}
    if name not in ("points", "plain_anomaly", "plain_paper"):
        starts = {
            "history": field,
            "shifted": field + 4 * (np.arange(len(field)) > 165)[:, None, None],
            "one_step": field[[190]],
            "following": field[TRAIN : TRAIN + 2],
            "holed": field.where((field["lat"] > 0) | (field["time"] < field["time"][-2])),
        }
        asked |= {k: ({"steps": 8, "initial": v}, slice(None)) for k, v in starts.items()}
    if name not in ("paper", "plain_paper"):
        asked["far"] = {"steps": FAR_LEADS[-1]}, FAR_LEADS - 1
    if name in ("anomaly", "every_member", "points", "plain_anomaly"):
        for label, (options, kept) in list(asked.items()):
            asked[f"{label}_quantiles"] = options | {"quantiles": [0.1, 0.8]}, kept
            asked[f"{label}_members"] = options | {"members": 2, "seed": 5}, kept
    return asked


def synthetic_field():
    """A bent trend, a cycle, Hénon's map and red noise, with gaps, in a 360-day calendar."""
    rng, steps = np.random.default_rng(0), 200
    states = rng.normal(0, 0.1, (steps, 12))
    for t in range(1, steps):
        x, y = states[t - 1, :2]
        states[t, :2] = 1 - 1.4 * x**2 + y, 0.3 * x
        states[t, 2:] += 0.8 * states[t - 1, 2:]
    t = np.arange(steps)[:, None, None]
    values = 280 + 1e-4 * t**2 + rng.random((4, 5)) * (np.cos(2 * np.pi * t / 12) + 0.02 * t)
    values += np.tensordot(states, rng.standard_normal((12, 4, 5)), 1)
    values += rng.normal(0, 0.1, values.shape)
    values[:, 0, 0] = values[40] = values[5::9, 2, 3] = np.nan
    time = xr.date_range("2000-01-16", periods=steps, freq="30D", calendar="360_day")
    coords = {"time": time, "lat": [-50.0, -10, 20, 85], "lon": [0.0, 40, 90, 200, 300]}
    attrs = {"units": "K", "synthetic_data": "Synthetic test data."}
    return xr.DataArray(values, coords, name="sst", attrs=attrs).drop_isel(time=70)


def _with_every_member(model):
    blend, rng = model.forecaster.blend, np.random.default_rng(1)
    weights = rng.uniform(1, 2, blend.members.shape)
    weights[0, :, 5:] = 0
    blend = replace(blend, members=weights / weights.sum(axis=-1, keepdims=True))
    blend.leftover[1] += 0.1
    return replace(model, forecaster=replace(model.forecaster, blend=blend))


if __name__ == "__main__":
    field = synthetic_field()
    field.to_netcdf(FOLDER / "field.nc")
    training = field[:TRAIN]
    models = {method: co2_opinf.fit(training, method=method) for method in METHODS}
    fixed = {"modes": 10, "lags": 3, "degree": 2, "quadratic": True}
    models["every_member"] = _with_every_member(co2_opinf.fit(training, **fixed))
    models["short"] = _with_every_member(co2_opinf.fit(field[120:TRAIN], quadratic=True))
    models["points"] = co2_opinf.fit(training.stack(cell=["lat", "lon"]), modes=3)
    for name, model in models.items():
        model.save(FOLDER / f"{name}.nc")
    answers = {}
    for name in MODELS:
        model = co2_opinf.load_model(FOLDER / f"{name}.nc")
        answers[f"{name}_weights"] = model.frame.weights
        for label, (options, kept) in questions(name, field).items():
            answers[f"{name}_{label}"] = model.forecast(**options).isel(time=kept).values
    np.savez_compressed(FOLDER / "forecasts.npz", **answers)
