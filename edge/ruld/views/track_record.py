"""The track record: what was published in each ended life, scored by the code that `ruld evaluate` uses.

It takes two steps. `review` reads one engine's history and keeps the little that scoring needs. `score` then
judges all lives together, because a model with no remaining life is judged by the fleet's usual life.
"""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ruld.alerts.scoring import ModelBounds, Spread, interval_held, score_alerts
from ruld.alerts.silence import LONG_WEEKEND
from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.levels import LEVELS, Level
from ruld.domain.lives import Outcome
from ruld.domain.readings import DAY, timestamp
from ruld.views.journal import History
from ruld.views.journal import LifeHistory as Life

YEAR = 365.25 * DAY
SHORTEST_FOR_A_RATE = 7 * DAY
MOST_ESTIMATES = 5000  # that are read of one life. Of a longer one's, so many stand for the rest.
CRITICAL = LEVELS.index("critical")

Result = Literal["in_time", "late", "never_warned", "needless", "heeded", "quiet", "unwatched"]
Alerts = Sequence[tuple[int, Alert]]  # each with its row
Models = Mapping[str, ModelBounds]


class LifeScore(Struct, frozen=True):
    engine: str
    component: str | None
    life: int
    outcome: Outcome | None
    time: str  # of its last reading
    result: Result
    level: Level = "ok"  # at its last reading
    needless: bool = False  # which a failure that was warned of in time may also be
    lead: int | None = None  # cycles after the first critical alert; at least that, if it did not fail
    intervals: int = 0  # estimates whose truth is known
    held: int = 0
    least_lead: float | None = None  # the limits that it was judged by
    most_lead: float | None = None


class TrackRecord(Struct, frozen=True):
    lives: int
    failures: int
    in_time: int
    late: int
    never_warned: int
    needless: int
    lead: Spread | None
    coverage: float | None
    alerts: int  # rises from ok, in ended lives and open ones
    accepted: int  # those whose state was then accepted as normal
    watched_seconds: float = 0
    alerts_a_machine_year: float | None = None
    pending: int = 0  # engines that are yet to be scored


class _Watched(NamedTuple):
    """What a model published in one life. Only the rows at either end of a run of one level are kept."""

    model: str
    cycles_a_day: float | None
    remaining: np.ndarray
    levels: np.ndarray
    intervals: int
    held: int


class EndedLife(NamedTuple):
    about: tuple[str, str | None, int, Outcome | None, str]  # the first fields of its LifeScore
    length: int
    watched: _Watched | None

    @property
    def failed(self) -> bool:
        return self.about[3] == "failed"


class Review(NamedTuple):
    lives: dict[object, EndedLife]  # by what would show that a life has changed
    alerts: int
    accepted: int
    watched_seconds: float
    until: float  # the time of its newest reading


def levels_at(rows: np.ndarray, alerts: Alerts) -> np.ndarray:
    """The level that stood after each of these readings. An alert of an event is no warning of it."""
    changes = {max(row, 0): LEVELS.index(alert.level) for row, alert in alerts if alert.event is None}
    starts = sorted(changes)
    return np.array([0, *map(changes.get, starts)], np.int8)[np.searchsorted(starts, rows, "right")]


def review(history: History, models: Models, before: Review | None = None) -> Review:
    """A life that is as it was `before` is not read again."""
    known = before.lives if before else {}
    lives: dict[object, EndedLife] = {}
    for part, life, own in _lives_to_score(history):
        about = (history.engine, part, life.number, life.outcome, timestamp(life.times[-1]))
        key = (about, life.failure_cycle, len(life.cycles), len(own))
        length = int(life.failure_cycle or life.cycles[-1])
        lives[key] = known.get(key) or EndedLife(about, length, _watched(part, life, own, models))
    alerts = accepted = 0
    for life, own in _own_alerts(history.lives):
        accepts = [each.row or 0 for each in history.applied(life) if each.event.kind == "accept"]
        for start, end in _episodes(own, len(life.cycles)):
            alerts += 1
            accepted += any(start <= row <= end for row in accepts)
    until = max((float(life.times[-1]) for life in history.lives if len(life.cycles)), default=0)
    return Review(lives, alerts, accepted, sum(map(_seconds_watched, history.lives)), until)


