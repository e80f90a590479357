"""Named streams of items, and notes, kept so that a commit writes little.

- A commit appends one compressed row to `tail`, whatever streams it adds to. That costs no random write.
- Once the tail is long it is folded: each stream's items become one row of `chunks`, and each note's last
  value one of `notes`. Until then they are in memory too.
- An item is any value that msgpack can hold. A stream is only ever added to at its end, or thinned.
"""

import logging
import sqlite3
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, repeat
from typing import Any, TypeVar

import msgspec
import numpy as np

from ruld.domain.readings import Damaged
from ruld.store.sealing import Compressor, sealed, unsealed

log = logging.getLogger(__name__)

T = TypeVar("T")

SCHEMA = """
CREATE TABLE tail (id INTEGER PRIMARY KEY, entries BLOB NOT NULL);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, stream TEXT NOT NULL, name TEXT NOT NULL,
    count INTEGER NOT NULL, items BLOB NOT NULL
);
CREATE INDEX chunks_in_order ON chunks (stream, name, id, count);
CREATE TABLE notes (key TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (key, name));
"""
SHORTEST_TAIL, LONGEST_TAIL = 2**21, 2**24  # bytes
TAIL_A_STREAM = 4096  # a fold waits for about this much of each stream, so that it writes whole pages
CHUNK_ITEMS = 4096
DAMAGED = "damaged"  # the stream that keeps what could not be read
NOTE = "="  # in the tail, begins the key of a note

Entry = tuple[str, str, bytes | None]  # stream, name and item; None where those before it were folded

encode = msgspec.msgpack.Encoder().encode
_decode_entries = msgspec.msgpack.Decoder(list[Entry]).decode


_decoder: Callable[[Any], Any] = cache(lambda kind: msgspec.msgpack.Decoder(kind).decode)


def _decode_items(items: bytes | bytearray, count: int, kind: type[T]) -> list[T]:
    return _decoder(list[kind])(struct.pack(">BI", 0xDD, count) + items)  # type: ignore[valid-type]


class _Unfolded(msgspec.Struct, gc=False):
    count: int = 0
    items: bytearray = msgspec.field(default_factory=bytearray)


