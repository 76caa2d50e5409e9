"""A web server on loopback that can be an index, ask for a login, and misbehave."""

import base64
import gzip
import hashlib
import html
import http.server
import json
import select
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import quote, unquote

JSON_PAGE = "application/vnd.pypi.simple.v1+json"


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 32

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}
        """Each path's bytes, or the `Path` of a file to stream."""
        self.faults = []
        """What happens to the next requests: an HTTP status, a status with its headers, "cut", a
        URL to redirect to, or None for nothing."""
        self.refusals = {}
        """The JSON that explains each path's 404."""
        self.requests = []
        self.times = []
        self.connections = set()
        self.scheme = "http"
        self.login = None
        """The `Authorization` header without which it answers 401."""
        self.packages = {}
        self.speaks_json = False

    def url(self, path, credentials=""):
        return f"{self.scheme}://{credentials}127.0.0.1:{self.server_port}/{path}"

    @property
    def index(self):
        return self.url("simple")

    @property
    def logins(self):
        return [headers.get("Authorization") for _, headers in self.requests]

    def publish(self, wheel, *, hashed=True, **facts):
        """Lists a wheel under /simple, with `requires_python` or `yanked` if given."""
        self.files[wheel.name] = data = wheel.read_bytes()
        entry = {
            "filename": wheel.name,
            "url": f"../../files/{quote(wheel.name)}",
            "hashes": {"sha256": hashlib.sha256(data).hexdigest()} if hashed else {},
        }
        entry |= {name.replace("_", "-"): value for name, value in facts.items()}
        self.packages.setdefault(wheel.name.partition("-")[0], []).append(entry)

    def page(self, package):
        files = self.packages[package]
        if self.speaks_json:
            return json.dumps({"meta": {"api-version": "1.0"}, "name": package, "files": files})
        links = []
        for file in files:
            href = file["url"] + "".join(f"#{k}={v}" for k, v in file["hashes"].items())
            facts = [name for name in ("requires-python", "yanked") if name in file]
            data = "".join(f' data-{name}="{html.escape(file[name])}"' for name in facts)
            links.append(f'<a href="{href}"{data}>{file["filename"]}</a>')
        return f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, dict(self.headers)))
        server.times.append(time.monotonic())
        server.connections.add(self.client_address)
        fault = server.faults.pop(0) if server.faults else None
        path = unquote(self.path.partition("?")[0])
        package = path.removeprefix("/simple/").removesuffix("/")
        content = server.files.get(path.rpartition("/")[2])
        if isinstance(fault, (int, tuple)):
            self.answer(*(fault if isinstance(fault, tuple) else (fault, {})))
        elif fault not in (None, "cut"):
            self.answer(302, {"Location": fault})
        elif server.login and self.headers.get("Authorization") != server.login:
            self.answer(401, {"WWW-Authenticate": 'Basic realm="tests"'})
        elif package in server.packages:
            page = server.page(package).encode()
            headers = {"Content-Type": JSON_PAGE if server.speaks_json else "text/html"}
            if "gzip" in self.headers.get("Accept-Encoding", ""):
                page, headers["Content-Encoding"] = gzip.compress(page), "gzip"
            self.answer(200, headers, page)
        elif path in server.refusals:
            self.answer(404, {"Content-Type": "application/json"}, server.refusals[path])
        elif content is None:
            self.answer(404, {})
        else:
            self.answer(200, {}, content, is_cut=fault == "cut")

    do_HEAD = do_GET

    def do_CONNECT(self):
        """Acts as a proxy's tunnel, to a port on loopback."""
        self.server.requests.append((self.path, dict(self.headers)))
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.send_response(200)
            self.end_headers()
            peers = {self.connection: far, far: self.connection}
            while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                peers[ready].sendall(data)

    def answer(self, status, headers, content=b"", *, is_cut=False):
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(size)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection |= is_cut
        if self.command == "HEAD":
            return
        if isinstance(content, bytes):
            self.wfile.write(content[: size // 2] if is_cut else content)
        else:
            with content.open("rb") as file:
                self.connection.sendfile(file)

    def handle(self):
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    server = Server()
    if tls:
        server.socket, server.scheme = tls.wrap_socket(server.socket, server_side=True), "https"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def private_authority(folder):
    """A server's context, its authority's file, and a file with a certificate and its key.

    The authority names no key usage, which Python 3.13's default context holds against it.
    """
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=server -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    both = folder / "both.pem"
    both.write_text((folder / "leaf.pem").read_text() + (folder / "leaf.key").read_text())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(both)
    tls.load_verify_locations(folder / "ca.pem")
    return tls, folder / "ca.pem", both
