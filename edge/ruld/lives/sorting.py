"""The daemon's life rules for rows in memory: what `predict` and the other table commands use."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ruld.domain.lives import MAX_GAP, Origin
from ruld.domain.readings import ChannelMap, Event, Reading, Unusable, readings_from_rows
from ruld.lives.endings import MOST_LIVES
from ruld.lives.placement import Placement
from ruld.lives.records import Engine, Life


@dataclass(frozen=True)
class SortedLife:
    life: Life  # has number, events, replacements, outcome and failure_cycle
    origin: Origin  # for Estimator.open
    rows: np.ndarray  # in order of cycle


@dataclass(frozen=True)
class SortedRows:
    """A row that is in no life, and not rejected, is a repeat."""

    lives: list[SortedLife]  # those with readings
    rejected: dict[int, Unusable]


def sort_into_lives(
    cycles: np.ndarray, values: np.ndarray, events: Iterable[tuple[int, Event]] = (), max_gap: int = MAX_GAP
) -> SortedRows:
    """Take one engine's rows in the order given. Each event comes with the row that it follows (or -1).

    Raises Unusable past the limits on lives and events.
    """
    after = defaultdict(list)
    for row, event in events:
        after[row].append(event)
    steps = np.diff(cycles)
    if len(cycles) and not after and ((steps > 0) & (steps <= max_gap)).all():
        life = Life(1, 1, Origin.FIRST_SEEN, int(cycles[0]), int(cycles[-1]), len(cycles))
        return SortedRows([SortedLife(life, life.origin, np.arange(len(cycles)))], {})

    names = tuple(f"column {number}" for number in range(values.shape[1]))
    ledger, engine, refusals = MemoryLedger(), Engine("", 0), Bystander()
    placement = _TablePlacement(ledger, refusals, ChannelMap(names), max_gap, max_cycles=len(cycles) + 1)
    for event in after.get(-1, ()):
        placement.apply(engine, event)
    values = np.where(np.isnan(values), np.nan, values + 0.0)  # equal values get equal bytes
    for row, reading in enumerate(readings_from_rows(cycles, names, values, 0)):
        reading.received = row  # a table has no time of arrival but its order
        if not placement.extend(engine, reading) and not placement.is_repeat(engine, reading):
            placement.place(engine, reading)
            limit_lives(len(engine.lives))
        placement.seen.add((reading.cycle, reading.numbers))
        for event in after.get(row, ()):
            placement.apply(engine, event)
    placement.finish(engine)
    lives = [
        SortedLife(
            life, engine.origin_of(life), np.array([r.received for r in ledger.history(life)], np.int64)
        )
        for life in engine.lives
        if life.count
    ]
    return SortedRows(lives, refusals.by_row)


def limit_lives(count: int) -> None:
    if count > MOST_LIVES:
        raise Unusable("too_many_events", f"an engine may have {MOST_LIVES:,} lives")


class _TablePlacement(Placement):
    """Spares a row that has no twin the search of every earlier life."""

    @cached_property
    def seen(self) -> set[tuple[int, bytes]]:
        return set()

    def is_repeat(self, engine: Engine, reading: Reading) -> bool:
        return (reading.cycle, reading.numbers) in self.seen and super().is_repeat(engine, reading)


class MemoryLedger:
    def __init__(self) -> None:
        self._lives: defaultdict[int, dict[int, Reading]] = defaultdict(dict)

    def add(self, life: Life, reading: Reading) -> None:
        self._lives[life.key][reading.cycle] = reading

    def find(self, life: Life, cycle: int) -> Reading | None:
        return self._lives[life.key].get(cycle)

    def history(self, life: Life) -> list[Reading]:
        readings = self._lives[life.key]
        return [readings[cycle] for cycle in sorted(readings)]

    def move(self, source: Life, target: Life, above: int) -> None:
        readings = self._lives[source.key]
        self._lives[target.key].update({c: readings.pop(c) for c in list(readings) if c > above})

    def drop(self, life: Life) -> None:
        self._lives.pop(life.key, None)


class Bystander:
    """An observer that only notes rejections, for callers that read the lives off at the end."""

    def __init__(self) -> None:
        self.by_row: dict[int, Unusable] = {}

    def appended(self, engine: Engine, reading: Reading) -> None: ...

    def inserted(self, engine: Engine, life: Life, reading: Reading) -> None: ...

    def revised(self, engine: Engine) -> None: ...

    def refused(self, engine: Engine, reading: Reading, why: Unusable) -> None:
        self.by_row[int(reading.received)] = why
