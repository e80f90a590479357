"""What is known to be true of every reading, and what was forecast for it, as flat arrays.

Rows run life after life, in ascending cycles. Readings past a known failure are left out. A life with
no known failure is censored: its `remaining` is only a lower bound, and `exact` is false.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ruld.alerts.scoring import interval_held
from ruld.domain.lives import Origin
from ruld.errors import UserError
from ruld.model.estimates import HEALTH, Estimates
from ruld.model.features import counter_is_age
from ruld.model.spec import ModelSpec
from ruld.tables import Life


@dataclass(frozen=True, eq=False)
class Timeline:
    lives: list[Life]
    kept: np.ndarray  # which of the file's rows these are
    given_life: np.ndarray  # a number for the life of each of the file's rows
    # One entry for each row:
    life: np.ndarray  # index into `lives`
    engine: np.ndarray  # the same number for every life of one engine
    age: np.ndarray  # as the bundle counts it
    remaining: np.ndarray
    exact: np.ndarray
    # One entry for each life:
    first: np.ndarray  # row
    last: np.ndarray  # row
    failed_in_service: np.ndarray  # as against a record that was cut short, with the failure known

    @classmethod
    def of(cls, lives: Sequence[Life], spec: ModelSpec) -> "Timeline":
        left = [_end(life) - life.cycles for life in lives]
        scored = [life for life, remaining in zip(lives, left, strict=True) if (remaining >= 0).any()]
        if not scored:
            raise UserError("there is nothing to score: no reading comes before its engine's failure")
        remaining = np.concatenate(left)
        kept = remaining >= 0
        counts = np.array([np.count_nonzero(life.cycles <= _end(life)) for life in scored])
        index = np.repeat(np.arange(len(scored)), counts)
        last = np.cumsum(counts) - 1
        first = last - counts + 1
        remaining = remaining[kept]
        engines: dict[tuple[str, str], int] = {}
        engine = np.array([engines.setdefault((life.source, life.engine), len(engines)) for life in scored])
        return cls(
            lives=scored,
            kept=kept,
            given_life=np.repeat(np.arange(len(lives)), [len(rows) for rows in left]),
            life=index,
            engine=engine[index],
            age=(first_ages(scored, spec) + remaining[first])[index] - remaining,
            remaining=remaining,
            exact=np.array([life.failure_cycle is not None for life in scored])[index],
            first=first,
            last=last,
            failed_in_service=np.array([life.outcome == "failed" for life in scored]),
        )

    @property
    def length(self) -> np.ndarray:
        """For each life, its age at the failure, or else at the last reading."""
        return self.age[self.last] + self.remaining[self.last]

    @property
    def mostly_censored(self) -> bool:
        """Then the lives that failed are the unlucky ones, and errors on them alone mislead."""
        return bool(self.exact[self.last].mean() < 0.5)

    def followed_to(self, cycles: float) -> np.ndarray:
        """For each life: was it read until it had no more than `cycles` left?"""
        return self.exact[self.last] & (self.remaining[self.last] <= cycles)

    def first_row_where(self, condition: np.ndarray) -> np.ndarray:
        """For each life, its first row that meets the condition, or -1."""
        rows = np.minimum.reduceat(np.where(condition, np.arange(len(condition)), len(condition)), self.first)
        return np.where(rows < len(condition), rows, -1)

    def count_per_life(self, condition: np.ndarray) -> np.ndarray:
        return np.bincount(self.life[condition], minlength=len(self.lives))


def first_ages(lives: Sequence[Life], spec: ModelSpec) -> np.ndarray:
    """Each life's age at its first reading. A bundle that knows nothing of age takes every life for new."""
    cycles = np.array([life.cycles[0] for life in lives])
    renewed = np.array([life.origin is Origin.EVENT for life in lives])
    counted = counter_is_age(spec.features.latest_join, cycles, renewed) & (
        spec.features.oldest_age is not None
    )
    return np.where(counted, cycles, 1)


def _end(life: Life) -> int:
    """The failure, or else the last cycle that the life is known to have lasted."""
    if life.failure_cycle is not None:
        return life.failure_cycle
    return int(life.cycles[-1]) if len(life.cycles) else 0


@dataclass(frozen=True, eq=False)
class Forecast:
    """One entry for each row of a timeline. The numbers are NaN where the estimate was `unknown`."""

    rul: np.ndarray
    low: np.ndarray
    high: np.ndarray
    normal: np.ndarray | None = None  # where its health was; None where it goes by `rul`

    @classmethod
    def of(cls, estimates: Estimates, timeline: Timeline, cap: float) -> "Forecast":
        numbers = (estimates.rul, estimates.low, estimates.high)
        rul, low, high = (np.minimum(values[timeline.kept], cap) for values in numbers)
        return cls(rul, low, high, estimates.health[timeline.kept] == HEALTH.index("normal"))

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.rul)

    def covers(self, remaining: np.ndarray, cap: float) -> np.ndarray:
        """An unknown estimate covers nothing."""
        return interval_held(self.low, self.high, remaining, cap)

    def or_else(self, fallback: "Forecast") -> np.ndarray:
        return np.where(self.known, self.rul, fallback.rul)
