"""Blocks and records this process's connections and name lookups beyond loopback."""

import ipaddress
import socket

# A reverse lookup of any other loopback address is in no hosts file, and goes out to DNS.
NAMED_IN_HOSTS_FILE = ("localhost", "127.0.0.1", "::1")


def is_local(host):
    if isinstance(host, bytes):
        host = host.decode()
    if host in (None, "", "localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def is_local_address(address):
    # Unix sockets are addressed by a path.
    return not isinstance(address, tuple) or is_local(address[0])


class NetworkGuard:
    """Wraps the socket calls through `patch`; `attempts` lists those that it blocked."""

    def __init__(self, patch):
        self.attempts = []
        self._patch = patch
        for name in ("connect", "connect_ex", "sendto"):
            self._wrap(socket.socket, name, lambda *args: is_local_address(args[-1]))
        for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
            self._wrap(socket, name, lambda host, *_, **__: is_local(host))
        self._wrap(socket, "gethostbyaddr", lambda host: host in NAMED_IN_HOSTS_FILE)
        self._wrap(socket, "getnameinfo", lambda address, _: address[0] in NAMED_IN_HOSTS_FILE)

    def _wrap(self, owner, name, is_allowed):
        original = getattr(owner, name)

        def guarded(*args, **options):
            if not is_allowed(*args, **options):
                self.attempts.append(f"{name}{args}")
                raise OSError(f"Tests may not reach beyond loopback: {name}{args}")
            return original(*args, **options)

        self._patch.setattr(owner, name, guarded)
