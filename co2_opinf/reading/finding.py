"""From a path, folder, glob or list to the files that it means."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from co2_opinf.errors import DataError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_NETCDF_SUFFIXES = {".nc", ".nc3", ".nc4", ".cdf", ".netcdf"}
_UNFINISHED_SUFFIXES = {".part", ".tmp", ".crdownload"}
_ARCHIVE_SUFFIXES = {".gz", ".bz2", ".xz", ".zip"}
CLASSIC_SIGNATURES = (b"CDF\x01", b"CDF\x02")
_SIGNATURES = (*CLASSIC_SIGNATURES, b"CDF\x05", b"\x89HDF")
_ZARR_MARKERS = ("zarr.json", ".zgroup")


def find_files(source: Paths) -> list[Path]:
    """The netCDF files and Zarr stores that `source` names, as absolute paths.

    Folders are searched to any depth. Hidden files, sidecars and documents are passed over.
    """
    named = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(named, list | tuple | set | Iterator):
        raise DataError(
            f"A {type(source).__name__} is not a source. Give a file, folder, glob, list of "
            "files, Zarr store, DataArray or Dataset."
        )
    found = [path for name in named for path in _expand(name)]
    if not found:
        raise DataError("The list of files is empty.")
    return list(dict.fromkeys(found))


def _expand(name: object) -> list[Path]:
    if not isinstance(name, str | os.PathLike):
        raise DataError(f"A list of sources holds paths, not a {type(name).__name__}.")
    path = Path(name).expanduser().absolute()
    if path.is_file():
        return [path]
    # Brackets in the name of a folder that exists are not a pattern.
    folder = next(place for place in (path, *path.parents) if place.is_dir())
    pattern = str(glob.escape(str(folder)) / path.relative_to(folder))
    matches = [Path(match) for match in glob.glob(pattern, recursive=True)]  # noqa: PTH207
    found = [file for match in sorted(matches) for file in _search(match)]
    if not found:
        problem = "holds no netCDF file or Zarr store" if path.is_dir() else "matches no file"
        raise DataError(f"{name} {problem}. Check the path.")
    return found


def _search(path: Path) -> Iterator[Path]:
    suffix = path.suffix.lower()
    if suffix in _ARCHIVE_SUFFIXES and Path(path.stem).suffix.lower() in _NETCDF_SUFFIXES:
        if not path.with_suffix("").exists():
            raise DataError(f"{path} is packed in an archive. Unpack it, or move it away.")
    elif not path.is_dir():
        if suffix in _NETCDF_SUFFIXES or (
            suffix not in _UNFINISHED_SUFFIXES and path.is_file() and signature(path) in _SIGNATURES
        ):
            yield path
    elif any((path / marker).exists() for marker in _ZARR_MARKERS):
        yield path
    else:
        for name in sorted(entry.name for entry in path.iterdir()):
            if not name.startswith("."):
                yield from _search(path / name)


def signature(path: Path) -> bytes:
    """The first bytes of a file, which tell its format; none if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError:
        return b""
