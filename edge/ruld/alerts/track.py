"""The track record: what was published in each ended life, scored as `ruld evaluate` scores a model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

import numpy as np
from msgspec import Struct

from ruld.alerts.scoring import LeadLimits, Spread, interval_held, score_alerts
from ruld.alerts.state import Alert
from ruld.domain.estimates import RECORDING, Estimate
from ruld.domain.levels import LEVELS
from ruld.domain.lives import Outcome
from ruld.domain.readings import timestamp

Bounds = tuple[float, float, float, int | None]  # a model's cap, then the arguments of LeadLimits.of
Result = Literal["in_time", "late", "never_warned", "needless", "heeded", "quiet", "unwatched"]


class EndedLife(Protocol):
    """It has readings."""

    @property
    def number(self) -> int: ...
    @property
    def outcome(self) -> Outcome | None: ...
    @property
    def failure_cycle(self) -> int | None: ...
    @property
    def cycles(self) -> np.ndarray: ...
    @property
    def times(self) -> np.ndarray: ...
    @property
    def estimates(self) -> Sequence[Estimate | None]: ...
    @property
    def alerts(self) -> Sequence[tuple[int, Alert]]: ...


class LifeScore(Struct, frozen=True):
    engine: str
    life: int
    outcome: Outcome | None
    time: str  # of its last reading
    result: Result
    needless: bool = False  # which a failure that was warned of in time may also be
    lead: int | None = None  # cycles after the first critical alert; at least that, if it did not fail
    intervals: int = 0  # estimates whose truth is known
    held: int = 0


class TrackRecord(Struct, frozen=True):
    lives: int
    failures: int
    in_time: int
    late: int
    never_warned: int
    needless: int
    lead: Spread | None
    coverage: float | None
    pending: int = 0  # engines that are yet to be scored


def levels_by_row(rows: int, alerts: Sequence[tuple[int, Alert]]) -> np.ndarray:
    """The level that stood after each reading. The alert that reports a failure is no warning of it."""
    levels = np.zeros(rows, np.int8)
    for row, alert in alerts:
        if alert.event is None:
            levels[max(row, 0) :] = LEVELS.index(alert.level)
    return levels


def score_life(engine: str, life: EndedLife, models: Mapping[str, Bounds]) -> LifeScore:
    """Only readings that a model answered count: not those that were imported, or merely recorded."""
    failed = life.failure_cycle is not None
    remaining = (life.failure_cycle if failed else life.cycles[-1]) - life.cycles
    watched = {
        row: each
        for row, each in enumerate(life.estimates)
        if each and each.model in models and each.flags != RECORDING and remaining[row] >= 0
    }
    about = (engine, life.number, life.outcome, timestamp(life.times[-1]))
    if not watched:
        return LifeScore(*about, "unwatched")
    rows, estimates = np.array(list(watched)), list(watched.values())
    standing = levels_by_row(len(remaining), life.alerts)[rows] == LEVELS.index("critical")
    limits = LeadLimits.of(*models[estimates[-1].model][1:])
    found = score_alerts(np.array([0]), remaining[rows], standing, np.array([failed]), limits)
    result: Result
    if failed:
        result = "in_time" if found.in_time[0] else "late" if found.late[0] else "never_warned"
    else:
        result = "needless" if found.needless[0] else "heeded" if found.alerted[0] else "quiet"
    held = _held(estimates, remaining[rows], models) if failed else np.zeros(0)
    lead = int(found.lead[0]) if found.alerted[0] else None
    return LifeScore(*about, result, bool(found.needless[0]), lead, len(held), int(held.sum()))


def _held(estimates: list[Estimate], remaining: np.ndarray, models: Mapping[str, Bounds]) -> np.ndarray:
    """An unknown estimate holds nothing, unless its model was one that gives no interval."""
    with_intervals = {each.model for each in estimates if each.rul is not None}
    caps = np.array([models[each.model][0] if each.model in with_intervals else np.nan for each in estimates])
    low, high = (
        np.array([each.rul_low for each in estimates], float),
        np.array([each.rul_high for each in estimates], float),
    )
    return interval_held(low, high, remaining, caps)[~np.isnan(caps)]


def sum_up(scores: Sequence[LifeScore]) -> TrackRecord:
    results = Counter(score.result for score in scores)
    in_time, late, never_warned = results["in_time"], results["late"], results["never_warned"]
    leads = [score.lead for score in scores if score.outcome == "failed" and score.lead is not None]
    intervals = sum(score.intervals for score in scores)
    return TrackRecord(
        lives=len(scores) - results["unwatched"],
        failures=in_time + late + never_warned,
        in_time=in_time,
        late=late,
        never_warned=never_warned,
        needless=sum(score.needless for score in scores),
        lead=Spread.of(np.array(leads)),
        coverage=round(sum(score.held for score in scores) / intervals, 4) if intervals else None,
    )
