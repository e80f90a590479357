"""A paho client set up from the settings, for the daemon and for the commands that visit a broker."""

import queue
import secrets
import socket
import ssl
from collections.abc import Callable, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from ruld.config import Settings, TlsSettings
from ruld.errors import UserError

V5, V311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
ANSWER_SECONDS = 10.0
# Lifts Mosquitto's 20 messages in flight, behind which it queues 1,000 and drops the rest.
RECEIVE_MAXIMUM = 65535
FILTERS_IN_A_PACKET = 8  # AWS IoT Core hangs up on more
SPARKPLUG = "spBv1.0/"
UNSUPPORTED_VERSION = 0x84
LOGIN_REFUSED = (0x86, 0x87)


class BrokerError(UserError):
    """`may_be_version` says that a broker without MQTT 5 would have done the same."""

    def __init__(self, message: str, may_be_version: bool = False) -> None:
        super().__init__(message)
        self.may_be_version = may_be_version


def protocols(settings: Settings) -> tuple[MQTTProtocolVersion, ...]:
    """The versions to try, in order."""
    return {"auto": (V5, V311), "5": (V5,), "3.1.1": (V311,)}[settings.protocol]


def tls_context(tls: TlsSettings) -> ssl.SSLContext:
    def refuse_passphrase() -> str:
        raise UserError(f"the key {tls.key_file or tls.cert_file} is encrypted: give one with no passphrase")

    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except OSError as error:
        raise UserError(f"cannot load tls.ca_file {tls.ca_file}: {error.strerror}") from error
    try:
        if tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file, refuse_passphrase)
    except OSError as error:
        raise UserError(
            f"cannot load tls.cert_file {tls.cert_file} with its key {tls.key_file or ''}: {error.strerror}"
        ) from error
    return context


def configure(client: Client, settings: Settings) -> None:
    client.max_inflight_messages = 0  # any limit makes paho scan its whole queue on each PUBACK
    client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[attr-defined]
    if settings.username:
        client.username_pw_set(settings.username, settings.password())  # type: ignore[arg-type]
    if settings.address.tls:
        client.tls_set_context(tls_context(settings.tls))


def dial(client: Client, settings: Settings, session_seconds: int = 0) -> None:
    """Open the socket and send CONNECT. This blocks on DNS, TCP and TLS."""
    address = settings.address
    options: dict[str, Any] = {}
    if client.protocol == V5:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.ReceiveMaximum = RECEIVE_MAXIMUM
        properties.SessionExpiryInterval = session_seconds
        options = {"clean_start": not session_seconds, "properties": properties}
    try:
        client.connect(address.host, address.port, settings.keepalive_seconds, **options)
    except ssl.SSLCertVerificationError as error:
        raise BrokerError(
            f"the certificate of {address} is not trusted: {error.verify_message} (see tls.ca_file)"
        ) from error
    except OSError as error:
        raise BrokerError(f"cannot connect to {address}: {error.strerror or error}") from error


def refusal(settings: Settings, reason: ReasonCode) -> BrokerError:
    advice = ": check username and password_file" if reason.value in LOGIN_REFUSED else ""
    message = f"{settings.address} refused the connection ({reason}){advice}"
    return BrokerError(message, may_be_version=reason.value == UNSUPPORTED_VERSION)


def no_answer(settings: Settings) -> BrokerError:
    needs = "a client certificate (tls.cert_file)" if settings.address.tls else "TLS (mqtts://)"
    message = f"{settings.address} gave no MQTT answer: it may need {needs}, or not be a broker"
    return BrokerError(message, may_be_version=True)


def in_packets(filters: Sequence[str]) -> list[tuple[str, ...]]:
    starts = range(0, len(filters), FILTERS_IN_A_PACKET)
    return [tuple(filters[start : start + FILTERS_IN_A_PACKET]) for start in starts]


def subscribe(client: Client, filters: Sequence[str]) -> dict[int | None, tuple[str, ...]]:
    """Ask for each at QoS 1. Returns the filters by the id of the packet that asks for them."""
    return {client.subscribe([(each, 1) for each in some])[1]: some for some in in_packets(filters)}


def check_subscriptions(filters: Sequence[str], reasons: Sequence[ReasonCode]) -> BrokerError | None:
    for topic_filter, reason in zip(filters, reasons, strict=False):
        if reason.is_failure:
            return BrokerError(f"the broker refused the subscription to {topic_filter} ({reason})")
        if reason.value == 0 and not topic_filter.startswith(SPARKPLUG):  # whose data is QoS 0 anyway
            return BrokerError(f"the broker grants {topic_filter} only at QoS 0, which can lose messages")
    return None


def connect(
    settings: Settings, on_message: Callable[[MQTTMessage], None] | None = None, filters: Sequence[str] = ()
) -> Client:
    """A subscribed client that runs on its own thread and reconnects, in a session apart from the daemon's.

    Raises UserError saying why not. Finish with `disconnect()` and `loop_stop()`.
    """
    *preferred, last = protocols(settings)
    for protocol in preferred:
        try:
            return _connect(settings, protocol, on_message, filters)
        except BrokerError as error:
            if not error.may_be_version:
                raise
    return _connect(settings, last, on_message, filters)


def _connect(
    settings: Settings,
    protocol: MQTTProtocolVersion,
    on_message: Callable[[MQTTMessage], None] | None,
    filters: Sequence[str],
) -> Client:
    outcomes: queue.SimpleQueue[BrokerError | None] = queue.SimpleQueue()
    unanswered: dict[int | None, tuple[str, ...]] = {}

    def on_connect(client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            outcomes.put(refusal(settings, reason))
        elif filters:
            unanswered.clear()
            unanswered.update(subscribe(client, filters))
        else:
            outcomes.put(None)

    def on_subscribe(_: Client, __: Any, packet_id: int, reasons: list[ReasonCode], ___: Any) -> None:
        problem = check_subscriptions(unanswered.pop(packet_id, ()), reasons)
        if problem or not unanswered:
            outcomes.put(problem)

    client = Client(CallbackAPIVersion.VERSION2, f"ruld-tool-{secrets.token_hex(6)}", protocol=protocol)
    configure(client, settings)
    client.reconnect_delay_set(1, 10)
    client.on_connect = on_connect
    client.on_subscribe = on_subscribe
    client.on_disconnect = lambda *_: outcomes.put(no_answer(settings))
    if on_message:
        client.on_message = lambda _, __, message: on_message(message)
    dial(client, settings)
    client.loop_start()
    try:
        error = outcomes.get(timeout=ANSWER_SECONDS)
    except queue.Empty:
        error = no_answer(settings)
    if error:
        client.disconnect()
        client.loop_stop()
        raise error
    return client
