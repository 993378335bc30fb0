"""A user's ROM may be built from opinf's less common parts."""

import numpy as np
import opinf
import pytest
from samples import area_weights, climate

import co2_opinf

FIELD = climate(60)
STATES = FIELD.values.reshape(60, -1).T


def make_rom(part, steps=48):
    parts = {
        "transformer": opinf.pre.ShiftScaleTransformer(centering=True),
        "basis": opinf.basis.PODBasis(num_vectors=3),
    }
    if part == "BasisMulti":
        parts["basis"] = opinf.basis.BasisMulti(
            [opinf.basis.PODBasis(num_vectors=count) for count in (2, 3)]
        )
    elif part == "TransformerMulti":
        parts["transformer"] = opinf.pre.TransformerMulti(
            [
                opinf.pre.ShiftScaleTransformer(centering=True, scaling=scaling)
                for scaling in ("standard", "maxabs")
            ]
        )
    else:
        parts["ddt_estimator"] = opinf.ddt.InterpDerivativeEstimator(np.arange(steps) / 12)
    model = opinf.models.ContinuousModel if "ddt_estimator" in parts else opinf.models.DiscreteModel
    return opinf.ROM(model("cA", solver=opinf.lstsq.L2Solver(0.1)), **parts)


@pytest.mark.parametrize(
    ("part", "steps"),
    [
        ("BasisMulti", 48),
        ("TransformerMulti", 48),
        ("InterpDerivativeEstimator", 48),
        # The estimator's time domain need not be as long as the training data.
        ("InterpDerivativeEstimator", 20),
    ],
)
def test_forecast_and_score_are_those_of_opinf_alone(part, steps):
    alone = make_rom(part).fit(STATES[:, :48])
    if alone.ddt_estimator is None:
        path = alone.predict(STATES[:, 47], 13)
    else:
        path = alone.predict(STATES[:, 47], np.arange(13) / 12, rtol=1e-9, atol=1e-9)
    expected = FIELD[48:].copy(data=path[:, 1:].T.reshape(FIELD[48:].shape))

    roms = {"mine": make_rom(part, steps)}
    result = co2_opinf.run_experiment(FIELD, train=48, methods=[], leads=[1], roms=roms)
    model, weights = result.models["mine"], area_weights(FIELD)
    np.testing.assert_allclose(model.forecast(12), expected, rtol=0, atol=1e-4)
    np.testing.assert_allclose(
        model.forecast(12, region={"lat": (0, 90)}),
        expected.sel(lat=slice(0, 90)).weighted(weights[2:]).mean(["lat", "lon"]),
        rtol=0,
        atol=1e-4,
    )
    rmse = np.sqrt(((expected - FIELD[48:]) ** 2).weighted(weights).mean())
    assert result.scores["rmse"]["mine"] == pytest.approx(float(rmse), rel=1e-4)
