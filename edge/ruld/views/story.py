"""One engine's past: its lives, what happened in each, and how they were scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.lives import Origin, Outcome
from ruld.domain.readings import NO_CYCLE
from ruld.model.spec import ModelSpec
from ruld.views import wording
from ruld.views.documents import as_document, dated
from ruld.views.journal import Life, Logged, Outline
from ruld.views.reasons import finding
from ruld.views.status import Priority, Status, seconds
from ruld.views.track_record import LifeScore, Models
from ruld.views.trends import Trends, trends

MOST_ALERTS = 200  # of a life, in its charts
MOST_ESTIMATES = 100_000  # in a document, which has the newest


class LifeSummary(Struct, frozen=True):
    number: int
    origin: Origin
    outcome: Outcome | None  # None where the counter restarted and no event says why
    failure_cycle: int | None
    readings: int
    first_cycle: int | None
    last_cycle: int | None
    first_time: str | None
    last_time: str | None
    score: LifeScore | None  # once it has ended


class Entry(NamedTuple):
    """An alert or an event, as a line in an engine's log."""

    row: int | None  # in its life; None for an event that has no place in it
    kind: str  # a priority's word, `failure`, `event`, or `neutral` for an event with no effect
    word: str
    cycle: int | None
    time: float | None
    text: str
    logged: Logged | None = None


@dataclass(frozen=True)
class Story:
    """Of the whole machine, or of one component. The journal must stay open while it is used."""

    outline: Outline
    part: str | None
    machine: Status | None  # None for an engine that is not in service
    scores: Callable[[int], LifeScore | None]  # by the life's number
    specs: Mapping[str, ModelSpec]
    models: Models

    @cached_property
    def _model(self) -> str:
        """That of its last estimate. A retired engine has no status, so the journal is asked."""
        status = self.status or self.machine
        estimate = status.estimate if status else None
        if estimate is None and (life := self.newest_with_readings()):
            [estimate] = life.estimates_at(np.array([life.count - 1]))
        return estimate.model if estimate else ""

    @property
    def spec(self) -> ModelSpec | None:
        """None if no model fits its readings."""
        is_recording = self.machine is not None and self.machine.priority == Priority.RECORDING
        return None if is_recording else self.specs.get(self._model)

    @property
    def anomaly_bound(self) -> float | None:
        """The anomaly at which a warning begins, if any does."""
        policy = self.models[self._model].policy if self._model in self.models else None
        if policy is None:
            return None
        return policy.warning if policy.unit == "anomaly" else policy.anomaly_warning or None

    @property
    def status(self) -> Status | None:
        parts = self.machine.components if self.machine else ()
        return next((each for each in parts if each.part == self.part), None) if self.part else self.machine

    @property
    def lives(self) -> Sequence[Life]:
        """A retired engine has no next life."""
        lives = self.outline.parts[self.part]
        return lives[:-1] if self.is_retired else lives

    @property
    def is_retired(self) -> bool:
        lives = self.outline.parts[None]
        if len(lives) < 2 or lives[-1].count:
            return False
        return any(each.event.kind == "retire" for each in lives[-2].applied)

    def life(self, number: int | None) -> Life | None:
        """By default the newest."""
        return next((life for life in reversed(self.lives) if number in (None, life.number)), None)

    def newest_with_readings(self) -> Life | None:
        return next((life for life in reversed(self.lives) if life.count), None)

    def summary(self, life: Life) -> LifeSummary:
        first, last = life.counters.values[[0, -1]].tolist() if life.count else (None, None)
        began, ended = dated(life.began), dated(life.ended)
        about = life.number, life.origin, life.outcome, life.failure_cycle, life.count
        return LifeSummary(*about, first, last, began, ended, self.scores(life.number))

    def trends(self, life: Life, rows: np.ndarray) -> Trends:
        """The life has readings."""
        drivers = next((alert.sensors for _, alert in reversed(life.alerts) if alert.sensors), ())
        fresh_starts = {
            each.event.sensor: min((each.row or 0) + (each.event.kind == "accept"), life.count - 1)
            for each in life.applied
            if each.event.kind in ("sensor_replaced", "accept")
        }
        earlier = [each for each in self.lives if each.number < life.number and each.count]
        named = [driver.sensor for driver in drivers]
        return trends(life, earlier[-1] if earlier else None, rows, self.spec, fresh_starts, named)

    def events(self) -> list[Entry]:
        """Every event that bears on this part, whatever came of it, in the order in which they came."""
        return [_of_event(each) for each in self.outline.entries if self._bears(each)]

    def newest_entries(self, life: Life | None, most: int) -> list[Entry]:
        """Of the events, and of that life's alerts. Newest first."""
        logged = sorted(filter(self._bears, self.outline.entries), key=_time_of)[-most:]
        entries = [*(alerts_of(life, most) if life else ()), *map(_of_event, logged)]
        return sorted(entries, key=lambda each: each.time or 0)[::-1][:most]

    def turns(self, life: Life) -> list[Entry]:
        """A life's alerts and applied events, oldest first."""
        events = [_of_event(each) for each in life.applied if self._bears(each)]
        return sorted([*alerts_of(life), *events], key=lambda entry: entry.row or 0)

    def _bears(self, logged: Logged) -> bool:
        return not self.part or logged.event.bears_on(self.part)

    def document(self, number: int | None = None) -> dict[str, Any]:
        life, status = self.life(number), self.status
        rows = np.arange(max(life.count - MOST_ESTIMATES, 0), life.count) if life else np.zeros(0, int)
        moved = self.trends(life, rows[-1:]).sensors if life and len(rows) else []
        alerts = {alert.id: alert for each in self.lives for _, alert in each.alerts}
        return {
            "engine": self.outline.engine,
            "component": self.part,
            "now": status and as_document(status),
            "life": life and life.number,
            "estimates": [each for each in life.estimates_at(rows) if each] if life else [],
            "sensors": [
                {
                    "sensor": each.sensor,
                    "label": each.label,
                    "recent": float(f"{each.recent:.7g}"),
                    "healthy_low": float(f"{each.low:.7g}"),
                    "healthy_high": float(f"{each.high:.7g}"),
                }
                for each in moved
            ],
            "lives": [self.summary(each) for each in self.lives],
            "events": [_event_document(each) for each in self.outline.entries if each.result == "applied"],
            "log": [_event_document(each) for each in self.outline.entries],
            "alerts": list(alerts.values()),
        }


