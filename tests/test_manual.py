"""The examples, the notebook and the docs' Python and recipes run as they are written."""

import ast
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from samples import climate

import co2_opinf
from co2_opinf.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RECIPES = ROOT / "docs" / "recipes.md"
NOAA = "https://gml.noaa.gov/webdata/ccgg/trends/co2"
# A part imports only from those before it.
LAYERS = [
    "errors arrays checks dates parallel progress locks marks writing connections",
    "opinf_parts",
    "field",
    "reading",
    "oco2",
    "opening",
    "passes",
    "methods",
    "drivers",
    "forecasting model model_file",
    "inputs training fitting",
    "verification",
    "presentation experiment cli __main__ __init__",
]


def snippets(text, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def recipe(heading):
    return RECIPES.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def follow(text):
    """Run a recipe's commands, and then its Python, whose names are returned."""
    for line in "".join(snippets(text, "sh")).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert (program, result.exit_code) == ("co2-opinf", 0), result.output
    names = {}
    exec(compile("\n".join(snippets(text)), RECIPES.name, "exec"), names)
    return names


@pytest.fixture
def recipe_files(real_data, tmp_path):
    for folder in ("co2", "series", "seasonal", "scenarios"):
        for file in (real_data / folder).iterdir():
            (tmp_path / file.name).symlink_to(file)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("reproduce_paper", "over 12 test steps"),
        ("stock_opinf_rom", "Energy in 5 modes"),
        ("air_temperature", "over 50 test steps"),
        ("saved_model_uncertainty", "The decade's hottest year"),
        ("co2_outlook", "SYNTHETIC data. The mean of 2025"),
        ("unseen_scenario", "Global mean in 2100"),
    ],
)
def test_example(name, expected, earthdata, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, "2015-02"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert expected in capsys.readouterr().out


def test_the_notebook_is_stored_without_outputs_and_runs():
    notebook = nbformat.read(ROOT / "examples" / "opinf_comparison.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert sum("image/png" in out.get("data", {}) for cell in code for out in cell.outputs) == 5


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != RECIPES and snippets(p.read_text())], ids=lambda p: p.name
)
def test_the_python_of_a_page_runs(page, earthdata):
    climate(180).to_netcdf("sst.nc")
    names = {}
    exec(compile("\n".join(snippets(page.read_text())), page.name, "exec"), names)
    assert "co2_opinf" in names


def test_the_outlook_recipe_agrees_with_the_records(recipe_files):
    names = follow(recipe("An outlook"))
    low, _, high = names["rise"].values.ravel()
    yearly = pd.read_csv("co2_mm_mlo.csv", comment="#").groupby("year")["average"].mean()
    assert low < yearly[2025] - yearly[2024] < high < low + 2
    least, _, most = names["july"].values.ravel()
    assert least < yearly[2025] < most < least + (high - low) / 2

    last = xr.load_dataset("noaa_mbl_co2.nc")["co2"].sel(time="2024", lat=slice(30, 60)).mean()
    outlook = pd.read_csv("outlook.csv", index_col="quantile")
    assert outlook["period"].tolist() == [2025] * 3
    assert 1.5 < outlook["co2"][0.5] - last < 4


def test_the_seasonal_recipe_finds_el_nino_and_the_wet_summer_of_2010(recipe_files):
    # Two fits take the same path as twenty.
    skill = follow(recipe("A seasonal forecast").replace("refit=12", "refit=120"))["skill"]
    correlation = skill["acc"].sel(model="anomaly")
    assert correlation.sizes == {"lead": 5, "month": 12}
    assert correlation.sel(lead=1).min() > 0.7

    odds = xr.load_dataset("odds.nc")["pr"].mean(["time", "lat", "lon"]).values
    assert odds.sum() == pytest.approx(1)
    assert odds[2] > odds[0]
    assert Path("odds.png").read_bytes().startswith(b"\x89PNG")


def test_the_scenario_recipe_comes_near_the_unseen_runs(recipe_files):
    names = follow(recipe("A scenario"))
    errors = xr.load_dataset("tas_ssp126.nc")["tas"].values - names["ipsl"]("ssp126", 1).values
    assert abs(errors[-20:].mean()) < 0.5
    median = names["ppm"].sel(quantile=0.5).values
    assert median == pytest.approx(names["asked"]["co2"]["2015":].values, rel=0.1)


def test_the_readme_forecasts_mauna_loa_from_its_address(real_data, web):
    web.files["/co2_mm_mlo.csv"] = (real_data / "series" / "co2_mm_mlo.csv").read_bytes()
    readme = (ROOT / "README.md").read_text()
    follow(f"```sh\n{snippets(readme, 'sh')[1].replace(NOAA, web.url)}```")
    model = co2_opinf.load_model("co2.nc")
    low, middle, high = model.forecast(12, mean_over="year", quantiles=[0.05, 0.5, 0.95]).values[
        :, 0
    ]
    assert f"{middle:.1f} ppm for 2025, within {low:.1f} to {high:.1f}" in readme
    assert co2_opinf.plot_forecast(model, 3).axes[0].get_ylabel() == "CO2 (ppm)"


def test_the_cron_job_forecasts_from_the_newest_month(home, web, monkeypatch):
    (home / "outlook").mkdir()
    monkeypatch.chdir(home / "outlook")
    made_up = climate(time=pd.date_range("2015-04", periods=120, freq="MS"))[:, 0, 0].to_series()
    columns = {"year": made_up.index.year, "month": made_up.index.month, "average": made_up}
    web.files["/co2_mm_mlo.csv"] = pd.DataFrame(columns).to_csv(index=False).encode()
    program = home / "venv" / "bin" / "co2-opinf"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m co2_opinf "$@"\n')
    program.chmod(0o755)

    text = recipe("A monthly update").replace(NOAA, web.url)
    assert "https:" not in text
    follow(text.split("Then,")[0])
    Path("update.sh").write_text(snippets(text, "sh")[-1])
    command = snippets(text, "crontab")[0].split(maxsplit=5)[-1]
    subprocess.run(command, shell=True, check=True, cwd=home)
    assert "2025-04-01 to 2026-03-01" in Path("update.log").read_text()
    assert xr.load_dataset("latest.nc")["average"].sizes == {"quantile": 3, "time": 12}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_repository_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                heading.lower().replace(" ", "-").replace("'", "") for heading in headings
            ]


def test_imports_point_only_up_the_architecture():
    layer = {part: number for number, parts in enumerate(LAYERS) for part in parts.split()}
    package = ROOT / "co2_opinf"
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("co2_opinf."):
                assert layer[node.module.split(".")[1]] <= layer[own], f"{path}: {node.module}"
