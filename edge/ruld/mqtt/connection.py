"""One connection to the broker, from dialling to its end.

- It has a paho client of its own, so no acknowledgement or queued publish outlives it. Acknowledging an old
  packet id on a new connection would discard some other message.
- Only dialling, which blocks, happens on another thread. The rest runs on the loop's thread.
- It ends by setting `error`. After that nothing more is sent or received.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from paho.mqtt.client import Client, ConnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from ruld.config import Settings
from ruld.errors import UserError
from ruld.mqtt import client as mqtt
from ruld.mqtt import codec
from ruld.mqtt.broker_limits import SESSION_NEVER_EXPIRES, BrokerLimits
from ruld.mqtt.client import BrokerError
from ruld.mqtt.packets import PacketSocket
from ruld.mqtt.session import Session
from ruld.wire.messages import Incoming, Outgoing

log = logging.getLogger(__name__)

MAX_HEADER_BYTES = 2 + 65535 + 2 + (64 << 10)  # the longest topic, a packet id, and room for properties
RESUBSCRIBE_SECONDS = 5.0
PUBACK_BYTES = 4


class _FramedClient(Client):
    max_packet: int
    packets: PacketSocket | None = None

    def _create_socket(self) -> Any:
        sock: Any = super()._create_socket()
        self.packets = PacketSocket(sock, self.max_packet, self.protocol == mqtt.V5)
        return self.packets

    def ping_at_least_every(self, seconds: int) -> None:
        """paho takes on the broker's keepalive, even a longer one or none."""
        self._keepalive = min(self._keepalive or seconds, seconds)


@dataclass(frozen=True)
class Batch:
    connection: "Connection"
    messages: list[Incoming]
    packet_ids: list[int]  # in arrival order; QoS 0 has none


