import csv
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from samples import climate, embedded

import co2_opinf
from co2_opinf.methods.catalogue import METHODS
from co2_opinf.presentation.wording import method_line

NAME, UNITS = "x<script>alert(1)<img src=x>", '=SUM(1) $\\bad{$ "><b>\x1b[2J'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    result = co2_opinf.run_experiment(climate(96).rename(NAME).assign_attrs(units=UNITS))
    return result, result.save(tmp_path_factory.mktemp("report") / "new" / "folder").parent


def test_the_report_needs_no_other_file_and_tells_the_whole_story(saved):
    result, folder = saved
    page = Page((folder / "report.html").read_text())
    links = [attrs[name] for _, attrs in page.tags for name in ("src", "href") if name in attrs]
    assert len(links) == len(list(folder.glob("*.png"))) == 10
    assert all(link.startswith("data:image/png") for link in links)
    rmse = f"{result.scores['rmse']['anomaly']:.3f}"
    for text in (
        "the best reference",
        rmse,
        "degree=",
        "an xarray object",
        "run_experiment(field)",
    ):
        assert text in page.text
    assert "SYNTHETIC" not in page.text


def test_names_and_units_stay_text(saved):
    result, folder = saved
    report = (folder / "report.html").read_text()
    for html in (report, result._repr_html_(), result.models["paper"]._repr_html_()):
        page = Page(html)
        assert NAME in page.text and not {"script", "b"} & {tag for tag, _ in page.tags}
    with (folder / "scores.csv").open() as file:
        assert {row["units"] for row in csv.DictReader(file)} == {"'" + UNITS.replace("\x1b", "?")}
    assert "\x1b" not in result.summary() + repr(result.models["paper"])


def test_saved_numbers_are_the_results(saved):
    result, folder = saved
    table = pd.read_csv(folder / "scores.csv", index_col="method")
    np.testing.assert_allclose(table[["rmse", "bias", "nrmse"]], result.scores)
    xr.testing.assert_equal(xr.load_dataset(folder / "skill.nc"), result.skill)
    xr.testing.assert_equal(
        co2_opinf.load_model(folder / "paper.nc").forecast(2), result.models["paper"].forecast(2)
    )


def test_saving_never_overwrites_the_source(tmp_path):
    climate(40).to_netcdf(tmp_path / "anomaly.nc")
    result = co2_opinf.run_experiment(tmp_path / "anomaly.nc", methods=["anomaly"])
    with pytest.raises(co2_opinf.OutputError, match="overwrite the input"):
        result.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["anomaly.nc"]


@pytest.mark.parametrize(
    ("field", "methods", "expected"),
    [
        (
            climate(480),
            ["anomaly", "climatology"],
            "is better than the best reference, 'climatology'",
        ),
        (climate(480), ["paper", "trend"], "and in fact worse"),
        (
            xr.concat([climate(12)[:3]] * 40, "time").drop_vars("time"),
            ["anomaly", "trend"],
            "no better than",
        ),
        (climate(48), ["trend"], "needs both a reference and a model"),
    ],
)
def test_the_verdict(field, methods, expected):
    period = None if "time" in field.coords else 3
    summary = co2_opinf.run_experiment(field, methods=methods, period=period).summary()
    assert expected in " ".join(summary.split())


def test_every_method_has_a_line_and_every_figure_a_caption(saved):
    result, folder = saved
    tags = [tag for tag, _ in Page((folder / "report.html").read_text()).tags]
    assert tags.count("dd") == len(result.scores) and tags.count("figcaption") == tags.count("img")
    assert not {method_line(name) for name in METHODS} & {method_line("mine")}


def test_several_variables_get_their_own_safe_files_whatever_they_are_called(tmp_path):
    names = ["../T", "../t", "温度", "湿度"]
    data = xr.Dataset({name: climate(36, seed=seed)[:, 0, 0] for seed, name in enumerate(names)})
    result = co2_opinf.run_experiment(data, variable=names, methods=["trend"])
    page = Page(result.save(tmp_path).read_text("utf-8"))
    files = [path.name for path in tmp_path.glob("*.png")]
    assert len({name.lower() for name in files}) == 3 * len(names)
    assert all(re.fullmatch(r"[a-z][A-Za-z0-9_]*\.png", name) for name in files)
    table = pd.read_csv(tmp_path / "scores.csv", index_col=["variable", "method"])
    np.testing.assert_allclose(table["rmse"][result.scores.index], result.scores["rmse"])
    for name in names:
        assert f"Results for {name}" in page.text and f"{name}: The lowest" in result.summary()


@pytest.mark.parametrize("methods", [["paper"], ["paper", "anomaly", "trend"]])
def test_a_model_that_diverges_leaves_a_report(methods, tmp_path):
    field = embedded(np.exp(0.3 * np.arange(60))[:, None], noise=0)[0]
    result = co2_opinf.run_experiment(field, methods=methods, settings={"paper": {"penalty": 0}})
    assert "diverged" in Page(result.save(tmp_path).read_text()).text
    assert (tmp_path / "maps.png").exists() == (len(methods) > 1)
