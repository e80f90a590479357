"""One time, from text or from a number. A time that could mean two things is never guessed.

Text is cut into its clock and the rest. dateutil reads the rest, which changes only once a day, so its
result is remembered. `time_columns` makes the same cut for a whole column at once.
"""

import re
from collections.abc import Hashable
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
from dateutil import parser, tz

from ruld.domain.readings import CLOCK_SKEW, DAY
from ruld.parsing.numbers import number
from ruld.parsing.zones import EPOCH, named_offset, offsets, steady_offset

EARLIEST_TIME, LATEST_TIME = 1e8, 1e11  # 1973 and 5138, in seconds; a later number is in a finer unit
UNIX_UNITS = (1, 10**3, 10**6, 10**9)
LONGEST_TIME = 80  # characters
MOST_SERIES = 2**17  # that are followed through a repeated hour
HOUR = 3600
NIGHT = 5 * HOUR  # from 23:00, in which clocks change
LATE_BY_CHANCE = 60  # seconds; a longer step back in the repeated hour is the clock's own

DateOrder = Literal["dmy", "mdy", "ymd"]

# These patterns must mean the same to Python and to polars.
CLOCK = (
    r"(?P<hour>[0-9][0-9]?):(?P<minute>[0-9][0-9])(?::(?P<second>[0-9][0-9])?)?"
    r"(?:[.,:](?P<fraction>[0-9]*))?(?:\s?(?P<half>[AaPp])(?:\.\s?)?[Mm]\b\.?)?"
)
AROUND_CLOCK = rf"^(?P<before>|.*?(?:[\sT_]|[0-9]{{4}}:)){CLOCK}(?P<after>(?:[^0-9].*)?)$"
DIGITS = (
    r"^((?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01]))"
    r"[T_ -]?([01][0-9]|2[0-4])([0-5][0-9])(?:([0-5][0-9])\.?([0-9]{3})?)?(Z|[+-][0-9:]{2,5}|)$"
)
MIDNIGHT = " 00:00:00 "  # takes the clock's place in the text that dateutil reads

_around_clock, _digits = re.compile(AROUND_CLOCK).match, re.compile(DIGITS)
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_HAS_DATE = re.compile(
    r"\d{4}\D{1,2}\d\d?\D{1,2}\d|(?<![\d.])(?:19|20)\d{6}(?![\d.])|\d.*[a-z]{3}|[a-z]{3}.*\d", re.I
)
_UTC_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT)\s?(?=[+-]\d)")  # dateutil would turn the sign round, like POSIX
_HAN_DATE = re.compile(r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]")
_REGION = re.compile(r"\[[\w/+-]+\]")  # Java's, after the offset
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 2))


class Date(NamedTuple):
    """Its midnight as a wall time, in each order of day and month that gives a date."""

    midnights: dict[DateOrder, float]
    offset: float | None = None  # from UTC, if it is stated
    zone_name: str | None = None  # an abbreviation, which has a meaning only within a zone
    needs_order: bool = False  # 06/03/26 could even have the year first

    def midnight(self, order: DateOrder | None) -> float | None:
        if order and (order != "ymd" or self.needs_order):
            return self.midnights.get(order)
        found = set(self.midnights.values())
        return found.pop() if len(found) == 1 and not self.needs_order else None

    def offset_in(self, timezone: str | None) -> float | None:
        if self.zone_name is None or timezone is None:
            return self.offset
        year = 1970 + int(min(self.midnights.values()) / (365.2425 * DAY))
        return named_offset(timezone, self.zone_name, max(year, 1970))


