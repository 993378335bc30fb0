import numpy as np
import pytest
from samples import climate

import co2_opinf
from co2_opinf import Error, open_field

FIELD = climate(24)
LATE = FIELD[12:]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (FIELD.assign_coords(time=FIELD["time"] + np.timedelta64(15, "D")), "not one record"),
        (LATE.to_dataset().assign_attrs(experiment_id="ssp585"), "ssp126 and ssp585"),
        ((LATE - 273.15).drop_attrs(), "one unit"),
        ((LATE * 100).drop_attrs(), "one unit"),
        (LATE.rename("SST"), "has SST and no sst"),
        (LATE.rename("tos"), "has tos and no sst"),
    ],
)
def test_a_file_that_does_not_continue_the_record_is_named(tmp_path, other, message):
    FIELD[:12].to_dataset().assign_attrs(experiment_id="ssp126").to_netcdf(tmp_path / "a.nc")
    other.to_netcdf(tmp_path / "b.nc")
    with pytest.raises(Error, match=rf"b\.nc.*{message}"):
        open_field(tmp_path, "sst")


def test_files_that_take_turns_beside_another_variable_and_a_sidecar(tmp_path):
    FIELD[::2].to_netcdf(tmp_path / "a.nc")
    FIELD[1::2].drop_attrs().to_netcdf(tmp_path / "b.nc")
    climate(40).rename("tas").to_netcdf(tmp_path / "c.nc")
    (tmp_path / "stations.csv").write_text("name\nmlo\n")
    np.testing.assert_array_equal(open_field(tmp_path, "sst"), FIELD)


def test_initial_is_the_models_variable_or_unnamed():
    model = co2_opinf.fit(FIELD[:20], method="persistence")
    np.testing.assert_allclose(model.forecast(1, initial=FIELD.rename(None))[0], FIELD[-1])
    with pytest.raises(Error, match="is tasmax"):
        model.forecast(1, initial=FIELD.rename("tasmax"))
