"""Finds the columns that say whose a row is, when it was measured, and what it holds."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from ruld.domain.ids import from_spreadsheet
from ruld.parsing.time_columns import looks_like_clocks, looks_like_dates, looks_like_times
from ruld.tables.layout import ENGINE_THEN_TAG, flag
from ruld.tables.schema.column import Column, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.ids import clean_ids, number_engines
from ruld.tables.schema.roles import FIELDS, FLEET, TIME_AS_COUNTER, USUAL_NAMES, Role, plain_name
from ruld.tables.table import listed, option, quoted

BY_NAME, BY_VALUES = "by its name", "by its values"
NO_TIMES = "the samples have no times: name their column with --time-column"
FEWEST_SHARED = 3  # cycles; fewer are an overlap between two exports of one engine
_TIME_WORD = re.compile("time|date|stamp|epoch|^ts?$")


def with_keys(frame: Frame) -> Frame:
    frame = _with_half_days(frame)
    for role in (Role.TAG, Role.VALUE, Role.ENGINE, Role.TIME, Role.QUALITY):
        frame = frame.with_named(role)
    frame = frame if frame.is_export else _with_tag_and_value(frame)
    if not (frame.having(Role.ENGINE) or frame.layout.file_per_engine):
        spec = frame.request.spec
        free = [each for each in _free(frame) if not _holds_units(each, frame)]
        known = [each for each in frame.called(spec.engine_column if spec else None) if each in free]
        frame = _with_one(frame, Role.ENGINE, known or frame.usual(USUAL_NAMES[Role.ENGINE], free))
    may_be_a_tag = bool(frame.having(Role.TAG) or frame.layout.feed_config)
    if frame.called(frame.layout.cycle_column) or not may_be_a_tag:
        frame = frame.with_named(Role.CYCLE)
    if not frame.layout.cycle_column:
        clocks = [each for pattern in TIME_AS_COUNTER for each in frame.usual([pattern])]
        found = frame.called(frame.request.counter, Role.OPEN) or frame.usual(USUAL_NAMES[Role.CYCLE])
        found = [each for each in found or clocks if each not in clocks or _may_count(each, frame)]
        frame = _with_one(frame, Role.CYCLE, found[:1] if set(found) <= set(clocks) else found)
    frame, rule = _with_time(frame), frame.request.given_rule
    if rule and (rule.every_seconds or rule.settle_seconds) and not frame.having(Role.TIME):
        raise frame.refusal(NO_TIMES, with_names=True)
    return frame


def with_engines(frame: Frame, of_file: str | None) -> Frame:
    """A long table with no engine column gets its engines from its tags, later."""
    columns = frame.named("engine_column") or frame.having(Role.ENGINE)
    if of_file and frame.layout.file_per_engine:
        _refuse_several_engines(frame)
        return replace(frame, engines=[of_file], is_one_engine=True)
    if not columns and frame.having(Role.TAG):
        return frame
    if not columns:
        texts = [
            each for each in frame.having(Role.OPEN) if each.is_text and not looks_like_dates(each.sample)
        ]
        shown = [f"; {quoted(each.name)} holds {listed(each.coded[0], 3)}" for each in texts[:3]]
        tags = "pass --tag-column and --value-column"
        if 2 * sum(bool(re.fullmatch(ENGINE_THEN_TAG, name)) for name in frame.names) > len(frame.names):
            tags = f"pass {option('--tag-pattern', ENGINE_THEN_TAG)}"
        raise frame.refusal(
            "there is no engine column: name it with --engine-column, or pass --file-per-engine if the "
            f"file is of one engine. If tags like P17.flow name the engines, {tags}{''.join(shown)}",
            with_names=True,
        )
    frame = _numbered(frame, columns)
    fleet = next((each for each in frame.having(Role.OPEN) if FLEET.fullmatch(plain_name(each.name))), None)
    if fleet and not frame.is_export and _tells_apart(fleet, frame):
        frame = _numbered(frame, [fleet, *columns]).settled([fleet], Role.UNUSED, "a name of the fleet")
        frame.warn(
            f"the fleets in {quoted(fleet.name)} have ids in common, so engines are named like "
            f"{quoted(frame.engines[0])}. If one id is one engine, pass --ignore {quoted(fleet.name)}"
        )
    folded = [engine.casefold() for engine in frame.engines]
    if len(set(folded)) < len(folded) and not frame.is_export:
        alike = pl.Series(frame.engines).filter(pl.Series(folded).is_duplicated()).to_list()
        frame.warn(f"{listed(alike)} differ only in case, and count as different engines")
    return frame


def _with_half_days(frame: Frame) -> Frame:
    """AM and PM may stand in a column of their own, after the time."""
    for time, half in pairwise(frame.columns):
        is_half = half.role is Role.OPEN and len(half.sample) and half.sample.str.contains("^[AP]M$").all()
        if is_half and time.sample.str.contains(r"(?:^|\s)(?:0?[1-9]|1[0-2])(?::\d\d){1,2}$").all():
            whole = replace(time, cells=time.text + " " + half.text)
            return frame.swapped({time: whole, half: half.settled(Role.UNUSED, "part of the time")})
    return frame


def _refuse_several_engines(frame: Frame) -> None:
    free = [each for each in _free(frame) if not _holds_units(each, frame)]
    for column in frame.usual(USUAL_NAMES[Role.ENGINE][:-1], free):
        if (column.is_text or column.is_code) and len(ids := [*filter(None, column.coded[0])]) > 1:
            raise frame.refusal(
                f"--file-per-engine would make one engine of {listed(ids, 4)}, which {quoted(column.name)} "
                f"holds. If those are engines, pass {option('--engine-column', column.name)} in its place. "
                f"If not, pass {option('--ignore', column.name)}"
            )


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
    return replace(frame, engines=engines, engine=engine)


def _tells_apart(fleet: Column, frame: Frame) -> bool:
    """An engine that only moves from `train` to `test` stays one engine."""
    if frame.counters is None:
        return False
    keys = pl.DataFrame({"engine": frame.engine, "cycle": frame.counters, "fleet": fleet.coded[1]})
    return keys.n_unique() - keys.drop("fleet").n_unique() >= FEWEST_SHARED


def _free(frame: Frame) -> list[Column]:
    """What the user or the bundle calls a measurement is no key, whatever its name."""
    names = (*frame.request.channels, *frame.layout.trust)
    return [each for each in frame.having(Role.OPEN) if each.name not in names]


def _with_one(frame: Frame, role: Role, found: list[Column]) -> Frame:
    if len(found) > 1:
        names = listed([each.name for each in found])
        raise frame.refusal(
            f"{names} could each be the {role.value} column. Choose with {flag(FIELDS[role])}"
        )
    return frame.settled(found, role, BY_NAME)


def _with_tag_and_value(frame: Frame) -> Frame:
    """A table is long if it has both. With a tag alone, each measurement is told apart by the tag."""
    free = [each for each in _free(frame) if each not in frame.called(frame.layout.cycle_column)]
    values = frame.having(Role.VALUE) or frame.usual(USUAL_NAMES[Role.VALUE], free)
    named = [each for pattern in USUAL_NAMES[Role.TAG] for each in frame.usual([pattern], free)]
    # A `channel` or a `name` of numbers may as well be a measurement.
    named = [each for each in named if each.is_text or re.match("tag|sensor|signal", plain_name(each.name))]
    tags = [each for each in named if each.sample.n_unique() > 1] or named
    if not frame.having(Role.TAG):
        if frame.having(Role.VALUE) and not tags:
            raise frame.refusal("--value-column is for a long table, which needs --tag-column too", True)
        frame = frame.settled(tags[:1] if values else [], Role.TAG, BY_NAME)
    if frame.having(Role.TAG) and not frame.having(Role.VALUE):
        frame = frame.settled(values[:1], Role.VALUE, BY_NAME)
    return frame


def _holds_units(column: Column, frame: Frame) -> bool:
    """Beside a value, `unit` is what the value is measured in, unless the units share their tags."""
    tag = frame.column(Role.TAG)
    if tag is None or plain_name(column.name) != "unit" or column.sample.str.contains(r"\d$").all():
        return False
    units, tags = len(column.coded[0]), len(tag.coded[0])
    is_only_id = len([each for each in frame.columns if frame.usual(USUAL_NAMES[Role.ENGINE], [each])]) == 1
    return not (
        is_only_id and min(units, tags) > 1 and len(joint_codes([column, tag])[0]) > 0.75 * units * tags
    )


def _may_count(column: Column, frame: Frame) -> bool:
    """Whether a column called `time` may be the counter."""
    rule, cells = frame.request.rule, column.sample
    if looks_like_times(cells) or looks_like_clocks(cells) or (rule and not rule.follows_counter):
        return False
    return bool(rule and rule.every_count) or not cells.str.contains(r"^\d*[.,]\d*[1-9]\d*$").any()


def _with_time(frame: Frame) -> Frame:
    """By name where that holds times, and else the column that does."""
    clocks = [each for each in frame.having(Role.TIME) if looks_like_clocks(each.sample)]
    frame = frame.settled(clocks[:1], Role.CLOCK, "named by --time-column")
    free = _free(frame)
    named = [each for pattern in USUAL_NAMES[Role.TIME] for each in frame.usual([pattern], free)]
    if not frame.having(Role.TIME):
        found = [each for each in named if looks_like_times(each.sample)]
        why = BY_NAME if found else BY_VALUES
        found = found or [each for each in free if holds_times(each) and _is_of_readings(each, frame)]
        best = found[:1] if why == BY_NAME else sorted(found, key=lambda each: -each.sample.n_unique())[:1]
        frame = frame.settled(best, Role.TIME, why)
    if not frame.having(Role.TIME):
        return frame.settled(frame.having(Role.CLOCK) or named[:1], Role.TIME, BY_NAME)
    if (
        not frame.having(Role.CLOCK)
        and not frame.having(Role.TIME)[0].sample.str.contains(":[1-9]|[1-9]:").any()
    ):
        others = [each for each in (*named, *free) if each in frame.columns and each.is_text]
        frame = frame.settled(
            [each for each in others if looks_like_clocks(each.sample)][:1], Role.CLOCK, BY_VALUES
        )
    return frame


def holds_times(column: Column) -> bool:
    """Large numbers may as well be measurements, so Unix time needs a name that speaks of time."""
    if _TIME_WORD.search(plain_name(column.name)):
        return looks_like_times(column.sample)
    if column.sample.str.contains(r"^(?:19|20)\d{6}(?:\d{4}|\d{6})?$").all():
        return looks_like_times(column.sample) and column.sample.n_unique() > 1
    return column.is_text and looks_like_dates(column.sample)


def _is_of_readings(dates: Column, frame: Frame) -> bool:
    """A date of installation or of the last service stays the same over many cycles."""
    keys = pl.DataFrame(
        {str(at): each.cells for at, each in enumerate(frame.having(Role.ENGINE, Role.CYCLE))}
    )
    if not frame.having(Role.CYCLE):
        return dates.sample.n_unique() > 1 or len(frame.rows) == 1
    dated = keys.with_columns(date=dates.cells)
    cycle = str(frame.having(Role.ENGINE, Role.CYCLE).index(frame.having(Role.CYCLE)[0]))
    changing = dated.drop(cycle).n_unique() > (keys.drop(cycle).n_unique() if keys.width > 1 else 1)
    return changing and 20 * dated.drop(cycle).n_unique() > keys.n_unique()
