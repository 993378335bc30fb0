"""Each option of the command line does what its argument does in Python."""

import shlex

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from samples import area_weights, climate, means_by_days, red_noise, series

import co2_opinf
from co2_opinf.cli import main

FIELD = climate(72)


def run(line):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def forecast(options, model="model.nc"):
    run(f"forecast {model} {options} --out out.nc")
    return xr.load_dataset("out.nc")["sst"]


def assert_same(written, expected):
    expected = expected.transpose("time", ..., missing_dims="ignore")
    assert written.dims == expected.dims
    np.testing.assert_allclose(written, expected, rtol=1e-9)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FIELD.to_netcdf("sst.nc")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.nc"
    (model := co2_opinf.fit(FIELD)).save(path)
    return model, shlex.quote(str(path))


def test_a_predictor_is_taken_from_a_named_variable_and_can_be_renewed():
    noise = np.random.default_rng(0).standard_normal(121)
    leader, field = series(noise[1:], "leader"), series(noise[:-1], "sst")
    field.to_netcdf("sst.nc")
    xr.Dataset({"other": leader**2, "leader": leader}).to_netcdf("indices.nc")
    newer = leader.where(leader["time"] < leader["time"][-1], leader + 2)
    newer.to_netcdf("newer.nc")
    run("fit sst.nc --predictor index=indices.nc:leader --out model.nc")
    model = co2_opinf.fit(field, predictors={"index": leader})
    usual, renewed = forecast("--steps 2"), forecast("--steps 2 --predictor index=newer.nc")
    assert_same(usual, model.forecast(2))
    assert_same(renewed, model.forecast(2, predictors={"index": newer}))
    # The field repeats the leader, so most of a change in it comes through, and no more than all.
    assert 1 < float(renewed[0] - usual[0]) < 2.1


def test_a_forcing_is_fitted_to_and_replaced_by_a_scenario():
    heat = series(red_noise(np.random.default_rng(0), 80, (), 0.5), "heat", start="2000")
    scenario = heat.where(np.arange(80) < 72, heat + 1)
    field = (280 + 3 * heat[:72]).rename("sst")
    for name, values in {"sst": field, "heat": heat, "scenario": scenario}.items():
        values.to_netcdf(f"{name}.nc")
    run("fit sst.nc --method scaling --forcing heat=heat.nc --out model.nc")
    model = co2_opinf.fit(field, method="scaling", forcing={"heat": heat})
    assert_same(forecast("--steps 8"), model.forecast(8))
    warmer = forecast("--steps 8 --forcing heat=scenario.nc")
    assert_same(warmer, model.forecast(8, forcing={"heat": scenario}))
    np.testing.assert_allclose(warmer, 280 + 3 * scenario[72:], atol=0.01)


def test_runs_share_one_model():
    field = xr.concat([FIELD, climate(72, seed=1)], "run").assign_coords(run=["a", "b"])
    field.to_netcdf("sst.nc")
    run("fit sst.nc --method trend --runs run --out model.nc")
    written = forecast("--steps 3")
    assert_same(written, co2_opinf.fit(field, method="trend", runs="run").forecast(3))
    # As cells, the two would each have a trend of their own.
    np.testing.assert_allclose(written.sel(run="a"), written.sel(run="b"))


@pytest.mark.parametrize(
    ("text", "bounds"), [("20,30", (20, 30)), ("20,", (20, None)), ("none", (None, None))]
)
def test_bounds_stop_a_trend(text, bounds):
    field = series(np.linspace(29, 21, 48), "sst")
    field.to_netcdf("sst.nc")
    run(f"fit sst.nc --method trend --bounds {text} --out model.nc")
    written = forecast("--steps 24")
    assert_same(written, co2_opinf.fit(field, method="trend", bounds=bounds).forecast(24))
    line = 21 - 8 / 47 * np.arange(1, 25)
    np.testing.assert_allclose(written, np.maximum(line, bounds[0] or -np.inf), atol=1e-6)


@pytest.mark.parametrize(
    ("text", "region", "inside"),
    [
        ("all", "all", FIELD["lat"] < 90),
        (
            "lat=-20:40,lon=70:160",
            {"lat": (-20, 40), "lon": (70, 160)},
            FIELD["lat"].isin([-15, 30]) & FIELD["lon"].isin([75, 150]),
        ),
        ("mask.nc", FIELD[0].drop_vars("time") > 288, FIELD[0].drop_vars("time") > 288),
    ],
    ids=["all", "ranges", "mask"],
)
def test_a_region_gives_its_area_mean(saved, text, region, inside):
    model, path = saved
    inside.rename("mask").to_netcdf("mask.nc")
    written = forecast(f"--steps 3 --region {text}", path)
    assert_same(written, model.forecast(3, region=region))
    by_hand = model.forecast(3).where(inside).weighted(area_weights(FIELD)).mean(["lat", "lon"])
    assert_same(written, by_hand)


def test_mean_over_gives_only_whole_years(saved):
    model, path = saved
    written = forecast("--steps 30 --mean-over year", path)
    assert_same(written, model.forecast(30, mean_over="year"))
    by_hand = means_by_days(model.forecast(24), "YS")
    np.testing.assert_allclose(written, by_hand, rtol=1e-9)


def test_terciles_are_odds(saved):
    model, path = saved
    written = forecast("--steps 3 --terciles", path)
    assert_same(written, model.forecast(3, terciles=True))
    assert written.sizes["category"] == 3
    np.testing.assert_allclose(written.sum("category"), 1, rtol=1e-6)


def test_refit_changes_the_skill_as_in_python():
    run("run sst.nc --train 48 --method climatology --lead 1 --refit 12 --out out")
    written = xr.load_dataset("out/skill.nc")["rmse"]
    options = {"train": 48, "methods": ["climatology"], "leads": [1]}
    assert_same(written, co2_opinf.run_experiment(FIELD, refit=12, **options).skill["rmse"])
    # The field warms, so a climatology that is kept up to date errs less.
    assert written.item() < co2_opinf.run_experiment(FIELD, **options).skill["rmse"].item()
