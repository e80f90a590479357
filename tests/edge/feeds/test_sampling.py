"""Live samples keep the stream's promises."""

import json
import logging
import random
import tracemalloc

import numpy as np
import pytest
from msgspec.structs import replace

from ruld.daemon import sample_tracks
from ruld.daemon.sample_tracks import MOST_TAGS
from ruld.domain.cycle_rule import CycleRule
from tests.support.plant import DAWN, RULE, TAGS, Plant, as_tags, runs

CLEAN = np.column_stack([np.arange(30.0), np.sin(np.arange(30)), np.full(30, 0.1)])
ROWS = runs("7", "abc", CLEAN)
WANTED = {number: pytest.approx(dict(zip("abc", row, strict=True))) for number, row in enumerate(CLEAN, 1)}


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(sample_tracks, "CHECKPOINT_SAMPLES", 16)


def tags(*rows):
    return as_tags((DAWN + second, "7", tag, value) for second, tag, value in rows)


def trickle(plant, messages, size=20):
    for start in range(0, len(messages), size):
        plant.send(*messages[start : start + size]).wait(1)
    return plant.wait()


def test_a_cycle_comes_within_two_seconds_and_says_what_was_held():
    plant = Plant(**TAGS, cycles=RULE).send(*as_tags(ROWS)).wait(2)
    assert plant.cycles() == WANTED
    assert [each.held for each in plant.readings["7"][:2]] == [(), ("c",)]
    assert (plant.lost, plant.recuts) == ([], 0)


