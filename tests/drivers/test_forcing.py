import numpy as np
import opinf
import pandas as pd
import pytest
import xarray as xr
from samples import rms, series

import co2_opinf
from co2_opinf import Error
from co2_opinf.drivers.forcing import forcing_history, read_forcing
from co2_opinf.field.spacing import infer_clock
from co2_opinf.reading.selection import Selection

YEARS = np.arange(200)
SCENARIOS = {
    "high": (YEARS / 100) ** 2,
    "peak": 2 * np.exp(-(((YEARS - 140) / 45) ** 2)),
    "flat": np.minimum(YEARS / 80, 1.2),
    "unseen": 1.5 * np.sin(YEARS / 70) ** 2,
}


def yearly(values, name="x"):
    return series(values, name, freq="YS")


def response(forcing, noise=0.05, seed=0):
    """x(t) = 0.9 x(t - 1) + 0.3 u(t) + noise."""
    values = 0.3 * forcing + np.random.default_rng(seed).normal(0, noise, len(forcing))
    for t in range(1, len(values)):
        values[t] += 0.9 * values[t - 1]
    return values


def runs_of(values):
    names = ["high", "peak", "flat"]
    return xr.concat([yearly(values(name)) for name in names], pd.Index(names, name="run"))


FORCING = runs_of(SCENARIOS.get).rename("u")
RUNS = runs_of(
    lambda name: response(SCENARIOS[name], seed=len(SCENARIOS[name].tobytes()) + ord(name[0]))
)


@pytest.fixture(scope="module")
def model():
    return co2_opinf.fit(RUNS, runs="run", forcing={"u": FORCING})


def what_if(model, scenario, **options):
    start = yearly(response(SCENARIOS["unseen"], noise=0))[:100]
    return model.forecast(100, initial=start, forcing={"u": yearly(scenario)}, **options)


def test_an_unseen_scenario_follows_the_true_response(model):
    truth = response(SCENARIOS["unseen"], noise=0)
    assert rms(what_if(model, SCENARIOS["unseen"]).values - truth[100:]) < 0.05
    assert model.timescales["decay"].iloc[0] == pytest.approx(-1 / np.log(0.9), rel=0.1)


def test_the_band_grows_as_a_scenario_leaves_the_training(model):
    widths = [
        what_if(model, factor * SCENARIOS["unseen"], quantiles=[0.05, 0.95])
        .diff("quantile")
        .values.max()
        for factor in (1, 4, 8)
    ]
    # The noise alone has the standard deviation 0.05 / sqrt(1 - 0.9²).
    assert 1 < widths[0] / (2 * 1.645 * 0.115) < 1.7
    assert 1.5 * widths[0] < widths[1] < widths[2] / 2


def test_forcings_that_rose_together_leave_their_separate_effects_in_doubt():
    rng = np.random.default_rng(0)
    a = SCENARIOS["peak"]
    b = a + rng.normal(0, 0.01, 200)
    model = co2_opinf.fit(yearly(response(a))[:150], forcing={"a": yearly(a), "b": yearly(b)})
    together, apart = (
        model.forecast(30, forcing={"a": yearly(a), "b": yearly(b + gap)}, quantiles=[0.05, 0.95])[
            :, -1
        ]
        for gap in (0, 0.5 * (YEARS >= 150))
    )
    assert np.ptp(apart.values) > 3 * np.ptp(together.values)
    assert apart[0] < response(a, noise=0)[179] < apart[1]


def test_a_forced_model_has_no_trend_of_its_own():
    forcing = np.where(YEARS < 150, SCENARIOS["high"] + 0.3 * np.sin(YEARS / 5), 0)
    model = co2_opinf.fit(yearly(response(forcing))[:150], forcing={"u": yearly(forcing)})
    assert abs(model.forecast(50)[-1]) < 0.3 and model.settings["degree"] == 0


def test_a_forced_sum_is_added_up():
    rng = np.random.default_rng(0)
    emissions = 1 + np.sin(YEARS / 15)
    stock = np.cumsum(0.5 * emissions + rng.normal(0, 0.05, 200))
    model = co2_opinf.fit(yearly(stock)[:150], forcing={"u": yearly(emissions)})
    np.testing.assert_allclose(
        model.forecast(50) - stock[149], 0.5 * emissions[150:].cumsum(), atol=0.6
    )


def test_a_forecast_continues_each_run_under_its_own_forcing(tmp_path):
    model = co2_opinf.fit(RUNS[:, :150], runs="run", forcing={"u": FORCING[::-1]})
    model.save(tmp_path / "model.nc")
    forecast = co2_opinf.load_model(tmp_path / "model.nc").forecast(50)
    assert forecast.dims == ("run", "time") and rms(forecast - RUNS) < 0.25
    one = model.forecast(50, initial=RUNS.sel(run="peak")[:150])
    np.testing.assert_allclose(one, forecast.sel(run="peak"))
    members = model.forecast(50, members=200)
    assert abs(np.corrcoef(members[:, :2, -1].T)[0, 1]) < 0.2


