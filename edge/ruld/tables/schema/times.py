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
    distinct_days,
    looks_like_dates,
    looks_like_times,
    read_times,
    with_clock,
)
from ruld.parsing.times import is_written_in
from ruld.tables.schema.column import Column, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.keys import are_serial_dates, holds_times, serial_advice
from ruld.tables.schema.ordering import runs_down
from ruld.tables.schema.roles import A_TIME, Role
from ruld.tables.table import option, quoted

YEAR = 365 * DAY
PROBED_ROWS = 20_000
ZONE_ADVICE = "Name the zone with --timezone, like Europe/Berlin"
_OFFSET_IN_NAME = r"(?:GMT|UTC) ?([+-]\d\d?):?(\d\d)?"
_OFFSET_ALONE = r"^([+-](?:0\d|1[0-4])):(00|30|45)$"
_REGION = r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/[A-Za-z_/-]+"
_ABBREVIATION = r"[ _(\[](?!GMT)(?:[A-Z]{1,2}[SD]T|[CEW]ET|MES?Z)[)\]]?$"
_HAS_HALF = r"(?:^|[\sT])(?:1[3-9]|2\d|00):|M$|^[^:]*$"  # a time that takes no AM or PM from another column


def with_times(frame: Frame) -> Frame:
    if (column := frame.column(Role.TIME)) is None:
        for each in frame.numeric:
            if each.name not in frame.request.channels and not each.is_code:
                _doubt_unnamed(frame, each)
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
        layout, rule = frame.layout, frame.request.rule
        is_placed = frame.counters is not None or not (frame.having(Role.TAG) or frame.is_long)
        if layout.failures or layout.overhauls or not is_placed or (rule and rule.every_seconds):
            raise
        raise UserError(f"{fault}. To do without times, pass {option('--ignore', column.name)}") from None
    frame = replace(frame, times=None if np.isnan(seconds).all() else seconds)
    others = [each for each in frame.having(Role.OPEN) if holds_times(each) and not frame.trusts(each)]
    for other in () if frame.layout.time_column else others:
        _refuse_rival(frame, seconds, column, other, others)
    return frame.settled(others, Role.UNUSED, A_TIME)


def _doubt_unnamed(frame: Frame, column: Column) -> None:
    """Numbers that may be times. Without them, rows that come newest first would turn each life round."""
    is_unix = looks_like_times(column.sample)
    if not (is_unix or are_serial_dates(column)):
        return
    steps = np.diff(column.numbers[np.argsort(frame.engine, kind="stable")][:PROBED_ROWS])
    if not (is_unix or runs_down(steps) or runs_down(-steps)):
        return
    doubt = f"{quoted(column.name)} may hold times. If so, pass " + (
        option("--time-column", column.name) if is_unix else option("--rename", f"{column.name}=date")
    )
    if frame.counters is not None or not runs_down(steps):
        frame.warn(doubt)
    elif not frame.trusts(column):
        raise frame.refusal(
            f"{doubt}, since the newest rows come first. If not, pass {option('--trust', column.name)}"
        )


def times_of(frame: Frame, column: Column, clock: Column | None = None) -> Times:
    layout, account, name = frame.layout, frame.request.account, column.name
    cells = with_clock(column.cells, clock.cells) if clock else column.cells
    for half in _holding(frame, "^[AP]M$")[:1]:
        if not (clock or column).sample.str.contains(_HAS_HALF).any():
            cells = cells.cast(pl.String) + " " + half.text
    is_called_date = bool(re.search("date|stamp", name, re.IGNORECASE))
    if are_serial_dates(column) and not is_called_date:  # or hours run
        raise frame.fault(0, column, serial_advice(column))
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
        orders = "dmy, mdy or ymd" if "two digits" in str(error) else "dmy or mdy"
        zones = ZONE_ADVICE
        if layout.timezone:
            zones += ", or if that zone is right, take the name out of the times"
        advice = {"date_order": f": pass --date-order {orders}", "timezone": f". {zones}", None: ""}[
            error.needs
        ]
        raise frame.fault(error.row, column, f"{error}{advice}") from None
    _doubt(frame, column, times)
    confirms = layout.date_order and any(is_written_in(each, layout.date_order) for each in times.forms)
    account.effective |= {"date_order"} if times.date_order or times.was_swapped or confirms else set()
    account.effective |= {"timezone"} if times.fits_zone else set()
    account.zones |= {"local": frame.source} if times.lacks_zone and not layout.timezone else {}
    account.zones |= {"offset": frame.source} if times.has_offset else {}
    return times


def _doubt(frame: Frame, column: Column, times: Times) -> None:
    name, seconds = quoted(column.name), times.seconds
    years = np.abs(np.diff(distinct_days(seconds))) / (365.25 * DAY) if times.date_order else np.zeros(0)
    are_years = (years > 0.9) & (np.abs(years - years.round()) < 0.003)
    if frame.layout.date_order and are_years.sum() > max(2, len(years) / 2) and not frame.trusts(column):
        others = "dmy or mdy" if times.date_order == "ymd" else "ymd"
        raise frame.refusal(
            f"in the order {times.date_order}, the dates in {name} step by whole years. If those are days, "
            f"pass --date-order {others}. If they are years, pass {option('--trust', column.name)}"
        )
    if times.was_swapped:
        frame.warn(f"in {name}, day and month are changed back on days 1 to 12, to follow the rows' order")
    elif len(times.forms) > 1:
        forms = " and ".join(map(quoted, times.forms[:2]))
        frame.warn(
            f"{name} mixes two forms of date, such as {forms}. Check that day and month are not swapped"
        )
    if times.lacks_zone and not frame.layout.timezone:
        _refuse_stated_offset(frame, column)
        _refuse_stated_zone(frame, column)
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
    stated = [(each.name, re.match(_OFFSET_ALONE, cell)) for each, cell in cells]
    for where, found in [
        *((each, re.search(_OFFSET_IN_NAME, each)) for each in (column.name, frame.title)),
        *stated,
    ]:
        if found and (int(found[1]) or int(found[2] or 0)):
            fixed = option("--timezone", f"Etc/GMT{-int(found[1]):+}")
            advice = ZONE_ADVICE + f", or if it holds all year, {fixed}" * (not int(found[2] or 0))
            raise frame.refusal(f"{quoted(where)} states an offset from UTC. {advice}")


def _refuse_stated_zone(frame: Frame, column: Column) -> None:
    """It may be the plant's zone, and stand beside times in UTC."""
    cells = [(each.name, each.sample[0]) for each in _holding(frame, f"^{_REGION}$")]
    for where, text in [(column.name, column.name), (frame.title, frame.title), *cells]:
        if found := re.search(_REGION, text):
            advice = (
                f"If the times are local, pass {option('--timezone', found[0])}, and if not, --timezone UTC"
            )
            raise frame.refusal(f"{quoted(where)} names a time zone. {advice}")
    if re.search(_ABBREVIATION, column.name):
        raise frame.refusal(f"{quoted(column.name)} names a time zone. {ZONE_ADVICE}")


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
