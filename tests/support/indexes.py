"""Fixtures for a company's index beside a public one, both on loopback."""

import http.server
import os
import threading
import zipfile
from contextlib import contextmanager

import pytest

from patchctl.system.layout import HOME_VARIABLE
from support.server import serving
from support.wheels import make_wheel


class _Refusal(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.requests.append((self.path, dict(self.headers)))
        self.send_error(403)

    do_GET = do_HEAD = do_CONNECT

    def log_message(self, *_):
        pass


@contextmanager
def _refusing_proxy(monkeypatch):
    """A proxy that refuses everything, so that no made-up name is asked of a real index."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Refusal) as proxy:
        proxy.requests = []
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("https_proxy", "http_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield proxy
        proxy.shutdown()


@pytest.fixture
def public(monkeypatch, tmp_path):
    """pip's index, with none of this machine's settings. It has a stranger's demo 9.0.

    Its `outside` is a proxy that gets every request which would leave the machine.
    """
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "POETRY_", "PDM_", "XDG_CONFIG", "NETRC")):
            monkeypatch.delenv(name)
    with serving() as server, _refusing_proxy(monkeypatch) as server.outside:
        server.publish(make_wheel(tmp_path / "public", "demo", "9.0", {"demo/core.py": ""}))
        monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / "home"))
        monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "machine"))
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", server.index)
        monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
        yield server


@pytest.fixture
def private(public, server, tmp_path):
    """The company's index, with demo 1.0 and 1.1."""
    for version in ("1.0", "1.1"):
        server.publish(release(tmp_path, version))
    return server


def release(folder, version, source="LIMIT = 10\n", *, tag="py3-none-any", requires_python=""):
    plain = make_wheel(folder / "plain", "demo", version, {"demo/core.py": source})
    wheel = folder / plain.name.replace("py3-none-any", tag)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(wheel, "w") as new:
        for info in old.infolist():
            data = old.read(info).replace(b"Tag: py3-none-any", f"Tag: {tag}".encode())
            if requires_python and info.filename.endswith("/METADATA"):
                data += f"Requires-Python: {requires_python}\n".encode()
            new.writestr(info, data)
    return wheel
