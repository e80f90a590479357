"""History from a table, alone and among what the daemon has recorded."""

import json

import pytest

from ruld.domain.lives import Origin
from ruld.domain.readings import Event
from ruld.history.importing import RecordedLife
from ruld.wire.payloads import Decoder
from tests.support.stream import START, event, life_of, reading, readings, shipped


def recorded(number, documents, *events, origin=Origin.FIRST_SEEN):
    decoded = Decoder([shipped()[0].spec], 2**20).readings("7", json.dumps(documents).encode(), START)
    return RecordedLife(number, origin, [each for _, each in decoded], events)


def fill(stream, *lives, engine="7"):
    report, outgoing = stream.processor.add_lives([(engine, lives)], START)
    stream.deliver(outgoing)
    stream.restart()
    return report


def test_only_the_final_state_is_published_and_a_second_run_adds_nothing(open_stream):
    stream, length = open_stream(infer=shipped()[1]), len(life_of(0))
    lives = [
        recorded(1, readings(1, length), Event("failure", length)),
        recorded(2, readings(1, 20, seed=1), origin=Origin.EVENT),
    ]
    first, second = fill(stream, *lives), fill(stream, *lives)
    assert (first.readings, first.events) == (length + 20, 1)
    assert (second.readings, second.events, second.repeats) == (0, 0, length + 20)
    sent = stream.all
    assert (sent.places, [alert["level"] for alert in sent.alerts]) == ([(2, 20)], ["ok"])


def test_an_unusable_last_row_does_not_hide_a_failing_engine(open_stream):
    stream, length = open_stream(infer=shipped()[1]), len(life_of(0))
    fill(stream, recorded(1, [*readings(1, length - 1), {"cycle": length}]))
    assert stream.connect().retained("alert")["level"] == "critical"


@pytest.mark.parametrize("first_ending", ["overhaul", "failure"])
def test_an_engine_moves_to_another_journal_unchanged(open_stream, first_ending):
    source, target = open_stream(limits={"max_lives": 2}), open_stream()
    source.send(*readings(1, 9), event(first_ending, 9), *readings(1, 30, 1), *readings(1, 12, 2))
    source.send(event("sensor_replaced", 10, sensor="s2"), event("overhaul", 14))
    fill(
        target, *(RecordedLife(life.number, life.origin, kept, life.events) for life, kept in source.lives())
    )

    def moved(estimates):
        """A failure outlasts the life after it. Once that is pruned, its unexplained end is lost."""
        lost = {"counter_restart"} if first_ending == "failure" else set()
        return [each | {"flags": [flag for flag in each["flags"] if flag not in lost]} for each in estimates]

    assert target.connect().estimates == moved([source.all.retained("rul")])
    assert target.send(*readings(13, 16, 2)).estimates == moved(source.send(*readings(13, 16, 2)).estimates)
    assert target.spans()[-1] == (4, 15, 16, "running")


@pytest.mark.parametrize("until", [49, 55])
def test_history_goes_before_what_the_daemon_has_seen(stream, until):
    stream.send(*readings(50, 60, seed=1))
    old, current = readings(1, 70), readings(1, until, seed=1)
    fill(stream, recorded(1, old, Event("failure", 70)), recorded(2, current, origin=Origin.EVENT))
    assert stream.spans() == [(1, 1, 70, "failed"), (2, 1, 60, "running")]
    assert stream.send(reading(61, seed=1)).estimates[0]["flags"] == []


def test_a_table_may_continue_the_one_before(stream):
    fill(stream, recorded(1, readings(1, 10)))
    fill(stream, recorded(1, readings(11, 20), Event("overhaul", 20)), recorded(2, readings(1, 5, seed=1)))
    assert stream.spans() == [(1, 1, 20, "preventive"), (2, 1, 5, "running")]


def test_an_event_that_the_daemon_missed_splits_its_life(stream):
    stream.send(*readings(1, 30))
    fill(stream, recorded(1, readings(1, 20), Event("overhaul", 20)), recorded(2, readings(21, 25)))
    assert stream.spans() == [(1, 1, 20, "preventive"), (2, 21, 30, "running")]


def test_the_journal_wins_a_conflict(stream):
    stream.send(*readings(1, 10))
    before = stream.lives()[0][1]
    assert fill(stream, recorded(1, [*readings(1, 9), reading(10, seed=1)])).conflicts == 1
    assert "other values" in fill(stream, recorded(1, readings(1, 20, seed=1))).refused["7"]
    assert stream.lives()[0][1] == before
