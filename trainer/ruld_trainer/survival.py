"""The survival curve: the share of a fleet that gets through each age.

A life that fails at age T has T - a cycles left at age a, so none at its last reading. A life censored at
age c is known to have got through c. One that joined late is at risk only from then on.
"""

from collections.abc import Sequence

import numpy as np

_ROUNDING = 1e-12  # lets a product of fractions meet the share that it equals on paper

Ages = Sequence[int] | np.ndarray


def at_risk(ages: np.ndarray, entries: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight of the lives that had been seen by each whole age, and had not ended before it."""

    def at_or_after(points: np.ndarray, ages: np.ndarray) -> np.ndarray:
        order = np.argsort(points)
        return np.append(weights[order][::-1].cumsum()[::-1], 0)[np.searchsorted(points[order], ages)]

    return at_or_after(ends, ages) - at_or_after(entries, ages + 1)


def kaplan_meier(events: np.ndarray, exposed: np.ndarray) -> np.ndarray:
    """The share that is left after each step, from the weights of its events and of the lives at risk."""
    return np.cumprod(1 - events / exposed)


def surviving(exact: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of ascending values that lies past each. Those that are not `exact` are lower bounds."""
    return kaplan_meier(weights * exact, weights[::-1].cumsum()[::-1])


class SurvivalCurve:
    def __init__(self, ages: np.ndarray, shares: np.ndarray, oldest: int, tail_rate: float) -> None:
        """`shares` get through the ascending whole `ages`. Past the last, lives fail at `tail_rate`."""
        self.oldest, self._tail_rate = oldest, tail_rate
        # Each fall takes the one cycle before its age, so that an age between two cycles has a value too.
        self._ages = np.union1d(np.append(0, ages), np.maximum(ages - 1, 0))
        self._shares = np.append(1.0, shares)[np.searchsorted(ages, self._ages, "right")]
        self._area = np.append(0, (self._shares[:-1] * np.diff(self._ages)).cumsum())

    @classmethod
    def of(cls, failure_ages: Ages, censored_ages: Ages, entry_ages: Ages = ()) -> "SurvivalCurve":
        """Kaplan and Meier's. `entry_ages` are those at which lives were first seen, but for new ones.

        Where the oldest life was censored, it goes on at the rate that it had since the middle failure.
        """
        ends = np.array([*failure_ages, *censored_ages], dtype=np.int64)
        entries = np.pad(np.array(entry_ages, dtype=np.int64), (0, len(ends) - len(entry_ages)))
        ages, failures = np.unique(np.array(failure_ages, dtype=np.int64), return_counts=True)
        exposed = at_risk(ages, entries, ends, np.ones(len(ends)))
        # The only life seen so far may fail before the others join. That must not end the curve.
        exposed += (exposed == failures) & (ages < entries.max())
        steps, shares = np.append(0, ages), np.append(1.0, kaplan_meier(failures, exposed))
        middle, oldest = len(ages) // 2, int(ends.max())
        fall = np.log(shares[middle] / shares[-1]) if shares[-1] else 1.0
        tail_rate = max(fall / max(oldest - steps[middle], 1), _ROUNDING)
        return cls(np.append(ages, oldest), np.append(shares[1:], shares[-1]), oldest, tail_rate)

    @property
    def last_safe_ages(self) -> np.ndarray:
        """The age before each fall of the curve, and the oldest. No other is worth replacing at."""
        return np.maximum(np.append(self._ages[:-1][np.diff(self._shares) < 0], self.oldest), 1)

    @property
    def unseen(self) -> float:
        """The share that outlives the oldest life on record."""
        return float(self.survival(np.array(self.oldest)))

    def survival(self, ages: np.ndarray) -> np.ndarray:
        """The share of lives that get through each age."""
        return np.interp(ages, self._ages, self._shares) * np.exp(-self._tail_rate * self._past_the_end(ages))

    def cycles_lived(self, ages: np.ndarray) -> np.ndarray:
        """The mean length of a life that is replaced at each age, unless it fails first."""
        beyond = -np.expm1(-self._tail_rate * self._past_the_end(ages)) / self._tail_rate
        return np.interp(ages, self._ages, self._area) + self._shares[-1] * beyond

    def mean(self, ages: np.ndarray, cap: np.ndarray | float, cycle: np.ndarray | float = 1) -> np.ndarray:
        """Mean capped remaining life of the lives that reached each age, on a clock with this `cycle`."""
        return self._of_reached(self.cycles_lived(ages + cap) - self.cycles_lived(ages), ages - cycle)

    def risk(self, ages: np.ndarray, horizon: np.ndarray | float) -> np.ndarray:
        """The share of the lives that reached each age that had no more than `horizon` cycles left."""
        return 1 - self._of_reached(self.survival(ages + horizon), ages - 1)

    def quantile(self, ages: np.ndarray, share: float, cap: float) -> np.ndarray:
        """Capped remaining life within which `share` of the lives that reached each age fail."""
        return np.clip(self._age_at_survival(self.survival(ages - 1) * (1 - share)) - ages, 0.0, cap)

    def age_when_failed(self, share: float) -> int:
        """The age by which `share` of all lives have failed: 0.1 gives the B10 life."""
        return int(self._age_at_survival(np.array([1 - share]))[0])

    def _past_the_end(self, ages: np.ndarray) -> np.ndarray:
        return np.maximum(ages - self._ages[-1], 0)

    def _of_reached(self, amounts: np.ndarray, age_before: np.ndarray) -> np.ndarray:
        reached = self.survival(age_before)
        return np.where(reached > 1e-9, amounts / np.maximum(reached, 1e-9), 0)

    def _age_at_survival(self, survival: np.ndarray) -> np.ndarray:
        step = np.searchsorted(-self._shares, -survival - _ROUNDING)
        fall = np.log(np.maximum(self._shares[-1] / np.maximum(survival, _ROUNDING), 1))
        in_the_tail = np.ceil(fall / self._tail_rate) * (step == len(self._ages))
        return self._ages[np.minimum(step, len(self._ages) - 1)] + in_the_tail
