"""The journal: raw readings, each engine's record, and the messages not yet delivered.

- It is the truth. Every estimate can be worked out again from it, under any bundle.
- A reading is first appended to `recent`, which costs no random write. Those rows are folded into
  `readings`, which is in order of life and cycle, once there are many, or before their life is read.
- An engine's record is not written for each reading, so the open life's extent in it may be behind.
"""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ruld.domain.readings import Reading
from ruld.lives.records import Engine, Life
from ruld.store import database
from ruld.store.database import JournalError, JournalInUse
from ruld.wire.messages import Outgoing, Parcel

__all__ = ["Journal", "JournalError", "JournalInUse", "JournalReader"]

ROWS_A_PAGE = 16  # a fold waits for about this many rows of each life
FEWEST_FOLDED, MOST_FOLDED = 2**13, 2**17
MOST_LAYOUTS = 1024  # past this, a reading carries its own names

_COLUMNS = "cycle, layout, numbers, received, stated_time, extra"
_LISTED_RECENT = "json_each(?) AS listed CROSS JOIN recent ON recent.rowid = listed.value"
_pack = msgspec.msgpack.Encoder().encode
_unpack_engine = msgspec.msgpack.Decoder(Engine).decode
_unpack_messages = msgspec.msgpack.Decoder(list[Outgoing]).decode
_unpack_names = msgspec.json.Decoder(tuple[str, ...]).decode


