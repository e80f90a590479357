"""The publisher on a real journal, against a simulated broker and clock."""

import json
import random
from collections import deque
from types import SimpleNamespace

import pytest

from ruld.config import load_settings
from ruld.mqtt import codec, publisher
from ruld.mqtt.broker_limits import BrokerLimits
from ruld.mqtt.publisher import Publisher
from ruld.mqtt.publishing.shortening import shorten
from ruld.store.journal import Journal
from ruld.wire.messages import Outgoing

HANG_UP, DISCARD, NOT_AUTHORISED, QUOTA = "hang up", "discard", 0x87, 0x97
TICK = 0.05


class Line:
    """One connection. Its answers take a tick, and those under way are lost with it."""

    session_present = subscribed = True
    disconnect_reason, error, ending = None, None, "gone"

    def __init__(self, broker_limits):
        self.limits, self.unread, self.answers = broker_limits, deque(), ([], {})

    def publish(self, messages, packet_ids):
        self.unread += zip(messages, packet_ids, strict=True)

    def take_pubacks(self):
        answers, self.answers = self.answers, ([], {})
        return answers

    def wait_for_pubacks(self, *_):
        return False

    def give_up(self, why):
        self.error = why


class World:
    def __init__(self, journal, monkeypatch, broker_limits=None, **settings):
        self.journal, self.settings, self.broker_limits = (
            journal,
            load_settings(**settings),
            broker_limits or BrokerLimits(),
        )
        self.now, self.serial, self.connections, self.most_in_flight = 1000.0, 0, 0, 0
        monkeypatch.setattr(publisher, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.verdict = lambda message: 0
        self.made, self.taken, self.times = [], [], []
        self.start()

    def start(self):
        self.publisher = Publisher(self.settings, self.journal, lambda topic: topic.rpartition("/")[2])
        self.connect()

    def connect(self):
        self.line, self.connections = Line(self.broker_limits), self.connections + 1
        self.publisher.attach(self.line)

    def make(self, *topics, size=0):
        messages = []
        for topic in topics:
            self.serial += 1
            payload = json.dumps({"level": self.serial, "detail": "x" * size}).encode()
            messages.append(Outgoing(topic, payload, not topic.endswith("rejected")))
        self.made += messages
        self.post(messages)

    def post(self, messages):
        with self.journal.transaction():
            batch = self.journal.post(messages)
        self.publisher.offer([batch])

    def run(self, seconds, republish=False):
        for _ in range(round(seconds / TICK)):
            self.now += TICK
            self.publisher.restock()
            if self.publisher.take_retained_debt() and republish and self.made:
                self.post(list({each.topic: each for each in self.made if each.retain}.values()))
            self.publisher.send()
            self.serve(self.line)
            if self.line.error:
                self.publisher.detach()
                self.connect()

    def serve(self, line):
        self.most_in_flight = max(self.most_in_flight, len(line.unread))
        while line.unread and not line.error:
            message, packet_id = line.unread.popleft()
            code = self.verdict(message)
            if code == HANG_UP:
                line.error, line.answers = "hung up", ([], {})
            elif code != DISCARD:
                line.answers[0].append(packet_id)
                if code:
                    line.answers[1][packet_id] = code
                else:
                    self.taken.append(message)
                    self.times.append(self.now)

    def missing(self):
        got = {number(message) for message in self.taken}
        return [message for message in self.made if number(message) not in got]

    def retained(self, messages):
        return {message.topic: number(message) for message in messages if message.retain}

    def assert_all_is_delivered(self):
        assert self.missing() == []
        assert self.retained(self.taken) == self.retained(self.made)
        assert (self.publisher.idle, self.publisher.refusals.problem) == (True, None)
        assert self.journal.undelivered() == []

    def assert_nothing_overtaken_was_retained(self):
        newest = {}
        for message in filter(lambda message: message.retain, self.taken):
            assert number(message) >= newest.get(message.topic, 0)
            newest[message.topic] = number(message)


def number(message):
    return json.loads(message.payload)["level"]


def limiter(world, rate, excess):
    def verdict(_):
        return excess if sum(at > world.now - 1 for at in world.times[-rate:]) >= rate else 0

    return verdict


@pytest.fixture
def new_world(tmp_path, monkeypatch):
    with Journal(tmp_path) as journal:
        yield lambda *broker_limits, **settings: World(journal, monkeypatch, *broker_limits, **settings)


def test_with_no_limit_messages_go_once_and_in_order_while_packet_ids_come_round(new_world):
    world = new_world(BrokerLimits(receive_maximum=3000))
    for _ in range(40):
        world.make(*["1/rul", "1/alert", "2/rul", "a/rejected"] * 250)
    world.run(2)
    assert (world.taken, world.most_in_flight) == (world.made, 3000)
    world.assert_all_is_delivered()


def test_under_a_rate_alerts_and_newest_estimates_overtake_a_backlog_that_waits_on_disk(new_world):
    world = new_world(max_publish_rate=400, max_in_flight=15)
    for _ in range(12):
        world.make(*[f"{engine}/rul" for engine in range(5)] * 100)
    world.run(2)
    sent = len(world.taken)
    world.make("0/rul", "1/alert", "0/rul")
    world.run(TICK)
    assert world.taken[sent : sent + 2] == world.made[-2:]
    assert len(world.publisher.queue.priorities.backlog) < 10
    world.run(25)
    world.assert_all_is_delivered()
    assert len(world.taken) == len(world.made)
    assert sum(message.retain for message in world.taken) == 5 + 2
    assert world.most_in_flight == 15


@pytest.mark.parametrize("rate", [0.5, 7, 100])
def test_no_second_has_more_than_the_rate(new_world, rate):
    world = new_world(max_publish_rate=rate)
    world.make(*["1/rul"] * 2500)
    world.run(20)
    in_a_second = [sum(start <= at < start + 0.999 for at in world.times) for start in set(world.times)]
    assert max(in_a_second) <= max(1, rate)
    assert len(world.taken) >= 0.7 * 20 * rate


def test_a_restart_in_a_backlog_retains_nothing_that_was_overtaken(new_world):
    world = new_world(max_publish_rate=100)
    world.make(*["1/rul", "2/rul"] * 300, "1/alert")
    world.run(0.5)
    world.make("1/rul", "1/alert")
    for seconds in (0.2, 1.5, 0.1):
        world.run(seconds)
        world.start()
    world.run(30)
    world.assert_all_is_delivered()
    world.assert_nothing_overtaken_was_retained()


@pytest.mark.parametrize("excess", [QUOTA, DISCARD])
def test_what_a_limiter_refuses_or_discards_is_sent_again(new_world, excess):
    world = new_world(keepalive_seconds=2)
    world.verdict = limiter(world, 50, excess)
    world.make(*[f"{engine}/{kind}" for engine in range(10) for kind in ("rul", "rul", "alert")] * 10)
    world.run(30 if excess == QUOTA else 60)
    world.assert_all_is_delivered()
    world.assert_nothing_overtaken_was_retained()


@pytest.mark.parametrize("how", [HANG_UP, DISCARD, NOT_AUTHORISED, QUOTA])
def test_a_topic_that_is_refused_in_any_way_holds_up_no_other_and_goes_once_allowed(new_world, how):
    world = new_world(keepalive_seconds=2)
    world.verdict = lambda message: how if message.topic == "bad/alert" else 0
    for _ in range(3):
        world.make(*["1/rul"] * 50, "bad/alert", "1/alert", *["2/rul"] * 50)
    world.run(30)
    assert {message.topic for message in world.missing()} == {"bad/alert"}
    assert "bad/alert" in world.publisher.refusals.problem
    assert world.publisher.queue.set_aside == 3
    assert sum(len(batch.messages) for batch in world.journal.undelivered()) == 3
    assert b"truncated" not in b"".join(message.payload for message in world.taken)

    world.verdict = lambda message: 0
    world.run(60, republish=True)
    world.assert_all_is_delivered()
    world.assert_nothing_overtaken_was_retained()


def test_a_thousand_topics_that_end_the_connection_do_not_each_hold_up_the_rest(new_world):
    world = new_world()
    world.verdict = lambda message: HANG_UP if message.topic.endswith("alert") else 0
    world.make(*[f"{engine}/{kind}" for engine in range(1000) for kind in ("rul", "alert")])
    world.run(10)
    assert len(world.missing()) == 1000
    assert world.connections < 25
    world.verdict = lambda message: 0
    world.run(10, republish=True)
    world.assert_all_is_delivered()


@pytest.mark.parametrize(("bad", "good", "seconds"), [(5, 1, 6), (40, 400, 40)])
def test_good_topics_behind_bad_ones_of_their_kind_soon_get_through(new_world, bad, good, seconds):
    world = new_world()
    world.verdict = lambda message: HANG_UP if " " in message.topic else 0
    world.make(*[f"pump {engine}/alert" for engine in range(bad)], *[f"{fan}/alert" for fan in range(good)])
    world.run(seconds)
    assert len({message.topic for message in world.taken}) == good


def test_trying_one_bad_topic_again_and_again_casts_no_doubt_on_others(new_world):
    world = new_world()
    world.verdict = lambda message: HANG_UP if " " in message.topic else 0
    world.make("pump 1/alert")
    world.run(120)
    assert world.connections < 12
    world.make("fan/alert", "vent/alert")
    world.run(0.5)
    assert world.taken == world.made[1:]


@pytest.mark.parametrize("announced", [True, False])
def test_a_packet_size_shortens_alerts_and_rejections_and_sets_an_estimate_aside(new_world, announced):
    world = new_world(BrokerLimits(max_packet_bytes=500 if announced else None))
    world.verdict = lambda message: HANG_UP if len(codec.publishes([message], [1], True)) > 500 else 0
    world.make("1/rul", size=200)
    world.make("a/rejected", "1/alert", "2/rul", "2/alert", size=3000)
    world.make("1/rul", "1/alert")
    world.run(10)
    assert [message.topic for message in world.missing()] == ["2/rul"]
    assert sum(b'"truncated":true' in message.payload for message in world.taken) >= 3
    assert "2/rul" in world.publisher.refusals.problem
    assert world.connections == 1 or not announced

    world.verdict, world.broker_limits, world.line.error = lambda message: 0, BrokerLimits(), "restarted"
    world.run(60, republish=True)
    world.assert_all_is_delivered()


def test_a_shortened_alert_keeps_its_level_to_the_last():
    alert = {
        "id": "a" * 16,
        "engine": "e" * 60,
        "level": "critical",
        "reason": "é" * 300,
        "sensors": [{}] * 99,
    }
    for room in range(20, 900, 7):
        shortened = shorten(json.dumps(alert).encode(), room)
        fields = json.loads(shortened)
        assert len(shortened) <= room
        assert fields["level"] == "critical"
        assert room < 120 or (fields["engine"], fields["truncated"]) == (alert["engine"], True)
        assert room < 250 or fields.keys() > alert.keys()


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_faults_loses_nothing_and_leaves_the_newest_retained(new_world, seed):
    chance = random.Random(seed)
    limits = chance.choice([{}, {"max_publish_rate": 150}, {"max_in_flight": 5}])
    world = new_world(
        BrokerLimits(receive_maximum=chance.choice([3, 20, 65535])), keepalive_seconds=1, **limits
    )
    faults = [HANG_UP, DISCARD, NOT_AUTHORISED, QUOTA]
    world.verdict = lambda _: chance.choice(faults) if chance.random() < 0.03 else 0
    topics = [f"{engine}/{kind}" for engine in range(4) for kind in ("rul", "rul", "alert", "rejected")]
    for _ in range(25):
        world.make(*chance.choices(topics, k=chance.randint(1, 40)))
        world.run(chance.choice([TICK, 0.3, 2]), republish=True)
        if chance.random() < 0.1:
            world.start()
    world.verdict = lambda _: 0
    world.run(150, republish=True)
    world.assert_all_is_delivered()
