"""The queue between placing input and reporting on it.

Input is placed at once but estimated later, in one pass over all engines. Each step therefore carries
what was true when it was queued, and its result does not depend on how the input was batched.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ruld.alerts.rules import Alert, AlertRules, Standing
from ruld.domain.estimates import Estimate
from ruld.domain.lives import Origin
from ruld.domain.readings import ChannelMap, Reading, Unusable, timestamp
from ruld.lives.records import Engine, Life
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator

MOST_QUEUED_ROWS = 8192


class Late(NamedTuple):
    """A late reading's own estimate, which is not retained."""

    estimate: Estimate


class Refusal(NamedTuple):
    engine: str
    reading: Reading
    why: Unusable


Output = Estimate | Late | Alert | Refusal


class Purpose(Enum):
    NEW = auto()  # the newest reading, for the first time
    LATE = auto()
    AFTER_LATE = auto()  # the newest again, sent even if it is unchanged
    REVISED = auto()  # the newest again, sent if it changed
    RECALLED = auto()  # the newest of an engine that was cold, not sent
    REPLAYED = auto()  # an older reading, which only moves the alert's level
    REPLAYED_LAST = auto()


@dataclass(slots=True)
class Rebuild:
    """A life as it stood at one moment. A run of late readings shares one, to keep a backlog fast."""

    life: Life
    number: int
    origin: Origin
    replacements: list[tuple[str, int]]
    history: list[Reading]
    standing: Standing
    is_open: bool
    is_newest: bool
    wanted: dict[int, Purpose] = field(default_factory=dict)  # by cycle
    latest_late: int = -1


@dataclass(slots=True)
class Tracked:
    """What is held in memory for one engine."""

    id: str
    engine: Engine | None = None  # None while it is cold
    slot: int | None = None
    standing: Standing | None = None
    rebuild: Rebuild | None = None
    estimate: Estimate | None = None
    estimate_is_out: bool = False  # sent since the last connect
    alert: Alert | None = None
    last_seen: float | None = None
    young_distance: float | None = None


# Its purpose, the engine, the life's number, the engine's standing, whether the life is open, the reading.
Step = tuple[Purpose, Tracked, int, Standing, bool, Reading | None]


