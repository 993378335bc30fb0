"""Model files of earlier versions give the forecasts that those versions gave."""

import numpy as np
import pytest
import stored_models_v2 as v2
import xarray as xr
from stored_models_v1 import FOLDER, MODELS, questions

import co2_opinf
from co2_opinf.model_file import version1

FIELD = xr.load_dataarray(FOLDER / "field.nc")
EXPECTED = dict(np.load(FOLDER / "forecasts.npz"))


def differences(name, model):
    """By question, the largest difference from the released forecast."""
    found = {}
    for label, (options, kept) in questions(name, FIELD).items():
        values, expected = model.forecast(**options).isel(time=kept), EXPECTED[f"{name}_{label}"]
        assert np.array_equal(np.isnan(values), np.isnan(expected))
        # Members are drawn in single precision.
        found[label] = np.nanmax(np.abs(values - expected)) / (1e3 if "members" in label else 1)
    return found


@pytest.mark.parametrize("name", MODELS)
def test_version_1_gives_its_forecasts_and_keeps_them_when_saved_again(name, tmp_path):
    model = co2_opinf.load_model(FOLDER / f"{name}.nc")
    np.testing.assert_allclose(model.first.frame.weights, EXPECTED[f"{name}_weights"])
    model.save(tmp_path / "again.nc")
    for each in (model, co2_opinf.load_model(tmp_path / "again.nc")):
        assert {label: d for label, d in differences(name, each).items() if d > 1e-8} == {}


@pytest.mark.parametrize(
    ("constant", "mutant"),
    [
        ("LEVEL_SHARE_OF_SPAN", 0.05),
        ("SHORTEST_LEVEL_TIME", 1.6),
        ("LEVEL_WINDOW", 5),
        ("SHIFT_THRESHOLD", 4.4),
        ("QUADRATIC_REACH", 999),
        ("QUADRATIC_REACH", 1001),
        ("SLOPE_WANDER", 0.44),
        ("END_OF_CURVATURE", 1.6),
    ],
)
def test_the_stored_forecasts_depend_on_each_constant(constant, mutant, monkeypatch):
    monkeypatch.setattr(version1, constant, mutant)
    name = "short" if constant == "SHORTEST_LEVEL_TIME" else "every_member"
    assert max(differences(name, co2_opinf.load_model(FOLDER / f"{name}.nc")).values()) > 1e-6


EXPECTED_V2 = dict(np.load(v2.FOLDER / "forecasts.npz"))


def differences_v2(name, model):
    found = {}
    for label, question in v2.questions(name).items():
        values, expected = v2.answer(model, *question), EXPECTED_V2[f"{name}_{label}"]
        assert np.array_equal(np.isnan(values), np.isnan(expected))
        # A region's quantiles may come from members, which are drawn in single precision.
        found[label] = np.nanmax(np.abs(values - expected)) / (1e3 if label == "region" else 1)
    return found


@pytest.mark.parametrize("name", v2.MODELS)
def test_version_2_gives_its_forecasts_and_keeps_them_when_saved_again(name, tmp_path):
    model = co2_opinf.load_model(v2.FOLDER / f"{name}.nc")
    model.save(tmp_path / "again.nc")
    for each in (model, co2_opinf.load_model(tmp_path / "again.nc")):
        assert {label: d for label, d in differences_v2(name, each).items() if d > 1e-8} == {}


@pytest.mark.parametrize(
    ("name", "constant", "mutant"),
    [
        ("ice", "methods.marginal._MARGIN", 0.11),
        ("anomaly", "methods.anomaly.forecaster._MENDED_STEPS", 3),
        ("anomaly", "methods.anomaly.forecaster._HIDDEN_SHARE", 0.9),
        ("rain", "methods.distribution._SAMPLED_MEMBERS", 999),
        ("predicted", "forecasting.outlook._LEAD_IN", 0),
    ],
)
def test_version_2_notices_a_change_of_what_it_left_to_the_code(
    name, constant, mutant, monkeypatch
):
    monkeypatch.setattr(f"co2_opinf.{constant}", mutant)
    model = co2_opinf.load_model(v2.FOLDER / f"{name}.nc")
    assert max(differences_v2(name, model).values()) > 1e-6
