"""Stops where a column with no role shows that one channel is really several, or is not to be trusted.

No check here reads a name. Each follows one engine's values in order of time, and asks what happens where
the other column changes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruld.cycles.samples import changes
from ruld.errors import UserError
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role, plain_name
from ruld.tables.table import MOST_COLUMNS, listed, option, quoted

PROBED_ENGINES, PROBED_ROWS = 12, 200_000
TIED_SHARE = 0.1  # of the steps; fewer are a row that was written twice
ALTERNATING_SHARE, NUMBERS_ALTERNATING_SHARE = 0.45, 0.7  # of the steps
JUMP_RATIO, JUMP_SHARE = 6, 0.2  # of the largest ordinary steps, and of the values themselves


class _Course(NamedTuple):
    """One channel's samples, by engine and then in order of time, beside the other column's codes."""

    engine: np.ndarray
    place: np.ndarray
    value: np.ndarray
    code: np.ndarray

    @property
    def steps(self) -> np.ndarray:
        return ~changes(self.engine)[1:]

    @property
    def switches(self) -> np.ndarray:
        return self.steps & changes(self.code)[1:]

    def is_tied(self) -> bool:
        """Whether rows of one time have other values, and the other column tells them apart."""
        tied = self.steps & ~changes(self.place)[1:] & changes(self.value)[1:]
        return bool((tied & self.switches).sum() > max(1, TIED_SHARE * self.steps.sum(), 0.6 * tied.sum()))

    def alternates(self, share: float) -> bool:
        return bool(self.switches.sum() > max(5, share * self.steps.sum()))

    def jumps(self) -> bool:
        """Whether the values leap at each switch, far further than they move under one code."""
        order = np.lexsort((self.code, self.engine))
        within = np.abs(np.diff(self.value[order]))[
            ~(changes(self.code[order]) | changes(self.engine[order]))[1:]
        ]
        if len(within) < 4 or not self.switches.any():
            return False
        leap = np.quantile(np.abs(np.diff(self.value))[self.switches], 0.6)
        size = np.quantile(np.abs(self.value), 0.5)
        return bool(leap > JUMP_RATIO * np.quantile(within, 0.9) and leap > JUMP_SHARE * size)

    def sticks(self) -> bool:
        """Whether it has one value under some code, as a dead sensor's zero, and varies under another."""
        counts = [len(np.unique(self.value[self.code == code])) for code in np.unique(self.code)[:20]]
        return min(counts) == 1 and max(counts) > 5


def refuse_mixtures(frame: Frame, is_averaged: bool) -> None:
    """Where a counter makes each row a cycle of its own, only values that stick are doubted."""
    running = frame.request.running
    controls = frame.called(running and running.tag)
    channels = [each for each in frame.having(Role.CHANNEL, Role.SPARE) if not each.is_text]
    place = next((each for each in (frame.times, frame.elapsed, frame.counters) if each is not None), None)
    is_open_to_doubt = is_averaged or frame.counters is None
    for other in _unexplained(frame, channels):
        rows = _probed_rows(frame, other, [each for each in controls if each.rows is None])
        measured = [
            each
            for each in channels
            if each is not other and (each.rows is not None or not frame.having(Role.TAG))
        ]
        courses = dict(
            _courses(frame, measured, other, rows, np.arange(len(rows)) if place is None else place)
        )
        jumping = [each for each, course in courses.items() if course.jumps()]
        is_tied = any(course.is_tied() for course in courses.values())
        share = ALTERNATING_SHARE if other.is_text else NUMBERS_ALTERNATING_SHARE
        alternates = any(course.alternates(share) for course in courses.values())
        if other.is_text or frame.having(Role.TAG):
            are_several = is_tied or (alternates and (is_averaged or (is_open_to_doubt and bool(jumping))))
            odd = [
                each
                for each in jumping
                if each not in controls and (is_open_to_doubt or courses[each].sticks())
            ]
            odd = odd or (
                [*courses] if plain_name(other.name) in ("unit", "units", "uom") and frame.is_long else []
            )
        else:  # a whole number may well be a measurement, so it takes more to doubt it
            is_sole = len(measured) == 1
            has_times = frame.times is not None
            are_several = bool(jumping) and (
                (is_tied and (has_times or is_sole)) or (alternates and is_averaged and is_sole)
            )
            odd = [
                each
                for each in jumping
                if courses[each].sticks() and plain_name(each.name) in plain_name(other.name)
            ]
        if are_several:
            raise _several(frame, other, jumping or [*courses])
        if odd:
            raise _odd(frame, other, odd[0], courses[odd[0]])