class Steps:
    def __init__(self, estimator: Estimator, model: str, rules: AlertRules) -> None:
        self.estimator, self.rules, self._model = estimator, rules, model
        self.channels = ChannelMap(estimator.spec.channels)
        self.now = 0.0  # for alerts that no new reading causes
        self.rows_done = 0
        self._spent_slots: list[int] = []
        self.clear()

    def clear(self) -> None:
        self.outputs: list[Output] = []
        self.changed: dict[str, Engine] = {}
        self.accepted = self.unknown_regimes = 0
        self._empty_queue()

    def _empty_queue(self) -> None:
        self._slots: list[int] = []
        self._rows: list[Reading] = []
        self._wanted: list[bool] = []
        self._steps: list[Step] = []
        while self._spent_slots:
            self.estimator.close(self._spent_slots.pop())

    @property
    def rows(self) -> int:
        """How many were ever queued: a measure of work."""
        return self.rows_done + len(self._rows)

    def release_slot(self, tracked: Tracked) -> None:
        """It is closed once the rows queued for it are done."""
        if tracked.slot is not None:
            self._spent_slots.append(tracked.slot)
            tracked.slot = None

    def add_new(self, tracked: Tracked, slot: int, number: int, standing: Standing, reading: Reading) -> None:
        self._slots.append(slot)
        self._rows.append(reading)
        self._wanted.append(True)
        self._steps.append((Purpose.NEW, tracked, number, standing, True, reading))
        if len(self._rows) >= MOST_QUEUED_ROWS:
            self.run()

    def add_notice(self, tracked: Tracked, purpose: Purpose, standing: Standing) -> None:
        """A step that needs no new estimate."""
        self._steps.append((purpose, tracked, standing.life, standing, False, None))

    def add_rebuild(self, tracked: Tracked, rebuild: Rebuild) -> None:
        slot = self.estimator.open(rebuild.origin, rebuild.replacements)
        if rebuild.is_open:
            self.release_slot(tracked)
            tracked.slot = slot
        else:
            self._spent_slots.append(slot)
        wanted, history = rebuild.wanted, rebuild.history
        self._slots += [slot] * len(history)
        self._rows += history
        self._wanted += [reading.cycle in wanted for reading in history]
        self._steps += [
            (wanted[reading.cycle], tracked, rebuild.number, rebuild.standing, rebuild.is_open, reading)
            for reading in history
            if reading.cycle in wanted
        ]
        if len(self._rows) >= MOST_QUEUED_ROWS:
            self.run()

    def run(self) -> None:
        estimates = self._estimates()
        for purpose, tracked, number, standing, is_open, reading in self._steps:
            if reading is None:
                if purpose is Purpose.AFTER_LATE:
                    self._send(tracked)
                self.announce(tracked, standing)
                continue
            rul, low, high, capped, health, regime, flags, young_distance, drift, row = next(estimates)
            time = reading.time
            estimate = Estimate(
                *(tracked.id, number, reading.cycle, rul, low, high, capped),
                *(HEALTH[health], regime, flags, self._model, timestamp(time)),
            )
            if purpose is Purpose.NEW or purpose is Purpose.LATE:
                self.accepted += 1
                self.unknown_regimes += regime is None
            if purpose is Purpose.LATE:
                self.outputs.append(Late(replace(estimate, flags=(*flags, "late"))))
                continue
            changed = is_open and self._weigh(tracked, purpose, standing, estimate, time, reading.received)
            if purpose is Purpose.REPLAYED:
                continue
            earlier, tracked.estimate = tracked.estimate, estimate
            tracked.last_seen, tracked.young_distance = time, young_distance
            if purpose is Purpose.NEW:
                self._send(tracked)
                if changed or standing.event or not tracked.alert or not _agree(tracked.alert, standing):
                    self.announce(tracked, standing, drift[row], reading.received)
                continue
            if purpose is Purpose.AFTER_LATE or (purpose is not Purpose.RECALLED and estimate != earlier):
                self._send(tracked)
            self.announce(tracked, standing, drift[row])
        self.rows_done += len(self._rows)
        self._empty_queue()

    def _estimates(self) -> Iterator[tuple[Any, ...]]:
        if not self._rows:
            return iter(())
        found = self.estimator.advance(
            np.array(self._slots),
            np.array([reading.cycle for reading in self._rows], np.int64),
            self.channels.matrix(self._rows),
            np.array(self._wanted),
        )
        rul, low, high, young = (
            [None if number != number else number for number in numbers.tolist()]
            for numbers in (found.rul, found.low, found.high, found.young_distance)
        )
        regimes = [None if regime < 0 else regime for regime in found.regime.tolist()]
        kinds = (found.capped.tolist(), found.health.tolist(), regimes, found.flags)
        return zip(rul, low, high, *kinds, young, [found.drift] * len(rul), range(len(rul)), strict=True)

    def _weigh(
        self,
        tracked: Tracked,
        purpose: Purpose,
        standing: Standing,
        estimate: Estimate,
        time: float,
        now: float,
    ) -> bool:
        assert tracked.engine is not None
        state = tracked.engine.alert
        changed = state.renew(standing)
        changed |= self.rules.weigh(state, estimate, fresh=purpose in _WEIGHED_AS_FRESH)
        if purpose is Purpose.NEW and state.stale != (now - time > self.rules.stale_after):
            state.stale, changed = not state.stale, True
        if changed:
            self.changed[tracked.id] = tracked.engine
        return changed

    def _send(self, tracked: Tracked) -> None:
        if tracked.estimate:
            self.outputs.append(tracked.estimate)
            tracked.estimate_is_out = True

    def announce(
        self, tracked: Tracked, standing: Standing, drift: np.ndarray | None = None, now: float | None = None
    ) -> None:
        """Send the engine's alert, if it has changed."""
        assert tracked.engine is not None
        state, when = tracked.engine.alert, self.now if now is None else now
        if alert := self.rules.announce(tracked.id, state, standing, tracked.estimate, drift, when):
            tracked.alert = alert
            self.outputs.append(alert)
            self.changed[tracked.id] = tracked.engine


_WEIGHED_AS_FRESH = (Purpose.NEW, Purpose.REPLAYED, Purpose.REPLAYED_LAST)


def _agree(alert: Alert, standing: Standing) -> bool:
    return alert.life == standing.life and alert.event in (None, "overhaul")
