import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import climate, on_grid

import co2_opinf
from co2_opinf import Error, open_field
from co2_opinf.reading import screening
from co2_opinf.reading.opening import open_record
from co2_opinf.reading.selection import Selection

FIELD = climate(60)
FLAGS = [-9999, -1000, -999.9, -99.99, 9999, 32767, -1e34, 9.999e20, -9999 - 273.15]
PLACES = [np.s_[7, 1, 2], np.s_[:, 0], np.s_[-1], np.s_[:, :3], np.s_[10:]]


def spoiled(field, place, value):
    copy = field.copy()
    copy[place] = value
    return copy


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_undeclared_flags_are_masked_wherever_they_lie(flag, dtype):
    for place in PLACES:
        field = spoiled(FIELD.astype(dtype), place, flag)
        np.testing.assert_array_equal(open_field(field), spoiled(field, place, np.nan))
        assert field.notnull().all()


@given(st.integers(0, 99), st.lists(st.sampled_from(FLAGS), min_size=1, max_size=3))
def test_flags_are_masked_in_any_order_of_reading_when_only_a_sample_is_seen(seed, flags):
    rng = np.random.default_rng(seed)
    is_flag = rng.random(FIELD.shape) < 0.1
    field = FIELD.where(~is_flag, rng.choice(flags, FIELD.shape))
    rows = rng.permutation(60)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(screening, "_SAMPLE_VALUES", 200)
        values = open_record(field, Selection()).read(rows)
    np.testing.assert_array_equal(values, FIELD.where(~is_flag).values.reshape(60, -1)[rows])


def real_extremes():
    rng, shape = np.random.default_rng(0), (240, 4, 5)
    rain = rng.gamma(0.5, 4, shape) * (rng.random(shape) < 0.2)
    day = np.maximum(np.sin(np.arange(240) * np.pi / 12), 0)[:, None, None]
    yield spoiled(rain, np.s_[9, 1, 1], 480)
    yield spoiled(rain, 9, 0)
    yield spoiled(rng.lognormal(-1, 1, shape), np.s_[9, 1], 99.99)
    yield day * rng.uniform(600, 800, shape)
    yield (np.arange(240) % 2)[:, None, None] * rng.uniform(600, 800, shape)
    yield spoiled(rng.uniform(-998, 0, shape), np.s_[9, 1, 1], -999)
    yield spoiled(rng.uniform(5000, 9990, shape), np.s_[9, 1, 1], 9999)
    yield spoiled(rng.uniform(275, 300, shape), np.s_[:, 0], 0)
    yield spoiled(rng.uniform(2, 30, shape), np.s_[::2, 0], -1.8)
    yield spoiled(rng.uniform(1005, 1020, shape), np.s_[9, 1, 1], 999.9)


@pytest.mark.parametrize("values", real_extremes())
def test_real_extremes_and_zeros_pass_untouched(values):
    np.testing.assert_array_equal(open_field(on_grid(values).rename("v").drop_attrs()), values)


@pytest.mark.parametrize("field", [FIELD, (FIELD - 288).assign_attrs(units="degC")])
def test_a_step_of_zeros_is_a_gap(field):
    np.testing.assert_array_equal(open_field(spoiled(field, 30, 0)), spoiled(field, 30, np.nan))


def test_a_doubtful_value_is_refused_with_both_ways_out():
    field = spoiled(FIELD - 273, np.s_[7, 0, 0], 99.9)
    with pytest.raises(Error, match=r"99\.9 at 2000-08-01, lat=-60.0, lon=0.0.*missing=99\.9"):
        co2_opinf.fit(field, method="trend")
    assert open_field(field, missing=[99.9, -5]).isnull().sum() == 1
    assert open_field(field, missing=np.nan).max() == 99.9


@pytest.mark.parametrize("missing", ["-9999", True, [1, "a"], {}])
def test_missing_must_be_numbers(missing):
    with pytest.raises(Error, match="missing must be"):
        open_field(FIELD, missing=missing)


def test_a_flag_under_another_attribute():
    field = spoiled(FIELD, np.s_[3, 1, 1], 285).assign_attrs(NoData_value="285.f")
    assert open_field(field).isnull().sum() == 1


def test_packed_integers_outside_their_valid_range():
    stored = spoiled(((FIELD - 270) * 4).astype("u1"), np.s_[3, 1], 253)
    stored.attrs.update(scale_factor=0.25, valid_range=np.array([0, 250], "u1"))
    np.testing.assert_array_equal(open_field(stored), stored.where(stored <= 250) / 4)


def test_a_flag_in_a_single_initial_step():
    model = co2_opinf.fit(FIELD[:50], method="damped")
    flagged, gappy = (spoiled(FIELD[-1], np.s_[1, 1], value) for value in (-9999, np.nan))
    xr.testing.assert_equal(model.forecast(2, initial=flagged), model.forecast(2, initial=gappy))


def test_notes_count_each_value_once():
    record = open_record(spoiled(FIELD, np.s_[7, 1], -9999), Selection())
    for _ in range(2):
        record.read(np.arange(60))
    assert record.notes == (
        "Masked 5 values of -9999 far outside the other values, first at 2000-08-01.",
    )
    assert record.select(np.arange(7)).notes == ()
