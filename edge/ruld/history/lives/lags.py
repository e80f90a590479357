"""Finds how far an engine's clock was behind at each event's time.

People date events by true time, which would stay ahead of every reading from such a clock. But readings that
come late are a backlog, unless they come at their own pace and equally late, or are dated years ago.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ruld.domain.readings import CLOCK_RESET, DAY
from ruld.history.lives.arrivals import CONFIRMING, PERSISTENT, Arrivals, ArrivedEvent
from ruld.history.lives.clocks import keep_pace

LEAST_LAG = DAY  # a smaller one misplaces an event by little, and may well be a slow link


def with_lags(
    events: Sequence[ArrivedEvent], arrivals: Arrivals, moments: np.ndarray
) -> Sequence[ArrivedEvent]:
    if all(each.event.time is None for each in events):
        return events
    is_heard = np.isfinite(arrivals.received) & np.isfinite(moments) & np.logical_not(arrivals.imported)
    clock = _Clock(np.maximum.accumulate(arrivals.received[is_heard]), moments[is_heard])
    if not len(clock.edges):
        return events
    return [
        each if each.event.time is None else replace(each, lag=clock.lag(each.event.time, each.event.is_date))
        for each in events
    ]


class _Clock:
    def __init__(self, received: np.ndarray, moments: np.ndarray) -> None:
        self.received, self.moments, self.lags = received, moments, received - moments
        is_late = self.lags > LEAST_LAG
        self.edges = np.flatnonzero(np.diff(is_late, prepend=False, append=False))  # of the late runs

    def lag(self, time: float, is_date: bool) -> float:
        after = int(self.received.searchsorted(time + DAY * is_date, "right"))
        if not self._is_behind(after):
            return 0
        at = int(self.received.searchsorted(time, "right"))
        near = slice(max(at - 1, 0), at + 1)
        return time - float(np.interp(time, self.received[near], self.moments[near]))

    def _is_behind(self, row: int) -> bool:
        """Between this row and the one before."""
        run = int(self.edges.searchsorted(row - 1, "right"))
        if not run % 2 or row >= self.edges[run]:
            return False
        if self.lags[row] > CLOCK_RESET:
            return True
        if abs(self.lags[row] - self.lags[row - 1]) > LEAST_LAG:  # a clock runs on while a link is down
            return False
        start, stop = self.edges[run - 1 : run + 1]
        first = np.array([start, max(start, row - PERSISTENT)])
        last = np.array([stop, min(stop, row + PERSISTENT)]) - 1
        is_live = keep_pace(self.moments, self.received, first, last) & (last - first >= CONFIRMING)
        return bool(is_live.any())
