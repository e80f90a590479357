"""MQTT messages, free of any client library. All are QoS 1."""

import msgspec
from msgspec import Struct

from ruld.domain.readings import Reading, Unusable, timestamp

QUOTED_BYTES = 1024  # of a rejected payload
QUOTED_CHARACTERS = 256  # of its topic, and of the explanation


class Incoming(Struct, frozen=True, gc=False):
    topic: str
    payload: bytes
    received: float  # seconds since the epoch
    retained: bool = False
    redelivered: bool = False  # MQTT's DUP flag: it may have been processed before
    packet_id: int = 0


class Outgoing(Struct, frozen=True, array_like=True, gc=False):
    topic: str
    payload: bytes
    retain: bool


class OutboxBatch(Struct, frozen=True):
    """One row of the outbox. Publish batches in order of id, or an old estimate ends up retained."""

    id: int
    messages: list[Outgoing]


def rejection(why: Unusable, topic: str, payload: bytes, now: float) -> bytes:
    return msgspec.json.encode(
        {
            "reason": why.reason,
            "detail": str(why)[:QUOTED_CHARACTERS],
            "topic": topic[:QUOTED_CHARACTERS],
            "payload": payload[:QUOTED_BYTES].decode(errors="replace"),
            "truncated": len(payload) > QUOTED_BYTES,
            "time": timestamp(now),
        }
    )


def reading_payload(reading: Reading) -> bytes:
    """A reading as it might have been sent."""
    document: dict[str, object] = {"cycle": reading.cycle}
    if reading.stated_time is not None:
        document["time"] = timestamp(reading.stated_time)
    return msgspec.json.encode(document | dict(zip(reading.names, reading.unpack(), strict=True)))
