"""The interval table and the alert bounds that a bundle has until calibration sets them."""

import numpy as np

from ruld.domain.levels import AlertPolicy
from ruld.model.estimates import Evidence
from ruld.model.spec import IntervalTable

KNOTS = np.array((0, 0.08, 0.2, 0.36, 0.55, 0.75, 0.9, 0.97, 1))  # of the cap
WARNING = 2.0  # times the critical alert's bound
HYSTERESIS = 0.2  # of the cap


def uncalibrated(cap: float) -> IntervalTable:
    return IntervalTable(KNOTS * cap, *np.zeros((2, len(Evidence), len(KNOTS))))


def default_policy(cap: float, critical: float) -> AlertPolicy:
    warning = round(max(min(WARNING * critical, (critical + cap) / 2), critical + 0.05 * cap), 1)
    return AlertPolicy("rul_low", warning, critical, float(round(HYSTERESIS * cap)))
