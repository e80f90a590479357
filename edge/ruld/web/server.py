"""Serves a WSGI application from threads of its own, with waitress.

One thread does all socket I/O, so a slow client holds a connection and never a worker. Connections and
unsent bytes are bounded by closing old connections, never by refusing new ones: Prometheus always gets in.
"""

import errno
import logging
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server

from ruld.errors import UserError

MOST_CONNECTIONS = 128
NEWEST_SPARED = 16  # their requests may not have been read yet
MOST_UNSENT_BYTES = 32 << 20
IDLE_SECONDS = 60
WORKERS = 4

Application = Callable[[dict[str, Any], Any], Iterable[bytes]]


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found)  # IPv4, where the name has both
        return socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UserError(
                f"the metrics port {port} on {host} is in use, perhaps by another ruld: "
                "choose another with --metrics-port, or 0 for no metrics"
            ) from error
        cause = getattr(error, "strerror", error)
        raise UserError(f"cannot serve metrics on {host} port {port}: {cause} (see metrics_host)") from error


@contextmanager
def serving(listener: socket.socket, application: Application) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits its turn
    sockets: dict[int, Any] = {}
    server: Any = create_server(
        application,
        map=sockets,
        sockets=[listener],
        threads=WORKERS,
        ident="ruld",
        connection_limit=2 * MOST_CONNECTIONS,
        channel_timeout=IDLE_SECONDS,
        max_request_header_size=1 << 16,
        max_request_body_size=1 << 15,
        outbuf_high_watermark=1 << 40,  # past it, a worker would wait for a slow reader
        clear_untrusted_proxy_headers=False,
        log_socket_errors=False,
    )
    stopping = threading.Event()

    def run() -> None:
        while not stopping.is_set():
            wasyncore.loop(IDLE_SECONDS, use_poll=True, map=sockets, count=1)
            for channel in _surplus(list(server.active_channels.values())):
                channel.handle_close()

    thread = threading.Thread(target=run, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        server.pull_trigger()
        thread.join()
        server.task_dispatcher.shutdown(timeout=1)
        wasyncore.close_all(sockets)


def _surplus(oldest_first: list[HTTPChannel]) -> Iterator[HTTPChannel]:
    if len(oldest_first) > MOST_CONNECTIONS:
        yield min(
            oldest_first[:-NEWEST_SPARED], key=lambda each: bool(each.requests or each.total_outbufs_len)
        )
    readers = sorted(
        (each for each in oldest_first if each.total_outbufs_len), key=attrgetter("last_activity")
    )
    unsent = sum(each.total_outbufs_len for each in readers)
    for slowest in readers[:-1]:
        if unsent > MOST_UNSENT_BYTES:
            unsent -= slowest.total_outbufs_len
            yield slowest
