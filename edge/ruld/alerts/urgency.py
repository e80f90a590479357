"""Which engine a planner looks at first: one order for the page, the metrics and the terminal."""

from collections.abc import Iterable
from enum import IntEnum
from operator import attrgetter

from msgspec import Struct

from ruld.alerts.state import Alert
from ruld.domain.estimates import RECORDING, Estimate


class Priority(IntEnum):
    """The worst that can be said of an engine. The dashboards and alert rules use these numbers."""

    RECORDING = -1
    OK = 0
    DEGRADING = 1
    SILENT = 2
    WARNING = 3
    UNKNOWN = 4
    CRITICAL = 5

    @property
    def word(self) -> str:
        return self.name.lower()


class Assessment(Struct, frozen=True, gc=False):
    engine: str
    estimate: Estimate | None
    alert: Alert | None
    last_seen: float | None  # when the newest reading was measured, in seconds since the epoch
    silent: bool
    priority: Priority
    health: str
    urgency: float  # the priority, plus at most a half that grows as failure nears
    renewed: bool  # overhauled since its estimate, and not heard since

    @property
    def failed(self) -> bool:
        return self.alert is not None and self.alert.event == "failure"

    @property
    def believed(self) -> Estimate | None:
        """The estimate, if its figures may still be shown."""
        return None if self.health == "unknown" or self.failed else self.estimate


def assess(
    engine: str, estimate: Estimate | None, alert: Alert | None, last_seen: float | None, silent: bool = False
) -> Assessment:
    """Silence makes good news unknown, and leaves bad news standing."""
    level, blind, event = (alert.level, alert.blind, alert.event) if alert else ("ok", False, None)
    silent = silent or (alert is not None and alert.stale)
    health, nearness, renewed = estimate.health if estimate else "unknown", 0.0, False
    if event == "failure":
        priority, health, nearness = Priority.CRITICAL, "critical", 0.5
    elif level == "ok" and estimate and estimate.flags == RECORDING and not blind:
        priority = Priority.RECORDING
    elif level == "ok" and estimate and alert and alert.life > estimate.life:
        priority, health, renewed = Priority.SILENT, "unknown", True
    else:
        priority, nearness = _priority(health, level, silent, blind), _nearness(estimate)
        if health == "normal" and (silent or blind):
            health = "unknown"
    return Assessment(
        engine, estimate, alert, last_seen, silent, priority, health, priority + nearness, renewed
    )


def worst_first(engines: Iterable[Assessment]) -> list[Assessment]:
    return sorted(sorted(engines, key=attrgetter("engine")), key=attrgetter("urgency"), reverse=True)


def _priority(health: str, level: str, silent: bool, blind: bool) -> Priority:
    if health == "critical" or level == "critical":
        return Priority.CRITICAL
    if blind or health not in ("normal", "degrading"):
        return Priority.UNKNOWN
    if level != "ok":
        return Priority.WARNING
    if silent:
        return Priority.SILENT
    return Priority.DEGRADING if health == "degrading" else Priority.OK


def _nearness(estimate: Estimate | None) -> float:
    if estimate is not None:
        if estimate.rul_low is not None:
            return 1 / (2 + max(estimate.rul_low, 0))
        if estimate.anomaly is not None:
            return 0.5 - 0.5 / (1 + max(estimate.anomaly, 0))
    return 0.5
