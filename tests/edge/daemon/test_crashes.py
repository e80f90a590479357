import json
import random
import time

import pytest

from ruld.demo.simulation import simulate_life
from tests.edge.daemon.launcher import ABORTED
from tests.support.daemon import reading, undisturbed
from tests.support.mosquitto import KEEP_BACKLOG, PATIENCE

STEPS = ("received", "written", "committed", "acknowledged", "partly_published", "published", "confirmed")


def lives_as_messages(spec, seeds):
    lives = {seed: simulate_life(spec, seed) for seed in seeds}
    return [
        (f"engines/{seed}/cycle", json.dumps(reading(spec, life, cycle)).encode())
        for cycle in range(1, max(map(len, lives.values())) + 1)
        for seed, life in lives.items()
        if cycle <= len(life)
    ]


def identity(topic, payload):
    return topic, payload["life"], payload["cycle"], payload.get("id"), payload.get("level")


def assert_nothing_lost_or_changed(rig, client, expected):
    rig.round_trip(client, "last", 1)  # messages keep their order, so all before it have now arrived
    received = [(topic, json.loads(body)) for topic, body, _ in client.messages]
    received = [(t, payload) for t, payload in received if t.startswith("engines/") and "last" not in t]
    wanted = {identity(*message): message[1] for message in expected}
    lost = wanted.keys() - {identity(*message) for message in received}
    assert not lost, f"{len(lost)} messages were lost"
    for topic, payload in received:
        right = wanted[identity(topic, payload)]
        if topic.endswith("/rul"):
            assert payload["flags"] == right["flags"]
            for name in ("rul", "rul_low", "rul_high"):
                assert payload[name] == pytest.approx(right[name], abs=0.101)
    assert client.payloads("ruld/+/rejected") == []


def abort_as_an_alert_rises(rig, bundle, *faults):
    expected = list(undisturbed(bundle, rig.folder / "reference", lives_as_messages(rig.spec, [1])))
    rise = next(payload["cycle"] for _, payload in expected if payload.get("level") == "warning")
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker).start(launcher=rig.launcher(*faults))
    rig.send(client, 1, *range(1, rise - 5))
    rig.expect(client, 1, rise - 6)
    rig.trip(client, 1, *range(rise - 5, rise + 5))
    assert daemon.process.wait(PATIENCE) == ABORTED, daemon.log
    rig.send(client, 1, *range(rise + 5, len(rig.life) + 1))
    daemon.start()
    assert_nothing_lost_or_changed(rig, client, expected)


@pytest.mark.parametrize("step", STEPS)
def test_an_abort_at_each_step_loses_and_changes_nothing(rig, bundle, step):
    abort_as_an_alert_rises(rig, bundle, step)


@pytest.mark.parametrize("faults", [("acknowledge_first", "received"), ("no_outbox", "acknowledged")])
def test_that_test_fails_once_a_guard_is_taken_away(rig, bundle, faults):
    with pytest.raises(AssertionError, match="messages were lost"):
        abort_as_an_alert_rises(rig, bundle, *faults)


def test_kills_at_random_moments_under_load_lose_and_change_nothing(rig, bundle):
    messages, chance, kills = lives_as_messages(rig.spec, range(60)), random.Random(0), 5
    expected = list(undisturbed(bundle, rig.folder / "reference", messages))
    broker = rig.broker(KEEP_BACKLOG)
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    share = len(messages) // kills + 1
    for start in range(0, len(messages), share):
        for topic, body in messages[start : start + share]:
            client.publish(topic, body)
        time.sleep(chance.uniform(0, 0.1))
        daemon.kill()
        daemon.start()
    assert_nothing_lost_or_changed(rig, client, expected)
