"""Keeps all engines' estimates and alerts in step with their logs.

- The usual reading only continues a life, and is queued at once. After any other input the engine is
  unsettled: its lives are derived again, and a replay brings it level with them.
- Work comes in rounds: `begin_round`, any input, `finish_round`, and after the commit or its failure,
  `end_round`.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress

import numpy as np

from ruld.alerts.rules import worst
from ruld.alerts.silence import Pauses
from ruld.alerts.state import AlertEvidence
from ruld.domain.readings import Damaged, Reading, SignOfLife, Stall
from ruld.errors import is_the_gateways
from ruld.history.limits import Limits
from ruld.history.log import EngineLog, reading_fingerprints
from ruld.history.tail import tail_before, tail_of
from ruld.scoring import guard, room
from ruld.scoring.clock import SteadyClock
from ruld.scoring.engine import CHECKPOINTS_APART, CHECKPOINTS_FROM, SAVED_APART, Engine
from ruld.scoring.kinds import Kind, Kinds
from ruld.scoring.outputs import Cleared, Output
from ruld.scoring.records import MACHINE, Store
from ruld.scoring.replay import Replay
from ruld.scoring.reporting import Purpose, Reporter, Step
from ruld.scoring.roster import Roster
from ruld.scoring.tape import DIGEST_MASK, first_cursor, reading_term

log = logging.getLogger(__name__)

ROWS_A_ROUND = 16_384  # through the models; the rest wait, so that no round takes long
ROWS_A_PLAN = 32  # what deriving an engine's lives costs, in rows, beside a little for each reading
ROWS_A_STEP = 3  # what each step along the longest life of a pass costs, in rows
MOST_PUT_OFF = 32  # rounds in a row
TELLING_READINGS = 8  # whose channels tell an engine's kind
SIGNS_A_SILENCE = 16  # each is written


class Fleet:
    def __init__(self, store: Store, limits: Limits, roster: Roster, kinds: Kinds) -> None:
        self.store, self.limits, self.roster, self.reporter = store, limits, roster, Reporter(store)
        self._unheard: Counter[str] = Counter()  # rejected readings of ids that have no others
        self._arrived: tuple[list[Engine], list[Reading]] = [], []
        self._to_checkpoint: dict[str, Engine] = {}
        self._budget, self._is_hurried = ROWS_A_ROUND, False
        self._put_off: set[str] = set()  # until a round has passed that was not hurried
        self.use(kinds)

    def use(self, kinds: Kinds) -> None:
        """Change the models or the alert settings, between rounds."""
        self.kinds = kinds
        self.roster.rebase(kinds.basis * 2**31 + (self.limits.max_gap + 51 * self.limits.max_cycles) % 2**31)

    def log(self, name: str) -> EngineLog:
        """Of an engine that is damaged, what is left."""
        try:
            return EngineLog(self.store, name, self.limits.max_gap)
        except Damaged as damage:
            self.set_aside(name, damage)
            return self.log(name)

    def set_aside(self, name: str, damage: Damaged) -> None:
        """Its alerts stand, and it is blind until its next reading."""
        self.store.set_aside_damage(damage.name)
        if engine := self.roster.listed(name):
            engine.record.fault, engine.latest.digest = guard.DAMAGED, None
            self.roster.unsettle(engine)

    def begin_round(self, clock: SteadyClock, is_hurried: bool = False) -> None:
        """`is_hurried` says that more input is likely to be waiting."""
        self.reporter.clock, self._budget, self._is_hurried = clock, ROWS_A_ROUND, is_hurried
        self.roster.reload()

    def finish_round(self) -> list[Output]:
        """Work out its estimates and alerts, as far as its budget goes, and save what changed."""
        self._take_arrived()
        self.catch_up(
            [each for each in self.roster.touched.values() if each.waiting or each.record.unsettled]
        )
        self.roster.save()
        return self.reporter.outputs

    def end_round(self, committed: bool) -> None:
        self.roster.end_round(committed, self.reporter.clock.offset)
        self.reporter.clear()
        self._arrived, self._to_checkpoint = ([], []), {}
        if not self._is_hurried:
            self._put_off.clear()

    def add(self, name: str, reading: Reading) -> None:
        """Raises Unusable."""
        engines, readings = self._arrived
        engines.append(self.roster.listed(name) or self._admit(name, reading))
        readings.append(reading)

    def _admit(self, name: str, first: Reading) -> Engine:
        """With an empty log, the life rules have no question about the first reading."""
        is_new = name not in self.roster.engines
        engine = self.roster.admit(name)
        if is_new:
            kind = self.kinds.choose(name, [first])
            engine.become(kind)
            engine.record.kind, engine.record.basis, engine.names = kind.key, self.roster.basis, first.names
            engine.head, engine.pauses = first_cursor(kind, name), Pauses()
            engine.tail = tail_before(first, self.limits.max_gap, self.limits.max_cycles)
            self.reporter.judge_pauses(engine)
        return engine

    def _take_arrived(self) -> None:
        """Log and queue each usual reading. The others wait for the life rules."""
        engines, readings = self._arrived
        if not readings:
            return
        self._arrived = [], []
        serials, prints = self.store.next_serials(len(readings)), reading_fingerprints(readings)
        touched, queues, usual, new = self.roster.touched, self.reporter.queues, [], Purpose.NEW
        for engine, reading, serial, fingerprint in zip(
            engines, readings, serials.tolist(), prints.tolist(), strict=True
        ):
            touched[engine.id] = engine
            kind = engine.kind or self.wake(engine)
            tail, head, latest = engine.tail, engine.head, engine.latest
            is_usual = not engine.waiting and (engine.record.estimated or reading.names == engine.names)
            if not (is_usual and tail and head and self._budget > 0 and tail.advance(reading, fingerprint)):
                engine.waiting[serial] = reading
                usual.append(False)
                continue
            usual.append(True)
            cycle, time = tail.cycle, tail.time
            term = reading_term(serial, fingerprint, cycle, time is not None)
            latest.fed = head.fed = head.fed + 1
            latest.digest = head.digest = (head.digest + term) & DIGEST_MASK
            queues[kind].append(
                Step(
                    head.slots,
                    cycle,
                    time,
                    reading,
                    new,
                    engine,
                    head,
                    serial,
                    engine.standings,
                    tail.counter,
                )
            )
            self._budget -= 1
            if not head.fed % CHECKPOINTS_APART and self.limits.max_cycles - tail.room >= CHECKPOINTS_FROM:
                if (
                    engine.id in self._to_checkpoint
                ):  # a long run of one engine's cannot wait for the round's end
                    self._run_queue()
                self._to_checkpoint[engine.id] = engine
        names = [engine.id for engine in compress(engines, usual)]
        self.store.append_readings(names, serials[usual], list(compress(readings, usual)), prints[usual])

    def wake(self, engine: Engine) -> Kind:
        """Its kind. After a restart, it goes on from its saved cursor."""
        if engine.kind is None:
            engine.become(self.kinds.remembered(engine.record.kind) or self.kinds.choose(engine.id, ()))
            engine.restore(self.store.cursor(engine.id))
            if engine.id in self.roster.unsettled:
                engine.interrupt()
        assert engine.kind
        return engine.kind

    def announce(self, name: str) -> None:
        """Send its alerts, if anything but a reading has changed them."""
        self.flush(engine := self.roster.edit(name))
        self.wake(engine)
        if engine.latest.seen is None:  # or one that never gave a reading could never fall silent
            self.reporter.note_heard(engine, self.reporter.clock.wall, None)
        self.reporter.announce(engine)
        self.reporter.follow_alert(engine)

    def hear(self, sign: SignOfLife) -> None:
        if engine := self.roster.engines.get(sign.engine):
            engine.sign, seen = sign, engine.latest.seen
            is_due = seen is not None and sign.time - seen > engine.record.silent_after / SIGNS_A_SILENCE
            if engine.record.listed and is_due:
                self.wake(self.roster.touched.setdefault(engine.id, engine))
                self.reporter.note_heard(engine, sign.received, sign.time)

    def stall(self, stall: Stall) -> None:
        engine = self.roster.listed(stall.engine)
        if engine is None and stall.reason and not self.roster.is_full:
            engine = self.roster.admit(stall.engine)
        if engine:
            self.catch_up([engine])  # first, since a reading that is still queued would end the stall
        if engine and engine.record.stall != stall.reason:
            engine.record.stall = stall.reason
            self.announce(engine.id)

    def refuse(self, name: str, count: int) -> None:
        """So many of an engine's readings could not be read."""
        if (engine := self.roster.listed(name)) is None:
            if len(self._unheard) >= self.limits.max_engines:
                self._unheard.clear()
            self._unheard[name] += count
            if (
                self._unheard[name] < self.kinds.choose(name, ()).alerts.sensor_failed_after
                or self.roster.is_full
            ):
                return
            engine, count = self.roster.admit(name), self._unheard.pop(name)
        self.catch_up([engine])
        if engine.record.refused < self.wake(engine).alerts.sensor_failed_after:
            engine.record.refused += count
            self.announce(name)

    def give_up(self, engine: Engine) -> None:
        """It meets a fault in ruld, so it is blind. New input for it is still tried."""
        self.roster.edit(engine.id).release()
        self.roster.unsettled.pop(engine.id, None)
        engine.record.fault, engine.record.unsettled, engine.record.basis = guard.FAULT, False, 0
        self.wake(engine)
        engine.release()
        self.reporter.announce(engine)

    def flush(self, engine: Engine) -> None:
        """Have all of its input so far in its log, and none of it queued."""
        self._take_arrived()
        self._run_queue()
        self._log_waiting(engine)

    def catch_up(self, engines: Sequence[Engine], logs: Mapping[str, EngineLog] | None = None) -> None:
        """Have them catch up, as far as the round's budget goes. `logs` spares reading those again."""
        self._take_arrived()
        self._run_queue()
        logs, jobs = dict(logs or {}), []
        for engine in engines:
            with self._apart(engine):
                if self._log_waiting(engine):
                    logs.pop(engine.id, None)
        for engine in engines:
            if engine.id in self.roster.unsettled and self._budget > 0 and engine.id not in self._put_off:
                with self._apart(self.roster.edit(engine.id)):
                    job = engine.replay or self._plan(engine, logs.get(engine.id) or self.log(engine.id))
                    self._budget -= job.queue_slice()
                    jobs.append(job)
        while jobs:
            self._budget -= ROWS_A_STEP * max(job.queued for job in jobs)
            unsent, running, jobs = self.reporter.run(), jobs, []
            for job in running:
                with self._apart(job.engine):
                    if job.after_slice(unsent):
                        self._conclude(job)
                    elif self._budget > 0:
                        self._budget -= job.queue_slice()
                        jobs.append(job)

    @contextmanager
    def _apart(self, engine: Engine) -> Iterator[None]:
        """Whatever goes wrong with one engine's history costs only that engine."""
        try:
            yield
        except Damaged as damage:
            self.set_aside(engine.id, damage)
            engine.release()
        except Exception as error:
            if is_the_gateways(error):
                raise
            log.exception("engine %r meets a fault in ruld, and is blind", engine.id)
            self.give_up(engine)

    def _plan(self, engine: Engine, log: EngineLog) -> Replay:
        record, before = engine.record, self.wake(engine)
        telling = log.readings(log.derivation.rows[-TELLING_READINGS:])
        kind = self.kinds.choose(engine.id, telling)
        if kind.key.models is None and record.estimated:  # losing its channels does not make it another kind
            kind = self.kinds.remembered(record.kind) or kind
        engine.interrupt()
        if kind is not before:
            engine.become(kind)
        self._clear_other_parts(engine, kind)
        record.kind, record.unsettled, engine.put_off = kind.key, True, 0
        engine.names = telling[-1].names if telling else ()
        self._budget -= ROWS_A_PLAN + len(log) // 64
        engine.replay = Replay(engine, log, kind, self.reporter)
        return engine.replay

    def _clear_other_parts(self, engine: Engine, kind: Kind) -> None:
        own = [each or MACHINE for each in kind.components] if kind.has_parts else []
        if engine.record.parts and not own:  # their level stands, as it does under any change of model
            wear = worst(*(state.evidence.wear for state in engine.record.parts.values()))
            engine.record.alert.evidence, engine.latest.digest = AlertEvidence(wear), None
        for name in [name for name in engine.record.parts if name not in own]:
            del engine.record.parts[name]
            if name != MACHINE:
                self.reporter.outputs += [Cleared(engine.id, "rul", name), Cleared(engine.id, "alert", name)]
        if not own:
            engine.latest.parts = []

    def _conclude(self, job: Replay) -> None:
        engine = job.engine
        del self.roster.unsettled[engine.id]
        engine.record.basis = self.roster.basis
        if room.keep_within_limits(self, engine, job.log):
            return
        is_clear = not any(state.standing.event or state.standing.rival for state in engine.states)
        engine.tail = tail_of(job.log, self.limits.max_cycles) if is_clear else None
        if job.rows_read >= SAVED_APART:
            self.save_cursor(engine)

    def save_cursor(self, engine: Engine) -> None:
        if saved := engine.to_save():
            self.store.save_cursor(engine.id, saved)

    def _run_queue(self) -> None:
        self.reporter.run()
        while self._to_checkpoint:
            engine = self._to_checkpoint.popitem()[1]
            if head := engine.head:
                engine.add_checkpoint(head.fork(), head.fed)
                if head.fed - (engine.saved or (0,))[0] >= SAVED_APART:
                    self.save_cursor(engine)

    def _log_waiting(self, engine: Engine) -> bool:
        """Log the readings that are not repeats. True if there were any."""
        if not engine.waiting:
            return False
        serials, waiting = np.array(list(engine.waiting)), list(engine.waiting.values())
        repeats = self.log(engine.id).repeats_among(waiting)
        serials, fresh, engine.waiting = serials[~repeats], list(compress(waiting, ~repeats)), {}
        self.reporter.counts["repeats"] += len(waiting) - len(fresh)
        if not fresh:
            return False
        self.store.append_readings([engine.id] * len(fresh), serials, fresh, reading_fingerprints(fresh))
        engine.record.owed += serials.tolist()
        engine.behind_since = engine.behind_since or self.reporter.clock.now
        self.roster.unsettle(engine)
        # A late reading has the rest of its life read again. Once, after a backlog's last, is enough.
        is_late = engine.latest.estimate and min(each.cycle for each in fresh) < engine.latest.estimate.cycle
        if self._is_hurried and is_late and engine.put_off < MOST_PUT_OFF:
            self._put_off.add(engine.id)
            engine.put_off += 1
        else:
            self._put_off.discard(engine.id)
        return True
