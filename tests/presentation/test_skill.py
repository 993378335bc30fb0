"""The report's figures of skill show what `skill_for` gives."""

import numpy as np
import pytest
from matplotlib.collections import QuadMesh
from samples import climate

import co2_opinf
from co2_opinf.presentation import skill

FIELD = climate(200) - 2 * np.arange(200)[:, None, None] / 200


@pytest.fixture(scope="module")
def result():
    field = FIELD.where((FIELD["lat"] > -60) | (FIELD["lon"] > 0))
    settings = {"anomaly": {"quadratic": False, "lags": 1, "penalty": 1}}
    methods = ["anomaly", "persistence", "trend"]
    return co2_opinf.run_experiment(
        field, train=80, methods=methods, settings=settings, leads=[1, 6, 7], refit=70
    )


def assert_agrees(gain, acc, scores, result):
    best = result.skill["rmse"].drop_sel(model="anomaly").idxmin("model").sel(lead=scores["lead"])
    assert skill._best_references(result.outcome(), scores["lead"].values) == best.values.tolist()
    own = scores.sel(model="anomaly")
    np.testing.assert_allclose(gain, 100 * (1 - own["rmse"] / scores["rmse"].sel(model=best)))
    np.testing.assert_allclose(acc, own["acc"])


def test_a_thinned_skill_map_is_part_of_the_whole_one(result, monkeypatch):
    monkeypatch.setattr(skill, "_MAP_CELLS", 6)
    panels = skill.draw_by_place(result.outcome(), "anomaly").axes[:4]
    maps = np.array([axes.findobj(QuadMesh)[0].get_array().filled(np.nan) for axes in panels])
    assert maps[::2].shape == (2, 2, 3)
    whole = result.skill_for(by="cell", leads=[1, 6])
    assert_agrees(maps[::2], maps[1::2], whole.thin(lat=2, lon=2), result)


def test_the_skill_by_month_is_from_every_start(result):
    gain, acc = (
        axes.images[0].get_array()
        for axes in skill.draw_by_month(result.outcome(), "anomaly").axes[:2]
    )
    scores = result.skill_for(by="month")
    assert scores["origins"].sum("month").values.tolist() == [119, 114, 113]
    assert_agrees(gain, acc, scores, result)
