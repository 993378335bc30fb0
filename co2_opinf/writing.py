"""Writing files so that they are whole or absent, and never in place of anyone else's.

A file is written as a hidden draft, and renamed when it is whole. A lock beside the draft shows
that its writer is alive.
"""

import os
import shutil
import signal
import socket
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from co2_opinf import marks
from co2_opinf.checks import size_text
from co2_opinf.errors import OutputError
from co2_opinf.locks import is_abandoned, locked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Destination = str | os.PathLike[str]
# A file's bytes, or a function that writes the file at the path that it is given.
Content = bytes | Callable[[Path], object]

SYNTHETIC_ATTRIBUTE = "synthetic_data"
FORECAST_FORMATS = ("nc", "csv")

_FIGURE_FORMATS = ("png", "svg", "pdf")
_NETCDF_SUFFIXES = ("nc", "nc4", "cdf", "netcdf")
_OTHER_FORMATS = ("csv", "tsv", "txt", "json", "xlsx", "parquet", "zarr", "grib", "grib2", "pkl")
_DRAFT_SUFFIX = ".co2_opinf.part"

# The handlers of the signals that are being held back, and the signals that have come.
_handlers: dict[int, Any] = {}
_received: list[int] = []


def check_destination(path: Destination, inputs: Iterable[Destination] = ()) -> Path:
    """`path`, if a file there would touch none of `inputs`, and replace nothing but our own."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        raise OutputError(f"{target} is a folder or a device. Give the name of a file.")
    check_folder(_behind_links(target).parent)
    if source := _input_at(target, inputs):
        raise OutputError(
            f"Writing {target} would overwrite the input {source}. Choose another name."
        )
    is_empty = target.is_file() and target.stat().st_size == 0
    if target.exists() and not (is_empty or marks.is_ours(target)):
        raise OutputError(
            f"{target} exists, and is not a file as co2_opinf wrote it, so it will not be "
            "overwritten. Choose another name or folder, or move that file away."
        )
    return target


def check_folder(path: Destination | None, size: int = 0) -> None:
    """Refuse, before any long work, a folder that `size` bytes could not be written in."""
    if path is None:
        return
    folder = Path(path).expanduser().absolute()
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise OutputError(f"{nearest} is not a folder that can be written in. Choose another.")
    # Mounted object stores report no size at all.
    if size and (disk := shutil.disk_usage(nearest)).total and size > disk.free:
        raise OutputError(
            f"The output takes {size_text(size)}, but the disk of {nearest} has "
            f"{size_text(disk.free)} free. Ask for fewer steps or members, free some space, or "
            "choose another disk."
        )


def format_of_output(path: Destination, what: str, formats: tuple[str, ...]) -> str:
    """Which of `formats` the suffix of `path` asks for. A name without one means netCDF."""
    suffix = Path(path).suffix[1:].lower()
    kind = suffix if suffix[:1].isalpha() and suffix not in _NETCDF_SUFFIXES else "nc"
    if kind not in formats:
        *others, last = (f".{each}" for each in formats)
        endings = f"{', '.join(others)} or {last}" if others else last
        raise OutputError(f"The name of {what} must end in {endings}, unlike {path}.")
    return kind


def check_figure_destination(path: Destination, inputs: Iterable[Destination] = ()) -> Path:
    """`path`, if `save_figure` would take it."""
    format_of_output(path, "a figure", _FIGURE_FORMATS)
    return check_destination(path, inputs)


def check_model_destination(path: Destination) -> None:
    """Refuse a name that promises another format. Any other will do, such as co2.model."""
    if Path(path).suffix[1:].lower() in (*_OTHER_FORMATS, *_FIGURE_FORMATS):
        format_of_output(path, "a model", ("nc",))


def check_report_destination(
    folder: Destination, name: str, inputs: Iterable[Destination] = ()
) -> Path:
    """The same for a file of a report, which replaces no model but that of an earlier report."""
    target = check_destination(Path(folder, name), inputs)
    if marks.is_model(target) and target not in marks.saved_with_report(target.parent):
        raise OutputError(
            f"{target} holds a model that was not saved with the report there, and would be lost. "
            "Choose another folder, or move that file away."
        )
    return target


def save_figure(
    figure: "Figure", path: Destination, inputs: Iterable[Destination] = (), **options: Any
) -> None:
    """Save `figure` as PNG, SVG or PDF, by the suffix of `path`. `options` go to ``savefig``."""
    target = check_figure_destination(path, inputs)
    kind, image = target.suffix[1:].lower(), BytesIO()
    figure.savefig(image, format=kind, metadata={"Creator": marks.SIGNATURE}, **options)
    with atomic_file(target) as draft:
        draft.write_bytes(marks.marked(image.getvalue()))


def write_report(
    folder: Destination, page: str, files: Mapping[str, Content], inputs: Iterable[Destination] = ()
) -> Path:
    """Write report.html and the named `files` that go with it: all of them, or none.

    The files of an earlier report in `folder` are replaced or removed.
    """
    folder, inputs = Path(folder).expanduser(), tuple(inputs)
    for name in files:
        if Path(name).name != name:
            raise OutputError(f"{name!r} cannot be the name of a file. Use one without a slash.")
    *targets, report = (
        check_report_destination(folder, name, inputs) for name in (*files, marks.REPORT)
    )
    with _drafts([*targets, report]) as drafts:
        for target, content in zip(targets, files.values(), strict=True):
            if isinstance(content, bytes):
                drafts[target].write_bytes(marks.marked(content))
            else:
                content(drafts[target])
        listing = {target.name: marks.checksum(drafts[target]) for target in targets}
        drafts[report].write_bytes(marks.marked(page.encode(), listing))
        stale = [path for path in marks.saved_with_report(folder) if path not in drafts]
        _publish(drafts, [path for path in stale if not _input_at(path, inputs)])
    return report


@contextmanager
def atomic_file(
    path: Destination, inputs: Iterable[Destination] = (), size: int = 0
) -> Iterator[Path]:
    """A draft for about `size` bytes, which takes the place of `path` only if all goes well.

    Ctrl-C and SIGTERM wait for the end of the block, or for a call of `heed_signals`.
    """
    with _drafts([check_destination(path, inputs)], size) as drafts:
        yield from drafts.values()
        _publish(drafts)


def heed_signals() -> None:
    """Act on the signals that came while writing. Call it where no library holds a lock."""
    while _received and threading.current_thread() is threading.main_thread():
        if not callable(handler := _handlers[_received[0]]):
            # The signal stays due, and ends the process once the drafts are gone.
            raise SystemExit(128 + _received[0])
        handler(_received.pop(0), None)


@contextmanager
def _holding_signals() -> Iterator[None]:
    # An exception from a handler can strike between two of xarray's locks, and deadlock it.
    if _handlers or threading.current_thread() is not threading.main_thread():
        yield
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) not in (signal.SIG_IGN, None):
            _handlers[number] = signal.signal(number, lambda came, _: _received.append(came))
    try:
        yield
    finally:
        while _handlers:
            signal.signal(*_handlers.popitem())
        due, _received[:] = _received[:], []
        for came in due:
            signal.raise_signal(came)


@contextmanager
def _drafts(targets: list[Path], size: int = 0) -> Iterator[dict[Path, Path]]:
    """A draft beside each of the `targets`. None outlasts the block."""
    files, drafts = {target: _behind_links(target) for target in targets}, {}
    try:
        for folder in {file.parent for file in files.values()}:
            _remove_dead_drafts(folder)
            check_folder(folder, size)
        with _holding_signals(), ExitStack() as stack:
            for target, file in files.items():
                file.parent.mkdir(parents=True, exist_ok=True)
                draft = file.with_name(f".{file.name[:40]}.{uuid4().hex[:8]}{_own_suffix()}")
                stack.enter_context(locked(_lock_of(draft), seconds=10))
                stack.callback(draft.unlink, missing_ok=True)
                if file.exists():
                    # What replaces a private file is private while it is written, too.
                    draft.touch(0o600)
                drafts[target] = draft
            yield drafts
    # The netCDF library reports a full disk as a RuntimeError.
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise OutputError(
            f"{targets[-1]} cannot be written ({reason}). Check the folder and its free space."
        ) from None


def _publish(drafts: Mapping[Path, Path], stale: Iterable[Path] = ()) -> None:
    heed_signals()
    # Someone may have put a file there while we wrote.
    for target in drafts:
        check_destination(target)
    for path in stale:
        path.unlink(missing_ok=True)
    for target, draft in drafts.items():
        file = _behind_links(target)
        if file.exists():
            with suppress(OSError, AttributeError):
                os.chown(draft, -1, file.stat().st_gid)
            with suppress(OSError):
                shutil.copymode(file, draft)
        draft.replace(file)


def _behind_links(target: Path) -> Path:
    """The file to replace: a link stays, and leads to the new one."""
    return Path(os.path.realpath(target)) if target.is_symlink() else target


def _remove_dead_drafts(folder: Path) -> None:
    for draft in folder.glob(f".*{_DRAFT_SUFFIX}"):
        # A lock that is held raises TimeoutError.
        with suppress(OSError):
            lock = _lock_of(draft)
            if is_abandoned(draft):
                with locked(lock):
                    draft.unlink()
            # Some shared disks do not show one machine's locks to another.
            elif draft.name.endswith(_own_suffix()) and lock.exists():
                with locked(lock) as has_lock:
                    if has_lock:
                        draft.unlink()
    for lock in folder.glob(f".*{_own_suffix()}.lock"):
        if not lock.with_suffix("").exists():
            with suppress(OSError), locked(lock):
                pass


def _own_suffix() -> str:
    return f".{zlib.crc32(os.fsencode(socket.gethostname())):08x}{_DRAFT_SUFFIX}"


def _lock_of(draft: Path) -> Path:
    # HDF5 locks the draft itself.
    return draft.with_name(f"{draft.name}.lock")


def _input_at(target: Path, inputs: Iterable[Destination]) -> Path | None:
    """The input that `target` is, or lies within."""
    resolved, exists = target.resolve(), target.exists()
    for source in map(Path, inputs):
        same = exists and source.exists() and target.samefile(source)
        if same or (source.is_dir() and source.resolve() in resolved.parents):
            return source
    return None