class _Tables:
    """What reading and writing have in common."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._db = path, connection

    def _index(self) -> None:
        stored = self._db.execute("SELECT id, names FROM layouts")
        self._names: dict[int, tuple[str, ...]] = {layout: _unpack_names(names) for layout, names in stored}
        self._unfolded: defaultdict[int, array[int]] = defaultdict(partial(array, "q"))  # rowids, by life
        for rowid, life in self._db.execute("SELECT rowid, life FROM recent"):
            self._unfolded[life].append(rowid)

    def engine_ids(self) -> list[str]:
        with database.explained(self.path):
            return [name for (name,) in self._db.execute("SELECT id FROM engines ORDER BY id")]

    def _record(self, engine_id: str) -> Engine:
        row = self._db.execute("SELECT record FROM engines WHERE id = ?", (engine_id,)).fetchone()
        if row is None:
            raise KeyError(engine_id)
        return _unpack_engine(row[0])

    def _folded_history(self, life: Life) -> list[Reading]:
        query = f"SELECT {_COLUMNS} FROM readings WHERE life = ? ORDER BY cycle"
        return self._readings(self._db.execute(query, (life.key,)))

    def _readings(self, rows: Iterable[Any]) -> list[Reading]:
        known = self._names.get
        return [
            Reading(cycle, known(layout) or self._rare_names(layout), numbers, received, stated, extra)
            for cycle, layout, numbers, received, stated, extra in rows
        ]

    def _rare_names(self, layout: int | str) -> tuple[str, ...]:
        return _unpack_names(layout) if isinstance(layout, str) else self._names[layout]


class JournalReader(_Tables):
    """The journal as it was when this was opened. It takes no lock, so the daemon may be running."""

    def __init__(self, state_dir: Path) -> None:
        path = state_dir / database.FILE_NAME
        with database.explained(path), ExitStack() as undo:
            super().__init__(path, database.open_for_reading(path))
            undo.callback(self.close)
            self._db.execute("BEGIN")
            self._index()
            undo.pop_all()

    def __enter__(self) -> "JournalReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def check(self) -> None:
        with database.explained(self.path):
            database.check(self._db, self.path)

    def names(self) -> list[str]:
        """Every key under which any reading has a number, in order of first use."""
        layouts = list(self._names.values())
        if len(layouts) >= MOST_LAYOUTS:
            query = "SELECT DISTINCT layout FROM {} WHERE typeof(layout) = 'text'"
            with database.explained(self.path):
                for table in ("readings", "recent"):
                    layouts += (_unpack_names(names) for (names,) in self._db.execute(query.format(table)))
        return list(dict.fromkeys(name for names in layouts for name in names))

    def lives(self, engine_id: str) -> list[tuple[Life, list[Reading]]]:
        """Oldest first, those with no readings too. Each `origin` is what the model is told."""
        with database.explained(self.path):
            engine = self._record(engine_id)
            lives = [(life, self._history(life)) for life in engine.lives]
        for life, readings in lives:
            if readings:
                life.first, life.last, life.count = readings[0].cycle, readings[-1].cycle, len(readings)
                life.time, life.origin = readings[-1].time, engine.origin_of(life)
        return lives

    def _history(self, life: Life) -> list[Reading]:
        readings = self._folded_history(life)
        if rowids := self._unfolded.get(life.key):
            query = f"SELECT {_COLUMNS} FROM {_LISTED_RECENT}"
            readings += self._readings(self._db.execute(query, (_as_json(rowids),)))
            readings.sort(key=lambda reading: reading.cycle)
        return readings


class Journal(_Tables):
    """The one writer. All but the outbox's methods are for use inside `transaction()`."""

    def __init__(self, state_dir: Path) -> None:
        path = state_dir / database.FILE_NAME
        with database.explained(path), ExitStack() as undo:
            undo.enter_context(database.lock(state_dir))
            super().__init__(path, database.open_for_writing(path))
            undo.callback(self._db.close)
            self._index()
            self._last_parcel: int = self._scalar("SELECT coalesce(max(id), 0) FROM outbox")
            self._resources = undo.pop_all()
        self._delivered: set[int] = set()
        self._index_is_good = True

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Parcels that were delivered since the last commit or `flush` will be sent again."""
        self._resources.close()

    def _scalar(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _index(self) -> None:
        super()._index()
        self._layouts = {names: layout for layout, names in self._names.items()}
        self._last_layout: tuple[tuple[str, ...] | None, int | str] = (None, 0)
        self._last_rowid: int = self._scalar("SELECT coalesce(max(rowid), 0) FROM recent")
        self._staged: list[tuple[Any, ...]] = []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is on disk when this ends, or none of it is."""
        with database.explained(self.path):
            try:
                if not self._index_is_good:
                    self._index()
                self._db.execute("BEGIN IMMEDIATE")
                self._index_is_good = False
                yield
                self._write_staged()
                if self._last_rowid >= min(
                    MOST_FOLDED, max(FEWEST_FOLDED, ROWS_A_PAGE * len(self._unfolded))
                ):
                    self._fold_all()
                self._db.executemany("DELETE FROM outbox WHERE id = ?", zip(self._delivered))
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")
        self._index_is_good = True
        self._delivered.clear()

    def size(self) -> int:
        """Bytes on disk. Safe to call from another thread."""
        files = (self.path, self.path.with_name(self.path.name + "-wal"))
        return sum(file.stat().st_size for file in files if file.exists())

    def used_bytes(self) -> int:
        """The file never shrinks, but what pruning frees is used again."""
        with database.explained(self.path):
            pages = self._scalar("PRAGMA page_count") - self._scalar("PRAGMA freelist_count")
            return pages * self._scalar("PRAGMA page_size")

    # Engines

    def create(self, engine_id: str) -> Engine:
        key = self._db.execute("INSERT INTO engines (id, record) VALUES (?, x'')", (engine_id,)).lastrowid
        assert key is not None
        return Engine(engine_id, key)

    def save(self, engine: Engine) -> None:
        self._db.execute("UPDATE engines SET record = ? WHERE key = ?", (_pack(engine), engine.key))

    def load(self, engine_id: str) -> Engine:
        engine = self._record(engine_id)
        life = engine.lives[-1]
        self._fold(life)
        query = "SELECT count(*), max(cycle) FROM readings WHERE life = ? AND cycle > ?"
        appended, last = self._db.execute(query, (life.key, life.last)).fetchone()
        if appended and (newest := self.find(life, last)):
            life.last, life.time, life.count = last, newest.time, life.count + appended
        return engine

    def records(self) -> Iterator[Engine]:
        """Good for their ended lives only."""
        return (_unpack_engine(record) for (record,) in self._db.execute("SELECT record FROM engines"))

    # Readings

    def add(self, life: Life, reading: Reading) -> None:
        self._last_rowid = rowid = self._last_rowid + 1
        self._unfolded[life.key].append(rowid)
        self._staged.append((rowid, *self._row(life, reading)))

    def add_many(self, life: Life, readings: Iterable[Reading]) -> None:
        rows = [self._row(life, reading) for reading in readings]
        self._db.executemany("INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def _row(self, life: Life, reading: Reading) -> tuple[Any, ...]:
        names, layout = self._last_layout
        if reading.names is not names:
            layout = self._layouts.get(reading.names) or self._new_layout(reading.names)
            self._last_layout = reading.names, layout
        return (
            life.key,
            reading.cycle,
            layout,
            reading.numbers,
            reading.received,
            reading.stated_time,
            reading.extra,
        )

    def _new_layout(self, names: tuple[str, ...]) -> int | str:
        text = msgspec.json.encode(names).decode()
        if len(self._layouts) >= MOST_LAYOUTS:
            return text
        layout = self._layouts[names] = len(self._layouts) + 1
        self._names[layout] = names
        self._db.execute("INSERT INTO layouts VALUES (?, ?)", (layout, text))
        return layout

    def find(self, life: Life, cycle: int) -> Reading | None:
        self._fold(life)
        query = f"SELECT {_COLUMNS} FROM readings WHERE life = ? AND cycle = ?"
        found = self._readings(self._db.execute(query, (life.key, cycle)))
        return found[0] if found else None

    def history(self, life: Life) -> list[Reading]:
        self._fold(life)
        return self._folded_history(life)

    def move(self, source: Life, target: Life, above: int) -> None:
        self._fold(source)
        self._db.execute(
            "UPDATE readings SET life = ? WHERE life = ? AND cycle > ?", (target.key, source.key, above)
        )

    def drop(self, life: Life) -> None:
        self._fold(life)
        self._db.execute("DELETE FROM readings WHERE life = ?", (life.key,))

    def _write_staged(self) -> None:
        if self._staged:
            insert = f"INSERT INTO recent (rowid, life, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            self._db.executemany(insert, self._staged)
            self._staged = []

    def _fold(self, life: Life) -> None:
        if rowids := self._unfolded.pop(life.key, None):
            self._write_staged()
            listed = _as_json(rowids)
            self._copy_from_recent(listed)
            self._db.execute("DELETE FROM recent WHERE rowid IN (SELECT value FROM json_each(?))", (listed,))

    def _fold_all(self) -> None:
        self._copy_from_recent(
            _as_json(rowid for key in sorted(self._unfolded) for rowid in self._unfolded[key])
        )
        self._db.execute("DELETE FROM recent")
        self._unfolded.clear()
        self._last_rowid = 0

    def _copy_from_recent(self, rowids: str) -> None:
        self._db.execute(
            f"INSERT INTO readings SELECT recent.* FROM {_LISTED_RECENT}",
            (rowids,),
        )

    # The outbox

    def post(self, messages: list[Outgoing]) -> Parcel:
        """For use inside a transaction. Ids only grow while the journal is open."""
        self._last_parcel += 1
        self._db.execute("INSERT INTO outbox VALUES (?, ?)", (self._last_parcel, _pack(messages)))
        return Parcel(self._last_parcel, messages)

    def parcels(self, after: int = 0, limit: int = -1) -> list[Parcel]:
        """Those not yet delivered, oldest first."""
        parcels: list[Parcel] = []
        with database.explained(self.path):
            rows = self._db.execute("SELECT id, messages FROM outbox WHERE id > ? ORDER BY id", (after,))
            for parcel_id, messages in rows:
                if len(parcels) == limit:
                    break
                if parcel_id not in self._delivered:
                    parcels.append(Parcel(parcel_id, _unpack_messages(messages)))
            rows.close()
        return parcels

    def delivered(self, parcel_ids: Iterable[int]) -> None:
        """Touches no disk: they are deleted with the next commit."""
        self._delivered.update(parcel_ids)

    def flush(self) -> None:
        """Commit the deletion of delivered parcels now, as before a clean stop."""
        if self._delivered:
            with self.transaction():
                pass


def _as_json(rowids: Iterable[int]) -> str:
    return msgspec.json.encode(list(rowids)).decode()
