"""The local copy of the OCO-2 record: which granules it lacks, and fetching those safely.

pooch downloads to a temporary file and renames it once our downloader has checked it. A lock
beside each granule in transit keeps processes from fetching it twice, and tells a live temporary
file from one that a killed process left.
"""

import calendar
import errno
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

import filelock
import pooch
from tqdm import tqdm

from co2_opinf.dates import parse_date
from co2_opinf.errors import DownloadError, SettingError
from co2_opinf.oco2.connections import POLL_SECONDS, THREAD_NAME, raise_if_stopped
from co2_opinf.oco2.earthdata import Archive
from co2_opinf.oco2.granules import PAPER_END, PAPER_START, granule_name
from co2_opinf.oco2.integrity import find_damage
from co2_opinf.oco2.refusals import FEW_ATTEMPTS, RESUME, Setback
from co2_opinf.progress import progress_bar

RECORD_START, RECORD_END = datetime(2015, 1, 1), datetime(2022, 2, 28)
GRANULE_BYTES = 3_360_000
FILES_AT_ONCE = 4  # Eight have tripped the archive's limit.

_ANNOUNCE_FROM_FILES = 10
_GRACE_SECONDS = 2


def cache_folder() -> Path:
    """Where granules are kept: ``CO2_OPINF_CACHE``, or else the system's folder for caches."""
    chosen = os.environ.get("CO2_OPINF_CACHE", "").strip()
    return Path(chosen or pooch.os_cache("co2_opinf")).expanduser().absolute()


def fetch_granules(
    start: object = None, end: object = None, *, progress: bool | None = None
) -> list[Path]:
    """The checked daily granules from `start` to `end`, downloading those that the cache lacks.

    Parameters
    ----------
    start, end : str or date
        ``YYYY-MM`` or ``YYYY-MM-DD``; each includes its whole month or day. Default: the paper's.
    progress : bool or None
        False prints nothing. None announces a large download, and shows a bar only to a person.

    Returns
    -------
    list of Path
        One file a day, in order of date.

    Raises
    ------
    SettingError
        If the dates are malformed, out of order or outside the record.
    DownloadError
        If a granule cannot be fetched or stored. Those that were are kept.
    """
    folder = cache_folder()
    paths = {day: folder / f"{day:%Y}" / granule_name(day) for day in record_days(start, end)}
    _remove_leftovers(folder)
    missing = {day: path for day, path in paths.items() if find_damage(path, day)}
    if missing:
        with closing(Archive()) as archive, _explaining_disk_errors(folder):
            _check_space(folder, len(missing))
            if progress or (progress is None and len(missing) >= _ANNOUNCE_FROM_FILES):
                print(f"Downloading {_amount(len(missing))} to {folder}", file=sys.stderr)
            _fetch_all(archive, missing, progress)
    return list(paths.values())


