"""A loopback relay in front of a test's Mosquitto, for faults that Mosquitto cannot be set to make."""

import socket
import threading
from contextlib import suppress

CONNECT, CONNACK, PUBLISH, PUBACK, SUBSCRIBE, SUBACK = 1, 2, 3, 4, 8, 9


def read_packet(stream):
    """One whole MQTT packet, or nothing at the end of the stream."""
    packet, length, shift = stream.read(1), 0, 0
    while digit := stream.read(1):
        packet += digit
        length, shift = length | (digit[0] & 127) << shift, shift + 7
        if digit[0] < 128:
            return packet + stream.read(length)
    return b""


def kind(packet):
    return packet[0] >> 4


def topic_of(packet):
    """None unless it is a PUBLISH."""
    if kind(packet) != PUBLISH:
        return None
    at = next(index for index, digit in enumerate(packet) if index and digit < 128) + 1
    return packet[at + 2 : at + 2 + int.from_bytes(packet[at : at + 2], "big")].decode()


class Relay:
    """Each packet passes through `to_broker` or `to_client`, which return the bytes to pass on.

    None hangs up on both sides.
    """

    def __init__(self, broker):
        self.to_broker = self.to_client = lambda packet: packet
        self._broker = broker
        self._sockets = []
        self._frozen = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                broker = socket.create_connection(("127.0.0.1", self._broker.port))
                self._sockets += [client, broker]
                for route in ((client, broker, "to_broker"), (broker, client, "to_client")):
                    threading.Thread(target=self._pump, args=route, daemon=True).start()

    def _pump(self, source, target, direction):
        with suppress(OSError), source.makefile("rb") as stream:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (packet := read_packet(stream)) and (data := getattr(self, direction)(packet)) is not None:
                if source not in self._frozen:
                    target.sendall(data)
        if source not in self._frozen:
            hang_up(source, target)

    def freeze(self):
        """Leave the connections so far half open: nothing passes, not even their end. New ones work."""
        self._frozen.update(self._sockets)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        hang_up(self._listener, *self._sockets)
        for sock in (self._listener, *self._sockets):
            sock.close()


def hang_up(*sockets):
    for sock in sockets:
        with suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)
