"""Reads a journal of format 1, which kept lives and not a log."""

import sqlite3
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ruld.alerts.state import Alert, AlertEvidence, AlertState, Standing
from ruld.domain.levels import Level
from ruld.domain.lives import MAX_GAP, Origin
from ruld.domain.readings import Event, Reading
from ruld.history.importing import Added, RecordedLife, add_lives
from ruld.history.log import EngineLog
from ruld.history.records import LoggedEvent
from ruld.scoring.records import Latest, Record
from ruld.store.log import LogWriter
from ruld.store.sealing import Compressor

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


def convert(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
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
    pack = Compressor().pack
    batches = old.execute("SELECT id, messages FROM outbox ORDER BY id")
    new.executemany("INSERT INTO outbox VALUES (?, ?)", ((key, pack(messages)) for key, messages in batches))


def _convert_engine(writer: LogWriter, name: str, engine: _Engine1, lives: list[RecordedLife]) -> None:
    for event in engine.pruned_events:
        serial = writer.next_serial()
        writer.add_event(name, LoggedEvent(serial, event, 0, serial, spent=True))
    add_lives(writer, EngineLog(writer, name, MAX_GAP), lives, MAX_GAP, Added())
    log, old, waiting = EngineLog(writer, name, MAX_GAP), engine.alert, [each.reading for each in engine.held]
    held = writer.next_serials(len(waiting)).tolist()
    writer.add_readings(name, held, waiting)
    standing = Standing(old.sent.life if old.sent else 1)
    alert = AlertState(
        AlertEvidence(old.wear, old.suspects, old.failed),
        standing,
        old.stale,
        serial=old.serial,
        sent=old.sent,
    )
    record = Record(
        bool(len(log)), alert, unsettled=bool(len(log)), owed=held, estimated=old.wear is not None
    )
    writer.save_record(name, record)
    if len(log):  # the stored level stands for these readings, so that each alert keeps its episode
        writer.save_latest({name: Latest(None, None, 0, digest=None)})
        if old.sent:
            writer.add_alert(name, int(log.serials[log.derivation.rows[-1]]), old.sent)


def _merge(writer: LogWriter, name: str, heir: Record) -> None:
    serial = writer.next_serial()
    rename = LoggedEvent(serial, Event("rename", to=name.strip()), 0, serial)
    writer.add_event(name, rename)
    writer.add_event(name.strip(), replace(rename, source=name))
    writer.save_record(name, Record(listed=False))
    has_readings = len(EngineLog(writer, name.strip(), MAX_GAP)) > 0
    writer.save_record(name.strip(), replace(heir, listed=has_readings, unsettled=has_readings))
