"""Histories on which version 0.2 was wrong, each with its right result.

A failing engine is one of FD001's, followed to 10 cycles before its failure.
"""

import cProfile
import json
import logging
import pstats
import sqlite3
from contextlib import closing
from itertools import count
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from ruld.cli import ruld
from ruld.config import Settings
from ruld.cycles.assembler import Assembler
from ruld.domain.readings import Event
from ruld.errors import UserError
from ruld.store.database import FILE_NAME, JournalError
from ruld.store.journal import JournalReader
from ruld.wire.feed_settings import CycleSettings, FeedSettings
from ruld.wire.messages import Incoming
from ruld.wire.topics import Topics
from tests.edge.stream.test_import import fill, recorded
from tests.edge.stream.test_migration import RECORD
from tests.support import released
from tests.support.stream import START, Stream, event, full_disk, reading, readings, shipped
from tests.support.tables import run

MINUTE, HOUR, DAY = 60, 3600, 86_400
YEAR_2000 = 946_684_800
POISON = 123_456.0
CHANNELS, SENSORS = shipped()[0].spec.channels, shipped()[0].spec.sensors
RUNS = CycleSettings(running="running")
ENGINES = pytest.mark.parametrize("engine", range(10))


def timed(documents, start=START, every=HOUR):
    return [each | {"time": start + every * at} for at, each in enumerate(documents)]


def as_runs(documents):
    """Two samples for each timed reading: a minute's run, and its stop."""
    samples = []
    for document in documents:
        tags = {name: value for name, value in document.items() if name != "cycle"}
        samples += [tags | {"running": 1}, {"time": document["time"] + MINUTE, "running": 0}]
    return samples


def live(stream, documents, every=HOUR, engine="7"):
    """They arrive one by one, whatever their times say, and are taken 25 at a time."""
    for start in range(0, len(documents), 25):
        batch = []
        for document in documents[start : start + 25]:
            stream.now += every
            batch.append(stream.message(document, engine))
        stream.process(batch)
    return settled(stream, engine)


def live_runs(stream, documents, engine="7"):
    return live(stream, as_runs(documents), HOUR / 2, engine)


def settled(stream, engine="7"):
    for _ in range(3):
        stream.maintain(1)
    return stream.all.retained("alert", engine)


def reconfigure(stream, **options):
    stream.options |= options
    stream.restart()
    stream.connect()
    return settled(stream)


def lengths(stream, engine="7"):
    return [len(kept) for _, kept in stream.lives(engine)]


def listed(stream):
    with JournalReader(stream.folder) as reader:
        return reader.engine_ids()


def calls(work):
    """A measure of work that does not depend on the machine's load."""
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


@ENGINES
@pytest.mark.parametrize("earlier_life", [False, True])
def test_a_clock_resets_and_a_reading_is_lost_with_it(gateway, failing, engine, earlier_life):
    stream, life = gateway(), failing[engine]
    if earlier_life:
        live(stream, [*timed(failing[engine - 1]), event("overhaul", len(failing[engine - 1]))])
    live(stream, timed(life[:80], stream.now + HOUR))
    assert live(stream, timed(life[81:], YEAR_2000))["level"] == "critical"
    assert lengths(stream)[earlier_life:] == [len(life) - 1]


@ENGINES
@pytest.mark.parametrize("fault", ["reset", "ahead"])
def test_the_clock_of_samples_goes_wrong(gateway, failing, engine, fault):
    life = timed(failing[engine])
    if fault == "reset":
        life[80:] = timed(life[80:], YEAR_2000)
    else:
        life[50:80] = timed(life[50:80], START + 30 * DAY)
    assert live_runs(gateway(cycles=RUNS), life)["level"] == "critical"


def test_a_clock_that_was_reset_at_an_overhaul_before_the_upgrade(failing, tmp_path):
    documents = [
        *timed(failing[0][:60], START - 99 * DAY),
        event("overhaul", 60),
        *timed(failing[1], YEAR_2000),
    ]
    batch = [(f"engines/7/{'event' if 'event' in each else 'cycle'}", each) for each in documents]
    state = tmp_path / "state"
    released.python(released.unpack(tmp_path), "-c", RECORD, state, START, input=json.dumps([batch]))
    stream = Stream(state, shipped()[1])
    with closing(stream.journal):
        assert stream.connect().retained("alert")["level"] == "critical"
        assert lengths(stream) == [60, len(failing[1])]


