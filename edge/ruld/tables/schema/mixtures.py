"""Stops where a column with no role shows that one channel is really several, or is not to be trusted.

Each check follows a few engines' values in order of time, and asks what happens where the other column
changes. A column of whole numbers may well be a measurement, so it takes more to doubt it than one of words.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from ruld.cycles.samples import changes
from ruld.domain.readings import DAY
from ruld.errors import UserError
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role, plain_name
from ruld.tables.table import MOST_COLUMNS, listed, option, quoted

PROBED_ENGINES, PROBED_ROWS = 12, 50_000
FEWEST_VISITS = 5  # to a code, before its pattern is believed
TIED_SHARE = 0.1  # of the samples; fewer are a row that was written twice
ALTERNATING_SHARE = 0.45  # of the steps
JUMP_RATIO, JUMP_SHARE = 6, 0.2  # of the largest ordinary steps, and of the values themselves
BAD_SHARE = 0.25  # of the rows; a code that is commoner is a state of the machine, and no quality
_UNIT = r"^(?:°[CF]|deg ?[CF]|℃|[hkM]?Pa|m?bar|psi[ag]?|(?:mm|in)/s|[kM]W|rpm)$"  # alike in all languages


class _Course:
    """One channel's samples, by engine and then in order of time, beside the other column's codes."""

    def __init__(self, engine: np.ndarray, moment: np.ndarray, value: np.ndarray, code: np.ndarray) -> None:
        self.engine, self.moment, self.value, self.code = engine, moment, value, code
        self.switches = ~changes(engine)[1:] & changes(code)[1:]

    @cached_property
    def _ties(self) -> tuple[int, int]:
        """How many values share a moment with another, and how many of those the codes tell apart."""
        rows = pl.DataFrame({"moment": self.moment, "value": self.value, "code": self.code})
        rows = rows.unique(["moment", "value"]) if not changes(self.moment).all() else rows.clear()
        moments = rows["moment"].n_unique()
        return len(rows) - moments, rows.n_unique(["moment", "code"]) - moments

    def is_tied(self) -> bool:
        tied, told = self._ties
        return told > max(1, TIED_SHARE * len(self.value), 0.6 * tied)

    def is_keyed(self) -> bool:
        """Whether most codes stand once at each moment. A measurement's values would not."""
        tied, told = self._ties
        codes = len(np.unique(self.code[self.engine == self.engine[0]]))
        return (
            self.is_tied() and told > 0.98 * tied and 2 * len(self.code) > codes * changes(self.moment).sum()
        )

    def alternates(self) -> bool:
        return bool(self.switches.sum() > max(FEWEST_VISITS, ALTERNATING_SHARE * len(self.code)))

    def takes_turns(self) -> bool:
        """Whether the codes come round in one order."""
        code = self.code[self.engine == self.engine[0]]
        count = len(np.unique(code))
        return 1 < count < len(code) / FEWEST_VISITS and (code[count:] == code[:-count]).mean() > 0.9

    def has_visitor(self) -> bool:
        """Whether some code comes for one sample at a time, and its values stand to one side of the rest."""
        is_alone = self.switches[:-1] & self.switches[1:]
        rise = np.sign(2 * self.value[1:-1] - self.value[:-2] - self.value[2:])[is_alone]
        code, size = self.code[1:-1], self.code.max() + 1
        visits, lean = np.bincount(code[is_alone], minlength=size), np.bincount(code[is_alone], rise, size)
        is_visitor = (visits >= FEWEST_VISITS) & (visits > 0.8 * np.bincount(code, minlength=size))
        return bool((is_visitor & (np.abs(lean) > np.maximum(visits / 2, 4 * np.sqrt(visits)))).any())

    def jumps(self) -> bool:
        """Whether the values leap at each switch, far further than they move under one code."""
        order = np.lexsort((self.code, self.engine))
        is_within = ~(changes(self.code[order]) | changes(self.engine[order]))[1:]
        if is_within.sum() < 4:
            return False
        step = np.quantile(np.abs(np.diff(self.value[order]))[is_within], 0.9)
        leap = np.quantile(np.abs(np.diff(self.value))[self.switches], 0.6)
        return bool(leap > JUMP_RATIO * step and leap > JUMP_SHARE * np.median(np.abs(self.value)))

    def sticks(self) -> bool:
        """Whether it varies, but has one value under some rare code, as a dead sensor has its zero."""
        counts = np.bincount(self.code)
        rare = np.flatnonzero((counts > 1) & (counts < BAD_SHARE * len(self.code)))[:20]
        return len(np.unique(self.value)) > 6 and any(not np.ptp(self.value[self.code == c]) for c in rare)


