"""The end of an engine's history, while the life rules have no question about what may follow it.

It is the rules' usual step: a reading that it admits is one that they would put last in the open life. So
that reading can be estimated without the log being read. Any other goes to the rules themselves.
"""

from math import inf

import numpy as np
from msgspec import Struct

from ruld.domain.readings import CLOCK_SKEW, LARGEST_CYCLE, Reading, Source
from ruld.history.lives.arrivals import ADJACENT, CONFIRMING
from ruld.history.log import EngineLog

PRINT = np.dtype("<u4")


class Tail(Struct, array_like=True, gc=False):
    counter: int
    cycle: int  # as the life rules count it
    step: int  # to the counter from the one before
    longest_step: int
    room: int  # readings, until the life must be shortened
    newest: float = -inf  # of the times that are believed
    time: float | None = None  # the last reading's, if it is believed
    slipped: float | None = None  # the last time of a clock that has slipped, and is still in use
    since_slip: int = 0  # readings
    until_counter: int = LARGEST_CYCLE  # where an event waits
    until_time: float = inf
    earlier: bytes = b""  # sorted fingerprints of the readings that one with no sound time could repeat

    def advance(self, reading: Reading, fingerprint: int) -> bool:
        """Take the reading as the newest. False, with nothing changed, if the rules must see it."""
        counter, time = reading.cycle, reading.stated_time
        step = counter - self.counter if counter >= 0 else 1
        if not (0 < step <= self.longest_step or step == self.step) or self.room <= 0:
            return False
        if self.counter + step > self.until_counter:
            return False
        if time is None:
            if self.time is not None or counter < 0 or reading.received > self.until_time:
                return False
            if self.earlier and self._may_repeat(fingerprint):
                return False
        elif self.newest < time < self.until_time or (time == self.time and counter >= 0):
            if self.newest == -inf or reading.received > self.until_time:
                return False
            self.newest = self.time = time
            self.since_slip += 1
        elif self._is_slipped(time, step) and counter >= 0 and not self._may_repeat(fingerprint):
            self.slipped, self.time, self.since_slip = time, None, 0
        else:
            return False
        self.counter += step
        self.cycle += step
        self.step, self.room = step, self.room - 1
        return True

    def _is_slipped(self, time: float, step: int) -> bool:
        is_in_use = self.slipped is not None and self.slipped <= time < self.newest
        return is_in_use and self.since_slip < ADJACENT and step <= ADJACENT and self.until_time == inf

    def _may_repeat(self, fingerprint: int) -> bool:
        earlier = np.frombuffer(self.earlier, PRINT)
        at = earlier.searchsorted(np.uint32(fingerprint))
        return bool(at < len(earlier) and earlier[at] == fingerprint)


def tail_before(first: Reading, max_gap: int, max_cycles: int) -> Tail:
    """Of an empty log."""
    counter, time = max(first.cycle, -first.cycle) - 1, first.stated_time
    return Tail(counter, counter, 1, max_gap, max_cycles, -inf if time is None else time - 1, time)


def tail_of(log: EngineLog, max_cycles: int) -> Tail | None:
    derivation, keys = log.derivation, log.keys
    life, max_gap = derivation.lives[-1], derivation.max_gap
    if not len(life.rows) or len(derivation.held) or (derivation.clashes >= len(log) - ADJACENT).any():
        return None
    recent = derivation.spans[-1].rows[-CONFIRMING:]
    last, counter = int(recent[-1]), int(life.counters[-1])
    time, stated = float(derivation.times[last]), float(keys["time"][last])
    # A few readings after a break may yet be disowned, and so may any while a stray is newer.
    steps = np.diff(derivation.spans[-1].counters[-CONFIRMING:])
    is_steady = len(recent) == CONFIRMING and (steps > 0).all() and (steps <= max_gap).all()
    if not (derivation.plain or (is_steady and (time == time or last == len(log) - 1))):
        return None
    step = int(steps[-1]) if len(steps) else 1
    tail = Tail(counter, int(life.cycles[-1]), step, max_gap if derivation.plain else ADJACENT, 0)
    tail.room = max_cycles - len(life.rows)
    tail.newest = float(np.fmax.reduce(derivation.times, initial=-inf))
    if time == time and time < tail.newest:
        return None
    tail.time = time if time == time else None
    slipped = np.flatnonzero((np.isnan(derivation.times) & ~np.isnan(keys["time"]))[-ADJACENT:][::-1])
    if len(slipped) and keys["time"][-1 - slipped[0]] < tail.newest and last == len(log) - 1:
        tail.slipped, tail.since_slip = float(keys["time"][-1 - slipped[0]]), int(slipped[0])
    if stated != stated:
        tail.earlier = np.sort(keys["fingerprint"][keys["counter"] > counter]).astype(PRINT).tobytes()
    elif tail.slipped is not None and keys["source"][last] == Source.NUMBERED:
        tail.earlier = np.sort(keys["fingerprint"][keys["time"] > tail.slipped]).astype(PRINT).tobytes()
    # A reading that little bears out may take another place when the counter gets to its number.
    brief = [span.rows for span in derivation.spans[:-1] if len(span.rows) < CONFIRMING]
    loose = keys["counter"][np.concatenate([derivation.strays, *brief])]
    tail.until_counter = int(loose[loose > counter].min(initial=LARGEST_CYCLE + 1)) - 1
    return tail if _stop_at_events(tail, log) else None


def _stop_at_events(tail: Tail, log: EngineLog) -> bool:
    """False if the very next reading may begin a component's life, or move an event."""
    derivation = log.derivation
    for placed in derivation.placed:
        if isinstance(placed, str) or placed.event.kind in ("acknowledge", "note"):
            continue
        event = placed.event
        if placed.pending and event.time is not None:
            tail.until_time = min(tail.until_time, event.time - CLOCK_SKEW)
        elif placed.pending:
            tail.until_counter = min(tail.until_counter, event.cycle - 1)
        elif placed in derivation.last_events:
            return False
    return True
