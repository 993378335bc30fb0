"""A web server on loopback, whose files and faults a test sets."""

import threading
import zlib
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FileServer(ThreadingHTTPServer):
    """Serves `files` by path. A number is a status to answer with, and a str a place to go to.

    `log` has the path, status and headers of each request.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.log = {}, []
        self.has_etags, self.changed, self.lost_bytes = True, None, 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, headers = self.server, {}
        body = server.files.get(self.path.partition("?")[0], 404)
        if isinstance(body, bytes):
            if server.has_etags:
                headers["ETag"] = f'"{zlib.crc32(body)}"'
            if server.changed is not None:
                headers["Last-Modified"] = formatdate(server.changed, usegmt=True)
            asked = {self.headers["If-None-Match"], self.headers["If-Modified-Since"]}
            status, body = (304, b"") if asked & {*headers.values()} else (200, body)
        else:
            status, headers = (302, {"Location": body}) if isinstance(body, str) else (body, {})
            body = b""
        server.log.append((self.path, status, self.headers))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) - server.lost_bytes])

    def log_message(self, *_):
        pass
