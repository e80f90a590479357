"""What a policy of replacement would have cost on a history, in planned replacements for each cycle run.

Each life is replayed until the policy pulls it, it fails, or its record ends. An overhaul that the history
has is paid for under every policy, since nobody knows what would have followed without it.
"""

from dataclasses import dataclass

import numpy as np

from ruld_trainer.survival import SurvivalCurve

FAILURE_COST = 10.0  # planned replacements


@dataclass(frozen=True, eq=False)
class Bill:
    """The last axis runs over lives."""

    cost: np.ndarray
    cycles: np.ndarray

    def of(self, lives: np.ndarray) -> "Bill":
        return Bill(self.cost[..., lives], self.cycles[..., lives])

    @property
    def per_cycle(self) -> np.ndarray:
        return self.cost.sum(axis=-1) / self.cycles.sum(axis=-1)


@dataclass(frozen=True, eq=False)
class LifeSpans:
    """One entry for each life."""

    entry: np.ndarray  # its age at the first reading
    end: np.ndarray  # its age at the failure, or else at the last reading
    failed: np.ndarray
    overhauled: np.ndarray

    def on_alerts(self, alert_age: np.ndarray, notice: float, failure_cost: float) -> Bill:
        """An engine is pulled `notice` cycles after its first alert, which is NaN where it had none.

        Leading axes of `alert_age` are policies, to be compared in one call.
        """
        pulled = alert_age + notice * self.failed <= self.end
        until = np.fmin(alert_age + max(notice - 1, 0), self.end)
        cost = np.where(pulled, 1.0, np.where(self.failed, failure_cost, self.overhauled))
        return Bill(cost, until - self.entry + 1)

    def at_fixed_age(self, age: int | None, failure_cost: float) -> Bill:
        """With no age, every engine runs until it fails. A schedule needs no more notice than a cycle."""
        return self.on_alerts(np.maximum(np.nan if age is None else age, self.entry), 1, failure_cost)


def best_fixed_age(curve: SurvivalCurve, failure_cost: float) -> int | None:
    """The age of replacement that costs least in the long run, or None if running to failure does."""
    ages = np.append(curve.last_safe_ages, np.inf)
    surviving = curve.survival(ages)
    per_cycle = (surviving + failure_cost * (1 - surviving)) / curve.cycles_lived(ages)
    return None if per_cycle[-1] <= per_cycle.min() else int(ages[per_cycle.argmin()])
