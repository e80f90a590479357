"""Reads a frame's times, and doubts those that cannot be true."""

import re
import time
from dataclasses import replace

import numpy as np
import polars as pl

from ruld.domain.readings import DAY, timestamp
from ruld.errors import UserError
from ruld.parsing.time_columns import TimeError, Times, looks_like_dates, read_times, with_clock
from ruld.tables.schema.column import Column, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.keys import holds_times
from ruld.tables.schema.roles import A_TIME, Role
from ruld.tables.table import option, quoted

HOUR, YEAR = 3600, 365 * DAY
SERIAL_DATES = (36_526, 54_789)  # the years 2000 to 2049, as a spreadsheet counts days
STRAY_SHARE = 0.05  # of the rows
PROBED_ROWS = 20_000
ZONE_ADVICE = "Name the zone with --timezone, like Europe/Berlin"
_ADVICE = {"date_order": ": pass --date-order dmy or mdy", "timezone": f". {ZONE_ADVICE}", None: ""}


def with_times(frame: Frame) -> Frame:
    if len(frame.having(Role.TIME)) > 1:
        frame = _stacked(frame)
    if (column := frame.column(Role.TIME)) is None:
        return frame
    try:
        seconds = times_of(frame, column, frame.column(Role.CLOCK)).seconds
    except UserError as fault:
        return _without_times(frame, column, fault)
    frame = replace(frame, times=None if np.isnan(seconds).all() else seconds)
    others = [each for each in frame.having(Role.OPEN) if holds_times(each)]
    for other in () if frame.layout.time_column or frame.times is None else others:
        _refuse_rival(frame, column, other)
    return frame.settled(others, Role.UNUSED, A_TIME)


def times_of(frame: Frame, column: Column, clock: Column | None = None) -> Times:
    layout, account = frame.layout, frame.request.account
    cells = with_clock(column.cells, clock.cells) if clock else column.cells
    is_called_date = bool(re.search("date|stamp", column.name, re.IGNORECASE))
    if are_serial_dates(column) and not is_called_date:  # or hours run
        as_date, ignored = option("--rename", f"{column.name}=date"), option("--ignore", column.name)
        advice = f"If it is, pass {as_date}; if not, {ignored}"
        raise frame.fault(
            0, column, f"{quoted(column.sample[0])} may be a spreadsheet's number for a date. {advice}"
        )
    keys = frame.having(Role.ENGINE, Role.TAG)
    series = joint_codes(keys)[1] if keys and layout.timezone else None

    def read(cells: pl.Series) -> Times:
        try:
            return read_times(
                cells,
                timezone=layout.timezone,
                date_order=layout.date_order,
                series=series,
                serial_dates=is_called_date,
            )
        except TimeError as error:
            raise frame.fault(error.row, column, f"{error}{_ADVICE[error.needs]}") from None

    times = read(cells)
    if len(times.forms) > 1:
        turned = _turned_back(cells)
        if turned is not None and _span(again := read(turned)) < _span(times):
            times, mended = (
                again,
                "A spreadsheet has swapped day and month in the first, so they are swapped back",
            )
        else:
            mended = "Check that a spreadsheet has not swapped days and months"
        forms = " and ".join(map(quoted, sorted(times.forms, key=lambda form: not form[:4].isdigit())[:2]))
        frame.warn(f"{quoted(column.name)} mixes two forms of date, such as {forms}. {mended}")
    if len(times.doubtful_rows):
        frame.warn("these times fall where the clocks change, and may be an hour out", times.doubtful_rows)
    if times.lacks_zone:
        account.effective.add("timezone")
        account.zones |= {} if layout.timezone else {"local": frame.source}
    account.zones |= {"offset": frame.source} if times.has_offset else {}
    return times


def are_serial_dates(column: Column) -> bool:
    numbers = column.sample.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
    return 2 * len(numbers) > len(column.sample) and bool(numbers.is_between(*SERIAL_DATES).all())


def without_stray_times(frame: Frame) -> Frame:
    """A few rows that lie far from all others, as after a clock's reset, lose their times."""
    if frame.times is None or frame.is_export:
        return frame
    first, last = np.nanmin(frame.times), np.nanmax(frame.times)
    if first > time.time() + YEAR:
        frame.warn(f"the times begin in the future, at {timestamp(first)}. Check their column and its form")
    if last - first < 30 * DAY:
        return frame
    known = np.flatnonzero(~np.isnan(frame.times))
    day = ((frame.times[known] - first) / DAY).astype(np.int32)
    counts = np.bincount(day)
    days = np.flatnonzero(counts)
    # The longest gap parts the rows in two, of which the smaller part may be stray.
    at = int(np.diff(days).argmax())
    gap, is_late = (days[at + 1] - days[at]) * DAY, 2 * counts[: days[at] + 1].sum() > len(known)
    span = (days[at] - days[0] if is_late else days[-1] - days[at + 1]) * DAY
    if gap < max(span, 25 * DAY) or len(days) < 3:
        return frame
    is_apart = (day > days[at]) == is_late
    apart, bulk = known[is_apart], known[~is_apart]
    lowest, highest = np.full(len(frame.engines), len(frame.rows)), np.full(len(frame.engines), -1)
    np.minimum.at(lowest, frame.engine[bulk], bulk)
    np.maximum.at(highest, frame.engine[bulk], bulk)
    apart = apart[highest[frame.engine[apart]] >= 0]  # an engine may have all its rows there
    is_amid = (apart > lowest[frame.engine[apart]]) & (apart < highest[frame.engine[apart]])
    is_in_order = abs(np.sign(np.diff(frame.times[bulk[frame.engine[bulk] == frame.engine[bulk[0]]]])).sum())
    is_few = len(apart) <= max(2, STRAY_SHARE * len(known)) and len(bulk) > 4 * len(apart)
    if len(apart) and is_few and (gap > YEAR or (is_amid.all() and is_in_order > np.sqrt(len(bulk)))):
        frame.warn(f"times that lie {gap // DAY:,} days or more from all others are not believed", apart)
        times = frame.times.copy()
        times[apart] = np.nan
        return without_stray_times(replace(frame, times=times))
    if len(apart) and gap > YEAR:
        frame.warn(f"the times jump by {gap // DAY:,} days. Check that no clock was reset", apart[:1])
    return frame


