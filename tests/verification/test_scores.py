import numpy as np
import pytest
import scores
import xarray as xr
from samples import area_weights, climate, of_method, on_grid, red_noise
from scipy import stats

import co2_opinf
from co2_opinf.methods.marginal import Marginal
from co2_opinf.verification.comparison import ratio_interval


@pytest.fixture(scope="module", params=["whole", "gappy"])
def case(request):
    field = climate(120)
    if request.param == "gappy":
        field[:, 0, 0] = field[104] = field[::5, 1, 2] = np.nan
        field = field.drop_isel(time=[50, 110])
    return field, co2_opinf.run_experiment(field, train="2008-04", leads=[1, 4])


def test_scores_are_those_of_the_scores_package_for_each_forecast(case):
    field, result = case
    truth, weights = field.sel(time=slice("2008-05", None)), area_weights(field)
    for name, model in result.models.items():
        forecast = model.forecast(20).sel(time=truth["time"])
        expected = [
            scores.continuous.rmse(forecast, truth, weights=weights),
            scores.continuous.additive_bias(forecast, truth, weights=weights),
            scores.continuous.rmse(forecast, truth) / (truth.max() - truth.min()),
        ]
        np.testing.assert_allclose(result.scores.loc[name], expected, rtol=1e-9)


def restarts(field, model, lead, **options):
    """Forecasts at `lead` from every test state, by the public interface, and their targets."""
    origins = field.sel(time=slice("2008-05", None)).dropna("time", how="all")["time"].values
    forecasts = [
        model.forecast(lead, initial=field.sel(time=slice(t)), **options).isel(time=[-1])
        for t in origins
    ]
    return xr.align(xr.concat(forecasts, "time"), field)


def test_skill_is_that_of_forecasts_restarted_with_initial(case):
    field, result = case
    for name, model in result.models.items():
        forecast, truth = restarts(field, model, 4)
        weights, skill = area_weights(field), of_method(result, name).sel(lead=4)
        np.testing.assert_allclose(
            skill["rmse"], scores.continuous.rmse(forecast, truth, weights=weights), rtol=1e-6
        )
        np.testing.assert_allclose(
            skill["bias"],
            scores.continuous.additive_bias(forecast, truth, weights=weights),
            atol=1e-6,
        )


def test_crps_and_coverage_are_those_of_the_quantiles(case):
    field, result = case
    levels = np.arange(0.5, 1000) / 1000
    quantiles, truth = restarts(field, result.models["anomaly"], 1, quantiles=[0.05, 0.95, *levels])
    weights, skill = area_weights(field), of_method(result, "anomaly").sel(lead=1)
    inside = ((quantiles[0] <= truth) & (truth <= quantiles[1])).where(truth.notnull())
    np.testing.assert_allclose(skill["coverage"], inside.weighted(weights).mean())
    # The CRPS is twice the mean pinball loss over all levels.
    misses = truth - quantiles[2:]
    pinball = (misses * (misses["quantile"] - (misses < 0))).mean("quantile")
    np.testing.assert_allclose(skill["crps"], 2 * pinball.weighted(weights).mean(), rtol=1e-3)


def test_crps_of_a_certain_forecast_is_its_absolute_error():
    np.testing.assert_allclose(
        Marginal(np.array([-2.0, 0, 3]), np.zeros(3)).crps(np.zeros(3)), [2, 0, 3]
    )


def test_projection_error_is_what_a_dense_pod_loses():
    field = climate(120)
    result = co2_opinf.run_experiment(field, train=100, methods=["paper"], modes=3)
    centred = (field - field[:100].mean("time")).values.reshape(120, -1)
    modes = np.linalg.svd(centred[:100])[2][:3]
    lost = field[100:].copy(data=(centred - centred @ modes.T @ modes)[100:].reshape(20, 4, 5))
    expected = np.sqrt((lost**2).weighted(area_weights(field)).mean())
    assert result.projection_error["paper"] == pytest.approx(float(expected))


def test_growth_and_amplitude_of_the_area_mean():
    t = np.arange(240)[:, None, None]
    noise = 0.01 * np.random.default_rng(0).standard_normal((240, 3, 4))
    result = co2_opinf.run_experiment(
        on_grid(2.4 * t / 12 + 3 * np.cos(2 * np.pi * t / 12) + noise)
    )
    np.testing.assert_allclose(result.area_mean.loc[["data", "anomaly"]], [[2.4, 6]] * 2, rtol=0.01)


def test_the_bootstrap_interval_holds_for_autocorrelated_errors():
    rng = np.random.default_rng(0)
    squares = red_noise(rng, 400, (200, 2), 0.8) ** 2 * [0.81, 1]
    intervals = np.array([ratio_interval(*squares[:, trial].T) for trial in range(200)])
    hits = np.count_nonzero((intervals[:, 0] < 0.9) & (intervals[:, 1] > 0.9))
    assert stats.binom.ppf(0.01, 200, 0.9) < hits < 200
