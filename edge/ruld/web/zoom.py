"""The stretch of a life that the charts and the table show."""

from bisect import bisect_left, bisect_right
from math import ceil
from typing import NamedTuple

import numpy as np

from ruld.domain.readings import DAY
from ruld.views.journal import Life
from ruld.views.outlines import MOST_POINTS, evenly

RECENT = {"Last week": 7 * DAY, "Last month": 30 * DAY, "Last year": 365 * DAY}


class Controls(NamedTuple):
    first: int  # cycles
    last: int
    is_whole: bool
    shortcuts: dict[str, int]  # the cycle from which each runs


class Zoom:
    def __init__(self, life: Life, first: int | None = None, last: int | None = None) -> None:
        """The life has readings. A stretch that holds none shows the nearest."""
        self.life, rows = life, range(life.count)
        if first is not None and last is not None and first > last:
            first, last = last, first
        self.start = min(bisect_left(rows, first or 0, key=life.cycles.at), life.count - 1)
        stop = life.count if last is None else bisect_right(rows, last, key=life.cycles.at)
        self.stop = max(stop, self.start + 1)

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def reaches_the_end(self) -> bool:
        return self.stop == self.life.count

    def rows(self, most: int = MOST_POINTS) -> np.ndarray:
        return evenly(self.start, self.stop, most)

    def controls(self) -> Controls:
        life, cycle = self.life, self.life.cycles.at
        rows = evenly(0, life.count)
        times = np.maximum.accumulate(np.nan_to_num(life.times_at(rows)))
        starts = {
            words: ceil(np.interp(times[-1] - seconds, times, rows)) for words, seconds in RECENT.items()
        }
        shortcuts = {words: int(cycle(row)) for words, row in starts.items() if 0 < row < life.count - 1}
        return Controls(int(cycle(self.start)), int(cycle(self.stop - 1)), len(self) == life.count, shortcuts)
