import dask
import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import climate, on_grid

import co2_opinf
from co2_opinf import Error, open_field
from co2_opinf.opening import open_record
from co2_opinf.reading.screening import Screen
from co2_opinf.reading.selection import Selection

SHAPE = (120, 6, 8)
KELVIN = climate(SHAPE[0], SHAPE[1:])
HOURS = np.arange(SHAPE[0])[:, None, None]


def rng():
    return np.random.default_rng(0)


def named(values, name="x", units=""):
    return (
        on_grid(np.broadcast_to(values, SHAPE).copy())
        .rename(name)
        .drop_attrs(deep=False)
        .assign_attrs(units=units)
    )


def rain():
    return rng().gamma(0.5, 4, SHAPE) * (np.random.default_rng(1).random(SHAPE) < 0.3)


def spoilt(field, where, value):
    field = field.copy()
    field.values[where] = value
    return field


def notes_of(source, **options):
    record = open_record(source, Selection(**options)).screened()
    record.read(np.arange(len(record)))
    return " ".join(record.notes)


FIELDS = {
    "kelvin": KELVIN,
    "celsius": named(KELVIN.values - 273.15, units="degC"),
    "anomaly": named(rng().normal(size=SHAPE)),
    "rain": named(rain()),
    "bloom": named(rng().lognormal(0, 1, SHAPE)),
    "ice": named(rng().normal(0.5, 0.6, SHAPE).clip(0, 1)),
    "mask": named(1.0 * (rng().random(SHAPE) < 0.5)),
    "moles": named(rng().normal(4e-4, 1e-6, SHAPE)),
}
PLACES = {
    "one value": np.s_[60, 2, 3],
    "whole cells": np.s_[:, :2],
    "most of the field": rng().random(SHAPE) < 0.9,
    "the last step": np.s_[-1],
}


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize("place", PLACES)
def test_common_flags_are_masked(name, place):
    for flag in (
        -9999,
        -999.9,
        -1000,
        -99.99,
        -1e34,
        1e15,
        9.999e20,
        99999,
        -32768,
        -9.99e8,
        -327.67,
    ):
        for dtype in ("f4", "f8"):
            field = FIELDS[name].astype(dtype)
            expected = spoilt(field, PLACES[place], np.nan)
            opened = open_field(spoilt(field, PLACES[place], flag))
            np.testing.assert_array_equal(opened, expected, err_msg=f"{flag} {dtype}")


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("rain", -1),
        ("ice", -1),
        ("ice", 255),
        ("anomaly", -9.99),
        ("anomaly", 99.9),
        ("kelvin", 0),
        ("kelvin", 999),
        ("kelvin", -1),
        ("celsius", -273.15),
        ("celsius", -9999 - 273.15),
        ("celsius", -9.99),
    ],
)
def test_smaller_flags_are_masked_where_they_cannot_be_real(name, flag):
    where = np.random.default_rng(2).random(SHAPE) < 0.02
    try:
        np.testing.assert_array_equal(open_field(spoilt(FIELDS[name], where, flag)).isnull(), where)
    except Error as error:
        assert name == "ice" and flag == 255 and "missing=255" in str(error)


def test_several_flags_are_counted_and_the_input_is_untouched():
    field = spoilt(spoilt(KELVIN, np.s_[3, :2], -9999), np.s_[3:5, 4, 0], -8888)
    notes, before = notes_of(field), field.copy()
    assert "16 values of -9999" in notes and "2 values of -8888" in notes and "2000-04" in notes
    xr.testing.assert_identical(field, before)


@pytest.mark.parametrize("flag", [99.9, 500, 12345, -5000])
def test_a_doubtful_value_is_refused_with_its_date_and_cell(flag):
    field = spoilt(FIELDS["celsius"], np.s_[12::9, 5, 0], flag)
    with pytest.raises(Error, match=rf"{flag} at 2001-01-01, lat=75.0, lon=0.0.*missing={flag}"):
        open_field(field).compute()
    assert open_field(field, missing=flag).isnull().sum() == 12
    np.testing.assert_array_equal(open_field(field, missing=np.nan), field)


@pytest.mark.parametrize(
    ("name", "steps", "flag"),
    [("celsius", np.s_[50:54], -5000), ("rain", np.s_[::20], 32700), ("rain", np.s_[50:60], 5000)],
)
def test_an_outage_with_an_unknown_flag_is_refused_in_training_and_later(name, steps, flag):
    clean = FIELDS[name][:, 1, 1]
    model = co2_opinf.fit(clean)
    for use in (co2_opinf.fit, lambda bad: model.forecast(1, initial=bad)):
        with pytest.raises(Error, match=f"missing={flag}"):
            use(spoilt(clean, steps, flag))
    assert model.forecast(1, initial=spoilt(clean, steps, flag), missing=flag).notnull().all()


