"""The clients that load the broker and collect the answers.

They do without paho, whose speed is one of the things measured and so must not set the pace.
"""

import select
import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from benchmarks.simulation import Message
from ruld.mqtt import codec
from ruld.mqtt.packets import PacketSocket
from ruld.wire.messages import Incoming, Outgoing

PATIENCE = 120  # seconds without an answer
MOST_UNANSWERED = 20_000  # readings; far more than one of the daemon's batches
GULP_SECONDS, GULP_BYTES = 0.004, 1 << 20
ESTIMATES, REJECTIONS, ANSWER = "engines/+/rul", "ruld/+/rejected", b"/rul"
CONNECT, SUBSCRIBE, PINGREQ, PINGRESP = 0x10, 0x82, b"\xc0\x00", b"\xd0\x00"
CLEAN_SESSION_WITHOUT_KEEPALIVE = b"\x00\x04MQTT\x04\x02\x00\x00\x00\x00"


def encode(messages: Iterable[Message]) -> list[bytes]:
    return [
        codec.publishes([Outgoing(topic, payload, False)], [number % 65535 + 1], has_properties=False)
        for number, (topic, payload) in enumerate(messages)
    ]


def _subscribed(port: int, filters: Sequence[str]) -> socket.socket:
    """Call it while nothing is being published."""
    sock = socket.create_connection(("127.0.0.1", port), PATIENCE)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.sendall(codec.packet(CONNECT, CLEAN_SESSION_WITHOUT_KEEPALIVE))
    wanted = b"".join(codec.text(each) + b"\x00" for each in filters)
    sock.sendall(codec.packet(SUBSCRIBE, b"\x00\x01" + wanted))
    sock.sendall(PINGREQ)  # all that is retained comes before its answer
    seen = b""
    while not seen.endswith(PINGRESP):
        seen = seen[-1:] + sock.recv(GULP_BYTES)
    return sock


class Sender:
    """Publishes at QoS 1. Answers come at QoS 0, without those that the broker had retained."""

    def __init__(self, port: int, *filters: str) -> None:
        sock = _subscribed(port, filters or [ESTIMATES])
        sock.setblocking(False)
        self._packets = PacketSocket(sock, 1 << 20)
        self.acknowledged = 0

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._packets.shut()

    def send(self, packets: Iterable[bytes]) -> None:
        self._packets.send(b"".join(packets))
        self._packets.flush()

    def deliver(self, packets: Sequence[bytes]) -> None:
        """Send them, and wait until the broker has them all. Answers are dropped."""
        due = self.acknowledged + len(packets)
        self.send(packets)
        while self.acknowledged < due:
            self.receive(0.01)

    def receive(self, seconds: float = PATIENCE) -> list[Incoming]:
        """What arrives next, or nothing once the time is up."""
        packets, deadline = self._packets, time.monotonic() + seconds
        while True:
            select.select([packets], [packets] * bool(packets.unsent_bytes), [], seconds)
            packets.flush()
            packets.fill()
            self.acknowledged += len(packets.take_pubacks()[0])
            fresh, _ = packets.take(1 << 30, 1 << 30)
            if fresh or (seconds := deadline - time.monotonic()) <= 0:
                return fresh

    def answers(self) -> Iterator[Incoming]:
        while fresh := self.receive():
            yield from fresh
        raise TimeoutError(f"no answer in {PATIENCE} s")

    def paced(self, packets: Iterable[bytes], rate: float) -> tuple[list[float], list[Incoming]]:
        """Send so many a second. Gives when each was sent, and the answers so far."""
        sent, answers, started = list[float](), list[Incoming](), time.monotonic()
        for number, packet in enumerate(packets):
            while (early := started + number / rate - time.monotonic()) > 0:
                answers += self.receive(early)
            sent.append(time.time())
            self.send([packet])
        return sent, answers


def flood(port: int, packets: Sequence[bytes], answers: int, window: int | None = MOST_UNANSWERED) -> float:
    """Seconds from the first packet sent to the last of so many answers, `window` of which may be awaited.

    It shares a core with the broker, so it reads in gulps, and counts topics without opening packets.
    """
    with _subscribed(port, (ESTIMATES, REJECTIONS)) as sock:
        sock.setblocking(False)
        unsent, sent, answered, blind, seen = bytearray(), 0, 0, 0, b""
        started = heard = time.perf_counter()
        while answered < answers:
            time.sleep(GULP_SECONDS)
            upto = (answered + (window or answers)) * len(packets) // answers
            unsent += b"".join(packets[sent:upto])
            sent = upto
            with suppress(BlockingIOError):
                del unsent[: sock.send(unsent)]
            with suppress(BlockingIOError):
                seen = seen[1 - len(ANSWER) :] + sock.recv(GULP_BYTES)
                if fresh := seen.count(ANSWER):
                    answered, heard = answered + fresh, time.perf_counter()
                blind += seen.count(b'"health":"unknown"')
                if (at := seen.find(b"/rejected")) >= 0:
                    raise RuntimeError(f"ruld rejected its input: {seen[at : at + 400]!r}")
            if time.perf_counter() > heard + PATIENCE:
                raise TimeoutError(f"only {answered} answers of {answers}, then none in {PATIENCE} s")
    if blind > answers / 2:  # these would be quicker than real ones
        raise RuntimeError(f"{blind} of {answers} answers had no estimate")
    return heard - started
