"""The journal: every engine's log, what was published of it, and the messages not yet delivered."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from ruld.domain.lives import MAX_GAP
from ruld.domain.readings import Damaged
from ruld.history.log import EngineLog
from ruld.scoring.records import EngineView, view_of
from ruld.store import database, migration
from ruld.store.database import JournalError, JournalInUse
from ruld.store.log import GATEWAY, LogReader, LogWriter
from ruld.store.story import History
from ruld.store.streams import encode
from ruld.wire.messages import OutboxBatch, Outgoing

__all__ = ["Journal", "JournalError", "JournalInUse", "JournalReader"]

log = logging.getLogger(__name__)

_decode_messages = msgspec.msgpack.Decoder(list[Outgoing]).decode


class JournalReader(LogReader):
    """The journal as it was when this was opened. It takes no lock, so the daemon may be running.

    One in an older format is read through a temporary copy, and left as it is.
    """

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / database.FILE_NAME
        with database.explained(self.path), ExitStack() as undo:
            connection = database.open_for_reading(self.path)
            undo.callback(connection.close)
            connection.execute("BEGIN")
            if database.format_of(connection) == database.FORMAT_VERSION:
                undo.pop_all()
            else:
                connection = migration.temporary_copy(connection)
            super().__init__(connection)

    def __enter__(self) -> "JournalReader":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        if isinstance(error, database.FAULTS_OF_THE_FILE):
            with database.explained(self.path):
                raise error

    def close(self) -> None:
        self._db.close()

    def engine_ids(self) -> list[str]:
        return sorted(name for name, record in self.records().items() if record.listed)

    def views(self) -> list[EngineView]:
        latest, offset = self.all_latest(), self.progress().clock.offset
        views = (view_of(name, record, latest.get(name), offset) for name, record in self.records().items())
        return [view for view in views if view]

    def versions(self) -> dict[str, tuple[int, int]]:
        return {name: record.version for name, record in self.records().items() if record.listed}

    def story(self, engine_id: str) -> History | None:
        """It reads more as it is asked, so keep this reader open meanwhile."""
        own = EngineLog(self, engine_id, self.note(GATEWAY, "max_gap", int) or MAX_GAP)
        return History(own, self) if len(own) else None


class Journal(LogWriter):
    """The one writer. All but the outbox's methods are for use inside `transaction()`."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / database.FILE_NAME
        with database.explained(self.path), ExitStack() as undo:
            undo.enter_context(database.lock(state_dir))
            migration.upgrade(self.path)
            super().__init__(database.open_for_writing(self.path))
            undo.callback(self._db.close)
            self.load()
            self._last_batch: int = self._scalar("SELECT coalesce(max(id), 0) FROM outbox")
            self._resources = undo.pop_all()
        self._delivered: set[int] = set()
        self._is_loaded = True

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Batches that were delivered since the last commit or `flush` will be sent again."""
        self._resources.close()

    def _scalar(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is on disk when this ends, or none of it is."""
        with database.explained(self.path):
            try:
                if not self._is_loaded:
                    self.discard()
                    self.load()
                self._db.execute("BEGIN IMMEDIATE")
                self._is_loaded = False
                yield
                self.write_tail()
                self._db.executemany("DELETE FROM outbox WHERE id = ?", zip(self._delivered))
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")
        self._is_loaded = True
        self._delivered.clear()

    def used_bytes(self) -> int:
        """By all but the outbox. The file never shrinks, but what pruning frees is used again."""
        with database.explained(self.path):
            pages = self._scalar("PRAGMA page_count") - self._scalar("PRAGMA freelist_count")
            page = self._scalar("PRAGMA page_size")
            # A row may leave as much of a page empty as it fills.
            room = f"length(messages) + min(length(messages), {page}) + 32"
            return pages * page - int(self._scalar(f"SELECT total({room}) FROM outbox"))

    def post(self, messages: list[Outgoing]) -> OutboxBatch:
        """For use inside a transaction. Ids only grow while the journal is open."""
        self._last_batch += 1
        stored = self._compressor.pack(encode(messages))
        self._db.execute("INSERT INTO outbox VALUES (?, ?)", (self._last_batch, stored))
        return OutboxBatch(self._last_batch, messages)

    def undelivered(self, after: int = 0, limit: int = -1) -> list[OutboxBatch]:
        """Those not yet delivered, oldest first."""
        batches: list[OutboxBatch] = []
        with database.explained(self.path):
            rows = self._db.execute("SELECT id, messages FROM outbox WHERE id > ? ORDER BY id", (after,))
            for batch_id, stored in rows:
                if len(batches) == limit:
                    break
                if batch_id not in self._delivered:
                    batches.append(OutboxBatch(batch_id, self._messages(stored)))
            rows.close()
        return batches

    def _messages(self, stored: bytes) -> list[Outgoing]:
        try:
            return _decode_messages(self._compressor.unpack(stored))
        except Damaged:
            log.error("a batch of unsent messages is damaged, and is lost")
            return []

    def delivered(self, batch_ids: Iterable[int]) -> None:
        """Touches no disk: they are deleted with the next commit."""
        self._delivered.update(batch_ids)

    def flush(self) -> None:
        """Commit the deletion of delivered batches now, as before a clean stop."""
        if self._delivered:
            with self.transaction():
                pass
