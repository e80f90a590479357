"""What comes in: raw readings and maintenance events.

A reading keeps the sender's own names, so that any later bundle can find its channels in it.
"""

import struct
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from msgspec import Struct

from ruld.domain.channels import ChannelIndex

# The last four are corrections, and a boundary between lives that a table or an older journal drew.
EventKind = Literal["overhaul", "failure", "retire", "sensor_replaced", "undo", "rename", "forget", "restart"]
EVENT_KINDS: tuple[EventKind, ...] = ("overhaul", "failure", "retire", "sensor_replaced")

NO_CYCLE = -1  # of a reading or an event that has only a time
LARGEST_CYCLE = 2**53 - 1  # what JSON carries exactly
CLOCK_SKEW = 300  # seconds by which a sender's clock may lead ours and still be believed


class Unusable(Exception):
    """Input that is rejected. `reason` is one of a few fixed words, fit for a metric's label."""

    def __init__(self, reason: str, detail: str, engine: str | None = None) -> None:
        super().__init__(detail)
        self.reason, self.engine = reason, engine


class Reading(Struct, array_like=True, gc=False):
    cycle: int
    names: tuple[str, ...]
    numbers: bytes  # a little-endian float64 for each name; NaN for null
    received: float  # seconds since the epoch
    stated_time: float | None = None
    extra: bytes | None = None  # a JSON object of the unknown keys that are not numbers
    held: tuple[str, ...] = ()  # the names whose value was carried through the cycle with no sample

    @property
    def time(self) -> float:
        stated = self.stated_time
        return self.received if stated is None or stated > self.received + CLOCK_SKEW else stated

    def unpack(self) -> tuple[float, ...]:
        return struct.unpack(f"<{len(self.names)}d", self.numbers)


class Event(Struct, frozen=True, array_like=True):
    """An ending names the last cycle of the life that it ends."""

    kind: EventKind
    cycle: int = NO_CYCLE
    sensor: str | None = None
    time: float | None = None
    id: str | None = None
    of: EventKind | None = None  # what an `undo` takes back
    to: str | None = None  # the new id in a `rename`

    @property
    def ends_life(self) -> bool:
        return self.kind in ("overhaul", "failure", "retire", "restart")


class ChannelMap:
    """Finds a bundle's channels in raw readings."""

    def __init__(self, channels: Sequence[str]) -> None:
        self.channels = tuple(channels)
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
        return values

    def same(self, one: Reading, other: Reading) -> bool:
        """Whether two readings agree on every channel, however they spell it."""
        if one.numbers == other.numbers and one.names == other.names:
            return True
        these, those = (*one.unpack(), np.nan), (*other.unpack(), np.nan)
        for here, there in zip(self._columns(one.names), self._columns(other.names), strict=True):
            this, that = these[here], those[there]
            if this != that and (this == this or that == that):
                return False
        return True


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
