"""Samples through the daemon's processor and journal."""

import json

import pytest

from ruld.store.journal import JournalError
from ruld.wire.feed_settings import CycleSettings
from tests.support.plant import DAWN, RULE, as_json, runs
from tests.support.stream import Stream, life_of, readings, shipped

CHANNELS = shipped()[0].spec.channels
ROWS = runs("7", CHANNELS, life_of(0)[:40])


@pytest.fixture
def open_stream(tmp_path):
    streams = []

    def start(**options):
        streams.append(Stream(tmp_path / str(len(streams)), **{"cycles": CycleSettings(**RULE)} | options))
        return streams[-1]

    yield start
    for stream in streams:
        stream.journal.close()


def send(stream, rows, engine="7"):
    stream.send(*(json.loads(payload) for _, payload in as_json(rows)), engine=engine)
    for _ in range(2):
        stream.maintain(1)
    return stream.all.retained("rul", engine)


def test_a_late_sample_revises_its_cycle_and_the_newest_estimate(open_stream):
    stream, late = open_stream(), [row for row in ROWS if row[0] == DAWN + 35 * 3600 + 30]
    early = send(stream, [row for row in ROWS if row not in late])
    revised, wanted = send(stream, late), send(open_stream(), ROWS)
    assert (revised["cycle"], revised["rul"]) == (40, pytest.approx(wanted["rul"], abs=0.1))
    assert abs(early["rul"] - wanted["rul"]) > 0.1
    assert stream.spans() == [(1, 1, 40, "running")]


def test_an_overhaul_by_date_splits_the_runs(open_stream):
    stream = open_stream()
    send(stream, ROWS)
    stream.send({"event": "overhaul", "time": DAWN + 30 * 3600 - 600})
    assert stream.spans() == [(1, 1, 30, "preventive"), (2, 31, 40, "running")]


@pytest.mark.parametrize("cycles", [RULE, {"every": "1h"}], ids=str)
def test_numbering_goes_on_from_the_readings_that_an_engine_has(open_stream, cycles):
    stream = open_stream(cycles=None)
    stream.send(*(each | {"time": DAWN - 3600 * (99 - each["cycle"])} for each in readings(1, 60)))
    stream.options["cycles"] = CycleSettings(**cycles)
    stream.restart()
    assert send(stream, ROWS)["life"] == 1
    assert stream.spans()[0][2] in (99, 100)


@pytest.mark.parametrize(
    ("running", "hours", "stale"),
    [(0, 100, False), (1, 2, False), (1, 100, True), ("Bad", 2, True), (None, 2, True)],
)
def test_samples_keep_an_engine_fresh_unless_its_cycles_have_stopped(open_stream, running, hours, stale):
    stream = open_stream(alerts={"stale_after_seconds": 5000})
    stream.now = start = ROWS[-1][0]
    send(stream, ROWS)
    send(stream, [(start + 1, "7", "running", running)])
    for hour in range(1, hours + 1):
        stream.now = start + 3600 * hour
        send(stream, [(stream.now, "7", "sensor_2", 642)])
    stream.maintain(1)
    assert stream.all.retained("alert")["stale"] == stale
    stream.maintain(5000)
    assert stream.all.retained("alert")["stale"]


def test_a_cycle_that_ends_long_after_its_last_sample_is_not_silence(open_stream):
    stream = open_stream(cycles=CycleSettings())
    for day, reading in enumerate(readings(1, 4)):
        stream.now = DAWN + 90_000 * day
        stream.send(reading | {"time": stream.now})
        for _ in range(2):
            stream.maintain(1)
    assert (len(stream.all.estimates), stream.all.retained("alert")["stale"]) == (3, False)


def test_a_forgotten_engine_gives_up_its_place(open_stream):
    stream = open_stream(limits={"max_engines": 1})
    send(stream, ROWS)
    assert (send(stream, ROWS, "8"), set(stream.all.reasons)) == (None, {"too_many_engines"})
    stream.send({"event": "forget"})
    assert send(stream, ROWS, "8")["cycle"] == 40


def test_a_commit_that_fails_loses_and_doubles_nothing(open_stream, monkeypatch):
    stream, half = open_stream(), len(ROWS) // 2
    send(stream, ROWS[:half])
    stream.send(*(json.loads(payload) for _, payload in as_json(ROWS[half:])))
    stream.maintain(1)

    def full():
        raise JournalError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(JournalError):
        patch.setattr(stream.journal, "write_tail", full)
        stream.maintain(1)
    assert send(stream, []) == send(open_stream(), ROWS)
    assert [cycle for _, cycle in stream.all.places] == list(range(1, 41))
