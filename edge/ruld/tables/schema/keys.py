"""Finds the columns that say whose a row is, when it was measured, and what it holds."""

import re
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from ruld.domain.ids import from_spreadsheet
from ruld.parsing.time_columns import looks_like_clocks, looks_like_dates, looks_like_times
from ruld.tables.layout import ENGINE_THEN_TAG, flag
from ruld.tables.schema.column import Column, by_names, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.ids import clean_ids, number_engines
from ruld.tables.schema.roles import (
    BY_NAME,
    BY_VALUES,
    COUNTERS,
    FIELDS,
    TIME_AS_COUNTER,
    USUAL_NAMES,
    Role,
    is_usual,
    plain_name,
)
from ruld.tables.table import listed, option, quoted

SERIAL_DATES = (36_526, 54_789)  # the years 2000 to 2049, as a spreadsheet counts days
NO_TIMES = "the samples have no times: name their column with --time-column"


def with_keys(frame: Frame) -> Frame:
    layout, spec = frame.layout, frame.request.spec
    for role in (Role.TAG, Role.VALUE, Role.ENGINE, Role.TIME, Role.QUALITY):
        frame = frame.with_named(role)
    if frame.called(layout.cycle_column) or not (layout.tag_column or layout.feed_config or _values(frame)):
        frame = frame.with_named(Role.CYCLE)  # else it may be a tag
    frame = frame if frame.is_export else _with_tag_and_value(frame)
    if not (frame.having(Role.ENGINE) or layout.file_per_engine):
        known = frame.called(spec.engine_column if spec else None, Role.OPEN)
        frame = _with_best(frame, Role.ENGINE, known or _ids(frame, USUAL_NAMES[Role.ENGINE]))
    if not layout.cycle_column:
        found = frame.called(frame.request.counter, Role.OPEN) or by_names(COUNTERS, frame.having(Role.OPEN))
        frame = _with_best(frame, Role.CYCLE, [each for each in found if _may_count(each, frame)])
    frame, rule = _with_time(frame), frame.request.given_rule
    if rule and (rule.every_seconds or rule.settle_seconds) and not frame.having(Role.TIME):
        for each in filter(are_serial_dates, frame.numeric):
            raise frame.refusal(f"{serial_advice(each)}. If not, {NO_TIMES}", with_names=True)
        raise frame.refusal(NO_TIMES, with_names=True)
    return frame


def with_engines(frame: Frame, of_file: str | None) -> Frame:
    """A long table with no engine column gets its engines from its tags, later."""
    if of_file and frame.layout.file_per_engine:
        for each in _ids(frame, USUAL_NAMES[Role.ENGINE][:-1]):
            if (each.is_text or each.is_code) and len(ids := [*filter(None, each.coded[0])]) > 1:
                raise frame.refusal(
                    f"--file-per-engine would make one engine of {listed(ids, 4)}. If those are engines, "
                    f"pass {option('--engine-column', each.name)} in its place. "
                    f"If not, pass {option('--ignore', each.name)}"
                )
        return replace(frame, engines=[of_file], is_one_engine=True)
    if columns := frame.named("engine_column") or frame.having(Role.ENGINE):
        return _numbered(frame, columns)
    if frame.having(Role.TAG):
        return frame
    raise frame.refusal(
        "there is no engine column: name it with --engine-column, or pass --file-per-engine if the file is "
        "of one engine. If tags like P17.flow name the engines, pass --tag-column and --value-column; if "
        f"the columns' names do, pass {option('--tag-pattern', ENGINE_THEN_TAG)}",
        with_names=True,
    )


def holds_times(column: Column) -> bool:
    """Large numbers may as well be measurements, so Unix time needs a name that speaks of time."""
    if re.search("time|date|stamp|epoch|^ts?$", plain_name(column.name)):
        return looks_like_times(column.sample)
    if column.sample.str.contains(r"^(?:19|20)\d{6}(?:\d{4}|\d{6})?$").all():
        return looks_like_times(column.sample) and column.sample.n_unique() > 1
    return column.is_text and looks_like_dates(column.sample)


def are_serial_dates(column: Column) -> bool:
    numbers = column.some_numbers
    return (
        2 * len(numbers) > len(column.sample)
        and SERIAL_DATES[0] < numbers.min() <= numbers.max() < SERIAL_DATES[1]
    )


def serial_advice(column: Column) -> str:
    doubt = f"{quoted(column.sample[0])} may be a spreadsheet's number for a date"
    return f"{doubt}. If it is, pass {option('--rename', f'{column.name}=date')}"


def _numbered(frame: Frame, columns: list[Column]) -> Frame:
    for column in columns:
        distinct, codes = column.coded
        blanks = ("",) if frame.is_export else ("", "NaN", "nan", "#N/A")
        if blank := [at for at, cell in enumerate(distinct) if cell.strip() in blanks]:
            raise frame.fault(int(np.argmax(codes == blank[0])), column, "the engine id is missing")
    combinations, codes = joint_codes(columns)
    parts = [
        map(from_spreadsheet, each) if frame.is_export else clean_ids(each)
        for each in zip(*combinations, strict=True)
    ]
    engines, engine = number_engines(["-".join(each) for each in zip(*parts, strict=True)], codes)
    if (alike := pl.Series(engines).str.to_lowercase().is_duplicated()).any():
        frame.warn(
            f"{listed([*compress(engines, alike)])} differ only in case, and count as different engines"
        )
    return replace(frame, engines=engines, engine=engine)


