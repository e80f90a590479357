"""Keeps all engines' estimates and alerts in step with their logs.

- The usual reading only continues a life, and is queued at once. After any other input the engine is
  unsettled: its lives are derived again, and it catches up with them.
- Work comes in rounds: `begin_round`, any input, `finish_round`, and after the commit or its failure,
  `end_round`.
"""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence

from ruld.domain.lives import Origin
from ruld.domain.readings import Reading, SignOfLife, Unusable
from ruld.fleet import pruning
from ruld.fleet.catching_up import CatchUp
from ruld.fleet.clock import SteadyClock
from ruld.fleet.cursors import CHECKPOINTS_APART, CHECKPOINTS_FROM, FIRST_DIGEST, Cursor, digest_after
from ruld.fleet.engine import Engine, Tip
from ruld.fleet.estimating import Row
from ruld.fleet.limits import Limits, within_limit
from ruld.fleet.log import EngineLog
from ruld.fleet.outputs import Output, Refusal
from ruld.fleet.records import LogStore
from ruld.fleet.reporting import Purpose, Reporter, Step
from ruld.fleet.roster import Roster

ROWS_A_ROUND = 16_384  # through the model; the rest wait, so that no round takes long
ROWS_A_PLAN = 32  # what deriving an engine's lives costs, in rows, beside a little for each reading
ROWS_A_STEP = 3  # what each step along the longest life of a pass costs, in rows
MOST_PUT_OFF = 32  # rounds in a row


