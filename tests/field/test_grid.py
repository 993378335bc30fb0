import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from samples import climate

from co2_opinf import Error
from co2_opinf.field.grid import Grid
from co2_opinf.field.units import same_units

FIELD = climate(2).assign_coords(lon=[0, 72.1, 180, 216.3, 359.9])


def positions(field, other):
    ours, theirs = (Grid.of(each, each["time"], xr.Dataset()) for each in (field, other))
    return ours.positions_in(theirs, "b.nc", "a.nc")


@given(
    st.permutations(range(4)),
    st.permutations(range(5)),
    st.sampled_from([0, 180, 360]),
    st.sampled_from(["f4", "f8"]),
)
def test_cells_are_found_in_any_order_and_longitude_convention(rows, columns, shift, dtype):
    other = FIELD.isel(lat=rows, lon=columns)
    other = other.assign_coords(lon=((other["lon"] + shift) % 360 - shift).astype(dtype))
    np.testing.assert_array_equal(other.isel(positions(FIELD, other)), FIELD)
    np.testing.assert_array_equal(FIELD.isel(positions(other, FIELD)), other)


def test_longitudes_of_a_curvilinear_grid_in_either_convention():
    lon = FIELD["lon"].broadcast_like(FIELD[0]).variable
    east, both = (
        FIELD.drop_vars("lon").assign_coords(nav_lon=each)
        for each in (lon, (lon + 180) % 360 - 180)
    )
    assert positions(east, both) == {}


@pytest.mark.parametrize(("name", "shift"), [("lon", 0.05), ("lon", 180), ("lat", 360)])
def test_other_cells_are_refused(name, shift):
    with pytest.raises(Error, match=f"b.nc is not on the same grid.*{name} differs"):
        positions(FIELD, FIELD.assign_coords({name: FIELD[name] + shift}))


def test_stations_are_matched_by_name():
    field = FIELD[:, 0].rename(lon="site").assign_coords(site=list("cabed"))
    assert list(positions(field, field.sortby("site"))["site"]) == [2, 0, 1, 4, 3]
    with pytest.raises(Error, match="site differs"):
        positions(field, field.assign_coords(site=list("cabez")))


@pytest.mark.parametrize(
    "spellings",
    [
        ("kg m-2 s-1", "kg/m2/s", "kg m**-2 s**-1", "kg.m^-2.s^-1", "kg m⁻² s⁻¹"),
        ("degC", "°C", "degrees C", "Celsius", "degree_Celsius", "deg_C"),
        ("K", "kelvin", "degK", "Kelvin"),
        ("ppm", "ppmv", "PPM", "1e-6", "umol/mol", "µmol mol-1"),
        ("hPa", "mb", "millibars", "mbar"),
        ("mm/day", "mm d-1", "mm day-1"),
        ("PSU", "psu"),
        ("%", "percent"),
    ],
)
def test_one_unit_in_many_spellings(spellings):
    assert all(same_units(one, other) for one in spellings for other in spellings)


@pytest.mark.parametrize(
    "pair",
    [
        "degC,K",
        "ppm,ppb",
        "ppm,mol/mol",
        "kg/kg,mol/mol",
        "Pa,hPa",
        "mPa,MPa",
        "s,Hz",
        "psu,DU",
        "%,1",
        "unknown,K",
    ],
)
def test_other_units_are_refused(pair):
    with pytest.raises(Error, match=r"b\.nc is in units of"):
        positions(*(FIELD.assign_attrs(units=units) for units in pair.split(",")))
