"""Makes a long table of a wide one whose columns are of several engines, or have times of their own."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from ruld.parsing.time_columns import looks_like_times
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role
from ruld.tables.table import MOST_ROWS, quoted


def unpivoted(frame: Frame) -> Frame:
    """Any other table is left as it is."""
    times = frame.having(Role.TIME)
    if frame.having(Role.TAG) and len(times) > 1:
        raise frame.refusal("--time-column names several columns, and a long table has one")
    if len(times) > 1 and not any(looks_like_times(each.sample) for each in times):
        raise frame.refusal("--time-column names the parts of a time. Join them in one column")
    has_engines = frame.having(Role.ENGINE, Role.TAG) or frame.layout.file_per_engine
    pattern = None if has_engines else frame.layout.tag_pattern
    if not (pattern or len(times) > 1):
        return frame
    series, time = {}, times[:1]  # each column of samples, with the time on its left
    for column in frame.columns:
        time = [column] if column.role is Role.TIME else time
        if column.role is Role.OPEN and (
            re.fullmatch(pattern, column.name) if pattern else not column.is_text
        ):
            series[column] = time
    names = [column.name for column in series]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise frame.refusal(f"there are several columns {quoted(twice)}. Give each its tag's name")
    rows = [np.flatnonzero(column.cells.is_not_null().to_numpy()) for column in series]
    if not 0 < sum(map(len, rows)) <= MOST_ROWS:
        raise frame.refusal(f"the columns of tags must hold from 1 to {MOST_ROWS:,} values", with_names=True)

    def stacked(columns: list[Column]) -> pl.Series:
        return pl.concat(each.text.gather(at) for each, at in zip(columns, rows, strict=True))

    every, tags = (
        np.concatenate(rows),
        pl.Series(names).gather(np.repeat(range(len(rows)), [*map(len, rows)])),
    )
    columns = (
        *(each.take(every) for each in frame.record().columns if each not in series and each not in times),
        *(replace(first, cells=stacked([own[0] for own in series.values()])) for first in times[:1]),
        Column("(names)", tags, role=Role.TAG, why="from the header"),
        Column(
            "(cells)", stacked([*series]), next(iter(series)).mark, role=Role.VALUE, why="under those names"
        ),
    )
    return replace(frame, rows=frame.rows[every], engine=frame.engine[every], columns=columns)
