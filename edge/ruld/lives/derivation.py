"""One engine's lives, from all its input. The daemon and every table command ask this and nothing else.

    order: by time, without repeats -> counter: strays out, restarts found -> events: placed -> lives

- It is a function of the input alone, so a late reading or a correction is no special case.
- Lives are in order of time, and only the last is open. That one may have no readings yet.
- Where readings have times, their order of arrival counts only to tell which of two clocks slipped.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ruld.domain.lives import LATEST_START, MAX_GAP, Origin, Outcome
from ruld.domain.readings import Event
from ruld.lives.arrivals import ADJACENT, Arrivals, ArrivedEvent
from ruld.lives.counter import Count, Counted, read_counter
from ruld.lives.events import CounterSpan, Explanations, Placed, place_events
from ruld.lives.order import Order, put_in_order, twins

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
        if self.endings:
            return "preventive"
        return "running" if self.is_open else None


@dataclass(frozen=True)
class Derivation:
    lives: list[DerivedLife]
    times: np.ndarray  # for every row: its stated time, or NaN where that is not credible
    repeats: np.ndarray  # rows
    strays: np.ndarray  # rows that fit no life
    held: np.ndarray  # the newest rows, which wait to learn whether they are strays
    rival: DerivedLife | None  # the open life as it may also be, where the input cannot decide
    places: list[tuple[int, Placed] | str]  # for each event: which of `lives` and where, or why nowhere
    plain: bool  # the counter has only ever stepped forward, by max_gap at most


def derive_lives(
    arrivals: Arrivals,
    events: Sequence[ArrivedEvent] = (),
    max_gap: int = MAX_GAP,
    first: FirstLife = FirstLife(),  # noqa: B008
) -> Derivation:
    """`events` are in order of arrival, and hold no corrections."""
    order = put_in_order(arrivals)
    moments = np.where(np.isnan(order.times), arrivals.received, order.times)

    def count(rows: np.ndarray) -> Counted:
        explain = Explanations(events, rows, arrivals.counters, moments)
        return read_counter(arrivals.counters[rows], order.times[rows], max_gap, explain)

    def stretch(of: Count) -> CounterSpan:
        at = rows[of.places]
        return CounterSpan(at, counted.counters[of.places], of.cycles, np.maximum.accumulate(moments[at]))

    rows = order.rows
    counted = count(rows)
    placed = place_events(events, stretches := list(map(stretch, counted.counts)), max_gap)
    doubtful = counted.went_back or sum(len(each.rows) for each in stretches) < len(rows)
    if doubtful and (resent := _resent(arrivals, order, stretches, placed)).any():
        rows = rows[~resent]
        counted = count(rows)
        placed = place_events(events, stretches := list(map(stretch, counted.counts)), max_gap)

    lives, homes = _cut(stretches or [_NO_READINGS], placed, max_gap, first)
    unplaced, repeated = np.zeros((2, len(arrivals.counters)), bool)
    unplaced[rows], repeated[:] = True, True
    repeated[rows] = unplaced[rows[counted.held]] = False
    for life in lives:
        unplaced[life.rows] = False
    rival = None
    if counted.rival and not any(isinstance(p, Placed) and p.stretch == len(stretches) - 1 for p in placed):
        other = stretch(counted.rival)
        rival = DerivedLife(lives[-1].number, Origin.FIRST_SEEN, other.rows, other.counters, other.cycles)
    places = [each if isinstance(each, str) else (homes[n], each) for n, each in enumerate(placed)]
    strays, repeats = np.flatnonzero(unplaced), np.flatnonzero(repeated)
    return Derivation(lives, order.times, repeats, strays, rows[counted.held], rival, places, counted.plain)


def _resent(
    arrivals: Arrivals, order: Order, stretches: list[CounterSpan], placed: list[Placed | str]
) -> np.ndarray:
    """Which ordered rows only repeat an earlier cycle's values under a new time, with no ending between."""
    ends = np.zeros(len(arrivals.counters), np.int64)
    for each in placed:
        if isinstance(each, Placed) and each.event.ends_life and each.length and not each.pending:
            ends[stretches[each.stretch].rows[each.length - 1]] = 1
    ended = np.cumsum(ends[order.rows]) - ends[order.rows]
    resent = np.zeros(len(order.rows), bool)
    for places in np.split(np.arange(len(ended)), np.flatnonzero(np.diff(ended)) + 1):
        resent[places] = twins(arrivals, order.rows[places]) != np.arange(len(places))
    return resent


def _cut(
    stretches: list[CounterSpan], placed: list[Placed | str], max_gap: int, first: FirstLife
) -> tuple[list[DerivedLife], dict[int, int]]:
    """The lives, and which of them has each event."""
    within: list[list[tuple[int, int, bool, int, Placed]]] = [[] for _ in stretches]
    for n, each in enumerate(placed):
        if isinstance(each, Placed):
            within[each.stretch].append((each.length, each.event.cycle, each.event.ends_life, n, each))
    lives: list[DerivedLife] = []
    homes: dict[int, int] = {}
    before: tuple[DerivedLife, int] | None = None  # the last life, and the counter at which it ended

    def add(stretch: CounterSpan, start: int, stop: int, events: list[tuple[int, Placed]]) -> None:
        nonlocal before
        parts = (stretch.rows[start:stop], stretch.counters[start:stop], stretch.cycles[start:stop])
        life = DerivedLife(first.number + len(lives), first.origin, *parts)
        for n, each in events:
            homes[n] = len(lives)
            _attach(life, each, stretch)
        if before:
            life.origin, life.renewed = _origin(life, *before, max_gap)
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
            same = [e for e in waiting if explains or (e[2] and 0 <= e[1] - cycle <= ADJACENT)]
            waiting = [entry for entry in waiting if entry not in same]
            if not is_last and any(entry[0] == len(stretch.rows) for entry in same):
                length = len(stretch.rows)
            length = max(length, start)
            add(stretch, start, length, events + [entry[3:] for entry in same])
            start, events = length, []
        if is_last or start < len(stretch.rows):
            add(stretch, start, len(stretch.rows), events)
    lives[-1].is_open = True
    return lives, homes


def _attach(life: DerivedLife, placed: Placed, stretch: CounterSpan) -> None:
    event, counter = placed.event, placed.event.cycle
    cycle = stretch.cycle_at(placed.length, counter) if len(stretch.rows) else counter
    if event.kind == "sensor_replaced" and event.sensor:
        life.replacements = sorted({*life.replacements, (event.sensor, cycle)})
    if event.kind == "failure" and life.failure_cycle is None:
        life.failure_cycle = cycle
    if event.kind != "restart":
        life.events.append(event)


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
