"""Carries the journal's outbox to the broker, over one connection after another.

- What was in flight when a connection ended is sent again, at first one at a time. A message that is alone in
  flight at two hang-ups is taken for their cause.
- What the broker will not take is set aside, and holds nothing up.
- Retained state is owed after each connect, and after what was set aside has gone out.
"""

import math
import time

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from ruld.config import Settings
from ruld.mqtt.connection import Connection
from ruld.mqtt.outbox import Outbox, Pending, mark_done
from ruld.mqtt.publishing.in_flight import TOO_FAST, InFlight
from ruld.mqtt.publishing.priorities import KindOf, Priorities
from ruld.mqtt.publishing.rate_limiter import RateLimiter
from ruld.mqtt.publishing.refusals import Refusals
from ruld.mqtt.publishing.send_queue import SendQueue
from ruld.store.journal import Journal
from ruld.wire.messages import OutboxBatch, Outgoing

MAX_IN_FLIGHT = 4096
SENT_ALONE = 32  # messages, after a hang-up
MOST_THROTTLED = 5  # times for one message, after which the rate is not the cause
SKIPPED_SECONDS = 10.0  # for a PUBACK, once later ones have come
# With a small Receive Maximum, one window a turn falls behind the input. So wait for a broker that is near.
ANSWER_SECONDS, CATCH_UP_SECONDS = 0.002, 0.1
SET_ASIDE_SHARE = 0.25  # of limits.max_journal_mb, and on top of it
NOT_ABOUT_A_MESSAGE = (0x8B, 0x8E)  # the broker is shutting down; another client has our id


