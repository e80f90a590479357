"""Reads all of a journal to find damage, and copies it only if that is safe."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ruld.domain.readings import Damaged
from ruld.errors import UserError
from ruld.store import database, migration
from ruld.store.sealing import unsealed
from ruld.store.streams import DAMAGED

MOST_NAMED = 10
_SEALED = (
    "SELECT items, name, stream, count FROM chunks",
    "SELECT value, name, key, 0 FROM notes",
    "SELECT entries, '', '', 0 FROM tail",
    "SELECT messages, '', '', 0 FROM outbox",
)

Parts = set[tuple[str, bytes]]  # whose each is, and what is stored


class Examined(NamedTuple):
    format: int
    damage: str | None  # what is lost, while the rest can still be read


def examine(state_dir: Path) -> Examined:
    """Nothing is written. Raises JournalError if the file as a whole cannot be read."""
    path = state_dir / database.FILE_NAME
    with database.explained(path), closing(database.open_for_reading(path)) as connection:
        connection.execute("BEGIN")
        return Examined(database.format_of(connection), _in_words(_damaged_parts(connection, path), path))


def _damaged_parts(connection: sqlite3.Connection, path: Path) -> Parts:
    (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise database.damaged(path, " ".join(verdict.split()))
    if database.format_of(connection) == database.FORMAT_VERSION:
        return set(_unreadable(connection))
    with closing(migration.temporary_copy(connection)) as converted:
        return set(_unreadable(converted))


def _in_words(damaged: Parts, path: Path) -> str | None:
    names = {name for name, _ in damaged}
    engines = sorted(name for name in names if name.strip("/"))
    parts = [f"the history of engine {name}" for name in engines[:MOST_NAMED]]
    parts += [f"that of {len(engines) - MOST_NAMED} more"] * (len(engines) > MOST_NAMED)
    parts += ["recent input, unsent messages or the names of channels"] * (len(engines) < len(names))
    return f"the journal {path} is damaged, in {', and '.join(parts)}" if parts else None


def _unreadable(connection: sqlite3.Connection) -> Iterator[tuple[str, bytes]]:
    for query in _SEALED:
        for stored, name, stream, count in connection.execute(query):
            with suppress(Damaged):
                if stream != DAMAGED and unsealed(stored, name, stream, count) is not None:
                    continue
            yield str(name), stored


def _damaged_in_copy(copy: Path) -> Parts:
    try:
        with database.explained(copy), closing(database.open_for_reading(copy)) as connection:
            return _damaged_parts(connection, copy)
    except database.JournalError:  # there is no earlier copy, or it is no journal
        return set()


def back_up(state_dir: Path, target: Path, even_if_damaged: bool = False) -> None:
    """Copy the journal as it is at one moment, while the daemon goes on writing."""
    path = state_dir / database.FILE_NAME
    if target.resolve().parent == state_dir.resolve() and target.name.startswith("journal."):
        raise UserError(f"{target} is one of the journal's own files: name another")
    with database.explained(path), closing(database.open_for_reading(path)) as source:
        try:
            with database.replacing(target) as copy:
                source.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
                damaged = _damaged_parts(copy, path)
                # An earlier copy that lacks the same parts holds nothing that this one would lose.
                if damaged and not even_if_damaged and not damaged <= _damaged_in_copy(target):
                    raise UserError(
                        f"{_in_words(damaged, path)}. {target} has been left as it is. Restore your last "
                        "copy, or keep it and save what is left under another name with --even-if-damaged"
                    )
        except (sqlite3.OperationalError, OSError) as error:
            raise UserError(f"cannot write {target}: {error}") from error
