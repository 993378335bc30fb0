import os
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from samples import climate

import co2_opinf
from co2_opinf import passes
from co2_opinf.methods import survey


@pytest.fixture(scope="module")
def gappy():
    field = climate(150, (6, 8))
    field[:, 0, :3] = field[40] = field[5::7, 2, 2] = np.nan
    return field


@pytest.fixture(scope="module")
def expected(gappy):
    return co2_opinf.run_experiment(gappy)


def assert_same(result, expected, rtol=1e-6):
    np.testing.assert_allclose(result.scores["rmse"], expected.scores["rmse"], rtol=rtol)
    xr.testing.assert_allclose(
        result.skill[["rmse", "crps"]], expected.skill[["rmse", "crps"]], rtol=rtol
    )


def test_small_blocks_on_several_threads_change_nothing(gappy, expected, monkeypatch):
    monkeypatch.setattr(passes, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(passes, "_local_tasks", lambda *_: 3)
    assert_same(co2_opinf.run_experiment(gappy), expected)


def test_the_float32_path_of_large_records_is_close(monkeypatch):
    field = co2_opinf.synthetic_xco2(900, (19, 36))
    exact = co2_opinf.run_experiment(field, settings={"paper": {"scheme": "fwd1", "penalty": 1}})
    monkeypatch.setattr(survey, "_SMALL_VALUES", 0)
    fast = co2_opinf.run_experiment(field, settings={"paper": {"scheme": "fwd1", "penalty": 1}})
    assert fast.models["paper"].forecast(1).dtype == np.float32
    train = field.values[:721].reshape(721, -1)
    energies = np.linalg.svd(train - train.mean(axis=0), compute_uv=False) ** 2
    np.testing.assert_allclose(
        fast.models["paper"].energy, energies[:5] / energies.sum(), rtol=1e-3
    )
    assert_same(fast, exact, rtol=0.02)


def test_a_cluster_of_two_processes_gives_the_same_scores(gappy, expected, tmp_path, monkeypatch):
    gappy.to_netcdf(path := tmp_path / "sst.nc")
    monkeypatch.setattr(passes, "_BLOCK_BYTES", 1)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:

        def tasks_run():
            return client.run(lambda dask_worker: dask_worker.state.executed_count)

        assert_same(co2_opinf.run_experiment(path), expected)
        before = tasks_run()
        assert min(before.values()) > 0
        command = [sys.executable, "-m", "co2_opinf", "run", path, "--method", "trend"]
        environment = os.environ | {"DASK_SCHEDULER_ADDRESS": cluster.scheduler_address}
        printed = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        )
        assert f"{expected.scores['rmse']['trend']:.3g}" in printed.stdout
        assert tasks_run() != before
        persisted = co2_opinf.run_experiment(gappy.chunk(time=50).persist(), methods=["trend"])
        assert persisted.scores["rmse"]["trend"] == pytest.approx(expected.scores["rmse"]["trend"])
