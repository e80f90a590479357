"""Many engines' times laid end to end on one line, so that one array operation serves them all.

Each engine's stretch begins with a place of no length for what it carries over from earlier samples.
So whatever is filled forward along the line never leaks from one engine into the next.
"""

from typing import NamedTuple

import numpy as np

from ruld.cycles.samples import changes


class TagSeries(NamedTuple):
    """The values of one tag along the line."""

    at: np.ndarray  # ascending
    time: np.ndarray  # of the sample, which for a carried one is before `at`
    value: np.ndarray

    def holding(self, places: np.ndarray) -> np.ndarray:
        """The sample that holds at each place."""
        return np.searchsorted(self.at, places, "right") - 1


class Line:
    def __init__(self, begin: np.ndarray, end: np.ndarray) -> None:
        lengths = end - begin + 2
        self.ends = np.cumsum(lengths) - 1
        self.carried = self.ends - lengths + 1
        self.offsets = self.ends - end  # a place, less its engine's offset, is a time

    def engine(self, places: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, places)

    def course(
        self, held_time: np.ndarray, held: np.ndarray, engine: np.ndarray, time: np.ndarray, value: np.ndarray
    ) -> TagSeries:
        """From what each engine held, and the tag's new samples."""
        if (repeated := time == held_time[engine]).any():
            engine, time, value = engine[~repeated], time[~repeated], value[~repeated]
        at = np.concatenate([self.carried, time + self.offsets[engine]])
        order = np.argsort(at, kind="stable")
        order = order[changes(at[order])]
        return TagSeries(
            at[order], np.concatenate([held_time, time])[order], np.concatenate([held, value])[order]
        )

    def expiring(self, course: TagSeries, lifetime: int) -> TagSeries:
        """With the tag turning bad wherever it is silent for longer than `lifetime`."""
        engine = self.engine(course.at)
        expiry = np.maximum(course.time + lifetime + self.offsets[engine], course.at + 1)
        replaced = np.append(course.at[1:], self.ends[-1] + 1)
        expired = np.flatnonzero(expiry < replaced)
        return TagSeries(
            np.insert(course.at, expired + 1, expiry[expired]),
            np.insert(course.time, expired + 1, course.time[expired]),
            np.insert(course.value, expired + 1, np.nan),
        )
