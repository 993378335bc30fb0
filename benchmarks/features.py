"""Times of single features on synthetic fields, at a usual size and at ten times it."""

from functools import partial

import eccodes
import numpy as np
import pandas as pd
import xarray as xr
from reporting import table
from scipy.signal import lfilter
from timing import best_time, command, measure, python

import co2_opinf

USUAL_GRID, TENFOLD_GRID = (37, 72), (115, 230)


def monthly_field(years, shape, seed=0):
    """A trend, a cycle, twelve waves with red amplitudes, and white noise."""
    rng, months = np.random.default_rng(seed), np.arange(12 * years)
    lat, lon = np.linspace(-88, 88, shape[0]), np.arange(shape[1]) * 360 / shape[1]
    y, x = np.meshgrid(np.radians(lat), np.radians(lon), indexing="ij")
    waves = [np.cos(n * x + n) * np.cos((1 + n % 4) * y) for n in range(12)]
    amplitudes = lfilter([0.3], [1, -0.85], rng.standard_normal((len(months), 12)), axis=0)
    factors = np.column_stack([amplitudes, months / 500, 5 * np.cos(months * np.pi / 6)])
    values = np.tensordot(factors, [*waves, 1 + y**2, np.sin(y)], 1).astype("float32")
    values += 288 + 0.3 * rng.standard_normal(values.shape, "float32")
    time = xr.date_range("1960-01-01", periods=len(months), freq="MS")
    coords = {"time": time, "lat": lat, "lon": lon}
    return xr.DataArray(values, coords, name="t", attrs={"units": "K"})


def write_grib(field, path):
    grid = {
        "Ni": field.sizes["lon"],
        "Nj": field.sizes["lat"],
        "latitudeOfFirstGridPointInDegrees": 88.0,
        "latitudeOfLastGridPointInDegrees": -88.0,
        "longitudeOfLastGridPointInDegrees": float(field["lon"][-1]),
        "iDirectionIncrementInDegrees": float(field["lon"][1]),
        "jDirectionIncrementInDegrees": 176 / (field.sizes["lat"] - 1),
        "bitsPerValue": 16,
    }
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    eccodes.codes_set_key_vals(message, grid)
    with path.open("wb") as file:
        for date, values in zip(field.indexes["time"], field.values, strict=True):
            eccodes.codes_set(message, "dataDate", int(f"{date:%Y%m%d}"))
            eccodes.codes_set_values(message, values.ravel().astype(float))
            eccodes.codes_write(message, file)


def write_inputs(folder, shape):
    field, *others = (monthly_field(40, shape, seed) for seed in range(3))
    field.to_netcdf(folder / "t.nc")
    xr.Dataset({"t": field, "u": others[0], "v": others[1]}).to_netcdf(folder / "three.nc")
    xr.concat([field, *others], pd.Index([1, 2, 3], name="run")).to_netcdf(folder / "runs.nc")
    others[0].to_netcdf(folder / "other.nc")
    write_grib(field, folder / "t.grib")
    stations = field[:, ::3, ::4].to_dataframe()
    stations.to_csv(folder / "t.csv")
    co2_opinf.fit(field).save(folder / "model.nc")
    return len(stations)


# In Python, and on the command line where there is a way.
JOBS = {
    "a fit": ("co2_opinf.fit('t.nc').save('out.nc')", "fit t.nc --out out.nc"),
    "of three variables": (
        "co2_opinf.fit('three.nc', variable=['t', 'u', 'v']).save('out.nc')",
        "fit three.nc --variable t --variable u --variable v --out out.nc",
    ),
    "of three runs": (
        "co2_opinf.fit('runs.nc', runs='run').save('out.nc')",
        "fit runs.nc --runs run --out out.nc",
    ),
    "with a field as predictor": (
        "co2_opinf.fit('t.nc', predictors={'p': 'other.nc'}).save('out.nc')",
        "fit t.nc --predictor p=other.nc --out out.nc",
    ),
    "from GRIB": ("co2_opinf.fit('t.grib').save('out.nc')", "fit t.grib --out out.nc"),
    "from CSV": ("co2_opinf.fit('t.csv').save('out.nc')", "fit t.csv --out out.nc"),
    "a year of terciles": (
        "co2_opinf.load_model('model.nc').forecast(12, terciles=True).load()",
        "forecast model.nc --steps 12 --terciles --out terciles.nc",
    ),
    "an experiment": ("co2_opinf.run_experiment('t.nc')", "run t.nc"),
    "with its report": ("co2_opinf.run_experiment('t.nc').save('out')", "run t.nc --out out"),
    "with skill maps of all leads and methods": (
        "co2_opinf.run_experiment('t.nc').skill_for(by='cell')",
        None,
    ),
}


def features(scratch, repeats):
    rows, header = {name: [] for name in JOBS}, ["40 years of months"]
    for shape in (USUAL_GRID, TENFOLD_GRID):
        lines = write_inputs(scratch, shape)
        header += [f"{np.prod(shape):,} cells (CSV: {lines:,} rows): Python", "command line"]
        for name, (code, words) in JOBS.items():
            for job in (python(code), words and command(*words.split())):
                rows[name].append(f"{measure(job, repeats, scratch)[0]:.1f}" if job else "")
    table(header, *([name, *times] for name, times in rows.items()))


def refits(scratch, repeats):
    field = monthly_field(60, (45, 90))
    run = partial(co2_opinf.run_experiment, field, train=360, methods=["anomaly"])
    jobs = {
        "one fit to all 60 years": partial(co2_opinf.fit, field),
        "an experiment with one fit": run,
        "with thirty yearly refits": partial(run, refit=12),
    }
    times = {name: best_time(job, repeats) for name, job in jobs.items()}
    table(
        ["`anomaly` on monthly 4-degree fields, without imports", "seconds"],
        *([name, f"{seconds:.2f}"] for name, seconds in times.items()),
    )
