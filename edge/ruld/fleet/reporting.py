"""Turns queued readings into published estimates and alerts.

Readings are queued as they are placed, and estimated later in one pass over all engines. Each step carries
what was true when it was queued, so the result does not depend on how the input was batched.
"""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from ruld.alerts.rules import AlertRules
from ruld.alerts.state import AlertEvidence, Standing
from ruld.domain.estimates import RECORDING, Estimate
from ruld.domain.readings import Reading
from ruld.fleet.clock import EARLIEST_CREDIBLE, SteadyClock
from ruld.fleet.cursors import Cursor
from ruld.fleet.engine import Engine
from ruld.fleet.estimating import Appraiser, Label, Row
from ruld.fleet.outputs import Cleared, Late, Output
from ruld.fleet.records import LogStore


class Purpose(Enum):
    NEW = auto()  # the newest reading, for the first time
    LATE = auto()
    PAST = auto()  # it has had its estimate, and only moves the level
    RECALLED = auto()  # the last that the stored tally has weighed


class Step(Struct, gc=False):
    role: Purpose
    engine: Engine
    cursor: Cursor
    serial: int
    standing: Standing


class Appraisal(NamedTuple):
    """A reading with all that the model made of it."""

    serial: int
    reading: Reading
    time: float | None
    estimate: Estimate
    young_distance: float | None
    drift: np.ndarray


class Reporter:
    def __init__(self, store: LogStore, appraiser: Appraiser, rules: AlertRules) -> None:
        self._store, self.appraiser, self.rules = store, appraiser, rules
        self.clock = SteadyClock()
        self.clear()

    def clear(self) -> None:
        self.outputs: list[Output] = []
        self.counts: Counter[str] = Counter()
        self.rows: list[Row] = []
        self._labels: list[Label] = []
        self._steps: list[Step] = []

    def queue(self, row: Row, counter: int, step: Step | None) -> None:
        """With no step, the row only moves its slot."""
        if step:
            self._labels.append(Label(step.engine.id, step.standing.life, counter, len(self.rows)))
            self._steps.append(step)
        self.rows.append(row)

    def run(self) -> dict[int, Appraisal]:
        """Returns, by slot, the last reading that was estimated, unless that is out already."""
        rows, labels, steps = self.rows, self._labels, self._steps
        if not rows:
            return {}
        self.rows, self._labels, self._steps = [], [], []
        estimates, young_distances, drift = self.appraiser.appraise(rows, labels)
        weigh, add_estimate, outputs = self.rules.weigh, self._store.add_estimate, self.outputs
        unsent: dict[int, int] = {}
        accepted = unknown_regimes = 0
        new, late, recalled = (
            Purpose.NEW,
            Purpose.LATE,
            Purpose.RECALLED,
        )  # an enum's members are slow to look up
        for at, step in enumerate(steps):
            role, engine, cursor, serial, standing = astuple(step)
            estimate, record, row = estimates[at], engine.record, rows[labels[at].row]
            if not record.estimated:
                estimates[at] = estimate = self.appraiser.as_recorded(estimate, row.reading)
                if estimate.health != "unknown":
                    record.estimated = engine.is_edited = True
            if role is recalled:
                cursor.tally = self.rules.reweigh(record.alert.tally, estimate)
            elif estimate.flags is not RECORDING:
                cursor.tally = weigh(cursor.tally or AlertEvidence(), estimate)
            if role is not new:
                unsent[cursor.slot] = at
                if role is not late:
                    continue
                estimate = replace(estimate, flags=(*estimate.flags, "late"))
            accepted += 1
            unknown_regimes += estimate.regime is None and RECORDING[0] not in estimate.flags
            add_estimate(engine.id, serial, estimate)
            if role is late:
                outputs.append(Late(estimate))
                continue
            if unsent:
                unsent.pop(cursor.slot, None)
            outputs.append(estimate)
            engine.estimate, engine.estimate_is_out, engine.newest = estimate, True, serial
            engine.young_distance = young_distances[at]
            stale = self.note_heard(engine, row.reading.received, row.time)
            state = record.alert
            if cursor.tally is not state.tally or standing is not state.standing or stale or state.stale:
                self.announce(engine, cursor.tally, standing, drift[at], row.reading.received)
        self.counts.update(readings=accepted, unknown_regimes=unknown_regimes)
        return {
            slot: Appraisal(
                steps[at].serial,
                rows[labels[at].row].reading,
                rows[labels[at].row].time,
                estimates[at],
                young_distances[at],
                drift[at],
            )
            for slot, at in unsent.items()
        }

    def note_heard(self, engine: Engine, received: float, time: float | None) -> bool:
        """True if the reading was too old, even as it arrived, to end a silence."""
        if (sign := engine.sign) and time is not None and sign.time > time:
            received, time = sign.received, sign.time
        engine.seen = seen = received if time is None else time
        delay = received - seen if received > seen >= EARLIEST_CREDIBLE else 0.0
        engine.heard = received - delay + self.clock.offset
        return delay > self.rules.stale_after

    def is_silent(self, engine: Engine) -> bool:
        seen = engine.seen
        return seen is not None and self.clock.is_silent(seen, engine.heard, self.rules.stale_after)

    def announce(
        self,
        engine: Engine,
        tally: AlertEvidence | None = None,
        standing: Standing | None = None,
        drift: np.ndarray | None = None,
        now: float | None = None,
    ) -> None:
        """Send the engine's alert, if it has changed. The round must have touched the engine."""
        state = engine.record.alert
        state.tally, state.standing = tally or state.tally, standing or state.standing
        state.stale = self.is_silent(engine)
        engine.is_edited = True
        if engine.estimate and engine.estimate.flags == RECORDING:
            if state.sent:
                state.sent = None
                self.outputs.append(Cleared(engine.id, "alert"))
            return
        if alert := self.rules.next_alert(engine.id, state, engine.estimate, drift, now or self.clock.wall):
            state.record(alert)
            engine.alert_is_out = True
            self._store.add_alert(engine.id, engine.newest, alert)
            self.outputs.append(alert)

    def send_estimate(self, engine: Engine) -> None:
        if engine.estimate:
            self.outputs.append(engine.estimate)
            engine.estimate_is_out = True
