"""Measurement times. Only forms that have one meaning are read: `01/02/2024` has two."""

import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.columns import Role
from ruld.tables.numbers import MISSING
from ruld.tables.rows import Rows
from ruld.tables.table import quoted

EARLIEST, LATEST = 1e8, 1e10  # seconds since 1970: the years 1973 to 2286
SPREADSHEET_1970, DAY = 25_569, 86_400  # spreadsheets count days from 1900
_DATE = (
    r"(?i)^(?<date>\d{1,4}[-/. ](?:\d\d?|[a-z]{3,9})[-/. ]\d{1,4}|[a-z]{3,9} \d\d?,? \d{4})"
    r"(?:(?:T|,? +)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))? ?(?<half>[AP]M)?)?"
    r" ?(?:Z|UTC|(?<sign>[+-])(?<zone_hours>\d\d)(?::?(?<zone_minutes>\d\d))?)?$"
)
_CLEAR_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d %Y")
_ORDERS = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y"}


class UnclearDate(UserError):
    """The column does hold dates, unlike one that is only called `time`."""


def read_times(rows: Rows, order: str | None) -> np.ndarray:
    """Seconds since 1970, from dates (UTC where they have no offset) or from Unix time."""
    text = rows.cells[Role.TIME].str.strip_chars()
    parts = text.str.extract_groups(_DATE).struct.unnest()
    seconds = _midnights(rows, parts["date"], order) + _since_midnight(parts)
    numbers = text.cast(pl.Float64, strict=False).to_numpy()
    unix = np.where(numbers > LATEST, numbers / 1000, numbers)
    if "date" in rows.table.names[rows.roles[Role.TIME]].lower():  # a `time` of 46087 may be hours run
        unix = np.where(numbers < EARLIEST, np.rint((numbers - SPREADSHEET_1970) * DAY), unix)
    seconds = np.where((unix >= EARLIEST) & (unix <= LATEST), unix, seconds)
    unread = np.isnan(seconds) & ~text.str.to_lowercase().is_in(MISSING).to_numpy()
    if unread.any():
        at = int(unread.argmax())
        fault = rows.fault(at, Role.TIME, f"{quoted(text[at])} is not a time such as 2027-01-05T09:30:00Z")
        if parts["date"].count():
            raise UnclearDate(f"{fault} (a year of two digits needs --date-order)")
        raise fault
    return seconds


def _midnights(rows: Rows, dates: pl.Series, order: str | None) -> np.ndarray:
    """A day past the 12th shows whether the column has days or months first."""
    written = dates.drop_nulls().unique(maintain_order=True)

    def read(text: pl.Series, form: str) -> np.ndarray:
        days = text.str.to_date(form, strict=False).to_physical().cast(pl.Float64).to_numpy()
        return np.where(days * DAY >= EARLIEST, days * DAY, np.nan)  # nor is `06/03/26` in the year 6

    plain, slashed = written.str.replace(",", ""), written.str.replace_all("[-. ]", "/")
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
        raise UnclearDate(rows.fault((dates == date).arg_true()[0], Role.TIME, problem))
    return dates.replace_strict(written, best, default=None, return_dtype=pl.Float64).to_numpy()


def _since_midnight(parts: pl.DataFrame) -> np.ndarray:
    """In UTC, and NaN for a time that no clock shows."""
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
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