class Connection:
    def __init__(
        self,
        settings: Settings,
        session: Session,
        protocol: MQTTProtocolVersion,
        will: Outgoing,
        wake: Callable[[], None],
    ) -> None:
        self.protocol = protocol
        self.error: BrokerError | None = None
        self.accepted_at: float | None = None
        self.session_present = self.subscribed = self.holds_input = False
        self.subscription_problem: str | None = None
        self.limits = BrokerLimits()
        self.disconnect_reason: int | None = None  # the reason code of the broker's DISCONNECT
        self.ending = ""  # why, in a few words
        self.awaited_topics: Callable[[str], bool] | None = None  # cleared by the first message that fits
        self.packets: PacketSocket | None = None  # set once dialling is over
        self._settings = settings
        self._session = session
        self._answer_deadline = self._resubscribe_at = float("inf")
        self._subscribing: dict[int | None, tuple[str, ...]] = {}  # by packet id
        self._unsubscribing: dict[int | None, tuple[str, ...]] = {}
        self._refused_filters: BrokerError | None = None

        self._client = client = _FramedClient(
            CallbackAPIVersion.VERSION2,
            session.client_id,
            clean_session=None if protocol == mqtt.V5 else False,
            protocol=protocol,
            reconnect_on_failure=False,
        )
        client.max_packet = settings.limits.max_payload_bytes + MAX_HEADER_BYTES
        client.will_set(will.topic, will.payload, qos=1, retain=True)
        client.on_socket_register_write = lambda *_: None  # makes paho queue its packets until `flush`
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        client.on_unsubscribe = self._on_unsubscribe
        threading.Thread(target=self._dial, args=(wake,), name="dial", daemon=True).start()

    def _dial(self, wake: Callable[[], None]) -> None:
        try:
            mqtt.configure(self._client, self._settings)
            mqtt.dial(self._client, self._settings, SESSION_NEVER_EXPIRES)
        except UserError as error:
            self.error = BrokerError(str(error))
        except Exception as error:  # or the link would wait for this attempt for ever
            self.error = BrokerError(f"cannot connect to {self._settings.address}: {error!r}")
        else:
            self._answer_deadline = time.monotonic() + mqtt.ANSWER_SECONDS
            self.packets = self._client.packets
        wake()

    @property
    def backlog(self) -> int:
        return self.packets.backlog if self.packets and not self.holds_input else 0

    def poll(self) -> None:
        """Read the socket, handle all but messages, and keep the connection alive."""
        if self.packets is None or self.error:
            return
        try:
            self.packets.fill()
        except OSError as error:
            self._parse()  # the broker's last words may say why
            self.give_up(error.strerror or str(error))
        self._parse()
        now = time.monotonic()
        if self.accepted_at is None and now > self._answer_deadline:
            self._fail(BrokerError(str(mqtt.no_answer(self._settings))))
        if now > self._resubscribe_at:
            self.subscription_problem = self.subscription_problem or "the subscription is not yet answered"
            self._subscribe()
        self._client.loop_misc()

    def wait_for_pubacks(self, count: int, seconds: float) -> bool:
        """Send what is queued, and poll if about that many answers come within that time."""
        self.flush()
        if self.packets is None or self.error or not self.packets.wait_for(count * PUBACK_BYTES, seconds):
            return False
        self.poll()
        return True

    def receive(self, max_messages: int, max_bytes: int) -> Batch:
        messages, packet_ids = self.packets.take(max_messages, max_bytes) if self.packets else ([], [])
        if self.awaited_topics and any(self.awaited_topics(message.topic) for message in messages):
            self.awaited_topics = None
        return Batch(self, messages, packet_ids)

    def acknowledge(self, batch: Batch) -> None:
        self._send(codec.pubacks(batch.packet_ids))

    def publish(self, messages: list[Outgoing], packet_ids: Iterable[int]) -> None:
        """At QoS 1. The caller bounds what is in flight."""
        self._send(codec.publishes(messages, packet_ids, self.protocol == mqtt.V5))

    def publish_at_most_once(self, message: Outgoing) -> None:
        self._send(codec.publish_at_most_once(message, self.protocol == mqtt.V5))

    def take_pubacks(self) -> tuple[list[int], dict[int, int]]:
        return self.packets.take_pubacks() if self.packets else ([], {})

    def _send(self, data: bytes) -> None:
        if self.packets and not self.error:
            self.packets.send(data)

    def flush(self) -> None:
        if self.packets is None or self.error:
            return
        self._client.loop_write()
        try:
            self.packets.flush()
        except OSError as error:
            self.poll()
            self.give_up(error.strerror or str(error))

    def close(self, linger_seconds: float = 0.0) -> None:
        """With time to linger, say goodbye, so that the broker does not publish the will."""
        if self.packets is None:
            return
        goodbye = linger_seconds > 0 and not self.error
        self._fail(BrokerError("closed"))
        if goodbye:
            self._client.disconnect()
            self._client.loop_write()
        self.packets.shut(linger_seconds if goodbye else 0.0)

    def _parse(self) -> None:
        if self.packets is None:
            return
        self.packets.release()
        try:
            while self.packets.has_released and not self.error:
                if self._client.loop_read():
                    self.give_up("the broker broke the protocol")
        except Exception as error:  # paho raises all sorts on a packet that it cannot parse
            self.give_up(f"unreadable packet: {error!r}")

    def _fail(self, error: BrokerError) -> None:
        self.error = self.error or error

    def give_up(self, why: str) -> None:
        self.ending = self.ending or why
        if self.accepted_at is None:
            self._fail(BrokerError(f"{mqtt.no_answer(self._settings)} ({why})", may_be_version=True))
        else:
            self._fail(BrokerError(f"lost the connection to {self._settings.address}: {why}"))

    def _subscribe(self) -> None:
        self._resubscribe_at = time.monotonic() + RESUBSCRIBE_SECONDS
        self._subscribing, self._refused_filters = mqtt.subscribe(self._client, self._session.filters), None

    def _on_connect(
        self, _: Client, __: Any, flags: ConnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        if reason.is_failure:
            return self._fail(mqtt.refusal(self._settings, reason))
        if getattr(properties, "MaximumQoS", 1) == 0 or not getattr(properties, "RetainAvailable", True):
            return self._fail(BrokerError(f"{self._settings.address} must allow QoS 1 and retained messages"))
        self.accepted_at, self.session_present = time.monotonic(), flags.session_present
        self.limits = BrokerLimits.announced(properties)
        self._client.ping_at_least_every(self._settings.keepalive_seconds)
        if self._session.expected_at_broker and not flags.session_present:
            log.warning("the broker has no session for us: anything published while we were away is lost")
        self._session.expected_at_broker = True
        for stale in mqtt.in_packets(self._session.stale_filters):
            self._unsubscribing[self._client.unsubscribe(list(stale))[1]] = stale
        return self._subscribe()

    def _on_subscribe(self, _: Client, __: Any, packet_id: int, reasons: list[ReasonCode], ___: Any) -> None:
        filters = self._subscribing.pop(packet_id, ())
        self._refused_filters = self._refused_filters or mqtt.check_subscriptions(filters, reasons)
        if filters and not self._subscribing:
            problem = self._refused_filters
            self.subscribed, self.subscription_problem = not problem, str(problem) if problem else None
        if self.subscribed:
            self._resubscribe_at = float("inf")

    def _on_unsubscribe(
        self, _: Client, __: Any, packet_id: int, reasons: list[ReasonCode], ___: Any
    ) -> None:
        stale = self._unsubscribing.pop(packet_id, ())
        if any(reason.is_failure for reason in reasons):
            log.warning("the broker refused to end the old subscriptions to %s", ", ".join(stale))
        else:
            log.info("ended the old subscriptions to %s", ", ".join(stale))
            self._session.forget(stale)

    def _on_disconnect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        self.disconnect_reason = reason.value
        self.give_up(str(reason))
