"""Visits the broker with the daemon's login and filters, in a passing session of its own."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from ruld.config import Settings
from ruld.doctor.findings import Finding
from ruld.errors import UserError
from ruld.mqtt.client import ANSWER_SECONDS, connect

DROPPED = "$SYS/broker/publish/messages/dropped"  # Mosquitto's count
SEE_THE_LOG = "see why in its log: journalctl -u 'ruld*'"


class _Reported(msgspec.Struct, frozen=True):
    state: str
    reason: str | None = None
    backend: str | None = None
    fallback_reason: str | None = None
    reload_error: str | None = None
    heard_nothing_since: str | None = None
    warnings: tuple[str, ...] = ()


def check_broker(settings: Settings) -> Iterator[Finding]:
    topics = settings.all_topics()
    retained: dict[str, bytes] = {}

    def keep(message: MQTTMessage) -> None:
        with suppress(UnicodeDecodeError):
            if message.topic in (topics.status, DROPPED):
                retained[message.topic] = bytes(message.payload)

    try:
        client = connect(settings, keep, topics.filters)
    except UserError as error:
        mend = "start the broker (apt install mosquitto), or correct broker, username, the password or [tls]"
        yield Finding("broker", "fail", str(error), mend)
        return
    try:
        _fetch_retained(client, (topics.status, DROPPED))
    finally:
        client.disconnect()
        client.loop_stop()

    detail = f"{settings.address} accepts the login and a subscription to {', '.join(topics.filters)}"
    if (dropped := retained.get(DROPPED, b"")).isdigit() and dropped.strip(b"0"):
        detail += f", but has dropped {dropped[:20].decode()} messages, for any client, since it started"
        yield Finding("broker", "warn", detail, "give it max_queued_messages 0, as in mosquitto/ruld.conf")
    else:
        yield Finding("broker", "ok", detail)
    try:
        status = msgspec.json.decode(retained.get(topics.status, b""), type=_Reported)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        detail = f"no status on {topics.status}: it has not started, or the ACL hides that"
        yield Finding("daemon", "skip", detail)
        return
    yield _judge_daemon(topics.status, status)
    if status.heard_nothing_since:
        detail = f"the daemon has heard nothing since it subscribed, at {status.heard_nothing_since}"
        mend = "if input is due, compare [topics] with what is published, and let the broker's ACL read those"
        yield Finding("input", "warn", detail, mend)
    if status.warnings:
        yield Finding(
            "limits", "warn", "; ".join(status.warnings), "raise that limit at the broker, if you can"
        )


def _fetch_retained(client: Client, topics: Sequence[str]) -> None:
    """As far as the broker allows. It sends what is retained before it answers the next request."""
    answered = threading.Event()
    client.on_unsubscribe = client.on_disconnect = lambda *_: answered.set()
    for topic in topics:
        client.subscribe(topic)
    client.unsubscribe(list(topics))
    answered.wait(ANSWER_SECONDS)


def _judge_daemon(topic: str, status: _Reported) -> Finding:
    """Only the daemon can tell what it meets inside its sandbox, or when it publishes."""
    detail = f"{topic} says {status.state}"
    if status.state == "degraded":
        return Finding("daemon", "fail", f"{detail}: {status.reason}", SEE_THE_LOG)
    if status.state != "online":
        return Finding("daemon", "warn", detail, f"start it, or {SEE_THE_LOG}")
    if status.reload_error:
        detail += f", but it refused the last reload: {status.reload_error}"
        return Finding("daemon", "warn", detail, "mend that and reload it, or it will not survive a restart")
    fallback = f" ({status.fallback_reason})" if status.fallback_reason else ""
    return Finding("daemon", "ok", f"{detail}, on {status.backend}{fallback}")
