"""Named streams of items, and notes, kept so that a commit writes little.

- A commit appends one compressed row to `tail`, whatever streams it adds to. That costs no random write.
- Once the tail is long it is folded: each stream's items become one row of `chunks`, and each note's last
  value one of `notes`. Until then they are in memory too.
- An item is any value that msgpack can hold. A stream is only ever added to at its end, or thinned.
"""

import sqlite3
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress
from typing import Any, TypeVar

import msgspec
import zstandard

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
SMALLEST_COMPRESSED = 1024
CHUNK_ITEMS = 4096
NOTE = "="  # in the tail, begins the key of a note

Entry = tuple[str, str, bytes | None]  # stream, name and item; None where those before it were folded

encode = msgspec.msgpack.Encoder().encode
_decode_entries = msgspec.msgpack.Decoder(list[Entry]).decode


_decoder: Callable[[Any], Any] = cache(lambda kind: msgspec.msgpack.Decoder(kind).decode)


def _decode_items(items: bytes | bytearray, count: int, kind: type[T]) -> list[T]:
    return _decoder(list[kind])(struct.pack(">BI", 0xDD, count) + items)  # type: ignore[valid-type]


class _Unfolded(msgspec.Struct, gc=False):
    count: int
    items: bytearray


class Compressor:
    """Compresses what is long enough to gain by it. For one thread at a time."""

    def __init__(self) -> None:
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self._decompress = zstandard.ZstdDecompressor().decompress

    def squeeze(self, data: bytes | bytearray) -> bytes:
        return self._compress(data) if len(data) >= SMALLEST_COMPRESSED else b"\0" + data

    def restore(self, stored: bytes) -> bytes:
        return stored[1:] if stored.startswith(b"\0") else self._decompress(stored)


class StreamReader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db, self._squeezer = connection, Compressor()
        self._forget_tail()

    def _forget_tail(self) -> None:
        self._unfolded: defaultdict[str, dict[str, _Unfolded]] = defaultdict(dict)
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
            if mark in (entries := self._squeezer.restore(stored)):
                for entry in _decode_entries(entries):
                    if name is None or entry[1] == name:
                        self._remember(*entry)
        self._replayed = None if name is None else self._replayed | {name}

    def _remember(self, stream: str, name: str, item: bytes | None) -> None:
        self._tail_bytes += len(item or b"")
        if item is None:
            self._unfolded[stream].pop(name, None)
        elif stream.startswith(NOTE):
            self._notes[stream[1:]][name] = item
        elif unfolded := self._unfolded[stream].get(name):
            unfolded.count += 1
            unfolded.items += item
        else:
            self._unfolded[stream][name] = _Unfolded(1, bytearray(item))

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
            query = (
                "SELECT items FROM chunks WHERE stream = ? AND name = ? AND id BETWEEN ? AND ? ORDER BY id"
            )
            rows = self._db.execute(query, (stream, name, ids[0], ids[-1])).fetchall()
            found = [self._squeezer.restore(stored) for (stored,) in rows]
        return b"".join([*found, self._unfolded[stream][name].items] if len(ids) < len(parts) else found)

    def length(self, name: str, stream: str) -> int:
        return sum(count for _, count in self._parts(name, stream))

    def raw(self, name: str, stream: str) -> bytes:
        """The items in msgpack, end to end."""
        return self._items(name, stream, self._parts(name, stream))

    def read(self, name: str, stream: str, kind: type[T], start: int = 0, stop: int | None = None) -> list[T]:
        """As a slice of the stream. Only the chunks that it lies in are read."""
        parts, skipped, position = [], 0, 0
        for part in self._parts(name, stream):
            if position + part[1] <= start:
                skipped += part[1]
            elif stop is None or position < stop:
                parts.append(part)
            position += part[1]
        items = _decode_items(self._items(name, stream, parts), sum(count for _, count in parts), kind)
        return items[start - skipped : None if stop is None else stop - skipped]

    def read_back(self, name: str, stream: str, kind: type[T]) -> Iterator[T]:
        """Newest first, a chunk at a time."""
        for part in reversed(self._parts(name, stream)):
            yield from reversed(_decode_items(self._items(name, stream, [part]), part[1], kind))

    def names(self, stream: str) -> list[str]:
        """Those that have this stream."""
        self._replay()
        folded = self._db.execute("SELECT DISTINCT name FROM chunks WHERE stream = ?", (stream,))
        return sorted({name for (name,) in folded} | self._unfolded[stream].keys())

    def note(self, name: str, key: str, kind: type[T]) -> T | None:
        self._replay(name)
        if (value := self._notes[key].get(name)) is None:
            query = "SELECT value FROM notes WHERE key = ? AND name = ?"
            (value,) = self._db.execute(query, (key, name)).fetchone() or (b"",)
        return _decoder(kind)(value) if value else None

    def notes(self, key: str, kind: type[T]) -> dict[str, T]:
        """By name."""
        self._replay()
        values = (
            dict(self._db.execute("SELECT name, value FROM notes WHERE key = ?", (key,))) | self._notes[key]
        )
        decode = _decoder(kind)
        return {name: decode(value) for name, value in values.items() if value}


class StreamWriter(StreamReader):
    """For use inside a transaction, which ends with `write_tail` or `discard`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__(connection)
        self._staged: list[Entry] = []

    def append(self, name: str, stream: str, item: object) -> None:
        data = encode(item)
        self._staged.append((stream, name, data))
        self._tail_bytes += len(data)
        if unfolded := self._unfolded[stream].get(name):
            unfolded.count += 1
            unfolded.items += data
        else:
            self._unfolded[stream][name] = _Unfolded(1, bytearray(data))

    def put_note(self, name: str, key: str, value: object) -> None:
        """None removes it."""
        self._notes[key][name] = data = b"" if value is None else encode(value)
        self._staged.append((NOTE + key, name, data))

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
                stored = self._squeezer.squeeze(b"".join(compress(items, own)))
                self._db.execute(
                    "UPDATE chunks SET count = ?, items = ? WHERE id = ?", (sum(own), stored, chunk)
                )

    def drop(self, name: str, stream: str, count: int) -> None:
        """The oldest so many."""
        self.keep(name, stream, [False] * count)

    def write_tail(self) -> None:
        if not self._staged:
            return
        streams = sum(map(len, self._unfolded.values()))
        if self._tail_bytes >= min(LONGEST_TAIL, max(SHORTEST_TAIL, TAIL_A_STREAM * streams)):
            self.fold()
            return
        entries = self._squeezer.squeeze(encode(self._staged))
        self._db.execute("INSERT INTO tail (entries) VALUES (?)", (entries,))
        self._tail_bytes += 16 * len(self._staged)  # or a tail of notes alone would never be folded
        self._staged = []

    def discard(self) -> None:
        self._staged = []
        self._forget_tail()

    def fold(self) -> None:
        self._add_chunks(
            (stream, name, unfolded.count, unfolded.items)
            for stream, names in sorted(self._unfolded.items())
            for name, unfolded in sorted(names.items())
        )
        notes = [(key, name, value) for key, names in self._notes.items() for name, value in names.items()]
        upsert = "INSERT INTO notes VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
        self._db.executemany(upsert, (note for note in notes if note[2]))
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
        squeeze = self._squeezer.squeeze
        self._db.executemany(
            "INSERT INTO chunks (stream, name, count, items) VALUES (?, ?, ?, ?)",
            ((stream, name, count, squeeze(items)) for stream, name, count, items in chunks),
        )
