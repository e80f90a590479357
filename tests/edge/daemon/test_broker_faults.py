import pytest

from tests.support.mosquitto import KEEP_BACKLOG, PERSISTENCE, Collector, Mosquitto, wait_until
from tests.support.relay import CONNACK, CONNECT, PUBACK, PUBLISH, SUBACK, Relay, kind

QUICK_KEEPALIVE = "keepalive_seconds = 1"


def retained(broker, topic):
    with Collector(broker, topic) as newcomer:
        return newcomer.wait_for(topic)[-1]


@pytest.fixture
def relayed(rig):
    broker = rig.broker(KEEP_BACKLOG)
    return rig.stack.enter_context(Relay(broker)), rig.client(broker)


def test_a_broker_that_is_down_at_the_start_is_named_and_waited_for(rig):
    broker = Mosquitto(rig.folder)
    daemon = rig.daemon(broker).start(wait=False)
    daemon.wait_for_log(f"degraded: cannot connect to {broker.url}: Connection refused")
    assert "ruld_online 0" in daemon.metrics()
    client = rig.client(rig.stack.enter_context(broker))
    client.wait_for(daemon.status_topic, state="online")
    rig.round_trip(client, "1", 1)


@pytest.mark.parametrize("keeps_sessions", [True, False])
def test_after_a_broker_restart_it_is_online_again_and_retained_state_is_back(rig, keeps_sessions):
    broker = rig.broker(*[PERSISTENCE] * keeps_sessions)
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    newest = rig.round_trip(client, "1", 1, 2, 3)[-1]
    alert = client.wait_for("engines/1/alert")[-1]
    broker.restart()
    daemon.wait_for_log("state: online", count=2)
    assert ("has no session for us" in daemon.log) != keeps_sessions
    assert retained(broker, "engines/1/rul") == newest
    assert retained(broker, "engines/1/alert") == alert
    wait_until(lambda: retained(broker, daemon.status_topic)["state"] == "online")
    client.wait_connected()
    rig.round_trip(client, "1", 4)


def test_a_half_open_connection_is_noticed_and_what_fell_into_it_comes_again(rig, relayed):
    relay, client = relayed
    daemon = rig.daemon(relay, config=QUICK_KEEPALIVE).start()
    rig.round_trip(client, "1", 1)
    relay.freeze()
    rig.round_trip(client, "1", 2, 3)
    assert "degraded: lost the connection" in daemon.log


def test_a_refused_subscription_is_not_online_and_is_asked_for_again(rig, relayed):
    relay, client = relayed
    relay.to_client = lambda packet: packet[:-1] + b"\x87" if kind(packet) == SUBACK else packet
    daemon = rig.daemon(relay).start(wait=False)
    status = client.wait_for(daemon.status_topic)[0]
    assert status["state"] == "degraded"
    assert "refused the subscription to engines/+/event (Not authorized)" in status["reason"]
    relay.to_client = lambda packet: packet
    client.wait_for(daemon.status_topic, state="online")


def test_a_broker_without_qos_1_is_refused_with_the_reason(rig):
    daemon = rig.daemon(rig.broker("max_qos 0")).start(wait=False)
    daemon.wait_for_log("state: degraded")
    assert "QoS" in daemon.log
    assert "state: online" not in daemon.log


def test_a_broker_that_stops_acknowledging_gets_a_bounded_number_and_then_everything(rig, relayed):
    relay, client = relayed
    sent = []  # publishes on each connection

    def count(packet):
        if kind(packet) == CONNECT:
            sent.append(0)
        sent[-1] += kind(packet) == PUBLISH
        return packet

    relay.to_broker = count
    relay.to_client = lambda packet: b"" if kind(packet) == PUBACK and len(sent) == 1 else packet
    daemon = rig.daemon(relay, config=QUICK_KEEPALIVE).start()
    for engine in range(100):
        rig.trip(client, engine, *range(1, 101))
    daemon.wait_for_log("state: online", count=2)
    rig.round_trip(client, "last", 1)
    assert sent[0] <= 20  # what Mosquitto announces
    assert len({(e["engine"], e["cycle"]) for e in client.payloads("engines/+/rul")}) == 10_001


@pytest.mark.parametrize("answer", [b"\x20\x02\x00\x01", None], ids=["refuses", "hangs up"])
def test_it_falls_back_to_mqtt_3_where_the_broker_will_not_have_5(rig, relayed, answer):
    relay, client = relayed
    relay.to_client = lambda packet: answer if kind(packet) == CONNACK and len(packet) > 4 else packet
    daemon = rig.daemon(relay).start()
    assert "(MQTT 3.1.1)" in daemon.log
    assert "degraded" not in daemon.log
    daemon.kill()
    rig.send(client, "1", 1, 2)
    daemon.start()
    rig.expect(client, "1", 1, 2)


def test_garbage_from_the_broker_costs_one_reconnect(rig, relayed):
    relay, client = relayed
    garbage = [b"\x32\x01\x00"]
    relay.to_client = lambda packet: garbage.pop() if kind(packet) == PUBLISH and garbage else packet
    daemon = rig.daemon(relay).start()
    rig.round_trip(client, "1", 1)
    assert "lost the connection" in daemon.log
    assert "Traceback" not in daemon.log
