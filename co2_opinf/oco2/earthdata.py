"""The client of NASA's archive: it logs in, follows the redirects and backs off.

Three origins take part. Data sends a stranger to login, and a known user to a signed URL on
storage. A token belongs to data alone, a password to login alone.
"""

import logging
import os
import threading
from collections.abc import Callable
from urllib.parse import urljoin, urlsplit

import tenacity
import urllib3

from co2_opinf.connections import (
    Origin,
    OriginSession,
    raise_if_stopped,
    run_until_stopped,
)
from co2_opinf.errors import DownloadError, SettingError
from co2_opinf.oco2 import refusals
from co2_opinf.oco2.credentials import LOGIN_HOST, find_credentials
from co2_opinf.oco2.refusals import Answer, NotFound, Role, Setback

DATA_URL = "https://data.gesdisc.earthdata.nasa.gov/data/OCO2_DATA/OCO2_GEOS_L3CO2_DAY.10r"
LOGIN_URL = f"https://{LOGIN_HOST}"
TIMEOUT_SECONDS = (10.0, 60.0)  # To connect, and between bytes.
FIRST_WAIT_SECONDS = 0.5

_MOST_HOPS = 12
_CHUNK_BYTES = 1 << 18

_log = logging.getLogger(__name__)


class Archive:
    """One run's access to the archive, shared by the download threads. Close it afterwards.

    Attributes
    ----------
    url : str
        The folder that holds the year folders, with no slash at its end.
    stop : threading.Event
        Set it to end every download with CancelledError.

    Raises
    ------
    SettingError
        If ``CO2_OPINF_DATA_URL`` or ``CO2_OPINF_LOGIN_URL`` is not a usable address.
    DownloadError
        If NASA's archive is to be used without credentials, or they would travel unencrypted.
    """

    def __init__(self) -> None:
        self.url = archive_url()
        self.stop = threading.Event()
        self._data = Origin.of(self.url)
        self._login = Origin.of(_configured_url("CO2_OPINF_LOGIN_URL", LOGIN_URL))
        self._credentials = find_credentials(self._login.host)
        self._sessions: dict[Origin, OriginSession] = {}
        self._has_answered = self._has_delivered = False
        self._login_turn = threading.Lock()
        self._login_refusal: Answer | None = None
        if self._credentials is not None:
            recipient = self._data if self._credentials.is_token else self._login
            if not recipient.keeps_secrets:
                raise refusals.plain_http(recipient)
        elif self._data == Origin.of(DATA_URL):  # A mirror may need no login, so it gets asked.
            raise DownloadError(refusals.NO_CREDENTIALS)

    def close(self) -> None:
        """Drop the connections."""
        for session in list(self._sessions.values()):
            session.close()

    def download(self, url: str, keep: Callable[[bytes], None]) -> None:
        """Hand the file at `url` to `keep`, which raises Setback to have it fetched again."""
        backoff = tenacity.wait_exponential(FIRST_WAIT_SECONDS) + tenacity.wait_random(
            0, FIRST_WAIT_SECONDS / 2
        )
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Setback),
            stop=lambda state: state.attempt_number >= _setback(state).attempts,
            wait=lambda state: max(backoff(state), _setback(state).wait),
            sleep=self._pause,
            before_sleep=lambda state: _log.info("Will try again: %s", _setback(state)),
            reraise=True,
        )
        try:
            retrying(lambda: keep(run_until_stopped(lambda: self._follow(url), self.stop)))
            return
        except DownloadError as error:
            kind = NotFound if isinstance(error, NotFound) else DownloadError
            message = str(error)
        # A new exception: the frames and causes of the old one hold signed URLs and headers.
        raise kind(message)

    def _pause(self, seconds: float) -> None:
        self.stop.wait(seconds)
        raise_if_stopped(self.stop)

    def _follow(self, url: str) -> bytes:
        """The body at the end of the redirects from `url`."""
        name = url.rpartition("/")[2]
        answer = self._visit(url, None)
        for _ in range(_MOST_HOPS):
            if answer.is_file:
                self._has_delivered = True
                return answer.body
            if not answer.is_redirect:
                raise refusals.explain_answer(answer, name, self._credentials)
            answer = self._visit(_redirect_target(answer), answer.role)
        raise DownloadError(
            f"{self._data} redirects in a circle. Check CO2_OPINF_DATA_URL and "
            "CO2_OPINF_LOGIN_URL if you have set them, or try a token in EARTHDATA_TOKEN."
        )

    def _role(self, url: str) -> Role:
        origin = Origin.of(url)
        # A mirror may play both parts from one origin.
        if origin == self._login and (origin != self._data or "/oauth/" in urlsplit(url).path):
            return "login"
        return "data" if origin == self._data else "storage"

    def _visit(self, url: str, sent_by: Role | None) -> Answer:
        """Request `url` with the credentials that belong to it, if any do."""
        role, credentials = self._role(url), self._credentials
        if role == "data" and credentials and credentials.is_token:
            return self._get(url, credentials.header)
        # Login sends a failure on to its own form; the password again would be a second attempt.
        if role != "login" or sent_by == "login":
            return self._get(url, {})
        if credentials is None:
            raise DownloadError(refusals.NO_CREDENTIALS)
        if credentials.is_token:
            # The gateway answers alike when it fails to check a good token.
            if self._has_delivered:
                raise Setback(
                    f"{self._data} stopped taking the token. Wait, then {refusals.RESUME}"
                )
            blame = refusals.token_refused("was not recognised; it may be malformed or cut short")
            raise Setback(str(blame), refusals.FEW_ATTEMPTS)
        if not self._data.keeps_secrets:  # Login answers with a code for data.
            raise refusals.plain_http(self._data)
        return self._log_in(url, credentials.header)

    def _log_in(self, url: str, header: dict[str, str]) -> Answer:
        # The cookie expires for all threads at once, and a bad password must cost one attempt.
        with self._login_turn:
            answer = self._login_refusal or self._get(url, header)
            if answer.status in (200, 401, 403):
                self._login_refusal = answer
            return answer

    def _get(self, url: str, headers: dict[str, str]) -> Answer:
        raise_if_stopped(self.stop)
        origin = Origin.of(url)
        try:
            if origin not in self._sessions:
                self._sessions.setdefault(origin, OriginSession(origin))
            session = self._sessions[origin]
            with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
                self._has_answered = True
                chunks = []
                for chunk in reply.iter_content(_CHUNK_BYTES):
                    raise_if_stopped(self.stop)
                    chunks.append(chunk)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise self._explain(error, origin) from None
        _log.debug("%s answered %d", origin, reply.status_code)
        return Answer(url, self._role(url), reply.status_code, reply.headers, b"".join(chunks))

    def _explain(self, error: Exception, origin: Origin) -> DownloadError:
        failure = refusals.explain_exception(error, origin, has_answered=self._has_answered)
        if self._credentials is None and isinstance(failure, refusals.Unreachable):
            # The login is likely to be the next obstacle, so do not keep the user waiting.
            return DownloadError(f"{refusals.NO_CREDENTIALS} Also: {failure}")
        return failure


