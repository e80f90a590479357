"""Promises 3 and 8 on the disk's side, and a change of model."""

import dataclasses
import json
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from ruld.cli import ruld
from ruld.daemon.serving import Serving
from ruld.errors import BackendError
from ruld.history.log import EngineLog
from ruld.store.checking import examine
from ruld.store.database import FILE_NAME
from ruld.store.journal import Journal, JournalError, JournalInUse, JournalReader
from ruld.store.log import MOST_LAYOUTS
from tests.support.stream import (
    Sent,
    Stream,
    estimate_alone,
    event,
    fingerprint,
    full_disk,
    life_of,
    reading,
    readings,
    shipped,
)


def test_what_was_not_delivered_is_still_there_after_a_crash(stream, open_stream):
    stream.send(reading(1))
    outgoing = stream.processor.process(
        [stream.message(each) for each in (reading(2), b"{", event("failure", 2))]
    )
    survivor = open_stream()
    survivor.journal.close()
    shutil.copytree(stream.folder, survivor.folder, dirs_exist_ok=True)  # the files as a crash leaves them
    survivor.start()
    assert survivor.journal.undelivered() == outgoing
    assert (len(Sent(outgoing).estimates), len(Sent(outgoing).alerts), len(Sent(outgoing).rejections)) == (
        1,
        1,
        1,
    )


def test_the_outbox_is_read_in_order_and_emptied_in_any(stream):
    first, second, third = (stream.processor.process([stream.message(each)])[0] for each in readings(1, 3))
    assert stream.journal.undelivered(after=first.id, limit=1) == [second]
    stream.journal.delivered([second.id])
    assert stream.journal.undelivered() == [first, third]
    stream.journal.flush()
    stream.restart()
    assert stream.journal.undelivered() == [first, third]


def test_a_batch_that_fails_changes_nothing_and_can_be_tried_again(open_stream):
    troubled, calm = open_stream(), open_stream()
    documents = [reading(6), reading(3), b"{", event("overhaul", 6), reading(1, seed=1, new_key=1)]
    batch = [calm.message(each, name) for each in documents for name in ("7", "new")]
    for each in (troubled, calm):
        each.send(*readings(1, 2), *readings(4, 5))
    with full_disk(), pytest.raises(JournalError, match="cannot use the journal"):
        troubled.process(batch)
    troubled.infer = lambda inputs: 1 / 0
    with pytest.raises(BackendError):
        troubled.process(batch)
    troubled.infer = fingerprint
    calm.restart()
    assert troubled.process(batch).messages == calm.process(batch).messages
    assert (troubled.spans(), troubled.processor.totals.readings) == (
        calm.spans(),
        4 + calm.processor.totals.readings,
    )


def test_a_second_daemon_is_refused(stream):
    with pytest.raises(JournalInUse, match="another ruld"):
        Journal(stream.folder)
    assert stream.send(reading(1)).estimates


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda path: path.write_bytes(b"not a database" * 500), "is damaged"),
        (lambda path: path.write_bytes(b""), "is damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes()[:2048].ljust(path.stat().st_size, b"\xff")),
            "is damaged",
        ),
        (lambda path: path.rename(f"{path}-wal"), "is damaged"),
        (lambda path: run_sql(path, "PRAGMA application_id = 1"), "not a ruld journal"),
        (lambda path: run_sql(path, "PRAGMA user_version = 4"), "has format 4"),
    ],
)
def test_a_journal_that_cannot_be_read_is_left_alone(stream, damage, complaint):
    stream.send(*readings(1, 5))
    stream.journal.close()
    damage(stream.folder / FILE_NAME)
    before = {path: path.read_bytes() for path in stream.folder.iterdir()}
    with pytest.raises(JournalError, match=complaint):
        Journal(stream.folder)
    assert {path: path.read_bytes() for path in before} == before


