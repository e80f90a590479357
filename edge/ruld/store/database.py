"""The journal's file: its format, and how it is made, opened, locked and copied.

A file that cannot be read as a journal is never replaced, repaired or written to.
"""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
import zstandard

from ruld.domain.readings import Damaged
from ruld.errors import UserError
from ruld.store import streams

FILE_NAME = "journal.sqlite3"
APPLICATION_ID = int.from_bytes(b"RULD", "big")
FORMAT_VERSION = 3
FAULTS_OF_THE_FILE = (sqlite3.DatabaseError, msgspec.DecodeError, zstandard.ZstdError, Damaged)

# A commit at a trickle rewrites a few pages for a few hundred bytes, so small pages spare the flash.
SCHEMA = f"""
PRAGMA page_size = 2048;
{streams.SCHEMA}
CREATE TABLE outbox (id INTEGER PRIMARY KEY, messages BLOB NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
"""


class JournalError(UserError):
    """The journal cannot be read or written just now. Nothing has changed."""


class JournalInUse(JournalError):
    pass


def damaged(path: Path, detail: object) -> JournalError:
    return JournalError(
        f"the journal {path} is damaged ({detail}). It has been left as it is: restore a copy made by "
        f"`ruld backup`, or move {path.name} and its -wal and -shm files away to start with no history"
    )


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the faults of the disk and the file into JournalError. A fault in our own SQL passes through."""
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise JournalError(f"cannot use the journal {path}: {error}") from error
    except FAULTS_OF_THE_FILE as error:
        if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError | sqlite3.DataError):
            raise
        raise damaged(path, error) from error


def lock(state_dir: Path) -> BinaryIO:
    """Held until the file is closed or the process ends, however it ends."""
    state_dir.mkdir(parents=True, exist_ok=True)
    file = (state_dir / "journal.lock").open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise JournalInUse(
            f"{state_dir} is in use by another ruld: stop that one first, or give each its own state_dir"
        ) from None
    return file


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Call this with the lock held."""
    if not path.exists():
        if path.with_name(path.name + "-wal").exists():
            raise damaged(path, "its -wal file is there, but it is not")
        with replacing(path) as fresh:
            fresh.executescript(SCHEMA)
    if not os.access(path, os.W_OK):
        raise JournalError(f"cannot use the journal {path}: it is read-only")
    connection = _open(path, "rw")
    try:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
            f"PRAGMA cache_size = -8192; PRAGMA journal_size_limit = {2**24};"
            "PRAGMA wal_autocheckpoint = 4096;"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def open_for_reading(path: Path) -> sqlite3.Connection:
    if not path.exists():
        raise JournalError(f"there is no journal at {path}: is state_dir the daemon's?")
    return _open(path, "ro")


def _open(path: Path, mode: str) -> sqlite3.Connection:
    if not path.stat().st_size:  # SQLite would take it for a new one, and delete its WAL
        raise damaged(path, "it is empty")
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=2, check_same_thread=False)
    try:
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise damaged(path, "it is not a ruld journal")
        if not 1 <= (version := format_of(connection)) <= FORMAT_VERSION:
            raise JournalError(
                f"the journal {path} has format {version}, and this ruld reads up to {FORMAT_VERSION}: "
                "run the version of ruld that wrote it, or a later one"
            )
    except BaseException:
        connection.close()
        raise
    return connection


def format_of(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


@contextmanager
def replacing(path: Path) -> Iterator[sqlite3.Connection]:
    """A new database, which appears at `path` only once it is whole and on disk."""
    partial = path.with_name(path.name + ".partial")
    leftovers = [partial.with_name(partial.name + suffix) for suffix in ("", "-journal", "-wal", "-shm")]
    try:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)
        with closing(sqlite3.connect(partial, isolation_level=None)) as connection:
            yield connection
        partial.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    finally:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)