@lru_cache(maxsize=4096)
def read_date(text: str) -> Date | None:
    """From text that has no clock, or MIDNIGHT in its place. None unless it has a year, month and day."""
    text = _HAN_DATE.sub(r"\1-\2-\3 ", text)
    if len(text) > LONGEST_TIME or not text.isascii():
        return None
    text = _REGION.sub("", _UTC_BEFORE_OFFSET.sub("", text)).replace("_", " ").replace(": ", " ")
    spellings: dict[DateOrder, str] = {"dmy": text, "mdy": text}
    if numeric := _YEAR_LAST.search(text):
        first, mark, second, year = numeric.groups()
        before, after, full_year = text[: numeric.start()], text[numeric.end() :], f"20{year}"[-4:]
        spellings["dmy"] = f"{before}{full_year}-{second:0>2}-{first:0>2}{after}"
        spellings["mdy"] = f"{before}{full_year}-{first:0>2}-{second:0>2}{after}"
        if mark == "." and len(year) == 4:  # no country writes the month first with points
            spellings["mdy"] = spellings["dmy"]
        if len(first) == len(year) == 2:
            spellings["ymd"] = f"{before}20{first}-{second:0>2}-{year}{after}"
    elif not _HAS_DATE.search(text):
        return None
    moments = {order: moment for order, each in spellings.items() if (moment := _parse(each))}
    if not moments:
        return None
    midnights = {
        order: (each.replace(tzinfo=None) - EPOCH).total_seconds() for order, each in moments.items()
    }
    moment, needs_order = next(iter(moments.values())), numeric is not None and len(numeric[4]) == 2
    offset, name = moment.utcoffset(), moment.tzname()
    if offset is None or name:
        return Date(midnights, None, name, needs_order)
    return Date(midnights, offset.total_seconds(), None, needs_order)


@lru_cache(maxsize=2)
def _parse(text: str) -> datetime | None:
    try:
        # dateutil fills what is absent from the default, so two defaults show whether anything was.
        one, other = (parser.parse(text, default=each, tzinfos=_stated_zone) for each in _DEFAULTS)
        is_whole = one == other and one.time() == datetime.min.time()
        one.utcoffset()
    except (ValueError, ArithmeticError):
        return None
    # dateutil takes 2027-13-01 for the 13th of January.
    month = re.search(r"\d{4}[-/. ](\d\d?)[-/. ]\d", text)
    return one if is_whole and (month is None or int(month[1]) == one.month) else None


def is_written_in(text: str, order: DateOrder) -> bool:
    """Whether a date has its parts in this order, even if it could be read in no other."""
    if numeric := _YEAR_LAST.search(text):
        return len(numeric[4]) == 2 or order == "dmy" or (order == "mdy" and numeric[2] != ".")
    starts = {"ymd": r"\d{4}", "dmy": r"(?:\w+,? )?\d\d?\W*[a-z]{3}", "mdy": r"(?:\w+,? )?[a-z]{3}"}
    return bool(re.match(starts[order], text, re.I))


def _stated_zone(name: str | None, offset: int | None) -> tz.tzoffset | None:
    if offset is not None:
        return tz.tzoffset(None, offset)
    return tz.tzoffset(name, 0) if name else None


def _cut(text: str) -> tuple[Date | None, float | None]:
    """The date, and the seconds since its midnight. The second is None if no clock shows that time."""
    if len(text) > LONGEST_TIME:
        return None, None
    text = _digits.sub(r"\1 \2:\3:\4.\5 \6", text.strip())
    if not (parts := _around_clock(text)):
        return read_date(text), 0.0
    before, hours, minutes, seconds, fraction, half, after = parts.groups()
    hour, minute, second = int(hours), int(minutes), float(f"{seconds or 0}.{fraction or 0}")
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half in "Pp")
    clock = 3600 * hour + 60 * minute + second
    return read_date(
        before + MIDNIGHT + after
    ), clock if minute < 60 and second < 61 and clock <= DAY else None


def is_date(text: str) -> bool:
    return _cut(text)[0] is not None


def is_only_a_date(value: Any) -> bool:
    text = str(value).strip() if type(value) in (str, int) else ""
    return ":" not in text and not _digits.match(text) and read_date(text[: LONGEST_TIME + 1]) is not None


