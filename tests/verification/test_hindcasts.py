import re
from pathlib import Path

import numpy as np
import pytest
import scores
import xarray as xr
from distributed import Client
from samples import area_weights, climate, means_by_days, on_grid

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


@pytest.mark.parametrize(
    "options",
    [
        {"since": "2013", "mean_over": "year", "rise": True, "quantiles": [0.1, 0.9]},
        {"since": "2013-04", "region": BOX, "above": 286},
        {"mean_over": "OND", "terciles": True},
        {"parts": True, "rise": True},
    ],
)
def test_every_option_of_a_forecast_is_one_of_a_hindcast(result, options):
    model = co2_opinf.fit(FIELD, end="2013-06")
    expected = model.forecast(17, initial=FIELD.sel(time=slice("2013-07")), **options)
    ours = result.hindcast(steps=17, **options).sel(init="2013-07-01").dropna("lead", how="all")
    np.testing.assert_array_equal(ours["valid_time"], expected["time"])
    assert ((ours["lead"] > 0) == (ours["valid_time"] > ours["init"])).all()
    np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-9)
    if "terciles" in options:
        np.testing.assert_allclose(ours["upper_tercile"], expected["upper_tercile"])


def test_a_hindcast_of_means_in_a_model_calendar_can_be_saved(tmp_path):
    field = climate(60, time=xr.date_range("2000", periods=60, freq="MS", calendar="360_day"))
    result = co2_opinf.run_experiment(field, methods=["trend"], leads=[1])
    (hindcast := result.hindcast("trend", 12, mean_over="season")).to_netcdf(tmp_path / "out.nc")
    xr.testing.assert_equal(xr.load_dataarray(tmp_path / "out.nc"), hindcast)
    assert hindcast["lead"].attrs["units"] == "whole seasons"


@pytest.mark.parametrize("region", [None, BOX])
@pytest.mark.parametrize("period", [None, "season"])
def test_the_skill_of_means_and_of_odds_is_that_of_the_hindcasts(result, region, period):
    options, weights = {"region": region, "mean_over": period}, area_weights(FIELD)
    record = means_by_days(FIELD[2:-1], "QS-DEC") if period else FIELD
    if region:
        record = record.sel(lat=slice(0, 90)).weighted(weights[2:]).mean(["lat", "lon"])
    mean, odds = (
        result.hindcast(steps=8, terciles=own, **options).sel(lead=2).load()
        for own in (False, True)
    )
    truth = record.reindex(time=np.unique(mean["valid_time"])).sel(time=mean["valid_time"])

    def total(values):
        return float(
            values.where(truth.notnull()).weighted(xr.DataArray(1) if region else weights).mean()
        )

    pairs = [(truth < odds["lower_tercile"], odds[0]), (truth > odds["upper_tercile"], odds[2])]
    ours = sum(total((own - happened) ** 2) for happened, own in pairs)
    plain = sum(total((1 / 3 - happened) ** 2) for happened, _ in pairs)
    skill = result.skill_for(leads=[2], **options).sel(model="anomaly", lead=2)
    assert skill["rmse"] == pytest.approx(np.sqrt(total((mean - truth) ** 2)))
    assert skill["rpss"] == pytest.approx(1 - ours / plain)
    assert skill["origins"] == truth.dropna("init", how="all").sizes["init"]


def test_the_climatology_is_the_seasons_own_values_and_the_only_one():
    shapes = 1.1 + np.cos(np.arange(480) * np.pi / 6)[:, None, None]
    rain = on_grid(np.random.default_rng(0).gamma(shapes, 1, (480, 3, 3)))
    result = co2_opinf.run_experiment(rain, train=360, methods=["climatology", "trend"], leads=[1])
    past = rain.values[:360].reshape(30, 12, 3, 3)[:, np.arange(1, 120) % 12]
    truth, weights = rain[361:], area_weights(rain)
    members = xr.DataArray(past, {"member": range(30), **truth.coords}, ("member", *truth.dims))
    own = scores.probability.crps_for_ensemble(members, truth, "member", weights=weights)
    skill = result.skill.sel(lead=1)
    assert skill["crps"][0] == pytest.approx(float(own), rel=1e-5)
    assert skill["crps"][1] < 1.1 * own and abs(skill["rpss"][0]) < 0.01
    assert np.isnan(skill["acc"][0])
    np.testing.assert_allclose(
        result.models["climatology"].forecast(12, anomalies=True), 0, atol=1e-9
    )


def test_every_start_is_used_where_there_are_few():
    result = co2_opinf.run_experiment(
        climate(400)[:, 0, 0], train=230, methods=["trend"], leads=[1, 2]
    )
    assert result.skill["origins"].values.tolist() == [169, 168]


def test_a_correlation_that_the_trend_alone_gives_is_left_out(tmp_path):
    still = climate(192)[:, 0, :2] - 2 * np.arange(192)[:, None] / 192
    for field, is_shown in ((still, True), (still + np.arange(192)[:, None] / 4, False)):
        result = co2_opinf.run_experiment(field, methods=["anomaly", "damped"], leads=[1])
        page = re.sub('src="[^"]*"', "", result.save(tmp_path / "report").read_text())
        for text in (result.summary(), page):
            assert ("ACC" in text, "the trend alone would give" in text) == (is_shown, not is_shown)
