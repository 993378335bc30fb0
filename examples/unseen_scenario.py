"""Learn from three runs of a synthetic climate, and forecast a scenario that none of them had.

docs/recipes.md does the same for a real climate model.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

import co2_opinf

rng = np.random.default_rng(0)
years = pd.date_range("1900", "2100", freq="YS", name="time")
grid = {"lat": np.linspace(-75, 75, 6), "lon": np.arange(0, 360, 45)}


def scenario(in_2050, in_2100):
    """Made-up radiative forcing in W/m2."""
    values = np.interp(years.year, [1900, 1960, 2020, 2050, 2100], [0, 0.5, 2.5, in_2050, in_2100])
    return xr.DataArray(values, [years], name="forcing")


def climate(forcing):
    """The north follows the forcing within a few years, and the south lags by decades."""
    fast, slow = (lfilter([1 / lag], [1, 1 / lag - 1], forcing) for lag in (3, 40))
    north = (1 + grid["lat"] / 90) / 2
    warming = np.outer(fast, north) + np.outer(slow, 1 - north)
    values = 288 + warming[..., None] + rng.normal(0, 0.2, (len(years), 6, 8))
    return xr.DataArray(values, {"time": years, **grid}, name="tas", attrs={"units": "K"})


trained = [scenario(5, 8.5), scenario(4.5, 7), scenario(4, 4.5)]
runs = xr.concat([climate(forcing) for forcing in trained], "run")
forcing = {"forcing": xr.concat(trained, "run")}

overshoot = scenario(4, 1.5)
truth = climate(overshoot)
question = {"initial": truth.sel(time=slice("2020")), "forcing": {"forcing": overshoot}}

print("SYNTHETIC data. RMSE of the yearly maps of 2021-2100, whose weather alone is 0.20 K:")
for method in ("scaling", "anomaly"):
    model = co2_opinf.fit(runs, method=method, runs="run", forcing=forcing)
    errors = model.forecast(80, **question) - truth
    print(f"  {method}: {np.sqrt((errors**2).mean()):.2f} K")

low, high = model.forecast(80, region="all", quantiles=[0.05, 0.95], **question).values[:, -1]
happened = truth[-1].weighted(np.cos(np.radians(truth["lat"]))).mean()
print(f"Global mean in 2100: {low:.2f} to {high:.2f} K (90%). It came to {happened:.2f} K.")
