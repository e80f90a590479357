"""Disorder of every kind, with random batches, crashes and restarts, against a plain model.

The model knows what really happened, so it needs none of the rules. It only asks a fresh estimator what
each life's readings so far should give.
"""

import json
import random
from dataclasses import dataclass, field
from itertools import product

import pytest
from msgspec.structs import replace

from ruld.domain.lives import MAX_GAP, Origin
from ruld.history.lives.arrivals import ADJACENT
from tests.support.stream import estimate_alone, event, fingerprint, reading, shipped

ENGINES = ["17", "017"]
EITHER, STRAYS = (False, True), ("huge", "conflict")
SPEC = shipped()[0].spec
RULES = []


def rule(**choices):
    """Something that may happen next, and what each of its arguments may be."""
    return lambda method: RULES.append((method, choices)) or method


@dataclass
class TrueLife:
    origin: Origin
    readings: dict = field(default_factory=dict)
    replacements: list = field(default_factory=list)
    withheld: list = field(default_factory=list)
    outcome: str | None = "running"

    def estimate(self, cycle):
        history = [self.readings[each] for each in sorted(self.readings) if each <= cycle]
        return estimate_alone(history, fingerprint, self.origin, sorted(self.replacements))


@dataclass
class Owed:
    """A reading's estimate. It may take in any late reading that came before it was sent."""

    life: TrueLife
    number: int
    cycle: int
    is_late: bool
    is_sent: bool = False
    answers: list = field(default_factory=list)

    def allow_as_it_stands(self):
        expected = self.life.estimate(self.cycle)
        rul = pytest.approx(expected["rul"], abs=0.11, nan_ok=True)
        self.answers.append((self.number, self.cycle, rul, expected["flags"] + ["late"] * self.is_late))


class TrueEngine:
    def __init__(self, counter):
        self.lives, self.counter = [TrueLife(Origin.FIRST_SEEN)], counter
        self.ends, self.strays = [], set()
        self.owed = []  # for each accepted reading

    def accept(self, document, life=None):
        life, cycle = life or self.lives[-1], document["cycle"]
        late = life is not self.lives[-1] or cycle < max(life.readings, default=0)
        life.readings[cycle] = document
        number = next(n for n, each in enumerate(self.lives, 1) if each is life)
        self.owed.append(Owed(life, number, cycle, late))
        for each in self.owed:
            if each.life is life and not each.is_sent and each.cycle >= cycle and each.cycle in life.readings:
                each.allow_as_it_stands()

    def end(self, kind, cycle):
        old, new = self.lives[-1], TrueLife(Origin.EVENT)
        new.readings = {each: old.readings.pop(each) for each in sorted(old.readings) if each > cycle}
        new.withheld = [each for each in old.withheld if each["cycle"] > cycle]
        old.withheld = [each for each in old.withheld if each["cycle"] < cycle]
        new.replacements = [each for each in old.replacements if each[1] > cycle]
        self.lives.append(new)
        self.explain(old, kind, cycle)

    def explain(self, ended, kind, cycle):
        ended.outcome = "failed" if kind == "failure" else "preventive"
        self.ends.append(cycle)
        self.lives[-1].origin = Origin.EVENT

    def near_an_end(self, cycle):
        return any(abs(cycle - end) <= ADJACENT for end in self.ends)


