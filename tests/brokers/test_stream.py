import time

import pytest

from tests.edge.daemon import test_crashes, test_run
from tests.support.mosquitto import Collector, wait_until

SHORT_PATIENCE = 15  # seconds, where a broker is known to fail

test_stop_and_resume = test_run.test_it_estimates_stops_cleanly_and_resumes_with_what_was_sent_meanwhile
test_changed_filters = test_run.test_instances_split_a_fleet_by_filter_and_drop_a_filter_that_is_taken_away
test_abort_at_each_step = test_crashes.test_an_abort_at_each_step_loses_and_changes_nothing
test_kills_under_load = test_crashes.test_kills_at_random_moments_under_load_lose_and_change_nothing


def test_kills_lose_no_reading_in_whatever_order_they_come_again(rig):
    broker, engines, cycles = rig.broker(), range(20), range(1, len(rig.life) + 1)
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    undisturbed = rig.round_trip(client, "undisturbed", *cycles)[-1]
    for start in range(0, len(cycles), 50):
        for engine in engines:
            rig.send(client, engine, *cycles[start : start + 50], wait=False)
        time.sleep(0.05)
        daemon.kill()
        daemon.start()
    for engine in engines:
        rig.expect(client, engine, *cycles)
        client.wait_for(f"engines/{engine}/alert", level="critical")
        client.wait_for(
            f"engines/{engine}/rul", cycle=cycles[-1], rul=pytest.approx(undisturbed["rul"], abs=0.101)
        )


def test_a_backlog_of_3000_waits_for_the_daemon(rig):
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    daemon.stop()
    for engine in range(30):
        rig.send(client, engine, *range(1, 101))
    daemon.start()
    for engine in range(30):
        rig.expect(client, engine, *range(1, 101))


def test_a_backlog_outlasts_a_restart_of_the_broker(rig):
    broker = rig.broker()
    daemon = rig.daemon(broker).start()
    daemon.stop()
    with Collector(broker) as client:
        rig.send(client, "kept", 1, 2, 3)
    broker.restart()
    client = rig.client(broker)
    daemon.start()
    client.wait_for("engines/kept/rul", cycle=3, timeout=SHORT_PATIENCE)


def test_a_wildcard_subscriber_gets_the_retained_estimate(rig):
    broker = rig.broker()
    rig.daemon(broker).start()
    rig.round_trip(rig.client(broker), "retained", 1, 2)
    with Collector(broker, "engines/+/rul") as newcomer:
        newcomer.wait_for("engines/retained/rul", cycle=2, timeout=SHORT_PATIENCE)


def test_bad_input_and_topics_that_the_broker_will_not_take_stop_nothing(rig):
    """NATS hangs up on the space, and this aedes on `denied`."""
    broker = rig.broker()
    client = rig.client(broker)
    daemon = rig.daemon(broker, config='topics.cycle = "all"\nfeed.engine = "id"').start()
    client.publish("all", b"not json")
    for cycle in range(1, 51):
        for engine in ("a b", "denied", "good"):
            values = dict(zip(rig.spec.channels, rig.life[cycle - 1].tolist(), strict=True))
            client.publish("all", {"id": engine, "cycle": cycle, **values})
    rig.expect(client, "good", *range(1, 51))
    client.wait_for("ruld/test/rejected")
    for engine in ("a b", "denied"):
        topic = f"engines/{engine}/rul"
        wait_until(
            lambda topic=topic: f"aside our messages to {topic}" in daemon.log or client.payloads(topic)
        )
