"""What the reader returns."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ruld.core.estimator import Origin

Outcome = Literal["failed", "preventive", "running"]


@dataclass(frozen=True, eq=False)
class Life:
    source: str  # the file: each is a fleet of its own
    engine: str
    cycles: np.ndarray  # (n,) int64, ascending
    values: np.ndarray  # (n, channels) float64, NaN where missing
    number: int = 1
    origin: Origin = Origin.FIRST_SEEN
    times: np.ndarray | None = None  # (n,) seconds since 1970, NaN where missing
    replacements: tuple[tuple[str, int], ...] = ()  # (sensor, cycle)
    ending: tuple[str, int] | None = None  # the event that ended it, and its cycle
    outcome: Outcome | None = None  # None: the file does not say
    failure_cycle: int | None = None  # may lie before or after the last reading


@dataclass(frozen=True)
class History:
    channels: tuple[str, ...]
    lives: list[Life]
    ignored: dict[str, str] = field(default_factory=dict)  # column: why it is no feature
    engine_column: str | None = None  # as the first file names them
    cycle_column: str | None = None

    @property
    def rows(self) -> int:
        return sum(len(life.cycles) for life in self.lives)
