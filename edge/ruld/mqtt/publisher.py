"""Carries the journal's outbox to the broker over one connection.

- Parcels go out in order of id, and leave the outbox only when the broker has taken all their messages.
- Few are held in memory. When the broker is slow the rest wait on disk, and `_cursor` marks the place.
- A message that the broker refuses stays in the outbox, in a parcel of refused messages only, so that it
  holds nothing up. Its topic is tried again now and then, and once that works they are all sent again.
- Old messages sent again leave old values retained, so retained state is owed after each pass of the outbox.
"""

import time
from collections import deque
from dataclasses import dataclass, field

from ruld.mqtt.connection import Connection
from ruld.store.journal import Journal
from ruld.wire.messages import Outgoing, Parcel

MAX_WAITING = 4096
RETRY_REFUSED_SECONDS = 3.0
MAX_REFUSED_TOPICS = 32  # those beyond it are found again when these are allowed


@dataclass
class _Delivery:
    parcel: Parcel
    unanswered: int
    refused: list[Outgoing] = field(default_factory=list)


class Publisher:
    def __init__(self, connection: Connection, journal: Journal, window: int, patience: float) -> None:
        self.connection = connection
        connection.on_puback = self._on_puback
        self._journal, self._window, self._patience = journal, window, patience
        self._cursor = 0
        self._more_on_disk = self._retained_is_owed = True
        self._deliveries: dict[int, _Delivery] = {}
        self._urgent: dict[str, Outgoing] = {}
        self._waiting: deque[tuple[Outgoing, _Delivery | None]] = deque()
        self._in_flight: dict[int, tuple[Outgoing, _Delivery | None]] = {}
        self._answered = False
        self._silent_since = time.monotonic()
        self._partly_refused: list[_Delivery] = []
        self._refused: dict[str, Outgoing] = {}
        self._allowed_again = False
        self._retry_at = 0.0
        self.problem: str | None = None

    @property
    def congested(self) -> bool:
        return self._more_on_disk or bool(self._waiting)

    @property
    def can_send(self) -> bool:
        return self.congested and len(self._in_flight) < self._window

    @property
    def idle(self) -> bool:
        return not (self.congested or self._urgent or self._in_flight)

    @property
    def has_announced(self) -> bool:
        return not self._urgent

    def take_retained_debt(self) -> bool:
        """True once after each pass of the outbox: the caller then republishes what should be retained."""
        owed = self._retained_is_owed and not self._more_on_disk
        self._retained_is_owed &= not owed
        return owed

    def announce(self, message: Outgoing) -> None:
        """Send this first, and not through the journal. It replaces any that still waits for its topic."""
        self._urgent[message.topic] = message

    def offer(self, parcels: list[Parcel]) -> None:
        """Saves reading back from the outbox what was just written to it."""
        for parcel in parcels:
            self._more_on_disk |= len(self._waiting) >= MAX_WAITING
            if not self._more_on_disk and parcel.id > self._cursor:
                self._load(parcel)

    def restock(self) -> None:
        """The part that needs the journal, and so may raise JournalError."""
        while self._partly_refused:
            delivery = self._partly_refused[0]
            with self._journal.transaction():
                self._journal.post(delivery.refused)
            self._journal.delivered([delivery.parcel.id])
            del self._partly_refused[0], self._deliveries[delivery.parcel.id]
            self._more_on_disk = True
        while self._more_on_disk and len(self._waiting) < MAX_WAITING:
            parcels = self._journal.parcels(after=self._cursor, limit=1)
            self._more_on_disk = bool(parcels)
            for parcel in parcels:
                self._load(parcel)

    def send(self) -> None:
        now = time.monotonic()
        if self._answered or not self._in_flight:
            self._answered, self._silent_since = False, now
        elif now - self._silent_since > self._patience:
            self.connection.give_up("the broker does not acknowledge what we publish")
        if self.problem and now >= self._retry_at:
            self._retry_at = now + RETRY_REFUSED_SECONDS
            self._retry_refused()
        publish, room = self.connection.publish, self._window - len(self._in_flight)
        while self._urgent and room > 0:
            message = self._urgent.pop(next(iter(self._urgent)))
            self._in_flight[publish(message)], room = (message, None), room - 1
        for _ in range(min(room, len(self._waiting))):
            entry = self._waiting.popleft()
            self._in_flight[publish(entry[0])] = entry

    def _load(self, parcel: Parcel) -> None:
        self._cursor = parcel.id
        if parcel.id not in self._deliveries:
            delivery = self._deliveries[parcel.id] = _Delivery(parcel, len(parcel.messages))
            self._waiting.extend([(message, delivery) for message in parcel.messages])

    def _retry_refused(self) -> None:
        if self._allowed_again:
            self._allowed_again, self._cursor = False, 0
            self._more_on_disk = self._retained_is_owed = True
            if not self._refused:
                self.problem = None
        self._urgent = self._refused | self._urgent

    def _on_puback(self, packet_id: int, refusal: str | None) -> None:
        self._answered = True
        message, delivery = self._in_flight.pop(packet_id)
        if refusal:
            self._note_refusal(message, refusal)
        elif message.topic in self._refused:
            del self._refused[message.topic]
            self._allowed_again = True
        if delivery is None:
            return
        if refusal:
            delivery.refused.append(message)
        delivery.unanswered -= 1
        if delivery.unanswered:
            return
        if not delivery.refused:
            self._journal.delivered([delivery.parcel.id])
        elif len(delivery.refused) < len(delivery.parcel.messages):
            self._partly_refused.append(delivery)
            return
        del self._deliveries[delivery.parcel.id]

    def _note_refusal(self, message: Outgoing, refusal: str) -> None:
        if message.topic in self._refused or len(self._refused) < MAX_REFUSED_TOPICS:
            self._refused[message.topic] = message
        if message.topic == next(iter(self._refused)):
            self.problem = f"the broker refuses our messages to {message.topic} ({refusal}); they are kept"
