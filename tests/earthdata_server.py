"""A loopback stand-in for NASA's archive: data, login and storage, with faults and latency.

It follows NASA's documentation, not observations of the live service.

    with EarthdataServer(folder) as server:
        os.environ.update(server.environment)
        server.fault("storage", Reply(503), times=2, match="20150103")
"""

import base64
import json
import math
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

ROLES = ("data", "login", "storage")
HTML = {"Content-Type": "text/html"}
PAGE = b"<!DOCTYPE html><html><body>Earthdata Login</body></html>"


@dataclass
class Reply:
    """An answer. With `sent`, the body ends after that many bytes; -1 sends no headers either.

    The connection is then dropped, or with `stall` left silent until `server.release` is set.
    """

    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    sent: int | None = None
    stall: bool = False


@dataclass
class Request:
    role: str
    target: str
    headers: dict
    client: tuple


@dataclass
class Fault:
    role: str
    reply: object
    times: float
    match: str


def cut_short(reply):
    return replace(reply, sent=len(reply.body) // 2)


def stall_in_body(reply):
    return replace(cut_short(reply), stall=True)


def redirect(status, url, **headers):
    return Reply(status, headers={"Location": url, **headers})


DROP = Reply(sent=-1)
STALL = Reply(sent=-1, stall=True)


class EarthdataServer:
    """Serves the granules in `folder` while its ``with`` block lasts.

    Attributes
    ----------
    latency : float
        Seconds added to every request.
    approved, needs_login : bool
        Whether the account has approved the archive; False makes data an open mirror.
    requests : list of Request
        Everything received, in order.
    cookies, signatures : set of str
        The secrets handed out. Clear `cookies` to end the sessions.
    most_at_once : int
        The largest number of requests that were being answered together.
    """

    username = "ada"
    password = "p@ss #wörd:密"
    token = "eyJ0.good-token.c2ln"
    expired_token = "eyJ0.expired-token.c2ln"
    resolution_url = "https://login.invalid/approve_app?client_id=from-the-server"

    def __init__(self, folder, *, latency=0.0, one_host=False, tls=None):
        self.folder, self.latency = Path(folder), latency
        self.approved = self.needs_login = True
        self.requests, self.cookies, self.signatures = [], set(), set()
        self.most_at_once = self._at_once = 0
        self.stalled, self.release = threading.Event(), threading.Event()
        self._faults, self._codes, self._lock = [], set(), threading.Lock()
        self._servers, self.origins = [], {}
        for number, role in enumerate(ROLES, 1):
            try:
                server = _Server(("127.0.0.1" if one_host else f"127.0.0.{number}", 0), _Handler)
            except OSError:  # macOS has one loopback address.
                server = _Server(("127.0.0.1", 0), _Handler)
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.role, server.earthdata = role, self
            host, port = server.server_address
            self.origins[role] = f"{'https' if tls else 'http'}://{host}:{port}"
            self._servers.append(server)

    def __enter__(self):
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    @property
    def environment(self):
        """The variables that point the loader here, with a good password."""
        return {
            "CO2_OPINF_DATA_URL": f"{self.origins['data']}/data",
            "CO2_OPINF_LOGIN_URL": self.origins["login"],
            "EARTHDATA_USERNAME": self.username,
            "EARTHDATA_PASSWORD": self.password,
        }

    @property
    def basic(self):
        """The user name and password as Basic authentication sends them."""
        return base64.b64encode(f"{self.username}:{self.password}".encode()).decode()

    @property
    def downloads(self):
        """The file names asked of storage, in order."""
        return [Path(urlsplit(request.target).path).name for request in self.seen("storage")]

    def seen(self, role):
        return [request for request in self.requests if request.role == role]

    def fault(self, role, reply, *, times=math.inf, match=""):
        """Answer `role`'s next requests whose target contains `match` with `reply`.

        `reply` is a `Reply`, or a function from the usual one to another.
        """
        self._faults.append(Fault(role, reply, times, match))

    def clear_faults(self):
        self._faults.clear()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        threading.Event().wait(self.latency)
        with self._lock:
            self._at_once -= 1
            fault = self._take_fault(request)
        url = urlsplit(request.target)
        usual = getattr(self, f"_{request.role}")
        reply = usual(url.path, dict(parse_qsl(url.query)), request.headers)
        return fault(reply) if callable(fault) else fault or reply

    def _take_fault(self, request):
        for fault in self._faults:
            if fault.role == request.role and fault.times and fault.match in request.target:
                fault.times -= 1
                return fault.reply
        return None

    def _data(self, path, query, headers):
        if path == "/login":
            if query.get("code") not in self._codes:
                return Reply(401, PAGE, HTML)
            cookie = {"Set-Cookie": f"session={_issue(self.cookies)}; Path=/"}
            return redirect(301, query["state"], **cookie)
        authorization = headers.get("Authorization")
        if authorization == f"Bearer {self.expired_token}":
            return _json(401, error_description=f"{self.expired_token} has expired")
        if authorization == f"Bearer {self.token}":
            if not self.approved:
                return _json(403, error_description="EULA", resolution_url=self.resolution_url)
        elif self.needs_login and headers.get("Cookie", "").split("=")[-1] not in self.cookies:
            state = urlencode({"state": path})
            return redirect(302, f"{self.origins['login']}/oauth/authorize?{state}")
        name = Path(path).name
        if path != f"/data/{name[20:24]}/{name}" or not (self.folder / name).is_file():
            return Reply(404, PAGE, HTML)
        signature = _issue(self.signatures)
        return redirect(303, f"{self.origins['storage']}/{name}?Signature={signature}")

    def _login(self, path, query, headers):
        if path != "/oauth/authorize":
            return Reply(200, PAGE, HTML)
        if headers.get("Authorization") != f"Basic {self.basic}":
            return Reply(401, b"HTTP Basic: Access denied.")
        outcome = {"code": _issue(self._codes)} if self.approved else {"error": "access_denied"}
        return redirect(302, f"{self.origins['data']}/login?{urlencode(outcome | query)}")

    def _storage(self, path, query, headers):
        if "Authorization" in headers:
            return Reply(400, b"<Error>Only one auth mechanism allowed</Error>")
        if query.get("Signature") not in self.signatures:
            return Reply(403, b"<Error>Request has expired</Error>")
        return Reply(200, (self.folder / Path(path).name).read_bytes())


def _issue(issued):
    secret = secrets.token_hex(12)
    issued.add(secret)
    return secret


def _json(status, **fields):
    return Reply(status, json.dumps(fields).encode(), {"Content-Type": "application/json"})


# Not HTTPServer, which looks up the name of its address.
class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # Clients get interrupted and killed.
            super().handle()

    def do_GET(self):
        earthdata = self.server.earthdata
        request = Request(self.server.role, self.path, dict(self.headers), self.client_address)
        reply = earthdata.answer(request)
        if reply.sent != -1:
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body[: reply.sent])
        if reply.stall:
            earthdata.stalled.set()
            earthdata.release.wait()
        if reply.sent is not None:
            self.close_connection = True

    def log_message(self, *_):
        pass
