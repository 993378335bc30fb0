"""The tables of docs/results.md: how well `anomaly` forecasts real records.

    python benchmarks/accuracy.py DATA [--every MONTHS]

DATA is a folder with the co2/ and fields/ files that docs/results.md lists.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import eofs.examples
import iris_sample_data
import numpy as np

import co2_opinf

REFERENCES = ["persistence", "climatology", "trend", "damped"]
MONTHLY, WEEKLY, ANNUAL = [1, 3, 6, 12], [1, 4, 12, 24, 48], [1, 3, 10]
PAPER_DATES = {"start": "2015-01-01", "end": "2021-10-30"}
NOAA, KENYA = "co2/noaa_mbl_co2.nc", "co2/oco2_monthly_kenya.nc"
OLD_ERA5 = "fields/era5_oldcds_expver_int16.nc"

MAIN_CASES = {
    "NOAA CO2, the paper's dates": (NOAA, WEEKLY, PAPER_DATES),
    "OCO-2 over Kenya": (KENYA, MONTHLY, PAPER_DATES),
    "NOAA CO2, 1979-2024": (NOAA, WEEKLY, {}),
    "AIRS CO2": ("co2/airs_monthly.nc", MONTHLY, {}),
    "ERSST": ("fields/ersstv5_sst_monthly.nc", MONTHLY, {}),
    "ERA5 temperature": ("fields/era5_newcds_t2m_monthly.nc", MONTHLY, {}),
    "A1B temperature": ("fields/a1b_tas_annual_360day.nc", ANNUAL, {}),
}
FURTHER_CASES = {
    "Navy zonal wind": ("fields/navy_winds_monthly.cdf", MONTHLY, {"variable": "UWND"}),
    "Navy meridional wind": ("fields/navy_winds_monthly.cdf", MONTHLY, {"variable": "VWND"}),
    "ERA5 Italy temperature": (OLD_ERA5, MONTHLY, {"variable": "t2m"}),
    "ERA5 Italy wind": (OLD_ERA5, MONTHLY, {"variable": "v10"}),
    "ERA5 Italy rain": (OLD_ERA5, MONTHLY, {"variable": "tp"}),
    "CESM2 polar temperature": ("fields/cesm2_ta_plev_noleap.nc", MONTHLY, {}),
    "OC-CCI chlorophyll": ("fields/occci_chl_changing_mask.nc", MONTHLY, {}),
    "COBE SST, 3 years": ("fields/cobe_by_year", MONTHLY[:3], {}),
    "OSTIA SST, 4.5 years": (f"{iris_sample_data.path}/ostia_monthly.nc", MONTHLY[:3], {}),
    "E1 temperature": (f"{iris_sample_data.path}/E1_north_america.nc", ANNUAL, {}),
    "Winter Pacific SST": (eofs.examples.example_data_path("sst_ndjfm_anom.nc"), ANNUAL[:2], {}),
    "Winter 500 hPa height": ("fields/ncep_z500_djf_singleton_level.nc", ANNUAL, {}),
    "CORDEX daily temperature": ("fields/cordex_tas_daily_rotated.nc", [1, 3, 10, 30], {}),
    "NCEP 6-hourly temperature": ("fields/ncep_air_6hourly.nc", [1, 2, 4, 8], {}),
}


def by_lead(case):
    """RMSE over that of the best reference, and coverage, at each lead of a case."""
    source, leads, options = case
    methods = ["anomaly", *REFERENCES]
    skill = co2_opinf.run_experiment(source, leads=leads, methods=methods, **options).skill
    best = skill["rmse"].sel(model=REFERENCES).min("model")
    ours = skill.sel(model="anomaly")
    return (ours["rmse"] / best).values, ours["coverage"].values


def table(*rows):
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(map(str, row)), "|")
    print()


def listed(values, form=".2f"):
    return ", ".join(format(value, form) for value in values)


def geometric_mean(values, axis=None):
    return np.exp(np.log(values).mean(axis=axis))


def against_paper(data):
    rows = [["record", "`paper`", "`anomaly`", "`trend`", "`anomaly` / `paper`"]]
    for name, source, to_ppm in (
        ("NOAA CO2, the paper's dates", data / NOAA, 1),
        ("OCO-2 over Kenya", data / KENYA, 1e6),
        ("synthetic", co2_opinf.synthetic_xco2(), 1),
    ):
        rmse = to_ppm * co2_opinf.run_experiment(source, **PAPER_DATES).scores["rmse"]
        figures = (f"{rmse[method]:.3f}" for method in ("paper", "anomaly", "trend"))
        rows.append([name, *figures, f"{rmse['anomaly'] / rmse['paper']:.2f}"])
    table(*rows)


def against_references(data, cases, pool):
    located = [(data / source, leads, options) for source, leads, options in cases.values()]
    ratios, coverages = zip(*pool.map(by_lead, located), strict=True)
    rows = [["record", "leads", "RMSE / best reference", "90% band covers"]]
    for name, ratio, coverage in zip(cases, ratios, coverages, strict=True):
        rows.append([name, listed(cases[name][1], "d"), listed(ratio), f"{coverage.mean():.0%}"])
    pooled = np.concatenate(ratios)
    overall = f"geometric mean {geometric_mean(pooled):.3f}, worst {pooled.max():.2f}"
    table(*rows, ["**all**", "", overall, f"{np.concatenate(coverages).mean():.1%}"])


def over_windows(data, every, pool):
    def month(number):
        return f"{number // 12}-{number % 12 + 1:02}"

    starts = range(1979 * 12, 2018 * 12 + 1, every)
    cases = [(data / NOAA, WEEKLY, {"start": month(m), "end": month(m + 83)}) for m in starts]
    ratios, coverages = map(np.array, zip(*pool.map(by_lead, cases), strict=True))
    table(
        ["lead", *WEEKLY],
        ["geometric mean", *(f"{value:.2f}" for value in geometric_mean(ratios, axis=0))],
        ["worst", *(f"{value:.2f}" for value in ratios.max(axis=0))],
        [f"windows above 1.3, of {len(cases)}", *(ratios > 1.3).sum(axis=0)],
        ["90% band covers", *(f"{value:.1%}" for value in coverages.mean(axis=0))],
    )
    above = (
        f"{month(m)} ({r:.2f})" for m, r in zip(starts, ratios.max(axis=1), strict=True) if r > 1.3
    )
    print("Windows above 1.3 start in:", ", ".join(above) or "none")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=5, help="months between the windows' starts")
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as workers:
        against_references(arguments.data, MAIN_CASES, workers)
        against_references(arguments.data, FURTHER_CASES, workers)
        over_windows(arguments.data, arguments.every, workers)
    against_paper(arguments.data)
