"""Reads a frame's times, and stops where a second column gives others."""

import re
import time
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from ruld.domain.readings import DAY, timestamp
from ruld.errors import UserError
from ruld.parsing.time_columns import (
    TimeError,
    Times,
    looks_like_dates,
    looks_like_times,
    read_times,
    with_clock,
)
from ruld.tables.schema.column import Column, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.keys import holds_times
from ruld.tables.schema.roles import A_TIME, Role
from ruld.tables.table import option, quoted

YEAR = 365 * DAY
SERIAL_DATES = (36_526, 54_789)  # the years 2000 to 2049, as a spreadsheet counts days
PROBED_ROWS = 20_000
ZONE_ADVICE = "Name the zone with --timezone, like Europe/Berlin"
_OFFSET_IN_NAME = r"(?:GMT|UTC) ?([+-]\d\d?):?(\d\d)?"
_OFFSET_ALONE = r"^([+-](?:0\d|1[0-4])):(00|30|45)$"
_HAS_HALF = r"(?:^|[\sT])(?:1[3-9]|2\d|00):|M$|^[^:]*$"  # a time that takes no AM or PM from another column


def with_times(frame: Frame) -> Frame:
    if (column := frame.column(Role.TIME)) is None:
        for each in frame.numeric:
            if each.name not in frame.request.channels and looks_like_times(each.sample) and not each.is_code:
                frame.warn(
                    f"{quoted(each.name)} may hold times. If so, pass {option('--time-column', each.name)}"
                )
        return frame
    try:
        seconds = times_of(frame, column, frame.column(Role.CLOCK)).seconds
    except UserError as fault:
        is_date = column.sample.str.contains(r"\d[-/.]\w+[-/.]\d").any() or looks_like_dates(column.sample)
        is_date = is_date or are_serial_dates(column) or "date" in column.name.lower()
        if not is_date and np.isfinite(column.numbers).all():
            return replace(frame, elapsed=column.numbers)
        if not (is_date or frame.counters is None or frame.layout.time_column or frame.request.rule):
            frame.warn(f"{quoted(column.name)} holds no dates, and is left out")
            return frame.settled([column], Role.UNUSED, A_TIME)
        raise UserError(f"{fault}. To do without times, pass {option('--ignore', column.name)}") from None
    frame = replace(frame, times=None if np.isnan(seconds).all() else seconds)
    others = [each for each in frame.having(Role.OPEN) if holds_times(each) and not frame.trusts(each)]
    for other in () if frame.layout.time_column else others:
        _refuse_rival(frame, seconds, column, other, others)
    return frame.settled(others, Role.UNUSED, A_TIME)


def times_of(frame: Frame, column: Column, clock: Column | None = None) -> Times:
    layout, account, name = frame.layout, frame.request.account, column.name
    cells = with_clock(column.cells, clock.cells) if clock else column.cells
    for half in _holding(frame, "^[AP]M$")[:1]:
        if not (clock or column).sample.str.contains(_HAS_HALF).any():
            cells = cells.cast(pl.String) + " " + half.text
    is_called_date = bool(re.search("date|stamp", name, re.IGNORECASE))
    if are_serial_dates(column) and not is_called_date:  # or hours run
        advice = (
            f"may be a spreadsheet's number for a date. If it is, pass {option('--rename', f'{name}=date')}"
        )
        raise frame.fault(0, column, f"{quoted(column.sample[0])} {advice}")
    keys = frame.having(Role.ENGINE, Role.TAG)
    series = joint_codes(keys)[1] if keys and layout.timezone else None
    try:
        times = read_times(
            cells,
            timezone=layout.timezone,
            date_order=layout.date_order,
            series=series,
            serial_dates=is_called_date,
        )
    except TimeError as error:
        advice = {"date_order": ": pass --date-order dmy or mdy", "timezone": f". {ZONE_ADVICE}", None: ""}[
            error.needs
        ]
        raise frame.fault(error.row, column, f"{error}{advice}") from None
    _doubt(frame, column, times)
    account.effective |= {"date_order"} if times.date_order else set()
    account.effective |= {"timezone"} if times.lacks_zone else set()
    account.zones |= {"local": frame.source} if times.lacks_zone and not layout.timezone else {}
    account.zones |= {"offset": frame.source} if times.has_offset else {}
    return times


def are_serial_dates(column: Column) -> bool:
    numbers = column.some_numbers
    return (
        2 * len(numbers) > len(column.sample)
        and SERIAL_DATES[0] < numbers.min() <= numbers.max() < SERIAL_DATES[1]
    )


