"""Fit, save, load, and forecast with uncertainty: a Met Office model's yearly temperature.

Needs the sample data: pip install ".[examples]"
"""

from pathlib import Path

import iris_sample_data

import co2_opinf

source = Path(iris_sample_data.path) / "A1B_north_america.nc"
co2_opinf.fit(source, end="2029-12").save("results/temperature_model.nc")

model = co2_opinf.load_model("results/temperature_model.nc")
print(model)

plains = {"latitude": (35, 50), "longitude": (-105, -95)}
band = model.forecast(10, region=plains, quantiles=[0.05, 0.5, 0.95])
print("\nThe Great Plains, in K:")
print(band.to_pandas().T.round(2))

# Members are whole paths, so they answer questions that span several years.
members = model.forecast(10, region=plains, members=500, anomalies=True)
low, high = members.max("time").quantile([0.05, 0.95]).values
print(f"\nThe decade's hottest year is {low:.1f} to {high:.1f} K above the training climate (90%)")

model.write_forecast(model.forecast(10, terciles=True), "results/temperature_odds.nc")
