"""Every method on a real field: a Met Office model's yearly temperature, 1860 to 2099.

Needs the sample data: pip install ".[examples]"
"""

from pathlib import Path

import iris_sample_data

import co2_opinf

source = Path(iris_sample_data.path) / "A1B_north_america.nc"
result = co2_opinf.run_experiment(source, train="2049-12", leads=[1, 3, 10])
print(result)
print("Saved", result.save("results/air_temperature"))
