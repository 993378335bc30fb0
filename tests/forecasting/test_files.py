"""What other programs and people get from a written or printed forecast."""

import csv
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from distributed import Client
from samples import climate, series

import co2_opinf
from co2_opinf import Error
from co2_opinf.cli import main
from co2_opinf.field import lazy
from co2_opinf.forecasting import files

FIELD = climate(131)


@pytest.fixture(scope="module")
def model():
    return co2_opinf.fit(FIELD, quadratic=False, lags=1, penalty=1)


@pytest.fixture(autouse=True)
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.nc")


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.mark.parametrize(
    "options", [{}, {"quantiles": [0.1, 0.9]}, {"terciles": True, "mean_over": "season"}]
)
def test_a_table_has_every_value_however_it_is_cut(model, options, monkeypatch):
    forecast = model.forecast(7, **options)
    monkeypatch.setattr(lazy, "_EAGER_VALUES", 0)
    monkeypatch.setattr(files, "_ROWS_AT_ONCE", 50)
    model.write_forecast(model.forecast(7, **options), "out.CSV")
    table = pd.read_csv("out.CSV", parse_dates=["time"]).set_index([*forecast.dims]).to_xarray()
    np.testing.assert_allclose(table["sst"].reindex_like(forecast), forecast)
    assert (table["forecast_start"] == "2010-11-01").all()
    if "terciles" in options:
        assert table["period"][0, :, 0, 0].values.tolist() == ["DJF 2011", "MAM 2011"]
        np.testing.assert_allclose(table["upper_tercile"][0], forecast["upper_tercile"])


