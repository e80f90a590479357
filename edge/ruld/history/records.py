"""What an engine's log holds, and what the history asks of the journal.

The log is the truth: readings and events as they arrived, each with a serial number that ascends through
the whole journal.
"""

from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct

from ruld.domain.readings import Event, Reading
from ruld.history.lives import FirstLife

SERIAL_STRIDE = 2**20  # leaves room for readings that are imported or cut again, beside their neighbours


class LoggedEvent(Struct, frozen=True, omit_defaults=True):
    serial: int
    event: Event  # as it was sent
    received: float
    after: int  # it counts as having come just after the reading with this serial, or the last before it
    cycle: int | None = None  # where the engine stood, for an event that names no place
    retained: bool = False
    echo: bool = False
    undoes: tuple[int, ...] = ()  # serials
    source: str | None = None  # of a `rename`, in the log of the engine that gains by it
    first_life: FirstLife | None = None
    spent: bool = False  # its life was pruned; it is kept so that it applies only once
    unused: bool = False  # an `acknowledge` that found no alert
    moment: float | None = None  # where its cycle lay, before the cycles were cut again
    remnants: tuple[int, ...] = ()  # serials of the readings that only hold a pruned life's place

    @property
    def id(self) -> str:
        """By which it can be undone."""
        return self.event.id or f"#{self.serial}"


class LogSource(Protocol):
    def keys(self, name: str) -> np.ndarray:
        """A row for each reading: `serial`, `counter`, `time`, `received`, `fingerprint` and `source`."""

    def readings(self, name: str, keys: np.ndarray, positions: np.ndarray) -> list[Reading]:
        """`keys` are those of the readings at these positions."""

    def events(self, name: str) -> list[LoggedEvent]: ...


class LogStore(LogSource, Protocol):
    def next_serial(self) -> int: ...

    def next_serials(self, count: int) -> np.ndarray: ...

    def append_readings(
        self, names: Sequence[str], serials: np.ndarray, readings: Sequence[Reading], fingerprints: np.ndarray
    ) -> None:
        """A few readings for each of many engines."""

    def add_readings(self, name: str, serials: Sequence[int], readings: Sequence[Reading]) -> None: ...

    def add_event(self, name: str, event: LoggedEvent) -> None: ...

    def replace_events(self, name: str, events: Sequence[LoggedEvent]) -> None: ...

    def drop_readings(self, name: str, serials: Collection[int], published: bool) -> None:
        """With `published`, their estimates and alerts go too."""
