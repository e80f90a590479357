"""Sorts a table's rows into lives.

- A table has no order of arrival. An engine's rows are put in the order in which they must have been
  measured, and then go through the daemon's own rules.
- Where a column numbers the lives, as `ruld export` writes it, those numbers decide instead.
- Every row that ends up in no life is reported.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ruld.domain.lives import Origin
from ruld.domain.readings import Event, Unusable
from ruld.errors import UserError
from ruld.lives import records as journalled
from ruld.lives.sorting import SortedLife, limit_lives, sort_into_lives
from ruld.tables.columns import Role
from ruld.tables.events import read_events
from ruld.tables.history import Life
from ruld.tables.outcomes import Outcomes
from ruld.tables.rows import Rows
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

ORDERED_SHARE = 0.75  # of the steps from row to row; in shuffled rows, half ascend
FEW_CONFLICTS = 2  # three would be a restart
_ORIGINS = {origin.value: origin for origin in Origin}


@dataclass
class LifeSplitter:
    """Throughout, `at` holds places in `rows`."""

    rows: Rows
    sensors: tuple[str, ...]  # that an event may name
    values: np.ndarray
    times: np.ndarray | None
    outcomes: Outcomes
    max_gap: int
    _repeats: list[int] = field(default_factory=list)
    _rejected: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._events = read_events(self.rows, self.sensors)
        self._has_event = np.zeros(len(self.values), bool)
        self._has_event[list(self._events)] = True
        self._is_reading = ~self._has_event
        self._is_reading[self._has_event] = ~np.isnan(self.values[self._has_event]).all(axis=1)

    def split(self) -> list[Life]:
        """In natural order of engine. A life that the table gives only events for has no cycles."""
        rows, numbers = self.rows, _life_numbers(self.rows)
        lives = []
        for at in _groups(np.arange(len(rows.engine)), rows.engine):
            engine = rows.engines[rows.engine[at[0]]]
            try:
                found = self._by_rules(at) if numbers is None else self._by_number(at, numbers)
            except Unusable as why:
                raise rows.fault(at[0], Role.ENGINE, f"{quoted(engine)} is past a limit: {why}") from None
            lives += [self._life(engine, each) for each in found]
        self._report()
        return lives

    def _life(self, engine: str, found: SortedLife) -> Life:
        at, life = found.rows, found.life
        outcome, failure_cycle = self.outcomes.of(at, life)
        return Life(
            source=self.rows.table.source,
            engine=engine,
            cycles=self.rows.cycles[at],
            values=self.values[at],
            number=life.number,
            origin=found.origin,
            times=None if self.times is None else self.times[at],
            replacements=tuple(life.replacements),
            events=tuple(life.events),
            outcome=outcome,
            failure_cycle=failure_cycle,
        )

    def _by_rules(self, at: np.ndarray) -> list[SortedLife]:
        at = self._in_order(at)
        readings = at[self._is_reading[at]]
        follows = np.cumsum(self._is_reading[at]) - 1
        events = [(int(follows[p]), self._events[at[p]]) for p in np.flatnonzero(self._has_event[at])]
        if not len(readings):
            life = journalled.Life(1, 1, Origin.FIRST_SEEN, events=[event for _, event in events])
            return [SortedLife(life, life.origin, readings)]
        cycles, values = self.rows.cycles[readings], self.values[readings]
        found = sort_into_lives(cycles, values, events, self.max_gap)
        stated = [
            (int(each.rows[place]), event)
            for each in found.lives
            if not each.life.endings
            for place, event in self.outcomes.endings(readings[each.rows])
        ]
        if stated:
            found = sort_into_lives(cycles, values, events + stated, self.max_gap)

        unplaced = np.ones(len(readings), bool)
        for each in found.lives:
            unplaced[each.rows] = False
        for place in np.flatnonzero(unplaced).tolist():
            if place in found.rejected:
                self._rejected[readings[place]] = str(found.rejected[place])
            else:
                self._repeats.append(readings[place])
        return [SortedLife(each.life, each.origin, readings[each.rows]) for each in found.lives]

    def _in_order(self, at: np.ndarray) -> np.ndarray:
        """One engine's rows as they were measured. Only a counter that restarts makes this hard."""
        cycles = self.rows.cycles
        if (np.diff(cycles[at]) > 0).all():
            return at
        by_cycle = self._by_cycle(at)
        conflicts = self._conflicts(by_cycle[self._is_reading[by_cycle]])
        ends = any(self._events[row].ends_life for row in at[self._has_event[at]])
        if not len(conflicts) and not ends:
            return by_cycle
        if self.times is not None and not np.isnan(self.times[at]).any():
            at = at[:: _direction(cycles[at]) or 1]
            return at[np.argsort(self.times[at], kind="stable")]
        if direction := _direction(cycles[at[self._is_reading[at]]]):
            return at[::direction]
        if len(conflicts) <= FEW_CONFLICTS:
            return by_cycle
        raise self.rows.fault(
            conflicts[0],
            Role.CYCLE,
            f"engine {quoted(self.rows.engines[self.rows.engine[at[0]]])} has this cycle and "
            f"{len(conflicts) - 1:,} more twice, with other values, and the order of the rows does not tell "
            "its lives apart. Sort them by time, add a time or life column, or give each fleet its own file",
        )

    def _by_cycle(self, at: np.ndarray) -> np.ndarray:
        return at[np.lexsort((~self._is_reading[at], self.rows.cycles[at]))]

    def _conflicts(self, by_cycle: np.ndarray) -> np.ndarray:
        """The rows that have the cycle of the row before them, and other values."""
        twice = np.flatnonzero(np.diff(self.rows.cycles[by_cycle]) == 0)
        one, other = self.values[by_cycle[twice]], self.values[by_cycle[twice + 1]]
        alike = (one == other) | (np.isnan(one) & np.isnan(other))
        return by_cycle[twice + 1][~alike.all(axis=1)]

    def _by_number(self, at: np.ndarray, numbers: np.ndarray) -> list[SortedLife]:
        groups = [self._by_cycle(group) for group in _groups(at, numbers)]
        limit_lives(len(groups))
        lives: list[journalled.Life] = []
        kept = []
        for group in groups:
            readings = self._once_each(group[self._is_reading[group]])
            events = list(dict.fromkeys(self._events[row] for row in group[self._has_event[group]]))
            origin = self._stated_origin(group[0]) or (Origin.EVENT if lives else Origin.FIRST_SEEN)
            life = journalled.Life(len(lives), int(numbers[group[0]]), origin, events=events)
            if len(readings):
                life.first, life.last = self.rows.cycles[readings[[0, -1]]].tolist()
                if not life.endings:
                    life.events += [Event(e.kind, life.last) for _, e in self.outcomes.endings(readings)[-1:]]
            life.end = max([life.last, *(event.cycle for event in life.endings[:1])])
            lives.append(life)
            kept.append(readings)
        engine = journalled.Engine("", 0, lives)
        stated = Role.ORIGIN in self.rows.cells
        return [
            SortedLife(life, life.origin if stated else engine.origin_of(life), readings)
            for life, readings in zip(lives, kept, strict=True)
        ]

    def _once_each(self, by_cycle: np.ndarray) -> np.ndarray:
        again = np.diff(self.rows.cycles[by_cycle], prepend=-1) == 0
        if again.any():
            conflicts = set(self._conflicts(by_cycle).tolist())
            self._rejected |= dict.fromkeys(conflicts, "its life has this cycle already, with other values")
            self._repeats += [row for row in by_cycle[again].tolist() if row not in conflicts]
        return by_cycle[~again]

    def _stated_origin(self, row: int) -> Origin | None:
        word = self.rows.cells[Role.ORIGIN][int(row)].strip() if Role.ORIGIN in self.rows.cells else ""
        if word and word not in _ORIGINS:
            raise self.rows.fault(row, Role.ORIGIN, f"{quoted(word)} is not one of {', '.join(_ORIGINS)}")
        return _ORIGINS.get(word)

    def _report(self) -> None:
        rows, source = self.rows, self.rows.table.source
        if self._repeats:
            numbers = rows.numbers[sorted(self._repeats)].tolist()
            log.warning("%s: rows that repeat another count once: %s", source, listed(numbers))
        if not self._rejected:
            return
        first = min(self._rejected)
        fault = rows.fault(first, Role.CYCLE, self._rejected[first])
        if 2 * len(self._rejected) > len(self.values):
            raise UserError(
                f"{fault}, and so it is with most rows. Are the engine and cycle columns the right ones? "
                f"If readings are more than {self.max_gap} cycles apart, pass --max-gap"
            )
        numbers = rows.numbers[sorted(self._rejected)].tolist()
        log.warning("%s. Rows left out, as the daemon would reject them: %s", fault, listed(numbers))


