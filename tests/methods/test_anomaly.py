import numpy as np
import pytest
import xarray as xr
from samples import area_weights, climate, embedded, of_method, on_grid, red_noise, series

import co2_opinf

# A damped rotation beside a plain decay.
OPERATOR = np.array([[0.75, -0.5, 0], [0.5, 0.75, 0], [0, 0, 0.6]])


def linear_system(steps, seed=0):
    states = np.random.default_rng(seed).standard_normal((steps, 3))
    for step in range(1, steps):
        states[step] += OPERATOR @ states[step - 1]
    return states


@pytest.fixture(scope="module")
def model():
    return co2_opinf.fit(climate(240))


def test_a_linear_system_with_noise_is_recovered():
    states = linear_system(3000)
    field, patterns = embedded(states, noise=0.05)
    model = co2_opinf.fit(field[:2500])
    assert not model.settings["quadratic"]
    origins = np.arange(2600, 3000, 10)
    forecasts = np.array([model.forecast(3, initial=field[: t + 1]).values for t in origins])
    latent = forecasts.reshape(len(origins), 3, -1) @ np.linalg.pinv(patterns.reshape(3, -1))
    for lead in (1, 3):
        learned = np.linalg.lstsq(states[origins], latent[:, lead - 1])[0].T
        np.testing.assert_allclose(learned, np.linalg.matrix_power(OPERATOR, lead), atol=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_line_in_white_noise_is_continued_though_its_last_values_stray(seed):
    line = 25 - 0.1 * np.arange(300)
    noise = np.random.default_rng(seed).normal(0, 0.3, 240)
    forecast = co2_opinf.fit(series(line[:240] + noise)).forecast(60)
    # Least squares itself errs by 0.05 there.
    assert float(forecast[-1]) == pytest.approx(line[-1], abs=0.25)


def test_decay_times_are_those_of_the_system():
    rng = np.random.default_rng(0)
    latent = np.hstack(
        [size * red_noise(rng, 4000, (1,), np.exp(-1 / tau)) for size, tau in [(5, 10), (1, 2)]]
    )
    model = co2_opinf.fit(embedded(latent, noise=0.01)[0], modes=2)
    np.testing.assert_allclose(model.timescales["decay"], [10, 2], rtol=0.2)
    times = model.first.forecaster.correlation_times()
    np.testing.assert_allclose(times, [10, 2], rtol=0.2)


def test_the_quadratic_term_is_chosen_for_a_quadratic_system_and_helps():
    henon = np.zeros((700, 2))
    for step in range(1, 700):
        x, y = henon[step - 1]
        henon[step] = 1 - 1.4 * x**2 + y, 0.3 * x
    field = on_grid(embedded(henon[100:], noise=0.002)[0].values)
    chosen, linear = (
        co2_opinf.run_experiment(
            field, methods=["anomaly"], leads=[1, 2], settings={"anomaly": fixed}
        )
        for fixed in ({}, {"quadratic": False})
    )
    assert chosen.models["anomaly"].settings["quadratic"]
    assert (chosen.skill["rmse"] < 0.03 * linear.skill["rmse"]).all()
    assert abs(chosen.models["anomaly"].forecast(5000)).max() < 1.5 * abs(field).max()


@pytest.mark.parametrize(("steps", "shape"), [(60, (12, 20)), (240, (3, 4)), (480, (8, 9))])
def test_on_pure_noise_no_skill_is_claimed(steps, shape):
    result = co2_opinf.run_experiment(
        on_grid(np.random.default_rng(steps).standard_normal((steps, *shape)))
    )
    assert 0.95 < result.scores["rmse"]["anomaly"] < 1.06
    assert "no better than" in result.summary() and "wins" not in result.summary()
    assert not result.models["anomaly"].settings["quadratic"]


@pytest.mark.parametrize("curvature", [0, 1e-3])
def test_a_noise_free_trend_and_cycle_are_continued(curvature):
    t = np.arange(130)[:, None, None]
    cells = np.arange(1, 7).reshape(2, 3)
    field = on_grid(400 + 0.02 * cells * t + curvature * t**2 + cells * np.sin(2 * np.pi * t / 6))
    xr.testing.assert_allclose(
        co2_opinf.fit(field[:120]).forecast(10), field[120:], atol=0.02, rtol=0
    )


def test_a_daily_cycle_is_fitted_where_the_year_cannot_be():
    hours = xr.date_range("2020-03-01", periods=130, freq="6h")
    field = climate(130, time=hours, period=4)
    forecast = co2_opinf.fit(field[:120]).forecast(10)
    assert np.sqrt(((forecast - field[120:]) ** 2).mean()) < 0.6


def test_a_century_of_anomalies_stays_bounded():
    rng = np.random.default_rng(1)
    growing = (
        np.cumsum(rng.standard_normal((200, 3)), axis=0) * np.exp(np.arange(200) / 60)[:, None]
    )
    field = on_grid(embedded(growing, noise=0.1)[0].values)
    forecast = co2_opinf.fit(field, degree=0, quadratic=True).forecast(1200, quantiles=[0.05, 0.5])
    assert np.isfinite(forecast).all()
    assert abs(forecast.sel(quantile=0.5)).max() < 2 * abs(field).max()


def test_a_lasting_shift_of_the_test_data_is_followed():
    field = climate(300)
    model = co2_opinf.fit(field[:240])
    field[250:] += 3 * model.modes[0].values
    error = model.forecast(12, initial=field[:288]) - field[288:]
    assert np.sqrt((error**2).mean()) < 0.7


def test_energy_is_that_of_the_weighted_anomalies():
    field = embedded(linear_system(200), noise=0.3)[0]
    scaled = (field - field.mean("time")) * np.sqrt(area_weights(field))
    squares = np.linalg.svd(scaled.values.reshape(200, -1), compute_uv=False) ** 2
    np.testing.assert_allclose(
        co2_opinf.fit(field, degree=0, modes=3).energy, squares[:3] / squares.sum()
    )


def test_every_setting_can_be_fixed():
    fixed = {"modes": 3, "degree": 2, "harmonics": 1, "lags": 3, "penalty": 0.5, "quadratic": True}
    assert co2_opinf.fit(climate(), **fixed).settings == fixed


def test_gaps_cost_little_accuracy():
    field = climate(240, (8, 10))
    holed = field.where(np.random.default_rng(0).random(field.shape) > 0.2)
    whole, gappy = (
        of_method(co2_opinf.run_experiment(f, methods=["anomaly"]), "anomaly")
        for f in (field, holed)
    )
    np.testing.assert_allclose(gappy["rmse"], whole["rmse"], rtol=0.08)
    assert 0.86 < gappy["coverage"].mean() < 0.94


def test_members_are_seeded_and_agree_with_the_quantiles(model):
    members = model.forecast(24, members=2000, seed=1)
    xr.testing.assert_equal(members[:, :6], model.forecast(6, members=2000, seed=1))
    assert not members.equals(model.forecast(24, members=2000, seed=2))
    band = model.forecast(24, quantiles=[0.05, 0.5, 0.95])
    np.testing.assert_allclose(band[1], model.forecast(24))
    np.testing.assert_allclose(
        (members.values[:, None] < band.values).mean(axis=(0, 2, 3, 4)),
        [0.05, 0.5, 0.95],
        atol=0.01,
    )


def test_the_spread_grows_with_lead_and_with_doubt_about_the_trend(model):
    width = model.forecast(1200, quantiles=[0.05, 0.95]).diff("quantile").squeeze("quantile")
    assert (width.diff("time") > -1e-9).all()
    assert (width[11] > 1.05 * width[0]).all() and (width[-1] > 1.3 * width[59]).all()


def test_regional_annual_means_have_the_right_spread():
    errors, spreads = [], []
    for seed in range(6):
        field = climate(480, (6, 8), seed)
        model = co2_opinf.fit(field[:360], quadratic=False)
        for origin in range(360, 480, 12):
            members = model.forecast(12, members=200, initial=field[:origin])
            for region in ({"lat": slice(0, 3)}, {"lat": slice(3, 6)}):
                means = (members - field).isel(region).mean(["time", "lat", "lon"])
                errors.append(means.mean())
                spreads.append(means.std())
    assert np.sqrt(np.mean(np.square(errors)) / np.mean(np.square(spreads))) == pytest.approx(
        1, abs=0.25
    )


def test_far_beyond_validation_the_band_allows_for_a_changed_slope():
    t = np.arange(480)[:, None, None]
    field = climate(480) + 0.1 * t + 0.03 * np.maximum(t - 300, 0)
    band = co2_opinf.fit(field[:240]).forecast(240, quantiles=[0.05, 0.95])
    assert ((band[0] < field) & (field < band[1]))[-60:].all()


def test_white_noise_on_a_line_adds_no_drift_to_it():
    for seed in range(12):
        line = series(np.arange(300) / 10)
        noise = np.random.default_rng(seed).normal(0, 0.3, 240)
        assert abs(co2_opinf.fit(line[:240] + noise).forecast(60) - line)[-1] < 0.3
