"""Brings one engine's estimates and alerts level with its log, a slice at a time.

It can be dropped after any slice and planned again, so no change to a log holds the daemon up for long.
"""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ruld.alerts.rules import worst
from ruld.alerts.silence import Pauses
from ruld.alerts.state import AlertEvidence
from ruld.domain.readings import Unusable
from ruld.history.lives.arrivals import CONFIRMING
from ruld.history.log import EngineLog
from ruld.history.pruning import least_worth_keeping
from ruld.scoring import guard
from ruld.scoring.engine import CHECKPOINTS_APART, CHECKPOINTS_FROM, Engine
from ruld.scoring.kinds import Kind
from ruld.scoring.outputs import Refusal
from ruld.scoring.reporting import Purpose, Reporter, Scored, Step
from ruld.scoring.standing import is_same_ending, standing_of
from ruld.scoring.tape import NO_SLOT, Cursor, Tape

SLICE_ROWS = 2048
REMEMBERED_STRAYS = 64  # that still get their estimate, if a later reading shows them to be right
MOST_RESUMABLE = 16  # cursors of replays that were interrupted


class Segment(NamedTuple):
    """A stretch of the tape to read."""

    reach: int  # the first reading that needs an estimate
    stop: int
    is_last: bool  # it leads to the alerts; the others only give late readings their estimates


