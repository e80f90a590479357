"""What the journal holds for an engine, and what the fleet asks of the journal.

The log is the truth: readings and events as they arrived, each with a serial number that ascends through
the whole journal. `Record` and `Latest` only spare a restart from working everything out again.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct, field

from ruld.alerts.state import Alert, AlertState
from ruld.domain.estimates import Estimate
from ruld.domain.levels import Level
from ruld.domain.readings import Event, Reading
from ruld.lives import FirstLife

SERIAL_STRIDE = 2**20  # leaves room to import history that came before a reading


class LoggedEvent(Struct, frozen=True):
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


class Record(Struct):
    listed: bool = True  # it has readings, and is not forgotten
    alert: AlertState = field(default_factory=AlertState)
    unsettled: bool = False  # the log has changed, and estimates and the alert have yet to follow
    owed: list[int] = []  # serials of the readings whose estimates have not been published
    revising: list[int] = []  # those of them that replace a reading, and so are late
    strays: int = 0  # how many have been reported
    estimated: bool = False  # some model has made sense of it
    basis: int = 0  # stands for the model and the settings that its estimate came from
    ended: int = 0  # changes when its ended lives do
    oldest: tuple[bool, float] | None = (
        None  # of the life to prune next: whether it failed, and when it ended
    )


class Latest(Struct, gc=False):
    estimate: Estimate | None
    seen: float | None  # when the newest reading was measured
    heard: float  # the same on the steady clock
    young_distance: float | None = None
    fed: int = 0  # readings of the newest life that the alert has weighed
    digest: int = 0  # of those
    newest: int = 0  # the last one's serial


class EngineView(NamedTuple):
    engine: str
    estimate: Estimate | None
    alert: Alert | None
    last_seen: float | None  # when the newest reading was measured, in seconds since the epoch
    young_distance: float | None

    @property
    def level(self) -> Level | None:
        return self.alert.level if self.alert else None

    @property
    def stale(self) -> bool:
        return bool(self.alert and self.alert.stale)

    @property
    def renewed(self) -> bool:
        """Overhauled since its estimate, with no reading of the new life yet."""
        return bool(self.alert and self.estimate and self.alert.life > self.estimate.life)


class Heard(Protocol):
    @property
    def estimate(self) -> Estimate | None: ...
    @property
    def seen(self) -> float | None: ...
    @property
    def young_distance(self) -> float | None: ...


def view_of(name: str, record: Record, latest: Heard | None) -> EngineView | None:
    """None for an engine that is forgotten or retired."""
    alert, estimate = record.alert.sent, latest.estimate if latest else None
    if not record.listed or not ((alert.event != "retire") if alert else estimate):
        return None
    return EngineView(
        name, estimate, alert, *((latest.seen, latest.young_distance) if latest else (None, None))
    )


class LogSource(Protocol):
    def keys(self, name: str) -> np.ndarray:
        """A row for each reading, with the fields `serial`, `counter`, `time` and `received`."""

    def readings(self, name: str, keys: np.ndarray, positions: np.ndarray) -> list[Reading]:
        """`keys` are those of the readings at these positions."""

    def events(self, name: str) -> list[LoggedEvent]: ...


class LogStore(LogSource, Protocol):
    def next_serial(self) -> int: ...

    def add_reading(self, name: str, reading: Reading) -> int:
        """Returns its serial."""

    def add_readings(self, name: str, serials: Sequence[int], readings: Sequence[Reading]) -> None: ...

    def add_event(self, name: str, event: LoggedEvent) -> None: ...

    def replace_events(self, name: str, events: Sequence[LoggedEvent]) -> None: ...

    def drop_readings(self, name: str, serials: Collection[int], published: bool) -> None:
        """With `published`, their estimates and alerts go too."""

    def add_estimate(self, name: str, serial: int, estimate: Estimate) -> None: ...

    def add_alert(self, name: str, serial: int, alert: Alert) -> None: ...

    def save_record(self, name: str, record: Record | None) -> None: ...

    def save_latest(self, name: str, latest: Latest | None) -> None: ...

    def record(self, name: str) -> Record | None: ...

    def latest(self, name: str) -> Latest | None: ...
