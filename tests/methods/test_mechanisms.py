"""Each mechanism of `anomaly`, on a process whose best forecast is known in closed form."""

import numpy as np
import opinf
import pytest
import xarray as xr
from samples import climate, on_grid, red_noise, rms, series

import co2_opinf
from co2_opinf.methods.history import Drivers, History


def restarts(model, field, origins, lead):
    """(origins, ...) forecasts at `lead` from each origin."""
    return np.array([model.forecast(lead, initial=field[: t + 1]).values[-1] for t in origins])


def autoregression(factors, steps, seed=0):
    values = np.random.default_rng(seed).standard_normal(steps)
    for t in range(len(factors), steps):
        values[t] += np.dot(factors, values[t - len(factors) : t][::-1])
    return values


def test_increments_that_remember_are_added_up():
    increments = autoregression([0.6], 1500)
    walk, origins = series(np.cumsum(increments)), np.arange(1200, 1490, 7)
    best = walk.values[origins] + increments[origins] * sum(0.6**h for h in range(1, 5))
    forecasts = restarts(co2_opinf.fit(walk[:1200]), walk, origins, 4)
    assert rms(forecasts - best) < 0.45 * rms(walk.values[origins] - best)


def test_an_oscillation_is_found_through_its_lags():
    radius, period = 0.9, 9
    factors = [2 * radius * np.cos(2 * np.pi / period), -(radius**2)]
    field, origins = series(autoregression(factors, 1500)), np.arange(1200, 1490, 7)
    model = co2_opinf.fit(field[:1200])
    best = factors[0] * field.values[origins] + factors[1] * field.values[origins - 1]
    assert rms(restarts(model, field, origins, 1) - best) < 0.1 * rms(best)
    slowest = model.timescales.iloc[0]
    assert slowest["decay"] == pytest.approx(-1 / np.log(radius), rel=0.25)
    assert slowest["period"] == pytest.approx(period, rel=0.05)


def test_an_operator_that_varies_with_the_season():
    decay = 0.5 + 0.45 * np.cos(2 * np.pi * np.arange(1500) / 12)
    values = np.random.default_rng(0).standard_normal(1500)
    for t in range(1, 1500):
        values[t] += decay[t - 1] * values[t - 1]
    field, origins = series(values), np.arange(1200, 1490, 5)
    best = decay[origins] * values[origins]
    forecasts = restarts(co2_opinf.fit(field[:1200]), field, origins, 1)
    assert rms(forecasts - best) < 0.35 * rms(0.5 * values[origins] - best)


def test_a_cycle_that_grows_is_continued():
    t = np.arange(492)
    cycle = (1 + t / 240) * np.cos(2 * np.pi * t / 12)
    field = series(cycle + np.random.default_rng(0).normal(0, 0.2, 492))
    assert rms(co2_opinf.fit(field[:480]).forecast(12).values - cycle[480:]) < 0.1


def test_each_cell_has_a_memory_of_its_own():
    field = on_grid(red_noise(np.random.default_rng(0), 300, (15, 20), 0.8))
    origins = np.arange(240, 295, 9)
    forecasts = restarts(co2_opinf.fit(field[:240], modes=2), field, origins, 2)
    best = 0.8**2 * field.values[origins]
    assert rms(forecasts - best) < 0.2 * rms(best)


def test_a_shift_of_one_cell_is_followed():
    field = on_grid(np.random.default_rng(0).standard_normal((300, 12, 15)))
    model = co2_opinf.fit(field[:240])
    field[260:, 3, 4] += 6
    forecast = model.forecast(6, initial=field[:290]).values
    np.testing.assert_allclose(forecast[:, 3, 4], 6, atol=1.2)
    assert rms(np.delete(forecast, 3, axis=1)) < 0.3


def test_a_model_stays_good_for_years_after_growth_has_changed():
    t, rng = np.arange(780), np.random.default_rng(0)
    growth = 0.1 + 0.05 * np.maximum(t - 480, 0) / 300 + 0.02 * red_noise(rng, 780, (), 0.98)
    field = series(300 + np.cumsum(growth + rng.normal(0, 0.1, 780)) + np.cos(2 * np.pi * t / 12))
    origins = np.arange(647, 768, 12)
    errors = restarts(co2_opinf.fit(field[:480]), field, origins, 6) - field.values[origins + 6]
    # Holding on to the growth of training would miss by this much, with no noise at all.
    unchanged = 6 * (growth[:480].mean() - growth[647:].mean())
    assert abs(errors.mean()) < abs(unchanged) + 0.1


def test_a_hole_in_the_newest_step_is_no_worse_than_dropping_the_step():
    rng = np.random.default_rng(0)
    pattern = np.exp(-((np.arange(20) - 5.0) ** 2) / 8) * np.ones((6, 1))
    field = on_grid(
        3 * red_noise(rng, 420, (1, 1), 0.95) * pattern + 0.3 * red_noise(rng, 420, (6, 20), 0.5)
    )
    model, errors, widths = co2_opinf.fit(field[:300]), [], []
    for origin in range(300, 418, 3):
        holed = field[: origin + 1].copy()
        holed[-1, :, :11] = np.nan
        bands = [
            model.forecast(
                until=str(field["time"].values[origin + 1])[:7],
                initial=start,
                quantiles=[0.05, 0.5, 0.95],
            ).values[:, -1]
            for start in (holed, field[:origin], field[: origin + 1])
        ]
        errors.append([rms(band[1] - field.values[origin + 1]) for band in bands])
        widths.append([(band[2] - band[0])[:, 5].mean() for band in bands])
    (holed, dropped, whole), (wide, widest, narrow) = rms(errors, axis=0), np.mean(widths, axis=0)
    assert whole < holed < 1.002 * dropped
    assert wide > 1.15 * narrow and wide == pytest.approx(widest, rel=0.1)


