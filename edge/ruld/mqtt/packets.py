"""The socket that paho is given: whole MQTT packets, moved with few system calls and bounded memory.

paho reads a packet with three or more `recv` calls and writes one with a `send`, buffers a payload of any
size, and handles packets strictly in order. This class frames the stream in front of it, so that:

- One system call moves many packets, and a burst leaves the broker before it can be dropped there.
- Messages wait here in arrival order, and every other packet overtakes them. A backlog of readings then does
  not delay the PUBACKs that our own publishing waits for.
- Messages and PUBACKs go to the owner, who has `codec` for them. The other packets go to paho.
- A message over `max_packet` keeps its head, which has the topic and the id. The rest is never stored.
- Reading pauses while `MAX_BACKLOG_BYTES` wait.
"""

import io
import socket
import ssl
import time
from collections import deque
from contextlib import suppress

from ruld.mqtt.codec import PUBACK, PUBLISH, Publish, variable_integer

MAX_BACKLOG_BYTES = 32 << 20
CHUNK_BYTES = 256 << 10
BYTES_PER_OBJECT = 96  # what Python adds to each waiting packet
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class PacketSocket:
    def __init__(self, sock: socket.socket, max_packet: int) -> None:
        self._socket = sock
        self._max_packet = max_packet
        self._unframed = b""
        self._to_discard = 0
        self._controls: list[bytes] = []
        self._pubacks: list[bytes] = []
        self._messages: deque[Publish] = deque()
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
            try:
                length, body = variable_integer(data, start + 1)
            except IndexError:
                break
            end = body + min(length, self._max_packet)
            if end > size:
                break
            if (kind := data[start] >> 4) == PUBLISH:
                self._messages.append(Publish(data[start], data[body:end], now))
                self._backlog_bytes += end - body + BYTES_PER_OBJECT
            elif length > self._max_packet:
                raise ConnectionError("the broker sent something that is not MQTT")
            elif kind == PUBACK:
                self._pubacks.append(data[body:end])
            else:
                self._controls.append(data[start:end])
            start = body + length
        self._unframed = data[start:]
        self._to_discard += max(0, start - size)

    def release(self) -> None:
        """Show paho the packets that are for it."""
        data, self._controls = b"".join([self._released.read(), *self._controls]), []
        self._released, self._released_size = io.BytesIO(data), len(data)

    def take_pubacks(self) -> list[bytes]:
        bodies, self._pubacks = self._pubacks, []
        return bodies

    def take(self, max_messages: int, max_bytes: int) -> list[Publish]:
        """The oldest messages, until either limit is reached."""
        taken: list[Publish] = []
        enough = self._backlog_bytes - max_bytes
        while self._messages and len(taken) < max_messages and self._backlog_bytes > enough:
            taken.append(message := self._messages.popleft())
            self._backlog_bytes -= len(message.body) + BYTES_PER_OBJECT
        return taken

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
