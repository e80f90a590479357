"""The chance of failure within any horizon, from the distribution that also gives RUL and its interval.

The graph gives a curve, and on it the median and the ends of the interval. Calibration moves those points,
and the curve's time axis is stretched to follow them. So risk is 5% at `rul_low` and 95% at `rul_high`, and
never falls as the horizon grows. An interval that reaches the cap cannot miss above: its low end is at 10%.
"""

import numpy as np

# The graph's output, in cycles up to CURVE. Format 1 and the reference network give only the first three.
RUL, LOW, HIGH, MEDIAN = range(4)
QUANTILES = slice(4, 7)  # of the curve itself
CURVE = 7  # the chance of having failed by each knot
TINY = 1e-6


def risk_within(
    knots: np.ndarray, outputs: np.ndarray, low: np.ndarray, high: np.ndarray, horizons: np.ndarray
) -> np.ndarray:
    """(n, horizons), given each row's calibrated bounds before they are capped."""
    moved = np.zeros((4, len(outputs), 1))
    moved[1, :, 0], moved[2, :, 0], moved[3, :, 0] = low, outputs[:, MEDIAN], high
    moved = np.maximum.accumulate(moved)
    own = np.zeros_like(moved)
    own[1:, :, 0] = outputs[:, QUANTILES].T
    passed = (horizons - moved[:-1]) / (moved[1:] - moved[:-1] + TINY)
    times = (passed.clip(0, 1) * (own[1:] - own[:-1])).sum(axis=0) + np.maximum(horizons - moved[3], 0)
    return _curve_at(knots, outputs[:, CURVE:], times)


def _curve_at(knots: np.ndarray, curves: np.ndarray, times: np.ndarray) -> np.ndarray:
    """It is straight between knots, and past the last the hazard stays as it was."""
    step = knots[1:-1].searchsorted(times)
    rows = np.arange(len(curves))[:, None]
    before, after = curves[rows, step], curves[rows, step + 1]
    share = (times - knots[step]) / (knots[step + 1] - knots[step])
    risk = before + (after - before) * np.minimum(share, 1)
    if share.max(initial=0) > 1:
        lasting = ((1 - after) / np.maximum(1 - before, TINY)).clip(0, 1).astype(float)
        risk = 1 - (1 - risk) * lasting ** np.maximum(share - 1, 0)
    return risk.clip(0, 1)