def alerts_of(life: Life, most: int = MOST_ALERTS) -> list[Entry]:
    """The alerts that changed something, oldest first. One that announces an event is left to that event."""
    changes, last, was_heard = [], ("ok", False, False, ()), False
    for row, alert in life.alerts:
        was_heard = was_heard or not alert.stale  # a backlog's alerts are stale as they are raised
        state = (alert.level, alert.blind, alert.stale and was_heard, alert.failed_sensors)
        if alert.event is None and state != last:
            changes.append((max(row, 0), replace(alert, stale=state[2]), last[0] != alert.level))
            last = state  # type: ignore[assignment]
    changes = changes[-most:] if life.count else []
    rows = np.array([row for row, _, _ in changes], int)
    found = zip(changes, life.estimates_at(rows), life.times_at(rows).tolist(), strict=True)
    return [_of_alert(*change, estimate, time, life) for change, estimate, time in found]


def _of_alert(
    row: int, alert: Alert, is_new_level: bool, estimate: Estimate | None, time: float, life: Life
) -> Entry:
    is_silence = alert.stale and not is_new_level
    unseen = "unknown" if alert.blind else "silent" if is_silence else ""
    kind = alert.level if is_new_level and alert.cause != "unproven" else unseen or alert.level
    facts = [f"its {alert.component}"] if alert.component else []
    facts += [f"{each.channel} {each.side} its limit of {each.bound:g}" for each in alert.limits]
    if estimate and estimate.rul is not None and not unseen:
        facts.append(f"{wording.cycles_left(estimate)} cycles left ({wording.cycles_interval(estimate)})")
    if estimate and alert.level != "ok" and alert.cause == "anomaly":
        facts.append(finding(estimate) or "sensors away from their healthy state")
    if alert.blind:
        facts.append(alert.blind_reason or "no estimate")
    if is_silence:
        facts.append("not heard for too long")
    if alert.failed_sensors:
        facts.append(f"failed sensors: {', '.join(alert.failed_sensors)}")
    when = seconds(alert.time) if is_silence else time
    return Entry(row, kind, kind, int(life.counters.at(row)), when, "; ".join(facts))


def _of_event(logged: Logged) -> Entry:
    event = logged.event
    kind = "neutral" if logged.result != "applied" else "failure" if event.kind == "failure" else "event"
    about = (event.component, event.sensor, event.to and f"to {event.to}", event.of and f"of the {event.of}")
    word, text = (
        event.kind.replace("_", " "),
        ", ".join(filter(None, about)).replace("_replaced", " replaced"),
    )
    cycle = None if logged.cycle == NO_CYCLE else logged.cycle
    return Entry(logged.row, kind, word, cycle, _time_of(logged), text, logged)


def _time_of(logged: Logged) -> float:
    """An event that names a cycle is dated by that cycle's reading, however much later it was entered."""
    event = logged.event
    return event.time or (None if event.cycle == NO_CYCLE else logged.read_at) or logged.received


def _event_document(logged: Logged) -> dict[str, Any]:
    event = logged.event
    return {
        "life": logged.life,
        "event": event.kind,
        "cycle": None if logged.cycle == NO_CYCLE else logged.cycle,
        "time": dated(event.time),
        **{name: getattr(event, name) for name in ("sensor", "component", "by", "note", "id")},
        "received": dated(logged.received),
        "result": logged.result,
    }