def stored_values(path):
    with closing(sqlite3.connect(path)) as database:
        chunks = database.execute("SELECT 'chunks', 'items', rowid, items FROM chunks WHERE name = '7'")
        notes = database.execute("SELECT 'notes', 'value', rowid, value FROM notes WHERE name = '7'")
        return [*chunks, *notes]


def test_damage_to_any_part_of_one_engine_is_found_and_costs_only_that_engine(open_stream, tmp_path):
    sound, worn = open_stream(infer=shipped()[1]), len(life_of(0)) - 8
    for first, last in ((1, 100), (101, worn)):
        for name in "78":
            sound.send(*readings(first, last), event("note", note=str(last)), engine=name)
        sound.processor.prepare_to_stop()
    sound.journal.close()
    parts = stored_values(sound.folder / FILE_NAME)
    assert len(parts) >= 12
    for number, (table, column, row, value) in enumerate(parts):
        state = shutil.copytree(sound.folder, tmp_path / f"damaged-{number}")
        flipped = bytearray(value)
        flipped[len(value) // 2] ^= 1
        with closing(sqlite3.connect(state / FILE_NAME, isolation_level=None)) as database:
            database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (bytes(flipped), row))
        assert "engine 7" in examine(state).damage
        stream = Stream(state, infer=shipped()[1])
        with stream.journal:
            stream.connect()
            for name in "78":
                sent = stream.send(event("note", note="read"), *readings(worn + 1, worn + 4), engine=name)
                assert (sent.retained("rul", name)["cycle"], sent.rejections) == (worn + 4, [])
            assert {alert["level"] for alert in stream.all.alerts} == {"critical"}
            assert stream.spans("8") == [(1, 1, worn + 4, "running")]
            stream.processor.prepare_to_stop()
        assert "engine 7" in examine(state).damage


def test_a_damaged_commit_costs_only_itself(stream):
    for first in (1, 11, 21):
        stream.send(*readings(first, first + 9))
    stream.journal.close()
    run_sql(stream.folder / FILE_NAME, "UPDATE tail SET entries = substr(entries, 2) WHERE id = 2")
    assert "recent input" in examine(stream.folder).damage
    stream.start()
    assert stream.send(reading(31)).retained("rul")["cycle"] == 31
    assert len(stream.lives()[0][1]) == 21
    assert "recent input" in examine(stream.folder).damage


def test_an_engine_whose_newest_readings_may_be_lost_is_blind_until_its_next(open_stream):
    stream, worn = open_stream(infer=shipped()[1]), len(life_of(0)) - 8
    assert stream.send(*readings(1, 60)).retained("alert")["level"] == "ok"
    assert stream.send(*readings(61, worn)).retained("alert")["level"] == "critical"
    stream.journal.close()
    run_sql(stream.folder / FILE_NAME, "UPDATE tail SET entries = substr(entries, 2) WHERE id = 2")
    stream.start()
    alert = stream.connect().retained("alert")
    assert (alert["level"], "damaged" in alert["blind_reason"]) == ("warning", True)
    alert = stream.send(*readings(worn + 1, worn + 5)).retained("alert")
    assert (alert["level"], alert["blind"]) == ("critical", False)
    with JournalReader(stream.folder) as reader:
        assert reader.has_lost("7")


@pytest.mark.parametrize("stream_name", ["layouts", "spare layouts", "texts"])
def test_damage_to_the_names_of_channels_costs_no_reading(stream, stream_name):
    stream.send(*readings(1, 9, crew="A"))
    stream.processor.prepare_to_stop()
    stream.journal.close()
    run_sql(
        stream.folder / FILE_NAME,
        f"UPDATE chunks SET items = substr(items, 2) WHERE stream = '{stream_name}'",
    )
    stream.start()
    assert stream.send(reading(10, oil=1, crew="B")).places == [(1, 10)]
    ((_, kept),) = stream.lives()
    assert (len(kept), "sensor_2" in kept[0].names, "oil" in kept[-1].names) == (10, True, True)
    assert "names of channels" in examine(stream.folder).damage


