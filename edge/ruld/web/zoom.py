"""The stretch of a life that the charts and the table show."""

from typing import NamedTuple

import numpy as np

from ruld.domain.readings import DAY
from ruld.views.journal import Life

RECENT = {"Last week": 7 * DAY, "Last month": 30 * DAY, "Last year": 365 * DAY}


class Controls(NamedTuple):
    first: int  # cycles
    last: int
    is_whole: bool
    shortcuts: dict[str, int]  # the cycle from which each runs


class Zoom:
    def __init__(self, life: Life, first: int | None = None, last: int | None = None) -> None:
        """The life has readings. A stretch that holds none shows the nearest."""
        self.life, count = life, len(life.cycles)
        if first is not None and last is not None and first > last:
            first, last = last, first
        self.start = min(int(np.searchsorted(life.cycles, first or 0)), count - 1)
        stop = count if last is None else int(np.searchsorted(life.cycles, last, "right"))
        self.stop = max(stop, self.start + 1)

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def reaches_the_end(self) -> bool:
        return self.stop == len(self.life.cycles)

    def rows(self, most: int) -> np.ndarray:
        """All of them, or so many at even steps."""
        return np.linspace(self.start, self.stop - 1, min(len(self), most)).round().astype(int)

    def controls(self) -> Controls:
        cycles, times = self.life.cycles, self.life.times
        starts = {words: int(np.argmax(times >= times[-1] - seconds)) for words, seconds in RECENT.items()}
        shortcuts = {words: int(cycles[row]) for words, row in starts.items() if 0 < row < len(cycles) - 1}
        return Controls(
            int(cycles[self.start]), int(cycles[self.stop - 1]), len(self) == len(cycles), shortcuts
        )
