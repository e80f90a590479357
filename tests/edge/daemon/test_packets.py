import socket
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruld.mqtt import codec, packets
from ruld.mqtt.packets import PacketSocket
from ruld.wire.messages import Outgoing

PUBACK, PINGRESP = b"\x40\x02\x00\x07", b"\xd0\x00"
HEAD = b"\x00\x01t\x00\x09"  # the topic and the packet id


def publish(payload):
    body = HEAD + payload
    length, field = len(body), b""
    while length >= 128:
        length, digit = divmod(length, 128)
        field += bytes([digit + 128])
    return b"\x32" + field + bytes([length]) + body


class Wire:
    def __init__(self, max_packet, has_properties=False):
        self.broker, ours = socket.socketpair()
        ours.setblocking(False)
        self.packets = PacketSocket(ours, max_packet, has_properties)

    def deliver(self, data, chunk=4096):
        for start in range(0, len(data), chunk):
            self.broker.sendall(data[start : start + chunk])
            self.packets.fill()

    def taken(self, messages=10**6, size=10**9):
        return b"".join(publish(message.payload) for message in self.packets.take(messages, size)[0])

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
        messages = b"".join(publish(body[: 300 - len(HEAD)]) for body in bodies if body is not None)
        assert wire.released() == PINGRESP * bodies.count(None)
        assert wire.packets.take_pubacks() == ([7] * bodies.count(None), {})
        assert wire.taken() == messages


@pytest.mark.parametrize("has_properties", [False, True])
@pytest.mark.parametrize("size", [0, 120, 121, 122, 16375, 16376, 16377, 16378, 70_000])
def test_what_is_encoded_is_framed_again_and_fits_the_room_that_was_reckoned(size, has_properties):
    sent = Outgoing("é", b"x" * size, True)
    data = codec.publishes([sent], [0x1234], has_properties)
    with Wire(1 << 20, has_properties) as wire:
        wire.deliver(data + codec.publish_at_most_once(sent, has_properties))
        messages, packet_ids = wire.packets.take(9, 10**9)
    assert [Outgoing(each.topic, each.payload, each.retained) for each in messages] == [sent, sent]
    assert [message.packet_id for message in messages] == [0x1234, 0]
    assert codec.pubacks([*packet_ids, 7]) == b"\x40\x02\x12\x34" + PUBACK
    assert codec.payload_room("é", len(data) - 1) < size <= codec.payload_room("é", len(data)) + 2


def test_a_batch_stops_at_either_limit():
    message = publish(b"x" * 100)
    with Wire(max_packet=300) as wire:
        wire.deliver(message * 10)
        assert wire.taken(messages=2) == message * 2
        assert wire.taken(size=1000) == message * 3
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


@pytest.mark.parametrize(
    "data", [b"\xff" * 20, b"\x32\x02\x00\x09" + PUBACK * 9, b"\x34\x05" + HEAD, b"\x40\x00"]
)
def test_what_is_not_mqtt_is_an_error(data):
    with Wire(max_packet=300) as wire, pytest.raises(ConnectionError, match="the broker sent"):
        wire.deliver(data)