def _without_times(frame: Frame, column: Column, fault: UserError) -> Frame:
    """Dates that cannot be read stop the command wherever the result would depend on them."""
    request, layout = frame.request, frame.layout
    has_samples = bool(request.rule or frame.having(Role.TAG))
    is_date = looks_like_dates(column.sample) or are_serial_dates(column)
    if not is_date and np.isfinite(column.numbers).all() and (has_samples or not layout.time_column):
        return replace(frame, elapsed=column.numbers)
    is_needed = has_samples or request.is_recording or layout.failures or layout.overhauls
    if layout.time_column or (is_date and (is_needed or not _ascend(frame))):
        raise fault
    frame.pass_over(fault)
    return frame.settled(frame.having(Role.TIME, Role.CLOCK), Role.UNUSED, A_TIME)


def _ascend(frame: Frame) -> bool:
    """Whether the counters alone put each engine's rows in order."""
    if frame.counters is None:
        return False
    order = np.argsort(frame.engine, kind="stable")
    return bool((np.diff(frame.counters[order]) > 0)[np.diff(frame.engine[order]) == 0].all())


def _span(times: Times) -> float:
    return float(np.nanmax(times.seconds) - np.nanmin(times.seconds))


def _turned_back(cells: pl.Series) -> pl.Series | None:
    """A spreadsheet of another country converts only the dates that it can: those of days 1 to 12."""
    text = cells.cast(pl.String)
    converted = text.filter(text.str.contains(r"^\d{4}-"))
    if not converted.str.contains(r"^\d{4}-\d\d-(?:0\d|1[0-2])").all():
        return None
    return text.str.replace(r"^(\d{4})-(\d\d)-(\d\d)", "${1}-${3}-${2}")


def _refuse_rival(frame: Frame, column: Column, other: Column) -> None:
    """Two columns of times may say the same, as a cycle's start and end do, or UTC and local time."""
    assert frame.times is not None
    at = np.flatnonzero(frame.engine[: 50 * PROBED_ROWS] == frame.engine[0])[:PROBED_ROWS]
    own = frame.times[at]
    if 4 * other.cells.gather(at).drop_nulls().n_unique() < min(
        other.cells.gather(at).count(), len(np.unique(own))
    ):
        return  # a date of service, or the bounds of the query
    try:
        theirs = read_times(other.cells.gather(at), date_order=frame.layout.date_order).seconds
    except TimeError:
        return
    lags, steps = (theirs - own)[~np.isnan(theirs - own)], np.diff(np.unique(own[~np.isnan(own)]))
    if len(lags) < 2 or not len(steps) or other.sample.n_unique() < 2:
        return
    low, high = sorted((frame.columns.index(column), frame.columns.index(other)))
    is_paired = any(each.role is Role.OPEN and not each.is_text for each in frame.columns[low:high])
    step = float(np.median(steps))
    if np.abs(lags).max() <= step / 2 or (not is_paired and np.abs(lags).max() <= max(step, DAY)):
        return
    every = [
        each.name
        for each in frame.columns
        if each is column or (each.role is Role.OPEN and holds_times(each))
    ]
    row = int(at[np.nanargmax(np.abs(theirs - own))])
    each_its_own = (
        f"If each column has its time on its left, pass {option('--time-column', *dict.fromkeys(every))}. "
    )
    raise frame.fault(
        row,
        other,
        f"this is a second time: {quoted(other.text[row])}, where {quoted(column.name)} has "
        f"{quoted(column.text[row])}. {each_its_own * is_paired}If one time is that of the whole row, pass "
        f"{option('--time-column', column.name)} or {option('--time-column', other.name)}",
    )


def _stacked(frame: Frame) -> Frame:
    """Where each column has its own time on its left, the pairs are put one under another."""
    times, count = frame.having(Role.TIME), len(frame.rows)
    if frame.having(Role.TAG):
        raise frame.refusal("--time-column names several columns, and a long table has one")
    every = np.tile(np.arange(count), len(times))
    columns, block = [], -1
    for each in frame.columns:
        block += each.role is Role.TIME
        if each.role is Role.OPEN and block >= 0:
            blocks = [each.cells if at == block else each.cells.clear(count) for at in range(len(times))]
            columns.append(replace(each, cells=pl.concat(blocks)))
        elif each.role is not Role.TIME:
            columns.append(each.take(every))
    cells = pl.concat([each.text for each in times])
    frame.record()
    columns.insert(0, replace(times[0], cells=cells))
    stacked = replace(
        frame, rows=frame.rows[every], engine=frame.engine[every], columns=tuple(columns), is_long=True
    )
    return stacked.take((cells != "").to_numpy())
