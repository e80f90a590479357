import json

import pytest

from ruld.config import Settings
from ruld.daemon.inspection import Inspector
from ruld.domain.cycle_rule import CycleRule
from ruld.model.catalog import read_catalog
from ruld.wire.messages import Incoming
from tests.support.kinds import channels, put
from tests.support.plant import DAWN, TAGS, Plant

HOUR = 3600
KINDS = {
    "turbine": {
        "topic": "wind/{engine}/{tag}",
        "feed": {"format": "tags", "tags": {"kW": "power"}},
        "cycles": {"every": "1h"},
    },
    "transformer": {"engines": ["TX*"], "cycles": {"every": "2h"}},
}


def tag(root, engine, name, hour):
    return f"{root}/{engine}/{name}", json.dumps({"value": hour, "time": DAWN + hour * HOUR})


def record(engine, **keys):
    return f"engines/{engine}/cycle", json.dumps(keys)


def test_each_kind_is_read_by_its_own_topic_feed_and_rule_across_a_restart():
    plant = Plant(kinds=KINDS)
    assert plant.intake.topics.filters == ("engines/+/cycle", "wind/+/+", "engines/+/event")
    for hour in range(5):
        plant.send(
            tag("wind", "W1", "kW", hour),
            record("TX1", time=DAWN + hour * HOUR, oil=hour),
            record("E1", cycle=hour + 1, egt=hour),
        )
        plant.wait() if hour % 2 else plant.restart()
    plant.wait()
    assert plant.lost == []
    assert plant.cycles("W1") == {hour + 1: {"power": hour} for hour in range(4)}
    assert plant.cycles("TX1") == {1: {"oil": 0.5}, 2: {"oil": 2.5}}
    assert plant.cycles("E1") == {hour + 1: {"egt": hour} for hour in range(5)}


def test_an_engine_that_moves_to_a_kinds_topic_is_cut_again_by_that_kinds_rule():
    plant = Plant(**TAGS, cycles={"every": "2h"}).send(*(tag("plant", "W1", "kW", hour) for hour in range(4)))
    assert plant.wait().cycles("W1") == {1: {"kW": 0.5}}
    plant.restart(kinds=KINDS)
    plant.send(tag("wind", "W1", "kW", 4)).wait()
    assert list(plant.cycles("W1").values()) == [{"power": hour} for hour in range(4)]


def test_kinds_may_share_a_topic_whose_payload_names_the_engine():
    plant = Plant(topics={"cycle": "all"}, feed={"engine": "id"}, kinds={"tx": KINDS["transformer"]})
    for hour in range(5):
        time = DAWN + hour * HOUR
        records = [
            {"id": "TX1", "time": time, "oil": hour},
            {"id": "E1", "time": time, "cycle": hour, "egt": 7},
        ]
        plant.send(("all", json.dumps(records))).wait()
    assert plant.cycles("TX1") == {1: {"oil": 0.5}, 2: {"oil": 2.5}}
    assert plant.cycles("E1").keys() >= {0, 1, 2, 3}


def test_a_new_engine_gets_the_rule_of_the_model_that_its_tags_turn_out_to_fit(tmp_path):
    put(tmp_path / "fan", "air", cycles=CycleRule.parse(every="1h"))
    put(tmp_path / "pump", "flow", cycles=CycleRule.parse(every="2h"))
    plant = Plant(catalog=read_catalog(tmp_path), **TAGS)
    for hour in range(5):
        for name in channels("flow"):
            plant.send(tag("plant", "new", name, hour)).wait()
    assert [cycle["flow0"] for cycle in plant.cycles("new").values()] == [0.5, 2.5]


@pytest.mark.parametrize("learn", [None, {}])
def test_a_dry_run_says_which_kind_each_engine_is(plant, learn):
    settings = Settings(model=plant, learn=learn)
    inspector = Inspector(settings, settings.catalog())
    for engine, names in (("F7", channels("air")[1:]), ("P7", channels("flow")), ("X", ["oil"])):
        topic, payload = record(engine, cycle=1, **dict.fromkeys(names, 1))
        inspector.describe(Incoming(topic, payload.encode(), DAWN))
    shown = "\n".join(inspector.finish(DAWN))
    assert "Kind fan, for engine F7.\nNever seen: air0, for engine F7." in shown
    assert "NO MODEL, as it fits the kinds old pump, pump" in shown
    assert ("[learn]" in shown, "will learn its own, for engine X" in shown) == (learn is None, learn == {})
