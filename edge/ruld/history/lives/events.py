"""Finds the place that an event means.

A time names one place. A cycle may name several, since counters restart. To end the open life wrongly would
make a worn engine look new, so in doubt an event goes to a life that has already ended, or to none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from msgspec.structs import replace

from ruld.domain.readings import CLOCK_SKEW, DAY, NO_CYCLE, Event
from ruld.history.lives.arrivals import ADJACENT, LONGEST_WAIT, ArrivedEvent, from_here_on

NEAREST = 8  # lives on each side, among those that ended near its cycle, that an event may mean
FROM_ANOTHER_LIFE = "the broker had kept it, and it may be from an earlier life. If it is not, send it again"
UNCLEAR_LIFE = "its cycle fits an earlier life, which has its ending. If it is of this life, give its time"
NEVER_REACHED = "the counter restarted long before that cycle"
RAN_UNSEEN = "the engine ran unseen for days after it. If it holds from now on, give no time"
RAN_ON = "the engine has run on since"
REPEATED = "it repeats an earlier event"


@dataclass(frozen=True)
class CounterSpan:
    """Readings between restarts of the counter, in order."""

    rows: np.ndarray
    counters: np.ndarray
    cycles: np.ndarray
    times: np.ndarray  # ascending; the time of arrival where none is stated

    @cached_property
    def arrived(self) -> np.ndarray:
        """For each reading, the first row to arrive of it and those after it."""
        return from_here_on(self.rows)

    @cached_property
    def ascends(self) -> bool:
        return bool((np.diff(self.counters) > 0).all())

    def up_to(self, counter: int, near: int) -> int:
        """How many readings it took to reach that counter. Of several answers, the closest to `near`."""
        if self.ascends:
            return int(self.counters.searchsorted(counter, "right"))
        reached = self.counters <= counter
        passed = reached & np.append(~reached[1:], True)
        lengths = np.flatnonzero(passed | (self.counters == counter)) + 1
        return int(lengths[np.abs(lengths - near).argmin()]) if len(lengths) else 0

    def counter_at(self, length: int, time: float) -> int:
        """At a time after the first `length` readings. Through an outage, the counter has run on."""
        if not length:
            return int(self.counters[0]) - 1
        counters, times = self.counters[length - 1 : length + 1], self.times[length - 1 : length + 1]
        if self.is_outage(length):
            return min(int(np.interp(time, times, counters)), int(counters[1]) - 1)
        return int(counters[0])

    def is_outage(self, length: int) -> bool:
        """Whether the engine ran unheard for days after the first `length` readings."""
        if (
            not 0 < length < len(self.rows)
            or not LONGEST_WAIT < np.ptp(self.times[length - 1 : length + 1]) < inf
        ):
            return False
        *usual, step = np.diff(self.cycles[max(length - ADJACENT - 1, 0) : length + 1]).tolist()
        return step > ADJACENT * min(usual, default=1) and self.counters[length] > self.counters[length - 1]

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
    echo: bool = False  # equal to an earlier one

    @property
    def is_before_all_readings(self) -> bool:
        return not (self.stretch or self.length)


class _Spans(list[CounterSpan]):
    """With what every event asks of them worked out once."""

    @cached_property
    def begun(self) -> np.ndarray:
        return from_here_on(np.array([span.arrived[0] for span in self]))

    @cached_property
    def first_times(self) -> np.ndarray:
        return np.maximum.accumulate([span.times[0] for span in self])

    @cached_property
    def last_counters(self) -> np.ndarray:
        """Of all but the open one."""
        return np.array([span.counters[-1] for span in self[:-1]], np.int64)

    @cached_property
    def times(self) -> np.ndarray:
        return np.maximum.accumulate(np.concatenate([span.times for span in self]))


def place_events(
    events: Sequence[ArrivedEvent], counted: list[CounterSpan], max_gap: int
) -> list[Placed | str]:
    """Each event's place, or why it has none."""
    if not counted:
        return [Placed(replace(each.event, cycle=max(each.event.cycle, 0)), 0, 0, True) for each in events]
    placed: list[Placed | str] = []
    stretches = _Spans(counted)
    explained: set[int] = set()  # stretches whose restart has its event
    for arrived in events:
        event = arrived.event
        current = max(int(stretches.begun.searchsorted(arrived.after)) - 1, 0)
        head = int(stretches[current].arrived.searchsorted(arrived.after))
        found: Placed | str
        if (time := arrived.time) is not None:
            time = _within_day(time, arrived.received - arrived.lag, stretches) if event.is_date else time
            found = _by_time(arrived, time, stretches)
        else:
            found = _by_cycle(arrived, event.cycle, stretches, current, head, explained, max_gap)
        if isinstance(found, Placed):
            stretch = stretches[found.stretch]
            at_end = found.stretch < len(stretches) - 1 and found.length == len(stretch.rows)
            if at_end and event.ends_life and event.kind != "restart" and not event.component:
                explained.add(found.stretch)
            heard_since = bool(stretches[-1].rows[-1] >= arrived.after)
            found = Placed(found.event, found.stretch, found.length, found.pending, heard_since, arrived.echo)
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


