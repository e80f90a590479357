"""Components in the daemon. Each must behave as a machine of its own that gets only its own events."""

import random
from dataclasses import replace

import msgspec
import pytest

from ruld.model.catalog import DEFAULT, Catalog, Kind
from tests.support.kinds import TURBOFAN
from tests.support.stream import Stream, event, life_of, reading, readings, shipped

PARTS = ("bearing", "gearbox")
OF_ESTIMATE = ("life", "cycle", "rul", "rul_low", "health", "flags", "anomaly")
OF_ALERT = ("level", "life", "event", "acknowledged")


class Machines(Stream):
    """Its kind has a model for each of `parts`, where None is the whole machine, and knows of a belt too."""

    def __init__(self, folder, parts=PARTS, **options):
        self.parts = parts
        super().__init__(folder, **options)

    @property
    def serving(self):
        named = (*filter(None, self.parts), "belt") if any(self.parts) else ()
        bundles = {part: self._bundle(part) for part in self.parts}
        kind = Kind(DEFAULT, TURBOFAN.path, components=named, parts=bundles)
        return replace(super().serving, catalog=Catalog({DEFAULT: kind}, catch_all=DEFAULT))

    @staticmethod
    def _bundle(part):
        return replace(TURBOFAN, manifest=msgspec.structs.replace(TURBOFAN.manifest, name=f"of-{part}"))

    def of(self, part, topic):
        return self.all.retained(f"components/{part}/{topic}" if part else topic)


def picked(payload, keys):
    return payload and {key: payload[key] for key in keys}


@pytest.mark.parametrize("seed", range(12))
def test_each_component_is_as_a_machine_that_gets_only_its_own_events(tmp_path, seed):
    draw = random.Random(seed)
    machine = Machines(tmp_path / "all", PARTS if seed % 2 else (None, *PARTS))
    alone = {part: Stream(tmp_path / part) for part in PARTS}
    cycle, held_back, done = 0, [], []

    def send(*documents):
        machine.send(*documents)
        for part, stream in alone.items():
            own = [each for each in documents if each.get("component") in (None, part)]
            stream.send(*({key: each[key] for key in each if key != "component"} for each in own))

    for step in range(40):
        action = draw.choice(["read"] * 5 + ["hold", "late", "end", "end", "acknowledge", "undo", "restart"])
        named = draw.choice([{}, *({"component": part} for part in (*PARTS, *PARTS, "belt"))])
        if action == "read" or not cycle:
            send(*readings(cycle + 1, cycle := cycle + draw.randint(1, 12), seed))
        elif action == "hold":
            held_back.append(reading(cycle + 1, seed))
            send(reading(cycle := cycle + 2, seed))
        elif action == "late" and held_back:
            send(held_back.pop(0))
        elif action == "end":
            kind, at = draw.choice(["overhaul", "failure"]), max(1, cycle - draw.choice([0, 0, 3]))
            done.append((kind, at, named))
            send(event(kind, at, id=str(step), **named))
        elif action == "acknowledge":
            send(event("acknowledge", by="Kim", id=str(step), **named))
        elif action == "undo" and done:
            kind, at, named = done.pop()
            send(event("undo", at, of=kind, id=str(step), **named))
        elif action == "restart":
            for stream in (machine, *alone.values()):
                stream.restart()
                stream.connect()
        for part, stream in alone.items():
            for topic, keys in (("rul", OF_ESTIMATE), ("alert", OF_ALERT)):
                ours, theirs = machine.of(part, topic), stream.all.retained(topic)
                assert picked(ours, keys) == picked(theirs, keys), (step, action, named, part)
        levels = ["ok", "warning", "critical"]
        worst = max(levels.index(machine.of(part, "alert")["level"]) for part in PARTS)
        shown, estimate = machine.of(None, "alert"), machine.of(None, "rul")
        assert levels.index(shown["level"]) >= worst
        assert "recording" not in estimate["flags"]
        if shown["component"]:
            assert shown == machine.of(shown["component"], "alert")
        if estimate["component"]:
            assert estimate == machine.of(estimate["component"], "rul")
        if shown["level"] != "ok":
            assert estimate["component"] == shown["component"]


@pytest.fixture
def worn(tmp_path):
    """With the real network, and both components critical."""
    machine = Machines(tmp_path, infer=shipped()[1])
    machine.last = len(life_of(0)) - 5
    machine.send(*readings(1, machine.last))
    return machine


def test_replacing_one_component_leaves_the_machine_critical_for_the_other(worn):
    worn.send(event("overhaul", worn.last, component="Bearing"))
    assert [picked(worn.of(part, "alert"), ("level", "life")) for part in PARTS] == [
        {"level": "ok", "life": 2},
        {"level": "critical", "life": 1},
    ]
    assert picked(worn.of(None, "alert"), ("level", "component")) == {
        "level": "critical",
        "component": "gearbox",
    }
    assert worn.of(None, "rul")["component"] == "gearbox"
    worn.send(event("overhaul", worn.last))
    assert worn.of(None, "alert")["level"] == "ok"


