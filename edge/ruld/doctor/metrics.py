"""The address of /metrics. The daemon does not start unless it can listen there."""

import errno
import socket
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from ruld.config import Settings
from ruld.doctor.findings import Finding

ANSWER_SECONDS = 5
HEAD_BYTES = 1 << 18  # the daemon's own series come before the engines'


def check_metrics(settings: Settings) -> Iterator[Finding]:
    host, port = settings.metrics_host or "0.0.0.0", settings.metrics_port
    if not port:
        yield Finding("metrics", "skip", "metrics_port = 0")
        return
    where = f"port {port} on {host}"
    try:
        _bind(host, port)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) != errno.EADDRINUSE:
            detail = f"cannot listen at {where}: {getattr(error, 'strerror', error)}"
            yield Finding("metrics", "fail", detail, "correct metrics_host or metrics_port")
        elif f'name="{settings.instance}"'.encode() in _scrape(host, port):
            yield Finding("metrics", "ok", f"the daemon answers at {where}")
        else:
            detail = f"{where} is held by another program or instance, so the daemon may not start"
            yield Finding("metrics", "warn", detail, "choose another metrics_port, or 0 for no metrics")
    else:
        yield Finding("metrics", "ok", f"{where} is free")


def _bind(host: str, port: int) -> None:
    """It never listens, so a daemon that starts at this moment still gets the port."""
    family, kind, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    with socket.socket(family, kind) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial.bind(address)


def _scrape(host: str, port: int) -> bytes:
    try:
        with closing(HTTPConnection(host, port, timeout=ANSWER_SECONDS)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read(HEAD_BYTES)
    except (OSError, HTTPException):
        return b""