def _groups(at: np.ndarray, keys: np.ndarray) -> Iterator[np.ndarray]:
    at = at[np.argsort(keys[at], kind="stable")]
    return iter(np.split(at, np.flatnonzero(np.diff(keys[at])) + 1))


def _direction(cycles: np.ndarray) -> int:
    """1 for rows that are oldest first, -1 for newest first, and 0 for neither."""
    steps = np.diff(cycles)
    return next((way for way in (1, -1) if (way * steps > 0).sum() >= ORDERED_SHARE * len(steps)), 0)


def _life_numbers(rows: Rows) -> np.ndarray | None:
    """Only where the column does count lives: `life` may as well be a length, or what is left of it."""
    if Role.LIFE_NUMBER not in rows.cells:
        return None
    numbers = rows.cells[Role.LIFE_NUMBER].to_numpy()
    counts = (numbers >= 0) & (numbers < 2**24) & (numbers == np.floor(numbers))
    if Role.ORIGIN in rows.cells:
        if not counts.all():
            raise rows.fault(int(counts.argmin()), Role.LIFE_NUMBER, "not the number of a life")
        return numbers.astype(np.int64)
    if not counts.all() or numbers.min() > 1:
        return None
    lives = len(np.unique(rows.engine * 2**24 + numbers.astype(np.int64)))
    return numbers.astype(np.int64) if 2 * lives <= len(numbers) else None