def _free(frame: Frame) -> list[Column]:
    """What the user or the bundle calls a measurement is no key, whatever its name."""
    return [each for each in frame.having(Role.OPEN) if each.name not in frame.request.channels]


def _ids(frame: Frame, patterns: tuple[str, ...]) -> list[Column]:
    """Beside a tag, `unit` is what the value is measured in, unless its cells are numbered."""
    found = frame.usual(patterns, _free(frame))
    units = [each for each in found if plain_name(each.name) == "unit" and frame.having(Role.TAG)]
    return [each for each in found if each not in units or each.sample.str.contains(r"\d$").all()]


def _values(frame: Frame) -> list[Column]:
    return frame.having(Role.VALUE) or frame.usual(USUAL_NAMES[Role.VALUE], _free(frame))[:1]


def _with_best(frame: Frame, role: Role, found: list[Column]) -> Frame:
    """Refuses to choose between names that are equally good."""
    pattern = next((each for each in USUAL_NAMES[role] if found and is_usual(found[0].name, [each])), "")
    if len(rivals := [each.name for each in found if pattern and is_usual(each.name, [pattern])]) > 1:
        raise frame.refusal(
            f"{listed(rivals)} could each be the {role.value} column. Choose with {flag(FIELDS[role])}"
        )
    return frame.settled(found[:1], role, BY_NAME)


def _with_tag_and_value(frame: Frame) -> Frame:
    """A table is long if it has both. With a tag alone, each measurement is told apart by the tag."""
    if not frame.having(Role.TAG) and _values(frame):
        # A `channel` or a `point` of numbers may as well be a measurement.
        named = frame.usual(USUAL_NAMES[Role.TAG], _free(frame))
        named = [
            each for each in named if each.is_text or re.match("tag|sensor|signal", plain_name(each.name))
        ]
        frame = frame.settled(([c for c in named if c.sample.n_unique() > 1] or named)[:1], Role.TAG, BY_NAME)
    if frame.having(Role.VALUE) and not frame.having(Role.TAG):
        raise frame.refusal("--value-column is for a long table, which needs --tag-column too", True)
    is_found = frame.having(Role.TAG) and not frame.having(Role.VALUE)
    return frame.settled(_values(frame), Role.VALUE, BY_NAME) if is_found else frame


def _may_count(column: Column, frame: Frame) -> bool:
    """A column called `time` may be the counter."""
    rule, cells = frame.request.rule, column.sample
    if not is_usual(column.name, TIME_AS_COUNTER):
        return True
    if looks_like_times(cells) or looks_like_clocks(cells) or (rule and not rule.follows_counter):
        return False
    return bool(rule and rule.every_count) or not (column.some_numbers % 1).any()


def _with_time(frame: Frame) -> Frame:
    """By name where that holds times, and else the column that does."""
    clocks = [each for each in frame.having(Role.TIME) if looks_like_clocks(each.sample)]
    frame, free = frame.settled(clocks[:1], Role.CLOCK, "named by --time-column"), _free(frame)
    named = by_names(USUAL_NAMES[Role.TIME], free)
    if not frame.having(Role.TIME):
        by_name = [each for each in named if looks_like_times(each.sample)]
        found = by_name or sorted(
            (c for c in free if holds_times(c) and _is_of_readings(c, frame)),
            key=lambda each: -each.sample.n_unique(),
        )
        frame = frame.settled(found[:1], Role.TIME, BY_NAME if by_name else BY_VALUES)
    if not (time := frame.column(Role.TIME)):
        named = [each for each in named[:1] if not frame.trusts(each)]
        return frame.settled(frame.having(Role.CLOCK) or named, Role.TIME, BY_NAME)
    if frame.having(Role.CLOCK) or time.sample.str.contains(":[1-9]|[1-9]:").any():
        return frame
    clocks = [c for c in (*named, *free) if c in frame.columns and c.is_text and looks_like_clocks(c.sample)]
    return frame.settled(clocks[:1], Role.CLOCK, BY_VALUES)


def _is_of_readings(dates: Column, frame: Frame) -> bool:
    """A date of installation or of the last service stays the same over many cycles."""
    if not (cycle := frame.column(Role.CYCLE)):
        return dates.sample.n_unique() > 1 or len(frame.rows) == 1
    ids = (frame.column(Role.ENGINE) or dates.take(np.zeros(len(frame.rows), int))).cells
    rows = pl.DataFrame({"id": ids, "cycle": cycle.cells, "date": dates.cells})
    return rows.n_unique(["id", "date"]) > max(ids.n_unique(), rows.n_unique(["id", "cycle"]) / 20)