def usual_lives(fleet: Iterable[Review]) -> dict[str, float]:
    """For each model, the median length of the failed lives that it watched."""
    lengths = defaultdict(list)
    for life in (life for each in fleet for life in each.lives.values()):
        if life.failed and life.watched:
            lengths[life.watched.model].append(life.length)
    return {model: median(each) for model, each in lengths.items()}


def sum_up(fleet: Collection[Review], models: Models) -> tuple[TrackRecord, list[LifeScore]]:
    """The totals, and each life's score, newest first."""
    usual = usual_lives(fleet)
    scores = [score(life, usual, models) for each in fleet for life in each.lives.values()]
    results = Counter(each.result for each in scores)
    in_time, late, never_warned = results["in_time"], results["late"], results["never_warned"]
    leads = [each.lead for each in scores if each.outcome == "failed" and each.lead is not None]
    intervals = sum(each.intervals for each in scores)
    record = TrackRecord(
        lives=len(scores) - results["unwatched"],
        failures=in_time + late + never_warned,
        in_time=in_time,
        late=late,
        never_warned=never_warned,
        needless=sum(each.needless for each in scores),
        lead=Spread.of(np.array(leads)),
        coverage=round(sum(each.held for each in scores) / intervals, 4) if intervals else None,
        alerts=sum(each.alerts for each in fleet),
        accepted=sum(each.accepted for each in fleet),
    )
    record = watched_longer(record, sum(each.watched_seconds for each in fleet))
    return record, sorted(scores, key=lambda each: (each.time, each.engine), reverse=True)


def watched_longer(record: TrackRecord, seconds: float) -> TrackRecord:
    watched = round(record.watched_seconds + seconds)
    rate = round(record.alerts * YEAR / watched, 2) if watched >= SHORTEST_FOR_A_RATE else None
    return replace(record, watched_seconds=watched, alerts_a_machine_year=rate)


def score(life: EndedLife, usual: Mapping[str, float], models: Models) -> LifeScore:
    watched = life.watched
    if watched is None:
        return LifeScore(*life.about, "unwatched")
    limits = models[watched.model].leads(usual.get(watched.model), watched.cycles_a_day)
    level, standing = LEVELS[watched.levels[-1]], watched.levels == CRITICAL
    found = score_alerts(np.array([0]), watched.remaining, standing, np.array([life.failed]), limits)
    alerted, needless = bool(found.alerted[0]), bool(found.needless[0])
    result: Result
    if life.failed:
        result = "in_time" if found.in_time[0] else "late" if alerted else "never_warned"
    else:
        result = "needless" if needless else "heeded" if alerted or level != "ok" else "quiet"
    lead, (least, most) = int(found.lead[0]) if alerted else None, (round(each, 1) for each in limits)
    return LifeScore(*life.about, result, level, needless, lead, watched.intervals, watched.held, least, most)


def _lives_to_score(history: History) -> Iterator[tuple[str | None, Life, Alerts]]:
    """Where components have models, the machine answers only for failures that name none of them."""
    waiting = (each for each in history.entries if each.result == "waiting" and each.event.kind == "failure")
    dated_ahead = {each.event.component for each in waiting if (each.event.time or 0) > each.received}
    modelled = {part for part, lives in history.parts.items() if part and any(life.alerts for life in lives)}
    for part, lives in history.parts.items():
        for life, own in _own_alerts(lives[:-1] if {None, part} & dated_ahead else lives):
            if life.outcome == "running" or not len(life.cycles):
                continue
            if part and part not in modelled:
                if life.outcome == "failed":
                    yield part, *_as_the_machine_saw_it(life, history)
            elif part or not modelled:
                yield part, life, own
            elif life.outcome == "failed":
                repairs = (
                    each for each in history.applied(life) if each.event.component and each.event.ends_life
                )
                since = max((each.row or 0 for each in repairs), default=-1)
                standing = [(since, alert) for row, alert in own if row <= since][-1:]
                yield part, life, [*standing, *(each for each in own if each[0] > since)]


def _as_the_machine_saw_it(life: Life, history: History) -> tuple[Life, Alerts]:
    """A component with no model is covered by the machine's own alerts, and not by another component's."""
    life = dataclasses.replace(life, published=history.lives[0].published)
    return life, [(row, replace(each, level="ok") if each.component else each) for row, each in life.alerts]


