"""Brings a journal of an older format up to the current one.

The old file is only read. The new one is made beside it, and takes its place in one step once it is whole and
on disk, so a kill or a full disk at any point leaves a journal that the old release still reads.
"""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from ruld.store import database, format_1, format_2

log = logging.getLogger(__name__)

KEPT_COPY = "journal-{}.sqlite3"
_READERS = {1: format_1.convert, 2: format_2.convert}


def upgrade(path: Path) -> None:
    """Call this with the lock held. The old file stays, as KEPT_COPY."""
    if not path.exists():
        return
    with closing(database.open_for_reading(path)) as old:
        if (version := database.format_of(old)) == database.FORMAT_VERSION:
            return
    kept = path.with_name(KEPT_COPY.format(version))
    log.info("upgrading the journal; the old one is kept as %s", kept)
    with database.replacing(path) as new:
        with closing(database.open_for_writing(path)) as old:
            _convert(old, new)
            # The new file must not inherit a write-ahead log, and the kept copy must need none.
            if old.execute("PRAGMA journal_mode = DELETE").fetchone()[0] != "delete":
                raise sqlite3.OperationalError("another program has it open")
        kept.unlink(missing_ok=True)
        os.link(path, kept)


def temporary_copy(old: sqlite3.Connection) -> sqlite3.Connection:
    new = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    _convert(old, new)
    return new


def _convert(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    new.executescript(database.SCHEMA)
    new.execute("BEGIN")
    _READERS[database.format_of(old)](old, new)
    new.execute("COMMIT")