def _unexplained(frame: Frame, channels: list[Column]) -> list[Column]:
    """Columns of a few words, and then those of a few whole numbers, that nobody has named."""
    texts = [each for each in frame.having(Role.TEXT, Role.UNUSED) if each.why != "ignored" and each.is_text]
    texts = [each for each in texts if each.role is Role.TEXT or each.why in ("an id", "unnamed")]
    codes = [each for each in channels if each.why != "asked for" and each.why != "says when it runs"]
    codes = [each for each in codes if each.is_code or each.sample.str.contains(r"^\d{1,9}$").all()]
    free = [each for each in texts + codes if each.rows is None and not frame.called(each.name, Role.CYCLE)]
    free = [each for each in free if each.name not in frame.layout.trust and len(each.sample)]
    few = [each for each in free if each.is_code or 2 * each.sample.n_unique() <= max(len(each.sample), 4)]
    return [each for each in few if 1 < len(each.coded[0]) <= MOST_COLUMNS]


def _probed_rows(frame: Frame, other: Column, running: list[Column]) -> np.ndarray:
    """True for some rows of some engines in which the column changes, and at least near its rarest cell."""
    codes, count = other.coded[1], len(frame.engines)
    any_code = np.zeros(count, codes.dtype)
    any_code[frame.engine] = codes
    varying = np.flatnonzero(np.bincount(frame.engine[codes != any_code[frame.engine]], minlength=count))
    rarest = int(np.argmax(codes == np.bincount(codes).argmin()))
    is_chosen = np.isin(
        np.arange(count), [*varying[:PROBED_ENGINES], *varying[varying == frame.engine[rarest]]]
    )
    rows = is_chosen[frame.engine]
    if condition := frame.request.running:
        for column in running:
            rows &= column.meets(condition) == 1
    if rows.sum() > PROBED_ROWS:
        counted = np.cumsum(rows)
        rows &= np.abs(counted - counted[rarest]) < PROBED_ROWS // 2
    return rows


def _courses(
    frame: Frame, channels: list[Column], other: Column, rows: np.ndarray, place: np.ndarray
) -> Iterator[tuple[Column, _Course]]:
    """Of the channels under which the other column changes."""
    for column in channels if rows.any() else ():
        own = np.flatnonzero(rows[column.places] & ~np.isnan(column.numbers))
        at = column.places[own]
        order = np.lexsort((place[at], frame.engine[at]))
        own, at = own[order], at[order]
        course = _Course(frame.engine[at], place[at], column.numbers[own], other.coded[1][at])
        if course.switches.any():
            yield column, course


def _several(frame: Frame, other: Column, channels: list[Column]) -> UserError:
    tags = [*(each.name for each in frame.having(Role.TAG))]
    as_tags = option("--tag-column", other.name, *tags)
    amounts = [each for each in channels if not each.is_code] or channels
    if not tags and len(amounts) == 1:
        as_tags += f" {option('--value-column', amounts[0].name)}"
    engines = [each.name for each in frame.having(Role.ENGINE)]
    as_engines = option("--engine-column", *engines, other.name)
    instead = " in place of --file-per-engine" if frame.is_one_engine else ""
    return frame.refusal(
        f"{quoted(other.name)} tells apart values of {quoted(amounts[0].name)} that would be mixed into one "
        f"channel: it holds {listed(other.coded[0])}. If those are sensors or their places, pass {as_tags}. "
        f"If they are machines, pass {as_engines}{instead}. If they make no difference, pass "
        f"{option('--ignore', other.name)}"
    )


def _odd(frame: Frame, other: Column, channel: Column, course: _Course) -> UserError:
    counts = np.bincount(course.code)
    codes = [code for code in np.argsort(-counts, kind="stable")[:4].tolist() if counts[code]]
    words = [other.coded[0][code] for code in codes]
    levels = [f"{np.median(course.value[course.code == code]):.4g}" for code in codes]
    shown = ", and ".join(f"{level} with {quoted(word)}" for level, word in zip(levels, words, strict=True))
    as_tags = option("--tag-column", *(each.name for each in frame.having(Role.TAG)), other.name)
    return frame.refusal(
        f"{quoted(other.name)} goes with odd values: {quoted(channel.name)} is about {shown}. If it is a "
        f"quality, pass {option('--quality-column', other.name)} {option('--good-quality', words[0])}. "
        f"If it is a unit, convert the values to one; or to read each as a channel of its own, pass "
        f"{as_tags}. If the values are right as they are, pass {option('--ignore', other.name)}"
    )
