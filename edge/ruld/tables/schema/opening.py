"""From a file to a frame whose rows have their engines and times, and whose tags are columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ruld.domain.channels import fold
from ruld.errors import UserError
from ruld.tables.account import Account
from ruld.tables.formats import TableSource, open_table
from ruld.tables.formats.delimited import OtherEncoding
from ruld.tables.layout import KEY_COLUMNS, Layout
from ruld.tables.numbers import decimal_marks, may_have_thousands_points
from ruld.tables.request import Request
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.keys import with_engines, with_keys
from ruld.tables.schema.notes import without_notes
from ruld.tables.schema.quality import with_quality, without_declared
from ruld.tables.schema.roles import TIME_AS_COUNTER, USUAL_NAMES, Role, called, is_export, usual
from ruld.tables.schema.tags import with_tags_apart
from ruld.tables.schema.times import with_times
from ruld.tables.schema.unpivot import unpivoted
from ruld.tables.table import Table, quoted


def open_frame(source: TableSource, request: Request) -> Frame:
    table = read_table(source, request.written_as, request.account)
    frame = frame_of(table, replace(request, layout=_layout_for(table.names, request)))
    short_rows, count = table.short_rows, len(table.rows)
    del table  # so that each column's text is freed once it has been read
    if not len(frame.rows):
        raise UserError(f"{source.name} has no rows of readings under its header")
    frame = without_notes(with_keys(frame), short_rows)
    for column in frame.having(Role.OPEN, Role.VALUE):
        if (
            column.mark is None
            and column.cells.dtype == pl.String
            and may_have_thousands_points(column.sample)
        ):
            raise frame.refusal(
                f"the points in {quoted(column.name)} may be decimal points or mark thousands. Pass "
                "--decimal . if they are decimal, and --decimal , if not"
            )
    frame = unpivoted(without_declared(with_quality(frame)))
    frame = with_times(with_engines(frame, source.engine))
    request.account.files.append(source.name)
    request.account.rows += count
    for field, role in zip(KEY_COLUMNS, (Role.ENGINE, Role.CYCLE, Role.TIME), strict=False):
        request.account.keys[field] |= set() if frame.is_export else {frame.name(role) or ""}
    return with_tags_apart(frame)


def read_table(source: TableSource, layout: Layout, account: Account) -> Table:
    renames = {fold(old): new for old, new in layout.renames}

    def count_keys(names: Sequence[str]) -> int:
        names = [renames.get(fold(name), name) for name in names]
        engine = called(names, layout.engine_column) or usual(names, USUAL_NAMES[Role.ENGINE])
        place = called(names, layout.cycle_column or layout.time_column) or usual(
            names, (*USUAL_NAMES[Role.CYCLE], *TIME_AS_COUNTER, *USUAL_NAMES[Role.TIME])
        )
        return bool(engine) + bool(place)

    try:  # one --encoding serves a table and its lists, of which some may be UTF-8
        return open_table(source, replace(layout, encoding="utf-8"), count_keys)
    except OtherEncoding:
        if layout.encoding == "utf-8":
            raise
    account.effective.add("encoding")
    return open_table(source, layout, count_keys)


def frame_of(table: Table, request: Request) -> Frame:
    """With its columns renamed, and nothing settled but what is ignored."""
    layout = request.layout
    renames = {at: new for old, new in layout.renames for at in called(table.names, old)}
    names = [renames.get(at, name) for at, name in enumerate(table.names)]
    request.account.names += [*table.names, *names]
    request.account.effective |= {"sheet"} if table.sheet else set()
    marks = decimal_marks(table.cells)
    if layout.decimal and (layout.decimal in marks or not any(marks)):  # else the file shows the other
        marks = [layout.decimal] * len(marks)
        request.account.effective.add("decimal")
    columns = tuple(map(Column, names, table.cells, marks))
    frame = Frame(request, (table.source,), table.rows, columns, [""], np.zeros(len(table.rows), np.int32))
    ignored = [column for name in layout.ignore for column in frame.called(name)]
    return replace(frame, is_export=is_export(names)).settled(ignored, Role.UNUSED, "ignored")


def _layout_for(names: Sequence[str], request: Request) -> Layout:
    """A bundle's layout is for tables like those of its training: they have the columns that it names."""
    layout = request.layout
    if is_export(names):
        return layout.for_export(names)
    remembered = dict(request.spec.layout) if request.spec else {}
    if remembered.pop("file_per_engine", False) and not usual(names, USUAL_NAMES[Role.ENGINE]):
        remembered["file_per_engine"] = True
    if layout.rule or layout.feed_config:
        remembered.pop("every", None)
    combined = layout.over(remembered)
    known = [*names, *(new for old, new in combined.renames if called(names, old))]
    keys = [remembered[field] for field in KEY_COLUMNS if field in remembered and field in combined.standing]
    is_alike = all(called(known, key) or all(called(known, each) for each in key.split(",")) for key in keys)
    return combined if is_alike else layout
