"""Reads a journal of format 2. It had the same streams, with shorter keys and few checksums."""

import sqlite3
from collections import defaultdict
from typing import Any

import numpy as np
import zstandard
from msgspec import Raw, Struct
from msgspec.structs import replace

from ruld.alerts.scoring import ModelBounds
from ruld.alerts.state import AlertState
from ruld.cycles.jobs import ROW
from ruld.cycles.samples import MICROSECONDS, text_value
from ruld.domain.readings import Source
from ruld.history.log import reading_fingerprints
from ruld.scoring.records import Record
from ruld.store.log import GATEWAY, KEY, LogWriter
from ruld.store.samples import SampleBlock, SampleLog, pack
from ruld.store.sealing import sealed

_OLD_KEY = np.dtype(KEY.descr[:5])
READINGS_AT_ONCE = 2**16


class _Record2(Struct):
    listed: bool
    alert: AlertState
    unsettled: bool
    owed: list[int]
    revising: list[int]
    strays: int
    estimated: bool


def convert(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    _copy_sealed(old, new)
    writer = LogWriter(new)
    writer.load()
    writer.fold()
    for name in writer.names("keys"):
        writer.set_aside_damage(name)
        _widen_keys(writer, name)
    _log_waiting_samples(writer)
    for name, record in writer.notes("record", _Record2).items():
        fields = record.listed, record.alert, record.listed, record.owed, record.revising
        reported = int(writer.keys(name)["serial"].max(initial=0)) if record.strays else 0
        writer.save_record(name, Record(*fields, reported=(reported,), estimated=record.estimated))
        if latest := writer.latest(name):  # its level stands, so that no alert falls or loses its episode
            writer.save_latest({name: replace(latest, digest=None if not record.unsettled else 0)})
    bounds = writer.note(GATEWAY, "models", dict[str, Any]) or {}
    writer.put_note(GATEWAY, "models", {name: ModelBounds.released(*each) for name, each in bounds.items()})
    writer.fold()


def _copy_sealed(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    for key, stream, name, count, items in old.execute("SELECT * FROM chunks"):
        row = key, stream, name, count, _sealed_if_sound(items, name, stream, count)
        new.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", row)
    for key, name, value in old.execute("SELECT * FROM notes"):
        new.execute("INSERT INTO notes VALUES (?, ?, ?)", (key, name, sealed(value, name, key)))
    for table in ("tail", "outbox"):
        rows = ((key, _sealed_if_sound(stored)) for key, stored in old.execute(f"SELECT * FROM {table}"))
        new.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows)


def _sealed_if_sound(stored: bytes, *whose: Any) -> bytes:
    """Only what was compressed had a checksum. With no seal, damage stays damage."""
    try:
        if not stored.startswith(b"\0"):
            zstandard.decompress(stored)
    except zstandard.ZstdError:
        return stored
    return sealed(stored, *whose)


def _widen_keys(writer: LogWriter, name: str) -> None:
    narrow = np.frombuffer(writer.raw(name, "keys"), _OLD_KEY)
    keys = np.zeros(len(narrow), KEY)
    for field in _OLD_KEY.names or ():
        keys[field] = narrow[field]
    for start in range(0, len(keys), READINGS_AT_ONCE):
        positions = np.arange(start, min(start + READINGS_AT_ONCE, len(keys)))
        keys["fingerprint"][positions] = reading_fingerprints(
            writer.readings(name, keys[positions], positions)
        )
    # A cycle has the time of its last sample. Any other reading was sent or imported.
    sampled = SampleLog(writer).times(name) / MICROSECONDS
    keys["source"][np.isin(keys["time"], sampled)] = Source.COUNTED
    writer.rewrite(name, "keys", [key.tobytes()[2:] for key in keys])


def _log_waiting_samples(writer: LogWriter) -> None:
    """Samples that had not been cut yet were kept in notes."""
    log, waiting = SampleLog(writer), defaultdict(list)
    for number in sorted(writer.notes("arrivals", Raw), key=int):
        for engine, *sample in writer.note(number, "arrivals", list[list[Any]]) or ():
            waiting[engine].append(sample)
        writer.put_note(number, "arrivals", None)
    for engine, samples in waiting.items():
        found = log.newest(engine)
        tags, texts = (list(found.tags), dict(found.texts)) if found else ([], {})
        tags += [tag for tag in dict.fromkeys(tag for tag, *_ in samples) if tag not in tags]
        texts |= {tag: value for tag, _, value in samples if isinstance(value, str)}
        rows = [
            (time, tags.index(tag), text_value(v) if isinstance(v, str) else v) for tag, time, v in samples
        ]
        log.append(engine, SampleBlock(pack(np.array(rows, ROW)), tuple(tags), texts))
