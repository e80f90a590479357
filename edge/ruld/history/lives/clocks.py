"""Judges readings' clocks, and so puts readings in the order in which they were measured.

A reading that is dated before one that arrived earlier is *overtaken*. Either it is late, or a clock has
slipped. The counter decides: it is believed to be late unless it goes on much better from where it arrived
than from where its time would put it. A reading from a clock that has slipped counts as having no time.
"""

from dataclasses import dataclass
from functools import partial
from math import inf

import numpy as np

from ruld.domain.readings import CLOCK_RESET, CLOCK_SKEW, DAY
from ruld.history.lives.arrivals import (
    ADJACENT,
    BREAK,
    CONFIRMING,
    GAP,
    PERSISTENT,
    Arrivals,
    run_lengths,
)

SLIP = 1.2  # the cost of doubting a clock: dearer than lost readings, cheaper than a break in the counter
FROM_ANOTHER_AGE = 3.0  # of believing times that lie years before the next
KEEPS_PACE = 1.5  # of taking readings for a backlog that arrive no faster than they were measured
PACE_TOLERANCE = 0.2  # by which two clocks may differ over a stretch, and still keep pace
LEAP = 28 * DAY  # so long a step into the future is no pause


@dataclass(frozen=True)
class Order:
    rows: np.ndarray
    movable: np.ndarray  # for each of those: no time says that it was measured after the one before
    times: np.ndarray  # for every row: its stated time, or NaN where that is not credible
    moments: np.ndarray  # for every row: when it was most likely measured


def put_in_order(arrivals: Arrivals, rows: np.ndarray, renews: np.ndarray, max_gap: int) -> Order:
    """`renews` says, for every row, whether it arrived as the first of a life that an ending began."""
    times = np.full(len(arrivals.times), np.nan)
    times[rows] = arrivals.times[rows]
    movable = np.zeros(len(rows), bool)
    if not (np.diff(times[rows], prepend=-inf) > 0).all():
        live = rows[~(np.isnan(times) | arrivals.imported)[rows]]
        leapt, slipped = _wrong_clocks(arrivals, live, renews, max_gap)
        if leapt.any():  # those hid from view all that came after them
            times[live[leapt]], live = np.nan, live[~leapt]
            slipped = np.logical_or(*_wrong_clocks(arrivals, live, renews, max_gap))
        times[live[slipped]] = np.nan
        rows = rows[np.lexsort((np.isnan(times[rows]), _anchors(arrivals, times)[rows]))]
        movable = (np.diff(times[rows], prepend=-inf) == 0) | np.isnan(times[rows])
    moments = np.full(len(times), np.nan)
    moments[rows] = _moments(arrivals.times[rows], times[rows], arrivals.received[rows])
    return Order(rows, movable, times, moments)


