"""From a path, folder, glob or list to the files that it means. It imports no library."""

import glob
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from co2_opinf.errors import DataError
from co2_opinf.oco2.scanning import Scan

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

CLASSIC_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
HDF5_SIGNATURE = b"\x89HDF"
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

_GRIB_SUFFIXES = {".grib", ".grib1", ".grib2", ".grb", ".grb1", ".grb2"}
_GRIDDED_SUFFIXES = {".nc", ".nc3", ".nc4", ".cdf", ".netcdf", *_GRIB_SUFFIXES}
_UNFINISHED_SUFFIXES = {".part", ".partial", ".tmp", ".crdownload", ".download"}
_ARCHIVE_SUFFIXES = {".gz", ".bz2", ".xz", ".zip", ".z", ".zst", ".tar", ".tgz", ".7z"}
_SIGNATURES = (*CLASSIC_SIGNATURES, HDF5_SIGNATURE)
_ZARR_MARKERS = ("zarr.json", ".zgroup")
_OUR_TABLE = "scores.csv"


class Files:
    """The files that a source means, as absolute paths. Folders are searched to any depth.

    Attributes
    ----------
    paths : list of Path
        The files that were named, and the gridded ones that a search found.
    tables : list of Path
        The tables that a search found. Beside gridded data they are sidecars.
    notes : list of str
        What was passed over although it may hold data.
    """

    def __init__(self, source: Paths) -> None:
        named = [source] if isinstance(source, str | os.PathLike) else source
        if not isinstance(named, list | tuple | set | Iterator):
            raise DataError(
                f"A {type(source).__name__} is not a source. Give a file, folder, glob, list of "
                "files, Zarr store, DataArray, Dataset, Series or DataFrame."
            )
        self.paths: list[Path] = []
        self.tables: list[Path] = []
        self.notes: list[str] = []
        for name in named:
            self._expand(name)
        if not self.paths and not self.tables:
            raise DataError("The list of files is empty.")
        self.paths, self.tables = [*dict.fromkeys(self.paths)], [*dict.fromkeys(self.tables)]
        self._scan: Scan | None = None

    @property
    def scan(self) -> Scan:
        """The scan for granules, which begins when it is first asked for."""
        self._scan = self._scan or Scan(self.paths)
        return self._scan

    @property
    def is_scanning(self) -> bool:
        return self.scan.has_begun

    def _expand(self, name: object) -> None:
        if not isinstance(name, str | os.PathLike):
            raise DataError(f"A list of sources holds paths, not a {type(name).__name__}.")
        path = Path(name).expanduser().absolute()
        before = len(self.paths) + len(self.tables)
        try:
            if path.is_file():
                self.paths.append(path)
                return
            # Brackets in the name of a folder that exists are not a pattern.
            folder = next(place for place in (path, *path.parents) if place.is_dir())
            searched: set[Path] = set()
            for match in _matches(folder, path.relative_to(folder).parts, set()):
                self._search(match, searched)
        except OSError as error:
            raise DataError(
                f"{error.filename} cannot be searched ({error.strerror}). Check the path and its "
                "permissions."
            ) from None
        if len(self.paths) + len(self.tables) == before:
            kinds = "netCDF, GRIB or CSV file, or Zarr store"
            problem = f"holds no {kinds}" if path.is_dir() else "matches no file"
            raise DataError(" ".join([f"{name} {problem}. Check the path.", *self.notes[:1]]))

    def _search(self, path: Path, searched: set[Path]) -> None:
        if not path.is_dir():
            self._sort(path)
        elif (real := path.resolve()) not in searched:
            searched.add(real)
            if any((path / marker).exists() for marker in _ZARR_MARKERS):
                self.paths.append(path)
                return
            if path.suffix == ".zarr":
                raise DataError(f"{path} has lost its metadata. Copy it again, or move it away.")
            for name in _visible(path):
                # A link back up would lead to all that lies beside the folder.
                child = path / name
                if not (child.is_symlink() and real.is_relative_to(os.path.realpath(child))):
                    self._search(child, searched)

    def _sort(self, path: Path) -> None:
        suffix = path.suffix.lower()
        if suffix in _ARCHIVE_SUFFIXES | _UNFINISHED_SUFFIXES:
            whole = path.with_suffix("")
            if whole.exists():
                return
            if suffix in _ARCHIVE_SUFFIXES and whole.suffix.lower() in _GRIDDED_SUFFIXES:
                raise DataError(f"{path} is packed in an archive. Unpack it, or move it away.")
            kind = "an archive" if suffix in _ARCHIVE_SUFFIXES else "an unfinished download"
            self.notes.append(f"Skipped {path}, which is {kind}.")
        elif suffix in TABLE_SUFFIXES:
            if path.name != _OUR_TABLE:
                self.tables.append(path)
        elif suffix in _GRIB_SUFFIXES and path.with_suffix(".nc").exists():
            self.notes.append(f"Skipped {path} in favour of the netCDF file of that name.")
        elif suffix in _GRIDDED_SUFFIXES or (
            path.is_file() and (signature(path) in _SIGNATURES or is_grib(path))
        ):
            self.paths.append(path)


def scanning(source: Any) -> Any:
    """`Files`, with their scan begun, for a source that is paths; anything else as it is."""
    in_memory = hasattr(source, "dims") or hasattr(source, "iloc")
    if source is None or in_memory or isinstance(source, Files):
        return source
    files = Files(source)
    _ = files.scan
    return files


def find_files(source: Paths) -> list[Path]:
    """All files that `source` may read."""
    files = Files(source)
    return files.paths + files.tables


def signature(path: Path, size: int = 4) -> bytes:
    """The first bytes of a file, which tell its format; none if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError:
        return b""


def is_grib(path: Path) -> bool:
    start = signature(path, 8)
    if start[:4] == b"GRIB":
        # The edition tells it from a text about GRIB.
        return start[7:] in (b"\x01", b"\x02")
    return path.suffix.lower() in _GRIB_SUFFIXES and start[:4] not in _SIGNATURES


def _visible(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))


def _matches(path: Path, pattern: tuple[str, ...], walked: set[object]) -> Iterator[Path]:
    # The glob module follows a link to its own folder for ever under "**".
    if not pattern:
        yield path
    elif not path.is_dir():
        return
    elif not glob.has_magic(pattern[0]):
        if os.path.lexists(path / pattern[0]):
            yield from _matches(path / pattern[0], pattern[1:], walked)
    elif pattern[0] != "**":
        for name in _visible(path):
            if fnmatch(name, pattern[0]):
                yield from _matches(path / name, pattern[1:], walked)
    elif (place := (path.resolve(), pattern)) not in walked:
        walked.add(place)
        yield from _matches(path, pattern[1:], walked)
        for name in _visible(path):
            yield from _matches(path / name, pattern, walked)
