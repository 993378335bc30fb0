import logging
import time

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from file_server import FileServer
from samples import climate

import co2_opinf
from co2_opinf import DownloadError, Error, open_field
from co2_opinf.cli import main

SERIES = climate(60)[:, 0, 0].to_series()


def table(shift=0):
    return (SERIES + shift).to_csv().encode()


@pytest.fixture
def url(web):
    web.files["/sst.csv"] = table()
    return f"{web.url}/sst.csv"


def cached(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def statuses(web):
    return [status for _, status, _ in web.log]


def test_it_is_fetched_again_only_once_it_has_changed(web, url):
    first, second = open_field(url), open_field(url)
    web.files["/sst.csv"] = table(1)
    np.testing.assert_allclose([first, second, open_field(url) - 1], [SERIES] * 3)
    assert statuses(web) == [200, 304, 200]


def test_a_date_of_change_counts_unless_it_is_this_very_second(web, url):
    web.has_etags, web.changed = False, time.time() + 30
    open_field(url)
    web.files["/sst.csv"] = table(1)
    np.testing.assert_allclose(open_field(url), SERIES + 1)
    web.changed = 1e9
    open_field(url), open_field(url)
    assert statuses(web) == [200, 200, 200, 304]


def test_a_redirect_that_leads_elsewhere_now_is_not_asked_about_the_old_file(web, url):
    web.has_etags, web.changed = False, 1e9
    web.files |= {"/latest": url, "/other.csv": table(1)}
    open_field(f"{web.url}/latest"), open_field(f"{web.url}/latest")
    web.files["/latest"] = "/other.csv"
    np.testing.assert_allclose(open_field(f"{web.url}/latest"), SERIES + 1)
    assert statuses(web) == [302, 200, 302, 304, 302, 200]


def test_a_field_outlives_a_second_download_of_the_same_bytes(web, tmp_path):
    (field := climate(24)).to_netcdf(tmp_path / "a.nc")
    web.has_etags, web.files["/get"] = False, (tmp_path / "a.nc").read_bytes()
    first, _ = (open_field(f"{web.url}/get?id=3") for _ in range(2))
    xr.testing.assert_equal(first, field)


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (404, "answered 404"),
        (401, "needs a login"),
        (503, "answered 503"),
        ("/sst.csv", "round in circles"),
        ("ftp://127.0.0.1/sst.csv", "valid address"),
        (b"<!DOCTYPE html><html>Sign in</html>", "a web page"),
        (b"", "empty"),
        ("cut", "cut short"),
        ("closed", "does not answer"),
    ],
)
def test_a_failure_leaves_the_cache_as_it_was(web, url, home, answer, message, is_cached):
    if is_cached:
        open_field(url)
    before, web.files["/sst.csv"] = cached(home), answer
    if answer == "cut":
        web.files["/sst.csv"], web.lost_bytes = table(1), 100
    if answer == "closed":
        web.server_close()
    with pytest.raises(DownloadError, match=f"{url}.*{message}"):
        open_field(url)
    assert cached(home) == before


def test_no_stored_login_goes_with_it(web, url, home, monkeypatch):
    (home / ".netrc").write_text("machine 127.0.0.1 login a password b\ndefault login a password b")
    (home / ".netrc").chmod(0o600)
    for name in ("TOKEN", "USERNAME", "PASSWORD"):
        monkeypatch.setenv(f"EARTHDATA_{name}", "secret")
    for name in ("DATA", "LOGIN"):
        monkeypatch.setenv(f"CO2_OPINF_{name}_URL", web.url)
    web.files["/moved"] = url
    assert len(open_field(f"{web.url}/moved")) == 60
    assert [headers["Authorization"] for *_, headers in web.log] == [None, None]


def test_secrets_in_an_address_go_to_its_server_and_nowhere_else(web, home, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    url = web.url.replace("//", "//me:hunter2@") + "/a.csv?key=hunter2"
    with FileServer() as storage:
        web.files["/a.csv"], storage.files["/b"] = f"{storage.url}/b", table()
        result = co2_opinf.run_experiment(
            url, predictors={"p": url}, methods=["anomaly"], leads=[1]
        )
    assert web.log[0][2]["Authorization"] and not storage.log[0][2]["Authorization"]
    result.save(tmp_path)
    with pytest.raises(DownloadError) as failure:
        open_field(url)
    assert f"{web.url}/a.csv" in result.summary()
    written = [*cached(tmp_path).items(), *cached(home).items()]
    assert "hunter2" not in f"{written} {result} {result.command} {failure.value} {caplog.text}"


def test_the_command_line_takes_addresses_and_names_their_field(web, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    web.files["/two.csv"] = SERIES.to_frame().assign(other=SERIES**2).to_csv().encode()
    drivers = ["--predictor", f"a={url}", "--predictor", f"b={web.url}/two.csv:other"]
    for arguments in (
        ["fit", url, *drivers, "--label", "Sea $1", "--units", "K", "--out", "m.nc"],
        ["forecast", "m.nc", "--initial", url, *drivers, "--steps", "2", "--out", "f.nc"],
    ):
        assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    assert xr.load_dataset("f.nc")["sst"].attrs.items() >= {("units", "K"), ("long_name", "Sea $1")}
    figure = co2_opinf.plot_forecast(co2_opinf.load_model("m.nc"), 2)
    assert figure.axes[0].get_ylabel() == "Sea $1 (K)"


def test_other_kinds_of_address_are_named():
    with pytest.raises(Error, match="not s3"):
        open_field("s3://bucket/a.zarr")
