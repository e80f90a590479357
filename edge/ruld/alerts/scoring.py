"""How a life is scored, once it is known how it went on. Training, `evaluate` and the track record use this.

- A failure was warned of in time if an alert stood while enough cycles were left to act. One that came far
  too early and cleared is no catch.
- An alert was needless if the engine then ran on for too long. That needs no failure: lasting proves it.
- Only a failure that was due can be missed: it came in service, or the life was read until the alert had to
  have come. A record that stops sooner can show an early alert but never a late one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ruld.domain.levels import AlertPolicy
from ruld.model.spec import ModelSpec

EARLIEST_WARNING = 1.5  # times the user's warning bound; a critical alert before that is needless
SHARES_OF_A_LIFE = (0.07, 0.8)  # the least and the most lead, for a model that gives no remaining life


class LeadLimits(NamedTuple):
    least: float  # an alert with fewer cycles left comes too late to plan for
    most: float  # one with more left is needless

    @classmethod
    def of(
        cls, degrading_below: float, critical_below: float, risk_horizon: int | None = None
    ) -> "LeadLimits":
        """From a bundle's bounds. If it alerts on a risk, failures are sudden and any notice counts."""
        if risk_horizon:
            return cls(0, max(degrading_below, risk_horizon))
        return cls(critical_below / 2, degrading_below)


class ModelBounds(Struct, frozen=True):
    """What a model's alerts and intervals are judged by. The journal keeps it after the model has gone."""

    cap: float
    degrading_below: float
    critical_below: float
    gives_rul: bool
    policy: AlertPolicy  # the one in force
    is_users: bool = False  # the config has replaced the bundle's bounds

    @classmethod
    def of(cls, spec: ModelSpec, policy: AlertPolicy) -> "ModelBounds":
        own = spec.alerts
        is_users = (policy.on, policy.warning, policy.critical) != (own.on, own.warning, own.critical)
        return cls(spec.rul_cap, spec.degrading_below, spec.critical_below, spec.gives_rul, policy, is_users)

    @classmethod
    def released(
        cls, cap: float, degrading_below: float, critical_below: float, horizon: int | None
    ) -> "ModelBounds":
        """From the four numbers that journals of format 2 kept."""
        on = f"risk_{horizon}" if horizon else "rul_low"
        policy = AlertPolicy(on, degrading_below, critical_below, hysteresis=0)
        return cls(cap, degrading_below, critical_below, True, policy)

    def leads(self, usual_life: float | None = None, cycles_a_day: float | None = None) -> LeadLimits:
        """`usual_life` is the median length of the failed lives, in cycles."""
        if not self.gives_rul and usual_life:
            return LeadLimits(*(round(share * usual_life) for share in SHARES_OF_A_LIFE))
        policy = self.policy
        scale = {"rul": 1, "days": cycles_a_day}.get(policy.unit) if self.is_users else None
        if scale:
            earliest = max(self.degrading_below, EARLIEST_WARNING * policy.warning * scale)
            return LeadLimits.of(earliest, policy.critical * scale)
        return LeadLimits.of(self.degrading_below, self.critical_below, policy.horizon)


@dataclass(frozen=True, eq=False)
class AlertResults:
    """One entry for each life. A due failure is in time, late or never warned; any life may be needless."""

    lead: np.ndarray  # cycles left at the first alert (at least, if censored); NaN where there was none
    due: np.ndarray
    in_time: np.ndarray
    needless: np.ndarray

    @property
    def alerted(self) -> np.ndarray:
        return ~np.isnan(self.lead)

    @property
    def missed(self) -> np.ndarray:
        return self.due & ~self.in_time

    @property
    def late(self) -> np.ndarray:
        return self.missed & self.alerted

    @property
    def never_warned(self) -> np.ndarray:
        return self.due & ~self.alerted


def score_alerts(
    first: np.ndarray, remaining: np.ndarray, standing: np.ndarray, due: np.ndarray, limits: LeadLimits
) -> AlertResults:
    """Rows run life after life, up to its end; `first` has each life's first row.

    `remaining` is the cycles left at each row, to the failure or else to the last cycle that the life is
    known to have lasted. `standing` is where the alert stood, and `due` the lives whose failure was due.
    """
    early_enough = remaining >= limits.least
    next_early_enough = np.roll(early_enough, -1)
    next_early_enough[first - 1] = False
    # An alert stands until the next reading, so the last one that is early enough always counts.
    timely = early_enough & ((remaining <= limits.most) | ~next_early_enough)
    lead = np.fmax.reduceat(np.where(standing, remaining, np.nan), first)
    return AlertResults(lead, due, due & np.logical_or.reduceat(timely & standing, first), lead > limits.most)


def interval_held(
    low: np.ndarray, high: np.ndarray, remaining: np.ndarray, cap: float | np.ndarray
) -> np.ndarray:
    """For each row of a failed life. An interval that reaches the cap says "at least"; NaN holds nothing."""
    label = np.minimum(remaining, cap)
    return (low <= label) & (label <= high)


@dataclass(frozen=True)
class Spread:
    """Of a figure that each life has once, such as its lead."""

    lives: int
    least: float
    median: float
    mean: float
    most: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread | None":
        if not len(values):
            return None
        return cls(len(values), *(float(figure(values)) for figure in (np.min, np.median, np.mean, np.max)))
