"""The socket that paho is given: whole MQTT packets, moved with few system calls and bounded memory.

paho reads a packet with three or more `recv` calls and writes one with a `send`, buffers a payload of any
size, and handles packets strictly in order. This class frames the stream in front of it, so that:

- One system call moves many packets, and a burst leaves the broker before it can be dropped there.
- Messages wait here in arrival order, and every other packet overtakes them. A backlog of readings then does
  not delay the PUBACKs that our own publishing waits for.
- Messages and PUBACKs go to the owner, opened. The other packets go to paho.
- A message over `max_packet` keeps its head, which has the topic and the id. The rest is never stored.
- Reading pauses while `MAX_BACKLOG_BYTES` wait.
"""

import io
import select
import socket
import ssl
import time
from bisect import bisect_left
from contextlib import suppress

from ruld.mqtt import codec
from ruld.mqtt.codec import DUPLICATE, PUBACK, PUBLISH, QOS_1, QOS_2, RETAIN, variable_integer
from ruld.wire.messages import Incoming

MAX_BACKLOG_BYTES = 32 << 20
CHUNK_BYTES = 256 << 10
BYTES_PER_MESSAGE = 256  # what Python adds to each that waits
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# By a packet's first byte: for a message, whether it has an id, is retained, and is redelivered.
FLAGS_OF_MESSAGE = [
    (bool(byte & QOS_1), bool(byte & RETAIN), bool(byte & DUPLICATE))
    if byte & (0xF0 | QOS_2) == PUBLISH
    else None
    for byte in range(256)
]


class PacketSocket:
    def __init__(self, sock: socket.socket, max_packet: int, has_properties: bool = False) -> None:
        self._socket = sock
        self._max_packet, self._has_properties = max_packet, has_properties
        self._chunk = memoryview(bytearray(CHUNK_BYTES))
        self._unframed = b""
        self._to_discard = 0
        self._controls: list[bytes] = []
        self._pubacks: list[int] = []
        self._refusals: dict[int, int] = {}
        self._messages: list[Incoming] = []
        self._totals: list[int] = []  # the bytes received, up to and with each message
        self._received_bytes = self._taken_bytes = 0
        self._released = io.BytesIO()
        self._released_size = 0
        self._unsent = bytearray()
        self.fileno, self.setblocking, self.setsockopt = sock.fileno, sock.setblocking, sock.setsockopt

    # What paho calls.

    def recv(self, size: int) -> bytes:
        if data := self._released.read(size):
            return data
        raise BlockingIOError

    def send(self, data: bytes) -> int:
        self._unsent += data
        return len(data)

    def close(self) -> None:
        """paho closes once it has sent DISCONNECT, which has not left yet. The owner calls `shut`."""

    # What the owner calls.

    @property
    def backlog(self) -> int:
        return len(self._messages)

    @property
    def has_room(self) -> bool:
        return self._received_bytes - self._taken_bytes < MAX_BACKLOG_BYTES

    @property
    def unsent_bytes(self) -> int:
        return len(self._unsent)

    @property
    def has_released(self) -> bool:
        return self._released.tell() < self._released_size

    def fill(self) -> None:
        """Take in what the kernel holds. Raises OSError at the end of the stream; what came before stays."""
        taken = 0
        with suppress(*WOULD_BLOCK):
            while self.has_room and taken < MAX_BACKLOG_BYTES:
                size = self._socket.recv_into(self._chunk)
                if not size:
                    raise ConnectionError("the broker closed the connection")
                taken += size
                discarded = min(self._to_discard, size)
                self._to_discard -= discarded
                self._frame(self._unframed + self._chunk[discarded:size])

    def wait_for(self, size: int, seconds: float) -> bool:
        """True once the kernel holds that many bytes. Waking for each few costs more than reading them."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
        try:
            return self.has_room and bool(poller.poll(1000 * seconds))
        finally:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)

    def _frame(self, data: bytes) -> None:
        """One loop with no calls of our own on the usual way: every reading comes through here, twice."""
        messages, totals, pubacks = self._messages, self._totals, self._pubacks
        max_packet, has_properties, total = self._max_packet, self._has_properties, self._received_bytes
        start, size, now = 0, len(data), time.time()
        while start + 1 < size:
            length, body = data[start + 1], start + 2
            if length > 127:
                if body < size and data[body] < 128:
                    length, body = length - 128 + data[body] * 128, body + 1
                else:
                    try:
                        length, body = variable_integer(data, start + 1)
                    except IndexError:
                        break
            end = body + (length if length < max_packet else max_packet)
            if end > size:
                break
            if flags := FLAGS_OF_MESSAGE[data[start]]:
                has_id, retained, redelivered = flags
                try:
                    topic_end = body + 2 + data[body] * 256 + data[body + 1]
                    at, packet_id = topic_end, 0
                    if has_id:
                        at, packet_id = at + 2, data[at] * 256 + data[at + 1]
                    if has_properties:
                        at = sum(variable_integer(data, at)) if data[at] else at + 1
                    if at > end:
                        raise IndexError
                except IndexError:
                    raise ConnectionError("the broker sent an unreadable message") from None
                topic = data[body + 2 : topic_end].decode("utf-8", "backslashreplace")
                messages.append(Incoming(topic, data[at:end], now, retained, redelivered, packet_id))
                total += end - body + BYTES_PER_MESSAGE
                totals.append(total)
            elif data[start] == PUBACK and length >= 2:
                pubacks.append(data[body] * 256 + data[body + 1])
                if length > 2 and data[body + 2] >= codec.FIRST_FAILURE_CODE:
                    self._refusals[pubacks[-1]] = data[body + 2]
            elif length > max_packet or data[start] & 0xF0 in (PUBLISH, PUBACK):
                raise ConnectionError("the broker sent something that is not MQTT at QoS 0 or 1")
            else:
                self._controls.append(data[start:end])
            start = body + length
        self._unframed, self._received_bytes = data[start:], total
        self._to_discard += max(0, start - size)

    def release(self) -> None:
        """Show paho the packets that are for it."""
        if self._controls:
            data, self._controls = b"".join([self._released.read(), *self._controls]), []
            self._released, self._released_size = io.BytesIO(data), len(data)

    def take_pubacks(self) -> tuple[list[int], dict[int, int]]:
        """The packet ids that were answered, and the reason code of each that was refused."""
        answers, self._pubacks, self._refusals = (self._pubacks, self._refusals), [], {}
        return answers

    def take(self, max_messages: int, max_bytes: int) -> tuple[list[Incoming], list[int]]:
        """The oldest messages, until either limit is reached, and the packet ids to acknowledge."""
        count = min(self.backlog, max_messages, bisect_left(self._totals, self._taken_bytes + max_bytes) + 1)
        taken = self._messages[:count]
        if count:
            self._taken_bytes = self._totals[count - 1]
            del self._messages[:count], self._totals[:count]
        return taken, [message.packet_id for message in taken if message.packet_id]

    def flush(self) -> None:
        """Send what the kernel will take."""
        with suppress(*WOULD_BLOCK):
            while self._unsent:
                del self._unsent[: self._socket.send(self._unsent[:CHUNK_BYTES])]

    def shut(self, linger_seconds: float = 0.0) -> None:
        """Close. Doing so with input unread resets the connection, and the broker may then miss our last
        packets, so a clean stop lingers until the broker hangs up."""
        deadline = time.monotonic() + linger_seconds
        with self._socket, suppress(OSError):
            if linger_seconds:
                self._socket.settimeout(linger_seconds)
                self._socket.sendall(self._unsent)
                while time.monotonic() < deadline and self._socket.recv(CHUNK_BYTES):
                    pass
