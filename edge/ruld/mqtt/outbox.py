"""The journal's outbox, as the publisher uses it.

- A batch leaves the outbox once each of its messages is done: taken by the broker, or posted again in a
  later batch. Batches leave in order, so after a restart the last message for a topic is still its newest.
- Two kinds of message are posted again, so that they hold up nothing and use no memory: a backlog that must
  wait its turn, and what the broker will not take. Neither is retained any more.
"""

import logging
from collections import deque
from math import inf

from msgspec import Struct

from ruld.store.journal import Journal
from ruld.wire.messages import OutboxBatch, Outgoing

log = logging.getLogger(__name__)


class Delivery(Struct, gc=False):
    batch_id: int
    outstanding: int


class Pending(Struct, eq=False, gc=False):
    """A message on its way to the broker."""

    message: Outgoing
    delivery: Delivery | None = None  # None where it is not from the journal
    times_throttled: int = 0

    def overtaken(self) -> "Pending":
        """Itself, no longer to be retained. An empty payload means nothing unless it is."""
        if self.message.retain and self.message.payload:
            self.message = Outgoing(self.message.topic, self.message.payload, False)
        return self


def mark_done(finished: list[Pending]) -> None:
    for pending in finished:
        if pending.delivery is not None:
            pending.delivery.outstanding -= 1


class Outbox:
    """The methods that read or post may raise JournalError, and have then changed nothing."""

    def __init__(self, journal: Journal, most_aside_bytes: float = inf) -> None:
        self._journal, self._most_aside_bytes = journal, most_aside_bytes
        self._cursor = 0
        self._behind = True
        self._open: deque[Delivery] = deque()
        self._open_backlog: deque[Delivery] = deque()
        # Ids of the batches that were posted again.
        self._beyond_cursor: deque[int] = deque()
        self._backlog: deque[int] = deque()
        self._aside: dict[int, int] = {}  # with the size of each
        self._aside_bytes = 0
        self._released: deque[int] = deque()

    @property
    def has_unread(self) -> bool:
        return self._behind or bool(self._released)

    @property
    def has_backlog(self) -> bool:
        return bool(self._backlog)

    def fall_behind(self) -> None:
        """There may be batches that were never offered."""
        self._behind = True

    def offer(self, batch: OutboxBatch) -> list[Pending]:
        """Saves reading back what was just written."""
        return [] if self._behind or batch.id <= self._cursor else self._advance_to(batch)

    def read(self) -> list[Pending]:
        """The messages of the next batch."""
        if self._released:
            return self._reopen(self._released, self._open)
        batches = self._journal.undelivered(after=self._cursor, limit=1)
        self._behind = bool(batches)
        return self._advance_to(batches[0]) if batches else []

    def read_backlog(self) -> list[Pending]:
        return self._reopen(self._backlog, self._open_backlog)

    def postpone(self, backlog: list[Pending]) -> None:
        self._backlog.append(self._post_again(backlog))

    def set_aside(self, refused: list[Pending]) -> None:
        """Past the limit, the oldest are dropped. The journal's history still has each estimate and alert."""
        size = sum(len(each.message.topic) + len(each.message.payload) for each in refused)
        self._aside[self._post_again(refused)] = size
        self._aside_bytes += size
        while self._aside_bytes > self._most_aside_bytes and len(self._aside) > 1:
            log.warning("too many messages wait for a broker that will not take them: the oldest are dropped")
            self._aside_bytes -= self._aside.pop(oldest := next(iter(self._aside)))
            self._journal.delivered([oldest])

    def release(self) -> None:
        """Have `read` give all that was set aside."""
        self._released += self._aside
        self._aside, self._aside_bytes = {}, 0

    def sweep(self) -> None:
        for deliveries in (self._open, self._open_backlog):
            while deliveries and not deliveries[0].outstanding:
                self._journal.delivered([deliveries.popleft().batch_id])

    def _advance_to(self, batch: OutboxBatch) -> list[Pending]:
        self._cursor, is_ours = batch.id, False
        while self._beyond_cursor and self._beyond_cursor[0] <= batch.id:
            is_ours = self._beyond_cursor.popleft() == batch.id
        return [] if is_ours else _unpack(batch, self._open)

    def _reopen(self, ids: deque[int], deliveries: deque[Delivery]) -> list[Pending]:
        (batch,) = self._journal.undelivered(after=ids[0] - 1, limit=1)
        ids.popleft()
        return _unpack(batch, deliveries)

    def _post_again(self, waiting: list[Pending]) -> int:
        with self._journal.transaction():
            batch = self._journal.post([pending.overtaken().message for pending in waiting])
        mark_done(waiting)
        self._beyond_cursor.append(batch.id)
        return batch.id


def _unpack(batch: OutboxBatch, deliveries: deque[Delivery]) -> list[Pending]:
    deliveries.append(delivery := Delivery(batch.id, len(batch.messages)))
    return [Pending(message, delivery) for message in batch.messages]
