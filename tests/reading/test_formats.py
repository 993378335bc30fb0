import os
import pickle
import shutil
import subprocess
import sys

import h5py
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


def write_virtual(folder):
    with h5py.File(folder / "part.bin", "w") as file:
        file["v"] = FIELD.values
    layout = h5py.VirtualLayout(FIELD.shape, float)
    layout[:] = h5py.VirtualSource("part.bin", "v", FIELD.shape)
    with h5py.File(folder / "a.nc", "w") as file:
        virtual = file.create_virtual_dataset("v", layout, fillvalue=0)
        for dim, (name, size) in zip(virtual.dims, FIELD.sizes.items(), strict=True):
            file[name] = np.arange(size)
            file[name].make_scale(name)
            dim.attach_scale(file[name])
    return folder / "a.nc"


def test_a_virtual_dataset_is_read_from_beside_it_and_refused_without_that(tmp_path):
    np.testing.assert_array_equal(open_field(path := write_virtual(tmp_path)), FIELD)
    (tmp_path / "part.bin").unlink()
    with pytest.raises(Error, match=r"from part\.bin, which is not there"):
        open_field(path)


def test_a_bug_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    FIELD.to_netcdf(tmp_path / "a.nc")
    monkeypatch.setattr("co2_opinf.reading.datasets.read_time", lambda *_: {}["bug"])
    with pytest.raises(KeyError):
        open_field(tmp_path)


@pytest.mark.parametrize("version", [2, 3])
def test_a_mask_whose_chunks_zarr_leaves_out(tmp_path, version):
    land = (FIELD["lat"] > 50) & (FIELD["lon"] > 100)
    masked = FIELD.assign_coords(land=land, depth=land * 5)
    masked.chunk(lat=2).to_zarr(tmp_path / "a", zarr_format=version, consolidated=False)
    np.testing.assert_array_equal(open_field(tmp_path / "a"), FIELD)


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
    FIELD.chunk(time=6).to_zarr(
        path, consolidated=False, encoding={"time": {"chunks": 6}, "sst": {"fill_value": np.nan}}
    )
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
