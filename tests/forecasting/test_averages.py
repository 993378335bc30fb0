import numpy as np
import pytest
import xarray as xr
from samples import area_weights, climate, means_by_days, on_grid, red_noise

import co2_opinf
from co2_opinf import Error
from co2_opinf.field import lazy

SEASON = np.cos(2 * np.pi * np.arange(360) / 12)[:, None, None]
NOISE = red_noise(np.random.default_rng(0), 360, (4, 5), 0.5)
FIELDS = {
    "normal": climate(360) + (1 + 0.6 * SEASON) * NOISE,
    "skewed": on_grid(np.exp(0.7 * NOISE + 0.5 * SEASON)).drop_attrs(),
}
for each in FIELDS.values():
    each[:, 2, 0] = np.nan
BOX = {"lat": (80, 0), "lon": (-70, 80)}


@pytest.fixture(scope="module", params=FIELDS)
def case(request):
    field = FIELDS[request.param]
    return field, co2_opinf.fit(field[:-2])


def box_mean(array):
    box = array.sel(lat=[30, 75], lon=[0, 75, 300])
    return box.weighted(area_weights(array).sel(lat=[30, 75])).mean(["lat", "lon"])


@pytest.mark.parametrize("options", [{}, {"members": 3}, {"anomalies": True}])
def test_means_are_those_of_the_whole_forecast(case, options):
    _, model = case
    whole = model.forecast(30, **options)
    np.testing.assert_allclose(
        model.forecast(30, region=BOX, **options), box_mean(whole), atol=1e-6
    )
    years = means_by_days(whole.sel(time=slice("2030", "2031")), "YS")
    xr.testing.assert_allclose(
        model.forecast(30, mean_over="year", **options), years.transpose(*whole.dims), atol=1e-6
    )
    seasons = means_by_days(box_mean(whole).isel(time=slice(1, 28)), "QS-DEC")
    ours = model.forecast(30, mean_over="season", region=BOX, **options)
    xr.testing.assert_allclose(ours, seasons.transpose(*ours.dims), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"members": 3}, {"anomalies": True}])
def test_a_year_that_has_just_begun_counts_its_observed_step(case, options):
    field, model = case
    start, normals = field[:-11], field[:-2].groupby("time.month").mean()
    january = start[-1] - (normals[0] if "anomalies" in options else 0)
    steps = model.forecast(23, initial=start, **options)
    totals = steps * steps["time"].dt.days_in_month / 365
    first = january * 31 / 365 + totals.sel(time="2029").sum("time", min_count=11)
    for region, mean in ((None, lambda array: array), (BOX, box_mean)):
        ours = model.forecast(23, initial=start, mean_over="year", region=region, **options)
        assert ours["time"].dt.year.values.tolist() == [2029, 2030]
        for year, expected in enumerate((first, totals.sel(time="2030").sum("time", min_count=12))):
            own = ours.isel(time=year)
            np.testing.assert_allclose(own, mean(expected).transpose(*own.dims), atol=1e-6)


def test_the_band_and_odds_of_a_begun_year_are_those_of_its_members(case):
    field, model = case
    options = {"initial": field[:-11], "mean_over": "year", "region": BOX}
    paths = model.forecast(11, members=4000, initial=field[:-11], region=BOX)
    years = ((paths * paths["time"].dt.days_in_month).sum("time") + 31 * box_mean(field[-12])) / 365
    band = model.forecast(11, quantiles=[0.1, 0.9], **options)[:, 0]
    assert abs(band - years.quantile([0.1, 0.9])).max() < 0.15 * years.std()
    low, high = box_mean(field[:-12]).resample(time="YS").mean().quantile([1 / 3, 2 / 3])
    odds = model.forecast(11, terciles=True, **options)[::2, 0]
    np.testing.assert_allclose(odds, [(years < low).mean(), (years > high).mean()], atol=0.2)


def test_a_begun_year_is_whole_even_if_the_model_keeps_no_snapshot():
    field = on_grid(5 + SEASON[:121] * np.ones((2, 2)))
    model = co2_opinf.fit(field, method="climatology")
    np.testing.assert_allclose(
        model.forecast(11, mean_over="year"), means_by_days(field[12:24], "YS"), atol=0.002
    )
    for steps, initial in ((10, None), (10, field[:50])):
        with pytest.raises(Error, match="holds no whole year"):
            model.forecast(steps, mean_over="year", initial=initial)


@pytest.mark.parametrize(
    "options", [{"region": BOX}, {"mean_over": "year"}, {"region": "all", "mean_over": "season"}]
)
@pytest.mark.parametrize("has_hole", [False, True])
def test_the_quantiles_of_a_mean_are_those_of_its_members(case, options, has_hole):
    field, model = case
    start = field.where((field["time"] < field["time"][-1]) | (field["lat"] < 0) | (not has_hole))
    band = model.forecast(12, quantiles=[0.1, 0.5, 0.9], initial=start, **options)
    members = model.forecast(12, members=4000, seed=1, initial=start, **options)
    misses = (band - members.quantile([0.1, 0.5, 0.9], "member")) / members.std("member")
    assert abs(misses).max() < 0.25 and abs(misses).mean() < 0.06