def test_an_event_that_was_entered_before_the_model_knew_its_component_counts_later(tmp_path):
    machine = Machines(tmp_path, (None,))
    machine.send(*readings(1, 20), event("overhaul", 20, component="GEAR BOX"), *readings(21, 30))
    machine.parts = PARTS
    machine.restart()
    machine.connect()
    assert [machine.of(part, "rul")["life"] for part in PARTS] == [1, 2]
    machine.send(event("undo", of="overhaul", component="gearbox"))
    assert machine.of("gearbox", "rul")["life"] == 1


def test_the_machine_stops_showing_a_component_that_has_been_replaced(tmp_path):
    machine = Machines(tmp_path, infer=shipped()[1])
    machine.send(*readings(1, 60))
    assert machine.of(None, "rul")["component"] == "bearing"
    machine.send(event("overhaul", 60, component="bearing"))
    assert machine.of(None, "rul")["component"] == "gearbox"


def test_a_failure_is_shown_as_its_components_and_that_of_one_with_no_model_as_the_machines(tmp_path):
    machine = Machines(tmp_path, (None, *PARTS), infer=shipped()[1])
    for last, part, shown in ((40, "belt", None), (80, "gearbox", "gearbox")):
        machine.send(*readings(last - 39, last), event("failure", last, component=part))
        alert = machine.of(None, "alert")
        assert (alert["level"], alert["event"], alert["component"]) == ("critical", "failure", shown)


def test_an_unknown_component_is_reported_and_one_with_no_model_is_not(worn):
    assert worn.send(event("overhaul", worn.last, component="belt")).reasons == []
    [rejection] = worn.send(event("overhaul", worn.last, component="hub")).rejections
    assert "bearing, gearbox, belt" in rejection["detail"]
    assert [worn.of(part, "alert")["level"] for part in (None, *PARTS)] == ["critical"] * 3


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("before", "after"),
    [(PARTS, (None,)), ((None,), PARTS), (PARTS, ("gearbox",)), (PARTS, ("seal", "gearbox"))],
)
def test_a_model_with_other_components_clears_the_old_topics_and_keeps_the_level(
    tmp_path, before, after, restarts
):
    machine = Machines(tmp_path, before, infer=shipped()[1])
    machine.send(*readings(1, last := len(life_of(0)) - 5))
    machine.parts, seen = after, len(machine.all.alerts)
    machine.restart() if restarts else machine.processor.switch(machine.serving)
    machine.connect()
    for _ in range(2):
        for part in {*before, *after} - {None}:
            assert (machine.of(part, "rul") is not None) == (part in after)
            assert (machine.of(part, "alert") is not None) == (part in after)
        assert machine.of(None, "rul")["model"].removeprefix("of-") in map(str, after)
        assert machine.of(None, "alert")["component"] in after
        assert machine.processor.views()[0].components.keys() == set(after) - {None}
        machine.send(reading(last := last + 1))
    assert {each["level"] for each in machine.all.alerts[seen:]} <= {"critical"}


@pytest.mark.parametrize("ending", [event("forget"), event("rename", to="8"), event("retire")])
def test_no_component_outlives_its_machine(worn, ending):
    worn.send(ending)
    for part in (None, *PARTS):
        for topic in ("rul", "alert"):
            mine, plain = worn.of(part, topic), worn.of(None, topic)
            assert (mine is None) == (plain is None)
    assert worn.of("gearbox", "alert") is None or worn.of("gearbox", "alert")["event"] == "retire"
    assert [view.engine for view in worn.processor.views()] == (["8"] if "to" in ending else [])


def test_a_limit_raises_the_machine_and_leaves_it_a_components_estimate(tmp_path):
    machine = Machines(tmp_path, infer=shipped()[1], alerts={"limits": {"oil": {"critical_above": 90}}})
    machine.send(*readings(1, 40, oil=95))
    assert picked(machine.of(None, "alert"), ("level", "component")) == {
        "level": "critical",
        "component": None,
    }
    assert machine.of("bearing", "alert")["level"] == "ok"
    assert machine.of(None, "rul")["rul"] is not None


def test_silence_reaches_the_machine_and_every_component(worn):
    worn.maintain(wait=30 * 86_400)
    assert [worn.of(part, "alert")["stale"] for part in (None, *PARTS)] == [True] * 3
    worn.send(reading(worn.last + 1))
    assert [worn.of(part, "alert")["stale"] for part in (None, *PARTS)] == [False] * 3