class Replay:
    def __init__(self, engine: Engine, log: EngineLog, kind: Kind, reporter: Reporter) -> None:
        self.engine, self.log, self._kind, self._reporter = engine, log, kind, reporter
        self.tape = tape = Tape(log, kind)
        self._is_owed = np.isin(tape.serials, engine.record.owed)
        overtaken = np.minimum.accumulate(tape.rows[::-1])[::-1] < tape.rows
        overtaken |= np.logical_or.accumulate(~self._is_owed[::-1])[::-1]  # a stray that is believed at last
        self._is_late = self._is_owed & (overtaken | np.isin(tape.serials, engine.record.revising))
        self._is_late[-1:] = False
        self._weighed = self._already_weighed()
        self._segments = self._plan()
        # While the newest readings may be a backlog, the level that stood may not fall.
        in_doubt = log.derivation.in_doubt or guard.ends_in_a_burst(log)
        self._floors = [
            worst("ok", state.standing.rival, state.evidence.wear) if in_doubt else None
            for state in engine.states
        ]
        self._standings = [standing_of(log, component) for component in kind.ended_by]
        # Readings from before an ending that has taken effect must not bring the old life's alert back.
        self.is_quiet = any(
            is_same_ending(state.standing, final) and not len(log.derivation.of(component).lives[-1].rows)
            for state, final, component in zip(engine.states, self._standings, kind.ended_by, strict=True)
        )
        self.cursor: Cursor | None = None
        self._last: Scored | None = None
        self._is_revised = False
        self.queued = self.rows_read = 0  # in the last slice, and in all
        fitting = [each for each in engine.checkpoints if tape.fits(each.fed, each.digest)]
        engine.keep(sorted(fitting, key=lambda each: each.fed)[-MOST_RESUMABLE:])

    def _already_weighed(self) -> int:
        """How many readings the stored alerts stand for. A restart or another model then lowers no level."""
        latest, tape = self.engine.latest, self.tape
        unanswered = _first(self._is_owed & ~self._is_late)
        if not self.engine.record.estimated or all(
            state.evidence.wear is None for state in self.engine.states
        ):
            return 0
        if latest.digest is None:
            return unanswered
        return latest.fed if latest.fed <= unanswered and tape.fits(latest.fed, latest.digest) else 0

    def _plan(self) -> list[Segment]:
        length, segments = len(self.tape), []
        late = np.flatnonzero(self._is_late).tolist()
        reach = min(_first(self._is_owed & ~self._is_late), length - (self._weighed < length))
        segment = Segment(reach, length, True) if length else None
        while segment:
            while late and late[-1] >= min(self._since(segment)):
                first = bisect_right(late, min(self._since(segment)) - 1)
                segment, late = segment._replace(reach=min(segment.reach, late[first])), late[:first]
            segments.append(segment)
            segment = Segment(late[-1], late[-1] + 1, False) if late else None
        return segments

    def _since(self, segment: Segment, is_fresh: bool = True) -> list[int]:
        weighed = self._weighed * segment.is_last
        place = min(segment.reach, (weighed or segment.stop) - 1)
        return self.tape.since(place, with_evidence=is_fresh and segment.is_last and not weighed)

    def _begin(self, segment: Segment) -> Cursor:
        """From the cursor that is furthest along, if one is of use."""
        weighed = self._weighed if segment.is_last else segment.stop + 1
        needed, since = self._since(segment, is_fresh=False), self._since(segment)
        usable = [
            each
            for each in self.engine.checkpoints
            if min(since) < each.fed <= segment.reach and (each.evidence or each.fed < weighed)
            if all(own <= at for own, at in zip(each.since, needed, strict=True))
        ]
        if usable:
            cursor = max(usable, key=lambda each: each.fed).fork()
        else:
            count = len(since)
            cursor = Cursor(self._kind, min(since), 0, since, [NO_SLOT] * count, [AlertEvidence()] * count)
        if cursor.fed < weighed:
            cursor.evidence = None
        return cursor

    def queue_slice(self) -> int:
        """Returns how many rows it queued. Have the reporter run them, then call `after_slice`."""
        if not self._segments:
            return 0
        tape, segment, engine = self.tape, self._segments[-1], self.engine
        cursor = self.cursor = self.cursor or self._begin(segment)
        start = stop = cursor.fed
        if start < segment.stop:
            tape.apply_marks(cursor)
            stop = min(segment.stop, start + SLICE_ROWS, tape.marks[bisect_right(tape.marks, start)])
        if len(tape) - min(cursor.since) >= CHECKPOINTS_FROM and len(tape) - start > 2 * CHECKPOINTS_APART:
            stop = min(stop, max(len(tape) - CHECKPOINTS_APART, start + 1))
        standings = [
            replace(each.standing, rival=floor)
            for each, floor in zip(tape.starts_at(min(start, len(tape) - 1)), self._floors, strict=True)
        ]
        weighed = self._weighed if segment.is_last else len(tape) + 1
        columns = tape.serials, tape.cycles, tape.counters, tape.times, self._is_owed, self._is_late
        for at, reading, serial, cycle, counter, time, is_owed, is_late in zip(
            range(start, stop),
            self.log.readings(tape.rows[start:stop]),
            *(column[start:stop].tolist() for column in columns),
            strict=True,
        ):
            purpose = None if at < weighed - 1 else Purpose.RECALLED if at < weighed else Purpose.PAST
            if is_owed and at >= segment.reach:
                purpose = Purpose.LATE if is_late else Purpose.NEW
            row = cursor.slots, cycle, time if time == time else None, reading
            self._reporter.queues[self._kind].append(
                Step(*row, purpose, engine, cursor, serial, standings, counter)
            )
        cursor.fed, cursor.digest = stop, int(tape.digests[stop])
        self.queued = stop - start
        self.rows_read += self.queued
        return self.queued

    def after_slice(self, unsent: dict[Cursor, Scored]) -> bool:
        """True once the engine is level with its log."""
        if cursor := self.cursor:
            record, done = self.engine.record, slice(cursor.fed - self.queued, cursor.fed)
            if answered := set(self.tape.serials[done][self._is_owed[done]].tolist()):
                record.owed = [serial for serial in record.owed if serial not in answered]
            if cursor.fed < self._segments[-1].stop:
                if cursor.evidence and cursor.fed - min(cursor.since) >= CHECKPOINTS_FROM - CHECKPOINTS_APART:
                    self.engine.add_checkpoint(cursor.fork(), len(self.tape))
                return False
            self.cursor, self._last = None, unsent.get(cursor)
            if not self._segments.pop().is_last:
                cursor.close()
                return False
            self._take_newest(cursor)
        self._conclude()
        return True

    def _take_newest(self, head: Cursor) -> None:
        engine, latest = self.engine, self.engine.latest
        before = latest.estimate, latest.parts
        if self._last:
            self._reporter.take_estimates(engine, self._last)
        elif not self.rows_read:  # only the lives' numbers can have changed
            lives = [each.life.number for each in self.tape.starts_at(len(self.tape) - 1)]
            self._reporter.renumber(engine, lives)
        self._is_revised = bool(self._is_late.any()) or (latest.estimate, latest.parts) != before
        latest.fed, latest.digest, engine.head = head.fed, head.digest, head
        is_long = head.fed - min(self.tape.since(head.fed - 1)) >= CHECKPOINTS_FROM
        engine.keep(
            [each for each in engine.checkpoints if is_long and each.evidence and each.fed < head.fed]
        )

    def _conclude(self) -> None:
        engine, log, record = self.engine, self.log, self.engine.record
        derivation, head = log.derivation, engine.head
        self._report_strays()
        unplaced = log.serials[np.concatenate((derivation.strays[-REMEMBERED_STRAYS:], derivation.held))]
        record.owed, record.revising = sorted(set(record.owed).intersection(unplaced.tolist())), []
        record.unsettled, engine.replay, engine.behind_since = False, None, None
        record.unmoved = guard.count_unmoved(log, self.tape.rows) + guard.count_past_overhaul(log)
        record.fault = None if record.fault == guard.FAULT else record.fault
        spare = least_worth_keeping(log)
        record.spare = spare and (spare.worth, spare.ended)
        if engine.pauses is None:
            engine.pauses = Pauses.of(np.fmin(derivation.times, log.keys["received"]))
        self._reporter.judge_pauses(engine)
        standings = [
            replace(standing, rival=floor)
            for standing, floor in zip(self._standings, self._floors, strict=True)
        ]
        evidence = head.evidence if head and head.evidence else [AlertEvidence()] * len(standings)
        self._reporter.conclude(engine, evidence, standings, self._last, self._is_revised)

    def _report_strays(self) -> None:
        log, record = self.log, self.engine.record
        serials = log.serials[strays := np.append(log.derivation.strays, log.derivation.clashes)]
        fresh = strays[(serials > record.reported[0]) & ~np.isin(serials, record.reported)]
        # In a doubt, the readings that a backlog has yet to reach only look like strays.
        if not len(fresh) or (log.derivation.in_doubt and len(fresh) >= CONFIRMING):
            return
        record.reported = tuple(sorted((*record.reported, *log.serials[fresh].tolist()))[-REMEMBERED_STRAYS:])
        counted = np.concatenate([life.counters for life in log.derivation.lives[-2:]])
        taken = np.isin(log.keys["counter"][fresh], counted)
        for reading, is_taken in zip(log.readings(fresh), taken, strict=True):
            if is_taken:
                why = Unusable("conflict", f"cycle {reading.cycle} is already stored with other values")
            else:
                why = Unusable("stray_cycle", f"cycle {reading.cycle} does not fit the readings around it")
            self._reporter.outputs.append(Refusal(self.engine.id, reading, why))


def _first(mask: np.ndarray) -> int:
    return int(mask.argmax()) if mask.any() else len(mask)
