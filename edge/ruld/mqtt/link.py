"""Keeps a connection to the broker, and the publisher on it: when to dial, and with which version."""

import logging
import random
import re
import time
from collections.abc import Callable
from functools import lru_cache, partial

from ruld.config import Settings
from ruld.domain.readings import timestamp
from ruld.mqtt import client as mqtt
from ruld.mqtt.connection import Connection
from ruld.mqtt.primary_host import PrimaryHost
from ruld.mqtt.probation import is_on_probation
from ruld.mqtt.publisher import Publisher
from ruld.mqtt.session import Session
from ruld.store.journal import Journal
from ruld.wire.messages import Outgoing
from ruld.wire.topics import Topics

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.1, 5.0
SETTLED_SECONDS = 5.0  # a connection that ends sooner counts as a failed attempt
SHORT_CONNECTIONS_BEFORE_ADVICE = 4
QUIET_SECONDS = 5.0  # after subscribing, before it is worth saying that nothing has come
OUR_OWN_TOPICS = ("rul", "alert", "status", "rejected", "receipt", "to_sparkplug")
TO_SPARKPLUG = re.compile(r"spBv1\.0/(STATE|[^/]+/NCMD)/")


def _kind_of(topics: Topics, topic: str) -> str:
    return "to_sparkplug" if TO_SPARKPLUG.match(topic) else (topics.match(topic) or ("",))[0]


class Link:
    def __init__(
        self,
        settings: Settings,
        session: Session,
        topics: Topics,
        journal: Journal,
        will: Outgoing,
        wake: Callable[[], None],
    ) -> None:
        self._settings, self._session = settings, session
        self._kind_of = lru_cache(maxsize=2**16)(partial(_kind_of, topics))
        self._publisher = Publisher(settings, journal, self._kind_of)
        self._open = partial(Connection, settings, session, will=will, wake=wake)
        host_id = next((feed.host_id for feed in settings.sparkplug_feeds if feed.host_id), None)
        self._host = PrimaryHost(settings, session.client_id, host_id) if host_id else None
        self._protocols = mqtt.protocols(settings)
        self._protocol = self._protocols[0]
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._short_connections = 0
        self._failure: str | None = None
        self._connection: Connection | None = None  # once the broker has accepted the attempt
        self._connected_at = ""
        self._on_probation = True
        self.attempt: Connection | None = None
        self.dial_at = 0.0

    @property
    def publisher(self) -> Publisher | None:
        """While there is a connection."""
        return self._publisher if self._connection else None

    @property
    def problem(self) -> str | None:
        ours = self._connection.subscription_problem if self._connection else self._failure
        of_host = self._host.problem if self._host and self._connection else None
        return "; ".join(filter(None, (ours, self._publisher.refusals.problem, of_host))) or None

    @property
    def warnings(self) -> tuple[str, ...]:
        return (
            self._connection.limits.warnings + self._publisher.refusals.warnings if self._connection else ()
        )

    @property
    def heard_nothing_since(self) -> str | None:
        """Some brokers accept a subscription that their ACL denies, so silence is the only sign."""
        connection = None if self._on_probation else self._connection
        if connection and connection.subscribed and connection.awaited_topics and connection.accepted_at:
            return self._connected_at if time.monotonic() - connection.accepted_at > QUIET_SECONDS else None
        return None

    @property
    def set_aside(self) -> int:
        return self._publisher.queue.set_aside

    def say_if_listening(self, can_take_input: bool) -> None:
        """To Sparkplug's edge nodes, where ruld is their primary host."""
        if self._host:
            connection = self._connection if can_take_input and not self._on_probation else None
            self._host.follow(connection.protocol if connection and connection.subscribed else None)

    def poll(self) -> None:
        self._on_probation = self._on_probation and is_on_probation()
        if attempt := self.attempt:
            attempt.holds_input = self._on_probation
            attempt.poll()
            if attempt.error:
                self._retire(attempt, attempt.error)
            elif attempt.accepted_at is not None and not self._connection:
                self._greet(attempt)
        if self.attempt is None and time.monotonic() >= self.dial_at:
            self.attempt = self._open(self._protocol)

    def _greet(self, connection: Connection) -> None:
        version = "5" if connection.protocol == mqtt.V5 else "3.1.1"
        log.info("connected to %s as %s (MQTT %s)", self._settings.address, self._session.client_id, version)
        if connection.protocol == mqtt.V5:  # from now on, silence is a fault and not a refusal of MQTT 5
            self._protocols = (mqtt.V5,)
        self._connection, self._connected_at = connection, timestamp(time.time())
        connection.awaited_topics = lambda topic: self._kind_of(topic) not in OUR_OWN_TOPICS
        self._publisher.attach(connection)

    def _retire(self, attempt: Connection, error: mqtt.BrokerError) -> None:
        attempt.close()
        found_the_cause = bool(self._connection) and self._publisher.detach()
        self.attempt = self._connection = None
        if error.may_be_version and attempt.protocol != self._protocols[-1]:
            self._protocol = self._protocols[-1]
            return
        self._protocol, advice = self._protocols[0], ""
        now = time.monotonic()
        if found_the_cause or (
            attempt.accepted_at is not None and now - attempt.accepted_at > SETTLED_SECONDS
        ):
            self._retry_seconds, self._short_connections = FIRST_RETRY_SECONDS, 0
        elif attempt.accepted_at is not None:
            self._short_connections += 1
            if self._short_connections >= SHORT_CONNECTIONS_BEFORE_ADVICE:
                advice = f" (again: is the client id {self._session.client_id} in use elsewhere?)"
        self._failure = f"{error}{advice}"
        self.dial_at = now + self._retry_seconds * random.uniform(0.5, 1.0)
        self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
