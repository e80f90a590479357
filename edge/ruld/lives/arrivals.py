"""What the life rules are given: one engine's input, in the order in which it arrived."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from ruld.domain.readings import Event

ADJACENT = 3  # cycles by which a maintenance record and a logger may disagree
CONFIRMING = 3  # readings that must agree before a strange counter is believed


@dataclass(frozen=True)
class Arrivals:
    """A row for each reading."""

    counters: np.ndarray  # as sent; negative where there was none
    times: np.ndarray  # as stated, in seconds since 1970; NaN where there was none
    received: np.ndarray  # by our clock; -inf puts a row with no time before all others
    fingerprints: Callable[[np.ndarray], np.ndarray]  # of the given rows' values; called only at need

    @classmethod
    def of_table(cls, counters: np.ndarray, times: np.ndarray | None, values: np.ndarray) -> "Arrivals":
        times = np.full(len(counters), np.nan) if times is None else times
        return cls(counters, times, np.full(len(counters), -inf), lambda rows: fingerprints(values[rows]))


@dataclass(frozen=True)
class ArrivedEvent:
    event: Event
    after: int  # how many readings had arrived
    received: float = inf
    retained: bool = False  # the broker had kept it, so it may be of any age
    echo: bool = False  # equal to an earlier one, as overhauls at a fixed interval are


def fingerprints(values: np.ndarray) -> np.ndarray:
    """A number for each row, the same whatever the order of its values, and for a copy in float32."""
    with np.errstate(over="ignore"):
        bits = (values + 0.0).astype(np.float32).view(np.uint32).astype(np.uint64)
    bits = (bits + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(29)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    return np.where(np.isnan(values), np.uint64(0), bits).sum(axis=1, dtype=np.uint64)
