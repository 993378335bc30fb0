import os
import pickle
import shutil
import subprocess
import sys

import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from samples import climate

from co2_opinf import Error, open_field
from co2_opinf.opening import open_record
from co2_opinf.reading.selection import NOTHING_SAID

FIELD = climate(24)
CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def write_raw(path, form, dtype="f8", cells=5, is_unlimited=False, **attrs):
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("time", None if is_unlimited else 24)
        file.createDimension("x", cells)
        file.setncatts({"title": "odd", **attrs})
        file.createVariable("time", "f8", "time")[:] = np.arange(24)
        file.createVariable("v", dtype, ("time", "x"))[:] = values = 1 + np.indices(
            (24, cells)
        ).sum(0)
        file["v"].setncatts({"levels": np.int16([1, 2, 3]), **attrs})
    return values


@given(
    st.sampled_from([*CLASSIC, "NETCDF4", "NETCDF4_CLASSIC"]),
    st.sampled_from(["i1", "i2", "f4", "f8"]),
    st.integers(1, 7),
    st.booleans(),
    st.floats(0, 1),
)
def test_any_netcdf_is_read_whole_and_refused_if_cut(
    tmp_path_factory, form, dtype, cells, is_unlimited, share
):
    path = tmp_path_factory.mktemp("any") / "a.nc"
    values = write_raw(path, form, dtype, cells, is_unlimited)
    np.testing.assert_array_equal(open_field(path), values)
    # Up to three bytes at the end are padding.
    os.truncate(path, int(share * (path.stat().st_size - 4)))
    with pytest.raises(Error, match=r"a\.nc cannot be read.*cut short"):
        open_field(path).compute()


def test_a_cut_file_that_xarray_opened(tmp_path):
    write_raw(path := tmp_path / "a.nc", "NETCDF3_CLASSIC")
    os.truncate(path, path.stat().st_size - 80)
    with xr.open_dataset(path) as dataset, pytest.raises(Error, match="cut short"):
        open_field(dataset)


@pytest.mark.parametrize("form", [*CLASSIC, "NETCDF4"])
@pytest.mark.parametrize("name", ["variables", "dimensions", "groups"])
def test_attributes_named_like_the_librarys_own(tmp_path, form, name):
    values = write_raw(tmp_path / "a.nc", form, **{name: "v"})
    np.testing.assert_array_equal(open_field(tmp_path), values)


@pytest.mark.parametrize("shape", [(4, 5), (60, 50)])
def test_a_file_that_cannot_be_locked(tmp_path, shape):
    fcntl = pytest.importorskip("fcntl")
    (field := climate(24, shape)).to_netcdf(tmp_path / "a.nc")
    with (tmp_path / "a.nc").open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        xr.testing.assert_equal(open_field(tmp_path), field)


def test_a_file_with_text_that_xarray_holds_open(tmp_path):
    FIELD.assign_coords(tag=("time", np.array(["a"] * 24, object))).to_netcdf(tmp_path / "a.nc")
    script = "import xarray, co2_opinf; held = xarray.open_dataset('a.nc'); held.tag.values"
    script += "; co2_opinf.open_field('a.nc').values; held.sst.values" * 3
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("pattern", ["", "**/*.nc"])
def test_links_to_the_folder_and_its_parent_lead_nowhere(tmp_path, pattern):
    (folder := tmp_path / "data").mkdir()
    FIELD.to_netcdf(folder / "a.nc")
    climate(24, seed=1).to_netcdf(tmp_path / "other.nc")
    for name, target in {"here": ".", "also": ".", "up": "..", "loop": "loop"}.items():
        (folder / name).symlink_to(target)
    xr.testing.assert_equal(open_field(folder / pattern), FIELD)


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_groups_inherit_coordinates_and_are_named_where_ambiguous(tmp_path, name):
    def write(groups):
        tree = xr.DataTree.from_dict({"/": FIELD.coords.to_dataset(), **groups})
        (tree.to_zarr if "zarr" in name else tree.to_netcdf)(tmp_path / name, mode="w")
        return tmp_path / name

    xr.testing.assert_equal(open_field(write({"a/b": FIELD.to_dataset()})), FIELD)
    path = write({"day": FIELD.to_dataset(), "night": (FIELD - 1).to_dataset()})
    xr.testing.assert_equal(open_field(path, "night/sst"), FIELD - 1)
    for wanted in (None, "sst", "ice"):
        with pytest.raises(Error, match="day/sst, night/sst"):
            open_field(path, wanted)


def test_a_variable_is_preferred_to_its_own_uncertainty():
    assert open_field(xr.Dataset({"sst_error": FIELD, "sst": FIELD})).name == "sst"


