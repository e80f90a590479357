"""The assembler. However samples are divided into lots, the cycles are the same, to rounding."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ruld.cycles.cutting import Controls, cut, merged
from ruld.cycles.line import Line, TagSeries
from ruld.cycles.measures import Measure, measures_of
from ruld.cycles.samples import LARGEST_VALUE, MICROSECONDS, Samples, changes, text_value
from ruld.cycles.state import NEVER, NO_KEY, AssemblerState
from ruld.cycles.summaries import FIELDS, summarise
from ruld.domain.channels import canonical, fold
from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.domain.readings import LARGEST_CYCLE
from ruld.parsing.conditions import compare

COUNTER_NAMES = ("cycle", "cycles", "timecycles", "timeincycles")
ONLINE = ""  # the tag, which no plant can send, by which a feed says that the source is there (1) or dead (0)
MISSED_REPORTS = 2  # a tag is bad after this many of its reporting intervals; one would allow no jitter
BLOCK_SAMPLES = 2**18
LONGEST_LINE = 2.0**60  # microseconds


class Cycles(NamedTuple):
    """By engine, then time."""

    engine: np.ndarray
    number: np.ndarray
    time: np.ndarray  # of the cycle's last sample, in microseconds
    values: np.ndarray  # (cycles, channels), NaN where the tag was never good
    held: np.ndarray  # (cycles, channels), True where the value is from before the cycle
    too_short: np.ndarray  # the engine of each run since its last cycle that ended before it had settled


class Assembler:
    """Makes cycles for any number of engines that have these tags."""

    def __init__(self, rule: CycleRule, tags: Sequence[str], measures: Sequence[Measure] = ()) -> None:
        self.rule, self.tags = rule, tuple(tags)
        feeds = [
            (place, each)
            for place, tag in enumerate(tags)
            if tag
            for each in measures_of(tag, tuple(measures))
        ]
        self._condition = condition = Condition.parse(rule.running) if rule.running else None
        self._counter = self._find(feeds, rule.counter, *COUNTER_NAMES)
        self._running = self._find(feeds, condition.tag) if condition else None
        is_switch = condition is not None and condition.operator in (None, "==", "!=")
        self._feeds = [
            feed for feed in feeds if feed != self._counter and not (is_switch and feed == self._running)
        ]
        self._lifetimes = {
            place: round(MISSED_REPORTS * each.reports_seconds * MICROSECONDS)
            for place, each in feeds
            if each.reports_seconds
        }
        self.channels = tuple(each.channel for _, each in self._feeds)
        self.has_counter = self._counter is not None
        self.has_controls = bool(self._counter or self._running)
        self.lacks = [condition.tag] if condition and not self._running else []
        self.lacks += [rule.counter] if rule.follows_counter and not self._counter else []

    def whole(self, samples: Samples) -> Cycles:
        """The cycles in a file. The last one under a counter is among them; an unfinished run is not."""
        engines = int(samples.engine.max(initial=-1)) + 1
        return self._advance(AssemblerState.new(engines, len(self.tags)), samples, is_all=True)[0]

    def advance(self, before: AssemblerState, samples: Samples) -> tuple[Cycles, AssemblerState]:
        """The cycles that these samples end. None may be older than its engine's `until`."""
        return self._advance(before, samples, is_all=False)

    def _find(self, feeds: list[tuple[int, Measure]], *names: str) -> tuple[int, Measure] | None:
        """A channel, or else a tag in its own unit."""
        for name in names:
            for place, each in feeds:
                if canonical(each.channel) == canonical(name):
                    return place, each
            for place, tag in enumerate(self.tags):
                if fold(tag) == fold(name):
                    return place, Measure(tag, tag)
        return None

    def _advance(
        self, before: AssemblerState, samples: Samples, is_all: bool
    ) -> tuple[Cycles, AssemblerState]:
        """In blocks of engines, small enough for the CPU's cache, and for their times to fit one line."""
        if not len(samples.time):
            none, empty = np.zeros(0, np.int64), np.zeros((0, len(self.channels)))
            return Cycles(none, none, none, empty, empty.astype(bool), none), before
        begin, until = _extent(before.position["until"], samples)
        counts = np.bincount(samples.engine, minlength=len(begin))
        load = counts / BLOCK_SAMPLES + (until - begin) / LONGEST_LINE
        starts = np.flatnonzero(changes((np.cumsum(load) - load).astype(int))).tolist()
        if len(starts) == 1:
            return self._advance_block(before, samples, begin, until, is_all)
        is_sorted = (samples.engine[1:] >= samples.engine[:-1]).all()
        order = None if is_sorted else _order(samples.engine, len(begin))
        bounds, cycles, after = np.append(0, np.cumsum(counts)), [], []
        for start, stop in pairwise([*starts, len(begin)]):
            engines, rows = slice(start, stop), slice(bounds[start], bounds[stop])
            some, carried = samples.take(rows if order is None else order[rows]), before.of(engines)
            some = some._replace(engine=some.engine - start)
            made, progress = self._advance_block(carried, some, begin[engines], until[engines], is_all)
            cycles.append(made._replace(engine=made.engine + start, too_short=made.too_short + start))
            after.append(progress)
        joined = [map(np.concatenate, zip(*blocks, strict=True)) for blocks in (cycles, after)]
        return Cycles(*joined[0]), AssemblerState(*joined[1])

    def _advance_block(
        self, before: AssemblerState, samples: Samples, begin: np.ndarray, until: np.ndarray, is_all: bool
    ) -> tuple[Cycles, AssemblerState]:
        position, tags = before.position.copy(), before.tags.copy()
        end = until + _last_interval(samples, begin, until, len(self.tags)) if is_all else until
        if self.rule.every_seconds and not self.rule.running:  # periods then keep to the clock on the wall
            position["clock"] += np.where(position["key"] == NO_KEY, begin % self.rule.period, 0)

        line = Line(begin, end)
        courses = self._courses(line, tags, samples)
        instants = _instants(line, courses)
        for place, course in enumerate(courses):
            newest = course.holding(line.ends)
            tags["time"][:, place], tags["value"][:, place] = course.time[newest], course.value[newest]
            if place in self._lifetimes:
                courses[place] = line.expiring(course, self._lifetimes[place])
        spans, windows, position = cut(self.rule, line, position, instants, self._controls(courses))
        position["until"] = until
        position[until == NEVER] = before.position[until == NEVER]

        ended = spans.is_cycle.copy()
        ended[spans.last] &= is_all and self.rule.follows_counter
        rows = np.flatnonzero(ended)
        values = np.empty((len(self.channels), len(rows)))
        held, began = np.empty(values.shape, bool), spans.began[rows]
        for place, course in enumerate(courses):
            summary = summarise(course, windows, spans, tags["summary"][:, place])
            for name in FIELDS:
                tags["summary"][name][:, place] = summary[name][spans.last]
            for column, (source, measure) in enumerate(self._feeds):
                if source == place:
                    values[column] = measure.of(summary)[rows]
                    held[column] = (summary["sampled"][rows] < began) & ~np.isnan(values[column])
        newest = np.full(len(position), -1)
        newest[spans.engine[rows]] = rows
        short = np.setdiff1d(np.flatnonzero(spans.is_run & ~spans.is_cycle), spans.last)
        too_short = spans.engine[short[short > newest[spans.engine[short]]]]
        cycles = Cycles(
            spans.engine[rows], spans.number[rows], spans.sampled[rows], values.T, held.T, too_short
        )
        return cycles, AssemblerState(position, tags)

    def _courses(self, line: Line, tags: np.ndarray, samples: Samples) -> list[TagSeries]:
        order = _order(samples.tag, len(self.tags))
        bounds = np.cumsum(np.bincount(samples.tag, minlength=len(self.tags)))[:-1]
        return [
            line.course(held["time"], held["value"], samples.engine[at], samples.time[at], samples.value[at])
            for held, at in zip(tags.T, np.split(order, bounds), strict=True)
        ]

    def _controls(self, courses: list[TagSeries]) -> Controls:
        running = counter = None
        if self._running and self._condition:
            course, operand = courses[self._running[0]], self._condition.operand
            operand = text_value(operand) if isinstance(operand, str) else operand
            value = course.value if operand > LARGEST_VALUE else _converted(course, self._running[1])
            holds = np.where(np.isnan(value), np.nan, compare(self._condition, value, operand))
            running = course._replace(value=holds)
        if self._counter:
            value = _converted(courses[self._counter[0]], self._counter[1])
            value[(value < 0) | (value > LARGEST_CYCLE)] = np.nan
            counter = courses[self._counter[0]]._replace(value=value)
        return Controls(running, counter, courses[self.tags.index(ONLINE)] if ONLINE in self.tags else None)


