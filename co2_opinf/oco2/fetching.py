"""Fetching granules into the cache, beside other processes that do the same.

pooch downloads to a temporary file, which is renamed once our downloader has checked it. A lock
beside each granule in transit keeps processes from fetching it twice, and tells a live temporary
file from one that a killed process left.
"""

import errno
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from co2_opinf.checks import size_text
from co2_opinf.connections import POLL_SECONDS, THREAD_NAME, raise_if_stopped
from co2_opinf.errors import DataError, DownloadError
from co2_opinf.locks import is_abandoned, locked
from co2_opinf.oco2 import gaps
from co2_opinf.oco2.earthdata import Archive
from co2_opinf.oco2.granules import Granule, granule_name
from co2_opinf.oco2.integrity import checked_granule, sound_granule
from co2_opinf.oco2.refusals import FEW_ATTEMPTS, RESUME, NotFound, Setback
from co2_opinf.progress import announce, progress_bar
from co2_opinf.reading.downloads import drafted, fresh_file

GRANULE_BYTES = 3_360_000
FILES_AT_ONCE = 4  # Eight have tripped the archive's limit.

_ANNOUNCE_FROM_FILES = 10
_GRACE_SECONDS = 2
# Places in the list of days at which to look for a first granule, before the address is blamed.
_PROBES = (0, 1, 1 / 2, 1 / 4, 3 / 4)


def download(
    folder: Path, missing: dict[datetime, Path], cached: list[datetime], progress: bool | None
) -> dict[datetime, Granule | None]:
    """Fetch the `missing` granules, and give their headers; None for a day that the server lacks.

    If it lacks them all, one of the `cached` days must show that its address is right.
    """
    with closing(Archive()) as archive, _explaining_disk_errors(folder):
        _check_space(folder, len(missing))
        if progress or (progress is None and len(missing) >= _ANNOUNCE_FROM_FILES):
            announce(f"Downloading {_amount(len(missing))} to {folder}")
        headers = _fetch_all(archive, missing, cached, progress)
        for day, path in missing.items():
            if headers[day] is None:
                gaps.note(path, archive.url)
        return headers


def remove_leftovers(year: Path) -> None:
    """Delete the locks and temporary files of killed runs, if no one is fetching that year."""
    # A held lock raises TimeoutError, an OSError; so does a cache that we may not change.
    with suppress(OSError):
        # Listed first: a live one's lock is older than it is, so it is seen below.
        temporaries = list(year.glob("tmp" + "[a-z0-9_]" * 8))
        locks = list(year.glob("oco2_*.nc4.lock"))
        if temporaries and not locks:
            locks = [year / "oco2_trial.nc4.lock"]
        with ExitStack() as stack:
            held = [stack.enter_context(locked(path)) for path in locks]
        for path in temporaries:
            if all(held) or is_abandoned(path):
                path.unlink(missing_ok=True)


def _amount(files: int) -> str:
    return f"{files:,} OCO-2 granule{'s' * (files > 1)} (about {size_text(files * GRANULE_BYTES)})"


def _check_space(folder: Path, files: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if free < files * GRANULE_BYTES:
        raise DownloadError(
            f"Not enough disk space for {_amount(files)}: {folder} has {size_text(free)} free. "
            "Free some space, set CO2_OPINF_CACHE to a folder on a larger disk, or ask for fewer "
            "dates."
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


def _fetch_all(
    archive: Archive, missing: dict[datetime, Path], cached: list[datetime], progress: bool | None
) -> dict[datetime, Granule | None]:
    pool = ThreadPoolExecutor(FILES_AT_ONCE, THREAD_NAME)
    bar = progress_bar("OCO-2", len(missing) * GRANULE_BYTES, progress, unit="B", unit_scale=True)
    headers: dict[datetime, Granule | None] = {}
    fetches: dict[Future[Granule | None], datetime] = {}

    def fetch(days: list[datetime]) -> bool:
        """Whether the server has any of `days`."""
        fetches.clear()
        fetches.update({pool.submit(_fetch_one, archive, day, missing[day]): day for day in days})
        for done in as_completed(fetches):
            header = headers[fetches[done]] = done.result()
            size = header.path.stat().st_size if header else 0
            bar.total += size - GRANULE_BYTES
            bar.update(size)
        return any(headers[day] for day in days)

    try:
        # The first goes alone: it logs in for the others, or finds out that it cannot.
        if not (
            any(fetch([day]) for day in _probes(list(missing)))
            or any(pool.submit(_is_served, archive, day).result() for day in _probes(cached))
        ):
            raise DownloadError(
                f"{granule_name(min(missing))} was not found on the server (404), nor was any "
                "other day that was tried. Check CO2_OPINF_DATA_URL if you have set it, or choose "
                "other dates."
            )
        fetch([day for day in missing if day not in headers])
        return headers
    except DownloadError:
        # Start no more, but keep the files that are nearly there.
        wait([each for each in fetches if not each.cancel()], _GRACE_SECONDS)
        raise
    finally:
        archive.stop.set()
        pool.shutdown(cancel_futures=True)
        bar.close()


def _probes(days: list[datetime]) -> list[datetime]:
    return list(dict.fromkeys(days[round(share * (len(days) - 1))] for share in _PROBES if days))


def _url(archive: Archive, day: datetime) -> str:
    return f"{archive.url}/{day:%Y}/{granule_name(day)}"


def _is_served(archive: Archive, day: datetime) -> bool:
    try:
        archive.download(_url(archive, day), lambda body: None)
    except NotFound:
        return False
    return True


def _fetch_one(archive: Archive, day: datetime, path: Path) -> Granule | None:
    """Put one granule into the cache, and give its header; None if the server lacks it."""
    headers = []

    def downloader(_: str, temporary: str, __: object) -> None:
        url = _url(archive, day)
        archive.download(url, lambda body: headers.append(_stored(body, Path(temporary), day)))

    path.parent.mkdir(exist_ok=True)
    with _claim(path, archive.stop):
        if header := sound_granule(path, day):  # Another process has fetched it meanwhile.
            return header
        # What is at `path` may only be unreadable just now, so it stays until there is better.
        try:
            with drafted(path, downloader) as draft:
                draft.replace(path)
        except NotFound:
            return None
        gaps.forget(path)
        return replace(headers[-1], path=path, cadence="day")


def _stored(body: bytes, temporary: Path, day: datetime) -> Granule:
    """Write a download to the disk, and give its header if it is sound."""
    with fresh_file(temporary) as file:
        file.write(body)
    try:
        return checked_granule(temporary, day)
    except DataError as damage:
        raise Setback(
            f"The server's copy of {granule_name(day)} is damaged: {damage}. Choose dates that "
            f"leave it out, or wait a while and {RESUME}",
            FEW_ATTEMPTS,
        ) from None


@contextmanager
def _claim(path: Path, stop: threading.Event) -> Iterator[None]:
    """Wait for whoever is fetching the granule at `path`. Without locks, it may come twice."""
    with ExitStack() as stack:
        while True:
            raise_if_stopped(stop)
            with suppress(TimeoutError):
                stack.enter_context(locked(Path(f"{path}.lock"), POLL_SECONDS))
                break
        yield