class Disorder:
    def __init__(self, stream):
        self.stream = stream
        self.engines, self.waiting, self.sent, self.serial = {}, [], [], 0

    def measure(self, cycle):
        self.serial += 1
        return reading(cycle, seed=self.serial // 100, row=self.serial % 100)

    def publish(self, name, document, **marks):
        self.waiting.append(self.stream.message(document, name, **marks))
        self.sent.append(self.waiting[-1])

    def step(self, name, count=1):
        engine = self.engines[name]
        for _ in range(count):
            engine.counter += 1
            engine.accept(document := self.measure(engine.counter))
            self.publish(name, document)

    def step_clear_of_ends(self, name, back=0):
        """An event at the cycle of an earlier life's end could belong to either."""
        while self.engines[name].near_an_end(self.engines[name].counter - back):
            self.step(name)

    def deliver(self, size=1000):
        batches = [self.waiting[start : start + size] for start in range(0, len(self.waiting), size)]
        for batch in batches:
            self.stream.process(batch)
        self.waiting = []
        for engine in self.engines.values():
            for each in engine.owed:
                each.is_sent = True

    def first_readings(self, counter):
        self.engines = {"17": TrueEngine(0), "017": TrueEngine(counter)}
        for name in self.engines:
            self.step(name, 6)

    @rule(name=ENGINES, count=[1, 2, 5, 32], as_array=EITHER)
    def in_order(self, name, count, as_array):
        self.step(name, count)
        if as_array:
            documents = [json.loads(message.payload) for message in self.waiting[-count:]]
            self.waiting[-count:] = [self.stream.message(documents, name)]

    @rule(name=ENGINES, retained=EITHER)
    def skip_one(self, name, retained):
        engine = self.engines[name]
        engine.counter += 2
        engine.lives[-1].withheld.append(self.measure(engine.counter - 1))
        engine.accept(document := self.measure(engine.counter))
        self.publish(name, document, retained=retained)

    @rule(name=ENGINES)
    def long_gap(self, name):
        self.engines[name].counter += MAX_GAP + 20_000 * (name == "017")
        if not self.fits_an_earlier_life(name):
            self.step(name, 3)
        else:
            self.engines[name].counter = max(self.engines[name].lives[-1].readings)

    def fits_an_earlier_life(self, name):
        engine = self.engines[name]
        return any(max(life.readings) + ADJACENT >= engine.counter for life in engine.lives[:-1])

    @rule(name=ENGINES, lives_back=range(1, 3), which=range(10))
    def late(self, name, lives_back, which):
        engine = self.engines[name]
        life, current = engine.lives[-lives_back:][0], engine.lives[-1].readings
        if not life.withheld:
            return
        document = life.withheld.pop(which % len(life.withheld))
        was_reset = life is not engine.lives[-1] and min(current) <= max(life.readings)
        if was_reset and document["cycle"] <= max(current) + ADJACENT:
            return  # it would pass for one of the open life's
        engine.accept(document, life)
        self.publish(name, document)

    @rule(back=range(1, 121), retained=EITHER)
    def repeat(self, back, retained):
        message = self.sent[-back:][0]
        needs_marking = b"stray" in message.payload or b"event" in message.payload
        self.waiting.append(replace(message, retained=retained, redelivered=needs_marking))

    @rule(name=ENGINES, kinds=[*product(STRAYS, repeat=1), *product(STRAYS, repeat=2)])
    def strays(self, name, kinds):
        engine = self.engines[name]
        for kind in kinds:
            stored = sorted(engine.lives[-1].readings)
            cycle = 10**9 + self.serial if kind == "huge" else stored[self.serial % len(stored)]
            if kind == "conflict" and any(
                w["cycle"] == cycle for life in engine.lives for w in life.withheld
            ):
                continue
            self.publish(name, self.measure(cycle) | {"stray": self.serial})
            engine.strays.add(self.serial)
        self.step(name)

    @rule(
        name=ENGINES,
        kind=["overhaul", "failure"],
        resets=EITHER,
        ahead=range(4),
    )
    def ending_on_time_or_early(self, name, kind, resets, ahead):
        engine = self.engines[name]
        if len(engine.lives) > 1 and engine.lives[-2].outcome is None:
            ahead = 0
        self.step_clear_of_ends(name, -ahead)
        self.publish(name, event(kind, engine.counter + ahead))
        self.step(name, ahead)
        engine.end(kind, engine.counter)
        if resets:
            self.reset(name)
        self.step(name, 6)

    def reset(self, name):
        engine = self.engines[name]
        engine.counter = 0
        for life in engine.lives:  # an old hole that a new life's reading may fall into stays a hole
            life.withheld = [each for each in life.withheld if each["cycle"] > 6]

    @rule(name=ENGINES, kind=["overhaul", "failure"], back=range(1, 5))
    def ending_late(self, name, kind, back):
        engine = self.engines[name]
        self.step(name, 5)
        self.step_clear_of_ends(name, back)
        self.publish(name, event(kind, engine.counter - back))
        engine.end(kind, engine.counter - back)
        self.step(name, 6)

    @rule(name=ENGINES, explained_after=[None, 0, 2])
    def counter_restarts(self, name, explained_after):
        engine = self.engines[name]
        old = engine.lives[-1]
        if not {1, 2, 3} <= old.readings.keys():
            return
        self.step(name, 6)
        self.step_clear_of_ends(name)
        end, old.outcome = engine.counter, None
        engine.ends.append(end)
        engine.lives.append(TrueLife(Origin.RESTART))
        self.reset(name)
        self.step(name, 6)
        if explained_after is not None:
            self.step(name, explained_after)
            self.publish(name, event("overhaul", end))
            engine.explain(old, "overhaul", end)

    @rule(name=ENGINES, sensor=SPEC.sensors[:3], back=range(4))
    def sensor_replaced(self, name, sensor, back):
        engine = self.engines[name]
        self.step_clear_of_ends(name, back)
        replacement = (sensor, engine.counter - back)
        if all(replacement not in life.replacements for life in engine.lives):
            self.publish(name, event("sensor_replaced", replacement[1], sensor=sensor))
            engine.lives[-1].replacements.append(replacement)

    @rule(size=[1, 3, 1000])
    def batches(self, size):
        self.deliver(size)
        self.check()

    @rule(committed=EITHER, reconnects=EITHER)
    def crash(self, committed, reconnects):
        unacknowledged = self.waiting
        if committed:
            self.deliver()
        self.stream.restart()
        self.waiting = [replace(message, redelivered=True) for message in unacknowledged]
        if reconnects:
            self.stream.connect()

    def check(self):
        sent = self.stream.all
        estimates, alerts = sent.estimates, sent.alerts
        for name, engine in self.engines.items():
            own = [summary(each) for each in estimates if each["engine"] == name]
            in_turn = iter(own)
            for owed in engine.owed:
                sent_ones = own if owed.is_late else in_turn
                assert any(each in owed.answers for each in sent_ones), f"{name} lacks {owed.answers}"
            newest = engine.lives[-1].estimate(engine.counter)
            wanted = (len(engine.lives), engine.counter, pytest.approx(newest["rul"], abs=0.11, nan_ok=True))
            assert summary(sent.retained("rul", name)) == (*wanted, newest["flags"])
            alert = sent.retained("alert", name)
            assert alert["life"] == len(engine.lives)
            stored = [([r.cycle for r in kept], life.outcome) for life, kept in self.stream.lives(name)]
            assert stored == [(sorted(life.readings), life.outcome) for life in engine.lives]
        rejected = sorted(json.loads(each["payload"]).get("stray") for each in sent.rejections)
        assert rejected == sorted(stray for engine in self.engines.values() for stray in engine.strays)
        assert len({json.dumps(alert) for alert in alerts}) == len({alert["id"] for alert in alerts})


def summary(estimate):
    rul = float("nan") if estimate["rul"] is None else estimate["rul"]
    return estimate["life"], estimate["cycle"], rul, estimate["flags"]


@pytest.mark.parametrize("seed", [*range(20), 151, 346])
def test_disorder(stream, seed):
    chance, world = random.Random(seed), Disorder(stream)
    world.first_readings(chance.choice([0, 0, 140, 14_000]))
    for method, choices in chance.choices(RULES, k=30):
        arguments = {name: chance.choice(options) for name, options in choices.items()}
        print(method.__name__, arguments)
        method(world, **arguments)
    world.batches(1000)