def test_a_level_that_a_scenario_keeps_to_its_end_is_real():
    scenario = spoilt(FIELDS["anomaly"][:, 0, 0], np.s_[80:], 500)
    np.testing.assert_array_equal(open_field(scenario), scenario)


def test_a_plausible_flag_that_recurs_beyond_a_gap_is_refused():
    with pytest.raises(Error, match=r"missing=99\.9"):
        open_field(spoilt(named(rng().normal(5, 12, SHAPE))[:, 0, 0], np.s_[5::20], 99.9)).compute()


def test_a_negative_flag_is_masked_in_a_flow_that_is_larger_than_it():
    flow = named(rng().lognormal(8, 1, SHAPE))
    np.testing.assert_array_equal(open_field(spoilt(flow, -1, -999)), spoilt(flow, -1, np.nan))


SOUND = {
    "downpour": spoilt(named(rain()), np.s_[9, 1, 1], 1000),
    "downpour of nines": spoilt(named(rain() / 4), np.s_[9, 1, 1], 99.9),
    "three downpours": spoilt(named(rain()), np.s_[9:12, 1, 1], 480),
    "bloom": spoilt(FIELDS["bloom"], np.s_[9, 1, 1], 255),
    "dry days as two files unpack them": named(
        np.where(rain() > 0, rain(), np.where(HOURS < 60, 1e-19, -2e-17))
    ),
    "dry day": spoilt(named(rain()), 50, 0),
    "dry day in a wet place": spoilt(named(rng().gamma(0.7, 4, SHAPE), "pr", "mm"), 50, 0),
    "nights": named(np.maximum(np.sin(HOURS * np.pi / 12), 0) * rng().uniform(300, 900, SHAPE)),
    "six-hourly sun": named((HOURS % 4 > 1) * rng().uniform(300, 900, SHAPE)),
    "summers without snow": named(np.maximum(np.cos(HOURS / 2) + rng().normal(0, 0.1, SHAPE), 0)),
    "ice that is gone": named(np.maximum(1 - HOURS / 80 + rng().normal(0, 0.02, SHAPE), 0)),
    "zero on land": spoilt(KELVIN, np.s_[:, :2], 0),
    "a constant on land": spoilt(FIELDS["anomaly"], np.s_[:, :2], 500),
    "freezing point": spoilt(FIELDS["celsius"], np.s_[::3, 0], -1.8),
    "-999 in a wide range": spoilt(named(rng().normal(0, 600, SHAPE)), np.s_[::7, 1, 1], -999),
    "-999 at its end": named(rng().uniform(-1005, 0, SHAPE).clip(-999)),
    "pressure": named(rng().normal(1005, 3, SHAPE).round(1), units="hPa"),
    "saturation": named(rng().normal(80, 15, SHAPE).clip(0, 99.9), units="%"),
    "whole degrees": named(rng().normal(8, 6, SHAPE).round().clip(-1)),
    "categories": named(rng().integers(-1, 2, SHAPE)),
    "change since the start": named(HOURS * rng().uniform(0.5, 1, SHAPE[1:])),
    "growth": named(np.exp(HOURS / 5) * rng().uniform(1, 2, SHAPE[1:])).round(),
    "constant": named(np.full(SHAPE, 1000.0)),
    "spike": spoilt(KELVIN, np.s_[9, 1, 1], -7312.4),
}


@pytest.mark.parametrize("name", SOUND)
def test_real_extremes_pass_untouched(name):
    for field in (SOUND[name], SOUND[name][-30:], SOUND[name][:, 1, 1]):
        np.testing.assert_array_equal(open_field(field), field)


@given(st.integers(0, 999), st.integers(-12, 18), st.sampled_from(["f4", "f8"]))
def test_wild_noise_passes_at_any_scale(seed, power, dtype):
    field = named(np.random.default_rng(seed).standard_cauchy(SHAPE) * 10.0**power).astype(dtype)
    np.testing.assert_array_equal(open_field(field), field)


@pytest.mark.parametrize("steps", [np.s_[50], np.s_[-1], np.s_[40:46]])
def test_steps_of_zero_kelvin_are_gaps(steps):
    np.testing.assert_array_equal(
        open_field(spoilt(KELVIN, steps, 0)), spoilt(KELVIN, steps, np.nan)
    )


@pytest.mark.parametrize("name", ["celsius", "anomaly", "moles", "bloom"])
@pytest.mark.parametrize(
    ("steps", "date"), [(np.s_[50], "2004-03"), (np.s_[-1], "2009-12"), (np.s_[40:46], "2003-05")]
)
def test_steps_of_zeros_that_could_be_real_are_refused_until_declared(name, steps, date):
    field = spoilt(FIELDS[name], steps, 0)
    with pytest.raises(Error, match=f"0 at {date}.*missing=0"):
        open_field(field).compute()
    np.testing.assert_array_equal(open_field(field, missing=0), spoilt(field, steps, np.nan))


