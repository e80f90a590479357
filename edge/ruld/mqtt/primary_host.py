"""Tells Sparkplug's edge nodes whether ruld is listening, so that they can hold their data while it is not.

Sparkplug wants a clean session and a will of its own for that, so this has a second connection, on a thread.

Edge nodes ignore a STATE that is dated before the last one, and a gateway may boot with its clock in 1970.
The date must also be the will's, which is fixed on connecting. So a later date takes a new connection.
"""

import threading
import time
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from ruld.config import Settings
from ruld.domain.readings import CLOCK_SKEW
from ruld.errors import UserError
from ruld.mqtt import client as mqtt
from ruld.parsing.times import LATEST_TIME

TURN_SECONDS, RETRY_SECONDS, GOODBYE_TURNS = 0.05, 2.0, 20


class _State(msgspec.Struct):
    online: bool
    timestamp: int = 0  # ms since 1970


class PrimaryHost:
    def __init__(self, settings: Settings, client_id: str, host_id: str) -> None:
        self._settings, self._client_id = settings, f"{client_id}-host"
        self._topic = f"spBv1.0/STATE/{host_id}"
        self._protocol = mqtt.V5
        self._latest = 0  # of all the dates seen on the topic
        self._listening = threading.Event()
        self.problem: str | None = None
        threading.Thread(target=self._run, name="primary host", daemon=True).start()

    def follow(self, listening_with: MQTTProtocolVersion | None) -> None:
        """The daemon's own MQTT version, while it can take data."""
        if listening_with is None:
            self._listening.clear()
        elif not self._listening.is_set():
            self._protocol = listening_with
            self._listening.set()

    def _run(self) -> None:
        while self._listening.wait():
            try:
                self._stay_online()
            except Exception as error:  # paho raises all sorts, and edge nodes wait for this thread
                self.problem = f"cannot say that we are online on {self._topic}: {error}"
                time.sleep(RETRY_SECONDS)

    def _stay_online(self) -> None:
        since = self._latest = max(round(time.time() * 1000), self._latest + 1)
        began, answered = time.monotonic(), threading.Event()
        online, offline = (msgspec.json.encode(_State(each, since)) for each in (True, False))

        def is_outdated() -> bool:
            """A later STATE was seen, or the clock has been set since."""
            expected = since / 1000 + time.monotonic() - began
            return self._latest > since or time.time() > expected + CLOCK_SKEW

        def on_connect(client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
            if reason.is_failure:
                raise mqtt.refusal(self._settings, reason)
            client.subscribe(self._topic, 1)

        def say_online(*_: object) -> None:
            if not is_outdated():
                client.publish(self._topic, online, 1, retain=True)

        def on_message(_: Client, __: Any, message: MQTTMessage) -> None:
            try:
                state = msgspec.json.decode(message.payload, type=_State)
            except (ValueError, RecursionError):
                return
            if (message.retain or not state.online) and state.timestamp < 1000 * LATEST_TIME:
                self._latest = max(self._latest, state.timestamp)
            # Such as the will of our last connection, which the broker may be late with.
            if not state.online and not message.retain and self._listening.is_set():
                say_online()

        def on_subscribe(*_: object) -> None:
            # The broker sends the retained STATE before it answers the next request.
            client.unsubscribe(f"{self._topic}/none")

        def on_unsubscribe(*_: object) -> None:
            answered.set()
            say_online()

        def on_publish(_: Client, __: Any, ___: int, reason: Any, ____: Any) -> None:
            if reason.is_failure:
                raise UserError(f"the broker refuses it ({reason})")
            self.problem = None

        client = Client(CallbackAPIVersion.VERSION2, self._client_id, protocol=self._protocol)
        client.on_connect, client.on_message, client.on_publish = on_connect, on_message, on_publish
        client.on_subscribe, client.on_unsubscribe = on_subscribe, on_unsubscribe
        client.will_set(self._topic, offline, 1, retain=True)
        mqtt.configure(client, self._settings)
        mqtt.dial(client, self._settings)
        with client.socket():  # type: ignore[union-attr]
            while self._listening.is_set():
                # To close with an answer unread resets the connection, and the broker then sends the will.
                if answered.is_set() and is_outdated():
                    client.disconnect()
                    return
                if client.loop(TURN_SECONDS):
                    raise UserError("the connection ended")
            goodbye = client.publish(self._topic, offline, 1, retain=True)
            for _ in range(GOODBYE_TURNS):  # failing that, the will says the same
                if client.loop(TURN_SECONDS) or goodbye.is_published():
                    client.disconnect()
                    break
