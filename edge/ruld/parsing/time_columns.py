"""A table's column of times. It gives what `times` gives for each cell, and can use the whole column to
settle whether the day or the month comes first."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ruld.domain.readings import DAY
from ruld.parsing.missing import MISSING_WORDS
from ruld.parsing.times import (
    AROUND_CLOCK,
    CLOCK,
    DIGITS,
    EARLIEST_TIME,
    LATEST_TIME,
    MIDNIGHT,
    UNIX_UNITS,
    Date,
    DateOrder,
    is_date,
    read_date,
)
from ruld.parsing.zones import offsets, steady_offset

SPREADSHEET_1970 = 25_569  # spreadsheets count days from 1900
SURELY_UNIX = (9e8, 4e9)  # 1998 to 2096; other large numbers are likelier to be measurements
SAMPLE_CELLS, PROBED_CELLS = 64, 20_000
HALF_SWAPPED = (
    "the dates follow the order of the rows only if day and month change places on days 1 to 12, as after "
    "a spreadsheet has read them. To change them back, say how they were first written"
)

_DIGIT_DATE = r"^(?:19|20)[0-9]{6}$"
_NEVER_SET = r"^0000-00-00"
_QUICK_DATES = (
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%Y/%m/%d",
    "%d-%m-%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%a %b %d",
)
_QUICK_CLOCKS = (
    *(f"%H:%M:%S{fraction}" for fraction in ("", "%.3f", "%.6f", "%.9f", "%.f")),
    *("%H:%M", "%I:%M:%S %p", "%I:%M %p"),
)


class TimeError(ValueError):
    """`needs` names the setting that would let the cell in this row be read, if one would."""

    def __init__(
        self, row: int, problem: str, needs: Literal["date_order", "timezone"] | None = None
    ) -> None:
        super().__init__(problem)
        self.row, self.needs = row, needs


@dataclass(frozen=True)
class Times:
    seconds: np.ndarray  # since 1970; NaN for a blank cell, and for a clock that was never set
    date_only: np.ndarray  # the cell has no clock, so its time is a local midnight
    states_zone: bool  # some cell has an offset or a zone's name, or is Unix time
    lacks_zone: bool
    has_offset: bool  # some cell states a zone other than UTC
    forms: tuple[str, ...]  # a cell for each way in which the dates are written
    doubtful_rows: np.ndarray  # in an hour that the clocks skip, or repeat with nothing to tell which pass
    date_order: DateOrder | None  # where some date depends on it
    fits_zone: bool  # the given zone says how to read some cell, or is one that the cells state
    was_swapped: bool  # day and month have been changed back on days 1 to 12


class _Written(NamedTuple):
    """What the cells say. The last two arrays may be single values that stand for every row."""

    wall: np.ndarray
    offset: np.ndarray  # from UTC; NaN where the cell states none
    date_only: np.ndarray
    forms: tuple[str, ...] = ()
    order: DateOrder | None = None


def read_times(
    cells: pl.Series,
    *,
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    series: np.ndarray | None = None,
    serial_dates: bool = False,
) -> Times:
    """Raises TimeError at the first cell that is no time, or that could be two.

    `series` numbers each row's engine, or its engine and tag. The order of a series' rows tells the two
    passes of a repeated hour apart. With `serial_dates`, small numbers are a spreadsheet's days.
    """
    written = (
        _typed(cells) or _uniform(cells, date_order) or _varied(cells, timezone, date_order, serial_dates)
    )
    wall, offset = written.wall, written.offset
    if not _are_credible(wall):
        wall = np.where((wall >= EARLIEST_TIME) & (wall < LATEST_TIME), wall, np.nan)
        if np.isnan(wall).all() and (unset := ~np.isnan(written.wall)).any():
            raise _no_time(cells, int(unset.argmax()))
    if was_swapped := _are_half_swapped(wall):
        if not date_order:
            raise TimeError(0, HALF_SWAPPED, "date_order")
        wall = _turned(wall)
    stated = offset[~np.isnan(wall)] if offset.ndim else offset
    lacks_zone, has_offset = bool(np.isnan(stated).any()), bool((np.abs(stated) > 0).any())
    seconds, doubtful = wall - np.nan_to_num(offset) if has_offset else wall, np.zeros(0, int)
    if timezone and lacks_zone:
        local, doubtful = _in_zone(np.where(np.isnan(offset), wall, np.nan), timezone, series)
        seconds = np.where(np.isnan(offset), local, seconds)
    date_only = np.broadcast_to(written.date_only, wall.shape)
    states_zone = not np.isnan(stated).all()
    fits_zone = lacks_zone or bool(timezone and states_zone and _is_of_zone(stated, wall, timezone))
    zones = states_zone, lacks_zone, has_offset
    return Times(seconds, date_only, *zones, written.forms, doubtful, written.order, fits_zone, was_swapped)


def looks_like_dates(cells: pl.Series) -> bool:
    if cells.dtype in (pl.Datetime, pl.Date):
        return True
    sample = _sample(cells)
    return 2 * sum(map(is_date, sample.filter(sample.cast(pl.Float64, strict=False).is_null()))) > len(sample)


def looks_like_times(cells: pl.Series) -> bool:
    """Dates, also as digits alone, or Unix time."""
    sample = _sample(cells)
    seconds = _unix(sample.cast(pl.Float64, strict=False).to_numpy())
    is_unix = (seconds > SURELY_UNIX[0]) & (seconds < SURELY_UNIX[1])
    return 2 * sum(bool(unix) or is_date(cell) for unix, cell in zip(is_unix, sample, strict=True)) > len(
        sample
    )


def looks_like_clocks(cells: pl.Series) -> bool:
    sample = _sample(cells)
    return 2 * sample.str.contains(rf"^{CLOCK}(?:Z|[+-]\d\d:?\d\d)?$").sum() > len(sample)


def with_clock(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """A spreadsheet gives a date a midnight of its own, which the clock replaces."""
    days, clocks = _as_text(dates).str.replace(r"[T ]00:00(?::00(?:\.0+)?)?$", ""), _as_text(clocks)
    has_clock = clocks.str.contains(r":|^[0-9]{6}$")
    return (days + " " + clocks).zip_with(~days.str.contains(":") & has_clock & (days != ""), days)


def _typed(cells: pl.Series) -> _Written | None:
    """Parquet's and spreadsheets' own times, and Unix time."""
    if cells.dtype in (pl.Datetime, pl.Date):
        offset = 0.0 if getattr(cells.dtype, "time_zone", None) else np.nan
        return _Written(
            cells.dt.epoch("us").to_numpy() / 1e6, np.array(offset), np.array(cells.dtype == pl.Date)
        )
    if not cells.dtype.is_numeric() and cells.dtype != pl.String:
        return None
    sample = _sample(cells)
    if sample.cast(pl.Float64, strict=False).has_nulls() or sample.str.contains(DIGITS).any():
        return None
    seconds = _unix(cells.cast(pl.Float64, strict=False).to_numpy())
    return _Written(seconds, np.array(0.0), np.array(False)) if _are_credible(seconds) else None


def _uniform(cells: pl.Series, order: DateOrder | None) -> _Written | None:
    """Many times faster than `_varied`, for a format that polars reads just as that does in a sample."""
    if len(cells) <= SAMPLE_CELLS or not (cells.dtype == pl.String or cells.dtype.is_integer()):
        return None
    cells, sample = cells.cast(pl.String), _sample(cells)
    try:
        wanted = _varied(sample, None, order, False)
    except TimeError:
        return None
    if len(wanted.forms) != 1 or wanted.date_only.any():
        return None
    offset, meant = wanted.offset[np.abs(wanted.offset).argmax()], wanted.wall - np.nan_to_num(wanted.offset)
    fitting = (
        each for each in _formats(sample[0]) if (np.abs(_formatted(sample, each) - meant) < 1e-5).all()
    )
    if (form := next(fitting, None)) is None:
        return None
    swapped = re.sub("^(%[dm])([/-])(%[dm])", r"\3\2\1", form)
    if swapped != form and (_formatted(sample, swapped) == _formatted(sample, form)).all():
        return None  # the sample has only dates like 01/01, so the other rows must settle the order
    has_runs = cells.head(SAMPLE_CELLS).is_duplicated().any()  # the tags of one scan share a time
    runs = cells.rle().struct.unnest() if has_runs else cells.to_frame("value")
    seconds = _formatted(runs["value"], form)
    if not (_are_credible(seconds) or _are_credible(seconds[(runs["value"].fill_null("") != "").to_numpy()])):
        return None
    seconds = np.repeat(seconds, runs["len"].to_numpy()) if has_runs else seconds
    wall = seconds + offset if abs(offset) > 0 else seconds
    return wanted._replace(wall=wall, offset=np.array(offset), date_only=np.array(False))


def _formats(cell: str) -> list[str]:
    """Those that this cell might have."""
    if not (parts := re.match(AROUND_CLOCK, cell)):
        return ["%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%dT%H%M%S", "%Y%m%d %H%M%S"]
    after = re.sub(r"(?<= )\d{4}$", "%Y", parts["after"].replace("%", "%%"))
    after = re.sub(r"[+-](?!00:?00)\d\d:?\d\d$", "%z", after)
    return [
        date + parts["before"][-1:] + clock + after for date, clock in product(_QUICK_DATES, _QUICK_CLOCKS)
    ]


def _formatted(cells: pl.Series, form: str) -> np.ndarray:
    try:
        moments = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:  # it takes no format that has a day but no year
        return np.full(len(cells), np.nan)
    return moments.to_physical().to_numpy() / 1e6


def _varied(cells: pl.Series, timezone: str | None, order: DateOrder | None, serial_dates: bool) -> _Written:
    """Reads each distinct cell once, and each distinct date once."""
    cells = _as_text(cells)
    firsts = cells.is_first_distinct().arg_true()
    text = cells.gather(firsts)
    parts = _cut(text)
    try:
        midnight, offset, forms, order = _dates(text, parts["date"], timezone, order)
    except TimeError as error:
        error.row = firsts[error.row]
        raise
    wall, date_only = midnight + parts["clock"].to_numpy(), parts["date_only"].to_numpy()
    numbers = parts["number"].to_numpy()
    unix = _unix(numbers)
    wall, offset = np.where(np.isnan(unix), wall, unix), np.where(np.isnan(unix), offset, 0.0)
    if serial_dates:
        is_serial = numbers < EARLIEST_TIME
        wall = np.where(is_serial, np.rint((numbers - SPREADSHEET_1970) * DAY), wall)
        date_only = date_only | (is_serial & (np.floor(numbers) == numbers))
    is_blank = text.str.to_lowercase().is_in(MISSING_WORDS) | text.str.contains(_NEVER_SET)
    unread = np.isnan(wall) & ~is_blank.to_numpy()
    if not np.isnan(wall).all():  # among real times, a small number is a clock that was never set
        unread &= np.isnan(numbers)
    if unread.any():
        raise _no_time(cells, firsts[int(unread.argmax())])
    places = cells.cast(pl.Enum(text)).to_physical().to_numpy()
    return _Written(wall[places], offset[places], date_only[places], forms, order)


def _cut(text: pl.Series) -> pl.DataFrame:
    """Each cell as a number, or as the text of a date and the seconds since its midnight."""
    spelled = text.str.replace(DIGITS, "${1} ${2}:${3}:${4}.${5} ${6}")
    parts = spelled.str.extract_groups(AROUND_CLOCK).struct.unnest().with_columns(text=spelled)
    cell, half = pl.col("text"), pl.col("half").str.to_uppercase()
    hour, minute = pl.col("hour").cast(pl.Float64), pl.col("minute").cast(pl.Float64)
    second = (pl.col("second").fill_null("0") + "." + pl.col("fraction").fill_null("") + "0").cast(pl.Float64)
    hour = pl.when(half.is_not_null(), hour <= 12).then(hour % 12 + 12 * (half == "P")).otherwise(hour)
    clock = 3600 * hour + 60 * minute + second
    number = pl.when(~cell.str.contains(_DIGIT_DATE)).then(
        cell.str.replace(",", ".").cast(pl.Float64, strict=False)
    )
    return parts.select(
        number=number,
        date=pl.when(number.is_null()).then(pl.coalesce(pl.col("before") + MIDNIGHT + pl.col("after"), cell)),
        clock=pl.when(hour.is_null()).then(0.0).when(minute < 60, second < 61, clock <= DAY).then(clock),
        date_only=hour.is_null() & number.is_null(),
    )


def _dates(
    text: pl.Series, dates: pl.Series, timezone: str | None, order: DateOrder | None
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...], DateOrder | None]:
    """Each cell's midnight and stated offset, a cell of each form, and the order if it mattered."""
    rows = (dates.is_first_distinct() & dates.is_not_null()).arg_true()
    found: dict[int, Date] = {}
    for row, written in zip(rows, dates.gather(rows), strict=True):
        if date := read_date(written):
            found[row] = date
        elif written.lower() not in MISSING_WORDS and not re.match(_NEVER_SET, written):
            raise _no_time(text, row)
    order = order or _order(text, found)
    midnights, stated, forms = [], [], dict[tuple[int, ...], str]()
    for row, date in found.items():
        midnights.append(date.midnight(order))
        stated.append(date.offset_in(timezone))
        if date.zone_name and stated[-1] is None:
            whose = (
                f"which is not a time of {timezone}" if timezone else "which could be one of several zones"
            )
            raise TimeError(row, f"{text[row]!r} is in {date.zone_name}, {whose}", "timezone")
        if (midnights[-1] or 0) >= EARLIEST_TIME:
            forms.setdefault(_form(dates[row]), text[row])
    known = dates.gather(list(found))
    midnight, offset = (
        dates.replace_strict(known, pl.Series(each, dtype=pl.Float64), default=None, return_dtype=pl.Float64)
        .cast(pl.Float64)
        .to_numpy()
        for each in (midnights, stated)
    )
    matters = any(date.midnight("dmy") != date.midnight("mdy") or date.needs_order for date in found.values())
    return midnight, offset, tuple(forms.values()), order if matters else None