def test_a_long_stretch_of_zeros_is_refused():
    with pytest.raises(Error, match=r"0 at 2007-07.*missing=0"):
        open_field(spoilt(FIELDS["anomaly"], np.s_[90:], 0)).compute()


@pytest.mark.parametrize(("flag", "name"), [(-9999, "kelvin"), (0, "kelvin"), (-9999, "celsius")])
def test_flags_are_gaps_in_training_test_and_initial(flag, name):
    bad, gappy = (spoilt(FIELDS[name], np.s_[[20, 110, 119]], value) for value in (flag, np.nan))
    scores = [co2_opinf.run_experiment(each, methods=["damped"]).scores for each in (bad, gappy)]
    np.testing.assert_allclose(*scores)
    model = co2_opinf.fit(FIELDS[name][:100], method="damped")
    xr.testing.assert_allclose(*(model.forecast(2, initial=each[-3:]) for each in (bad, gappy)))


def test_a_flag_at_the_end_of_an_index():
    series = FIELDS["anomaly"][:, 0, 0].to_series()
    series.iloc[-1] = -9.99
    assert open_field(series).isnull().values.nonzero()[0].tolist() == [119]


def test_a_flag_that_the_sample_misses_is_masked_in_every_pass(monkeypatch):
    monkeypatch.setattr("co2_opinf.reading.record._SAMPLE_VALUES", 1)
    monkeypatch.setattr("co2_opinf.reading.record._BATCH_VALUES", 200)
    for step in range(50, 56):
        opened = open_field(spoilt(KELVIN, np.s_[step, 0, 0], -999))
        assert [int(opened.isnull().sum()) for _ in range(2)] == [1, 1]


@given(st.integers(0, 99), st.lists(st.sampled_from([-9999, -99.99, 32767, 1e34]), min_size=1))
def test_the_order_of_reading_changes_neither_values_nor_counts(seed, flags):
    random = np.random.default_rng(seed)
    is_flag, rows = random.random(SHAPE) < 0.1, random.permutation(120)
    record = open_record(
        KELVIN.where(~is_flag, random.choice(flags, SHAPE)), Selection()
    ).screened()
    for some in (rows[:9], rows, rows[::-1]):
        expected = KELVIN.where(~is_flag).values.reshape(120, -1)[some]
        np.testing.assert_array_equal(record.read(some), expected)
    assert sum(int(note.split()[1]) for note in record.notes) == is_flag.sum()


def test_a_source_that_reads_another_can_be_sampled():
    inner = open_field(KELVIN.round(0).chunk(time=30))
    with dask.config.set(num_workers=2):
        np.testing.assert_array_equal(open_field(inner[:, 1:]), KELVIN.round(0)[:, 1:])


@pytest.mark.parametrize("attribute", ["fill_value", "FillValue", "missing", "nodata", "_missing"])
def test_a_flag_under_another_attribute(attribute):
    field = spoilt(KELVIN, np.s_[4, 0], 285.5).assign_attrs({attribute: "285.5"})
    assert f"8 values of 285.5, as the attribute {attribute} declares" in notes_of(field)


@pytest.mark.parametrize("size", [8, 100])
@pytest.mark.parametrize(
    ("dtype", "attrs", "outside"),
    [
        ("u1", {"valid_range": np.uint8([0, 200]), "scale_factor": 0.5}, 201),
        ("i2", {"valid_min": np.int16(0), "scale_factor": -0.1, "add_offset": 3.0}, -2),
        ("i2", {"valid_max": np.int16(200), "_FillValue": np.int16(7)}, 210),
        ("f4", {"_FillValue": np.float32(-3)}, -3),
    ],
)
def test_stored_numbers_are_masked_as_netcdf_masks_them(tmp_path, dtype, attrs, outside, size):
    stored = rng().integers(0, 201, (120, 6, size)).astype(dtype)
    stored[rng().random(stored.shape) < 0.05] = outside
    on_grid(stored).assign_attrs(attrs).to_netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        expected = file["sst"][:].astype(float).filled(np.nan)
    opened = open_field(tmp_path / "a.nc")
    for _ in range(2):
        np.testing.assert_allclose(opened, expected, rtol=1e-6)


def test_missing_may_name_the_stored_number_or_its_value(tmp_path):
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32767}
    spoilt(KELVIN, np.s_[4, 0], 270).to_netcdf(tmp_path / "a.nc", encoding={"sst": packing})
    for missing in (270, -1000, [5, 270]):
        assert open_field(tmp_path / "a.nc", missing=missing).isnull().sum() == 8