def _by_time(arrived: ArrivedEvent, time: float, stretches: _Spans) -> Placed | str:
    event, last = arrived.event, len(stretches) - 1
    at = max(0, int(stretches.first_times.searchsorted(time, "right")) - 1)
    length = int(np.searchsorted(stretches[at].times, time, "right"))
    # A record is seldom timed to the cycle, so a restart close by is the place that it means.
    if event.ends_life:
        just_after = length <= ADJACENT and (time - stretches[at].times[0] < DAY)
        if at < last and len(stretches[at].rows) - length <= ADJACENT:
            length = len(stretches[at].rows)
        elif at and just_after and event.cycle == NO_CYCLE:
            at, length = at - 1, len(stretches[at - 1].rows)
    stretch = stretches[at]
    is_unseen = stretch.is_outage(length) or not (at or length)
    if (
        event.kind in ("sensor_replaced", "accept")
        and is_unseen
        and stretch.times[length] - time > LONGEST_WAIT
    ):
        return RAN_UNSEEN  # it would excuse whatever has gone wrong since
    # Our clock can say that it is still to come only if the engine's own times agree with that clock.
    head = int(stretch.arrived.searchsorted(arrived.after))
    newest_then = stretch.times[head - 1] if head else -inf
    if time - stretch.times[-1] > ADJACENT * np.ptp(stretch.times[-ADJACENT:]):  # far beyond every reading
        newest_then = min(newest_then, stretch.times[0])
    is_ahead = bool(time > arrived.received + CLOCK_SKEW >= newest_then)
    pending = at == last and length == len(stretch.rows) and is_ahead
    if event.cycle != NO_CYCLE and not pending:
        return _at_cycle(event, event.cycle, stretches, at, length)
    # A new sensor counts from its own cycle. An ending names the life's last.
    counter = stretch.counter_at(length, time)
    return Placed(replace(event, cycle=max(0, counter + (not event.ends_life))), at, length, pending)


def _within_day(midnight: float, received: float, stretches: _Spans) -> float:
    """A date stands for the restart of the counter on that day, or else the longest stop that began in it."""
    times = stretches.times
    first, stop = np.searchsorted(times, [midnight, min(midnight + DAY, received)])
    if first >= stop:
        return midnight
    following = max(int(stretches.first_times.searchsorted(midnight)), 1)
    if following < len(stretches) and stretches[following - 1].times[-1] < midnight + DAY:
        return float(stretches[following - 1].times[-1])
    pauses = np.diff(times[first : stop + 1], append=np.inf)[: stop - first]
    return float(times[stop - 1 - np.argmax(pauses[::-1] >= 0.9 * pauses.max())])


def _by_cycle(
    arrived: ArrivedEvent,
    cycle: int,
    stretches: _Spans,
    current: int,
    head: int,
    explained: set[int],
    max_gap: int,
) -> Placed | str:
    """`current` is the stretch that was the newest when the event came, and `head` how long it was."""
    event, counters = arrived.event, stretches[current].counters
    ahead = cycle - (int(counters[head - 1]) if head else int(counters[0]) - 1)
    distances = np.abs(cycle - stretches.last_counters)
    close = np.flatnonzero(distances <= ADJACENT)
    middle = int(close.searchsorted(current))
    ends = [(int(distances[at]), at) for at in close[max(middle - NEAREST, 0) : middle + NEAREST].tolist()]
    if arrived.echo:
        exact = [at for distance, at in ends if not distance and at not in explained and at >= current - 1]
        return _at_cycle(event, cycle, stretches, exact[0]) if exact and event.ends_life else REPEATED
    if event.ends_life and ends:
        taken, distance, _, at = min((at in explained, off, abs(at - current), at) for off, at in ends)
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
