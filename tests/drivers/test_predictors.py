from bisect import bisect_left
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from samples import climate, on_grid, red_noise, rms, series

import co2_opinf
from co2_opinf import Error

RNG = np.random.default_rng(0)
LEADER = series(red_noise(RNG, 600, (), 0.7), "leader")
# The follower repeats the leader a step later.
FOLLOWER = series(np.roll(LEADER.values, 1) + RNG.normal(0, 0.2, 600))


@pytest.fixture(scope="module")
def model():
    return co2_opinf.fit(FOLLOWER[:480], predictors={"leader": LEADER})


def next_step(model, origin, leader, **options):
    given = None if leader is None else {"leader": leader}
    return model.forecast(1, initial=FOLLOWER[: origin + 1], predictors=given, **options).values


def test_a_predictor_gives_the_best_forecast_and_survives_the_model_file(model, tmp_path):
    model.save(tmp_path / "model.nc")
    loaded, origins = co2_opinf.load_model(tmp_path / "model.nc"), np.arange(480, 590, 4)
    forecasts = np.concatenate([next_step(loaded, origin, LEADER) for origin in origins])
    assert rms(forecasts - LEADER.values[origins]) < 0.15
    xr.testing.assert_identical(loaded.forecast(3), model.forecast(3))
    np.testing.assert_allclose(model.forecast(1), next_step(model, 479, LEADER))


def test_nothing_after_the_start_leaks(model):
    changed = LEADER.where(np.arange(600) <= 500, -LEADER * 2)
    for options in ({}, {"quantiles": [0.1, 0.9]}):
        np.testing.assert_array_equal(
            next_step(model, 500, changed, **options), next_step(model, 500, LEADER, **options)
        )
    spoilt = LEADER.where(np.arange(600) < 480, 1.5)
    xr.testing.assert_identical(
        co2_opinf.fit(FOLLOWER[:480], predictors={"leader": spoilt}).forecast(6), model.forecast(6)
    )


@pytest.mark.parametrize("freq", ["YS", "D"])
def test_in_hindcasts_a_value_counts_only_once_its_interval_has_ended(freq):
    leader = (
        LEADER.resample(time=freq).mean() if freq == "YS" else LEADER.resample(time=freq).ffill()
    )
    # The start is 1941-06, so 1941 as a whole has not ended.
    changed = leader.where(
        leader["time"] < np.datetime64("1941" if freq == "YS" else "1941-07"), 0.77
    )
    hindcasts = [
        co2_opinf.run_experiment(
            FOLLOWER, predictors={"p": each}, train=480, methods=["anomaly"]
        ).hindcast(steps=3)
        for each in (leader, changed)
    ]
    xr.testing.assert_allclose(*(each.sel(init=slice("1941-06")) for each in hindcasts), rtol=1e-12)
    assert freq == "YS" or not hindcasts[0].sel(init="1941-07").equals(
        hindcasts[1].sel(init="1941-07")
    )


def test_a_predictor_that_ends_early_or_is_absent_widens_the_band(model):
    fresh, stale, absent = (
        np.ptp(next_step(model, 560, leader, quantiles=[0.05, 0.95]))
        for leader in (LEADER, LEADER[:560], None)
    )
    alone = co2_opinf.fit(FOLLOWER[:480]).forecast(
        1, initial=FOLLOWER[:561], quantiles=[0.05, 0.95]
    )
    assert 1.5 * fresh < stale < absent and absent == pytest.approx(np.ptp(alone.values), rel=0.05)


def test_a_predictor_of_pure_noise_costs_under_one_percent():
    ratios = []
    for seed in range(4):
        field, noise = (
            climate(360, seed=seed),
            on_grid(np.random.default_rng(seed + 9).normal(size=(360, 3, 7))),
        )
        plain, noisy = (
            co2_opinf.run_experiment(field, methods=["anomaly"], predictors=p).skill["rmse"]
            for p in (None, {"noise": noise})
        )
        ratios.append(float((noisy / plain).mean()))
    assert max(ratios) < 1.01


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"other": LEADER}, "no predictors 'other'"),
        ({"leader": LEADER + 273}, "model's units"),
        ({"leader": climate(24)}, "predictor 'leader'"),
    ],
)
def test_a_predictor_that_is_not_the_fitted_one_is_refused(model, given, message):
    with pytest.raises(Error, match=message):
        model.forecast(1, initial=FOLLOWER[:500], predictors=given)


def test_a_predictor_from_other_years_is_refused():
    with pytest.raises(Error, match="has 0 steps within training"):
        co2_opinf.fit(FOLLOWER[:100], predictors={"late": LEADER[200:]})


PAIR = xr.Dataset(
    {
        "x": FOLLOWER.assign_attrs(units="K"),
        "y": (LEADER * xr.DataArray([1.0, -2, 3], dims="site")).assign_attrs(units="m"),
    }
)


