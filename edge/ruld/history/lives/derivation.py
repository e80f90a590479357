"""One engine's lives, from all its input. The daemon and every table command ask this and nothing else.

    clocks: in order of time -> noise: a useless counter out -> backlogs: into their holes
    -> counter: strays out, restarts found -> events: placed -> lives

- It is a function of the input alone, so a late reading or a correction is no special case.
- Lives are in order of time, and only the last is open. That one may have no readings yet.
- Every component has the same readings, cut at its own endings.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np

from ruld.domain.lives import LATEST_START, MAX_GAP, Origin, Outcome
from ruld.domain.readings import NO_CYCLE, Event
from ruld.history.lives.arrivals import (
    ADJACENT,
    CONFIRMING,
    LONGEST_WAIT,
    PERSISTENT,
    Arrivals,
    ArrivedEvent,
    are_distinct,
    exact_repeats,
    first_alike,
    from_here_on,
    run_lengths,
)
from ruld.history.lives.backlogs import place_backlogs
from ruld.history.lives.clocks import put_in_order
from ruld.history.lives.counter import counted_on, fill_missing, keeps_pace, read_counter
from ruld.history.lives.endings import follow_an_ending, mark_restarts
from ruld.history.lives.events import CounterSpan, Placed, place_events
from ruld.history.lives.lags import with_lags
from ruld.history.lives.noise import noise

_NONE = np.zeros(0, np.int64)
_NO_READINGS = CounterSpan(_NONE, _NONE, _NONE, _NONE)


class FirstLife(NamedTuple):
    """What is known of the first life, where earlier ones are gone."""

    number: int = 1
    origin: Origin = Origin.FIRST_SEEN


@dataclass
class DerivedLife:
    number: int
    origin: Origin
    rows: np.ndarray  # of the arrivals, in order
    counters: np.ndarray  # as sent
    cycles: np.ndarray  # strictly ascending, for the model: the counters, unless they went wrong
    events: list[Event] = field(default_factory=list)  # each with a cycle, as the counter has it
    replacements: list[tuple[str, int]] = field(default_factory=list)  # sensor, and where in `cycles`
    accepts: list[int] = field(default_factory=list)  # the cycles from which a state is the new normal
    failure_cycle: int | None = None  # as `cycles` counts
    renewed: bool = False  # an event began it, though its first readings may have been missed
    is_open: bool = False

    @property
    def endings(self) -> list[Event]:
        return [event for event in self.events if event.ends_life]

    @property
    def outcome(self) -> Outcome | None:
        """None where the counter restarted and no event says why."""
        if self.failure_cycle is not None:
            return "failed"
        if self.is_open:  # any overhaul in it is still waiting
            return "running"
        return "preventive" if self.endings else None


class Lives(NamedTuple):
    """Of the whole machine, or of one component."""

    lives: list[DerivedLife]
    places: dict[int, tuple[int, Placed]]  # for the events that bear on them: which life, and where


@dataclass(frozen=True)
class Derivation:
    spans: list[CounterSpan]
    placed: list[Placed | str]  # for each event: where it is, or why it is nowhere
    times: np.ndarray  # for every row: its stated time, or NaN where that is not credible
    moments: np.ndarray  # for every row: that time, or else the best guess at it
    repeats: np.ndarray  # rows
    clashes: np.ndarray  # those of the repeats that have other values, as when two senders share an id
    strays: np.ndarray  # rows that fit no life
    held: np.ndarray  # the newest rows, which wait to learn whether they are strays
    in_doubt: bool  # the newest readings have no times, and may as well be a backlog
    plain: bool  # the counter has only ever stepped forward, by max_gap at most
    max_gap: int
    first: Mapping[str | None, FirstLife]
    _cuts: dict[str | None, Lives] = field(default_factory=dict)

    def of(self, component: str | None) -> Lives:
        """An event with no component bears on them all."""
        if component not in self._cuts:
            own = {
                n: each
                for n, each in enumerate(self.placed)
                if isinstance(each, Placed) and each.event.bears_on(component)
            }
            first = self.first.get(component) or self.first.get(None, FirstLife())
            self._cuts[component] = _cut(self.spans or [_NO_READINGS], own, self.max_gap, first)
        return self._cuts[component]

    @property
    def lives(self) -> list[DerivedLife]:
        return self.of(None).lives

    @cached_property
    def places(self) -> list[tuple[int, Placed] | str]:
        """For each event: which life of its component and where, or why nowhere."""
        return [
            each if isinstance(each, str) else self.of(each.event.component).places[n]
            for n, each in enumerate(self.placed)
        ]

    @cached_property
    def last_events(self) -> list[Placed]:
        """Those that no reading lies after."""
        ends = [(len(self.spans) - 1, len(span.rows)) for span in self.spans[-1:]]
        return [
            each for each in self.placed if isinstance(each, Placed) and (each.stretch, each.length) in ends
        ]

    def positions(self, is_wanted: Callable[[Placed], bool]) -> list[int]:
        """For each of those events, how many of `rows` lie before it."""
        starts = [0, *accumulate(len(span.rows) for span in self.spans)]
        placed = [each for each in self.placed if isinstance(each, Placed) and is_wanted(each)]
        return [starts[each.stretch] + each.length for each in placed]

    @cached_property
    def rows(self) -> np.ndarray:
        """Those of all lives, in order."""
        return np.concatenate([_NONE, *(span.rows for span in self.spans)])


def derive_lives(
    arrivals: Arrivals,
    events: Sequence[ArrivedEvent] = (),
    max_gap: int = MAX_GAP,
    first: Mapping[str | None, FirstLife] | None = None,
) -> Derivation:
    """`events` are in order of arrival, and hold no corrections."""
    repeats = exact_repeats(arrivals)
    repeats[clashes := _clashes(arrivals, np.flatnonzero(~repeats))] = True
    order = put_in_order(arrivals, np.flatnonzero(~repeats), follow_an_ending(events, arrivals), max_gap)
    rows, movable, sent, in_doubt = order.rows, order.movable, arrivals.counters, False
    events = with_lags(events, arrivals, order.moments)
    noisy = noise(sent[rows], movable, max_gap)
    if noisy.any() and not keeps_pace(np.diff(sent[rows]), order.times[rows]):
        sent = sent.copy()
        sent[rows[noisy]] = NO_CYCLE
    counters = fill_missing(sent[rows])
    marks = mark_restarts(events, rows, counters, order.moments[rows])
    if (np.diff(counters) <= 0).any():
        fresh = ~_sent_again(arrivals, rows, marks)
        repeats[rows[~fresh]] = True
        moved, in_doubt = place_backlogs(counters[fresh], movable[fresh], marks[fresh], max_gap)
        if not fresh.all() or (np.diff(moved) < 0).any():
            rows = rows[fresh][moved]
            counters = fill_missing(sent[rows])
            marks = mark_restarts(events, rows, counters, order.moments[rows])
    is_numbered = None if arrivals.numbered is None else arrivals.numbered[rows]
    counted = read_counter(counted_on(counters, is_numbered), order.times[rows], marks, max_gap)

    spans, unplaced = [], ~repeats
    for count in counted.counts:
        own = rows[count.places]
        moments = from_here_on(order.moments[own])
        spans.append(CounterSpan(own, counters[count.places], count.cycles, moments))
        unplaced[own] = False
    held = rows[counted.held]
    if len(held):  # those that later readings have passed by wait no longer
        newest = np.sort(np.concatenate([span.rows for span in spans]))[
            -1 if movable.any() else -CONFIRMING :
        ]
        held = held[held > newest[0]]
    unplaced[held] = False
    return Derivation(
        spans,
        place_events(events, spans, max_gap),
        order.times,
        order.moments,
        np.flatnonzero(repeats),
        clashes,
        np.flatnonzero(unplaced),
        held,
        in_doubt,
        counted.plain and sent is arrivals.counters,
        max_gap,
        first or {},
    )


def _clashes(arrivals: Arrivals, rows: np.ndarray) -> np.ndarray:
    """Of two readings with one counter and time the first stands, unless the clock has frozen."""
    counters, times = arrivals.counters, arrivals.times
    if are_distinct(times) or are_distinct(counters):
        return _NONE
    clashes = first_alike(counters[rows], times[rows]) != np.arange(len(rows))
    clashes &= run_lengths(clashes) <= PERSISTENT
    alike = first_alike(times[rows])
    return rows[clashes & (np.bincount(alike, ~clashes)[alike] <= PERSISTENT)]


def _sent_again(arrivals: Arrivals, rows: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Which of the ordered rows repeat an earlier cycle's values under a new time, with no ending between."""
    counters, prints = arrivals.counters[rows], arrivals.fingerprints[rows]
    ordered, again = np.sort(prints), np.zeros(len(rows), bool)
    asked = np.flatnonzero(np.isin(prints, ordered[1:][ordered[1:] == ordered[:-1]]) & (counters >= 0))
    lives = np.cumsum(marks > 0)[asked]
    again[asked] = first_alike(counters[asked], prints[asked], lives) != np.arange(len(asked))
    # A run that new readings go on from is a life of its own, which only began like an earlier one.
    for start, stop in np.flatnonzero(np.diff(again, prepend=False, append=False)).reshape(-1, 2).tolist():
        if stop < len(rows) and counters[stop - 1] + 1 == counters[stop] < counters[start - 1]:
            again[start:stop] = stop - start <= PERSISTENT
    return again


