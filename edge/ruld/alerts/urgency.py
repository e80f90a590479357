"""Which engine a planner looks at first: one order for the metrics, the worklist and the live table."""

from enum import IntEnum
from typing import NamedTuple

from ruld.domain.estimates import Estimate


class Priority(IntEnum):
    """The worst that can be said of an engine. The dashboards and alert rules use these numbers."""

    OK = 0
    DEGRADING = 1
    SILENT = 2
    WARNING = 3
    UNKNOWN = 4
    CRITICAL = 5


class Verdict(NamedTuple):
    priority: Priority
    health: str  # where it is unknown, the estimate's figures are not shown
    urgency: float  # the priority, plus at most a half that grows as the interval's low end falls


def judge(estimate: Estimate | None, level: str, silent: bool, renewed: bool) -> Verdict:
    """Silence makes good news unknown, and leaves bad news standing.

    `renewed` says that the engine was overhauled after this estimate, and has not been heard since.
    """
    if renewed and level == "ok":
        return Verdict(Priority.SILENT, "unknown", float(Priority.SILENT))
    health = estimate.health if estimate else "unknown"
    priority = _priority(health, level, silent)
    low = max(estimate.rul_low or 0, 0) if estimate else 0
    return Verdict(priority, "unknown" if silent and health == "normal" else health, priority + 1 / (2 + low))


def _priority(health: str, level: str, silent: bool) -> Priority:
    if health == "critical" or level == "critical":
        return Priority.CRITICAL
    if health not in ("normal", "degrading"):
        return Priority.UNKNOWN
    if level != "ok":
        return Priority.WARNING
    if silent:
        return Priority.SILENT
    return Priority.DEGRADING if health == "degrading" else Priority.OK
