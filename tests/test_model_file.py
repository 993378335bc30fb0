import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from samples import climate

import co2_opinf
from co2_opinf.methods.catalogue import METHODS


@pytest.fixture
def path(tmp_path):
    co2_opinf.fit(climate(40), method="damped").save(tmp_path / "model.nc")
    return tmp_path / "model.nc"


@pytest.mark.parametrize("method", [name for name in METHODS if name != "scaling"])
def test_a_loaded_model_is_the_same_model(method, tmp_path):
    field = (
        climate(72).convert_calendar("360_day", align_on="date").assign_coords(height=2.0, run="r1")
    )
    field = field.assign_attrs(reviewed=True, history=None).where(field["lat"] < 70)
    model = co2_opinf.fit(field[:60], method=method)
    model.save(tmp_path / "model.nc")
    loaded = co2_opinf.load_model(tmp_path / "model.nc")
    assert (loaded.settings, loaded.provenance) == (model.settings, model.provenance)
    for options in ({}, {"initial": field}, *([{"members": 2}] if method == "anomaly" else [])):
        xr.testing.assert_identical(loaded.forecast(4, **options), model.forecast(4, **options))
    with netCDF4.Dataset(tmp_path / "model.nc") as file:
        assert not file.groups and file.format_version == 3


def test_a_new_process_forecasts_without_the_data_and_without_opinf(tmp_path):
    climate(60).to_netcdf(tmp_path / "sst.nc")
    model = co2_opinf.fit(tmp_path / "sst.nc")
    model.save(tmp_path / "model.nc")
    (tmp_path / "sst.nc").unlink()
    script = (
        "import sys, co2_opinf; co2_opinf.load_model('model.nc').forecast(5).to_netcdf('out.nc');"
        "assert 'opinf' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    xr.testing.assert_allclose(
        xr.load_dataarray(tmp_path / "out.nc"), model.forecast(5), rtol=1e-12
    )
    assert "sst.nc" in model.provenance["source"] and "opinf" in model.provenance["versions"]


def test_a_newer_version_is_refused(path):
    with netCDF4.Dataset(path, "a") as file:
        file.format_version = 4
    with pytest.raises(co2_opinf.ModelFileError, match=r"version 4.*Upgrade"):
        co2_opinf.load_model(path)


def test_a_changed_number_is_damage(path):
    maps = xr.load_dataset(path)["model_baseline_maps"].values
    content = path.read_bytes()
    assert maps.tobytes() in content
    path.write_bytes(content.replace(maps[1, :2].tobytes(), np.zeros(2).tobytes()))
    with pytest.raises(co2_opinf.ModelFileError, match="damaged"):
        co2_opinf.load_model(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_text("method,rmse"), "not a co2_opinf model"),
        (lambda path: climate(12).to_netcdf(path), "not a co2_opinf model"),
        (Path.unlink, "no model file"),
    ],
)
def test_what_is_not_a_model(path, spoil, message):
    spoil(path)
    with pytest.raises(co2_opinf.ModelFileError, match=message):
        co2_opinf.load_model(path)
