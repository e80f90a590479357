"""Stops where a column with no role shows that one channel is really several, or is not to be trusted.

Each check follows a few engines' values in order of time, and asks what happens where the other column
changes. A column of whole numbers may well be a measurement, so it takes more to doubt it than one of words.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from ruld.cycles.samples import changes
from ruld.domain.channels import fold
from ruld.domain.readings import DAY
from ruld.errors import UserError
from ruld.tables.schema.column import Column, by_names
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import (
    A_TIME,
    NUMBERS,
    ONE_IS_CENSORED,
    ONE_IS_FAILED,
    Role,
    is_named_after,
    plain_name,
)
from ruld.tables.table import MOST_COLUMNS, listed, option, quoted

PROBED_ENGINES, PROBED_ROWS = 12, 50_000
FEWEST_VISITS = 5  # to a code, before its pattern is believed
TIED_SHARE = 0.1  # of the samples; fewer are a row that was written twice
JUMP_RATIO, JUMP_SHARE = 6, 0.2  # of the largest ordinary steps, and of the values themselves
APART_RATIO, FEWEST_STAYS = 2, 20  # of the ordinary steps, and how many of those it takes to tell
BAD_SHARE = 0.25  # of the rows; a code that is commoner is a state of the machine, and no quality
_UNIT = r"^(?:°[CF]|deg ?[CF]|℃|[hkM]?Pa|m?bar|psi[ag]?|(?:mm|in)/s|[kM]W|rpm)$"  # alike in all languages


class _Course:
    """One channel's samples, by engine and then in order of time, beside the other column's codes."""

    def __init__(self, engine: np.ndarray, moment: np.ndarray, value: np.ndarray, code: np.ndarray) -> None:
        self.engine, self.moment, self.value, self.code = engine, moment, value, code
        self.switches = ~changes(engine)[1:] & changes(code)[1:]
        self.first_codes = code[engine == engine[:1]]

    def is_tied(self, by_words: bool) -> bool:
        """Whether the codes tell apart values of one moment. Numbers do only if most stand once at each."""
        moments = changes(self.moment).sum()
        if moments == len(self.code):
            return False
        rows = pl.DataFrame({"moment": self.moment, "value": self.value, "code": self.code})
        rows = rows.unique(["moment", "value"])
        tied, told = len(rows) - moments, rows.n_unique(["moment", "code"]) - moments
        is_key = told > 0.98 * tied and 2 * len(self.code) > len(np.unique(self.first_codes)) * moments
        return told > max(1, TIED_SHARE * len(self.value), 0.6 * tied) and (by_words or is_key)

    def alternates(self) -> bool:
        return bool(self.switches.sum() > max(FEWEST_VISITS, 0.45 * len(self.code)))

    def is_shuffled(self) -> bool:
        """Whether the codes switch often and none is rare, as the tails of a measurement's noise are."""
        counts = np.unique(self.first_codes, return_counts=True)[1]
        return bool(self.switches.mean() > 0.3 and counts.min() > max(FEWEST_VISITS, counts.mean() / 4))

    def takes_turns(self) -> bool:
        """Whether the codes come round in one order."""
        code, count = self.first_codes, len(np.unique(self.first_codes))
        return 1 < count < len(code) / FEWEST_VISITS and (code[count:] == code[:-count]).mean() > 0.9

    def has_visitor(self) -> bool:
        """Whether some code comes for one sample at a time, and its values stand to one side of the rest."""
        is_alone = self.switches[:-1] & self.switches[1:]
        rise = np.sign(2 * self.value[1:-1] - self.value[:-2] - self.value[2:])[is_alone]
        code, size = self.code[1:-1], self.code.max() + 1
        visits, lean = np.bincount(code[is_alone], minlength=size), np.bincount(code[is_alone], rise, size)
        is_visitor = (visits >= FEWEST_VISITS) & (visits > 0.8 * np.bincount(code, minlength=size))
        return bool((is_visitor & (np.abs(lean) > np.maximum(visits / 2, 4 * np.sqrt(visits)))).any())

    def differs(self) -> bool:
        """Whether the values usually move clearly further at a switch than where the code stays."""
        steps, stays = np.abs(np.diff(self.value)), ~(changes(self.engine) | changes(self.code))[1:]
        if stays.sum() < FEWEST_STAYS:
            return False
        return bool(np.median(steps[self.switches]) > APART_RATIO * np.mean(steps[stays]))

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
        rare = np.flatnonzero((counts > 0) & (counts < BAD_SHARE * len(self.code)))
        rare = rare[np.argsort(counts[rare] == 1, kind="stable")][:20]
        return len(np.unique(self.value)) > 6 and any(self._is_stuck(self.code == c) for c in rare)

    def _is_stuck(self, rows: np.ndarray) -> bool:
        """A single sample must lie far from all the others."""
        own, others = self.value[rows], self.value[~rows]
        if len(own) > 1:
            return not np.ptp(own)
        return bool(np.abs(others - own).min() > JUMP_SHARE * np.median(np.abs(others)))


