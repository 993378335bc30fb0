"""Small made-up fields, and the real ones that come with Python packages."""

from pathlib import Path

import eofs.examples
import iris_sample_data
import numpy as np
import xarray as xr

from co2_opinf.reading.datasets import parts_of
from co2_opinf.reading.selection import NOTHING_SAID

IRIS = Path(iris_sample_data.path)
EOFS = Path(eofs.examples.example_data_path("hgt_djf.nc")).parent
REFERENCES = ["persistence", "climatology", "trend", "damped", "drift"]


def red_noise(rng, steps, shape, memory):
    series = rng.standard_normal((steps, *shape))
    for step in range(1, steps):
        series[step] = memory * series[step - 1] + np.sqrt(1 - memory**2) * series[step]
    return series


def on_grid(values, time=None):
    """(time, lat, lon) values as a CF field, monthly from 2000 unless `time` says otherwise."""
    steps, rows, columns = values.shape
    if time is None:
        time = xr.date_range("2000-01-01", periods=steps, freq="MS", use_cftime=steps > 3000)
    lat = {"standard_name": "latitude", "units": "degrees_north"}
    lon = {"standard_name": "longitude", "units": "degrees_east"}
    coords = {
        "time": ("time", np.asarray(time), {"standard_name": "time"}),
        "lat": ("lat", np.linspace(-60, 75, rows), lat),
        "lon": ("lon", np.linspace(0, 300, columns), lon),
    }
    return xr.DataArray(values, coords, list(coords), "sst", {"units": "K", "long_name": "made up"})


def series(values, name="x", **options):
    """One series, monthly from 1900 unless the `options` of a date range say otherwise."""
    time = xr.date_range(**{"start": "1900", "freq": "MS", "periods": len(values), **options})
    return xr.DataArray(np.asarray(values, float), {"time": time}, name=name)


def rms(values, axis=None):
    return np.sqrt(np.nanmean(np.square(values), axis))


def climate(steps=120, shape=(4, 5), seed=0, time=None, period=12):
    """A trend, a cycle and red noise, each different in every cell."""
    rng = np.random.default_rng(seed)
    t = np.arange(steps)[:, None, None]
    mean, slope, amplitude, phase = rng.uniform(0.5, 1.5, (4, *shape))
    values = (
        280
        + 5 * mean
        + 2 * slope * t / steps
        + 3 * amplitude * np.cos(2 * np.pi * t / period + phase)
    )
    shared = red_noise(rng, steps, (1, 1), 0.8) * rng.standard_normal(shape)
    return on_grid(values + 0.3 * shared + 0.3 * red_noise(rng, steps, shape, 0.5), time)


def embedded(latent, noise, seed=0, shape=(5, 6)):
    """(k, r) states as a field on random patterns, along a time axis of bare numbers."""
    rng = np.random.default_rng(seed)
    patterns = rng.standard_normal((latent.shape[1], *shape))
    values = np.tensordot(latent, patterns, 1) + noise * rng.standard_normal((len(latent), *shape))
    return on_grid(values, np.arange(len(latent))), patterns


def area_weights(field):
    """Areas of latitude bands that end halfway between evenly spaced centres."""
    half = abs(float(field["lat"][1] - field["lat"][0])) / 2
    north, south = (np.radians((field["lat"] + side).clip(-90, 90)) for side in (half, -half))
    return np.sin(north) - np.sin(south)


def means_by_days(months, rule):
    """Of each period of a resampling `rule`; NaN where a month is."""
    days = months["time"].dt.days_in_month
    totals = (months * days).resample(time=rule).sum(skipna=False)
    return (totals / days.resample(time=rule).sum()).transpose(*months.dims)


def of_method(result, name):
    return result.skill.sel(model=name)


def only_part(dataset, name, selection=NOTHING_SAID):
    (part,) = parts_of(dataset, name, selection)
    return part