@pytest.mark.parametrize("missing", ["-9999", True, {}, [None]])
def test_missing_must_be_numbers(missing):
    with pytest.raises(Error, match="missing must be"):
        open_field(KELVIN, missing=missing)


def test_what_a_clusters_workers_mask_is_counted(tmp_path):
    distributed = pytest.importorskip("distributed")
    spoilt(KELVIN, np.s_[[7, 90], 1, 1], -9999).to_netcdf(tmp_path / "a.nc")
    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
    cluster = distributed.LocalCluster(n_workers=1, protocol="tcp://", **options)
    with cluster, distributed.Client(cluster):
        assert "Masked 2 values of -9999" in repr(co2_opinf.fit(tmp_path, method="trend"))


def test_net_emissions_may_end_at_minus_one():
    emissions = named((11 - HOURS / 10).round(), "emissions")[:, 0, 0]
    np.testing.assert_array_equal(open_field(emissions), emissions)


@pytest.mark.parametrize(("name", "units"), [("Prague", "degC"), ("growth", "%"), ("price", "")])
@pytest.mark.parametrize("count", [1, 4])
def test_minus_one_is_real_unless_the_quantity_cannot_be_negative(name, units, count):
    values = spoilt(named(rng().normal(5, 2, SHAPE).round(1).clip(0.4))[:, 0, 0], np.s_[:count], -1)
    assert open_field(values.rename(name).assign_attrs(units=units)).notnull().all()
    assert open_field(values.rename("total_rain")).isnull().sum() == count


def test_a_month_at_the_freezing_point_every_year_is_real():
    lake = spoilt(FIELDS["celsius"], np.s_[1::12], 0)
    np.testing.assert_array_equal(open_field(lake), lake)


def test_test_steps_have_no_say_in_what_training_masks():
    flat = spoilt(named(rng().normal(400, 5, SHAPE)), np.s_[30, 0, 0], 999)
    rising = flat.copy()
    rising[100:] += 40 * HOURS[:20]
    for field in (flat, rising):
        model = co2_opinf.run_experiment(field, train=100, methods=["trend"]).models["trend"]
        assert model.provenance["range"][1] < 430


def test_a_saved_model_keeps_its_verdict_for_a_start_of_one_step(tmp_path):
    land = spoilt(KELVIN, np.s_[:, 0], 0)
    co2_opinf.fit(land[:-1], method="persistence").save(tmp_path / "m.nc")
    start = spoilt(land[-1:], np.s_[0, 3, :2], [0, -99.9])
    forecast = co2_opinf.load_model(tmp_path / "m.nc").forecast(1, initial=start)
    assert (forecast[0, 0] == 0).all() and (forecast[0, 1:] > 275).all()


def test_a_rising_record_passes_through_a_flags_number():
    rising = named(300.0 + HOURS**1.5)[:, 0, 0]
    at = int(np.abs(rising.values - 999).argmin())
    rising[at] = 999
    model = co2_opinf.fit(rising[:20], method="persistence")
    assert model.forecast(1, initial=rising[: at + 1]).item() == pytest.approx(999)


def test_a_leap_to_other_units_is_refused_where_a_drift_is_not():
    rising = named(300.0 + HOURS)[:, 0, 0]
    model = co2_opinf.fit(rising[:12], method="persistence")
    assert model.forecast(1, initial=rising).item() == pytest.approx(419)
    with pytest.raises(Error, match="model's units"):
        model.forecast(1, initial=rising.where(HOURS[:, 0, 0] < 100, 10 * rising))


def test_the_word_that_there_are_no_flags_travels_with_the_field(tmp_path):
    odd = spoilt(KELVIN, np.s_[-1, 0, 0], -999)
    opened = open_field(odd, missing=np.nan)
    opened.to_netcdf(tmp_path / "a.nc")
    for source in (opened, opened.compute(), opened[5:], tmp_path / "a.nc"):
        model = co2_opinf.fit(source, method="persistence", bounds=(None, None))
        for initial in (None, odd):
            assert model.forecast(1, initial=initial)[0, 0, 0] == pytest.approx(-999)
        assert model.forecast(1).attrs == KELVIN.attrs


def test_a_clean_block_is_read_once_and_looked_at_once(monkeypatch):
    record, looks = open_record(KELVIN, Selection()).screened(), []
    look = Screen._look
    monkeypatch.setattr(Screen, "_look", lambda *given: looks.append(1) or look(*given))
    monkeypatch.setattr(Screen, "_where", None)
    for _ in range(3):
        np.testing.assert_array_equal(record.read(np.arange(120)), KELVIN.values.reshape(120, -1))
    assert len(looks) == 1
