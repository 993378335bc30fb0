"""What each unwanted answer of the archive means, and what the user should do about it.

Messages name origins and never URLs, because a signed URL is a secret. Nor do they quote the
text of a server's page or a library's exception, which may repeat a URL or a token.
"""

import json
import socket
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import parse_qs, urlsplit

import requests
import urllib3

from co2_opinf.connections import Origin
from co2_opinf.errors import DownloadError
from co2_opinf.oco2.credentials import LOGIN_HOST, Credentials

APPROVAL_URL = f"https://{LOGIN_HOST}/approve_app?client_id=e2WVk8Pw6weeLUKZYOxvTQ"
NO_CREDENTIALS = (
    f"No Earthdata credentials were found. Make a free account at https://{LOGIN_HOST}, then set "
    "EARTHDATA_TOKEN, or both EARTHDATA_USERNAME and EARTHDATA_PASSWORD, or add "
    f"{LOGIN_HOST} to ~/.netrc. `co2-opinf demo` needs none."
)
RESUME = "run again: finished files are kept."
MANY_ATTEMPTS, FEW_ATTEMPTS = 7, 3
LONGEST_WAIT_SECONDS = 300

# Those from 520 on are how content networks say that they cannot reach the server behind them.
_BUSY = (408, 429, 500, 502, 503, 504, *range(520, 525))
_HDF5_SIGNATURE = b"\x89HDF"

Role = Literal["data", "login", "storage"]


class Setback(DownloadError):
    """A failure that another attempt may not meet. The message is for when all have met it.

    Attributes
    ----------
    attempts : int
        How many attempts it is worth in all.
    wait : float
        The seconds that the server asked us to stay away.
    """

    def __init__(self, message: str, attempts: int = MANY_ATTEMPTS, wait: float = 0) -> None:
        super().__init__(message)
        self.attempts, self.wait = attempts, wait


class Unreachable(Setback):
    """No connection could be made, and none has been in this run."""


class NotFound(DownloadError):
    """The server has no such file."""


@dataclass(frozen=True, repr=False)
class Answer:
    """One response, read to its end, and the part that its sender plays."""

    url: str
    role: Role
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def origin(self) -> Origin:
        return Origin.of(self.url)

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 303, 307, 308) and "Location" in self.headers

    @property
    def is_file(self) -> bool:
        if self.status != 200 or self.role == "login":
            return False
        is_page = "html" in self.headers.get("Content-Type", "") or b"<" in self.body[:16]
        return self.body.startswith(_HDF5_SIGNATURE) or not is_page


def explain_answer(answer: Answer, name: str, credentials: Credentials | None) -> DownloadError:
    """Why an answer that is neither a redirect nor the file `name` was given."""
    origin, status = answer.origin, answer.status
    if status in _BUSY:
        return _busy(answer)
    if status == 200:
        return DownloadError(
            f"{origin} sent an HTML page instead of {name}: a login form or an error page. Sign "
            f"in at https://{LOGIN_HOST} in a browser to see whether your account or your "
            f"network needs attention, then {RESUME}"
        )
    is_logging_in = answer.role == "login" or urlsplit(answer.url).path.endswith("/login")
    if status == 404 and not is_logging_in:
        return NotFound(f"{name} was not found on the server (404 from {origin}).")
    if status == 400 and is_logging_in and answer.role == "data":
        return Setback(f"{origin} cannot reach Earthdata Login (400). Wait a while, then {RESUME}")
    if status in (400, 403) and answer.role == "storage":
        return Setback(
            f"{origin} keeps refusing the signed link to {name} ({status}). Wait a while, then "
            f"{RESUME}",
            FEW_ATTEMPTS + 1,
        )
    if status in (401, 403) and answer.role != "storage":
        return _denied(answer, credentials)
    return DownloadError(
        f"{origin} answered {status} when asked for {name}. Check CO2_OPINF_DATA_URL and "
        f"CO2_OPINF_LOGIN_URL if you have set them, or wait a while and {RESUME}"
    )


