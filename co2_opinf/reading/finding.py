"""From a path, folder, glob, address or list to the files that it means. It imports no library."""

import glob
import os
import re
from codecs import BOM_BE, BOM_LE
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Self

from co2_opinf.errors import DataError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

CLASSIC_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
HDF5_SIGNATURE = b"\x89HDF"

_GRIB_SUFFIXES = {".grib", ".grib1", ".grib2", ".grb", ".grb1", ".grb2"}
_NETCDF_SUFFIXES = {".nc", ".nc3", ".nc4", ".cdf", ".netcdf"}
_HDF5_SUFFIXES = {".h5", ".hdf5", ".he5"}
# In a folder, each kind describes those before it, as a .txt does beside .csv files.
_TABLE_SUFFIXES = ({".csv", ".tsv"}, {".txt"}, {".dat", ".data"})
_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_UNFINISHED_SUFFIXES = {".part", ".partial", ".tmp", ".crdownload", ".download"}
_ARCHIVE_SUFFIXES = {".gz", ".bz2", ".xz", ".zip", ".z", ".zst", ".tar", ".tgz", ".7z"}
_ZARR_MARKERS = ("zarr.json", ".zgroup")
_OUR_TABLE = "scores.csv"
_SIGNATURE_BYTES = 512

_WORKBOOK = "a workbook. Save its sheet as CSV"
# What is often taken for data, by its first bytes.
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0|PK.*(\[Content_Types\]|xl/|_rels/|docProps/|spreadsheet)": _WORKBOOK,
    rb"PK\x03\x04|\x1f[\x8b\x9d]|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|.{257}ustar": "an archive. Unpack it",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head)": "a web page. Give the data itself",
    rb"\x0e\x03\x13\x01": "HDF4. Convert it to netCDF",
    rb"II[*+]\0|MM\0[*+]": "a TIFF image. Convert it to netCDF",
    rb"%PDF-": "a PDF document. Give the data itself",
}


@dataclass(frozen=True)
class Files:
    """The files that a source means, as absolute paths.

    Attributes
    ----------
    paths : list of Path
        The files that were named, and the gridded ones that a search found.
    tables : list of Path
        The tables that a search found. Beside gridded data they are sidecars.
    notes : list of str
        What was passed over although it may hold data.
    addresses : dict
        Where the files came from that were downloaded.
    """

    paths: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    addresses: dict[Path, str] = field(default_factory=dict)

    def of_format(self, name: str) -> list[Path]:
        return [path for path in self.paths if format_of(path) == name]

    def without(self, taken: Container[Path]) -> Self:
        return replace(self, paths=[path for path in self.paths if path not in taken])


def find(source: Paths) -> Files:
    """The files of `source`. Folders are searched to any depth, and addresses are downloaded."""
    named = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(named, list | tuple | set | Iterator):
        raise DataError(
            f"A {type(source).__name__} is not a source. Give a file, folder, glob, address, list "
            "of those, Zarr store, DataArray, Dataset, Series or DataFrame."
        )
    files = Files()
    for name in named:
        if is_address(name):
            from co2_opinf.reading.downloads import download

            files.paths.append(download(name))
            files.addresses[files.paths[-1]] = without_secrets(name)
        else:
            _expand(name, files)
    if not files.paths and not files.tables:
        raise DataError("The list of files is empty.")
    kinds = ([p for p in files.tables if p.suffix.lower() in own] for own in _TABLE_SUFFIXES)
    tables = next(filter(None, kinds), [])
    return replace(files, paths=[*dict.fromkeys(files.paths)], tables=[*dict.fromkeys(tables)])


def is_in_memory(source: object) -> bool:
    """Whether `source` is an xarray or pandas object."""
    return hasattr(source, "dims") or hasattr(source, "iloc")


def is_address(name: object) -> bool:
    return isinstance(name, str) and re.match(r"https?://", name, re.IGNORECASE) is not None


def without_secrets(name: Any) -> str:
    """A source as it may be shown and stored: an address without its login and its query."""
    if not is_address(name):
        return str(name)
    return re.sub(r"[?#].*", "?...", re.sub(r"//[^/]*@", "//", name, count=1), flags=re.DOTALL)


def format_of(path: Path) -> str:
    """``"netcdf"`` (Zarr too), ``"grib"`` or ``"table"``, by the first bytes and then the suffix.

    Raises
    ------
    DataError
        If it is known to be something else.
    """
    start, suffix = signature(path), path.suffix.lower()
    if gridded := "netcdf" if path.is_dir() else _gridded_format(start):
        return gridded
    other = _WORKBOOK if suffix in _WORKBOOK_SUFFIXES else other_format(start)
    if other:
        raise DataError(f"{path} is {other}.")
    is_text = len(start) > 8 and (b"\0" not in start or start.startswith((BOM_LE, BOM_BE)))
    if suffix in _GRIB_SUFFIXES | _NETCDF_SUFFIXES | _HDF5_SUFFIXES:
        if is_text and start.isascii():
            raise DataError(f"{path} is text, whatever its name says. Look at what is in it.")
        # Their signatures may follow a header of the producer's own.
        return "grib" if suffix in _GRIB_SUFFIXES else "netcdf"
    if start and not (is_text or is_named_like_a_table(path)):
        raise DataError(f"{path} cannot be read: it is not netCDF, GRIB or text.")
    return "table"


