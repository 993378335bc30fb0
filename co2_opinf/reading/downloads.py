"""A file at an http(s) address, kept in the cache for as long as the server's copy is the same."""

import filecmp
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urljoin, urlsplit
from uuid import uuid4

import pooch
import requests

from co2_opinf.connections import Origin, OriginSession, quiet_libraries
from co2_opinf.errors import DownloadError
from co2_opinf.locks import is_abandoned, locked
from co2_opinf.progress import progress_bar
from co2_opinf.reading.finding import other_format, signature, without_secrets

TIMEOUT_SECONDS = (15, 60)

_MOST_REDIRECTS = 10
_BLOCK_BYTES = 2**20


def cache_folder() -> Path:
    """Where downloads are kept: ``CO2_OPINF_CACHE``, or else the system's folder for caches."""
    chosen = os.environ.get("CO2_OPINF_CACHE", "").strip()
    return Path(chosen or pooch.os_cache("co2_opinf")).expanduser().absolute()


@contextmanager
def drafted(path: Path, downloader: object) -> Iterator[Path]:
    """A new file beside `path`, which pooch has had `downloader` write. It lasts for the block."""
    draft = path.with_name(f"tmp{uuid4().hex[:8]}")
    try:
        with quiet_libraries():
            pooch.Pooch(path.parent, "", {draft.name: None}).fetch(
                draft.name, downloader=downloader
            )
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def fresh_file(temporary: Path) -> Iterator[IO[bytes]]:
    """The file that pooch gives a downloader, open for writing, and on the disk after the block."""
    # Made anew, because pooch's file can be read by its owner alone and groups share caches.
    temporary.unlink(missing_ok=True)
    with temporary.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())  # Or a power cut could leave the final name on an empty file.


def download(url: str) -> Path:
    """The cached copy of the file at `url`, fetched anew unless the server says it is current.

    Raises
    ------
    DownloadError
        If the server cannot be asked, or does not send a whole file. The cache stays as it was.
    """
    shown, folder = without_secrets(url), cache_folder() / "addresses"
    try:
        name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(url).path.rpartition("/")[2]))[-80:]
        path = folder / f"{_digest(url)}-{name}"
        with ExitStack() as stack:
            response, source = _answer(url, _conditions(path), stack)
            if response.status_code != 304:
                folder.mkdir(parents=True, exist_ok=True)
                _store(response, source, path, shown)
        return path
    except requests.RequestException as error:
        # Its own message would repeat the address, with any secret in it.
        raise DownloadError(f"{shown} could not be fetched: {_reason(error)}.") from None
    except ValueError:
        raise DownloadError(f"{shown} is not, or does not lead to, a valid address.") from None
    except OSError as error:
        raise DownloadError(
            f"{shown} cannot be stored in {folder} ({error.strerror or error}). Set "
            "CO2_OPINF_CACHE to a folder with room, that you can write to."
        ) from None


def _digest(url: str) -> str:
    """A name for `url` that keeps its secrets."""
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def _answer(
    url: str, by_source: dict[str, dict[str, str]], stack: ExitStack
) -> tuple[requests.Response, str]:
    """The start of the file or the word that it has not changed, and the digest of who answered.

    No stored login is sent. Only the address that sent the cached copy is asked about it.
    """
    shown = without_secrets(url)
    for _ in range(_MOST_REDIRECTS):
        session = stack.enter_context(OriginSession(Origin.of(url)))
        conditions = by_source.get(_digest(url), {})
        with quiet_libraries():
            response = session.get(url, headers=conditions, stream=True, timeout=TIMEOUT_SECONDS)
        stack.enter_context(response)
        if response.status_code == 200 or (response.status_code == 304 and conditions):
            return response, _digest(url)
        if not response.is_redirect:
            needs_login = response.status_code in (401, 403)
            advice = "If it needs a login, download it yourself" if needs_login else "Check it"
            raise DownloadError(f"{shown} answered {response.status_code}. {advice}.")
        before, url = Origin.of(url), urljoin(url, response.headers["Location"])
        if before.scheme == "https" and not Origin.of(url).keeps_secrets:
            raise DownloadError(f"{shown} leads on to plain HTTP. Give that address to trust it.")
    raise DownloadError(
        f"{shown} leads round in circles. If it needs a login, download it yourself."
    )


def _store(response: requests.Response, source: str, path: Path, shown: str) -> None:
    def write(url: str, temporary: str, _: pooch.Pooch) -> None:
        size = int(response.headers.get("Content-Length", 0))
        bar = progress_bar("Downloading", size, None, unit="B", unit_scale=True)
        with bar, fresh_file(Path(temporary)) as file:
            for block in response.iter_content(_BLOCK_BYTES):
                bar.update(file.write(block))

    with suppress(OSError):
        for leftover in filter(is_abandoned, path.parent.glob("tmp*")):
            leftover.unlink()
    with drafted(path, write) as draft:
        start = signature(draft)
        if problem := other_format(start) if start else "empty. Try again later":
            raise DownloadError(f"{shown} is {problem}.")
        with locked(Path(f"{path}.lock"), TIMEOUT_SECONDS[1]):
            _note_of(path).unlink(missing_ok=True)
            # Fields that were opened from an equal copy can then still be read.
            if not (path.exists() and filecmp.cmp(draft, path, shallow=False)):
                draft.replace(path)
            _note_of(path).write_text(json.dumps({source: _validators(response)}))


def _validators(response: requests.Response) -> dict[str, str]:
    """The headers that will ask whether the file of `response` has changed."""
    headers = response.headers
    if "ETag" in headers:
        return {"If-None-Match": headers["ETag"]}
    # A file that changed in the second that it was sent may change again in that second.
    with suppress(KeyError, ValueError, TypeError):
        changed, sent = (parsedate_to_datetime(headers[key]) for key in ("Last-Modified", "Date"))
        if (sent - changed).total_seconds() > 1:
            return {"If-Modified-Since": headers["Last-Modified"]}
    return {}


def _conditions(path: Path) -> dict[str, dict[str, str]]:
    try:
        return json.loads(_note_of(path).read_text()) if path.is_file() else {}
    except (OSError, ValueError):
        return {}


def _note_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.json")


def _reason(error: requests.RequestException) -> str:
    kinds = requests.exceptions
    if isinstance(error, kinds.SSLError):
        return (
            "no secure connection could be made. If your network inspects HTTPS, set "
            "REQUESTS_CA_BUNDLE to its certificate file"
        )
    if isinstance(error, kinds.ChunkedEncodingError | kinds.ContentDecodingError):
        return "it was cut short. Try again"
    if isinstance(error, kinds.InvalidURL):
        return "it is not a valid address"
    return "the server does not answer. Check the address, your network and your proxy"
