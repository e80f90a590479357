"""Sparkplug's STATE and commands, from a real link to a real Mosquitto."""

import time
from types import SimpleNamespace

import pytest

from ruld.config import load_settings
from ruld.mqtt import client, primary_host
from ruld.mqtt.link import Link
from ruld.mqtt.session import Session
from ruld.store.journal import Journal
from ruld.wire.messages import Outgoing
from ruld.wire.topics import Topics
from tests.support.mosquitto import Collector, Mosquitto, wait_until

STATE, COMMAND = "spBv1.0/STATE/ruld", "spBv1.0/plant/NCMD/node"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_state_follows_the_daemon_and_a_command_goes_at_qos_0(protocol, tmp_path):
    with Mosquitto(tmp_path) as broker, Collector(broker, STATE) as node, Journal(tmp_path) as journal:
        feed = {"format": "sparkplug", "host_id": "ruld"}
        settings = load_settings(broker=broker.url, state_dir=tmp_path, protocol=protocol, feed=feed)
        topics = Topics(settings.topics)
        session, will = Session(settings, topics.filters), Outgoing("will", b"", False)
        link = Link(settings, session, topics, journal, will, lambda: None)

        def run_until(condition, listening=True):
            def turn():
                link.poll()
                link.say_if_listening(listening)
                if link.publisher:
                    link.publisher.restock()
                    link.publisher.send()
                link.attempt.flush()
                return condition()

            wait_until(turn)

        def states():
            return [each["online"] for each in node.payloads(STATE)]

        run_until(lambda: states() == [True])
        node.publish(STATE, {"online": False, "timestamp": 1}, retain=True)
        run_until(lambda: states() == [True, False, True])
        run_until(lambda: states() == [True, False, True, False], listening=False)
        run_until(lambda: states()[4:] == [True])
        first, _, again, goodbye, second = (each["timestamp"] for each in node.payloads(STATE))
        assert first == again == goodbye < second

        levels = []
        node.client.message_callback_add(COMMAND, lambda _, __, message: levels.append(message.qos))
        node.client.subscribe(COMMAND, 1)
        node.publish("subscribed", b"")
        node.flush()
        with journal.transaction():
            batch = journal.post([Outgoing(COMMAND, b"rebirth", False)])
        link.publisher.offer([batch])
        run_until(lambda: levels == [0] and not journal.undelivered())
        assert link.problem is None
        link.say_if_listening(False)
        link.attempt.close()


def test_a_gateway_that_boots_in_1970_sends_a_state_that_edge_nodes_accept(tmp_path, monkeypatch):
    last, clock = (
        1_798_761_600_000,
        SimpleNamespace(time=lambda: 60.0, monotonic=time.monotonic, sleep=time.sleep),
    )
    monkeypatch.setattr(primary_host, "time", clock)
    with Mosquitto(tmp_path) as broker, Collector(broker, STATE) as node:
        node.publish(STATE, {"online": False, "timestamp": last}, retain=True)
        node.wait_for(STATE, online=False)
        host = primary_host.PrimaryHost(load_settings(broker=broker.url), "gateway", "ruld")
        host.follow(client.V5)
        node.wait_for(STATE, online=True)
        clock.time = lambda: last / 1000 + 3600
        node.wait_for(STATE, 2, online=True)
        host.follow(None)
        node.wait_for(STATE, 2, online=False)
    assert [each["timestamp"] - last for each in node.payloads(STATE)] == [0, 1, 3_600_000, 3_600_000]
