"""Other people's files, with the counts and ranges that their README gives."""

import numpy as np
import pytest
from click.testing import CliRunner
from samples import REFERENCES, of_method

import co2_opinf
from co2_opinf.cli import main

PAPER_DATES = {"start": "2015-01-01", "end": "2021-10-30"}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("co2/noaa_mbl_co2.nc", "weights from cell bounds"),
        ("co2/oco2_monthly_kenya.nc", "XCO2 (mol CO2/mol dry) on 21 lat x 14 lon"),
        ("co2/airs_monthly.nc", "76 lat x 144 lon"),
        ("fields/ersstv5_sst_monthly.nc", "5,032 of 16,020 cells were left out"),
        ("fields/era5_newcds_t2m_monthly.nc", "Steps of 1 month"),
        ("fields/era5_oldcds_expver_int16.nc --variable t2m", "Steps of 1 month"),
        ("fields/ncep_air_6hourly.nc", "Steps of 6 hours"),
        ("fields/ncep_z500_djf_singleton_level.nc", "Steps of 1 year"),
        ("fields/navy_winds_monthly.cdf --variable UWND", "Steps of 30.44 days"),
        ("fields/a1b_tas_annual_360day.nc", "Steps of 1 year"),
        ("fields/cesm2_ta_plev_noleap.nc", "2 plev x 3 lat x 2 lon"),
        ("fields/chirps_prcp_iri_T.nc", "(to 2020-07-16)"),
        ("fields/occci_chl_changing_mask.nc", "Steps without any value: 1."),
        ("fields/cordex_tas_daily_rotated.nc", "weights from cell bounds"),
        ("fields/cobe_by_year", "Trained on 29"),
    ],
)
def test_runs_from_the_command_line(real_data, entry, expected):
    name, *options = entry.split()
    result = CliRunner().invoke(
        main, ["run", str(real_data / name), *options], catch_exceptions=False
    )
    assert result.exit_code == 0 and "'anomaly' is" in result.stdout
    assert expected in " ".join(result.stdout.split())


def test_overlapping_files_with_different_values_are_named(real_data):
    with pytest.raises(
        co2_opinf.Error, match=r"2099-12.*208012-209912\.nc and .*209912-212411\.nc"
    ):
        co2_opinf.open_field(real_data / "fields/hadgem2es_overlap")


def test_default_fill_values_are_missing(real_data):
    field = co2_opinf.open_field(real_data / "fields/cesm2_ta_plev_noleap.nc").compute()
    assert field.isnull().sum() == 3045
    np.testing.assert_allclose([field.min(), field.max()], [235.176, 275.103], atol=1e-3)


def test_land_stays_missing_and_constant_cells_constant(real_data):
    forecast = co2_opinf.fit(real_data / "fields/ersstv5_sst_monthly.nc").forecast(24)
    assert forecast[0].isnull().sum() == 5032
    assert (forecast.max("time") - forecast.min("time") < 1e-9).sum() == 194


def test_cells_with_two_years_of_values_are_kept(real_data):
    field = co2_opinf.open_field(real_data / "fields/occci_chl_changing_mask.nc").load()
    forecast = co2_opinf.fit(field).forecast(1)
    np.testing.assert_array_equal(forecast[0].notnull(), field.count("time") >= 24)


@pytest.mark.parametrize(
    ("name", "leads", "papers_rmse"),
    [
        ("noaa_mbl_co2.nc", [1, 4, 12, 24, 48], 3.2),
        ("oco2_monthly_kenya.nc", [1, 3, 6, 12], 0.85e-6),
    ],
)
def test_anomaly_halves_the_papers_error_and_matches_the_references(
    real_data, name, leads, papers_rmse
):
    result = co2_opinf.run_experiment(real_data / "co2" / name, leads=leads, **PAPER_DATES)
    rmse = result.scores["rmse"]
    assert 2 * rmse["anomaly"] < rmse["paper"] < papers_rmse
    best = of_method(result, REFERENCES)["rmse"].min("model")
    assert (of_method(result, "anomaly")["rmse"] < 1.05 * best).all()
