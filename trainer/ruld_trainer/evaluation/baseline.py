"""What age alone says about remaining life: the Kaplan-Meier curve of the training lives.

A life that fails at age T has T - a cycles left at age a, so none at its last reading. A life censored at
age c is known to have got through c. Nothing is known past the oldest life, so the curve ends there.
"""

from collections.abc import Sequence

import numpy as np

from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld_trainer.evaluation.timeline import Forecast

COVERAGE = 0.9  # what every interval promises
_ROUNDING = 1e-12  # lets a product of fractions meet the share that it equals on paper


class AgeBaseline:
    def __init__(self, failure_ages: Sequence[int], censored_ages: Sequence[int]) -> None:
        everyone = np.sort(np.array([*failure_ages, *censored_ages], dtype=np.int64))
        ages, failures = np.unique(np.array(failure_ages, dtype=np.int64), return_counts=True)
        at_risk = len(everyone) - np.searchsorted(everyone, ages)
        # _survival[i] is the share that outlives every age from _steps[i] up to the next step.
        self._steps = np.concatenate([[0], ages, everyone[-1:]])
        self._survival = np.concatenate([[1.0], np.cumprod(1 - failures / at_risk), [0.0]])
        self._area = np.concatenate([[0.0], np.cumsum(self._survival[:-1] * np.diff(self._steps))])

    @classmethod
    def of(cls, spec: ModelSpec) -> "AgeBaseline":
        if not spec.failure_ages:
            raise UserError("this bundle does not record how long its training lives were: train it again")
        return cls(spec.failure_ages, spec.censored_ages)

    def forecast(self, ages: np.ndarray, cap: float) -> Forecast:
        tail = (1 - COVERAGE) / 2
        return Forecast(
            self.mean(ages, cap), self.quantile(ages, tail, cap), self.quantile(ages, 1 - tail, cap)
        )

    def mean(self, ages: np.ndarray, cap: float) -> np.ndarray:
        """Mean capped remaining life of the lives that reached each age."""
        area = np.interp(ages + cap, self._steps, self._area) - np.interp(ages, self._steps, self._area)
        reached = self._reached(ages)
        return np.divide(area, reached, out=np.zeros(len(ages)), where=reached > 0)

    def quantile(self, ages: np.ndarray, share: float, cap: float) -> np.ndarray:
        """Capped remaining life within which `share` of the lives that reached each age fail."""
        return np.clip(self._age_at_survival(self._reached(ages) * (1 - share)) - ages, 0.0, cap)

    def age_when_failed(self, share: float) -> int:
        """The age by which `share` of all lives have failed: 0.1 gives the B10 life."""
        return int(self._age_at_survival(np.array([1 - share]))[0])

    def _reached(self, ages: np.ndarray) -> np.ndarray:
        return self._survival[np.maximum(np.searchsorted(self._steps, ages) - 1, 0)]

    def _age_at_survival(self, survival: np.ndarray) -> np.ndarray:
        return self._steps[np.searchsorted(-self._survival, -survival - _ROUNDING)]
