"""What age alone says about remaining life: the Kaplan-Meier curve of the training lives.

A life that fails at age T has T - a cycles left at age a, so none at its last reading. A life censored at
age c is known to have got through c. One that joined late is at risk only from then on. Where the oldest
life was censored, the curve goes on at the rate of failure that it had since the middle failure.
"""

from collections.abc import Sequence

import numpy as np

from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld_trainer.evaluation.timeline import Forecast

COVERAGE = 0.9  # what every interval promises
_ROUNDING = 1e-12  # lets a product of fractions meet the share that it equals on paper

Ages = Sequence[int] | np.ndarray


class AgeBaseline:
    def __init__(self, failure_ages: Ages, censored_ages: Ages, entry_ages: Ages = ()) -> None:
        """`entry_ages` are those at which lives were first seen. Lives seen from new may be left out."""
        ends = np.sort(np.array([*failure_ages, *censored_ages], dtype=np.int64))
        ages, failures = np.unique(np.array(failure_ages, dtype=np.int64), return_counts=True)
        yet_to_join = len(entry_ages) - np.searchsorted(np.sort(entry_ages), ages, "right")
        at_risk = len(ends) - np.searchsorted(ends, ages) - yet_to_join
        # The only life seen so far may fail before the others join. That must not end the curve.
        at_risk += (at_risk == failures) & (yet_to_join > 0)
        # _survival[i] is the share that outlives every age from _steps[i] up to the next step.
        self._steps = np.concatenate([[0], ages, ends[-1:]])
        survival = np.concatenate([[1.0], np.cumprod(1 - failures / at_risk)])
        self._survival = np.append(survival, survival[-1])
        self._area = np.concatenate([[0.0], np.cumsum(survival * np.diff(self._steps))])
        middle, self.oldest = len(ages) // 2, int(ends[-1])
        fall = np.log(survival[middle] / survival[-1]) if survival[-1] else 1.0
        self._tail_rate = max(fall / max(self.oldest - self._steps[middle], 1), _ROUNDING)

    @classmethod
    def of(cls, spec: ModelSpec) -> "AgeBaseline | None":
        """None for a bundle with no RUL: it saw too few failures for a curve."""
        if not spec.gives_rul:
            return None
        if not spec.failure_ages:
            raise UserError("this bundle does not record how long its training lives were: train it again")
        return cls(spec.failure_ages, spec.censored_ages, spec.failure_entries + spec.censored_entries)

    @property
    def last_safe_ages(self) -> np.ndarray:
        """The age before each fall of the curve, and the oldest. No other is worth replacing at."""
        return np.maximum(np.append(self._steps[1:-1] - 1, self.oldest), 1)

    def forecast(self, ages: np.ndarray, cap: float) -> Forecast:
        tail = (1 - COVERAGE) / 2
        return Forecast(
            self.mean(ages, cap), self.quantile(ages, tail, cap), self.quantile(ages, 1 - tail, cap)
        )

    def survival(self, ages: np.ndarray) -> np.ndarray:
        """The share of lives that get through each age."""
        stepped = self._survival[np.maximum(np.searchsorted(self._steps, ages, "right") - 1, 0)]
        return stepped * np.exp(-self._tail_rate * np.maximum(ages - self.oldest, 0))

    def cycles_lived(self, ages: np.ndarray) -> np.ndarray:
        """The mean length of a life that is replaced at each age, unless it fails first."""
        beyond = -np.expm1(-self._tail_rate * np.maximum(ages - self.oldest, 0)) / self._tail_rate
        return np.interp(ages, self._steps, self._area) + self._survival[-1] * beyond

    def mean(self, ages: np.ndarray, cap: float) -> np.ndarray:
        """Mean capped remaining life of the lives that reached each age."""
        return self._of_reached(self.cycles_lived(ages + cap) - self.cycles_lived(ages), ages)

    def risk(self, ages: np.ndarray, horizon: float) -> np.ndarray:
        """The share of the lives that reached each age that had no more than `horizon` cycles left."""
        return 1 - self._of_reached(self.survival(ages + horizon), ages)

    def quantile(self, ages: np.ndarray, share: float, cap: float) -> np.ndarray:
        """Capped remaining life within which `share` of the lives that reached each age fail."""
        return np.clip(self._age_at_survival(self.survival(ages - 1) * (1 - share)) - ages, 0.0, cap)

    def age_when_failed(self, share: float) -> int:
        """The age by which `share` of all lives have failed: 0.1 gives the B10 life."""
        return int(self._age_at_survival(np.array([1 - share]))[0])

    def _of_reached(self, amounts: np.ndarray, ages: np.ndarray) -> np.ndarray:
        reached = self.survival(ages - 1)
        return np.divide(amounts, reached, out=np.zeros(len(ages)), where=reached > 0)

    def _age_at_survival(self, survival: np.ndarray) -> np.ndarray:
        step = np.searchsorted(-self._survival, -survival - _ROUNDING)
        fall = np.log(np.maximum(self._survival[-1] / np.maximum(survival, _ROUNDING), 1))
        return self._steps[np.minimum(step, len(self._steps) - 1)] + np.ceil(fall / self._tail_rate) * (
            step == len(self._steps)
        )
