"""The guard is tried on top of stubs, so that a hole in it would still send nothing."""

import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from network_guard import NetworkGuard

CALLS = {
    "connect": lambda sock, host: sock.connect((host, 80)),
    "connect_ex": lambda sock, host: sock.connect_ex((host, 80)),
    "sendto": lambda sock, host: sock.sendto(b"", (host, 80)),
    "getaddrinfo": lambda _, host: socket.getaddrinfo(host=host, port=80),
    "gethostbyname": lambda _, host: socket.gethostbyname(host),
    "gethostbyname_ex": lambda _, host: socket.gethostbyname_ex(host),
    "gethostbyaddr": lambda _, host: socket.gethostbyaddr(host),
    "getnameinfo": lambda _, host: socket.getnameinfo((host, 80), 0),
}


@pytest.mark.parametrize("name", CALLS)
def test_only_loopback_gets_through(name, monkeypatch):
    stub = Mock()
    monkeypatch.setattr(socket.socket if hasattr(socket.socket, name) else socket, name, stub)
    guard = NetworkGuard(monkeypatch)
    with socket.socket() as sock:
        for host in ("192.0.2.1", "2001:db8::1", "elsewhere.invalid"):
            with pytest.raises(OSError, match="beyond loopback"):
                CALLS[name](sock, host)
        assert not stub.called
        for host in ("127.0.0.1", "::1", "localhost"):
            CALLS[name](sock, host)
    assert (stub.call_count, len(guard.attempts)) == (3, 3)


SWALLOWING_TEST = """
import socket

socket.getaddrinfo = lambda *args: []

def test_swallows():
    try:
        socket.getaddrinfo("elsewhere.invalid", 80)
    except OSError:
        pass
"""


def test_swallowing_the_refusal_still_fails_the_test(tmp_path, monkeypatch):
    (tmp_path / "test_inner.py").write_text(SWALLOWING_TEST)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "--basetemp", "inner"]
    inner = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert inner.returncode == pytest.ExitCode.TESTS_FAILED
    assert "The test reached beyond loopback" in inner.stdout
