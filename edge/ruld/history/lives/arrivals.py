"""What the life rules are given: one engine's input, in the order in which it arrived."""

from dataclasses import dataclass
from math import inf

import numpy as np

from ruld.domain.readings import DAY, NO_CYCLE, Event

ADJACENT = 3  # cycles by which a maintenance record and a logger may disagree
CONFIRMING = 3  # readings that must agree before a strange counter is believed
PERSISTENT = 10  # readings in a row; more than this are no accident
ANOTHER_COUNTER = 1000  # cycles; readings so far apart are no backlog of one another
LONGEST_WAIT = 4 * DAY  # from an overhaul on a Friday to a start on the Monday; in more, an engine may wear

# What each accident costs. The explanation that costs least is believed.
STRAY = 1.0  # a reading that belongs nowhere
GAP = 0.9  # lost readings, up to max_gap or as many as there was time for
BREAK = CONFIRMING - 0.5  # a jump, a slip back or a restart: cheaper than three strays, dearer than two


@dataclass(frozen=True)
class Arrivals:
    """A row for each reading."""

    counters: np.ndarray  # as sent; negative where there was none
    times: np.ndarray  # as stated, in seconds since 1970; NaN where there was none
    received: np.ndarray  # by our clock; -inf puts a row with no time before all others
    fingerprints: np.ndarray
    imported: np.ndarray | bool = False  # when such a row arrived says nothing about its clock
    numbered: np.ndarray | None = None  # by ruld, whose own count never restarts

    @classmethod
    def of_table(cls, counters: np.ndarray, times: np.ndarray | None, values: np.ndarray) -> "Arrivals":
        times = np.full(len(counters), np.nan) if times is None else times
        return cls(counters, times, np.full(len(counters), -inf), fingerprints(values))


@dataclass(frozen=True)
class ArrivedEvent:
    event: Event
    after: int  # how many readings had arrived
    received: float = inf
    retained: bool = False  # the broker had kept it, so it may be of any age
    echo: bool = False  # equal to an earlier one, as overhauls at a fixed interval are
    lag: float = 0  # seconds by which the engine's clock was behind at the event's time

    @property
    def time(self) -> float | None:
        """By the engine's clock."""
        return None if self.event.time is None else self.event.time - self.lag


def fingerprints(values: np.ndarray) -> np.ndarray:
    """A number for each row, the same whatever the order of its values, and for a copy in float32."""
    with np.errstate(over="ignore"):
        bits = (values + 0.0).astype(np.float32).view(np.uint32)
    bits = (bits + np.uint32(1)) * np.uint32(0x9E3779B1)
    bits ^= bits >> np.uint32(15)
    bits *= np.uint32(0x85EBCA6B)
    bits ^= bits >> np.uint32(13)
    return np.where(np.isnan(values), np.uint32(0), bits).sum(axis=1, dtype=np.uint32)


def first_alike(*columns: np.ndarray) -> np.ndarray:
    """For each row, the first that equals it in every column. NaN equals nothing."""
    order = np.lexsort(columns)
    fresh = np.zeros(len(order), bool)
    fresh[:1] = True
    for column in columns:
        ordered = column[order]
        fresh[1:] |= ordered[1:] != ordered[:-1]
    first = np.empty_like(order)
    first[order] = order[fresh][np.cumsum(fresh) - 1]
    return first


def are_distinct(values: np.ndarray) -> bool:
    """NaN equals nothing. A stable sort takes one pass over values that are nearly in order."""
    ordered = np.sort(values, kind="stable")
    return not (ordered[1:] == ordered[:-1]).any()


def exact_repeats(arrivals: Arrivals) -> np.ndarray:
    """True where an earlier row has the same counter and values, and no other time.

    A cycle that ruld has made twice, from samples that came again, has a new number.
    """
    counters, times, prints = arrivals.counters, arrivals.times, arrivals.fingerprints
    if arrivals.numbered is not None and arrivals.numbered.any():
        counters = np.where(arrivals.numbered, NO_CYCLE, counters)
    repeats = np.zeros(len(counters), bool)
    if are_distinct(counters) or (are_distinct(times) and not np.isnan(times).any()):
        return repeats
    ordered = np.sort(prints)
    asked = np.flatnonzero(np.isin(prints, ordered[1:][ordered[1:] == ordered[:-1]]))
    rows, times = np.arange(len(asked)), times[asked]
    twin = first_alike(counters[asked], prints[asked])
    untimed = np.isnan(times) | np.isnan(times[twin])
    repeats[asked] = (twin != rows) & (untimed | (first_alike(twin, times) != rows))
    return repeats


def from_here_on(values: np.ndarray) -> np.ndarray:
    """The least of each and all that follow it."""
    return np.minimum.accumulate(values[::-1])[::-1]


def run_lengths(mask: np.ndarray) -> np.ndarray:
    """For each true item, how many are true in the unbroken run that it is in."""
    run = np.cumsum(~mask)
    return np.bincount(run, mask)[run] * mask if len(mask) else run
