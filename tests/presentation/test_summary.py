import numpy as np
import pandas as pd
import pytest
import xarray as xr
from samples import climate

import co2_opinf
from co2_opinf.field.calendar import DAY, Calendar
from co2_opinf.field.clock import Clock
from co2_opinf.presentation.wording import duration

FIELD = climate(60)
QUICK = {"anomaly": {"quadratic": False, "lags": 1, "penalty": 1}}
STANDARD = Calendar("standard")


def words(result):
    return " ".join(result.summary().split())


def row(result, name):
    (found,) = [text for text in result.summary().splitlines() if text.strip().startswith(name)]
    return [float(cell) for cell in found.split(name)[1].split()]


@pytest.mark.parametrize(
    ("clock", "steps", "expected"),
    [
        (Clock(STANDARD, 0, 1, month_offsets=(0,) * 12), 1, "1 month"),
        (Clock(STANDARD, 0, 3, month_offsets=(0,) * 12), 2, "6 months"),
        (Clock(STANDARD, 0, 1, month_offsets=(0,) * 12), 36, "3 years"),
        (Clock(STANDARD, 0, DAY / 4), 3, "18 hours"),
        (Clock(STANDARD, 0, DAY / 4), 8, "2 days"),
        (Clock(STANDARD, 0, 7 * DAY), 52, "364 days"),
        (Clock(STANDARD, 0, 730.5 * 3600), 3, "3 months"),
        (Clock(None, 0, 6), 2, "2 steps"),
    ],
)
def test_leads_are_in_plain_units(clock, steps, expected):
    assert duration(clock, steps) == expected


def test_acc_and_crps_stand_beside_the_best_references():
    methods = ["anomaly", "persistence", "trend"]
    result = co2_opinf.run_experiment(FIELD, methods=methods, settings=QUICK, leads=[1, 3])
    skill = result.skill
    np.testing.assert_allclose(row(result, "anomaly ACC"), skill["acc"][0], atol=0.005)
    np.testing.assert_allclose(row(result, "best ref. CRPS"), skill["crps"][1:].min("model"), 0.005)
    assert "lead 1 month 3 months" in words(result) and "falls to 1/e" in words(result)
    assert "conditional" not in words(result)


def test_gaps_and_masked_values_of_the_whole_record_are_reported_once():
    field = FIELD.copy()
    field[[5, 55]] = np.nan
    field[[7, 57], 0, 0] = -9999
    field = field.drop_isel(time=[10, 50, 51])
    text = words(
        co2_opinf.run_experiment(
            field, methods=["trend"], train=40, missing=-9999, bounds=(0, None)
        )
    )
    for note in ("Steps missing from the time axis: 3,", "Steps without any value: 2.", "Masked 2"):
        assert note in text and text.count(note.rstrip("23,.")) == 1
    assert "Forecasts are at least 0" in text


def test_runs_drivers_and_refits_are_stated():
    runs = xr.concat([FIELD, climate(60, seed=1)], pd.Index(["x", "y"], name="member"))
    result = co2_opinf.run_experiment(
        runs,
        runs="member",
        train=48,
        refit=6,
        methods=["anomaly", "scaling", "trend"],
        settings=QUICK,
        forcing={"emissions": pd.Series(np.arange(60.0) ** 2, FIELD.indexes["time"])},
        predictors={
            "index": co2_opinf.synthetic_xco2(60, (2, 2)).assign_coords(time=FIELD["time"])
        },
    )
    for text in (
        "SYNTHETIC",
        "2 runs along member: x and y",
        "Trained on 96 (2000-01-01 to 2003-12-01), tested on 24 (to 2004-12-01)",
        "Predictors: index",
        "given to 'anomaly', 'scaling'.",
        "conditional on the true forcing",
        "Refits: 1, one every 6 months",
    ):
        assert text in words(result)
    assert "Steps missing" not in words(result)
