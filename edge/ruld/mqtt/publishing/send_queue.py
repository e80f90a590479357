"""All that waits to be sent. Few messages are held in memory, and the rest wait on disk."""

from ruld.mqtt.outbox import Outbox, Pending
from ruld.mqtt.publishing.priorities import Priorities
from ruld.wire.messages import OutboxBatch, Outgoing

MAX_IN_MEMORY = 4096  # beside each engine's newest estimate
BATCH_MESSAGES, GATHER_SECONDS = 1024, 1.0  # of what is posted again


class SendQueue:
    def __init__(self, outbox: Outbox, priorities: Priorities) -> None:
        self.outbox, self.priorities = outbox, priorities
        self.announcements: dict[str, Outgoing] = {}  # by topic. They go first, and not through the journal.
        self.set_aside = 0  # messages that wait for the broker to take them
        self._to_set_aside: list[Pending] = []
        self._gathered_at = 0.0

    @property
    def has_messages(self) -> bool:
        return bool(self.priorities or self.announcements or self.outbox.has_backlog)

    @property
    def is_empty(self) -> bool:
        """But for what is set aside, and safe on disk."""
        return not (self.has_messages or self.outbox.has_unread or self._to_set_aside)

    @property
    def can_read_more(self) -> bool:
        return self.outbox.has_unread and self._has_room

    @property
    def _has_room(self) -> bool:
        return len(self.priorities.first) + len(self.priorities.backlog) < MAX_IN_MEMORY

    def offer(self, batch: OutboxBatch) -> None:
        if not self._has_room:
            self.outbox.fall_behind()
        self.priorities.add(self.outbox.offer(batch))

    def restock(self, now: float) -> None:
        """May raise JournalError."""
        outbox, priorities = self.outbox, self.priorities
        if due := now - self._gathered_at > GATHER_SECONDS:
            self._gathered_at = now
        for waiting, post in ((priorities.backlog, outbox.postpone), (self._to_set_aside, outbox.set_aside)):
            while len(waiting) >= (1 if due else BATCH_MESSAGES):
                post(waiting[:BATCH_MESSAGES])
                del waiting[:BATCH_MESSAGES]
        while self.can_read_more:
            priorities.add(outbox.read())
        if outbox.has_backlog and not priorities.old_backlog:
            priorities.old_backlog += outbox.read_backlog()
        outbox.sweep()

    def take(self, most: int) -> list[Pending]:
        if self.announcements:
            return [Pending(self.announcements.pop(next(iter(self.announcements))))]
        return self.priorities.take(most, self.outbox)

    def put_back(self, sent: list[Pending], by_priority: bool = False) -> None:
        announced = {each.message.topic: each.message for each in sent if each.delivery is None}
        self.announcements = announced | self.announcements
        self.priorities.put_back([each for each in sent if each.delivery], by_priority)

    def hold(self, refused: list[Pending]) -> None:
        from_journal = [pending.overtaken() for pending in refused if pending.delivery]
        self._to_set_aside += from_journal
        self.set_aside += len(from_journal)

    def release(self, first: list[Outgoing]) -> None:
        """All that was held waits again, behind these."""
        self.outbox.release()
        self.put_back([*map(Pending, first), *self._to_set_aside])
        self._to_set_aside, self.set_aside = [], 0
