"""Turns queued readings into published estimates and alerts.

Readings are queued as they are placed, and scored later in one pass over each kind's engines. Each step
carries what was true when it was queued, so the result does not depend on how the input was batched.
"""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from ruld.alerts.limits import Measured
from ruld.alerts.state import AlertEvidence, Standing
from ruld.domain.estimates import RECORDING, Estimate
from ruld.scoring.announcing import Announcer
from ruld.scoring.engine import Engine
from ruld.scoring.kinds import Kind
from ruld.scoring.outputs import Late
from ruld.scoring.records import Store
from ruld.scoring.scorer import Labels, Row, Scores
from ruld.scoring.tape import NO_SLOT, Cursor


class Purpose(Enum):
    NEW = auto()  # the newest reading, for the first time
    LATE = auto()
    PAST = auto()  # it has had its estimate, and only moves the level
    RECALLED = auto()  # the last that the stored alerts have weighed


class Step(Struct, gc=False):
    purpose: Purpose
    engine: Engine
    cursor: Cursor
    serial: int
    standings: Sequence[Standing]
    counter: int


class Scored(NamedTuple):
    """A reading with all that its kind's models made of it."""

    serial: int
    row: Row
    estimates: Sequence[Estimate]
    young_distance: float | None
    drifts: Sequence[np.ndarray | None]
    measured: Measured | None


class _Queue(Struct, gc=False):
    rows: list[Row] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    labelled: list[int] = field(default_factory=list)  # each step's row


