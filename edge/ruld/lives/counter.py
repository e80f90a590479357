"""Reads an engine's counter as evidence: which readings belong together, and how many cycles part them.

It walks readings in order of time, and splits them into counts: stretches between restarts of the counter.
- A counter that jumps far, or goes back, is believed once three readings agree. Until then they are held.
- If it returns to where it had left off, what came between was an excursion. Those readings are renumbered
  where they exactly fill the hole, and are strays where they do not, as when another engine borrows the id.
- A counter that sticks, rolls over, slips back by less than half or keeps jumping far does not end a count.
- A reading with no time is late if its count has a hole for it.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

import numpy as np

from ruld.domain.lives import LATEST_START
from ruld.lives.arrivals import ADJACENT, CONFIRMING

MOST_HELD = 8
MOST_FORKS = 64  # places that a counter may return to
SHORT_EXCURSION = 10  # readings; a return from one so short needs no confirming
ANOTHER_COUNTER = 1000  # cycles; readings so far apart are no backlog of one another
ROLLOVERS = (2**8, 2**15, 2**16, 2**31, 2**32, *(10**digits for digits in range(3, 10)))

# How many cycles from a restart between these two places an event says that a life ended, if one does.
Explain = Callable[[int, int], float]


@dataclass(frozen=True)
class Count:
    places: np.ndarray  # in the order that was walked
    cycles: np.ndarray  # strictly ascending; the counter's own numbers until it first goes wrong


@dataclass(frozen=True)
class Counted:
    counts: list[Count]
    counters: np.ndarray  # for every place, with the missing ones filled in
    held: list[int]
    rival: Count | None  # another way to read the last count, where nothing can decide between them
    went_back: bool  # other than at an event
    plain: bool  # nothing but steps forward of up to max_gap


def read_counter(counters: np.ndarray, times: np.ndarray, max_gap: int, explain: Explain) -> Counted:
    counters, steps = counters.copy(), np.diff(counters)
    if not len(counters) or (counters[0] >= 0 and ((steps > 0) & (steps <= max_gap)).all()):
        counts = [Count(np.arange(len(counters)), counters)] if len(counters) else []
        return Counted(counts, counters, [], None, False, True)
    for place in np.flatnonzero(counters < 0).tolist():
        counters[place] = counters[place - 1] + 1 if place else 1
    steps = np.diff(counters)
    steady = (steps > 0) & ((steps <= ADJACENT) | (steps == np.concatenate(([0], steps[:-1]))))
    starts = [0, *(np.flatnonzero(~steady) + 1).tolist(), len(counters)]
    walk = _Walk(counters.tolist(), times, max_gap, explain)
    for start, stop in pairwise(starts):
        walk.take(range(start, stop))
    kept, rival = walk.finish()
    counts = [walk.count(places) for places in kept]
    return Counted(counts, counters, walk.held, walk.count(rival) if rival else None, walk.went_back, False)


@dataclass
class _Fork:
    """Where the counter left its course."""

    count: int
    place: int  # the last before it did
    following: int
    step: int
    kept: int  # readings so far, in all counts


@dataclass
class _Walk:
    """A run is readings whose counter goes steadily on. All numbers in lists are places."""

    counter: list[int]
    times: np.ndarray
    max_gap: int
    explain: Explain
    counts: list[list[int]] = field(default_factory=list)
    held: list[int] = field(default_factory=list)
    forks: list[_Fork] = field(default_factory=list)
    advances: dict[int, int] = field(default_factory=dict)  # cycles since the place before, if not as counted
    slips: set[int] = field(default_factory=set)
    kept: int = 0
    went_back: bool = False

    def take(self, run: range) -> None:
        while run and self.counts and np.isnan(self.times[run[0]]) and self._take_late(run):
            run = run[1:]
        if not run:
            return
        if not self.counts:
            self._extend(list(run), restart=True)
            return
        top, first = self.counts[-1][-1], self.counter[run[0]]
        step, ahead = self._step(), first - self.counter[top]
        is_stuck = ahead == 0 and top in self.slips
        if (
            ahead <= 0
            and not is_stuck
            and LATEST_START < self.counter[top] < self.counter[run[:CONFIRMING][-1]]
        ):
            if not self._return(run):
                self._confirm(list(run))  # it soon goes on from the newest, so it is no restart
        elif first <= max(LATEST_START, step) and ahead <= 0 and self.explain(top, run[0]) <= self.max_gap:
            if len(run) >= CONFIRMING:  # there is no going back past a confirmed ending
                self.forks = []
            self._extend([p for p in self.held[-2:] if 0 < first - self.counter[p] <= 2] + list(run), True)
        elif self._return(run):
            return
        elif 0 < ahead <= max(self.max_gap, ADJACENT * step) or self._had_time(run[0], ahead):
            self._go_on(list(run), fork=ahead > ADJACENT * step)
        elif is_stuck:
            self._slip(list(run))
        else:
            self._hold(run)

    def _step(self, but_last: int = 0) -> int:
        """The counter's usual step, of late."""
        recent = [self.counter[place] for place in self.counts[-1][-4 - but_last : -but_last or None]]
        return min((b - a for a, b in pairwise(recent) if b > a), default=1)

    def _had_time(self, place: int, ahead: int) -> bool:
        """Whether the engine, at twice its pace so far, could have run so many cycles since."""
        first, top = self.counts[-1][0], self.counts[-1][-1]
        cycles, took = self.counter[top] - self.counter[first], self.times[top] - self.times[first]
        since = self.times[place] - self.times[top]
        return ahead > 0 and cycles >= CONFIRMING and 2 * since * cycles >= ahead * took > 0

    def _extend(self, places: list[int], restart: bool = False, fork: bool = True) -> None:
        if fork and self.counts:
            self.forks.append(
                _Fork(len(self.counts) - 1, self.counts[-1][-1], places[0], self._step(), self.kept)
            )
            del self.forks[:-MOST_FORKS]
        if restart:
            self.counts.append([])
        self.counts[-1] += places
        self.kept += len(places)
        self.held = []

    def _go_on(self, run: list[int], fork: bool = False) -> None:
        """The run continues the last count. What is held came between."""
        top, step = self.counts[-1][-1], self._step()
        if self.held and self.counter[run[0]] - self.counter[top] == (len(self.held) + 1) * step:
            self.advances |= dict.fromkeys([*self.held, run[0]], step)
            run, fork = self.held + run, False
        self._extend(run, fork=fork)

    def _slip(self, places: list[int]) -> None:
        self.advances[places[0]] = self._step()
        stuck = self.counts[-1][-1] in self.slips
        self.slips.add(places[0])
        self.went_back = True
        self._extend(places, fork=not stuck)

    def _return(self, run: range) -> bool:
        """Take the run if the counter has come back to a place that it had left."""
        fork = next((fork for fork in reversed(self.forks) if self._resumes(fork, run)), None)
        if fork:
            self._go_back(fork.count, self.counts[fork.count].index(fork.place) + 1, list(run))
        return fork is not None

    def _resumes(self, fork: _Fork, run: range) -> bool:
        first, left_at, last = self.counter[run[0]], self.counter[fork.place], self.counts[-1][-1]
        ahead, between, top = first - left_at, self.kept - fork.kept + len(self.held), self.counter[last]
        if ahead <= 0 or (fork.count == len(self.counts) - 1 and left_at < top < first):
            return False
        if fork.count == len(self.counts) - 2 and self._may_be_history(self.counts[-1], self.counts[-2]):
            return ahead <= self.max_gap
        short, was_behind = between <= SHORT_EXCURSION, self.counter[fork.following] <= left_at
        fits = ahead == (between + 1) * fork.step
        if not fits:
            near = ahead <= (ADJACENT + between * short) * fork.step and (
                was_behind or between <= self.max_gap
            )
            may_be_new = first <= LATEST_START and between >= CONFIRMING
            if not near or may_be_new or not (short or len(run) >= CONFIRMING):
                return False
        closer = (short and ahead < first - top) or (fits and (short or last in self.slips))
        if 0 < first - top <= self.max_gap and not closer:  # it could as well go on from the newest
            return False
        return between < CONFIRMING or not was_behind or self.explain(fork.place, fork.following) > ADJACENT

    def _go_back(self, count: int, end: int, run: list[int]) -> None:
        between = self.counts[count][end:] + [p for later in self.counts[count + 1 :] for p in later]
        del self.counts[count + 1 :], self.counts[count][end:]
        self.kept -= len(between)
        self.forks = [fork for fork in self.forks if fork.kept < self.kept]
        self.slips.difference_update(between)
        for place in between:
            self.advances.pop(place, None)
        self.held = sorted(between + self.held)
        self.held = [p for p in self.held if not (np.isnan(self.times[p]) and self._fill(count, p))]
        self._go_on(run)

    def _hold(self, run: range) -> None:
        counter, top = self.counter, self.counts[-1][-1]
        untimed, is_ahead = np.isnan(self.times[run[0]]), counter[run[0]] > counter[top]
        if untimed and is_ahead:  # a backlog may come in any order
            ahead = {counter[p]: p for p in reversed([*self.held, *run]) if counter[p] > counter[top]}
            chain = [ahead[cycle] for cycle in sorted(ahead)]
        else:
            chain, reach = list(run), inf if is_ahead else max(self.max_gap, ADJACENT * self._step())
            for place in reversed(sorted(self.held, key=counter.__getitem__) if untimed else self.held):
                if (
                    0 < counter[chain[0]] - counter[place] <= reach
                    and (counter[place] > counter[top]) == is_ahead
                ):
                    chain.insert(0, place)
        if len(chain) >= CONFIRMING:
            self._confirm(chain)
            return
        self.held += run
        stuck = [place for place in self.held if counter[place] == counter[self.held[-1]]]
        if len(stuck) >= CONFIRMING or (len(self.held) >= MOST_HELD and not untimed):
            # Whatever the counter says, these were measured one after another.
            for place in stuck if len(stuck) >= CONFIRMING else self.held:
                counter[place] = counter[place if len(stuck) >= CONFIRMING else top]
                self._slip([place])
        del self.held[:-MOST_HELD]

    def _confirm(self, chain: list[int]) -> None:
        counter, places = self.counter, self.counts[-1]
        first, top, step = counter[chain[0]], counter[places[-1]], self._step()
        explained = self.explain(places[-1], chain[0]) <= ADJACENT
        # One or two readings that the chain contradicts, and whose hole it leaves, were numbered wrongly.
        few = [n for n in range(1, CONFIRMING) if n < len(places)]
        wrong = [n for n in few if first - counter[places[-n - 1]] == (n + 1) * self._step(n)]
        overlap = sum(counter[place] <= top for place in chain[:CONFIRMING])
        if len(places) == 1 and abs(first - top) > ANOTHER_COUNTER and not explained:
            self.counts[-1], self.kept, self.held = chain, self.kept - 1 + len(chain), []
            self.forks = [fork for fork in self.forks if fork.place != places[0]]
        elif first > top:
            self._extend(chain)
        elif overlap < CONFIRMING and top > LATEST_START and wrong and first < top:
            self.held = []
            self._go_back(len(self.counts) - 1, len(places) - wrong[0], chain)
        elif overlap < min(CONFIRMING, len(chain)) and top > LATEST_START:
            self.held = sorted({*self.held, *chain[:overlap]} - set(chain[overlap:]))
            self._go_on(chain[overlap:])
        elif not explained and top + step - first in ROLLOVERS and first < step:
            self._slip(chain)
        elif explained or first <= max(LATEST_START, step) or 2 * first < top:
            self.went_back |= not explained
            self._extend(chain, restart=True)
        else:
            self._slip(chain)

    def _take_late(self, run: range) -> bool:
        """Put the run's first reading, which has no time, in a hole that there is for it."""
        counter, place, last = self.counter, run[0], len(self.counts) - 1
        first, places = counter[place], self.counts[-1]
        top = counter[places[-1]]
        if first > top:
            return (
                first - top > ADJACENT
                and last > 0
                and len(places) >= CONFIRMING
                and self._fill(last - 1, place, narrow=True)
            )
        if any(0 < first - counter[held] <= ADJACENT for held in self.held):
            return False  # it may follow a restart, and only happen to fit
        if first < counter[places[0]]:
            if counter[places[0]] - first > self.max_gap:
                return False
            if first <= LATEST_START and self.explain(places[-1], place) <= self.max_gap:
                return False
        if len(run) >= CONFIRMING:
            if (
                first <= LATEST_START
                and len({counter[p] for p in places} & {counter[p] for p in run}) >= CONFIRMING
            ):
                return False
            # A backlog leaves no hole for the readings that overtook it. Wrong numbers do.
            if self.forks and top - first > ADJACENT:
                fork = self.forks[-1]
                between = self.kept - fork.kept
                if (first - counter[fork.place], place - fork.place) == (
                    (between + 1) * fork.step,
                    between + 1,
                ):
                    return False
        return self._fill(last, place)

    def _fill(self, count: int, place: int, narrow: bool = False) -> bool:
        places, counter, cycle = self.counts[count], self.counter, self.counter[place]
        at = bisect_left(places, cycle, key=counter.__getitem__)
        below = cycle - counter[places[at - 1]] if at else self.max_gap
        above = counter[places[at]] - cycle if at < len(places) else None
        if narrow:
            ends_here = above is None and self.explain(place, self.counts[count + 1][0]) <= ADJACENT
            if not (below <= ADJACENT and (ends_here or (above or self.max_gap) <= ADJACENT)):
                return False
        elif above is None or cycle == 0:
            return False
        if above == 0 or below <= 0 or (above is not None and places[at] in self.advances):
            return False
        places.insert(at, place)
        self.kept += 1
        for fork in self.forks:
            fork.kept += (fork.count, counter[fork.place]) > (count, cycle)
        return True

    def finish(self) -> tuple[list[list[int]], list[int] | None]:
        """Without times, a backlog can look like a wrong counter. Take the likelier; name the other."""
        counts: list[list[int]] = []
        rival = None
        for places in self.counts:
            rival = None
            if counts and self._may_be_history(places, counts[-1]):
                hole = self.counter[counts[-1][0]] - self.counter[places[-1]]
                if hole <= ADJACENT:
                    rival, places = places if hole > 1 else None, places + counts.pop()
                elif hole <= ANOTHER_COUNTER:
                    rival = places + counts[-1]
            elif tail := self._overtaken(places):
                lower, hole = places[:-tail], self.counter[places[-tail]] - self.counter[places[-tail - 1]]
                newer = sum(place > places[-1] for place in lower)
                if hole > ADJACENT and hole + newer > self.max_gap and lower[0] < places[-1]:
                    rival, places = places if tail >= CONFIRMING and hole <= ANOTHER_COUNTER else None, lower
                elif hole > 1:
                    rival = lower
            counts.append(places)
        return counts, rival

    def _may_be_history(self, later: list[int], earlier: list[int]) -> bool:
        below = self.counter[later[-1]] < self.counter[earlier[0]]
        return below and np.isnan(self.times[later[0]]) and self.explain(earlier[-1], later[0]) > self.max_gap

    def _overtaken(self, places: list[int]) -> int:
        """How many readings at the top of a count came before the newest, which ascend below them."""
        newest = max(places)
        at = places.index(newest) + 1
        recent = places[max(0, at - CONFIRMING) : at]
        ascend = len(recent) == CONFIRMING and recent == sorted(recent)
        return len(places) - at if ascend and recent[0] > max(places[at:], default=newest) else 0

    def count(self, places: list[int]) -> Count:
        counters = np.array([self.counter[place] for place in places], np.int64)
        steps = np.diff(counters, prepend=0)
        if self.advances:
            steps[1:] = [
                self.advances.get(p, step) for p, step in zip(places[1:], steps[1:].tolist(), strict=True)
            ]
        steps[1:] = steps[1:].clip(1)
        wide = steps > self.max_gap
        wide[0] &= len(steps) > 1 and steps[0] <= steps[1]
        steps[wide & (np.append(wide[1:], False) | np.append(False, wide[:-1]))] = 1
        return Count(np.array(places), np.cumsum(steps))