def is_named_like_a_table(path: Path) -> bool:
    return any(path.suffix.lower() in own for own in _TABLE_SUFFIXES)


def other_format(start: bytes) -> str | None:
    """What a file is that begins with these bytes, and the way out, if it is none of ours."""
    kinds = (kind for form, kind in _OTHER_FORMATS.items() if re.match(form, start, re.DOTALL))
    return next(kinds, None)


def signature(path: Path) -> bytes:
    """The first bytes of a file, which tell its format; none if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file.read(_SIGNATURE_BYTES)
    except OSError:
        return b""


def _gridded_format(start: bytes) -> str | None:
    if start.startswith((*CLASSIC_SIGNATURES, HDF5_SIGNATURE)):
        return "netcdf"
    # The edition tells it from a text about GRIB.
    return "grib" if start[:4] == b"GRIB" and start[7:8] in (b"\x01", b"\x02") else None


def _expand(name: object, files: Files) -> None:
    if not isinstance(name, str | os.PathLike):
        raise DataError(f"A list of sources holds paths, not a {type(name).__name__}.")
    if isinstance(name, str) and (scheme := re.match(r"(\w\w+)://", name)):
        raise DataError(f"Only http and https addresses are read, not {scheme[1]}. Download it.")
    path = Path(name).expanduser().absolute()
    before = len(files.paths) + len(files.tables)
    try:
        if path.is_file():
            files.paths.append(path)
            return
        # Brackets in the name of a folder that exists are not a pattern.
        folder = next(place for place in (path, *path.parents) if place.is_dir())
        searched: set[Path] = set()
        for match in _matches(folder, path.relative_to(folder).parts, set()):
            _search(match, searched, files)
    except OSError as error:
        raise DataError(
            f"{error.filename} cannot be searched ({error.strerror}). Check the path and its "
            "permissions."
        ) from None
    if len(files.paths) + len(files.tables) == before:
        kinds = "netCDF, GRIB or CSV file, or Zarr store"
        problem = f"holds no {kinds}" if path.is_dir() else "matches no file"
        raise DataError(" ".join([f"{name} {problem}. Check the path.", *files.notes[:1]]))


def _search(path: Path, searched: set[Path], files: Files) -> None:
    if not path.is_dir():
        _sort(path, files)
    elif (real := path.resolve()) not in searched:
        searched.add(real)
        if any((path / marker).exists() for marker in _ZARR_MARKERS):
            files.paths.append(path)
            return
        if path.suffix == ".zarr":
            raise DataError(f"{path} has lost its metadata. Copy it again, or move it away.")
        for name in _visible(path):
            _search(path / name, searched, files)


def _sort(path: Path, files: Files) -> None:
    suffix, gridded = path.suffix.lower(), _NETCDF_SUFFIXES | _GRIB_SUFFIXES
    if suffix in _ARCHIVE_SUFFIXES | _UNFINISHED_SUFFIXES:
        whole = path.with_suffix("")
        if whole.exists():
            return
        if suffix in _ARCHIVE_SUFFIXES and whole.suffix.lower() in gridded:
            raise DataError(f"{path} is packed in an archive. Unpack it, or move it away.")
        kind = "an archive" if suffix in _ARCHIVE_SUFFIXES else "an unfinished download"
        files.notes.append(f"Skipped {path}, which is {kind}.")
    elif suffix in _WORKBOOK_SUFFIXES:
        files.notes.append(f"Skipped {path}, which is {_WORKBOOK}.")
    elif suffix in _GRIB_SUFFIXES and path.with_suffix(".nc").exists():
        files.notes.append(f"Skipped {path} in favour of the netCDF file of that name.")
    elif suffix in gridded or (path.is_file() and _gridded_format(signature(path))):
        files.paths.append(path)
    elif is_named_like_a_table(path) and path.name != _OUR_TABLE:
        files.tables.append(path)


def _visible(folder: Path) -> list[str]:
    """The names in `folder`, but for links back up, which lead to all that lies beside it."""
    real = folder.resolve()
    with os.scandir(folder) as entries:
        return sorted(
            entry.name
            for entry in entries
            if not entry.name.startswith(".")
            and not (entry.is_symlink() and real.is_relative_to(os.path.realpath(entry)))
        )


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