def refuse_mixtures(frame: Frame, is_averaged: bool) -> None:
    """Where a counter makes each row a cycle of its own, only ties and values that stick are doubted."""
    channels = [each for each in frame.having(Role.CHANNEL, Role.SPARE) if not each.is_text]
    measured = [each for each in channels if each.rows is not None or not frame.having(Role.TAG)]
    is_counted = frame.counters is not None and not is_averaged
    for other in _unexplained(frame):
        _refuse_second_unit(frame, other, measured)
        rows, by_words = _probed_rows(frame, other), other.is_text or bool(frame.having(Role.TAG))
        courses = dict(_courses(frame, [each for each in measured if each is not other], other, rows))
        may_turn = bool(courses) and not is_counted and not _is_calendar(frame, other, rows)
        for channel, course in courses.items():
            if by_words:
                turns = may_turn and (course.has_visitor() or (is_averaged and course.alternates()))
                is_odd = (may_turn or course.sticks()) and channel not in frame.controls and course.jumps()
            else:
                turns = may_turn and course.takes_turns() and course.has_visitor()
                turns |= may_turn and len(courses) == 1 and course.alternates() and course.jumps()
                if may_turn and is_averaged and course.is_shuffled():
                    turns |= course.differs() or _has_no_beat(frame, rows)
                is_grade = (other.is_code and not is_counted) or is_named_after(other.name, channel.name)
                is_odd = is_grade and channel not in frame.controls and course.sticks() and course.jumps()
            if (turns or is_odd or course.is_tied(by_words)) and not frame.trusts(other):
                raise _refusal(frame, other, channel, courses)


def _unexplained(frame: Frame) -> list[Column]:
    """Columns of a few words, and then those of a few whole numbers, that nobody has named."""
    layout, limit = frame.layout, frame.layout.failure_condition
    used = frame.called(limit.tag) if limit else []
    if not (limit or layout.failures):
        used = by_names((ONE_IS_FAILED, ONE_IS_CENSORED), frame.having(Role.FLAG))
    unused = [each for each in frame.having(Role.TEXT, Role.FLAG, Role.UNUSED) if each not in used]
    unused = [each for each in unused if each.why not in ("ignored", A_TIME)]  # times have their own checks
    codes = unused + [
        each
        for each in frame.having(Role.CHANNEL, Role.SPARE)
        if each.role is Role.SPARE or each.why == NUMBERS
    ]
    found = [each for each in unused if each.is_text or each.why == "an id"] + [
        c for c in codes if c.sample.str.contains(r"^-?\d{1,9}$").all()
    ]
    few = [each for each in found if each.is_code or 2 * each.sample.n_unique() <= max(len(each.sample), 4)]
    return [
        each for each in dict.fromkeys(few) if each.rows is None and 1 < len(each.coded[0]) <= MOST_COLUMNS
    ]


def _refuse_second_unit(frame: Frame, units: Column, tags: list[Column]) -> None:
    """Even where each engine keeps to one."""
    if frame.is_long and (
        re.fullmatch("units?|uom", plain_name(units.name)) or units.sample.str.contains(_UNIT).any()
    ):
        words, codes = units.coded
        for tag in tags:
            own = np.flatnonzero(np.bincount(codes[tag.places][~np.isnan(tag.numbers)]))
            if len(found := [words[code] for code in own if words[code]]) > 1:
                as_tags = option("--tag-column", *frame.names_of(Role.TAG), units.name)
                raise frame.refusal(
                    f"{quoted(tag.name)} has the units {listed(found)}. Convert its values to one, or pass "
                    f"{as_tags} to keep each apart. If they are alike, pass {option('--ignore', units.name)}"
                )


def refuse_changed_units(frame: Frame, notes: np.ndarray) -> None:
    """`notes` are the rows that hold no reading. Those of earlier files count too."""
    known = frame.request.account.units
    for column in frame.numeric:
        cells = column.take(notes).text.str.strip_chars("[]() ")
        for unit in cells.filter(cells.str.contains(_UNIT)).unique(maintain_order=True):
            before = known.setdefault(fold(column.name), unit)
            if _plain_unit(before) != _plain_unit(unit):
                raise frame.refusal(
                    f"{quoted(column.name)} has the units {listed([before, unit])}. Convert its values to "
                    f"one, or pass {option('--ignore', column.name)}"
                )


def _plain_unit(unit: str) -> str:
    return re.sub("deg ?", "°", unit).replace("℃", "°C")


