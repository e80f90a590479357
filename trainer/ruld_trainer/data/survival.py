"""The survival curve that training uses: Kaplan and Meier's, drawn towards a Weibull law.

The fewer the failures, the more the law counts. Past the oldest life it goes on alone.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from ruld_trainer.data.runs import Run
from ruld_trainer.survival import SurvivalCurve, at_risk, kaplan_meier

LAW_FAILURES = 5  # with this many, the Weibull law counts as much as the record
MOST_STEPS = 20_000
REACH = 8  # times the oldest life


def smoothed_survival(runs: Sequence[Run], paces: np.ndarray | float = 1) -> SurvivalCurve:
    """Each life's ages are multiplied by its pace."""
    entry, end, failed, weight = np.array([(r.entry, r.last_age, r.failed, r.weight) for r in runs], float).T
    before, end = np.round(np.array((entry - 1, end)) * paces)
    before, end, failed = np.maximum(before, 0), np.maximum(end, 1), failed == 1
    oldest = int(end.max())
    ages = np.union1d(np.linspace(0, REACH * oldest, min(REACH * oldest, MOST_STEPS) + 1).round(), end)
    exposed = at_risk(ages, np.minimum(before + 1, end), end, weight).clip(0)
    failures = np.bincount(np.searchsorted(ages, end), weight * failed, len(ages))
    lawful = _weibull_hazards(ages / oldest, before / oldest, end / oldest, failed, weight)
    # One life of the law's joins those at risk, so that a lone early failure does not end the curve.
    company = np.where(ages < np.median(end), 1.0, 1e-6)
    recorded = kaplan_meier(failures + company * lawful, exposed + company)
    share = LAW_FAILURES / (LAW_FAILURES + failed.sum())
    shares = (1 - share) * recorded + share * np.cumprod(1 - lawful)
    return SurvivalCurve(ages, shares, oldest, max(lawful[-1] / (ages[-1] - ages[-2]), 1e-12))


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
