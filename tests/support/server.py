"""A web server on loopback that can misbehave."""

import http.server
import threading
from contextlib import contextmanager


class Server(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}
        """Each path's bytes, or the `Path` of a file to stream."""
        self.faults = []
        """What happens to the next requests: an HTTP status, "cut", or a URL to redirect to."""
        self.requests = []
        self.scheme = "http"

    def url(self, path, credentials=""):
        return f"{self.scheme}://{credentials}127.0.0.1:{self.server_port}/{path}"


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        fault = self.server.faults.pop(0) if self.server.faults else None
        content = self.server.files.get(self.path.partition("?")[0].rpartition("/")[2])
        if isinstance(fault, int) or content is None:
            self.send_error(fault or 404)
            return
        is_redirect = fault not in (None, "cut")
        self.send_response(302 if is_redirect else 200)
        if is_redirect:
            self.send_header("Location", fault)
            content = b""
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        self.send_header("Content-Length", str(size))
        self.end_headers()
        if isinstance(content, bytes):
            self.wfile.write(content[: size // 2] if fault == "cut" else content)
        else:
            with content.open("rb") as file:
                self.connection.sendfile(file)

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