def _is_calendar(frame: Frame, other: Column, rows: np.ndarray) -> bool:
    """An hour, a shift or a weekday comes round in even steps too, but once a day or once a week."""
    rows = rows[frame.engine[rows] == frame.engine[rows[0]]]
    if frame.times is None or len(rows) < 2:
        return False
    steps, count = np.diff(np.sort(frame.times[rows])), len(np.unique(other.coded[1][rows]))
    step = np.median(steps)
    period = DAY if step < DAY else 7 * DAY
    slots = pl.DataFrame({"slot": frame.times[rows] % period, "code": other.coded[1][rows]}).n_unique()
    # Local hours take two slots each, where the clocks change.
    return bool((steps == step).mean() > 0.8 and count * step == period and slots <= 2 * count)


def _has_no_beat(frame: Frame, rows: np.ndarray) -> bool:
    """One logger keeps an even step. Several machines, each with its own clock, do not."""
    if frame.times is None:
        return False
    steps = np.diff(np.unique(frame.times[rows[frame.engine[rows] == frame.engine[rows[0]]]]))
    return len(steps) > 1 and bool(np.isclose(steps, np.nanmedian(steps), rtol=0.25).mean() < 0.6)


def _probed_rows(frame: Frame, other: Column) -> np.ndarray:
    """Some rows of some engines in which the column changes, and at least those near its rarest cell."""
    codes, any_code = other.coded[1], np.zeros(len(frame.engines), np.int32)
    any_code[frame.engine] = codes
    varying = np.unique(frame.engine[codes != any_code[frame.engine]])
    rarest = int(np.argmax(codes == np.bincount(codes).argmin()))
    is_probed = np.isin(frame.engine, [*varying[:PROBED_ENGINES], frame.engine[rarest]], kind="table")
    for column in frame.controls:
        if column.rows is None and frame.request.running:
            is_probed &= column.meets(frame.request.running) == 1
    rows = np.flatnonzero(is_probed)
    # Nearest in time, since a file that is sorted by the column has its series far apart.
    distance = np.abs(rows - rarest if frame.times is None else frame.times[rows] - frame.times[rarest])
    return (
        np.sort(rows[np.argpartition(distance, PROBED_ROWS)[:PROBED_ROWS]])
        if len(rows) > PROBED_ROWS
        else rows
    )


def _courses(
    frame: Frame, channels: list[Column], other: Column, rows: np.ndarray
) -> Iterator[tuple[Column, _Course]]:
    """Of the channels under which the other column changes. A moment is one engine, time and cycle."""
    keys = [each[rows] for each in (frame.elapsed, frame.counters, frame.times) if each is not None] or [rows]
    order = np.lexsort((*keys, frame.engine[rows]))
    moment = np.cumsum(np.any([changes(each[order]) for each in (*keys, frame.engine[rows])], axis=0))
    rows = rows[order]
    for column in channels if len(rows) else ():
        own = ~np.isnan(values := column.numbers_in(rows))
        course = _Course(frame.engine[rows[own]], moment[own], values[own], other.coded[1][rows[own]])
        if course.switches.any():
            yield column, course


def _refusal(frame: Frame, other: Column, channel: Column, courses: dict[Column, _Course]) -> UserError:
    name, course = other.name, courses[channel]
    codes = [code for code, _ in Counter(course.code.tolist()).most_common(4)]
    levels = {other.coded[0][code]: np.median(course.value[course.code == code]) for code in codes}
    shown = ", and ".join(f"{v:.4g} with {quoted(w)}" for w, v in levels.items())
    usual = other.coded[0][max(codes, key=lambda code: bool(np.ptp(course.value[course.code == code])))]
    idle = min(levels, key=lambda word: abs(levels[word]))
    as_runs = option("--running", f"{name} != {idle}" if idle else f"{name} == VALUE")
    as_tags = option("--tag-column", name, *frame.names_of(Role.TAG))
    # A number that never falls is a clock.
    amounts = [
        each for each, c in courses.items() if not each.is_code and (np.diff(c.value) < 0).mean() > 0.05
    ]
    if len(amounts) == 1 and not frame.having(Role.TAG):
        as_tags += f" {option('--value-column', amounts[0].name)}"
    as_engines = option("--engine-column", *frame.names_of(Role.ENGINE), name)
    as_grades = option("--quality-column", *frame.names_of(Role.QUALITY), name)
    if good := [*filter(None, dict.fromkeys((*frame.layout.good_quality, usual)))]:
        as_grades += f" {option('--good-quality', *good)}"
    return frame.refusal(
        f"{quoted(name)} tells apart values that would be mixed: {quoted(channel.name)} is about {shown}.\n"
        f"  If it names sensors, their places or their units, pass {as_tags}\n"
        f"  If it names machines, pass {as_engines}{' in place of --file-per-engine' * frame.is_one_engine}\n"
        f"  If it is a quality, and {quoted(usual)} is good, pass {as_grades}\n"
        f"  If {quoted(idle)} means that the machine stands still, pass {as_runs}\n"
        f"  If the values are right as they are, pass {option('--ignore', name)}"
        + ("" if other.is_text else f", or {option('--trust', name)} to keep it")
    )
