import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import area_weights, climate, rms, series

import co2_opinf
from co2_opinf.methods import memory


def least_squares(field, steps, with_trend):
    """Each cell's own fit to the values that it has, at all `steps`."""
    t = np.arange(steps)
    waves = [f(2 * np.pi * j * t / 12) for j in range(1, 7) for f in (np.cos, np.sin)][:-1]
    design = np.column_stack([np.ones(steps), *waves, *([t] if with_trend else [])])
    fitted = []
    for cell in field.values.reshape(len(field), -1).T:
        seen = np.flatnonzero(np.isfinite(cell))
        fitted.append(design @ np.linalg.lstsq(design[seen], cell[seen])[0])
    return np.array(fitted).T.reshape(steps, *field.shape[1:])


@given(st.integers(0, 999), st.sampled_from([0, 0.1, 0.3]), st.booleans())
def test_each_cell_gets_its_own_least_squares_fit(seed, missing, with_trend):
    field = climate(100, seed=seed)
    field = field.where(np.random.default_rng(seed).random(field.shape) >= missing)
    forecast = co2_opinf.fit(field, method="trend" if with_trend else "climatology").forecast(15)
    np.testing.assert_allclose(
        forecast, least_squares(field, 115, with_trend)[100:], atol=1e-8, rtol=0
    )


def test_damped_decays_the_last_anomaly_at_the_pooled_autocorrelation():
    field = climate(100)
    trend = least_squares(field, 105, with_trend=True)
    anomalies = field.values - trend[:100]
    scaled = anomalies * np.sqrt(area_weights(field).values[:, None])
    rho = np.corrcoef(scaled[:-1].ravel(), scaled[1:].ravel())[0, 1]
    model = co2_opinf.fit(field, method="damped")
    assert model.settings["autocorrelation"] == pytest.approx(rho, abs=1e-4)
    expected = trend[100:] + rho ** np.arange(1, 6)[:, None, None] * anomalies[-1]
    np.testing.assert_allclose(model.forecast(5), expected, atol=1e-3, rtol=0)


def test_persistence_repeats_each_cells_last_value():
    field = climate(30)
    expected = field[-1].values.copy()
    field[-2:, 1, 1], expected[1, 1] = np.nan, field[-3, 1, 1]
    np.testing.assert_allclose(
        co2_opinf.fit(field, method="persistence").forecast(3), [expected] * 3
    )


def one_line_drift(values, lead):
    starts = len(values) - 1 - 12 * np.arange(1, 11)
    return values[-1] + np.mean(values[starts + lead] - values[starts], axis=0)


def test_drift_is_the_last_value_plus_the_mean_change_of_ten_years():
    field = climate(200)
    expected = [one_line_drift(field.values, lead) for lead in range(1, 13)]
    model = co2_opinf.fit(field[:150], method="drift")
    np.testing.assert_allclose(model.forecast(12, initial=field), expected, rtol=1e-12)


def test_on_a_large_grid_drift_reads_two_snapshots_and_is_as_good(monkeypatch):
    rng, t = np.random.default_rng(0), np.arange(600)
    co2 = series(np.cumsum(rng.normal(0.15, 0.2, 600)) + 3 * np.sin(2 * np.pi * t / 12))
    exact = co2_opinf.run_experiment(co2, methods=["drift"]).skill["rmse"]
    monkeypatch.setattr(memory, "_START_VALUES", 1)
    cheap = co2_opinf.run_experiment(co2, methods=["drift"]).skill["rmse"]
    np.testing.assert_allclose(cheap.sel(lead=12), exact.sel(lead=12))
    assert (cheap < 1.05 * exact).all() and not np.allclose(cheap, exact)


def test_scaling_regresses_each_cell_on_the_forcing():
    forcing = series(np.random.default_rng(0).standard_normal(110), start="2000")
    field = (
        climate(110) * 0
        + 5
        + forcing * np.arange(20.0).reshape(4, 5).mean() * climate(1)[0].drop_vars("time") / 280
    )
    field[::7, 0, 0] = np.nan
    model = co2_opinf.fit(
        field[:100], method="scaling", forcing={"u": forcing}, bounds=(None, None)
    )
    assert rms(model.forecast(10) - field[100:]) < 1e-9
