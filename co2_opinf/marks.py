"""How our own files are marked, and told from anyone else's.

A report also lists the files that were saved with it, with their checksums. Version 0.1.0 marked
only netCDF files; its others are known by their content.
"""

import hashlib
import json
import re
import zlib
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from co2_opinf import __version__

# A forecast that is saved beside the data must never be read as more data.
OUTPUT_ATTRIBUTE = "co2_opinf_output"
VERSION_ATTRIBUTE = "format_version"
SIGNATURE = f"co2_opinf {__version__}"
REPORT, SAVED_MODELS = "report.html", ("paper", "anomaly")

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_HEADER_BYTES = 33
_PNG_TEXT = b"tEXt" + OUTPUT_ATTRIBUTE.encode() + b"\0"
_LAST_COMMENT = re.compile(rb"<!-- %b (\{.*\}) -->\s*\Z" % OUTPUT_ATTRIBUTE.encode())
_PDF_CREATOR = b"/Creator (co2_opinf "
_REPORT_FOOTER = b"<footer>Made with co2_opinf "
_REPORT_FIGURE = re.compile(rb'<img alt="([^"]*)" src="data:image/png;base64,([^"]*)">')
_SCORES_HEADER = re.compile(rb"method,rmse,bias,nrmse(,note)?,variable,units(,data)?\n")
_END_BYTES = 2**20


def marked(content: bytes, listing: Mapping[str, str] | None = None) -> bytes:
    """A PNG, SVG or HTML file with our mark, and a page with its `listing`; any other as it is."""
    if content.startswith(_PNG):
        chunk = _PNG_TEXT + SIGNATURE.encode()
        chunk = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        return content[:_PNG_HEADER_BYTES] + chunk + content[_PNG_HEADER_BYTES:]
    if content.startswith((b"<?xml", b"<!DOCTYPE")):
        # No name can then end the comment.
        names = json.dumps(listing or {}).replace("-", r"\u002d").replace("<", r"\u003c")
        return content + f"\n<!-- {OUTPUT_ATTRIBUTE} {names} -->\n".encode()
    return content


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_ours(path: Path) -> bool:
    """Whether we wrote the file at `path`. One that cannot be read is not known to be ours."""
    try:
        head, tail = _ends(path)
        if head.startswith(b"\x89HDF"):
            return _is_our_netcdf(path)
        if (
            (head.startswith(_PNG) and head.startswith(_PNG_TEXT, _PNG_HEADER_BYTES + 4))
            or (head.startswith(b"%PDF") and _PDF_CREATOR in tail)
            or (head.startswith(b"<!DOCTYPE") and _REPORT_FOOTER in tail)
            or _LAST_COMMENT.search(tail)
            or is_forecast_table(path)
        ):
            return True
        if listed := _listing(path.parent).get(path.name):
            return listed == checksum(path)
        return bool(_SCORES_HEADER.match(head))
    except OSError:
        return False


def is_model(path: Path) -> bool:
    if path.is_file():
        with suppress(OSError), _netcdf(path) as file:
            return VERSION_ATTRIBUTE in file.attrs
    return False


def is_forecast_table(path: Path) -> bool:
    """Its last column is our mark."""
    with path.open("rb") as file:
        return file.readline(_END_BYTES).endswith(b',"%b"\n' % OUTPUT_ATTRIBUTE.encode())


def saved_with_report(folder: Path) -> list[Path]:
    """The files that were saved with the report in `folder`, and have not been changed since."""
    listing = _listing(folder)
    present = [path for path in folder.iterdir() if path.name in listing] if listing else []
    return [
        path for path in present if is_ours(path) and listing[path.name] in (None, checksum(path))
    ]


def _listing(folder: Path) -> dict[str, str | None]:
    """The names in the folder's report, with their checksums as far as it knows them."""
    try:
        tail = _ends(folder / REPORT)[1] if (folder / REPORT).is_file() else b""
        if comment := _LAST_COMMENT.search(tail):
            return json.loads(comment[1])
        listing: dict[str, str | None] = {}
        if _REPORT_FOOTER in tail:
            for name, png in _REPORT_FIGURE.findall((folder / REPORT).read_bytes()):
                listing[f"{name.decode()}.png"] = hashlib.sha256(b64decode(png)).hexdigest()
                if name.startswith(b"modes_"):
                    listing[f"{name.decode().removeprefix('modes_')}.nc"] = None
        return listing
    except (OSError, ValueError):
        return {}


def _ends(path: Path) -> tuple[bytes, bytes]:
    with path.open("rb") as file:
        head = file.read(256)
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        return head, file.read()


def _is_our_netcdf(path: Path) -> bool:
    with _netcdf(path) as file:
        mark = file.attrs.get(OUTPUT_ATTRIBUTE)
        # xarray hands our attribute on to what users derive, but not a dimension without a use.
        return isinstance(mark, bytes) and (OUTPUT_ATTRIBUTE in file or mark == b"0.1.0")


@contextmanager
def _netcdf(path: Path) -> Iterator[Any]:
    import h5py

    # Given a Python file, HDF5 asks for no lock.
    with path.open("rb") as stream, h5py.File(stream) as file:
        yield file
