"""Which engine a planner looks at first: one order for the page, the metrics and the terminal."""

from collections.abc import Iterable
from enum import IntEnum
from operator import attrgetter

from msgspec import Struct

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate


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
    renewed: bool = False  # overhauled since its estimate, and not heard since

    @property
    def believed(self) -> Estimate | None:
        """The estimate, if its figures may still be shown."""
        return None if self.health == "unknown" else self.estimate


def assess(
    engine: str, estimate: Estimate | None, alert: Alert | None, last_seen: float | None, silent: bool = False
) -> Assessment:
    """Silence makes good news unknown, and leaves bad news standing."""
    level, blind = (alert.level, alert.blind) if alert else ("ok", False)
    silent = silent or (alert is not None and alert.stale)
    health = estimate.health if estimate else "unknown"
    if level == "ok" and estimate:
        if alert and alert.life > estimate.life:
            waiting = Priority.RECORDING if "recording" in estimate.flags else Priority.SILENT
            return Assessment(
                engine, estimate, alert, last_seen, silent, waiting, "unknown", waiting.value, True
            )
        if "recording" in estimate.flags and not blind:
            recording = Priority.RECORDING
            return Assessment(engine, estimate, alert, last_seen, silent, recording, health, recording.value)
    priority = _priority(health, level, silent, blind)
    if health == "normal" and (silent or blind):
        health = "unknown"
    return Assessment(
        engine, estimate, alert, last_seen, silent, priority, health, priority + _nearness(estimate)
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
