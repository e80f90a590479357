"""Messages in, committed messages out. It has no network, clock or thread of its own.

- A batch is one transaction: its readings, the engines that it changed, and all that it causes to be sent.
  So when `process` returns, the batch may be acknowledged.
- If it raises JournalError or BackendError, acknowledge nothing, and call it again with the same batch.
- Any other fault is pinned on the one message that causes it, which is rejected.
"""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import msgspec
import numpy as np
from msgspec.structs import replace

from ruld.alerts.rules import Alert, AlertRules
from ruld.domain.estimates import Estimate
from ruld.domain.readings import Event, Unusable
from ruld.fleet.engines import EngineView, Fleet
from ruld.fleet.limits import AlertSettings, Limits
from ruld.fleet.steps import Late, Output, Steps
from ruld.model.backends.base import BackendError
from ruld.model.bundle import Bundle
from ruld.model.estimator import Estimator, Infer
from ruld.store.journal import Journal, JournalError
from ruld.wire.messages import Incoming, Outgoing, Parcel, reading_payload, rejection
from ruld.wire.payloads import Decoder, Feed
from ruld.wire.topics import Topics

log = logging.getLogger(__name__)

REJECTION_REASONS = (
    *("malformed", "too_large", "unknown_topic", "bad_engine_id", "bad_cycle", "bad_time", "bad_value"),
    *("bad_event", "bad_feed", "conflict", "stray_cycle", "life_full", "too_many_engines", "too_many_events"),
    "internal_error",
)
MOST_REJECTIONS_SENT = 20  # for one message; the rest are only counted
MOST_UNUSABLE = 5000  # parts of one message, after which the rest of it is not read
PARCEL_MESSAGES = 1024
SLICE_ENGINES, SLICE_ROWS = 256, 6000  # of background work, so that readings never wait long
SILENCE_CHECK_SECONDS, SIZE_CHECK_SECONDS = 1.0, 60.0
NOT_THE_MESSAGES_FAULT = (JournalError, BackendError, MemoryError)

_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Totals:
    """Since the start, and only of what was committed."""

    readings: int = 0  # accepted
    repeats: int = 0
    events: int = 0
    unknown_regimes: int = 0
    pruned_lives: int = 0
    rejections: Mapping[str, int] = field(default_factory=lambda: dict.fromkeys(REJECTION_REASONS, 0))


