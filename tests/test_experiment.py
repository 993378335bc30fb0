import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import climate, on_grid

import co2_opinf
from co2_opinf import Error
from co2_opinf.methods import survey
from co2_opinf.oco2 import published
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE

FIELD = climate(72, (5, 6))
FIELD[:, 0, 0] = FIELD[::9, 2, 3] = np.nan


@pytest.fixture(scope="module")
def expected():
    with pytest.MonkeyPatch.context() as patch:
        # Fewer than the field has, so that the sample too must be indifferent to layout.
        patch.setattr(survey, "_SAMPLE_CELLS", (20, 20))
        yield co2_opinf.run_experiment(FIELD)


def assert_same(result, expected, unit=1):
    np.testing.assert_allclose(
        result.scores / [unit, unit, 1], expected.scores, rtol=1e-5, atol=1e-8
    )
    np.testing.assert_allclose(result.skill["crps"] / unit, expected.skill["crps"], rtol=1e-5)
    for name, model in result.models.items():
        assert model.settings == pytest.approx(expected.models[name].settings)


@settings(max_examples=6)
@given(st.permutations(FIELD.dims), st.sets(st.sampled_from(FIELD.dims)), st.permutations(range(6)))
def test_transposing_flipping_and_shuffling_change_no_score(expected, order, flipped, longitudes):
    changed = FIELD.isel(lon=list(longitudes)).isel({dim: slice(None, None, -1) for dim in flipped})
    assert_same(co2_opinf.run_experiment(changed.transpose(*order)), expected)


@settings(max_examples=4)
@given(st.permutations(range(72)), st.integers(2, 5))
def test_shuffling_into_overlapping_files_changes_no_score(
    expected, tmp_path_factory, steps, count
):
    folder = tmp_path_factory.mktemp("split")
    for number, part in enumerate(np.array_split(steps, count)):
        FIELD[[*part, steps[0]]].to_netcdf(folder / f"{number}.nc")
    assert_same(co2_opinf.run_experiment(folder), expected)


@settings(max_examples=6)
@given(st.sampled_from([1e-18, 1e-6, 1.8, 1e9]), st.sampled_from([0, -273.15, 1e4]))
def test_changing_units_changes_no_choice_and_no_relative_error(expected, unit, offset):
    assert_same(co2_opinf.run_experiment((FIELD + offset) * unit), expected, unit)


def test_changing_the_test_data_changes_no_fitted_number(expected, tmp_path):
    changed = FIELD.copy()
    changed[58:] = np.random.default_rng(0).normal(0, 1e3, changed[58:].shape)
    changed[60:, 3] = np.nan
    result = co2_opinf.run_experiment(changed)
    for name, model in result.models.items():
        alone = co2_opinf.fit(FIELD[:58], method=name)
        files = []
        for number, each in enumerate((model, expected.models[name], alone)):
            each.save(tmp_path / f"{number}.nc")
            files.append(xr.load_dataset(tmp_path / f"{number}.nc"))
        assert files[0].equals(files[1]) and files[0].equals(files[2])
        assert len({file.attrs["model_description"] for file in files}) == 1


@pytest.mark.parametrize(
    ("train", "count"),
    [(None, 58), (40, 40), (0.5, 36), (0.51, 37), ("2003-06", 42), ("2003-05-31", 41)],
)
def test_train_is_a_count_a_fraction_or_a_date(train, count):
    result = co2_opinf.run_experiment(FIELD, train=train, methods=["trend"])
    assert result.models["trend"].provenance["steps"] == count


def test_default_leads_run_from_one_step_to_a_cycle_or_more(expected):
    assert expected.skill["lead"].values.tolist() == [1, 2, 3, 6, 12]
    assert expected.skill["origins"].values.tolist() == [13, 12, 11, 8, 2]


def test_one_test_step_has_scores_but_no_restart(tmp_path):
    result = co2_opinf.run_experiment(FIELD, train=71)
    assert result.scores["rmse"].notna().all() and result.skill.sizes["lead"] == 0
    assert result.save(tmp_path).exists()


