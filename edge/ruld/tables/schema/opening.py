"""From a file to a frame whose rows have their engines and times, and whose tags are columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ruld.domain.readings import LARGEST_CYCLE
from ruld.errors import UserError
from ruld.parsing.missing import MISSING_WORDS, is_status
from ruld.tables.formats import TableSource, open_table
from ruld.tables.formats.delimited import OtherEncoding
from ruld.tables.layout import KEY_COLUMNS, Layout
from ruld.tables.numbers import decimal_marks, may_have_thousands_points
from ruld.tables.request import Request
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.keys import with_engines, with_keys
from ruld.tables.schema.mixtures import refuse_changed_units
from ruld.tables.schema.quality import with_quality, without_declared
from ruld.tables.schema.roles import (
    COUNTERS,
    USUAL_NAMES,
    Role,
    called,
    is_export,
    is_usual,
    plain_name,
    renamed,
)
from ruld.tables.schema.tags import unpivoted, with_tags_apart
from ruld.tables.schema.times import with_times
from ruld.tables.table import quoted

_SUMMARY = r"(?i)^\s*(?:(?:grand |sub)?totals?|sum|summe|mean|average|count)\b[\s:]*$|^#(?:\s|$)"


def open_frame(source: TableSource, request: Request) -> Frame:
    frame, short_rows = read_frame(source, request)
    count = len(frame.rows)
    if not len(frame.rows) or not len((frame := _without_notes(with_keys(frame))).rows):
        raise UserError(f"{source.name} has no rows of readings under its header")
    _check_cells(frame, short_rows)
    frame = unpivoted(without_declared(with_quality(frame)))
    frame = with_times(with_engines(frame, source.engine))
    request.account.files.append(source.name)
    request.account.rows += count
    return with_tags_apart(frame)


def read_frame(source: TableSource, request: Request) -> tuple[Frame, dict[int, int]]:
    """With its columns renamed, and nothing settled but what is ignored. Also gives `Table.short_rows`."""
    layout, account = request.remembering("encoding", "timezone", "date_order", "renames"), request.account

    def count_keys(names: Sequence[str]) -> int:
        names = renamed(names, layout.renames)
        places = (*COUNTERS, *USUAL_NAMES[Role.TIME])
        keys = (
            (layout.engine_column, USUAL_NAMES[Role.ENGINE]),
            (layout.cycle_column or layout.time_column, places),
        )
        return sum(any(called([n], given) or is_usual(n, usual) for n in names) for given, usual in keys)

    try:  # one --encoding serves a table and its lists, of which some may be UTF-8
        table = open_table(source, replace(layout, encoding="utf-8"), count_keys)
    except OtherEncoding:
        table = open_table(source, layout, count_keys)
        account.effective.add("encoding")
    header = ",".join(table.names)  # plain letters are the same in most encodings
    if header.encode(layout.encoding, "replace").endswith(header.encode(errors="replace")):
        account.effective.add("encoding")
    account.effective |= {"sheet"} if table.sheet else set()
    layout = _layout_for(table.names, request, layout)
    names = renamed(table.names, layout.renames)
    account.names += [*table.names, *names]
    marks = decimal_marks(table.cells)
    if layout.decimal and (layout.decimal in marks or not any(marks)):  # else the file shows the other
        marks = [layout.decimal] * len(marks)
        account.effective.add("decimal")
    columns = tuple(map(Column, names, table.cells, marks))
    frame = Frame(
        replace(request, layout=layout),
        (table.source,),
        table.rows,
        columns,
        [""],
        np.zeros(len(table.rows), np.int32),
        title=table.title,
    )
    ignored = [column for name in layout.ignore for column in frame.called(name)]
    return replace(frame, is_export=is_export(names)).settled(
        ignored, Role.UNUSED, "ignored"
    ), table.short_rows


def _layout_for(names: Sequence[str], request: Request, otherwise: Layout) -> Layout:
    """A bundle's layout is for tables like those of its training: they have the columns that it names."""
    layout = request.layout
    if is_export(names):
        return layout.for_export(names)
    remembered = dict(request.spec.layout) if request.spec else {}
    if remembered.pop("file_per_engine", False) and not any(
        is_usual(name, USUAL_NAMES[Role.ENGINE]) for name in names
    ):
        remembered["file_per_engine"] = True
    if layout.rule or layout.feed_config:
        remembered.pop("every", None)
    combined = layout.over(remembered)
    known = [*names, *(new for old, new in combined.renames if called(names, old))]
    keys = [remembered[field] for field in KEY_COLUMNS if field in remembered and field in combined.standing]
    is_alike = all(called(known, key) or all(called(known, each) for each in key.split(",")) for key in keys)
    return combined if is_alike else otherwise