def _cut(stretches: list[CounterSpan], placed: dict[int, Placed], max_gap: int, first: FirstLife) -> Lives:
    within: list[list[tuple[int, int, bool, int, Placed]]] = [[] for _ in stretches]
    for n, each in placed.items():
        within[each.stretch].append((each.length, each.event.cycle, each.event.ends_life, n, each))
    lives: list[DerivedLife] = []
    homes: dict[int, tuple[int, Placed]] = {}
    before: tuple[DerivedLife, int] | None = None  # the last life, and the counter at which it ended

    def add(stretch: CounterSpan, start: int, stop: int, events: list[tuple[int, Placed]]) -> None:
        nonlocal before
        parts = (stretch.rows[start:stop], stretch.counters[start:stop], stretch.cycles[start:stop])
        life = DerivedLife(first.number + len(lives), first.origin, *parts)
        for n, each in events:
            homes[n] = len(lives), each
            _attach(life, each, stretch)
        if before:
            life.origin, life.renewed = _origin(life, *before, max_gap)
            if len(life.rows) and _ran_unseen(before[0], stretch, start, stretch is stretches[0]):
                life.origin = Origin.FIRST_SEEN
        lives.append(life)
        ended_at = [event.cycle for event in life.endings[:1]] + life.counters[-1:].tolist()
        before = life, max(ended_at, default=0)

    for at, stretch in enumerate(stretches):
        start, events, waiting = 0, [], sorted(within[at], key=lambda entry: entry[:4])
        is_last = at == len(stretches) - 1
        while waiting:
            length, cycle, ends_life, n, each = waiting.pop(0)
            events.append((n, each))
            if not ends_life or each.pending:
                continue
            # A failure and the overhaul that follows it are one ending. So is all that explains a restart.
            explains = not is_last and length == len(stretch.rows)
            near = list(takewhile(lambda entry: explains or entry[0] <= length + ADJACENT, waiting))  # noqa: B023
            same = [entry for entry in near if explains or (entry[2] and 0 <= entry[1] - cycle <= ADJACENT)]
            waiting[: len(near)] = [entry for entry in near if entry not in same]
            if not is_last and any(entry[0] == len(stretch.rows) for entry in same):
                length = len(stretch.rows)
            length = max(length, start)
            add(stretch, start, length, events + [entry[3:] for entry in same])
            start, events = length, []
        if is_last or start < len(stretch.rows):
            add(stretch, start, len(stretch.rows), events)
    lives[-1].is_open = True
    return Lives(lives, homes)


