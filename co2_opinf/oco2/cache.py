"""The local copy of the OCO-2 record: which granules it has, and which it lacks."""

import calendar
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from co2_opinf.dates import parse_date
from co2_opinf.errors import Error, SettingError
from co2_opinf.oco2 import gaps
from co2_opinf.oco2.earthdata import archive_url
from co2_opinf.oco2.fetching import download, remove_leftovers
from co2_opinf.oco2.granules import PAPER_END, PAPER_START, Granule, granule_name
from co2_opinf.oco2.integrity import sound_granules
from co2_opinf.oco2.scanning import FILES_PER_HELPER, Granules
from co2_opinf.parallel import InHelpers
from co2_opinf.progress import announce
from co2_opinf.reading.downloads import cache_folder

RECORD_START, RECORD_END = datetime(2015, 1, 1), datetime(2022, 2, 28)


def fetch_source(
    start: object,
    end: object,
    *,
    progress: bool | None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Granules:
    """The files of `fetch_headers`, which need no second scan."""
    headers = fetch_headers(start, end, progress=progress, meanwhile=meanwhile)
    return Granules([header.path for header in headers], headers=lambda: headers)


def fetch_granules(
    start: object = None, end: object = None, *, progress: bool | None = None
) -> list[Path]:
    """The paths of `fetch_headers`: one file a day, in order of date."""
    return [header.path for header in fetch_headers(start, end, progress=progress)]


def fetch_headers(
    start: object = None,
    end: object = None,
    *,
    progress: bool | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Granule]:
    """The checked daily granules from `start` to `end`, downloading those that the cache lacks.

    Days that the server lacks too are left out, and reported on stderr.

    Parameters
    ----------
    start, end : str or date
        ``YYYY-MM`` or ``YYYY-MM-DD``; each includes its whole month or day. Default: the paper's.
    progress : bool or None
        False shows no progress. None announces a large download, and shows a bar only to a person.
    meanwhile : callable
        Called while other processes check a large cache.

    Raises
    ------
    SettingError
        If the dates are malformed, out of order or outside the record.
    DownloadError
        If a granule cannot be fetched or stored, or the server has none. Those that were are kept.
    """
    folder = cache_folder()
    paths = {day: folder / f"{day:%Y}" / granule_name(day) for day in record_days(start, end)}
    for year in range(RECORD_START.year, RECORD_END.year + 1):
        remove_leftovers(folder / str(year))
    present = [(path, day) for day, path in paths.items() if os.path.lexists(path)]
    checking = InHelpers(sound_granules, present, FILES_PER_HELPER)
    if checking.has_begun:
        meanwhile()
    sound = {header.path: header for header in checking.result()}
    headers = {day: sound.get(path) for day, path in paths.items()}
    missing = {day: path for day, path in paths.items() if headers[day] is None}
    cached = [day for day in paths if day not in missing]
    if not cached or not all(gaps.is_known(*each) for each in missing.items()):
        headers |= download(folder, missing, cached, progress)
    elif missing:
        # Another server may have those days, but a whole cache needs neither network nor login.
        with suppress(Error):
            if {gaps.noted_server(path) for path in missing.values()} != {archive_url()}:
                headers |= download(folder, missing, cached, False)
    if absent := [day for day in missing if headers[day] is None]:
        announce(gaps.report(absent))
    return [header for header in headers.values() if header]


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
