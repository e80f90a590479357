"""What comes in: raw readings and maintenance events.

A reading keeps the sender's own names, so that any later bundle can find its channels in it.
"""

import struct
import time
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from ruld.domain.channels import ChannelIndex, fold, text_code

EventKind = Literal[
    "overhaul",
    "failure",
    "retire",
    "sensor_replaced",
    "accept",  # the present state is the new normal
    "acknowledge",
    "note",
    "undo",
    "rename",
    "forget",
    "restart",  # a boundary between lives that a table or an older journal drew
]
EVENT_KINDS: tuple[EventKind, ...] = ("overhaul", "failure", "retire", "sensor_replaced")

NO_CYCLE = -1  # of a reading or an event that has only a time
LARGEST_CYCLE = 2**53 - 1  # what JSON carries exactly
DAY = 86_400  # seconds
CLOCK_RESET = 5 * 365 * DAY  # times so far apart are not from one clock
JITTER_SECONDS = 2  # over less, the network hides the pace at which a source sends
CLOCK_SKEW = 300  # seconds by which two clocks may differ and both be right


class Unusable(Exception):
    """Input that is rejected. `reason` is one of a few fixed words, fit for a metric's label."""

    def __init__(self, reason: str, detail: str, engine: str | None = None) -> None:
        super().__init__(detail)
        self.reason, self.engine = reason, engine


class Damaged(Exception):
    """What the journal holds for an id is not what was written."""

    def __init__(self, name: str, stream: str) -> None:
        super().__init__(f"{stream!r} of {name!r} does not match its checksum")
        self.name = name


class Source(IntEnum):
    """Where a reading came from."""

    SENT = 0
    IMPORTED = 1
    COUNTED = 2  # made from samples, and numbered by their counter
    NUMBERED = 3  # made from samples, and numbered by ruld


class Reading(Struct, array_like=True, gc=False):
    cycle: int
    names: tuple[str, ...]
    numbers: bytes  # a little-endian float64 for each name; NaN for null
    received: float  # seconds since the epoch
    stated_time: float | None = None
    extra: bytes | None = None  # a JSON object of the unknown keys that are not numbers
    held: tuple[str, ...] = ()  # the names whose value was carried through the cycle with no sample
    source: int = 0  # a Source

    @property
    def time(self) -> float:
        return self.received if self.stated_time is None else self.stated_time

    def unpack(self) -> tuple[float, ...]:
        return struct.unpack(f"<{len(self.names)}d", self.numbers)


ANY_COMPONENT = "#"  # in place of a name, which cannot have that character: every event bears on it


class Event(Struct, frozen=True, array_like=True):
    """An ending names the last cycle of the life that it ends."""

    kind: EventKind
    cycle: int = NO_CYCLE
    sensor: str | None = None
    time: float | None = None
    id: str | None = None
    of: EventKind | None = None  # what an `undo` takes back
    to: str | None = None  # the new id in a `rename`
    is_date: bool = False  # `time` is a midnight that stands for its whole day
    component: str | None = None  # None for the whole machine
    by: str | None = None
    note: str | None = None
    undoes: str | None = None  # the id of the event that an `undo` takes back

    @property
    def ends_life(self) -> bool:
        return self.kind in ("overhaul", "failure", "retire", "restart")

    def bears_on(self, component: str | None) -> bool:
        """It may have been entered, in any spelling, before a model gave the component its name."""
        if self.component is None or component == ANY_COMPONENT:
            return True
        return component is not None and fold(self.component) == fold(component)


class SignOfLife(Struct, frozen=True, gc=False):
    """Samples show that an engine is watched, though it is idle or in mid-cycle."""

    engine: str
    time: float
    received: float


class Stall(NamedTuple):
    """Samples keep coming, and make no new cycle."""

    engine: str
    reason: str | None  # None once that is over


class Recut(NamedTuple):
    """All that an engine's samples give between two times, made again."""

    engine: str
    readings: Sequence[Reading]
    since: float
    until: float
    era: float  # by our clock, when the samples' own clock was last reset
    cut_before: float  # the samples up to this time had been cut under another rule


class ChannelMap:
    """Finds a bundle's channels in raw readings."""

    def __init__(self, channels: Sequence[str], attributes: Sequence[str] = ()) -> None:
        """Of the channels, only `attributes` may be text."""
        self.channels = tuple(channels)
        self._attributes = {self.channels.index(name) for name in attributes}
        self._codes = lru_cache(maxsize=1024)(self._find_codes)
        self.position = lru_cache(maxsize=4096)(ChannelIndex(channels).find)
        self._columns = lru_cache(maxsize=256)(self._find_columns)

    def _find_columns(self, names: tuple[str, ...]) -> list[int]:
        """Where each channel is among `names`, or -1."""
        columns = [-1] * len(self.channels)
        for column, name in enumerate(names):
            position = self.position(name)
            if position is not None and (columns[position] < 0 or name == self.channels[position]):
                columns[position] = column
        return columns

    def _find_codes(self, extra: bytes) -> list[tuple[int, float]]:
        texts = ((self.position(name), text) for name, text in texts_in(extra).items())
        return [(at, text_code(text)) for at, text in texts if at is not None and at in self._attributes]

    def matrix(self, readings: Sequence[Reading]) -> np.ndarray:
        """A row for each reading and a column for each channel, with NaN for what is missing."""
        values = np.full((len(readings), len(self.channels)), np.nan)
        alike = defaultdict(list)
        for row, reading in enumerate(readings):
            alike[id(reading.names)].append(row)  # names are shared, and slow to hash
        for rows in alike.values():
            names = readings[rows[0]].names
            padded = np.full((len(rows), len(names) + 1), np.nan)
            packed = b"".join([readings[row].numbers for row in rows])
            padded[:, :-1] = np.frombuffer(packed, "<f8").reshape(len(rows), len(names))
            values[rows] = padded[:, self._columns(names)]
        for row, reading in enumerate(readings if self._attributes else ()):
            for column, code in self._codes(reading.extra) if reading.extra else ():
                values[row, column] = code
        return values

    def held(self, readings: Sequence[Reading]) -> np.ndarray | None:
        """Which of `matrix`'s values were carried over with no sample, if any were."""
        rows = [row for row, reading in enumerate(readings) if reading.held]
        if not rows:
            return None
        held = np.zeros((len(readings), len(self.channels)), bool)
        for row in rows:
            held[row] = np.array(self._columns(readings[row].held)) >= 0
        return held


def texts_in(extra: bytes) -> dict[str, str]:
    values = msgspec.json.decode(extra).items()
    return {name: value for name, value in values if isinstance(value, str) and value.strip()}


def readings_from_rows(
    cycles: np.ndarray, names: tuple[str, ...], values: np.ndarray, received: float
) -> list[Reading]:
    packed, width = np.ascontiguousarray(values, "<f8").tobytes(), 8 * len(names)
    return [
        Reading(cycle, names, packed[row * width : (row + 1) * width], received)
        for row, cycle in enumerate(cycles.tolist())
    ]


def timestamp(seconds: float) -> str:
    """RFC 3339 in UTC, to the millisecond."""
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{_to_the_second(whole)}.{milliseconds:03}Z"


@lru_cache(maxsize=16)
def _to_the_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