def _attach(life: DerivedLife, placed: Placed, stretch: CounterSpan) -> None:
    event, counter = placed.event, placed.event.cycle
    cycle = stretch.cycle_at(placed.length, counter) if len(stretch.rows) else counter
    if event.kind == "sensor_replaced" and event.sensor:
        life.replacements = sorted({*life.replacements, (event.sensor, cycle)})
    if event.kind == "accept" and (event.time is None or not placed.pending):
        life.accepts = sorted({*life.accepts, cycle})
    if event.kind == "failure" and life.failure_cycle is None:
        life.failure_cycle = cycle
    if event.kind != "restart":
        life.events.append(event)


def _ran_unseen(before: DerivedLife, stretch: CounterSpan, start: int, is_first: bool) -> bool:
    """Whether the engine may have worn again between the ending and its next reading, which is at `start`."""
    if not before.endings or not (stretch.is_outage(start) or (is_first and not start)):
        return False
    times = [event.time for event in before.endings if event.time is not None]
    return bool(stretch.times[start] - max(times, default=stretch.times[max(start - 1, 0)]) > LONGEST_WAIT)


def _origin(life: DerivedLife, before: DerivedLife, ended_at: int, max_gap: int) -> tuple[Origin, bool]:
    """An engine that returns from retirement was not renewed by it."""
    kinds = {event.kind for event in before.endings}
    if kinds <= {"retire"}:
        return Origin.FIRST_SEEN if kinds else Origin.RESTART, False
    if not len(life.rows):
        return Origin.EVENT, True
    step = int(np.diff(before.counters[-4:]).clip(1).min(initial=max_gap)) if len(before.rows) > 1 else 1
    start = int(life.counters[0])
    seen_from_new = start <= max(LATEST_START, step) or 0 <= start - ended_at <= max_gap
    return Origin.EVENT if seen_from_new else Origin.FIRST_SEEN, True
