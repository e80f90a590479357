"""Orders readings that no time tells apart. They keep their order of arrival, unless they fill a hole.

Readings are gathered into passes of the counter, in which no number comes twice. A reading whose number is
not above its pass's highest is late if that number is free. A few numbers that are taken begin a new pass.
Whatever is not moved stays where it arrived, for `counter` to judge.

Low numbers that have not joined up with the rest may be a backlog or the present. Until the higher ones go
on, they are taken for the present, and that is called a doubt.
"""

from dataclasses import dataclass, field

import numpy as np

from ruld.history.lives.arrivals import ADJACENT, ANOTHER_COUNTER, CONFIRMING, PERSISTENT


@dataclass
class _Pass:
    """All numbers in its lists are places."""

    is_renewal: bool = False
    course: list[int] = field(default_factory=list)  # each had the highest number so far
    jumps: list[int] = field(default_factory=list)  # where in `course` the number leapt
    late: list[int] = field(default_factory=list)
    taken: set[int] = field(default_factory=set)  # numbers

    def is_near(self, number: int, side: int) -> bool:
        return any(number + side * step in self.taken for step in range(1, ADJACENT + 1))

    def has_hole(self, first: int, last: int) -> bool:
        return (
            self.taken.isdisjoint(range(first, last + 1))
            and self.is_near(first, -1)
            and self.is_near(last, 1)
        )


def place_backlogs(
    counters: np.ndarray, movable: np.ndarray, marks: np.ndarray, max_gap: int
) -> tuple[np.ndarray, bool]:
    """The places in their new order, and whether the newest are in doubt."""
    position = np.arange(len(counters), dtype=float)
    if not movable.any() or (np.diff(counters) >= 0).all():
        return position.astype(np.int64), False
    walk = _Walk(counters, movable, marks, max_gap)
    place = 0
    while place < len(counters):
        place = walk.take(place)
    for each in walk.passes:
        if each.late and each.course:
            course, late = np.array(each.course), _connected(each, counters, each is not walk.passes[-1])
            position[late] = np.append(course - 0.5, course[-1] + 0.25)[
                counters[course].searchsorted(counters[late])
            ]
    return np.lexsort((counters, position)), walk.in_doubt


def _connected(own: _Pass, counters: np.ndarray, is_ended: bool) -> np.ndarray:
    """Of a pass's late places, the first with each free number, unless that lies far outside the pass."""
    course, late = counters[own.course], np.sort(own.late)
    numbers, first = np.unique(counters[late], return_index=True)
    is_free = ~np.isin(numbers, course) & (numbers > 0)  # a counter that is cleared shows 0
    numbers, late = numbers[is_free], late[first[is_free]]
    below, above = numbers[numbers < course[0]][::-1], numbers[numbers > course[-1]]
    reach = ANOTHER_COUNTER if len(below) >= CONFIRMING else PERSISTENT
    onward = ADJACENT if is_ended else int(len(above) >= CONFIRMING)
    low = len(below) - np.logical_and.accumulate(-np.diff(below, prepend=course[0]) <= reach).sum()
    high = len(above) - np.logical_and.accumulate(np.diff(above, prepend=course[-1]) <= onward).sum()
    return late[low : len(late) - high]


