"""One connection to the broker, from dialling to its end.

- It has a paho client of its own, so no acknowledgement or queued publish outlives it. Acknowledging an old
  packet id on a new connection would discard some other message.
- Only dialling, which blocks, happens on another thread. The rest runs on the loop's thread and never blocks.
- It ends by setting `error`. After that nothing more is sent or received.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import Client, ConnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from ruld.config import Settings
from ruld.errors import UserError
from ruld.mqtt import client as mqtt
from ruld.mqtt import codec
from ruld.mqtt.client import BrokerError
from ruld.mqtt.packets import PacketSocket
from ruld.mqtt.session import Session
from ruld.wire.messages import Incoming, Outgoing

log = logging.getLogger(__name__)

SESSION_NEVER_EXPIRES = 0xFFFFFFFF
MAX_HEADER_BYTES = 2 + 65535 + 2 + (64 << 10)  # the longest topic, a packet id, and room for properties
RESUBSCRIBE_SECONDS = 5.0
PUBLISH_IDS = range(2**15, 2**16)  # paho numbers its subscriptions from 1
FIRST_FAILURE_CODE = 0x80
RECEIVE_MAXIMUM_EXCEEDED = 0x93


class _FramedClient(Client):
    max_packet: int
    packets: PacketSocket | None = None

    def _create_socket(self) -> Any:
        self.packets = PacketSocket(super()._create_socket(), self.max_packet)  # type: ignore[arg-type]
        return self.packets


@dataclass(frozen=True)
class Batch:
    connection: "Connection"
    messages: list[Incoming] = field(default_factory=list)
    packet_ids: list[int] = field(default_factory=list)  # in arrival order; QoS 0 has none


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
        self.subscribed = False
        self.subscription_problem: str | None = None
        self.receive_maximum = mqtt.RECEIVE_MAXIMUM
        self.exceeded_receive_maximum = False
        self.packets: PacketSocket | None = None  # set once dialling is over
        self.on_puback: Callable[[int, str | None], None] = lambda packet_id, refusal: None
        self._settings = settings
        self._session = session
        self._answer_deadline = self._resubscribe_at = float("inf")
        self._packet_id = PUBLISH_IDS[-1]
        self._unanswered: set[int] = set()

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
        return self.packets.backlog if self.packets else 0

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

    def receive(self, max_messages: int, max_bytes: int) -> Batch:
        batch, has_properties = Batch(self), self.protocol == mqtt.V5
        try:
            for packet in self.packets.take(max_messages, max_bytes) if self.packets else ():
                message, packet_id = packet.open(has_properties)
                batch.messages.append(message)
                if packet_id is not None:
                    batch.packet_ids.append(packet_id)
        except codec.MALFORMED as error:
            self.give_up(f"unreadable message: {error}")
        return batch

    def acknowledge(self, batch: Batch) -> None:
        if self.packets and not self.error:
            self.packets.send(b"".join(map(codec.puback, batch.packet_ids)))

    def publish(self, message: Outgoing) -> int:
        """Queue at QoS 1 and return the packet id. The caller bounds what is in flight."""
        assert self.packets is not None
        self._packet_id = packet_id = PUBLISH_IDS[(self._packet_id + 1) % len(PUBLISH_IDS)]
        if packet_id in self._unanswered:  # the ids have come round
            self.give_up("the broker does not acknowledge what we publish")
        self._unanswered.add(packet_id)
        self.packets.send(codec.publish(message, packet_id, self.protocol == mqtt.V5))
        return packet_id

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
            for body in () if self.error else self.packets.take_pubacks():
                self._on_puback(*codec.open_puback(body))
            while self.packets.has_released and not self.error:
                if self._client.loop_read():
                    self.give_up("the broker broke the protocol")
        except Exception as error:  # paho raises all sorts on a packet that it cannot parse
            self.give_up(f"unreadable packet: {error!r}")

    def _fail(self, error: BrokerError) -> None:
        self.error = self.error or error

    def give_up(self, why: str) -> None:
        if self.accepted_at is None:
            self._fail(BrokerError(f"{mqtt.no_answer(self._settings)} ({why})", may_be_version=True))
        else:
            self._fail(BrokerError(f"lost the connection to {self._settings.address}: {why}"))

    def _subscribe(self) -> None:
        self._resubscribe_at = time.monotonic() + RESUBSCRIBE_SECONDS
        self._client.subscribe([(topic_filter, 1) for topic_filter in self._session.filters])

    def _on_connect(
        self, _: Client, __: Any, flags: ConnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        if reason.is_failure:
            return self._fail(mqtt.refusal(self._settings, reason))
        if getattr(properties, "MaximumQoS", 1) == 0 or not getattr(properties, "RetainAvailable", True):
            return self._fail(BrokerError(f"{self._settings.address} must allow QoS 1 and retained messages"))
        self.accepted_at = time.monotonic()
        self.receive_maximum = getattr(properties, "ReceiveMaximum", self.receive_maximum)
        if self._session.expected_at_broker and not flags.session_present:
            log.warning("the broker has no session for us: anything published while we were away is lost")
        self._session.expected_at_broker = True
        if stale := self._session.stale_filters:
            self._client.unsubscribe(stale)
        return self._subscribe()

    def _on_subscribe(self, _: Client, __: Any, ___: int, reasons: list[ReasonCode], ____: Any) -> None:
        problem = mqtt.check_subscriptions(self._session.filters, reasons)
        self.subscribed, self.subscription_problem = not problem, str(problem) if problem else None
        if self.subscribed:
            self._resubscribe_at = float("inf")

    def _on_unsubscribe(self, _: Client, __: Any, ___: int, reasons: list[ReasonCode], ____: Any) -> None:
        stale = ", ".join(self._session.stale_filters)
        if any(reason.is_failure for reason in reasons):
            log.warning("the broker refused to end the old subscriptions to %s", stale)
        else:
            log.info("ended the old subscriptions to %s", stale)
            self._session.forget_stale_filters()

    def _on_puback(self, packet_id: int, code: int) -> None:
        if packet_id in self._unanswered:
            self._unanswered.remove(packet_id)
            refused = code >= FIRST_FAILURE_CODE
            self.on_puback(
                packet_id, str(ReasonCode(PacketTypes.PUBACK, identifier=code)) if refused else None
            )

    def _on_disconnect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        self.exceeded_receive_maximum |= reason.value == RECEIVE_MAXIMUM_EXCEEDED
        self.give_up(str(reason))