def _wrong_clocks(
    arrivals: Arrivals, rows: np.ndarray, renews: np.ndarray, max_gap: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which of `rows` are from a clock that had leapt ahead, and which from one that has slipped back."""
    times = arrivals.times[rows]
    overtaken = times < np.maximum.accumulate(times)
    if not overtaken.any():
        return overtaken, overtaken
    judge = partial(
        _judge_blocks, arrivals, rows, overtaken, renews, _Links(arrivals.counters[rows], max_gap)
    )
    leapt, slipped = judge(np.zeros(overtaken.sum(), int))
    if (passes := _passes(times[overtaken])).any():
        slipped |= judge(passes)[1]
    return leapt, slipped


def _passes(times: np.ndarray) -> np.ndarray:
    """Numbers the stretches between falls of the time, as at each power cut of a clock with no battery."""
    steps = np.diff(times)
    has_run = np.append(False, run_lengths(steps >= 0)[:-1] >= PERSISTENT)[: len(steps)]
    return np.append(0, np.cumsum(has_run & (steps < -CLOCK_SKEW)))


def _judge_blocks(
    arrivals: Arrivals,
    rows: np.ndarray,
    overtaken: np.ndarray,
    renews: np.ndarray,
    link: "_Links",
    passes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A block is the overtaken rows of one pass that are dated between two rows that came in their turn."""
    times, received = arrivals.times[rows], arrivals.received[rows]
    leapt, slipped = np.zeros((2, len(rows)), bool)
    late, in_turn = np.flatnonzero(overtaken), np.flatnonzero(~overtaken)
    order = np.lexsort((times[late], passes))
    by_time = late[order]
    holes = times[in_turn].searchsorted(times[by_time], "right")
    starts = np.flatnonzero(np.diff(holes, prepend=-1) | np.diff(passes[order], prepend=-1))
    stops = np.append(starts[1:], len(by_time))
    first, last = by_time[starts], by_time[stops - 1]
    earlier, later = np.append(in_turn, -1)[holes[starts] - 1], in_turn[holes[starts]]
    opener = np.minimum.reduceat(by_time, starts)
    head, next_head = np.append(in_turn, -1)[in_turn.searchsorted(opener) + np.array([[-1], [0]])]

    as_dated = np.minimum(link(earlier, first) + link(last, later) - link(earlier, later), BREAK + GAP)
    as_dated += FROM_ANOTHER_AGE * (times[later] - times[last] > CLOCK_RESET)
    as_dated += KEEPS_PACE * ((stops - starts >= CONFIRMING) & keep_pace(times, received, first, last))
    onto_head = np.minimum(link(head, first), link(opener - 1, first)) * ~renews[rows[opener]]
    as_arrived = SLIP + np.maximum(onto_head + link(last, next_head) - link(head, next_head), 0)
    # Arrival is no evidence for rows that came in no order, nor are ruld's own numbers unless they go on.
    hops = np.append(0, np.cumsum(np.abs(np.diff(by_time))))
    is_wrong = (as_arrived < as_dated) & (hops[stops - 1] - hops[starts] <= PERSISTENT * (stops - starts))
    is_wrong &= received[opener] >= received[head]  # else it was only logged later
    if arrivals.numbered is not None:
        is_wrong &= ~arrivals.numbered[rows[first]] | (onto_head == 0)

    # The fault is with the rows that overtook the block, if its clock has only come back to where it was.
    lag = received - times
    returns = (earlier >= 0) & (times[later] - times[first] > times[first] - times[earlier])
    was_ahead = (lag[head] < -CLOCK_SKEW) & (lag[first] >= -CLOCK_SKEW) & (lag[first] < -lag[head])
    has_leapt = is_wrong & (returns | (was_ahead & (earlier < 0))) & (np.abs(lag[head]) > CLOCK_SKEW)
    for start, stop in zip(later[has_leapt].tolist(), (head[has_leapt] + 1).tolist(), strict=True):
        leapt[start:stop] = ~overtaken[start:stop]
    slipped[by_time] = np.repeat(is_wrong & ~has_leapt, stops - starts)
    slipped[1:] |= slipped[:-1] & (np.diff(np.maximum.accumulate(times)) == 0) & ~overtaken[1:]  # a tie
    return leapt, slipped


class _Links:
    """What it costs to put one row just after another. Row -1 is none, and costs nothing."""

    def __init__(self, counters: np.ndarray, max_gap: int) -> None:
        self.counters, self.max_gap = np.append(counters, -1), max_gap
        steps = np.diff(np.unique(counters))
        self.usual = np.median(steps) if len(steps) else 1
        repeats = run_lengths((np.diff(counters) == 0) & (counters[1:] >= 0)) >= CONFIRMING
        self.stuck = np.append(np.append(repeats, False) | np.append(False, repeats), False)

    def __call__(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        one, other = self.counters[before], self.counters[after]
        step = other - one
        # A counter can stick at any number, but one that stuck at 0 does not lead on to a first cycle.
        is_free, is_break = (one < 0) | (other < 0) | self.stuck[after], (step <= 0) | self.stuck[before]
        cases = is_free, is_break, step <= ADJACENT * self.usual, step <= self.max_gap
        return np.select(cases, (0, BREAK, 0, GAP), BREAK)


def keep_pace(times: np.ndarray, received: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Whether as much time passed between two rows by our clock as by theirs."""
    with np.errstate(invalid="ignore"):
        stated, ours = times[last] - times[first], received[last] - received[first]
    return (stated > 1) & (np.abs(ours - stated) < PACE_TOLERANCE * stated)


def _anchors(arrivals: Arrivals, times: np.ndarray) -> np.ndarray:
    """What each row is sorted by. Until an engine states a time, its readings are placed by our clock."""
    untimed = np.isnan(times)
    first = len(times) if untimed.all() else int(untimed.argmin())
    known = np.where(untimed, -inf, times)
    known[:first] = np.where(np.isnan(arrivals.times[:first]), arrivals.received[:first], -inf)
    if 0 < first < len(times) and _goes_on(arrivals, first):
        known[:first] = known[:first].clip(max=np.nextafter(times[first], 0))
    return np.where(untimed, np.maximum.accumulate(known), times)


def _goes_on(arrivals: Arrivals, row: int) -> bool:
    """Whether an engine's first reading with a time follows those without, and is not their history."""
    return bool(0 < arrivals.counters[row] - arrivals.counters[row - 1] <= ADJACENT)


def _moments(stated: np.ndarray, believed: np.ndarray, received: np.ndarray) -> np.ndarray:
    """For rows in order. A time that is wrong, missing or frozen says nothing of when a row was measured.

    Such a row is dated by our clock if the engine was being heard live, and else by its usual pace.
    """
    places, steps = np.arange(len(stated)), np.diff(believed, prepend=-inf)
    is_ahead = (believed > received + CLOCK_SKEW) & (received > -inf)
    is_paced = np.zeros(len(stated), bool)
    if is_ahead.any():  # a replay may run ahead of our clock, but neither slowly nor by a leap
        is_paced[:-1] = is_ahead[:-1] & keep_pace(believed, received, places[:-1], places[1:])
        is_leap = (steps > LEAP) & (steps < inf) & ~np.roll(is_ahead, 1) & (steps > ADJACENT * _pace(stated))
        is_ahead &= np.logical_or.accumulate(is_ahead & (is_paced | is_leap))
    tells = ~np.isnan(believed) & (steps != 0) & ~is_ahead
    if tells.all():
        return believed
    last = np.maximum.accumulate(np.where(tells, places, -1))
    with np.errstate(invalid="ignore"):
        is_live = (last < 0) | ~(np.abs(received - believed)[last] > CLOCK_SKEW)
    is_live |= is_ahead & np.logical_or.accumulate(is_paced)
    guesses = np.where(
        is_live & (received > -inf), received, believed[last] + (places - last) * _pace(stated)
    )
    guesses = np.where((last < 0) & (received == -inf), -inf, guesses)
    following = np.fmin.accumulate(np.where(tells, believed, np.nan)[::-1])[::-1]
    return np.where(tells, believed, np.fmin(guesses, np.nextafter(following, -inf)))


def _pace(stated: np.ndarray) -> float:
    """The usual time from one reading to the next, though several may share a date."""
    changes = np.flatnonzero(np.diff(stated, prepend=-inf) > 0)
    steps = np.diff(stated[changes]) / np.diff(changes)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