def refuse_mixtures(frame: Frame, is_averaged: bool) -> None:
    """Where a counter makes each row a cycle of its own, only ties and values that stick are doubted."""
    running = frame.request.running
    controls = frame.called(running.tag if running else None)
    channels = [each for each in frame.having(Role.CHANNEL, Role.SPARE) if not each.is_text]
    measured = [each for each in channels if each.rows is not None or not frame.having(Role.TAG)]
    is_counted = frame.counters is not None and not is_averaged
    for other in _unexplained(frame, channels):
        if other.is_text and frame.is_long and _holds_units(other):
            _refuse_second_unit(frame, other, measured)
        rows = _probed_rows(frame, other, [each for each in controls if each.rows is None])
        courses = dict(_courses(frame, [each for each in measured if each is not other], other, rows))
        is_label = other.is_text or bool(frame.having(Role.TAG))
        mixed = _mixed(courses, is_label, is_averaged, is_counted)
        if mixed and not _is_calendar(frame, other, rows):
            raise _several(frame, other, mixed[0], courses)
        amounts = {each: course for each, course in courses.items() if each not in controls}
        if odd := _with_odd_values(other, amounts, is_label, is_averaged, is_counted):
            raise _odd(frame, other, odd[0], courses[odd[0]])


def _holds_units(column: Column) -> bool:
    return plain_name(column.name) in ("unit", "units", "uom") or column.sample.str.contains(_UNIT).any()


def _refuse_second_unit(frame: Frame, units: Column, tags: list[Column]) -> None:
    """Even where each engine keeps to one."""
    words, codes = units.coded
    for tag in tags:
        own = codes[tag.places][~np.isnan(tag.numbers)]
        if len(found := [*filter(None, (words[code] for code in np.flatnonzero(np.bincount(own))))]) > 1:
            as_tags = option("--tag-column", *(each.name for each in frame.having(Role.TAG)), units.name)
            raise frame.refusal(
                f"{quoted(tag.name)} has the units {listed(found)}. Convert its values to one, or pass "
                f"{as_tags} to read each as a channel of its own. If they mean the same, {_as_it_is(units)}"
            )


def _mixed(
    courses: dict[Column, _Course], is_label: bool, is_averaged: bool, is_counted: bool
) -> list[Column]:
    def is_mixed(course: _Course) -> bool:
        if course.is_tied() if is_label else course.is_keyed():
            return True
        if is_counted:
            return False
        if is_label:
            return course.has_visitor() or (course.alternates() and (is_averaged or course.jumps()))
        if len(courses) == 1 and course.alternates() and course.jumps():
            return True
        return course.takes_turns() and course.has_visitor()

    return [column for column, course in courses.items() if is_mixed(course)]


def _is_calendar(frame: Frame, other: Column, rows: np.ndarray) -> bool:
    """An hour, a shift or a weekday comes round in even steps too, but no more than once a day."""
    if frame.times is None:
        return False
    rows = rows[frame.engine[rows] == frame.engine[rows[0]]]
    times, codes = frame.times[rows], other.coded[1][rows]
    steps = np.diff(np.sort(times))
    step, count = np.median(steps), len(np.unique(codes))
    period = DAY if step < DAY else 7 * DAY
    slots = pl.DataFrame({"slot": times % period, "code": codes}).n_unique()
    # Local hours take two slots each, where the clocks change.
    return bool((steps == step).mean() > 0.8 and count * step == period and slots <= 2 * count)


def _with_odd_values(
    other: Column, courses: dict[Column, _Course], is_label: bool, is_averaged: bool, is_counted: bool
) -> list[Column]:
    if is_label:
        return [
            each for each, course in courses.items() if (not is_counted or course.sticks()) and course.jumps()
        ]
    amounts = [each for each in courses if not each.is_code]
    judged = [each for each in amounts if plain_name(each.name) in plain_name(other.name)]
    is_quality_like = other.is_code and not is_counted  # so that one dead sensor is enough
    judged = amounts if is_quality_like or (not judged and is_averaged and len(amounts) > 1) else judged
    dead = [each for each in judged if courses[each].sticks() and courses[each].jumps()]
    return dead if is_quality_like or dead == judged else []


def _unexplained(frame: Frame, channels: list[Column]) -> list[Column]:
    """Columns of a few words, and then those of a few whole numbers, that nobody has named."""
    texts = frame.having(Role.TEXT)
    texts += [each for each in frame.having(Role.UNUSED) if each.why in ("an id", "unnamed") and each.is_text]
    codes = [each for each in channels if each.why not in ("asked for", "says when it runs")]
    codes = [each for each in codes if each.is_code or each.sample.str.contains(r"^\d{1,9}$").all()]
    free = [each for each in texts + codes if each.rows is None and each.name not in frame.layout.trust]
    few = [each for each in free if each.is_code or 2 * each.sample.n_unique() <= max(len(each.sample), 4)]
    return [each for each in few if len(each.sample) and 1 < len(each.coded[0]) <= MOST_COLUMNS]