def test_a_hole_is_no_worse_where_each_cell_remembers_its_own_season():
    rng = np.random.default_rng(0)
    seasons = red_noise(rng, 30, (12, 8, 20), 0.9).reshape(360, 8, 20)
    field = on_grid(seasons + 0.5 * red_noise(rng, 360, (8, 20), 0.9))
    model, errors = co2_opinf.fit(field[:300]), []
    for origin in range(320, 359, 3):
        holed = field[: origin + 1].copy()
        holed[-1, :, :11] = np.nan
        forecasts = model.forecast(1, initial=holed), model.forecast(2, initial=field[:origin])
        errors.append([rms((own[-1] - field[origin + 1])[:, :11]) for own in forecasts])
    holed, dropped = rms(errors, axis=0)
    assert holed < 1.002 * dropped


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lags": 2, "quadratic": True},
        {"forcing": {"u": series(np.sin(np.arange(200) / 9.0), start="2000")}},
    ],
)
def test_the_opinf_models_step_as_the_forecaster_does(options):
    model = co2_opinf.fit(climate(150), modes=3, **options)
    dynamics, steps = model.first.forecaster.dynamics, 149 + np.arange(7)
    forcing = np.sin(steps / 9.0)[:, None] if "forcing" in options else None
    drivers = Drivers(forcing=None if forcing is None else History(steps, forcing))
    angle, position = 2 * np.pi * steps[:-1] / 12, 2 * steps[1:] / 149 - 1
    for member in dynamics.members:
        stock = model.operators[member.name]
        assert isinstance(stock, opinf.models.DiscreteModel)
        inputs = [np.cos(angle), np.sin(angle)] if member.name == "state" else []
        inputs += [forcing[1:, 0]] if forcing is not None else [position] * (member.name != "state")
        start = np.random.default_rng(0).normal(0, 0.01, (1, member.lags, 3))
        ours = member.paths(start, steps[:1], 1 + np.arange(6), dynamics.design, drivers)[0]
        np.testing.assert_allclose(
            stock.predict(start.ravel(), 7, np.array(inputs))[:3, 1:].T, ours
        )


@pytest.mark.parametrize("method", ["anomaly", "paper", "damped", "drift"])
@pytest.mark.parametrize("options", [{}, {"bounds": (270, None)}])
def test_its_settings_reproduce_a_model(method, options):
    model = co2_opinf.fit(climate(100), method=method, **options)
    again = co2_opinf.fit(climate(100), method=method, **model.settings)
    assert repr(again) == repr(model)
    xr.testing.assert_allclose(again.forecast(14), model.forecast(14), rtol=1e-9)


def test_random_walks_and_white_noise_are_rarely_called_skilful():
    rng, claims = np.random.default_rng(0), []
    for trial in range(16):
        noise = rng.standard_normal((200, 2, 2))
        result = co2_opinf.run_experiment(
            on_grid(noise.cumsum(axis=0) if trial % 2 else noise),
            leads=[1, 6],
            methods=["anomaly", "persistence", "climatology", "trend", "damped", "drift"],
        )
        claims += [result.comparison(lead=lead).is_better for lead in (None, 1, 6)]
    assert np.mean(claims) <= 0.05


def test_sparse_cells_are_kept_and_cost_the_others_nothing():
    field = climate(720, (4, 6))
    sparse = field.copy()
    sparse[:420, 0] = sparse[300:, 1, :3] = np.nan
    without = sparse.where(sparse.count("time") == 720)
    forecast, alone = (co2_opinf.fit(each[:708]).forecast(12) for each in (sparse, without))
    assert forecast.notnull().all() and rms(forecast[:, 0] - field[708:, 0]) < 0.6
    assert rms(forecast - alone) < 0.03


def test_a_record_shorter_than_its_cycle_gets_no_trend():
    falling = climate(12)[:6].interp(time=xr.date_range("2000-01-01", "2000-06-01", freq="3D"))
    for method in ("anomaly", "trend", "drift"):
        model = co2_opinf.fit(falling, method=method)
        assert model.forecast(200).min() > falling.min() - 1 and "no trend" in repr(model)


def test_a_season_that_a_cell_never_had_gets_a_wide_band():
    field = climate(240)
    unseen = field["time.month"].isin([12, 1, 2])
    field[unseen.values, 0, 0] = np.nan
    width = co2_opinf.fit(field).forecast(12, quantiles=[0.05, 0.95]).diff("quantile")[0]
    assert width[0, 0, 0] > 4 * width[6, 0, 0] and width[0, 1, 1] < 1.2 * width[6, 1, 1]
