"""Reads an engine's counter as evidence: which readings belong together, and how many cycles part them.

It is given readings in order, and chooses the explanation that needs the fewest accidents. Each kind of
accident has a cost, below, and the cheapest path through the readings wins. Those that the path leaves out
are strays. Where the counter restarts, the path begins a new count.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import inf, log2
from typing import NamedTuple

import numpy as np

from ruld.domain.lives import LATEST_START
from ruld.history.lives.arrivals import ADJACENT, ANOTHER_COUNTER, BREAK, CONFIRMING, GAP, PERSISTENT, STRAY
from ruld.history.lives.endings import PART_RENEWED, RENEWED

RENUMBERING = 0.6  # wrong numbers that exactly fill their hole
RENEWAL = 0.5  # a restart at a recorded ending
LONGEST_LIFE = 100_000  # cycles
LONGEST_EXCURSION = 64  # readings that a step of the path may pass over
MOST_BREAKS = 4000  # of the counter; to weigh every path through more would hold up the daemon
ROLLOVERS = (2**8, 2**15, 2**16, 2**31, 2**32, *(10**digits for digits in range(3, 10)))


@dataclass(frozen=True)
class Count:
    """Readings between restarts of the counter."""

    places: np.ndarray  # in the order that was given
    cycles: np.ndarray  # strictly ascending; the counter's own numbers until it first goes wrong


@dataclass(frozen=True)
class Counted:
    counts: list[Count]
    held: np.ndarray  # the last places, which wait to learn whether they are strays
    plain: bool  # nothing but steps forward of up to max_gap


def fill_missing(counters: np.ndarray) -> np.ndarray:
    """A reading with no counter is the next cycle."""
    if (counters >= 0).all():
        return counters
    places = np.arange(len(counters))
    stated = np.maximum.accumulate(np.where(counters < 0, -1, places))
    return np.where(stated < 0, 0, counters[stated]) + places - stated


def counted_on(counters: np.ndarray, is_numbered: np.ndarray | None) -> np.ndarray:
    """ruld's own numbers never restart. If they go back, they were given under two ids or two rules."""
    if is_numbered is None or not is_numbered.any():
        return counters
    highest = np.maximum(np.maximum.accumulate(np.where(is_numbered, counters, -1)), counters)
    steps = np.where(is_numbered[1:], (counters[1:] - highest[:-1]).clip(1), np.diff(counters))
    return np.cumsum(np.append(counters[0], steps))


def read_counter(counters: np.ndarray, times: np.ndarray, marks: np.ndarray, max_gap: int) -> Counted:
    places, steps = np.arange(len(counters)), np.diff(counters)
    if ((steps > 0) & (steps <= max_gap)).all():
        return Counted([Count(places, counters)] if len(places) else [], places[:0], True)
    if keeps_pace(steps, times):
        return Counted([Count(places, _cycles(np.append(counters[0], steps), max_gap))], places[:0], False)
    kept = _going_on(counters, marks) if (~_steady(counters, max_gap)).sum() > MOST_BREAKS else places
    path = _Path(counters[kept], times[kept], marks[kept], max_gap)
    counts = [Count(kept[each.places], each.cycles) for each in path.counts()]
    return Counted(counts, places[counts[-1].places[-1] + 1 :], False)


