import copy
import pickle
from dataclasses import replace

import numpy as np
import opinf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import embedded

import co2_opinf
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.paper import search
from co2_opinf.methods.quadratic import integrate, right_hand_side

FIELD = co2_opinf.synthetic_xco2(900, (7, 12))
STATES = FIELD.values.reshape(900, -1).T
YEARS = np.arange(900) / 365.2425


def stock_rom(solver, scheme):
    parts = [{"scaling": "minmaxsym"}, {"centering": True}]
    return opinf.ROM(
        opinf.models.ContinuousModel("cAH", solver=solver),
        transformer=opinf.pre.TransformerPipeline(
            [opinf.pre.ShiftScaleTransformer(**p) for p in parts]
        ),
        basis=opinf.basis.PODBasis(num_vectors=5),
        ddt_estimator=opinf.ddt.UniformFiniteDifferencer(YEARS[:750], scheme),
    )


@pytest.fixture(scope="module")
def model():
    return co2_opinf.fit(FIELD[:750], method="paper")


def test_agrees_with_a_stock_rom_on_a_dense_svd(model):
    settings = model.settings
    plain = stock_rom(None, settings["scheme"]).fit(STATES[:, :750])
    factor = settings["latent_scale"] / np.abs(plain.encode(STATES[:, :750])).max()
    penalties = settings["penalty"] / factor ** np.repeat([0.0, 1, 2], [1, 5, 15])
    stock = stock_rom(opinf.lstsq.TikhonovSolver(penalties), settings["scheme"]).fit(
        STATES[:, :750]
    )

    squares = stock.basis.svdvals**2
    np.testing.assert_allclose(model.energy, squares[:5] / squares.sum(), rtol=1e-9)
    signs = np.sign(np.sum(stock.basis.entries * model.rom.basis.entries, axis=0))
    term_signs = np.concatenate([[1], signs, opinf.operators.QuadraticOperator.ckron(signs)])
    operators = signs[:, None] * stock.model.operator_matrix * term_signs
    np.testing.assert_allclose(
        model.rom.model.operator_matrix, operators, atol=1e-5 * np.abs(operators).max()
    )
    expected = stock.predict(STATES[:, 0], YEARS, rtol=1e-10, atol=1e-12)[:, 750:]
    forecast = model.forecast(150).values.reshape(150, -1).T
    np.testing.assert_allclose(forecast, expected, rtol=0, atol=1e-5 * np.ptp(STATES))


def test_rom_is_made_of_our_parts_and_reproduces_the_forecast(model):
    rom = model.rom
    assert type(rom) is opinf.ROM and isinstance(rom.model.solver, opinf.lstsq.L2Solver)
    assert isinstance(rom.transformer, co2_opinf.MinMaxCenterScaler)
    assert isinstance(rom.basis, co2_opinf.StreamingPODBasis)
    continued = rom.predict(STATES[:, 0], YEARS)[:, 750:]
    np.testing.assert_allclose(
        model.forecast(150).values.reshape(150, -1).T, continued, atol=1e-4, rtol=0
    )
    restarted = rom.predict(STATES[:, 799], YEARS[:11])[:, 1:]
    forecast = model.forecast(10, initial=FIELD[:800])
    np.testing.assert_allclose(forecast.values.reshape(10, -1).T, restarted, atol=1e-5, rtol=0)


def test_refitting_the_rom_gives_its_operators_again():
    rom = co2_opinf.fit(
        FIELD[:750], method="paper", scheme="ord2", latent_scale=0.1, penalty=0.1
    ).rom
    operators = rom.model.operator_matrix
    np.testing.assert_allclose(rom.fit(STATES[:, :750]).model.operator_matrix, operators, atol=1e-5)


def test_the_search_picks_what_opinfs_own_search_picks(monkeypatch):
    penalties = np.logspace(-2, 2, 9)
    stock = stock_rom(opinf.lstsq.L2Solver(), "ord2").fit_regselect_continuous(
        penalties,
        YEARS[:750],
        STATES[:, :750],
        gridsearch_only=True,
        test_time_length=YEARS[187],
        rtol=1e-6,
    )
    unscaled = np.abs(stock.encode(STATES[:, :750])).max()
    monkeypatch.setattr(search, "RELATIVE_PENALTIES", penalties / unscaled)
    ours = co2_opinf.fit(FIELD[:750], method="paper", scheme="ord2", latent_scale=unscaled)
    assert ours.settings["penalty"] == pytest.approx(stock.model.solver.regularizer)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(1, 4))
