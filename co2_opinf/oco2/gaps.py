"""Days that the server lacks. Each is noted in a hidden file, which names that server."""

from datetime import datetime
from pathlib import Path

# NASA's own listing lacks it, so a cache without it is whole until a server says otherwise.
_UNLISTED_DAY = datetime(2016, 11, 27)
_DAYS_NAMED = 5


def note(granule: Path, url: str) -> None:
    """Remember that the archive at `url` lacks the granule that belongs at this path."""
    _note_of(granule).write_text(url, encoding="utf-8")


def forget(granule: Path) -> None:
    _note_of(granule).unlink(missing_ok=True)


def noted_server(granule: Path) -> str | None:
    """The archive that lacked the granule, if any did."""
    try:
        return _note_of(granule).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None


def is_known(day: datetime, granule: Path) -> bool:
    return (day == _UNLISTED_DAY and not granule.exists()) or noted_server(granule) is not None


def report(gaps: list[datetime]) -> str:
    days = ", ".join(f"{day:%Y-%m-%d}" for day in gaps[:_DAYS_NAMED])
    more = f" and {len(gaps) - _DAYS_NAMED:,} more days" if len(gaps) > _DAYS_NAMED else ""
    return f"The OCO-2 record has a gap: the server lacks {days}{more}."


def _note_of(granule: Path) -> Path:
    return granule.with_name(f".{granule.name}.absent")
