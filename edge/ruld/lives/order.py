"""Puts readings in the order in which they were measured, and finds the repeats.

Times decide. A reading with no time follows all that arrived before it, until its counter says more.
"""

from dataclasses import dataclass

import numpy as np

from ruld.domain.readings import CLOCK_SKEW
from ruld.lives.arrivals import ADJACENT, Arrivals


@dataclass(frozen=True)
class Order:
    rows: np.ndarray  # all but the repeats
    times: np.ndarray  # for every row: its stated time, or NaN where that is not credible
    moments: np.ndarray  # for every row: what it was sorted by


def put_in_order(arrivals: Arrivals) -> Order:
    counters, times = arrivals.counters, arrivals.times
    moments = _moments(arrivals)
    rows = np.flatnonzero(~find_repeats(arrivals))
    order = _sorted(rows, counters, times, moments)
    if slips := _clock_slips(order, rows, counters, times):
        times = times.copy()
        for place in slips:
            _follow_the_counter(arrivals, rows, place, times, moments)
        order = _sorted(rows, counters, times, moments)
    return Order(order, times, moments)


def _moments(arrivals: Arrivals) -> np.ndarray:
    """Until an engine states a time, its readings are placed by our clock."""
    times, untimed = arrivals.times, np.isnan(arrivals.times)
    if not untimed.any():
        return times.copy()
    first = len(times) if untimed.all() else int(untimed.argmin())
    known = np.where(untimed, -np.inf, times)
    known[:first] = arrivals.received[:first]
    if 0 < first < len(times) and 0 < arrivals.counters[first] - arrivals.counters[first - 1] <= ADJACENT:
        known[:first] = known[:first].clip(max=np.nextafter(times[first], 0))
    return np.where(untimed, np.maximum.accumulate(known), times)


def twins(arrivals: Arrivals, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, the place among them of the first with the same counter and values."""
    first = np.arange(len(rows))
    _, group, sizes = np.unique(arrivals.counters[rows], return_inverse=True, return_counts=True)
    if len(shared := np.flatnonzero(sizes[group] > 1)):
        first[shared] = shared[_first_alike(group[shared], arrivals.fingerprints(rows[shared]))]
    return first


def _first_alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each pair, the place of the first that equals it."""
    order = np.lexsort((other, one))
    one, other = one[order], other[order]
    fresh = np.ones(len(order), bool)
    fresh[1:] = (one[1:] != one[:-1]) | (other[1:] != other[:-1])
    first = np.empty_like(order)
    first[order] = order[fresh][np.cumsum(fresh) - 1]
    return first


def find_repeats(arrivals: Arrivals) -> np.ndarray:
    """Of two readings with one cycle and time, the first stands. Without a time, values tell a repeat."""
    counters, times = arrivals.counters, arrivals.times
    rows = np.arange(len(counters))
    if (np.diff(counters) > 0).all() or (np.diff(times) > 0).all():
        return np.zeros(len(rows), bool)
    repeats = _first_alike(counters, times) != rows
    if (untimed := np.isnan(times)).any():
        asked = np.flatnonzero(np.isin(counters, counters[untimed]))
        first = asked[twins(arrivals, asked)]
        repeats[asked] |= (first != asked) & (untimed[asked] | untimed[first])
    return repeats


def _sorted(rows: np.ndarray, counters: np.ndarray, times: np.ndarray, moments: np.ndarray) -> np.ndarray:
    if (np.diff(times[rows]) > 0).all():
        return rows
    untimed = np.isnan(times[rows])
    order = rows[np.lexsort((np.where(untimed, rows, counters[rows]), untimed, moments[rows]))]
    # Where times are only dates, a counter may restart among readings that share one.
    stamps = times[order]
    for place in np.flatnonzero((stamps[1:] == stamps[:-1]) & (np.diff(counters[order]) > ADJACENT)) + 1:
        start, stop = np.flatnonzero(stamps == stamps[place])[[0, -1]] + (0, 1)
        if start and counters[order[place - 1]] < counters[order[start - 1]] < counters[order[place]]:
            order[start:stop] = np.roll(order[start:stop], start - place)
    return order


def _clock_slips(order: np.ndarray, rows: np.ndarray, counters: np.ndarray, times: np.ndarray) -> list[int]:
    """Places in `rows` where the counter goes on, the time goes back, and to believe it strands both."""
    steps = np.diff(counters[rows])
    usual = (steps == 1) | ((steps > 0) & (steps == np.roll(steps, 1)))
    if not len(places := np.flatnonzero(usual & (np.diff(times[rows]) < 0))):
        return []
    step_after, step_before = np.zeros((2, len(counters)), np.int64)
    step_after[order[:-1]] = step_before[order[1:]] = np.diff(counters[order])
    neighbours = np.stack((step_after[rows[places]], step_before[rows[places + 1]]))
    stranded = ((neighbours <= 0) | (neighbours > steps[places])).all(axis=0)
    return (places[stranded] + 1).tolist()


def _follow_the_counter(
    arrivals: Arrivals, rows: np.ndarray, place: int, times: np.ndarray, moments: np.ndarray
) -> None:
    """Set aside the times on the wrong side of a slip. Those rows then keep their order of arrival."""
    counters, ahead = arrivals.counters, arrivals.times > arrivals.received + CLOCK_SKEW
    before, after = rows[place - 1], rows[place]
    if np.isnan(times[[before, after]]).any():
        return
    earlier = rows[:place]
    sane = np.flatnonzero(~(times[earlier] > times[after]))
    leap = sane[-1] + 1 if len(sane) else 0
    # The clock had leapt ahead if ours says so, or if it has come back to where it would have been.
    came_back = leap > 0 and times[rows[leap]] - times[after] > times[after] - moments[rows[leap - 1]]
    if came_back or (ahead[before] and not ahead[after]):
        moved, moment = earlier[leap:].tolist(), moments[rows[leap - 1]] if leap else -np.inf
    else:
        moved, moment = [after], times[before]
        for row in rows[place + 1 :].tolist():
            since = times[row] - times[moved[-1]]
            goes_on = 0 < counters[row] - counters[moved[-1]] <= ADJACENT
            if since >= 0 and times[row] <= moment and (goes_on or since < moment - times[row]):
                moved.append(row)
    times[moved], moments[moved] = np.nan, moment