def test_a_mask_is_the_same_as_its_ranges_in_any_order_and_convention(case):
    field, model = case
    mask = (field["lat"] > 0) & field["lon"].isin([0, 75, 300])
    turned = mask.assign_coords(lon=(mask["lon"] + 180) % 360 - 180).sortby("lon")[::-1].T
    for region in (mask, turned, {"lat": slice(0, 80), "longitude": (290, 440)}):
        np.testing.assert_allclose(model.forecast(3, region=region), model.forecast(3, region=BOX))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_region_is_in_degrees_on_a_grid_in_radians(dtype):
    field = climate(36)
    radians = {
        name: (name, np.radians(field[name].values.astype(dtype)), {"units": "radians"})
        for name in ("lat", "lon")
    }
    model = co2_opinf.fit(field.assign_coords(radians), method="persistence")
    ours = model.forecast(1, region={"lat": (30, 75), "lon": (-60, 75)})
    np.testing.assert_allclose(ours, box_mean(field[-1:]), atol=1e-5)
    with pytest.raises(Error, match="lat -60 to 75, lon 0 to 300"):
        model.forecast(1, region={"lat": (0.5, 1.4)})


def test_levels_stay_apart():
    field = climate(60).expand_dims(level=[850, 500]) + xr.DataArray([0, -30], dims="level")
    model = co2_opinf.fit(field)
    expected = model.forecast(2).weighted(area_weights(field)).mean(["lat", "lon"])
    xr.testing.assert_allclose(model.forecast(2, region="all"), expected)
    xr.testing.assert_allclose(model.forecast(2, region={"level": 500}), expected[1:])


def test_anomalies_are_from_the_monthly_means_of_training(case):
    field, model = case
    normals = field[:-2].groupby("time.month").mean()
    expected = model.forecast(14).groupby("time.month") - normals
    np.testing.assert_allclose(model.forecast(14, anomalies=True), expected, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"mean_over": "season"}, {"region": BOX}])
def test_terciles_are_the_odds_of_the_thirds_of_the_training_values(case, options):
    field, model = case
    start = field + 0.8 * (field["time"] >= field["time"][-3])
    odds = model.forecast(5, terciles=True, initial=start, **options).isel(time=0)
    members = model.forecast(5, members=2000, initial=start, **options).isel(time=0)
    past = field.resample(time="QS-DEC").mean()[1:-1] if "mean_over" in options else field
    past = box_mean(past) if "region" in options else past
    past = past.sel(time=past["time.month"] == members["time.month"])
    low, high = (past.quantile(level, "time").drop_vars("quantile") for level in (1 / 3, 2 / 3))
    assert odds["category"].values.tolist() == ["below", "normal", "above"]
    total = odds.sum("category", min_count=3)
    np.testing.assert_allclose(total.fillna(1), 1)
    for ours, counted in ((odds[0], members < low), (odds[2], members > high)):
        assert abs((ours - counted.mean("member")).mean()) < (0.15 if "region" in options else 0.1)


def test_a_lazy_mean_has_the_same_values(case, monkeypatch):
    options = {"mean_over": "season", "terciles": True}
    eager = case[1].forecast(8, **options)
    monkeypatch.setattr(lazy, "_EAGER_VALUES", 0)
    monkeypatch.setattr(lazy, "_CHUNK_VALUES", 30)
    xr.testing.assert_allclose(case[1].forecast(8, **options), eager, atol=0.002)


def test_a_written_forecast_has_its_start_bounds_and_model(case, tmp_path):
    _, model = case
    model.save(tmp_path / "model.nc")
    for number, each in enumerate((model, co2_opinf.load_model(tmp_path / "model.nc"))):
        each.write_forecast(each.forecast(30, mean_over="year")[1:], tmp_path / f"{number}.nc")
    first, second = (xr.load_dataset(tmp_path / f"{number}.nc") for number in (0, 1))
    np.testing.assert_array_equal(first["time_bnds"], np.array([["2031", "2032"]], "M8[ns]"))
    assert first.attrs["forecast_start"] == "2029-10-01"
    assert first.attrs["model_id"] == second.attrs["model_id"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": {"lat": (1, 2)}}, "holds no cell"),
        ({"region": {"depth": (1, 2)}}, "no 'depth'"),
        ({"region": "tropics"}, "region is 'all'"),
        ({"region": FIELDS["normal"][0].drop_vars("time")}, "True or False"),
        ({"region": xr.DataArray([True], {"lat": [1.0]})}, "another lat"),
        ({"mean_over": "year"}, "holds no whole year"),
        ({"mean_over": "week"}, "one of month, season, year"),
        ({"terciles": True, "members": 2}, "not for both"),
    ],
)
def test_refusals_name_their_cause(case, options, message):
    with pytest.raises(Error, match=message):
        case[1].forecast(12, **options)
