"""How an engine stands now. Every list, count, metric and sentence about it is made from its Status.

- Silence makes good news unknown, and leaves bad news standing.
- Being unseen is apart from being worn: a critical engine whose logger stops counts as both.
- An acknowledgement holds until the engine gets worse in any way.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import IntEnum
from operator import attrgetter

from msgspec import Struct

from ruld.alerts.state import Acknowledgement, Alert
from ruld.domain.estimates import Estimate
from ruld.domain.readings import DAY
from ruld.views.source import EngineView

ACKNOWLEDGED_SHARE = 0.001  # of its nearness, which puts an engine after the others of its priority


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


class Status(Struct, gc=False):
    """Of a whole machine, or of one of its `components`."""

    view: EngineView
    now: float  # when it was assessed
    part: str | None  # None for the whole machine
    priority: Priority
    health: str
    silent: bool
    blind: bool
    renewed: bool  # overhauled since its estimate, and not heard since
    believed: Estimate | None  # the estimate, if its figures may still be shown
    components: Sequence["Status"] = ()  # worst first
    acknowledged: Acknowledgement | None = None
    urgency: float = 0  # the priority, plus at most a half that grows as failure nears

    @property
    def engine(self) -> str:
        return self.view.engine

    @property
    def estimate(self) -> Estimate | None:
        return self.view.estimate

    @property
    def alert(self) -> Alert | None:
        return self.view.alert

    @property
    def level(self) -> str:
        return self.view.alert.level if self.view.alert else "ok"

    @property
    def component(self) -> str | None:
        """The part that the figures are of. For a machine, that is its worst."""
        return self.part or (self.estimate.component if self.estimate else None)

    @property
    def failed(self) -> bool:
        return self.view.alert is not None and self.view.alert.event == "failure"

    @property
    def is_unproven(self) -> bool:
        """Its level stands only for want of an estimate that would clear it."""
        return self.view.alert is not None and self.view.alert.cause == "unproven"

    @property
    def needs_attention(self) -> bool:
        return self.priority >= Priority.SILENT and self.acknowledged is None

    @property
    def has_a_reason(self) -> bool:
        """Whether there is more to say than that all is well."""
        return self.priority != Priority.OK or bool(self.alert and self.alert.failed_sensors)

    @property
    def since(self) -> float | None:
        """When what gives it its priority began."""
        if self.failed or self.renewed or self.priority.word == self.level != "ok":
            return self.level_since
        if self.priority == Priority.SILENT:
            return self.view.heard_at
        return self.blind_since if self.priority == Priority.UNKNOWN else self.view.health_since

    @property
    def level_since(self) -> float | None:
        return seconds(self.alert.since or self.alert.time) if self.alert else None

    @property
    def blind_since(self) -> float | None:
        alert = self.alert
        return seconds(alert.blind_since or alert.time) if alert and alert.blind else self.view.health_since

    @property
    def may_fail_from(self) -> float | None:
        """When the low end of its days left runs out, by the gateway's clock."""
        estimate, heard_at = self.believed, self.view.heard_at
        if estimate is None or estimate.days_left_low is None or heard_at is None:
            return None
        earliest = heard_at + DAY * estimate.days_left_low
        # An engine with no alert whose days have run out has only been standing idle.
        return earliest if self.priority >= Priority.WARNING else max(earliest, self.now // DAY * DAY)

    @property
    def is_overdue(self) -> bool:
        """Whether the day from which it may fail is before today."""
        earliest = self.may_fail_from
        return earliest is not None and earliest // DAY < self.now // DAY

    @property
    def is_unseen(self) -> bool:
        return self.counts_as(Priority.SILENT) or self.counts_as(Priority.UNKNOWN)

    def counts_as(self, priority: Priority) -> bool:
        if priority == self.priority:
            return True
        applies = self.silent if priority == Priority.SILENT else priority == Priority.UNKNOWN and self.blind
        return applies and self.priority > Priority.SILENT and not self.failed


def assess(view: EngineView, now: float, unwatched: bool = False, part: str | None = None) -> Status:
    """Silence is also judged by age, since a daemon that has stopped marks none."""
    estimate, alert = view.estimate, view.alert
    level, event = (alert.level, alert.event) if alert else ("ok", None)
    too_old = view.heard_at is not None and now - view.heard_at > view.silent_after
    silent = unwatched or too_old or (alert is not None and alert.stale)
    health = estimate.health if estimate else "unknown"
    recording = estimate is not None and "recording" in estimate.flags
    renewed = level == "ok" and bool(alert and estimate and alert.life > estimate.life)
    blind = (alert is not None and alert.blind) or (health == "unknown" and not (recording or renewed))
    if event == "failure":
        priority, health = Priority.CRITICAL, "critical"
    elif renewed:
        priority, health = Priority.UNKNOWN if blind else Priority.SILENT, "unknown"
    elif recording and level == "ok" and not blind and not (alert and silent):  # limits give it an alert
        priority = Priority.RECORDING
    else:
        priority = _priority(health, level, silent, blind)
        if health == "normal" and (silent or blind):
            health = "unknown"
    believed = None if health == "unknown" or event == "failure" else estimate
    status = Status(view, now, part, priority, health, silent, blind, renewed, believed)
    if alert and alert.acknowledged and _is_no_worse(status, alert.acknowledged):
        status.acknowledged = alert.acknowledged
    if view.components:
        _add_components(
            status, (assess(each, now, unwatched, name) for name, each in view.components.items())
        )
    nearness = 0 if status.priority == Priority.RECORDING or renewed else _nearness(status)
    status.urgency = status.priority + nearness * (ACKNOWLEDGED_SHARE if status.acknowledged else 1)
    return status


def worst_first(engines: Iterable[Status]) -> list[Status]:
    return sorted(sorted(engines, key=attrgetter("view.engine")), key=attrgetter("urgency"), reverse=True)


def count(engines: Sequence[Status]) -> dict[Priority, int]:
    """Worst first. An engine that is unseen as well as worn is counted under both."""
    counts = Counter(each.priority for each in engines)
    unseen = [each for each in engines if each.silent or each.blind]
    for priority in (Priority.SILENT, Priority.UNKNOWN):
        counts[priority] += sum(each.priority != priority and each.counts_as(priority) for each in unseen)
    return {priority: counts[priority] for priority in reversed(Priority)}


def seconds(rfc3339: str) -> float | None:
    """None for text that is no time, which a broker may hold."""
    try:
        return datetime.fromisoformat(rfc3339.replace("Z", "+00:00")).timestamp()
    except ValueError:
        return None


def _priority(health: str, level: str, silent: bool, blind: bool) -> Priority:
    if health == "critical" or level == "critical":
        return Priority.CRITICAL
    if blind:
        return Priority.UNKNOWN
    if level != "ok":
        return Priority.WARNING
    if silent:
        return Priority.SILENT
    return {"normal": Priority.OK, "degrading": Priority.DEGRADING}.get(health, Priority.UNKNOWN)


def _is_no_worse(status: Status, acknowledged: Acknowledgement) -> bool:
    """The alert drops its acknowledgement when its level rises. Health and sight can worsen without that."""
    if status.priority < Priority.SILENT:
        return False
    if status.priority.word == status.level:
        return True
    since, answered = status.since, seconds(acknowledged.time)
    return since is not None and answered is not None and since <= answered


def _add_components(machine: Status, parts: Iterable[Status]) -> None:
    """A machine is no better than its worst part, and is in hand only when all its troubled parts are."""
    machine.components = worst_first(parts)
    troubled = [each for each in machine.components if each.priority >= Priority.WARNING]
    if troubled:
        machine.priority = max(machine.priority, troubled[0].priority)
    if any(each.needs_attention for each in troubled):
        machine.acknowledged = None


def _nearness(status: Status) -> float:
    estimate = status.estimate
    if estimate is None or status.failed:
        return 0.5
    if estimate.rul_low is not None and estimate.rul is not None:
        rul = max(estimate.rul, 0)  # tells apart the engines whose low bound has reached 0
        return 1 / (2 + (estimate.rul_low if estimate.rul_low > 0 else rul / (1 + rul)))
    return 0.5 if estimate.anomaly is None else 0.5 - 0.5 / (1 + max(estimate.anomaly, 0))
