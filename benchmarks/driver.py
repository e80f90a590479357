"""The client that loads the broker and collects the answers.

It does without paho, whose speed is one of the things measured and so must not set the pace.
"""

import select
import socket
import time
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.fleet import Message
from ruld.mqtt import codec
from ruld.mqtt.packets import PacketSocket
from ruld.wire.messages import Incoming, Outgoing

PATIENCE = 120  # seconds without an answer
MOST_UNANSWERED = 20_000  # readings; far more than one of the daemon's batches
CONNECT, SUBSCRIBE = 0x10, 0x82
CLEAN_SESSION_WITHOUT_KEEPALIVE = b"\x00\x04MQTT\x04\x02\x00\x00\x00\x00"


def encode(messages: Iterable[Message]) -> list[bytes]:
    return [
        codec.publishes([Outgoing(topic, payload, False)], [number % 65535 + 1], has_properties=False)
        for number, (topic, payload) in enumerate(messages)
    ]


class Driver:
    """Publishes at QoS 1. Answers come at QoS 0, without those that the broker had retained."""

    def __init__(self, port: int, topic_filter: str = "engines/+/rul") -> None:
        sock = socket.create_connection(("127.0.0.1", port), PATIENCE)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.sendall(codec.packet(CONNECT, CLEAN_SESSION_WITHOUT_KEEPALIVE))
        sock.sendall(codec.packet(SUBSCRIBE, b"\x00\x01" + codec.text(topic_filter) + b"\x00"))
        with sock.makefile("rb", buffering=0) as answers:
            for _ in range(4 + 5):  # CONNACK and SUBACK
                answers.read(1)
        sock.setblocking(False)
        self._packets = PacketSocket(sock, 1 << 20)
        self.acknowledged = 0

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, *_: object) -> None:
        self._packets.shut()

    def send(self, packets: Iterable[bytes]) -> None:
        self._packets.send(b"".join(packets))
        self._packets.flush()

    def receive(self, seconds: float = PATIENCE) -> list[Incoming]:
        """What arrives next, or nothing once the time is up."""
        packets, deadline = self._packets, time.monotonic() + seconds
        while True:
            select.select([packets], [packets] * bool(packets.unsent_bytes), [], seconds)
            packets.flush()
            packets.fill()
            self.acknowledged += len(packets.take_pubacks()[0])
            fresh = [each for each in packets.take(1 << 30, 1 << 30)[0] if not each.retained]
            if fresh or (seconds := deadline - time.monotonic()) <= 0:
                return fresh

    def answers(self) -> Iterator[Incoming]:
        while fresh := self.receive():
            yield from fresh
        raise TimeoutError(f"no answer in {PATIENCE} s")

    def rate(self, packets: Sequence[bytes], readings_in_each: int = 1) -> float:
        """Readings a second, from the first one sent to the last answer."""
        sent = answered = 0
        started = time.perf_counter()
        while answered < len(packets) * readings_in_each:
            upto = (answered + MOST_UNANSWERED) // readings_in_each
            self.send(packets[sent:upto])
            sent = upto
            if not (fresh := self.receive()):
                raise TimeoutError(f"only {answered} answers, then none in {PATIENCE} s")
            answered += len(fresh)
        return answered / (time.perf_counter() - started)
