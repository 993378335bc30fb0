"""Fixtures for the whole suite: no network, no real cache, seeded property tests."""

import os
from pathlib import Path

import pytest
from earthdata_server import EarthdataServer
from file_server import FileServer
from hypothesis import HealthCheck, settings
from network_guard import NetworkGuard

from co2_opinf.oco2.synthetic import write_granules

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's real files, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data files in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def network_guard():
    """Blocks the network for the whole session, so that fixtures of any scope are covered."""
    with pytest.MonkeyPatch.context() as patch:
        yield NetworkGuard(patch)


@pytest.fixture(autouse=True)
def loopback_only(network_guard):
    """Fails a test that reached beyond loopback, even if it swallowed the refusal."""
    yield
    attempts, network_guard.attempts = network_guard.attempts, []
    if attempts:
        pytest.fail(f"The test reached beyond loopback: {attempts}", pytrace=False)


def isolate(patch, home):
    for name in list(os.environ):
        if name.startswith(("EARTHDATA_", "XDG_")) or name.lower().endswith("_proxy"):
            patch.delenv(name)
    patch.delenv("NETRC", raising=False)
    patch.setenv("HOME", str(home))
    patch.setenv("USERPROFILE", str(home))
    patch.setenv("CO2_OPINF_CACHE", str(home / "cache"))
    # Nothing listens on the discard port.
    patch.setenv("CO2_OPINF_DATA_URL", "http://127.0.0.1:9/data")
    patch.setenv("CO2_OPINF_LOGIN_URL", "http://127.0.0.1:9")


@pytest.fixture(scope="session", autouse=True)
def isolated_session(tmp_path_factory):
    """Hides the user's credentials, proxies and cache from fixtures that outlive a test."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, home)
        # Or matplotlib would index the fonts again in every test's subprocess.
        patch.setenv("MPLCONFIGDIR", os.environ.get("MPLCONFIGDIR", str(home / "matplotlib")))
        yield


@pytest.fixture(autouse=True)
def home(isolated_session, tmp_path_factory, monkeypatch):
    """An empty home folder for each test, with the cache inside it."""
    folder = tmp_path_factory.mktemp("home")
    isolate(monkeypatch, folder)
    return folder


@pytest.fixture(scope="session")
def served_granules(tmp_path_factory):
    """A folder of synthetic granules of 19 x 36 cells, from 2015-01-01 to 2015-04-30."""
    folder = tmp_path_factory.mktemp("served")
    write_granules(folder, days=120, shape=(19, 36))
    return folder


@pytest.fixture
def earthdata(served_granules, home, monkeypatch):
    """A running `EarthdataServer`, with its URLs and a good password in the environment."""
    monkeypatch.setattr("co2_opinf.oco2.earthdata.FIRST_WAIT_SECONDS", 0.001)
    with EarthdataServer(served_granules) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def web():
    with FileServer() as server:
        yield server
