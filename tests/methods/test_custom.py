import numpy as np
import opinf
import pytest
from samples import area_weights, climate, embedded, of_method

import co2_opinf


def make_rom(continuous):
    model = opinf.models.ContinuousModel if continuous else opinf.models.DiscreteModel
    return opinf.ROM(
        model("cA", solver=opinf.lstsq.L2Solver(0.1)),
        transformer=opinf.pre.ShiftScaleTransformer(centering=True),
        basis=opinf.basis.PODBasis(num_vectors=3),
        ddt_estimator=opinf.ddt.UniformFiniteDifferencer(np.arange(100) / 12)
        if continuous
        else None,
    )


@pytest.mark.parametrize("continuous", [False, True])
def test_a_users_rom_is_scored_on_its_own_prediction(continuous, tmp_path):
    field = climate(120)
    result = co2_opinf.run_experiment(
        field, train=100, methods=["trend"], roms={"mine": make_rom(continuous)}
    )
    states = field.values.reshape(120, -1).T
    alone = make_rom(continuous).fit(states[:, :100])
    path = (
        alone.predict(states[:, 99], np.arange(21) / 12, rtol=1e-9)
        if continuous
        else alone.predict(states[:, 99], 21)
    )
    errors = path[:, 1:].T.reshape(field[100:].shape) - field[100:]
    rmse = np.sqrt((errors**2).weighted(area_weights(field)).mean())
    assert result.scores["rmse"]["mine"] == pytest.approx(float(rmse), rel=1e-4)
    assert of_method(result, "mine")["rmse"].notnull().all()
    assert "roms={...}" in result.save(tmp_path).read_text()


def test_a_diverging_rom_is_reported_in_its_row():
    field = embedded(np.exp(0.3 * np.arange(60))[:, None], noise=0.1)[0]
    result = co2_opinf.run_experiment(field, methods=["trend"], roms={"mine": make_rom(False)})
    assert "diverges" in result.scores["note"]["mine"]


@pytest.mark.parametrize(
    ("roms", "message"),
    [
        ({"mine": object()}, "must be an opinf.ROM"),
        ({"paper": make_rom(False)}, "another name"),
        ({"mine": opinf.ROM(opinf.models.ContinuousModel("A"))}, "needs a ddt_estimator"),
        ({"mine": opinf.ROM(opinf.models.DiscreteModel("AB"))}, "could not be fitted"),
    ],
)
def test_roms_that_cannot_be_used(roms, message):
    with pytest.raises(co2_opinf.Error, match=message):
        co2_opinf.run_experiment(climate(30), methods=[], roms=roms)


def test_roms_may_share_a_model_and_be_fitted_again():
    field, rom = climate(60), make_rom(False)
    wider = opinf.ROM(
        rom.model, transformer=rom.transformer, basis=opinf.basis.PODBasis(num_vectors=5)
    )
    alone = co2_opinf.run_experiment(field, methods=[], roms={"mine": rom})
    forecast = alone.models["mine"].forecast(3)
    both = co2_opinf.run_experiment(field, methods=[], roms={"mine": rom, "wider": wider})
    np.testing.assert_allclose(both.scores.loc["mine"], alone.scores.loc["mine"])
    np.testing.assert_array_equal(alone.models["mine"].forecast(3), forecast)
