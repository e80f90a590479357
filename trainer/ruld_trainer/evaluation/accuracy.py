"""How far estimates lie from the truth, and whether their intervals hold.

- Only lives with a known failure have errors. A censored life has exact capped labels a cap or more before
  its end, but those are the easiest rows of all, so `Censored` keeps them apart.
- Declining to answer never pays: an unknown estimate is scored as the age-only one, and covers nothing.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ruld_trainer.evaluation.bootstrap import Bounded, resampled_sums
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.timeline import Forecast, Timeline

# Cycles of error that multiply NASA's penalty by e: promising too much life costs more.
EARLY_SCALE = 13
LATE_SCALE = 10


@dataclass(frozen=True)
class Errors:
    """Against capped labels, unless the name says otherwise."""

    rows: int
    unknown: int
    rmse: Bounded
    rmse_uncapped: Bounded
    rmse_answered: float | None  # without the unknown rows
    bias: Bounded  # positive: estimates promise more life than there is
    coverage: Bounded
    width: float | None  # of the intervals that were given


@dataclass(frozen=True)
class Band:
    at_least: float
    below: float | None
    rows: int
    unknown: int
    mean_rul: float
    mean_truth: float
    rmse: float
    coverage: float
    width: float | None


@dataclass(frozen=True)
class CalledNormal:
    """Readings whose health was `normal` when it should have been `critical`."""

    rows: int
    lives: int


@dataclass(frozen=True)
class Accuracy:
    last_cycle: Errors
    all_cycles: Errors
    nasa_score: float  # summed over last cycles
    nasa_score_uncapped: float
    called_normal: CalledNormal
    by_truth: list[Band]
    by_estimate: list[Band]


@dataclass(frozen=True)
class Censored:
    """What lives with no known failure can show: only that an estimate was too low."""

    rows: int
    unknown: int
    outlived: float  # share of rows where the engine went on to outlast the whole interval
    rmse_at_least: float
    rows_at_cap: int
    rmse_at_cap: float | None


def nasa_score(errors: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        return float(np.expm1(np.where(errors < 0, -errors / EARLY_SCALE, errors / LATE_SCALE)).sum())


def band_edges(rules: Rules) -> list[float]:
    critical, degrading = rules.critical_below, rules.degrading_below
    edges = (0.0, critical / 2, critical, (critical + degrading) / 2, degrading, rules.rul_cap)
    return sorted({min(edge, rules.rul_cap) for edge in edges})


class Comparison:
    """A forecast beside the truth."""

    def __init__(self, timeline: Timeline, forecast: Forecast, fallback: Forecast, rules: Rules) -> None:
        self._timeline, self.forecast, self._rules = timeline, forecast, rules
        self._known = forecast.known
        self._rul = forecast.or_else(fallback)
        self._label = np.minimum(timeline.remaining, rules.rul_cap)
        self._error = self._rul - self._label
        self._covered = forecast.covers(timeline.remaining, rules.rul_cap)
        self._all = np.flatnonzero(timeline.exact)
        self._last = timeline.last[timeline.exact[timeline.last]]

    def accuracy(self) -> Accuracy | None:
        if not len(self._all):
            return None
        normal = self.called_normal()
        return Accuracy(
            last_cycle=self._errors(self._last),
            all_cycles=self._errors(self._all),
            nasa_score=nasa_score(self._error[self._last]),
            nasa_score_uncapped=nasa_score((self._rul - self._timeline.remaining)[self._last]),
            called_normal=CalledNormal(int(normal.sum()), int(np.count_nonzero(normal))),
            by_truth=self._bands(self._label),
            by_estimate=self._bands(self.forecast.rul),
        )

    def censored(self) -> Censored | None:
        rows = np.flatnonzero(~self._timeline.exact)
        if not len(rows):
            return None
        at_cap = rows[self._label[rows] == self._rules.rul_cap]
        return Censored(
            rows=len(rows),
            unknown=int(np.count_nonzero(~self._known[rows])),
            outlived=float(np.mean(self.forecast.high[rows] < self._label[rows])),
            rmse_at_least=_rms(np.minimum(self._error[rows], 0)),
            rows_at_cap=len(at_cap),
            rmse_at_cap=_rms(self._error[at_cap]) if len(at_cap) else None,
        )

    def called_normal(self) -> np.ndarray:
        """For each life, its readings that were `normal` when they should have been `critical`."""
        timeline, rules = self._timeline, self._rules
        failing = timeline.exact & (timeline.remaining <= rules.critical_below)
        normal = (
            self.forecast.rul > rules.degrading_below
            if self.forecast.normal is None
            else self.forecast.normal
        )
        return timeline.count_per_life(failing & normal)

    def errors_at(self, cap: float) -> np.ndarray:
        """For each row of the lives with a known failure, under a cap that may be lower than the rules'."""
        return (np.minimum(self._rul, cap) - np.minimum(self._label, cap))[self._all]

    def rmse_per_life(self) -> np.ndarray:
        """For a censored life, the least that it can be."""
        error = np.where(self._timeline.exact, self._error, np.minimum(self._error, 0))
        return np.sqrt(np.bincount(self._timeline.life, error**2) / np.bincount(self._timeline.life))

    def rmse_less(self, other: "Comparison") -> Bounded | None:
        """All-cycle RMSE less another forecast's, on the same resampled engines."""
        if not len(self._all):
            return None
        terms = [np.ones(len(self._all)), self._error[self._all] ** 2, other._error[self._all] ** 2]
        count, ours, theirs = resampled_sums(self._timeline.engine[self._all], terms, self._rules.seed)
        return Bounded.of(np.sqrt(ours / count) - np.sqrt(theirs / count))

    def _errors(self, rows: np.ndarray) -> Errors:
        error, answered = self._error[rows], rows[self._known[rows]]
        uncapped = self._rul[rows] - self._timeline.remaining[rows]
        terms = [np.ones(len(rows)), error**2, uncapped**2, error, self._covered[rows]]
        sums = resampled_sums(self._timeline.engine[rows], terms, self._rules.seed)
        square, uncapped_square, bias, coverage = sums[1:] / sums[0]
        return Errors(
            rows=len(rows),
            unknown=len(rows) - len(answered),
            rmse=Bounded.of(np.sqrt(square)),
            rmse_uncapped=Bounded.of(np.sqrt(uncapped_square)),
            rmse_answered=_rms(self._error[answered]) if len(answered) else None,
            bias=Bounded.of(bias),
            coverage=Bounded.of(coverage),
            width=self._width(rows),
        )

    def _bands(self, key: np.ndarray) -> list[Band]:
        bands = []
        for low, high in pairwise([*band_edges(self._rules), np.inf]):
            rows = np.flatnonzero(self._timeline.exact & (low <= key) & (key < high))
            if len(rows):
                bands.append(
                    Band(
                        at_least=low,
                        below=high if high < np.inf else None,
                        rows=len(rows),
                        unknown=int(np.count_nonzero(~self._known[rows])),
                        mean_rul=float(self._rul[rows].mean()),
                        mean_truth=float(self._label[rows].mean()),
                        rmse=_rms(self._error[rows]),
                        coverage=float(self._covered[rows].mean()),
                        width=self._width(rows),
                    )
                )
        return bands

    def _width(self, rows: np.ndarray) -> float | None:
        rows = rows[self._known[rows]]
        return float(np.mean(self.forecast.high[rows] - self.forecast.low[rows])) if len(rows) else None


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
