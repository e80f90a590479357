"""An engine's alert as it is published, and what is remembered for the next."""

from msgspec import Struct

from ruld.alerts.explanation import Driver
from ruld.domain.levels import Level
from ruld.domain.readings import Event, EventKind


class Alert(Struct, frozen=True):
    id: str
    episode: str  # stays the same while the life and the level do
    engine: str
    life: int
    cycle: int
    level: Level
    stale: bool
    reason: str
    sensors: tuple[Driver, ...]
    failed_sensors: tuple[str, ...]
    blind: bool
    event: EventKind | None
    time: str


class AlertEvidence(Struct, frozen=True):
    """What the estimates since the last renewal add up to."""

    wear: Level | None = None  # None until one says something
    suspects: dict[str, int] = {}  # bad readings less good ones
    failed: tuple[str, ...] = ()


class Standing(Struct, frozen=True):
    """What an engine's lives and events mean for its alert, at one moment."""

    life: int
    event: Event | None = None  # an ending that no reading of a new life has followed
    after_failure: bool = False
    rival: Level | None = None  # the level under the other way to read its counter, where there are two
    unplaced: int = 0  # how many of the latest readings fit no life


class AlertState(Struct):
    tally: AlertEvidence = AlertEvidence()
    standing: Standing = Standing(1)
    stale: bool = False
    refused: int = 0  # readings in a row that could not be read
    serial: int = 0
    sent: Alert | None = None
