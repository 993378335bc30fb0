"""`since`, `rise`, `above`, `parts` and `terciles`, against plain xarray on members."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from samples import area_weights, climate, means_by_days, on_grid, red_noise, series

import co2_opinf
from co2_opinf import Error

SEASON = np.cos(2 * np.pi * np.arange(366) / 12)[:, None, None]
NOISE = red_noise(np.random.default_rng(0), 366, (3, 3), 0.6)
# They end in June 2030.
FIELDS = {
    "normal": climate(366, (3, 3)) + (1 + 0.5 * SEASON) * NOISE,
    "skewed": on_grid(np.exp(0.5 * NOISE + 0.5 * SEASON)).drop_attrs(),
}
ASKED = [
    {"since": "2029-11"},
    {"since": "2029", "mean_over": "year"},
    {"rise": True},
    {"rise": True, "since": "2030", "mean_over": "year", "region": "all"},
    {"rise": True, "mean_over": "season"},
    {"since": "2030", "mean_over": "season", "region": "all"},
]
RULES = {"year": "YS", "season": "QS-DEC"}


@pytest.fixture(scope="module", params=FIELDS)
def case(request):
    field = FIELDS[request.param]
    return field, co2_opinf.fit(field[:-18])


def by_hand(record, since=None, mean_over=None, rise=False, region=None):
    """Of a `record` that ends with 30 months of forecast."""
    first, last = pd.Timestamp(since or "2030-07"), "2032-11" if mean_over == "season" else None
    record = record.weighted(area_weights(record)).mean(["lat", "lon"]) if region else record
    record = means_by_days(record, RULES[mean_over]) if mean_over else record
    if rise:
        record = record - record.shift(time={"year": 1, "season": 4, None: 12}[mean_over])
    return record.sel(time=slice(first, last))


def continued(field, forecast):
    return xr.concat([field.broadcast_like(forecast.isel(time=0)), forecast], "time").transpose(
        *forecast.dims
    )


@pytest.mark.parametrize("options", ASKED)
@pytest.mark.parametrize("statistic", [{}, {"members": 3}])
def test_since_and_rise_are_those_of_the_record_followed_by_the_forecast(case, options, statistic):
    field, model = case
    expected = by_hand(continued(field, model.forecast(30, initial=field, **statistic)), **options)
    ours = model.forecast(30, initial=field, **options, **statistic)
    xr.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("options", ASKED)
def test_quantiles_and_probabilities_are_those_of_the_members(case, options):
    field, model = case
    paths = continued(field[-30:], model.forecast(30, initial=field, members=3000, seed=1))
    members = by_hand(paths, **options)
    band = model.forecast(30, initial=field, quantiles=[0.1, 0.5, 0.9], **options)
    misses = abs(band - members.quantile([0.1, 0.5, 0.9], "member"))
    assert (misses <= 0.3 * members.std("member") + 1e-9).all()
    limit = float(members.isel(time=-1).median())
    odds = model.forecast(30, initial=field, above=limit, **options)
    xr.testing.assert_allclose(odds, (members > limit).mean("member"), atol=0.07)
    assert odds.attrs["units"] == "1" and "above" in odds.attrs["long_name"]


@pytest.mark.parametrize("options", ASKED[1:5])
def test_terciles_are_those_of_the_training_years_under_the_same_question(case, options):
    field, model = case
    odds = model.forecast(30, initial=field, terciles=True, **options).isel(time=-1)
    past = by_hand(field[:-18], **options | {"since": "2000"})
    past = past[4:-1] if options.get("mean_over") == "season" else past
    past = past.sel(time=past["time.month"] == odds["time.month"])
    low, high = (past.quantile(level, "time") for level in (1 / 3, 2 / 3))
    np.testing.assert_allclose([odds["lower_tercile"], odds["upper_tercile"]], [low, high])
    paths = continued(field[-30:], model.forecast(30, initial=field, members=3000))
    members = by_hand(paths, **options).isel(time=-1)
    counted = [(members < low).mean("member"), (members > high).mean("member")]
    np.testing.assert_allclose(odds[::2], counted, atol=0.07)


def test_a_saved_model_keeps_the_steps_that_since_rise_and_terciles_need(case, tmp_path):
    field, model = case
    model.save(tmp_path / "model.nc")
    loaded = co2_opinf.load_model(tmp_path / "model.nc")
    np.testing.assert_allclose(loaded.forecast(1, since="1990")[:-1], field[:-18])
    for options in ({"rise": True}, {"terciles": True}):
        xr.testing.assert_identical(loaded.forecast(3, **options), model.forecast(3, **options))


def test_steps_that_nobody_has_are_refused_with_the_way_out():
    field = FIELDS["normal"]
    model = co2_opinf.fit(field[:120], method="trend")
    for options in ({"since": "2003"}, {"rise": True, "initial": field[-3:]}):
        with pytest.raises(Error, match="initial="):
            model.forecast(6, **options)
    np.testing.assert_allclose(
        model.forecast(1, since="2003", initial=field[:120])[:-1], field[36:120]
    )


def test_a_model_too_large_to_keep_its_values_has_fitted_terciles(case, monkeypatch):
    field, whole = case
    monkeypatch.setattr("co2_opinf.training.MOST_KEPT_BYTES", 0)
    ours, own = (each.forecast(12, terciles=True) for each in (co2_opinf.fit(field[:-18]), whole))
    assert "fitted" in ours["lower_tercile"].attrs["comment"]
    widths = own["upper_tercile"] - own["lower_tercile"]
    assert abs(ours["lower_tercile"] - own["lower_tercile"]).mean() < 0.3 * widths.mean()
    assert abs(ours.mean(["time", "lat", "lon"]) - own.mean(["time", "lat", "lon"])).max() < 0.05


def test_a_gap_counts_with_its_normal_and_a_period_of_gaps_has_no_mean():
    field = FIELDS["normal"]
    gappy, options = field.copy(), {"since": "2029", "mean_over": "year"}
    gappy[-18, 0, 0] = gappy[-18:-12, 1, 1] = np.nan
    model = co2_opinf.fit(field[:-18], method="trend")
    ours, whole = (model.forecast(6, initial=own, **options)[0] for own in (gappy, field))
    assert ours[0, 0] == pytest.approx(float(whole[0, 0]), abs=0.2)
    assert np.isnan(ours[1, 1]) and ours.notnull().sum() == 8


def test_the_rise_of_a_day_is_from_the_same_date_in_a_leap_year_too():
    days = series(np.arange(1500.0) + np.sin(np.arange(1500)), freq="D", start="2000")
    model = co2_opinf.fit(days, method="trend")
    both = xr.concat([days, model.forecast(500)], "time").to_series()
    expected = both[1500:] - both[both.index[1500:] - pd.DateOffset(years=1)].values
    np.testing.assert_allclose(model.forecast(500, rise=True), expected)


def test_daily_terciles_are_thirds_of_the_season_and_hour():
    rng, steps = np.random.default_rng(0), np.arange(4 * 365 * 12)
    cycles = 10 * np.cos(2 * np.pi * steps / 1461) + 5 * np.cos(np.pi * steps / 2)
    data = series(cycles + 2 * rng.standard_normal(len(steps)), freq="6h", start="2000")
    odds = co2_opinf.fit(data[:-1461]).forecast(1461, terciles=True)
    for threshold, share in ((odds["lower_tercile"], 1 / 3), (odds["upper_tercile"], 2 / 3)):
        below = data[-1461:] < threshold
        np.testing.assert_allclose(below.groupby("time.hour").mean(), share, atol=0.08)
        np.testing.assert_allclose(below.groupby("time.season").mean(), share, atol=0.08)


def test_the_odds_of_a_dry_season_are_no_worse_than_knowing_nothing():
    shapes = 0.05 + np.linspace(0.3, 4, 4)[:, None] * (1.05 + np.resize(SEASON[:360], (600, 1, 1)))
    rain = on_grid(np.random.default_rng(0).gamma(shapes, 10, (600, 4, 4))).rename("rain")
    odds = co2_opinf.fit(rain[:420].drop_attrs()).forecast(180, terciles=True)
    happened = np.stack([rain[420:] <= odds[own] for own in ("lower_tercile", "upper_tercile")])
    is_dry = np.broadcast_to(shapes[420:] < 0.5, happened.shape)
    ours = (odds.values[:2].cumsum(axis=0) - happened)[is_dry] ** 2
    plain = (np.reshape([1 / 3, 2 / 3], (2, 1, 1, 1)) - happened)[is_dry] ** 2
    assert ours.mean() < 1.03 * plain.mean()


@pytest.mark.parametrize("stop", [60, 240])
def test_a_station_that_closed_has_the_band_of_its_climate(stop):
    values = red_noise(np.random.default_rng(1), 360, (4,), 0.7)
    values[stop:, 0] = np.nan
    stations = xr.DataArray(values, {"time": series(values[:, 1])["time"]}, ("time", "site"))
    low, high = co2_opinf.fit(stations).forecast(12, quantiles=[0.16, 0.84])[..., 0]
    np.testing.assert_allclose((high - low) / 2, np.nanstd(values[:, 0]), rtol=0.2)


RNG = np.random.default_rng(2)
LEADER, PUSH = (series(red_noise(RNG, 492, (), 0), name) for name in ("leader", "push"))
CYCLE, TREND = series(10 + 3 * np.resize(SEASON[:12], 492)), series(np.arange(492) / 100)
DRIVEN = CYCLE + 2 * LEADER.shift(time=1).fillna(0) + 0.1 * RNG.standard_normal(492)


def test_the_parts_are_the_terms_that_the_data_was_made_of():
    model = co2_opinf.fit((DRIVEN + TREND)[:480], predictors={"leader": LEADER[:480]})
    start = {"initial": (DRIVEN + TREND)[:483], "predictors": {"leader": LEADER[:483]}}
    parts = model.forecast(9, parts=True, **start)
    assert parts["part"].values.tolist() == ["cycle", "trend", "past", "leader"]
    np.testing.assert_allclose(parts[0], CYCLE[483:] + TREND[:480].mean(), atol=0.6)
    np.testing.assert_allclose(parts[1], TREND[483:] - TREND[:480].mean(), atol=0.6)
    assert parts[3, 0] == pytest.approx(2 * float(LEADER[482]), rel=0.25)
    assert abs(parts[2]).max() < 0.3


@pytest.mark.parametrize("method", ["anomaly", "scaling"])
def test_the_part_of_a_forcing_is_its_departure_from_training(method):
    data = CYCLE + 3 * PUSH + 0.1 * np.random.default_rng(3).standard_normal(492)
    model = co2_opinf.fit(data[:480], method=method, forcing={"trend": PUSH + 27})
    ours = model.forecast(12, parts=True).sel(part="trend (forcing)")
    np.testing.assert_allclose(ours, 3 * (PUSH[480:] - PUSH[:480].mean()), atol=0.5)


@pytest.mark.parametrize("options", [{}, {"anomalies": True}, *ASKED[1:4]])
@pytest.mark.parametrize("method", ["anomaly", "paper", "persistence", "drift"])
def test_the_parts_add_up_to_the_forecast(case, method, options):
    field, model = case
    model = model if method == "anomaly" else co2_opinf.fit(field[:-18], method=method)
    parts = model.forecast(6, initial=field, parts=True, **options)
    xr.testing.assert_allclose(parts.sum("part"), model.forecast(6, initial=field, **options))


def test_each_variable_has_its_parts_and_thresholds():
    pair = xr.Dataset({"x": DRIVEN, "y": LEADER})
    model = co2_opinf.fit(pair, variable=["x", "y"])
    parts, odds = model.forecast(1, parts=True), model.forecast(1, terciles=True)
    assert parts["x"].sel(part="y") == pytest.approx(2 * float(LEADER[-1]), rel=0.25)
    assert parts["x"].sel(part="x") == 0
    assert odds["y_upper_tercile"] == pytest.approx(float(LEADER[::12].quantile(2 / 3)))


def test_trends_err_together_only_in_variables_that_go_together():
    rng = np.random.default_rng(0)
    a, b = (series(np.arange(240) / 20 + red_noise(rng, 240, (), 0.5)) for _ in range(2))
    trio = xr.Dataset({"a": a, "b": b, "c": -a + 0.1 * rng.standard_normal(240)})
    last = co2_opinf.fit(trio, variable=[*trio]).forecast(240, members=500).isel(time=-1)
    assert abs(xr.corr(last["a"], last["b"])) < 0.3 and xr.corr(last["a"], last["c"]) < -0.8


def stations(labels):
    values = np.random.default_rng(0).normal(0, 0.01, (60, 4)) + np.array([10, 20, 70, 40])
    values[:, 1] = np.nan
    coords = {"time": series(values[:, 0])["time"], "station": labels}
    return co2_opinf.fit(xr.DataArray(values, coords), method="persistence")


@pytest.mark.parametrize(
    ("extent", "mean"), [([101, 410], 25), ((101, 410), 40), ([410, 305, 101], 40), (305, 70)]
)
def test_a_list_of_stations_numbers_them_and_a_tuple_is_a_range(extent, mean):
    ours = stations([101, 205, 305, 410]).forecast(1, region={"station": extent})
    assert ours.item() == pytest.approx(mean, abs=0.1)


@pytest.mark.parametrize(
    ("labels", "asked", "message"),
    [
        ([*"abcd"], ["a", "x"], "no station 'x'"),
        ([1, 2, 3, 4], [1, 5], "no station 5"),
        ([*"abcd"], ["a", "b"], "'b' has too few values"),
    ],
)
def test_no_station_is_dropped_in_silence(labels, asked, message):
    with pytest.raises(Error, match=message):
        stations(labels).forecast(1, region={"station": asked})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"above": "high"}, "must be a number"),
        ({"above": 1, "quantiles": [0.5]}, "not for both"),
        ({"parts": True, "members": 2}, "not for both"),
        ({"since": "last year"}, "not a date"),
        ({"rise": 12}, "one of True, False"),
    ],
)
def test_refusals_name_their_cause(case, options, message):
    with pytest.raises(Error, match=message):
        case[1].forecast(12, **options)


def network(missing):
    """Two stations that measure the same growth; the second lacks the steps `missing`."""
    level = 330 + np.arange(600) / 10 + (np.arange(600) / 100) ** 2
    values = level[:, None] + np.random.default_rng(0).normal(0, 0.2, (600, 2))
    values[missing, 1] = np.nan
    return xr.DataArray(values, {"time": series(level)["time"], "station": ["A", "B"]}), level


def test_a_gap_at_a_station_that_opened_late_does_not_move_the_mean():
    stations, level = network(np.r_[:400, 595])
    ours = co2_opinf.fit(stations).forecast(1, region="all", since="1949")
    np.testing.assert_allclose(ours[:12], level[-12:], atol=0.7)


def test_a_closed_station_spoils_neither_the_rise_nor_the_scores_of_a_region():
    stations, level = network(np.s_[360:])
    rise = co2_opinf.fit(stations).forecast(12, region="all", mean_over="year", rise=True)
    assert rise.item() == pytest.approx(level[-1] - level[-13], abs=0.5)
    result = co2_opinf.run_experiment(stations, methods=["anomaly", "drift"], leads=[1])
    np.testing.assert_allclose(result.skill_for("all")["rmse"], result.skill["rmse"], rtol=1e-6)


def test_what_is_certain_has_odds_of_0_or_1():
    cover = on_grid((0.5 + 0.6 * SEASON + 0.25 * NOISE).clip(0, 1)).drop_attrs()
    model = co2_opinf.fit(cover)
    assert np.isin(model.forecast(1, terciles=True, since="2028")[:, :-1], (0, 1)).all()
    assert (model.forecast(12, above=cover.max()) == 0).all()


def test_a_since_or_a_rise_that_can_give_nothing_is_refused():
    with pytest.raises(Error, match="later than"):
        co2_opinf.fit(CYCLE, method="trend").forecast(3, since="2030")
    with pytest.raises(Error, match="a year before"):
        co2_opinf.fit(series(NOISE[:100, 0, 0], freq="D"), method="trend").forecast(3, rise=True)
