"""Finds the place that an event means.

A time names one place. A cycle may name several, since counters restart. To end the open life wrongly would
make a worn engine look new, so in doubt an event goes to a life that has already ended, or to none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf

import numpy as np
from msgspec.structs import replace

from ruld.domain.readings import CLOCK_SKEW, DAY, NO_CYCLE, Event
from ruld.lives.arrivals import ADJACENT, ArrivedEvent

FROM_ANOTHER_LIFE = "the broker had kept it, and it may be from an earlier life. If it is not, send it again"
UNCLEAR_LIFE = "its cycle fits an earlier life, which has its ending. If it is of this life, give its time"
NEVER_REACHED = "the counter restarted long before that cycle"
RAN_ON = "the engine has run on since"
REPEATED = "it repeats an earlier event"


@dataclass(frozen=True)
class CounterSpan:
    """Readings between restarts of the counter, in order."""

    rows: np.ndarray
    counters: np.ndarray
    cycles: np.ndarray
    times: np.ndarray  # ascending; the time of arrival where none is stated

    def up_to(self, counter: int, near: int) -> int:
        """How many readings it took to reach that counter. Of several answers, the closest to `near`."""
        reached = self.counters <= counter
        passed = reached & np.append(~reached[1:], True)
        lengths = np.flatnonzero(passed | (self.counters == counter)) + 1
        return int(lengths[np.abs(lengths - near).argmin()]) if len(lengths) else 0

    def cycle_at(self, length: int, counter: int) -> int:
        """What a counter near the end of the first `length` readings is in cycles."""
        near = max(length - 1, 0)
        return counter + int(self.cycles[near] - self.counters[near])


@dataclass(frozen=True)
class Placed:
    event: Event  # with a cycle
    stretch: int
    length: int  # readings of the stretch that lie before it
    pending: bool = False  # the readings have not reached it
    heard_since: bool = False  # a newer reading has come since it did


class Explanations:
    """Tells the counter's rules, before there are lives, whether an event accounts for a restart."""

    def __init__(
        self, events: Sequence[ArrivedEvent], rows: np.ndarray, counters: np.ndarray, times: np.ndarray
    ) -> None:
        self._endings = [each for each in events if each.event.ends_life]
        self._counters, self._times = counters[rows], times[rows]
        self._spent: dict[int, int] = {}  # each accounts for one restart: by ending, the place before it

    def __call__(self, before: int, after: int) -> float:
        distances = [
            (self._distance(each, before, after), number)
            for number, each in enumerate(self._endings)
            if not self._is_spent(number, before)
        ]
        distance, number = min(distances, default=(inf, 0))
        if distance <= ADJACENT:
            self._spent[number] = before
        return distance

    def _is_spent(self, number: int, before: int) -> bool:
        earlier = self._spent.get(number, before)
        return before - earlier > ADJACENT and bool((np.diff(self._counters[earlier : before + 1]) < 0).any())

    def _distance(self, arrived: ArrivedEvent, before: int, after: int) -> float:
        event = arrived.event
        if event.time is not None:
            earliest = self._times[max(0, before - ADJACENT)]
            return 0 if earliest - DAY * event.is_date <= event.time <= self._times[after] else inf
        ahead = event.cycle - int(self._counters[before])
        doubtful = (arrived.echo and ahead) or (arrived.retained and ahead > ADJACENT)
        return inf if ahead < -ADJACENT or doubtful else abs(ahead)


def place_events(
    events: Sequence[ArrivedEvent], stretches: list[CounterSpan], max_gap: int
) -> list[Placed | str]:
    """Each event's place, or why it has none."""
    placed: list[Placed | str] = []
    explained: set[int] = set()  # stretches whose restart has its event
    earliest = np.array([stretch.rows.min() for stretch in stretches])
    for arrived in events:
        event = arrived.event
        if not stretches:
            placed.append(Placed(replace(event, cycle=max(event.cycle, 0)), 0, 0, pending=True))
            continue
        begun = np.flatnonzero(earliest < arrived.after)
        current = int(begun[-1]) if len(begun) else 0
        seen = np.flatnonzero(stretches[current].rows < arrived.after)
        head = int(seen[-1]) + 1 if len(seen) else 0
        found: Placed | str
        if event.time is not None:
            time = _within_day(event.time, arrived.received, stretches) if event.is_date else event.time
            found = _by_time(arrived, time, stretches)
        else:
            found = _by_cycle(arrived, event.cycle, stretches, current, head, explained, max_gap)
        if isinstance(found, Placed):
            stretch = stretches[found.stretch]
            at_end = found.stretch < len(stretches) - 1 and found.length == len(stretch.rows)
            if at_end and event.ends_life and event.kind != "restart":
                explained.add(found.stretch)
            heard_since = bool(stretches[-1].rows[-1] >= arrived.after)
            found = Placed(found.event, found.stretch, found.length, found.pending, heard_since)
        placed.append(found)
    endings = [each for each in placed if isinstance(each, Placed) and each.event.ends_life]
    return [_unless_ran_on(each, endings, stretches) if isinstance(each, Placed) else each for each in placed]


