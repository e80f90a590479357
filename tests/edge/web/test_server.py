"""The HTTP server, against slow clients."""

import socket
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from io import BytesIO

import pytest

from ruld.errors import UserError
from ruld.web import server
from tests.support.mosquitto import PATIENCE, wait_until

LARGE = bytes(16 << 20)  # more than the kernel buffers for a client that does not read


def application(request, start_response):
    body = LARGE if request["PATH_INFO"] == "/large" else b"a 1\n"
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return request["wsgi.file_wrapper"](BytesIO(body))


@contextmanager
def served():
    with (
        server.listen("127.0.0.1", 0) as listener,
        server.serving(listener, application),
        ExitStack() as stack,
    ):
        address = listener.getsockname()
        yield address, lambda: stack.enter_context(socket.create_connection(address, PATIENCE))


def get(address, path="/metrics"):
    connection = HTTPConnection(*address, timeout=PATIENCE)
    try:
        connection.request("GET", path)
        return connection.getresponse().read()
    finally:
        connection.close()


def is_closed(client):
    client.setblocking(False)
    try:
        return client.recv(1) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


@pytest.mark.parametrize("count", [32, 400])
def test_clients_that_trickle_bytes_do_not_shut_a_scrape_out(count):
    with served() as (address, connect):
        clients = [connect() for _ in range(count)]
        for byte in b"GET /":
            for client in clients:
                with suppress(ConnectionError):
                    client.send(bytes([byte]))
            assert get(address) == b"a 1\n"
        still_open = sum(not is_closed(client) for client in clients)
        assert min(count, server.MOST_CONNECTIONS - 5) <= still_open <= server.MOST_CONNECTIONS


def test_clients_that_never_read_hold_no_worker_and_little_memory():
    def whole_answer(client):
        received = 0
        with suppress(ConnectionError):
            while received <= len(LARGE) and (piece := client.recv(1 << 20)):
                received += len(piece)
        return received > len(LARGE)

    with served() as (address, connect):
        clients = [connect() for _ in range(4 * server.WORKERS)]
        for client in clients:
            client.sendall(b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_until(lambda: all(client.recv(1, socket.MSG_PEEK) for client in clients))
        assert get(address) == b"a 1\n"
        assert get(address, "/large") == LARGE
        assert 1 <= sum(map(whole_answer, clients)) <= 4


def test_a_busy_port_is_explained():
    with (
        served() as ((host, port), _),
        pytest.raises(UserError, match=f"port {port} .* in use.*--metrics-port"),
    ):
        server.listen(host, port)
