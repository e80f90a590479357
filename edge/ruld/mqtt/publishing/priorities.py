"""The order in which waiting messages go out.

It is the order in which they were made, until a limit holds them back. From then on alerts go first, then
each engine's newest estimate, and last the backlog of older estimates and rejections. Only the newest message
that waits for a topic is then retained.
"""

from collections.abc import Callable
from itertools import islice

from ruld.mqtt.outbox import Outbox, Pending

KindOf = Callable[[str], str]  # a topic's name among the settings, such as "rul" or "alert"


class Priorities:
    def __init__(self, kind_of: KindOf, by_priority: bool) -> None:
        self._kind_of, self._by_priority = kind_of, by_priority
        self.first: list[Pending] = []
        self._last_retained: dict[str, Pending] = {}  # in `first`, by topic
        self._newest: dict[str, Pending] = {}
        self.old_backlog: list[Pending] = []  # read back from the disk
        self.backlog: list[Pending] = []

    def __bool__(self) -> bool:
        return bool(self.first or self._newest or self.old_backlog or self.backlog)

    def add(self, waiting: list[Pending]) -> None:
        if not self._by_priority:
            self.first += waiting
            return
        for pending in waiting:
            topic, retain = pending.message.topic, pending.message.retain
            kind = self._kind_of(topic)
            if kind == "rul" and retain:
                if older := self._newest.get(topic):
                    self.backlog.append(older.overtaken())
                self._newest[topic] = pending
            elif kind in ("rul", "rejected"):
                self.backlog.append(pending)
            else:
                self.first.append(pending)
                if retain:
                    if older := self._last_retained.get(topic):
                        older.overtaken()
                    self._last_retained[topic] = pending

    def put_back(self, sent: list[Pending], by_priority: bool) -> None:
        """Messages that must go again, which are older than all that wait."""
        self._by_priority |= by_priority
        waiting = [*sent, *self.first, *self._newest.values()]
        backlog, self.backlog = self.backlog, []
        self.first, self._last_retained, self._newest = [], {}, {}
        self.add(waiting)
        self.backlog += backlog

    def take(self, most: int, disk: Outbox) -> list[Pending]:
        """Some of the next messages, unless those that should go before them are still on the disk."""
        if self.first:
            taken = _take(self.first, most)
            for pending in taken if self._last_retained else ():
                if self._last_retained.get(pending.message.topic) is pending:
                    del self._last_retained[pending.message.topic]
            return taken
        if disk.has_unread:
            return []
        if self._newest:
            return [self._newest.pop(topic) for topic in list(islice(self._newest, most))]
        return _take(self.old_backlog if self.old_backlog or disk.has_backlog else self.backlog, most)


def _take(queue: list[Pending], most: int) -> list[Pending]:
    taken = queue[:most]
    del queue[:most]
    return taken