class Publisher:
    connection: Connection  # from `attach` on

    def __init__(self, settings: Settings, journal: Journal, kind_of: KindOf) -> None:
        self._settings, self._kind_of = settings, kind_of
        self._speaks_sparkplug = bool(settings.sparkplug_feeds)
        is_limited = bool(settings.max_publish_rate or settings.max_in_flight)
        outbox = Outbox(journal, SET_ASIDE_SHARE * settings.limits.max_journal_mb * 2**20)
        self.queue, self._in_flight = SendQueue(outbox, Priorities(kind_of, is_limited)), InFlight()
        self._rate_limiter, self.refusals = RateLimiter(settings.max_publish_rate), Refusals(kind_of)
        self._retries: list[Outgoing] = []
        self.window = self._to_send_alone = 0
        self._suspect: str | None = None  # a topic
        self._retained_is_owed = self._ended_by_trial = False
        self._answered_at = 0.0

    @property
    def congested(self) -> bool:
        """Background work should wait, or a new alert would."""
        soon = min(self.window, self._settings.max_publish_rate or math.inf)
        return self.queue.outbox.has_unread or len(self.queue.priorities.first) > soon

    @property
    def idle(self) -> bool:
        return self.queue.is_empty and not self._in_flight.sent

    @property
    def has_announced(self) -> bool:
        return not self.queue.announcements

    @property
    def seconds_to_spare(self) -> float:
        """Until there is more to do, unless the broker speaks first."""
        if self.queue.can_read_more:
            return 0.0
        can_send = self._room and (self.queue.has_messages or self._retries)
        return self._rate_limiter.seconds_until_next(time.monotonic()) if can_send else math.inf

    def attach(self, connection: Connection) -> None:
        self.connection, broker_limits, settings = connection, connection.limits, self._settings
        self.window = min(
            broker_limits.receive_maximum, settings.max_in_flight or MAX_IN_FLIGHT, MAX_IN_FLIGHT
        )
        limits = filter(None, (broker_limits.max_packet_bytes, settings.max_packet_bytes))
        self.refusals.limit_packets(min(limits, default=None))
        self.queue.outbox.fall_behind()
        self._retained_is_owed |= not (self._ended_by_trial and connection.session_present)

    def detach(self) -> bool:
        """The connection has ended. True where a message was found to be the cause."""
        self._take_answers()
        disconnect_reason, sent = self.connection.disconnect_reason, self._in_flight.sent
        too_fast = (
            disconnect_reason in TOO_FAST or self._in_flight.has_skipped
        )  # some limiters discard in silence
        may_be_blamed = len(sent) == 1 and disconnect_reason not in (*TOO_FAST, *NOT_ABOUT_A_MESSAGE)
        alone = sent[0].message if may_be_blamed else None
        was_retry = bool(alone and self.refusals.is_closed(alone.topic))
        self._ended_by_trial = was_retry or bool(alone and alone.topic == self._suspect)
        if sent and not was_retry:
            self._suspect, self._to_send_alone = alone.topic if alone else None, SENT_ALONE
        again, why = self._recall(), self.connection.ending
        if alone and self._ended_by_trial and not self.refusals.hung_up_on(alone, why, time.monotonic()):
            self.queue.hold(again)
        else:
            self._put_back(again, too_fast)
        return self._ended_by_trial

    def take_retained_debt(self) -> bool:
        """True once for each debt: the caller then republishes what should be retained."""
        owed = self._retained_is_owed and not self.queue.outbox.has_unread
        self._retained_is_owed &= not owed
        return owed

    def announce(self, message: Outgoing) -> None:
        """Send this first, and not through the journal. It replaces any that still waits for its topic."""
        self.queue.announcements[message.topic] = message

    def offer(self, batches: list[OutboxBatch]) -> None:
        for batch in batches:
            self.queue.offer(batch)

    def restock(self) -> None:
        """The part that needs the journal, and so may raise JournalError."""
        self._take_answers()
        self.queue.restock(time.monotonic())

    def send(self) -> None:
        started = time.monotonic()
        self._try_again(started)
        while True:
            self._take_answers()
            self._fill_window(now := time.monotonic())
            if now - started > CATCH_UP_SECONDS or not self._is_far_behind:
                break
            if not self.connection.wait_for_pubacks(len(self._in_flight.sent), ANSWER_SECONDS):
                break
        patience = SKIPPED_SECONDS if self._in_flight.has_skipped else math.inf
        patience = min(patience, 2 * self._settings.keepalive_seconds)
        if self._in_flight.sent and now - self._answered_at > patience:
            self.connection.give_up("the broker does not acknowledge what we publish")

    @property
    def _is_far_behind(self) -> bool:
        next_window = 0 if self._to_send_alone else self.window
        return (
            len(self.queue.priorities.first) > next_window and bool(self._in_flight.sent) and not self._room
        )

    @property
    def _room(self) -> int:
        connection = self.connection
        if connection.error or self._in_flight.is_throttled:
            return 0
        if self._to_send_alone:  # and only once the subscription, another suspect, is answered
            answered = connection.subscribed or connection.subscription_problem
            return 1 if answered and not self._in_flight.sent else 0
        return self.window - len(self._in_flight.sent)

    def _try_again(self, now: float) -> None:
        retries, reopened = self.refusals.next_retries(now)
        if reopened:
            self.queue.release(retries)
            self._retries, self._retained_is_owed = [], True
        elif retries:
            self._retries = retries

    def _fill_window(self, now: float) -> None:
        while (room := int(min(self._room, self._rate_limiter.allowance(now)))) > 0:
            if not self._in_flight.sent and (trial := self.refusals.next_trial(now)):
                self._retries.insert(0, trial)
                room, self._to_send_alone = 1, max(1, self._to_send_alone)
            if self._retries:
                waiting, admit = [Pending(self._retries.pop(0))], self.refusals.fit
            elif waiting := self._take(room):
                admit = self.refusals.admit
            else:
                return
            messages = [pending.message for pending in waiting]
            if not self.refusals.lets_all_pass(messages):
                admitted = list(zip(waiting, map(admit, messages), strict=True))
                self.queue.hold([pending for pending, message in admitted if message is None])
                waiting = [pending for pending, message in admitted if message]
                messages = [message for _, message in admitted if message]
            if not self._in_flight.sent:
                self._answered_at = now
            if messages:
                self._rate_limiter.spend(len(messages))
                self.connection.publish(messages, self._in_flight.add(waiting))

    def _take(self, most: int) -> list[Pending]:
        waiting = self.queue.take(most)
        if self._speaks_sparkplug:  # its commands must be QoS 0
            for command in [each for each in waiting if self._kind_of(each.message.topic) == "to_sparkplug"]:
                self.connection.publish_at_most_once(command.message)
                self._rate_limiter.spend(1)
                mark_done([command])
                waiting.remove(command)
        return waiting

    def _take_answers(self) -> None:
        packet_ids, codes = self.connection.take_pubacks()
        if not packet_ids:
            return
        taken, refused = self._in_flight.answer(packet_ids, codes)
        for pending, code in refused:
            self._refuse(pending, code)
        if taken or refused:
            self._answered_at = time.monotonic()
            self._note_taken(taken)
            self._to_send_alone = max(0, self._to_send_alone - len(taken) - len(refused))
        if self._in_flight.is_throttled and self._in_flight.is_all_answered:
            self._after_throttling()
        self.queue.outbox.sweep()

    def _after_throttling(self) -> None:
        again = []
        for pending in self._recall():
            if pending.times_throttled >= MOST_THROTTLED or self.refusals.is_closed(pending.message.topic):
                self._refuse(pending, TOO_FAST[-1])
            else:
                again.append(pending)
        self._put_back(again, too_fast=bool(again))

    def _note_taken(self, taken: list[Pending]) -> None:
        mark_done(taken)
        if taken:
            self.refusals.note_size_taken(len(taken[-1].message.payload))
        if self._to_send_alone or self.refusals.problem:
            for pending in taken:
                if newest := self.refusals.taken(pending.message, alone=bool(self._to_send_alone)):
                    self.queue.announcements.setdefault(newest.topic, newest)
                if pending.message.topic == self._suspect:
                    self._suspect = None

    def _refuse(self, pending: Pending, code: int) -> None:
        self.refusals.refused(pending.message, _reason(code))
        self.queue.hold([pending])

    def _recall(self) -> list[Pending]:
        taken, again = self._in_flight.recall()
        mark_done(taken)
        return again

    def _put_back(self, again: list[Pending], too_fast: bool) -> None:
        if too_fast:
            self._rate_limiter.slow_down(time.monotonic())
        is_closed = self.refusals.is_closed  # a retry comes round again by itself
        again = [each for each in again if each.delivery or not is_closed(each.message.topic)]
        self.queue.put_back(again, by_priority=too_fast)


def _reason(code: int) -> str:
    try:
        return str(ReasonCode(PacketTypes.PUBACK, identifier=code))
    except (KeyError, ValueError):
        return f"reason code {code}"
