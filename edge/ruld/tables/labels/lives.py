"""Sorts a table's rows into lives, by the daemon's rules.

- Where a column numbers the lives, as `ruld export` writes it, those numbers draw the boundaries.
- Every row that ends up in no life, and every event that is not used, is reported.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, zip_longest

import numpy as np

from ruld.domain.cycle_rule import CycleRule
from ruld.domain.lives import LATEST_START, Origin
from ruld.domain.readings import LARGEST_CYCLE, Event, EventKind
from ruld.history.lives import Arrivals, ArrivedEvent, Derivation, DerivedLife, derive_lives
from ruld.history.lives.arrivals import fingerprints
from ruld.tables.history import Life
from ruld.tables.labels.arrival import FEW_CONFLICTS, UnclearOrder, arrival_order
from ruld.tables.labels.events import read_events
from ruld.tables.labels.lists import MaintenanceLists
from ruld.tables.labels.outcomes import Outcomes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role
from ruld.tables.table import quoted

MOST_LIVES = 2000  # of one engine
_REPEATED = "that repeat another"
_RIVALS = "with other values for an earlier row's engine, cycle and time"
_LEFT_OUT = "whose cycle fits no life"
_RENUMBERED = "where the counter sticks or slips, the cycles are counted on from the row before"
_UNDECIDED = "these rows may begin a new life or be older history. A time or life column would settle it"


@dataclass
class LifeSplitter:
    """Throughout, `at` holds places in the frame."""

    frame: Frame
    counters: np.ndarray
    values: np.ndarray
    held: np.ndarray | None
    sensors: tuple[str, ...]  # that an event may name
    outcomes: Outcomes
    lists: MaintenanceLists
    rule: CycleRule | None  # that made the rows from samples

    def __post_init__(self) -> None:
        self._notes: dict[str, list[int]] = defaultdict(list)
        self._max_gap, sources = self.frame.layout.max_gap, self.frame.column(Role.TIME_SOURCE)
        self._stamped = (sources.text != "arrival").to_numpy() if sources else np.ones(len(self.values), bool)
        self._times = np.full(len(self.values), np.nan) if self.frame.times is None else self.frame.times
        self._stated = np.where(self._stamped, self._times, np.nan)
        self._end = np.nanmax(self._times, initial=0)
        self._credible = ~np.isnan(self._stated)
        self._events = read_events(self.frame, self.counters, self.sensors, self._stated)
        self._of_components: list[tuple[int, Event]] = []  # of the engine in hand, each with its row
        self._has_event = np.zeros(len(self.values), bool)
        self._has_event[list(self._events)] = True
        self._is_reading = ~self._has_event | self.frame.has_values

    def split(self) -> list[Life]:
        """In natural order of engine. A life that the table gives only events for has no cycles."""
        frame, numbers = self.frame, _life_numbers(self.frame)
        lives = []
        for at in _groups(np.arange(len(frame.engine)), frame.engine):
            engine = frame.engines[frame.engine[at[0]]]
            by_rules = (
                numbers is None
                or self.lists.entries.get(engine)
                or frame.layout.component
                or frame.request.merges_components
            )
            found = (
                self._by_rules(at, engine) if by_rules or numbers is None else self._by_number(at, numbers)
            )
            if len(found) > MOST_LIVES:
                problem = f"{quoted(engine)} has more than the limit of {MOST_LIVES:,} lives"
                raise frame.fault(at[0], frame.column(Role.ENGINE), problem)
            own = [self._life(engine, each, each is found[-1]) for each in found]
            lives += [life for life in own if len(life.cycles) or life.events or life.component_events]
        self._report()
        self.outcomes.doubt_last_rows()
        return lives

    def _life(self, engine: str, life: DerivedLife, is_last: bool) -> Life:
        at, waiting = life.rows, self._of_components
        is_own = np.isin([row for row, _ in waiting], at) | is_last
        self._of_components = list(compress(waiting, ~is_own))
        verdict = life.outcome, life.failure_cycle
        if len(at):
            verdict = self.outcomes.of(at, life.cycles, verdict if life.endings else None, life.is_open)
        return Life(
            source=self.frame.source,
            engine=engine,
            cycles=life.cycles,
            values=_rows_of(self.values, at),
            number=life.number,
            origin=life.origin,
            times=None if self.frame.times is None else self._times[at],
            replacements=tuple(life.replacements),
            events=tuple(dict.fromkeys(life.events)),
            component_events=tuple(event for _, event in compress(waiting, is_own)),
            outcome=verdict[0],
            failure_cycle=verdict[1],
            counters=life.counters,
            stamped=None if self._stamped[at].all() else self._stamped[at],
            credible=self._credible[at],
            held=None if self.held is None else self.held[at],
        )

    def _by_rules(self, at: np.ndarray, engine: str) -> list[DerivedLife]:
        readings, events = self._arrived(at)
        if self.lists.entries.get(engine):
            listed = self.lists.events(
                engine, self.counters[readings], self._times[readings], self.rule, self._end
            )
            events = sorted(events + [ArrivedEvent(*each) for each in listed], key=lambda each: each.after)
        if not events and self._is_plain(readings):
            counters = self.counters[readings]
            life = DerivedLife(1, Origin.FIRST_SEEN, readings, counters, counters, is_open=True)
            if not self.outcomes.endings(readings):
                return [life]
        found = self._derive(readings, events, self._stated, self._max_gap)
        stated = [
            ArrivedEvent(self._ending(kind, life, place, found), int(life.rows[place]) + 1)
            for life in found.lives
            if not life.endings
            for place, kind in self.outcomes.endings(readings[life.rows])
        ]
        if stated:
            events = sorted(events + stated, key=lambda each: each.after)
            found = self._derive(readings, events, self._stated, self._max_gap)
        return self._taken(found, readings, events, at[0])

    def _is_plain(self, readings: np.ndarray) -> bool:
        """Whether the rules could find nothing but one life, which saves a fifth of the time to read."""
        counters, times = self.counters[readings], self._stated[readings]
        in_time = self.frame.times is None or (times[1:] > times[:-1]).all()
        return bool(in_time and counters[0] >= 0 and (counters[1:] - counters[:-1] == 1).all())

    @staticmethod
    def _ending(kind: EventKind, life: DerivedLife, place: int, found: Derivation) -> Event:
        time = float(found.times[life.rows[place]])
        return Event(kind, int(life.counters[place]), time=None if np.isnan(time) else time)

    def _by_number(self, at: np.ndarray, numbers: np.ndarray) -> list[DerivedLife]:
        lives: list[DerivedLife] = []
        for group in _groups(at, numbers):
            # Only an export says which times are the sender's. In other tables the cycles order a life.
            trusted = bool(self.frame.having(Role.TIME_SOURCE))
            if not trusted:
                group = group[np.lexsort((~self._is_reading[group], self.counters[group]))]
            readings, events = self._arrivals(group)
            times = self._stated if trusted else None
            found = self._derive(readings, events, times, self._max_gap if trusted else LARGEST_CYCLE)
            life = _as_one(self._taken(found, readings, events, group[0]))
            if not life.endings:
                for _, kind in self.outcomes.endings(life.rows)[-1:]:
                    life.events.append(Event(kind, int(life.counters[-1])))
                    life.failure_cycle = int(life.cycles[-1]) if kind == "failure" else None
            life.number = int(numbers[group[0]])
            life.origin = _origin(life, lives, self.frame, int(group[0]))
            lives.append(life)
        for life in lives[:-1]:  # derived alone, each would still wait for an overhaul past its last reading
            life.is_open = False
        return lives

    def _arrived(self, at: np.ndarray) -> tuple[np.ndarray, list[ArrivedEvent]]:
        ends = any(self._events[row].ends_life for row in at[self._has_event[at]])
        try:
            order = arrival_order(
                self.counters[at], self._stated[at], _rows_of(self.values, at), self._is_reading[at], ends
            )
        except UnclearOrder as unclear:
            raise self.frame.fault(
                at[unclear.conflicts[0]],
                self.frame.column(Role.CYCLE),
                f"engine {quoted(self.frame.engines[self.frame.engine[at[0]]])} has this cycle and "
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
        other = self._events[following]
        same = event.ends_life and (event.kind, event.component) == (other.kind, other.component)
        return bool(same and both_read and self.counters[following] > self.counters[row])

    def _derive(
        self, readings: np.ndarray, events: list[ArrivedEvent], times: np.ndarray | None, max_gap: int
    ) -> Derivation:
        stated = None if times is None else times[readings]
        arrivals = Arrivals.of_table(self.counters[readings], stated, self.values[readings])
        if self.frame.having(Role.TIME_SOURCE):
            # An export is in order, so no reading came before the one above it, whatever its clock says.
            own = np.nan_to_num(self._times[readings], nan=-np.inf)
            arrivals = replace(
                arrivals, received=np.where(self._stamped[readings], np.maximum.accumulate(own), own)
            )
        found = derive_lives(arrivals, events, max_gap)
        if times is not None:
            self._credible[readings] = ~np.isnan(found.times)
        return found

    def _taken(
        self, found: Derivation, readings: np.ndarray, events: list[ArrivedEvent], first: int
    ) -> list[DerivedLife]:
        """The lives, with their rows as places in the frame. Notes all that did not go plainly."""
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
        if found.in_doubt:
            self._notes[_UNDECIDED] += found.lives[-1].rows[:1].tolist()
        for arrived, place in zip(events, found.places, strict=True):
            if isinstance(place, str):
                engine, event = quoted(self.frame.engines[self.frame.engine[first]]), arrived.event
                what = f"the {event.kind} of engine {engine} at cycle {event.cycle}"
                self.frame.warn(f"{what} is not used: {place}")
            elif arrived.event.component:
                _, placed = place
                rows = readings[found.spans[placed.stretch].rows] if found.spans else [-1]
                self._of_components.append((int(rows[max(placed.length - 1, 0)]), placed.event))
        return found.lives

    def _report(self) -> None:
        frame, cycle, left_out = self.frame, self.frame.column(Role.CYCLE), self._notes[_LEFT_OUT]
        if 2 * len(left_out) > len(self.values):
            raise frame.fault(
                min(left_out),
                cycle,
                "this cycle fits no life, and so it is with most rows. Are the engine and cycle columns the "
                f"right ones? If readings are more than {self._max_gap} cycles apart, pass --max-gap",
            )
        if len(rivals := self._notes[_RIVALS]) > max(FEW_CONFLICTS, len(self.values) / 10):
            raise frame.fault(
                min(rivals),
                cycle,
                f"this row and {len(rivals) - 1:,} more have another's engine, cycle and time. Name the "
                "right --engine-column, or give each fleet its own file. For samples, pass --every cycle",
            )
        for note, places in self._notes.items():
            if note in (_REPEATED, _RIVALS, _LEFT_OUT):
                frame.leave_out(places, note)
            elif places:
                frame.warn(note, places)


def _rows_of(values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A view where the rows follow one another, since the values are most of the memory."""
    return values[at[0] : at[-1] + 1] if len(at) and (np.diff(at) == 1).all() else values[at]


