from pathlib import Path

import numpy as np
import pytest
import scores
import xarray as xr
from distributed import Client
from samples import area_weights, climate

import co2_opinf
from co2_opinf import Error

FIELD = climate(192)
FIELD[:, 0, 0] = np.nan
OPTIONS = {"train": "2011-12", "refit": 18, "leads": [1, 3], "methods": ["anomaly", "damped"]}
BOX = {"lat": (0, 90)}


@pytest.fixture(scope="module")
def result():
    return co2_opinf.run_experiment(FIELD, **OPTIONS)


def observed(hindcast):
    """The data at each forecast's date; NaN after the record."""
    padded = FIELD.reindex(time=np.unique(hindcast["valid_time"]))
    return padded.sel(time=hindcast["valid_time"]).drop_vars("time")


@pytest.mark.parametrize(
    "options", [{}, {"quantiles": [0.1, 0.6], "region": BOX, "anomalies": True}]
)
@pytest.mark.parametrize(
    ("init", "trained"),
    [
        ("2012-01", "2011-12"),
        ("2013-05", "2011-12"),
        ("2013-06", "2013-06"),
        ("2015-12", "2014-12"),
    ],
)
def test_a_hindcast_is_the_forecast_of_the_newest_fit_on_the_past_alone(
    result, init, trained, options
):
    expected = co2_opinf.fit(FIELD, end=trained).forecast(
        4, initial=FIELD.sel(time=slice(init)), **options
    )
    hindcast = result.hindcast(steps=4, **options).sel(init=f"{init}-01")
    np.testing.assert_allclose(hindcast, expected, rtol=1e-8)
    np.testing.assert_array_equal(hindcast["valid_time"], expected["time"])


@pytest.mark.parametrize(
    ("freq", "units", "leads"),
    [
        ("MS", "months", [1, 2]),
        ("YS", "years", [1, 2]),
        ("6h", "hours", [6, 12]),
        ("D", "days", [1, 2]),
    ],
)
def test_the_layout_is_lazy_and_its_leads_have_units(freq, units, leads):
    field = climate(60, time=xr.date_range("2000", periods=60, freq=freq))
    hindcast = co2_opinf.run_experiment(field, methods=["trend"]).hindcast("trend", steps=2)
    assert hindcast.chunks and hindcast.dims == ("init", "lead", "lat", "lon")
    assert (hindcast["lead"].attrs["units"], hindcast["lead"].values.tolist()) == (units, leads)


def test_hindcast_means_count_whole_periods(result):
    years = result.hindcast(steps=24, mean_over="year", region="all").sel(
        init=["2012-11-01", "2012-12-01"]
    )
    assert years.isnull().values.tolist() == [[False, True], [False, False]]
    months = result.hindcast(steps=13, region="all").sel(init="2012-11-01")
    assert years[0, 0] == pytest.approx(
        np.average(months[1:], weights=months["valid_time"].dt.days_in_month[1:])
    )


@pytest.mark.parametrize("method", ["anomaly", "damped"])
def test_skill_by_cell_month_and_region_is_that_of_the_scores_package(result, method):
    def lead_3(skill):
        return skill.sel(model=method, lead=3)

    forecast = result.hindcast(method, steps=3).load()
    normal = forecast - result.hindcast(method, steps=3, anomalies=True)
    forecast, truth, normal = (
        each.sel(lead=3).dropna("init", how="all")
        for each in (forecast, observed(forecast), normal)
    )
    forecast, normal = xr.align(forecast, normal, truth)[:2]
    weights, rmse = area_weights(FIELD), scores.continuous.rmse
    correlation = scores.continuous.correlation.pearsonr
    field = lead_3(result.skill)
    assert field["rmse"] == pytest.approx(float(rmse(forecast, truth, weights=weights)))
    assert field["acc"] == pytest.approx(
        float(xr.corr(forecast - normal, truth - normal, weights=weights + 0 * truth.fillna(0)))
    )
    cells = lead_3(result.skill_for(by="cell"))
    np.testing.assert_allclose(cells["rmse"], rmse(forecast, truth, reduce_dims="init"))
    np.testing.assert_allclose(
        cells["acc"], correlation(forecast - normal, truth - normal, reduce_dims="init")
    )

    forecast, truth = (
        (each - normal).sel(lat=slice(0, 90)).weighted(weights[2:]).mean(["lat", "lon"])
        for each in (forecast, truth)
    )
    assert lead_3(result.skill_for(BOX))["acc"] == pytest.approx(
        float(correlation(forecast, truth))
    )
    months = lead_3(result.skill_for(BOX, by="month"))
    np.testing.assert_allclose(months["bias"], (forecast - truth).groupby("init.month").mean())
    np.testing.assert_array_equal(months["origins"], truth.groupby("init.month").count())


def test_the_crps_of_a_region_is_that_of_its_members(result):
    members = result.hindcast(steps=1, members=600, region=BOX).load()
    truth = (
        observed(members)
        .sel(lat=slice(0, 90))
        .weighted(area_weights(FIELD)[2:])
        .mean(["lat", "lon"])
    )
    expected = scores.probability.crps_for_ensemble(
        members[:, :-1], truth[:-1], "member", method="fair"
    )
    assert result.skill_for(BOX)["crps"].sel(model="anomaly", lead=1) == pytest.approx(
        float(expected), rel=0.02
    )


def test_a_reference_has_the_crps_of_its_own_past_errors():
    noise = FIELD.copy(data=np.random.default_rng(0).normal(0, 2, FIELD.shape))
    skill = co2_opinf.run_experiment(noise, methods=["persistence"], leads=[2]).skill
    # The mean CRPS of a calibrated normal forecast is its standard deviation over √π.
    assert skill["crps"].item() == pytest.approx(2 * np.sqrt(2 / np.pi), rel=0.06)
    assert skill["coverage"].item() == pytest.approx(0.9, abs=0.03)


def test_refits_on_a_cluster_give_the_same_skill(result):
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        xr.testing.assert_allclose(co2_opinf.run_experiment(FIELD, **OPTIONS).skill, result.skill)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.hindcast("trend"), "one of anomaly, damped"),
        (lambda result: result.hindcast("damped", members=2), "no uncertainty"),
        (lambda result: result.hindcast(initial=FIELD), "no option 'initial'"),
        (lambda result: result.hindcast(steps=6, mean_over="year"), "whole year"),
        (lambda result: result.skill_for(by="year"), "one of month, cell"),
        (lambda result: result.comparison(lead=2), "not judged"),
        (lambda _: co2_opinf.run_experiment(FIELD, refit=0), "whole number"),
    ],
)
def test_refusals_name_their_cause(result, ask, message):
    with pytest.raises(Error, match=message):
        ask(result)


def test_result_and_model_show_only_their_documented_members(result):
    text = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    for owner in (result, result.models["anomaly"]):
        assert [name for name in dir(owner) if name[0] != "_" and f"`{name}" not in text] == []
