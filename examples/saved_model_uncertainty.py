"""Fit, save, load, and forecast with uncertainty: sea surface temperature near the equator.

Needs the sample data: pip install ".[examples]"
"""

from pathlib import Path

import iris_sample_data

import co2_opinf

co2_opinf.fit(Path(iris_sample_data.path) / "ostia_monthly.nc").save("results/sst_model.nc")

model = co2_opinf.load_model("results/sst_model.nc")
print(model)

band = model.forecast(steps=6, quantiles=[0.05, 0.5, 0.95])
print("\nOne place in the central Pacific, in K:")
print(band.sel(latitude=0, longitude=210, method="nearest").to_pandas().T.round(2))

# Quantiles of cells do not add up to those of a region. Members do.
members = model.forecast(steps=6, members=200, seed=0)
region = members.sel(longitude=slice(190, 240)).mean(["latitude", "longitude", "time"])
low, high = region.quantile([0.05, 0.95]).values
print(f"\nHalf-year mean of the Nino 3.4 region: {low:.2f} to {high:.2f} K (90%)")

model.write_forecast(band, "results/sst_forecast.nc")
