import os
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from samples import climate

import co2_opinf
from co2_opinf.cli import main


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    climate(72).to_netcdf("sst.nc")
    return tmp_path


def test_help_loads_no_heavy_library():
    script = "import sys, co2_opinf.cli; print(*{'numpy', 'xarray', 'opinf'} & set(sys.modules))"
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, check=True
        ).stdout.strip()
        == b""
    )


def test_every_output_of_the_demo_says_that_it_is_synthetic(folder):
    done = subprocess.run(
        [sys.executable, "-m", "co2_opinf", "demo", "--out", "out"], capture_output=True, check=True
    )
    assert done.stdout.startswith(b"SYNTHETIC") and b"published" not in done.stdout
    assert done.stderr == b""
    assert run("forecast out/anomaly.nc --steps 2 --out out/forecast.nc").exit_code == 0
    names = {"scores.csv", "skill.nc", "paper.nc", "anomaly.nc", "report.html", "forecast.nc"}
    assert {path.name for path in (folder / "out").iterdir() if path.suffix != ".png"} == names
    for name in names:
        assert b"synthetic" in (folder / "out" / name).read_bytes().lower()
    rmse = pd.read_csv("out/scores.csv", index_col="method")["rmse"]
    assert rmse["anomaly"] < rmse["paper"] / 2


def test_the_reports_command_reproduces_the_experiment():
    fixed = {"anomaly": {"degree": 1, "quadratic": False}}
    options = {"train": 0.7, "start": "2000-03", "modes": 3, "leads": [1, 2], "settings": fixed}
    result = co2_opinf.run_experiment("sst.nc", methods=["anomaly", "trend"], **options)
    assert run(result.command.removeprefix("co2-opinf")).stdout == result.summary() + "\n"


def test_fit_and_forecast_match_python():
    assert run("fit sst.nc --end 2004-12 --set degree=1 --out model.nc").exit_code == 0
    assert (
        run(
            "forecast model.nc --until 2006-06 --initial sst.nc --members 3 --seed 4 --out f.nc"
        ).exit_code
        == 0
    )
    expected = co2_opinf.fit("sst.nc", end="2004-12", degree=1).forecast(
        6, initial="sst.nc", members=3, seed=4
    )
    xr.testing.assert_allclose(xr.load_dataarray("f.nc"), expected.transpose("time", ...))


def test_download_then_run_without_a_source(earthdata):
    assert "20 granules" in run("download --end 2015-01-20").stdout
    assert "4 test steps" in run("run --end 2015-01-20 --method trend").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run missing.nc", "matches no file"),
        ("run sst.nc --train 99", "test interval empty"),
        ("run sst.nc --set degree=1", "go by a method"),
        ("run sst.nc --out sst.nc", "not a folder"),
        ("fit sst.nc --out sst.nc", "overwrite the input"),
        ("fit . --out ./link.nc", "overwrite the input"),
        ("fit sst.nc --out .", "is a folder"),
        ("fit sst.nc --set source=1 --out new.nc", "no setting 'source'"),
        ("forecast sst.nc --steps 1 --out new.nc", "not a co2_opinf model"),
        ("forecast model.nc --out new.nc", "either steps or until"),
        ("forecast model.nc --steps 1 --out model.nc", "overwrite the input"),
        ("forecast model.nc --steps 1 --initial '*t.nc' --out sst.nc", "overwrite the input"),
        ("forecast model.nc --steps 1 --out sst.nc", "overwrite the input"),
        ("fit sst.nc --out scores.csv", "will not be overwritten"),
        ("run sst.nc --out .", "scores.csv exists"),
        ("download --start 2014-01", "outside the OCO-2 record"),
    ],
)
def test_a_refusal_is_one_message_and_changes_no_file(folder, line, message):
    co2_opinf.fit("sst.nc", method="trend").save("model.nc")
    (folder / "link.nc").symlink_to("sst.nc")
    (folder / "scores.csv").write_text("team,goals")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(line)
    assert (result.exit_code, result.stdout) == (1, "") and message in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_failed_write_keeps_the_earlier_output(folder, monkeypatch):
    co2_opinf.fit("sst.nc", method="trend").save("model.nc")
    run("forecast model.nc --steps 2 --out out.nc")
    earlier = (folder / "out.nc").read_bytes()

    def disk_fills(dataset, path, **options):
        path.write_bytes(np.zeros(9).tobytes())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(xr.Dataset, "to_netcdf", disk_fills)
    assert "No space left" in run("forecast model.nc --steps 1 --out out.nc").stderr
    assert (folder / "out.nc").read_bytes() == earlier and len(list(folder.iterdir())) == 3


def test_a_job_can_write_beside_its_data_again_and_again():
    for _ in range(2):
        assert run("fit . --method damped --out model.nc").exit_code == 0
        assert run("forecast model.nc --steps 2 --initial . --out next.nc").exit_code == 0
    refused = run("forecast model.nc --steps 2 --initial next.nc --out next.nc")
    assert "overwrite the input" in refused.stderr


def test_units_that_the_console_lacks_are_spelt_out():
    climate(40).assign_attrs(units="µg m⁻³").to_netcdf("dust.nc")
    done = CliRunner(charset="cp1252").invoke(main, ["run", "dust.nc", "--method", "trend"])
    assert done.exit_code == 0 and r"µg m\u207b³" in done.stdout


def test_results_are_saved_though_no_one_reads_the_pipe(folder):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "co2_opinf", "run", "sst.nc", "--method", "trend", "--out", "out"]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"") and (folder / "out/report.html").exists()
