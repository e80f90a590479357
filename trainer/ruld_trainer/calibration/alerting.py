"""Chooses the default alert bounds, on engines that were held out."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ruld.domain.levels import AlertPolicy
from ruld.model.estimates import calibrated
from ruld.model.spec import ModelSpec
from ruld_trainer.calibration.intervals import HeldOut

TIMELY = 0.5  # of the critical bound: an alert with fewer cycles left comes too late
EARLIEST = 0.875  # of the degrading bound: one with more left is false. 15 and 70 cycles for C-MAPSS
MISS_COST = 5  # false alerts
WARNING = 2.0  # times the critical alert's bound
HYSTERESIS = 0.2  # of the cap


@dataclass(frozen=True)
class AlertChoice:
    policy: AlertPolicy
    failures: int
    late: int
    early: int


def default_policy(cap: float, critical: float) -> AlertPolicy:
    return AlertPolicy(
        "rul_low",
        float(round(min(WARNING * critical, (critical + cap) / 2))),
        critical,
        float(round(HYSTERESIS * cap)),
    )


def choose_alerts(spec: ModelSpec, sample: HeldOut) -> AlertChoice:
    """The bound that costs least. Each life's cost is blurred, which centres the bound between the faults."""
    low = calibrated(spec, sample.outputs, sample.evidence)[:, 1]
    timely, earliest = TIMELY * spec.critical_below, EARLIEST * spec.degrading_below
    due = np.unique(sample.run[sample.failed & (sample.remaining <= timely)])
    needed = _lowest(low, sample.run, sample.remaining >= timely)[due]
    needed = needed[np.isfinite(needed)]
    allowed = _lowest(low, sample.run, sample.remaining > earliest)

    bounds = np.unique(np.linspace(timely, earliest, 100).round())[:, None]
    blur = timely / 5
    cost = MISS_COST * ndtr((needed - bounds) / blur).sum(axis=1)
    cost += ndtr((bounds - allowed) / blur).sum(axis=1)
    bound = float(bounds[cost.argmin(), 0])
    late, early = int((needed > bound).sum()), int((allowed <= bound).sum())
    return AlertChoice(default_policy(spec.rul_cap, bound), len(needed), late, early)


def _lowest(values: np.ndarray, run: np.ndarray, counted: np.ndarray) -> np.ndarray:
    lowest = np.full(run.max() + 1, np.inf)
    np.minimum.at(lowest, run[counted], values[counted])
    return lowest
