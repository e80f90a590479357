"""Opens a list, as a maintenance system exports it, and finds whose each entry is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ruld.domain.readings import DAY
from ruld.parsing.time_columns import looks_like_clocks
from ruld.tables.formats import TableSource
from ruld.tables.request import Request
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.ids import clean_ids
from ruld.tables.schema.keys import BY_VALUES, holds_times
from ruld.tables.schema.opening import frame_of, read_table
from ruld.tables.schema.roles import USUAL_NAMES, Role
from ruld.tables.schema.times import are_serial_dates, times_of
from ruld.tables.table import listed

MOST_ENTRIES = 1_000_000


def open_list(path: Path, request: Request) -> Frame:
    """With its dates and times of day settled. It adds its columns' names to the account, and no roles."""
    layout = replace(request.written_as, sheet=None)
    table = read_table(TableSource(str(path), Path(path)), layout, request.account)
    frame = frame_of(table, replace(request, layout=layout, account=replace(request.account, columns={})))
    if len(frame.rows) > MOST_ENTRIES:
        raise frame.refusal(f"there are more than the limit of {MOST_ENTRIES:,} rows")
    free = frame.having(Role.OPEN)
    dated = [
        c for c in free if holds_times(c) or (re.search("date|time", c.name, re.I) and are_serial_dates(c))
    ]
    frame = frame.settled(dated, Role.TIME, BY_VALUES)
    # A duration is written like a time of day, so a clock counts only beside a date that has none.
    for date, clock in zip(frame.columns, frame.columns[1:], strict=False):
        if date.role is Role.TIME and clock.role is Role.OPEN and looks_like_clocks(clock.sample):
            frame = frame.settled([clock], Role.CLOCK, date.name)
    return frame


def list_times(frame: Frame, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, or NaN; and whether each stands for a whole day."""
    clocks = [each for each in frame.having(Role.CLOCK) if each.why == column.name]
    if len(frame.having(Role.TIME)) == 1:
        clocks = clocks or [c for c in frame.usual(USUAL_NAMES[Role.TIME]) if looks_like_clocks(c.sample)]
    if column.cells.dtype == pl.String:  # a total, or the header again, has no digit
        column = replace(column, cells=column.text.zip_with(column.text.str.contains(r"\d"), pl.Series([""])))
    times = times_of(frame, column, next(iter(clocks), None))
    # A spreadsheet gives every date a midnight.
    are_midnights = not clocks and column.sample.str.contains(r"[T ]0?0:00(?::00(?:\.0+)?)?$").all()
    is_utc = not (times.has_offset or (times.lacks_zone and frame.layout.timezone))
    return times.seconds, times.date_only | are_midnights | (is_utc and not np.nansum(times.seconds % DAY))


def list_engines(frame: Frame, engines: Sequence[str]) -> tuple[Frame, list[str | None]]:
    """Each row's engine, as the table names it; None for an id that it lacks."""
    layout, spec = frame.layout, frame.request.spec
    alike = defaultdict(list)
    for engine in engines:
        alike[_loosely(engine)].append(engine)
    known = set(engines)

    def matched(column: Column) -> list[str | None]:
        """A spreadsheet makes `017` into `17`, so an id matches loosely where only one engine does."""
        ids = clean_ids(column.coded[0])
        found = [
            e if e in known else (a[0] if len(a := alike.get(_loosely(e), [])) == 1 else None) for e in ids
        ]
        return [found[code] for code in column.coded[1].tolist()]

    given = layout.engine_column or (spec and spec.engine_column) or ""
    parts = [each for name in given.split(",") for each in frame.called(name)[:1]]
    if len(parts) > 1:
        joint = pl.select(pl.concat_str([each.text for each in parts], separator="-")).to_series()
        frame = frame.settled(parts, Role.UNUSED, "")
        frame = replace(frame, columns=(*frame.columns, Column(given, joint)))
    free = frame.having(Role.OPEN)
    named = frame.called(given) + [c for each in USUAL_NAMES[Role.ENGINE][:-1] for c in frame.usual([each])]
    holding = [each for each in free if each.name and any(matched(each))]
    found = [each for each in named if each in holding][:1] or [each for each in holding if each.is_text]
    found = found or [each for each in holding if all(matched(each))] or named[:1]
    if not found and len(engines) == 1:
        return frame, [engines[0]] * len(frame.rows)
    if len(found) != 1:
        raise frame.refusal(
            f"{'several columns hold' if found else 'no column holds'} the table's engines "
            f"({listed(engines, 4)}). Name the right one with --rename OLD=engine, or add one",
            with_names=True,
        )
    ids = matched(found[0])
    frame = frame.settled(found, Role.ENGINE, BY_VALUES)
    dated = pl.DataFrame([each.text.alias(str(n)) for n, each in enumerate(frame.columns)])
    is_entry = dated.select(pl.any_horizontal(pl.all().str.contains(r"\d"))).to_series()
    unknown = [cell for cell, engine, e in zip(found[0].text, ids, is_entry, strict=True) if e and not engine]
    if unknown and not any(ids):
        raise frame.refusal(
            f"it has the engines {listed([*dict.fromkeys(unknown)])}, and the table has none of them, "
            f"only {listed(engines)}"
        )
    if unknown:
        frame.warn(f"the table has no engine {listed([*dict.fromkeys(unknown)])}")
    return frame, ids


def _loosely(engine: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", engine.casefold().removesuffix(".csv"))
