"""Times that a user gives beside a table: one moment, or a list of periods."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ruld.domain.readings import DAY
from ruld.errors import UserError
from ruld.parsing.time_columns import TimeError, read_times
from ruld.tables.labels.list_files import list_engines, list_times, open_list
from ruld.tables.layout import Layout
from ruld.tables.request import Request
from ruld.tables.schema.roles import Role


def read_moment(text: str, layout: Layout) -> float:
    """Seconds since 1970, in the layout's zone unless the text states one."""
    try:
        (seconds,) = read_times(
            pl.Series([text]), timezone=layout.timezone, date_order=layout.date_order
        ).seconds
    except TimeError as error:
        raise UserError(str(error)) from None
    if np.isnan(seconds):
        raise UserError(f"{text!r} is not a time such as 2027-01-05T09:30:00Z")
    return float(seconds)


def read_periods(path: Path, layout: Layout, engines: Sequence[str]) -> list[tuple[str, float, float]]:
    """Each engine, start and end. An empty cell leaves that side open, and a last day counts whole."""
    frame = open_list(path, Request.of(layout))
    if not len(frame.rows):
        return []
    frame, ids = list_engines(frame, engines)
    columns = [each for each in frame.columns if each.role is Role.TIME]
    if len(columns) == 1:
        columns = [each for each in frame.columns if each in columns or not len(each.sample)]
    if len(columns) != 2:
        raise frame.refusal(
            "it needs an engine, and two columns of times: a start and an end", with_names=True
        )
    first, second = (list_times(frame, each) for each in columns)
    (start, _), (end, is_date) = (second, first) if (first[0] > second[0]).mean() > 0.5 else (first, second)
    start, end = np.nan_to_num(start, nan=-np.inf), np.nan_to_num(end + DAY * is_date, nan=np.inf)
    if (start > end).any():
        raise frame.fault(int((start > end).argmax()), None, "this period ends before it starts")
    return [(engine, float(start[at]), float(end[at])) for at, engine in enumerate(ids) if engine]
