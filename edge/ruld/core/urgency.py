"""Which engine a planner looks at first: one order for the metrics, the worklist and the live table."""

from enum import IntEnum


class Priority(IntEnum):
    """The worst that can be said of an engine. The dashboards and alert rules use these numbers."""

    OK = 0
    DEGRADING = 1
    SILENT = 2
    WARNING = 3
    UNKNOWN = 4
    CRITICAL = 5


def priority_of(health: str, level: str, silent: bool) -> Priority:
    if health == "critical" or level == "critical":
        return Priority.CRITICAL
    if health not in ("normal", "degrading"):
        return Priority.UNKNOWN
    if level != "ok":
        return Priority.WARNING
    if silent:
        return Priority.SILENT
    return Priority.DEGRADING if health == "degrading" else Priority.OK


def urgency(priority: Priority, rul_low: float | None) -> float:
    """The priority, plus at most a half that grows as the interval's low end falls."""
    return priority + 1 / (2 + max(rul_low or 0, 0))


def current_health(health: str, silent: bool) -> str:
    """Silence makes good news unknown, and leaves bad news standing."""
    return "unknown" if silent and health == "normal" else health