def test_a_life_that_reaches_max_cycles_is_still_watched(gateway, failing):
    stream, life = gateway(limits={"max_cycles": 100}), failing[0]
    alert = live(stream, timed(life))
    assert (alert["level"], alert["blind"], alert["life"]) == ("critical", False, 1)
    assert stream.all.retained("rul")["cycle"] == len(life)


@ENGINES
def test_samples_of_all_sensors_but_one_stop(gateway, failing, engine):
    life = timed(failing[engine])
    life[60:] = [
        {name: value for name, value in each.items() if name not in SENSORS[1:]} for each in life[60:]
    ]
    alert = live_runs(gateway(cycles=RUNS), life)
    assert alert["level"] != "ok"
    assert alert["blind"] or alert["failed_sensors"]


@pytest.mark.parametrize("dated", [timed, list])
@pytest.mark.parametrize("after", [0, 1, 8])
def test_a_stray_first_cycle_does_not_bring_on_a_waiting_overhaul(gateway, failing, dated, after):
    stream, life = gateway(), failing[0]
    documents = dated([*life[: len(life) - after], failing[1][0], *life[len(life) - after :]])
    documents.insert(len(life) - after, event("overhaul", len(life) - after + 38))
    assert live(stream, documents)["level"] == "critical"
    assert lengths(stream) == [len(life)]


@pytest.mark.parametrize("dated", [timed, list])
def test_two_strays_before_a_failure_leave_one_failed_life(stream, dated):
    strays = [reading(2, seed=1), reading(168, seed=1)]
    live(stream, [*dated(readings(1, 170) + strays + readings(171, 190)), event("failure", 190)])
    assert stream.spans() == [(1, 1, 190, "failed")]


def test_an_engine_whose_running_flag_never_falls_is_listed_with_the_reason(gateway, failing):
    stream = gateway(cycles=RUNS)
    samples = as_runs(timed(failing[0][:160], every=6 * HOUR))[::2]
    alert = live(stream, samples, 6 * HOUR)
    assert (alert["level"], alert["blind"], listed(stream)) == ("warning", True, ["7"])
    assert "running" in alert["blind_reason"]


@pytest.mark.parametrize("rule", [{"every": "1h"}, {"running": "running"}, {}], ids=str)
def test_a_dead_sources_retained_values_make_no_cycles(gateway, rule):
    settings = Settings(feed={"format": "tags"}, topics={"cycle": "plant/{engine}/{tag}"})
    stream = gateway(cycles=CycleSettings(**rule), feed=settings.feed, topics=Topics(settings.topics))

    def send(tags, **marks):
        stream.process(
            [
                Incoming(f"plant/7/{tag}", str(value).encode(), stream.now, **marks)
                for tag, value in tags.items()
            ]
        )
        return settled(stream)

    for document in readings(1, 12):
        for tags in ({"running": 0}, last := document | {"running": 1}):
            stream.now += HOUR / 2
            send(tags)
    stream.maintain(30 * DAY)
    before = lengths(stream)
    for _ in range(3):
        stream.now += DAY
        reconfigure(stream)
        assert send(last, retained=True)["stale"]
    assert lengths(stream) == before


def test_a_new_mapping_keeps_what_was_imported_among_samples(gateway, failing):
    stream, life = gateway(cycles=CycleSettings()), timed(failing[0], START - 200 * MINUTE, MINUTE)
    stream.send(*life[:40], *life[140:], {"cycle": len(life) + 1, "time": START})
    settled(stream)
    fill(stream, recorded(1, life[40:140]))
    assert lengths(stream) == [182]
    reconfigure(stream, feed=FeedSettings(tags={"OilT": "oil_temp"}))
    assert lengths(stream) == [182]


@pytest.mark.parametrize(
    "change",
    [
        {"feed": FeedSettings(tags={"OilT": "oil_temp"})},
        {"cycles": CycleSettings(running="running", settle="5s")},
    ],
    ids=["mapping", "settle"],
)
def test_corrections_outlast_new_settings_for_samples(gateway, failing, change):
    stream, life = gateway(cycles=RUNS), timed(failing[0], START - DAY, 2 * MINUTE)
    for engine in ("7", "O8"):
        live(stream, as_runs(life), 0, engine)
    stream.send(event("forget"))
    stream.send(event("rename", to="8"), engine="O8")
    assert reconfigure(stream, **change) is None
    assert (listed(stream), lengths(stream, "8")) == (["8"], [182])
    assert [settled(stream, engine) and settled(stream, engine)["level"] for engine in ("O8", "8")] == [
        None,
        "critical",
    ]