def _going_on(counters: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The places of a quick path: from each reading to the first of the next few that goes on from it."""
    hops, endings = np.ones(len(counters), np.int64), np.cumsum(marks > 0)
    for hop in range(PERSISTENT, 0, -1):
        ahead = counters[hop:] - counters[:-hop]
        hops[:-hop][(ahead > 0) & (ahead <= ADJACENT) & (endings[hop:] == endings[:-hop])] = hop
    places, onward = [0], hops.tolist()
    while places[-1] < len(onward):
        places.append(places[-1] + onward[places[-1]])
    return np.array(places[:-1])


def keeps_pace(steps: np.ndarray, times: np.ndarray) -> bool:
    """Whether the clock bears out every step, as it does for a sparse part of a backlog."""
    if len(steps) < CONFIRMING or (steps <= 0).any():
        return False
    paces = np.diff(times) / steps
    return bool(0 < paces.max() <= 2 * paces.min())


def _cycles(steps: np.ndarray, max_gap: int) -> np.ndarray:
    """Of a counter that keeps jumping over max_gap, each reading counts as one cycle."""
    wide = steps > max_gap
    if wide[1:].any():
        wide[0] &= steps[0] <= steps[1]
        steps[wide & (np.append(wide[1:], False) | np.append(False, wide[:-1]))] = 1
    return np.cumsum(steps)


def _steady(counters: np.ndarray, max_gap: int) -> np.ndarray:
    """For each step, whether it is like the one before. A counter may stick, or go in wide steps."""
    steps = np.diff(counters)
    before = np.append(-1, steps[:-1])
    alike = (steps <= ADJACENT * before) & ((steps <= max_gap) | (before <= ADJACENT * steps))
    return ((steps > 0) & ((steps <= ADJACENT) | alike)) | ((steps == 0) & (before == 0))


def _plain_gaps(counters: np.ndarray, max_gap: int) -> np.ndarray:
    """For each step, whether it lies so far from any break that it can only be lost readings."""
    steps = np.diff(counters)
    breaks = np.append(0, np.cumsum((steps <= 0) | (steps > max_gap)))
    near = (np.arange(len(steps)) + np.array([[-LONGEST_EXCURSION], [LONGEST_EXCURSION]])).clip(0, len(steps))
    return breaks[near[0]] == breaks[near[1]]


class _Piece(NamedTuple):
    """Readings that are kept or left out together."""

    start: int
    stop: int
    first: int  # counter
    last: int
    step: int  # the counter's usual one, by its end
    follows: bool  # it goes steadily on from the piece before


class _Path:
    def __init__(self, counters: np.ndarray, times: np.ndarray, marks: np.ndarray, max_gap: int) -> None:
        self.counters, self.times, self.marks, self.max_gap = counters, times, marks, max_gap
        follows = np.append(False, _steady(counters, max_gap) | _plain_gaps(counters, max_gap)) & (marks == 0)
        # A stray may happen to fit beside a run, so each run's two ends are pieces of their own.
        breaks = np.flatnonzero(~follows)
        cuts = np.unique((breaks[:, None] + np.arange(1 - CONFIRMING, CONFIRMING)).clip(0, len(counters)))
        starts = cuts[cuts < len(counters)]
        stops = np.append(starts[1:], len(counters))
        recent = np.diff(counters[(stops[:, None] + np.arange(-ADJACENT - 1, 0)).clip(0)], axis=1)
        steps = np.where(recent > 0, recent, np.iinfo(np.int64).max).min(axis=1)
        steps[(recent <= 0).any(axis=1) | (steps > ADJACENT * max_gap * 10)] = 1
        columns = starts, stops, counters[starts], counters[stops - 1], steps, follows[starts]
        self.pieces = list(map(_Piece._make, zip(*(column.tolist() for column in columns), strict=True)))
        self.breaks: list[int] = np.append(0, np.cumsum(~follows)).tolist()
        self.renewals: list[int] = np.append(0, np.cumsum(marks > 0)).tolist()
        took, ran = np.diff(times), np.diff(counters)
        timed = follows[1:] & (took > 0) & (ran > 0)
        self.pace = float(np.median(took[timed] / ran[timed])) if timed.sum() >= CONFIRMING else inf

    def counts(self) -> list[Count]:
        taken = self._cheapest()
        spans, restarts = [range(taken[0][0].start, taken[0][0].stop)], [0]
        advances: dict[int, int] = {}  # cycles since the reading before, where the counter does not say
        kept = len(spans[0])
        for (before, _), (piece, is_renumbered) in pairwise(taken):
            span = range(before.stop if is_renumbered else piece.start, piece.stop)
            if is_renumbered:
                advances |= dict.fromkeys(range(kept, kept + piece.start - span.start + 1), 1)
            elif piece.first <= before.last and self._restarts(before, piece):
                restarts.append(kept)
            elif piece.first <= before.last or self._is_too_far(before, piece):
                advances[kept] = before.step if before.step <= self.max_gap else 1
            spans.append(span)
            kept += len(span)
        lengths = np.array([len(span) for span in spans])
        places = np.arange(kept) + np.repeat([span.stop for span in spans] - np.cumsum(lengths), lengths)
        steps = np.diff(self.counters[places], prepend=0).clip(1)
        steps[list(advances)], steps[restarts] = list(advances.values()), self.counters[places[restarts]]
        return [Count(places[a:b], _cycles(steps[a:b], self.max_gap)) for a, b in pairwise([*restarts, kept])]

    def _is_too_far(self, before: _Piece, piece: _Piece) -> bool:
        """Whether the counter has leapt by more cycles than the engine can have run."""
        ahead = piece.first - before.last
        is_timed = np.isfinite(self.times[piece.start] - self.times[before.stop - 1] + self.pace)
        is_possible = self._had_time(before, piece, ahead) if is_timed else ahead <= LONGEST_LIFE
        return ahead > ADJACENT * max(self.max_gap, before.step) and not is_possible

    def _restarts(self, before: _Piece, piece: _Piece) -> bool:
        """Otherwise the counter has only stuck, rolled over or slipped back, and the count goes on."""
        if mark := self.marks[piece.start]:
            return bool(mark == RENEWED)
        if piece.first < before.step and before.last + before.step - piece.first in ROLLOVERS:
            return False
        is_low = piece.first <= max(LATEST_START, before.step) or 2 * piece.first < before.last
        return (is_low or self._had_time(before, piece, 2 * piece.first)) and piece.first < before.last

    def _cheapest(self) -> list[tuple[_Piece, bool]]:
        """The pieces that are kept, each with whether those left out before it are only misnumbered."""
        pieces, end = self.pieces, len(self.counters)
        costs: list[float] = []
        links: list[tuple[int, bool]] = []
        by_offset: dict[int, int] = {}  # the last piece whose counter ended so far from its place
        for at, piece in enumerate(pieces):
            best, link = self._opening(piece), (-1, False)
            for back in reversed(range(at)):
                before = pieces[back]
                if (least := self._leaving_out(before, piece)) > 3 * BREAK:
                    break
                if costs[back] + least < best and (cost := costs[back] + self._cost(before, piece)) < best:
                    best, link = min(
                        (best, link), (cost + _passing_over(pieces[back : at + 1]), (back, False))
                    )
            back = by_offset.get(piece.first - piece.start, at - 1)
            if back < at - 1 and costs[back] + RENUMBERING < best and self._are_misnumbered(back, at):
                best, link = costs[back] + RENUMBERING, (back, True)
            costs.append(best)
            links.append(link)
            offset = piece.last + 1 - piece.stop
            if offset not in by_offset or best <= costs[by_offset[offset]] + BREAK:
                by_offset[offset] = at
        at = min(range(len(pieces)), key=lambda at: costs[at] + STRAY * (end - pieces[at].stop))
        taken = []
        while at >= 0:
            taken.append((pieces[at], links[at][1]))
            at = links[at][0]
        return taken[::-1]

    def _opening(self, piece: _Piece) -> float:
        """To disown an engine's first readings takes more than to disown any others."""
        is_wild = abs(self.pieces[0].first - piece.first) > ANOTHER_COUNTER
        return piece.start * (BREAK - 0.3 if is_wild else BREAK + 0.5)

    def _are_misnumbered(self, back: int, at: int) -> bool:
        """Of the readings between two pieces, which just fill the hole. Lost readings can also do that."""
        before, first, last, piece = (self.pieces[each] for each in (back, back + 1, at - 1, at))
        if (count := piece.start - before.stop) <= PERSISTENT:
            if any(before.last < each.first <= piece.first for each in self.pieces[back + 1 : at]):
                return False
        elif last.last - first.first not in (0, count - 1):
            return False
        lost = piece.first - last.last - 1
        return self._may_skip(before, piece) and not (
            lost > 0 and self._had_time(last, piece, 2 * lost + ADJACENT)
        )

    def _had_time(self, before: _Piece, piece: _Piece, cycles: int) -> bool:
        """Whether the engine, at twice its usual pace, could have run so many between them."""
        return (
            cycles > 0 and 2 * (self.times[piece.start] - self.times[before.stop - 1]) >= cycles * self.pace
        )

    def _is_on_time(self, piece: _Piece) -> bool:
        """Whether its counter is just where that of the reading before would have got to by then."""
        ahead = piece.first - self.counters[piece.start - 1]
        took = self.times[piece.start] - self.times[piece.start - 1]
        return bool(ahead > 0 and abs(took / self.pace - ahead) < 0.5)

    def _may_skip(self, before: _Piece, piece: _Piece) -> bool:
        """There is no going back past an ending that the readings have borne out."""
        return bool(
            self.renewals[max(piece.start - CONFIRMING + 1, before.stop)] == self.renewals[before.stop]
        )

    def _leaving_out(self, before: _Piece, piece: _Piece) -> float:
        """Readings in a row are left out cheaply if the counter then returns, as when an id was borrowed."""
        skipped, breaks = piece.start - before.stop, self.breaks[piece.start] - self.breaks[before.stop]
        if skipped > LONGEST_EXCURSION:
            return inf
        if skipped >= CONFIRMING and (
            piece.follows or piece.first <= LATEST_START or self._is_on_time(piece)
        ):
            return STRAY * skipped
        further_breaks = max(breaks - 1, 0) if skipped >= CONFIRMING else 0
        return min(STRAY * skipped, 0.6 * log2(1 + skipped) + 0.03 * skipped + BREAK * further_breaks)

    def _cost(self, before: _Piece, piece: _Piece) -> float:
        skipped, ahead = piece.start - before.stop, piece.first - before.last
        if piece.follows and not skipped:
            return 0.0
        if skipped and not self._may_skip(before, piece):
            return inf
        strays = STRAY * skipped
        if ahead <= 0:
            return strays + (RENEWAL if self.marks[piece.start] >= PART_RENEWED else BREAK)
        if ahead <= ADJACENT * before.step:
            had_left = self.breaks[piece.start] > self.breaks[before.stop]
            return (self._leaving_out(before, piece) if had_left else strays) + ahead / before.step / 100
        return strays + (GAP if ahead <= self.max_gap or self._had_time(before, piece, ahead) else BREAK)


def _passing_over(pieces: list[_Piece]) -> float:
    """What it costs besides to leave out readings that would have fitted. Of two, the first stands."""
    before, *between, piece = pieces
    fitting = [
        each.first for each in between if before.last < each.first <= piece.first <= before.last + ADJACENT
    ]
    return sum(BREAK if number == piece.first else STRAY for number in fitting)