def _probed_rows(frame: Frame, other: Column, running: list[Column]) -> np.ndarray:
    """Some rows of some engines in which the column changes, and at least those near its rarest cell."""
    codes, count = other.coded[1], len(frame.engines)
    any_code = np.zeros(count, codes.dtype)
    any_code[frame.engine] = codes
    varying = np.flatnonzero(np.bincount(frame.engine[codes != any_code[frame.engine]], minlength=count))
    rarest = int(np.argmax(codes == np.bincount(codes).argmin()))
    chosen = [*varying[:PROBED_ENGINES], *varying[varying == frame.engine[rarest]]]
    is_probed = np.isin(np.arange(count), chosen)[frame.engine]
    if condition := frame.request.running:
        for column in running:
            is_probed &= column.meets(condition) == 1
    rows = np.flatnonzero(is_probed)
    if len(rows) <= PROBED_ROWS:
        return rows
    # Nearest in time, since a file that is sorted by the column has its series far apart.
    place = rows if frame.times is None else frame.times[rows]
    distance = np.abs(place - place[np.searchsorted(rows, rarest).clip(max=len(rows) - 1)])
    return np.sort(rows[np.argpartition(distance, PROBED_ROWS)[:PROBED_ROWS]])


def _courses(
    frame: Frame, channels: list[Column], other: Column, rows: np.ndarray
) -> Iterator[tuple[Column, _Course]]:
    """Of the channels under which the other column changes. A moment is one engine, time and cycle."""
    keys = [each[rows] for each in (frame.elapsed, frame.counters, frame.times) if each is not None] or [rows]
    order = np.lexsort((*keys, frame.engine[rows]))
    moment = np.cumsum(np.any([changes(each[order]) for each in (*keys, frame.engine[rows])], axis=0))
    rows = rows[order]
    for column in channels if len(rows) else ():
        cells = (
            rows if column.rows is None else np.searchsorted(column.rows, rows).clip(max=len(column.rows) - 1)
        )
        own = ~np.isnan(column.numbers[cells]) & (True if column.rows is None else column.rows[cells] == rows)
        at = rows[own]
        course = _Course(frame.engine[at], moment[own], column.numbers[cells[own]], other.coded[1][at])
        if course.switches.any():
            yield column, course


def _several(frame: Frame, other: Column, channel: Column, courses: dict[Column, _Course]) -> UserError:
    tags = [each.name for each in frame.having(Role.TAG)]
    as_tags = option("--tag-column", other.name, *tags)
    # A number that never falls is a clock.
    amounts = [
        each for each, c in courses.items() if not each.is_code and (np.diff(c.value) < 0).mean() > 0.05
    ]
    if not tags and len(amounts) == 1:
        as_tags += f" {option('--value-column', amounts[0].name)}"
    as_engines = option("--engine-column", *(each.name for each in frame.having(Role.ENGINE)), other.name)
    instead = " in place of --file-per-engine" if frame.is_one_engine else ""
    return frame.refusal(
        f"{quoted(other.name)} tells apart values of {quoted(channel.name)} that would be mixed into one "
        f"channel: it holds {listed(other.coded[0])}. If those are sensors or their places, pass {as_tags}. "
        f"If they are machines, pass {as_engines}{instead}. If they make no difference, {_as_it_is(other)}"
    )


def _odd(frame: Frame, other: Column, channel: Column, course: _Course) -> UserError:
    counts = np.bincount(course.code)
    codes = [code for code in np.argsort(-counts, kind="stable")[:4].tolist() if counts[code]]
    words = [other.coded[0][code] for code in codes]
    levels = [f"{np.median(course.value[course.code == code]):.4g}" for code in codes]
    shown = ", and ".join(f"{level} with {quoted(word)}" for level, word in zip(levels, words, strict=True))
    grades = option("--quality-column", *(each.name for each in frame.having(Role.QUALITY)), other.name)
    if good := [*filter(None, dict.fromkeys((*frame.layout.good_quality, words[0])))]:
        grades += f" {option('--good-quality', *good)}"
    as_tags = option("--tag-column", *(each.name for each in frame.having(Role.TAG)), other.name)
    running = option("--running", f"{other.name} == {words[0] or 'VALUE'}")
    return frame.refusal(
        f"{quoted(other.name)} goes with odd values: {quoted(channel.name)} is about {shown}. If it is a "
        f"quality, pass {grades}. If it says when the machine runs, pass {running}. If it is a unit, "
        f"convert the values to one; or to read each as a channel of its own, pass {as_tags}. If the values "
        f"are right as they are, {_as_it_is(other)}"
    )


def _as_it_is(other: Column) -> str:
    ignored = f"pass {option('--ignore', other.name)}"
    return ignored if other.is_text else f"{ignored}, or {option('--trust', other.name)} to keep it"