def test_runs_may_differ_in_length_and_no_pair_spans_two():
    # Each run holds its level for good; from one run to the next, the level flips.
    noise = np.random.default_rng(0).normal(0, 0.01, (12, 30))
    runs = xr.DataArray(
        noise + np.resize([1, -1], 12)[:, None],
        {"time": yearly(noise[0])["time"]},
        ("member", "time"),
        "x",
    )
    runs[::3, 20:] = runs[1, :4] = np.nan
    model = co2_opinf.fit(runs, runs="member", method="damped")
    assert model.settings["autocorrelation"] == pytest.approx(1, abs=0.003)
    forecast = co2_opinf.fit(runs, runs="member").forecast(2, members=3)
    assert forecast.dims == ("member", "run", "time")
    np.testing.assert_allclose(forecast.mean(["member", "time"]), np.resize([1, -1], 12), atol=0.35)


def test_an_experiment_with_forcing_and_runs_scores_scaling_and_a_users_rom():
    def rom():
        return opinf.ROM(opinf.models.DiscreteModel("cAB", solver=opinf.lstsq.L2Solver(1e-6)))

    padded, forcing = RUNS.copy(), FORCING.copy()
    padded[2, 180:] = forcing[2, 180:] = np.nan
    result = co2_opinf.run_experiment(
        padded, runs="run", forcing={"u": forcing}, train=150, roms={"mine": rom()}
    )
    rmse = result.scores["rmse"]
    assert rmse["anomaly"] < 0.25 < rmse["scaling"] < rmse["trend"]
    stock = rom().fit(list(RUNS.values[:, None, :150]), inputs=list(FORCING.values[:, None, :150]))
    paths = [
        stock.predict(x[149:150], 51, u[None, 149:])[0, 1:]
        for x, u in zip(RUNS.values, FORCING.values, strict=True)
    ]
    assert rmse["mine"] == pytest.approx(rms(paths - padded.values[:, 150:]))
    assert result.hindcast(steps=2).sizes == {"run": 3, "init": 50, "lead": 2}


@pytest.mark.parametrize(
    ("forcing", "message"),
    [
        (None, "does not cover 5 of the steps: 2100-01-01 to 2104-01-01"),
        ({"u": yearly(np.arange(203.0))}, "does not cover 2 of the steps: 2103"),
        (
            {"u": yearly(np.arange(210.0)).drop_isel(time=202)},
            "does not cover 1 of the steps: 2102",
        ),
        ({"u": yearly(np.where(np.arange(210) == 201, np.nan, 1))}, "1 of the steps: 2101"),
        ({"v": yearly(np.arange(210.0))}, "no forcing 'v': it was fitted with 'u'"),
        ({}, "lacks the forcing 'u'"),
        ({"u": yearly(np.ones(210)).assign_attrs(units="Gt")}, "is in 'Gt'"),
        ({"u": yearly(3.67 * np.append(SCENARIOS["high"], np.ones(9)))}, "other units"),
        ({"u": yearly(np.ones(210)).expand_dims(lat=[0, 1])}, "must be one series"),
        (yearly(np.ones(210)), "dictionary by name"),
    ],
)
def test_a_scenario_that_will_not_do_is_refused(forcing, message):
    known = yearly(SCENARIOS["high"]).assign_attrs(units="W m-2")
    model = co2_opinf.fit(RUNS[0], method="scaling", forcing={"u": known})
    with pytest.raises(Error, match=message):
        model.forecast(5, forcing=forcing)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forcing": {"u": FORCING[0, 10:]}}, "does not cover 10 of the steps: 1900"),
        ({"forcing": {"u": 0 * FORCING[0] + 2}}, "never changes"),
        ({"forcing": {"u": FORCING[0]}, "method": "paper"}, "takes no forcing"),
        ({"method": "scaling"}, "regresses on a forcing"),
        ({"runs": "member"}, "no dimension or coordinate 'member'"),
    ],
)
def test_a_forcing_that_nothing_can_be_learnt_from_is_refused(options, message):
    with pytest.raises(Error, match=message):
        co2_opinf.fit(RUNS[0].drop_vars("run"), **options)


@pytest.mark.parametrize("calendar", ["standard", "360_day", "noleap"])
def test_a_coarser_forcing_holds_and_a_finer_one_is_averaged(calendar):
    target = series(np.random.default_rng(0).random(36), calendar=calendar, use_cftime=True)
    clock = co2_opinf.fit(target, method="trend").clock
    days = pd.Series(np.arange(1200.0), pd.date_range("1900", periods=1200))
    given = {"years": pd.Series([3.0, 5, 4], [1900, 1901, 1902]), "days": days}
    values = forcing_history(read_forcing(given, Selection()), clock, (None,), np.arange(36)).values
    np.testing.assert_allclose(
        values.T, [np.repeat([3, 5, 4], 12), days.resample("MS").mean()[:36]]
    )


def test_years_as_bare_numbers_meet_a_dated_forcing():
    clock = infer_clock(np.arange(1900.0, 1910), None)[0]
    forcing = read_forcing({"u": yearly(np.arange(20.0), "u")}, Selection())
    np.testing.assert_allclose(
        forcing_history(forcing, clock, (None,), np.arange(10)).values[:, 0],
        np.arange(10),
        atol=1e-9,
    )
