"""Messages in, committed messages out. It has no network, clock or thread of its own.

- A batch is one transaction: its input, and all that it causes to be sent. So when `process` returns, the
  batch may be acknowledged. Estimates that would take too long are owed, and `maintain` sends them.
- If it raises JournalError or BackendError, acknowledge nothing, and call it again with the same batch.
- Any other fault is pinned on the one message that causes it, which is rejected.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ruld.daemon.dispatch import REJECTION_REASONS, Dispatch
from ruld.daemon.intake import Intake, Part
from ruld.daemon.serving import Serving
from ruld.daemon.upkeep import Upkeep
from ruld.domain.readings import Damaged, Event, Recut, SignOfLife, Stall, Unusable
from ruld.errors import BackendError
from ruld.history.corrections import Receipt
from ruld.history.importing import Added, RecordedLife
from ruld.model.spec import ModelSpec
from ruld.scoring.editing import apply_event, apply_recut, import_lives
from ruld.scoring.fleet import Fleet
from ruld.scoring.records import EngineView
from ruld.scoring.roster import Roster
from ruld.scoring.scorer import Scorer
from ruld.store.journal import Journal, JournalError
from ruld.store.log import GATEWAY
from ruld.wire.events import event_id, read_event
from ruld.wire.messages import Incoming, OutboxBatch, Outgoing
from ruld.wire.payloads import check_size

log = logging.getLogger(__name__)

MOST_REJECTIONS_SENT = 20  # for one message; the rest are only counted
MOST_UNUSABLE = 5000  # parts of one message, after which the rest of it is not read
OUTBOX_BATCH_MESSAGES = 1024
LARGE_BATCH = 256  # messages; so many at once are part of a backlog
FAULT_PAUSE_SECONDS = 1.0  # before upkeep that met a fault is tried again
NOT_THE_MESSAGES_FAULT = (JournalError, BackendError, MemoryError)


@dataclass(frozen=True)
class Totals:
    """Since the start, and only of what was committed."""

    readings: int = 0  # accepted
    repeats: int = 0
    events: int = 0
    unknown_regimes: int = 0
    pruned_lives: int = 0
    rejections: Mapping[str, int] = field(default_factory=lambda: dict.fromkeys(REJECTION_REASONS, 0))


class Processor:
    """One thread calls all of it, but for what only reads the last commit: `views`, `totals` and the like."""

    def __init__(self, journal: Journal, serving: Serving) -> None:
        self._settings = settings = serving.settings
        self._journal, self._topics, self._limits = journal, settings.all_topics(), settings.limits
        stored = journal.records(), journal.all_latest(), journal.clock.offset
        self._roster = Roster(journal, self._limits.max_engines, *stored)
        self._fleet = Fleet(journal, self._limits, self._roster, serving.kinds())
        self._upkeep = Upkeep(self._fleet, journal.used_bytes, journal.fold)
        self._intake = Intake(journal, settings, serving.catalog, self._roster.has_readings)
        self._dispatch = Dispatch(self._topics)
        self._is_recorded = False
        self._paused_at: float | None = None
        self._outgoing: list[OutboxBatch] = []
        self._counts: Counter[str] = Counter()
        self.totals = Totals()

    @property
    def takes_samples(self) -> bool:
        return self._intake.takes_samples

    @property
    def recording(self) -> bool:
        return self._upkeep.recording

    @property
    def recent_rejections(self) -> list[bytes]:
        return self._dispatch.recent_rejections

    def views(self) -> list[EngineView]:
        return self._roster.views()

    def versions(self) -> dict[str, tuple[int, int]]:
        """For each engine, a value that changes when its lives, events or alerts do."""
        return self._roster.versions()

    @property
    def specs(self) -> dict[str, ModelSpec]:
        """By the model's name."""
        return {bundle.name: bundle.spec for bundle in self._fleet.kinds.catalog.bundles}

    def components(self, kind: str | None) -> Sequence[str]:
        found = self._fleet.kinds.catalog.kinds.get(kind or "")
        return found.components if found else ()

    def process(self, batch: Sequence[Incoming], now: float | None = None) -> list[OutboxBatch]:
        """What it returns is in the journal's outbox too, until it is told that it was delivered.

        Give `now` if the batch may have waited, or its age would pass for the clock going back.
        """
        if batch:
            now = batch[-1].received if now is None else now
            try:
                self._round(lambda: self._take(batch), now, len(batch) >= LARGE_BATCH)
            except NOT_THE_MESSAGES_FAULT:
                raise
            except Exception:
                for message in batch:
                    self._take_alone(message, now)
        return self._hand_over()

    def add_lives(
        self, engines: Sequence[tuple[str, Sequence[RecordedLife]]], now: float
    ) -> tuple[Added, list[OutboxBatch]]:
        """Import history. Only each engine's final state is published."""
        added = Added()

        def work() -> None:
            for name, lives in engines:
                try:
                    import_lives(self._fleet, name, lives, added)
                    added.engines += 1
                except Unusable as why:
                    added.refused[name] = str(why)

        self._round(work, now)
        return added, self._hand_over()

    def submit(self, name: str, event: Event, now: float) -> tuple[Receipt, list[OutboxBatch]]:
        """An event that did not come from the broker."""
        receipts: list[Receipt] = []

        def work() -> None:
            try:
                receipts.append(self._apply(name, event, Incoming("", b"", now)))
            except Unusable as why:
                receipts.append(Receipt(event.id, name, "rejected", str(why)))

        try:
            self._round(work, now)
        except NOT_THE_MESSAGES_FAULT:
            raise
        except Exception as error:
            log.exception("an entry for engine %r met a fault in ruld, and is rejected", name)
            receipts.append(Receipt(event.id, name, "rejected", f"{type(error).__name__}: {error}"))
        return receipts[-1], self._hand_over()

    def lose_contact(self) -> None:
        """The connection to the broker has ended."""
        self._intake.lose_contact()

    def prepare_to_stop(self) -> None:
        """Save where each engine's models stand, so that the next start need not read its history."""
        with self._journal.transaction():
            for engine in self._roster.engines.values():
                self._fleet.save_cursor(engine)
            self._journal.fold()

    def republish(self) -> None:
        """Have `maintain` send every engine's retained estimate and alert. Call it on each connect."""
        self._upkeep.republish()

    def switch(self, serving: Serving) -> None:
        """Serve another model from now on. If this raises UserError, nothing has changed."""
        self._fleet.use(serving.kinds(self._fleet.kinds))
        self._intake.switch(serving.catalog)
        self._is_recorded = False
        if serving.catalog.plain:  # among several kinds, only an estimate that changes is sent
            self.republish()

    @property
    def pending(self) -> int:
        """How many engines await `maintain`. While there are any, call it without a pause."""
        return 0 if self._paused_at is not None else self._upkeep.pending

    def maintain(self, now: float) -> list[OutboxBatch]:
        """A short slice of catching up, republishing, marking silence and pruning.

        Call it about once a second. It raises as `process` does.
        """
        if self._paused_at is not None and abs(now - self._paused_at) < FAULT_PAUSE_SECONDS:
            return []
        self._paused_at = None
        if self.pending or self._upkeep.is_due(now):
            try:
                self._round(lambda: self._maintain(now), now)
            except NOT_THE_MESSAGES_FAULT:
                self._upkeep.failed(is_ours=False)
                raise
            except Exception:
                log.exception("upkeep met a fault in ruld")
                self._paused_at = None if self._upkeep.failed(is_ours=True) else now
        return self._hand_over()

    def _maintain(self, now: float) -> None:
        if self._upkeep.is_due(now):
            self._cut_due(now)
        for name in self._upkeep.step(now):
            self._intake.forget(name)

    def _cut_due(self, now: float) -> None:
        self._place(self._intake.cut_due(now), Incoming("", b"", now))

    def _hand_over(self) -> list[OutboxBatch]:
        outgoing, self._outgoing = self._outgoing, []
        return outgoing

    def _round(self, work: Callable[[], object], now: float, is_hurried: bool = False) -> None:
        journal, fleet, dispatch = self._journal, self._fleet, self._dispatch
        dispatch.clear()
        try:
            with journal.transaction():
                journal.clock = journal.clock.at(now)
                fleet.begin_round(journal.clock, is_hurried)
                self._record_settings()
                work()
                messages = dispatch.messages(fleet.finish_round())
                starts = range(0, len(messages), OUTBOX_BATCH_MESSAGES)
                outgoing = [journal.post(messages[start : start + OUTBOX_BATCH_MESSAGES]) for start in starts]
        except BaseException:
            fleet.end_round(committed=False)
            self._intake.abandon()
            raise
        self._outgoing += outgoing
        self._is_recorded = True
        self._counts.update(fleet.reporter.counts)
        self.totals = Totals(**self._counts, rejections=dispatch.committed())
        fleet.end_round(committed=True)

    def _record_settings(self) -> None:
        """For those who read the journal without the daemon's settings."""
        if not self._is_recorded:
            self._journal.mend_shared_streams()
            self._journal.save_models(self._fleet.kinds.bounds)
            if self._journal.note(GATEWAY, "max_gap", int) != self._limits.max_gap:
                self._journal.put_note(GATEWAY, "max_gap", self._limits.max_gap)

    def _take(self, batch: Sequence[Incoming]) -> None:
        route, take = self._topics.route, self._intake.take
        for message in batch:
            try:
                if (found := route(message.topic)) and found[0] == "event" and found[1] is not None:
                    self._take_event(found[1], message)
                elif found and (parts := take(message, found[1])):
                    self._place(parts, message)
            except Unusable as why:
                self._dispatch.reject(why, message)
        self._cut_due(batch[-1].received)

    def _take_alone(self, message: Incoming, now: float) -> None:
        try:
            self._round(lambda: self._take([message]), now)
        except NOT_THE_MESSAGES_FAULT:
            raise
        except Exception as error:
            log.exception("a message on %r met a fault in ruld, and is rejected", message.topic[:200])
            why = Unusable("internal_error", f"{type(error).__name__}: {error}")
            self._round(lambda: self._dispatch.reject(why, message), now)

    def _take_event(self, name: str, message: Incoming) -> None:
        if not message.payload:  # someone has cleared a retained event
            return
        check_size(message.payload, self._limits.max_payload_bytes)
        try:
            feed = self._settings.of_engine(name).feed
            event = read_event(message.payload, name, message.retained, str, feed.timezone if feed else None)
            receipt = self._apply(name, event, message)
        except Unusable as why:
            self._dispatch.reject(why, message)
            receipt = Receipt(event_id(message.payload), name, "rejected", str(why))
        if not message.retained or receipt.result != "repeat":
            self._dispatch.acknowledge(receipt)

    def _apply(self, name: str, event: Event, message: Incoming) -> Receipt:
        self._intake.hurry(name)
        self._cut_due(message.received)
        if event.sensor:
            event = replace(event, sensor=self._sensor_named(name, event.sensor))
        again = message.retained or message.redelivered
        return apply_event(self._fleet, name, event, message.received, message.retained, again)

    def _sensor_named(self, engine: str, name: str) -> str:
        """The model's own name for it. One that only a later model may read keeps the sender's."""
        listed, fleet, sensors = self._roster.listed(engine), self._fleet, list[str]()
        scorers = fleet.wake(listed).scorers if listed else fleet.kinds.scorers
        for scorer in (each for each in scorers if isinstance(each, Scorer)):
            spec, position = scorer.estimator.spec, scorer.channels.position(name)
            sensors += spec.sensors
            if position is not None and spec.inputs[position] in spec.sensors:
                return spec.inputs[position]
            if position is not None and position < len(spec.channels):
                break
        else:
            if any(name in names for names in self._journal.layouts()):
                return name
        such_as = f", such as {', '.join(dict.fromkeys(sensors))}" if sensors else ""
        raise Unusable("bad_event", f'"sensor" is {name!r}, but must be a key of the readings{such_as}')

    def _recut(self, recut: Recut) -> None:
        try:
            apply_recut(self._fleet, recut)
        except Damaged as damage:
            self._fleet.set_aside(recut.engine, damage)
            apply_recut(self._fleet, recut)

    def _place(self, parts: Iterable[Part], message: Incoming) -> None:
        unusable, add = 0, self._fleet.add
        unread: dict[str, int] = {}
        for part in parts:
            try:
                if type(part) is tuple:
                    add(*part)
                    if unread:
                        unread.pop(part[0], None)
                elif isinstance(part, SignOfLife):
                    self._fleet.hear(part)
                elif isinstance(part, Recut):
                    self._recut(part)
                elif isinstance(part, Stall):
                    self._fleet.stall(part)
                elif isinstance(part, Outgoing):
                    self._dispatch.send(part)
                elif isinstance(part, Unusable):
                    if part.engine and not self._intake.is_sampled(part.engine):
                        unread[part.engine] = unread.get(part.engine, 0) + 1
                    raise part
            except Unusable as why:
                unusable += 1
                if unusable == MOST_UNUSABLE and message.topic:
                    detail = f"{unusable} of its readings cannot be used, so the rest were not read"
                    self._dispatch.reject(Unusable(why.reason, detail), message)
                    break
                self._dispatch.reject(why, message, send=unusable <= MOST_REJECTIONS_SENT)
        for name, count in unread.items():
            self._fleet.refuse(name, count)
