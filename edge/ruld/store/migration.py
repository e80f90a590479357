"""Reads a journal of format 1 into the current format.

The old file is only read. The new one is made beside it, and takes its place in one step once it is whole and
on disk, so a kill or a full disk at any point leaves a journal that the old release still reads.
"""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ruld.alerts.state import Alert, AlertEvidence, AlertState, Standing
from ruld.domain.levels import Level
from ruld.domain.lives import MAX_GAP, Origin
from ruld.domain.readings import Event, Reading
from ruld.fleet.cursors import legs_of
from ruld.fleet.importing import Added, RecordedLife, add_lives
from ruld.fleet.log import EngineLog
from ruld.fleet.records import Latest, LoggedEvent, Record
from ruld.store import database
from ruld.store.log import LogWriter
from ruld.store.streams import Compressor

log = logging.getLogger(__name__)

KEPT_COPY = "journal-1.sqlite3"
_READING = "cycle, layout, numbers, received, stated_time, extra"


class _Life1(Struct):
    key: int
    number: int
    origin: Origin
    events: list[Event]


class _Held1(Struct):
    reading: Reading


class _Alert1(Struct):
    wear: Level | None
    stale: bool
    suspects: dict[str, int]
    failed: tuple[str, ...]
    serial: int
    sent: Alert | None


class _Engine1(Struct):
    lives: list[_Life1]
    held: list[_Held1]
    pruned_events: list[Event]
    alert: _Alert1


def upgrade(path: Path) -> None:
    """Call this with the lock held. The old file stays, as KEPT_COPY."""
    if not path.exists():
        return
    with closing(database.open_for_reading(path)) as old:
        if database.format_of(old) == database.FORMAT_VERSION:
            return
    log.info("upgrading the journal; the old one is kept as %s", path.with_name(KEPT_COPY))
    with database.replacing(path) as new:
        with closing(database.open_for_writing(path)) as old:
            _convert(old, new)
            # The new file must not inherit a write-ahead log, and the kept copy must need none.
            if old.execute("PRAGMA journal_mode = DELETE").fetchone()[0] != "delete":
                raise sqlite3.OperationalError("another program has it open")
        path.with_name(KEPT_COPY).unlink(missing_ok=True)
        os.link(path, path.with_name(KEPT_COPY))


def temporary_copy(old: sqlite3.Connection) -> sqlite3.Connection:
    new = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    _convert(old, new)
    return new


def _convert(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    new.executescript(database.SCHEMA)
    new.execute("BEGIN")
    writer = LogWriter(new)
    writer.load()
    layouts = dict(old.execute("SELECT id, names FROM layouts"))
    names: dict[Any, tuple[str, ...]] = {}
    recent: dict[int, list[Any]] = {}
    for life, *row in old.execute(f"SELECT life, {_READING} FROM recent"):
        recent.setdefault(life, []).append(row)

    def readings(life: int) -> list[Reading]:
        rows = [
            *old.execute(f"SELECT {_READING} FROM readings WHERE life = ?", (life,)),
            *recent.pop(life, ()),
        ]
        for layout in {row[1] for row in rows} - names.keys():
            names[layout] = msgspec.json.decode(layouts.get(layout, layout), type=tuple[str, ...])
        return [Reading(row[0], names[row[1]], *row[2:]) for row in sorted(rows, key=lambda row: row[0])]

    # Space around an id is no part of it now, so `"4 "` becomes 4, or is merged into it.
    engines = sorted(old.execute("SELECT id, record FROM engines"), key=lambda row: len(row[0]))
    for name, stored in engines:
        engine = msgspec.msgpack.decode(stored, type=_Engine1)
        lives = [
            RecordedLife(life.number, life.origin, readings(life.key), life.events) for life in engine.lives
        ]
        heir = writer.record(name.strip())
        _convert_engine(writer, name if heir else name.strip(), engine, lives)
        if heir:
            _merge(writer, name, heir)
    writer.write_tail()
    squeeze = Compressor().squeeze
    parcels = old.execute("SELECT id, messages FROM outbox ORDER BY id")
    new.executemany(
        "INSERT INTO outbox VALUES (?, ?)", ((key, squeeze(messages)) for key, messages in parcels)
    )
    new.execute("COMMIT")


def _convert_engine(writer: LogWriter, name: str, engine: _Engine1, lives: list[RecordedLife]) -> None:
    for event in engine.pruned_events:
        serial = writer.next_serial()
        writer.add_event(name, LoggedEvent(serial, event, 0, serial, spent=True))
    add_lives(writer, EngineLog(writer, name, MAX_GAP), lives, MAX_GAP, Added())
    legs, old = legs_of(EngineLog(writer, name, MAX_GAP)), engine.alert
    held = [writer.add_reading(name, each.reading) for each in engine.held]
    standing = Standing(old.sent.life if old.sent else 1)
    alert = AlertState(
        AlertEvidence(old.wear, old.suspects, old.failed), standing, old.stale, 0, old.serial, old.sent
    )
    record = Record(bool(legs), alert, unsettled=bool(legs), owed=held, estimated=old.wear is not None)
    writer.save_record(name, record)
    if legs:  # the stored level stands for these readings, so that each alert keeps its episode
        writer.save_latest(
            name, Latest(None, None, 0, None, len(legs[-1].serials), int(legs[-1].digests[-1]))
        )
        if old.sent:
            writer.add_alert(name, int(legs[-1].serials[-1]), old.sent)


def _merge(writer: LogWriter, name: str, heir: Record) -> None:
    serial = writer.next_serial()
    rename = LoggedEvent(serial, Event("rename", to=name.strip()), 0, serial)
    writer.add_event(name, rename)
    writer.add_event(name.strip(), replace(rename, source=name))
    writer.save_record(name, Record(listed=False))
    has_readings = len(EngineLog(writer, name.strip(), MAX_GAP)) > 0
    writer.save_record(name.strip(), replace(heir, listed=has_readings, unsettled=has_readings))
