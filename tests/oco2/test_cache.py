"""What enters the cache, what stays in it, and how it survives other processes and signals."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import date, datetime
from types import SimpleNamespace
from unittest.mock import Mock

import h5py
import netCDF4
import pytest
import xarray as xr
from earthdata_server import DROP, STALL, EarthdataServer, Reply, stall_in_body

import co2_opinf
from co2_opinf import write_granules
from co2_opinf.errors import DownloadError, SettingError
from co2_opinf.oco2 import granules, integrity
from co2_opinf.oco2.cache import fetch_granules, fetch_headers
from co2_opinf.oco2.granules import granule_name, scan_granule
from co2_opinf.reading.downloads import cache_folder

WEEK = ("2015-01-01", "2015-01-07")
needs_signals = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def files_in_cache():
    return sorted(path for path in cache_folder().rglob("*") if path.is_file())


def served(server, day):
    return sorted(server.folder.iterdir())[day - 1]


@pytest.fixture
def start_download(earthdata):
    """Starts `fetch_granules` in another process."""
    script = (
        "import signal, sys; from co2_opinf.oco2.cache import fetch_granules;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); fetch_granules(*sys.argv[1:])"
    )
    processes = []

    def start(*dates):
        processes.append(subprocess.Popen([sys.executable, "-c", script, *dates]))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_cache_holds_the_served_files_by_year_and_nothing_else(earthdata, capfd):
    paths = fetch_granules("2015-01", "2015-02", progress=False)
    originals = sorted(earthdata.folder.iterdir())[: 31 + 28]
    assert paths == files_in_cache() == [cache_folder() / "2015" / o.name for o in originals]
    assert [path.read_bytes() for path in paths] == [path.read_bytes() for path in originals]
    assert paths[0].stat().st_mode == originals[0].stat().st_mode
    assert capfd.readouterr() == ("", "")


def test_cache_is_in_the_systems_place_unless_moved(home, monkeypatch):
    monkeypatch.setenv("CO2_OPINF_CACHE", "~/elsewhere")
    assert cache_folder() == home / "elsewhere"
    monkeypatch.setenv("CO2_OPINF_CACHE", "")
    assert "co2_opinf" in cache_folder().parts


def test_first_file_goes_alone_then_four_share_reused_connections(earthdata):
    earthdata.latency = 0.03
    fetch_granules("2015-01-01", "2015-01-21")
    first_five = [request.target for request in earthdata.requests[:5]]
    assert all("20150101" in target for target in first_five)
    assert 1 < earthdata.most_at_once <= 4
    assert len({request.client for request in earthdata.seen("storage")}) <= 4


def test_rerun_fetches_only_what_is_missing(earthdata):
    paths = fetch_granules(*WEEK)
    paths[2].unlink()
    earthdata.requests.clear()
    fetch_granules(date(2015, 1, 1), datetime(2015, 1, 8, 12))
    assert earthdata.downloads == [served(earthdata, day).name for day in (3, 8)]


def test_full_cache_needs_no_network_credentials_or_values(earthdata, monkeypatch):
    paths = fetch_granules(*WEEK)
    earthdata.requests.clear()
    monkeypatch.delenv("EARTHDATA_PASSWORD")
    monkeypatch.setattr(integrity, "_has_sound_values", Mock(side_effect=AssertionError))
    assert fetch_granules(*WEEK) == paths
    assert not earthdata.requests


def test_granules_copied_into_the_cache_are_accepted(served_granules):
    shutil.copytree(served_granules, cache_folder() / "2015", copy_function=shutil.copyfile)
    assert len(fetch_granules(*WEEK)) == 7


def test_real_granule_passes_the_check(real_data, tmp_path):
    path = tmp_path / "granule"
    shutil.copyfile(real_data / "oco2" / "oco2_GEOS_L3CO2_day_20150101_B10206Ar.nc4", path)
    assert integrity.checked_granule(path, datetime(2015, 1, 1)).cadence == "day"


def truncate(path):
    os.truncate(path, path.stat().st_size - 1)


def overwrite(path):
    path.write_text("<html>")


def write_into_values(path, content):
    offset = scan_granule(path).offset
    with path.open("r+b") as file:
        file.seek(offset + 808)
        file.write(content)


def zero_some_values(path):
    write_into_values(path, bytes(16))


def scramble_some_values(path):
    write_into_values(path, bytes(range(256)))


def change_date(path):
    with netCDF4.Dataset(path, "a") as file:
        file["time"].units = "days since 2015-03-03 12:00:00"


def make_monthly(path):
    with netCDF4.Dataset(path, "a") as file:
        file.ShortName = "OCO2_GEOS_L3CO2_MONTH_10r"


def drop_xco2(path):
    with netCDF4.Dataset(path, "a") as file:
        file.renameVariable("XCO2", "other")


def blank_xco2(path):
    with netCDF4.Dataset(path, "a") as file:
        file["XCO2"][:] = -999999.0


def compress(path):
    dataset = xr.load_dataset(path, decode_times=False).drop_attrs(deep=False)
    dataset["XCO2"][0, 0, 0] = float("nan")
    encoding = {"zlib": True, "dtype": "f4", "chunksizes": (1, 10, 36), "_FillValue": -999999.0}
    dataset[["XCO2"]].to_netcdf(path, encoding={"XCO2": encoding})


def break_compressed_values(path):
    compress(path)
    with h5py.File(path) as file:
        offset = file["XCO2"].id.get_chunk_info(1).byte_offset
    with path.open("r+b") as file:
        file.seek(offset + 20)
        file.write(bytes(40))


DAMAGE = {
    truncate: "cut short",
    zero_some_values: "values",
    scramble_some_values: "values",
    break_compressed_values: "values",
    blank_xco2: "values",
    change_date: "wrong date, 2015-03-03",
    make_monthly: "monthly",
    drop_xco2: "file of XCO2",
}


def serve_altered(server, alter, folder):
    copy = folder / "copy"
    shutil.copyfile(served(server, 1), copy)
    alter(copy)
    server.fault("storage", lambda reply: replace(reply, body=copy.read_bytes()))
    return copy


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_download_never_enters_the_cache(damage, earthdata, tmp_path):
    serve_altered(earthdata, damage, tmp_path)
    with pytest.raises(DownloadError, match=f"20150101.* is damaged: .*{DAMAGE[damage]}"):
        fetch_granules(*WEEK)
    assert files_in_cache() == []


@pytest.mark.parametrize("damage", [*DAMAGE, overwrite])
def test_file_damaged_in_the_cache_is_fetched_again(damage, earthdata):
    dates = ("2015-01-01", "2015-01-02")
    path = fetch_granules(*dates)[1]
    damage(path)
    earthdata.requests.clear()
    fetch_granules(*dates)
    assert earthdata.downloads == [path.name]
    assert path.read_bytes() == served(earthdata, 2).read_bytes()


def test_compressed_granule_with_a_gap_and_no_short_name_is_accepted(earthdata, tmp_path):
    copy = serve_altered(earthdata, compress, tmp_path)
    assert fetch_granules("2015-01-01", "2015-01-01")[0].read_bytes() == copy.read_bytes()


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("2014-12-31", "2015-01", "outside.*2015-01-01 to 2022-02-28"),
        ("2015-01", "2022-03", "outside"),
        ("2015-02", "2015-01", "after"),
        ("2015-01", "2015-02-29", "28 days"),
        ("January", "2015-01", "not a date"),
    ],
)
def test_bad_dates_are_refused_before_any_request(start, end, message, earthdata):
    with pytest.raises(SettingError, match=message):
        fetch_granules(start, end)
    assert not earthdata.requests


@pytest.mark.parametrize(
    ("dates", "amount"),
    [((), r"2,495 .*8\.4 GB"), (("2015-01", "2022-02"), "2,616"), (("2016-02",) * 2, " 29 ")],
)
def test_small_disk_is_refused_before_any_request(dates, amount, earthdata, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e7))
    with pytest.raises(DownloadError, match=f"{amount}.*50 MB free.*CO2_OPINF_CACHE"):
        fetch_granules(*dates)
    assert not earthdata.requests


def test_disk_filling_up_keeps_finished_files_and_leaves_no_part(earthdata, monkeypatch):
    kept = fetch_granules("2015-01-01", "2015-01-02")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(DownloadError, match=r"disk .* is full.*CO2_OPINF_CACHE"):
        fetch_granules(*WEEK)
    assert files_in_cache() == kept


def test_cache_that_cannot_be_written_is_explained(earthdata):
    cache_folder().write_text("a file is in the way")
    with pytest.raises(DownloadError, match=r"Cannot write to the cache.*CO2_OPINF_CACHE"):
        fetch_granules(*WEEK)


def test_large_download_is_announced_and_a_small_one_is_not(earthdata, capfd):
    fetch_granules("2015-01-01", "2015-01-01")
    assert capfd.readouterr() == ("", "")
    fetch_granules("2015-01", "2015-01")
    announcement = f"Downloading 30 OCO-2 granules (about 101 MB) to {cache_folder()}\n"
    assert capfd.readouterr() == ("", announcement)


def test_bar_shows_size_and_time_left(earthdata, capfd):
    earthdata.latency = 0.03
    fetch_granules("2015-01-01", "2015-01-02", progress=True)
    shown = capfd.readouterr().err
    assert "/6.72M" in shown
    assert "<00:" in shown


def test_two_processes_fetch_each_granule_once(earthdata, start_download):
    earthdata.fault("storage", STALL, times=1)
    other = start_download("2015-01", "2015-01")
    assert earthdata.stalled.wait(60)
    # The other process holds the first day until this one is well under way.
    earthdata.fault("storage", lambda reply: earthdata.release.set() or reply, match="20150105")
    earthdata.latency = 0.05
    paths = fetch_granules("2015-01-02", "2015-01")
    assert other.wait(60) == 0
    assert files_in_cache()[1:] == paths
    assert sorted(earthdata.downloads[1:]) == [path.name for path in files_in_cache()]


@needs_signals
@pytest.mark.parametrize(
    "fault", [STALL, stall_in_body, Reply(429, headers={"Retry-After": "200"})]
)
def test_ctrl_c_stops_a_stalled_download_and_leaves_whole_files(fault, earthdata, start_download):
    earthdata.fault("storage", fault, match="20150102")
    earthdata.fault("storage", STALL, match="20150107")
    process = start_download(*WEEK)
    assert earthdata.stalled.wait(60)
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == -signal.SIGINT
    assert {path.suffix for path in files_in_cache()} == {".nc4"}


def test_files_of_a_live_process_are_spared_and_of_a_killed_one_removed(earthdata, start_download):
    earthdata.fault("storage", stall_in_body, times=1)
    process = start_download(*WEEK)
    assert earthdata.stalled.wait(60)
    in_transit = files_in_cache()
    assert {path.suffix for path in in_transit} == {"", ".lock"}
    notes = cache_folder() / "2015" / "tmp_notes.txt"
    notes.touch()

    paths = fetch_granules("2015-02-01", "2015-02-02")
    assert set(in_transit) < set(files_in_cache())
    process.kill()
    process.wait()
    fetch_granules("2015-02-01", "2015-02-02")
    assert files_in_cache() == [*paths, notes]
    assert len(fetch_granules(*WEEK)) == 7


def days_of(paths):
    return [int(path.name[26:28]) for path in paths]


@pytest.mark.parametrize("absent", [[3], [1], [7], [1, 2, 3, 7]])
def test_days_that_the_server_lacks_are_reported_gaps(absent, earthdata, monkeypatch, capsys):
    for day in absent:
        earthdata.fault("data", Reply(404), match=f"2015/oco2_GEOS_L3CO2_day_2015010{day}")
    paths = fetch_granules(*WEEK)
    assert days_of(paths) == [day for day in range(1, 8) if day not in absent]
    report = capsys.readouterr().err
    assert all(f"2015-01-0{day}" in report for day in absent)

    earthdata.requests.clear()
    monkeypatch.delenv("EARTHDATA_PASSWORD")
    assert fetch_granules(*WEEK) == paths and not earthdata.requests
    monkeypatch.setenv("CO2_OPINF_DATA_URL", "http://127.0.0.1:9/data")
    assert fetch_granules(*WEEK) == paths
    assert capsys.readouterr().err == 2 * report


def test_a_gap_is_found_when_it_is_all_that_the_cache_lacks_and_filled_later(earthdata):
    fetch_granules("2015-01-01", "2015-01-06")
    earthdata.fault("storage", Reply(404), match="20150107")
    assert days_of(fetch_granules(*WEEK)) == [1, 2, 3, 4, 5, 6]
    earthdata.clear_faults()
    assert fetch_granules("2015-01-01", "2015-01-08") == files_in_cache()
    assert len(files_in_cache()) == 8


def test_another_server_is_asked_for_the_gaps_of_the_first(earthdata, monkeypatch):
    earthdata.fault("storage", Reply(404), match="20150103")
    fetch_granules(*WEEK)
    with EarthdataServer(earthdata.folder) as other:
        for name, value in other.environment.items():
            monkeypatch.setenv(name, value)
        assert len(fetch_granules(*WEEK)) == 7


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_wrong_address_is_a_quick_error_and_no_gap(is_warm, earthdata, monkeypatch):
    kept = fetch_granules(*WEEK) if is_warm else []
    earthdata.requests.clear()
    monkeypatch.setenv("CO2_OPINF_DATA_URL", f"{earthdata.origins['data']}/wrong")
    with pytest.raises(DownloadError, match=r"not found.*CO2_OPINF_DATA_URL"):
        fetch_granules("2015-01", "2015-12")
    assert len(earthdata.requests) < 15 and files_in_cache() == kept


def test_a_granule_that_cannot_be_read_is_kept_if_there_is_no_other(earthdata, monkeypatch):
    paths = fetch_granules(*WEEK)
    monkeypatch.setattr(integrity, "scan_granule", Mock(side_effect=BlockingIOError))
    earthdata.fault("data", Reply(503))
    with pytest.raises(DownloadError, match="busy"):
        fetch_granules(*WEEK)
    assert files_in_cache() == paths


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_cache_without_locks_works_and_spares_recent_parts(code, earthdata, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", Mock(side_effect=OSError(code, "")))
    recent, old = (cache_folder() / "2015" / name for name in ("tmp12345678", "tmpabcdefgh"))
    old.parent.mkdir(parents=True)
    recent.touch()
    old.touch()
    os.utime(old, (0, 0))
    assert [*fetch_granules(*WEEK), recent] == files_in_cache()


@pytest.mark.parametrize("is_warm", [False, True])
def test_the_headers_are_those_of_the_cached_files(is_warm, earthdata):
    if is_warm:
        fetch_granules(*WEEK)
    assert fetch_headers(*WEEK) == [scan_granule(path) for path in files_in_cache()]


def test_a_copied_cache_without_the_day_that_nasa_does_not_list_is_whole(
    earthdata, tmp_path, capsys
):
    earthdata.fault("data", DROP)
    (cache_folder() / "2016").mkdir(parents=True)
    for path, day in zip(write_granules(tmp_path / "made", 2, (5, 6)), (26, 28), strict=True):
        with netCDF4.Dataset(path, "a") as file:
            file["time"].units = f"days since 2016-11-{day} 12:00:00"
        path.rename(cache_folder() / "2016" / granule_name(datetime(2016, 11, day)))
    assert days_of(fetch_granules("2016-11-26", "2016-11-28")) == [26, 28]
    assert "2016-11-27" in capsys.readouterr().err


def test_a_granule_that_another_program_has_locked_is_sound(earthdata):
    fcntl = pytest.importorskip("fcntl")
    paths = fetch_granules(*WEEK)
    earthdata.requests.clear()
    paths[0].touch()
    with paths[0].open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert fetch_granules(*WEEK) == paths and not earthdata.requests


def test_a_warm_cache_is_scanned_once(earthdata, monkeypatch):
    days, scanned = len(fetch_granules(*WEEK)), []
    read_header = granules._read_header
    monkeypatch.setattr(
        granules, "_read_header", lambda *given: scanned.append(given) or read_header(*given)
    )
    assert len(co2_opinf.load_oco2(*WEEK)) == len(scanned) == days


def test_helper_processes_check_a_large_cache(earthdata, monkeypatch):
    headers = fetch_headers(*WEEK)
    headers[2].path.write_bytes(b"cut")
    earthdata.requests.clear()
    monkeypatch.setattr("co2_opinf.oco2.cache.FILES_PER_HELPER", 2)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    calls = []
    assert fetch_headers(*WEEK, meanwhile=lambda: calls.append(1)) == headers and calls == [1]