def record_days(start: object, end: object) -> list[datetime]:
    """The days from `start` to `end`: by default the paper's, or after those, the record's last."""
    first = _bounds(PAPER_START if start is None else start, "start")[0]
    last = _bounds(PAPER_END if end is None else end, "end")[1]
    if end is None and first > last:
        last = RECORD_END
    if first > last:
        raise SettingError(f"start={str(start)!r} is after end={str(end)!r}: give a later end.")
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def _bounds(value: object, option: str) -> tuple[datetime, datetime]:
    """The first and last day of the record within a month or day."""
    span = parse_date(value, option)
    record_first, record_last = (
        parse_date(day, option).first for day in (RECORD_START, RECORD_END)
    )
    if span.last < record_first or span.first > record_last:
        raise SettingError(
            f"{option}={str(value)!r} is outside the OCO-2 record: choose a date from "
            f"{RECORD_START:%Y-%m-%d} to {RECORD_END:%Y-%m-%d}."
        )
    year, month = divmod(span.first // 100, 100)
    first, last = span.first % 100, min(span.last % 100, calendar.monthrange(year, month)[1])
    if first > last:
        raise SettingError(f"{option}={str(value)!r} is not a date: that month has {last} days.")
    return (
        max(datetime(year, month, first), RECORD_START),
        min(datetime(year, month, last), RECORD_END),
    )


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _amount(files: int) -> str:
    return f"{files:,} OCO-2 granule{'s' * (files > 1)} (about {_size(files * GRANULE_BYTES)})"


def _check_space(folder: Path, files: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if free < files * GRANULE_BYTES:
        raise DownloadError(
            f"Not enough disk space for {_amount(files)}: {folder} has {_size(free)} free. Free "
            "some space, set CO2_OPINF_CACHE to a folder on a larger disk, or ask for fewer dates."
        )


@contextmanager
def _explaining_disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DownloadError(
                f"The disk or quota that holds {folder} is full. Free some space, or move that "
                f"folder and set CO2_OPINF_CACHE to its new place, then {RESUME}"
            ) from None
        raise DownloadError(
            f"Cannot write to the cache {folder} ({error.strerror or 'permission denied'}). Set "
            "CO2_OPINF_CACHE to a folder that you can write to."
        ) from None


def _fetch_all(archive: Archive, missing: dict[datetime, Path], progress: bool | None) -> None:
    first, *others = missing
    pool = ThreadPoolExecutor(FILES_AT_ONCE, THREAD_NAME)
    bar = progress_bar("OCO-2", len(missing) * GRANULE_BYTES, progress, unit="B", unit_scale=True)
    fetches: list[Future[int]] = []
    try:
        # The first goes alone: it logs in for the others, or finds out that it cannot.
        for days in ([first], others):
            fetches = [pool.submit(_fetch_one, archive, day, missing[day]) for day in days]
            for fetch in as_completed(fetches):
                _count(bar, fetch.result())
    except DownloadError:
        # Start no more, but keep the files that are nearly there.
        wait([fetch for fetch in fetches if not fetch.cancel()], _GRACE_SECONDS)
        raise
    finally:
        archive.stop.set()
        pool.shutdown(cancel_futures=True)
        bar.close()


def _count(bar: tqdm, size: int) -> None:
    bar.total += size - GRANULE_BYTES
    bar.update(size)


def _fetch_one(archive: Archive, day: datetime, path: Path) -> int:
    """Put one granule into the cache, and return its size."""

    def downloader(url: str, temporary: str, _: pooch.Pooch) -> None:
        archive.download(url, lambda body: _write_checked(body, Path(temporary), day))

    path.parent.mkdir(exist_ok=True)
    with _claim(path, archive.stop):
        if find_damage(path, day):  # Another process may have fetched it meanwhile.
            path.unlink(missing_ok=True)
            year = pooch.Pooch(path.parent, f"{archive.url}/{day:%Y}/", {path.name: None})
            year.fetch(path.name, downloader=downloader)
        return path.stat().st_size


def _write_checked(body: bytes, temporary: Path, day: datetime) -> None:
    # Made anew, because pooch's file can be read by its owner alone and groups share caches.
    temporary.unlink(missing_ok=True)
    with temporary.open("xb") as file:
        file.write(body)
        file.flush()
        os.fsync(file.fileno())  # Or a power cut could leave the final name on an empty file.
    if damage := find_damage(temporary, day):
        raise Setback(
            f"The server's copy of {granule_name(day)} is damaged: {damage}. Choose dates that "
            f"leave it out, or wait a while and {RESUME}",
            FEW_ATTEMPTS,
        )


@contextmanager
def _claim(path: Path, stop: threading.Event) -> Iterator[None]:
    """Be the only one to fetch the granule at `path`, waiting for whoever is at it."""
    lock = filelock.FileLock(f"{path}.lock")
    while not lock.is_locked:
        raise_if_stopped(stop)
        with suppress(filelock.Timeout):
            lock.acquire(timeout=POLL_SECONDS)
    try:
        yield
    finally:
        _discard(lock)


def _discard(lock: filelock.BaseFileLock) -> None:
    # At worst, a race for the deleted lock fetches one granule twice.
    with suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()


def _remove_leftovers(folder: Path) -> None:
    """Delete the locks and temporary files of killed runs, in years that no one is fetching."""
    for year in range(RECORD_START.year, RECORD_END.year + 1):
        # A held lock raises Timeout, an OSError; so does a cache that we may not change.
        with suppress(OSError):
            # Listed first: a live one's lock is older than it is, so it is seen below.
            temporaries = list(folder.glob(f"{year}/tmp" + "[a-z0-9_]" * 8))
            for path in list(folder.glob(f"{year}/oco2_*.nc4.lock")):
                lock = filelock.FileLock(path)
                lock.acquire(timeout=0)
                _discard(lock)
            for path in temporaries:
                path.unlink(missing_ok=True)
