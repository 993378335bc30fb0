import shutil

import numpy as np
import pytest
import xarray as xr
from samples import climate

from co2_opinf import Error, open_field
from co2_opinf.reading.opening import variable_names

FIELD = climate(24)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_classic_file_is_refused_only_if_it_is_cut(tmp_path, form, unlimited):
    dataset, path = FIELD.to_dataset().assign_attrs(variables="sst"), tmp_path / "a.nc"
    dataset.to_netcdf(path, format=form, engine="netcdf4", unlimited_dims=unlimited)
    np.testing.assert_array_equal(open_field(path), FIELD)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Error, match="cut short"):
        open_field(path)


def test_groups_inherit_coordinates(tmp_path):
    FIELD.to_dataset().drop_vars("sst").to_netcdf(path := tmp_path / "a.nc")
    for group, shift in [("day", 1), ("night", 0)]:
        (FIELD + shift).drop_vars(FIELD.coords).to_netcdf(path, mode="a", group=group)
    assert variable_names(path) == ["day/sst", "night/sst"]
    xr.testing.assert_equal(open_field(path, "night/sst").compute(), FIELD)
    with pytest.raises(Error, match="day/sst, night/sst"):
        open_field(path)


@pytest.mark.filterwarnings("ignore")
def test_zeros_in_zarr_are_data_but_a_lost_chunk_is_not(tmp_path):
    rain, path = FIELD.where(FIELD > 288, 0).assign_attrs(units="mm"), tmp_path / "a.zarr"
    rain.to_zarr(path, zarr_format=2, encoding={"sst": {"_FillValue": 0, "chunks": (12, 4, 5)}})
    np.testing.assert_array_equal(open_field(path), rain)
    (path / "sst" / "1.0.0").unlink()
    with pytest.raises(Error, match="lacks 1 of the 2 chunks"):
        open_field(path)


def test_a_locked_file_in_a_folder_that_links_to_itself(tmp_path):
    fcntl = pytest.importorskip("fcntl")
    FIELD.to_netcdf(tmp_path / "a.nc")
    for name in ("here", "also"):
        (tmp_path / name).symlink_to(".")
    with (tmp_path / "a.nc").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        for source in (tmp_path, tmp_path / "**" / "*.nc"):
            np.testing.assert_array_equal(open_field(source), FIELD)


def test_a_folder_of_tables_beside_our_scores(tmp_path):
    series = FIELD[:, 0, 0].to_series()
    series[:12].to_csv(tmp_path / "a.csv")
    series[12:].to_csv(tmp_path / "b.csv")
    (tmp_path / "scores.csv").write_text("method,rmse\ntrend,1\n")
    np.testing.assert_allclose(open_field(tmp_path), series)


def test_grib_leaves_no_index_behind(real_data, tmp_path):
    pytest.importorskip("cfgrib")
    path = shutil.copy(real_data / "fields/era5-2mt-2019-03-uk.grib", tmp_path)
    expected = xr.open_dataarray(path, engine="cfgrib", indexpath="")
    np.testing.assert_array_equal(open_field(tmp_path)[:3], expected[:3])
    assert len(list(tmp_path.iterdir())) == 1
