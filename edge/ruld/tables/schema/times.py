"""Reads a frame's times, and stops where a second column gives others."""

import re
import time
from dataclasses import replace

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
EARLIEST_RECORD = 15 * YEAR  # 1985
SERIAL_DATES = (36_526, 54_789)  # the years 2000 to 2049, as a spreadsheet counts days
PROBED_ROWS = 20_000
ZONE_ADVICE = "Name the zone with --timezone, like Europe/Berlin"
_IN_HEADER = r"(?:GMT|UTC) ?([+-](?:1[0-4]|0?[1-9]))(?::?([1-5]\d))?"
_OFFSET = r"^[+-](?:0\d|1[0-4]):(?:00|30|45)$"
_ADVICE = {"date_order": ": pass --date-order dmy or mdy", "timezone": f". {ZONE_ADVICE}", None: ""}


class UnclearOrder(Exception):
    """A file's dates may have the day or the month first. The argument is its header."""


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
        return _without_times(frame, column, fault)
    frame = replace(frame, times=None if np.isnan(seconds).all() else seconds)
    frame = frame.settled(_offset_columns(frame), Role.UNUSED, "an offset from UTC")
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

    def read(cells: pl.Series, timezone: str | None = layout.timezone) -> Times:
        try:
            return read_times(
                cells,
                timezone=timezone,
                date_order=layout.date_order,
                series=series,
                serial_dates=is_called_date,
            )
        except TimeError as error:
            if error.needs == "date_order" and frame.request.awaits_order:
                raise UnclearOrder(tuple(frame.names)) from None
            raise frame.fault(error.row, column, f"{error}{_ADVICE[error.needs]}") from None

    times = read(cells)
    if times.date_order:
        account.effective.add("date_order")
        account.date_orders[tuple(frame.names)].add(times.date_order)
    if len(times.forms) > 1:
        mended = "Check that a spreadsheet has not swapped days and months"
        if (turned := _turned_back(cells)) is not None and _span(again := read(turned)) < _span(times):
            times, cells = again, turned
            mended = "A spreadsheet has swapped day and month in the first, so they are swapped back"
        forms = " and ".join(map(quoted, sorted(times.forms, key=lambda form: not form[:4].isdigit())[:2]))
        frame.warn(f"{quoted(column.name)} mixes two forms of date, such as {forms}. {mended}")
    for stating in () if times.states_zone else _offset_columns(frame):
        local = read(cells, None) if layout.timezone else times
        offsets = _offsets(frame, stating, local.seconds)
        has_offset = bool((np.abs(offsets) > 0).any())
        times = replace(local, seconds=local.seconds - offsets, lacks_zone=False, has_offset=has_offset)
    if len(times.forms) == 1 and _are_half_swapped(times.seconds):
        raise frame.refusal(
            f"the dates in {quoted(column.name)} follow the order of the rows only if day and month change "
            "places on days 1 to 12, as after a spreadsheet has read them. Export them again, like 2027-01-05"
        )
    if times.lacks_zone and not layout.timezone and (stated := re.search(_IN_HEADER, column.name)):
        # The names under Etc have the opposite sign.
        fixed = (
            ""
            if stated[2]
            else f", or if the clock keeps to it all year, pass --timezone 'Etc/GMT{-int(stated[1]):+}'"
        )
        raise frame.refusal(f"{quoted(column.name)} states an offset from UTC. {ZONE_ADVICE}{fixed}")
    _doubt_the_year(frame, column, times.seconds)
    if len(times.doubtful_rows):
        frame.warn("these times fall where the clocks change, and may be an hour out", times.doubtful_rows)
    if times.lacks_zone:
        account.effective.add("timezone")
        account.zones |= {} if layout.timezone else {"local": frame.source}
    account.zones |= {"offset": frame.source} if times.has_offset else {}
    return times


def _are_half_swapped(seconds: np.ndarray) -> bool:
    days = (pl.Series(seconds[:: len(seconds) // PROBED_ROWS + 1]).drop_nans() // DAY).cast(pl.Int32)
    dates, date = days.unique(maintain_order=True).cast(pl.Date).to_frame("date"), pl.col("date")
    day = date.dt.day()
    turned = (
        pl.when(day <= 12).then(pl.date(date.dt.year(), day.clip(1, 12), date.dt.month())).otherwise(date)
    )
    breaks = dates.select(
        pl.min_horizontal((each > each.shift()).sum(), (each < each.shift()).sum()).alias(name)
        for name, each in (("written", date), ("turned", turned))
    )
    return bool(len(dates) > 12 and breaks["written"][0] > 0 == breaks["turned"][0])


def _offset_columns(frame: Frame) -> list[Column]:
    texts = [each for each in frame.having(Role.OPEN) if len(each.sample) and each.is_text]
    return [each for each in texts if each.sample.str.contains(_OFFSET).all()][:1]


def _offsets(frame: Frame, column: Column, wall: np.ndarray) -> np.ndarray:
    """Each row's, in seconds."""
    words, codes = column.coded
    known = [word.strip() if re.match(_OFFSET, word.strip()) else None for word in words]
    seconds = [3600 * int(each[:3]) + 60 * int(each[0] + each[4:]) if each else np.nan for each in known]
    offsets = np.array(seconds)[codes]
    if (lacking := np.isnan(offsets) & ~np.isnan(wall)).any():
        advice = f"Fill it in, or pass {option('--ignore', column.name)} and --timezone"
        raise frame.fault(int(lacking.argmax()), column, f"this is no offset like +01:00. {advice}")
    return offsets


def _doubt_the_year(frame: Frame, column: Column, seconds: np.ndarray) -> None:
    """Digits that are some other count, or a date in another form, are read as a time far from today."""
    first, last = np.fmin.reduce(seconds, initial=np.nan), np.fmax.reduce(seconds, initial=np.nan)
    if first > time.time() + YEAR or last < EARLIEST_RECORD:
        at = int(np.nanargmin(seconds))
        doubt = f"{quoted(column.cells[at])} would be on {timestamp(first)[:10]}"
        if first > time.time() + 30 * YEAR:
            raise frame.fault(at, column, f"{doubt}. Write the times like 2027-01-05T09:30:00Z")
        frame.warn(f"{doubt}. Check the form of {quoted(column.name)}, and its clock")


def are_serial_dates(column: Column) -> bool:
    numbers = column.sample.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
    return 2 * len(numbers) > len(column.sample) and bool(numbers.is_between(*SERIAL_DATES).all())


def _without_times(frame: Frame, column: Column, fault: UserError) -> Frame:
    """Dates that cannot be read stop the command wherever the result would depend on them."""
    request, layout = frame.request, frame.layout
    has_samples = bool(request.rule or frame.having(Role.TAG))
    is_date = looks_like_dates(column.sample) or are_serial_dates(column) or "date" in column.name.lower()
    if not is_date and np.isfinite(column.numbers).all() and (has_samples or not layout.time_column):
        return replace(frame, elapsed=column.numbers)
    is_needed = has_samples or request.is_recording or layout.failures or layout.overhauls
    if (
        layout.time_column
        or (is_needed and column.is_text)
        or (is_date and (is_needed or not _ascend(frame)))
    ):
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
