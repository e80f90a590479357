"""How soon before failure estimates can be relied on: alpha-lambda accuracy and prognostic horizon.

Both compare with the uncapped truth, and an unknown estimate is always a miss.
"""

from dataclasses import dataclass

import numpy as np

from ruld.alerts.scoring import Spread
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.timeline import Forecast, Timeline

LAMBDAS = (0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True)
class AlphaLambda:
    at: float  # lambda
    lives: int  # that were still read at that point
    accuracy: float | None


def alpha_lambda(timeline: Timeline, forecast: Forecast, rules: Rules) -> list[AlphaLambda]:
    """The share of lives whose estimate is within alpha of the truth, lambda of the way to failure.

    The way starts where the model can first see the failure: a cap before it, or at the first reading.
    """
    way = np.minimum(timeline.remaining[timeline.first], rules.rul_cap)[timeline.life]
    within = _within(timeline, forecast, rules.alpha * timeline.remaining)
    points = []
    for share in LAMBDAS:
        rows = timeline.first_row_where(timeline.exact & (way - timeline.remaining >= share * way))
        rows = rows[rows >= 0]
        points.append(AlphaLambda(share, len(rows), float(within[rows].mean()) if len(rows) else None))
    return points


def prognostic_horizon(timeline: Timeline, forecast: Forecast, rules: Rules) -> Spread | None:
    """Cycles left at the reading from which every estimate stays within the tolerance.

    Staying can be judged only for lives that were read into the critical band.
    """
    outside = ~_within(timeline, forecast, rules.horizon_tolerance)
    last_outside = np.maximum.reduceat(np.where(outside, np.arange(len(outside)), -1), timeline.first)
    settled = np.maximum(last_outside + 1, timeline.first)
    horizon = np.where(settled <= timeline.last, timeline.remaining[np.minimum(settled, timeline.last)], 0)
    return Spread.of(horizon[timeline.followed_to(rules.critical_below)])


def _within(timeline: Timeline, forecast: Forecast, tolerance: float | np.ndarray) -> np.ndarray:
    return np.abs(forecast.rul - timeline.remaining) <= tolerance + 1e-9  # tenths are inexact in binary
