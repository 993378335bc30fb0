import netCDF4
import numpy as np
import pytest
import xarray as xr
from samples import EOFS, IRIS, climate

import co2_opinf
from co2_opinf import Error, open_field

FIELD = climate(24)


def test_every_kind_of_source_gives_the_same_field(tmp_path):
    (tmp_path / "years [a]").mkdir()
    files = [tmp_path / "years [a]" / name for name in ("b.nc", "a.nc")]
    FIELD[:12].to_netcdf(files[0])
    FIELD[12:].transpose("lon", "time", "lat").sortby("lat", ascending=False).to_netcdf(files[1])
    FIELD.chunk(lat=2).to_zarr(tmp_path / "store", consolidated=False)
    FIELD.to_netcdf(tmp_path / "one.cdf", format="NETCDF3_CLASSIC")
    on_disk = [
        files,
        files[0].parent,
        f"{tmp_path}/y*/*.nc",
        f"{files[0].parent}/?.nc",
        tmp_path / "store",
        str(tmp_path / "one.cdf"),
    ]
    for source in [*on_disk, FIELD, FIELD.to_dataset(), FIELD.chunk(time=5)]:
        opened = open_field(source)
        assert opened.chunks and (opened.name, opened.attrs) == (FIELD.name, FIELD.attrs)
        xr.testing.assert_equal(opened.transpose(*FIELD.dims).sortby("lat"), FIELD)


def test_files_of_one_step_with_a_scalar_time(tmp_path):
    for step in range(3):
        FIELD[step].to_netcdf(tmp_path / f"{step}.nc")
    xr.testing.assert_equal(open_field(tmp_path), FIELD[:3])


def test_several_variables_are_listed_but_not_what_describes_them():
    dataset = xr.Dataset(
        {"sst": FIELD, "ice": FIELD, "date": FIELD[:, 0, 0].drop_vars(["lat", "lon"])}
    )
    dataset["time_bnds"] = ("time", "nv"), np.zeros((24, 2))
    dataset["crs"] = 0
    with pytest.raises(Error, match=r"several variables .*: sst, ice\. "):
        open_field(dataset)
    with pytest.raises(Error, match=r"no variable 'SST'.*Choose from: sst, ice\."):
        open_field(dataset, variable="SST")
    assert open_field(dataset.drop_vars("ice")).name == "sst"


@pytest.mark.parametrize(
    ("names", "keep_attrs"),
    [
        (("TIME", "Latitude", "LONG"), False),
        (("valid_time", "nav_lat", "nav_lon"), False),
        (("a", "b", "c"), True),
    ],
)
def test_axes_are_found_by_name_or_by_metadata(names, keep_attrs):
    renamed = (FIELD if keep_attrs else FIELD.drop_attrs()).rename(
        dict(zip(FIELD.dims, names, strict=True))
    )
    expected = co2_opinf.run_experiment(FIELD, methods=["trend"]).scores
    np.testing.assert_allclose(
        co2_opinf.run_experiment(renamed.T, methods=["trend"]).scores, expected
    )


@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("f4", {}),
        ("f8", {}),
        ("f4", {"missing_value": np.float64(1e20)}),
        ("i2", {"scale_factor": 0.01, "add_offset": 280.0}),
        ("i2", {"scale_factor": 0.01, "add_offset": 280.0, "missing_value": np.int16(-999)}),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_fill_values_are_missing_with_or_without_an_attribute(tmp_path, dtype, attrs):
    path = tmp_path / "filled.nc"
    FIELD.to_dataset().drop_vars("sst").to_netcdf(path)
    with netCDF4.Dataset(path, "a") as file:
        variable = file.createVariable("sst", dtype, FIELD.dims)
        variable.setncatts(attrs)
        variable[:] = FIELD.values
        variable.set_auto_maskandscale(False)
        variable[3, 1, 2] = attrs.get("missing_value", netCDF4.default_fillvals[dtype])
    expected = FIELD.copy()
    expected[3, 1, 2] = np.nan
    for source in (path, xr.load_dataset(path), xr.load_dataset(path, decode_cf=False)):
        np.testing.assert_allclose(open_field(source), expected, atol=0.006)