def explain_exception(error: Exception, origin: Origin, *, has_answered: bool) -> DownloadError:
    """Why a request to `origin` got no whole answer.

    Parameters
    ----------
    has_answered : bool
        Whether the archive was reached earlier, which makes an outage worth waiting out.
    """
    causes = list(_causes(error))

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if caused_by(ssl.SSLCertVerificationError):
        return DownloadError(
            f"The TLS certificate of {origin} could not be verified. If your network inspects "
            "HTTPS, set REQUESTS_CA_BUNDLE to its certificate file."
        )
    if caused_by(socket.gaierror):
        reason = "the name lookup failed"
    elif caused_by(requests.exceptions.ProxyError):
        reason = "the proxy failed"
    elif caused_by(urllib3.exceptions.ConnectTimeoutError):  # Refused connections are among these.
        reason = "no connection"
    elif caused_by(urllib3.exceptions.HTTPError) and not isinstance(error, ValueError):
        return Setback(
            f"The connection to {origin} keeps stalling or being cut short. Check your network, "
            f"then {RESUME}"
        )
    else:
        return DownloadError(
            f"Cannot send a request to {origin} ({type(error).__name__}). Check your proxy "
            "settings and REQUESTS_CA_BUNDLE."
        )
    message = f"Cannot reach {origin} ({reason}). Check your network and proxy, then {RESUME}"
    return Setback(message) if has_answered else Unreachable(message, FEW_ATTEMPTS)


def token_refused(how: str) -> DownloadError:
    """The archive did not take the token; `how` says what is wrong with it."""
    return DownloadError(
        f"The token in EARTHDATA_TOKEN {how}. Renew it under Generate Token at "
        f"https://{LOGIN_HOST}, or unset it to log in with a password."
    )


def plain_http(origin: Origin) -> DownloadError:
    """Going on would put a secret on the network unencrypted."""
    return DownloadError(
        f"Refusing to send credentials to {origin} over plain HTTP. Use an https:// address; for "
        "a mirror that needs no login, unset EARTHDATA_TOKEN."
    )


def _denied(answer: Answer, credentials: Credentials | None) -> DownloadError:
    if credentials is None:
        return DownloadError(NO_CREDENTIALS)
    resolution_url = _resolution_url(answer.body, credentials)
    if resolution_url or parse_qs(urlsplit(answer.url).query).get("error") == ["access_denied"]:
        return DownloadError(
            'Your Earthdata account has not approved the application "NASA GESDISC DATA '
            f'ARCHIVE". Approve it once at {resolution_url or APPROVAL_URL} and run again.'
        )
    if credentials.is_token:
        return token_refused("has expired or was revoked (a token lasts 60 days)")
    if answer.role == "login":
        return DownloadError(
            f"Earthdata Login refused the user name or password in {credentials.source}. Correct "
            "it before you run again: repeated failures lock the account for 10 minutes."
        )
    return DownloadError(
        f"{answer.origin} denied access ({answer.status}). Check that your account has approved "
        f"the archive at {APPROVAL_URL}, or try a token in EARTHDATA_TOKEN."
    )


def _resolution_url(body: bytes, credentials: Credentials) -> str | None:
    try:
        url = json.loads(body)["resolution_url"]
        return APPROVAL_URL if credentials.secret in url or not url.isprintable() else url
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _busy(answer: Answer) -> DownloadError:
    try:
        wait = urllib3.Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        wait = 0
    busy = f"{answer.origin} is busy or down ({answer.status})."
    if wait > LONGEST_WAIT_SECONDS:
        return DownloadError(f"{busy} It asks you to wait {wait / 60:.0f} minutes, then {RESUME}")
    return Setback(f"{busy} Wait a while, then {RESUME}", wait=wait)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if error is not None:
        yield error
        for earlier in {error.__cause__, error.__context__}:
            yield from _causes(earlier)
