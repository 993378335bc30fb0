"""A seeded, synthetic XCO2 record, in memory or as granules in the real layout.

It has growth, a seasonal cycle that is stronger in the north, source regions and travelling
weather, in the range of the real record. It is for demonstrations, tests and benchmarks, and
says nothing about the real atmosphere.
"""

from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from co2_opinf.oco2 import granules
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE

NOTICE = "Synthetic data made by co2_opinf. Not observations."

_WAVES = 48
# Latitude, longitude, radius in degrees, mean excess in ppm, its seasonal swing, peak in years.
_SOURCE_REGIONS = np.array(
    [
        [34, 115, 10, 3.0, 0.8, 0.05],
        [25, 80, 8, 1.4, 0.8, 0.35],
        [39, -82, 10, 1.2, 0.7, 0.05],
        [50, 12, 9, 0.9, 0.6, 0.05],
        [6, 15, 10, 0.8, 1.5, 0.08],
        [-9, -58, 11, 0.3, 1.2, 0.72],
        [61, 100, 16, -0.6, 1.6, 0.08],
    ]
)


def synthetic_xco2(
    days: int = 2495, shape: tuple[int, int] = (37, 72), seed: int = 0
) -> xr.DataArray:
    """Daily synthetic XCO2 in ppm from 2015-01-01, on a global grid of `shape` (lat, lon).

    Examples
    --------
    >>> synthetic_xco2(days=10, shape=(7, 12)).sizes
    Frozen({'time': 10, 'lat': 7, 'lon': 12})
    """
    lat, lon = _axes(shape)
    return xr.DataArray(
        np.stack(list(_snapshots(days, shape, seed))),
        coords={
            "time": ("time", _dates(days), {"standard_name": "time"}),
            "lat": ("lat", lat, {"standard_name": "latitude", "units": "degrees_north"}),
            "lon": ("lon", lon, {"standard_name": "longitude", "units": "degrees_east"}),
        },
        dims=("time", "lat", "lon"),
        name=granules.VARIABLE,
        attrs={"units": "ppm", "long_name": "Synthetic XCO2", SYNTHETIC_ATTRIBUTE: NOTICE},
    )


def write_granules(
    folder: Path | str, days: int, shape: tuple[int, int] = granules.FULL_GRID, seed: int = 0
) -> list[Path]:
    """Write the record of `synthetic_xco2` as one file a day, named and laid out like NASA's."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = []
    for day, ppm in zip(_dates(days), _snapshots(days, shape, seed), strict=True):
        paths.append(Path(folder) / granules.granule_name(day))
        _write_granule(paths[-1], day, ppm)
    return paths


def _write_granule(path: Path, day: pd.Timestamp, ppm: NDArray[np.float64]) -> None:
    lat, lon = _axes(ppm.shape)
    axes = {
        "time": (np.zeros(1), "time", f"days since {day:%Y-%m-%d %H:%M:%S}"),
        "lat": (lat, "latitude", "degrees_north"),
        "lon": (lon, "longitude", "degrees_east"),
    }
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(
            {
                "Conventions": "CF-1",
                "Title": NOTICE,
                "ShortName": "OCO2_GEOS_L3CO2_DAY_10r",
                "RangeBeginningDate": f"{day:%Y-%m-%d}",
            }
        )
        for name, (values, long_name, units) in axes.items():
            file.createDimension(name, None if name == "time" else len(values))
            axis = file.createVariable(name, "f8", (name,), chunksizes=(len(values),))
            axis.setncatts({"long_name": long_name, "units": units})
            axis[:] = values
        mole_fractions = {
            granules.VARIABLE: ppm / granules.PPM_PER_MOLE_FRACTION,
            granules.PRECISION_VARIABLE: np.full(ppm.shape, 5e-7),
        }
        for name, fraction in mole_fractions.items():
            variable = file.createVariable(
                name, "f8", tuple(axes), fill_value=-999999.0, chunksizes=(1, *ppm.shape)
            )
            variable.setncatts(
                {
                    "long_name": f"Synthetic {name}",
                    "units": "mol CO2/mol dry",
                    "missing_value": -999999.0,
                    SYNTHETIC_ATTRIBUTE: NOTICE,
                }
            )
            variable[0] = fraction


def _dates(days: int) -> pd.DatetimeIndex:
    return pd.date_range(f"{granules.PAPER_START} 12:00", periods=days)


def _axes(shape: tuple[int, ...]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return np.linspace(-90, 90, shape[0]), np.linspace(-180, 180, shape[1], endpoint=False)


def _snapshots(days: int, shape: tuple[int, int], seed: int) -> Iterator[NDArray[np.float64]]:
    """Each day's (lat, lon) field in ppm. A longer record begins with the shorter one."""
    lat, lon = _axes(shape)
    growth_rng, weather_rng, noise_rng = np.random.default_rng(seed).spawn(3)
    years = np.arange(days) / 365.25

    growth_rate = 2.4 + 0.4 * _red_noise(growth_rng, days, np.array([300.0]))[:, 0].real
    background = 398.0 + np.cumsum(growth_rate) / 365.25
    north = (1 + np.tanh((lat - 12) / 28)) / 2
    season = 2 * np.pi * (years[:, None] - 0.28 - 0.2 * (1 - north) ** 2)
    cycle = (0.4 + 3.6 * north) * (np.cos(season) - 0.3 * np.cos(2 * season - 1.7))
    zonal_means = background[:, None] + 2.4 * (north - 0.45) + cycle

    at_lat, at_lon, radius, excess, swing, peak = _SOURCE_REGIONS.T
    source_rows = np.exp(-(((lat[:, None] - at_lat) / radius) ** 2))
    source_columns = np.exp(-((((lon[:, None] - at_lon + 180) % 360 - 180) / (1.6 * radius)) ** 2))
    strengths = excess + swing * np.cos(2 * np.pi * (years[:, None] - peak))

    track = weather_rng.uniform(-65, 70, _WAVES)
    wavenumber = weather_rng.integers(1, 10, _WAVES)
    height = (0.22 + 0.3 * (track > 20)) / np.sqrt(wavenumber)
    wave_rows = height * np.exp(-(((lat[:, None] - track) / 11) ** 2))
    wave_columns = np.exp(1j * np.radians(lon[:, None]) * wavenumber)
    # Westerlies outside the tropics, trade winds within.
    radians_per_day = np.radians(np.where(np.abs(track) > 22, 7, -3)) * wavenumber
    waves = _red_noise(weather_rng, days, 3 + 12 / wavenumber)
    waves *= np.exp(-1j * np.arange(days)[:, None] * radians_per_day)

    for day in range(days):
        sources = (source_rows * strengths[day]) @ source_columns.T
        weather = ((wave_rows * waves[day]) @ wave_columns.T).real
        yield zonal_means[day][:, None] + sources + weather + noise_rng.normal(0, 0.05, shape)


def _red_noise(
    rng: np.random.Generator, days: int, memory: NDArray[np.float64]
) -> NDArray[np.complex128]:
    """(days, len(memory)) series that forget in `memory` days; each part has unit variance."""
    kept = np.exp(-1 / memory)
    series = rng.standard_normal((days, len(memory), 2)) @ np.array([1, 1j])
    for day in range(1, days):
        series[day] = kept * series[day - 1] + np.sqrt(1 - kept**2) * series[day]
    return series
