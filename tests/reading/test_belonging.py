import os

import netCDF4
import numpy as np
import pytest
import xarray as xr
from samples import climate

import co2_opinf
from co2_opinf import Error, open_field
from co2_opinf.opening import open_record
from co2_opinf.reading.selection import NOTHING_SAID, Selection

FIELD = climate(48)
CELSIUS = FIELD.copy(data=FIELD.values - 273.15)


@pytest.fixture
def folder(tmp_path):
    def write(**files):
        for name, data in files.items():
            data.to_netcdf(tmp_path / f"{name}.nc")
        return tmp_path

    return write


def test_initial_must_be_the_models_variable(folder):
    model = co2_opinf.fit(FIELD, method="damped")
    other = (FIELD + 5).assign_attrs(FIELD.attrs).rename("skt")
    for source in (other, other.to_dataset(), folder(a=other)):
        with pytest.raises(Error, match=r"model is of sst.*skt"):
            model.forecast(1, initial=source)
    for source in (FIELD.rename("SST"), FIELD.rename(None), xr.merge([other, FIELD])):
        xr.testing.assert_allclose(model.forecast(1, initial=source), model.forecast(1))


@pytest.mark.parametrize(
    ("step", "shift"), [("MS", 14 * 24), ("D", 12), ("YS", 181 * 24), ("6h", 1)]
)
def test_two_scenarios_with_other_stamps(folder, step, shift):
    low = climate(48, time=xr.date_range("2000", periods=48, freq=step))
    high = low.assign_coords(time=low["time"] + np.timedelta64(shift, "h"))
    with pytest.raises(Error, match=r"(?=.*low\.nc)(?=.*high\.nc).*not one record"):
        open_field(folder(low=low, high=high))


def test_a_scenario_continues_history_but_not_another_scenario(folder):
    def run(rows, name):
        return FIELD[rows].to_dataset().assign_attrs(experiment_id=name)

    assert (
        len(open_field(folder(a=run(slice(20), "historical"), b=run(slice(20, 30), "ssp126"))))
        == 30
    )
    with pytest.raises(Error, match="ssp126 and ssp585"):
        open_field(folder(c=run(slice(30, 48), "ssp585")))


@pytest.mark.parametrize(("step", "files"), [("6h", 4), ("MS", 12), ("MS", 2), ("D", 2)])
def test_files_that_take_turns_are_one_record(folder, step, files):
    field = climate(48, time=xr.date_range("2000", periods=48, freq=step))
    source = folder(**{f"part{i}": field[i::files] for i in range(files)})
    xr.testing.assert_equal(open_field(source), field)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (FIELD, CELSIUS),
        (FIELD, CELSIUS.drop_attrs(deep=False)),
        (FIELD.drop_attrs(deep=False), CELSIUS.drop_attrs(deep=False)),
        (CELSIUS.assign_attrs(units="degC"), FIELD.assign_attrs(units="degC")),
        (FIELD.assign_attrs(units="hPa"), (FIELD * 100).drop_attrs(deep=False)),
    ],
)
def test_a_file_in_other_units_than_it_shows(folder, usual, odd):
    with pytest.raises(Error, match=r"b\.nc.*Convert them"):
        open_field(folder(a=usual[:20], b=odd[20:30], c=usual[30:])).compute()


def test_celsius_among_kelvin_within_one_array():
    with pytest.raises(Error, match=r"2003-.*kelvin and Celsius"):
        co2_opinf.fit(xr.concat([FIELD[:40], CELSIUS[40:]], "time"))


def test_files_without_units_that_are_alike_and_anomalies_in_kelvin(folder):
    assert len(open_field(folder(a=FIELD[:20], b=FIELD[20:].drop_attrs(deep=False)))) == 48
    xr.testing.assert_equal(open_field(CELSIUS), CELSIUS)


@pytest.mark.parametrize("name", ["SST", "tos"])
def test_a_file_that_would_be_skipped(folder, name):
    source = folder(a=FIELD[:40], b=FIELD[40:].rename(name))
    with pytest.raises(Error, match=r"b\.nc has steps that the other files lack"):
        open_field(source, variable="sst")