@pytest.mark.parametrize("steps", [11, 13, 17, 26])
@pytest.mark.parametrize("shape", [(1, 1), (3, 4)])
def test_very_short_records_neither_chase_noise_nor_lose_a_line(steps, shape):
    noise = np.random.default_rng(0).standard_normal((steps, *shape))

    def rmse(values):
        return co2_opinf.run_experiment(on_grid(280 + values), train=steps - 3).scores["rmse"]

    # The best forecast of white noise errs by 1; the last value errs by the root of 2.
    assert rmse(noise)["anomaly"] < 1.75
    # On a line, the last value errs by 1, 2 and 3. A dozen steps may be too few to trust a trend.
    limit = 1.05 * np.sqrt(14 / 3) if steps < 17 else 0.05
    assert rmse(np.arange(steps)[:, None, None] + 0.01 * noise)["anomaly"] < limit


def with_value(value, step):
    field = FIELD.copy()
    field[step] = value
    return field


@pytest.mark.parametrize(
    ("field", "options", "message"),
    [
        (FIELD[:5], {}, "Too few steps"),
        (FIELD, {"train": 3}, "Too few steps"),
        (FIELD, {"train": 72}, "test interval empty"),
        (FIELD, {"train": "2030-01"}, "test interval empty"),
        (FIELD, {"train": 1.5}, "not a count"),
        (FIELD, {"train": "June"}, "not a date"),
        (FIELD, {"start": "2030-01"}, "No step lies between"),
        (FIELD, {"modes": 30}, "more than the training data has"),
        (FIELD, {"modes": 30, "methods": ["anomaly"]}, "more than the training data has"),
        (FIELD, {"modes": 10**6}, "limit of 50"),
        (FIELD, {"modes": 0}, "whole number"),
        (FIELD, {"methods": ["arima"]}, "one of paper, anomaly"),
        (FIELD, {"methods": []}, "No method"),
        (FIELD, {"leads": [1, 14]}, "no forecast at lead 14"),
        (FIELD, {"leads": [0]}, "whole number"),
        (FIELD, {"period": 1}, "period must be"),
        (FIELD, {"settings": {"anomaly": {"order": 1}}}, "no setting 'order'"),
        (FIELD, {"settings": {"degree": 1}}, "go by a method"),
        (FIELD * np.nan, {}, "nothing but missing"),
        (with_value(np.nan, slice(58, None)), {}, "test interval holds nothing"),
        (with_value(np.inf, 7), {}, "infinite values at 2000-08-01"),
        (with_value(-np.inf, 70), {}, "infinite values at 2005-11-01"),
        (FIELD * 0, {}, "never changes"),
    ],
)
def test_refusals_name_their_cause(field, options, message):
    with pytest.raises(Error, match=message):
        co2_opinf.run_experiment(field, **options)


def test_the_whole_chain_runs_from_an_empty_cache(earthdata):
    result = co2_opinf.run_experiment(end="2015-02", progress=False)
    direct = co2_opinf.run_experiment(co2_opinf.synthetic_xco2(59, (19, 36)))
    np.testing.assert_allclose(result.scores, direct.scores, rtol=1e-5)
    requests = len(earthdata.requests)
    january = co2_opinf.load_oco2("2015-01", "2015-01")
    assert (len(january), january.attrs["units"], len(earthdata.requests)) == (31, "ppm", requests)


def test_published_figures_appear_only_for_the_papers_record_and_split(tmp_path, monkeypatch):
    paths = co2_opinf.write_granules(tmp_path, 20, (5, 6))
    for name, value in {"FULL_GRID": (5, 6), "PAPER_DAYS": 20, "PAPER_TRAINING_DAYS": 16}.items():
        monkeypatch.setattr(published, name, value)
    monkeypatch.setattr(published, "PAPER_END", "2015-01-20")

    def is_quoted(source, **options):
        return "98.9%" in co2_opinf.run_experiment(source, methods=["paper"], **options).summary()

    assert not is_quoted(paths)
    for path in paths:
        with netCDF4.Dataset(path, "a") as file:
            file["XCO2"].delncattr(SYNTHETIC_ATTRIBUTE)
    assert is_quoted(paths) and is_quoted(co2_opinf.open_field(paths))
    assert not is_quoted(paths, train=15)
    assert not is_quoted(co2_opinf.open_field(paths).compute())


@pytest.mark.parametrize(
    "options", [{"train": 5000}, {"train": "2030-01"}, {"leads": [900]}, {"variable": "CH4"}]
)
def test_a_wrong_argument_is_refused_before_any_download(earthdata, options):
    with pytest.raises(co2_opinf.SettingError):
        co2_opinf.run_experiment(**options)
    assert not earthdata.requests
