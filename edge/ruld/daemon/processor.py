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

from ruld.config import Settings
from ruld.daemon.dispatch import REJECTION_REASONS, Dispatch
from ruld.daemon.intake import Intake, Part
from ruld.daemon.serving import Serving
from ruld.daemon.upkeep import Upkeep
from ruld.domain.readings import Recut, SignOfLife, Unusable
from ruld.fleet.editing import apply_event, apply_recut, import_lives
from ruld.fleet.engines import Fleet
from ruld.fleet.importing import Added, RecordedLife
from ruld.fleet.limits import Limits
from ruld.fleet.outputs import Receipt
from ruld.fleet.records import EngineView
from ruld.fleet.roster import Roster
from ruld.model.backends.base import BackendError
from ruld.model.bundle import Bundle
from ruld.model.catalog import Catalog
from ruld.store.journal import Journal, JournalError
from ruld.store.log import GATEWAY
from ruld.wire.events import ANSWERS, event_id, read_event
from ruld.wire.feed_settings import CycleSettings, FeedSettings
from ruld.wire.messages import Incoming, OutboxBatch, Outgoing
from ruld.wire.payloads import check_size
from ruld.wire.topics import Topics

log = logging.getLogger(__name__)

MOST_REJECTIONS_SENT = 20  # for one message; the rest are only counted
MOST_UNUSABLE = 5000  # parts of one message, after which the rest of it is not read
PARCEL_MESSAGES = 1024
LARGE_BATCH = 256  # messages; so many at once are part of a backlog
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
    """One thread calls all of it, but for `views`, `totals`, `recording` and `recent_rejections`."""

    def __init__(
        self,
        journal: Journal,
        serving: Serving,
        topics: Topics | None = None,
        limits: Limits | None = None,
        feed: FeedSettings | None = None,
        cycles: CycleSettings | None = None,
    ) -> None:
        self._journal, self._topics, self._limits = journal, topics or Topics(), limits or Limits()
        self._roster = Roster(journal, self._limits.max_engines, journal.records(), journal.all_latest())
        self._fleet = Fleet(journal, self._limits, self._roster, serving.reporter(journal))
        self._upkeep = Upkeep(self._fleet, journal.used_bytes)
        settings = Settings.model_construct(
            topics=self._topics.settings,
            instance=self._topics.instance,
            limits=self._limits,
            feed=feed,
            cycles=cycles,
        )
        self._intake = Intake(journal, settings, Catalog.of_bundle(serving.bundle))
        self._dispatch = Dispatch(self._topics)
        self._unrecorded: Bundle | None = serving.bundle
        self._parcels: list[OutboxBatch] = []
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

    def ended(self) -> dict[str, int]:
        return self._roster.ended()

    def process(self, batch: Sequence[Incoming], now: float | None = None) -> list[OutboxBatch]:
        """The parcels are in the journal's outbox too, until it is told that they were delivered.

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

    def republish(self) -> None:
        """Have `maintain` send every engine's retained estimate and alert. Call it on each connect."""
        self._upkeep.republish()

    def switch(self, serving: Serving) -> None:
        """Serve another model from now on. If this raises UserError, nothing has changed."""
        self._fleet.use(serving.reporter(self._journal))
        self._intake.switch(Catalog.of_bundle(serving.bundle))
        self._unrecorded = serving.bundle
        self.republish()

    @property
    def pending(self) -> int:
        """How many engines await `maintain`. While there are any, call it without a pause."""
        return self._upkeep.pending

    def maintain(self, now: float) -> list[OutboxBatch]:
        """A short slice of catching up, republishing, marking silence and pruning.

        Call it about once a second. It raises as `process` does.
        """
        if self.pending or self._upkeep.is_due(now):
            try:
                self._round(lambda: self._maintain(now), now)
            except Exception as error:
                self._upkeep.failed(by_an_engine=not isinstance(error, NOT_THE_MESSAGES_FAULT))
                if isinstance(error, NOT_THE_MESSAGES_FAULT):
                    raise
        return self._hand_over()

    def _maintain(self, now: float) -> None:
        if self._upkeep.is_due(now):
            self._settle_intake(now)
        for name in self._upkeep.step(now):
            self._intake.forget(name)

    def _settle_intake(self, now: float) -> None:
        self._place(self._intake.settle(now), Incoming("", b"", now))

    def _hand_over(self) -> list[OutboxBatch]:
        parcels, self._parcels = self._parcels, []
        return parcels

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
                starts = range(0, len(messages), PARCEL_MESSAGES)
                parcels = [journal.post(messages[start : start + PARCEL_MESSAGES]) for start in starts]
        except BaseException:
            fleet.end_round(committed=False)
            self._intake.abandon()
            raise
        self._parcels += parcels
        self._unrecorded = None
        self._counts.update(fleet.reporter.counts)
        self.totals = Totals(**self._counts, rejections=dispatch.committed())
        fleet.end_round(committed=True)

    def _record_settings(self) -> None:
        """For those who read the journal without the daemon's settings."""
        if bundle := self._unrecorded:
            spec = bundle.spec
            self._journal.save_model(
                bundle.name, (spec.rul_cap, spec.degrading_below, spec.critical_below, spec.alerts.horizon)
            )
            if self._journal.note(GATEWAY, "max_gap", int) != self._limits.max_gap:
                self._journal.put_note(GATEWAY, "max_gap", self._limits.max_gap)

    def _take(self, batch: Sequence[Incoming]) -> None:
        route, take = self._topics.route, self._intake.take
        for message in batch:
            try:
                if (found := route(message.topic)) and found[0] == "event" and found[1] is not None:
                    self._take_event(found[1], message)
                elif found and (parts := take(message)):
                    self._place(parts, message)
            except Unusable as why:
                self._dispatch.reject(why, message)
        self._settle_intake(batch[-1].received)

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
            event = read_event(message.payload, name, message.retained, self._sensor_named)
            if event.kind in ANSWERS or event.component:
                raise Unusable("bad_event", "this daemon takes neither answers to alerts nor components")
            self._settle_intake(message.received)
            again = message.retained or message.redelivered
            receipt = apply_event(self._fleet, name, event, message.received, message.retained, again)
        except Unusable as why:
            self._dispatch.reject(why, message)
            receipt = Receipt(event_id(message.payload), name, "rejected", str(why))
        if not message.retained or receipt.result != "repeat":
            self._dispatch.acknowledge(receipt)

    def _sensor_named(self, name: str) -> str:
        """The model's own name for it. One that only a later model may read keeps the sender's."""
        appraiser = self._fleet.reporter.appraiser
        spec, position = appraiser.estimator.spec, appraiser.channels.position(name)
        if position is not None and spec.channels[position] in spec.sensors:
            return spec.channels[position]
        if position is None and any(name in names for names in self._journal.layouts()):
            return name
        raise Unusable(
            "bad_event", f'"sensor" must be a key of the readings, such as {", ".join(spec.sensors)}'
        )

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
                    apply_recut(self._fleet, part)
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