class StreamReader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db, self._compressor = connection, Compressor()
        self._unreadable: set[tuple[str, bytes]] = set()  # commits and notes that were passed over
        self.since_lost_commit: set[str] | None = None  # the names that a later commit has, if one is lost
        self._forget_tail()

    def _forget_tail(self) -> None:
        self._unfolded: defaultdict[str, dict[str, _Unfolded]] = defaultdict(lambda: defaultdict(_Unfolded))
        self._notes: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._tail_bytes = 0
        self._replayed: set[str] | None = set()  # the names whose tail is in memory; None for all

    def _replay(self, name: str | None = None) -> None:
        """Most readers want one engine, and its name is in few rows of the tail."""
        if self._replayed is None or name in self._replayed:
            return
        if name is None or len(self._replayed) > 2:
            name = None
            self._forget_tail()
        mark = b"" if name is None else encode(name)
        for (stored,) in self._db.execute("SELECT entries FROM tail ORDER BY id"):
            try:
                entries = self._compressor.unpack(stored)
            except Damaged:  # each commit stands by itself, so only that one is lost
                self._unreadable.add(("", stored))
                self.since_lost_commit = set()
                continue
            if mark in entries:
                for entry in _decode_entries(entries):
                    if name is None or entry[1] == name:
                        self._remember(*entry)
        self._replayed = None if name is None else self._replayed | {name}

    def _remember(self, stream: str, name: str, item: bytes | None) -> None:
        self._tail_bytes += len(item or b"")
        if self.since_lost_commit is not None:
            self.since_lost_commit.add(name)
        if item is None:
            self._unfolded[stream].pop(name, None)
        elif stream.startswith(NOTE):
            self._notes[stream[1:]][name] = item
        else:
            self._hold(stream, [name], [item])

    def _hold(self, stream: str, names: Sequence[str], items: Sequence[bytes]) -> None:
        for unfolded, item in zip(map(self._unfolded[stream].__getitem__, names), items, strict=True):
            unfolded.count += 1
            unfolded.items += item

    def _parts(self, name: str, stream: str) -> list[tuple[int | None, int]]:
        """Each chunk's id and count, and then the tail's, which has no id."""
        self._replay(name)
        query = "SELECT id, count FROM chunks WHERE stream = ? AND name = ? ORDER BY id"
        unfolded = self._unfolded[stream].get(name)
        return self._db.execute(query, (stream, name)).fetchall() + (
            [(None, unfolded.count)] if unfolded else []
        )

    def _items(self, name: str, stream: str, parts: Sequence[tuple[int | None, int]]) -> bytes:
        """Of parts that follow one another."""
        ids, found = [chunk for chunk, _ in parts if chunk is not None], []
        if ids:
            query = "SELECT count, items FROM chunks WHERE stream = ? AND name = ? AND id BETWEEN ? AND ?"
            rows = self._db.execute(f"{query} ORDER BY id", (stream, name, ids[0], ids[-1])).fetchall()
            found = [self._compressor.unpack(stored, name, stream, count) for count, stored in rows]
        return b"".join([*found, self._unfolded[stream][name].items] if len(ids) < len(parts) else found)

    def length(self, name: str, stream: str) -> int:
        return sum(count for _, count in self._parts(name, stream))

    def raw(self, name: str, stream: str) -> bytes:
        """The items in msgpack, end to end."""
        return self._items(name, stream, self._parts(name, stream))

    def read(self, name: str, stream: str, kind: type[T]) -> list[T]:
        parts = self._parts(name, stream)
        return _decode_items(self._items(name, stream, parts), sum(count for _, count in parts), kind)

    def pick(self, name: str, stream: str, kind: type[T], positions: np.ndarray) -> list[T]:
        """The items at these positions. Only the chunks that hold one are read."""
        parts = self._parts(name, stream)
        stops = np.cumsum([count for _, count in parts])
        order = np.argsort(positions)
        homes, firsts = np.unique(stops.searchsorted(positions[order], "right"), return_index=True)
        found: list[T] = []
        for home, own in zip(homes.tolist(), np.split(positions[order], firsts)[1:], strict=True):
            items = _decode_items(self._items(name, stream, [parts[home]]), parts[home][1], msgspec.Raw)
            chosen = b"".join([items[at] for at in (own - stops[home]).tolist()])
            found += _decode_items(chosen, len(own), kind)
        return [found[at] for at in np.argsort(order).tolist()]

    def read_from(self, name: str, stream: str, kind: type[T], start: int) -> Iterator[T]:
        """From that position on, a chunk at a time."""
        for part in self._parts(name, stream):
            if start < part[1]:
                yield from _decode_items(self._items(name, stream, [part]), part[1], kind)[max(start, 0) :]
            start -= part[1]

    def read_back(self, name: str, stream: str, kind: type[T]) -> Iterator[T]:
        """Newest first, a chunk at a time."""
        for part in reversed(self._parts(name, stream)):
            yield from reversed(_decode_items(self._items(name, stream, [part]), part[1], kind))

    def names(self, stream: str) -> list[str]:
        """Those that have this stream."""
        self._replay()
        folded = self._db.execute("SELECT DISTINCT name FROM chunks WHERE stream = ?", (stream,))
        return sorted({name for (name,) in folded} | self._unfolded[stream].keys())

    def streams(self, name: str) -> list[str]:
        """Those that this name has."""
        self._replay(name)
        kinds = """WITH RECURSIVE known(stream) AS (SELECT min(stream) FROM chunks UNION ALL
            SELECT (SELECT min(stream) FROM chunks WHERE stream > known.stream) FROM known
            WHERE stream NOT NULL) SELECT stream FROM known WHERE stream NOT NULL"""
        found = {stream for (stream,) in self._db.execute(kinds)} | self._unfolded.keys()
        return sorted(stream for stream in found if self._parts(name, stream))

    def has_lost(self, name: str) -> bool:
        """Whether damage has cost it anything, or may have."""
        self._replay(name)
        lost_commit = self.since_lost_commit is not None or self._parts("", DAMAGED)
        return bool(lost_commit or self._parts(name, DAMAGED))

    def _stored_note(self, name: str, key: str, stored: bytes) -> bytes:
        """A note can be worked out again, so a damaged one is taken for none."""
        try:
            return unsealed(stored, name, key)
        except Damaged:
            self._unreadable.add((name, stored))
            return b""

    def note(self, name: str, key: str, kind: type[T]) -> T | None:
        self._replay(name)
        if (value := self._notes[key].get(name)) is None:
            query = "SELECT value FROM notes WHERE key = ? AND name = ?"
            row = self._db.execute(query, (key, name)).fetchone()
            value = row and self._stored_note(name, key, row[0])
        return _decoder(kind)(value) if value else None

    def notes(self, key: str, kind: type[T]) -> dict[str, T]:
        """By name."""
        self._replay()
        rows = self._db.execute("SELECT name, value FROM notes WHERE key = ?", (key,))
        values = {name: self._stored_note(name, key, stored) for name, stored in rows} | self._notes[key]
        decode = _decoder(kind)
        return {name: decode(value) for name, value in values.items() if value}