def test_after_a_clean_stop_the_next_reading_needs_no_history(open_stream, monkeypatch):
    stopped, running = open_stream(), open_stream()
    for each in (stopped, running):
        each.send(*readings(1, 40), event("overhaul", 40), *readings(1, 50, seed=1))
    stopped.processor.prepare_to_stop()
    stopped.restart()
    monkeypatch.setattr(stopped.journal, "keys", lambda name: 1 / 0)
    assert stopped.send(reading(51, seed=1)).messages == running.send(reading(51, seed=1)).messages


def test_a_backup_made_while_running_resumes_the_stream(stream, open_stream, tmp_path):
    stream.send(*readings(1, 40))
    result = CliRunner().invoke(ruld, ["backup", str(tmp_path / "copy"), "--state-dir", str(stream.folder)])
    assert result.exit_code == 0, result.exception
    restored = open_stream()
    restored.journal.close()
    (tmp_path / "copy").replace(restored.folder / FILE_NAME)
    restored.start()
    assert restored.send(reading(41)).estimates == stream.send(reading(41)).estimates


def test_a_backup_cannot_replace_the_journal(stream):
    arguments = ["backup", str(stream.folder / FILE_NAME), "--state-dir", str(stream.folder)]
    assert "own files" in str(CliRunner().invoke(ruld, arguments).exception)


def test_raw_readings_are_kept_with_their_unknown_keys(stream):
    stream.send(reading(1, oil=3.5, crew={"name": "Åsa"}, sensor_3=None))
    ((_, (stored,)),) = stream.lives()
    numbers = dict(zip(stored.names, stored.unpack(), strict=True))
    assert (numbers["oil"], json.loads(stored.extra)) == (3.5, {"crew": {"name": "Åsa"}})
    assert numbers["sensor_3"] != numbers["sensor_3"]


def test_more_layouts_than_the_table_holds(stream):
    last = MOST_LAYOUTS + 5
    stream.send([{"cycle": cycle, f"key {cycle}": 1} for cycle in range(1, last + 1)])
    with JournalReader(stream.folder) as reader:
        assert (
            reader.reading_keys()[0][-1] == reader.story("7").lives[0].readings[-1].names[0] == f"key {last}"
        )


def test_a_fleet_is_republished_after_folds_and_a_restart(stream, monkeypatch):
    monkeypatch.setattr("ruld.store.streams.LONGEST_TAIL", 200_000)
    names, cycles = [str(name) for name in range(100)], 13
    for document in readings(1, cycles):
        stream.process([stream.message(document, name) for name in names])
    retained = {message.topic: message.payload for message in stream.all.messages}
    stream.restart()
    assert not stream.maintain().messages
    assert len(stream.processor.views()) == len(names)
    for _ in range(2):
        assert sorted((each.topic, each.payload) for each in stream.connect().messages) == sorted(
            retained.items()
        )


def test_a_new_model_rebuilds_each_engine_under_its_own_tables(stream):
    old = shipped()[0]
    sensors = ("oil", *old.spec.sensors[1:])
    new = dataclasses.replace(
        old, spec=replace(old.spec, sensors=sensors), manifest=replace(old.manifest, name="new")
    )
    documents = [each | {"oil": each["sensor_2"] + 0.3} for each in readings(1, 41)]
    before = stream.send(*documents[:40]).retained("rul")
    stream.processor.switch(Serving.of_bundle(new, fingerprint))
    expected = estimate_alone(documents[:40], fingerprint, spec=new.spec)["rul"]
    assert stream.maintain().retained("rul")["rul"] == expected != before["rul"]
    stream.processor.switch(Serving.of_bundle(old, fingerprint))
    assert stream.send(documents[40]).estimates[0]["rul"] == estimate_alone(documents, fingerprint)["rul"]


