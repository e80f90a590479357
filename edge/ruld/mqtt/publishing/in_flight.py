"""The messages that await their PUBACK on one connection.

A message counts as in flight until all before it are answered too. So when one must be sent again, those that
followed it to the same topic are still at hand, and the newest can be made the last to arrive.
"""

from ruld.mqtt.outbox import Pending

PACKET_IDS = list(range(2**15, 2**16))  # paho numbers its subscriptions from 1
TOO_FAST = (0x96, 0x97)  # "message rate too high" and "quota exceeded"
TAKEN = 0

Refused = list[tuple[Pending, int]]  # each with its reason code


class InFlight:
    def __init__(self) -> None:
        self.sent: list[Pending] = []
        self.answered = 0  # how many are no longer in flight
        self._packet_ids: list[int] = []
        self._early: dict[int, int] = {}  # reason codes that came out of turn, or that say "too fast"

    @property
    def is_throttled(self) -> bool:
        return bool(self._early) and self._early.get(self._packet_ids[0]) in TOO_FAST

    @property
    def has_skipped(self) -> bool:
        """The broker has answered a later message, and not the oldest."""
        return bool(self._early)

    @property
    def is_all_answered(self) -> bool:
        return len(self._early) == len(self.sent)

    def add(self, waiting: list[Pending]) -> list[int]:
        """Their packet ids."""
        start = (self.answered + len(self.sent)) % len(PACKET_IDS)
        packet_ids = PACKET_IDS[start : start + len(waiting)]
        packet_ids += PACKET_IDS[: len(waiting) - len(packet_ids)]
        self.sent += waiting
        self._packet_ids += packet_ids
        return packet_ids

    def answer(self, packet_ids: list[int], refusals: dict[int, int]) -> tuple[list[Pending], Refused]:
        """Those that have now been taken, and those refused for another reason than the rate."""
        if not (refusals or self._early) and packet_ids == self._packet_ids[: len(packet_ids)]:
            return self._remove_oldest(len(packet_ids)), []
        in_flight = set(self._packet_ids)
        self._early |= {each: refusals.get(each, TAKEN) for each in packet_ids if each in in_flight}
        codes = []
        for packet_id in self._packet_ids:
            if self._early.get(packet_id) in (None, *TOO_FAST):
                break
            codes.append(self._early.pop(packet_id))
        outcomes = list(zip(self._remove_oldest(len(codes)), codes, strict=True))
        return [pending for pending, code in outcomes if code == TAKEN], [
            each for each in outcomes if each[1]
        ]

    def recall(self) -> tuple[list[Pending], list[Pending]]:
        """Stop waiting for answers. Gives those that were taken, and those that must go again."""
        codes = [self._early.get(packet_id) for packet_id in self._packet_ids]
        newest = {pending.message.topic: pending for pending in self.sent if pending.message.retain}
        taken, again, unfinished = [], [], set()
        for pending, code in zip(self._remove_oldest(len(codes)), codes, strict=True):
            topic = pending.message.topic
            is_newest = newest.get(topic) is pending
            if code == TAKEN and not (is_newest and topic in unfinished):
                taken.append(pending)
                continue
            pending.times_throttled += code in TOO_FAST
            unfinished.add(topic)
            again.append(pending if is_newest else pending.overtaken())
        self._early = {}
        return taken, again

    def _remove_oldest(self, count: int) -> list[Pending]:
        removed = self.sent[:count]
        del self.sent[:count], self._packet_ids[:count]
        self.answered += count
        return removed