def archive_url() -> str:
    """The folder on the server that holds the year folders, with no slash at its end."""
    return _configured_url("CO2_OPINF_DATA_URL", DATA_URL)


def _configured_url(variable: str, default: str) -> str:
    url = _folder_url(os.environ.get(variable, "").strip() or default)
    if url is None:
        # The value is not quoted, as it may hold a password.
        raise SettingError(
            f"{variable} must be an http:// or https:// address with no password or query in it, "
            f"such as {default}. Correct it or unset it."
        )
    return url


def _folder_url(url: str) -> str | None:
    try:
        Origin.of(url)
    except ValueError:
        return None
    parts = urlsplit(url)
    return None if "@" in parts.netloc or parts.query or parts.fragment else url.rstrip("/")


def _redirect_target(answer: Answer) -> str:
    try:
        url = urljoin(answer.url, answer.headers["Location"])
        origin = Origin.of(url)
    except ValueError:
        raise DownloadError(
            f"{answer.origin} redirects to a malformed address. Wait a while, then "
            f"{refusals.RESUME}"
        ) from None
    if answer.origin.keeps_secrets and not origin.keeps_secrets:
        raise DownloadError(
            f"{answer.origin} redirects to {origin}, which would expose a signed link over plain "
            "HTTP. Use a server that keeps to HTTPS."
        )
    return url


def _setback(state: tenacity.RetryCallState) -> Setback:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, Setback)
    return error
