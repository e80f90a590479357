"""The Notifier, on a real socket."""

import os
import socket
import uuid

import pytest

from ruld.daemon.notify import Notifier


@pytest.fixture(params=["path", "abstract"])
def systemd(request, tmp_path, monkeypatch):
    """Its address, and a function that returns what has arrived since the last call."""
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    address = "notify" if request.param == "path" else f"@ruld-test-{uuid.uuid4().hex}"

    def received():
        try:
            return [listener.recv(4096).decode(), *received()]
        except BlockingIOError:
            return []

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as listener:
        listener.bind(address.replace("@", "\0"))
        yield address, received


def test_each_state_reaches_systemd(systemd):
    address, received = systemd
    notifier = Notifier({"NOTIFY_SOCKET": address})
    notifier.extend_timeout(1.5)
    notifier.ready()
    notifier.reloading()
    notifier.stopping()
    extend, ready, reloading, stopping = received()
    assert (extend, ready, stopping) == ("EXTEND_TIMEOUT_USEC=1500000", "READY=1", "STOPPING=1")
    assert reloading.startswith("RELOADING=1\nMONOTONIC_USEC=")


def test_a_status_stays_one_short_line(systemd):
    address, received = systemd
    Notifier({"NOTIFY_SOCKET": address}).status("broken\nREADY=1\udcff" + "é" * 9000)
    (message,) = received()
    assert message.startswith("STATUS=broken READY=1 é")
    assert len(message.encode()) < 4096


def test_a_busy_loop_beats_four_times_a_period(systemd):
    address, received = systemd
    environment = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "60000000", "WATCHDOG_PID": str(os.getpid())}
    notifier = Notifier(environment, clock=iter(range(60)).__next__)
    for _ in range(60):
        notifier.heartbeat()
    assert received() == ["WATCHDOG=1"] * 4


@pytest.mark.parametrize(
    "watchdog", [{}, {"WATCHDOG_USEC": "soon"}, {"WATCHDOG_USEC": "1000", "WATCHDOG_PID": "0"}]
)
def test_no_heartbeat_without_a_watchdog_of_our_own(watchdog, systemd):
    address, received = systemd
    Notifier({"NOTIFY_SOCKET": address, **watchdog}).heartbeat()
    assert received() == []


def test_no_systemd_is_silent_and_a_lost_one_warns_once(tmp_path, caplog):
    Notifier({}).ready()
    assert caplog.records == []
    notifier = Notifier({"NOTIFY_SOCKET": str(tmp_path / "gone")})
    notifier.ready()
    notifier.stopping()
    assert len(caplog.records) == 1
