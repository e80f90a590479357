"""Measurement times. Only forms that have one meaning are read: `01/02/2024` has two."""

import numpy as np
import polars as pl

from ruld.tables.columns import Role
from ruld.tables.numbers import MISSING
from ruld.tables.rows import Rows
from ruld.tables.table import quoted

EARLIEST, LATEST = 1e8, 1e10  # seconds since 1970: the years 1973 to 2286
_ISO = (
    r"^(?<day>\d{4}-\d\d-\d\d)(?:[T ](?<clock>\d\d:\d\d)(?<seconds>:\d\d(?:\.\d+)?)?)?"
    r" ?(?:Z|UTC|(?<zone>[+-]\d\d(?::?\d\d)?))?$"
)


def read_times(rows: Rows) -> np.ndarray:
    """Seconds since 1970, from ISO 8601 (UTC where it has no offset) or from Unix time."""
    text = rows.cells[Role.TIME].str.strip_chars()
    parts = text.str.extract_groups(_ISO).struct.unnest()
    stamp = pl.format(
        "{}T{}{}{}",
        "day",
        pl.col("clock").fill_null("00:00"),
        pl.col("seconds").fill_null(":00"),
        pl.col("zone").fill_null("+00"),
    ).str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", time_zone="UTC", strict=False)
    iso = parts.select(stamp.dt.epoch("us")).to_series().to_numpy() / 1e6
    unix = text.cast(pl.Float64, strict=False).to_numpy()
    unix = np.where(unix > LATEST, unix / 1000, unix)
    seconds = np.where((unix >= EARLIEST) & (unix <= LATEST), unix, iso)
    unread = np.isnan(seconds) & ~text.str.to_lowercase().is_in(MISSING).to_numpy()
    if unread.any():
        at = int(unread.argmax())
        raise rows.fault(at, Role.TIME, f"{quoted(text[at])} is not a time such as 2027-01-05T09:30:00Z")
    return seconds


def time_text(seconds: np.ndarray) -> pl.Series:
    """As estimates give it, and null where unknown."""
    milliseconds = pl.Series(np.rint(seconds * 1000), nan_to_null=True).cast(pl.Int64)
    return milliseconds.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
