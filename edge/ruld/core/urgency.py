"""Which engine a planner looks at first: one order for the metrics, the worklist and the live table."""

from enum import IntEnum


class Standing(IntEnum):
    """The worst that can be said of an engine. The dashboards and alert rules use these numbers."""

    OK = 0
    DEGRADING = 1
    SILENT = 2
    WARNING = 3
    UNKNOWN = 4
    CRITICAL = 5


def standing_of(health: str, level: str, silent: bool) -> Standing:
    if health == "critical" or level == "critical":
        return Standing.CRITICAL
    if health not in ("normal", "degrading"):
        return Standing.UNKNOWN
    if level != "ok":
        return Standing.WARNING
    if silent:
        return Standing.SILENT
    return Standing.DEGRADING if health == "degrading" else Standing.OK


def urgency(standing: Standing, rul_low: float | None) -> float:
    """The standing, plus at most a half that grows as the interval's low end falls."""
    return standing + 1 / (2 + max(rul_low or 0, 0))


def current_health(health: str, silent: bool) -> str:
    """Silence makes good news unknown, and leaves bad news standing."""
    return "unknown" if silent and health == "normal" else health