class Fleet:
    def __init__(self, store: LogStore, limits: Limits, roster: Roster, reporter: Reporter) -> None:
        self.store, self.limits, self.roster = store, limits, roster
        self._unheard: Counter[str] = Counter()  # rejected readings of ids that have no others
        self._to_checkpoint: dict[str, Engine] = {}
        self._budget, self._is_hurried = ROWS_A_ROUND, False
        self._put_off: set[str] = set()  # until a round has passed that was not hurried
        self.use(reporter)

    def use(self, reporter: Reporter) -> None:
        """Change the model or the alert settings, between rounds."""
        self.reporter, appraiser = reporter, reporter.appraiser
        self.estimator = appraiser.estimator
        basis = (appraiser.model, appraiser.is_default, self.estimator.horizons, reporter.rules.policy)
        self.roster.rebase(zlib.crc32(repr((*basis, self.limits.max_gap)).encode()))

    def log(self, name: str) -> EngineLog:
        return EngineLog(self.store, name, self.limits.max_gap)

    def begin_round(self, clock: SteadyClock, is_hurried: bool = False) -> None:
        """`is_hurried` says that more input is likely to be waiting."""
        self.reporter.clock, self._budget, self._is_hurried = clock, ROWS_A_ROUND, is_hurried
        self.roster.reload()

    def finish_round(self) -> list[Output]:
        """Work out its estimates and alerts, as far as its budget goes, and save what changed."""
        self.settle([each for each in self.roster.touched.values() if each.waiting or each.record.unsettled])
        self.roster.save()
        return self.reporter.outputs

    def end_round(self, committed: bool) -> None:
        for engine in () if committed else self.roster.touched.values():
            engine.release(self.estimator)
        self.roster.end_round(committed)
        self.reporter.clear()
        self._to_checkpoint = {}
        if not self._is_hurried:
            self._put_off.clear()

    def add(self, name: str, reading: Reading) -> None:
        """Raises Unusable."""
        engine = self.roster.touched[name] = self.roster.listed(name) or self._admit(name, reading)
        state = engine.record.alert
        if state.refused:
            state.refused = 0
            self.roster.unsettle(engine)
        tip, head = engine.tip, engine.head
        has_room = head and head.fed < self.limits.max_cycles and self._budget > 0
        if engine.waiting or not (tip and head and has_room and tip.admits(reading)):
            engine.waiting.append(reading)
            return
        serial, cycle = self.store.add_reading(name, reading), tip.move_to(reading)
        engine.fed = head.fed = head.fed + 1
        engine.digest = head.digest = digest_after(head.digest, serial, cycle)
        row = Row(head.slot, cycle, reading.stated_time, reading)
        self.reporter.queue(row, reading.cycle, Step(Purpose.NEW, engine, head, serial, state.standing))
        self._budget -= 1
        if head.fed >= CHECKPOINTS_FROM and not head.fed % CHECKPOINTS_APART:
            if name in self._to_checkpoint:  # a long run of one engine's cannot wait for the round's end
                self._run_queue()
            self._to_checkpoint[name] = engine

    def _admit(self, name: str, first: Reading) -> Engine:
        """With an empty log, the life rules have no question about the first reading."""
        is_new = name not in self.roster.engines
        engine = self.roster.admit(name)
        if is_new and first.cycle >= 0:
            engine.head = Cursor(
                self.estimator.open(Origin.FIRST_SEEN), 0, FIRST_DIGEST, engine.record.alert.tally
            )
            engine.tip = Tip(first.cycle - 1, first.cycle - 1, first.stated_time, 1, self.limits.max_gap)
            engine.record.basis = self.roster.basis
        return engine

    def hear(self, sign: SignOfLife) -> None:
        if engine := self.roster.engines.get(sign.engine):
            engine.sign, step = sign, self.reporter.rules.stale_after / 16  # as each note is written
            if engine.record.listed and engine.seen is not None and sign.time - engine.seen > step:
                self.reporter.note_heard(self.roster.edit(engine.id), sign.received, sign.time)

    def refuse(self, name: str, count: int) -> None:
        """So many of an engine's readings could not be read."""
        limit, engine = self.reporter.rules.failed_after, self.roster.listed(name)
        if engine is None:
            if len(self._unheard) >= self.limits.max_engines:
                self._unheard.clear()
            self._unheard[name] += count
            if self._unheard[name] < limit or self.roster.is_full:
                return
            engine, count = self.roster.admit(name), self._unheard.pop(name)
        state = engine.record.alert
        if state.refused < limit:
            self.roster.edit(name).record.alert.refused += count
            if state.refused >= limit:
                self.settle([engine])
                self.reporter.announce(engine)

    def flush(self, engine: Engine) -> None:
        """Have all of its input so far in its log, and none of it queued."""
        self._log_waiting(engine)
        self._run_queue()

    def settle(self, engines: Sequence[Engine], logs: Mapping[str, EngineLog] | None = None) -> None:
        """Have them catch up, as far as the round's budget goes. `logs` spares reading those again."""
        logs = dict(logs or {})
        for engine in engines:
            if self._log_waiting(engine):
                logs.pop(engine.id, None)
        self._run_queue()
        jobs = []
        for engine in engines:
            if engine.id in self.roster.unsettled and self._budget > 0 and engine.id not in self._put_off:
                engine.put_off = 0
                log = logs[engine.id] if engine.id in logs else self.log(engine.id)
                if (excess := len(log.derivation.lives) - self.limits.max_lives) > 0:
                    self.prune(engine, excess)
                    log = self.log(engine.id)
                self.roster.unsettle(engine)
                jobs.append(
                    job := CatchUp(engine, log, self.reporter, self.limits.max_gap, self.roster.basis)
                )
                self._budget -= job.queue_slice() + ROWS_A_PLAN + len(log) // 16
        while jobs:
            self._budget -= ROWS_A_STEP * max(job.queued for job in jobs)
            appraisals, unfinished = self.reporter.run(), []
            for job in jobs:
                if job.after_slice(appraisals):
                    del self.roster.unsettled[job.engine.id]
                elif self._budget > 0:
                    self._budget -= job.queue_slice()
                    unfinished.append(job)
                else:
                    job.pause()
            jobs = unfinished

    def prune(self, engine: Engine, count: int) -> None:
        """Drop its oldest lives."""
        for life in pruning.prune(self.store, self.log(engine.id), count):
            self.reporter.counts["pruned_lives"] += 1
            if life.outcome == "failed":
                detail = f"life {life.number}, which ended in a failure, was dropped to keep within [limits]"
                self.reporter.outputs.append(Refusal(engine.id, None, Unusable("pruned_failure", detail)))
        engine.record.oldest = None
        self.roster.unsettle(engine)

    def _run_queue(self) -> None:
        self.reporter.run()
        while self._to_checkpoint:
            self._to_checkpoint.popitem()[1].checkpoint(self.estimator)

    def _log_waiting(self, engine: Engine) -> bool:
        """Log the readings that are not repeats. True if there were any."""
        waiting, engine.waiting = engine.waiting, []
        if not waiting:
            return False
        log, limit = self.log(engine.id), self.limits.max_cycles
        fresh = [
            each for each, repeats in zip(waiting, log.repeats_among(waiting), strict=True) if not repeats
        ]
        self.reporter.counts["repeats"] += len(waiting) - len(fresh)
        if fresh and len(log) + len(fresh) > limit:
            fresh, refused = within_limit(log.derivation, fresh, limit)
            why = Unusable("life_full", f"its life has the {limit} readings that limits.max_cycles allows")
            self.reporter.outputs += [Refusal(engine.id, reading, why) for reading in refused]
            self.refuse(engine.id, len(refused))
        if not fresh:
            return False
        engine.record.owed += [self.store.add_reading(engine.id, reading) for reading in fresh]
        self.roster.unsettle(engine)
        # A late reading has the rest of its life read again. Once, after a backlog's last, is enough.
        is_late = engine.estimate and min(each.cycle for each in fresh) < engine.estimate.cycle
        if self._is_hurried and is_late and engine.put_off < MOST_PUT_OFF:
            self._put_off.add(engine.id)
            engine.put_off += 1
        else:
            self._put_off.discard(engine.id)
        return True
