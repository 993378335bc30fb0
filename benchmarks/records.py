"""The real records of the accuracy benchmark. docs/results.md lists their producers."""

from pathlib import Path
from typing import NamedTuple

import eofs.examples
import iris_sample_data
import numpy as np
import pandas as pd
import xarray as xr

MONTHLY, WEEKLY, ANNUAL = [1, 3, 6, 12], [1, 4, 12, 24, 48], [1, 3, 10]
PAPER_DATES = {"start": "2015-01-01", "end": "2021-10-30"}
NOAA, KENYA = "co2/noaa_mbl_co2.nc", "co2/oco2_monthly_kenya.nc"
ERSST, OLD_ERA5 = "fields/ersstv5_sst_monthly.nc", "fields/era5_oldcds_expver_int16.nc"
KAPLAN, PRESSURE = "seasonal/kaplan_ssta_pacific.nc", "seasonal/hadslp2_pacific.nc"
ORAS5, MAUNA_LOA = "seasonal/oras5_tropics_scaled.nc", "series/co2_mm_mlo.csv"
IRIS = Path(iris_sample_data.path)


class Case(NamedTuple):
    """A file, within the data folder or by its full path, and how to run an experiment on it."""

    source: str | Path
    leads: list[int] | None
    options: dict


MAIN_CASES = {
    "NOAA CO2, the paper's dates": Case(NOAA, WEEKLY, PAPER_DATES),
    "OCO-2 over Kenya": Case(KENYA, MONTHLY, PAPER_DATES),
    "NOAA CO2, 1979-2024": Case(NOAA, WEEKLY, {}),
    "AIRS CO2": Case("co2/airs_monthly.nc", MONTHLY, {}),
    "ERSST": Case(ERSST, MONTHLY, {}),
    "ERA5 temperature": Case("fields/era5_newcds_t2m_monthly.nc", MONTHLY, {}),
    "A1B temperature": Case("fields/a1b_tas_annual_360day.nc", ANNUAL, {}),
}
# Those whose default split leaves ten years or more to test on.
LONG_CASES = {
    "Mauna Loa CO2": Case(MAUNA_LOA, None, {"variable": "average"}),
    "Kaplan SST since 1950": Case(KAPLAN, None, {"start": "1950-01"}),
    "Pacific pressure since 1940": Case(PRESSURE, None, {"start": "1940-01"}),
    "A1B temperature": Case("fields/a1b_tas_annual_360day.nc", None, {}),
    "IPSL historical temperature": Case(
        "scenarios/tas_ann_IPSL-CM6A-LR_historical_r1i1p1f1_g025.nc", None, {"variable": "tas"}
    ),
}
# These two groups are set aside: change no method on the strength of their scores.
FURTHER_CASES = {
    "Navy zonal wind": Case("fields/navy_winds_monthly.cdf", MONTHLY, {"variable": "UWND"}),
    "Navy meridional wind": Case("fields/navy_winds_monthly.cdf", MONTHLY, {"variable": "VWND"}),
    "ERA5 Italy temperature": Case(OLD_ERA5, MONTHLY, {"variable": "t2m"}),
    "ERA5 Italy wind": Case(OLD_ERA5, MONTHLY, {"variable": "v10"}),
    "ERA5 Italy rain": Case(OLD_ERA5, MONTHLY, {"variable": "tp"}),
    "CESM2 polar temperature": Case("fields/cesm2_ta_plev_noleap.nc", MONTHLY, {}),
    "OC-CCI chlorophyll": Case("fields/occci_chl_changing_mask.nc", MONTHLY, {}),
    "COBE SST, 3 years": Case("fields/cobe_by_year", MONTHLY[:3], {}),
    "OSTIA SST, 4.5 years": Case(IRIS / "ostia_monthly.nc", MONTHLY[:3], {}),
    "E1 temperature": Case(IRIS / "E1_north_america.nc", ANNUAL, {}),
    "Winter Pacific SST": Case(
        eofs.examples.example_data_path("sst_ndjfm_anom.nc"), ANNUAL[:2], {}
    ),
    "Winter 500 hPa height": Case("fields/ncep_z500_djf_singleton_level.nc", ANNUAL, {}),
    "CORDEX daily temperature": Case("fields/cordex_tas_daily_rotated.nc", [1, 3, 10, 30], {}),
    "NCEP 6-hourly temperature": Case("fields/ncep_air_6hourly.nc", [1, 2, 4, 8], {}),
}
FRESH_CASES = {
    "CHIRPS rain, one season a year": Case("fields/chirps_prcp_iri_T.nc", [1], {}),
    "Darwin's SOI": Case(IRIS / "SOI_Darwin.nc", MONTHLY, {}),
    "Nino3.4 since 1950": Case("series/nino34.csv", MONTHLY, {}),
    "ORAS5 heat content": Case(ORAS5, MONTHLY, {"variable": "heat"}),
    "Kaplan SST before 1950": Case(KAPLAN, MONTHLY, {"end": "1949-12"}),
    "Pacific pressure before 1940": Case(PRESSURE, MONTHLY, {"end": "1939-12"}),
}
# File, variable and first year.
SEASONAL_FIELDS = {
    "Kaplan SST": (KAPLAN, "sst", "1950"),
    "OISST": ("seasonal/oisst_tropical_pacific.nc", "sst", None),
    "ORAS5 SST": (ORAS5, "sst", None),
    "pressure": (PRESSURE, "slp", "1940"),
    "sea ice": ("seasonal/mini_HadISST_ice.nc", "sic", None),
    "rain": ("seasonal/gpcp_australia.nc", "pr", None),
}