def test_another_variable_beside_ours_is_skipped_with_a_note(folder):
    source = folder(
        a=FIELD[:40], b=FIELD.rename("skt"), mask=FIELD[0].drop_vars("time").rename("lsm")
    )
    record = open_record(source, Selection("sst"))
    assert len(record) == 40 and record.notes == (f"Skipped {source / 'b.nc'}, without sst.",)


def edit(path):
    with netCDF4.Dataset(path, "a") as file:
        file["sst"][0, 0, 0] = 1


def replace(path):
    climate(48, seed=1).to_netcdf(path.with_name("new"))
    path.with_name("new").replace(path)


@pytest.mark.parametrize("change", [edit, replace, os.remove, lambda path: os.truncate(path, 99)])
@pytest.mark.parametrize("shape", [(4, 5), (40, 50)])
def test_a_file_that_changed_after_it_was_opened(folder, change, shape):
    path = folder(a=climate(48, shape)) / "a.nc"
    opened = open_field(path)
    change(path)
    with pytest.raises(Error, match=r"a\.nc has changed"):
        opened.compute()


def test_a_store_that_changed_after_it_was_opened(tmp_path):
    field, path, region = FIELD, tmp_path / "a.zarr", {"time": slice(20, 21)}
    field.chunk(time=1).to_zarr(path, consolidated=False)
    opened = open_field(path)
    newer = (field + 1).isel(region).drop_vars(["time", "lat", "lon"])
    newer.to_zarr(path, region=region, consolidated=False)
    with pytest.raises(Error, match="has changed"):
        opened.compute()


def test_an_opened_field_keeps_its_time_bounds_unless_its_dates_change(folder):
    edges = xr.date_range("2000", periods=49, freq="MS").values
    data = FIELD.to_dataset().assign(
        bounds=(("time", "nb"), np.column_stack([edges[:-1], edges[1:]]))
    )
    data = data.assign_coords(time=("time", edges[1:], {"bounds": "bounds"}))
    data["time"].encoding["units"] = "days since 2000-01-01"
    opened = open_field(folder(a=data))
    assert open_record(opened, NOTHING_SAID).calendar.stamps_ends
    later = open_record(opened.assign_coords(time=edges[1:]), NOTHING_SAID)
    assert later.label(0).startswith("2000-02") and not later.calendar.stamps_ends


def test_runs_from_a_dimension_or_from_files(folder):
    runs = xr.concat([FIELD, FIELD + 1], xr.DataArray(["r1", "r2"], dims="member", name="member"))
    for source in (runs, folder(a=runs[0, :20], b=runs[1], c=runs[0, 20:])):
        records = open_record(source, Selection(runs="member")).by_run()
        assert list(records) == ["r1", "r2"]
        for record, run in zip(records.values(), runs, strict=True):
            np.testing.assert_array_equal(record.read(np.arange(48)), run.values.reshape(48, -1))


def test_a_scenario_continues_the_run_that_it_names_and_no_other(folder):
    parent = {"parent_experiment_id": "historical", "parent_variant_label": "r2"}
    future = FIELD[20:].to_dataset().assign_attrs(parent, experiment_id="ssp1", variant_label="r9")
    past = FIELD[:20].to_dataset().assign_attrs(experiment_id="historical")
    xr.testing.assert_equal(
        open_field(folder(a=past.assign_attrs(variant_label="r2"), b=future)), FIELD
    )
    with pytest.raises(Error, match="variant_label is r1 and r9"):
        open_field(folder(a=past.assign_attrs(variant_label="r1")))


def test_units_name_a_source_without_any_and_contradict_none():
    bare = FIELD.drop_attrs(deep=False)
    assert "Sea (K)" in repr(co2_opinf.fit(bare, label="Sea", units="K", method="trend"))
    assert open_field(FIELD, units="kelvin").attrs["units"] == "K"
    with pytest.raises(Error, match="is in 'K', not 'degC'"):
        open_field(FIELD, units="degC")
