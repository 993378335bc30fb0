import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import climate

from co2_opinf.reading import hdf5, joining, staging
from co2_opinf.reading.opening import open_record, open_runs
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Selection

FIELD = climate(50, (6, 8))
FIELD[:, 0, :3] = FIELD[40] = np.nan
PACKED = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -1}


def as_if_large(patch, in_memory_bytes):
    patch.setattr(joining, "_FEWEST_BYTE_VALUES", 0)
    patch.setattr(hdf5, "FEWEST_CHUNK_VALUES", 0)
    patch.setattr(staging, "IN_MEMORY_BYTES", in_memory_bytes)
    patch.setattr(staging, "_SLAB_BYTES", 2000)


@given(
    st.none() | st.tuples(st.integers(1, 50), st.integers(1, 6), st.integers(1, 8)),
    st.booleans(),
    st.sampled_from([{}, {"dtype": "f4", "_FillValue": -5.0}, PACKED]),
    st.sampled_from([0, 2**30]),
)
def test_bytes_and_their_copy_equal_what_netcdf_reads(
    tmp_path_factory, chunks, zlib, packing, in_memory_bytes
):
    path = tmp_path_factory.mktemp("any") / "a.nc"
    FIELD.to_netcdf(path, encoding={"sst": {"zlib": zlib, "chunksizes": chunks, **packing}})
    expected = xr.load_dataarray(path).values.reshape(50, -1)[5:]
    rows = np.random.default_rng(0).integers(45, size=60)
    with pytest.MonkeyPatch.context() as patch:
        as_if_large(patch, in_memory_bytes)
        record = open_record(path, Selection()).select(np.arange(5, 50))
        assert isinstance(record.screens[0].readers[0], hdf5.ByteReader)
        for each in (record, staging.staged(record, False)):
            np.testing.assert_array_equal(each.read(rows), expected[rows])


@pytest.mark.parametrize(("chunks", "count"), [((1, 6, 8), 50), ((50, 2, 3), 9), ((20, 3, 8), 6)])
@pytest.mark.parametrize("in_memory_bytes", [0, 2**30])
def test_each_chunk_is_decompressed_once(tmp_path, monkeypatch, chunks, count, in_memory_bytes):
    FIELD.to_netcdf(tmp_path / "a.nc", encoding={"sst": {"zlib": True, "chunksizes": chunks}})
    as_if_large(monkeypatch, in_memory_bytes)
    calls, decompress = [], hdf5.zlib.decompress
    monkeypatch.setattr("zlib.decompress", lambda *a, **k: calls.append(1) or decompress(*a, **k))
    record = staging.staged(open_record(tmp_path / "a.nc", Selection()), False)
    np.testing.assert_array_equal(record.read(np.arange(50)), FIELD.values.reshape(50, -1))
    assert len(calls) == count


def test_runs_of_any_length_are_opened_joined_and_staged(tmp_path):
    xr.concat([FIELD[:30], FIELD[:30] + 1], "run").assign_coords(run=["a", "b"]).to_netcdf(
        tmp_path / "1.nc"
    )
    FIELD[30:].assign_coords(run="a").to_netcdf(tmp_path / "2.nc")
    (FIELD[:9] + 2).expand_dims(run=["c"]).to_netcdf(tmp_path / "3.nc")
    runs = open_runs(tmp_path, Selection(), "run")
    assert {label: len(run) for label, run in runs.items()} == {"a": 50, "b": 30, "c": 9}
    record = staging.staged(Record.concatenate([*runs.values()]), False)
    expected = np.concatenate([FIELD, FIELD[:30] + 1, FIELD[:9] + 2]).reshape(89, -1)
    np.testing.assert_array_equal(record.read(np.arange(89)), expected)
    assert list(open_runs(FIELD, Selection(), "run", record.grid)) == [None]
