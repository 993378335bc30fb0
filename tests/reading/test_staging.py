import threading

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import climate

from co2_opinf import Error, open_field
from co2_opinf.opening import open_record
from co2_opinf.reading import datasets, hdf5, netcdf, staging
from co2_opinf.reading.selection import NOTHING_SAID

FIELD = climate(150, (6, 8))
FIELD[:, 0, :3] = FIELD[40] = FIELD[5::7, 2, 2] = np.nan


def read_as_bytes(patch):
    patch.setattr(netcdf, "_FEWEST_BYTE_VALUES", 0)
    patch.setattr(hdf5, "FEWEST_CHUNK_VALUES", 0)


@pytest.mark.parametrize("chunks", [(1, 6, 8), (150, 2, 3), (40, 4, 8)])
@pytest.mark.parametrize("in_memory_bytes", [0, 2**30])
@pytest.mark.parametrize("kind", ["bytes", "xarray", "zarr"])
def test_each_compressed_value_is_decoded_once(
    tmp_path, monkeypatch, chunks, in_memory_bytes, kind
):
    if kind == "zarr":
        FIELD.to_zarr(tmp_path / "z", encoding={"sst": {"chunks": chunks}}, consolidated=False)
    else:
        FIELD.to_netcdf(tmp_path / "z", encoding={"sst": {"zlib": True, "chunksizes": chunks}})
    if kind == "bytes":
        read_as_bytes(monkeypatch)
    monkeypatch.setattr(staging, "IN_MEMORY_BYTES", in_memory_bytes)
    monkeypatch.setattr(staging, "_SLAB_BYTES", 4000)
    reader = hdf5 if kind == "bytes" else datasets
    load, loads = reader._load, []

    def counted(*given):
        values, (rows, band) = load(*given), given[-2:]
        loads.append((rows[0] % chunks[0], (band.start or 0) % chunks[1], values.size))
        return values

    monkeypatch.setattr(reader, "_load", counted)
    record = staging.staged(open_record(tmp_path / "z", NOTHING_SAID), False)
    for rows in (np.arange(150), np.array([3, 90, 7])):
        np.testing.assert_array_equal(record.read(rows), FIELD.values.reshape(150, -1)[rows])
    assert len(loads) > 1 and np.sum(loads, axis=0).tolist() == [0, 0, FIELD.size]


def test_two_threads_decompress_while_the_caller_does_something_else(tmp_path, monkeypatch):
    FIELD.to_netcdf(tmp_path / "z", encoding={"sst": {"zlib": True, "chunksizes": (75, 6, 8)}})
    read_as_bytes(monkeypatch)
    monkeypatch.setattr(staging, "_SLAB_BYTES", 20_000)
    all_three, decompress = threading.Barrier(3, timeout=60), hdf5.zlib.decompress
    record = open_record(tmp_path / "z", NOTHING_SAID)

    def together(*given, **options):
        all_three.wait()
        return decompress(*given, **options)

    monkeypatch.setattr(hdf5.zlib, "decompress", together)
    with dask.config.set(num_workers=2):
        record = staging.staged(record, False, all_three.wait)
    np.testing.assert_array_equal(record.read(np.arange(150)), FIELD.values.reshape(150, -1))


@given(
    st.none() | st.tuples(st.integers(1, 20), st.integers(1, 6), st.integers(1, 8)),
    st.booleans(),
    st.booleans(),
    st.sampled_from(
        [
            {"dtype": "f8"},
            {"dtype": "f4", "_FillValue": 1e20},
            {"dtype": "f4", "_FillValue": None, "missing_value": 0.0},
            {"dtype": "f4", "_FillValue": -999.0, "scale_factor": np.float32(0.1)},
            {"dtype": "i2", "_FillValue": -32767, "scale_factor": 0.001, "add_offset": 285.0},
        ]
    ),
)
def test_bytes_equal_what_xarray_reads(tmp_path_factory, chunks, is_zipped, is_shuffled, packing):
    path = tmp_path_factory.mktemp("any") / "a.nc"
    storage = {"chunksizes": chunks, "zlib": is_zipped, "shuffle": is_shuffled} if chunks else {}
    FIELD[:20].to_netcdf(path, encoding={"sst": packing | storage})
    with pytest.MonkeyPatch.context() as patch:
        read_as_bytes(patch)
        patch.setattr(datasets, "_load", lambda *_: None)
        opened = open_field(path)
        for _ in range(2):
            np.testing.assert_allclose(opened, xr.load_dataarray(path), rtol=2e-7)


def test_a_damaged_chunk_is_named(tmp_path):
    path = tmp_path / "a.nc"
    climate(24, (70, 70)).to_netcdf(path, encoding={"sst": {"zlib": True}})
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(200))
    with pytest.raises(Error, match=r"a\.nc cannot be read"):
        open_field(path).compute()
