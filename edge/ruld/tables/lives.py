"""Sorts a table's rows into lives, by the daemon's rules.

- Where a column numbers the lives, as `ruld export` writes it, those numbers draw the boundaries.
- Every row that ends up in no life, and every event that is not used, is reported.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from ruld.domain.cycle_rule import CycleRule
from ruld.domain.lives import Origin
from ruld.domain.readings import LARGEST_CYCLE, Event, EventKind
from ruld.errors import UserError
from ruld.lives import Arrivals, ArrivedEvent, Derivation, DerivedLife, derive_lives
from ruld.lives.arrivals import fingerprints
from ruld.tables.arrival import FEW_CONFLICTS, UnclearOrder, arrival_order
from ruld.tables.events import read_events
from ruld.tables.history import Life
from ruld.tables.lists import MaintenanceLists
from ruld.tables.numbered import as_one, life_numbers, origin_of
from ruld.tables.outcomes import Outcomes
from ruld.tables.roles import Role
from ruld.tables.rows import Rows
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

MOST_LIVES = 2000  # of one engine
_REPEATED = "rows that repeat another count once"
_RIVALS = "of rows with one engine, cycle and time, but other values, the first stands. Left out"
_LEFT_OUT = "rows whose cycle fits no life are left out, as the daemon would leave them"
_RENUMBERED = "where the counter sticks or slips, the cycles are counted on from the row before"
_UNDECIDED = "these rows may begin a new life or be older history. A time or life column would settle it"


@dataclass
class LifeSplitter:
    """Throughout, `at` holds places in `rows`."""

    rows: Rows
    counters: np.ndarray
    values: np.ndarray
    held: np.ndarray | None
    sensors: tuple[str, ...]  # that an event may name
    outcomes: Outcomes
    lists: MaintenanceLists
    rule: CycleRule | None  # that made the rows from samples
    max_gap: int

    def __post_init__(self) -> None:
        self._notes: dict[str, list[int]] = defaultdict(list)
        self._stamped = np.ones(len(self.values), bool)
        if Role.TIME_SOURCE in self.rows.cells:
            self._stamped = (self.rows.cells[Role.TIME_SOURCE] != "arrival").to_numpy()
        self._times = np.full(len(self.values), np.nan) if self.rows.times is None else self.rows.times
        self._stated = np.where(self._stamped, self._times, np.nan)
        self._end = np.nanmax(self._times, initial=0)
        self._listed = self.lists.entries_of(self.rows.engines) if self.lists else {}
        self._credible = ~np.isnan(self._stated)
        self._events = read_events(self.rows, self.counters, self.sensors, self._stated)
        self._has_event = np.zeros(len(self.values), bool)
        self._has_event[list(self._events)] = True
        self._is_reading = ~self._has_event | self.rows.has_values

    def split(self) -> list[Life]:
        """In natural order of engine. A life that the table gives only events for has no cycles."""
        rows, numbers = self.rows, life_numbers(self.rows)
        lives = []
        for at in _groups(np.arange(len(rows.engine)), rows.engine):
            engine = rows.engines[rows.engine[at[0]]]
            found = (
                self._by_rules(at, engine)
                if numbers is None or self._listed.get(engine)
                else self._by_number(at, numbers)
            )
            if len(found) > MOST_LIVES:
                problem = f"{quoted(engine)} has more than the limit of {MOST_LIVES:,} lives"
                raise rows.fault(at[0], Role.ENGINE, problem)
            lives += [self._life(engine, each) for each in found if len(each.rows) or each.events]
        self._report()
        return lives

    def _life(self, engine: str, life: DerivedLife) -> Life:
        at = life.rows
        outcome, failure_cycle = self.outcomes.of(life)
        return Life(
            source=self.rows.table.source,
            engine=engine,
            cycles=life.cycles,
            values=self.values[at],
            number=life.number,
            origin=life.origin,
            times=None if self.rows.times is None else self._times[at],
            replacements=tuple(life.replacements),
            events=tuple(dict.fromkeys(life.events)),
            outcome=outcome,
            failure_cycle=failure_cycle,
            counters=life.counters,
            stamped=None if self._stamped[at].all() else self._stamped[at],
            credible=self._credible[at],
            held=None if self.held is None else self.held[at],
        )

    def _by_rules(self, at: np.ndarray, engine: str) -> list[DerivedLife]:
        readings, events = self._arrived(at)
        if entries := self._listed.get(engine):
            known = self.counters[readings], self._times[readings], self.rule, self._end
            events = sorted(events + self.lists.events(entries, *known), key=lambda each: each.after)
        if not events and self._is_plain(readings):
            counters = self.counters[readings]
            life = DerivedLife(1, Origin.FIRST_SEEN, readings, counters, counters, is_open=True)
            if not self.outcomes.endings(readings):
                return [life]
        found = self._derive(readings, events, self._stated, self.max_gap)
        stated = [
            ArrivedEvent(self._ending(kind, life, place, found), int(life.rows[place]) + 1)
            for life in found.lives
            if not life.endings
            for place, kind in self.outcomes.endings(readings[life.rows])
        ]
        if stated:
            events = sorted(events + stated, key=lambda each: each.after)
            found = self._derive(readings, events, self._stated, self.max_gap)
        return self._taken(found, readings, events, at[0])

    def _is_plain(self, readings: np.ndarray) -> bool:
        """Whether the rules could find nothing but one life, which saves a fifth of the time to read."""
        counters, times = self.counters[readings], self._stated[readings]
        in_time = self.rows.times is None or (times[1:] > times[:-1]).all()
        return bool(in_time and counters[0] >= 0 and (counters[1:] - counters[:-1] == 1).all())

    @staticmethod
    def _ending(kind: EventKind, life: DerivedLife, place: int, found: Derivation) -> Event:
        time = float(found.times[life.rows[place]])
        return Event(kind, int(life.counters[place]), time=None if np.isnan(time) else time)

    def _by_number(self, at: np.ndarray, numbers: np.ndarray) -> list[DerivedLife]:
        lives: list[DerivedLife] = []
        for group in _groups(at, numbers):
            # Only an export says which times are the sender's. In other tables the cycles order a life.
            trusted = Role.TIME_SOURCE in self.rows.cells
            if not trusted:
                group = group[np.lexsort((~self._is_reading[group], self.counters[group]))]
            readings, events = self._arrivals(group)
            times = self._stated if trusted else None
            found = self._derive(readings, events, times, self.max_gap if trusted else LARGEST_CYCLE)
            life = as_one(self._taken(found, readings, events, group[0]))
            if not life.endings:
                for _, kind in self.outcomes.endings(life.rows)[-1:]:
                    life.events.append(Event(kind, int(life.counters[-1])))
                    life.failure_cycle = int(life.cycles[-1]) if kind == "failure" else None
            life.number = int(numbers[group[0]])
            life.origin = origin_of(life, lives, self.rows, int(group[0]), self.max_gap)
            lives.append(life)
        return lives

    def _arrived(self, at: np.ndarray) -> tuple[np.ndarray, list[ArrivedEvent]]:
        ends = any(self._events[row].ends_life for row in at[self._has_event[at]])
        try:
            order = arrival_order(
                self.counters[at], self._stated[at], self.values[at], self._is_reading[at], ends
            )
        except UnclearOrder as unclear:
            raise self.rows.fault(
                at[unclear.conflicts[0]],
                Role.CYCLE,
                f"engine {quoted(self.rows.engines[self.rows.engine[at[0]]])} has this cycle and "
                f"{len(unclear.conflicts) - 1:,} more twice, with other values, and the order of the rows "
                "does not tell its lives apart. Sort them by time, add a time or life column, or give each "
                "fleet its own file. If they are samples of one cycle, pass --every cycle",
            ) from None
        return self._arrivals(at[order])

    def _arrivals(self, at: np.ndarray) -> tuple[np.ndarray, list[ArrivedEvent]]:
        after = np.cumsum(self._is_reading[at])
        places = np.flatnonzero(self._has_event[at]).tolist()
        # An ending that is written on every row of a life, as an outcome is, happens after the last.
        places = [
            p
            for p, next_ in zip_longest(places, places[1:])
            if next_ != p + 1 or not self._goes_on(at[p], at[p + 1])
        ]
        return at[self._is_reading[at]], [ArrivedEvent(self._events[at[p]], int(after[p])) for p in places]

    def _goes_on(self, row: int, following: int) -> bool:
        event, both_read = self._events[row], self._is_reading[[row, following]].all()
        same = event.ends_life and event.kind == self._events[following].kind
        return bool(same and both_read and self.counters[following] > self.counters[row])

    def _derive(
        self, readings: np.ndarray, events: list[ArrivedEvent], times: np.ndarray | None, max_gap: int
    ) -> Derivation:
        stated = None if times is None else times[readings]
        arrivals = Arrivals.of_table(self.counters[readings], stated, self.values[readings])
        if Role.TIME_SOURCE in self.rows.cells:
            arrivals = replace(arrivals, received=np.nan_to_num(self._times[readings], nan=-np.inf))
        found = derive_lives(arrivals, events, max_gap)
        if times is not None:
            self._credible[readings] = ~np.isnan(found.times)
        return found

    def _taken(
        self, found: Derivation, readings: np.ndarray, events: list[ArrivedEvent], first: int
    ) -> list[DerivedLife]:
        """The lives, with their rows as places in `rows`. Notes all that did not go plainly."""
        if len(again := readings[found.repeats]):
            kept = fingerprints(self.values[np.delete(readings, found.repeats)])
            alike = np.isin(fingerprints(self.values[again]), kept)
            self._notes[_REPEATED] += again[alike].tolist()
            self._notes[_RIVALS] += again[~alike].tolist()
        self._notes[_LEFT_OUT] += readings[found.strays].tolist() + readings[found.held].tolist()
        for life in found.lives:
            life.rows = readings[life.rows]
            if not found.plain:
                self._notes[_RENUMBERED] += life.rows[1:][np.diff(life.cycles - life.counters) != 0].tolist()
        if found.rival:
            self._notes[_UNDECIDED] += found.lives[-1].rows[:1].tolist()
        for arrived, place in zip(events, found.places, strict=True):
            if isinstance(place, str):
                engine, event = quoted(self.rows.engines[self.rows.engine[first]]), arrived.event
                what = f"the {event.kind} of engine {engine} at cycle {event.cycle}"
                log.warning("%s: %s is not used: %s", self.rows.table.source, what, place)
        return found.lives

    def _report(self) -> None:
        rows, left_out = self.rows, self._notes[_LEFT_OUT]
        if 2 * len(left_out) > len(self.values):
            raise UserError(
                f"{rows.fault(min(left_out), Role.CYCLE, 'this cycle fits no life')}, and so it is with most "
                "rows. Are the engine and cycle columns the right ones? If readings are more than "
                f"{self.max_gap} cycles apart, pass --max-gap"
            )
        if len(rivals := self._notes[_RIVALS]) > max(FEW_CONFLICTS, len(self.values) / 10):
            raise rows.fault(
                min(rivals),
                Role.CYCLE,
                f"this row and {len(rivals) - 1:,} more have another's engine, cycle and time. Name the "
                "right --engine-column, or give each fleet its own file. For samples, pass --every cycle",
            )
        for note, places in self._notes.items():
            if places:
                numbers = listed(rows.numbers[sorted(places)].tolist())
                log.warning("%s: %s: row %s", rows.table.source, note, numbers)


def _groups(at: np.ndarray, keys: np.ndarray) -> Iterator[np.ndarray]:
    at = at[np.argsort(keys[at], kind="stable")]
    return iter(np.split(at, np.flatnonzero(np.diff(keys[at])) + 1))
