"""A sample is one value of one tag, which holds until that tag's next."""

from typing import NamedTuple

import numpy as np

from ruld.domain.channels import text_code

MICROSECONDS = 10**6
LARGEST_VALUE = 1e150  # its square is still finite; text is kept above it
_SWITCHES = {"true": 1.0, "on": 1.0, "yes": 1.0, "false": 0.0, "off": 0.0, "no": 0.0}


class Samples(NamedTuple):
    """In any order. Of two with one engine, tag and time, the first stands."""

    engine: np.ndarray  # numbered from 0
    time: np.ndarray  # int64 microseconds
    tag: np.ndarray  # an index into the assembler's tags
    value: np.ndarray  # NaN: the tag is bad until its next sample

    def take(self, rows: np.ndarray | slice) -> "Samples":
        return Samples(*(column[rows] for column in self))


def text_value(text: str) -> float:
    """Text as a sample's value. A running condition can match it, and to a channel it is missing."""
    return _SWITCHES.get(text.strip().casefold(), 2.0**900 * (2**32 + text_code(text)))


def changes(values: np.ndarray) -> np.ndarray:
    """True at the first item, and at each that differs from the one before."""
    found = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=found[1:])
    return found


def latest(where: np.ndarray) -> np.ndarray:
    """For each item, the index of the last one up to it where `where` is true."""
    return np.maximum.accumulate(np.where(where, np.arange(len(where)), 0))
