import socket
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruld.mqtt import packets
from ruld.mqtt.packets import PacketSocket

PUBACK, PINGRESP = b"\x40\x02\x00\x07", b"\xd0\x00"


def publish(body):
    length, field = len(body), b""
    while length >= 128:
        length, digit = divmod(length, 128)
        field += bytes([digit + 128])
    return b"\x32" + field + bytes([length]) + body


class Wire:
    def __init__(self, max_packet):
        self.broker, ours = socket.socketpair()
        ours.setblocking(False)
        self.packets = PacketSocket(ours, max_packet)

    def deliver(self, data, chunk=4096):
        for start in range(0, len(data), chunk):
            self.broker.sendall(data[start : start + chunk])
            self.packets.fill()

    def taken(self, messages=10**6, size=10**9):
        return b"".join(publish(message.body) for message in self.packets.take(messages, size))

    def released(self):
        self.packets.release()
        return self.packets.recv(10**9) if self.packets.has_released else b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.broker.close()
        self.packets.shut()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.one_of(st.none(), st.integers(0, 700)), max_size=12), st.integers(1, 900))
def test_any_chunking_gives_controls_first_then_messages_in_order_cut_to_the_limit(sizes, chunk):
    bodies = [None if n is None else bytes((n + i) % 256 for i in range(n)) for n in sizes]
    with Wire(max_packet=300) as wire:
        wire.deliver(b"".join(PUBACK + PINGRESP if body is None else publish(body) for body in bodies), chunk)
        messages = b"".join(publish(body[:300]) for body in bodies if body is not None)
        assert wire.released() == PINGRESP * bodies.count(None)
        assert wire.packets.take_pubacks() == [PUBACK[2:]] * bodies.count(None)
        assert wire.taken() == messages


def test_a_batch_stops_at_either_limit():
    message = publish(b"x" * 100)
    with Wire(max_packet=300) as wire:
        wire.deliver(message * 10)
        assert wire.taken(messages=2) == message * 2
        assert wire.taken(size=500) == message * 3
        assert wire.packets.backlog == 5


def test_reading_pauses_while_the_backlog_is_full_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(packets, "MAX_BACKLOG_BYTES", 1000)
    message = publish(b"x" * 100)
    with Wire(max_packet=300) as wire:
        wire.deliver(message * 30, chunk=len(message))
        assert wire.packets.backlog < 10
        received = wire.taken()
        wire.packets.fill()
        assert received + wire.taken() == message * 30


def test_what_the_kernel_will_not_take_is_sent_later_in_order():
    data, received = bytes(range(256)) * 20_000, bytearray()
    with Wire(max_packet=300) as wire:
        wire.broker.setblocking(False)
        wire.packets.send(data)
        wire.packets.flush()
        assert 0 < wire.packets.unsent_bytes < len(data)
        while len(received) < len(data):
            wire.packets.flush()
            with suppress(BlockingIOError):
                received += wire.broker.recv(1 << 20)
    assert received == data


def test_a_length_that_never_ends_is_an_error():
    with Wire(max_packet=300) as wire, pytest.raises(ConnectionError, match="not MQTT"):
        wire.deliver(b"\xff" * 20)
