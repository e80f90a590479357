"""Promises 3 and 8 on the disk's side, and a change of model."""

import dataclasses
import json
import resource
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from ruld.cli import ruld
from ruld.model.backends.base import BackendError
from ruld.store.database import FILE_NAME
from ruld.store.journal import (
    FEWEST_FOLDED,
    MOST_LAYOUTS,
    Journal,
    JournalError,
    JournalInUse,
    JournalReader,
)
from tests.support.stream import Sent, estimate_alone, event, fingerprint, reading, readings, shipped


@contextmanager
def full_disk():
    """No file of this process can be written past its first byte."""
    limit, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limit[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)


def test_what_was_not_delivered_is_still_there_after_a_crash(stream, open_stream):
    stream.send(reading(1))
    parcels = stream.processor.process(
        [stream.message(each) for each in (reading(2), b"{", event("failure", 2))]
    )
    survivor = open_stream()
    survivor.journal.close()
    shutil.copytree(stream.folder, survivor.folder, dirs_exist_ok=True)  # the files as a crash leaves them
    survivor.start()
    assert survivor.journal.parcels() == parcels
    assert (len(Sent(parcels).estimates), len(Sent(parcels).alerts), len(Sent(parcels).rejections)) == (
        1,
        1,
        1,
    )


def test_the_outbox_is_read_in_order_and_emptied_in_any(stream):
    first, second, third = (stream.processor.process([stream.message(each)])[0] for each in readings(1, 3))
    assert stream.journal.parcels(after=first.id, limit=1) == [second]
    stream.journal.delivered([second.id])
    assert stream.journal.parcels() == [first, third]
    stream.journal.flush()
    stream.restart()
    assert stream.journal.parcels() == [first, third]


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
    assert troubled.process(batch).messages == calm.process(batch).messages
    assert (troubled.lives(), troubled.processor.totals) == (calm.lives(), calm.processor.totals)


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
            lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff")),
            "is damaged",
        ),
        (lambda path: path.rename(f"{path}-wal"), "is damaged"),
        (lambda path: run_sql(path, "PRAGMA application_id = 1"), "not a ruld journal"),
        (lambda path: run_sql(path, "PRAGMA user_version = 2"), "has format 2"),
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


def test_a_damaged_record_stops_the_stream_and_rejects_nothing(stream):
    stream.send(reading(1))
    run_sql(stream.folder / FILE_NAME, "UPDATE engines SET record = x'c1'")
    stream.restart()
    with pytest.raises(JournalError, match="ruld backup"):
        stream.send(reading(2))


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
        assert reader.names()[-1] == reader.lives("7")[0][1][-1].names[0] == f"key {last}"


def test_a_fleet_is_republished_after_folds_and_a_restart(stream):
    names, cycles = [str(name) for name in range(300)], FEWEST_FOLDED // 300 + 3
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
    new = dataclasses.replace(old, spec=replace(old.spec, sensors=sensors))
    documents = [each | {"oil": each["sensor_2"] + 0.3} for each in readings(1, 41)]
    before = stream.send(*documents[:40]).retained("rul")
    stream.processor.switch(new, fingerprint)
    expected = estimate_alone(documents[:40], fingerprint, spec=new.spec)["rul"]
    assert stream.maintain().retained("rul")["rul"] == expected != before["rul"]
    stream.processor.switch(old, fingerprint)
    assert stream.send(documents[40]).estimates[0]["rul"] == estimate_alone(documents, fingerprint)["rul"]


def test_ended_lives_go_whole_and_their_events_stay_applied(open_stream):
    stream = open_stream(limits={"max_lives": 2})
    stream.send(*readings(1, 9), event("overhaul", 9), *readings(1, 20, 1), event("failure", 20))
    stream.send(*readings(1, 5, 2), event("overhaul", 9), *readings(6, 12, 2))
    assert stream.spans() == [(2, 1, 20, "failed"), (3, 1, 12, "running")]


def test_a_journal_over_its_size_loses_the_oldest_ended_lives_first(open_stream):
    stream = open_stream()
    for name in ("old", "new"):
        stream.send(readings(1, 600), event("overhaul", 600), readings(1, 200, seed=1), engine=name)
        stream.now += 10
    stream.journal.flush()
    for megabytes, kept in [(stream.journal.used_bytes() / 2**20 - 0.03, [1, 2]), (0.001, [1, 1])]:
        stream.options["limits"] = stream.options["limits"].model_copy(update={"max_journal_mb": megabytes})
        stream.restart()
        stream.maintain()
        stream.maintain()
        assert [len(stream.lives(name)) for name in ("old", "new")] == kept