def test_variables_of_one_model_help_each_other_whatever_their_units(tmp_path):
    model = co2_opinf.fit(PAIR.isel(time=slice(480)), variable=["x", "y"])
    model.save(tmp_path / "model.nc")
    start = PAIR.isel(time=slice(530))
    forecast = co2_opinf.load_model(tmp_path / "model.nc").forecast(
        3, initial=start, quantiles=[0.2, 0.5]
    )
    assert forecast["y"].dims == ("quantile", "time", "site") and forecast["y"].attrs == {
        "units": "m"
    }
    assert forecast["x"].values[1, 0] == pytest.approx(LEADER.values[529], abs=0.3)
    other = co2_opinf.fit(
        PAIR.assign(y=1e7 * PAIR["y"] + 5).isel(time=slice(480)),
        variable=["x", "y"],
        **model.settings,
    )
    scaled = other.forecast(3, initial=start.assign(y=1e7 * start["y"] + 5), quantiles=[0.2, 0.5])
    xr.testing.assert_allclose(scaled.assign(y=(scaled["y"] - 5) / 1e7), forecast, rtol=1e-5)
    model.write_forecast(forecast, tmp_path / "forecast.nc")
    written = xr.load_dataset(tmp_path / "forecast.nc")["y"]
    np.testing.assert_array_equal(written, forecast["y"].transpose("time", ...))


@pytest.mark.parametrize("correlation", [-0.8, 0])
def test_the_members_of_two_variables_go_together_as_they_do(correlation):
    a, b = np.random.default_rng(1).standard_normal((2, 500))
    pair = xr.Dataset(
        {"a": series(a), "b": series(correlation * a + np.sqrt(1 - correlation**2) * b)}
    )
    members = co2_opinf.fit(pair, variable=["a", "b"]).forecast(1, members=1000)
    assert xr.corr(members["a"], members["b"]) == pytest.approx(correlation, abs=0.12)


def test_each_variable_is_scored_as_it_would_be_alone():
    both = co2_opinf.run_experiment(
        PAIR, variable=["x", "y"], methods=["anomaly", "damped"], leads=[1]
    )
    alone = co2_opinf.run_experiment(PAIR, variable="x", methods=["anomaly", "damped"], leads=[1])
    assert both.scores.loc["x", "damped"].equals(alone.scores.loc["damped"].rename(("x", "damped")))
    assert both.skill["rmse"].sel(variable="x", model="anomaly") < 0.4 * alone.skill["rmse"].min()
    assert both.comparison(lead=1, variable="x").is_better
    assert set(both.hindcast(steps=1).data_vars) == {"x", "y"}


def first_hindcast_sees(target, predictor):
    """How long after a start the last stamp of `predictor` lies that bears on its forecast."""
    origin = target["time"].values[-20]

    def forecast(own):
        result = co2_opinf.run_experiment(
            target, predictors={"p": own}, methods=["anomaly"], leads=[1], train=len(target) - 30
        )
        return result.hindcast(steps=1).sel(init=origin).values[0]

    times, usual = predictor["time"], forecast(predictor)
    row = int(times.searchsorted(origin))
    near = np.arange(row - 2, row + 8)
    # Where changing everything from a stamp on first makes no difference.
    unseen = bisect_left(
        near, True, key=lambda at: forecast(predictor.where(times < times[at], 3)) == usual
    )
    return times.values[near[unseen] - 1] - origin


DAYS = series(red_noise(RNG, 1400, (), 0.95), start="2001-01-01", freq="D")
HOURS = series(red_noise(RNG, 1200, (), 0.95), start="2001-01-01", freq="h")
WEEKS = DAYS.resample(time="W").mean()


def without_frequency(array):
    return array.assign_coords(time=array["time"].values)


@pytest.mark.parametrize(
    ("target", "predictor", "seen"),
    [
        (WEEKS, DAYS, "0D"),
        (without_frequency(WEEKS), DAYS, "-1D"),
        (HOURS[::6], HOURS, "-1h"),
        (HOURS[::6], HOURS.assign_attrs(cell_methods="time: point"), "0h"),
        (DAYS[:200].assign_attrs(cell_methods="time: point"), DAYS, "-1D"),
        (HOURS[:200].shift(time=1), HOURS, "0h"),
    ],
    ids=["weeks", "weeks of unknown days", "hours", "instants", "daily instants", "alike"],
)
def test_a_predictor_counts_as_far_as_the_step_is_known_to_reach(target, predictor, seen):
    assert first_hindcast_sees(target, predictor) == pd.Timedelta(seen)


@pytest.mark.parametrize("known_days", [2, 20])
def test_a_predictor_counts_for_the_share_of_the_last_step_that_it_covers(known_days):
    rng = np.random.default_rng(0)
    days = series(rng.standard_normal(365 * 30), freq="D").to_series()
    months = days.resample("MS").mean()
    target = (5 * months.shift(1) + rng.normal(0, 0.1, len(months))).dropna()
    model, hits = co2_opinf.fit(target[:"1924"], predictors={"days": days}), []
    for month, following in pairwise(target["1925":"1928"].index):
        known = {"days": days[: month + np.timedelta64(known_days - 1, "D")]}
        band = model.forecast(1, initial=target[:month], predictors=known, quantiles=[0.05, 0.95])
        hits.append(band[0] < target[following] < band[1])
    assert 0.8 < np.mean(hits) < 1