def _order(codes: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")  # small integers sort fastest


def _converted(course: TagSeries, measure: Measure) -> np.ndarray:
    numbers = np.where(np.abs(course.value) < LARGEST_VALUE, course.value, np.nan)
    return numbers * measure.scale + measure.offset


def _extent(before: np.ndarray, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Each engine's first and last time."""
    first, last = np.full(len(before), -NEVER), before.copy()
    np.minimum.at(first, samples.engine, samples.time)
    np.maximum.at(last, samples.engine, samples.time)
    return np.where(before == NEVER, np.minimum(first, last), before), last


def _last_interval(samples: Samples, begin: np.ndarray, until: np.ndarray, tags: int) -> np.ndarray:
    """A file's last values hold as long as those before them did, and until some tag's next sample is due."""
    series = samples.engine.astype(np.intp) * tags + samples.tag
    last: np.ndarray = np.full((len(begin), tags), NEVER)
    previous = last.copy()
    np.maximum.at(last.reshape(-1), series, samples.time)
    earlier = samples.time < last.reshape(-1)[series]
    np.maximum.at(previous.reshape(-1), series, np.where(earlier, samples.time, NEVER))
    before = np.maximum(begin, np.where(last < until[:, None], last, previous).max(axis=1))
    wait = np.where(previous == NEVER, 0, (last - previous) - (until[:, None] - last))
    due = wait.min(axis=1, where=wait > 0, initial=-NEVER)
    return np.maximum(np.maximum(until - before, 1), due * (due != -NEVER))


def _instants(line: Line, courses: list[TagSeries]) -> np.ndarray:
    """Each place with a sample. Tags that are read together have the same ones, and are sorted once."""
    distinct = [line.carried + 1]
    for course in courses:
        if not np.array_equal(course.at, distinct[-1]):
            distinct.append(course.at)
    return merged(distinct)