def _doubt(frame: Frame, column: Column, times: Times) -> None:
    name, seconds = quoted(column.name), times.seconds
    if _are_half_swapped(seconds):
        raise frame.refusal(
            f"the dates in {name} follow the order of the rows only if day and month change places on days "
            "1 to 12, as after a spreadsheet has read them. Export them again, like 2027-01-25"
        )
    if len(times.forms) > 1:
        forms = " and ".join(map(quoted, times.forms[:2]))
        frame.warn(
            f"{name} mixes two forms of date, such as {forms}. Check that day and month are not swapped"
        )
    if times.lacks_zone and not frame.layout.timezone:
        _refuse_stated_offset(frame, column)
    # Digits that are some other count, or a date in another form, are read as a time far from today.
    first, last = np.fmin.reduce(seconds, initial=np.nan), np.fmax.reduce(seconds, initial=np.nan)
    if first > time.time() + YEAR or last < 15 * YEAR:
        doubt = f"{name} would begin on {timestamp(first)[:10]}. Write the times like 2027-01-05T09:30:00Z"
        if first > time.time() + 30 * YEAR:
            raise frame.refusal(doubt)
        frame.warn(f"{doubt}, and check their clock")
    if len(times.doubtful_rows):
        frame.warn("these times fall where the clocks change, and may be an hour out", times.doubtful_rows)


def _holding(frame: Frame, pattern: str) -> list[Column]:
    texts = [each for each in frame.having(Role.OPEN) if each.is_text]
    return [each for each in texts if each.sample.str.contains(pattern).all()]


def _refuse_stated_offset(frame: Frame, column: Column) -> None:
    """One in the header may hold only in winter, and one in a column may stand beside times in UTC."""
    cells = [(each, cell) for each in _holding(frame, _OFFSET_ALONE) for cell in each.sample.unique().sort()]
    stated = [(each, re.match(_OFFSET_ALONE, cell)) for each, cell in cells]
    for each, found in [(column, re.search(_OFFSET_IN_NAME, column.name)), *stated]:
        if found and (int(found[1]) or int(found[2] or 0)):
            fixed = option("--timezone", f"Etc/GMT{-int(found[1]):+}")
            advice = ZONE_ADVICE + f", or if it holds all year, {fixed}" * (not int(found[2] or 0))
            raise frame.refusal(f"{quoted(each.name)} states an offset from UTC. {advice}")


def _are_half_swapped(seconds: np.ndarray) -> bool:
    days = (pl.Series(seconds[:: len(seconds) // PROBED_ROWS + 1]).drop_nans() // DAY).cast(pl.Int32)
    dates = days.unique(maintain_order=True).cast(pl.Date).to_list()
    turned = [each.replace(month=each.day, day=each.month) if each.day <= 12 else each for each in dates]
    return len(dates) > 12 and _is_sorted(turned) and not _is_sorted(dates)


def _is_sorted(items: list[date]) -> bool:
    return sorted(items) in (items, items[::-1])


def _refuse_rival(
    frame: Frame, seconds: np.ndarray, column: Column, other: Column, others: list[Column]
) -> None:
    """Two columns of times may say the same, as a cycle's start and end do, or UTC and local time."""
    at = np.flatnonzero(frame.engine[: 50 * PROBED_ROWS] == frame.engine[0])[:PROBED_ROWS]
    cells, steps = other.cells.gather(at), np.diff(np.unique(seconds[at]))
    # A date of service, or a bound of the query, stays the same over many rows.
    if not len(steps) or cells.drop_nulls().n_unique() < max(2, min(cells.count(), len(steps)) / 4):
        return
    try:
        lags = np.nan_to_num(
            np.abs(read_times(cells, date_order=frame.layout.date_order).seconds - seconds[at])
        )
    except TimeError:
        return
    low, high = sorted((frame.columns.index(column), frame.columns.index(other)))
    is_paired, step = any(each in frame.numeric for each in frame.columns[low:high]), np.nanmedian(steps)
    if lags.max() > (step / 2 if is_paired else max(step, DAY)):
        every = option(
            "--time-column", *dict.fromkeys(c.name for c in frame.columns if c in (column, *others))
        )
        row = int(at[lags.argmax()])
        raise frame.fault(
            row,
            other,
            f"this is a second time: {quoted(other.text[row])}, where {quoted(column.name)} has "
            f"{quoted(column.text[row])}. "
            + f"If each column has its time on its left, pass {every}. " * is_paired
            + f"If one time is that of the whole row, name it, like {option('--time-column', column.name)}",
        )
