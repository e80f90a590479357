"""A round's results as MQTT messages, and the count of its rejections."""

import logging
import time
from collections import Counter
from collections.abc import Mapping

import msgspec

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.readings import Event, Reading, Unusable
from ruld.history.corrections import Receipt
from ruld.scoring.outputs import Cleared, Late, OfComponent, Output, Refusal
from ruld.wire.events import event_payload
from ruld.wire.messages import Incoming, Outgoing, reading_payload, rejection
from ruld.wire.topics import ENGINE, Topics

log = logging.getLogger(__name__)

REJECTION_REASONS = (
    *("malformed", "too_large", "unknown_topic", "bad_engine_id", "bad_cycle", "bad_time", "bad_value"),
    *(
        "bad_event",
        "bad_feed",
        "conflict",
        "stray_cycle",
        "unknown_component",
        "too_many_engines",
        "too_many_events",
    ),
    *("unknown_engine", "unused_event", "pruned_failure", "unknown_alias", "lost_messages", "internal_error"),
)
RECENT_REJECTIONS = 50
MOST_REFUSALS_SENT = 1024  # in a round; the rest are only counted

_encode = msgspec.json.Encoder().encode


class Dispatch:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._totals = dict.fromkeys(REJECTION_REASONS, 0)
        self.recent_rejections: list[bytes] = []  # replaced and never changed, so any thread may read it
        self.clear()

    def clear(self) -> None:
        self._others: list[Outgoing] = []
        self._rejections: list[bytes] = []
        self._reasons: Counter[str] = Counter()

    def send(self, message: Outgoing) -> None:
        self._others.append(message)

    def acknowledge(self, receipt: Receipt) -> None:
        """Only an event with an id gets a receipt: no other could be matched with it."""
        if receipt.id is not None:
            self.send(Outgoing(self._topics.receipt, _encode(receipt), False))

    def reject(self, why: Unusable, message: Incoming, send: bool = True) -> None:
        self._reasons[why.reason] += 1
        if send:
            self._rejections.append(rejection(why, message.topic, message.payload, message.received))

    def messages(self, outputs: list[Output]) -> list[Outgoing]:
        topic_of, messages = self._topics.of, []
        before, _, after = self._topics.patterns["rul"].partition(ENGINE)
        for output in outputs:
            if isinstance(output, Estimate):
                messages.append(Outgoing(f"{before}{output.engine}{after}", _encode(output), True))
            elif isinstance(output, Alert):
                messages.append(Outgoing(topic_of("alert", output.engine), _encode(output), True))
            elif isinstance(output, OfComponent):
                own = output.message
                topic = topic_of("alert" if isinstance(own, Alert) else "rul", own.engine, own.component)
                messages.append(Outgoing(topic, _encode(own), True))
            elif isinstance(output, Late):
                topic = topic_of("rul", output.estimate.engine, output.component)
                messages.append(Outgoing(topic, _encode(output.estimate), False))
            elif isinstance(output, Cleared):
                messages.append(Outgoing(topic_of(output.topic, output.engine, output.component), b"", True))
            elif isinstance(output, Refusal):
                self._refuse(output)
        rejections = [Outgoing(self._topics.rejected, payload, False) for payload in self._rejections]
        return messages + rejections + self._others

    def _refuse(self, refusal: Refusal) -> None:
        engine, subject, why = refusal
        if isinstance(subject, Reading):
            message = Incoming(self._topics.of("cycle", engine), reading_payload(subject), subject.received)
        else:
            log.warning("engine %s: %s", engine, why)
            payload = event_payload(subject) if isinstance(subject, Event) else b""
            message = Incoming(self._topics.of("event", engine), payload, time.time())
        self.reject(why, message, send=len(self._rejections) < MOST_REFUSALS_SENT)

    def committed(self) -> Mapping[str, int]:
        """Returns the rejections since the start, by reason."""
        if self._reasons:
            self._totals = {reason: count + self._reasons[reason] for reason, count in self._totals.items()}
            self.recent_rejections = (self.recent_rejections + self._rejections)[-RECENT_REJECTIONS:]
        return self._totals
