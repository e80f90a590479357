"""All engines' estimates and alerts, kept in step with their logs.

- The usual reading only continues a life, and is queued at once. After any other input the engine is
  unsettled: its lives are derived again, and it catches up with them.
- All that is held here can be read again from the store, so after any error `abandon` drops it.
- Work comes in rounds: `begin`, any input, `settle`, and then `committed` or `abandon`.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import numpy as np

from ruld.alerts.state import AlertState
from ruld.domain.estimates import RECORDING
from ruld.domain.lives import Origin
from ruld.domain.readings import Event, Reading, Recut, SignOfLife, Unusable
from ruld.fleet import corrections, pruning
from ruld.fleet.catching_up import CatchUp
from ruld.fleet.clock import SteadyClock
from ruld.fleet.cursors import (
    CHECKPOINTS_APART,
    CHECKPOINTS_FROM,
    DIGEST_MODULUS,
    FIRST_DIGEST,
    Cursor,
    digest_term,
)
from ruld.fleet.engine import Engine, Tip
from ruld.fleet.estimating import Row
from ruld.fleet.importing import Added, RecordedLife, add_lives
from ruld.fleet.limits import Limits
from ruld.fleet.log import EngineLog
from ruld.fleet.outputs import Cleared, Output, Receipt, Refusal
from ruld.fleet.records import EngineView, Latest, LoggedEvent, LogStore, Record, view_of
from ruld.fleet.reporting import Reporter, Role, Step

ROWS_A_ROUND = 16_384  # through the model; the rest wait, so that no round takes long
ROWS_A_PLAN = 32  # what deriving an engine's lives costs, in rows, beside a little for each reading


class Fleet:
    def __init__(
        self,
        store: LogStore,
        limits: Limits,
        reporter: Reporter,
        records: Mapping[str, Record],
        latest: Mapping[str, Latest],
    ) -> None:
        self._store, self._limits, self.reporter = store, limits, reporter
        self._engines = {
            name: Engine.restored(name, each, latest.get(name)) for name, each in records.items()
        }
        self._listed = sum(each.listed for each in records.values())
        self._unheard: Counter[str] = Counter()  # rejected readings of ids that have no others
        self._unsettled: dict[str, Engine] = {}
        self._touched: dict[str, Engine] = {}
        self._to_checkpoint: dict[str, Engine] = {}
        self._given_up: set[str] = set()
        self._spoilt: list[str] = []
        self._budget = ROWS_A_ROUND
        self.use(reporter)

    def use(self, reporter: Reporter) -> None:
        """Change the model or the alert settings, between rounds."""
        self.reporter, appraiser = reporter, reporter.appraiser
        basis = (appraiser.model, appraiser.estimator.horizons, reporter.rules.policy, self._limits.max_gap)
        self._basis = zlib.crc32(repr((*basis, appraiser.is_default)).encode())
        for engine in self._engines.values():
            engine.head, engine.tip, engine.checkpoints = None, None, []
            if self._is_behind(engine):
                self._unsettled[engine.id] = engine

    def _is_behind(self, engine: Engine) -> bool:
        return engine.record.listed and (engine.record.unsettled or engine.record.basis != self._basis)

    @property
    def unsettled(self) -> int:
        return len(self._unsettled)

    def ids(self) -> list[str]:
        return [name for name, engine in self._engines.items() if engine.record.listed]

    def views(self) -> list[EngineView]:
        """Safe to call from another thread."""
        views = (view_of(engine.id, engine.record, engine) for engine in list(self._engines.values()))
        return [view for view in views if view]

    def ended(self) -> dict[str, int]:
        """As `JournalReader.ended`, from memory. Safe to call from another thread."""
        records = [(engine.id, engine.record) for engine in list(self._engines.values())]
        return {name: record.ended for name, record in records if record.listed and record.ended}

    def is_recording(self) -> bool:
        return any(each.estimate and each.estimate.flags == RECORDING for each in self._engines.values())

    def begin(self, clock: SteadyClock) -> None:
        self.reporter.clock, self._budget = clock, ROWS_A_ROUND
        while self._spoilt:
            name = self._spoilt[-1]
            record, latest = self._store.record(name), self._store.latest(name)
            engine = self._engines[name] = Engine.restored(name, record or Record(listed=False), latest)
            if self._is_behind(engine) and name not in self._given_up:
                self._unsettled[name] = engine
            else:
                self._unsettled.pop(name, None)
            if record is None:
                del self._engines[name]
            self._spoilt.pop()
            if not self._spoilt:
                self._listed = len(self.ids())

    def add(self, name: str, reading: Reading) -> None:
        """Raises Unusable."""
        engine = self._engines.get(name)
        if engine is None or not engine.record.listed:
            engine = self._admit(name, reading)
        self._touched[name] = engine
        tip, head, state = engine.tip, engine.head, engine.record.alert
        if state.refused:
            state.refused, tip = 0, None
            self._unsettle(engine)
        if (
            not (tip and head and tip.admits(reading))
            or head.fed >= self._limits.max_cycles
            or self._budget <= 0
            or engine.waiting
        ):
            engine.waiting.append(reading)
            return
        serial, step = self._store.add_reading(name, reading), reading.cycle - tip.counter
        tip.counter, tip.cycle, tip.time, tip.step = (
            reading.cycle,
            tip.cycle + step,
            reading.stated_time,
            step,
        )
        engine.fed = head.fed = head.fed + 1
        engine.digest = head.digest = (head.digest + digest_term(serial, tip.cycle)) % DIGEST_MODULUS
        row = Row(head.slot, tip.cycle, reading.stated_time, reading)
        self.reporter.queue(row, reading.cycle, Step(Role.NEW, engine, head, serial, state.standing))
        self._budget -= 1
        if head.fed >= CHECKPOINTS_FROM and not head.fed % CHECKPOINTS_APART:
            if name in self._to_checkpoint:  # a long run of one engine's cannot wait for the round's end
                self._run()
            self._to_checkpoint[name] = engine

    def _run(self) -> None:
        """Estimate the readings that are queued."""
        self.reporter.run()
        while self._to_checkpoint:
            self._to_checkpoint.popitem()[1].checkpoint(self.reporter.appraiser.estimator)

    def _admit(self, name: str, first: Reading | None = None) -> Engine:
        """List an engine. Raises Unusable."""
        if self._listed >= (limit := self._limits.max_engines):
            detail = (
                f"there are already limits.max_engines ({limit}) engines: `forget` those that are mistakes"
            )
            raise Unusable("too_many_engines", detail)
        is_new = name not in self._engines
        engine = self._engine(name)
        engine.record.listed, self._listed = True, self._listed + 1
        if is_new and first and first.cycle >= 0 and not self._store.events(name):
            slot = self.reporter.appraiser.estimator.open(Origin.FIRST_SEEN)
            engine.head, engine.record.basis = (
                Cursor(slot, 0, FIRST_DIGEST, engine.record.alert.tally),
                self._basis,
            )
            engine.tip = Tip(first.cycle - 1, first.cycle - 1, first.stated_time, 1, self._limits.max_gap)
        return engine

    def _engine(self, name: str) -> Engine:
        """Listed or not."""
        engine = self._engines.get(name) or self._engines.setdefault(name, Engine(name, Record(listed=False)))
        self._touched[name] = self.reporter.changed[name] = engine
        return engine

    def _unsettle(self, engine: Engine) -> None:
        self._unsettled[engine.id] = self._touched[engine.id] = self.reporter.changed[engine.id] = engine
        engine.record.unsettled, engine.tip = True, None

    def _log(self, name: str) -> EngineLog:
        return EngineLog(self._store, name, self._limits.max_gap)

    def hear(self, sign: SignOfLife) -> None:
        if engine := self._engines.get(sign.engine):
            engine.sign, step = sign, self.reporter.rules.stale_after / 16  # as each note is written
            if engine.record.listed and engine.seen is not None and sign.time - engine.seen > step:
                self.reporter.note_heard(self._engine(engine.id), sign.received, sign.time)

    def refuse(self, name: str, count: int) -> None:
        """So many of an engine's readings could not be read."""
        limit, engine = self.reporter.rules.failed_after, self._engines.get(name)
        if engine is None or not engine.record.listed:
            if len(self._unheard) >= self._limits.max_engines:
                self._unheard.clear()
            self._unheard[name] += count
            if self._unheard[name] < limit or self._listed >= self._limits.max_engines:
                return
            engine, count = self._admit(name), self._unheard.pop(name)
        state = engine.record.alert
        if state.refused < limit:
            state.refused += count
            self._engine(name)
            if state.refused >= limit:
                self._settle([engine])
                self.reporter.announce(engine)

    def recut(self, recut: Recut) -> None:
        """Raises Unusable."""
        name, known = recut.engine, self._engines.get(recut.engine)
        if known is None or not known.record.listed:
            for reading in recut.readings:
                self.add(name, reading)
            return
        self._take_waiting(known)
        self._run()
        log = self._log(name)
        rows = np.flatnonzero(log.keys["time"] >= recut.since)
        old = {
            _content(each): serial
            for each, serial in zip(log.readings(rows), log.serials[rows].tolist(), strict=True)
        }
        fresh = [reading for reading in recut.readings if old.pop(_content(reading), None) is None]
        for part in set(log.names) if old else ():
            self._store.drop_readings(part, set(old.values()), published=False)
        newest = np.nanmax(log.keys["time"], initial=-np.inf)
        for reading in fresh:
            known.record.owed.append(serial := self._store.add_reading(name, reading))
            if reading.time <= newest:
                known.record.revising.append(serial)
        if old or fresh:
            self._unsettle(known)

    def apply(self, name: str, event: Event, received: float, retained: bool, again: bool) -> Receipt:
        """`again` means that the broker may have sent it before. Raises Unusable."""
        if name not in self._engines and len(self._engines) >= 4 * self._limits.max_engines:
            raise Unusable("unknown_engine", f"there is no engine {name}")
        self._settle([self._engines[name]] if name in self._engines else [])
        log, serial = self._log(name), self._store.next_serial()
        entries = corrections.entries_for(
            self._store, log, LoggedEvent(serial, event, received, serial, retained=retained), again
        )
        if not entries.added:
            self.reporter.counts["repeats"] += 1
            return Receipt(event.id, name, "repeat", "it repeats an earlier event")
        for owner, entry in entries.added:
            self._store.add_event(owner, entry)
            self._engine(owner)
        logs = {each: self._log(each) for each in entries.changed}
        for each in logs.values():
            self._relist(self._engine(each.name), len(each) > 0)
        self._settle([self._engines[each] for each in logs], logs)
        receipt, reason = corrections.receipt_for(entries.added[0][1], len(log), logs.get(name, log))
        if reason:
            self.reporter.outputs.append(Refusal(name, event, Unusable(reason, receipt.detail)))
        else:
            self.reporter.counts["repeats" if receipt.result == "repeat" else "events"] += 1
        return receipt

    def _relist(self, engine: Engine, listed: bool) -> None:
        """After its log has changed."""
        self._listed += listed - engine.record.listed
        if listed:
            engine.record.listed = True
            self._unsettle(engine)
            return
        if engine.record.listed:
            self.reporter.outputs += [Cleared(engine.id, "rul"), Cleared(engine.id, "alert")]
        self._release(engine)
        self._unsettled.pop(engine.id, None)
        record = Record(listed=False, alert=AlertState(serial=engine.record.alert.serial))
        self._engines[engine.id] = Engine(engine.id, record)
        self._engine(engine.id)

    def add_lives(self, name: str, lives: Sequence[RecordedLife], added: Added) -> None:
        """History, which gets no estimates of its own. Raises Unusable."""
        if any(len(life.readings) > self._limits.max_cycles for life in lives):
            raise Unusable(
                "life_full", f"a life has more than limits.max_cycles ({self._limits.max_cycles}) rows"
            )
        engine, before = self._engines.get(name), added.readings + added.events
        if any(life.readings for life in lives) and not (engine and engine.record.listed):
            engine = self._admit(name)
        if engine:
            self._take_waiting(engine)
        add_lives(self._store, self._log(name), lives, self._limits.max_gap, added)
        engine = self._engine(name)
        if engine.record.listed and added.readings + added.events > before:
            self._unsettle(engine)

    def prunable(self) -> list[str]:
        """The first to go comes last: forgotten ids, then the oldest lives, and failures after all else."""
        engines = self._engines.values()
        ended = sorted(
            ((each.record.oldest, each.id) for each in engines if each.record.oldest), reverse=True
        )
        unlabelled = [name for (failed, _), name in ended if not failed]
        forgotten = [each.id for each in engines if not each.record.listed and len(self._store.keys(each.id))]
        return (unlabelled or [name for _, name in ended]) + forgotten

    def prune(self, name: str, count: int = 1) -> bool:
        """Drop an engine's oldest lives, or all of a forgotten one. True if nothing of it is left."""
        engine = self._engine(name)
        if not engine.record.listed:
            if is_gone := pruning.erase(self._store, name):
                del self._engines[name], self._touched[name], self.reporter.changed[name]
                self._spoilt.append(name)  # read again next round, in case this one is rolled back
            return is_gone
        for life in pruning.prune(self._store, self._log(name), count):
            self.reporter.counts["pruned_lives"] += 1
            if life.outcome == "failed":
                detail = f"life {life.number}, which ended in a failure, was dropped to keep within [limits]"
                self.reporter.outputs.append(Refusal(name, None, Unusable("pruned_failure", detail)))
        engine.record.oldest = None
        self._unsettle(engine)
        return False

    def review_silence(self, most: int) -> int:
        """Mark engines stale, or fresh again once a clock is put right. Returns how many are left to do."""
        is_silent = self.reporter.is_silent
        due = [
            e
            for e in self._engines.values()
            if e.record.alert.stale != is_silent(e) and e.id not in self._unsettled
        ]
        for engine in due[:most]:
            self.reporter.announce(self._engine(engine.id))
        return len(due[most:])

    def republish(self, names: Iterable[str]) -> list[str]:
        """Send the retained state of these. Returns those that must first catch up."""
        later = []
        for engine in filter(None, map(self._engines.get, names)):
            state = engine.record.alert
            alert = state.sent
            if engine.id in self._unsettled:
                later.append(engine.id)
            # A retired engine may now be another gateway's, whose alert an `ok` from here would replace.
            elif engine.record.listed and not (alert and alert.event == "retire"):
                if not engine.estimate_is_out:
                    self.reporter.send_estimate(engine)
                if state.stale != self.reporter.is_silent(engine):
                    self.reporter.announce(self._engine(engine.id))
                if alert and alert is state.sent and not engine.alert_is_out:
                    self.reporter.outputs.append(alert)
        return later

    def forget_what_is_out(self) -> None:
        for engine in self._engines.values():
            engine.estimate_is_out = engine.alert_is_out = False

    def catch_up(self, most: int) -> None:
        """With so many of the engines that earlier rounds left unsettled."""
        self._settle(list(islice(self._unsettled.values(), most)))

    def give_up(self) -> str | None:
        """Pass over the next of those, because it meets a fault. New input for it is still tried."""
        if name := next(iter(self._unsettled), None):
            self._given_up.add(self._unsettled.pop(name).id)
        return name

    def settle(self) -> list[Output]:
        """Finish the round's estimates and alerts, as far as its budget goes, and save what changed."""
        self._settle([each for each in self._touched.values() if each.waiting or each.record.unsettled])
        for name, engine in self.reporter.changed.items():
            self._store.save_record(name, engine.record)
        for name, engine in self._touched.items():
            self._store.save_latest(name, engine.latest if engine.record.listed else None)
        return self.reporter.outputs

    def _take_waiting(self, engine: Engine) -> EngineLog | None:
        """Log the readings that are not repeats. Returns the log, if it has changed."""
        waiting, engine.waiting = engine.waiting, []
        if not waiting:
            return None
        log, limit = self._log(engine.id), self._limits.max_cycles
        fresh = [
            each for each, repeats in zip(waiting, log.repeats_among(waiting), strict=True) if not repeats
        ]
        self.reporter.counts["repeats"] += len(waiting) - len(fresh)
        if fresh and len(log) + len(fresh) > limit:
            fresh, refused = within_limit(log, fresh, limit)
            why = Unusable(
                "life_full", f"its life has {limit} readings, the most that limits.max_cycles allows"
            )
            self.reporter.outputs += [Refusal(engine.id, reading, why) for reading in refused]
            self.refuse(engine.id, len(refused))
        if not fresh:
            return None
        engine.record.owed += [self._store.add_reading(engine.id, reading) for reading in fresh]
        self._unsettle(engine)
        return self._log(engine.id)

    def _settle(self, engines: Sequence[Engine], logs: Mapping[str, EngineLog] | None = None) -> None:
        logs = dict(logs or {})
        for engine in engines:
            if (log := self._take_waiting(engine)) is not None:
                logs[engine.id] = log
        self._run()
        jobs = []
        for engine in engines:
            if engine.id in self._unsettled and self._budget > 0:
                log = logs[engine.id] if engine.id in logs else self._log(engine.id)
                if (excess := len(log.derivation.lives) - self._limits.max_lives) > 0:
                    self.prune(engine.id, excess)
                    log = self._log(engine.id)
                self._unsettle(engine)
                jobs.append(job := CatchUp(engine, log, self.reporter, self._limits.max_gap, self._basis))
                self._budget -= job.queue_slice() + ROWS_A_PLAN + len(log) // 16
        while jobs:
            appraisals, unfinished = self.reporter.run(), []
            for job in jobs:
                if job.after_slice(appraisals):
                    del self._unsettled[job.engine.id]
                elif self._budget > 0:
                    self._budget -= job.queue_slice()
                    unfinished.append(job)
                else:
                    job.pause()
            jobs = unfinished

    def _release(self, engine: Engine) -> None:
        for cursor in engine.cursors:
            self.reporter.appraiser.estimator.close(cursor.slot)
        engine.head, engine.tip, engine.checkpoints = None, None, []

    def committed(self) -> None:
        self._touched, self._to_checkpoint = {}, {}
        self.reporter.clear()

    def abandon(self) -> None:
        for engine in (self._touched | self.reporter.changed).values():
            self._release(engine)
            self._spoilt.append(engine.id)
        self.committed()


def _content(reading: Reading) -> tuple[object, ...]:
    return reading.cycle, reading.stated_time, reading.names, reading.numbers, reading.extra, reading.held


def within_limit(log: EngineLog, fresh: list[Reading], limit: int) -> tuple[list[Reading], list[Reading]]:
    """Those to log, and those to refuse. A full life still takes what may be the start of the next."""
    derivation = log.derivation
    life = derivation.lives[-1]
    last = min((event.cycle for event in life.endings), default=None)
    room, spare = limit - len(life.rows), limit - len(derivation.strays) - len(derivation.repeats)
    taken, refused = [], []
    for reading in fresh:
        may_begin = len(life.rows) and (
            reading.cycle < life.counters[-1] or (last is not None and reading.cycle > last)
        )
        room, spare = (room, spare - 1) if may_begin else (room - 1, spare)
        (taken if (spare if may_begin else room) >= 0 else refused).append(reading)
    return taken, refused
