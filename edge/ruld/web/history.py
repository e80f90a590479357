"""One engine's past: its lives, what happened in each, and how they were scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ruld.alerts.track import Bounds, LifeScore, score_life
from ruld.alerts.urgency import Assessment, Priority
from ruld.domain.lives import LATEST_START, Origin, Outcome
from ruld.domain.readings import Event, timestamp
from ruld.fleet.story import History, LifeHistory
from ruld.model.spec import ModelSpec
from ruld.store.journal import JournalReader
from ruld.web.trends import Trends, trends
from ruld.web.worklist import as_document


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
    """An alert or an event, as a line in a life's log."""

    row: int
    kind: str  # a priority's word, `failure` or `event`
    word: str
    cycle: int | None
    time: str | None
    text: str
    is_turn: bool = True  # not when an alert only repeats its level, as when a sensor fails


@dataclass(frozen=True)
class EngineHistory:
    story: History
    now: Assessment | None  # None for an engine that is not in service
    scores: Sequence[LifeScore]

    def life(self, number: int | None) -> LifeHistory | None:
        """By default the open one."""
        return next((life for life in reversed(self.story.lives) if number in (None, life.number)), None)

    def summaries(self) -> list[LifeSummary]:
        scores = {score.life: score for score in self.scores}
        return [_summary(life, scores.get(life.number)) for life in self.story.lives]

    def trends(self, life: LifeHistory, spec: ModelSpec | None) -> Trends:
        named = next((alert.sensors for _, alert in reversed(life.alerts) if alert.sensors), ())
        from_new = life.origin is Origin.EVENT or 0 <= life.counters[0] <= LATEST_START
        fitting = None if self.now and self.now.priority == Priority.RECORDING else spec
        found = trends(life.readings, fitting, from_new, [driver.sensor for driver in named])
        del life.readings  # cached; the estimates can now have their memory
        return found

    def document(self, spec: ModelSpec | None, number: int | None = None) -> dict[str, Any]:
        life, lives = self.life(number), self.story.lives
        moved = self.trends(life, spec).sensors if life and len(life.cycles) else []
        return {
            "engine": self.story.engine,
            "now": self.now and as_document(self.now),
            "life": life and life.number,
            "estimates": [each for each in life.estimates if each] if life else [],
            "sensors": [
                {"sensor": each.sensor, "label": each.label}
                | {
                    key: float(f"{value:.7g}")
                    for key, value in (
                        ("recent", each.recent),
                        ("healthy_low", each.low),
                        ("healthy_high", each.high),
                    )
                }
                for each in moved
            ],
            "lives": self.summaries(),
            "events": [_event_document(each.number, event) for each in lives for event in each.events],
            "alerts": [alert for each in lives for _, alert in each.alerts],
        }


def listed_story(journal: JournalReader, engine: str) -> History | None:
    """None for an id that was forgotten or renamed, as for one that was never heard."""
    record = journal.record(engine)
    return journal.story(engine) if record and record.listed else None


def score_lives(story: History, models: Mapping[str, Bounds]) -> list[LifeScore]:
    """Of those that have ended."""
    scores = []
    for life in story.lives:
        if life.outcome != "running" and len(life.cycles):
            scores.append(score_life(story.engine, life, models))
            del life.estimates  # cached; one life's are enough to hold at a time
    return scores


def entries(life: LifeHistory) -> list[Entry]:
    """Oldest first. The alert that only announces an event is left to that event."""
    found, level, unseen = [], "ok", ""
    for row, alert in life.alerts:
        if alert.event is None:
            was, unseen = unseen, "unknown" if alert.blind else "silent" if alert.stale else ""
            kind = alert.level if alert.level != level else unseen or level
            words = ", ".join([alert.level, *(name for name in ("blind", "stale") if getattr(alert, name))])
            is_turn, level = alert.level != level or unseen not in (was, ""), alert.level
            about = (alert.cycle, alert.time, alert.reason)
            found.append(Entry(row, kind, words.removeprefix("ok, "), *about, is_turn))
    found += [_of_event(life, event) for event in life.events]
    return sorted(found, key=lambda entry: entry.row)


def _of_event(life: LifeHistory, event: Event) -> Entry:
    row = max(len(life.cycles) - 1, 0)
    if row and not event.ends_life and event.cycle is not None:
        row = int(np.abs(life.counters - event.cycle).argmin())
    word = event.kind.replace("_", " ")
    text = f"{word}: {event.sensor}" if event.sensor else word
    kind = "failure" if event.kind == "failure" else "event"
    return Entry(row, kind, word, event.cycle, _timestamp(event.time), text)


def _summary(life: LifeHistory, score: LifeScore | None) -> LifeSummary:
    count = len(life.cycles)
    first, last = life.counters[[0, -1]].tolist() if count else (None, None)
    began, ended = map(_timestamp, life.times[[0, -1]].tolist() if count else (None, None))
    return LifeSummary(
        life.number, life.origin, life.outcome, life.failure_cycle, count, first, last, began, ended, score
    )


def _event_document(life: int, event: Event) -> dict[str, Any]:
    fields = {"life": life, "event": event.kind, "cycle": event.cycle, "time": _timestamp(event.time)}
    return fields | {"sensor": event.sensor, "id": event.id}


def _timestamp(seconds: float | None) -> str | None:
    return None if seconds is None or seconds != seconds else timestamp(seconds)