def make_steps(bundle: Bundle, infer: Infer, alerts: AlertSettings) -> Steps:
    def checked(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """A back end that is failing must not get every reading rejected."""
        try:
            return infer(inputs)
        except BackendError:
            raise
        except Exception as error:
            raise BackendError(f"inference failed: {error}") from error

    spec = bundle.spec
    rules = AlertRules(
        spec, alerts.policy(spec.alerts), alerts.stale_after_seconds, alerts.sensor_failed_after
    )
    return Steps(Estimator(spec, checked), bundle.name, rules)


class Processor:
    """One thread calls all of it, but for `views` and `totals`."""

    def __init__(
        self,
        journal: Journal,
        bundle: Bundle,
        infer: Infer,
        topics: Topics | None = None,
        limits: Limits | None = None,
        alerts: AlertSettings | None = None,
        feed: Feed | None = None,
    ) -> None:
        self._journal, self._topics, self._feed = journal, topics or Topics(), feed
        self._limits, self._alerts = limits or Limits(), alerts or AlertSettings()
        self._decoder = Decoder(bundle.spec, self._limits.max_payload_bytes, feed)
        self._fleet = Fleet(journal, self._limits, make_steps(bundle, infer, self._alerts))
        self._to_review = dict.fromkeys(self._fleet.ids(), False)  # True where it must be republished
        self._to_prune: list[str] = []
        self._silence_checked = self._size_checked = -np.inf
        self._rejections: list[Outgoing] = []
        self._reasons: Counter[str] = Counter()
        self._parcels: list[Parcel] = []
        self._counts: Counter[str] = Counter()
        self.totals = Totals()

    def views(self) -> list[EngineView]:
        return self._fleet.views()

    def process(self, batch: Sequence[Incoming]) -> list[Parcel]:
        """The parcels are in the journal's outbox too, until it is told that they were delivered."""
        try:
            self._round(lambda: self._take(batch))
        except NOT_THE_MESSAGES_FAULT:
            raise
        except Exception:
            for message in batch:
                self._take_alone(message)
        return self._hand_over()

    def republish(self) -> None:
        """Have `maintain` send every engine's retained estimate and alert. Call it on each connect."""
        self._fleet.forget_what_is_out()
        self._to_review = dict.fromkeys(self._fleet.ids(), True)

    def switch(self, bundle: Bundle, infer: Infer, alerts: AlertSettings | None = None) -> None:
        """Serve another model from now on. If this raises UserError, nothing has changed."""
        self._fleet.use(make_steps(bundle, infer, alerts or self._alerts))
        self._alerts = alerts or self._alerts
        self._decoder = Decoder(bundle.spec, self._limits.max_payload_bytes, self._feed)
        self.republish()

    @property
    def pending(self) -> int:
        """How many engines await `maintain`. While there are any, call it without a pause."""
        return len(self._to_review) + len(self._to_prune)

    def maintain(self, now: float) -> list[Parcel]:
        """A short slice of rebuilding, republishing, marking silence and pruning.

        Call it about once a second. It raises as `process` does.
        """
        if abs(now - self._silence_checked) >= SILENCE_CHECK_SECONDS:
            self._silence_checked = now
            for name in self._fleet.silent(now):
                self._to_review.setdefault(name, False)
        if self._to_review:
            self._review(list(islice(self._to_review, SLICE_ENGINES)), now)
        elif self._to_prune or abs(now - self._size_checked) >= SIZE_CHECK_SECONDS:
            self._round(lambda: self._prune(now))
        return self._hand_over()

    def _hand_over(self) -> list[Parcel]:
        parcels, self._parcels = self._parcels, []
        return parcels

    def _round(self, work: Callable[[], object]) -> None:
        self._rejections, self._reasons = [], Counter()
        try:
            with self._journal.transaction():
                work()
                messages = [self._encode(output) for output in self._fleet.settle()] + self._rejections
                starts = range(0, len(messages), PARCEL_MESSAGES)
                parcels = [self._journal.post(messages[start : start + PARCEL_MESSAGES]) for start in starts]
        except BaseException:
            self._fleet.abandon()
            raise
        self._parcels += parcels
        self._counts.update(self._fleet.counts)
        rejections = self.totals.rejections
        if self._reasons:
            rejections = {reason: count + self._reasons[reason] for reason, count in rejections.items()}
        self.totals = Totals(**self._counts, rejections=rejections)
        self._fleet.committed()

    def _take(self, batch: Sequence[Incoming]) -> None:
        for message in batch:
            self._fleet.steps.now = message.received
            try:
                if route := self._topics.route(message.topic):
                    kind, engine = route
                    if kind == "event" and engine is not None:
                        self._take_event(engine, message)
                    else:
                        self._take_readings(engine, message)
            except Unusable as why:
                self._reject(why, message)

    def _take_alone(self, message: Incoming) -> None:
        try:
            self._round(lambda: self._take([message]))
        except NOT_THE_MESSAGES_FAULT:
            raise
        except Exception as error:
            log.exception("a message on %r met a fault in ruld, and is rejected", message.topic[:200])
            why = Unusable("internal_error", f"{type(error).__name__}: {error}")
            self._round(lambda: self._reject(why, message))

    def _take_event(self, engine_id: str, message: Incoming) -> None:
        sent = self._decoder.event(message.payload, message.retained)
        engine = self._fleet.wake(engine_id)
        event = Event(sent.kind, engine.newest.last if engine.newest else 0, sent.sensor)
        if sent.cycle is not None:
            event = replace(event, cycle=sent.cycle)
        elif message.redelivered:
            event = next(
                (old for life in engine.lives for old in life.events if old.kind == sent.kind), event
            )
        self._fleet.apply(engine_id, event, message.retained, message.retained or message.redelivered)

    def _take_readings(self, engine_id: str | None, message: Incoming) -> None:
        unusable, again = 0, message.retained or message.redelivered
        for part in self._decoder.readings(engine_id, message.payload, message.received):
            try:
                if isinstance(part, Unusable):
                    raise part
                self._fleet.add(*part, again)
            except Unusable as why:
                unusable += 1
                if unusable == MOST_UNUSABLE:
                    detail = f"{unusable} of its readings cannot be used, so the rest were not read"
                    raise Unusable(why.reason, detail) from None
                self._reject(why, message, send=unusable <= MOST_REJECTIONS_SENT)

    def _reject(self, why: Unusable, message: Incoming, send: bool = True) -> None:
        self._reasons[why.reason] += 1
        if send:
            payload = rejection(why, message.topic, message.payload, message.received)
            self._rejections.append(Outgoing(self._topics.rejected, payload, False))

    def _encode(self, output: Output) -> Outgoing:
        topic_of = self._topics.of
        if isinstance(output, Estimate):
            return Outgoing(topic_of("rul", output.engine), _encode(output), True)
        if isinstance(output, Alert):
            return Outgoing(topic_of("alert", output.engine), _encode(output), True)
        if isinstance(output, Late):
            return Outgoing(topic_of("rul", output.estimate.engine), _encode(output.estimate), False)
        self._reasons[output.why.reason] += 1
        source, quoted = topic_of("cycle", output.engine), reading_payload(output.reading)
        payload = rejection(output.why, source, quoted, output.reading.received)
        return Outgoing(self._topics.rejected, payload, False)

    def _review(self, names: list[str], now: float) -> None:
        done: list[str] = []

        def work() -> None:
            steps = self._fleet.steps
            steps.now, enough = now, steps.rows + SLICE_ROWS
            for name in names:
                done.append(name)
                self._fleet.wake(name)
                if steps.rows >= enough:
                    break
            self._fleet.review(done, {name for name in done if self._to_review[name]})

        try:
            self._round(work)
        except NOT_THE_MESSAGES_FAULT:
            raise
        except Exception:
            if len(done) > 1:
                for name in done:
                    self._review([name], now)
                return
            log.exception("engine %r cannot be rebuilt from the journal", names[0])
        for name in done or names[:1]:
            del self._to_review[name]

    def _prune(self, now: float) -> None:
        """While the journal is over its limit, drop ended lives, the one that ended longest ago first."""
        self._fleet.steps.now, limit = now, self._limits.max_journal_mb * 2**20
        if not self._to_prune and self._journal.used_bytes() > limit:
            ended = [
                (life.time, engine.id) for engine in self._journal.records() for life in engine.lives[:-1]
            ]
            self._to_prune = [name for _, name in sorted(ended, reverse=True)]
        for _ in range(SLICE_ENGINES // 8):
            if not self._to_prune or self._journal.used_bytes() <= limit:
                self._to_prune, self._size_checked = [], now
                return
            self._fleet.prune(self._to_prune.pop())
        self._size_checked = now