def write_grib(path, levels=("surface",)):
    eccodes = pytest.importorskip("eccodes")
    values = np.random.default_rng(0).integers(270, 290, (5, 31, 16)).astype(float)
    with path.open("wb") as file:
        for level in levels:
            for day, step in enumerate(values):
                message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
                eccodes.codes_set(message, "typeOfLevel", level)
                eccodes.codes_set(message, "dataDate", 20200101 + day)
                eccodes.codes_set_values(message, step.ravel())
                eccodes.codes_write(message, file)
                eccodes.codes_release(message)
    return values


@pytest.mark.parametrize("name", ["a.grib", "download"])
def test_grib_is_read_and_no_index_is_left(tmp_path, name):
    values = write_grib(tmp_path / name)
    field = open_field(tmp_path)
    np.testing.assert_array_equal(field, values)
    assert field["time"].dt.day.values.tolist() == [1, 2, 3, 4, 5]
    assert [*tmp_path.iterdir()] == [tmp_path / name]
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 100)
    with pytest.raises(Error, match="cut short"):
        open_field(tmp_path)


def test_grib_with_two_kinds_of_level(tmp_path):
    values = write_grib(tmp_path / "a.grib", ["surface", "tropopause"])
    with pytest.raises(Error, match=r": surface/t, tropopause/t\."):
        open_field(tmp_path)
    np.testing.assert_array_equal(open_field(tmp_path, "tropopause/t"), values)
    assert len([*tmp_path.iterdir()]) == 1


def test_grib_without_its_library_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "a.grib").write_bytes(b"GRIB\0\0\0\2")
    monkeypatch.setitem(sys.modules, "cfgrib", None)
    with pytest.raises(Error, match=r"\[grib\]"):
        open_field(tmp_path)


def write_store(path, values, version, **options):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    for name, data, dims in [
        ("v", values, ["time", "x"]),
        ("time", np.arange(len(values)), ["time"]),
    ]:
        own = options if name == "v" else {}
        if version == 3:
            group.create_array(name, data=data, dimension_names=dims, **own)
        else:
            group.create_array(name, data=data, **own).attrs["_ARRAY_DIMENSIONS"] = dims
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_dry_days_that_zarr_leaves_out_are_zeros(tmp_path, version):
    rng = np.random.default_rng(0)
    rain = rng.gamma(1, 3, (100, 12)) * (rng.random((100, 12)) < 0.3)
    rain[::9] = 0
    np.testing.assert_array_equal(
        open_field(write_store(tmp_path / "a", rain, version, chunks=(1, 12))), rain
    )


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("wet", [1, 0.5])
def test_a_lost_chunk_is_not_zeros(tmp_path, version, wet):
    rng = np.random.default_rng(0)
    values = rng.gamma(1, 3, (100, 12)) * (rng.random((100, 12)) < wet)
    path = write_store(tmp_path / "a", values, version, chunks=(10, 12))
    (path / "v" / ("3.0" if version == 2 else "c/3/0")).unlink()
    with pytest.raises(Error, match="lacks 1 of the 10 chunks of v"):
        open_field(path)


def test_a_lost_chunk_of_gaps_is_reported_and_one_of_dates_refused(tmp_path):
    path = tmp_path / "a.zarr"
    FIELD.chunk(time=6).to_zarr(path, consolidated=False, encoding={"time": {"chunks": 6}})
    shutil.rmtree(path / "sst/c/1")
    assert "lacks 1 of the 4 chunks of sst" in open_record(path, NOTHING_SAID).notes[0]
    np.testing.assert_array_equal(
        open_field(path).isnull().all(["lat", "lon"]), np.arange(24) // 6 == 1
    )
    (path / "time/c/2").unlink()
    with pytest.raises(Error, match="chunks of time"):
        open_field(path)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_record_can_be_sent_to_another_process(tmp_path, form):
    FIELD.to_netcdf(tmp_path / "a.nc", format=form)
    record = pickle.loads(pickle.dumps(open_record(tmp_path, NOTHING_SAID)))
    np.testing.assert_array_equal(record.read(np.arange(24)), FIELD.values.reshape(24, -1))


def test_tables_in_files_and_in_pandas(tmp_path):
    table = FIELD[:, 0, :2].to_pandas().set_axis(["a", "b"], axis=1)
    table.iloc[3, 1] = -99.99
    table[:10].to_csv(tmp_path / "first.csv")
    table[10:].to_csv(tmp_path / "second.csv")
    (tmp_path / "README.txt").write_text("Two stations.")
    for source in (tmp_path, table, table["b"], table.reset_index()):
        field = open_field(source, "b")
        np.testing.assert_allclose(field, table["b"].replace(-99.99, np.nan))
        np.testing.assert_array_equal(field["time"], FIELD["time"])


def test_notes_on_the_time_axis_reach_the_record():
    years = xr.DataArray(
        FIELD.values[:, 0, 0].reshape(2, 12), {"year": [2000, 2001], "month": range(1, 13)}
    )
    assert "month" in " ".join(open_record(years, NOTHING_SAID).notes)