def dated_table(path):
    """A CSV file whose first column holds years or months."""
    return pd.read_csv(path, index_col=0, parse_dates=True, date_format="ISO8601").rename_axis(
        "time"
    )


def mauna_loa(data):
    """Monthly CO2 in ppm, in the whole years 1959-2025."""
    rows = pd.read_csv(data / MAUNA_LOA, comment="#").query("1959 <= year <= 2025")
    months = pd.PeriodIndex.from_fields(year=rows["year"], month=rows["month"], freq="M")
    return pd.Series(rows["average"].values, months.to_timestamp().rename("time"), name="co2")


def boundary_layer(data, latitude):
    """Monthly means of NOAA's marine boundary layer CO2, in ppm, near one latitude."""
    co2 = xr.load_dataset(data / NOAA)["co2"].sel(lat=latitude, method="nearest")
    return co2.to_series().resample("MS").mean()


def seasonal_field(data, name):
    file, variable, first = SEASONAL_FIELDS[name]
    return xr.load_dataset(data / file)[variable].sel(time=slice(first, None))


def climate_indices(data):
    """(time, index): the ten monthly indices of Zhao et al. (2024). The first is Nino3.4."""
    indices = xr.load_dataset(data / "series/XRO_indices_oras5.nc").drop_vars("month")
    return indices.to_dataarray("index", "indices").T.astype(float)


def ipsl_run(data, scenario, member):
    """Yearly temperature, 1850-2100: history, and then a scenario."""
    files = (
        data / f"scenarios/tas_ann_IPSL-CM6A-LR_{part}_r{member}i1p1f1_g025.nc"
        for part in ("historical", scenario)
    )
    return xr.concat([xr.load_dataset(file)["tas"] for file in files], "time")


def pathway(data, scenario):
    """Yearly emissions, CO2 and radiative forcing, 1850-2100."""
    return dated_table(data / f"scenarios/{scenario}.csv")


def cell_areas(field):
    """(lat, lon) shares of the area, found without the package that is on trial."""
    cosines = np.maximum(np.cos(np.deg2rad(field["lat"])), 1e-6)
    areas = cosines.broadcast_like(field.isel(time=0, drop=True))
    return areas / areas.sum()
