"""HTTP for a client that holds secrets: origins kept apart, quiet logs, prompt cancelling."""

import ipaddress
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import pooch
import requests
from requests.utils import prepend_scheme_if_needed, select_proxy

THREAD_NAME = "co2_opinf-download"
POLL_SECONDS = 0.1

_is_quiet = ContextVar("is_quiet", default=False)

_Result = TypeVar("_Result")


class Origin(NamedTuple):
    """The part of a URL that says who receives a request. It is safe to print."""

    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> "Origin":
        """The origin of an HTTP or HTTPS URL; ValueError for anything else."""
        parts = urlsplit(url)
        # urlsplit and urllib3 disagree about the host when there is a backslash before it.
        if parts.scheme not in ("http", "https") or not parts.hostname or "\\" in parts.netloc:
            raise ValueError("not an HTTP address")
        usual_port = 443 if parts.scheme == "https" else 80
        return cls(parts.scheme, parts.hostname, parts.port or usual_port)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def keeps_secrets(self) -> bool:
        """Whether what is sent there is hidden from the network."""
        return self.scheme == "https" or self.is_loopback

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        usual = (self.scheme, self.port) in (("http", 80), ("https", 443))
        return f"{self.scheme}://{host}" + ("" if usual else f":{self.port}")


class OriginSession(requests.Session):
    """Connections and cookies for one origin. It follows no redirect and reads no netrc.

    A shared session would send one origin's cookies to every port of the same host.
    """

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        # Keep the user's proxy and certificates, then stop trusting the environment: requests
        # would put a netrc `default` entry in place of our own Authorization header.
        settings = self.merge_environment_settings(str(origin), {}, None, None, None)
        self.trust_env = False
        self.verify = settings["verify"]
        proxy = select_proxy(str(origin), settings["proxies"])
        # A remote proxy would carry what is meant for loopback across the network.
        if proxy and (not origin.is_loopback or _is_local_proxy(proxy)):
            self.proxies = {origin.scheme: proxy}

    def get_redirect_target(self, resp: requests.Response) -> None:
        return None


def _is_local_proxy(proxy: str) -> bool:
    host = urlsplit(prepend_scheme_if_needed(proxy, "http")).hostname
    return Origin("http", host or "", 0).is_loopback


def run_until_stopped(transfer: Callable[[], _Result], stop: threading.Event) -> _Result:
    """The result of `transfer`, or CancelledError as soon as `stop` is set.

    Nothing can interrupt a thread that waits on a silent server or a name lookup. So `transfer`
    runs in a daemon thread that can be abandoned, and must hold no file or file lock.
    """
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            with quiet_libraries():
                outcome.set_result(transfer())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()
    while not wait([outcome], POLL_SECONDS).done:
        raise_if_stopped(stop)
    return outcome.result()


def raise_if_stopped(stop: threading.Event) -> None:
    """Raise CancelledError if the download has been called off."""
    if stop.is_set():
        raise CancelledError


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Drop what urllib3 and pooch log from this thread, and from no others.

    urllib3 logs whole URLs, signed ones included; pooch prints a line for every file.
    """
    pooch.get_logger().addFilter(_is_heard)
    for module in ("connection", "connectionpool", "poolmanager", "response", "util.retry"):
        logging.getLogger(f"urllib3.{module}").addFilter(_is_heard)
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def _is_heard(record: logging.LogRecord) -> bool:
    return not _is_quiet.get()