@pytest.mark.parametrize(
    "place", [{"cycle": 348}, {"time": START - DAY + 173.9 * 3 * MINUTE}, {"id": "now"}], ids=str
)
def test_an_overhaul_stays_at_its_moment_when_cycles_are_renumbered(gateway, failing, place):
    """Each run of the first life has a false start, which the new `settle` leaves out."""
    stream = gateway(cycles=RUNS)
    documents = timed(failing[1][:174] + failing[0], START - DAY, 3 * MINUTE)
    starts = [each | {"time": each["time"] - 20} for each in as_runs(documents[:174])[::2]]
    stops = [{"time": each["time"] + 2, "running": 0} for each in starts]
    live(stream, sorted(as_runs(documents[:174]) + starts + stops, key=lambda each: each["time"]), 0)
    stream.send({"event": "overhaul", **place})
    live(stream, as_runs(documents[174:]), 0)
    assert lengths(stream) == [348, 182]
    alert = reconfigure(stream, cycles=CycleSettings(running="running", settle="10s"))
    assert (lengths(stream), alert["level"]) == ([174, 182], "critical")


def five_engines_that_failed_first(stream):
    """Each then has four preventive lives and a running one."""
    seeds = count()
    for life in range(6):
        for engine in "12345":
            documents = timed(readings(1, 150, next(seeds)), stream.now - 150, 1)
            ending = [event("overhaul" if life else "failure", time=stream.now)] if life < 5 else []
            stream.send(*documents, *ending, engine=engine)
        stream.now += DAY
    with stream.journal.transaction():
        stream.journal.fold()
    stream.journal.flush()


def outcomes(stream):
    return [life.outcome for engine in "12345" for life, _ in stream.lives(engine)]


def with_room_for(stream, share):
    limits = stream.options["limits"].model_copy(
        update={"max_journal_mb": share * stream.journal.used_bytes() / 2**20}
    )
    reconfigure(stream, limits=limits)


def test_preventive_lives_make_room_before_older_failures(stream):
    five_engines_that_failed_first(stream)
    with_room_for(stream, 0.7)
    for _ in range(9):
        stream.maintain(2 * MINUTE)
    found = outcomes(stream)
    assert (found.count("failed"), found.count("running")) == (5, 5)
    assert found.count("preventive") < 20


def test_undelivered_messages_push_no_history_out(stream):
    five_engines_that_failed_first(stream)
    with_room_for(stream, 1.2)
    before, used = outcomes(stream), stream.journal.used_bytes()
    for seed in range(40):
        rubbish = [json.dumps(each).encode()[:-1] for each in readings(1, 150, seed)]
        stream.processor.process([stream.message(each, "9") for each in rubbish])
        stream.now += 2 * MINUTE
        stream.processor.maintain(stream.now)
    assert sum(len(batch.messages) for batch in stream.journal.undelivered()) * 300 > used / 2
    assert outcomes(stream) == before


