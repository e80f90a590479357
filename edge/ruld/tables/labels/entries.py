"""Reads a list of failures, overhauls or periods, as a maintenance system exports it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ruld.domain.channels import fold
from ruld.domain.readings import DAY, LARGEST_CYCLE, EventKind
from ruld.errors import UserError
from ruld.parsing.conditions import RowFilter
from ruld.parsing.time_columns import looks_like_clocks
from ruld.parsing.times import TimeReader
from ruld.tables.formats import TableSource
from ruld.tables.labels.outcomes import BLANK, PREVENTIVE, UNREADABLE, codes_of
from ruld.tables.layout import Layout
from ruld.tables.request import Request
from ruld.tables.schema.column import Column, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.ids import clean_ids
from ruld.tables.schema.keys import are_serial_dates, holds_times
from ruld.tables.schema.opening import read_frame
from ruld.tables.schema.roles import COUNTERS, USUAL_NAMES, Role, is_usual
from ruld.tables.schema.times import times_of
from ruld.tables.table import listed, option, quoted

MOST_ENTRIES = 1_000_000
MOST_KINDS = 12  # in a short list; a long one may have as many as a third of its rows, up to five times this
MOST_FORMS = 4
_NO_FAILURE = r"(?i)\b(?:cancel|planned|preventive|duplicate)"
_CYCLES = (*COUNTERS, *USUAL_NAMES[Role.LIFE_LENGTH], ".*cycles?(?:no|nr|number)?")
_COMPONENT = (r"(?:failed)?(?:comp|component|part)(?:id|name)?", "failure")
_REMARKS = ("(?:remark|comment|note|description|cause)s?",)


class ListEntry(NamedTuple):
    source: str
    row: int
    kind: EventKind
    engine: str
    time: float  # NaN where it has none
    cycle: float
    is_date: bool  # with no time of day
    component: str  # "" for the whole engine


def read_entries(
    path: Path, kind: EventKind, request: Request, engines: Sequence[str], components: Sequence[str] | None
) -> list[ListEntry]:
    """Components are looked for unless `components` is None. It has those that are known so far."""
    if not len((whole := _opened(path, request)).rows):
        return []
    chosen, counter = _chosen_rows(whole, kind), request.layout.cycle_column or request.counter
    frame = whole.settled((whole.called(counter, Role.OPEN) or whole.usual(_CYCLES))[:1], Role.CYCLE, "")
    frame, ids = _with_ids(frame, engines)
    chosen &= ids != ""
    if not getattr(frame.layout, f"{kind}s_where"):
        _refuse_sections(frame, chosen, kind)
    times, is_date = _time_of_entries(frame, chosen)
    cycles = np.full(len(times), np.nan) if frame.counters is None else frame.counters
    cycles = np.where((cycles >= 0) & (cycles <= LARGEST_CYCLE), cycles, np.nan)
    part = _component_column(frame, kind, components)
    _doubt_kinds(frame.settled([part] if part else [], Role.UNUSED, "").take(chosen), kind)
    for at in np.flatnonzero(chosen & np.isnan(times) & np.isnan(cycles))[:1]:
        raise frame.fault(at, None, f"engine {quoted(ids[at])} has no time or cycle")
    keys = listed([each.name for each in frame.having(Role.ENGINE, Role.CYCLE, Role.TIME, Role.CLOCK)])
    words = [
        each for each in frame.take(chosen).having(Role.OPEN) if each.is_text and len(each.coded[0]) == 1
    ]
    request.account.lists.append(
        f"Took {chosen.sum():,} of the {len(chosen):,} rows of {path} as {kind}s, by {keys}."
        + f" In all of them, {_shown(words)}." * bool(words)
    )
    parts = part.text.to_numpy() if part and components is not None else np.full(len(times), "")
    cells = (each[chosen].tolist() for each in (frame.rows, ids, times, cycles, is_date, parts))
    return [ListEntry(frame.source, row, kind, *more) for row, *more in zip(*cells, strict=True)]


def read_periods(path: Path, layout: Layout, engines: Sequence[str]) -> list[tuple[str, float, float]]:
    """Each engine, start and end. An empty cell leaves that side open, and a last day counts whole."""
    if not len((frame := _opened(path, Request.of(layout))).rows):
        return []
    frame, ids = _with_ids(frame, engines)
    if len(columns := frame.having(Role.TIME)) == 1:
        columns = [each for each in frame.columns if each in columns or not len(each.sample)]
    if len(columns) != 2:
        raise frame.refusal("it needs an engine, and two columns of times: a start and an end", True)
    first, second = (_times(frame, each) for each in columns)
    (start, _), (end, is_date) = (second, first) if (first[0] > second[0]).mean() > 0.5 else (first, second)
    start, end = np.nan_to_num(start, nan=-np.inf), np.nan_to_num(end + DAY * is_date, nan=np.inf)
    if (start > end).any():
        raise frame.fault(int((start > end).argmax()), None, "this period ends before it starts")
    return [(engine, float(start[at]), float(end[at])) for at, engine in enumerate(ids.tolist()) if engine]


def read_moment(text: str, layout: Layout) -> float:
    """Seconds since 1970, in the layout's zone unless the text states one."""
    if (seconds := TimeReader(layout.timezone, layout.date_order).seconds(text)) is None:
        raise UserError(f"{quoted(text)} is not a time such as 2027-01-25 or 2027-01-25T09:30:00Z")
    return seconds