class StreamWriter(StreamReader):
    """For use inside a transaction, which ends with `write_tail` or `discard`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__(connection)
        self._staged: list[Entry] = []

    def append(self, name: str, stream: str, item: object) -> None:
        self.append_each([name], stream, [item])

    def append_each(self, names: Sequence[str], stream: str, items: Iterable[object]) -> None:
        """Each item goes to its own name's stream."""
        encoded = list(map(encode, items))
        self._staged += zip(repeat(stream), names, encoded)
        self._tail_bytes += sum(map(len, encoded))
        self._hold(stream, names, encoded)

    def put_note(self, name: str, key: str, value: object) -> None:
        self.put_notes([name], key, [value])

    def put_notes(self, names: Sequence[str], key: str, values: Iterable[object]) -> None:
        """None removes one."""
        encoded = [b"" if value is None else encode(value) for value in values]
        self._notes[key].update(zip(names, encoded, strict=True))
        self._staged += zip(repeat(NOTE + key), names, encoded)

    def extend(self, name: str, stream: str, items: Iterable[object]) -> None:
        """For many items at once: they go straight to chunks."""
        self._fold_one(name, stream)
        encoded = list(map(encode, items))
        batches = (encoded[start : start + CHUNK_ITEMS] for start in range(0, len(encoded), CHUNK_ITEMS))
        self._add_chunks((stream, name, len(batch), b"".join(batch)) for batch in batches)

    def rewrite(self, name: str, stream: str, items: Iterable[object]) -> None:
        self._fold_one(name, stream)
        self._db.execute("DELETE FROM chunks WHERE stream = ? AND name = ?", (stream, name))
        self.extend(name, stream, items)

    def keep(self, name: str, stream: str, kept: Sequence[bool]) -> None:
        """Drop the items that are False here. Those past its end stay."""
        self._fold_one(name, stream)
        position = 0
        for part in self._parts(name, stream):
            chunk, count = part
            own = list(kept[position : position + count])
            own += [True] * (count - len(own))
            position += count
            if not any(own):
                self._db.execute("DELETE FROM chunks WHERE id = ?", (chunk,))
            elif not all(own):
                items = _decode_items(self._items(name, stream, [part]), count, msgspec.Raw)
                stored = self._compressor.pack(b"".join(compress(items, own)), name, stream, sum(own))
                self._db.execute(
                    "UPDATE chunks SET count = ?, items = ? WHERE id = ?", (sum(own), stored, chunk)
                )

    def drop(self, name: str, stream: str, count: int) -> None:
        """The oldest so many."""
        self.keep(name, stream, [False] * count)

    def set_aside(self, name: str, stream: str) -> list[bool]:
        """Move the stream's damaged chunks out of it. Says for each item that it had whether that is left."""
        self._fold_one(name, stream)
        left: list[bool] = []
        for part in self._parts(name, stream):
            try:
                self._items(name, stream, [part])
                left += [True] * part[1]
            except Damaged:
                log.error("%d items of %r of %r are damaged, and are set aside", part[1], stream, name)
                self._db.execute("UPDATE chunks SET stream = ? WHERE id = ?", (DAMAGED, part[0]))
                left += [False] * part[1]
        return left

    def _keep_unreadable(self) -> None:
        """A fold would wipe out the evidence."""
        for name, stored in self._unreadable:
            log.error("a damaged part of the journal%s is set aside", name and f", of {name!r},")
            row = DAMAGED, name, stored
            self._db.execute("INSERT INTO chunks (stream, name, count, items) VALUES (?, ?, 0, ?)", row)
            self._db.execute("DELETE FROM notes WHERE name = ? AND value = ?", (name, stored))
        self._unreadable = set()

    def write_tail(self) -> None:
        if self._unreadable:
            self.fold()
        if not self._staged:
            return
        streams = sum(map(len, self._unfolded.values()))
        if self._tail_bytes >= min(LONGEST_TAIL, max(SHORTEST_TAIL, TAIL_A_STREAM * streams)):
            self.fold()
            return
        entries = self._compressor.pack(encode(self._staged))
        self._db.execute("INSERT INTO tail (entries) VALUES (?)", (entries,))
        self._tail_bytes += 16 * len(self._staged)  # or a tail of notes alone would never be folded
        self._staged = []

    def discard(self) -> None:
        self._staged = []
        self._forget_tail()

    def fold(self) -> None:
        self._keep_unreadable()
        self._add_chunks(
            (stream, name, unfolded.count, unfolded.items)
            for stream, names in sorted(self._unfolded.items())
            for name, unfolded in sorted(names.items())
        )
        notes = [(key, name, value) for key, names in self._notes.items() for name, value in names.items()]
        upsert = "INSERT INTO notes VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
        self._db.executemany(upsert, ((k, name, sealed(value, name, k)) for k, name, value in notes if value))
        self._db.executemany(
            "DELETE FROM notes WHERE key = ? AND name = ?", (n[:2] for n in notes if not n[2])
        )
        self._db.execute("DELETE FROM tail")
        self.discard()
        self._replayed = None

    def _fold_one(self, name: str, stream: str) -> None:
        if unfolded := self._unfolded[stream].pop(name, None):
            self._add_chunks([(stream, name, unfolded.count, unfolded.items)])
            self._staged.append((stream, name, None))

    def _add_chunks(self, chunks: Iterable[tuple[str, str, int, bytes | bytearray]]) -> None:
        pack = self._compressor.pack
        self._db.executemany(
            "INSERT INTO chunks (stream, name, count, items) VALUES (?, ?, ?, ?)",
            (
                (stream, name, count, pack(items, name, stream, count))
                for stream, name, count, items in chunks
            ),
        )
