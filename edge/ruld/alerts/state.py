"""An engine's alert as it is published, and what is remembered for the next.

Journals store these by name, so a new field needs a default.
"""

from hashlib import blake2b
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ruld.alerts.explanation import Driver
from ruld.alerts.limits import Breach, LimitEvidence
from ruld.domain.levels import Level
from ruld.domain.readings import Event, EventKind

Cause = Literal["wear", "anomaly", "limit", "unproven"]


class Acknowledgement(Struct, frozen=True):
    by: str | None
    time: str
    note: str | None = None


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
    acknowledged: Acknowledgement | None = None
    kind: str | None = None
    component: str | None = None
    since: str | None = None  # when the episode began
    blind_reason: str | None = None
    blind_since: str | None = None
    cause: Cause | None = None  # None at `ok`, and where an event set the level
    limits: tuple[Breach, ...] = ()

    @property
    def is_trouble(self) -> bool:
        return self.level != "ok" or self.stale or bool(self.failed_sensors)


def identified(alert: Alert, serial: int) -> Alert:
    """With its id, after `serial` earlier alerts. An alert with no episode begins one."""
    facts = serial + 1, alert.life, alert.cycle, alert.level, alert.stale, alert.failed_sensors, alert.event
    owner = alert.engine if alert.component is None else f"{alert.engine}/{alert.component}"
    identity = blake2b(" ".join(map(str, (*facts, owner))).encode(), digest_size=10).hexdigest()
    return replace(alert, id=identity, episode=alert.episode or identity)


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
    rival: Level | None = None  # the level that may not fall, while the newest readings may be a backlog
    began: float | None = None  # its first reading, if it follows another life; 0 if none came before that


class AlertState(Struct, omit_defaults=True, rename={"evidence": "tally"}):  # its name in journals
    evidence: AlertEvidence = AlertEvidence()
    standing: Standing = Standing(1)
    stale: bool = False
    serial: int = 0
    sent: Alert | None = None
    limits: LimitEvidence | None = None  # None until a channel with a limit has been read
    unproven: str | None = None  # why input no longer moves the estimate
    interrupted: Alert | None = None  # what an ending cut short, in case that is undone

    def record(self, alert: Alert) -> None:
        """Remember an alert that is being sent."""
        sent = self.sent
        if sent and not sent.event and (alert.event or alert.life > sent.life):
            self.interrupted = sent if sent.level != "ok" else None
        elif self.interrupted and not alert.event and alert.life == self.interrupted.life:
            self.interrupted = None
        self.sent, self.serial = alert, self.serial + 1
