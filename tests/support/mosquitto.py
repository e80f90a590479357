"""A real Mosquitto on a free loopback port, and a client that collects what it delivers.

with Mosquitto(tmp_path) as broker, Collector(broker, "engines/+/rul") as client:
    client.publish("engines/17/cycle", {"cycle": 1})
    estimate = client.wait_for("engines/17/rul")[0]
"""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path

import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

PATIENCE = 60  # seconds; only a failing test waits this long
KEEP_BACKLOG = "max_queued_messages 0"
PERSISTENCE = "persistence true"


def find_mosquitto():
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
    found = shutil.which(os.environ.get("MOSQUITTO") or "mosquitto", path=search)
    if found is None:
        raise RuntimeError("Mosquitto is not installed: install it, or set MOSQUITTO to its path")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Return the first true value of `condition()`. `what` may be a function, to describe a failure late."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.02)
    return result


class Mosquitto:
    """`lines` follow the listener in its config. With none, it has Mosquitto's own limits."""

    speaks_5 = True

    def __init__(self, folder, *lines, anonymous=True):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder = Path(folder) / f"mosquitto-{self.port}"
        self.folder.mkdir(parents=True)
        self.lines = [f"allow_anonymous {str(anonymous).lower()}", *lines]
        self.process = None

    def start(self):
        config = self.folder / "mosquitto.conf"
        own_lines = [
            f"user {getpass.getuser()}",  # as root it would become a user who cannot read the folder
            f"persistence_location {self.folder}/",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
        ]
        config.write_text("\n".join([*own_lines, *self.lines, ""]))
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([find_mosquitto(), "-c", config], stdout=log, stderr=log)
        wait_until(self._listening, "Mosquitto to listen")
        return self

    def _listening(self):
        assert self.process.poll() is None, f"Mosquitto exited:\n{self.log}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            self.process.wait(PATIENCE)

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Collector:
    """Subscribes at QoS 1 in a session that outlasts a reconnect, and publishes.

    `messages` holds (topic, payload bytes, retained) in arrival order. `prepare` is given the paho client
    before it connects, to set a login or TLS.
    """

    def __init__(self, broker, *filters, prepare=None):
        self.messages = []
        self._filters = filters
        self._ready = threading.Event()
        self._sent = self._acknowledged = 0
        speaks_5 = getattr(broker, "speaks_5", True)
        version = {"protocol": mqtt.MQTTv5} if speaks_5 else {"clean_session": False}
        self.client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, f"collector-{uuid.uuid4().hex}", **version
        )
        self.client.max_inflight_messages = 0
        self.client.reconnect_delay_set(0.1, 0.5)
        self.client.on_connect = self._on_connect
        self.client.on_subscribe = lambda *_: self._ready.set()
        self.client.on_disconnect = lambda *_: self._ready.clear()
        self.client.on_publish = self._on_publish
        self.client.on_message = lambda _, __, m: self.messages.append((m.topic, bytes(m.payload), m.retain))
        if prepare:
            prepare(self.client)
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = 3600
        properties.ReceiveMaximum = 65535
        session = {"clean_start": False, "properties": properties} if speaks_5 else {}
        self.client.connect("127.0.0.1", broker.port, **session)
        self.client.loop_start()
        self.wait_connected()

    def _on_connect(self, client, _, flags, reason, __):
        if reason.is_failure:
            return
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._filters and not flags.session_present:
            client.subscribe([(topic_filter, 1) for topic_filter in self._filters])
        else:
            self._ready.set()

    def _on_publish(self, *_):
        self._acknowledged += 1

    def wait_connected(self):
        assert self._ready.wait(PATIENCE), "the collector could not connect and subscribe"

    def publish(self, topic, payload, retain=False):
        """Bytes and text go as they are, anything else as JSON."""
        if self._sent - self._acknowledged > 20_000:  # paho refuses messages once its ids run out
            self.flush()
        body = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        self._sent += 1
        self.client.publish(topic, body, qos=1, retain=retain)

    def flush(self):
        wait_until(lambda: self._acknowledged >= self._sent, "the broker to acknowledge what was published")

    def payloads(self, topic_filter):
        """The JSON of each message so far that matches. An empty payload, which clears a topic, is None."""
        messages = list(self.messages)
        topics = {t for t in {m[0] for m in messages} if mqtt.topic_matches_sub(topic_filter, t)}
        return [json.loads(body or b"null") for topic, body, _ in messages if topic in topics]

    def wait_for(self, topic_filter, count=1, timeout=PATIENCE, **fields):
        """Wait for `count` payloads that have these field values, and return all that do."""
        found, examined = [], 0

        def enough():
            nonlocal examined
            fresh = self.messages[examined:]
            examined += len(fresh)
            topics = {t for t in {m[0] for m in fresh} if mqtt.topic_matches_sub(topic_filter, t)}
            payloads = (json.loads(body or b"null") for topic, body, _ in fresh if topic in topics)
            found.extend(p for p in payloads if all(p and p.get(k) == v for k, v in fields.items()))
            return len(found) >= count

        wait_until(enough, lambda: f"{count} of {fields} on {topic_filter}; got {len(found)}", timeout)
        return found

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def kept_for_an_absent_client(broker, count, meanwhile=lambda: None):
    """Which of the numbers up to `count`, over Mosquitto's default of 1,000, a client finds on its return."""
    absent = Collector(broker, "backlog")
    absent.close()
    with Collector(broker) as publisher:
        for number in range(count):
            publisher.publish("backlog", number)
        publisher.flush()
    meanwhile()
    absent.client.reconnect()
    absent.client.loop_start()
    with absent:
        wait_until(lambda: len(absent.messages) >= 1000)
        absent.publish("backlog", -1)
        wait_until(lambda: absent.messages[-1][1] == b"-1")
    return absent.payloads("backlog")[:-1]
