"""Time zones. A wall time is what a local clock shows, counted in seconds as if it were UTC."""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ruld.domain.readings import DAY

EPOCH = datetime(1970, 1, 1)
_IN_ENGLISH = {"MEZ": "CET", "MESZ": "CEST"}


def zone(name: str) -> ZoneInfo:
    """Raises ValueError, with a message for the user."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin or America/Chicago") from None


def offsets(timezone: str, wall: float) -> tuple[float, float]:
    """The zone's offset from UTC, as it was before any change of the clocks at that time, and after it.

    The first is the larger in the hour that autumn repeats, and the smaller in the one that spring skips.
    """
    moment = (EPOCH + timedelta(seconds=wall)).replace(tzinfo=zone(timezone))
    return _offset(moment), _offset(moment.replace(fold=1))


@lru_cache(maxsize=4096)
def steady_offset(timezone: str, day: int) -> float | None:
    """The offset all through a local day, counted from 1970. None if the clocks change on that day."""
    found = {*offsets(timezone, day * DAY), *offsets(timezone, (day + 1) * DAY)}
    return found.pop() if len(found) == 1 else None


def named_offset(timezone: str, name: str, year: int) -> float | None:
    """The offset that a name such as CEST has in this zone, if the zone uses that name."""
    seasons = (datetime(year, month, 15, tzinfo=zone(timezone)) for month in range(1, 13))
    english = _IN_ENGLISH.get(name, name)
    return next((_offset(moment) for moment in seasons if moment.tzname() == english), None)


def _offset(moment: datetime) -> float:
    return (moment.utcoffset() or timedelta()).total_seconds()