def _own_alerts(lives: Sequence[Life]) -> Iterator[tuple[Life, Alerts]]:
    """A level that was left standing from the life before, and then fell, was no warning of this one."""
    standing: Level = "ok"
    for life in lives:
        alerts = [*_left_standing(life), *life.alerts]
        changed = (place for place, (_, alert) in enumerate(alerts) if alert.level != standing)
        own = alerts[next(changed, 0) :]
        fell = own and LEVELS.index(own[0][1].level) < LEVELS.index(standing) and own[0][1].event is None
        yield life, own if fell else alerts
        standing = alerts[-1][1].level if alerts else standing


def _left_standing(life: Life) -> Alerts:
    """Where a life's start was only learned later, its first readings came under the old life's alert."""
    place, alert = life.inherited or (0, None)
    has_its_own = any(row <= place and not each.event for row, each in life.alerts)
    if alert is None or alert.level == "ok" or alert.event or has_its_own:
        return []
    [first] = life.estimates_at(np.array([place]))
    return [(place, alert)] if first and "late" not in first.flags else []


def _watched(part: str | None, life: Life, alerts: Alerts, models: Models) -> _Watched | None:
    """Only readings that a model answered count: not those that were imported, or merely recorded."""
    remaining = (life.cycles[-1] if life.failure_cycle is None else life.failure_cycle) - life.cycles
    count, levels = int((remaining >= 0).sum()), levels_at(np.arange(len(remaining)), alerts)
    sample = np.arange(0, count, step := -(-count // MOST_ESTIMATES) or 1)
    turns = np.array([0, count, *(row for row, _ in alerts)])
    asked = np.union1d(sample, np.append(turns, turns - 1).clip(0, count - 1)) if count else sample
    answered = {
        row: each
        for row, each in zip(asked.tolist(), life.estimates_at(asked), strict=True)
        if each and each.model in models and "recording" not in each.flags
    }
    if not answered:
        return None
    rows, estimates, held = np.array(list(answered)), list(answered.values()), np.zeros(0, bool)
    if life.failure_cycle is not None and part in (None, estimates[-1].component):
        held = _held(
            [answered[row] for row in rows[rows % step == 0]], remaining[rows[rows % step == 0]], models
        )
    is_edge = (np.diff(levels[rows], prepend=-1) != 0) | (np.diff(levels[rows], append=-1) != 0)
    edges, intervals = rows[is_edge], (step * len(held), step * int(held.sum()))
    return _Watched(
        estimates[-1].model, _cycles_a_day(estimates), remaining[edges], levels[edges], *intervals
    )


def _held(estimates: list[Estimate], remaining: np.ndarray, models: Models) -> np.ndarray:
    """An unknown estimate holds nothing, unless its model was one that gives no interval."""
    with_intervals = {each.model for each in estimates if each.rul is not None}
    caps = np.array(
        [models[each.model].cap if each.model in with_intervals else np.nan for each in estimates]
    )
    low, high = np.array([(each.rul_low, each.rul_high) for each in estimates], float).reshape(-1, 2).T
    return interval_held(low, high, remaining, caps)[~np.isnan(caps)]


def _cycles_a_day(estimates: list[Estimate]) -> float | None:
    """As the daemon saw it towards the life's end, when the alerts came."""
    paces = [each.rul / each.days_left for each in estimates if each.rul and each.days_left][-50:]
    return median(paces) if paces else None


def _episodes(alerts: Alerts, rows: int) -> list[tuple[int, int]]:
    """For each rise from ok, its row and that at which it fell back."""
    episodes, start = [], None
    for row, alert in alerts:
        if alert.event is None and (alert.level == "ok") != (start is None):
            if start is not None:
                episodes.append((start, row))
            start = row if start is None else None
    return episodes if start is None else [*episodes, (start, rows)]


def _seconds_watched(life: Life) -> float:
    """From its first alert, which a model's first estimate brings."""
    first = next((row for row, alert in life.alerts if alert.event is None), None)
    steps = np.diff(life.times[max(first, 0) :]) if first is not None else np.zeros(0)
    # An outage, or a clock that leaps, counts for no more than a usual stop.
    return float(steps.clip(0, max(LONG_WEEKEND, 2 * np.median(steps))).sum()) if len(steps) else 0