def test_damage_to_one_engine_is_found_and_costs_no_other(stream, tmp_path):
    for engine in "78":
        stream.send(*readings(1, 60), engine=engine)
    with stream.journal.transaction():
        stream.journal.fold()
    run("backup", copy := tmp_path / "copy", "--state-dir", stream.folder)
    good = copy.read_bytes()
    stream.journal.close()
    with closing(sqlite3.connect(stream.folder / FILE_NAME)) as database, database:
        query = "SELECT id, items FROM chunks WHERE name = '7' AND stream = 'values'"
        chunk, items = database.execute(query).fetchone()
        items = bytearray(items)
        items[len(items) // 2] ^= 1
        database.execute("UPDATE chunks SET items = ? WHERE id = ?", (items, chunk))

    with pytest.raises(UserError, match="damaged"):
        run("backup", copy, "--state-dir", stream.folder)
    assert copy.read_bytes() == good
    skips = [f"--skip={check}" for check in ("broker", "metrics", "model", "gpu")]
    doctor = CliRunner().invoke(ruld, ["doctor", "--state-dir", str(stream.folder), *skips])
    assert (doctor.exit_code, "damaged" in doctor.stdout) == (1, True)
    doctor = CliRunner().invoke(ruld, ["doctor", "--state-dir", str(stream.folder), *skips, "--skip=damage"])
    assert (doctor.exit_code, "partly damaged" in doctor.stdout) == (0, True)
    run("backup", rest := tmp_path / "rest", "--state-dir", stream.folder, "--even-if-damaged")
    export = CliRunner().invoke(ruld, ["export", "--state-dir", str(stream.folder)])
    assert [line[:2] for line in export.stdout.splitlines()[1:]] == ["8,"] * 60
    assert export.exit_code and "engine '7'" in str(export.exception)
    stream.start()
    stream.connect()
    sent = stream.process([stream.message(reading(61), engine) for engine in "78"])
    assert sent.retained("rul", "8")["cycle"] == 61
    before = rest.read_bytes()
    run("backup", rest, "--state-dir", stream.folder)
    assert rest.read_bytes() != before
    with pytest.raises(UserError, match="damaged"):
        run("backup", copy, "--state-dir", stream.folder)


def test_an_overhaul_costs_no_more_than_in_proportion_to_the_lives(open_stream):
    def cost(lives):
        stream = open_stream()
        documents = timed(
            [reading(1 + at % 6, at // 200, at % 200) for at in range(6 * lives)], START - DAY, 1
        )
        ended = [
            recorded(
                life + 1, documents[6 * life : 6 * life + 6], *[Event("overhaul", 6)] * (life < lives - 1)
            )
            for life in range(lives)
        ]
        fill(stream, *ended)
        found = calls(lambda: stream.send(event("overhaul", time=START)))
        assert stream.all.retained("alert")["life"] == lives + 1
        return found

    assert cost(990) <= 15 * cost(99)


def test_two_clocks_that_take_turns_cost_no_more_than_in_proportion_to_the_history(open_stream):
    def cost(cycles):
        stream = open_stream()
        documents = timed([reading(at + 1, at // 200, at % 200) for at in range(cycles + 2)], every=MINUTE)
        for document in documents[::2]:
            document["time"] -= 3 * MINUTE
        stream.now += cycles * MINUTE
        stream.send(*documents[:cycles])
        found = calls(lambda: [stream.send(each) for each in documents[cycles:]])
        assert (lengths(stream), stream.all.retained("rul")["cycle"]) == ([cycles + 2], cycles + 2)
        return found

    assert cost(10_000) <= 15 * cost(1000)


def test_a_fault_in_upkeep_is_logged_and_the_rest_goes_on(stream, caplog):
    stream.send(*readings(1, 5))
    with patch.object(stream.journal, "used_bytes", side_effect=ZeroDivisionError):
        stream.processor = type(stream.processor)(stream.journal, stream.serving)
        for _ in range(20):
            stream.now += HOUR
            stream.processor.maintain(stream.now)
        assert not stream.processor.pending
        assert stream.send(reading(6)).places[-1] == (1, 6)
        stream.maintain(30 * DAY)
        assert settled(stream)["stale"]
    assert any(each.levelno == logging.ERROR and each.exc_info for each in caplog.records)


def test_a_fault_in_one_engines_cycles_is_logged_and_costs_no_other(gateway, failing, caplog):
    stream, advance = gateway(cycles=RUNS), Assembler.advance

    def fails_on_a_value(self, before, samples):
        if POISON in samples.value:
            raise ZeroDivisionError
        return advance(self, before, samples)

    samples = as_runs(timed(failing[0][:20], START - DAY))
    with patch.object(Assembler, "advance", fails_on_a_value):
        poisoned = [stream.message(each | {"sensor_2": POISON}, "7") for each in samples]
        stream.process(poisoned + [stream.message(each, "8") for each in samples])
        settled(stream)
    assert lengths(stream, "8") == [20]
    assert any(each.levelno == logging.ERROR and each.exc_info for each in caplog.records)


def test_an_overhaul_that_cannot_be_stored_is_not_shown(gateway, failing):
    stream = gateway()
    live(stream, failing[0])
    shown, write_tail = [], stream.journal.write_tail

    def look_and_write():
        shown.append(stream.processor.views()[0].alert.level)
        write_tail()

    with patch.object(stream.journal, "write_tail", look_and_write), full_disk(), pytest.raises(JournalError):
        stream.send(event("overhaul", len(failing[0])))
    assert [*shown, stream.processor.views()[0].alert.level] == ["critical", "critical"]
