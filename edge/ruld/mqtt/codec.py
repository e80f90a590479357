"""PUBLISH and PUBACK (MQTT 5, sections 3.3 and 3.4), the two packets that each reading costs.

paho has the connection, the login, the subscription and the keepalive. These two go round it because:

- Publishers choose a message's properties, and paho drops the connection over one that it dislikes, at each
  redelivery. Here they are skipped.
- paho builds tables of every property and reason code for each packet, which took more time than all the
  rest of the daemon.
"""

import struct
from collections.abc import Iterable

from ruld.wire.messages import Outgoing

PUBLISH, PUBACK = 0x30, 0x40  # a packet's first byte, without its flags
RETAIN, QOS_1, QOS_2, DUPLICATE = 1, 2, 4, 8
PUBACK_HEAD = PUBACK << 24 | 2 << 16
FIRST_FAILURE_CODE = 0x80

_usual_head = struct.Struct(">BBBH").pack  # with a length of two digits, and the topic's
_packet_id = struct.Struct(">H").pack
_packet_id_and_no_properties = struct.Struct(">Hx").pack


def variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Its value and where it ends. IndexError means that the data ends first."""
    value = 0
    for shift in (0, 7, 14, 21):
        digit = data[at]
        value, at = value | (digit & 127) << shift, at + 1
        if digit < 128:
            return value, at
    raise ConnectionError("the broker sent something that is not MQTT")


def _head(first_byte: int, length: int) -> bytes:
    head = [first_byte]
    while length >= 128:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length])


def packet(first_byte: int, body: bytes) -> bytes:
    return _head(first_byte, len(body)) + body


def text(string: str) -> bytes:
    encoded = string.encode()
    return len(encoded).to_bytes(2, "big") + encoded


def publishes(messages: Iterable[Outgoing], packet_ids: Iterable[int], has_properties: bool) -> bytes:
    """At QoS 1."""
    pack_id = _packet_id_and_no_properties if has_properties else _packet_id
    fixed, parts = 4 + has_properties, list[bytes]()
    for message, packet_id in zip(messages, packet_ids, strict=False):
        topic, payload, first_byte = message.topic.encode(), message.payload, PUBLISH + QOS_1 + message.retain
        length = fixed + len(topic) + len(payload)
        if 128 <= length < 16384:
            head = _usual_head(first_byte, length % 128 + 128, length // 128, len(topic))
        else:
            head = _head(first_byte, length) + len(topic).to_bytes(2, "big")
        parts += head, topic, pack_id(packet_id), payload
    return b"".join(parts)


def publish_at_most_once(message: Outgoing, has_properties: bool) -> bytes:
    return packet(PUBLISH + message.retain, text(message.topic) + b"\0" * has_properties + message.payload)


def payload_room(topic: str, max_packet: int) -> int:
    """The largest payload that a PUBLISH of at most `max_packet` bytes is sure to hold."""
    return max_packet - len(_head(PUBLISH, max_packet)) - len(text(topic)) - 3


def pubacks(packet_ids: list[int]) -> bytes:
    return struct.pack(f">{len(packet_ids)}I", *[PUBACK_HEAD + packet_id for packet_id in packet_ids])
