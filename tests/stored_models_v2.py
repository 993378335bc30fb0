"""The models in tests/data/v2, and the forecasts that are asked of them.

Run with commit b6fe084 on the path, this file writes the models, their inputs and their forecasts.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from samples import red_noise
from stored_models_v1 import FAR_LEADS, synthetic_field

import co2_opinf

FOLDER = Path(__file__).parent / "data" / "v2"
TRAIN = 150
LEVELS = [0.05, 0.5, 0.9]
REFERENCES = ["persistence", "climatology", "trend", "damped", "drift"]
WITH_SPREAD = ["anomaly", "quadratic", "rain", "ice", "floor", "forced", "predicted", "runs"]
WITH_SPREAD += ["pair", "flagged", "hourly", "weekly"]
MODELS = [*WITH_SPREAD, "paper", *REFERENCES, "scaling", "bounded_trend"]


def made_up_inputs():
    rng, steps = np.random.default_rng(2), 200
    months = pd.date_range("1990", periods=steps, freq="MS")
    season = np.cos(2 * np.pi * np.arange(steps) / 12)[:, None, None]

    def field(values, **attrs):
        coords = {"time": months, "lat": [-30.0, 10, 60], "lon": [0.0, 120, 240]}
        return xr.DataArray(values, coords, attrs=attrs)

    def series(values, step, start="1990", **attrs):
        time = pd.date_range(start, periods=len(values), freq=step)
        return xr.DataArray(values, {"time": time}, attrs=attrs)

    def weather(memory):
        shared = red_noise(rng, steps, (1, 1), memory) * rng.uniform(0.5, 1.5, (3, 3))
        return shared + 0.5 * red_noise(rng, steps, (3, 3), 0.3)

    emissions = series(np.linspace(5, 12, 120) + red_noise(rng, 120, (), 0.5), "YS", "1985")
    pushed = np.cumsum(emissions.values[5:].repeat(12)[:steps])[:, None, None] / 100
    days = series(red_noise(rng, 6100, (), 0.98), "D")
    leader = days.resample(time="MS").mean().values[:steps, None, None]
    inputs = {
        "sst": synthetic_field(),
        "rain": field(
            np.maximum(rng.gamma(1.2, 2 + season, (steps, 3, 3)) - 0.5, 0),
            standard_name="precipitation_amount",
            units="mm",
        ),
        "ice": field(
            (0.5 + 0.6 * season + 0.15 * weather(0.7)).clip(0, 1),
            standard_name="sea_ice_area_fraction",
        ),
        "floor": field(np.maximum(3 * season + weather(0.7), -1.8), units="degC"),
        "emissions": emissions.assign_attrs(units="GtC"),
        "forced": field(350 + pushed + season + 0.2 * weather(0.6), units="ppm"),
        "days": days,
        "predicted": field(np.roll(leader, 1, 0) + season + 0.3 * weather(0.3)),
        "other": field(np.roll(leader, 3, 0) * rng.normal(size=(3, 3)) + 0.5 * weather(0.8)),
        "flagged": field(np.where(rng.random((steps, 3, 3)) < 0.03, 17.5, weather(0.8))),
        "hourly": series(np.sin(np.arange(600) * np.pi / 12) + red_noise(rng, 600, (), 0.9), "h"),
        "weekly": series(red_noise(rng, steps, (), 0.8), "7D"),
    }
    inputs["runs"] = xr.concat(
        [field(280 + share * pushed + weather(0.7)) for share in (1, 0.5)],
        pd.Index(["high", "low"], name="run"),
    )
    notice = {"synthetic_data": "Synthetic test data."}
    return {name: each.rename(name).assign_attrs(notice) for name, each in inputs.items()}


@cache
def stored(name):
    # Without its encoding, which would put this machine's path into the models.
    return xr.load_dataarray(FOLDER / "inputs.nc", group=name).drop_encoding()


def source_of(name):
    """The whole record that a model was trained on the first part of."""
    if name == "pair":
        return xr.Dataset({each: stored(each) for each in ("predicted", "other")})
    shared = dict.fromkeys(["anomaly", "quadratic", "paper", *REFERENCES], "sst")
    return stored((shared | {"scaling": "forced", "bounded_trend": "forced"}).get(name, name))


def forcing_by_run():
    labels = pd.Index(["high", "low"], name="run")
    return xr.concat([stored("emissions"), stored("emissions") / 2], labels)


def fitted(name):
    emissions = {"emissions": stored("emissions")}
    options = {
        "quadratic": {"modes": 10, "lags": 3, "degree": 2, "quadratic": True},
        "forced": {"forcing": emissions},
        "scaling": {"forcing": emissions},
        "predicted": {"predictors": {"days": stored("days"), "other": stored("other")}},
        "runs": {"runs": "run", "forcing": {"emissions": forcing_by_run()}},
        "pair": {"variable": ["predicted", "other"]},
        "flagged": {"missing": 17.5},
        "bounded_trend": {"method": "trend", "bounds": (None, 366)},
    }.get(name, {})
    if name in ("paper", *REFERENCES, "scaling"):
        options["method"] = name
    count = 500 if name == "hourly" else TRAIN
    return co2_opinf.fit(source_of(name).isel(time=slice(count)), **options)


def questions(name):
    """By label: the options of `forecast`, and the steps of it that are kept."""
    source, every = source_of(name), slice(None)
    starts = {"history": source, "one_step": source.isel(time=[-10])}
    if "lat" in source.dims:
        for label, last in [("holed", -2), ("stale", -7)]:
            starts[label] = source.where((source["lat"] > 0) | (source.time < source.time[last]))
    if name in ("anomaly", "quadratic"):
        starts["shifted"] = source + 4 * (np.arange(len(source)) > 165)[:, None, None]
    asked = {"near": ({"steps": 14}, every)}
    asked |= {label: ({"steps": 8, "initial": own}, every) for label, own in starts.items()}
    if name != "paper":
        asked["far"] = {"steps": FAR_LEADS[-1]}, FAR_LEADS - 1
    if name in ("forced", "scaling", "runs"):
        scenario = (forcing_by_run() if name == "runs" else stored("emissions")) + 6 * (
            stored("emissions").time.dt.year > 2004
        )
        asked["scenario"] = {"steps": 400, "forcing": {"emissions": scenario}}, FAR_LEADS[:10] - 1
    if name == "predicted":
        days, other = stored("days"), stored("other")
        for label, given in {
            "fresh": {"days": days, "other": other},
            "late": {"days": days[:-200], "other": other[:-3]},
            "one_absent": {"days": days, "other": None},
        }.items():
            asked[label] = {"steps": 8, "initial": source, "predictors": given}, every
    if name in WITH_SPREAD:
        for label, (options, kept) in list(asked.items()):
            asked[f"{label}_quantiles"] = options | {"quantiles": LEVELS}, kept
    if "lat" in source.dims:
        spread = {"quantiles": LEVELS} if name in WITH_SPREAD else {}
        asked["region"] = {"steps": 14, "region": {"lat": (0, 90)}, **spread}, every
    return asked


def answer(model, options, kept):
    forecast = model.forecast(**options).isel(time=kept)
    if isinstance(forecast, xr.Dataset):
        forecast = forecast.to_dataarray()
    return forecast.transpose(..., *sorted(forecast.dims)).values


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    xr.DataTree.from_dict(
        {name: each.to_dataset() for name, each in made_up_inputs().items()}
    ).to_netcdf(FOLDER / "inputs.nc")
    answers = {}
    for name in MODELS:
        fitted(name).save(FOLDER / f"{name}.nc")
        model = co2_opinf.load_model(FOLDER / f"{name}.nc")
        for label, (options, kept) in questions(name).items():
            answers[f"{name}_{label}"] = answer(model, options, kept)
    np.savez_compressed(FOLDER / "forecasts.npz", **answers)