def test_ended_lives_go_whole_and_their_events_stay_applied(open_stream):
    stream = open_stream(limits={"max_lives": 2})
    stream.send(*readings(1, 9), event("overhaul", 9), *readings(1, 20, 1), event("failure", 20))
    stream.send(*readings(1, 5, 2), event("overhaul", 9), *readings(6, 12, 2))
    assert stream.spans() == [(2, 1, 20, "failed"), (3, 1, 12, "running")]


def test_a_failure_is_pruned_last_and_never_in_silence(open_stream):
    stream = open_stream(limits={"max_lives": 2})
    stream.send(*readings(1, 9), event("failure", 9), *readings(1, 20, 1), *readings(1, 30, 2))
    assert (stream.spans(), stream.all.reasons) == ([(1, 1, 9, "failed"), (3, 1, 30, "running")], [])
    stream.send(event("failure", 30), *readings(1, 5, 3))
    assert stream.spans() == [(3, 1, 30, "failed"), (4, 1, 5, "running")]
    assert (stream.all.reasons, stream.processor.totals.pruned_lives) == (["pruned_failure"], 2)


def test_many_short_restarts_cost_no_history(stream):
    stream.send(*readings(1, 90), event("failure", 90))
    stream.send(*(reading(cycle, seed=1, row=4 * n + cycle) for n in range(30) for cycle in (1, 2, 3, 4)))
    assert (stream.spans()[0], len(stream.spans())) == ((1, 1, 90, "failed"), 31)


def test_a_journal_over_its_size_loses_what_is_least_worth_keeping_first(open_stream):
    stream, names = open_stream(), ("failed", "old", "new", "forgotten")
    for name in names:
        ending = event("failure" if name == "failed" else "overhaul", 600)
        stream.send(readings(1, 600), ending, readings(1, 20, seed=1), engine=name)
        stream.now += 10
    stream.send(event("forget"), engine="forgotten")
    with stream.journal.transaction():
        stream.journal.fold()
    for kept in ([620, 620, 620, 0], [620, 20, 620, 0], [620, 20, 20, 0], [20, 20, 20, 0]):
        assert not stream.all.rejections
        stream.journal.flush()
        megabytes = (stream.journal.used_bytes() - 8000) / 2**20
        stream.options["limits"] = stream.options["limits"].model_copy(update={"max_journal_mb": megabytes})
        stream.restart()
        stream.maintain()
        assert [len(stream.journal.keys(name)) for name in names] == kept
    assert stream.all.reasons == ["pruned_failure"]
    assert stream.spans("old") == [(2, 1, 20, "running")]


def test_each_estimate_and_alert_is_kept_as_first_published(stream):
    first = stream.send(*readings(1, 9), *readings(11, 20))
    late = stream.send(reading(10)).estimates[0]
    with JournalReader(stream.folder) as reader:
        (life,) = reader.story("7").lives
        kept = json.loads(msgspec.json.encode(life.estimates))
        assert kept == [*first.estimates[:9], late, *first.estimates[9:]]
        assert [alert.id for _, alert in life.alerts] == [alert["id"] for alert in stream.all.alerts]
        assert reader.views() == stream.processor.views()


def test_an_engine_that_cannot_be_rebuilt_holds_up_no_other(stream, monkeypatch, caplog):
    for name in "abc":
        stream.send(reading(1), engine=name)
    derive = EngineLog.derivation.func
    monkeypatch.setattr(
        EngineLog, "derivation", property(lambda log: derive(log) if log.name != "b" else 1 / 0)
    )
    stream.processor.switch(Serving.of_bundle(shipped()[0], fingerprint, horizons=(7,)))
    sent = stream.maintain()
    assert {each["engine"] for each in sent.estimates} >= {"a", "c"}
    assert (sent.retained("alert", "b")["blind"], "'b' meets a fault" in caplog.text) == (True, True)
