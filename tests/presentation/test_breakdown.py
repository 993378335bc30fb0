import numpy as np
import pytest
from samples import climate

import co2_opinf
from co2_opinf.experiment.result import experiment_of
from co2_opinf.presentation.breakdown import by_cell, by_month
from co2_opinf.presentation.canvas import Canvas

FIELD = climate(200)


@pytest.fixture(scope="module")
def result():
    field = FIELD.where((FIELD["lat"] > -60) | (FIELD["lon"] > 0))
    settings = {"anomaly": {"quadratic": False, "lags": 1, "penalty": 1}}
    methods = ["anomaly", "persistence", "trend"]
    return co2_opinf.run_experiment(
        field, train=80, methods=methods, settings=settings, leads=[1, 6], refit=70
    )


def assert_agrees(ours, skill, result):
    best = result.skill["rmse"].drop_sel(model="anomaly").idxmin("model")
    assert ours.references == best.values.tolist()
    own = skill.sel(model="anomaly")
    np.testing.assert_allclose(ours.gain, 1 - own["rmse"] / skill["rmse"].sel(model=best))
    np.testing.assert_allclose(ours.acc, own["acc"])


def test_a_thinned_skill_map_is_part_of_the_whole_one(result):
    outcome = experiment_of(result).outcome()
    canvas = Canvas.of(outcome.frame).thinned(6)
    ours = by_cell(outcome, "anomaly", np.array([1, 6]), canvas.cells)
    assert ours.gain.shape == (2, 2, 3)
    assert_agrees(
        ours, result.skill_for(by="cell").sel(lat=canvas.y.values, lon=canvas.x.values), result
    )


def test_the_skill_by_month_is_from_every_start(result):
    ours = by_month(experiment_of(result).outcome(), "anomaly")
    assert ours.forecasts.sum(axis=1).tolist() == [119, 114]
    assert_agrees(ours, result.skill_for(by="month"), result)
