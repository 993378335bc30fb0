"""Writing files so that they are whole or absent, and never in place of an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from co2_opinf.errors import OutputError

Destination = str | os.PathLike[str]

# Marks our own files, so that a forecast saved beside the data is never read as more data.
OUTPUT_ATTRIBUTE = "co2_opinf_output"
SYNTHETIC_ATTRIBUTE = "synthetic_data"


def check_destination(path: Destination, inputs: Iterable[Destination] = ()) -> Path:
    """`path`, if a file there would neither replace a folder nor touch one of `inputs`."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        raise OutputError(f"{target} is a folder or a device. Give the name of a file.")
    check_folder(target.parent)
    resolved, exists = target.resolve(), target.exists()
    for source in map(Path, inputs):
        same = exists and source.exists() and target.samefile(source)
        if same or (source.is_dir() and source.resolve() in resolved.parents):
            raise OutputError(
                f"Writing {target} would overwrite the input {source}. Choose another name."
            )
    return target


def check_folder(path: Destination | None) -> None:
    """Refuse, before any long work, a folder that files could not be written in."""
    if path is not None:
        folder = Path(path).expanduser().absolute()
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise OutputError(f"{nearest} is not a folder that can be written in. Choose another.")


@contextmanager
def atomic_file(path: Destination, inputs: Iterable[Destination] = ()) -> Iterator[Path]:
    """A hidden file to write to, which takes the place of `path` only if all goes well."""
    target = check_destination(path, inputs)
    draft = target.with_name(f".{target.name[:100]}.{uuid4().hex[:8]}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    # The netCDF library reports a full disk as a RuntimeError.
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise OutputError(
            f"{target} cannot be written ({reason}). Check the folder and its free space."
        ) from None