class Reporter(Announcer):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.clear()

    def clear(self) -> None:
        self.outputs = []
        self.counts: Counter[str] = Counter()
        self._queues: dict[Kind, _Queue] = {}

    def queue(self, kind: Kind, row: Row, step: Step | None) -> None:
        """With no step, the row only moves its slots."""
        queue = self._queues.get(kind) or self._queues.setdefault(kind, _Queue())
        if step:
            queue.labelled.append(len(queue.rows))
            queue.steps.append(step)
        queue.rows.append(row)

    def run(self) -> dict[Cursor, Scored]:
        """Returns, by cursor, the last reading that was scored, unless its estimate is out already."""
        queues, self._queues = self._queues, {}
        unsent: dict[Cursor, Scored] = {}
        for kind, queue in queues.items():
            unsent |= self._report(
                kind, queue, [_score(kind, part, queue) for part in range(len(kind.scorers))]
            )
        return unsent

    def _report(self, kind: Kind, queue: _Queue, scores: list[Scores]) -> dict[Cursor, Scored]:
        rows = [queue.rows[at] for at in queue.labelled]
        by_step = list(zip(*(each.estimates for each in scores), strict=True))
        young, weighs = scores[0].young_distances, list(enumerate(each.rules.weigh for each in kind.scorers))
        measured = kind.limits.measure([row.reading for row in rows]) if kind.limits and rows else None

        def scored(at: int) -> Scored:
            drifts, serial = [each.drift[at] for each in scores], queue.steps[at].serial
            return Scored(
                serial, rows[at], by_step[at], young[at], drifts, measured[at] if measured else None
            )

        unsent: dict[Cursor, int] = {}
        new, recalled = Purpose.NEW, Purpose.RECALLED  # an enum's members are slow to look up
        accepted = unknown_regimes = 0
        for at, step in enumerate(queue.steps):
            purpose, engine, cursor, serial, standings, _ = astuple(step)
            estimates, evidence, states = by_step[at], cursor.evidence, engine.states
            is_news = standings is not engine.standings
            if purpose is recalled:
                cursor.evidence = _recalled(kind, engine, estimates)
            elif evidence:
                for part, weigh in weighs:
                    if (estimate := estimates[part]) and estimate.flags is not RECORDING:
                        evidence[part] = weigh(evidence[part], estimate)
                    is_news |= evidence[part] is not states[part].tally
            if not engine.record.estimated and any(each and each.health != "unknown" for each in estimates):
                engine.record.estimated = engine.is_edited = True
            if purpose is not new:
                unsent[cursor] = at
                if purpose is not Purpose.LATE:
                    continue
                self._send_late(engine, serial, estimates)
            else:
                if unsent:
                    unsent.pop(cursor, None)
                is_news |= self._take_newest(engine, serial, rows[at], estimates, young[at])
                if measured:
                    is_news |= self._weigh_limits(engine, measured[at])
                if not kind.has_parts:
                    self._store.add_estimate(engine.id, serial, estimates[0])
                    self.outputs.append(estimates[0])
                if is_news:
                    self.announce(engine, evidence, standings, scored(at).drifts, rows[at].reading.received)
                if kind.has_parts:
                    self._send_parts(engine, serial)
                engine.estimate_is_out = True
            accepted += 1
            unknown_regimes += estimates[0].regime is None and estimates[0].flags is not RECORDING
        self.counts.update(readings=accepted, unknown_regimes=unknown_regimes)
        return {cursor: scored(at) for cursor, at in unsent.items()}

    def _take_newest(
        self, engine: Engine, serial: int, row: Row, estimates: Sequence[Estimate], young: float | None
    ) -> bool:
        """True if the alert may have changed, whatever the estimates say."""
        record, latest = engine.record, engine.latest
        is_news = self.note_heard(engine, row.reading.received, row.time) or record.alert.stale
        is_doubted = record.refused or record.unmoved or record.stall or record.fault
        if is_doubted and serial not in record.revising:  # an old cycle that is cut again proves nothing
            record.refused, record.unmoved, record.stall, record.fault, is_news = 0, 0, None, None, True
        latest.newest, latest.young_distance = serial, young
        self.show(engine, estimates)
        return is_news

    def _weigh_limits(self, engine: Engine, measured: Measured | None) -> bool:
        assert engine.kind
        state, before = engine.states[0], engine.states[0].limits
        state.limits = engine.kind.limits.weigh(before, measured) if measured else None
        return state.limits is not before

    def _send_parts(self, engine: Engine, serial: int) -> None:
        self.show(engine, engine.latest.parts)
        for component, estimate in self.estimates_of(engine):
            self._store.add_estimate(engine.id, serial, estimate, component)
        self.send_estimates(engine)

    def _send_late(self, engine: Engine, serial: int, estimates: Sequence[Estimate]) -> None:
        late = [replace(each, flags=(*each.flags, "late")) for each in estimates]
        for component, estimate in [
            (None, self.worst(late, None) or late[0]),
            *((e.component, e) for e in late[1:]),
        ]:
            self._store.add_estimate(engine.id, serial, estimate, component)
            self.outputs.append(Late(estimate, component))

    def take_estimates(self, engine: Engine, scored: Scored) -> None:
        """Of the newest reading, which has been scored again."""
        latest = engine.latest
        if scored.serial != latest.newest or latest.seen is None:
            self.note_heard(engine, scored.row.reading.received, scored.row.time)
        latest.newest, latest.young_distance = scored.serial, scored.young_distance
        self.show(engine, scored.estimates)
        self._weigh_limits(engine, scored.measured)

    def renumber(self, engine: Engine, lives: Sequence[int]) -> None:
        estimates = zip(engine.latest.parts or [engine.latest.estimate], lives, strict=True)
        self.show(engine, [each and replace(each, life=life) for each, life in estimates])

    def conclude(
        self,
        engine: Engine,
        evidence: Sequence[AlertEvidence],
        standings: Sequence[Standing],
        last: Scored | None,
        is_revised: bool,
    ) -> None:
        """After a replay. Which component's estimate is the machine's follows from the alerts."""
        shown, place = engine.latest.estimate, len(self.outputs)
        self.announce(engine, evidence, standings, last and last.drifts)
        if engine.latest.parts:
            self.show(engine, engine.latest.parts)
        if is_revised or engine.latest.estimate is not shown:
            alerts, self.outputs[place:] = self.outputs[place:], []
            self.send_estimates(engine)
            self.outputs += alerts


def _score(kind: Kind, part: int, queue: _Queue) -> Scores:
    rows, steps, labelled = queue.rows, queue.steps, queue.labelled
    slots, own = [row.slots[part] for row in rows], None
    if NO_SLOT in slots:  # in a replay, which began earlier for another component
        places = {
            at: place for place, at in enumerate(at for at, slot in enumerate(slots) if slot != NO_SLOT)
        }
        own = [number for number, at in enumerate(labelled) if at in places]
        rows, slots = [rows[at] for at in places], [slots[at] for at in places]
        steps, labelled = [steps[number] for number in own], [places[labelled[number]] for number in own]
    engines, counters = [step.engine.id for step in steps], [step.counter for step in steps]
    labels = Labels(labelled, engines, [step.standings[part].life for step in steps], counters)
    scores = kind.scorers[part].score(rows, slots, labels) if rows else Scores([], [], [])
    if own is None:
        return scores
    spread = [dict(zip(own, column, strict=True)) for column in scores]
    return Scores(*([column.get(number) for number in range(len(queue.steps))] for column in spread))  # type: ignore[arg-type]


def _recalled(kind: Kind, engine: Engine, estimates: Sequence[Estimate]) -> list[AlertEvidence]:
    return [
        scorer.rules.reweigh(state.tally, estimate)
        for scorer, state, estimate in zip(kind.scorers, engine.states, estimates, strict=True)
    ]
