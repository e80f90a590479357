"""The real process under a stand-in for systemd's notify socket, and with a stand-in GPU."""

import socket
import time
import uuid
from contextlib import suppress

import pytest

from ruld.model.backends.choice import BUILDING
from tests.support.mosquitto import PATIENCE, Mosquitto, wait_until

WATCHDOG_SECONDS = 0.4


class Systemd:
    def __init__(self, sock, folder):
        name = f"ruld-test-{uuid.uuid4().hex}"
        sock.bind(f"\0{name}")
        sock.setblocking(False)
        self._socket, self._heard = sock, []
        self.env = {
            "NOTIFY_SOCKET": f"@{name}",
            "WATCHDOG_USEC": str(round(WATCHDOG_SECONDS * 1e6)),
            "FAULT_DIR": str(folder),
        }

    def count(self, start):
        with suppress(BlockingIOError):
            while True:
                self._heard += self._socket.recv(4096).decode().splitlines()
        return sum(line.startswith(start) for line in self._heard)

    def expect(self, start, count=1):
        wait_until(lambda: self.count(start) >= count, lambda: f"{start} in {self._heard}")


@pytest.fixture
def systemd(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        yield Systemd(sock, tmp_path)


def test_ready_watchdog_reload_and_stop_do_not_wait_for_a_broker(rig, systemd):
    daemon = rig.daemon(Mosquitto(rig.folder), env=systemd.env).start(wait=False)
    systemd.expect("READY=1")
    systemd.expect("STATUS=degraded: cannot connect")
    systemd.expect("WATCHDOG=1", 3)
    daemon.reload()
    systemd.expect("RELOADING=1")
    systemd.expect("READY=1", 2)
    daemon.process.terminate()
    systemd.expect("STOPPING=1")
    assert daemon.process.wait(PATIENCE) == 0


def test_a_hung_inference_stops_the_heartbeat(rig, systemd):
    broker = rig.broker()
    daemon = rig.daemon(broker, "--backend", "cpu", env=systemd.env)
    daemon.start(wait=False, launcher=rig.launcher("hung_inference"))
    systemd.expect("STATUS=online")
    systemd.expect("WATCHDOG=1", 2)
    rig.trip(rig.client(broker), "1", 1)
    daemon.wait_for_log("hanging")
    beats = systemd.count("WATCHDOG=1")
    time.sleep(4 * WATCHDOG_SECONDS)
    assert systemd.count("WATCHDOG=1") == beats
    assert daemon.process.poll() is None


def test_the_cpu_serves_during_a_build_and_again_after_a_gpu_fault_saying_so(rig, systemd):
    broker = rig.broker()
    client = rig.client(broker)
    daemon = rig.daemon(broker, env=systemd.env).start(wait=False, launcher=rig.launcher("gpu"))
    daemon.wait_for_log("building")
    systemd.expect("READY=1")
    client.wait_for(daemon.status_topic, state="online", backend="cpu", fallback_reason=BUILDING)
    assert rig.round_trip(client, "2", 1)[0]["rul"] > 0

    (rig.folder / "built").touch()
    client.wait_for(daemon.status_topic, state="online", backend="tensorrt", fallback_reason=None)
    assert "ruld_backend_fallback 0" in daemon.metrics()

    rig.trip(client, "1", 1, 2)
    assert all(estimate["rul"] > 0 for estimate in rig.expect(client, "1", 1, 2))
    client.wait_for(
        daemon.status_topic, state="online", backend="cpu", fallback_reason="the stand-in GPU failed"
    )
    assert "on cpu (the stand-in GPU failed)" in daemon.log
    assert "ruld_backend_fallback 1" in daemon.metrics()
    assert 'backend="cpu"' in daemon.metrics()


def test_where_tensorrt_is_demanded_the_start_waits_for_the_build_with_a_longer_timeout(rig, systemd):
    daemon = rig.daemon(Mosquitto(rig.folder), config='backend = "tensorrt"', env=systemd.env)
    daemon.start(wait=False, launcher=rig.launcher("gpu"))
    daemon.wait_for_log("building")
    assert (systemd.count("EXTEND_TIMEOUT_USEC="), systemd.count("READY=1")) == (1, 0)
    (rig.folder / "built").touch()
    systemd.expect("READY=1")


def test_where_tensorrt_is_demanded_a_gpu_fault_ends_the_process_and_loses_no_reading(rig):
    broker, built = rig.broker(), rig.folder / "built"
    client = rig.client(broker)
    daemon = rig.daemon(broker, config='backend = "tensorrt"', env={"FAULT_DIR": str(rig.folder)})
    built.touch()
    daemon.start(launcher=rig.launcher("gpu"))
    rig.trip(client, "1", 1, 2)
    assert daemon.process.wait(PATIENCE) == 1
    assert "Error: the stand-in GPU failed" in daemon.log
    client.wait_for(daemon.status_topic, state="lost")
    assert client.payloads("engines/+/rul") == []
    daemon.config_path.write_text('backend = "cpu"')
    daemon.start()
    rig.expect(client, "1", 1, 2)
