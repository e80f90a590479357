"""Measurement times, as MQTT's are read. Only forms that have one meaning are: `01/02/2024` has two."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.numbers import MISSING
from ruld.tables.table import as_text, quoted
from ruld.wire.fields import EARLIEST_TIME, LATEST_TIME

SPREADSHEET_1970, DAY = 25_569, 86_400  # spreadsheets count days from 1900
SERIAL_DATES = (36_526, 54_789)  # the years 2000 to 2049
SURELY_UNIX = (9e8, 4e9)  # 1998 to 2096; other large numbers are likelier to be measurements
_CLOCK = r"(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))? ?(?<half>[AP]M)?"
_DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<date>\d{1,4}[-/. ](?:\d\d?|[a-z]{3,9})[-/. ]\d{1,4}|[a-z]{3,9} \d\d?,? \d{4})"
    rf"(?:(?:T|,?\s+){_CLOCK})?"
    r" ?(?:Z|UTC|GMT|(?<sign>[+-])(?<zone_hours>\d\d)(?::?(?<zone_minutes>\d\d))?)?$"
)
_CLEAR_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d %Y")
_ORDERS = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y"}
_ISO = r"^\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d{3}|\.\d{6}|\.\d{9})?(Z|\+00:00|)$"

Fault = Callable[[int, str], UserError]  # for a place among the cells, and what is wrong there


class UnclearDate(UserError):
    """The column does hold dates, unlike one that is only called `time`."""


def are_dates(cells: pl.Series) -> bool:
    return 2 * cells.str.contains(_DATE).sum() > len(cells)


def are_clock_times(cells: pl.Series) -> bool:
    return 2 * cells.str.contains(rf"(?i)^{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?$").sum() > len(cells)


def are_moments(cells: pl.Series) -> bool:
    """Dates, or Unix time."""
    seconds = _unix(cells.cast(pl.Float64, strict=False).to_numpy())
    return are_dates(cells) or 2 * ((seconds > SURELY_UNIX[0]) & (seconds < SURELY_UNIX[1])).sum() > len(
        cells
    )


def are_serial_dates(numbers: np.ndarray) -> bool:
    numbers = numbers[~np.isnan(numbers)]
    return len(numbers) > 0 and bool(((numbers > SERIAL_DATES[0]) & (numbers < SERIAL_DATES[1])).all())


def with_clock(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """A spreadsheet gives a date a midnight of its own."""
    days = as_text(dates).str.strip_chars().str.replace(r"[T ]00:00(?::00(?:\.0+)?)?$", "")
    clocks = as_text(clocks).str.strip_chars()
    return (days + " " + clocks).zip_with(
        ~days.str.contains(":") & clocks.str.contains(":") & (days != ""), days
    )


def quick_times(cells: pl.Series) -> np.ndarray | None:
    """What `read_times` gives, many times faster, for cells that all have one of the commonest forms."""
    if cells.dtype in (pl.Datetime, pl.Date):
        seconds = cells.dt.epoch("us").to_numpy() / 1e6
    elif (form := cells.head(1).cast(pl.String).str.extract_groups(_ISO).item())["1"]:
        fraction = f"%.{len(form['2']) - 1}f" if form["2"] else ""
        runs = cells.rle().struct.unnest()  # the tags of one scan share a time
        moments = runs["value"].str.to_datetime(
            f"%Y-%m-%d{form['1']}%H:%M:%S{fraction}{form['3']}", time_unit="us", strict=False, cache=False
        )
        seconds = np.repeat(moments.to_physical().to_numpy() / 1e6, runs["len"].to_numpy())
    else:
        seconds = _unix(cells.cast(pl.Float64, strict=False).to_numpy())
    return seconds if ((seconds >= EARLIEST_TIME) & (seconds < LATEST_TIME)).all() else None


def read_times(cells: pl.Series, name: str, order: str | None, fault: Fault) -> np.ndarray:
    """Seconds since 1970, from dates (UTC where they have no offset) or from Unix time.

    Among real times, those of a clock that was never set are NaN.
    """
    firsts = cells.is_first_distinct().arg_true()
    written = cells.gather(firsts)
    text = written.str.strip_chars()
    parts = text.str.extract_groups(_DATE).struct.unnest()
    seconds = _midnights(parts["date"], order, lambda at, why: fault(firsts[at], why)) + _since_midnight(
        parts
    )
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
    unix = _unix(numbers)
    if re.search("date|stamp", name, re.IGNORECASE):
        unix = np.where(numbers < EARLIEST_TIME, np.rint((numbers - SPREADSHEET_1970) * DAY), unix)
    elif are_serial_dates(numbers):  # or hours run
        advice = f"If it is, pass --rename {quoted(f'{name}=date')}; if not, --ignore {quoted(name)}"
        raise UnclearDate(fault(0, f"{quoted(text[0])} may be a spreadsheet's number for a date. {advice}"))
    seconds = np.where(unix >= EARLIEST_TIME, unix, seconds)
    unread = np.isnan(seconds) & ~text.str.to_lowercase().is_in(MISSING).to_numpy()
    if not np.isnan(seconds).all():
        unread &= np.isnan(numbers) & ~text.str.contains(r"^(?:19(?:00|69|7[0-3])|0001)-\d\d-\d\d").to_numpy()
    if unread.any():
        at = int(unread.argmax())
        problem = fault(firsts[at], f"{quoted(text[at])} is not a time such as 2027-01-05T09:30:00Z")
        if parts["date"].count():
            short = parts["date"].str.contains(r"^\d\d?\D.*\D\d\d$")[at] and not order
            raise UnclearDate(
                f"{problem}{': a year of two digits needs --date-order dmy or mdy' * bool(short)}"
            )
        raise problem
    return seconds[cells.cast(pl.Enum(written)).to_physical().to_numpy()]


def _unix(numbers: np.ndarray) -> np.ndarray:
    """From seconds, milliseconds, microseconds or nanoseconds."""
    units = np.array([np.nan, 1, 1e3, 1e6, 1e9, np.nan])
    return numbers / units[np.searchsorted([EARLIEST_TIME, *(LATEST_TIME * units[1:-1])], numbers, "right")]


def _midnights(dates: pl.Series, order: str | None, fault: Fault) -> np.ndarray:
    """A day past the 12th shows whether the column has days or months first."""
    written = dates.drop_nulls().unique(maintain_order=True)

    def read(text: pl.Series, form: str) -> np.ndarray:
        days = text.str.to_date(form, strict=False).to_physical().cast(pl.Float64).to_numpy()
        return np.where(days * DAY >= EARLIEST_TIME, days * DAY, np.nan)  # nor is `06/03/26` in the year 6

    plain, slashed = written.str.replace(",", ""), written.str.replace_all("[-. ]", "/")
    plain = plain.str.replace(r"^(\d\d-[A-Za-z]{3}-)(\d\d)$", "${1}20${2}")  # as PI and Excel write it
    if order:
        slashed = slashed.str.replace(r"^(\d\d?/\d\d?/)(\d\d)$", "${1}20${2}")
    clear = np.fmax.reduce([read(plain, form) for form in _CLEAR_DATES])
    forms = [_ORDERS[order]] if order else list(_ORDERS.values())
    readings = [np.where(np.isnan(clear), read(slashed, form), clear) for form in forms]
    readings.sort(key=lambda midnights: np.isnan(midnights).sum())
    best, other = readings[0], readings[-1]
    if np.isnan(best).sum() == np.isnan(other).sum() and (differ := np.abs(best - other) > 0).any():
        date = written[int(differ.argmax())]
        problem = f"{quoted(date)} may have the day or the month first: pass --date-order dmy or mdy"
        raise UnclearDate(fault((dates == date).arg_true()[0], problem))
    return dates.replace_strict(written, best, default=None, return_dtype=pl.Float64).to_numpy()


def _since_midnight(parts: pl.DataFrame) -> np.ndarray:
    """In UTC, and NaN for a time that no clock shows."""
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    half = pl.col("half").str.to_uppercase()
    local = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "PM"))
    zone = (60 * zone_hours + zone_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = pl.when(hour < 24, minute < 60, second < 61).then(60 * (60 * local + minute - zone) + second)
    return parts.select(seconds).to_series().to_numpy()


def time_text(seconds: np.ndarray) -> pl.Series:
    """As estimates give it, and null where unknown."""
    milliseconds = pl.Series(np.rint(seconds * 1000), nan_to_null=True).cast(pl.Int64)
    return milliseconds.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
