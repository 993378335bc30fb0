"""Next year's CO2, with El Nino as a predictor and emissions as forcing, on synthetic series.

docs/recipes.md does the same for Mauna Loa.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import co2_opinf

# A made-up world: half of the emissions stay in the air, and CO2 rises faster after an El Nino.
rng = np.random.default_rng(0)
months = pd.date_range("1970-01", "2025-12", freq="MS")
emissions = pd.Series(np.linspace(5, 11, 56) + rng.normal(0, 0.2, 56), range(1970, 2026))
nino = pd.Series(lfilter([0.35], [1, -0.92], rng.standard_normal(len(months))), months)
rise = 0.02 * emissions[months.year].values + 0.06 * nino.shift(5, fill_value=0)
cycle = 3 * np.sin(2 * np.pi * months.month.values / 12)
co2 = (325 + rise.cumsum() + cycle + rng.normal(0, 0.1, len(months))).rename("co2")

# Forcing must cover the forecast. A predictor is needed only up to its start.
past = co2[:"2024"]
drivers = {"predictors": {"nino": nino[:"2024"]}, "forcing": {"emissions": emissions}}
models = {"from CO2 alone": co2_opinf.fit(past), "with drivers": co2_opinf.fit(past, **drivers)}

print("SYNTHETIC data. The mean of 2025 in ppm, and its 90% band:")
for name, model in models.items():
    band = model.forecast(12, mean_over="year", quantiles=[0.05, 0.5, 0.95])
    low, median, high = band.values.ravel()
    print(f"  {name:15} {median:.2f} ({low:.2f} to {high:.2f})")
print(f"  {'what happened':15} {co2['2025':].mean():.2f}")
