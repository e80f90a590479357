"""Keeps a connection to the broker: when to dial again, with which MQTT version, and how much to send."""

import logging
import random
import time
from collections.abc import Callable
from functools import partial

from ruld.config import Settings
from ruld.mqtt import client as mqtt
from ruld.mqtt.connection import Connection
from ruld.mqtt.session import Session
from ruld.wire.messages import Outgoing

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.1, 5.0
SETTLED_SECONDS = 5.0  # a connection that ends sooner counts as a failed attempt
SHORT_CONNECTIONS_BEFORE_CAUTION = 3
MAX_IN_FLIGHT = 4096


class Link:
    def __init__(
        self,
        settings: Settings,
        session: Session,
        will: Outgoing,
        wake: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._session = session
        self._open = partial(Connection, settings, session, will=will, wake=wake)
        self._protocols = mqtt.protocols(settings)
        self._protocol = self._protocols[0]
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._short_connections = 0
        self._broker_counts_in_flight = False
        self._failure: str | None = None
        self.attempt: Connection | None = None
        self.dial_at = 0.0

    @property
    def connection(self) -> Connection | None:
        """The connection, while the broker has accepted it and it works."""
        attempt = self.attempt
        return attempt if attempt and attempt.accepted_at is not None and not attempt.error else None

    @property
    def problem(self) -> str | None:
        return self.connection.subscription_problem if self.connection else self._failure

    def window(self, connection: Connection) -> int:
        """How many publishes may await their PUBACK.

        Mosquitto announces a Receive Maximum of 20 but answers QoS 1 at once and never applies it, and 20 a
        turn would throttle the daemon. So the figure binds only once a broker has shown that it applies it.
        """
        cautious = self._short_connections >= SHORT_CONNECTIONS_BEFORE_CAUTION
        if self._broker_counts_in_flight or cautious:
            return min(connection.receive_maximum, MAX_IN_FLIGHT)
        return MAX_IN_FLIGHT

    def poll(self) -> None:
        if self.attempt:
            was_connected = self.attempt.accepted_at is not None
            self.attempt.poll()
            if self.attempt.error:
                self._retire(self.attempt, self.attempt.error)
            elif self.connection and not was_connected:
                self._greet(self.connection)
        if self.attempt is None and time.monotonic() >= self.dial_at:
            self.attempt = self._open(self._protocol)

    def _greet(self, connection: Connection) -> None:
        version = "5" if connection.protocol == mqtt.V5 else "3.1.1"
        log.info("connected to %s as %s (MQTT %s)", self._settings.address, self._session.client_id, version)
        if connection.protocol == mqtt.V5:  # from now on, silence is a fault and not a refusal of MQTT 5
            self._protocols = (mqtt.V5,)

    def _retire(self, attempt: Connection, error: mqtt.BrokerError) -> None:
        attempt.close()
        self.attempt = None
        if error.may_be_version and attempt.protocol != self._protocols[-1]:
            self._protocol = self._protocols[-1]
            return
        self._protocol, advice = self._protocols[0], ""
        self._broker_counts_in_flight |= attempt.exceeded_receive_maximum
        now = time.monotonic()
        if attempt.accepted_at is not None and now - attempt.accepted_at > SETTLED_SECONDS:
            self._retry_seconds, self._short_connections = FIRST_RETRY_SECONDS, 0
        elif attempt.accepted_at is not None:
            self._short_connections += 1
            if self._short_connections >= SHORT_CONNECTIONS_BEFORE_CAUTION:
                advice = f" (again: is the client id {self._session.client_id} in use elsewhere?)"
        self._failure = f"{error}{advice}"
        self.dial_at = now + self._retry_seconds * random.uniform(0.5, 1.0)
        self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
