"""PUBLISH and PUBACK at QoS 1 (MQTT 5, sections 3.3 and 3.4), the two packets that each reading costs.

paho has the connection, the login, the subscription and the keepalive. These two go round it because:

- Publishers choose a message's properties, and paho drops the connection over one that it dislikes, at each
  redelivery. Here they are skipped.
- paho builds tables of every property and reason code for each packet, which took more time than all the
  rest of the daemon.
"""

from msgspec import Struct

from ruld.wire.messages import Incoming, Outgoing

PUBLISH, PUBACK = 3, 4
MALFORMED = (IndexError, ConnectionError)
QOS_1 = 1 << 1


def variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Its value and where it ends. IndexError means that the data ends first."""
    value = 0
    for shift in (0, 7, 14, 21):
        digit = data[at]
        value, at = value | (digit & 127) << shift, at + 1
        if digit < 128:
            return value, at
    raise ConnectionError("the broker sent something that is not MQTT")


def packet(first_byte: int, body: bytes) -> bytes:
    head, length = [first_byte], len(body)
    while length >= 128:
        head.append(length & 127 | 128)
        length >>= 7
    head.append(length)
    return bytes(head) + body


def text(string: str) -> bytes:
    encoded = string.encode()
    return len(encoded).to_bytes(2, "big") + encoded


def publish(message: Outgoing, packet_id: int, has_properties: bool) -> bytes:
    head = text(message.topic) + packet_id.to_bytes(2, "big") + b"\0" * has_properties
    return packet(PUBLISH << 4 | QOS_1 | message.retain, head + message.payload)


def puback(packet_id: int) -> bytes:
    return packet(PUBACK << 4, packet_id.to_bytes(2, "big"))


def open_puback(body: bytes) -> tuple[int, int]:
    """The packet id and the reason code, which success may leave out. Raises one of MALFORMED."""
    return body[0] << 8 | body[1], body[2] if len(body) > 2 else 0


class Publish(Struct, frozen=True, gc=False):
    """A PUBLISH packet as it came."""

    first_byte: int
    body: bytes
    arrived: float

    def open(self, has_properties: bool) -> tuple[Incoming, int | None]:
        """The message, and the packet id to acknowledge. Raises one of MALFORMED."""
        body, packet_id, qos = self.body, None, self.first_byte >> 1 & 3
        at = 2 + (body[0] << 8 | body[1])
        topic = body[2:at].decode(errors="backslashreplace")
        if qos > 1:
            raise ConnectionError("the broker sent QoS 2 to a subscription at QoS 1")
        if qos:
            packet_id, at = body[at] << 8 | body[at + 1], at + 2
        if has_properties:
            length, at = variable_integer(body, at)
            at += length
        retained, redelivered = bool(self.first_byte & 1), bool(self.first_byte & 8)
        return Incoming(topic, body[at:], self.arrived, retained, redelivered), packet_id
