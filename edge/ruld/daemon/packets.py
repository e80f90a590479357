"""The socket that paho is given: whole MQTT packets, moved with few system calls and bounded memory.

paho reads a packet with three or more `recv` calls and writes one with a `send`, buffers a payload of any
size, and handles packets strictly in order. This class frames the stream and leaves parsing to paho, so that:

- One system call moves many packets, and a burst leaves the broker before it can be dropped there.
- Messages wait here as bytes, in arrival order, until `release` shows them to paho. Every other packet
  overtakes them, so a backlog of readings does not delay the PUBACKs that our own publishing waits for.
- A packet over `max_packet` keeps its head, which has the topic and the id, and the rest is never stored.
- Reading pauses while `MAX_BACKLOG_BYTES` wait.
"""

import io
import socket
import ssl
import time
from collections import deque
from contextlib import suppress

MAX_BACKLOG_BYTES = 32 << 20
CHUNK_BYTES = 256 << 10
BYTES_PER_OBJECT = 64  # what Python adds to each waiting packet
PUBLISH = 3
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def _length_field(length: int) -> bytes:
    return bytes([length]) if length < 128 else bytes([length & 127 | 128]) + _length_field(length >> 7)


class PacketSocket:
    def __init__(self, sock: socket.socket, max_packet: int) -> None:
        self._socket = sock
        self._max_packet = max_packet
        self._unframed = b""
        self._to_discard = 0
        self._controls: list[bytes] = []
        self._messages: deque[bytes] = deque()
        self.arrivals: deque[float] = deque()  # a time for each message, which its receiver takes out
        self._backlog_bytes = 0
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
        return self._backlog_bytes < MAX_BACKLOG_BYTES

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
                data = self._socket.recv(CHUNK_BYTES)
                if not data:
                    raise ConnectionError("the broker closed the connection")
                taken += len(data)
                self._frame(data)

    def _frame(self, data: bytes) -> None:
        discarded = min(self._to_discard, len(data))
        self._to_discard -= discarded
        data = self._unframed + data[discarded:]
        start, size, now = 0, len(data), time.time()
        while start < size:
            body, length, shift, more = start + 1, 0, 0, 128
            while more and body < size:
                if shift > 21:
                    raise ConnectionError("the broker sent something that is not MQTT")
                length |= (data[body] & 127) << shift
                more = data[body] & 128
                body, shift = body + 1, shift + 7
            end = body + min(length, self._max_packet)
            if more or end > size:
                break
            if length > self._max_packet:
                packet = data[start : start + 1] + _length_field(self._max_packet) + data[body:end]
                self._to_discard = max(0, body + length - size)
            else:
                packet = data[start:end]
            if packet[0] >> 4 == PUBLISH:
                self._messages.append(packet)
                self.arrivals.append(now)
                self._backlog_bytes += len(packet) + BYTES_PER_OBJECT
            else:
                self._controls.append(packet)
            start = body + length
        self._unframed = data[start:]

    def release(self, max_messages: int = 0, max_bytes: int = 0) -> None:
        """Show paho every control packet, then the oldest messages until a limit is reached."""
        packets, self._controls = [self._released.read(), *self._controls], []
        for _ in range(min(max_messages, len(self._messages))):
            packet = self._messages.popleft()
            packets.append(packet)
            self._backlog_bytes -= len(packet) + BYTES_PER_OBJECT
            max_bytes -= len(packet)
            if max_bytes <= 0:
                break
        data = b"".join(packets)
        self._released, self._released_size = io.BytesIO(data), len(data)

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
