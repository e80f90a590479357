"""Brings one engine's estimate and alert level with its log, a slice at a time.

It can stop after any slice and be planned again, so no change to a log holds the daemon up for long.
"""

import zlib

import numpy as np
from msgspec.structs import replace

from ruld.alerts.state import AlertEvidence
from ruld.domain.levels import Level
from ruld.domain.readings import Unusable
from ruld.fleet.cursors import CHECKPOINTS_APART, CHECKPOINTS_FROM, Cursor, Leg, plan, standing_of, thinned
from ruld.fleet.engine import Engine, tip_of
from ruld.fleet.estimating import Row
from ruld.fleet.log import EngineLog
from ruld.fleet.outputs import Refusal
from ruld.fleet.reporting import Appraisal, Purpose, Reporter, Step

SLICE_ROWS = 2048
REMEMBERED_STRAYS = 64  # that still get their estimate, if a later reading shows them to be right


class CatchUp:
    def __init__(self, engine: Engine, log: EngineLog, reporter: Reporter, max_gap: int, basis: int) -> None:
        self.engine, self._log, self._reporter = engine, log, reporter
        self._max_gap, self._basis = max_gap, basis
        self._estimator = reporter.appraiser.estimator
        record = engine.record
        self._owed, self._revising = set(record.owed), set(record.revising)
        engine.checkpoints, engine.head, engine.tip = engine.cursors, None, None
        # A tally that no model has added to says nothing of what this one will make of the readings.
        self._legs = plan(log, self._owed, engine.checkpoints, engine.latest if record.estimated else None)
        self._cursor: Cursor | None = None
        self._carried: AlertEvidence | None = None
        self._rival: Cursor | None = None
        self._last: Appraisal | None = None
        self._has_late = False
        self.queued = 0  # rows, in the last slice
        placed = np.concatenate([life.rows for life in log.derivation.lives])
        self._overtaken = np.zeros(len(log), bool)  # a reading that comes later in a life had arrived first
        self._overtaken[placed] = np.minimum.accumulate(placed[::-1])[::-1] < placed

    def queue_slice(self) -> int:
        """Returns how many rows it queued. Have the reporter run them, then call `after_slice`."""
        if not self._legs:
            return 0
        leg = self._legs[0]
        cursor = self._cursor = self._cursor or self._begin(leg)
        start, length = cursor.fed, len(leg.serials)
        stop = min(length, start + SLICE_ROWS)
        if length >= CHECKPOINTS_FROM and length - start > 2 * CHECKPOINTS_APART:
            stop = min(stop, length - CHECKPOINTS_APART)
        rows = leg.life.rows[start:stop]
        standing = replace(leg.standing, rival=self._rival_level)
        columns = (leg.serials, leg.life.cycles, leg.life.counters)
        for at, reading, time, is_late, serial, cycle, counter in zip(
            range(start, stop),
            self._log.readings(rows),
            self._log.derivation.times[rows].tolist(),
            self._overtaken[rows].tolist(),
            *(column[start:stop].tolist() for column in columns),
            strict=True,
        ):
            role = None if at < leg.weighed - 1 else Purpose.RECALLED if at < leg.weighed else Purpose.PAST
            if serial in self._owed and not leg.is_rival:
                self._owed.remove(serial)
                role = (
                    Purpose.LATE if is_late or (serial in self._revising and at < length - 1) else Purpose.NEW
                )
                self._has_late |= role is Purpose.LATE
            step = role and Step(role, self.engine, cursor, serial, standing)
            self._reporter.queue(
                Row(cursor.slot, cycle, time if time == time else None, reading), counter, step
            )
        cursor.fed, cursor.digest = stop, int(leg.digests[stop])
        self.queued = stop - start
        return self.queued

    def _begin(self, leg: Leg) -> Cursor:
        if leg.base:
            cursor = Cursor(self._estimator.fork(leg.base.slot), leg.base.fed, 0, leg.base.tally)
        else:
            tally = None if leg.weighed else (leg.carries and self._carried) or AlertEvidence()
            cursor = Cursor(self._estimator.open(leg.life.origin, leg.life.replacements), 0, 0, tally)
        if cursor.fed < leg.weighed:
            cursor.tally = None
        self.engine.checkpoints.append(cursor)
        return cursor

    @property
    def _rival_level(self) -> Level | None:
        return self._rival.tally.wear if self._rival and self._rival.tally else None

    def after_slice(self, appraisals: dict[int, Appraisal]) -> bool:
        """True once the engine is level with its log."""
        if cursor := self._cursor:
            leg, self._last = self._legs[0], appraisals.get(cursor.slot)
            if cursor.fed < len(leg.serials):
                twin = Cursor(self._estimator.fork(cursor.slot), cursor.fed, cursor.digest, cursor.tally)
                self.engine.checkpoints.append(twin)
                return False
            self._cursor, self._carried = None, cursor.tally
            self._rival = cursor if leg.is_rival else self._rival
            del self._legs[0]
            if self._legs:
                return False
            self._take_newest(leg, cursor)
        self._conclude()
        return True

    def pause(self) -> None:
        """Only what the next plan can begin from is kept."""
        self.engine.record.owed = sorted(self._owed)
        cursors = self.engine.checkpoints
        self.engine.keep(
            [each for each in cursors[:-4] if self._is_ahead(each)] + cursors[-4:], self._estimator
        )

    def _is_ahead(self, cursor: Cursor) -> bool:
        return cursor is self._rival or any(leg.fits(cursor.fed, cursor.digest) for leg in self._legs)

    def _take_newest(self, leg: Leg, head: Cursor) -> None:
        engine, reporter, before = self.engine, self._reporter, self.engine.estimate
        if last := self._last:
            if last.serial != engine.newest or engine.seen is None:
                reporter.note_heard(engine, last.reading.received, last.time)
            engine.estimate, engine.young_distance, engine.newest = (
                last.estimate,
                last.young_distance,
                last.serial,
            )
        elif engine.estimate and engine.estimate.life != leg.life.number:
            engine.estimate = replace(engine.estimate, life=leg.life.number)
        if self._has_late or engine.estimate != before:
            reporter.send_estimate(engine)
        engine.fed, engine.digest = head.fed, head.digest
        behind = [
            cursor
            for cursor in engine.checkpoints
            if CHECKPOINTS_FROM <= head.fed > cursor.fed
            and cursor.tally
            and leg.fits(cursor.fed, cursor.digest)
        ]
        engine.keep([*thinned(behind, head.fed), *filter(None, [self._rival]), head], self._estimator)
        engine.head, engine.tip = engine.checkpoints.pop(), tip_of(self._log, leg.life, self._max_gap)

    def _conclude(self) -> None:
        engine, log, record = self.engine, self._log, self.engine.record
        derivation = log.derivation
        self._report_strays()
        unplaced = log.serials[np.concatenate((derivation.strays[-REMEMBERED_STRAYS:], derivation.held))]
        record.owed, record.revising = sorted(self._owed.intersection(unplaced.tolist())), []
        record.unsettled, record.basis = False, self._basis
        ended = [life for life in derivation.lives if len(life.rows) and life.outcome != "running"]
        facts = [(life.number, len(life.rows), life.outcome, life.failure_cycle) for life in ended]
        record.ended = zlib.crc32(repr(facts).encode()) + 1 if ended else 0
        record.oldest = None
        if len(filled := [life for life in derivation.lives if len(life.rows)]) > 1:
            key = log.keys[filled[0].rows[-1]]
            record.oldest = filled[0].outcome == "failed", float(np.fmin(key["time"], key["received"]))
        standing = replace(standing_of(log), rival=self._rival_level)
        tally = engine.head.tally if engine.head else AlertEvidence()
        self._reporter.announce(engine, tally, standing, self._last.drift if self._last else None)

    def _report_strays(self) -> None:
        log, record = self._log, self.engine.record
        strays = log.derivation.strays
        fresh, record.strays = strays[min(record.strays, len(strays)) :], len(strays)
        if not len(fresh):
            return
        counted = np.concatenate([life.counters for life in log.derivation.lives[-2:]])
        for reading, is_taken in zip(
            log.readings(fresh), np.isin(log.keys["counter"][fresh], counted), strict=True
        ):
            if is_taken:
                why = Unusable("conflict", f"cycle {reading.cycle} is already stored with other values")
            else:
                why = Unusable("stray_cycle", f"cycle {reading.cycle} does not fit the readings around it")
            self._reporter.outputs.append(Refusal(self.engine.id, reading, why))