def test_the_batched_right_hand_side_is_opinfs(seed, modes, count):
    rng = np.random.default_rng(seed)
    operators = rng.standard_normal((modes, 1 + modes + modes * (modes + 1) // 2, count))
    states = rng.standard_normal((modes, count))
    c, a, h = np.split(operators[..., -1], [1, 1 + modes], axis=1)
    expected = (
        c[:, 0] + a @ states[:, -1] + opinf.operators.QuadraticOperator(h).apply(states[:, -1])
    )
    for given_operators in (operators, operators[..., -1]):
        np.testing.assert_allclose(right_hand_side(given_operators, states)[:, -1], expected)


def test_a_diverging_member_is_dropped_and_the_others_go_on():
    # dq/dt = q² is solved by q0 / (1 - q0 t).
    stretches = list(integrate(np.array([[0.0, 0, 1]]), np.array([[1.0], [-1]]), 320, 0.01, 1, 10))
    assert [len(members) for members, _ in stretches] == [2] * 6 + [1] * 14
    assert stretches[-1][1][-1, 0, 0] == pytest.approx(-1 / 4.2)


def exploding(growth, steps=60):
    return embedded(np.exp(growth * np.arange(steps))[:, None], noise=0)[0]


def test_if_every_candidate_diverges_fit_raises_and_an_experiment_goes_on():
    with pytest.raises(co2_opinf.DivergenceError, match="every setting"):
        co2_opinf.fit(exploding(0.3), method="paper", penalty=0)
    result = co2_opinf.run_experiment(exploding(0.3), settings={"paper": {"penalty": 0}})
    assert "diverged" in result.scores["note"]["paper"] and "diverged" in result.summary()
    assert result.scores["rmse"].isna().tolist() == [True] + [False] * 6


def test_a_forecast_that_diverges_later_raises():
    model = co2_opinf.fit(exploding(0.05), method="paper")
    np.testing.assert_allclose(model.forecast(5), exploding(0.05, 65)[60:], rtol=0.02)
    with pytest.raises(co2_opinf.DivergenceError, match="diverges at"):
        model.forecast(500)


def forecaster_with(linear, constant=(0, 0), slope=(0, 0), energy=(0.5, 0.5)):
    """dq/dt = c + A q on two cells, as if trained on steps 0 to 100 with latent values up to 1."""
    paper = co2_opinf.fit(FIELD[:101, 0, :2], method="paper", modes=2).first.forecaster
    design = paper.filler.design
    return replace(
        paper,
        modes=np.eye(2),
        energy=np.array(energy),
        matrix=np.column_stack([constant, linear, np.zeros((2, 3))]),
        filler=Baseline(design, np.array([0, design.slope]), np.array([(0.0, 0.0), slope])),
        lowest=-1,
        highest=1,
        dt=1,
        substeps=4,
        bound=5,
    )


def path_of(paper, start, origin=100, steps=150):
    return paper.paths(np.array([start], float), np.array([origin]), 1 + np.arange(steps))[0]


def test_a_swelling_cycle_is_stopped_soon_after_it_doubles():
    path = path_of(forecaster_with([[0.01, -0.5], [0.5, 0.01]]), (1, 0))
    sizes, exact = np.linalg.norm(path, axis=1), np.exp(0.01 * np.arange(1, 151))
    np.testing.assert_allclose(sizes[exact < 1.5], exact[exact < 1.5], rtol=1e-4)
    assert np.isnan(sizes[exact > 2.2]).all()


def test_a_steady_cycle_goes_on_from_a_start_larger_than_any_in_training():
    path = path_of(forecaster_with([[0, -0.5], [0.5, 0]]), (3, 0))
    np.testing.assert_allclose(np.linalg.norm(path, axis=1), 3, rtol=1e-3)


@pytest.mark.parametrize(("origin", "start"), [(100, 1), (250, 4.5)])
@pytest.mark.parametrize(("pace", "is_sound"), [(0, True), (1, True), (1.4, True), (5, False)])
def test_growth_may_keep_the_pace_of_the_trend_but_not_outrun_it(origin, start, pace, is_sound):
    paper = forecaster_with(np.zeros((2, 2)), (pace / 50, 0), slope=(1, 0), energy=(0.99, 0.01))
    end = path_of(paper, (start, 0), origin, steps=35)[-1, 0]
    np.testing.assert_allclose(end, start + pace * 35 / 50 if is_sound else np.nan)


def test_a_runaway_between_the_leads_that_are_asked_for_is_noticed():
    # This orbit is 4 times as tall as it is wide, and is back at its start after 20 steps.
    paper = forecaster_with(np.array([[0, -1 / 4], [4, 0]]) * np.pi / 10)
    assert np.isnan(paper.paths(np.array([[1.0, 0]]), np.array([100]), np.array([20]))).all()


def test_real_runaways_raise(real_data):
    sst = co2_opinf.fit(real_data / "fields/cobe_by_year", method="paper")
    assert sst.forecast(24).max() < 38
    with pytest.raises(co2_opinf.DivergenceError):
        sst.forecast(96)
    record = real_data / "co2/noaa_mbl_co2.nc"
    co2 = co2_opinf.fit(record, method="paper", end="1999-12")
    assert 375 < co2.forecast(240)[-1].mean() < 385
    with pytest.raises(co2_opinf.DivergenceError):
        co2.forecast(1, initial=record)


def test_the_settings_reproduce_the_model(model):
    again = co2_opinf.fit(FIELD[:750], method="paper", **model.settings)
    assert again.settings == model.settings
    np.testing.assert_array_equal(again.forecast(20), model.forecast(20))


@pytest.mark.filterwarnings("ignore:all operators initialized")
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_model_whose_rom_was_used_can_be_cloned(model, clone):
    expected = model.rom.predict(STATES[:, 0], YEARS[:9])
    twin = clone(model)
    np.testing.assert_array_equal(twin.forecast(3), model.forecast(3))
    np.testing.assert_allclose(twin.rom.predict(STATES[:, 0], YEARS[:9]), expected)
    assert model.rom.model.copy() == model.rom.model


def test_not_even_the_first_step_of_an_instant_runaway_is_given():
    assert np.isnan(path_of(forecaster_with(0.2 * np.eye(2)), (1, 0), steps=1)).all()