def _opened(path: Path, request: Request) -> Frame:
    """With its dates settled. It adds its columns' names to the account, and no roles."""
    layout, account = replace(request.layout, sheet=None), replace(request.account, columns={})
    frame, _ = read_frame(
        TableSource(str(path), Path(path)), replace(request, layout=layout, account=account)
    )
    if len(frame.rows) > MOST_ENTRIES:
        raise frame.refusal(f"there are more than the limit of {MOST_ENTRIES:,} rows")
    serial = [each for each in frame.usual([".*(?:date|time).*"]) if are_serial_dates(each)]
    frame = frame.settled([*filter(holds_times, frame.having(Role.OPEN)), *serial], Role.TIME, "")
    # A duration is written like a time of day, so a clock counts only beside a date, or by its name.
    for date in frame.having(Role.TIME):
        near = [*frame.columns[frame.columns.index(date) + 1 :][:1], *frame.usual(["time"])]
        clocks = [each for each in near if each.role is Role.OPEN and looks_like_clocks(each.sample)]
        frame = frame.settled(clocks[:1], Role.CLOCK, date.name)
    return frame


def _times(frame: Frame, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, or NaN; and whether each stands for a whole day."""
    clock = next((each for each in frame.having(Role.CLOCK) if each.why == column.name), None)
    if column.cells.dtype == pl.String:  # a total, or the header again, has no digit
        column = replace(column, cells=column.text.zip_with(column.text.str.contains(r"\d"), pl.Series([""])))
    times = times_of(frame, column, clock)
    # A spreadsheet gives every date a midnight.
    are_midnights = not clock and column.sample.str.contains(r"[T ]0?0:00(?::00(?:\.0+)?)?Z?$").all()
    return times.seconds, times.date_only | are_midnights


def _with_ids(frame: Frame, engines: Sequence[str]) -> tuple[Frame, np.ndarray]:
    """Each row's engine, as the table names it; "" for an id that it lacks."""
    # A spreadsheet makes `017` into `17`, so an id matches loosely where only one engine does.
    spellings = Counter(map(_loosely, engines))
    known = {_loosely(each): each for each in engines if spellings[_loosely(each)] == 1} | {
        e: e for e in engines
    }

    def ids_in(columns: list[Column]) -> np.ndarray:
        combinations, codes = joint_codes(columns)
        ids = map("-".join, zip(*map(clean_ids, zip(*combinations, strict=True)), strict=True))
        return np.array([known.get(each) or known.get(_loosely(each), "") for each in ids], object)[codes]

    given = frame.layout.engine_column or (frame.request.spec and frame.request.spec.engine_column) or ""
    parts = [each for name in given.split(",") for each in frame.called(name)[:1]]
    named = [*parts, *frame.usual(USUAL_NAMES[Role.ENGINE][:-1])]
    holding = [each for each in frame.having(Role.OPEN) if each.name and ids_in([each]).any()]
    found = [each for each in named if each in holding][:1] or [each for each in holding if each.is_text]
    found = found or [each for each in holding if ids_in([each]).all()] or named[:1]
    if not found and len(engines) == 1:
        return frame, np.full(len(frame.rows), engines[0], object)
    if len(found) != 1 and len(parts) < 2:
        problem = f"no single column holds the table's engines ({listed(engines, 4)})"
        raise frame.refusal(f"{problem}. Name the right one with --rename OLD=engine, or add one", True)
    ids = ids_in(found := parts if len(parts) > 1 else found)
    is_entry = np.any([each.text.str.contains(r"\d").to_numpy() for each in frame.columns], axis=0)
    if unknown := [*dict.fromkeys(found[0].text.filter(is_entry & (ids == "")))]:
        if not ids.any():
            raise frame.refusal(
                f"it has {listed(unknown)}, and the table has none of them, only {listed(engines)}"
            )
        frame.warn(f"the table has no engine {listed(unknown)}")
    return frame.settled(found, Role.ENGINE, ""), ids


def _loosely(engine: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", engine.casefold().removesuffix(".csv"))


def _chosen_rows(frame: Frame, kind: EventKind) -> np.ndarray:
    flag, text = f"--{kind}s-where", getattr(frame.layout, f"{kind}s_where") or "all"
    try:
        where = RowFilter.parse(text)
    except ValueError as why:
        raise frame.refusal(f"{flag}: {why}") from None
    if absent := [name for name in where.columns if not frame.called(name)]:
        raise frame.refusal(f"there is no column {listed(absent)}, which {flag} names", with_names=True)
    if not (columns := [frame.called(name)[0] for name in where.columns]):
        return np.ones(len(frame.rows), bool)
    # A number may have a decimal comma.
    plain = [each if each.words.height else Column("", pl.Series(each.numbers)) for each in columns]
    combinations, codes = joint_codes(plain)
    chosen = np.array([where.accepts(dict(zip(where.columns, each, strict=True))) for each in combinations])
    is_misspelt = any(map(where.excludes_nothing, where.columns, (each.coded[0] for each in plain)))
    if (is_misspelt or not chosen.any()) and f"{kind}s_where" not in frame.layout.standing:
        problem = f"{flag} leaves out a value that is not there" if chosen.any() else f"no row meets {flag}"
        raise frame.refusal(f"{problem}: {_shown(columns)}")
    return chosen[codes]


def _time_of_entries(frame: Frame, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of several dates the user chooses one, unless they all say the same."""
    layout, dated = frame.layout, frame.having(Role.TIME)
    if not dated and frame.counters is None:
        raise frame.refusal("it needs a time or cycle column: pass --rename OLD=date or OLD=cycle", True)
    names = [new for _, new in layout.renames] + [layout.time_column] * ("time_column" not in layout.standing)
    found = [_times(frame, each) for each in [each for each in dated if each.name in names][:1] or dated]
    if any(not np.array_equal(times[chosen], found[0][0][chosen], equal_nan=True) for times, _ in found):
        choices = " or ".join(option("--rename", f"{each.name}=datetime") for each in dated)
        raise frame.refusal(
            f"{listed(frame.names_of(Role.TIME))} could each be the time. Choose with {choices}"
        )
    return found[0] if found else (np.full(len(chosen), np.nan), np.zeros(len(chosen), bool))


def _component_column(frame: Frame, kind: EventKind, components: Sequence[str] | None) -> Column | None:
    """A list of overhauls that names no components is of whole engines. A column of flags names none."""
    free = [each for each in frame.having(Role.OPEN) if codes_of(each).max() == UNREADABLE]
    named, known = frame.usual(_COMPONENT, free), {fold(name) for name in components or ()}
    holding = [each for each in named + free if not known.isdisjoint(map(fold, each.coded[0]))]
    if kind == "failure" and components and not holding:
        words = sorted({cell for each in named or free for cell in each.coded[0]} - {""})
        raise frame.refusal(
            f"there is no component {listed(components)}. It has {listed(words, 20) or 'none'}"
        )
    if kind == "failure" and components == [] and not named:
        raise frame.refusal("no column names the component. Name it with --rename OLD=component", True)
    return next(iter(holding + named), None)


def _refuse_sections(frame: Frame, is_entry: np.ndarray, kind: EventKind) -> None:
    """A title between the entries may begin another list, as of planned work."""
    filled = np.array([(each.text != "").to_numpy() for each in frame.columns])
    is_between = (np.cumsum(is_entry) > 0) & (np.cumsum(is_entry) < is_entry.sum()) & ~is_entry
    for at in np.flatnonzero(is_between & filled[0] & (filled.sum(axis=0) == 1))[:1].tolist():
        raise frame.fault(
            at,
            None,
            f"{quoted(frame.columns[0].text[at])} may begin another list. Save each part as a file; or if "
            f"all the rows are {kind}s, pass {option(f'--{kind}s-where', 'all')}",
        )


def _doubt_kinds(entries: Frame, kind: EventKind) -> None:
    """A log of work orders has planned and cancelled ones too. Once the user has chosen, that stands."""
    flag, text = f"--{kind}s-where", getattr(entries.layout, f"{kind}s_where")
    judged = [column for name in RowFilter.parse(text or "all").columns for column in entries.called(name)]
    kinds = [each for each in entries.having(Role.OPEN) if each not in judged and _holds_kinds(each)]
    others = [each for each in entries.having(Role.OPEN, Role.TIME) if each not in judged + kinds]
    kinds += filter(None, map(_kinds_of_numbers, others))
    planned = [each for each in entries.having(Role.OPEN) if {*codes_of(each)} == {PREVENTIVE}]
    if planned and kind == "failure" and not text:
        raise entries.refusal(
            f"these may be no failures: {_shown(planned)}. Give planned work to --overhauls; or if they are "
            f"failures, pass {option(flag, 'all')}"
        )
    if kinds and judged:
        entries.warn(f"of the rows that count as {kind}s, {_shown(kinds)}. To leave some out, add to {flag}")
    elif kinds and not text:
        names = (
            f'"{c.name}"' if re.search(r"(?i)[<>=!]| (?:and|or|in) ", c.name) else c.name for c in kinds[:2]
        )
        example = option(flag, " and ".join(f"{name} == VALUE" for name in names))
        raise entries.refusal(
            f"some rows may be no {kind}s: {_shown(kinds)}. Say which count, like {example}; "
            f"or if all do, pass {option(flag, 'all')}"
        )


def _holds_kinds(column: Column) -> bool:
    """A few short words, or codes that repeat."""
    words, count = column.text.unique(), len(column.cells)
    if not 1 < len(words) <= min(max(MOST_KINDS, count / 3), 5 * MOST_KINDS):
        return False
    codes, repeats = codes_of(column), 2 * len(words) <= count
    if codes.max() != UNREADABLE or (column.is_text and ((codes > BLANK) & (codes < UNREADABLE)).any()):
        return True
    if words.str.contains(_NO_FAILURE).any():
        return True
    is_prose = words.str.contains(r"(?:\S+\s+){3}\S").any()
    is_numbered = len(words) == count and words.str.contains(r"\d{3}").all()  # as orders are
    are_kinds = repeats or not (is_prose or is_numbered) if column.is_text else repeats and column.is_code
    are_remarks = is_usual(column.name, _REMARKS) and (column.text.unique_counts() > 1).sum() < 2
    return bool(are_kinds) and not are_remarks


def _kinds_of_numbers(column: Column) -> Column | None:
    """Orders or dates that differ by what stands before the digits, or by being empty, as `CM*` and `PM*`."""
    forms = column.text.str.replace(r"\d.*", "*")
    counts = forms.unique_counts()
    are_kinds = (
        column.is_text and forms.str.contains(r"^(?:\S{0,5}\*)?$").all() and 1 < len(counts) <= MOST_FORMS
    )
    return Column(column.name, forms) if are_kinds and (counts > 1).all() else None


def _shown(columns: Sequence[Column]) -> str:
    counts = {each.name: Counter(each.text).most_common(MOST_KINDS) for each in columns[:5]}
    cells = {name: ", ".join(f"{quoted(word)} ({n})" for word, n in each) for name, each in counts.items()}
    return "; ".join(f"{quoted(name)} holds {each}" for name, each in cells.items())