class _Walk:
    """Each method that takes readings returns the next place."""

    def __init__(self, counters: np.ndarray, movable: np.ndarray, marks: np.ndarray, max_gap: int) -> None:
        self.numbers: list[int] = counters.tolist()
        self.movable, self.marks, self.max_gap = movable.tolist(), marks.tolist(), max_gap
        steps = np.diff(counters)
        self.breaks = np.append(np.flatnonzero((steps <= 0) | (steps > ADJACENT)) + 1, len(counters))
        self.passes, self.in_doubt = [_Pass()], False

    def take(self, place: int) -> int:
        own = self.passes[-1]
        if not own.course:
            return self._go_on(place)
        if self._renews(place):
            return self._begin(place, is_renewal=True)
        if self._ends_an_excursion(place):
            self.passes.pop()
            return self._go_on(place)
        if self.numbers[place] > self._top(own):
            return self._from_the_pass_before(place) or self._go_on(place)
        if undone := self._jump_undone_at(place):
            self._give_up(*undone)
            return self._go_on(place)
        return self._detour(place)

    def _top(self, own: _Pass) -> int:
        return self.numbers[own.course[-1]]

    def _run_end(self, place: int) -> int:
        return int(self.breaks[self.breaks.searchsorted(place, "right")])

    def _renews(self, place: int) -> bool:
        number = self.numbers[place]
        return bool(self.marks[place]) and not (
            self.movable[place] and self.passes[-1].has_hole(number, number)
        )

    def _begin(self, place: int, is_renewal: bool = False) -> int:
        self.passes.append(_Pass(is_renewal))
        return self._go_on(place)

    def _go_on(self, place: int) -> int:
        own, stop = self.passes[-1], self._run_end(place)
        if own.course and self.numbers[place] - self._top(own) > PERSISTENT:
            own.jumps.append(len(own.course))
        own.course += range(place, stop)
        own.taken.update(self.numbers[place:stop])
        return stop

    def _ends_an_excursion(self, place: int) -> bool:
        own, number = self.passes[-1], self.numbers[place]
        if len(self.passes) < 2 or own.is_renewal or 0 < number - self._top(own) <= ADJACENT:
            return False
        return 0 < number - self._top(self.passes[-2]) <= len(own.course) + ADJACENT <= PERSISTENT + ADJACENT

    def _from_the_pass_before(self, place: int) -> int | None:
        own, numbers, stop = self.passes[-1], self.numbers, self._run_end(place)
        first, last = numbers[place], numbers[stop - 1]
        if len(self.passes) < 2 or first - self._top(own) <= ADJACENT:
            return None
        before = self.passes[-2]
        ahead = first - self._top(before)
        returns = stop < len(numbers) and 0 < numbers[stop] - self._top(own) <= ADJACENT
        goes_on = stop < len(numbers) and 0 < numbers[stop] - last <= PERSISTENT
        was_last = 0 < ahead <= ADJACENT and (returns or (own.is_renewal and stop - place < CONFIRMING))
        if self.movable[place] and not goes_on and (was_last or before.has_hole(first, last)):
            before.taken.update(numbers[place:stop])
            before.late += range(place, stop)
            return stop
        return None

    def _jump_undone_at(self, place: int) -> tuple[int, bool] | None:
        """The leap that the counter comes back from here, and whether it leaves a hole of just that size."""
        own, numbers = self.passes[-1], self.numbers
        for jump in reversed(own.jumps[-CONFIRMING:]):
            start, left_at = own.course[jump], numbers[own.course[jump - 1]]
            leap, ahead, count = numbers[start] - left_at, numbers[place] - left_at, place - start
            if not 0 < ahead < leap:
                continue
            # A backlog leaves no hole for the readings that overtook it. Wrong numbers do.
            is_exact = ahead - 1 in (count, self._top(own) - numbers[start] + 1)
            is_brief = count <= (PERSISTENT if leap > self.max_gap else CONFIRMING - 1)
            is_wild = leap > ANOTHER_COUNTER and (count < CONFIRMING or ahead <= count + self.max_gap)
            if is_exact or (2 * ahead < leap and (is_wild or (is_brief and ahead <= count + PERSISTENT))):
                return jump, is_exact
        return None

    def _give_up(self, jump: int, are_misnumbered: bool) -> None:
        own = self.passes[-1]
        given_up = own.course[jump:]
        del own.course[jump:], own.jumps[own.jumps.index(jump) :]
        own.taken.difference_update(self.numbers[each] for each in given_up)
        own.late += [each for each in given_up if self.movable[each] and not are_misnumbered]

    def _detour(self, start: int) -> int:
        """Takes readings until the counter is above its highest again, or shows that it has started anew."""
        own, numbers = self.passes[-1], self.numbers
        top, met, stop = self._top(own), set(), start
        clashes: list[int] = []
        while stop < len(numbers) and len(clashes) < CONFIRMING:
            number = numbers[stop]
            is_lone = number - top > self.max_gap and min(numbers[stop : stop + 2]) <= top
            returns = (number > top and not is_lone) or (
                stop - start < CONFIRMING and self._jump_undone_at(stop)
            )
            if stop > start and (returns or self._renews(stop)):
                break
            if number in own.taken or number in met or not self.movable[stop]:
                clashes.append(stop)
            met.add(number)
            stop += 1
        anew = None
        if len(clashes) == CONFIRMING or (clashes and stop == len(numbers)):
            anew = self._stream_start(start, clashes[0])
        elif stop == len(numbers):
            anew = self._unjoined(start, met)
        elif stop - start >= CONFIRMING and numbers[stop] - top == stop - start + 1 and clashes:
            return stop
        late = [each for each in range(start, anew or stop) if self.movable[each] and numbers[each] < top]
        own.late += [each for each in late if numbers[each] not in own.taken]
        own.taken.update(numbers[each] for each in late)
        return stop if anew is None else self._begin(anew)

    def _stream_start(self, start: int, place: int) -> int:
        """The first of the readings that led up to this one, some of whose numbers happened to be free."""
        while place > start and 0 < self.numbers[place] - self.numbers[place - 1] <= PERSISTENT:
            place -= 1
        return place

    def _unjoined(self, start: int, met: set[int]) -> int | None:
        """The first of the newest readings that lie below all the pass's, if there are enough to count."""
        own, numbers = self.passes[-1], self.numbers
        lowest = min((each for each in own.taken if own.is_near(each, 1)), default=min(own.taken))  # no stray
        while lowest - 1 in met and len(self.passes) == 1:  # history from before the engine was first seen
            lowest -= 1
        low = [place for place in range(start, len(numbers)) if numbers[place] < lowest]
        if len(low) < CONFIRMING or numbers[low[-1]] <= numbers[low[0]]:
            return None
        self.in_doubt = len(own.course) >= CONFIRMING and lowest - numbers[low[-1]] <= ANOTHER_COUNTER
        return low[0]
