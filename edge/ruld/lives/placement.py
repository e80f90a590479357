"""The rules for readings: which life each belongs to, and when the counter has restarted.

- A repeat, from any life that is kept, changes nothing.
- A reading that fits neither the open life nor a hole in an ended one is held. Three held readings that
  ascend confirm one another. Once the open life moves on instead, what is held is rejected.
- The result depends on the order of an engine's input, and on nothing else. Input that is delivered again
  after a crash must not change it: so a reading once rejected as a stray never confirms another.
"""

import zlib
from itertools import combinations, pairwise

from ruld.domain.lives import LATEST_START, MAX_GAP
from ruld.domain.readings import ChannelMap, Event, Reading, Unusable
from ruld.lives.endings import Endings
from ruld.lives.records import ADJACENT, MAX_CYCLES, Engine, Held, Ledger, Life, Observer

CONFIRMING = 3
MOST_HELD = 8
REMEMBERED_STRAYS = 512
ANOTHER_COUNTER = 1000  # cycles; readings further apart than this were not counted together
CHECKSUM_BYTES = 4


class Placement:
    def __init__(
        self,
        ledger: Ledger,
        observer: Observer,
        channels: ChannelMap,
        max_gap: int = MAX_GAP,
        max_cycles: int = MAX_CYCLES,
    ) -> None:
        self._ledger, self._observer, self._channels = ledger, observer, channels
        self._max_gap, self._max_cycles = max_gap, max_cycles
        self._endings = Endings(ledger, observer, max_gap)

    def extend(self, engine: Engine, reading: Reading) -> bool:
        """Take the usual reading, which changes nothing but the open life's extent. Else do nothing."""
        life = engine.lives[-1]
        if (
            not 0 < reading.cycle - life.last <= ADJACENT
            or not 0 < life.count < self._max_cycles
            or engine.held
            or (life.events and life.endings)
            or (len(engine.lives) > 1 and self.is_repeat(engine, reading))
        ):
            return False
        life.last, life.time = reading.cycle, reading.time
        life.count += 1
        self._ledger.add(life, reading)
        self._observer.appended(engine, reading)
        return True

    def is_repeat(self, engine: Engine, reading: Reading) -> bool:
        cycle, same = reading.cycle, self._channels.same
        for life in reversed(engine.lives):
            if life.first <= cycle <= life.last:
                stored = self._ledger.find(life, cycle)
                if stored and same(stored, reading):
                    return True
        return any(held.reading.cycle == cycle and same(held.reading, reading) for held in engine.held)

    def was_rejected(self, engine: Engine, reading: Reading) -> bool:
        return bool(engine.strays) and _checksum(reading) in engine.strays

    def place(self, engine: Engine, reading: Reading) -> None:
        """Take any reading that is not a repeat."""
        life = self._home(engine, reading)
        if life is None:
            self._hold(engine, Held(reading, witness=not self.was_rejected(engine, reading)))
        elif life.end is not None or reading.cycle < life.last:
            if any(0 < reading.cycle - held.reading.cycle <= ADJACENT for held in engine.held):
                # It may follow a restart, and only happen to fit a hole.
                self._hold(engine, Held(reading, witness=False))
            else:
                self._accept(engine, life, reading)
        else:
            self._release(engine, len(engine.held))
            self._accept(engine, life, reading)

    def apply(self, engine: Engine, event: Event, retained: bool = False, again: bool = False) -> bool:
        """Take an event. False if it is a repeat. Raises Unusable."""
        life = engine.lives[-1]
        applied = self._endings.apply(engine, event, retained, again)
        if engine.lives[-1] is not life:
            self._reconsider(engine)
        return applied

    def finish(self, engine: Engine) -> None:
        """No more input will come."""
        self._release(engine, len(engine.held))

    def _home(self, engine: Engine, reading: Reading) -> Life | None:
        """The life that the reading fits without confirmation."""
        life, cycle = engine.lives[-1], reading.cycle
        before = engine.before(life)
        if not life.count:
            if before is None or before.end is None or not before.count:
                return life
            if 0 < cycle - before.end <= self._max_gap:
                return life
            if cycle <= LATEST_START and not (cycle > before.first and self._lacks(before, cycle)):
                return life
            return self._ended_home(engine, reading)
        if life.first <= cycle <= life.last:
            return life if self._lacks(life, cycle) else None
        if cycle > life.last:
            step = cycle - life.last
            earlier = self._ended_home(engine, reading) if step > ADJACENT else None
            if step > self._max_gap:
                return earlier
            return earlier if earlier and self._hole_is_narrow(earlier, cycle) else life
        if before and before.end is not None and cycle <= before.end < life.first:
            return self._ended_home(engine, reading) if before.count else self._near(before, cycle)
        if life.first - cycle > ADJACENT and _measured_after(reading, life):
            return None
        # Zero is what a logger sends when it has lost count.
        return life if 0 < cycle >= life.first - self._max_gap else None

    def _near(self, empty: Life, cycle: int) -> Life | None:
        return empty if empty.end is not None and empty.end - cycle <= self._max_gap else None

    def _ended_home(self, engine: Engine, reading: Reading) -> Life | None:
        cycle, following = reading.cycle, engine.lives[-1]
        for life in reversed(engine.lives[:-1]):
            assert life.end is not None
            if following.count and _measured_after(reading, following):
                return None
            same_counter = following.first > life.end
            top = life.end if same_counter or life.end - life.last <= self._max_gap else life.last
            bottom = max(1, life.first - self._max_gap) if life is engine.lives[0] else life.first
            if life.count and min(bottom, life.first) <= cycle <= top:
                return life if self._lacks(life, cycle) else None
            if following.count and not same_counter and life is not engine.lives[-2]:
                return None
            following = life
        return None

    def _lacks(self, life: Life, cycle: int) -> bool:
        return not life.first <= cycle <= life.last or self._ledger.find(life, cycle) is None

    def _hole_is_narrow(self, life: Life, cycle: int) -> bool:
        """A wide hole would swallow the open life's readings for as long as it lasts."""
        below, above = range(cycle - ADJACENT, cycle), range(cycle + 1, cycle + 1 + ADJACENT)
        return any(not self._lacks(life, near) for near in below) and any(
            near - 1 == life.end or not self._lacks(life, near) for near in above
        )

    def _accept(self, engine: Engine, life: Life, reading: Reading) -> None:
        if life.end is None:
            if not life.count:
                self._endings.begin(engine, reading.cycle)
            if life.events and self._endings.reach(engine, reading.cycle - 1):
                self._observer.revised(engine)
                life = engine.lives[-1]
        if life.count >= self._max_cycles:
            detail = f"life {life.number} has {life.count} readings, the most that limits.max_cycles allows"
            self._observer.refused(engine, reading, Unusable("life_full", detail))
            return
        newest = life.end is None and reading.cycle > life.last
        life.include(reading)
        self._ledger.add(life, reading)
        if not newest:
            self._observer.inserted(engine, life, reading)
            return
        self._observer.appended(engine, reading)
        if life.events and self._endings.reach(engine, reading.cycle):
            self._observer.revised(engine)

    def _hold(self, engine: Engine, newcomer: Held) -> None:
        engine.held.append(newcomer)
        witnesses = [held for held in engine.held[:-1] if held.witness] if newcomer.witness else []
        for earlier in combinations(witnesses, CONFIRMING - 1):
            run = [held.reading for held in (*earlier, newcomer)]
            if all(0 < b.cycle - a.cycle <= self._max_gap for a, b in pairwise(run)):
                self._confirm(engine, run)
                return
        self._release(engine, len(engine.held) - MOST_HELD)

    def _confirm(self, engine: Engine, run: list[Reading]) -> None:
        """The run is real: it is a gap, a restart, or history from before the first reading."""
        life, start = engine.lives[-1], run[0]
        if life.count == 1 and abs(start.cycle - life.first) > ANOTHER_COUNTER:
            self._withdraw_first(engine)
        elif life.count and start.cycle <= life.last and not self._is_history(engine, run):
            self._endings.restart(engine)
        taken = {reading.cycle: reading for reading in run}
        for held in engine.held:
            if start.cycle - ADJACENT <= held.reading.cycle < run[-1].cycle:
                taken.setdefault(held.reading.cycle, held.reading)
        engine.held = [held for held in engine.held if taken.get(held.reading.cycle) is not held.reading]
        for cycle in sorted(taken):
            if self._lacks(engine.lives[-1], cycle):
                self._accept(engine, engine.lives[-1], taken[cycle])
            else:
                self._reject(engine, taken[cycle])
        self._reconsider(engine)

    def _is_history(self, engine: Engine, run: list[Reading]) -> bool:
        life, end = engine.lives[-1], run[-1]
        before = engine.before(life)
        return (
            0 < life.first - end.cycle <= ANOTHER_COUNTER
            and life.count >= CONFIRMING
            and not life.endings
            and not (before and before.end is not None and run[0].cycle <= before.end < life.first)
            and not _measured_after(end, life)
        )

    def _withdraw_first(self, engine: Engine) -> None:
        """A life's only reading had to be taken on trust, and has turned out to be the stray."""
        life = engine.lives[-1]
        (stray,) = self._ledger.history(life)
        self._ledger.drop(life)
        life.first, life.last, life.count = 0, -1, 0
        self._reject(engine, stray)
        self._observer.revised(engine)

    def _reconsider(self, engine: Engine) -> None:
        """Lives have changed, so what is held may now have a place."""
        waiting, engine.held = engine.held, []
        for held in waiting:
            if self._home(engine, held.reading) is None:
                engine.held.append(held)
            else:
                self.place(engine, held.reading)

    def _release(self, engine: Engine, count: int) -> None:
        """Give up on the oldest held readings."""
        for _ in range(count):
            reading = engine.held.pop(0).reading
            life = self._home(engine, reading)
            if life and (life.end is not None or reading.cycle < life.last):
                self._accept(engine, life, reading)
            else:
                self._reject(engine, reading)

    def _reject(self, engine: Engine, reading: Reading) -> None:
        life, cycle = engine.lives[-1], reading.cycle
        if (checksum := _checksum(reading)) not in engine.strays:
            engine.strays = (engine.strays + checksum)[-REMEMBERED_STRAYS * CHECKSUM_BYTES :]
        if life.first <= cycle <= life.last:
            why = Unusable("conflict", f"cycle {cycle} is already stored with other values")
        else:
            why = Unusable("stray_cycle", f"cycle {cycle} does not fit the readings around it")
        self._observer.refused(engine, reading, why)


def _measured_after(reading: Reading, life: Life) -> bool:
    return reading.stated_time is not None and reading.time > life.time


def _checksum(reading: Reading) -> bytes:
    return zlib.crc32(b"%d" % reading.cycle + reading.numbers).to_bytes(CHECKSUM_BYTES, "big")
