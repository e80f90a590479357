"""What is held in memory for one engine."""

from dataclasses import dataclass, field
from zlib import crc32

import numpy as np
from msgspec.structs import astuple

from ruld.domain.estimates import Estimate
from ruld.domain.readings import Reading, SignOfLife
from ruld.fleet.cursors import Cursor, thinned
from ruld.fleet.log import EngineLog
from ruld.fleet.records import Latest, Record
from ruld.lives import DerivedLife
from ruld.lives.arrivals import ADJACENT
from ruld.model.estimator import Estimator


@dataclass(slots=True)
class Tip:
    """The open life's newest reading, while the life rules have no question about what may follow it.

    It lets the usual reading be estimated without the log being read.
    """

    counter: int
    cycle: int
    time: float | None
    step: int  # to the counter from the one before
    longest_step: int
    earlier: np.ndarray | None = None  # sorted checksums of the untimed readings that one could repeat

    def admits(self, reading: Reading) -> bool:
        step, time = reading.cycle - self.counter, reading.stated_time
        if not (0 < step <= self.longest_step or step == self.step):
            return False
        if time is not None:
            return self.time is not None and time >= self.time
        if self.earlier is None:
            return self.time is None
        at = self.earlier.searchsorted(checksum := _checksum(reading))
        return at == len(self.earlier) or self.earlier[at] != checksum

    def move_to(self, reading: Reading) -> int:
        """Returns its cycle, as the life rules count it."""
        self.step, self.counter, self.time = reading.cycle - self.counter, reading.cycle, reading.stated_time
        self.cycle += self.step
        return self.cycle


def tip_of(log: EngineLog, life: DerivedLife, max_gap: int) -> Tip | None:
    derivation = log.derivation
    is_pending = any(not isinstance(place, str) and place[1].pending for place in derivation.places)
    if not life.is_open or is_pending or len(derivation.held) or derivation.rival:
        return None
    times, stated = derivation.times, log.keys["time"]
    time = float(times[life.rows[-1]])
    is_timed = time == time
    # Otherwise some reading that fits no life is the newest, and the rules must see what comes after it.
    is_newest = time >= np.nanmax(stated) if is_timed else np.isnan(stated[life.rows[-1]])
    after = np.concatenate((derivation.strays, life.rows[:-1]))
    if not is_newest or (not is_timed and after.max(initial=-1) > life.rows[-1] and not derivation.plain):
        return None
    counter = int(life.counters[-1])
    step = counter - int(life.counters[-2]) if len(life.rows) > 1 else 1
    tip = Tip(
        counter,
        int(life.cycles[-1]),
        time if is_timed else None,
        step if 0 < step <= max_gap else 1,
        max_gap if derivation.plain else ADJACENT,
    )
    if not is_timed and len(rows := np.flatnonzero(log.keys["counter"] > counter)):
        tip.earlier = np.sort(np.array([_checksum(reading) for reading in log.readings(rows)], np.uint32))
    return tip


def _checksum(reading: Reading) -> np.uint32:
    return np.uint32(crc32(reading.numbers, reading.cycle & 0xFFFFFFFF))


@dataclass(slots=True, eq=False)
class Engine:
    id: str
    record: Record
    estimate: Estimate | None = None
    seen: float | None = None
    heard: float = 0.0
    young_distance: float | None = None
    fed: int = 0  # with `digest`, what the alert has weighed
    digest: int = 0
    newest: int = 0  # the serial of the reading that `estimate` is of
    estimate_is_out: bool = False  # sent since the last connect
    alert_is_out: bool = False
    is_edited: bool = False  # its record has changed in this round
    # The rest is gone at a restart, and made again from the log when it is needed.
    head: Cursor | None = None
    tip: Tip | None = None
    sign: SignOfLife | None = None
    checkpoints: list[Cursor] = field(default_factory=list)
    put_off: int = 0  # rounds in a row, for a backlog that is still arriving
    waiting: list[Reading] = field(default_factory=list)  # for the life rules, at the end of the round

    @classmethod
    def restored(cls, name: str, record: Record, latest: Latest | None) -> "Engine":
        return cls(name, record, *(astuple(latest) if latest else ()))

    @property
    def latest(self) -> Latest:
        return Latest(
            self.estimate, self.seen, self.heard, self.young_distance, self.fed, self.digest, self.newest
        )

    @property
    def cursors(self) -> list[Cursor]:
        return [*self.checkpoints, self.head] if self.head else self.checkpoints

    def checkpoint(self, estimator: Estimator) -> None:
        """Keep a copy of the head, for a late reading to start from. No row may be queued for it."""
        if head := self.head:
            self.checkpoints.append(Cursor(estimator.fork(head.slot), head.fed, head.digest, head.tally))
            self.keep(thinned(self.checkpoints, head.fed), estimator)

    def release(self, estimator: Estimator) -> None:
        self.checkpoints, self.head, self.tip = self.cursors, None, None
        self.keep([], estimator)

    def keep(self, checkpoints: list[Cursor], estimator: Estimator) -> None:
        for slot in {cursor.slot for cursor in self.checkpoints} - {cursor.slot for cursor in checkpoints}:
            estimator.close(slot)
        self.checkpoints = checkpoints