@pytest.mark.parametrize("cycles", [RULE, {"every": "2h"}, {"every": "100s", "running": "running"}], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_disorder_repeats_and_kills_change_nothing(cycles, seed):
    chance, messages = random.Random(seed), as_tags(ROWS)
    wanted = Plant(**TAGS, cycles=cycles).send(*messages).wait().cycles()
    reach = (3, 20, 80, 1000)[seed]
    messages += chance.sample(messages, 30)
    messages = [
        each for _, each in sorted((at + chance.random() * reach, each) for at, each in enumerate(messages))
    ]
    plant = Plant(**TAGS, cycles=cycles)
    while messages:
        size = chance.randint(1, 12)
        plant.send(*messages[:size]).wait(chance.choice([0, 1, 2]))
        del messages[:size]
        if chance.random() < 0.2:
            plant.restart()
    assert plant.wait(3).cycles() == {number: pytest.approx(values) for number, values in wanted.items()}
    assert len(wanted) > 10
    assert plant.lost == []


def test_a_repeat_revises_nothing_whatever_its_value():
    plant = trickle(Plant(**TAGS, cycles=RULE), as_tags(ROWS))
    plant.send(*as_tags((*row[:3], 1.0) for row in ROWS)).wait()
    assert (plant.cycles(), plant.recuts) == (WANTED, 0)


def test_a_changed_mapping_or_rule_applies_to_the_samples_that_are_kept():
    plant = trickle(Plant(**TAGS, cycles={"running": "running"}), as_tags(ROWS))
    assert plant.cycles() != WANTED
    plant.restart(cycles=RULE)
    assert plant.wait().cycles() == WANTED
    plant.restart(feed={"format": "tags", "tags": {"a": {"channel": "twice", "scale": 2}}})
    assert [values["twice"] for values in plant.wait().cycles().values()] == pytest.approx(2 * CLEAN[:, 0])
    plant.restart(**TAGS)
    assert plant.wait().cycles() == WANTED
    plant.restart()
    assert plant.wait().recuts == 3


def test_a_mistyped_rule_wipes_out_no_cycle():
    plant = trickle(Plant(**TAGS, cycles={"running": "running"}), as_tags(ROWS))
    before = plant.cycles()
    plant.restart(cycles={"running": "runing"})
    assert plant.wait().cycles() == before
    plant.restart(cycles=RULE)
    assert plant.wait().cycles() == WANTED


def test_old_samples_are_dropped_and_their_cycles_stay():
    feed = {"format": "tags", "keep_samples": "4s"}
    plant = trickle(Plant(topics=TAGS["topics"], feed=feed, cycles=RULE), as_tags(ROWS))
    plant.send(*tags((20, "a", 99))).wait()
    assert (plant.reasons, plant.cycles()) == (["bad_time"], WANTED)
    plant.restart(feed=feed | {"tags": {"c": {"offset": 1}}})
    steady = [values["c"] for values in plant.wait().cycles().values()]
    assert (len(steady), steady[0], steady[-1]) == (30, 0.1, 1.1)


def test_an_open_cycle_takes_no_more_memory_or_journal_as_it_grows():
    plant = Plant(**TAGS, cycles=RULE, limits={"max_journal_mb": 0.1}).send(*tags((0, "running", 1)))
    sizes = []
    tracemalloc.start()
    for start in range(10, 12_010, 500):
        plant.send(*tags(*((second, "a", second % 2) for second in range(start, start + 500)))).wait(1)
        plant.streams.fold()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[8] < 8 * 500 * (len(sizes) - 8) / 2
    assert plant.streams.length("7", "samples") < 12
    assert plant.send(*tags((12_010, "running", 0))).wait().cycles() == {1: {"a": 0.5}}


@pytest.mark.parametrize("pause", [0, 1])
def test_bare_values_are_timed_by_arrival_even_in_a_burst(pause):
    plant = Plant(**TAGS)
    for number in (1, 2, 3):
        plant.send(
            ("plant/7/cycle", f"{number}"), ("plant/7/a", f" {number}.5\n"), ("plant/7/b", '"4"')
        ).wait(pause)
    assert plant.wait().cycles() == {1: {"a": 1.5, "b": 4}, 2: {"a": 2.5, "b": 4}}


def test_a_bare_value_that_the_broker_sends_again_after_a_kill_counts_once():
    plant, messages = Plant(**TAGS), [("plant/7/cycle", "1"), ("plant/7/cycle", "2"), ("plant/7/cycle", "3")]
    for packet_id, message in enumerate(messages[:2], 1):
        plant.send(message, packet_id=packet_id).wait(1)
    plant.restart()
    for packet_id, message in enumerate(messages, 1):
        plant.send(message, packet_id=packet_id, redelivered=True).wait(1)
    assert list(plant.wait().cycles()) == [1, 2]


def test_text_is_kept_for_a_model_that_has_attributes():
    plant = (
        Plant(**TAGS)
        .send(*tags((0, "cycle", 1), (0, "alloy", "Steel"), (0, "a", "Bad"), (1, "a", 3)))
        .wait(1)
    )
    plant.restart()
    plant.send(*tags((2, "cycle", 2))).wait()
    assert (plant.cycles(), json.loads(plant.readings["7"][0].extra)) == ({1: {"a": 3}}, {"alloy": "Steel"})


def test_a_sample_from_the_future_freezes_nothing():
    plant = Plant(**TAGS, cycles=RULE).send(*tags((10**7 + 10**6, "a", 0))).wait()
    assert trickle(plant, as_tags(ROWS)).cycles() == WANTED
    assert plant.send(*tags((10**9, "a", 0))).reasons == ["bad_time"]


def test_tags_and_engines_past_their_limits_are_refused_and_the_rest_go_on():
    plant = Plant(**TAGS, limits={"max_engines": 1})
    plant.send(*tags((0, "cycle", 1), *((0, f"tag {n}", n) for n in range(MOST_TAGS)), (0, "x" * 200, 1)))
    plant.send(("plant/8/a", "1"), *tags((1, "cycle", 2))).wait()
    assert plant.reasons == ["too_large", "too_large", "too_many_engines"]
    assert len(plant.cycles()[1]) == MOST_TAGS - 1


def test_an_engine_without_the_tag_that_marks_cycles_is_reported():
    plant = Plant(**TAGS, cycles=RULE)
    for second in range(0, 120, 10):
        plant.send(*tags((second, "a", second))).wait(10)
    assert [(why.engine, "no tag running" in str(why)) for why in plant.lost] == [("7", True)]


def test_engines_that_one_tick_has_no_time_for_are_cut_in_the_next(monkeypatch):
    monkeypatch.setattr("ruld.daemon.sampling.ROWS_A_TICK", 1)
    plant = Plant(**TAGS, cycles=RULE).send(
        *(each for engine in "789" for each in as_tags(runs(engine, "abc", CLEAN)))
    )
    assert list(plant.wait(1).readings) == ["7"]
    plant.restart()
    assert [plant.wait(4).cycles(engine) for engine in "789"] == [WANTED] * 3
    assert plant.streams.notes("arrivals", list) == {}


def test_the_bundles_rule_is_the_default_and_another_is_warned_of(bundle, caplog):
    spec = replace(bundle.spec, cycles=CycleRule.parse(**RULE))
    with caplog.at_level(logging.WARNING):
        assert Plant(spec, **TAGS).send(*as_tags(ROWS)).wait().cycles() == WANTED
        given, left_out = Plant(spec, **TAGS, cycles=RULE), Plant(spec, cycles={})
        assert given.intake.cutter_of("7").config == left_out.intake.cutter_of("7").config
        assert not caplog.text
        Plant(spec, **TAGS, cycles={"every": "1h"})
    assert "every 1h, but the model was trained on each run while running, less its first 10s" in caplog.text