def _without_notes(frame: Frame) -> Frame:
    """Less the rows of units, totals and repeated headers."""
    probe = frame.column(Role.CYCLE) or frame.column(Role.VALUE) or next(iter(frame.numeric), None)
    ids, time = frame.column(Role.ENGINE), frame.column(Role.TIME)
    suspect = np.isnan(probe.numbers) if probe else np.zeros(len(frame.rows), bool)
    suspect[-5:] = True
    if ids and (totals := pl.Series(ids.coded[0]).str.contains(_SUMMARY)).any():
        suspect |= totals.to_numpy()[ids.coded[1]]
    columns = [each.take(at := np.flatnonzero(suspect)) for each in frame.columns]
    has_data, is_blank, is_total = np.zeros(len(at), bool), np.ones(len(at), bool), np.zeros(len(at), bool)
    for each in columns:
        is_missing = each.text.str.to_lowercase().is_in(MISSING_WORDS).to_numpy()
        if each.role is Role.TIME:
            has_data |= each.text.str.contains(r"^(?:\d|\w+,? \w* ?\d)").to_numpy()
        elif plain_name(each.name) in ("event", "outcome"):
            has_data |= ~is_missing & (each.text != each.name).to_numpy()
        elif each.role in (Role.OPEN, Role.CYCLE, Role.VALUE):
            has_data |= ~np.isnan(each.numbers)
        if each is columns[0] or each.role is Role.ENGINE:
            is_total |= each.text.str.contains(_SUMMARY).to_numpy()
        if each.role is not Role.ENGINE:
            is_blank &= is_missing | each.text.is_in([*filter(is_status, each.text.unique())]).to_numpy()
    if time and ids and len(frame.rows) > 20:  # a total in any language has no time, and an id of its own
        is_total |= (np.bincount(ids.coded[1])[ids.coded[1][at]] == 1) & (time.take(at).text == "").to_numpy()
    for row in np.flatnonzero(~has_data)[:100].tolist():
        cells = [each.text[row].lstrip("\ufeff") for each in columns]
        if cells != frame.names and set(cells) == set(frame.names):
            raise frame.fault(at[row], None, "a second header reorders the columns. Save each part as a file")
    # Where only the order of the rows counts the cycles, a row with no values is still a cycle.
    notes = at[~(has_data | (is_blank & (not frame.having(Role.CYCLE, Role.TIME)))) | is_total]
    if frame.is_export or not len(notes):
        return frame
    refuse_changed_units(frame, notes)
    frame.leave_out(notes, "that hold no reading")
    return frame.take(~np.isin(np.arange(len(frame.rows)), notes))


def _check_cells(frame: Frame, short_rows: dict[int, int]) -> None:
    measured = [each for each in (*frame.numeric, *frame.having(Role.VALUE)) if len(each.sample)]
    needed = max(map(frame.columns.index, measured), default=-1)
    for at in np.flatnonzero(np.isin(frame.rows, [row for row, n in short_rows.items() if n <= needed]))[:1]:
        width = short_rows[frame.rows[at]]
        raise frame.fault(
            at, frame.columns[width], f"the row ends after {width} of its {len(frame.columns)} cells"
        )
    for each in measured:
        if each.mark is None and each.cells.dtype == pl.String and may_have_thousands_points(each.sample):
            advice = "Pass --decimal . if they are decimal, and --decimal , if not"
            raise frame.refusal(f"the points in {quoted(each.name)} may mark thousands. {advice}")
    for cycle in frame.having(Role.CYCLE):
        is_sound = (cycle.numbers >= 0) & (cycle.numbers <= LARGEST_CYCLE)
        for at in np.flatnonzero(~is_sound & cycle.parsed.is_not_nan().fill_null(True).to_numpy())[
            :1
        ].tolist():
            advice = "" if is_sound.any() else ". Name the cycle column with --cycle-column, or add one"
            raise frame.fault(at, cycle, f"{quoted(cycle.text[at])} is not a cycle number, from 0 up{advice}")
