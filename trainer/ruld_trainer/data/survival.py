"""Survival, where some lives were joined late and some are only known to have lasted so long."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from ruld_trainer.data.runs import Run

LAW_FAILURES = 5  # with this many, the Weibull law counts as much as the record
MOST_STEPS = 20_000


def surviving(exact: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By Kaplan and Meier, the share of ascending values that lies past each. Some are only lower bounds."""
    return np.cumprod(1 - weights * exact / weights[::-1].cumsum()[::-1])


class Survival:
    """The share of a fleet that outlives each age.

    It is the Kaplan-Meier curve, drawn towards a Weibull law where failures are few. Past the oldest life
    the law goes on alone.
    """

    def __init__(self, runs: Sequence[Run], paces: np.ndarray | float = 1) -> None:
        """Each life's ages are multiplied by its pace."""
        entry, end, failed, weight = np.array(
            [(r.entry, r.last_age, r.failed, r.weight) for r in runs], float
        ).T
        entry, end = np.round(np.array((entry - 1, end)) * paces)
        entry, end, failed = np.maximum(entry, 0), np.maximum(end, 1), failed == 1
        self.oldest = int(end.max())
        last = 8 * self.oldest
        self._ages = np.union1d(np.linspace(0, last, min(last, MOST_STEPS) + 1).round(), np.r_[end - 1, end])
        steps = len(self._ages)
        first, final = (
            np.searchsorted(self._ages, np.minimum(entry, end - 1)),
            np.searchsorted(self._ages, end),
        )
        at_risk = (
            np.bincount(first + 1, weight, steps + 1) - np.bincount(final + 1, weight, steps + 1)
        ).cumsum()
        failures = np.bincount(final, weight * failed, steps)
        lawful = _weibull_hazards(
            self._ages / self.oldest, entry / self.oldest, end / self.oldest, failed, weight
        )
        # One life of the law's joins those at risk, so that a lone early failure does not end the curve.
        company = np.where(self._ages < np.median(end), 1.0, 1e-6)
        recorded = np.cumprod(1 - (failures + company * lawful) / (at_risk[:steps].clip(0) + company))
        share = LAW_FAILURES / (LAW_FAILURES + failed.sum())
        self._surviving = (1 - share) * recorded + share * np.cumprod(1 - lawful)
        self._lived = np.append(0, (self._surviving[:-1] * np.diff(self._ages)).cumsum())

    def outliving(self, ages: np.ndarray) -> np.ndarray:
        return np.interp(ages, self._ages, self._surviving)

    @property
    def unseen(self) -> float:
        """The share that outlives the oldest life on record."""
        return float(self.outliving(np.array(self.oldest)))

    def median(self) -> float:
        """Or the oldest age, if most lives outlast the record."""
        return min(float(self._ages[np.argmax(np.append(self._surviving[:-1], 0) <= 0.5)]), self.oldest)

    def lived(self, ages: np.ndarray) -> np.ndarray:
        """The mean life, if each is ended at that age at the latest."""
        return np.interp(ages, self._ages, self._lived)

    def mean_left(
        self, ages: np.ndarray, cap: np.ndarray | float, just: np.ndarray | float = 1
    ) -> np.ndarray:
        """A life that fails at an age has reached it. So it counts if it outlives the age `just` before."""
        reached = self.outliving(ages - just)
        return np.where(reached > 1e-9, (self.lived(ages + cap) - self.lived(ages)) / (reached + 1e-12), 0)

    def curves(self, ages: np.ndarray, knots: np.ndarray) -> np.ndarray:
        """For each age, the chance of failing within each number of cycles."""
        return 1 - self.outliving(ages[:, None] + knots) / (self.outliving(ages[:, None] - 1) + 1e-12)


def _weibull_hazards(
    ages: np.ndarray, entry: np.ndarray, end: np.ndarray, failed: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """The chance of failing in the step up to each age, under the likeliest Weibull law."""
    if not (failures := weight[failed].sum()):
        return np.zeros(len(ages))

    def rate(shape: float) -> float:
        return failures / (weight @ (end**shape - entry**shape) + 1e-300)

    def misfit(log_shape: float) -> float:
        shape = np.exp(log_shape)
        return -failures * np.log(shape * rate(shape)) - (shape - 1) * weight[failed] @ np.log(end[failed])

    shape = np.exp(minimize_scalar(misfit, bounds=(-1.5, 5.5), method="bounded").x)
    exposure = rate(shape) * ages**shape
    return -np.expm1(-np.diff(exposure, prepend=0))
