"""Version 2 of the model file holds all of a model, under its checksum."""

import dataclasses

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from samples import climate

import co2_opinf
from co2_opinf.model_file.layout import FORECASTERS, TABLES
from co2_opinf.reading.selection import Selection


@pytest.mark.parametrize("kind", {**TABLES, **dict.fromkeys(FORECASTERS.values())})
def test_the_layout_has_every_field_of_a_stored_class(kind):
    is_dataclass = dataclasses.is_dataclass(kind)
    fields = [own.name for own in dataclasses.fields(kind)] if is_dataclass else kind._fields
    stored = [entry.split("=")[-1] for entry in TABLES[kind]]
    # A model's selection serves all its variables, which keep their own names and runs.
    elsewhere = ["variable", "preferred", "label", "units", "runs"] * (kind is Selection)
    assert sorted(stored + elsewhere) == sorted(fields)


@pytest.mark.parametrize("place", ["variable", "description"])
def test_edited_units_are_refused(place, tmp_path):
    co2_opinf.fit(climate(40), method="trend").save(path := tmp_path / "model.nc")

    def write_units(units):
        with netCDF4.Dataset(path, "a") as file:
            if place == "variable":
                file["model_field"].units = units
            else:
                text = file.model_description
                file.model_description = text.replace('"units": "K"', f'"units": "{units}"')

    write_units("K")
    assert co2_opinf.load_model(path).forecast(1).attrs["units"] == "K"
    write_units("degC")
    with pytest.raises(co2_opinf.ModelFileError, match="damaged"):
        co2_opinf.load_model(path)


def test_station_names_that_are_bytes_come_back_as_they_were(tmp_path):
    names = np.array([b"MLO", b"South Pole", "Ny-Ålesund".encode()])
    values = climate(40)[:, 0, :3]
    field = xr.DataArray(values.values, {"time": values["time"].values, "station": names}, name="x")
    co2_opinf.fit(field[:36], method="persistence").save(tmp_path / "model.nc")
    loaded = co2_opinf.load_model(tmp_path / "model.nc")
    assert loaded.forecast(1)["station"].values.tolist() == names.tolist()
    # The names also match the stations of a newer field that has them in another order.
    restarted = loaded.forecast(1, initial=field[:, ::-1])
    np.testing.assert_allclose(restarted.sel(station=names)[0], field[-1])


def test_stations_that_were_joined_along_a_pandas_index_can_be_loaded(tmp_path):
    one = climate(40)[:, 0, 0].reset_coords(drop=True)
    field = xr.concat([one, one + 1], pd.Index(["MLO", "SPO"], name="station"))
    co2_opinf.fit(field, method="persistence").save(tmp_path / "model.nc")
    ours = co2_opinf.load_model(tmp_path / "model.nc").forecast(1, region={"station": ["SPO"]})
    assert ours.item() == pytest.approx(float(one[-1]) + 1)
