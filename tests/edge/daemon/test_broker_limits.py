"""The real daemon on a real Mosquitto that has limits, or behind a relay that adds them."""

import json
import threading
import time

import pytest

from tests.support.mosquitto import KEEP_BACKLOG, Collector, wait_until
from tests.support.relay import CONNACK, CONNECT, PUBACK, PUBLISH, SUBSCRIBE, Relay, kind, topic_of

WILL_NOT_FIT = b"\x01" * 1000  # a rejection quotes each as six bytes


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])  # only the first announces the size
def test_a_rejection_over_the_packet_size_is_shortened_and_stops_nothing(rig, protocol):
    broker = rig.broker("max_packet_size 1500")
    client, daemon = rig.client(broker), rig.daemon(broker, config=f'protocol = "{protocol}"').start()
    client.publish("engines/1/cycle", WILL_NOT_FIT)
    rig.round_trip(client, "1", *range(1, 101))
    rejection = client.wait_for("ruld/test/rejected")[0]
    assert (rejection["topic"], rejection["truncated"]) == ("engines/1/cycle", True)
    wait_until(lambda: "large" in str(client.payloads(daemon.status_topic)[-1].get("warnings")))
    assert ("lost the connection" in daemon.log) == (protocol == "3.1.1")


def test_an_alert_over_the_packet_size_is_shortened_and_an_estimate_waits_for_a_larger_one(rig):
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker, config="max_packet_bytes = 200").start()
    cycles = range(1, len(rig.life) + 1)
    rig.send(client, "1", *cycles)
    assert client.wait_for("engines/1/alert", level="critical", truncated=True)[0]["engine"] == "1"
    client.wait_for(daemon.status_topic, state="degraded")
    assert "engines/1/rul are over the broker's 200 bytes" in daemon.log
    assert client.payloads("engines/1/rul") == []
    assert daemon.stop() == 0
    daemon.config_path.write_text("")
    daemon.start()
    rig.expect(client, "1", *cycles)


def test_a_topic_on_which_the_broker_hangs_up_is_set_aside_named_and_tried_again(rig):
    broker = rig.broker(KEEP_BACKLOG)
    relay, client = rig.stack.enter_context(Relay(broker)), rig.client(broker)
    relay.to_broker = lambda packet: None if topic_of(packet) == "engines/a b/rul" else packet
    daemon = rig.daemon(relay).start()
    rig.send(client, "a b", 1, 2, 3)
    rig.round_trip(client, "1", *range(1, 101))
    wait_until(lambda: "engines/a b/rul (it hangs up" in str(client.payloads(daemon.status_topic)))
    relay.to_broker = lambda packet: packet
    rig.expect(client, "a b", 1, 2, 3)
    wait_until(lambda: client.payloads(daemon.status_topic)[-1]["state"] == "online")


def test_what_the_broker_announces_is_obeyed_and_a_short_session_is_warned_of(rig):
    broker = rig.broker(KEEP_BACKLOG)
    relay, client = rig.stack.enter_context(Relay(broker)), rig.client(broker)
    lock, in_flight, subscribes = threading.Lock(), [0], []

    def to_broker(packet):
        with lock:
            in_flight.append(0 if kind(packet) == CONNECT else in_flight[-1] + (kind(packet) == PUBLISH))
        if kind(packet) == SUBSCRIBE:
            subscribes.append(packet.count(b"engines/"))
        if packet == b"\xc0\x00":
            pinged.set()
        return packet

    def to_client(packet):
        with lock:
            in_flight.append(in_flight[-1] - (kind(packet) == PUBACK))
        if kind(packet) != CONNACK:
            return packet
        # Receive Maximum 7, a keepalive of 2 s, and a session expiry
        properties = b"\x21\x00\x07" + b"\x13\x00\x02" + b"\x11" + (3600).to_bytes(4, "big")
        return bytes([0x20, 3 + len(properties), *packet[2:4], len(properties)]) + properties

    pinged, relay.to_broker, relay.to_client = threading.Event(), to_broker, to_client
    filters = [f"engines/{engine}/cycle" for engine in range(20)]
    daemon = rig.daemon(relay, config=f"keepalive_seconds = 600\ntopics.filters = {filters}").start()
    rig.trip(client, "19", *range(1, 121))
    assert [each["cycle"] for each in client.wait_for("engines/19/rul", 120)][:120] == [*range(1, 121)]
    assert max(in_flight) <= 7
    assert subscribes[:3] == [8, 8, 4]
    assert "session expiry is 3,600 s" in client.wait_for(daemon.status_topic)[0]["warnings"][0]
    assert "session expiry is 3,600 s" in daemon.log
    assert pinged.wait(30)


def test_under_a_rate_the_alert_and_the_newest_estimate_come_first_and_stay_retained(rig):
    broker = rig.broker(KEEP_BACKLOG)
    client, last = rig.client(broker), len(rig.life)
    rig.daemon(broker, config="max_publish_rate = 100").start()
    started = time.monotonic()
    rig.trip(client, "1", *range(1, last + 1))
    rig.expect(client, "1", *range(1, last + 1))
    assert time.monotonic() - started > last / 100 - 0.1
    order = [json.loads(body) for topic, body, _ in client.messages if topic.startswith("engines/")]
    assert [each.get("level") for each in order[:3]] == ["ok", "warning", "critical"]
    assert next(each for each in order if "health" in each)["cycle"] == last
    with Collector(broker, "engines/1/rul") as newcomer:
        assert newcomer.wait_for("engines/1/rul")[0]["cycle"] == last
