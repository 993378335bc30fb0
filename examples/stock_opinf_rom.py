"""Our scaler and basis in a stock opinf.ROM, on synthetic CO2."""

import numpy as np
import opinf

import co2_opinf

field = co2_opinf.synthetic_xco2(days=1200, shape=(19, 36))
states = field.values.reshape(len(field), -1).T  # opinf wants one snapshot in each column
train = states[:, :1000]
years = np.arange(states.shape[1]) / 365.25

rom = opinf.ROM(
    transformer=co2_opinf.MinMaxCenterScaler(),
    basis=co2_opinf.StreamingPODBasis(num_vectors=5),
    ddt_estimator=opinf.ddt.UniformFiniteDifferencer(years[:1000], "ord2"),
    model=opinf.models.ContinuousModel("cA", solver=opinf.lstsq.L2Solver(1.0)),
).fit(train)
forecast = rom.predict(train[:, -1], years[999:], rtol=1e-8)[:, 1:]

print("SYNTHETIC data")
print(f"Energy in 5 modes: {rom.basis.cumulative_energy:.2%}")
print(f"RMSE over 200 days: {np.sqrt(np.mean((forecast - states[:, 1000:]) ** 2)):.2f} ppm")


def blocks():
    """The same snapshots, as they might come from disk."""
    for start in range(0, 1000, 100):
        yield rom.transformer.transform(train[:, start : start + 100])


streamed = co2_opinf.StreamingPODBasis(num_vectors=5).fit_blocks(blocks)
difference = np.abs(streamed.entries - rom.basis.entries).max()
print(f"Fitted in blocks, the modes differ by {difference:.0e}")