def test_a_stale_valid_range_masks_nothing():
    assert open_field(FIELD.assign_attrs(valid_range=[-2, 45])).notnull().all()


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT"])
def test_a_file_cut_short_is_named(tmp_path, form):
    path = tmp_path / "cut.nc"
    FIELD.to_netcdf(path, format=form)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(Error, match=r"cut\.nc cannot be read"):
        open_field(path)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (FIELD.assign_attrs(units="degC"), "units of 'degC'"),
        (FIELD.assign_coords(lat=FIELD["lat"] + 1), "its lat differs"),
        (FIELD.convert_calendar("noleap"), "another calendar"),
    ],
)
def test_files_that_do_not_belong_together(tmp_path, other, message):
    FIELD[:12].to_netcdf(tmp_path / "a.nc")
    other[12:].to_netcdf(tmp_path / "b.nc")
    with pytest.raises(Error, match=rf"b\.nc.*{message}"):
        open_field(tmp_path)


def test_our_own_outputs_beside_the_data_are_not_more_data(tmp_path):
    FIELD.to_netcdf(tmp_path / "sst.nc")
    model = co2_opinf.fit(tmp_path, method="trend")
    model.save(tmp_path / "model.nc")
    model.write_forecast(model.forecast(3), tmp_path / "forecast.nc")
    assert len(open_field(tmp_path)) == 24
    assert len(open_field(tmp_path / "forecast.nc")) == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nowhere/*.nc", "matches no file"),
        ([], "empty"),
        (np.zeros((3, 3)), "not a source"),
        (FIELD[0].drop_vars("time"), "no time axis"),
        (FIELD[:0], "empty"),
        (FIELD.astype(complex), "not real numbers"),
        (__file__, "cannot be read"),
    ],
)
def test_what_is_not_a_field(source, message):
    with pytest.raises(Error, match=message):
        open_field(source)


@pytest.mark.parametrize(
    ("path", "variable"),
    [
        (IRIS / "A1B_north_america.nc", "air_temperature"),
        (IRIS / "ostia_monthly.nc", "surface_temperature"),
        (IRIS / "SOI_Darwin.nc", "SOI_Darwin"),
        (EOFS / "hgt_djf.nc", "z"),
        (EOFS / "sst_ndjfm_anom.nc", "sst"),
    ],
)
@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
def test_packaged_real_files_run_as_they_are(path, variable):
    with netCDF4.Dataset(path) as file:
        expected = file[variable][:].filled(np.nan)
    np.testing.assert_array_equal(open_field(path), expected)
    rmse = co2_opinf.run_experiment(path).scores["rmse"]
    assert rmse["anomaly"] < 1.1 * rmse["climatology"]


def test_a_real_curvilinear_ocean_in_a_file_per_month():
    field = open_field(IRIS / "NEMO", variable="tos")
    assert field.shape == (3, 330, 360) and field["nav_lat"].ndim == 2
    assert [date.month for date in field["time_counter"].values] == [1, 2, 3]


def test_wrf_keeps_its_grid_and_dates(tmp_path):
    dims = ("Time", "south_north", "west_east")
    lat, lon = (FIELD[name].broadcast_like(FIELD).values for name in ("lat", "lon"))
    times = FIELD["time"].dt.strftime("%Y-%m-%d_%H:%M:%S").values.astype("S19")
    wrf = {"T2": (dims, FIELD.values), "Times": ("Time", times)}
    xr.Dataset(wrf, {"XLAT": (dims, lat), "XLONG": (dims, lon)}).to_netcdf(tmp_path / "wrfout_d01")
    field = open_field(tmp_path)
    np.testing.assert_array_equal(field["Time"], FIELD["time"])
    np.testing.assert_array_equal(field["XLAT"], lat[0])


def test_files_of_different_single_levels_are_not_joined(tmp_path):
    FIELD[:12].assign_coords(plev=850, number=0).to_netcdf(tmp_path / "a.nc")
    FIELD[12:].assign_coords(plev=850, number=1).to_netcdf(tmp_path / "b.nc")
    assert len(open_field(tmp_path)) == 24
    FIELD[12:].assign_coords(plev=500).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(Error, match="its plev differs"):
        open_field(tmp_path)


def test_unsigned_bytes_with_a_signed_missing_value():
    raw = FIELD.copy(data=np.full(FIELD.shape, -100, "i1")).assign_attrs(
        _Unsigned="true", missing_value=-1
    )
    raw[0, 0, 0] = -1
    np.testing.assert_array_equal(open_field(raw)[0, 0, :2], [np.nan, 156])


def test_a_packed_file_is_named_and_not_skipped(tmp_path):
    FIELD.to_netcdf(tmp_path / "a.nc")
    (tmp_path / "b.nc.gz").touch()
    with pytest.raises(Error, match=r"b\.nc\.gz is packed"):
        open_field(tmp_path)