def _unless_ran_on(placed: Placed, endings: list[Placed], stretches: list[CounterSpan]) -> Placed | str:
    """Retirement renews nothing, so an engine that comes back under the same count is in the same life."""
    if placed.event.kind != "retire" or not stretches:
        return placed
    length = len(stretches[placed.stretch].rows)
    if placed.length in (0, length) or any(
        each.event.kind != "retire"
        and each.stretch == placed.stretch
        and abs(each.length - placed.length) <= ADJACENT
        for each in endings
    ):
        return placed
    is_last = placed.stretch == len(stretches) - 1
    return Placed(placed.event, placed.stretch, length) if is_last and not placed.heard_since else RAN_ON


def _by_time(arrived: ArrivedEvent, time: float, stretches: list[CounterSpan]) -> Placed:
    event, last = arrived.event, len(stretches) - 1
    at = max(0, sum(stretch.times[0] <= time for stretch in stretches) - 1)
    length = int(np.searchsorted(stretches[at].times, time, "right"))
    # A record is seldom timed to the cycle, so a restart close by is the place that it means.
    if event.ends_life:
        just_after = length <= ADJACENT and (time - stretches[at].times[0] < DAY)
        if at < last and len(stretches[at].rows) - length <= ADJACENT:
            length = len(stretches[at].rows)
        elif at and just_after and event.cycle == NO_CYCLE:
            at, length = at - 1, len(stretches[at - 1].rows)
    stretch = stretches[at]
    # Our clock can say that it is still to come only if the engine's own times agree with that clock.
    newest_then = stretch.times[stretch.rows < arrived.after].max(initial=-inf)
    is_ahead = bool(time > arrived.received + CLOCK_SKEW >= newest_then)
    pending = at == last and length == len(stretch.rows) and is_ahead
    if event.cycle != NO_CYCLE and not pending:
        return _at_cycle(event, event.cycle, stretches, at, length)
    # A new sensor counts from its own cycle. An ending names the life's last.
    counter = int(stretch.counters[length - 1]) if length else int(stretch.counters[0]) - 1
    return Placed(replace(event, cycle=max(0, counter + (not event.ends_life))), at, length, pending)


def _within_day(midnight: float, received: float, stretches: list[CounterSpan]) -> float:
    """A date stands for the restart of the counter on that day, or else the longest stop that began in it."""
    times = np.maximum.accumulate(np.concatenate([stretch.times for stretch in stretches]))
    first, stop = np.searchsorted(times, [midnight, min(midnight + DAY, received)])
    if first >= stop:
        return midnight
    for stretch, following in pairwise(stretches):
        if stretch.times[-1] < midnight + DAY and following.times[0] >= midnight:
            return float(stretch.times[-1])
    pauses = np.diff(times[first : stop + 1], append=np.inf)[: stop - first]
    return float(times[stop - 1 - np.argmax(pauses[::-1] >= 0.9 * pauses.max())])


def _by_cycle(
    arrived: ArrivedEvent,
    cycle: int,
    stretches: list[CounterSpan],
    current: int,
    head: int,
    explained: set[int],
    max_gap: int,
) -> Placed | str:
    """`current` is the stretch that was the newest when the event came, and `head` how long it was."""
    event, counters = arrived.event, stretches[current].counters
    ahead = cycle - (int(counters[head - 1]) if head else int(counters[0]) - 1)
    ends = [(abs(cycle - int(each.counters[-1])), at) for at, each in enumerate(stretches[:-1])]
    if arrived.echo:
        exact = [at for distance, at in ends if not distance and at not in explained and at >= current - 1]
        return _at_cycle(event, cycle, stretches, exact[0]) if exact and event.ends_life else REPEATED
    if event.ends_life:
        near = [
            (at in explained, distance, abs(at - current), at)
            for distance, at in ends
            if distance <= ADJACENT
        ]
        if near:
            taken, distance, _, at = min(near)
            nearer = abs(ahead) > ADJACENT or at == current or (not taken and distance < abs(ahead))
            if nearer and not (taken and at < current and -max_gap <= ahead < 0):
                return _at_cycle(event, cycle, stretches, at)
    if arrived.retained and event.kind != "retire" and (ahead > ADJACENT or (current and ahead < -ADJACENT)):
        return FROM_ANOTHER_LIFE
    if current and (ahead > ADJACENT or cycle < counters[0] - 1):
        earlier = stretches[current - 1].counters
        from_end = abs(cycle - int(earlier[-1]))
        if earlier[0] <= cycle <= earlier[-1] + max_gap and (from_end <= abs(ahead) or ahead > max_gap):
            if not event.ends_life:
                return _at_cycle(event, cycle, stretches, current - 1)
            if current - 1 in explained:
                return UNCLEAR_LIFE
            if from_end <= max_gap:
                return Placed(event, current - 1, len(earlier))
            return _at_cycle(event, cycle, stretches, current - 1)
    if current < len(stretches) - 1 and cycle > counters[-1] + max_gap:
        return NEVER_REACHED
    return _at_cycle(event, cycle, stretches, current, head)


def _at_cycle(
    event: Event, cycle: int, stretches: list[CounterSpan], at: int, near: int | None = None
) -> Placed:
    stretch, is_last = stretches[at], at == len(stretches) - 1
    length = stretch.up_to(cycle, len(stretch.rows) if near is None else near)
    left = int(stretch.cycles[-1]) - stretch.cycle_at(length, cycle)
    if event.ends_life and not is_last and left <= ADJACENT:
        length = len(stretch.rows)
    return Placed(event, at, length, pending=is_last and length == len(stretch.rows) and left < 0)