class TimeReader:
    """Reads the times of a live feed, one at a time."""

    def __init__(self, timezone: str | None = None, date_order: DateOrder | None = None) -> None:
        self._timezone, self._order = timezone, date_order
        self._latest: dict[Hashable, float] = {}  # of each series, in a repeated hour
        self._last_text, self._last_time = "", 0.0
        self.stepped_back = False  # with no zone to say why; whoever reports that clears it

    def seconds(self, value: Any, series: Hashable = None, received: float | None = None) -> float | None:
        """Seconds since 1970, or None if it is no credible time.

        In the hour that autumn repeats, the time of arrival says which pass is meant. For a backlog it
        cannot, and the second pass begins where the times of a `series` step back.
        """
        if type(value) is str:
            return (
                self._last_time if value == self._last_text and value else self._text(value, series, received)
            )
        if type(value) not in (int, float):
            return None
        if 9e8 < value < 1e10:
            return float(value)
        if 9e11 < value < 1e13:
            return float(value / 1000)
        if 0 < value < 1e17 and value == int(value):
            return self._text(str(int(value)), series, received)
        return _unix(value)

    def _text(self, text: str, series: Hashable, received: float | None) -> float | None:
        if (written := self._wall_and_offset(text)) is None:
            return None
        wall, offset = written
        if not EARLIEST_TIME <= wall < LATEST_TIME:
            return None
        if offset is None and self._timezone:
            offset = steady_offset(self._timezone, int(wall // DAY))
        elif offset is None:
            offset = 0.0
            if (wall + HOUR) % DAY < NIGHT:
                self.stepped_back |= LATE_BY_CHANCE < self._latest.get(series, wall) - wall <= HOUR
                self._follow(series, wall)
        if offset is None:
            return self._on_a_day_of_change(wall, series, received)
        self._last_text, self._last_time = text, wall - offset  # the tags of one scan share a time
        return wall - offset

    def _wall_and_offset(self, text: str) -> tuple[float, float | None] | None:
        if text[4:5] == "-" and ":" in text:  # RFC 3339, which msgspec reads many times faster
            try:
                moment = msgspec.convert(text, datetime)
                return (
                    (moment.timestamp(), 0.0) if moment.tzinfo else ((moment - EPOCH).total_seconds(), None)
                )
            except (ValueError, OverflowError):
                pass
        amount = number(text)
        if amount is not None and len(text) != 8 and not _digits.match(text):
            return None if (seconds := _unix(amount)) is None else (seconds, 0.0)
        date, clock = _cut(text)
        if date is None or clock is None or (midnight := date.midnight(self._order)) is None:
            return None
        offset = date.offset_in(self._timezone)
        return None if date.zone_name and offset is None else (midnight + clock, offset)

    def _on_a_day_of_change(self, wall: float, series: Hashable, received: float | None) -> float:
        first, second = (wall - offset for offset in offsets(self._timezone or "UTC", wall))
        if first >= second:
            return first
        if received is not None and received < second + CLOCK_SKEW:
            is_second = received > second - CLOCK_SKEW
        else:
            latest = self._latest.get(series, 0.0)
            is_second = first + LATE_BY_CHANCE < latest < second + (second - first)
        return self._follow(series, second if is_second else first)

    def _follow(self, series: Hashable, time: float) -> float:
        if len(self._latest) >= MOST_SERIES:
            self._latest.clear()
        self._latest[series] = time
        return time


def seconds_since_1970(value: Any, timezone: str | None = None) -> float | None:
    """From a date, or from Unix time in seconds, ms, us or ns. None if it is no credible time."""
    return TimeReader(timezone).seconds(value)


def _unix(amount: float) -> float | None:
    if amount >= EARLIEST_TIME:
        for unit in UNIX_UNITS:
            if amount < LATEST_TIME * unit:
                return amount / unit
    return None
