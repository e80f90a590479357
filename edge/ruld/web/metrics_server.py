"""Serves /metrics from threads of its own."""

import errno
import logging
import socket
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from ruld.errors import UserError

log = logging.getLogger(__name__)

Render = Callable[[], Iterable[bytes]]
GZIP_WINDOW = 16 + zlib.MAX_WBITS
MOST_CLIENTS = 32


@contextmanager
def serving(host: str, port: int, render: Render) -> Iterator[None]:
    try:
        server = _Server(host, port, render)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UserError(
                f"the metrics port {port} on {host} is in use, perhaps by another ruld: "
                "choose another with --metrics-port, or 0 for no metrics"
            ) from error
        cause = getattr(error, "strerror", error)
        raise UserError(f"cannot serve metrics on {host} port {port}: {cause} (see metrics_host)") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, render: Render) -> None:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        self.address_family = min(family for family, *_ in found)  # IPv4, where the name has both
        self._render = render
        self._rendering = threading.Lock()  # scrapes take turns, so that several cannot starve the stream
        self._places = threading.BoundedSemaphore(MOST_CLIENTS)
        super().__init__((host, port), _Handler)

    def body(self, gzip: bool) -> list[bytes]:
        with self._rendering:
            if not gzip:
                return list(self._render())
            packer = zlib.compressobj(1, wbits=GZIP_WINDOW)
            return [*map(packer.compress, self._render()), packer.flush()]

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError | TimeoutError):
            log.exception("a scrape failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        if self.path.partition("?")[0] not in ("/metrics", "/"):
            self.send_error(HTTPStatus.NOT_FOUND, explain="The metrics are at /metrics")
            return
        gzip = "gzip" in self.headers.get("Accept-Encoding", "")
        body = self.server.body(gzip)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(sum(map(len, body))))
        self.send_header("X-Content-Type-Options", "nosniff")
        if gzip:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.writelines(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape every 15 seconds would fill the log."""
