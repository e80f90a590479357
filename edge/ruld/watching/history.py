"""The readings that a normal is learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ruld.model.watcher.conditions import YEAR
from ruld.model.watcher.tables import TimeScale

HOUR = 3600  # seconds
SLOW_HOURS = 32  # long enough to average out the weather, and short enough to follow a fault
SHORTEST_SLOW, FEWEST_SLOW_SPANS = 6, 16  # readings; half-lives in one machine's history
HOLD = 2  # periods, at the full time scale
UNDATED_READINGS_A_YEAR = 1000  # or as many as the longest history has
BACKLOG = 0.5  # seconds between arrivals, at most
LONGEST_STEP = YEAR / 4  # a longer one may be a clock that was put right


@dataclass(frozen=True, eq=False)
class Readings:
    """One life of one machine."""

    cycles: np.ndarray
    values: np.ndarray  # (n, channels), NaN where missing
    times: np.ndarray | None = None  # seconds since 1970, NaN where not known
    healthy: np.ndarray | None = None  # the rows to learn from; None for all
    rough_times: np.ndarray | None = None  # with the time of arrival where no time is known

    def take(self, rows: slice) -> "Readings":
        arrays: list[Any] = [None if each is None else each[rows] for each in vars(self).values()]
        return Readings(*arrays)


@dataclass(frozen=True, eq=False)
class Record:
    """All of one machine's lives, end to end."""

    values: np.ndarray
    times: np.ndarray
    healthy: np.ndarray
    rough_times: np.ndarray  # good enough to tell how often it is read
    left_out: Sequence[tuple[int, int]] = ()  # the first and last rows of stretches that stood out

    @classmethod
    def of(cls, lives: Sequence[Readings]) -> "Record":
        values = [life.values for life in lives]
        times = [np.full(len(life.cycles), np.nan) if life.times is None else life.times for life in lives]
        healthy = [
            np.ones(len(life.cycles), bool) if life.healthy is None else life.healthy for life in lives
        ]
        joined = np.concatenate(values) if values[1:] else values[0]
        rough = np.concatenate(
            [_unless_backlog(life.rough_times, own) for life, own in zip(lives, times, strict=True)]
        )
        return cls(joined, np.concatenate(times), np.concatenate(healthy), rough)

    @property
    def learnt_until(self) -> float | None:
        """The time of its last healthy reading."""
        times = self.times[self.healthy & ~np.isnan(self.times)]
        return float(times[-1]) if len(times) else None

    @property
    def steps(self) -> np.ndarray:
        """The seconds between its healthy readings. A clock that is set back makes no step."""
        steps = np.diff(self.rough_times[self.healthy & ~np.isnan(self.rough_times)])
        return steps[steps > 0]

    @property
    def interval(self) -> float:
        """The usual seconds between readings, or NaN."""
        return float(np.median(steps)) if len(steps := self.steps) else np.nan

    @property
    def years(self) -> float:
        """From its first healthy reading to its last; NaN without times."""
        return float(steps.clip(max=LONGEST_STEP).sum()) / YEAR if len(steps := self.steps) else np.nan


def _unless_backlog(rough: np.ndarray | None, stated: np.ndarray) -> np.ndarray:
    """Readings that arrive all at once say nothing of when they were taken."""
    return rough if rough is not None and (np.diff(rough) >= BACKLOG).sum() > len(rough) / 2 else stated


def usual_interval(records: Sequence[Record]) -> float:
    intervals = [interval for record in records if (interval := record.interval) > 0]
    return float(np.median(intervals)) if intervals else np.nan


def readings_a_year(records: Sequence[Record]) -> float:
    interval = usual_interval(records)
    longest = max(len(record.healthy) for record in records)
    return YEAR / interval if interval > 0 else max(UNDATED_READINGS_A_YEAR, longest)


def time_scale(records: Sequence[Record]) -> TimeScale:
    """A short history shows nothing of slow changes, and gets quicker means."""
    interval = usual_interval(records)
    wanted = SLOW_HOURS * (HOUR / interval if interval > 0 else 1)
    longest = np.median([record.healthy.sum() for record in records]) / FEWEST_SLOW_SPANS
    slow = max(round(min(wanted, longest)), SHORTEST_SLOW)
    return TimeScale(slow, round(HOLD * min(slow / wanted, 1)))