def _form(date: str) -> tuple[int, ...]:
    """Whether the year comes first, and whether the month is a word."""
    day = date.partition(MIDNIGHT)[0]
    return bool(re.match(r"\d{4}", day)), bool(re.search("[A-Za-z]{3}", day))


def _order(text: pl.Series, dates: dict[int, Date]) -> DateOrder | None:
    """A day past the 12th shows whether the column has days or months first."""
    for row, date in dates.items():
        if date.needs_order:
            raise TimeError(
                row, f"{text[row]!r} has a year of two digits, so its order is unclear", "date_order"
            )
    shown = [next(iter(date.midnights)) for date in dates.values() if len(date.midnights) == 1]
    if shown:
        return max(shown[0], shown[-1], key=shown.count)
    for row, date in dates.items():
        if date.midnight(None) is None:
            raise TimeError(row, f"{text[row]!r} may have the day or the month first", "date_order")
    return None


def distinct_days(seconds: np.ndarray) -> np.ndarray:
    """The midnights of rows from all through a column, in order of appearance."""
    days = pl.Series(seconds[:: len(seconds) // PROBED_CELLS + 1]).drop_nans() // DAY
    return days.unique(maintain_order=True).to_numpy() * DAY


def _are_half_swapped(wall: np.ndarray) -> bool:
    days = distinct_days(wall)
    was_sorted, is_sorted = (len({*np.sign(np.diff(each))}) == 1 for each in (_turned(days), days))
    return len(days) > 12 and was_sorted and not is_sorted


def _turned(wall: np.ndarray) -> np.ndarray:
    """With day and month in each other's place, on days 1 to 12."""
    date = (pl.Series(wall, nan_to_null=True) // DAY).cast(pl.Int32).cast(pl.Date)
    turned = date.dt.strftime("%Y-%d-%m").str.to_date("%Y-%m-%d", strict=False)
    return wall + (turned - date).dt.total_seconds().fill_null(0).to_numpy()


def _is_of_zone(stated: np.ndarray, wall: np.ndarray, timezone: str) -> bool:
    """In any season, as some loggers keep to winter time."""
    first = float(np.nanmin(wall))
    own = {each for days in range(-360, 361, 60) for each in offsets(timezone, first + days * DAY)}
    return not own.isdisjoint((float(stated.min()), float(stated.max())))


def _in_zone(wall: np.ndarray, timezone: str, series: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Wall times as UTC, and the rows that stay in doubt."""
    days = (np.nan_to_num(wall, nan=np.nanmin(wall)) / DAY).astype(np.int32)
    steady = np.full(days.max() + 1, np.nan)
    for day in np.flatnonzero(np.bincount(days)).tolist():
        steady[day] = steady_offset(timezone, day)
    seconds = wall - steady[days]
    rows = np.flatnonzero(np.isnan(seconds) & ~np.isnan(wall))
    minutes, places = np.unique(wall[rows] // 60, return_inverse=True)
    before, after = (
        np.array([offsets(timezone, 60 * each) for each in minutes.tolist()]).reshape(-1, 2)[places].T
    )
    seconds[rows] = wall[rows] - before
    skipped, repeated, shift = rows[before < after], rows[before > after], (before - after)[before > after]
    if not len(repeated):
        return seconds, skipped
    owners = np.zeros(len(wall), int) if series is None else series
    is_second, is_sure = _second_pass(wall, owners, repeated)
    seconds[repeated] += is_second * shift
    return seconds, np.union1d(skipped, repeated[~is_sure])


def _second_pass(wall: np.ndarray, series: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of these rows of a repeated hour lie in its second pass, and whether their order shows that.

    The second pass begins where a series steps back. In a file that was sorted by local time there is no
    such step, but each time stands twice.
    """
    steps = np.diff(wall)[series[1:] == series[:-1]]
    steps = steps if len(steps) else np.diff(wall)
    forward = -1 if (steps < 0).sum() > (steps > 0).sum() else 1
    rows = rows[::forward]
    time, night = pl.col("wall"), ("series", "day")
    stepped_back = (time.diff() < 0).fill_null(False).cum_sum()
    is_in_order = stepped_back.max() == 1
    frame = pl.DataFrame({"wall": wall[rows], "series": series[rows], "day": wall[rows] // DAY})
    found = frame.select(
        second=pl.when(is_in_order).then(stepped_back > 0).otherwise(~time.is_first_distinct()).over(night),
        sure=(is_in_order | ((stepped_back.max() == 0) & (pl.len() == 2 * time.n_unique()))).over(night),
    )
    return found["second"].to_numpy()[::forward], found["sure"].to_numpy()[::forward]


def _unix(numbers: np.ndarray) -> np.ndarray:
    """From seconds, milliseconds, microseconds or nanoseconds."""
    units = np.array([np.nan, *UNIX_UNITS, np.nan])
    return numbers / units[np.searchsorted([EARLIEST_TIME, *(LATEST_TIME * units[1:-1])], numbers, "right")]


def _are_credible(seconds: np.ndarray) -> bool:
    return len(seconds) == 0 or bool(seconds.min() >= EARLIEST_TIME and seconds.max() < LATEST_TIME)


def _as_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).fill_null("").str.strip_chars()
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _sample(cells: pl.Series) -> pl.Series:
    """Cells from all through the column, as text, with none that is blank."""
    sample = _as_text(cells.gather_every(len(cells) // SAMPLE_CELLS + 1))
    return sample.filter(sample != "")


def _no_time(cells: pl.Series, row: int) -> TimeError:
    return TimeError(row, f"{str(cells[row])[:80]!r} is not a time such as 2027-01-05T09:30:00Z")
