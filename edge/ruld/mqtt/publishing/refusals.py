"""What the broker will not take, as far as it has said or shown, and when to try that again.

A topic that it refuses is closed: its messages are set aside, and only the newest is tried now and then.
That is cheap where the broker answers with a reason. Where it hangs up, each try costs a connection. So tries
grow rare, and once it has hung up on several topics of one kind in a row, the others wait to be tried too.
"""

import logging
import random
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from ruld.mqtt import codec
from ruld.mqtt.publishing.priorities import KindOf
from ruld.mqtt.publishing.shortening import shorten
from ruld.wire.messages import Outgoing

log = logging.getLogger(__name__)

RETRY_SECONDS, LONGEST_RETRY_SECONDS, UNTRIED_SECONDS = 3.0, 600.0, 1.0
TOPICS_RETRIED_AT_ONCE = 32
HANG_UPS_THAT_CLOSE_A_KIND = 3
NO_LIMIT = 2**28  # MQTT's own


@dataclass
class _Closure:
    why: str
    newest: Outgoing
    holds_newer: bool = False  # than any that was in flight


class Refusals:
    def __init__(self, kind_of: KindOf) -> None:
        self._kind_of = kind_of
        self._max_packet = NO_LIMIT
        self._max_payload = NO_LIMIT  # a guess, where the broker hangs up on a size that it never announced
        self._largest_taken = 0
        self._too_large: str | None = None
        self._closed: dict[str, _Closure] = {}
        # Each closed topic is in one of these.
        self._answered: dict[str, None] = {}
        self._hung_up: dict[str, None] = {}
        self._untried: dict[str, None] = {}
        self._hang_ups_in_a_row: Counter[str] = Counter()  # by kind
        self._proven: set[str] = set()
        self._chance = random.Random(0)  # bad topics tend to come together, ahead of good ones
        self._retry_at = self._trial_at = self._untried_at = 0.0
        self._trial_seconds = RETRY_SECONDS
        self._has_reopened = False

    @property
    def problem(self) -> str | None:
        for topic, closure in self._closed.items():
            return f"the broker refuses our messages to {topic} ({closure.why}); they are kept"
        return self._too_large

    @property
    def warnings(self) -> tuple[str, ...]:
        if self._max_payload == NO_LIMIT:
            return ()
        return (f"the broker hangs up on large messages, so they are cut to {self._max_payload:,} bytes",)

    def limit_packets(self, max_packet: int | None) -> None:
        if (max_packet or NO_LIMIT) > self._max_packet and self._too_large:
            self._too_large, self._has_reopened = None, True
        self._max_packet = max_packet or NO_LIMIT

    def lets_all_pass(self, messages: list[Outgoing]) -> bool:
        """A quick test, which spares most messages `admit`."""
        if self._closed or self._max_payload < NO_LIMIT:
            return False
        return self._max_packet == NO_LIMIT or all(
            len(message.payload) + 4 * len(message.topic) + 16 < self._max_packet for message in messages
        )

    def admit(self, message: Outgoing) -> Outgoing | None:
        """The message as it may be sent, or None where it must be set aside."""
        topic = message.topic
        if self._is_doubted(topic) and topic not in self._closed:
            self._close(message, "it has hung up on others like it", self._untried)
        if closure := self._closed.get(topic):
            if message.retain or not closure.newest.retain:
                closure.newest, closure.holds_newer = message, True
            return None
        return self.fit(message)

    def fit(self, message: Outgoing) -> Outgoing | None:
        topic, payload, room = (
            message.topic,
            message.payload,
            codec.payload_room(message.topic, self._max_packet),
        )
        if len(payload) > min(room, self._max_payload) and self._kind_of(topic) != "rul":
            payload = shorten(payload, min(room, self._max_payload))
        if len(payload) <= room:
            return Outgoing(topic, payload, message.retain)
        self._too_large = self._too_large or (
            f"our messages to {topic} are over the broker's {self._max_packet:,} bytes; they are kept"
        )
        return None

    def note_size_taken(self, payload_bytes: int) -> None:
        self._largest_taken = max(self._largest_taken, min(payload_bytes, self._max_payload))

    def is_closed(self, topic: str) -> bool:
        return topic in self._closed

    def taken(self, message: Outgoing, alone: bool) -> Outgoing | None:
        """Opens the topic. Gives the newest message for it, if that has yet to go."""
        if alone and self._hang_ups_in_a_row and message.topic not in self._proven:
            self._hang_ups_in_a_row[self._kind_of(message.topic)] = 0
            self._proven.add(message.topic)
        if (closure := self._closed.pop(message.topic, None)) is None:
            return None
        if message.topic in self._hung_up:
            self._trial_at, self._trial_seconds = 0.0, RETRY_SECONDS
        for queue in (self._answered, self._hung_up, self._untried):
            queue.pop(message.topic, None)
        self._has_reopened = True
        return closure.newest if closure.holds_newer and closure.newest is not message else None

    def refused(self, message: Outgoing, why: str) -> None:
        self._close(message, why, self._answered)

    def hung_up_on(self, message: Outgoing, why: str, now: float) -> bool:
        """True where it is worth sending again, shorter. Otherwise its topic is closed."""
        sent, topic = self.fit(message) or message, message.topic
        if len(sent.payload) > self._largest_taken and topic not in self._hung_up:
            self._max_payload = max(self._largest_taken, len(sent.payload) * 3 // 4)
            if len((self.fit(message) or sent).payload) < len(sent.payload):
                return True
            self._max_payload = NO_LIMIT
        elif sent.payload != message.payload:
            self._max_payload = NO_LIMIT  # the size was not the cause
        if topic in self._hung_up:
            self._trial_seconds = min(2 * self._trial_seconds, LONGEST_RETRY_SECONDS)
        else:
            self._hang_ups_in_a_row[self._kind_of(topic)] += 1
        self._trial_at = now + self._trial_seconds
        self._proven.discard(topic)
        self._close(message, f"it hangs up: {why}", self._hung_up)
        return False

    def next_trial(self, now: float) -> Outgoing | None:
        """A message that may cost the connection, and so must go alone."""
        if self._untried and now >= self._untried_at:
            self._untried_at = now + UNTRIED_SECONDS
            return self._closed[self._chance.choice(list(self._untried))].newest
        if self._hung_up and now >= self._trial_at:
            self._trial_at = now + self._trial_seconds
            return self._rotate(self._hung_up, 1)[0]
        return None

    def next_retries(self, now: float) -> tuple[list[Outgoing], bool]:
        """Messages to try again, and whether all that was set aside is worth another try."""
        if now < self._retry_at or not (self._answered or self._has_reopened):
            return [], False
        self._retry_at, reopened, self._has_reopened = now + RETRY_SECONDS, self._has_reopened, False
        if not reopened:
            return self._rotate(self._answered, TOPICS_RETRIED_AT_ONCE), False
        # What opened one topic has probably opened these too.
        likely_open = [*self._answered, *(topic for topic in self._untried if not self._is_doubted(topic))]
        self._chance.shuffle(likely_open)
        self._answered = {}
        for topic in likely_open:
            self._untried.pop(topic, None)
        return [self._closed.pop(topic).newest for topic in likely_open], True

    def _is_doubted(self, topic: str) -> bool:
        kind_is_closed = self._hang_ups_in_a_row[self._kind_of(topic)] >= HANG_UPS_THAT_CLOSE_A_KIND
        return kind_is_closed and topic not in self._proven

    def _close(self, message: Outgoing, why: str, queue: dict[str, None]) -> None:
        topic = message.topic
        if topic not in self._closed and len(self._closed) < TOPICS_RETRIED_AT_ONCE:
            log.warning("setting aside our messages to %s (%s)", topic, why)
        closure = self._closed.setdefault(topic, _Closure(why, message))
        if not closure.holds_newer and (message.retain or not closure.newest.retain):
            closure.newest = message
        for other in (self._answered, self._hung_up, self._untried):
            other.pop(topic, None)
        queue[topic] = None

    def _rotate(self, queue: dict[str, None], count: int) -> list[Outgoing]:
        topics = list(islice(queue, count))
        for topic in topics:
            queue[topic] = queue.pop(topic)
        return [self._closed[topic].newest for topic in topics]
