"""Turns queued readings into published estimates and alerts.

Readings are queued as they are placed, and scored later in one pass over each kind's engines. Each step
carries what was true when it was queued, so the result does not depend on how the input was batched.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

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


class Step(Row, gc=False):
    purpose: Purpose | None  # None where it only moves its slots
    engine: Engine
    cursor: Cursor
    serial: int
    standings: Sequence[Standing]
    counter: int


class Scored(NamedTuple):
    """A reading with all that its kind's models made of it."""

    step: Step
    estimates: Sequence[Estimate]
    young_distance: float | None
    drifts: Sequence[np.ndarray | None]
    measured: Measured | None


_Published = defaultdict[str | None, tuple[list[int], list[Estimate]]]  # by component, with their serials


class Reporter(Announcer):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.queues: defaultdict[Kind, list[Step]] = defaultdict(list)
        self.clear()

    def clear(self) -> None:
        self.outputs = []
        self.counts: Counter[str] = Counter()
        self.queues.clear()

    def run(self) -> dict[Cursor, Scored]:
        """Returns, by cursor, the last reading that was scored, unless its estimate is out already."""
        queues, unsent = list(self.queues.items()), dict[Cursor, Scored]()
        self.queues.clear()
        for kind, queue in queues:
            steps = [step for step in queue if step.purpose]
            scores = [_score(kind, part, queue, steps) for part in range(len(kind.scorers))]
            published: _Published = defaultdict(lambda: ([], []))
            unsent |= self._report(kind, steps, scores, published)
            for component, (serials, estimates) in published.items():
                self._store.add_estimates(serials, estimates, component)
        return unsent

    def _report(
        self, kind: Kind, steps: list[Step], scores: list[Scores], published: _Published
    ) -> dict[Cursor, Scored]:
        by_step = list(zip(*(each.estimates for each in scores), strict=True))
        young, weighs = scores[0].young_distances, list(enumerate(each.rules.weigh for each in kind.scorers))
        measured = kind.limits.measure([step.reading for step in steps]) if kind.limits and steps else None

        def scored(at: int) -> Scored:
            drifts = [each.drift[at] for each in scores]
            return Scored(steps[at], by_step[at], young[at], drifts, measured[at] if measured else None)

        unsent: dict[Cursor, int] = {}
        new, recalled = Purpose.NEW, Purpose.RECALLED  # an enum's members are slow to look up
        serials, whole = published[None]
        for at, step in enumerate(steps):
            engine, estimates, evidence = step.engine, by_step[at], step.cursor.evidence
            is_news = step.standings is not engine.standings
            if step.purpose is recalled:
                step.cursor.evidence = _recalled(kind, engine, estimates)
            elif evidence:
                for part, weigh in weighs:
                    if (estimate := estimates[part]) and estimate.flags is not RECORDING:
                        evidence[part] = weigh(evidence[part], estimate)
                    if evidence[part] is not engine.states[part].evidence:
                        is_news = True
            if not engine.record.estimated and any(each and each.health != "unknown" for each in estimates):
                engine.record.estimated = engine.is_edited = True
            if step.purpose is not new:
                unsent[step.cursor] = at
                if step.purpose is Purpose.LATE:
                    self._send_late(step.serial, estimates, published)
                continue
            if unsent:
                unsent.pop(step.cursor, None)
            if self._take_newest(step, estimates, young[at]):
                is_news = True
            if measured and self._weigh_limits(engine, measured[at]):
                is_news = True
            if not kind.has_parts:
                serials.append(step.serial)
                whole.append(estimates[0])
                self.outputs.append(estimates[0])
            if is_news and not (engine.replay and engine.replay.is_quiet):
                self.announce(engine, evidence, step.standings, scored(at).drifts, step.reading.received)
            if kind.has_parts:
                self._send_parts(engine, step.serial, published)
            engine.estimate_is_out = True
        unknown = sum([each.regime is None and each.flags is not RECORDING for each in whole])
        self.counts.update(readings=len(whole), unknown_regimes=unknown)
        return {cursor: scored(at) for cursor, at in unsent.items()}

    def _take_newest(self, step: Step, estimates: Sequence[Estimate], young: float | None) -> bool:
        """True if the alert may have changed, whatever the estimates say."""
        engine = step.engine
        record, latest = engine.record, engine.latest
        is_news = self.note_heard(engine, step.reading.received, step.time) or record.alert.stale
        is_doubted = record.refused or record.unmoved or record.stall or record.fault
        if is_doubted and step.serial not in record.revising:  # an old cycle that is cut again proves nothing
            record.refused, record.unmoved, record.stall, record.fault, is_news = 0, 0, None, None, True
        latest.newest, latest.young_distance = step.serial, young
        self.show(engine, estimates)
        return is_news

    def _weigh_limits(self, engine: Engine, measured: Measured | None) -> bool:
        assert engine.kind
        state, before = engine.states[0], engine.states[0].limits
        state.limits = engine.kind.limits.weigh(before, measured) if measured else None
        return state.limits is not before

    def _send_parts(self, engine: Engine, serial: int, published: _Published) -> None:
        self.show(engine, engine.latest.parts)
        for component, estimate in self.estimates_of(engine):
            _note(published, component, serial, estimate)
        self.send_estimates(engine)

    def _send_late(self, serial: int, estimates: Sequence[Estimate], published: _Published) -> None:
        late = [replace(each, flags=(*each.flags, "late")) for each in estimates]
        for component, estimate in [
            (None, self.worst(late, None) or late[0]),
            *((each.component, each) for each in late[1:]),
        ]:
            _note(published, component, serial, estimate)
            self.outputs.append(Late(estimate, component))

    def take_estimates(self, engine: Engine, scored: Scored) -> None:
        """Of the newest reading, which has been scored again."""
        latest, step = engine.latest, scored.step
        if step.serial != latest.newest or latest.seen is None:
            self.note_heard(engine, step.reading.received, step.time)
        latest.newest, latest.young_distance = step.serial, scored.young_distance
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


def _note(published: _Published, component: str | None, serial: int, estimate: Estimate) -> None:
    published[component][0].append(serial)
    published[component][1].append(estimate)


def _score(kind: Kind, part: int, queue: list[Step], steps: list[Step]) -> Scores:
    """An item for each of `steps`, which are those of the queue that have a purpose."""
    slots = [step.slots[part] for step in queue]
    if NO_SLOT in slots:  # in a replay, which began earlier for another component
        begun = [[step for step in each if step.slots[part] != NO_SLOT] for each in (queue, steps)]
        scores, has_slot = _score(kind, part, *begun), [step.slots[part] != NO_SLOT for step in steps]
        return Scores._make(_spread(column, has_slot) for column in scores)
    if not queue:
        return Scores([], [], [])
    labels = Labels(
        np.array([step.purpose is not None for step in queue]),
        [step.engine.id for step in steps],
        [step.standings[part].life for step in steps],
        [step.counter for step in steps],
        [step.reading.time for step in steps],
    )
    return kind.scorers[part].score(queue, slots, labels)


def _spread(values: Iterable[object], places: list[bool]) -> list[object]:
    """The values in turn at the places that are true, and None at the others."""
    remaining = iter(values)
    return [next(remaining) if is_filled else None for is_filled in places]


def _recalled(kind: Kind, engine: Engine, estimates: Sequence[Estimate]) -> list[AlertEvidence]:
    return [
        scorer.rules.reweigh(state.evidence, estimate)
        for scorer, state, estimate in zip(kind.scorers, engine.states, estimates, strict=True)
    ]