def _groups(at: np.ndarray, keys: np.ndarray) -> Iterator[np.ndarray]:
    at = at[np.argsort(keys[at], kind="stable")]
    return iter(np.split(at, np.flatnonzero(np.diff(keys[at])) + 1))


def _life_numbers(frame: Frame) -> np.ndarray | None:
    """Only where the column does count lives: `life` may as well be a length, or what is left of it."""
    if (column := frame.column(Role.LIFE_NUMBER)) is None:
        return None
    numbers = column.numbers
    counts = (numbers >= 0) & (numbers < 2**24) & (numbers == np.floor(numbers))
    if frame.having(Role.ORIGIN) and not counts.all():
        raise frame.fault(int(counts.argmin()), column, "not the number of a life")
    if not frame.having(Role.ORIGIN) and (not counts.all() or numbers.min() > 1):
        return None
    lives = len(np.unique(frame.engine.astype(np.int64) * 2**24 + numbers.astype(np.int64)))
    return numbers.astype(np.int64) if frame.having(Role.ORIGIN) or 2 * lives <= len(numbers) else None


def _as_one(parts: list[DerivedLife]) -> DerivedLife:
    """The rules may cut a numbered life, at an event or a restart. Its number stands."""
    life = parts[0]
    for part in parts[1:]:
        both = len(life.rows) and len(part.rows)
        shift = max(0, int(life.cycles[-1] - part.cycles[0]) + 1) if both else 0
        life.rows = np.append(life.rows, part.rows)
        life.counters = np.append(life.counters, part.counters)
        life.cycles = np.append(life.cycles, part.cycles + shift)
        life.events += part.events
        life.replacements += [(sensor, cycle + shift) for sensor, cycle in part.replacements]
        if life.failure_cycle is None and part.failure_cycle is not None:
            life.failure_cycle = part.failure_cycle + shift
    return life


def _origin(life: DerivedLife, before: list[DerivedLife], frame: Frame, row: int) -> Origin:
    """As an export states it on the life's first row; or renewed, if the life is seen from its start."""
    column, known = frame.column(Role.ORIGIN), [origin.value for origin in Origin]
    if column and (word := column.text[row]):
        if word not in known:
            raise frame.fault(row, column, f"{quoted(word)} is not one of {', '.join(known)}")
        return Origin(word)
    if not before:
        return Origin.FIRST_SEEN
    start, end = int(life.counters[:1].sum()), int(before[-1].counters[-1:].sum())
    return (
        Origin.EVENT
        if start <= LATEST_START or 0 <= start - end <= frame.layout.max_gap
        else Origin.FIRST_SEEN
    )