def test_users_text_in_a_table_stays_text():
    sites = FIELD[:, 0, :3].drop_vars("lat").rename(lon="@site").rename("=cmd")
    sites = sites.assign_coords({"@site": ["=1+1", 'a,"b" #1', "-x"]}).assign_attrs(units="+K")
    model = co2_opinf.fit(sites, method="trend")
    model.write_forecast(model.forecast(1), "out.csv")
    with Path("out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:4] == ["time", "'@site", "'=cmd", "units"]
    assert [row[1] for row in rows] == ["'=1+1", 'a,"b" #1', "'-x"] and rows[0][3] == "'+K"


def test_a_table_of_ours_is_replaced_and_is_no_data():
    FIELD[:, 0, 0].reset_coords(drop=True).to_dataframe().to_csv("data.csv")
    Path("model.nc").unlink()
    model = co2_opinf.fit("data.csv", method="trend")
    for steps in (3, 5):
        model.write_forecast(model.forecast(steps, initial="."), "next.csv")
    assert pd.read_csv("next.csv")["time"][0] == "2010-12-01"
    pd.read_csv("next.csv").assign(checked="yes").to_csv("next.csv", index=False)
    with pytest.raises(Error, match="not be overwritten"):
        model.write_forecast(model.forecast(1), "next.csv")


def test_a_table_of_synthetic_data_says_so():
    model = co2_opinf.fit(co2_opinf.synthetic_xco2(400, (3, 4)), method="trend")
    model.write_forecast(model.forecast(1, region="all"), "out.csv")
    assert pd.read_csv("out.csv")["data"].tolist() == ["synthetic"]


@pytest.mark.parametrize(
    "line",
    [f"forecast model.nc --steps 1 --out out.{own}" for own in ("xlsx", "zarr", "csv.gz", "png")]
    + ["fit model.nc --out out.csv"],
)
def test_a_suffix_that_cannot_be_written_is_refused(line):
    result = run(line)
    assert result.exit_code == 1 and "must end in .nc" in result.stderr
    assert [path.name for path in Path().iterdir()] == ["model.nc"]


@pytest.mark.parametrize(
    ("words", "options", "labels"),
    [
        ("--steps 4 --mean-over season", {"mean_over": "season"}, ["DJF 2011"]),
        (
            "--until 2011 --mean-over year --since 2010 --rise",
            {"mean_over": "year", "since": "2010", "rise": True},
            ["2010", "2011"],
        ),
        ("--steps 2 --above 286", {"above": 286}, ["2010-12-01", "2011-01-01"]),
    ],
)
def test_without_a_file_the_area_mean_is_printed(model, words, options, labels):
    printed = run(f"forecast model.nc {words}").stdout
    expected = model.forecast(13, region="all", **options).values
    assert "mean over all cells" in printed
    for label, value in zip(labels, expected, strict=False):
        (row,) = [line for line in printed.splitlines() if line.startswith(label)]
        assert float(row.split()[-1]) == pytest.approx(value, rel=1e-4)


def test_many_values_are_printed_in_part():
    printed = run("forecast model.nc --steps 500 --members 30").stdout
    assert len(printed.splitlines()) < 50 and "460 times and 21 columns" in printed


@pytest.mark.parametrize("name", ["%RH", "temp ", "a/b", "-x"])
def test_a_name_that_netcdf_refuses_is_changed_and_kept(name):
    model = co2_opinf.fit(FIELD.rename(name).rename(lon=f"{name}2"), method="trend")
    model.write_forecast(forecast := model.forecast(2), "out.nc")
    written = xr.load_dataarray("out.nc", decode_coords="all")
    np.testing.assert_array_equal(written, forecast)
    assert written.attrs["original_name"] == name


@pytest.mark.skipif(not shutil.which("cdo"), reason="needs the program cdo")
@pytest.mark.parametrize(
    "options", [{"quantiles": [0.1, 0.9]}, {"members": 2}, {"terciles": True}, {"parts": True}]
)
def test_cdo_reads_every_value(model, options):
    model.write_forecast(forecast := model.forecast(3, **options), "out.nc")
    line = ["cdo", "-s", "outputf,%.10g", "-selname,sst", "out.nc"]
    printed = subprocess.run(line, capture_output=True, check=True).stdout
    np.testing.assert_allclose(
        np.array(printed.split(), float), forecast.transpose("time", ...).values.ravel()
    )


def test_a_link_stays_and_its_file_stays_private(model):
    Path("elsewhere").mkdir()
    model.write_forecast(model.forecast(3), "elsewhere/published.nc")
    Path("elsewhere/published.nc").chmod(0o640)
    Path("latest.nc").symlink_to("elsewhere/published.nc")
    model.write_forecast(model.forecast(7), "latest.nc")
    assert Path("latest.nc").is_symlink() and Path("latest.nc").stat().st_mode & 0o777 == 0o640
    assert xr.load_dataset("elsewhere/published.nc").sizes["time"] == 7


def test_a_report_replaces_no_model_but_its_own(model):
    result = co2_opinf.run_experiment(FIELD[:40, 0, 0], methods=["anomaly"], leads=[1])
    result.save("results")
    model.save("results/anomaly.nc")
    with pytest.raises(Error, match="not saved with the report"):
        result.save("results")
    assert co2_opinf.load_model("results/anomaly.nc").identity == model.identity


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_log_on_a_full_disk_costs_no_file():
    line = [sys.executable, *shlex.split("-m co2_opinf forecast model.nc --steps 1 --out f.nc")]
    with Path("/dev/full").open("w") as log:
        done = subprocess.run(line, stdout=log, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1) and Path("f.nc").exists()


def test_a_cluster_of_one_thread_runs_an_experiment_and_hands_over_a_forecast(model):
    options = {"methods": ["trend"], "refit": 12, "leads": [1]}
    expected = co2_opinf.run_experiment(FIELD, **options).skill["rmse"].item()
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as own:
        task = own.submit(co2_opinf.run_experiment, FIELD, **options)
        assert task.result(timeout=100).skill["rmse"].item() == pytest.approx(expected)
        for name in ("out.nc", "out.csv"):
            model.write_forecast(model.forecast(6).chunk(time=2).persist(), name)
    np.testing.assert_array_equal(xr.load_dataset("out.nc")["sst"], model.forecast(6))
    np.testing.assert_allclose(pd.read_csv("out.csv")["sst"], model.forecast(6).values.ravel())


@pytest.mark.parametrize("has_dates", [True, False])
def test_the_command_repeats_training_to_a_year(has_dates):
    data = series(np.sin(np.arange(3000)), freq="D", start="2000")
    (data if has_dates else data.assign_coords(time=np.arange(3000) - 500)).to_netcdf("data.nc")
    result = co2_opinf.run_experiment("data.nc", train="2005", methods=["trend"], leads=[1])
    assert run(result.command.removeprefix("co2-opinf")).stdout == result.summary() + "\n"
